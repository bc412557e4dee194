"""The hour that local clocks pass twice: which pass a flow's times belong to.

Exporters write flows at about the time of their ends, so a flow takes the pass that is nearer to those before it.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lagrules.mining.flows.fields import Flows
from lagrules.mining.flows.sets import Ints

GUIDING_FLOWS = 9
"""The median end of so many flows guides the next, so that a few stragglers mislead no others."""


def unfolded(flows: Flows, sources: Ints, last_ends_ms: Mapping[int, Sequence[int]]) -> Flows:
    """`flows` with each time in its pass. `last_ends_ms` has the ends of the flows before them from each source."""
    if flows.later_ms is None:
        return flows
    later_start_ms, later_end_ms = flows.later_ms.T
    # A flow that would end before it starts has run through the change.
    earlier_end_ms = np.where(flows.end_ms < flows.start_ms, later_end_ms, flows.end_ms)
    end_ms = earlier_end_ms.copy()
    if (earlier_end_ms != later_end_ms).any():
        for source in np.unique(sources).tolist():
            own = sources == source
            end_ms[own] = _nearer(earlier_end_ms[own], later_end_ms[own], last_ends_ms.get(source, ()))
    # Of two starts that fit, the later makes the shorter flow, and few last an hour.
    starts_later = (end_ms == later_end_ms) & (later_start_ms <= end_ms)
    return replace(flows, start_ms=np.where(starts_later, later_start_ms, flows.start_ms), end_ms=end_ms, later_ms=None)


def last_ends(before_ms: Sequence[int], end_ms: Ints) -> list[int]:
    """What `unfolded` needs to know of a source once it has given these flows too."""
    return [*before_ms, *end_ms[-GUIDING_FLOWS:].tolist()][-GUIDING_FLOWS:]


def _nearer(earlier_ms: Ints, later_ms: Ints, before_ms: Sequence[int]) -> list[int]:
    """
    >>> ends = np.array([50, 59, 1, 58, 20])
    >>> _nearer(ends, ends + 60, [])
    [50, 59, 61, 58, 80]
    """
    guides, chosen = deque(before_ms, GUIDING_FLOWS), []
    for earlier, later in zip(earlier_ms.tolist(), later_ms.tolist(), strict=True):
        is_later = earlier != later and guides and sorted(guides)[len(guides) // 2] > (earlier + later) / 2
        chosen.append(later if is_later else earlier)
        guides.append(chosen[-1])
    return chosen
