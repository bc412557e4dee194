"""Files or frames, with options or a configuration, to readings and the complete settings to mine them with."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from pydantic import field_validator

from lagrules.files.adjacency import read_adjacency
from lagrules.files.columns import QUALITY, STATE, AbsentError, Plan, Request, plan_of
from lagrules.files.fitting import fit_cuts, infer_period
from lagrules.files.headers import counted, key, listed
from lagrules.files.merging import merge, note_lookalikes, renumbered, with_last_blanks
from lagrules.files.parts import Parts
from lagrules.files.tables import Source, Table, read_table
from lagrules.mining.alignment import align
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.events import MAX_STATES, Events
from lagrules.models.groups import Group
from lagrules.models.layout import ClassOptions, Layout
from lagrules.models.readings import Readings
from lagrules.models.settings import Settings
from lagrules.models.spans import ROW, Span

Data: TypeAlias = "Source | Sequence[Source]"
FitBefore: TypeAlias = int | Callable[[Settings], int] | None

_FITTED_CLASSES = 3
_CUTS_SHOWN = 24


class FileOptions(Settings, ClassOptions, Layout):
    """Every option that `load` takes."""

    @field_validator("sensors", "missing", "targets", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: object) -> object:
        return [value] if isinstance(value, str | int | float) else value

    @property
    def markers(self) -> tuple[float | str, ...]:
        """`missing`, with numbers as numbers: the command line gives -1 as text, and a stream brings it as a number."""
        return tuple(map(_marker, self.missing))


@dataclass(frozen=True)
class Loaded:
    readings: Readings
    """In the order of the files, one for each sensor and time that has a value, and uncut by the window.

    For a configuration, the empty cells of the last ticks follow as blank readings.
    """
    settings: Settings
    notes: list[str]
    """What was read, inferred and left out, for the user to see."""
    period: Span | None = None
    """How often a sensor usually reports."""
    rows: range | None = None
    """The tick of each row, blank ones too, where there is no column of times."""

    @cached_property
    def events(self) -> Events:
        return align(self.readings, self.settings)

    @property
    def windowed(self) -> Events:
        """The events in the window that ends at the last of them."""
        events, window = self.events, self.settings.window_ticks
        if window is None or not len(events):
            return events
        return events.between(int(events.ticks[-1]) - window + 1, int(events.ticks[-1]))


def load(
    data: Data,
    *,
    config: str | os.PathLike[str] | Config | None = None,
    group: str | None = None,
    fit_before: FitBefore = None,
    **options: Any,
) -> Loaded:
    """Read `data` for `options`, which are laid over those of a group of `config` if there is one.

    Cuts are fitted only to readings before `fit_before`: milliseconds since the epoch (a tick, without times), or a
    function that gives them from settings that already have their step.
    """
    if group is not None and config is None:
        raise ConfigError("--group needs --config")
    base = None
    if config is not None:
        config = config if isinstance(config, Config) else Config.load(os.fspath(config))
        base = config.groups[config.group_name(group)]
    job = _Job(base, options)
    return job.run(_tables(data, job.options), fit_before)


def load_groups(data: Data, config: Config, **options: Any) -> dict[str, Loaded]:
    """Read `data` once, for each group of `config` that has a sensor in it."""
    jobs = {name: _Job(group, options) for name, group in config.groups.items()}
    if not jobs:
        raise ConfigError("the configuration has no group of sensors")
    tables = _tables(data, next(iter(jobs.values())).options)
    loaded: dict[str, Loaded] = {}
    absent: dict[str, InputError] = {}
    for name, job in jobs.items():
        try:
            loaded[name] = job.run(tables, None)
        except AbsentError as error:
            absent[name] = error
    if not loaded:
        raise next(iter(absent.values()))
    next(iter(loaded.values())).notes.extend(f"Group {name} gets nothing: {error}" for name, error in absent.items())
    return loaded


def _tables(data: Data, layout: Layout) -> list[Table]:
    sources = list(data) if isinstance(data, list | tuple) else [data]
    if not sources:
        raise InputError("there is no file to read")
    return [read_table(source, layout) for source in sources]


class _Job:
    def __init__(self, base: Group | None, given: Mapping[str, Any]) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        adjacency = given.get("adjacency")
        if isinstance(adjacency, dict) and list(adjacency) == [""]:
            adjacency = ",".join(adjacency[""])
        self._adjacency = adjacency if isinstance(adjacency, str | os.PathLike) else None
        if self._adjacency:
            del given["adjacency"]
        inherited = {
            name: getattr(base, name) for name in Settings.model_fields if base and name in base.model_fields_set
        }
        self.options = FileOptions.parse(inherited | given)
        self._base = base
        self._notes: list[str] = []

    def run(self, tables: list[Table], fit_before: FitBefore) -> Loaded:
        options, notes = self.options, self._notes
        request = self._request(tables)
        plans = self._plans(tables, request)
        parts = Parts(request, notes)
        readings = merge(plans, of_tables := parts.read(plans), request, notes)
        if not len(readings):
            raise InputError("; ".join([f"{listed([table.name for table in tables])}: no readings", *notes]))
        if parts.states:
            readings = self._as_states(readings, parts.states, plans)
        readings = self._without_silent(readings)
        values = {name: getattr(options, name) for name in Settings.model_fields if name in options.model_fields_set}
        period = infer_period(readings) if parts.timed else None
        values |= {"sensors": readings.sensors, "step": self._step(period, parts.timed)}
        if options.missing:
            values["missing"] = options.markers
        if self._adjacency:
            values["adjacency"] = read_adjacency(self._adjacency, readings.sensors)
        draft = Settings.parse(values)
        notes.insert(0, self._summary(readings, draft, period))
        before = fit_before(draft) if callable(fit_before) else fit_before
        past = readings if before is None else readings[readings.time_ms < before]
        # With no past, the caller refuses the split, and says why better than a failure to fit cuts would.
        if states := self._states(past if len(past) else readings, draft):
            values["states"] = states
        if self._base:
            span_ms = self._base.grace_ms + 2 * self._base.step.ms
            readings = with_last_blanks(readings, of_tables, options.stations, span_ms)
        return Loaded(readings, Settings.parse(values), notes, period, parts.rows)

    def _request(self, tables: list[Table]) -> Request:
        options = self.options
        # `fields` describes the topics. A file may be a dump of those, or have plain names for the same things.
        headers = [header for table in tables for header in (table.name, *table.frame.columns)]
        paths = self._base.fields if self._base else {}
        fields = {name: path for name, path in paths.items() if any(key(path) in key(header) for header in headers)}
        given = {key(text.partition("=")[0]): text.partition("=")[2] or text for text in options.measure}
        measures = given
        if options.states or self._base:
            names = options.measures or (STATE,)
            if len(names) == len(given) == 1:
                given = {key(names[0]): next(iter(given.values()))}
            if extra := given.keys() - set(map(key, names)):
                raise ConfigError(f"--measure {min(extra)} is not among the group's measures, {listed(names)}")
            measures = {name: given.get(key(name)) or fields.get(name, name) for name in names}
        likely = [key(name) for name in {**options.cuts, **options.labels} if name]
        return Request(options, options, measures, likely, fields)

    def _plans(self, tables: list[Table], request: Request) -> list[Plan]:
        plans = [plan_of(table, request) for table in tables]
        if any(plan.time for plan in plans):
            for untimed in (each for each in plans if not each.time):
                untimed.series, untimed.notes = [], [f"{untimed.table.name}: left out, as it has no column of times"]
        elif long := next((plan for plan in plans if plan.sensor), None):
            raise InputError(
                f"{long.table.name}: {long.sensor[0]} names sensors, but no column holds times (--time-column)"
            )
        quality = request.layout.quality_column
        if quality and request.settings.min_quality is None:
            raise ConfigError("--quality-column needs --min-quality, below which readings are masked")
        if quality and not any(series.measure == QUALITY for plan in plans for series in plan.series):
            raise InputError(f"--quality-column {quality!r} is neither a column nor one of the files")
        self._notes += [note for plan in plans for note in (*plan.table.notes, *plan.notes)]
        if not (plans := [plan for plan in plans if plan.series]):
            raise AbsentError("; ".join(self._notes))
        return plans

    def _as_states(self, readings: Readings, states: dict[str, int], plans: list[Plan]) -> Readings:
        source = listed([plan.table.name for plan in plans])
        if len(readings.measures) > 1 or self.options.stations or any(plan.lane for plan in plans):
            raise InputError(f"{source}: text such as {next(iter(states))!r} cannot be combined with other values")
        if self.options.cuts:
            raise InputError(f"{source}: --cuts needs numbers, and the values are text such as {next(iter(states))!r}")
        if len(states) > MAX_STATES:
            raise InputError(
                f"{source}: {len(states):,} different texts ({listed(list(states), 3)}) are more than the limit of "
                f"{MAX_STATES:,} states; choose columns with --measure or --sensors"
            )
        note_lookalikes([state for state in states if len(state) > 1], "states", self._notes)
        return replace(readings, measures=(), states=tuple(states))

    def _without_silent(self, readings: Readings) -> Readings:
        """A sensor that was asked for keeps its place, so that readings are numbered as the settings are."""
        heard = np.zeros(len(readings.sensors), np.bool_)
        complete = np.ones(len(readings.sensors), np.bool_)
        for column in readings.values.T:
            known = ~np.isnan(column)
            heard[:] = False
            heard[readings.sensor if known.all() else readings.sensor[known]] = True
            complete &= heard
        silent = [sensor for sensor, whole in zip(readings.sensors, complete, strict=True) if not whole]
        lack = "readings" if len(readings.measures) < 2 else f"readings of one of {listed(readings.measures)}"
        if not complete.any():
            raise InputError(f"every sensor lacks {lack}; choose what to mine with --measure")
        if silent:
            self._notes.append(f"No {lack} for {counted(len(silent), 'sensor')}: {listed(silent)}")
        if self.options.sensors or not silent:
            return readings
        return renumbered(readings, tuple(sensor for sensor in readings.sensors if sensor not in set(silent)))

    def _step(self, period: Span | None, timed: bool) -> Span:
        step = self.options.step
        if not timed:
            return step or ROW
        if step is None and period is None:
            raise InputError("no sensor has two readings, so the length of a tick is unknown; give --step")
        if step and step.unit == "tick":
            raise ConfigError("step: the data has times, so write the step like 5m")
        if step and period and period.ms > 1.5 * step.ms:
            self._notes.append(f"Readings are about {period} apart, so most ticks of {step} have none")
        return step or period or ROW

    def _summary(self, readings: Readings, settings: Settings, period: Span | None) -> str:
        grid = settings.grid
        first, last = grid.labels(grid.tick_of([readings.time_ms.min(), readings.time_ms.max()]))
        what = ", ".join(readings.measures) or counted(len(readings.states), "state")
        step = f"step {grid.step}" if grid.timed else "no times, so ticks are counted"
        if grid.timed and self.options.step is None:
            step += " (inferred)"
        elif period and period.ms < grid.step.ms:
            step += f" (from readings {period} apart)"
        sensors = f"{counted(len(readings.sensors), 'sensor')} ({listed(readings.sensors, 3)})"
        return f"Read {counted(len(readings), 'reading')} of {what} from {sensors}, {first} to {last}, {step}"

    def _states(self, readings: Readings, settings: Settings) -> dict[str, Any]:
        options, states = self.options, {}
        known = {key(measure) for measure in readings.measures}
        for option, table in (("cuts", options.cuts), ("labels", options.labels)):
            unknown = [name for name in table if name and key(name) not in known]
            if unknown and (known != {"value"} or len(table) > 1):
                raise ConfigError(f"--{option}: {unknown[0]} is not among the measures, {listed(readings.measures)}")
            if option == "cuts" and "" in table and len(known) > len(table):
                example = f"{readings.measures[0]}={','.join(f'{cut:g}' for cut in table[''])}"
                raise ConfigError(f"--cuts: say which of {listed(readings.measures)} they are for, as in {example}")
        for measure in readings.measures:
            cuts, labels = _for(measure, options.cuts, len(known)), _for(measure, options.labels, len(known))
            classes = options.states[measure].model_dump() if measure in options.states else {}
            if cuts:
                same = len(cuts) == len(classes.get("cuts", ()))
                classes = {"cuts": cuts, "labels": classes["labels"] if same else ()}
            elif not classes:
                if len(labels) == 1:
                    raise ConfigError("--labels needs two or more classes")
                classes = fit_cuts(readings, measure, len(labels) or _FITTED_CLASSES, settings.grid)
                self._note_cuts(measure, classes["by_sensor"] or {readings.sensors[0]: classes["cuts"]})
            states[measure] = classes | ({"labels": labels} if labels else {})
        return states

    def _note_cuts(self, measure: str, by_sensor: Mapping[str, Sequence[float]]) -> None:
        shown = [f"{sensor} {'/'.join(f'{cut:g}' for cut in cuts)}" for sensor, cuts in by_sensor.items()]
        rest = " (lagrules init prints them all)" if len(shown) > _CUTS_SHOWN else ""
        self._notes.append(f"Fitted cuts for {measure} (--cuts): {listed(shown, _CUTS_SHOWN)}{rest}")


def _for(measure: str, table: Mapping[str, tuple[Any, ...]], measures: int) -> tuple[Any, ...]:
    by_key = {key(name): values for name, values in table.items()}
    only = next(iter(table.values())) if measures == len(table) == 1 else ()
    return by_key.get(key(measure)) or by_key.get("") or only


def _marker(marker: float | str) -> float | str:
    try:
        return number if np.isfinite(number := float(marker)) else marker
    except ValueError:
        return marker
