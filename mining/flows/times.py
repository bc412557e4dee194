"""When flows started and ended, from whichever fields their export has: the same for files and topics."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from lagrules.mining.align.times import LARGEST_PLAIN_TIME, epoch_ms, epoch_unit_ms, in_unit
from lagrules.mining.flows.layouts import FlowLayout
from lagrules.mining.flows.sets import Ints
from lagrules.models.flows import DURATION_UNITS_MS
from lagrules.models.settings import TimeOptions
from lagrules.models.spans import DAY_MS, HOUR_MS

EARLIEST_FLOW_MS = 631_152_000_000
"""1990, before any router exported flows."""
_ZERO_DATE = "0000-00-00"
NO_TIME = r"^\s*(0+(\.0*)?|0000-00-00.*|1970-01-01.*|1969-12-31.*)\s*$"
"""How exporters write a time that they do not know: as zero, or as the epoch in the local zone."""
_NO_VALUE = r"^\s*(-|\(empty\))?\s*$"
_CLOCK = r"^(?<hours>\d+):(?<minutes>\d\d):(?<seconds>\d\d(?:\.\d*)?)$"
_UPTIME_WRAPS_MS = 2**32
_SECONDS_BY_2010 = 1_262_304_000

ReadColumns = Callable[[Sequence[pl.Series]], tuple[list[pl.Series], bool]]
"""Gives each column of times in milliseconds, null where unreadable, and whether they are dates."""


class FlowTimes(NamedTuple):
    """Milliseconds, or null where a time is absent or cannot be read."""

    start: pl.Series
    end: pl.Series
    dated: bool
    uptimes: bool = False
    """They count from when the exporter started, and nothing tells when that was."""

    def in_rows(self) -> Ints:
        """A row of starts and one of ends, with 0 for null."""
        return np.array([(ms.fill_null(0) if ms.has_nulls() else ms).to_numpy() for ms in (self.start, self.end)])


def flow_times(frame: pl.DataFrame, layout: FlowLayout, read: ReadColumns, now_ms: int) -> FlowTimes:
    """The layout must have a start. `now_ms` only tells which numbers could be recent dates."""
    if layout.uptimes and "end" in layout.fields and (times := _from_uptimes(frame, layout, now_ms)):
        return times
    cells = {field: _given(frame, layout, field) for field in ("start", "end") if field in layout.fields}
    columns, dated = read(list(cells.values()))
    start = columns[0]
    if layout.endings[:1] == ["end"] and not cells["end"].has_nulls():
        return FlowTimes(start, columns[1], dated)
    end, open_ = start.clear(len(start)), pl.repeat(True, len(start), eager=True)
    for field in layout.endings:
        given = cells["end"] if field == "end" else _given(frame, layout, field)
        ms = columns[1] if field == "end" else start + read_durations(given, DURATION_UNITS_MS[field])
        end, open_ = ms if open_.all() else ms.zip_with(open_, end), open_ & given.is_null()
        if not open_.any():
            break
    return FlowTimes(start, start.zip_with(open_, end) if layout.export.instants else end, dated)


def read_times(
    cells: pl.Series, options: TimeOptions, patterns: Sequence[str] = (), later: bool = False
) -> tuple[pl.Series, bool]:
    """Milliseconds, null where unreadable, and whether any is a date. The size of a number tells its unit.

    >>> read_times(pl.Series(["1582619400", "1582619400000000000", "2020-02-25 08:30"]), TimeOptions())[0].n_unique()
    1
    """
    if not (cells.dtype == pl.String or cells.dtype.is_numeric()) or options.time_format:
        return epoch_ms(cells, options.timezone, options.time_format, later), True
    if cells.dtype == pl.String and not patterns and cells.count() and cells.str.contains(":", literal=True).all():
        return epoch_ms(cells, options.timezone, later=later), True
    numbers = _numbers(cells)
    size = numbers.abs().fill_null(0).to_numpy()
    # Plain numbers are held as thousandths, as if they were seconds.
    times = in_unit(numbers, epoch_unit_ms(np.maximum(size, LARGEST_PLAIN_TIME)))
    for pattern in (*patterns, None):
        if times.count() < cells.count():
            times = times.fill_null(epoch_ms(cells, options.timezone, pattern, later))
    return times, cells.count() > numbers.count() or bool(size.max(initial=0) >= LARGEST_PLAIN_TIME)


def read_durations(cells: pl.Series, unit_ms: float) -> pl.Series:
    """Milliseconds, from numbers of `unit_ms` or from times such as 00:01:30.5; null where unreadable."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_milliseconds()
    lengths = _numbers(cells) * unit_ms
    if lengths.count() < cells.count():
        clock = cells.cast(pl.String).str.strip_chars().str.extract_groups(_CLOCK).struct.unnest().cast(pl.Float64)
        lengths = lengths.fill_null(((clock["hours"] * 60 + clock["minutes"]) * 60 + clock["seconds"]) * 1000)
    return lengths.set(~(lengths.abs() < 1e14).fill_null(False), None).round().cast(pl.Int64)


def many_last_over(start: pl.Series, end: pl.Series, length_ms: int) -> bool:
    """Whether too many flows last so long for that to be so, and their unit must have been misread."""
    long = int((end - start > length_ms).sum())
    return long >= 3 and 20 * long > len(start)


def _given(frame: pl.DataFrame, layout: FlowLayout, field: str) -> pl.Series:
    """A field's cells, with null where the export says that it has no value."""
    if not layout.export.instants:
        cells = layout.cells(frame, field)
        if cells.dtype == pl.String and str(cells.min()) < "0001":  # Far quicker than a look at each cell.
            return cells.set(cells.str.starts_with(_ZERO_DATE), None)
        return cells
    pattern = _NO_VALUE if field in DURATION_UNITS_MS else f"{_NO_VALUE}|{NO_TIME}"
    columns = [frame[column] for column in layout.fields[field]]
    given = [cells.set(cells.cast(pl.String).str.contains(pattern), None) for cells in columns]
    return layout.cells(pl.DataFrame(given), field)


def _from_uptimes(frame: pl.DataFrame, layout: FlowLayout, now_ms: int) -> FlowTimes | None:
    """The times, if they are NetFlow's 32-bit milliseconds since the exporter started."""

    def numbers(field: str) -> pl.Series:
        cells = layout.cells(frame, field)
        return _numbers(cells.clear(len(cells)).cast(pl.Float64) if cells.dtype.is_temporal() else cells)

    first, last = numbers("start"), numbers("end")
    known = last.drop_nulls().to_numpy()
    if not len(known) or np.median(known) >= _UPTIME_WRAPS_MS:
        return None
    exported = "export_s" in layout.fields
    if not (exported and "uptime" in layout.fields):
        recent = _SECONDS_BY_2010 <= np.median(known) <= (now_ms + DAY_MS) / 1000
        # No exporter holds a flow for two hours.
        if recent and not many_last_over(first * 1000, last * 1000, 2 * HOUR_MS):
            return None
    if not exported:
        return FlowTimes(in_unit(first, 1), in_unit(last, 1), dated=False, uptimes=True)
    export_ms = numbers("export_s") * 1000
    if "export_ns" in layout.fields:
        export_ms += numbers("export_ns").fill_null(0) // 1e6
    uptime = numbers("uptime") if "uptime" in layout.fields else last
    half = _UPTIME_WRAPS_MS // 2
    start, end = (export_ms - ((uptime - then + half) % _UPTIME_WRAPS_MS - half) for then in (first, last))
    return FlowTimes(in_unit(start, 1), in_unit(end, 1), dated=True)


def _numbers(cells: pl.Series) -> pl.Series:
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String).str.strip_chars()
    numbers = cells.cast(pl.Float64, strict=False)
    return numbers.set(~numbers.is_finite().fill_null(True), None)
