"""The exact counts of rules in a window, and the figures that are published beside them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import ahead, count, kernel, unpack_bits
from lagrules.mining.occurrences import path_starts
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.mining.selection.stepwise import Choice
from lagrules.mining.selection.window import Window, delay, paths_of
from lagrules.models.rules import Item

LEAST_OCCASIONS = 3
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


def can_succeed(window: Window, successors: Sequence[Item]) -> NDArray[np.bool_]:
    """Which items hold often enough, and in enough spells, to be the successor of any rule."""
    holds = window.bitmaps_of(successors)
    firsts = holds.copy()
    for back in range(1, _BREAK_TICKS + 2):
        firsts &= ~ahead(holds, -back)
    return np.asarray((count(holds) >= window.least_support) & (count(firsts) >= LEAST_OCCASIONS))


def count_rules(outcomes: Outcomes, choices: Sequence[Choice]) -> list[Counts]:
    """Count rules whose successor is that of `outcomes`."""
    window, time_bound = outcomes.window, outcomes.window.settings.time_bound
    precursors = [choice.precursor for choice in choices]
    # An item that the window lacks is its last, empty row.
    empty = len(window.items)
    row_of = {item: window.row_of.get(item, empty) for each in precursors for itemset in each for item in itemset}
    starts = path_starts(window.bitmaps, paths_of(precursors, row_of), time_bound)
    own = unpack_bits(np.vstack([window.known[outcomes.successor.sensor], outcomes.holds, outcomes.strata]))
    counts = []
    for choice, occurs in zip(choices, unpack_bits(starts), strict=True):
        wait = delay(choice.precursor, time_bound)
        rates = outcomes.rates[choice.lag - wait - 1]
        counts.append(Counts(*_count(occurs, own[0], own[1], own[2:], rates, choice.lag, wait)))
    return counts


@kernel
def _count(
    occurs: NDArray[np.bool_],
    known: NDArray[np.bool_],
    holds: NDArray[np.bool_],
    strata: NDArray[np.bool_],
    rates: NDArray[np.float64],
    lag: int,
    wait: int,
) -> tuple[int, int, int, float, int]:
    support, occurrences, observed, expected, occasions = 0, 0, 0, 0.0, 0
    # The ticks since each side last held, and whether it has had a break since the last success.
    since_precursor, since_successor, precursor_broke, successor_broke = 0, 0, True, True
    for t in range(len(occurs)):
        due = t + lag < len(occurs)
        since_precursor = 0 if occurs[t] else since_precursor + 1
        since_successor = 0 if due and holds[t + lag] else since_successor + 1
        precursor_broke |= since_precursor > _BREAK_TICKS
        successor_broke |= since_successor > _BREAK_TICKS
        occurrences += 1 if occurs[t] else 0
        if occurs[t] and due and known[t + lag]:
            observed += 1
            stratum = 0
            while stratum < len(rates) - 1 and not strata[stratum, t + wait]:
                stratum += 1
            expected += rates[stratum]
            if holds[t + lag]:
                support += 1
                occasions += 1 if precursor_broke and successor_broke else 0
                precursor_broke, successor_broke = False, False
    return support, occurrences, occurrences - observed, expected / max(observed, 1), occasions
