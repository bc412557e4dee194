"""Which columns hold readings, and of which measure and sensor.

A table is long if a column names the sensor. Otherwise its columns are sensors (wide) and the file's name may give the
measure, or they are the measures of one sensor, which the file's name gives.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from lagrules.files.cells import hold_numbers, numbers_rows, varies
from lagrules.files.headers import UNTITLED, find, key, match, no_column
from lagrules.files.known import Export, named
from lagrules.files.request import STATE, AbsentError, Request
from lagrules.files.tables import FRAME, STANDARD_INPUT, Table
from lagrules.models.errors import InputError
from lagrules.models.layout import FileOptions
from lagrules.models.wording import listed

QUALITY = "@quality"
UNNAMED = ""
"""The measure of a table that names none, until the other tables are known."""
UNKNOWN = "value"
"""What that measure is then called, if none of them names it."""
_MEASURES = (
    "speed",
    "velocity",
    "vmed",
    "occupancy",
    "occ",
    "ocupacion",
    "flow",
    "volume",
    "intensidad",
    "count",
    STATE,
)
"""In order of preference."""
_QUALITY_FILE = re.compile(rf"^quality|(pct|percent)_?observed|^(?!.*observed_?({'|'.join(_MEASURES)})).*observed")
"""`observed_speed.csv` holds speeds, and `speed_observed.csv` says how much of them was observed."""
_DATE_IN_NAME = re.compile(r"(?<!\d)(19|20)\d\d([-_.]?[01]\d[-_.]?[0-3]\d|[-_.][01]\d)(?!\d)")


class Series(NamedTuple):
    column: str
    measure: str
    sensor: str | None = None
    """None where a column names it."""


@dataclass
class Plan:
    """What each column of a table is for."""

    table: Table
    """Its first batch."""
    request: Request
    options: FileOptions
    """With what the table's kind of export implies."""
    time: list[str]
    sensor: list[str] = field(default_factory=list)
    lane: list[str] = field(default_factory=list)
    series: list[Series] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    export: Export = field(default_factory=Export)
    reshape: Callable[[Table], Table] = lambda batch: batch
    """From a batch of the file to a table of these columns."""

    @property
    def others(self) -> list[str]:
        taken = {*self.time, *self.sensor, *self.lane}
        return [column for column in self.table.frame.columns if column not in taken]

    @property
    def unused(self) -> list[str]:
        """The columns that have no part, but for those with neither a name nor a value."""
        used = {series.column for series in self.series}
        unused = [column for column in self.others if column not in used]
        return [column for column in unused if not UNTITLED.fullmatch(column) or self.table.frame[column].count()]


def stem(table: Table) -> str:
    """A file's name without its folder, its endings and any date."""
    if table.name in (FRAME, STANDARD_INPUT):
        return "sensor"
    name = re.sub(r"(\.[A-Za-z]\w{0,6})?(\.gz)?$", "", PurePath(table.name).name, count=1)
    return _DATE_IN_NAME.sub("", name).strip("-_. ") or "sensor"


def series_of(plan: Plan, columns: list[str], request: Request) -> list[Series]:
    """The readings among `columns`: those of sensors or measures that were asked for, or else what there is."""
    table, wanted = plan.table, request.measures
    of_file, site = _file_name(table, request)
    lanes = [lane for lanes in request.options.stations.values() for lane in lanes]
    asked = request.options.sensors
    if asked and not plan.sensor and (chosen := _chosen(columns, [*asked, *lanes])):
        return _of_file(plan, of_file, chosen, request)
    sensor = None if plan.sensor else request.options.sensor_name or site
    found: list[Series] = []
    for measure, name in wanted.items():
        matches = [column for column in match(name, table.frame.columns) if column in columns]
        if len(matches) > 1 and sensor:
            found += [Series(column, measure, _without(name, column)) for column in matches]
        elif matches:
            found.append(Series(find(name, matches, table.name, "--measure"), measure, sensor))
    return found or _unasked(plan, columns, of_file, sensor, request)


def _unasked(plan: Plan, columns: list[str], of_file: str, sensor: str | None, request: Request) -> list[Series]:
    """No column was asked for, so the columns are measures if their names say so, and otherwise sensors."""
    table, wanted = plan.table, request.measures
    values = _value_columns(plan, columns, request)
    words = {word: match(word, values) for word in (*request.likely, *request.export.measures, *_MEASURES)}
    for word, name in request.export.measures.items():
        words[word] = [column for column in match(name, table.frame.columns) if column in values]
    single = {word: matches[0] for word, matches in words.items() if len(matches) == 1}
    if len(values) == 1 and not single and (plan.sensor or key(values[0]) in ("value", "values", "reading")):
        named_by_column = UNNAMED if key(values[0]).startswith("value") or wanted else key(values[0])
        return _of_file(plan, of_file or named_by_column, [(values[0], sensor)], request)
    # Cuts for the columns of a lone table do not make them measures, since one sensor would have no rules.
    measures = [
        word
        for word in words
        if words[word] and not (request.one_table and word not in (*request.export.measures, *_MEASURES))
    ]
    if not plan.sensor and not (single and (len(values) == 1 or (measures and sum(map(bool, words.values())) > 1))):
        return _of_file(plan, of_file, [(column, column) for column in values], request)
    if wanted:
        if single.keys() - wanted.keys() and of_file:
            return _of_file(plan, of_file, [], request)
        raise AbsentError(no_column(next(iter(wanted.values())), table.frame.columns, table.name, "--measure"))
    if not values:
        return _of_file(plan, of_file, [], request)
    if not single:
        raise InputError(f"{table.name}: say with --measure which to mine of {listed(values, 15)}")
    chosen = [word for word in request.likely if word in single] or list(single)[:1]
    if len(values) > len(chosen):
        others = "--measure" if plan.sensor else "--measure; or --sensors, to take columns as sensors"
        plan.notes.append(f"{table.name}: took {listed([single[word] for word in chosen])} to mine ({others})")
    return [Series(single[word], word, sensor) for word in chosen]


def _chosen(columns: list[str], sensors: Sequence[str]) -> list[tuple[str, str | None]]:
    """The columns of those sensors that have one, in any letter case."""
    folded = {column.casefold(): column for column in columns} | {column: column for column in columns}
    return [(column, name) for name in sensors if (column := folded.get(name) or folded.get(name.casefold()))]


def _value_columns(plan: Plan, columns: list[str], request: Request) -> list[str]:
    """The columns that hold readings: numbers, unless states outnumber them, and no row numbers or remarks."""
    table = plan.table
    columns = [c for c in columns if not (table.has_header and UNTITLED.fullmatch(c))]
    counters = [column for column in columns if numbers_rows(table.frame[column])]
    bookkeeping = {*named("no_readings", columns), *counters} - {c for word in _MEASURES for c in match(word, counters)}
    columns = [column for column in columns if column not in bookkeeping] or columns
    if not any(table.frame[column].count() for column in columns):
        return columns
    kinds = dict(zip(columns, hold_numbers(table.frame[columns].get_columns(), request.options.missing), strict=True))
    numeric = [column for column, kind in kinds.items() if kind]
    text = [column for column, kind in kinds.items() if kind is False]
    if numeric:  # A logger's events, such as "Logged", and its units are not states.
        text = [column for column in text if varies(table.frame[column])]
    # Cells such as "NA" or "none" throughout: a day without a measure, or a sensor that stays in one state.
    marked = [column for column, kind in kinds.items() if kind is None and table.frame[column].count()]
    has_cuts = request.options.cuts or request.options.states or any(match(word, numeric) for word in _MEASURES)
    if request.options.as_states or (len(text) > len(numeric) and not (numeric and has_cuts)):
        return [column for column, kind in kinds.items() if kind is not None or (column in marked and not plan.sensor)]
    kept = {*numeric, *(column for word in _MEASURES for column in match(word, marked))}
    # Beside numbers, a state that never changes at a sensor is such as Texas.
    states = [column for column in columns if key(column) == STATE]
    if (
        numeric
        and plan.sensor
        and states
        and table.frame[[*plan.sensor, *states]].n_unique() == table.frame[plan.sensor].n_unique()
    ):
        states = []
    return [column for column in columns if column in kept or column in states] or marked


def _file_name(table: Table, request: Request) -> tuple[str, str]:
    """The measure that a file's name gives, if any, and the rest of the name."""
    name = stem(table)
    quality = request.options.quality_column
    if (quality and key(quality) in (key(name), key(PurePath(table.name).name))) or (
        not quality and _QUALITY_FILE.search(key(name))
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
