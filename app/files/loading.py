"""Files or frames, with options or a configuration, to readings and the complete settings to mine them with.

The steps, a module each: `tables` finds the cells, `columns` and `series` say what each column is for, `parts` reads
each table, `merging` makes one set of readings, `outliers` checks them, and `fitting` adds the step and cuts that were
not given. Each step appends what it guessed or left out to `notes`. What is known beforehand is data, in `known.toml`.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from lagrules.files.adjacency import read_adjacency
from lagrules.files.fitting import choose_classes, choose_step, infer_period
from lagrules.files.merging import merge
from lagrules.files.parts import Parts, read_parts
from lagrules.files.pieces import Pieces
from lagrules.files.positions import in_road_order, read_positions
from lagrules.files.request import AbsentError, Request
from lagrules.files.scope import changes_of, with_trend_classes, within
from lagrules.files.tables import Batches, Source, Table
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.events import Events
from lagrules.models.grid import Grid
from lagrules.models.readings import Readings
from lagrules.models.settings import MAX_SENSORS, Settings
from lagrules.models.spans import ROW, Span
from lagrules.models.wording import counted, listed

if TYPE_CHECKING:
    from lagrules.models.config import Config
    from lagrules.models.networks import Member

Data: TypeAlias = "Source | Sequence[Source]"
FitBefore: TypeAlias = int | Callable[[Settings], int] | None


@dataclass(frozen=True)
class Loaded:
    pieces: Pieces
    """One reading for each sensor and time that has a value, uncut by the window."""
    settings: Settings
    notes: list[str]
    """What was read, inferred and left out, for the user to see."""
    period: Span | None = None
    """How often a sensor usually reports."""
    rows: range | None = None
    """The tick of each row, blank ones too, where there is no column of times."""
    silent: tuple[str, ...] = ()
    """The sensors that the files name, and that were left out for want of readings."""
    fitted: bool = False
    """Whether some cuts were fitted, so that other data would give the states another meaning."""
    members: "Mapping[str, Member]" = field(default_factory=dict)
    """The groups of a network, with the options that were laid over it."""
    borrowed: frozenset[str] = frozenset()
    """Where this is one group of a network, the sensors that are other groups'."""
    last_blanks: Callable[[Readings], Readings] | None = None

    @cached_property
    def readings(self) -> Readings:
        """All at once, in order of time. For a configuration, the empty cells of the last ticks follow as blanks."""
        readings = self.pieces.of(self.pieces.sensors)
        readings = readings[np.argsort(readings.time_ms, kind="stable")]
        return Readings.concat([readings, self.last_blanks(readings)]) if self.last_blanks else readings

    @cached_property
    def events(self) -> Events:
        if len(self.pieces.sensors) > MAX_SENSORS:
            raise InputError(f"this takes {MAX_SENSORS:,} sensors at once; choose one of the network's with --group")
        return self.pieces.events(self.settings)

    @property
    def windowed(self) -> Events:
        """The events in the window that ends at the last of them."""
        return self.events.latest(self.settings.window_ticks)


def load(
    data: Data,
    *,
    config: "str | os.PathLike[str] | Config | None" = None,
    group: str | None = None,
    fit_before: FitBefore = None,
    any_size: bool = False,
    **options: Any,
) -> Loaded:
    """Read `data` for `options`, which are laid over those of a group of `config` if there is one.

    Cuts are fitted only to readings before `fit_before`: milliseconds since the epoch (a tick, without times), or a
    function that gives them from settings that already have their step. With `any_size`, there may be more sensors
    than one group holds.
    """
    if config is not None:
        from lagrules.models.config import Config

        config = config if isinstance(config, Config) else Config.load(os.fspath(config))
    elif group is not None:
        raise ConfigError("--group needs --config")
    request = Request.of(options, config.group(group) if config else None, any_size)
    parts = read_parts(_sources(data, request), request)
    loaded = _loaded(parts, request, fit_before)
    parts.each[0].without_cells()
    network = config.networks.get(name := config.group_name(group)) if config else None
    if network and network.sensors == loaded.settings.sensors:
        return replace(loaded, members=network.model_copy(update=Settings.given_in(loaded.settings)).members(name))
    return replace(loaded, borrowed=request.group.borrowed) if request.group else loaded


def load_groups(data: Data, config: "Config", **options: Any) -> dict[str, Loaded]:
    """Read `data` once, for each group or network of `config` that has a sensor in it."""
    requests = {name: Request.of(options, group) for name, group in config.wholes.items()}
    if not requests:
        raise ConfigError("the configuration has no group of sensors")
    sources, alike = _sources(data, next(iter(requests.values()))), dict[str, list[Request]]()
    for request in requests.values():
        alike.setdefault(request.way_of_reading, []).append(request)
    read = cache(lambda way: read_parts(sources, Request.for_all(alike[way])))
    loaded: dict[str, Loaded] = {}
    absent: dict[str, InputError] = {}
    for name, request in requests.items():
        try:
            loaded[name] = _loaded(read(request.way_of_reading), request)
        except AbsentError as error:
            absent[name] = error
    if not loaded:
        raise next(iter(absent.values()))
    next(iter(loaded.values())).notes.extend(f"Group {name} gets nothing: {error}" for name, error in absent.items())
    return loaded


def load_table(table: Table, **options: Any) -> Loaded:
    request = Request.of(options, None, any_size=True)
    return _loaded(read_parts([Batches(table, request.options)], request), request)


def _sources(data: Data, request: Request) -> list[Batches]:
    sources = list(data) if isinstance(data, list | tuple) else [data]
    if not sources:
        raise InputError("there is no file to read")
    return [Batches(source, request.options) for source in sources]


def _loaded(parts: Parts, request: Request, fit_before: FitBefore = None) -> Loaded:
    options, notes = request.options, list(parts.notes)
    merged = merge(parts, request, notes)
    period = infer_period(merged.pieces) if parts.timed else None
    step = choose_step(options.step, period, notes) if parts.timed else options.step or ROW
    grid = Grid(step, options.timezone)
    pieces = within(merged.pieces, options, grid)
    positions = read_positions(request.positions_file, pieces.sensors) if request.positions_file else {}
    if positions and not options.sensors:
        pieces = pieces.only(in_road_order(pieces.sensors, positions))
    if positions and (unplaced := [sensor for sensor in pieces.sensors if sensor not in positions]):
        notes.append(f"No position for {counted(len(unplaced), 'sensor')}: {listed(unplaced)}")
    notes.insert(0, _summary(pieces, grid, period, inferred=options.step is None))
    values = Settings.given_in(options) | {"sensors": pieces.sensors, "step": step}
    if merged.codes:
        values["missing"] = (*options.missing, *merged.codes)
    if request.adjacency_file:
        values["adjacency"] = read_adjacency(request.adjacency_file, pieces.sensors)
    if positions:
        values["positions"] = positions
    before = fit_before(Settings.parse(values)) if callable(fit_before) else fit_before
    if options.trends:
        if request.group:
            raise ConfigError("--trends does not go with --config, whose cuts are for the values themselves")
        pieces = changes_of(pieces, grid)
    past = pieces if before is None else pieces.map(lambda piece: piece[piece.time_ms < before])
    # With no past, the caller refuses the split, and says why better than a failure to fit cuts would.
    past, before_fitting = past if len(past) else pieces, len(notes)
    if options.trends:
        options = with_trend_classes(past, options, grid, notes)
    if states := choose_classes(past, options, grid, notes):
        values["states"] = states
    loaded = Loaded(
        pieces, Settings.parse(values), notes, period, parts.rows, merged.silent, len(notes) > before_fitting
    )
    if group := request.group:
        return replace(loaded, last_blanks=partial(merged.last_blanks, span_ms=group.grace_ms + 2 * group.step.ms))
    return loaded


def _summary(pieces: Pieces, grid: Grid, period: Span | None, inferred: bool) -> str:
    first, last = grid.labels(grid.tick_of(pieces.span_ms))
    what = ", ".join(pieces.measures) or counted(len(pieces.states), "state")
    step = f"step {grid.step}" if grid.timed else "no times, so ticks are counted"
    if grid.timed and inferred:
        step += " (inferred)"
    elif period and period.ms < grid.step.ms:
        step += f" (from readings {period} apart)"
    sensors = f"{counted(len(pieces.sensors), 'sensor')} ({listed(pieces.sensors, 3)})"
    return f"Read {counted(len(pieces), 'reading')} of {what} from {sensors}, {first} to {last}, {step}"
