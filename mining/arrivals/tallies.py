"""What the selection needs to know of a stream: histograms of delays, for pairs of changes and for the clock.

They add up over stretches of a stream, so a summary that forgets its events can keep them.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.changes import NO_ARRIVAL, Changes, Rows, Waits
from lagrules.mining.arrivals.scope import Integers, Pairs
from lagrules.mining.arrivals.slots import SLOT_MS, has_company, knows_the_day, slot_count
from lagrules.mining.bits import kernel
from lagrules.models.settings import Settings

Table = NDArray[np.int32]


class Lists(NamedTuple):
    """Lists of events: the i-th is `rows[bounds[i] : bounds[i + 1]]`."""

    rows: Rows
    bounds: Integers

    @classmethod
    def of(cls, lists: list[Rows]) -> Self:
        return cls(np.concatenate([np.zeros(0, np.int64), *lists]), np.cumsum([0, *map(len, lists)]))

    @classmethod
    def of_flags(cls, flags: NDArray[np.bool_]) -> Self:
        places = np.flatnonzero(flags)
        width = flags.shape[1]
        return cls(places % max(width, 1), np.searchsorted(places, width * np.arange(len(flags) + 1)))

    @property
    def owners(self) -> Integers:
        return np.arange(len(self.bounds) - 1).repeat(np.diff(self.bounds))


class Usual(NamedTuple):
    """By pair, what the clock gives."""

    histograms: NDArray[np.float64]
    """Those that the pairs would have if each occurrence lay at any event of its slot, up to a factor."""
    own_share: NDArray[np.float64]
    """The share of those events that are the occurrences themselves."""


class Tallies(NamedTuple):
    """A histogram counts occasions by their delay, and has those without one at 0."""

    delays: Table
    """A histogram for each pair."""
    repeats: Table
    """By pair, the occasions whose arrival is also that of the next occasion."""
    occurrences: Table
    """By precursor and slot."""
    clock: Table
    """By successor and slot, a histogram in which every event at which the sensor is clear is an occasion."""
    daily: Table
    """The same for the first tick of each slot; empty where that is every tick."""
    events: Table
    """By slot."""

    @property
    def first_ticks(self) -> Table:
        return self.daily if self.daily.size else self.clock

    def usual(self, change: Integers, successor: Integers, settings: Settings) -> Usual:
        clear, known = summed(self.clock, axis=2), knows_the_day(self.events, settings)
        timed = np.flatnonzero((has_company(clear, self.events) & known)[successor])
        histograms = summed(self.clock, axis=1).astype(np.float64)[successor]
        occurrences = self.occurrences.sum(axis=1)
        own_share = occurrences[change] / max(self.events.sum(), 1)
        if len(timed):
            slots = Lists.of_flags(self.occurrences > 0)
            times = self.occurrences[slots.owners, slots.rows]
            weights, mixed = times / self.events[slots.rows], np.zeros((len(timed), self.clock.shape[2]))
            _mix(change[timed], successor[timed], *slots, weights, self.clock, mixed)
            shares = np.bincount(slots.owners, weights * times, len(occurrences)) / np.maximum(occurrences, 1)
            histograms[timed], own_share[timed] = mixed, shares[change[timed]]
        return Usual(histograms, own_share)


def tally(changes: Changes, pairs: Pairs, counted: slice = slice(None), ends: Lists | None = None) -> Tallies:
    """Of what occurs at the `counted` events. With `ends`, `pairs.change` indexes those lists, and not changes."""
    if ends is None:
        ends = changes_as_lists(changes, pairs)
    first, stop, _ = counted.indices(len(changes.ticks))
    settings, slots = changes.settings, slot_count(changes.settings)
    items = np.array([changes.row_of[successor] for successor in pairs.successors], np.int64)
    delays, repeats = (
        np.zeros((len(pairs.change), settings.max_lag + 1), np.int32),
        np.zeros(len(pairs.change), np.int32),
    )
    _tally_pairs(
        changes.ticks, changes.waits, pairs.change, items[pairs.successor], *ends, first, stop, delays, repeats
    )

    def by_slot(rows: Rows) -> Table:
        table = np.zeros((len(items), slots, settings.max_lag + 1), np.int32)
        _tally_slots(changes.waits, items, rows, changes.slots.slot, table)
        return table

    rows = np.arange(first, stop)
    clock = by_slot(rows)
    daily = by_slot(rows[changes.slots.first[rows]]) if slots > 1 and settings.grid.step.ms < SLOT_MS else clock[:, :0]
    inside = (first <= ends.rows) & (ends.rows < stop)
    cells = (ends.owners * slots + changes.slots.slot[ends.rows])[inside]
    occurrences = np.bincount(cells, minlength=(len(ends.bounds) - 1) * slots).astype(np.int32).reshape(-1, slots)
    events = np.bincount(changes.slots.slot[rows], minlength=slots).astype(np.int32)
    return Tallies(delays, repeats, occurrences, clock, daily, events)


def summed(table: Table, axis: int) -> Table:
    """As `table.sum(axis)`, which is several times as slow on short rows."""
    axes = range(table.ndim)
    return np.asarray(np.einsum(table, axes, [other for other in axes if other != axis]))


def changes_as_lists(changes: Changes, pairs: Pairs) -> Lists:
    """When each of the pairs' changes occurs. One that no pair has gets an empty list."""
    used = np.bincount(pairs.change, minlength=len(pairs.changes)).tolist()
    nothing = np.zeros(0, np.int64)
    return Lists.of([changes.becomes(item) if used[place] else nothing for place, item in enumerate(pairs.changes)])


@kernel
def _tally_pairs(
    ticks: Integers,
    waits: Waits,
    lists: Integers,
    items: Integers,
    rows: Rows,
    bounds: Integers,
    first: int,
    stop: int,
    delays: Table,
    repeats: Table,
) -> None:
    followed = np.empty(len(rows), np.int64)
    for pair in range(len(lists)):
        own, without, found = waits[items[pair]], 0, 0
        # The few occasions with an arrival are set aside without a branch, which the processor would often guess wrong.
        for event in rows[bounds[lists[pair]] : bounds[lists[pair] + 1]]:
            # Unsigned places spare the check for negative ones.
            wait = own[np.uint64(event)]
            without += (wait == NO_ARRIVAL) & (first <= event) & (event < stop)
            followed[np.uint64(found)] = event
            found += wait > NO_ARRIVAL
        delays[pair, NO_ARRIVAL], next_arrival = without, ticks[0]
        for event in followed[:found][::-1]:
            wait, is_counted = own[np.uint64(event)], (first <= event) & (event < stop)
            arrival = ticks[np.uint64(event)] + wait
            delays[pair, np.uint64(wait)] += is_counted
            repeats[pair] += (arrival == next_arrival) & is_counted
            next_arrival = arrival


@kernel
def _tally_slots(waits: Waits, items: Integers, rows: Rows, slot: Integers, table: Table) -> None:
    for successor in range(len(items)):
        own = waits[items[successor]]
        for event in rows:
            if own[event] >= NO_ARRIVAL:
                table[successor, slot[event], own[event]] += 1


@kernel
def _mix(
    change: Integers,
    successor: Integers,
    slots: Integers,
    bounds: Integers,
    weights: NDArray[np.float64],
    clock: Table,
    usual: NDArray[np.float64],
) -> None:
    for pair in range(len(change)):
        own, total = clock[successor[pair]], usual[pair]
        for place in range(bounds[change[pair]], bounds[change[pair] + 1]):
            weight, slot = weights[np.uint64(place)], np.uint64(slots[np.uint64(place)])
            for delay in range(clock.shape[2]):
                total[delay] += weight * own[slot, delay]
