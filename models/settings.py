"""Everything that decides a group's rules, whether its readings come from files or from topics."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator, model_validator

from lagrules.models.invalidation import Invalidates, Stored
from lagrules.models.options import Options
from lagrules.models.selection import SelectionOptions
from lagrules.models.spans import MINUTE_MS, ROW, PositiveSpan, Span
from lagrules.models.states import StateOptions
from lagrules.models.thresholds import Thresholds

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from lagrules.models.grid import Grid

MAX_SENSORS = 5000
LENGTHS = "max_lag", "settle", "time_bound"
"""Numbers of ticks that may be given as lengths of time, which are rounded up."""
# Detectors report far more often than a queue reaches the next one, and their readings flicker while it passes.
_LEAST_LENGTHS_MS = {"max_lag": 15 * MINUTE_MS, "settle": 5 * MINUTE_MS}
_LEAST_DETECTOR_STEP_MS, _MOST_DEFAULT_TICKS = 10_000, 30


class TimeOptions(Options):
    """How times are written, in files and on topics alike."""

    timezone: Annotated[str, Invalidates(Stored.HISTORY)] = Field(
        "UTC", description="The zone of times that give no offset, of days, and of clock items."
    )
    time_format: str | None = Field(None, description="A strftime pattern for times, such as '%d/%m/%Y %H:%M'.")

    @field_validator("timezone")
    @classmethod
    def _check_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone; write it like America/Denver") from None
        return name


class Settings(SelectionOptions, Thresholds, StateOptions, TimeOptions):
    sensors: Annotated[tuple[str, ...], Invalidates(Stored.VERDICTS)] = Field(
        (), description="The sensors to mine, in road order."
    )
    step: Annotated[PositiveSpan | None, Invalidates(Stored.HISTORY)] = Field(
        None, description="The length of a tick, such as 5m or 1mo."
    )
    window: Annotated[PositiveSpan | None, Invalidates(Stored.VERDICTS)] = Field(
        None, description="How far back rules look, such as 28d."
    )
    min_quality: Annotated[float | None, Invalidates(Stored.HISTORY)] = Field(
        None, description="Readings whose quality is below this count as missing; unless given, those of 0."
    )

    @property
    def grid(self) -> "Grid":
        # Imported here so that `--help` does not wait for NumPy.
        from lagrules.models.grid import Grid

        return Grid(self.step or ROW, self.timezone)

    @property
    def window_ticks(self) -> int | None:
        """How many ticks lie in (as_of - window, as_of]; None for all history."""
        if self.window is None:
            return None
        return self.window.size if self.window.unit == "tick" else -(-self.window.size // (self.step or ROW).size)

    def is_poor(self, quality: "NDArray[np.float64]") -> "NDArray[np.bool_]":
        """Which readings count as missing. One without a quality, NaN, does not."""
        return quality <= 0 if self.min_quality is None else quality < self.min_quality

    def model_post_init(self, context: Any) -> None:
        """Lengthen the defaults for a short step. `all` and the lossy summaries grow with `max_lag`, and keep theirs.

        >>> [(each.max_lag, each.settle) for each in (Settings(step="30s"), Settings(step="1m"), Settings(step="5m"))]
        [(30, 10), (15, 5), (10, 3)]
        """
        if self.step and self.step.unit == "ms" and self.step.ms >= _LEAST_DETECTOR_STEP_MS:
            kept = {"max_lag"} if self.all or self.method != "exact" else set()
            for name in _LEAST_LENGTHS_MS.keys() - self.model_fields_set - kept:
                ticks = min(-(-_LEAST_LENGTHS_MS[name] // self.step.ms), _MOST_DEFAULT_TICKS)
                vars(self)[name] = max(getattr(self, name), ticks)

    @model_validator(mode="before")
    @classmethod
    def _lengths_in_ticks(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        timed = {name: values[name] for name in LENGTHS if _is_span(values.get(name))}
        return values | {name: cls._in_ticks(name, length, values.get("step")) for name, length in timed.items()}

    @classmethod
    def _in_ticks(cls, name: str, length: object, step: object) -> int | Span:
        try:
            span = Span.parse(length)
        except ValueError as error:
            raise ValueError(f"{name}: {error}, or as a number of ticks") from None
        if span.unit == "tick":
            return span.size
        if step is None or (step := Span.parse(step)).unit != span.unit or not step.size:
            raise ValueError(f"{name}: {span} needs a step in the same kind of unit; give one, or a number of ticks")
        return -(-span.size // step.size)

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if twice := [sensor for sensor, count in Counter(self.sensors).items() if count > 1]:
            raise ValueError(f"sensors: {twice[0]!r} is listed twice")
        if self.window and self.step and self.window.unit not in ("tick", self.step.unit):
            like = {"ms": "28d", "month": "120mo", "tick": "500ticks"}[self.step.unit]
            raise ValueError(f"window: {self.window} does not fit a step of {self.step}; write it like {like}")
        return self


def _is_span(value: object) -> bool:
    return isinstance(value, Span) or (isinstance(value, str) and value.strip()[-1:].isalpha())
