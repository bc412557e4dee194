"""The columns of each table that give the time, the sensor, the lane and the quality. The rest may hold readings."""

import re
from collections.abc import Sequence

import polars as pl

from lagrules.files.headers import DATE, UNTITLED, find, key, match
from lagrules.files.request import AbsentError, Request
from lagrules.files.series import QUALITY, Plan, Series, series_of
from lagrules.files.tables import Table
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.wording import listed

_SENSOR = re.compile(
    r"(sensor|station|detector|vds|site|device|loop|segment|link|location|tmc)(id|name|code|no)?|id(elem)?"
)
_QUALITY = re.compile(r"^((pct|percent|data)_)?(observed|quality)(_(index|flag|score|pct))?$")
_LANE = re.compile(r"lane(id|no|number)?")
_TIME = re.compile(
    r"(start|end|local|utc|unix|event|meta|measurement)?(time|timestamp|date|datetime|ts|t|ticks?|epoch|day|month)"
    r"(utc|local|ms|s|seconds)?"
)
_ROWS_SAMPLED = 60
_CLOCK = re.compile(r"(1899-12-3[01] )?\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|- ?\d\d?:\d\d)?$", re.IGNORECASE)


def plans_of(tables: Sequence[Table], request: Request, notes: list[str]) -> list[Plan]:
    """A plan for each table that has readings."""
    plans = [_plan(table, request) for table in tables]
    if any(plan.time for plan in plans):
        for untimed in (plan for plan in plans if not plan.time):
            untimed.series, untimed.notes = [], [f"{untimed.table.name}: left out, as it has no column of times"]
    elif long := next((plan for plan in plans if plan.sensor), None):
        raise InputError(
            f"{long.table.name}: {long.sensor[0]} names sensors, but no column holds times (--time-column)"
        )
    quality = request.options.quality_column
    if quality and request.options.min_quality is None:
        raise ConfigError("--quality-column needs --min-quality, below which readings are masked")
    if quality and not any(series.measure == QUALITY for plan in plans for series in plan.series):
        raise InputError(f"--quality-column {quality!r} is neither a column nor one of the files")
    notes += [note for plan in plans for note in (*plan.table.notes, *plan.notes)]
    if not (plans := [plan for plan in plans if plan.series]):
        raise AbsentError("; ".join(notes))
    return plans


def _plan(table: Table, request: Request) -> Plan:
    options, columns = request.options, table.frame.columns

    def role(given: Sequence[str], name: str, pattern: re.Pattern[str]) -> list[str]:
        if given:
            return [find(column, columns, table.name, f"--{name}-column") for column in given]
        free = [column for column in columns if column not in options.sensors]
        found = [column for column in free if column == request.fields.get(name)]
        found += sorted((c for c in free if pattern.fullmatch(key(c).replace("_", ""))), key=lambda c: key(c) == "id")
        return found[:1]

    time = (
        [find(name, columns, table.name, "--time-column") for name in options.time_column]
        or [c for c in columns if c == request.fields.get("time")]
        or _time_columns(table)
    )
    sensor = role(options.sensor_column, "sensor", _SENSOR)
    lane = role([options.lane_column] if options.lane_column else [], "lane", _LANE)
    result = Plan(table, time, sensor, lane[0] if lane else None)
    rest = [column for column in columns if column not in {*time, *sensor, *lane}]
    if sensor and not time:
        return result
    quality = _quality_column(table, rest, request)
    result.series = series_of(result, [column for column in rest if column != quality], request)
    if quality and options.min_quality is not None:
        result.series += [Series(quality, QUALITY, name) for name in dict.fromkeys(s.sensor for s in result.series)]
    used = {series.column for series in result.series}
    unused = [column for column in rest if column not in used and not _is_padding(table, column)]
    if unused and result.series:
        result.notes.append(f"{table.name}: left out the column{'s' * (len(unused) > 1)} {listed(unused)}")
    return result


def _is_padding(table: Table, column: str) -> bool:
    return bool(UNTITLED.fullmatch(column)) and not table.frame[column].count()


def _time_columns(table: Table) -> list[str]:
    """The first column of dates, with its time of day; or a year, a month and so on; or one with a name for times."""
    head = table.frame.head(_ROWS_SAMPLED)
    samples = {
        column.name: [text for cell in column.cast(pl.String).to_list() if cell and (text := cell.strip())]
        for column in head
        if column.dtype == pl.String or (column.dtype.is_temporal() and column.dtype != pl.Duration)
    }

    def mostly(pattern: re.Pattern[str]) -> list[str]:
        return [
            name
            for name, cells in samples.items()
            if cells and 2 * sum(map(bool, map(pattern.match, cells))) >= len(cells)
        ]

    by_key = {key(column): column for column in head.columns}
    clocks = mostly(_CLOCK)
    if dates := [column for column in mostly(DATE) if column not in clocks]:
        timed = [
            date for date in dates if any(re.search(r"[1-9]\d?:\d\d|:[1-9]|:0[1-9]", cell) for cell in samples[date])
        ]
        hours = [by_key[part] for part in ("hour", "minute") if part in by_key and "hour" in by_key]
        return timed[:1] or [dates[0], *(clocks[:1] or [hour for hour in hours if hour != dates[0]])]
    parts: list[str] = []
    for part in ("year", "month", "day", "hour", "minute", "second"):
        if part not in by_key:
            break
        parts.append(by_key[part])
    named = [column for column in head.columns if _TIME.fullmatch(key(column).replace("_", ""))]
    named = [column for column in named if column not in samples or re.search(r"\d|^$", "".join(samples[column]))]
    return parts or list(dict.fromkeys([*named[:1], *clocks[:1]]))


def _quality_column(table: Table, columns: list[str], request: Request) -> str | None:
    name = request.options.quality_column or request.fields.get("quality")
    if name:
        return find(name, columns, table.name, "--quality-column") if match(name, columns) else None
    return next((c for c in columns if _QUALITY.search(key(c)) and c not in request.options.sensors), None)
