"""Mining a stream in one's own program, without Kafka."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import replace
from datetime import date
from math import inf, isfinite, nan
from numbers import Number
from typing import Any, Unpack, cast

import numpy as np
import polars as pl

from lagrules.api.keywords import MinerKeywords
from lagrules.api.signatures import with_keywords
from lagrules.files.adjacency import read_adjacency
from lagrules.files.loading import Loaded, load
from lagrules.files.positions import read_positions
from lagrules.files.request import BlankError, Request
from lagrules.files.series import UNKNOWN
from lagrules.files.tables import Source
from lagrules.mining.align.alignment import align
from lagrules.mining.align.times import epoch_ms
from lagrules.mining.forecast.history import History
from lagrules.mining.methods import summary_for
from lagrules.mining.rules.frames import RuleFrames
from lagrules.mining.summary import Summary
from lagrules.mining.survey.ranking import ranked, uncut
from lagrules.mining.survey.review import Reviewer
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.events import MAX_STATES, Events
from lagrules.models.layout import FileOptions, Scope
from lagrules.models.measures import never_negative
from lagrules.models.readings import EARLIEST_MS, LATEST_MS, Readings
from lagrules.models.settings import MAX_SENSORS, Settings
from lagrules.models.wording import listed
from lagrules.notes import log

Event = Mapping[str, str | float | Mapping[str, float | None] | None]
"""For each sensor its state, its number, or its number for each measure."""

_BUFFERED_READINGS = 50_000


class Miner:
    """Takes events in order of time and gives the current rules, which are those of `lagrules.mine` for all of them.

    It takes the options of `mine`, except `config`. A stream cannot be looked at in advance, so numbers need `cuts`,
    times need a `step`, and without `sensors` there are only those that the first event names or the first block has
    readings of. A `window` bounds its memory.

    >>> miner = Miner(all=True, min_support=0.3, time_bound=1, max_lag=1, cuts=[45], labels=["jam", "free"])
    >>> for speed in [30, 60] * 4:
    ...     miner.add({"road": speed})
    >>> sorted(miner.rules()["sentence"])
    ['When road is jam, road is free 1 tick later']
    """

    @with_keywords(FileOptions)
    def __init__(self, **options: Unpack[MinerKeywords]) -> None:
        if of_files := options.keys() & Scope.model_fields.keys():
            raise ConfigError(f"{min(of_files)} is for whole files, and not for a Miner")
        # A block may lack some sensors, and a matrix of neighbours would then not fit it.
        self._options: dict[str, Any] = {**options, "adjacency": None, "positions": None}
        request = Request.of(options, None)
        given, self._adjacency_file = request.options, request.adjacency_file
        self._positions_file = request.positions_file
        values = Settings.given_in(given)
        if given.cuts:
            values["states"] = {
                name or UNKNOWN: {"cuts": cuts, "labels": given.labels.get(name, given.labels.get("", ()))}
                for name, cuts in given.cuts.items()
            }
        self._settings = Settings.parse(values)
        self._measures, self._grid = self._settings.measures, self._settings.grid
        self._least = [0 if never_negative(measure) else -inf for measure in self._measures]
        self._frames = RuleFrames(self._grid)
        self._summary: Summary | None = None
        self._history, self._reviewer = History(self._settings), Reviewer(self._settings)
        self._place: dict[str, int] = {}
        self._states: dict[str, int] = {}
        self._rows: list[tuple[int, int, list[float]]] = []
        self._last_tick: int | None = None

    def add(self, event: Event, time: date | str | int | None = None) -> None:
        """Take the event of the tick at `time`, or else of the next tick. An event that is refused changes nothing."""
        if not hasattr(event, "items"):
            raise InputError(f"an event must be a dict from sensor to value, not {type(event).__name__}")
        tick = self._next_tick() if time is None else self._tick_at(time)
        self._check_order(tick)
        if self._summary is None and not self._settings.sensors and not event:
            self._last_tick = tick
            return
        states = dict(self._states)
        values = [self._values(sensor, value, states) for sensor, value in event.items()]
        self._meet(tuple(event))
        self._rows += [(self._place[sensor], tick, own) for sensor, own in zip(event, values, strict=True)]
        self._states, self._last_tick = states, tick
        if len(self._rows) >= _BUFFERED_READINGS:
            self._flush()

    def update(self, block: "Source | Iterable[Event]") -> None:
        """Take a frame or file of later ticks, laid out as for `mine`, or events for one tick after another."""
        if isinstance(block, Mapping):
            raise InputError("update takes a block of events; give a single one to add")
        if isinstance(block, Iterable) and not isinstance(block, str) and not hasattr(block, "columns"):
            for event in cast(Iterable[Event], block):
                self.add(event)
            return
        if isinstance(block, pl.LazyFrame):
            block = block.collect()
        if hasattr(block, "columns") and not len(cast(Sized, block)):
            return
        try:
            loaded = load(block, **self._options)
        except BlankError as blank:
            log(str(blank))
            if blank.rows:
                self._last_tick = blank.rows[-1] + self._shift(blank.rows)
        else:
            log(*loaded.notes)
            self._take_block(loaded)

    def rules(self) -> pl.DataFrame:
        """The rules as of the last event, in the columns of `lagrules.mine`."""
        self._flush()
        settings, doubts = self._settings, self._reviewer.review(self._history.backlog).doubts
        mined = ranked((self._summary or summary_for(settings)).snapshot()(), doubts, len(settings.sensors), settings)
        return pl.concat(map(self._frames.frame, mined.rules))

    def _take_block(self, loaded: Loaded) -> None:
        readings, events = loaded.pieces, loaded.events
        if len(readings.measures) != len(self._measures):
            raise ConfigError(f"a Miner cannot fit cuts to a stream; give cuts for {listed(readings.measures)}")
        if loaded.settings.grid != self._grid:
            raise ConfigError(f"the block has times, so the Miner needs a step, such as step='{loaded.settings.step}'")
        first, last = self._grid.tick_of(readings.span_ms).tolist()
        if loaded.rows is None:
            self._check_order(first)
        else:
            shift = self._shift(loaded.rows)
            events, last = replace(events, ticks=events.ticks + shift), loaded.rows[-1] + shift
        states = dict(self._states)
        for state in readings.states:
            _code(state, states, "the block")
        if self._summary is None and self._measures == (UNKNOWN,):  # Sentences name the measure, as those of `mine` do.
            states_by_measure = dict(zip(readings.measures, self._settings.states.values(), strict=True))
            self._settings = Settings.parse(Settings.given_in(self._settings) | {"states": states_by_measure})
            self._measures = readings.measures
        self._meet(events.sensors)
        self._flush()
        self._take(events)
        self._states, self._last_tick = states, last

    def _shift(self, rows: range) -> int:
        """How far rows without times must move to follow the last tick."""
        return 0 if self._last_tick is None else self._next_tick() - rows.start

    def _next_tick(self) -> int:
        return 0 if self._last_tick is None else self._last_tick + 1

    def _tick_at(self, time: date | str | int) -> int:
        if not self._grid.timed and not isinstance(time, int | np.integer):
            raise ConfigError("the event has a time, so the Miner needs a step, such as step='5m'")
        time_ms = time if isinstance(time, int) and EARLIEST_MS <= time < LATEST_MS else None
        if time_ms is None or self._settings.time_format:
            zone, pattern = self._settings.timezone, self._settings.time_format
            time_ms = epoch_ms(pl.Series([time]), zone, pattern)[0]
            if time_ms is not None and self._last_tick is not None and self._grid.tick_of(time_ms) <= self._last_tick:
                time_ms = epoch_ms(pl.Series([time]), zone, pattern, later=True)[0]
        if time_ms is None:
            raise InputError(f"{time!r} is not a time; write it like 2024-03-01T06:00:00Z, or give time_format")
        return int(self._grid.tick_of(time_ms))

    def _check_order(self, tick: int) -> None:
        if self._last_tick is not None and tick <= self._last_tick:
            label = self._grid.label
            raise InputError(f"events must come in order, one a tick: {label(tick)} follows {label(self._last_tick)}")

    def _meet(self, sensors: tuple[str, ...]) -> None:
        if self._summary is None:
            if len(sensors) > MAX_SENSORS:
                raise InputError(f"{len(sensors):,} sensors are more than the limit of {MAX_SENSORS:,}")
            values = Settings.given_in(self._settings) | {"sensors": self._settings.sensors or sensors}
            if self._adjacency_file:
                values["adjacency"] = read_adjacency(self._adjacency_file, values["sensors"])
            if self._positions_file:
                values["positions"] = read_positions(self._positions_file, values["sensors"])
            settings = Settings.parse(values)
            self._summary, self._settings = summary_for(uncut(settings)), settings
            self._history, self._reviewer = History(settings), Reviewer(settings)
            self._place = {sensor: index for index, sensor in enumerate(settings.sensors)}
        if new := [sensor for sensor in sensors if sensor not in self._place]:
            raise InputError(f"the Miner does not know the sensor {new[0]!r}; name them all with sensors=[...]")

    def _values(self, sensor: str, value: object, states: dict[str, int]) -> list[float]:
        """The number for each measure, or the code of the state; NaN for no reading."""
        if self._is_blank(value):
            return [nan] * max(len(self._measures), 1)
        if not self._measures:
            if not isinstance(value, str):
                raise InputError(f"{sensor}: {value!r} is not text, and numbers need cuts")
            return [_code(cast(str, self._settings.state_of(value)), states, sensor)]
        try:
            given: Any = [value[measure] for measure in self._measures] if isinstance(value, Mapping) else [value]
            numbers = [nan if self._is_blank(number) else float(number) for number in given]
        except (KeyError, OverflowError, TypeError, ValueError):
            numbers = []
        if len(numbers) != len(self._measures):
            raise InputError(f"{sensor}: {value!r} is not a number for each of {listed(self._measures)}")
        pairs = zip(numbers, self._least, strict=True)
        return [number if isfinite(number) and number >= least else nan for number, least in pairs]

    def _is_blank(self, value: object) -> bool:
        if isinstance(value, str):
            return self._settings.state_of(value) is None
        if isinstance(value, Number):
            return value != value or cast(float, value) in self._settings.missing_numbers
        return value is None or type(value).__name__ == "NAType"  # That of pandas.

    def _flush(self) -> None:
        if self._rows:
            sensor, ticks, values = zip(*self._rows, strict=True)
            self._rows = []
            columns = np.array(sensor, np.int32), self._grid.start_ms(ticks), np.array(values, np.float64)
            readings = Readings(self._settings.sensors, self._measures, tuple(self._states), *columns)
            self._take(align(readings, self._settings))

    def _take(self, events: Events) -> None:
        if self._summary and len(events):
            self._summary.update(events := events.recoded(self._settings.sensors, events.states))
            if not self._settings.all:
                self._history.add(events)


def _code(state: str, states: dict[str, int], where: str) -> int:
    """The number of a ready-made state among `states`, which gain it if it is new."""
    if state not in states and len(states) == MAX_STATES:
        raise InputError(f"{where}: {state!r} is one more than the limit of {MAX_STATES:,} states")
    return states.setdefault(state, len(states))
