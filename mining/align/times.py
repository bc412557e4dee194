"""Written times to milliseconds since the epoch, value by value and with no guessing.

Topics and files both come through here. What takes a whole column to settle, such as whether the day comes first, is
settled before and given as `time_format`.
"""

import re

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from lagrules.models.grid import midnights
from lagrules.models.readings import EARLIEST_MS, LATEST_MS
from lagrules.models.spans import DAY_MS

LARGEST_PLAIN_TIME = 1e8
"""A larger number is a time since the epoch, from 1973 on."""

_EPOCH_UNITS = ((LARGEST_PLAIN_TIME, 1000.0), (2.0**32, 1.0), (1e14, 1e-3), (1e17, 1e-6))
"""From each size on, the milliseconds in a unit. Seconds reach 2106, and displace only early 1970."""

_WITH_OFFSET = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M%#z", "%Y-%m-%d %H:%M%#z")
_LOCAL = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%d", "%Y-%m")
_FIXED_WIDTH = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d(?:(:\d\d)(?:\.((?:\d{3}){1,3}))?)?(Z?)")
_CLOCK_CODES = ("%H", "%I", "%k", "%l", "%T", "%R", "%r", "%X", "%c", "%+", "%s")


def epoch_ms(times: pl.Series, timezone: str = "UTC", time_format: str | None = None, later: bool = False) -> pl.Series:
    """Each time as milliseconds since the epoch, or null where it cannot be read.

    A value is tried as `time_format`, as ISO 8601, and as a number since the epoch (seconds, with "%s"). A time
    without an offset is in `timezone`: one that the clocks skipped is null, and one that they passed twice is the
    earlier unless `later`. A date alone is the start of that day in `timezone`.

    >>> epoch_ms(pl.Series(["1970-01-01T00:00:01Z", "1970-01-01 01:01", "2500", "1/2/1970"]), "Europe/Paris").to_list()
    [1000, 60000, 2500, None]
    """
    if times.dtype == pl.Date or times.dtype == pl.Datetime:
        return _in_range(_instants(times, timezone, later))
    if times.dtype.is_numeric() and time_format in (None, "%s"):
        return _from_number(times, time_format)
    if times.dtype.is_nested() or times.dtype in (pl.Object, pl.Binary):
        return pl.Series(times.name, [None] * len(times), pl.Int64)
    text = times.cast(pl.String)
    for pattern, zone in [] if time_format else _fixed_width(text, timezone):
        # Trimming and a change of case take longer than reading.
        if (tidy := _from_pattern(text, pattern, zone, later)).null_count() == text.null_count():
            return tidy
    text = text.str.strip_chars()
    given = [(time_format, timezone)] if time_format and time_format != "%s" else []
    first, *others = (given or _fixed_width(text, timezone)) + [(iso, timezone) for iso in (*_WITH_OFFSET, *_LOCAL)]
    # RFC 3339 allows "t" and "z".
    result = _from_pattern(text if given else text.str.to_uppercase(), *first, later)
    for other in (*others, None):
        if result.null_count() == text.null_count():
            break
        unread = (result.is_null() & text.is_not_null()).arg_true()
        rest = text.gather(unread).str.to_uppercase()
        read = _from_pattern(rest, *other, later) if other else _from_number(rest, time_format)
        result = result.scatter(unread, read)
    return result


def clocks_go_back(time_ms: NDArray[np.float64] | NDArray[np.int64], timezone: str) -> bool:
    """Whether they do within a day or so of any of these times. If not, `later` makes no difference."""
    if timezone == "UTC":
        return False
    days = np.unique(time_ms[~np.isnan(time_ms)].astype(np.int64) // DAY_MS)
    return bool((midnights(days + 2, timezone) - midnights(days - 1, timezone) > 3 * DAY_MS).any())


def epoch_unit_ms(numbers: ArrayLike) -> NDArray[np.float64]:
    """The milliseconds in a unit of each time since the epoch, by its size: seconds, or milli-, micro- or nanoseconds.

    >>> epoch_unit_ms([2500, 1.7e9, 1.7e12, 1.7e15]).tolist()
    [1.0, 1000.0, 1.0, 0.001]
    """
    sizes, units = zip(*_EPOCH_UNITS, strict=True)
    return np.asarray(np.array([1.0, *units])[np.searchsorted(sizes, np.asarray(numbers, np.float64), "right")])


def from_epoch(numbers: NDArray[np.float64], unit_ms: ArrayLike | None = None) -> NDArray[np.float64]:
    """Times since the epoch in whole milliseconds. Without `unit_ms`, each goes by its own size."""
    unit = epoch_unit_ms(numbers) if unit_ms is None else np.asarray(unit_ms)
    # A change of unit leaves a rounding error, which must not take a time into the tick before.
    with np.errstate(over="ignore"):
        return np.where(unit == 1, np.floor(numbers), np.round(numbers * unit))


def in_unit(numbers: pl.Series, unit_ms: ArrayLike | None) -> pl.Series:
    """`from_epoch` of a column, with null for what is no time."""
    ms = from_epoch(numbers.cast(pl.Float64, strict=False).to_numpy(), unit_ms)
    return _in_range(pl.Series(numbers.name, ms).cast(pl.Int64, strict=False))


def _fixed_width(text: pl.Series, timezone: str) -> list[tuple[str, str]]:
    """The pattern and zone of the last time, if it is ISO 8601 of fixed width, which Polars reads far faster.

    The general patterns give the same for whatever this one reads, so no time depends on its neighbours.
    """
    if not len(text) or not (match := _FIXED_WIDTH.fullmatch(text[-1] or "")):
        return []
    mark, seconds, fraction, utc = match.groups()
    clock = "%H:%M" + (":%S" if seconds else "") + (f".%{len(fraction)}f" if fraction else "")
    return [(f"%Y-%m-%d{mark}{clock}{utc}", "UTC" if utc else timezone)]


def _from_pattern(text: pl.Series, pattern: str, timezone: str, later: bool) -> pl.Series:
    try:
        parsed = text.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)
    except pl.exceptions.PolarsError:  # A pattern that can match nothing, such as an hour without minutes.
        return pl.Series(text.name, [None] * len(text), pl.Int64)
    has_clock = any(code in pattern.replace("%-", "%") for code in _CLOCK_CODES)
    return _in_range(_instants(parsed if has_clock else parsed.dt.date(), timezone, later))


def _instants(times: pl.Series, timezone: str, later: bool) -> pl.Series:
    if timezone != "UTC" and times.dtype == pl.Date:
        days = times.cast(pl.Int64).fill_null(0).to_numpy()
        return pl.Series(times.name, midnights(days, timezone)).set(times.is_null(), None)
    if timezone != "UTC" and isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone is None:
        times = times.dt.replace_time_zone(timezone, ambiguous="latest" if later else "earliest", non_existent="null")
    return times.dt.epoch("ms")


def _from_number(numbers: pl.Series, time_format: str | None) -> pl.Series:
    return in_unit(numbers, 1000 if time_format == "%s" else None)


def _in_range(ms: pl.Series) -> pl.Series:
    if ms.null_count() == len(ms) or (ms.min() >= EARLIEST_MS and ms.max() < LATEST_MS):  # type: ignore[operator]
        return ms
    return ms.set(~ms.is_between(EARLIEST_MS, LATEST_MS, "left").fill_null(True), None)
