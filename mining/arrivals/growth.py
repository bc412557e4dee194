"""Longer precursors: a leader's change with a state, the clock or another change, where that makes it clearly surer.

It takes the events, so only `exact` does it.
"""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.changes import BECOMES, NO_ARRIVAL, STAYS, Changes, Waits
from lagrules.mining.arrivals.choosing import Candidate, Trials
from lagrules.mining.arrivals.scope import Integers, Pairs, Prior, Scope
from lagrules.mining.arrivals.significance import LEVEL, OF_A_RULE, Floats
from lagrules.mining.arrivals.slots import knows_the_day
from lagrules.mining.arrivals.tallies import Lists, Tallies, tally
from lagrules.mining.bits import kernel
from lagrules.mining.episodes.items import HOURS_A_WEEK, HOURS_OF, clock_items
from lagrules.models.arrivals import Condition, Precursor, change_to
from lagrules.models.rules import CLOCK, Item

# For each successor, the best few changes are grown, each with the likeliest others. More of either found no more of
# the planted rules, and time grows with both.
_SEEDS, _PARTNERS = 3, 24
_DEFAULT_ITEMS = 3
_WHILE, _AFTER, _EITHER_ORDER = _WAYS = range(3)


class _Seed(NamedTuple):
    """A precursor to grow, for one of the pairs' successors. It succeeds with a wait from `first` to `last`."""

    precursor: Precursor
    successor: int
    cost: float
    distance: int
    first: int
    last: int
    to_beat: float
    """The confidence of the surest of its parts."""


def grow(
    changes: Changes, scope: Scope, pairs: Pairs, prior: Prior, tallies: Tallies, trials: Trials
) -> list[Candidate]:
    """The rules of two items or more for these pairs' successors, given the `trials` of single changes."""
    return list(_Growth(changes, scope, pairs, prior, tallies, trials).rules()) if len(trials.place) else []


class _Growth:
    def __init__(
        self, changes: Changes, scope: Scope, pairs: Pairs, prior: Prior, tallies: Tallies, trials: Trials
    ) -> None:
        self._changes, self._scope, self._pairs, self._trials = changes, scope, pairs, trials
        self._settings = settings = changes.settings
        self._distances, self._costs, self._shares = prior
        self._rows = np.array([changes.row_of[item] for item in pairs.changes], np.int64)
        allowed = settings.precursor_sensors or CLOCK
        clock = clock_items(settings) if knows_the_day(tallies.events, settings) else []
        self._clock = tuple(item for item in clock if item.sensor in allowed)
        self._alone = np.zeros(len(pairs.change))
        self._alone[trials.place] = trials.confidence
        # A partner is likely if it is near, or says something by itself.
        promise = np.log(self._costs)
        promise[trials.place] = np.minimum(promise[trials.place], trials.log_p)
        self._partners = _best_of_each(pairs.successor, promise, len(pairs.successors), _PARTNERS)

    def rules(self) -> Iterator[Candidate]:
        seeds = list(self._first_seeds())
        for _ in range((self._settings.max_precursor_items or _DEFAULT_ITEMS) - 1):
            if not seeds or not (grown := list(self._grown(seeds))):
                return
            trials, seeds = self._tried(grown), []
            for trial, seed in enumerate(grown[place] for place in trials.place.tolist()):
                lag, confidence, least, coverage = trials.figures(trial)
                if least <= seed.to_beat:
                    continue
                if trials.is_rule[trial]:
                    sides = seed.precursor, self._pairs.successors[seed.successor]
                    yield Candidate(*sides, float(trials.log_p[trial]), seed.distance, lag, confidence, least, coverage)
                if not seed.precursor.any_order:
                    first, last = int(trials.tested.first[trial]), int(trials.tested.last[trial])
                    seeds.append(seed._replace(first=first, last=last, to_beat=confidence))

    def _first_seeds(self) -> Iterator[_Seed]:
        pairs, trials = self._pairs, self._trials
        best = _best_of_each(pairs.successor[trials.place], trials.log_p, len(pairs.successors), _SEEDS)
        for trial in best[best >= 0].tolist():
            if np.isfinite(trials.log_p[trial]):
                pair = trials.place[trial]
                precursor = Precursor(((change_to(pairs.changes[pairs.change[pair]]),),))
                prior = float(self._costs[pair]), int(self._distances[pair])
                lags = int(trials.tested.first[trial]), int(trials.tested.last[trial])
                yield _Seed(precursor, int(pairs.successor[pair]), *prior, *lags, float(trials.confidence[trial]))

    def _grown(self, seeds: list[_Seed]) -> Iterator[_Seed]:
        """Each seed with the one item that best parts its successes from its failures, if that is beyond chance."""
        pairs = self._pairs
        successors = np.array([seed.successor for seed in seeds])
        partners = self._partners[successors]
        with_partner, by_hour = self._parted(seeds, partners)
        with_clock = by_hour.transpose(0, 2, 1) @ _hours_of(self._clock)
        counts = np.concatenate([with_partner.reshape(len(seeds), -1, 2), with_clock.transpose(0, 2, 1)], axis=1)
        of_partner = (len(_WAYS) + 1) * self._costs[partners] / self._shares[successors, None]
        of_clock = np.full((len(seeds), len(self._clock)), (len(_WAYS) + 1) * len(self._clock))
        costs = np.concatenate([of_partner.repeat(len(_WAYS), axis=1), of_clock], axis=1)
        log_p = _log_surer(counts, by_hour.sum(axis=1)) + np.log(costs)
        for place in np.flatnonzero(log_p.min(axis=1) <= log(LEVEL)).tolist():
            seed, best = seeds[place], int(log_p[place].argmin())
            seed = seed._replace(cost=seed.cost * costs[place, best])
            if best >= _PARTNERS * len(_WAYS):
                item = self._clock[best - _PARTNERS * len(_WAYS)]
                yield seed._replace(precursor=_joined(seed.precursor, Condition(*item), _WHILE))
                continue
            pair, way = partners[place, best // len(_WAYS)], best % len(_WAYS)
            condition = change_to(pairs.changes[pairs.change[pair]])._replace(becomes=way != _WHILE)
            yield seed._replace(
                precursor=_joined(seed.precursor, condition, way),
                distance=max(seed.distance, int(self._distances[pair])),
                to_beat=max(seed.to_beat, float(self._alone[pair])),
            )

    def _parted(self, seeds: list[_Seed], partners: Integers) -> tuple[Floats, Floats]:
        """The seeds' failures and successes: by partner and way of joining it, and by hour of the week."""
        changes, pairs = self._changes, self._pairs
        with_partner = np.zeros((len(seeds), _PARTNERS, len(_WAYS), 2))
        by_hour = np.zeros((len(seeds), HOURS_A_WEEK, 2))
        items = np.where(partners >= 0, self._rows[pairs.change[partners]], -1)
        stream = changes.ticks, changes.waits, changes.slots.hour_of_week, self._settings.time_bound
        for place, seed in enumerate(seeds):
            target = changes.row_of[pairs.successors[seed.successor]]
            occurrences, tables = changes.occurrences(seed.precursor), (with_partner[place], by_hour[place])
            _part(*stream, *occurrences, target, seed.first, seed.last, items[place], *tables)
            if len(seed.precursor.itemsets) > 1:
                with_partner[place, :, _EITHER_ORDER] = 0
        return with_partner, by_hour

    def _tried(self, seeds: list[_Seed]) -> Trials:
        """Tested like single changes, by their waits from the precursor's end."""
        ends = Lists.of([self._changes.occurrences(seed.precursor)[1] for seed in seeds])
        successors, successor = np.unique([seed.successor for seed in seeds], return_inverse=True)
        pairs = Pairs((), [self._pairs.successors[each] for each in successors], np.arange(len(seeds)), successor)
        costs = np.array([seed.cost for seed in seeds])
        return Trials.of(tally(self._changes, pairs, ends=ends), pairs, costs, self._scope)


@cache
def _hours_of(items: tuple[Item, ...]) -> Floats:
    """By hour of the week and clock item, 1 where it holds."""
    hours = np.zeros((HOURS_A_WEEK, len(items)))
    for place, item in enumerate(items):
        hours[HOURS_OF[item], place] = 1
    return hours


def _best_of_each(groups: Integers, values: Floats, size: int, most: int) -> Integers:
    """For each of `size` rising groups, the places of its lowest values, padded with -1."""
    best = np.full((size, most), -1)
    for group, (first, stop) in enumerate(pairwise(np.searchsorted(groups, np.arange(size + 1)).tolist())):
        places = first + np.argsort(values[first:stop], kind="stable")[:most]
        best[group, : len(places)] = places
    return best


def _joined(precursor: Precursor, condition: Condition, way: int) -> Precursor:
    *earlier, last = precursor.itemsets
    if way == _WHILE:
        return Precursor((*earlier, (*last, condition)))
    if way == _AFTER:
        return Precursor(((condition,), *precursor.itemsets))
    return Precursor(tuple(sorted([(condition,), last])), any_order=True)


def _log_surer(within: Floats, totals: Floats) -> Floats:
    """The log of a bound on the chance that a part of each seed's occasions succeeds so much more than the rest.

    The last axis has failures and successes. This is the likelihood ratio of the two-by-two table.
    """
    rest = totals[:, None] - within
    surer = (within[..., 1] * rest[..., 0] > within[..., 0] * rest[..., 1]) & (within[..., 1] >= OF_A_RULE.support)
    log_p = np.zeros(surer.shape)
    log_p[surer] = _log_likelihood(totals)[surer.nonzero()[0]]
    log_p[surer] -= _log_likelihood(within[surer]) + _log_likelihood(rest[surer])
    return log_p


def _log_likelihood(counts: Floats) -> Floats:
    return np.asarray(
        (counts * np.log(np.maximum(counts, 1) / counts.sum(axis=-1, keepdims=True).clip(1))).sum(axis=-1)
    )


@kernel
def _part(
    ticks: Integers,
    waits: Waits,
    hours: Integers,
    time_bound: int,
    starts: Integers,
    ends: Integers,
    target: int,
    first: int,
    last: int,
    partners: Integers,
    with_partner: NDArray[np.float64],
    by_hour: NDArray[np.float64],
) -> None:
    for i in range(len(ends)):
        start, end = starts[i], ends[i]
        if waits[target, end] < NO_ARRIVAL:
            continue
        success = 1 if first <= waits[target, end] <= last else 0
        by_hour[hours[end], success] += 1
        earliest, latest = start, end
        while earliest > 0 and ticks[end] - ticks[earliest - 1] < time_bound:
            earliest -= 1
        # A change that comes later is of use only until the successor has come.
        while latest + 1 < len(ticks) and ticks[latest + 1] - ticks[start] < time_bound:
            if waits[target, latest + 1] < NO_ARRIVAL:
                break
            latest += 1
        for place in range(len(partners)):
            if partners[place] >= 0:
                own, before, near = waits[partners[place]], False, False
                for event in range(earliest, latest + 1):
                    near |= own[event] == BECOMES
                    before |= own[event] == BECOMES and event < start
                with_partner[place, _WHILE, success] += own[end] <= STAYS
                with_partner[place, _AFTER, success] += before
                with_partner[place, _EITHER_ORDER, success] += near
