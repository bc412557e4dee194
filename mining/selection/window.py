"""A window's events as one bitmap an item, with ranges and clock items beside the plain states."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, ahead, count
from lagrules.mining.occurrences import Paths
from lagrules.mining.selection.items import ItemTable, clock_items, ranges
from lagrules.mining.timeline import Timeline
from lagrules.models.events import MISSING, Events
from lagrules.models.rules import Episode, Item
from lagrules.models.settings import Settings
from lagrules.models.thresholds import least_count

# Between kernels the threads take turns, so more than a few gain nothing, and nor do any on a short window.
_MAX_THREADS = 4
_LEAST_THREADED_TICKS = 4000


class Window:
    """`bitmaps[i]` says where `items[i]` holds. Plain states come first, so they win a tie with a range."""

    def __init__(self, events: Events, settings: Settings) -> None:
        self.events = events
        self.settings = settings
        self.least_support = least_count(settings.min_support, len(events))
        self.threads = _MAX_THREADS if len(events) >= _LEAST_THREADED_TICKS else 1
        self.timeline = timeline = Timeline.of(events, settings.max_lag + settings.time_bound)
        self.ranges = ranges(settings)
        wider = [Item(sensor, name) for sensor in events.sensors for name in self.ranges]
        wider += [item for item in clock_items(settings) if item.sensor not in events.sensors]
        self.items = (*timeline.items, *wider)
        self.row_of = {item: row for row, item in enumerate(self.items)}
        held = ItemTable(wider, events.sensors, settings).at(events)
        # The last row is empty, for the items that never occur.
        self.bitmaps = np.vstack([timeline.bitmaps, timeline.pack(held), np.zeros((1, timeline.words), np.uint64)])
        self.counts = count(self.bitmaps)
        self.present = timeline.pack(np.ones(len(events), np.bool_))
        self.known = dict(zip(events.sensors, timeline.pack(events.codes.T != MISSING), strict=True))

        self.readings: dict[str, dict[str, int]] = {sensor: {} for sensor in events.sensors}
        """How often each sensor was in each plain state, commonest first."""
        self.totals: dict[str, int] = {}
        """The same for all sensors together."""
        for row in np.argsort(-self.counts[: len(timeline.items)], kind="stable").tolist():
            sensor, state = self.items[row]
            self.readings[sensor][state] = int(self.counts[row])
            self.totals[state] = self.totals.get(state, 0) + int(self.counts[row])

    def bitmaps_of(self, items: Sequence[Item]) -> Bitmap:
        return self.bitmaps[[self.row_of.get(item, -1) for item in items]]

    def plain_states(self, state: str) -> frozenset[str]:
        return self.ranges.get(state, frozenset([state]))

    @cached_property
    def shifts(self) -> NDArray[np.int64]:
        """The shifts at which autocorrelation is measured. They thin out, as it changes slowly far from zero."""
        longest = max(48, 3 * self.settings.max_lag)
        shifts = np.unique(np.round(1.25 ** np.arange(40)).astype(np.int64))
        return shifts[shifts <= min(longest, len(self.events) // 4)]

    @cached_property
    def persistence(self) -> NDArray[np.float64]:
        """Each item's autocorrelation at `shifts`, times the number of shifts that each of them stands for."""
        share = self.counts / max(len(self.events), 1)
        correlation = np.zeros((len(share), len(self.shifts)))
        for column, shift in enumerate(self.shifts.tolist()):
            later = ahead(self.bitmaps, shift)
            either = count(self.bitmaps & ahead(self.present, shift)) + count(later & self.present)
            pairs = count(self.present & ahead(self.present, shift))
            correlation[:, column] = count(self.bitmaps & later) - share * either + share**2 * pairs
        correlation /= np.maximum(self.counts * (1 - share), 1)[:, None]
        edges = np.concatenate([[0], self.shifts, self.shifts[-1:] + 1])
        weighted: NDArray[np.float64] = correlation.clip(0) * (edges[2:] - edges[:-2]) / 2
        return weighted


def paths_of(episodes: Sequence[Episode], row_of: dict[Item, int]) -> Paths:
    """Episodes in the form that `path_starts` takes."""
    labels = [
        [2 * row_of[item] + (1 if place else 2) for itemset in episode for place, item in enumerate(itemset)]
        for episode in episodes
    ]
    width = max(map(len, labels), default=1)
    return np.array([path + [0] * (width - len(path)) for path in labels], np.int32).reshape(-1, width)


def delay(episode: Episode, time_bound: int) -> int:
    """How many ticks after its start an occurrence is sure to be complete. The rest of a lag is the horizon."""
    return 0 if len(episode) == 1 else time_bound - 1
