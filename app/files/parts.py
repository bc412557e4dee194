"""The readings of each table, before they are put together."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.files.cells import decimal_mark, distinct, holds_numbers, numbers
from lagrules.files.columns import QUALITY, STATE, Plan, Request, Series
from lagrules.files.dates import NO_TIME, TimeColumn, Times, settle_order, unfold
from lagrules.files.headers import counted
from lagrules.mining.times import epoch_ms
from lagrules.models.errors import InputError
from lagrules.models.readings import Readings

LANE = "\0lane "
"""Parts a station's name from its lane's, until lanes are combined."""


class Parts:
    """Reads planned tables. States are numbered across all of them."""

    def __init__(self, request: Request, notes: list[str]) -> None:
        self._request, self._notes = request, notes
        self.states: dict[str, int] = {}
        self.timed = True
        self.rows: range | None = None

    def read(self, plans: Sequence[Plan]) -> list[Readings]:
        """For each plan its readings, blank ones too, with a column of values for each of its measures."""
        settings = self._request.settings
        columns = [TimeColumn(p.table.frame[p.time], settings, p.table.where) for p in plans if p.time]
        orders = settle_order(columns, settings.time_format)
        times = [
            column.read(order, lambda plan=plan: _has_values(plan))  # type: ignore[misc]
            for column, order, plan in zip(columns, orders, plans, strict=False)
        ] or [Times(_row_numbers(plan), timed=False) for plan in plans]
        if len({column.timed for column in times}) > 1:
            raise InputError("some files have times and others count ticks, so they cannot be aligned")
        if not times[0].timed:
            times = [self._on_clock(column) for column in times]
        self.timed = times[0].timed
        if not columns and len(times[0].values):
            first = int(settings.grid.tick_of(times[0].values[0]))
            self.rows = range(first, first + max(len(column.values) for column in times))
        return [self._readings(plan, column) for plan, column in zip(plans, times, strict=True)]

    def _on_clock(self, times: Times) -> Times:
        """Row numbers become times where a step says how far apart they are."""
        settings, first = self._request.settings, self._request.layout.first_time
        known = times.values != NO_TIME
        if not settings.grid.timed:
            if first:
                raise InputError("--first-time needs --step, the time from one row to the next")
            return times
        start = epoch_ms(pl.Series([first or "1970-01-01"]), settings.timezone, settings.time_format)[0]
        if start is None:
            raise InputError(f"--first-time {first!r} is not a time; write it like 2024-03-01T06:00")
        if not first and known.any() and not (times.values[known] % 1000).any() and times.values[known].any():
            return replace(times, timed=True)
        if not first:
            self._notes.append(
                "There are no times: the first row is taken to be at midnight, 1970-01-01 (--first-time)"
            )
        ticks = np.where(known, times.values - times.values[known].min(initial=2**62), 0)
        return Times(np.where(known, settings.grid.start_ms(settings.grid.tick_of(start) + ticks), NO_TIME))

    def _readings(self, plan: Plan, times: Times) -> Readings:
        table = plan.table
        owners = list(dict.fromkeys(series.sensor for series in plan.series))
        names, code = _sensors(plan)
        time_ms = unfold(times, code)
        placed = time_ms != NO_TIME
        if code is not None and "" in names:
            placed &= code != names.index("")
        rows = None if placed.all() else np.flatnonzero(placed)
        if rows is not None:
            self._note_rows(plan, placed, times.skipped)
            time_ms, code = time_ms[rows], None if code is None else code[rows]
        measures = tuple(dict.fromkeys(series.measure for series in plan.series))
        place = {owner: index for index, owner in enumerate(owners)}
        values = np.empty((len(measures), len(time_ms), len(owners)))
        if len(plan.series) < len(measures) * len(owners):
            values.fill(np.nan)
        columns = table.frame[list(dict.fromkeys(series.column for series in plan.series))].get_columns()
        decimal = cache(lambda: self._request.layout.decimal or decimal_mark(columns, table.separator, table.name))
        for index, measure in enumerate(measures):
            series = [series for series in plan.series if series.measure == measure]
            block = self._values(plan, series, rows, decimal).reshape(len(series), len(time_ms))
            values[index][:, [place[one.sensor] for one in series] if len(owners) > 1 else slice(None)] = block.T
        if not len(time_ms):
            self._notes.append(f"{table.name} has no rows of readings")
        if plan.sensor:
            sensors = tuple(names)
        else:
            sensors = tuple(f"{owner}{lane}" for lane in names for owner in owners)
            lanes = np.zeros(len(time_ms), np.int32) if code is None else code
            code = (
                (lanes[:, None] * len(owners) + np.arange(len(owners), dtype=np.int32))
                .astype(np.int32, copy=False)
                .ravel()
            )
            time_ms = np.repeat(time_ms, len(owners))
        assert code is not None
        return Readings(sensors, measures, (), code, time_ms, values.reshape(len(measures), -1).T)

    def _note_rows(self, plan: Plan, placed: NDArray[np.bool_], skipped: int) -> None:
        table = plan.table
        if skipped:
            zone = self._request.settings.timezone
            self._notes.append(f"{table.name}: left out {counted(skipped, 'row')} at times that {zone} skips")
        lost = np.flatnonzero(~placed & _has_values(plan))
        if len(lost) > skipped:
            what = "a time or a sensor" if plan.sensor else "a time"
            first = "" if skipped else f", from row {table.first_row + lost[0]}"
            self._notes.append(f"{table.name}: left out {counted(len(lost) - skipped, 'row')} without {what}{first}")

    def _values(
        self, plan: Plan, series: list[Series], rows: NDArray[np.intp] | None, decimal: Callable[[], str]
    ) -> NDArray[np.float64]:
        """The values of columns of one measure, one column after the other."""
        table, request, measure = plan.table, self._request, series[0].measure
        # Polars would take a name such as ^a$ for a pattern.
        columns = [table.frame[one.column].alias("") for one in series]
        if rows is not None:
            columns = [column.gather(rows) for column in columns]
        height = len(columns[0])

        def where(index: int) -> str:
            row = index % height
            return f"{table.where(row if rows is None else int(rows[row]))}, column {series[index // height].column}"

        if nested := [
            s.column for s, c in zip(series, columns, strict=True) if c.dtype.is_nested() or c.dtype == pl.Object
        ]:
            raise InputError(f"{table.name}: the column {nested[0]} holds neither numbers nor text")
        if len({column.dtype for column in columns}) > 1:
            columns = [column.cast(pl.String) for column in columns]
        cells = pl.concat(columns)
        missing = request.settings.missing
        as_states = request.layout.as_states or measure == STATE
        if measure != QUALITY and not as_states and not request.settings.states:
            as_states = any(holds_numbers(column, missing) is False for column in columns[:50])
        if measure == QUALITY or not as_states:
            return numbers(cells, missing, decimal(), where)
        texts, codes = distinct(cells)
        table_of_codes = [
            np.nan if state is None else self.states.setdefault(state, len(self.states))
            for state in map(request.settings.state_of, texts.to_list())
        ]
        return np.array(table_of_codes, np.float64)[codes]


def _has_values(plan: Plan) -> NDArray[np.bool_]:
    columns = list(dict.fromkeys(series.column for series in plan.series))
    filled = pl.any_horizontal(pl.all().cast(pl.String).str.strip_chars() != "")
    frame = pl.DataFrame([plan.table.frame[name].alias(str(number)) for number, name in enumerate(columns)])
    return frame.select(filled.fill_null(False)).to_series().to_numpy()


def _row_numbers(plan: Plan) -> NDArray[np.int64]:
    """Each row is a tick. A blank row is a tick without readings, so that no lag jumps it."""
    return np.arange(len(plan.table.frame))


def _sensors(plan: Plan) -> tuple[list[str], NDArray[np.int32] | None]:
    """The names in the sensor and lane columns, and the index of each row's."""
    frame = plan.table.frame
    if not plan.sensor and not plan.lane:
        return [""], None
    if len(plan.sensor) == 1 and not plan.lane:
        cells = _as_text(frame[plan.sensor[0]])
    else:
        texts = [pl.lit(_as_text(frame[column]).str.strip_chars()) for column in plan.sensor] or [pl.lit("")]
        lane = [pl.lit(_as_text(frame[plan.lane]).str.strip_chars().fill_null(""))] if plan.lane else []
        cells = pl.select(pl.concat_str(pl.concat_str(texts, separator="-"), *lane, separator=LANE)).to_series()
    texts_, codes = distinct(cells)
    written = ["" if plan.sensor and name.startswith(LANE) else name for name in texts_.to_list()]
    names = sorted(set(written), key=natural_order)
    place = {name: index for index, name in enumerate(names)}
    return names, np.array([place[name] for name in written], np.int32)[codes]


def _as_text(cells: pl.Series) -> pl.Series:
    """pandas turns whole numbers into floats as soon as one is missing."""
    text = cells.cast(pl.String)
    return text.str.strip_suffix(".0") if cells.dtype.is_float() else text


def natural_order(name: str) -> tuple[list[tuple[float, str]], str]:
    """Sorts s2 before s10, and mileposts by their value."""
    parts = re.findall(r"([0-9]+(?:\.[0-9]+)?)|([^0-9]+)", name)
    return [(float(number) if number else np.inf, text) for number, text in parts], name
