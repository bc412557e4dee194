"""Whether delays beat the clock. `python -m benchmarks arrivals` measures what the constants give."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

LEVEL = 0.05
"""The largest adjusted p-value of a rule."""
# Among many occasions a small gain is easily found by chance, and is of little use if it is real. A rule that is right
# less than this much more often than the clock counts as so many trials.
_CLEAR_GAIN, _SLIGHT_COST = 0.3, 20
# Past this, there are too few other days for the allowance in `judge` to hold.
_MOST_OWN_SHARE = 0.3
LEAST_OCCASIONS = 10
"""With fewer, one occasion more or less moves a confidence by over ten points."""
# See `holds_up`. They were set on I-15 and METR-LA. Larger shares there lose rules, and keep no more of the confidence.
_RIVAL_SHARE, _MORE_IF_LATE, _MORE_UNLESS_WATCHED = 0.25, 0.5, 0.2


class Bar(NamedTuple):
    """What a range must reach to be tested at all."""

    support: int
    odds_ratio: float


OF_A_RULE = Bar(support=5, odds_ratio=2)
"""Fewer arrivals say too little of a range of lags, and a long stream shows even a useless excess to be real."""
OF_A_MISS = Bar(support=2, odds_ratio=1)


class Tested(NamedTuple):
    """By pair, at the range that shows it best."""

    log_p: Floats
    """Adjusted for the ranges tried; infinite where no range has enough successes or raises the odds enough."""
    first: Integers
    last: Integers


def judge(
    delays: NDArray[np.integer], repeats: NDArray[np.integer], usual: Floats, own_share: Floats, bar: Bar
) -> Tested:
    """Binomial tests of histograms against the `usual` ones. Occasions that share an arrival count as one.

    A precursor's own occasions are `own_share` of those behind `usual`, which is therefore closer to its histogram than
    another sample would be. As in sampling without replacement, the variance shrinks by that share.
    """
    first, last, log_cost = _ranges(delays.shape[1] - 1)
    # By lag and then pair, so that a range's counts are the difference of two rows.
    seen, expected = so_far(delays), so_far(usual)
    place, pair = (seen[last] - seen[first - 1] >= bar.support).nonzero()
    distinct = 1 - repeats / np.maximum(seen[-1] - seen[0], 1)
    ends, starts = last[place] * len(delays) + pair, (first[place] - 1) * len(delays) + pair
    trials, hits = np.rint(seen[-1] * distinct)[pair], np.rint((seen.take(ends) - seen.take(starts)) * distinct[pair])
    chance = (expected.take(ends) - expected.take(starts)) / np.maximum(expected[-1], 1e-300)[pair]
    kept = np.flatnonzero((hits >= bar.support) & (hits * (1 - chance) > bar.odds_ratio * (trials - hits) * chance))
    place, pair, trials, hits, chance = (column[kept] for column in (place, pair, trials, hits, chance))
    unadjusted = log_tail(hits, trials, chance) / (1 - np.minimum(own_share[pair], _MOST_OWN_SHARE))
    log_p = unadjusted + log_cost[place] + np.log(_SLIGHT_COST) * (hits / trials - chance < _CLEAR_GAIN)
    least, best = np.full(len(delays), np.inf), np.zeros(len(delays), np.int64)
    np.minimum.at(least, pair, log_p)
    np.maximum.at(best, pair, place * (log_p == least[pair]))
    return Tested(least, first[best], last[best])


def holds_up(
    support: Integers, occasions: NDArray[np.integer], costs: Floats, lateness: Floats, watched: Flags
) -> Flags:
    """Whether a rule's confidence can be expected to last on other days. `lateness` is its lag over `max_lag`.

    Beating the clock shows that a rule is real, not that its figure is: the best of many counts is partly luck. So,
    allowing for all that was tried, it must also beat a rival that has a share of its own confidence. The share is
    larger for a late successor, which a busy hour alone often brings, and for a middle class or the calm end, whose
    arrivals come in bursts while a value wavers at a cut.
    """
    share = _RIVAL_SHARE + _MORE_IF_LATE * lateness + _MORE_UNLESS_WATCHED * ~watched
    rival = share * support / np.maximum(occasions, 1)
    log_p = log_tail(support, occasions, rival) + np.log(costs)
    return np.asarray((occasions >= LEAST_OCCASIONS) & (log_p <= np.log(LEVEL)))


def so_far(histograms: NDArray[Any]) -> NDArray[Any]:
    """Running totals, by lag and then histogram."""
    totals = np.array(histograms.T, order="C")
    for lag in range(1, len(totals)):
        totals[lag] += totals[lag - 1]
    return totals


def log_tail(hits: NDArray[np.number], trials: NDArray[np.number], chance: Floats | float) -> Floats:
    """The log of a close upper bound on the chance of so many hits or more, which must be more than are expected.

    The terms of the binomial tail fall faster than a geometric series with the ratio of the first two.

    >>> round(float(np.exp(log_tail(np.array([9]), np.array([10]), 0.5))[0]) * 1024, 1)  # Exactly, 11.
    11.1
    """
    k, n, p = hits.astype(np.int64), trials.astype(np.int64), np.clip(chance, 1e-12, 1 - 1e-12)
    log_factorial = np.log(np.arange(n.max(initial=0) + 1).clip(1)).cumsum()
    first = log_factorial[n] - log_factorial[k] - log_factorial[n - k] + k * np.log(p) + (n - k) * np.log1p(-p)
    return np.asarray(first - np.log1p(-(n - k) / (k + 1) * p / (1 - p)))


@cache
def _ranges(max_lag: int) -> tuple[Integers, Integers, Floats]:
    """The first and last lags of ranges of doubling widths that overlap by half, and the log of each one's cost.

    Costs are the inverses of weights that add up to 1. Most of the weight goes to the ranges that begin at once.
    """
    weights = {(1, max_lag): 1.0}
    for width in (2**power for power in range((max_lag // 2).bit_length())):
        stride = max(1, width // 2)
        for place, first in enumerate(range(1, max_lag - width + stride + 1, stride)):
            weights[first, min(first + width - 1, max_lag)] = width / max_lag / (2 * place) if place else 1
    first_lags, last_lags = np.array(list(weights), np.int64).T
    return first_lags, last_lags, np.log(sum(weights.values()) / np.array(list(weights.values())))
