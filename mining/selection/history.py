"""A sensor's own recent history, which a rule has to add to.

It is a few yes-or-no terms: whether the sensor was in the successor's state some ticks back, and whether it was out of
its usual state. The older terms ask about any tick of a short spell.
"""

import numpy as np

from lagrules.mining.bits import Bitmap, ahead
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.models.settings import Settings

_SPELL_TICKS = 4
_LEAST_EVIDENCE = 14.0


def carry_ticks(settings: Settings) -> int:
    """For how long a forecast takes a silent sensor to be as it last was."""
    return min(2, settings.time_bound)


def own_signals(holds: Bitmap, unusual: Bitmap) -> Bitmap:
    """Those two signals, and then for each whether it held in the spell that ends at a tick."""
    ticks = np.array([holds, unusual])
    spells = ticks.copy()
    for back in range(1, _SPELL_TICKS):
        spells |= ahead(ticks, -back)
    return np.concatenate([ticks, spells])


def looks_back(settings: Settings) -> list[tuple[list[int], int]]:
    """The terms: which of the `own_signals`, and how many ticks back."""
    reach = settings.time_bound + settings.max_lag - carry_ticks(settings)
    ticks = [([0, 1], back) for back in (1, 2) if back < reach]
    return ticks + [([2, 3], back) for back in (3, 3 + _SPELL_TICKS) if back + _SPELL_TICKS <= reach]


def history_bitmaps(outcomes: Outcomes) -> Bitmap:
    """Where each term holds."""
    known = np.bitwise_or.reduce(outcomes.strata[:-1])
    own = own_signals(outcomes.holds, known & ~outcomes.strata[outcomes.usual])
    return np.vstack([own[:0], *(ahead(own[signals], -back) for signals, back in looks_back(outcomes.window.settings))])


def has_memory(outcomes: Outcomes) -> bool:
    """Whether the history says anything that the present state does not."""
    terms = history_bitmaps(outcomes)
    excess = outcomes.excess(outcomes.tally(np.vstack([terms, ~terms])))
    return bool((excess >= _LEAST_EVIDENCE * np.arange(1, len(excess) + 1)[:, None]).any())
