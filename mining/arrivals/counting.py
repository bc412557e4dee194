"""Any arrival rules, counted on given events: their occasions, delays and outcomes, and what the clock would give.

An occasion is an occurrence of the precursor at whose end the successor's sensor is clear. Its delay runs from the
precursor's start to that sensor's next reading in the successor's state, if that is at most `max_lag`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.changes import BECOMES, NO_ARRIVAL, Changes, Waits
from lagrules.mining.arrivals.slots import LEAST_COMPANY, has_company, knows_the_day, slot_count
from lagrules.mining.bits import kernel
from lagrules.mining.threads import chunks
from lagrules.models.arrivals import ArrivalRule, Precursor
from lagrules.models.events import MISSING, Events
from lagrules.models.rules import Item
from lagrules.models.settings import Settings

Integers = NDArray[np.int64]
Sides = tuple[Precursor, Item]

HELD, FAILED, UNOBSERVED, PENDING = range(4)
OUTCOMES = ("held", "failed", "unobserved", "pending")
# A range leaves out at most one delay in this many at each end, and so holds 80% of them or more.
_TAIL = 10
_COUNTED_CELLS = 100_000_000
_NONE = np.zeros(0, np.int64)


class Occasions(NamedTuple):
    """By occasion, in the order of the rules and then of time. `start` and `end` are the precursor's ticks."""

    rule: Integers
    start: Integers
    end: Integers
    delay: Integers
    """0 where there is none."""
    outcome: Integers
    """`HELD`, `FAILED`, `UNOBSERVED` if the range has no reading, or `PENDING` if it is not over."""


class Counts(NamedTuple):
    """By rule."""

    support: Integers
    precursor_support: Integers
    unobserved: Integers
    """The occasions that are unobserved or pending."""
    foreseen: Integers
    """The successor's arrivals at which the rule held. Two occasions may foresee the same one."""
    arrivals: Integers
    baseline: NDArray[np.float64]


@dataclass(frozen=True)
class Counted:
    rules: Sequence[ArrivalRule]
    occasions: Occasions
    counts: Counts


def count(rules: Sequence[ArrivalRule], events: Events, settings: Settings) -> Counted:
    """Count rules with the ranges that they have, on events that have their sensors."""
    longest = max([settings.max_lag, *(rule.lag_max for rule in rules)])
    settings = settings.model_copy(update={"max_lag": longest})
    return Counter([rule[:2] for rule in rules], events, settings).count(rules)


def fit_and_count(sides: Sequence[Sides], events: Events, settings: Settings) -> tuple[list[ArrivalRule], Counts]:
    """The rules with the lags that `events` give them. A long history is counted for some successors at a time."""
    size = max(_COUNTED_CELLS // max(len(events), 1), 1)
    if len(sides) <= size:
        counter = Counter(sides, events, settings)
        return (rules := counter.fitted()), counter.count(rules).counts
    order = sorted(range(len(sides)), key=lambda place: sides[place][1])
    parts = [fit_and_count([sides[place] for place in some], events, settings) for some in chunks(order, size)]
    rules, back = [rule for own, _ in parts for rule in own], np.argsort(order)
    columns = zip(*(counts for _, counts in parts), strict=True)
    return [rules[place] for place in back.tolist()], Counts._make(np.concatenate(column)[back] for column in columns)


def lags_of(delays: NDArray[np.integer]) -> Integers:
    """`lag`, `lag_min` and `lag_max`, given rows of how many delays are of 1 tick, of 2, and so on.

    >>> lags_of(np.array([[1, 4, 3, 1, 0, 1]])).tolist()
    [[2, 2, 4]]
    """
    so_far = delays.cumsum(axis=1)
    total = so_far[:, -1:]
    ranks = (total + 1) // 2, total // _TAIL + (total > 0), total - total // _TAIL
    return np.stack([(so_far < rank).sum(axis=1) + 1 for rank in ranks], axis=1)


class Counter:
    """The occasions of some pairs of precursor and successor, which need no range."""

    def __init__(self, sides: Sequence[Sides], events: Events, settings: Settings) -> None:
        self._sides, self._settings = sides, settings
        precursors, sensors = dict.fromkeys(precursor for precursor, _ in sides), set(events.sensors)
        items = [
            Item(sensor, state) for each in precursors for sensor, state, _ in each.conditions if sensor in sensors
        ]
        self._changes = changes = Changes(events, [*(successor for _, successor in sides), *items], settings)
        self._successors = np.array([changes.row_of[successor] for _, successor in sides], np.int64)
        found = {precursor: changes.occurrences(precursor) for precursor in precursors}
        starts, ends = (np.concatenate([_NONE, *(found[each][part] for each, _ in sides)]) for part in (0, 1))
        # These are by occurrence, whether or not it is an occasion.
        self._rule = np.arange(len(sides)).repeat(np.array([len(found[each][0]) for each, _ in sides], np.int64))
        self._start, self._end = changes.ticks[starts], ends
        self._length = changes.ticks[ends] - self._start
        waits = changes.waits[self._successors[self._rule], ends].astype(np.int64)
        self._clear = waits >= NO_ARRIVAL
        self._delay = np.where((waits > 0) & (waits + self._length <= settings.max_lag), waits + self._length, 0)

    @cached_property
    def delays(self) -> Integers:
        """For each rule, how many of its delays are of 1 tick, of 2, and so on to `max_lag`."""
        width = self._settings.max_lag + 1
        cells = np.bincount(self._rule * width + self._delay, minlength=len(self._sides) * width)
        return cells.reshape(-1, width)[:, 1:]

    def fitted(self) -> list[ArrivalRule]:
        """The rules with the lags that these events give them."""
        lags = lags_of(self.delays).tolist()
        return [ArrivalRule(*sides, *own) for sides, own in zip(self._sides, lags, strict=True)]

    def count(self, rules: Sequence[ArrivalRule]) -> Counted:
        """`rules` have this counter's sides, in the same order."""
        changes, size = self._changes, len(rules)
        ranges = np.array([(rule.lag_min, rule.lag_max) for rule in rules], np.int64).reshape(-1, 2)
        stream = _Stream(changes.ticks, changes.codes, changes.columns, changes.waits)
        rule, start, end, length, delay = (
            column[self._clear] for column in (self._rule, self._start, self._end, self._length, self._delay)
        )
        outcome = np.empty(len(rule), np.int64)
        _judge(stream, self._successors, ranges, rule, end, length, outcome)
        by_outcome = np.bincount(rule * len(OUTCOMES) + outcome, minlength=size * len(OUTCOMES))
        held, failed, unobserved, pending = by_outcome.reshape(-1, len(OUTCOMES)).T
        counts = Counts(
            support=held,
            precursor_support=held + failed,
            unobserved=unobserved + pending,
            foreseen=self._foreseen(rule[outcome == HELD], (start + delay)[outcome == HELD]),
            arrivals=np.array([len(changes.becomes(successor)) for _, successor in self._sides], np.int64),
            baseline=self._baselines(stream, ranges),
        )
        return Counted(rules, Occasions(rule, start, changes.ticks[end], delay, outcome), counts)

    def _foreseen(self, rule: Integers, tick: Integers) -> Integers:
        """How many arrivals each rule's successes met. A reading in the state after a silence is not one."""
        changes = self._changes
        is_new = (np.diff(rule, prepend=-1) != 0) | (np.diff(tick, prepend=tick[:1]) != 0)
        is_arrival = changes.waits[self._successors[rule], np.searchsorted(changes.ticks, tick)] == BECOMES
        return np.bincount(rule[is_new & is_arrival], minlength=len(self._sides))

    def _baselines(self, stream: "_Stream", ranges: Integers) -> NDArray[np.float64]:
        """The confidence that each rule would have if each occurrence had ended at any event of the same slot.

        A rule of the clock alone is compared with all events, as is one for which the clock has too little to go by.
        """
        slot, slots = self._changes.slots.slot, slot_count(self._settings)
        sizes = np.bincount(slot, minlength=slots)
        # The events of each slot, and then all of them as one slot more.
        events = np.concatenate([np.argsort(slot.astype(np.int16), kind="stable"), np.arange(len(slot))])
        bounds = np.concatenate([[0], sizes.cumsum(), [len(events)]])
        by_the_clock = np.array([bool(precursor.sensors) for precursor, _ in self._sides], np.bool_)
        by_the_clock &= knows_the_day(sizes, self._settings)
        for row in set(self._successors.tolist()):
            if np.count_nonzero(clear := self._changes.waits[row] >= NO_ARRIVAL) < LEAST_COMPANY * len(slot):
                by_slot = np.bincount(slot[clear], minlength=slots)
                by_the_clock[self._successors == row] &= has_company(by_slot[None], sizes)
        shape = (max(len(self._sides), 1), slots + 1, self._settings.time_bound)
        cases = self._rule, np.where(by_the_clock[self._rule], slot[self._end], slots), self._length
        distinct, times = np.unique(np.ravel_multi_index(cases, shape), return_counts=True)
        rule, among, length = (np.array(column) for column in np.unravel_index(distinct, shape))
        expected = np.zeros((len(self._sides), 2))
        _expect(stream, self._successors, ranges, rule, among, length, times, events, bounds, expected)
        observed = expected[:, HELD] + expected[:, FAILED]
        return np.asarray(expected[:, HELD] / np.where(observed > 0, observed, 1))


def true_in_rows(flags: NDArray[np.bool_]) -> Integers:
    """Row by row, since NumPy is ten times as slow when it is given an axis."""
    return np.array([np.count_nonzero(row) for row in flags], np.int64)


class _Stream(NamedTuple):
    """What the kernels need of `Changes`."""

    ticks: Integers
    codes: NDArray[np.int16]
    columns: Integers
    waits: Waits


@kernel
def _outcome(
    ticks: Integers, readings: NDArray[np.int16], end: int, start: int, arrival: int, first: int, last: int
) -> int:
    """Of an occasion that starts at a tick, and ends at event `end`. `arrival` is its delay, or 0."""
    if start + last > ticks[-1]:
        return PENDING
    if first <= arrival <= last:
        return HELD
    event = end
    while event > 0 and ticks[event - 1] >= start + first:
        event -= 1
    while event < len(ticks) and ticks[event] <= start + last:
        if ticks[event] >= start + first and readings[event] != MISSING:
            return FAILED
        event += 1
    return UNOBSERVED


@kernel
def _judge(
    stream: _Stream, items: Integers, ranges: Integers, rule: Integers, end: Integers, length: Integers, out: Integers
) -> None:
    for i in range(len(rule)):
        item, first, last = items[rule[i]], ranges[rule[i], 0], ranges[rule[i], 1]
        wait, start = stream.waits[item, end[i]], stream.ticks[end[i]] - length[i]
        delay = wait + length[i] if wait > 0 else 0
        out[i] = _outcome(stream.ticks, stream.codes[stream.columns[item]], end[i], start, delay, first, last)


@kernel
def _expect(
    stream: _Stream,
    items: Integers,
    ranges: Integers,
    rule: Integers,
    slot: Integers,
    length: Integers,
    times: Integers,
    events: Integers,
    bounds: Integers,
    expected: NDArray[np.float64],
) -> None:
    """Add up the successes and failures that occurrences would have, if spread evenly over their slots' events."""
    ticks, codes, columns, waits = stream
    for i in range(len(rule)):
        item, first, last = items[rule[i]], ranges[rule[i], 0], ranges[rule[i], 1]
        column, reach = columns[item], last - length[i]
        share, held, failed = times[i] / (bounds[slot[i] + 1] - bounds[slot[i]]), 0, 0
        for place in range(bounds[slot[i]], bounds[slot[i] + 1]):
            # Unsigned places spare the check for negative ones.
            end = np.uint64(events[np.uint64(place)])
            wait = waits[item, end]
            if wait < NO_ARRIVAL:
                continue
            delay = wait + length[i] if wait > 0 else 0
            at_last = end + np.uint64(max(reach, 0))
            # Nearly always the range's last tick has a reading, and then only the delay matters.
            if at_last < len(ticks) and ticks[at_last] - ticks[end] == reach and codes[column, at_last] != MISSING:
                outcome = HELD if first <= delay <= last else FAILED
            else:
                outcome = _outcome(ticks, codes[column], events[place], ticks[end] - length[i], delay, first, last)
            held += outcome == HELD
            failed += outcome == FAILED
        expected[rule[i], HELD] += share * held
        expected[rule[i], FAILED] += share * failed
