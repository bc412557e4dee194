"""State rules from a lossy summary, for `kind = "states"` and for states that do not persist.

A rule is kept when it beats what the successor's own sensor says now: ticks are compared within strata, one for each
state of that sensor. Only the sum of a rule's hits over the strata is needed, so both methods can judge a precursor of
one item from counts of pairs. LossyDL's lists can also tell whether a second item earns its place.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, ahead, count, count_pairs, lag_tables
from lagrules.mining.episodes.paths import item_of, opens_itemset, sizes
from lagrules.mining.lossy.panes import Counts, Totals
from lagrules.mining.rules.confidence import beats_the_rate, interval, rounded
from lagrules.mining.rules.joins import Join
from lagrules.mining.rules.restrictions import default_targets
from lagrules.mining.selection.stepwise import LASTING_WORTH
from lagrules.models.rules import Item, Rules, rule_id

_FALSE_ALARM = 0.02  # The chance of any rule where none is real, by a bound that errs on the safe side.
_COPY_OVERLAP = 0.7  # Items that share this much of their ticks say the same. Less would merge real neighbours.

Floats = NDArray[np.float64]


class _Rule(NamedTuple):
    score: float
    precursor: int
    successor: int
    lag: int
    support: int
    precursor_support: int
    expected: float


def choose(join: Join, totals: Totals, only: Collection[Item] | None = None) -> Rules:
    """The best rules first, of all successors or `only` some. Counts are LossyDL's lower bounds, or exact for TLT."""
    chooser, episodes = _Chooser(join, totals, only), join.episodes
    found = [rule for target in chooser.targets for rule in chooser.rules_for(target)]
    found = [rule._replace(score=float(f"{max(rule.score, 1):.3g}")) for rule in found]
    found.sort(
        key=lambda rule: (-rule.score, rule_id(episodes[rule.precursor], episodes[rule.successor], int(rule.lag)))
    )
    score, *counts, expected = np.array(found[: join.settings.top], np.float64).reshape(-1, len(_Rule._fields)).T
    precursor, successor, lag, support, precursor_support = np.array(counts, np.int64)
    extras = {
        "baseline": (expected / precursor_support).round(3),
        "lift": (support / expected).round(2),
        **interval(support / precursor_support, precursor_support / lag),
        # The score is at most the test's statistic, so this errs on the safe side.
        "p_value": rounded(np.minimum(chooser.trials * np.exp(-score / 2), 1), 2),
        "score": score,
    }
    return Rules(episodes, precursor, successor, lag, support, precursor_support, extras, join.settings.states)


class _Chooser:
    """Items here are the frequent ones, numbered in the order of `self._rows`, their paths."""

    def __init__(self, join: Join, totals: Totals, only: Collection[Item] | None) -> None:
        self._join, self._settings, self._totals = join, join.settings, totals
        self._rows = np.flatnonzero(sizes(totals.paths) == 1)
        items: NDArray[np.int32] = item_of(totals.paths[self._rows, 0])
        self._items, self._sensor = items, join.sides.sensor[items]
        self._row_of_pair = np.full((len(items), len(items)), -1, np.int32)
        if totals.shape.method == "tlt":
            self._error, self._tables = 0, totals.tables()[: self._settings.max_lag + 1, items[:, None], items]
        else:
            self._error, self._lists = totals.error, totals.lists(self._rows)
            self._starts = self._lists & totals.own_positions()
            self._tables = lag_tables(self._starts, self._lists, self._settings.max_lag)
            paths = totals.paths[join.precursors]
            if paths.shape[1] > 1:
                pairs = (sizes(paths) == 2) & ~opens_itemset(paths[:, 1])
                first, second = np.searchsorted(items, item_of(paths[pairs, :2])).T
                self._row_of_pair[first, second] = self._row_of_pair[second, first] = join.precursors[pairs]
        self._counts = self._tables[0].diagonal()
        self._needed = join.needed(self._counts)
        self.targets = self._targets(only)
        self.trials = max(1, len(self.targets) * len(items) * self._settings.max_lag)
        # Bonferroni's correction, with Chernoff's bound for the tail.
        self._enough = 2 * log(self.trials / _FALSE_ALARM)

    def rules_for(self, target: int) -> list[_Rule]:
        rules: dict[int, _Rule] = {}
        for item, rule in self._singles(target):
            for found in filter(None, [rule, self._pair(item, target, rule.lag)]):
                if self._meets_thresholds(found):
                    rules.setdefault(found.precursor, found)
            if len(rules) >= self._settings.rules_per_target:
                break
        return _best_first(rules.values())[: self._settings.rules_per_target]

    def _targets(self, only: Collection[Item] | None) -> list[int]:
        if only is not None:
            return [i for i, item in enumerate(self._items) if self._join.items[item] in only]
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
        strength, score, expected = weigh(
            with_rest(self._counts[own], self._totals.events),
            with_rest(hits[:, own], self._counts[target])[:, None],
            with_rest(together[:, own], self._counts),
            hits,
            lags,
            lasting=int(own[:target].sum()),
        )
        significant = (strength > self._enough) & self._usable(target) & (hits + self._error >= self._join.least)
        significant &= beats_the_rate(hits + self._error, self._counts, self._counts[target] / self._totals.events)
        # Of a significant item's lags, one that meets min_confidence comes before one that does not.
        confident = hits + self._error >= self._needed
        best = np.argmax(significant * (score + confident * score.max()), axis=0)
        items = np.flatnonzero(significant.any(axis=0))
        taken = np.zeros(len(best), np.bool_)
        for item in items[np.argsort(-score[best[items], items], kind="stable")].tolist():
            if not taken[item]:
                either = self._counts + self._counts[item] - together[item]
                taken |= (self._sensor == self._sensor[item]) | (together[item] > _COPY_OVERLAP * either)
                at, before, after = (best[item], item), self._rows[item], self._rows[target]
                yield item, _Rule(score[at], before, after, at[0] + 1, hits[at], self._counts[item], expected[at])

    def _pair(self, item: int, target: int, lag: int) -> _Rule | None:
        """The best rule of `item` and another, in which each beats what the other and the target's own sensor say."""
        others = np.flatnonzero(self._usable(target) & (self._row_of_pair[item] >= 0))
        if not len(others):
            return None
        own, due = self._own(target), ahead(self._lists[target], lag)
        strata = np.vstack([self._lists[own], ~np.bitwise_or.reduce(self._lists[own])])
        first, second = self._starts[[item]], self._starts[others]
        within, hits = count_pairs(first & second, strata), count(first & second & due)

        def given(known: Bitmap) -> Evidence:
            ticks, successes = count_pairs(known, strata), count_pairs(known, strata & due)
            return weigh(ticks, successes, within, hits, lag, lasting=int(own[:target].sum()))

        earned = np.minimum(given(first).strength, given(second).strength) * (hits + self._error >= self._join.least)
        if earned[best := int(np.argmax(earned))] <= self._enough:
            return None
        anything = np.bitwise_or.reduce(self._starts)
        _, score, expected = given(anything[None])
        row = self._row_of_pair[item, others[best]]
        starts = self._totals.lists(np.array([row], np.intp))[0] & anything
        counts = int(count(starts & due)), int(count(starts))
        return _Rule(score[best], row, self._rows[target], lag, *counts, expected[best])

    def _meets_thresholds(self, rule: _Rule) -> bool:
        needed = self._join.needed(np.array([rule.precursor_support]))[0]
        return rule.support > 0 and bool(rule.support + self._error >= needed)


def _best_first(rules: Iterable[_Rule]) -> list[_Rule]:
    return sorted(rules, key=lambda rule: -rule.score)


class Evidence(NamedTuple):
    strength: Floats
    """How far the hits exceed `expected`, as a squared normal deviate."""
    score: Floats
    """`strength`, less for the part that only says that the successor's state will last."""
    expected: Floats


def with_rest(counts: Counts, total: Counts | int) -> Counts:
    """One more stratum, for the ticks at which the sensor had a rare state or none, or its list was thinned."""
    return np.concatenate([counts, np.maximum(total - counts.sum(axis=-1), 0)[..., None]], axis=-1)


def weigh(
    ticks: Counts, successes: Counts, occurrences: Counts, hits: Counts, lag: Counts | int, lasting: int
) -> Evidence:
    """The last axis of the first three is the stratum. In stratum `lasting` the successor already holds.

    This is the Mantel-Haenszel test, but with the binomial likelihood ratio in place of the squared difference, which
    would overrate a few hits where almost none were expected. Outcomes `lag` ticks ahead overlap, which multiplies
    the variance.
    """
    # Half a success and half a failure keep a stratum that has seen only one of them from looking certain.
    rate = (np.minimum(successes, ticks) + 0.5) / (ticks + 1)
    unexplained = 1 - np.minimum(occurrences, ticks) / (ticks + 1)
    total, expected = np.maximum(occurrences.sum(axis=-1), 1), (occurrences * rate).sum(axis=-1).clip(1e-9)
    variances = occurrences * rate * (1 - rate) * unexplained
    # The floor keeps a precursor that all but fills its strata from resting on rounding.
    variance = np.maximum(variances.sum(axis=-1), 1)
    seen, chance = np.clip(hits / total, 1e-12, 1 - 1e-12), expected / total
    ratio = 2 * total * (seen * np.log(seen / chance) + (1 - seen) * np.log((1 - seen) / (1 - chance)))
    strength = np.where(hits > expected, ratio * expected * (1 - chance) / variance / lag, 0)
    # Which stratum a hit lay in is not known, but each is expected to add to the excess as it does to the variance.
    score = strength * (1 - (1 - LASTING_WORTH) * variances[..., lasting] / variance)
    return Evidence(strength, score, expected)
