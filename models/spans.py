"""Lengths of time as people write them: `30s`, `5m`, `1h30m`, `28d`, `1mo`, `500ticks`."""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import GetCoreSchemaHandler
from pydantic.functional_validators import AfterValidator
from pydantic_core import CoreSchema, core_schema

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
_UNIT_MS = {"w": 7 * DAY_MS, "d": DAY_MS, "h": HOUR_MS, "m": MINUTE_MS, "s": 1000, "ms": 1}
_PART = r"(\d+(?:\.\d+)?) ?(ms|w|d|h|m|s)(?:(?<=m)in)? ?"
_LONGEST_MONTH_MS = 31 * DAY_MS
_LONGEST_SPAN_MS = 10_000 * 366 * DAY_MS


@dataclass(frozen=True)
class Span:
    """A number of milliseconds, calendar months or ticks.

    >>> Span.parse("1h30m"), str(Span.parse("90min"))
    (Span(size=5400000, unit='ms'), '90m')
    """

    size: int
    unit: Literal["ms", "month", "tick"] = "ms"

    @classmethod
    def parse(cls, value: object) -> Self:
        if isinstance(value, cls):
            return value
        text = str(value).strip()
        if match := re.fullmatch(r"(\d+) ?(mo|months?|y|years?|ticks?)", text):
            size, unit = int(match[1]), match[2]
            span = cls(size, "tick") if unit[0] == "t" else cls(size * (12 if unit[0] == "y" else 1), "month")
        elif re.fullmatch(f"(?:{_PART})+", text):
            span = cls(round(sum(Fraction(size) * _UNIT_MS[unit] for size, unit in re.findall(_PART, text))))
        else:
            raise ValueError(f"{value!r} is not a length of time; write it like 30s, 5m, 2h, 28d, 1mo or 500ticks")
        if span.ms > _LONGEST_SPAN_MS:
            raise ValueError(f"{value!r} is longer than the limit of 10,000 years")
        return span

    @property
    def ms(self) -> int:
        """The length in milliseconds, with a month at its longest."""
        return self.size * _LONGEST_MONTH_MS if self.unit == "month" else self.size

    def __str__(self) -> str:
        if self.unit != "ms":
            return f"{self.size}{'mo' if self.unit == 'month' else 'ticks'}"
        unit = next(unit for unit, ms in _UNIT_MS.items() if unit != "w" and self.size % ms == 0)
        return f"{self.size // _UNIT_MS[unit]}{unit}"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.parse, serialization=core_schema.to_string_ser_schema())


def _positive(span: Span) -> Span:
    if span.size <= 0:
        raise ValueError("must be longer than zero")
    return span


def _timed(span: Span) -> Span:
    if span.unit == "tick":
        raise ValueError("must be a length of time such as 10m, not a number of ticks")
    return span


PositiveSpan = Annotated[Span, AfterValidator(_positive)]
Duration = Annotated[Span, AfterValidator(_timed)]
PositiveDuration = Annotated[Duration, AfterValidator(_positive)]

ROW = Span(1, "tick")
"""The step of a file without times: each row is a tick."""
