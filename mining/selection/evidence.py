"""The evidence that precursors predict a successor, whether each item earns its place, and how much is enough."""

from collections.abc import Sequence
from math import erfc, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, kernel, popcount
from lagrules.mining.episodes.paths import Paths, item_of
from lagrules.mining.selection.outcomes import Outcome, excess, tally
from lagrules.mining.selection.precursors import delays_of, signals_of

# Two standard deviations on top of an item's price. Less lets idle items ride along; more loses real conjunctions.
_EARNING_MARGIN = 4.0
# What docs/statistics.md promises: independent sensors give any rule 1 time in 100, and 3 rules in 100 may be chance.
_FALSE_ALARM_RATE, _FALSE_DISCOVERY_RATE = 0.01, 0.03
# The levels tried. A step changes the chance by about an eighth, and the last is beyond any number of trials.
_LEVELS = np.arange(0, 100, 0.25)
_CHANCES = np.array([erfc(sqrt(level / 2)) / 2 for level in _LEVELS])


class Trial(NamedTuple):
    """All that it takes to judge precursors of one successor."""

    outcome: Outcome
    bitmaps: Bitmap
    """Of the items that paths may name."""
    inflation: NDArray[np.float64]
    """By horizon and item."""
    time_bound: int
    least_support: int
    least_confidence: float
    price: float
    """The evidence that each item after the first costs."""


class Judged(NamedTuple):
    """Precursors with the same number of items. Tables are by horizon and then precursor."""

    paths: Paths
    occurrences: NDArray[np.int64]
    excess: NDArray[np.float64]
    inflation: NDArray[np.float64]
    """A precursor counts as being as persistent as the most persistent of its items."""
    evidence: NDArray[np.float64]
    """`excess` over `inflation`, less the price of further items; 0 where the rule would miss a threshold."""
    best_excess: NDArray[np.float64]
    best_evidence: NDArray[np.float64]
    promise: NDArray[np.float64]
    """The evidence at the best horizon, whatever the confidence and the number of items."""


@kernel
def judge(trial: Trial, paths: Paths, starts: Bitmap) -> Judged:
    """`starts` are those of the paths' occurrences."""
    size, delays = len(paths), delays_of(paths, trial.time_bound)
    signals = signals_of(starts, delays)
    occurrences = np.zeros(size, np.int64)
    for w in range(len(signals)):
        for i in range(size):
            occurrences[i] += popcount(signals[w, i])
    observed, hits = tally(trial.outcome, signals)
    excesses = excess(trial.outcome, observed, hits)
    inflation, evidence = np.zeros(excesses.shape), np.zeros(excesses.shape)
    best_excess, best_evidence, promise = np.zeros(size), np.zeros(size), np.zeros(size)
    price = trial.price * (paths.shape[1] - 1)
    for h in range(len(hits)):
        for place in range(paths.shape[1]):
            for i in range(size):
                inflation[h, i] = max(inflation[h, i], trial.inflation[h, np.uint32(item_of(paths[i, place]))])
        support = np.zeros(size, np.int64)
        for k in range(hits.shape[1]):
            for i in range(size):
                support[i] += hits[h, k, i]
        for i in range(size):
            excesses[h, i] *= (support[i] >= trial.least_support) & (h + delays[i] < len(hits))
        for i in range(size):
            worth = np.divide(excesses[h, i], inflation[h, i])
            evidence[h, i] = max(worth - price, 0.0) * (support[i] >= (trial.least_confidence - 1e-9) * occurrences[i])
            promise[i] = max(promise[i], worth)
        for i in range(size):
            best_excess[i] = max(best_excess[i], excesses[h, i])
            best_evidence[i] = max(best_evidence[i], evidence[h, i])
    return Judged(paths, occurrences, excesses, inflation, evidence, best_excess, best_evidence, promise)


@kernel
def compare(
    trial: Trial,
    children: Judged,
    which: NDArray[np.int64],
    parts: Judged,
    places: NDArray[np.int64],
    falls_short: NDArray[np.bool_],
) -> None:
    """Mark the horizons at which each of `which` children says not clearly more than its part ever does."""
    for i in range(len(which)):
        child, part = which[i], places[i]
        best = parts.best_excess[part]
        # A part that misses min_confidence is no rival: the child need only beat a random sample of it.
        is_rival = trial.least_confidence == 0 or parts.best_evidence[part] > 0
        share = min(children.occurrences[child] / max(parts.occurrences[part], 1), 1.0)
        for h in range(len(children.excess)):
            margin = (trial.price + _EARNING_MARGIN) * children.inflation[h, child]
            needed = best + margin if is_rival else (np.sqrt(share * best) + np.sqrt((1 - share) * margin)) ** 2
            falls_short[child, h] |= children.excess[h, child] <= needed


def least_evidence(evidence: Sequence[NDArray[np.float64]], trials: Sequence[int]) -> NDArray[np.float64]:
    """For each successor, the squared normal deviate that its rules must reach; infinite where none does.

    This is Benjamini and Hochberg's procedure within each successor, at a rate scaled by the share of successors that
    have any rule (Benjamini and Bogomolov). It applies only if the best successor passes a stricter test, which bounds
    the chance of any finding where no rule is real.

    >>> least_evidence([np.array([9.0, 40.0]), np.array([9.0])], [1000, 1000]).tolist()
    [17.5, inf]
    """
    reached = np.array([values.size - np.searchsorted(np.sort(values, axis=None), _LEVELS) for values in evidence])
    with np.errstate(divide="ignore"):
        false_share = _CHANCES * np.maximum(trials, 1)[:, None] / reached
    rates = _FALSE_DISCOVERY_RATE * np.arange(1, len(trials) + 1) / len(trials)
    chances = np.sort(false_share.min(axis=1))
    rate = rates[chances <= rates].max() if chances[0] <= _FALSE_ALARM_RATE / len(trials) else 0
    return np.asarray(np.where(false_share <= rate, _LEVELS, np.inf).min(axis=1))
