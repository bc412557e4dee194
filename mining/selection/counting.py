"""The exact counts of rules in a window, and the figures that are published beside them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, ahead, count, count_both, kernel, popcount, word_at
from lagrules.mining.selection.outcomes import own_bitmaps
from lagrules.mining.selection.precursors import Precursors, delay
from lagrules.mining.selection.stepwise import Choice
from lagrules.mining.selection.strata import Strata
from lagrules.mining.selection.window import Window

LEAST_OCCASIONS = 3
# A spell outlasts a break of this many ticks, since a jam flickers.
_BREAK_TICKS = 2


class Counts(NamedTuple):
    """By rule."""

    support: NDArray[np.int64]
    precursor_support: NDArray[np.int64]
    observed: NDArray[np.int64]
    """Occurrences of the precursor whose outcome is due and had a reading."""
    occasions: NDArray[np.int64]
    """The successes, counting as one those that share a spell of the precursor or of the successor."""
    expected: NDArray[np.float64]
    """The successes that the successor's own state leads one to expect."""

    @classmethod
    def zeros(cls, rules: int) -> Self:
        return cls._make([*np.zeros((4, rules), np.int64), np.zeros(rules)])


class Counter:
    """Counts a fixed list of rules in any window that `strata` suit."""

    def __init__(self, choices: Sequence[Choice], strata: Strata, window: Window) -> None:
        self.strata = strata
        place_of = {successor: s for s, successor in enumerate(strata.successors)}
        time_bound = window.settings.time_bound
        rules = [(place_of[each.successor], each.lag, delay(each.precursor, time_bound)) for each in choices]
        self._rules = np.array(rules, np.int64).reshape(-1, 3)
        self._precursors = Precursors([each.precursor for each in choices], window.events.sensors, window.settings)

    def counts(self, window: Window) -> Counts:
        own, starts = own_bitmaps(window, self.strata), self._precursors.starts(window.timeline, window.events.ticks)
        counts = Counts.zeros(len(starts))
        _count(self._rules, starts, window.known[self.strata.columns], own.holds, own.strata, counts)
        return counts


def can_succeed(holds: Bitmap, least_support: int) -> NDArray[np.bool_]:
    """Which items hold often enough, and in enough spells, to be the successor of any rule."""
    firsts = holds.copy()
    for back in range(1, _BREAK_TICKS + 2):
        firsts &= ~ahead(holds, -back)
    return np.asarray((count(holds) >= least_support) & (count(firsts) >= LEAST_OCCASIONS))


@kernel
def _count(
    rules: NDArray[np.int64], starts: Bitmap, known: Bitmap, holds: Bitmap, strata: Bitmap, counts: Counts
) -> None:
    # All three are placed at the tick at which the precursor is complete, as the strata are.
    occurs, seen, held, judged = np.zeros((4, starts.shape[1]), np.uint64)
    for r in range(len(rules)):
        s, lag, wait = rules[r, 0], rules[r, 1], rules[r, 2]
        for w in range(len(occurs)):
            occurs[w] = word_at(starts[r], 64 * w - wait)
            seen[w], held[w] = word_at(known[s], 64 * w + lag - wait), word_at(holds[s], 64 * w + lag - wait)
            judged[w] = occurs[w] & seen[w]
        counts.support[r], counts.precursor_support[r] = count_both(occurs, held), count_both(occurs, occurs)
        counts.observed[r] = rest = count_both(occurs, seen)
        counts.occasions[r] = _occasions(occurs, held)
        for k in range(strata.shape[1]):
            # The last stratum also stands for the ticks with no reading at all.
            within = count_both(judged, strata[s, k]) if k + 1 < strata.shape[1] else rest
            if within:
                counts.expected[r] += within * (count_both(held, strata[s, k]) / max(count_both(seen, strata[s, k]), 1))
                rest -= within


@kernel
def _occasions(occurs: Bitmap, held: Bitmap) -> int:
    """The successes before which both sides have had a break since the last success."""
    occasions, precursor_broke, successor_broke = 0, np.uint64(1), np.uint64(1)
    for w in range(len(occurs)):
        successes = occurs[w] & held[w]
        first, precursor_broke = _after_a_break(occurs, w, successes, precursor_broke)
        second, successor_broke = _after_a_break(held, w, successes, successor_broke)
        occasions += popcount(first & second)
    return occasions


@kernel
def _after_a_break(side: Bitmap, w: int, successes: np.uint64, broke: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The successes of word `w` that are the first after a break, and whether one is still awaited.

    Adding a break to the ticks without a success sends a carry along them, which stops at the next success.
    """
    lately = side[w]
    for back in range(1, _BREAK_TICKS + 1):
        lately |= word_at(side, 64 * w - back)
    others, breaks = ~successes, ~lately
    total = np.add(np.add(others, breaks), broke)
    return total & successes, (breaks | (others & ~total)) >> np.uint64(63)
