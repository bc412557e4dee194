"""As much of the default selection as a lossy summary can support.

A rule is kept when it beats what the successor's own sensor says now. The counts of pairs of items are enough to judge
a precursor of one item, so both methods can. LossyDL's lists can also tell whether a second item earns its place.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import ahead, count, count_pairs
from lagrules.mining.joins import Join
from lagrules.mining.lossy.totals import Counts, Totals
from lagrules.mining.paths import items_of, sizes
from lagrules.mining.restrictions import default_targets
from lagrules.models.rules import Rules

_FALSE_ALARM = 0.02
_COPY_OVERLAP = 0.7


class _Rule(NamedTuple):
    evidence: float
    precursor: int
    successor: int
    lag: int
    support: int
    precursor_support: int
    expected: float


def choose(join: Join, totals: Totals) -> Rules:
    """The best rules first. Their counts are LossyDL's lower bounds, or exact for TLT."""
    chooser = _Chooser(join, totals)
    rules = _best_first(rule for target in chooser.targets for rule in chooser.rules_for(target))[: join.settings.top]
    columns = np.array(rules, np.float64).reshape(-1, len(_Rule._fields)).T
    precursor, successor, lag, support, precursor_support = columns[1:-1].astype(np.int64)
    extras = {"baseline": (columns[-1] / precursor_support).round(3), "lift": (support / columns[-1]).round(2)}
    return Rules(join.episodes, precursor, successor, lag, support, precursor_support, extras)


class _Chooser:
    """Items here are the frequent ones, numbered in the order of `self._rows`, their paths."""

    def __init__(self, join: Join, totals: Totals) -> None:
        self._join, self._settings = join, join.settings
        self._rows = np.flatnonzero(sizes(totals.paths) == 1)
        self._items = items = items_of(totals.paths[self._rows, 0])
        self._sensor = join.sides.sensor[items]
        self._events, self._error = totals.events, 0
        self._row_of_pair: dict[tuple[int, int], int] = {}
        if totals.shape.method == "tlt":
            self._tables = totals.tables()[: self._settings.max_lag + 1, items[:, None], items]
        else:
            self._totals, self._error, self._lists = totals, totals.error, totals.lists(self._rows)
            self._starts = self._lists & totals.own_positions()
            lags = range(self._settings.max_lag + 1)
            self._tables = np.stack([count_pairs(self._starts, ahead(self._lists, lag)) for lag in lags])
            paths = totals.paths[join.precursors]
            if paths.shape[1] > 1:
                pairs = (sizes(paths) == 2) & (paths[:, 1] % 2 == 1)
                keys = map(tuple, np.searchsorted(items, items_of(paths[pairs, :2])).tolist())
                self._row_of_pair = dict(zip(keys, join.precursors[pairs].tolist(), strict=True))
        self._counts = self._tables[0].diagonal()
        self.targets = self._targets()
        trials = max(1, len(self.targets) * len(items) * self._settings.max_lag)
        # Bonferroni's correction, with Chernoff's bound for the tail.
        self._enough = 2 * log(trials / _FALSE_ALARM)

    def rules_for(self, target: int) -> list[_Rule]:
        rules: dict[int, _Rule] = {}
        for item, rule in self._singles(target):
            for found in filter(None, [rule, self._pair(item, target, rule.lag)]):
                if self._meets_thresholds(found):
                    rules.setdefault(found.precursor, found)
            if len(rules) >= self._settings.rules_per_target:
                break
        return _best_first(rules.values())[: self._settings.rules_per_target]

    def _targets(self) -> list[int]:
        states = [self._join.items[item].state for item in self._items]
        readings: Counter[str] = Counter()
        for state, total in zip(states, self._counts.tolist(), strict=True):
            readings[state] += total
        wanted = np.flatnonzero(self._join.sides.successor[self._items]).tolist()
        worthy = set(default_targets(readings))
        return [i for i in wanted if self._settings.targets or states[i] in worthy]

    def _own(self, target: int) -> NDArray[np.bool_]:
        own: NDArray[np.bool_] = (self._sensor == self._sensor[target]) & self._join.sides.listed[self._items]
        return own

    def _usable(self, target: int) -> NDArray[np.bool_]:
        sides = self._join.sides
        near: NDArray[np.bool_] = sides.near[self._sensor, self._sensor[target]]
        return near & sides.precursor[self._items] & ~self._own(target)

    def _singles(self, target: int) -> Iterator[tuple[int, _Rule]]:
        """Significant items at their best lag, best first: one a sensor, and none that nearly repeats a better one."""
        own, together, hits = self._own(target), self._tables[0], self._tables[1:, :, target]
        lags = np.arange(1, len(hits) + 1)[:, None]
        evidence, expected = _evidence(
            _with_rest(self._counts[own], self._events),
            _with_rest(hits[:, own], self._counts[target])[:, None],
            _with_rest(together[:, own], self._counts),
            hits,
        )
        evidence = evidence / lags * (self._usable(target) & (hits + self._error >= self._join.least))
        # Of a significant item's lags, one that meets min_confidence comes before one that does not.
        significant, confident = evidence > self._enough, hits + self._error >= self._join.needed(self._counts)
        best = np.argmax(np.where(significant & confident, evidence + evidence.max(), evidence), axis=0)
        items = np.flatnonzero(significant.any(axis=0))
        taken = np.zeros(len(best), np.bool_)
        for item in items[np.argsort(-evidence[best[items], items], kind="stable")].tolist():
            if not taken[item]:
                either = self._counts + self._counts[item] - together[item]
                taken |= (self._sensor == self._sensor[item]) | (together[item] > _COPY_OVERLAP * either)
                at, before, after = (best[item], item), self._rows[item], self._rows[target]
                yield item, _Rule(evidence[at], before, after, at[0] + 1, hits[at], self._counts[item], expected[at])

    def _pair(self, item: int, target: int, lag: int) -> _Rule | None:
        """The best rule of `item` and another, in which each beats what the other and the target's own sensor say."""
        row_of = [self._row_of_pair.get((min(item, other), max(item, other)), -1) for other in range(len(self._rows))]
        others = np.flatnonzero(self._usable(target) & (np.array(row_of) >= 0))
        if not len(others):
            return None
        own, due = self._lists[self._own(target)], ahead(self._lists[target], lag)
        strata = np.vstack([own, ~np.bitwise_or.reduce(own)])
        first, second = self._starts[[item]], self._starts[others]
        within, hits = count_pairs(first & second, strata), count(first & second & due)
        given_first, given_second = (
            _evidence(count_pairs(given, strata), count_pairs(given, strata & due), within, hits)[0]
            for given in (first, second)
        )
        earned = np.minimum(given_first, given_second) / lag * (hits + self._error >= self._join.least)
        if earned[best := int(np.argmax(earned))] <= self._enough:
            return None
        anything = np.bitwise_or.reduce(self._starts)[None]
        evidence, expected = _evidence(count_pairs(anything, strata), count_pairs(anything, strata & due), within, hits)
        row = row_of[others[best]]
        starts = self._totals.lists(np.array([row]))[0] & anything[0]
        counts = int(count(starts & due)), int(count(starts))
        return _Rule(evidence[best] / lag, row, self._rows[target], lag, *counts, expected[best])

    def _meets_thresholds(self, rule: _Rule) -> bool:
        needed = self._join.needed(np.array([rule.precursor_support]))[0]
        return rule.support > 0 and bool(rule.support + self._error >= needed)


def _best_first(rules: Iterable[_Rule]) -> list[_Rule]:
    return sorted(rules, key=lambda rule: -rule.evidence)


def _with_rest(counts: Counts, total: Counts | int) -> Counts:
    """One more stratum, for the ticks at which the sensor had a rare state or none, or its list was thinned."""
    return np.concatenate([counts, np.maximum(total - counts.sum(axis=-1), 0)[..., None]], axis=-1)


def _evidence(
    ticks: Counts, successes: Counts, occurrences: Counts, hits: Counts
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """How far `hits` exceed what chance would give, as a squared normal deviate, and what chance would give.

    The last axis of the other three is the stratum. This is the Mantel-Haenszel test, but with the binomial likelihood
    ratio in place of the squared difference, which would overrate a few hits where almost none were expected. The
    caller divides by the lag, since outcomes that far ahead overlap.
    """
    # Half a success and half a failure keep a stratum that has seen only one of them from looking certain.
    rate = (np.minimum(successes, ticks) + 0.5) / (ticks + 1)
    unexplained = 1 - np.minimum(occurrences, ticks) / (ticks + 1)
    total, expected = np.maximum(occurrences.sum(axis=-1), 1), (occurrences * rate).sum(axis=-1).clip(1e-9)
    variance = (occurrences * rate * (1 - rate) * unexplained).sum(axis=-1)
    seen, chance = np.clip(hits / total, 1e-12, 1 - 1e-12), expected / total
    ratio = 2 * total * (seen * np.log(seen / chance) + (1 - seen) * np.log((1 - seen) / (1 - chance)))
    # The floor keeps a precursor that all but fills its strata from resting on rounding.
    return np.where(hits > expected, ratio * expected * (1 - chance) / np.maximum(variance, 1), 0), expected
