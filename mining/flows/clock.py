"""What time it is on a stream of flows, whose exporters' clocks need not agree.

The clock is where most exporters are. Records do not always name their exporter, so it is also never further on than
the recent flows bear out: a few flows far ahead of the rest wait for them, and move nothing.
"""

from dataclasses import dataclass, field
from statistics import median_low
from typing import NamedTuple

import numpy as np
import polars as pl

from lagrules.mining.flows.folds import last_ends
from lagrules.mining.flows.intervals import FOREVER
from lagrules.mining.flows.sets import Ints
from lagrules.models.spans import HOUR_MS, MINUTE_MS

RECENT_FLOWS = 1000
MAX_EXPORTERS = 1000
"""So many have a say: those heard from last."""
PATIENCE_MS = 2 * MINUTE_MS
"""How long closing waits for an exporter that has fallen silent while others go on."""


class Exporter(NamedTuple):
    newest_ms: int
    heard_ms: int
    """By the wall clock."""


@dataclass
class Clock:
    exporters: dict[str, Exporter] = field(default_factory=dict)
    """In the order in which they were last heard. Flows that name no exporter share the empty name."""
    partitions: dict[int, int] = field(default_factory=dict)
    """The newest end in each partition of the topic."""
    recent_ms: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The ends of the last flows to arrive."""
    heard_ms: int = 0
    last_ends_ms: dict[int, list[int]] = field(default_factory=dict)
    """Of the last few flows in each partition."""

    def hear(self, end_ms: Ints, exporters: pl.Series | None, partitions: Ints, now_ms: int) -> None:
        self.heard_ms = max(self.heard_ms, now_ms)
        self.recent_ms = np.concatenate([self.recent_ms, end_ms])[-RECENT_FLOWS:]
        for partition in np.unique(partitions).tolist():
            own = end_ms[partitions == partition]
            self.partitions[partition] = int(own.max(initial=self.partitions.get(partition, -FOREVER)))
            self.last_ends_ms[partition] = last_ends(self.last_ends_ms.get(partition, ()), own)
        for name, newest_ms in _newest_of_each(exporters, end_ms):
            before = self.exporters.pop(name, Exporter(newest_ms, now_ms))
            self.exporters[name] = Exporter(max(newest_ms, before.newest_ms), self.heard_ms)
        for name in list(self.exporters)[:-MAX_EXPORTERS]:
            del self.exporters[name]

    def closing_ms(self, lateness_ms: int) -> int:
        """The time that decides when to publish. Being early costs only a revision, so the last flow is believed."""
        if not len(self.recent_ms):
            return -FOREVER
        believed_ms = max(self._borne_out_ms(lateness_ms), int(self.recent_ms[-1]))
        return min(self._of_most_exporters(PATIENCE_MS), believed_ms)

    def time_ms(self, lateness_ms: int) -> int:
        """The time from which lateness counts. An exporter that is away for no longer than that keeps its say."""
        if not len(self.recent_ms):
            return -FOREVER
        return min(self._of_most_exporters(PATIENCE_MS + lateness_ms), self._borne_out_ms(lateness_ms))

    def _of_most_exporters(self, heard_within_ms: int) -> int:
        since_ms = self.heard_ms - heard_within_ms
        return median_low(each.newest_ms for each in self.exporters.values() if each.heard_ms >= since_ms)

    def _borne_out_ms(self, lateness_ms: int) -> int:
        """The newest of the recent ends that no long gap parts from the oldest quarter of them."""
        ends = np.sort(self.recent_ms)[len(self.recent_ms) // 4 :]
        gaps = np.flatnonzero(np.diff(ends) > max(lateness_ms, HOUR_MS))
        return int(ends[gaps[0] if len(gaps) else -1])


def _newest_of_each(exporters: pl.Series | None, end_ms: Ints) -> list[tuple[str, int]]:
    if exporters is None:
        return [("", int(end_ms.max()))]
    ends = pl.DataFrame({"exporter": exporters.fill_null(""), "end": end_ms})
    return ends.group_by("exporter", maintain_order=True).max().tail(MAX_EXPORTERS).rows()
