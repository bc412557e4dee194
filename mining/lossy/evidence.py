"""Whether a rule beats its successor's own sensor, judged from what a summary can count.

Ticks are compared within strata, one for each state of that sensor. Only the sum of a rule's hits over the strata is
needed, so counts of pairs of items are enough for a precursor of one item.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.lossy.totals import Counts
from lagrules.mining.selection.stepwise import LASTING_WORTH

Floats = NDArray[np.float64]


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
