"""The columns of each table that give the time, the sensor, the lane and the quality. The rest may hold readings."""

import re
from collections.abc import Sequence

import polars as pl

from lagrules.files.cells import holds_numbers
from lagrules.files.dates import CLOCK
from lagrules.files.days import times_of_columns, unrolled
from lagrules.files.headers import DATE, find, key, match
from lagrules.files.known import TIME_PARTS, export_of, named
from lagrules.files.request import AbsentError, Request
from lagrules.files.sensors import unnamed_sensor
from lagrules.files.series import QUALITY, UNKNOWN, Plan, Series, series_of
from lagrules.files.tables import Table
from lagrules.models.errors import InputError
from lagrules.models.layout import FileOptions
from lagrules.models.wording import listed

_ROWS_SAMPLED = 60
_DOTTED_CLOCK = re.compile(r"[0-2]?\d\.[0-5]\d\.[0-5]\d$")
_UNMARKED_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d$")
_PAST_MIDNIGHT = re.compile(r"(?!.* 12:00(:00)? AM).*([1-9]\d?:\d\d|:0?[1-9]|\d[ T]\d\d?[.h]\d\d)")


def with_readings(plans: Sequence[Plan], options: FileOptions, notes: list[str]) -> list[Plan]:
    """The plans of those tables that have readings."""
    if any(plan.time for plan in plans):
        for untimed in (plan for plan in plans if not plan.time):
            untimed.series, untimed.notes = [], [f"{untimed.table.name}: left out, as it has no column of times"]
    elif long := next((plan for plan in plans if plan.sensor), None):
        raise InputError(
            f"{long.table.name}: {long.sensor[0]} names sensors, but no column holds times (--time-column)"
        )
    quality = options.quality_column
    if quality and not any(series.measure == QUALITY for plan in plans for series in plan.series):
        raise InputError(f"--quality-column {quality!r} is neither a column nor one of the files")
    notes += dict.fromkeys(note for plan in plans for note in (*plan.table.notes, *plan.notes))
    if not (plans := [plan for plan in plans if plan.series]):
        raise AbsentError("; ".join(notes))
    return plans


def plan_of(table: Table, asked: Request) -> Plan:
    request = asked.for_table(table).for_export(export_of(table))
    options, export, columns = request.options, request.export, table.frame.columns
    free = [column for column in columns if column not in options.sensors]

    def role(name: str, given: Sequence[str], found: list[str]) -> list[str]:
        given = [find(column, columns, table.name, f"--{name}-column") for column in given]
        return given or [column for column in free if column == request.fields.get(name)] or found

    plan = Plan(table, asked, options, role("time", options.time_column, []) or _time_columns(table), export=export)
    plan.sensor = role("sensor", options.sensor_column, named("sensor", free)[:1])
    plan.lane = role("lane", [options.lane_column] if options.lane_column else [], named("lane", free)[:1])
    if export.name:
        plan.notes.append("; ".join(filter(None, [f"Recognised {export.name}", export.advice])))
    if not plan.sensor and (free == columns or named("id", free)):
        plan.sensor = unnamed_sensor(plan)
    rest = [column for column in plan.others if not re.fullmatch(export.ignore, key(column))]
    asked_for = {*options.sensors, *(column for name in request.measures.values() for column in match(name, columns))}
    if clocks := times_of_columns(plan, [column for column in rest if column not in asked_for]):
        plan, rest = unrolled(plan, clocks, [column for column in rest if column not in clocks]), [UNKNOWN]
    elif options.day_rows:
        raise InputError(f"{table.name}: --day-rows needs a column of dates, and columns for the times of a day")
    if plan.sensor and not plan.time:
        return plan
    quality = _quality_column(plan.table, rest, request)
    plan.series = series_of(plan, [column for column in rest if column != quality], request)
    if quality and (options.min_quality is not None or options.quality_column or _is_a_score(plan, quality)):
        plan.series += [Series(quality, QUALITY, name) for name in dict.fromkeys(s.sensor for s in plan.series)]
    if plan.series and (unused := plan.unused):
        plan.notes.append(f"{table.name}: left out the column{'s' * (len(unused) > 1)} {listed(unused)}")
    return plan


def _time_columns(table: Table) -> list[str]:
    """The first column of dates, with its time of day; or a year, a month and so on; or one with a name for times."""
    head = table.frame.head(_ROWS_SAMPLED)
    samples = {
        column.name: [text for cell in column.cast(pl.String).to_list() if cell and (text := cell.strip())]
        for column in head
        if column.dtype == pl.String or (column.dtype.is_temporal() and column.dtype != pl.Duration)
    }

    def mostly(pattern: re.Pattern[str], names: Sequence[str]) -> list[str]:
        fitting = {name: sum(map(bool, map(pattern.match, samples.get(name, ())))) for name in names}
        return [name for name, count in fitting.items() if count and 2 * count >= len(samples[name])]

    clocks, hours = mostly(CLOCK, head.columns), named("time_of_day", head.columns)
    dates = [column for column in mostly(DATE, head.columns) if column not in clocks]
    dates = dates or mostly(_UNMARKED_DATE, named("time", head.columns))
    if len(dates) > 1:
        clocks += mostly(_DOTTED_CLOCK, hours or dates[1:2])
    if dates := [column for column in dates if column not in clocks]:
        zone = mostly(re.compile("[A-Z]{3,4}$"), named("zone", head.columns))
        if timed := [date for date in dates if any(map(_PAST_MIDNIGHT.match, samples[date]))]:
            return timed[:1] + zone
        # A number such as 7, 0715 or 7.15 is the time of day only where dates repeat.
        repeat = head[dates[0]].n_unique() < len(head)
        hours = [hour for hour in hours if hour not in dates and (repeat or key(hour) == "hour")]
        minutes = named("minute", head.columns)[:1] if hours else []
        return [dates[0], *(clocks[:1] + zone if clocks else hours[:1] + minutes)]
    parts: list[str] = []
    for part in TIME_PARTS:
        if not (found := [column for column in named(part, head.columns) if column not in parts]):
            break
        parts.append(found[0])
    if len(parts) > 2 or (parts and key(parts[0]) == "year"):
        return parts + clocks[:1] * (len(parts) == 3)
    times = [name for name in named("time", head.columns) if re.search(r"\d|^$", "".join(samples.get(name, "")))]
    return list(dict.fromkeys([*times[:1], *clocks[:1]]))


def _is_a_score(plan: Plan, quality: str) -> bool:
    """Whether 0 is the worst that a column of quality can say. A flag's 0 often means that nothing is wrong."""
    return "flag" not in key(quality) and bool(holds_numbers(plan.table.frame[quality], plan.options.missing))


def _quality_column(table: Table, columns: list[str], request: Request) -> str | None:
    every = table.frame.columns
    if name := request.options.quality_column or request.fields.get("quality") or request.export.quality:
        return find(name, every, table.name, "--quality-column") if match(name, every) else None
    return next((column for column in named("quality", columns) if column not in request.options.sensors), None)
