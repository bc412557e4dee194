"""Tables with a row a day and a column for each time of day, as signal and count systems export them.

A row a year with a column for each month is the same, and so is a row a sensor with a column for each date.
"""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from lagrules.files.dates import CLOCK, MONTHS
from lagrules.files.headers import DATE, key
from lagrules.files.known import named
from lagrules.files.series import UNKNOWN, Plan
from lagrules.files.tables import Table
from lagrules.models.errors import InputError

_TIME_OF_DAY = "the header"
_COLUMNS_A_DAY = (24, 48, 96, 144, 240, 288, 720, 1440)
_FEWEST_CLOCKS = 4
_ROWS_SAMPLED = 6000


def times_of_columns(plan: Plan, columns: list[str]) -> dict[str, str]:
    """The columns that are named for a time, each with what it adds to the time of its row."""
    if plan.options.day_rows is False:
        return {}
    if not plan.time:
        dates = [column for column in columns if DATE.match(column)]
        return {date: date for date in dates} if plan.sensor and len(dates) >= _FEWEST_CLOCKS else {}
    if len(plan.time) == 1 and named("year", plan.time):
        months = {column: str(MONTHS.index(name) + 1) for column in columns if (name := column[:3].upper()) in MONTHS}
        return months if len(months) == len(set(months.values())) == len(MONTHS) else {}
    may_be_clocks = len(columns) >= min(_COLUMNS_A_DAY) or any(map(CLOCK.match, columns))
    return _times_of_day(plan, columns) if may_be_clocks and _has_one_time_a_day(plan) else {}


def _times_of_day(plan: Plan, columns: list[str]) -> dict[str, str]:
    runs: dict[str, list[str]] = {}
    for column in columns:
        runs.setdefault(re.sub(r"\d+(_?[ap]m)?", "#", key(column)), []).append(column)
    for *hours, extra in [run for run in runs.values() if len(run) == 25 and named("hours_of_a_row", run[:1])]:
        if plan.table.frame[extra].count():
            raise InputError(
                f"{plan.table.name}: the columns {hours[0]} to {extra} look like the hours of a day, and exports "
                f"differ on where {extra} belongs; delete that column, or give --no-day-rows if they are sensors"
            )
        runs[extra] = hours
    run = max((run for run in runs.values() if len(run) in _COLUMNS_A_DAY), key=len, default=[])
    starts = [divmod(place * 1440 // len(run), 60) for place in range(len(run))]
    from_midnight = [f"{hour}:{minute:02}" for hour, minute in starts]
    # As 0715, T07.15 or 7:15-7:30 PM, whose start has no half of its own.
    spelled = (re.search(r"(\d\d?)\D?(\d\d)", column) for column in run)
    if run and [each and (int(each[1]) % 12, int(each[2])) for each in spelled] == [(h % 12, m) for h, m in starts]:
        return dict(zip(run, from_midnight, strict=True))
    if len(clocks := [column for column in columns if CLOCK.match(column)]) >= _FEWEST_CLOCKS:
        ends_at_midnight = re.fullmatch(r"(1899-12-3[01] )?00?:00(:00)?", clocks[-1])
        return dict(zip(clocks, [*clocks[:-1], "24:00" if ends_at_midnight else clocks[-1]], strict=True))
    number = {column: int(re.findall(r"\d+", column)[0]) for column in run}
    if not run or sorted(number.values()) not in (list(range(len(run))), list(range(1, len(run) + 1))):
        return {}
    if plan.options.day_rows or plan.sensor or named("hours_of_a_row", run[:1]):
        return dict(zip(sorted(run, key=number.__getitem__), from_midnight, strict=True))
    if run[0].isdecimal():
        raise InputError(
            f"{plan.table.name}: the columns {run[0]} to {run[-1]} could be times of day or sensors; "
            "give --day-rows or --no-day-rows"
        )
    return {}


def _has_one_time_a_day(plan: Plan) -> bool:
    if len(plan.time) != 1:
        return len(plan.time) == 3 and bool(named("day", plan.time))
    cells = plan.table.frame[plan.time[0]].head(_ROWS_SAMPLED).drop_nulls().cast(pl.String)
    is_date = any(DATE.match(cell.strip()) or re.fullmatch(r"\d{8}", cell) for cell in cells.head())
    return is_date and cells.str.extract(r"(\d\d?:\d\d)").drop_nulls().n_unique() <= 1


def unrolled(plan: Plan, clocks: dict[str, str], others: list[str]) -> Plan:
    """The same with a row for each time of day, whose readings are in one column, and with the columns `others`."""
    kept, columns = [*plan.time, *plan.sensor, *plan.lane, *others], list(clocks)
    valid = plan.export.valid
    marks = [column for column in plan.others if valid and re.fullmatch(plan.export.ignore, key(column))]

    def reshape(table: Table) -> Table:
        day, place = np.divmod(np.arange(len(table.frame) * len(columns)), len(columns))
        values = pl.concat([table.frame[column].cast(pl.String) for column in columns])
        if len(marks) == len(columns):
            is_valid = pl.concat([table.frame[mark].cast(pl.String) for mark in marks]).str.strip_chars() == valid
            values = values.set(~is_valid.fill_null(False), None)
        frame = table.frame[kept][day].with_columns(
            pl.Series(_TIME_OF_DAY, clocks.values()).gather(place),
            values.gather(place * len(table.frame) + day).alias(UNKNOWN),
        )
        return replace(table, frame=frame, rows_a_line=len(columns))

    plan.notes.append(f"{plan.table.name}: took the columns {columns[0]} to {columns[-1]} as times (--no-day-rows)")
    return replace(plan, table=reshape(plan.table), time=[*plan.time, _TIME_OF_DAY], reshape=reshape)
