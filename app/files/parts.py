"""The readings of each table, before they are put together.

A table is read a batch at a time, by a plan that is made from its first batch. Its times are read last, since only
the whole column says whether the day comes first.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.files.blocks import Block, Cells, TimeCells, cells_of
from lagrules.files.cells import decimal_mark, distinct, hold_numbers, holds_numbers
from lagrules.files.columns import plan_of, with_readings
from lagrules.files.dates import NO_TIME, TimeColumn, Times, settle_order, unfold
from lagrules.files.limits import check_size
from lagrules.files.request import Request
from lagrules.files.series import Plan
from lagrules.files.tables import Batches, Table
from lagrules.files.values import Values
from lagrules.mining.align.alignment import by_sensor_and_time, rising
from lagrules.mining.align.times import epoch_ms
from lagrules.models.errors import InputError
from lagrules.models.layout import FileOptions
from lagrules.models.measures import is_count, is_speed
from lagrules.models.readings import Readings
from lagrules.models.wording import counted

LANE = "\0lane "
"""Parts a station's name from its lane's, until lanes are combined."""
_VALUES_SAMPLED = 50
_BYTES_A_READING, _BYTES_IN_A_PIECE = 12, 100
"""What a reading takes until it is mined, and while its sensor is being worked on."""
_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 1 << 20, 500
_UNKNOWN_SENSOR = np.iinfo(np.int32).max


class Parts(NamedTuple):
    each: list["Part"]
    states: tuple[str, ...]
    """What the values stand for in all of them, if they are ready-made states."""
    timed: bool
    rows: range | None
    """The tick of each row, where there is no column of times."""
    notes: list[str]


def read_parts(sources: Sequence[Batches], request: Request) -> Parts:
    request, options = replace(request, one_table=len(sources) == 1), request.options
    values, notes, parts = Values(), list[str](), list[Part]()
    plans, untimed = list[Plan](), list[tuple[Iterator[Table], Batches, Plan]]()
    for source in sources:
        batches = source()
        plan = plan_of(head := next(batches), request)
        if plan.time:
            parts.append(_read(source, head, batches, plan, values))
            # Messages draw on the first table's cells. Those of many files would fill the memory.
            plan = parts[-1].plan if len(parts) == 1 else parts[-1].without_cells()
        else:
            untimed.append((batches, source, plan))
        plans.append(plan)
    plans = with_readings(plans, options, notes)
    if parts := [part for part in parts if part.plan.series]:
        columns = [TimeColumn(part.time_cells.frame, part.plan.options, part.where) for part in parts]
        orders = zip(columns, settle_order(columns, notes), parts, strict=True)
        times = [column.read(order, part.has_values) for column, order, part in orders]
    else:
        parts = [_read(source, plan.table, rest, plan, values) for rest, source, plan in untimed if plan.series]
        # A blank row is a tick without readings, so that no lag jumps it.
        times = [Times(np.arange(part.rows), timed=False) for part in parts]
    if len({column.timed for column in times}) > 1:
        raise InputError("some files have times and others count ticks, so they cannot be aligned")
    if not times[0].timed:
        times = _on_clock(times, options, notes)
    rows = None
    if not plans[0].time and len(times[0].values):
        first = int(options.grid.tick_of(times[0].values[0]))
        rows = range(first, first + max(len(column.values) for column in times))
    for part, column in zip(parts, times, strict=True):
        part.settle(column, notes)
    return Parts(parts, tuple(values.states), times[0].timed, rows, notes)


def _read(source: Batches, head: Table, rest: Iterator[Table], plan: Plan, values: Values) -> "Part":
    """Columns that have their first values further down may call for another plan, and a second reading."""
    part, sample, idle, missing = Part(plan, values), head.frame, None, plan.options.missing
    part.take(head)
    for batch in rest:
        part.take(batch := batch.with_columns_of(sample))
        if idle is None:
            kinds = zip(sample.columns, hold_numbers(sample.get_columns(), missing), strict=True)
            idle = [name for name, kind in kinds if kind is None]
        unseen = batch.frame.columns[sample.width :]
        if woken := [name for name in (*idle, *unseen) if holds_numbers(batch.frame[name], missing) is not None]:
            rows = pl.concat([batch.frame[name].arg_unique().head(_VALUES_SAMPLED) for name in woken]).unique().sort()
            sample = pl.concat([sample, batch.frame[rows]], how="diagonal_relaxed")
            idle = [name for name in (*idle, *unseen) if name not in woken]
    if sample is not head.frame:
        plan = plan_of(replace(head, frame=sample), plan.request)
    if plan.series != part.plan.series:
        part = Part(plan, values)
        for batch in source():
            part.take(batch.with_columns_of(sample))
    part.close_block()
    return part


def _on_clock(columns: list[Times], options: FileOptions, notes: list[str]) -> list[Times]:
    """Counts of ticks become times where a step says how far apart they are. All tables count from the same tick."""
    grid, first = options.grid, options.first_time
    if not grid.timed:
        if first:
            raise InputError("--first-time needs --step, the time from one row to the next")
        return columns
    start = epoch_ms(pl.Series([first or "1970-01-01"]), options.timezone, options.time_format)[0]
    if start is None:
        raise InputError(f"--first-time {first!r} is not a time; write it like 2024-03-01T06:00")
    known = np.concatenate([times.values[times.values != NO_TIME] for times in columns])
    if not first:
        if known.any() and not (known % 1000).any():  # Not ticks, but milliseconds from a clock that started at zero.
            return [Times(times.values) for times in columns]
        notes.append("There are no times: the first row is taken to be at midnight, 1970-01-01 (--first-time)")
    shift = grid.tick_of(start) - (known.min() if len(known) else 0)
    return [Times(np.where(each.values == NO_TIME, NO_TIME, grid.start_ms(each.values + shift))) for each in columns]


class Part:
    """The readings of one table. They can be had once it has taken every batch, and its times are settled."""

    def __init__(self, plan: Plan, values: Values) -> None:
        self.plan, self._values = plan, values
        self.measures = tuple(dict.fromkeys(series.measure for series in plan.series))
        self.time_cells, self.rows = TimeCells(), 0
        self.lost = 0
        """How many rows have values, but no time or no sensor."""
        self.sizes: dict[str, int] = {}
        """How many cells each sensor has, blank ones too."""
        self._idle = 0
        self._first_lost, self._times = "", Times(np.zeros(0, np.int64))
        self._owners = {owner: place for place, owner in enumerate(dict.fromkeys(one.sensor for one in plan.series))}
        self._wanted = {*plan.options.sensors, *(lane for lanes in plan.options.stations.values() for lane in lanes)}
        self._numbers: dict[str, int] = {}
        self._decimal: str | None = plan.options.decimal
        self._are_states: dict[str, bool] = {}
        self._pending: list[tuple[NDArray[Any], ...]] = []
        self._blocks: list[Block] = []

    def take(self, batch: Table) -> None:
        if not self.plan.series:
            return
        self._check_size(batch)
        size = max(_BLOCK_CELLS // len(self.plan.series), _LEAST_BLOCK_ROWS)
        for start in range(0, len(batch.frame) or 1, size):
            rows = replace(batch, frame=batch.frame.slice(start, size), first_row=batch.first_row + start)
            self._take(replace(self.plan, table=self.plan.reshape(rows)))

    def _take(self, plan: Plan) -> None:
        self.rows += (height := len(plan.table.frame))
        time = self.time_cells.codes(plan.table, plan.time) if plan.time else np.arange(self.rows - height, self.rows)
        names, code = _names(plan)
        placed = self.time_cells.written[time] if plan.time else np.ones(height, np.bool_)
        if plan.sensor and "" in names:
            placed &= np.array([bool(name) for name in names])[code]
        if not placed.all():
            self._note_lost(plan, placed)
            # A row of units or totals names no sensor.
            heard = np.bincount(code[placed], minlength=len(names))
            names = [name if count else "" for name, count in zip(names, heard, strict=True)] if plan.sensor else names
        if plan.sensor and plan.options.sensors:  # The others may hold values of another kind.
            placed &= np.array([name.partition(LANE)[0] in self._wanted for name in names], np.bool_)[code]
        rows = None if placed.all() else np.flatnonzero(placed)
        if rows is not None:
            time, code = time[rows], code[rows]
        known = self._numbers
        number = np.array([known.setdefault(name, len(known)) if name or not plan.sensor else 0 for name in names])
        self._pending.append((number.astype(np.int32).take(code), time, self._cells(plan, rows, len(time))))
        if sum(values.size for *_, values in self._pending) > _BLOCK_CELLS / 2:
            self.close_block()

    def close_block(self) -> None:
        """Each block has a fixed cost whenever readings are asked for, so small batches share one."""
        if self._pending:
            columns = zip(*self._pending, strict=True)
            self._blocks.append(Block(*(np.concatenate(each, axis=-1) if each[1:] else each[0] for each in columns)))
            self._pending = []

    def without_cells(self) -> Plan:
        self.plan.table = replace(self.plan.table, frame=self.plan.table.frame.clear())
        return self.plan

    def where(self, code: int) -> str:
        return f"{self.plan.table.name}, row {self.time_cells.first_row(code)}"

    def has_values(self) -> NDArray[np.bool_]:
        """For each code of a time, whether some row with it has a value."""
        found = np.zeros(len(self.time_cells.written), np.bool_)
        for cells in self._each_block():
            found[cells.time[~np.isnan(cells.values).all(axis=1)]] = True
        return found

    def settle(self, times: Times, notes: list[str]) -> None:
        """Take the time of each code."""
        self._times, name, skipped = times, self.plan.table.name, 0
        sizes = np.zeros(len(self._sensors), np.intp)
        for block in self._blocks:
            sizes += block.counts(np.arange(len(sizes)))
        if self.plan.time and (unread := (times.values == NO_TIME) & self.time_cells.written).any():
            is_skipped = np.zeros_like(unread) if times.skipped is None else times.skipped
            for sensor, time, values in self._each_block():
                np.subtract.at(sizes, sensor[unread[time]], 1)
                skipped += int(is_skipped[time].sum()) // len(self._owners)
                self.lost += len(np.unique(time[(unread & ~is_skipped)[time] & ~np.isnan(values).all(axis=1)]))
        self.sizes = dict(zip(self._sensors, sizes.tolist(), strict=True))
        if skipped:
            notes.append(f"{name}: left out {counted(skipped, 'row')} at times that {self.plan.options.timezone} skips")
        if self.lost:
            what = "a time or a sensor" if self.plan.sensor else "a time"
            notes.append(f"{name}: left out {counted(self.lost, 'row')} without {what}{self._first_lost}")
        if self._idle:
            notes.append(f"{name}: left out {counted(self._idle, 'speed')} of 0 where no vehicle was counted")
        if not sizes.any():
            notes.append(f"{name} has no rows of readings")

    @cached_property
    def span_ms(self) -> tuple[int, int]:
        known = self._times.values[self._times.values != NO_TIME]
        return int(known.min()), int(known.max())

    def of(self, sensors: tuple[str, ...]) -> Readings:
        """Blank readings too, in order of sensor and time."""
        numbers = np.array([self._sensors.get(name, _UNKNOWN_SENSOR) for name in sensors], np.intp)
        sensor, code, values = cells_of(self._blocks, numbers, len(self.measures))
        time_ms = unfold(self._times[code], sensor)
        readings = Readings(sensors, self.measures, (), sensor, time_ms, values)
        if time_ms.min(initial=0) == NO_TIME:
            readings = readings[time_ms != NO_TIME]
        return in_order(readings)

    @cached_property
    def _sensors(self) -> dict[str, int]:
        """The number of each in the blocks. Where columns are sensors, the rows' names are at most lanes."""
        names = (f"{owner or ''}{name}" for name in self._numbers for owner in self._owners)
        return {name: number for number, name in enumerate(names)}

    def _each_block(self) -> Iterator[Cells]:
        return (cells_of([block], np.arange(len(self._sensors)), len(self.measures)) for block in self._blocks)

    def _check_size(self, batch: Table) -> None:
        rows = (self.rows + len(batch.frame)) / batch.share
        in_a_piece = 0 if self.plan.sensor else rows
        check_size(batch.name, 0, rows * len(self.plan.series) * _BYTES_A_READING + in_a_piece * _BYTES_IN_A_PIECE)

    def _note_lost(self, plan: Plan, placed: NDArray[np.bool_]) -> None:
        table, rows = plan.table, np.flatnonzero(~placed)
        columns = [cells.cast(pl.String) for cells in table.frame[rows][list({one.column for one in plan.series})]]
        is_filled = (pl.concat(columns).str.strip_chars() != "").fill_null(False).to_numpy()
        if len(rows := rows[is_filled.reshape(len(columns), -1).any(axis=0)]):
            self._first_lost = self._first_lost or f", from row {table.first_row + rows[0] // table.rows_a_line}"
            self.lost += len(rows)

    def _cells(self, plan: Plan, rows: NDArray[np.intp] | None, height: int) -> NDArray[np.float64]:
        """By measure, sensor of the columns, and row."""
        table, shape = plan.table, (len(self.measures), len(self._owners), height)
        values = np.full(shape, np.nan) if len(plan.series) < shape[0] * shape[1] else np.empty(shape)

        def decimal() -> str:
            if not self._decimal:
                columns = table.frame[list(dict.fromkeys(series.column for series in plan.series))].get_columns()
                self._decimal = decimal_mark(columns, table.separator, table.name)
            return self._decimal or ("," if table.separator == ";" else ".")

        for index, measure in enumerate(self.measures):
            series = [series for series in plan.series if series.measure == measure]
            block = self._values.read(plan, series, rows, decimal, self._are_states).reshape(len(series), height)
            if measure in plan.export.zero_is_missing:
                block = np.where(block == 0, np.nan, block)
            elif is_speed(measure) and len(series) == 1 and (block == 0).any():
                is_idle = (block == 0) & _no_vehicle(table.frame if rows is None else table.frame[rows])
                block, self._idle = np.where(is_idle, np.nan, block), self._idle + int(is_idle.sum())
            values[index][[self._owners[one.sensor] for one in series]] = block
        return values


def in_order(readings: Readings) -> Readings:
    """By sensor and time, and otherwise as they came."""
    is_sorted = rising(readings.sensor, readings.time_ms, strictly=False)
    return readings if is_sorted else readings[by_sensor_and_time(readings)]


def _no_vehicle(frame: pl.DataFrame) -> NDArray[np.bool_]:
    """The rows in which a count of vehicles is 0."""
    found = np.zeros(len(frame), np.bool_)
    for cells in frame:
        if is_count(cells.name) and not cells.dtype.is_nested():
            found |= cells.cast(pl.String).str.contains(r"^\s*0([.,]0*)?\s*$").fill_null(False).to_numpy()
    return found


def _names(plan: Plan) -> tuple[list[str], NDArray[np.uint32]]:
    """The names in the sensor and lane columns, and the index of each row's."""
    frame = plan.table.frame
    if not plan.sensor and not plan.lane:
        return [""], np.zeros(len(frame), np.uint32)
    if len(plan.sensor) == 1 and not plan.lane:
        cells = _as_text(frame[plan.sensor[0]])
    else:
        texts = [pl.lit(_as_text(frame[column]).str.strip_chars()) for column in plan.sensor] or [pl.lit("")]
        lane = [pl.lit(_as_text(frame[column]).str.strip_chars().fill_null("")) for column in plan.lane]
        cells = pl.select(pl.concat_str(pl.concat_str(texts, separator="-"), *lane, separator=LANE)).to_series()
    found, codes = distinct(cells)
    return ["" if plan.sensor and name.startswith(LANE) else name for name in found.to_list()], codes


def _as_text(cells: pl.Series) -> pl.Series:
    """pandas turns whole numbers into floats as soon as one is missing."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def natural_order(name: str) -> tuple[list[tuple[float, str]], str]:
    """Sorts s2 before s10, and mileposts by their value."""
    parts = re.findall(r"([0-9]+(?:\.[0-9]+)?)|([^0-9]+)", name)
    return [(float(number) if number else np.inf, text) for number, text in parts], name
