"""What each column of a table is for.

A table is long if a column names the sensor. Otherwise its columns are sensors (wide) and the file's name may give the
measure, or they are the measures of one sensor, which the file's name gives.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

import polars as pl

from lagrules.files.cells import holds_numbers
from lagrules.files.headers import DATE, find, key, listed, match, no_column
from lagrules.files.tables import FRAME, STANDARD_INPUT, Table
from lagrules.models.errors import InputError
from lagrules.models.layout import Layout
from lagrules.models.settings import Settings

QUALITY = "@quality"
UNNAMED = ""
STATE = "state"
COUNTS = ("flow", "volume", "intensidad", "count")
_MEASURES = ("speed", "velocity", "vmed", "occupancy", "occ", "ocupacion", *COUNTS, STATE)
"""In order of preference."""
_SENSOR = re.compile(
    r"(sensor|station|detector|vds|site|device|loop|segment|link|location|tmc)(id|name|code|no)?|id(elem)?"
)
_QUALITY = re.compile(r"^((pct|percent|data)_)?(observed|quality)(_(index|flag|score|pct))?$")
_LANE = re.compile(r"lane(id|no|number)?")
_BOOKKEEPING = re.compile(r"_(id|version)$|^(index|lane_points|intervall?|remarks?|notes?|comments?|unnamed_\d+)$")
_TIME = re.compile(
    r"(start|end|local|utc|unix|event|meta|measurement)?(time|timestamp|date|datetime|ts|t|ticks?|epoch|day|month)"
    r"(utc|local|ms|s|seconds)?"
)
_INDEX = re.compile(r"column_\d+")
_CLOCK = re.compile(r"(1899-12-3[01] )?\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|- ?\d\d?:\d\d)?$", re.IGNORECASE)
_DATE_IN_NAME = re.compile(r"(?<!\d)(19|20)\d\d([-_.]?[01]\d[-_.]?[0-3]\d|[-_.][01]\d)(?!\d)")


class AbsentError(InputError):
    """The data has nothing for the sensors or measures that were asked for."""


class Series(NamedTuple):
    column: str
    measure: str
    sensor: str | None = None
    """None where a column names it."""


@dataclass(frozen=True)
class Request:
    layout: Layout
    settings: Settings
    measures: Mapping[str, str]
    """The wanted measures, each with the column or file that is to hold it; empty to take what there is."""
    likely: Sequence[str] = ()
    """Measures to prefer, where none is wanted."""
    fields: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Plan:
    table: Table
    time: list[str]
    sensor: list[str]
    lane: str | None
    series: list[Series] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def stem(table: Table) -> str:
    """A file's name without its folder, its endings and any date."""
    if table.name in (FRAME, STANDARD_INPUT):
        return "sensor"
    name = re.sub(r"(\.[A-Za-z]\w{0,6})?(\.gz)?$", "", PurePath(table.name).name, count=1)
    return _DATE_IN_NAME.sub("", name).strip("-_. ") or "sensor"


def plan_of(table: Table, request: Request) -> Plan:
    layout, columns = request.layout, table.frame.columns

    def role(given: Sequence[str], name: str, pattern: re.Pattern[str]) -> list[str]:
        if given:
            return [find(column, columns, table.name, f"--{name}-column") for column in given]
        free = [column for column in columns if column not in request.settings.sensors]
        found = [column for column in free if column == request.fields.get(name)]
        found += sorted((c for c in free if pattern.fullmatch(key(c).replace("_", ""))), key=lambda c: key(c) == "id")
        return found[:1]

    time = (
        [find(name, columns, table.name, "--time-column") for name in layout.time_column]
        or [c for c in columns if c == request.fields.get("time")]
        or _time_columns(table)
    )
    sensor = role(layout.sensor_column, "sensor", _SENSOR)
    lane = role([layout.lane_column] if layout.lane_column else [], "lane", _LANE)
    result = Plan(table, time, sensor, lane[0] if lane else None)
    rest = [column for column in columns if column not in {*time, *sensor, *lane}]
    if sensor and not time:
        return result
    quality = _quality_column(table, rest, request)
    result.series = _series(result, [column for column in rest if column != quality], request)
    if quality and request.settings.min_quality is not None:
        result.series += [Series(quality, QUALITY, name) for name in dict.fromkeys(s.sensor for s in result.series)]
    used = {series.column for series in result.series}
    unused = [column for column in rest if column not in used and not _is_padding(table, column)]
    if unused and result.series:
        result.notes.append(f"{table.name}: left out the column{'s' * (len(unused) > 1)} {listed(unused)}")
    return result


def _is_padding(table: Table, column: str) -> bool:
    return bool(_INDEX.fullmatch(column)) and not table.frame[column].count()


def _time_columns(table: Table) -> list[str]:
    head = table.frame.head(60)
    samples = {
        column.name: [
            text for cell in column.alias("").drop_nulls().cast(pl.String).to_list() if (text := cell.strip())
        ]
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
    name = request.layout.quality_column or request.fields.get("quality")
    if name:
        return find(name, columns, table.name, "--quality-column") if set(match(name, columns)) else None
    return next((c for c in columns if _QUALITY.search(key(c)) and c not in request.settings.sensors), None)


def _series(plan: Plan, columns: list[str], request: Request) -> list[Series]:
    table, wanted = plan.table, request.measures
    of_file, site = _file_name(table, request)
    lanes = [lane for lanes in request.layout.stations.values() for lane in lanes]
    asked = request.settings.sensors
    named = _named(columns, [*asked, *lanes]) if asked and not plan.sensor else []
    if named:
        return _of_file(plan, of_file, named, request)
    sensor = None if plan.sensor else request.layout.sensor_name or site
    found: list[Series] = []
    for measure, name in wanted.items():
        matches = [column for column in match(name, table.frame.columns) if column in columns]
        if len(matches) > 1 and sensor:
            found += [Series(column, measure, _without(name, column)) for column in matches]
        elif matches:
            found.append(Series(find(name, matches, table.name, "--measure"), measure, sensor))
    if found:
        return found
    values = _value_columns(table, columns, request)
    words = {word: match(word, values) for word in (*request.likely, *_MEASURES)}
    single = {word: matches[0] for word, matches in words.items() if len(matches) == 1}
    if len(values) == 1 and not single and (plan.sensor or key(values[0]) in ("value", "values", "reading")):
        named_by_column = UNNAMED if key(values[0]).startswith("value") or wanted else key(values[0])
        return _of_file(plan, of_file or named_by_column, [(values[0], sensor)], request)
    if not plan.sensor and not (single and (len(values) == 1 or sum(map(bool, words.values())) > 1)):
        return _of_file(plan, of_file, [(column, column) for column in values], request)
    if wanted:
        if single.keys() - wanted.keys() and of_file:
            return _of_file(plan, of_file, [], request)
        raise AbsentError(no_column(next(iter(wanted.values())), columns, table.name, "--measure"))
    if not values:
        return _of_file(plan, of_file, [], request)
    if not single:
        raise InputError(f"{table.name}: say with --measure which to mine of {listed(values or columns, 15)}")
    chosen = [word for word in request.likely if word in single] or list(single)[:1]
    if len(values) > len(chosen):
        others = "--measure" if plan.sensor else "--measure; or --sensors, to take columns as sensors"
        plan.notes.append(f"{table.name}: took {listed([single[word] for word in chosen])} to mine ({others})")
    return [Series(single[word], word, sensor) for word in chosen]


def _named(columns: list[str], sensors: Sequence[str]) -> list[tuple[str, str | None]]:
    """The columns of those sensors that have one, in any letter case."""
    folded = {column.casefold(): column for column in columns} | {column: column for column in columns}
    return [(column, name) for name in sensors if (column := folded.get(name) or folded.get(name.casefold()))]


def _value_columns(table: Table, columns: list[str], request: Request) -> list[str]:
    """The columns that hold readings: numbers, unless states outnumber them, and no row numbers or remarks."""
    columns = [c for c in columns if not (table.has_header and _INDEX.fullmatch(c))]
    columns = [c for c in columns if not _BOOKKEEPING.search(key(c))] or columns
    kinds = {column: holds_numbers(table.frame[column], request.settings.missing) for column in columns}
    numeric = [column for column, kind in kinds.items() if kind]
    text = [column for column, kind in kinds.items() if kind is False]
    if request.layout.as_states or (len(text) > len(numeric) and not any(match(word, numeric) for word in _MEASURES)):
        return [column for column, kind in kinds.items() if kind is not None]
    return [column for column in columns if column in numeric or key(column) == STATE] or text


def _file_name(table: Table, request: Request) -> tuple[str, str]:
    """The measure that a file's name gives, if any, and the rest of the name."""
    name = stem(table)
    quality = request.layout.quality_column
    if (quality and key(quality) in (key(name), key(PurePath(table.name).name))) or (
        not quality and re.search("observed|^quality", key(name))
    ):
        return QUALITY, _without(quality or "(pct|percent)?_?(observed|quality)", name, escape=bool(quality))
    words = {**{word: word for word in (*request.likely, *_MEASURES[:-1])}, **request.measures}
    for measure in sorted(words, key=lambda measure: measure not in request.measures):
        if re.search(rf"(?<![a-z]){re.escape(key(words[measure]))}s?(?![a-z])", key(name)):
            return measure, _without(words[measure], name)
    return UNNAMED, name


def _without(word: str, name: str, escape: bool = True) -> str:
    pattern = rf"[-_. ]*{re.escape(word) if escape else word}s?(?![a-z])"
    return re.sub(pattern, "", name, count=1, flags=re.IGNORECASE).strip("-_. ") or "sensor"


def _of_file(plan: Plan, measure: str, columns: Sequence[tuple[str, str | None]], request: Request) -> list[Series]:
    """Columns that all hold the measure of their file."""
    name, wanted = plan.table.name, list(request.measures)
    if measure == QUALITY and request.settings.min_quality is None:
        plan.notes.append(f"{name}: left out; give --min-quality to mask readings with it")
        return []
    if wanted == [STATE] and measure != QUALITY:
        measure = STATE
    if wanted and measure not in (*wanted, QUALITY):
        if measure:
            plan.notes.append(f"{name}: left out, as it holds {measure} and not {' or '.join(wanted)}")
            return []
        if len(wanted) > 1:
            raise AbsentError(f"{name}: neither its name nor a column says which of {listed(wanted)} it holds")
        measure = wanted[0]
    if not columns:
        raise InputError(f"{name} has no readings; its columns are {listed(plan.table.frame.columns, 15)}")
    return [Series(column, measure, sensor) for column, sensor in columns]
