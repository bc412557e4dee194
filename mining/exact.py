"""The exact method: the events of a sliding window, from which each query takes its counts."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import polars as pl

from lagrules.mining.arrivals.of_events import ArrivalSelector
from lagrules.mining.backlog import Backlog
from lagrules.mining.episodes.occurrences import path_starts
from lagrules.mining.episodes.paths import item_of, opens_itemset, sizes, stacked
from lagrules.mining.episodes.timeline import Timeline
from lagrules.mining.episodes.tree import grow
from lagrules.mining.rules.frames import item_frame, nest
from lagrules.mining.rules.joins import Join
from lagrules.mining.rules.restrictions import Sides
from lagrules.mining.selection.select import Selector
from lagrules.mining.summary import Mined
from lagrules.models.errors import ConfigError
from lagrules.models.events import Events
from lagrules.models.rules import Rules
from lagrules.models.settings import Settings
from lagrules.models.thresholds import Thresholds, least_count


class Exact:
    """Gives exact counts for the ticks in (as_of - window, as_of], where as_of is the tick of the last event."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._backlog = Backlog(settings.sensors)
        self._selector = Selector(settings)
        self._arrivals = ArrivalSelector(settings)

    @property
    def events_held(self) -> int:
        return len(self._backlog)

    def update(self, events: Events, final_before: int | None = None) -> None:
        self._backlog = self._backlog.plus(events.without_values())
        window, as_of = self._settings.window_ticks, self._backlog.last_tick
        if window is not None and as_of is not None:
            self._backlog = self._backlog.since(as_of - window + 1)

    def correct(self, events: Events) -> None:
        self._backlog = self._backlog.corrected(events.without_values())

    def snapshot(self) -> Callable[[], Mined]:
        return partial(self._mine, self._backlog)

    def dump(self) -> dict[str, bytes]:
        return self._backlog.dump()

    def load(self, parts: Mapping[str, bytes]) -> None:
        self._backlog = self._backlog.loaded(parts)

    def _mine(self, backlog: Backlog) -> Mined:
        events = backlog.events().latest(self._settings.window_ticks)
        if self._settings.all:
            return Mined(every_rule(events, self._settings))
        if self._settings.kind == "states":
            return Mined([states := self._selector.select(events).rules], states=states)
        return self._arrivals.select(events, lambda successors: self._selector.select(events, successors).rules)


def every_rule(events: Events, settings: Settings) -> Iterator[Rules]:
    """Blocks of rules, found as they are read. Settings that would explode raise a `LimitError` before that."""
    time_bound = settings.time_bound
    timeline = Timeline.of(events, settings.max_lag + time_bound)
    sides = Sides.of(timeline.items, events.sensors, settings)
    least = least_count(settings.min_support, len(events))
    caps = settings.max_precursor_items, settings.max_successor_items
    advice = "lower max_precursor_items, max_successor_items or time_bound, or raise min_support"
    precursors = grow(timeline.bitmaps, least, time_bound, caps[0], advice, sides.precursor).paths
    successors = grow(timeline.bitmaps, least, time_bound, caps[1], advice, sides.successor).paths
    paths = stacked([precursors, successors])
    rows = np.arange(len(paths))
    join = Join(timeline.items, sides, paths, rows[: len(precursors)], rows[len(precursors) :], least, settings)
    everywhere = ~np.zeros(timeline.words, np.uint64)
    return join.of_starts(lambda rows: path_starts(timeline.bitmaps, paths[rows], time_bound), everywhere)


def frequent_episodes(events: Events, time_bound: int, min_support: float, max_items: int | None) -> pl.DataFrame:
    """Each `episode` with at least `min_support * len(events)` minimal occurrences, and their number, `support`.

    An episode comes right before those that it is a prefix of.
    """
    checked = Thresholds.parse({"time_bound": time_bound, "min_support": min_support})
    if max_items is not None and (not isinstance(max_items, int | np.integer) or max_items < 1):
        raise ConfigError(f"max_items must be a whole number of at least 1, or None, not {max_items!r}")
    timeline = Timeline.of(events, checked.time_bound)
    least = least_count(checked.min_support, len(events))
    advice = "lower max_items or time_bound, or raise min_support"
    paths, support = grow(timeline.bitmaps, least, checked.time_bound, max_items, advice)
    labels = paths[paths > 0]
    items = item_frame(timeline.items)[item_of(labels)]
    episode = nest(items, np.cumsum(opens_itemset(labels)), np.repeat(np.arange(len(paths)), sizes(paths)))
    return pl.DataFrame({"episode": episode, "support": support})
