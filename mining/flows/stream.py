"""Intervals on an endless stream of flows: when they close, when they open again, and which flows come too late.

Closing only decides when to publish. A late flow opens its interval again, until that is `lateness` behind the clock
and so final. Nothing here reads the wall clock, so results depend only on the calls made. A flow is counted whole or
not at all, so the intervals end as those of a file of the accepted flows.
"""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lagrules.mining.flows.archive import Archive, Packed, to_parquet
from lagrules.mining.flows.clock import Clock, Exporter
from lagrules.mining.flows.fields import Flows
from lagrules.mining.flows.folds import unfolded
from lagrules.mining.flows.intervals import (
    AT,
    COUNT,
    FOREVER,
    MAX_WINDOWS_A_FLOW,
    Interval,
    Tally,
    extents,
    too_long,
    union,
)
from lagrules.mining.flows.sets import Ints
from lagrules.models.flows import FlowSection
from lagrules.models.packing import pack, unpack
from lagrules.models.rejections import Reason, Rejection

PATIENT_ROWS = 300_000
"""In a backlog, how many distinct itemsets wait for partitions that have not yet been heard from."""
MAX_OPEN_ROWS = 2_000_000
"""And how many wait for the slowest partition or exporter, which may be one that has nothing more to say."""
CORRECTION_PAUSE_MS = 10_000
"""An exporter that lags corrects an interval with every flow, so corrections go out no more often than this."""


class Closing(NamedTuple):
    intervals: Iterator[Interval]
    """In order of time. Each replaces those closed before that lie within it."""
    final_ms: int
    """The last millisecond of the latest interval that can no longer change."""
    clock_ms: int
    first_end_ms: int
    dated: bool


class _Head(NamedTuple):
    """All the stored state but the rows."""

    clock: tuple[Any, ...]
    first: Ints
    last: Ints
    first_end_ms: int
    dated: bool
    final_ms: int
    reopened_ms: Ints
    corrected_ms: int
    utc_days: bool


class FlowStream:
    def __init__(self, section: FlowSection) -> None:
        self._section = section
        self._tally, self._archive, self._clock = Tally(section), Archive(), Clock()
        self._final_ms = -FOREVER
        self._reopened_ms: Ints = np.empty(0, np.int64)
        self._corrected_ms = -FOREVER
        self._utc_days = False
        self._parts: dict[str, tuple[object, bytes]] = {}

    def accept(self, flows: Flows, exporters: pl.Series | None, partitions: Ints, now_ms: int) -> list[Rejection]:
        """Count or reject each of `flows`, which came at `now_ms` by the wall clock."""
        flows = unfolded(flows, partitions, self._clock.last_ends_ms)
        first, last = extents(flows, self._section)
        late = f"its interval is final: it is over lateness ({self._section.lateness or '1h'}) behind the other flows"
        faults = (
            (np.flatnonzero(flows.end_ms < flows.start_ms), Reason.INVALID, "it ends before it starts"),
            (too_long(first, last, self._section), Reason.INVALID, f"it spans over {MAX_WINDOWS_A_FLOW:,} windows"),
            (np.flatnonzero(first <= self._final_ms), Reason.LATE, late),
        )
        rejections = {
            row: Rejection(row, reason, why) for rows, reason, why in reversed(faults) for row in rows.tolist()
        }
        if rejections:
            sound = np.delete(np.arange(len(flows)), list(rejections))
            flows, partitions, first, last = flows[sound], partitions[sound], first[sound], last[sound]
            exporters = None if exporters is None else exporters[sound]
        if len(flows):
            for counted in self._archive.take_touched(*union(first, last)):
                self._tally.reopen(counted)
                self._reopened_ms = np.r_[self._reopened_ms, counted.first]
            self._tally.add(flows)
            self._clock.hear(flows.end_ms, exporters, partitions, now_ms)
        return sorted(rejections.values())

    def close(self, drained_ms: int | None, everything: bool = False) -> Closing | None:
        """The intervals that are due. `drained_ms` is when the topic was seen read to its end, or None in a backlog."""
        section, tally, clock = self._section, self._tally, self._clock
        if not len(tally.first):
            return None
        now_ms = max(clock.heard_ms, drained_ms or 0)
        everything |= drained_ms is not None and drained_ms - clock.heard_ms >= section.idle_timeout_ms
        read_ms = FOREVER if drained_ms is not None else self._read_ms()
        clock_ms = clock.closing_ms(section.lateness_ms)
        before_ms = FOREVER if everything else min(clock_ms, read_ms) - section.grace_ms
        if len(tally) > MAX_OPEN_ROWS:
            oldest_ms = int(tally.last[len(tally.last) // 4]) + 1
            before_ms = max(before_ms, min(oldest_ms, max(clock.partitions.values()) - section.grace_ms))
        due = int(tally.last.searchsorted(before_ms))
        reopened = np.unique(tally.last.searchsorted(self._reopened_ms))
        corrections = int((reopened < due).sum())
        if not due or (corrections == due and now_ms - self._corrected_ms < CORRECTION_PAUSE_MS and not everything):
            return None
        counted = tally.take(before_ms)
        self._reopened_ms = self._reopened_ms[self._reopened_ms > counted.last[-1]]
        if corrections:
            self._corrected_ms = now_ms

        # However many exporters are fast, no interval becomes final sooner than by the worker's own clock.
        latest_ms = now_ms if tally.dated else FOREVER
        settled_ms = (
            min(clock.time_ms(section.lateness_ms), read_ms, latest_ms) - section.lateness_ms - section.grace_ms
        )
        # An interval's rules depend on the one before it, so none is final while an earlier one is open.
        settled_ms = int(tally.first.min(initial=max(settled_ms, self._archive.crowded_ms())))
        just_closed_ms = int(counted.last[counted.last < settled_ms].max(initial=-FOREVER))
        self._final_ms = max(self._final_ms, self._archive.last_before(settled_ms), just_closed_ms)
        self._archive.forget(self._final_ms)
        self._archive.add(counted.only(counted.last > self._final_ms))
        return Closing(tally.intervals(counted), self._final_ms, clock_ms, tally.first_end_ms, tally.dated)

    def dump(self) -> dict[str, bytes]:
        """The state as named parts. A part that did not change is the same object."""
        tally, clock = self._tally, self._clock
        live: list[pl.DataFrame | Packed] = [*tally.chunks, *self._archive.parts]
        ids = set(map(id, live))
        self._parts = {name: part for name, part in self._parts.items() if id(part[0]) in ids}
        packed = {id(rows) for rows, _ in self._parts.values()}
        for rows in (rows for rows in live if id(rows) not in packed):
            kind = "closed" if isinstance(rows, Packed) else "chunk"
            name = next(name for number in count() if (name := f"{kind}{number}") not in self._parts)
            self._parts[name] = rows, pack(rows) if isinstance(rows, Packed) else to_parquet(rows)
        head = _Head(
            (clock.exporters, clock.partitions, clock.recent_ms, clock.heard_ms, clock.last_ends_ms),
            *(tally.first, tally.last, tally.first_end_ms, tally.dated),
            *(self._final_ms, self._reopened_ms, self._corrected_ms, self._utc_days),
        )
        return {"head": pack(head), **{name: part for name, (_, part) in self._parts.items()}}

    def load(self, parts: Mapping[str, bytes], format: int) -> None:
        head = _head_of_format_1(unpack(parts["head"])) if format == 1 else _Head(*unpack(parts["head"]))
        self._utc_days = head.utc_days
        if head.utc_days:
            self._section = self._section.model_copy(update={"timezone": "UTC"})
        exporters, *others = head.clock
        self._clock = Clock({name: Exporter(*times) for name, times in exporters.items()}, *others)
        self._final_ms, self._reopened_ms, self._corrected_ms = head.final_ms, head.reopened_ms, head.corrected_ms
        self._tally = tally = Tally(self._section)
        tally.first, tally.last, tally.first_end_ms, tally.dated = head.first, head.last, head.first_end_ms, head.dated
        for name, part in parts.items():
            if name.startswith("chunk"):
                tally.chunks.append(_chunk_of_format_1(part) if format == 1 else pl.read_parquet(part))
                if format > 1:
                    self._parts[name] = tally.chunks[-1], part
            elif name.startswith("closed"):
                self._archive.parts.append(Packed(*unpack(part)))
                self._parts[name] = self._archive.parts[-1], part
        tally.chunks.sort(key=len, reverse=True)

    def _read_ms(self) -> int:
        """In a backlog one partition may be read far ahead of another, so time moves with the slowest."""
        return min(self._clock.partitions.values()) if len(self._tally) > PATIENT_ROWS else -FOREVER


def _head_of_format_1(head: Mapping[str, Any]) -> _Head:
    """Format 1 kept nothing of a closed interval, so those are final. Its days were UTC's, and they stay so."""
    partitions, closed_ms, heard_ms, first_end_ms = head["times"]
    first, last, dated = head["intervals"]
    newest_ms = sorted(partitions.values())[-1:]
    exporters = {"": (newest_ms[0], heard_ms)} if partitions else {}
    clock = exporters, partitions, np.array(newest_ms, np.int64), heard_ms
    return _Head(clock, first, last, first_end_ms, dated, closed_ms, first[:0], -FOREVER, utc_days=True)


def _chunk_of_format_1(packed: bytes) -> pl.DataFrame:
    columns = unpack(packed).items()
    return pl.DataFrame(
        [pl.Series(name, cells, pl.Int64 if name in (AT, COUNT) else pl.String) for name, cells in columns]
    )
