"""The exact counts of rules in a window, and the figures that are published beside them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, ahead, count, unpack_bits
from lagrules.mining.occurrences import path_starts
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.mining.selection.stepwise import Choice
from lagrules.mining.selection.window import delay, paths_of

# A spell outlasts a break of this many ticks, since a jam flickers.
_BREAK_TICKS = 2


class Counts(NamedTuple):
    support: int
    precursor_support: int
    unobserved: int
    """Occurrences of the precursor whose outcome had no reading, or is not yet due."""
    baseline: float
    """The share of the observed outcomes that the successor's own state leads one to expect."""
    occasions: int
    """The successes, counting as one those that share a spell of the precursor or of the successor."""


def count_rules(outcomes: Outcomes, choices: Sequence[Choice]) -> list[Counts]:
    """Count rules whose successor is that of `outcomes`."""
    window, time_bound = outcomes.window, outcomes.window.settings.time_bound
    precursors = [choice.precursor for choice in choices]
    # An item that the window lacks is its last, empty row.
    empty = len(window.items)
    row_of = {item: window.row_of.get(item, empty) for each in precursors for itemset in each for item in itemset}
    starts = path_starts(window.bitmaps, paths_of(precursors, row_of), time_bound)
    spells = _spells(outcomes.holds)
    counts = []
    for choice, occurrences, own_spells in zip(choices, starts, _spells(starts), strict=True):
        observed = occurrences & ahead(window.known[choice.successor.sensor], choice.lag)
        successes = unpack_bits(occurrences & ahead(outcomes.holds, choice.lag)).nonzero()[0]
        before, after = own_spells[successes], spells[successes + choice.lag]
        occasions = min(len(successes), 1) + np.count_nonzero((before[1:] > before[:-1]) & (after[1:] > after[:-1]))
        wait = delay(choice.precursor, time_bound)
        by_stratum = count((ahead(observed, -wait) if wait else observed) & outcomes.strata)
        baseline = (by_stratum * outcomes.rates[choice.lag - wait - 1]).sum() / max(by_stratum.sum(), 1)
        total = int(count(occurrences))
        counts.append(Counts(len(successes), total, total - int(count(observed)), float(baseline), int(occasions)))
    return counts


def _spells(bitmaps: Bitmap) -> NDArray[np.int32]:
    """The number of the latest spell at each position."""
    first = bitmaps.copy()
    for back in range(1, _BREAK_TICKS + 2):
        first &= ~ahead(bitmaps, -back)
    return np.cumsum(unpack_bits(first), axis=-1, dtype=np.int32)
