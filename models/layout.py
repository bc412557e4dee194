"""What the columns of a file mean, where its header does not make that plain, and short ways to give classes."""

from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from lagrules.models.options import Options
from lagrules.models.settings import Settings
from lagrules.models.spans import Span


def _one_or_more(value: Any) -> Any:
    return (value,) if isinstance(value, str | int | float) else value


def _by_measure(value: Any) -> Any:
    return value if isinstance(value, dict) else {"": value}


Columns = Annotated[tuple[str, ...], BeforeValidator(_one_or_more)]


class TableOptions(Options):
    """How to find the table in a file."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    header: bool | None = Field(None, description="Whether a row names the columns; found out unless given.")
    sheet: str | None = Field(None, description="The sheet of a workbook; else the first with times, or the longest.")
    encoding: str | None = Field(None, description="That of text which is not UTF-8, such as windows-1250.")

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding; try windows-1252 or windows-1250") from None
        return encoding


class Layout(TableOptions):
    """Columns are named as in the header, in any letter case, or by their number from 1."""

    time_column: Columns = Field((), description="The column of times, or those of the date and the time of day.")
    sensor_column: Columns = Field((), description="The column that names the sensor in a long file, or several.")
    sensor_name: str | None = Field(None, description="The sensor of files that hold just one; else the file's name.")
    measure: Columns = Field((), description="The measures to mine: columns or files, each as NAME or NAME=COLUMN.")
    quality_column: str | None = Field(None, description="The column or file that gives each reading's quality.")
    lane_column: str | None = Field(None, description="The column that tells a station's lanes apart.")
    stations: dict[str, Columns] = Field(
        default_factory=dict, description="Sensors to combine as the lanes of a station, such as north=1361,1362."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark; found out unless given.")
    first_time: str | None = Field(None, description="The time of the first row in a file without times.")
    as_states: bool = Field(False, description="Take numbers as ready-made states.")
    day_rows: bool | None = Field(None, description="Whether a row is a day, and columns its times; else found out.")
    keep_outliers: bool = Field(False, description="Keep values such as -200 or 9999, and times far from the rest.")


class ClassOptions(Options):
    """Short for `states`. The key "" stands for every measure that is not named."""

    cuts: Annotated[
        dict[str, Annotated[tuple[float, ...], BeforeValidator(_one_or_more)]], BeforeValidator(_by_measure)
    ] = Field(
        default_factory=dict,
        description="Where classes meet, such as 45,58, or for a measure or a sensor, occupancy=0.1; else fitted.",
    )
    labels: Annotated[dict[str, tuple[str, ...]], BeforeValidator(_by_measure)] = Field(
        default_factory=dict, description="The classes from low to high, such as congested,slow,free."
    )


class Scope(Options):
    """What of the files a question is about."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    from_: str | datetime | date | None = Field(
        None, description="Only the ticks from this time on, such as 2024-03-01."
    )
    to: str | datetime | date | None = Field(None, description="Only the ticks before this time.")
    trends: bool = Field(False, description="Class each number by its change from the tick before: falling or rising.")


class FileOptions(Settings, ClassOptions, Layout, Scope):
    """Every option for mining files. Lengths of time stay as they are until the files have told the step."""

    max_lag: int | Span = 10  # type: ignore[assignment]
    settle: int | Span = 3  # type: ignore[assignment]
    time_bound: int | Span = 3  # type: ignore[assignment]

    @classmethod
    def _in_ticks(cls, name: str, length: object, step: object) -> int | Span:
        span = Span.parse(length) if isinstance(length, Span) or str(length)[:1].isdigit() else None
        return span if span and step is None else super()._in_ticks(name, length, step)

    _one_is_a_list = field_validator("sensors", "missing", "targets", mode="before")(_one_or_more)
