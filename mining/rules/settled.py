"""What keeps a selection short and steady, whichever kind of rule it has."""

from hashlib import blake2b

import numpy as np

from lagrules.models.events import Events
from lagrules.models.packing import pack
from lagrules.models.settings import Settings

# About what a person will scroll through, yet enough for each sensor of a wide group to have a leader or two.
_DEFAULT_TOP, _DEFAULT_TOP_A_SENSOR = 300, 2
# More panes leave fewer ticks out of the choice, but the rules are then chosen again, and change, more often.
_LEAST_PANES = 48


def most_rules(sensors: int, settings: Settings) -> int:
    return settings.top or max(_DEFAULT_TOP, _DEFAULT_TOP_A_SENSOR * sensors)


def settled_part(events: Events, window: int | None = None) -> Events:
    """The window's whole panes. Panes start at the epoch, and last a power of two of ticks.

    Rules are chosen on this part, which moves only now and then, and counted on the whole window. So the set seldom
    changes from one tick to the next, and most refreshes only count, although the result is a pure function of the
    window. Given the `window`'s ticks, the part may begin a pane later, so that its two ends move together.
    """
    if not len(events):
        return events
    pane = 1 << max((len(events) // _LEAST_PANES).bit_length() - 1, 0)
    first, end = int(events.ticks[0]), int(events.ticks[-1]) + 1
    first_pane, end_pane = (first + pane - 1) // pane, end // pane
    if window and pane > 1:
        first_pane = max(first_pane, end_pane - max(window // pane - 1, 1))
    return events.between(first_pane * pane, end_pane * pane - 1)


def fingerprint(events: Events) -> bytes:
    """It tells whether some events have the same states as others, which need not be kept for that."""
    # States come in long runs, so their changes are far quicker to digest.
    codes = events.codes.T
    changes = codes[:, 1:] != codes[:, :-1]
    sensor, event = np.divmod(np.flatnonzero(changes), max(len(events) - 1, 1))
    gaps = np.flatnonzero(np.diff(events.ticks) > 1)
    ticks = len(events), events.ticks[:1], gaps, events.ticks[gaps + 1]
    states = codes[:, :1], np.packbits(changes), codes[sensor, event + 1]
    return blake2b(pack((events.sensors, events.states, *ticks, *states))).digest()
