"""The times of a file's flows, with what only a whole column can settle, and the rows whose times cannot be so."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.files.dates import NO_TIME, TimeColumn, settle_order
from lagrules.files.orders import Order
from lagrules.mining.align.times import clocks_go_back
from lagrules.mining.flows import times
from lagrules.mining.flows.fields import Flows, without_thousands
from lagrules.mining.flows.folds import last_ends, unfolded
from lagrules.mining.flows.intervals import MAX_WINDOWS_A_FLOW, extents, too_long
from lagrules.mining.flows.layouts import FlowLayout
from lagrules.models.errors import InputError, LimitError
from lagrules.models.flows import DURATION_UNITS_MS, FlowQuery
from lagrules.models.spans import DAY_MS
from lagrules.models.wording import counted

Where = Callable[[int], str]

_DECIMAL_COMMA = r"^\s*(-?[0-9:]+),([0-9]+)\s*$"
_WHOLE_CLOCK = r"(?i)[ap]m|[ T](0?0|1[3-9]|2\d):|^[^:]*$"
"""A time that is not that of a 12-hour clock without AM or PM."""
_YEAR_MS = 365 * DAY_MS
_EXAMPLES = 3
_BACKWARDS = "that ends before it starts", "that end before they start"
_UNDATED = "whose time is zero, or years from all others", "whose times are zero, or years from all others"


class LeftOut:
    """How many rows were left out for each reason, which has a singular and a plural, and where the first were."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, str]]()
        self._examples = defaultdict[tuple[str, str], list[str]](list)

    def add(self, reason: tuple[str, str], rows: NDArray[np.bool_], where: Where) -> None:
        if rows.any():
            self._counts[reason] += int(rows.sum())
            self._examples[reason] += map(where, np.flatnonzero(rows)[: _EXAMPLES - len(self._examples[reason])])

    @property
    def notes(self) -> list[str]:
        notes = []
        for reason, count in self._counts.items():
            more = f"; and {count - _EXAMPLES:,} more" if count > _EXAMPLES else ""
            places = "; ".join(self._examples[reason])
            notes.append(f"Left out {counted(count, 'row')} {reason[count > 1]}: {places}{more}.")
        return notes


class Timer:
    """Reads one batch after another. What an earlier batch has settled holds for a later one that cannot tell."""

    def __init__(self, query: FlowQuery, left_out: LeftOut, notes: list[str]) -> None:
        self._query, self._left_out, self._notes = query, left_out, notes
        self._now_ms = round(time.time() * 1000)
        self._order: Order | None = None
        self._recent = False
        self._lacks_afternoon: bool | None = None
        self._last_ends_ms: list[int] = []

    @property
    def doubts(self) -> list[str]:
        if not self._lacks_afternoon:
            return []
        return [
            "No time has AM or PM, or an hour past 12. Some versions of CICFlowMeter write the afternoon so; if this "
            "one did, its flows are dated 12 hours early."
        ]

    def timed(self, flows: Flows, frame: pl.DataFrame, layout: FlowLayout, commas: bool, where: Where) -> Flows:
        """`flows` with the times in the rows of `frame`. A time that cannot be read is an error."""
        frame = frame.with_columns(**{cells.name: cells for cells in self._plain_numbers(frame, layout, commas)})
        read = times.flow_times(frame, layout, partial(self._read, layout, where, False), self._now_ms)
        undated = (read.start.is_null() | read.end.is_null()).to_numpy()
        if undated.any():
            self._check_unread(frame, layout, read, where)
        if layout.export.day_first and self._lacks_afternoon is not False:
            self._lacks_afternoon = not layout.cells(frame, "start").cast(pl.String).str.contains(_WHOLE_CLOCK).any()
        if read.uptimes:
            first = layout.fields["start"][0]
            self._notes.append(
                f"Took {first} as milliseconds since the exporter started, and gave times in seconds since then. "
                f"Columns unix_secs and sysuptime would give dates; --fields start={first} takes it as it is."
            )
        elif read.dated and layout.of_network:
            self._check_unit(layout, read, where)
            undated = undated | self._implausible(read)
        self._left_out.add(_UNDATED, undated, where)

        start_ms, end_ms = ms = read.in_rows()
        flows = Flows(start_ms, end_ms, flows.values, read.dated, flows.bytes)
        if read.dated and clocks_go_back(ms, self._query.timezone):
            later = times.flow_times(frame, layout, partial(self._read, layout, where, True), self._now_ms)
            flows = replace(flows, later_ms=later.in_rows().T)
            flows = unfolded(flows, np.zeros(len(flows), np.int64), {0: self._last_ends_ms})
        self._last_ends_ms = last_ends(self._last_ends_ms, flows.end_ms)
        backwards = (flows.end_ms < flows.start_ms) & ~undated
        self._left_out.add(_BACKWARDS, backwards, where)
        sound = np.flatnonzero(~(undated | backwards))
        flows = flows if len(sound) == len(flows) else flows[sound]
        if self._query.assign == "overlap" and len(long := too_long(*extents(flows, self._query), self._query)):
            raise LimitError(
                f"{where(sound[long[0]])}: the flow spans over {MAX_WINDOWS_A_FLOW:,} windows; choose a longer window, "
                "or leave out assign"
            )
        return flows

    def _plain_numbers(self, frame: pl.DataFrame, layout: FlowLayout, commas: bool) -> Iterator[pl.Series]:
        """The columns of times and durations that a spreadsheet may have written its own way."""
        for field in ("start", *layout.endings):
            for cells in (frame[column] for column in layout.fields[field] if frame[column].dtype == pl.String):
                if DURATION_UNITS_MS.get(field, 1000) < 1000:  # Counts of such small units are whole, and long.
                    cells = without_thousands(cells, commas)
                if commas and (field in DURATION_UNITS_MS or not self._query.time_format):
                    cells = cells.str.replace(_DECIMAL_COMMA, "$1.$2")
                yield cells

    def _read(
        self, layout: FlowLayout, where: Where, later: bool, columns: Sequence[pl.Series]
    ) -> tuple[list[pl.Series], bool]:
        query, samples = self._query, [cells.drop_nulls().head(20) for cells in columns]
        if not any(times.read_times(cells, query)[1] for cells in samples):
            plain = [times.read_times(cells, query) for cells in columns]
            if not _spreadsheet_days(pl.concat([ms for ms, _ in plain]).drop_nulls().to_numpy()):
                return [ms for ms, _ in plain], any(dated for _, dated in plain)
        readers = [TimeColumn(cells.to_frame(), query, where) for cells in columns]
        result = []
        for cells, reader, order in zip(columns, readers, settle_order(readers, self._notes), strict=True):
            self._order = order or self._order
            usual = "dmy" if layout.export.day_first else None
            # No row is said to have values, so that the fault is worded here, where the options are others.
            read = reader.read(self._order or usual, lambda: np.zeros(len(columns[0]), np.bool_))
            values = read.values
            if later and read.later is not None:
                values = read.later
                self._notes.append(
                    f"Some times are in the hour that the clocks of {query.timezone} repeat, and each was put in the "
                    "pass nearer to the rows before it. If the rows are not in the exporter's order, export in UTC."
                )
            # A column that is mostly zeros is not taken for dates.
            ms = pl.Series(values).replace(NO_TIME, None) if read.timed else times.read_times(cells, query)[0]
            result.append(ms)
        return result, True

    def _check_unread(self, frame: pl.DataFrame, layout: FlowLayout, read: times.FlowTimes, where: Where) -> None:
        """Only a time that its exporter wrote as zero may be missing."""
        unread_end = read.end.is_null() & read.start.is_not_null()
        for field, unread in ("start", read.start.is_null()), (next(iter(layout.endings), "start"), unread_end):
            cells = layout.cells(frame, field)
            faulty = (unread & ~cells.cast(pl.String).str.contains(times.NO_TIME).fill_null(False)).arg_true()
            if not len(faulty):
                continue
            cell = str(cells[faulty[0]] or "").strip()
            fault = f"has {cell[:40]!r}, which is not {'a duration' if field in DURATION_UNITS_MS else 'a time'}"
            if read.dated and field not in DURATION_UNITS_MS and re.search(r"\d", cell):
                if self._query.timezone != "UTC" and times.read_times(pl.Series([cell]), FlowQuery())[0][0]:
                    fault = f"has {cell!r}, which the clocks of {self._query.timezone} skipped; check --timezone"
                elif len(faulty) == cells.count():
                    fault += " as it is usually written; give its pattern with --time-format"
            advice = "" if "--" in fault else "; mend or remove the row"
            raise InputError(f"{where(faulty[0])}: {cells.name} {fault if cell else 'is empty'}{advice}")

    def _check_unit(self, layout: FlowLayout, read: times.FlowTimes, where: Where) -> None:
        if layout.endings[:1] == ["duration"] and times.many_last_over(read.start, read.end, DAY_MS):
            column, row = layout.fields["duration"][0], (read.end - read.start).arg_max() or 0
            days = (read.end[row] - read.start[row]) // DAY_MS
            raise InputError(
                f"{where(row)}: if {column} is in seconds, many flows last over a day, and this one "
                f"{counted(days, 'day')}; give its unit with --fields 'duration_us={column}', or with duration_ms, "
                "duration_ns or duration_s"
            )

    def _implausible(self, read: times.FlowTimes) -> NDArray[np.bool_]:
        """The flows from before there were flow records, or from years ahead, where others are of our time."""
        odd = (read.start < times.EARLIEST_FLOW_MS) | (read.end < times.EARLIEST_FLOW_MS)
        odd |= read.end > self._now_ms + _YEAR_MS
        self._recent |= not odd.all()
        return (odd.fill_null(False) & self._recent).to_numpy()


def _spreadsheet_days(thousandths: NDArray[np.int64]) -> bool:
    """Whether plain numbers are all a spreadsheet's fractional days, within a month between 2000 and 2050."""
    days = thousandths / 1000
    return bool((days % 1).any() and days.min() >= 36_526 and days.max() < min(days.min() + 31, 54_789))
