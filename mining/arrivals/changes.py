"""When a sensor is clear of a state, when it becomes it, and when a precursor occurs.

A sensor is clear of a state at a tick if it has a reading in the `settle` ticks that end there, and none in that state.
It becomes the state at a tick at which it is in it, if it was clear at the tick before.

One number says all of that for an item at an event. It is one of the codes below, or else the sensor is clear, and the
number is its wait: the ticks until its next reading in the state.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.slots import SLOT_MS, SLOTS_A_DAY, Slots, minute_of_day
from lagrules.mining.bits import kernel
from lagrules.mining.episodes.items import HOURS_A_WEEK, HOURS_OF, ranges
from lagrules.models.arrivals import END, Condition, Precursor
from lagrules.models.errors import LimitError
from lagrules.models.events import MISSING, Events
from lagrules.models.rules import TIME, Item
from lagrules.models.settings import Settings
from lagrules.models.spans import MINUTE_MS

BECOMES = -3
STAYS = -2
"""In the state, without having been clear of it just before."""
UNSETTLED = -1
"""Neither in the state nor clear of it."""
NO_ARRIVAL = 0
"""Clear, with no reading in the state for the next `max_lag` ticks."""

Rows = NDArray[np.int64]
"""Rising numbers of events."""
Waits = NDArray[np.signedinteger[Any]]

_MAX_WAITS = 1_000_000_000
_SCANNED_CELLS = 1 << 22
"""A scan takes a copy of so many codes at a time."""


class Changes:
    """`waits[row_of[item], event]`, for some items of the events' sensors."""

    def __init__(self, events: Events, items: Sequence[Item], settings: Settings) -> None:
        self.events, self.settings = events, settings
        self.row_of = {item: row for row, item in enumerate(dict.fromkeys(items))}
        if len(self.row_of) * len(events) > _MAX_WAITS:
            raise LimitError(
                f"{len(self.row_of):,} kinds of change on {len(events):,} ticks are past the limit; "
                "give targets and precursor_states, or lower window"
            )
        column_of = {sensor: column for column, sensor in enumerate(events.sensors)}
        self.columns = np.array([column_of[item.sensor] for item in self.row_of], np.int64)
        self._clock: dict[Item, NDArray[np.bool_]] = {}
        self._becomes: dict[Item, Rows] = {}
        self.ticks = np.array(events.ticks, np.int64)
        # The code of a missing reading, -1, reaches the last entry.
        plain = ranges(settings)
        inside = {name: [*members(name, events.states, plain), False] for name in {item.state for item in self.row_of}}
        table = np.array([inside[item.state] for item in self.row_of], np.bool_).reshape(-1, len(events.states) + 1)
        self.waits: Waits = np.zeros((len(table), len(events)), np.int8 if settings.max_lag < 128 else np.int16)
        order, size = self.columns.argsort(), max(_SCANNED_CELLS // max(len(events), 1), 1)
        for first in range(0, len(events.sensors) if len(events) else 0, size):
            codes = np.array(events.codes.T[first : first + size], np.int16, order="C")
            own = order[self.columns[order] // size == first // size]
            _scan(self.ticks, codes, self.columns - first, own, table, settings.settle, settings.max_lag, self.waits)

    @property
    def codes(self) -> NDArray[np.int16]:
        """By sensor and event."""
        return np.require(self.events.codes.T, np.int16, ["C", "W"])

    @cached_property
    def slots(self) -> Slots:
        return Slots.of(self.ticks, self.settings)

    def becomes(self, item: Item) -> Rows:
        if item not in self._becomes:
            self._becomes[item] = (self.waits[self.row_of[item]] == BECOMES).nonzero()[0]
        return self._becomes[item]

    def holds(self, condition: Condition) -> NDArray[np.bool_]:
        """By event."""
        item = Item(condition.sensor, condition.state)
        if item in self.row_of:
            waits = self.waits[self.row_of[item]]
            return np.asarray(waits == BECOMES if condition.becomes else waits <= STAYS)
        if item.sensor == TIME and condition.becomes:
            slot = minute_of_day(item.state) * MINUTE_MS // SLOT_MS
            return np.asarray(self._starting_slot == slot)
        if item not in self._clock:
            self._clock[item] = np.isin(np.arange(HOURS_A_WEEK), HOURS_OF[item], kind="table")[self.slots.hour_of_week]
        return self._clock[item]

    @cached_property
    def _starting_slot(self) -> NDArray[np.int16]:
        """By event, the slot of the day that it is the first of, or -1."""
        return np.where(self.slots.first, self.slots.slot % SLOTS_A_DAY, -1).astype(np.int16)

    def occurrences(self, precursor: Precursor) -> tuple[Rows, Rows]:
        """The events at which the precursor's minimal occurrences start, and those at which they end."""
        *earlier, last = held = [self._rows_of(itemset) for itemset in precursor.itemsets]
        if not earlier:
            return last, last
        # Each possible end takes the latest start from which the rest fits. Of ends that share one, the first counts.
        if precursor.any_order:
            ends = np.unique(np.concatenate(held))
            starts = np.min([_latest(rows, ends) for rows in held], axis=0)
        else:
            starts = ends = last
            for rows in reversed(earlier):
                starts = _latest(rows, starts - 1)
        minimal = np.diff(starts, prepend=-1) > 0
        kept = minimal & (self.ticks[ends] - self.ticks[starts] < self.settings.time_bound)
        return starts[kept], ends[kept]

    def _rows_of(self, itemset: tuple[Condition, ...]) -> Rows:
        changes = [Item(sensor, state) for sensor, state, becomes in itemset if becomes]
        if changes and changes[0] in self.row_of:
            rows = self.becomes(changes[0])
        else:
            rows = self.holds(itemset[0]).nonzero()[0]
        for condition in itemset if itemset[1:] else ():
            rows = rows[self.holds(condition)[rows]]
        return rows


def members(name: str, states: Collection[str], plain: Mapping[str, Collection[str]]) -> list[bool]:
    """Which of `states` a state, a range or the end of either stands for, given the `plain` states of each range.

    >>> members("!=<=slow", ["congested", "slow", "free"], {"<=slow": ["congested", "slow"]})
    [False, False, True]
    """
    if name.startswith(END) and name not in states:
        return [not inside for inside in members(name.removeprefix(END), states, plain)]
    return [state in plain.get(name, [name]) for state in states]


def _latest(rows: Rows, limits: Rows) -> Rows:
    """The last of `rows` that is at most each limit, or -1."""
    return np.append(rows, -1)[np.searchsorted(rows, limits, "right") - 1]


@kernel
def _find_runs(ticks: NDArray[np.int64], readings: NDArray[np.int16], bounds: Rows) -> int:
    """How many runs of one code at successive ticks there are. `bounds` gets their first events, and then the end."""
    runs, has_gaps = 1, ticks[-1] - ticks[0] >= len(ticks)
    for event in range(1, len(ticks)):
        now, before = np.uint64(event), np.uint64(event - 1)
        if readings[now] != readings[before] or (has_gaps and ticks[now] - ticks[before] > 1):
            bounds[runs] = event
            runs += 1
    bounds[0], bounds[runs] = 0, len(ticks)
    return runs


@kernel
def _scan(
    ticks: NDArray[np.int64],
    codes: NDArray[np.int16],
    columns: NDArray[np.int64],
    order: NDArray[np.intp],
    inside: NDArray[np.bool_],
    settle: int,
    max_lag: int,
    waits: Waits,
) -> None:
    """Fill `waits`, which begin as `NO_ARRIVAL`, a run at a time. In `order`, a sensor's items follow each other."""
    bounds, column, runs = np.empty(len(ticks) + 1, np.int64), -1, 0
    for item in order:
        readings, is_inside, own = codes[columns[item]], inside[item], waits[item]
        if columns[item] != column:
            column, runs = columns[item], _find_runs(ticks, readings, bounds)
        last_inside = last_read = ticks[0] - settle - 1
        for run in range(runs):
            first, stop = bounds[run], bounds[run + 1]
            tick = ticks[first]
            if is_inside[readings[first]]:
                was_clear = tick - 1 - last_read < settle <= tick - 1 - last_inside
                for event in range(first, stop):
                    own[np.uint64(event)] = STAYS
                own[first] = BECOMES if was_clear else STAYS
                # The clear events since the last reading in the state have waited for this one.
                before = first - 1
                while before >= 0 and ticks[before] > last_inside and tick - ticks[before] <= max_lag:
                    if own[before] == NO_ARRIVAL:
                        own[before] = tick - ticks[before]
                    before -= 1
                last_inside = last_read = ticks[stop - 1]
            else:
                if readings[first] != MISSING:
                    last_read = ticks[stop - 1]
                for event in range(first, min(first + last_inside + settle - tick, stop)):
                    own[event] = UNSETTLED
                for event in range(max(first + last_read + settle - tick, first), stop):
                    own[event] = UNSETTLED
