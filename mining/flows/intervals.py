"""MTAR_Sub's mining intervals, and the distinct itemsets in each.

A window is treated as an interval from its first millisecond to its last, so one union serves windows and merged
intervals alike. Flows may come in any order: a row of the tally carries a time within its interval rather than the
interval's name, so it need not be touched when intervals grow together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.flows.baskets import to_baskets
from lagrules.mining.flows.fields import Flows
from lagrules.mining.flows.sets import Baskets, Ints
from lagrules.models.errors import LimitError
from lagrules.models.flows import FlowOptions
from lagrules.models.grid import Grid
from lagrules.models.spans import Span

MAX_WINDOWS_A_FLOW = 100_000
MAX_ROWS = 100_000_000
FOREVER = 2**62
AT, COUNT, BYTES = "\0at", "\0count", "\0bytes"
"""Columns of the tally, named as no field is. It has the last only where flows tell their size."""

_PORTION_ROWS = 500_000
_NEARLY_ALL = 0.8


class Place(NamedTuple):
    """What each of an interval's rules says of it."""

    start_ms: int
    end_ms: int
    """Part of a merged interval, but not of a window."""
    flows: int
    partial: bool


class Interval(NamedTuple):
    place: Place
    baskets: Baskets


class Counted(NamedTuple):
    """Disjoint intervals in order of time, each from its first millisecond to its last, and their rows of the tally."""

    first: Ints
    last: Ints
    rows: pl.DataFrame

    def only(self, wanted: NDArray[np.bool_]) -> "Counted":
        if wanted.all():
            return self
        rows = self.rows.filter(wanted[self.last.searchsorted(self.rows[AT].to_numpy())])
        return Counted(self.first[wanted], self.last[wanted], rows)

    def joined(self, other: "Counted") -> "Counted":
        first, last = np.sort(np.r_[self.first, other.first]), np.sort(np.r_[self.last, other.last])
        return Counted(first, last, pl.concat([self.rows, other.rows], how="diagonal"))


def extents(flows: Flows, options: FlowOptions) -> tuple[Ints, Ints]:
    """The first and last millisecond of the stretch of time in which each flow counts."""
    if options.window:
        grid = _grid(options.window, flows, options)
        last = grid.tick_of(flows.end_ms)
        first = grid.tick_of(flows.start_ms) if options.assign == "overlap" else last
        return grid.start_ms(first), grid.start_ms(last + 1) - 1
    if options.max_span:
        grid = _grid(options.max_span, flows, options)
        return np.maximum(flows.start_ms, grid.start_ms(grid.tick_of(flows.end_ms))), flows.end_ms
    return flows.start_ms, flows.end_ms


def _grid(length: Span, flows: Flows, options: FlowOptions) -> Grid:
    """Whole days are local ones, unless times are plain numbers."""
    return Grid(length, options.timezone if flows.dated else "UTC")


def too_long(first: Ints, last: Ints, options: FlowOptions) -> Ints:
    """Which of these extents have more windows than a flow may count in."""
    return np.flatnonzero(last - first >= (options.window.ms * MAX_WINDOWS_A_FLOW if options.window else FOREVER))


def union(first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """Merge the closed intervals that share a point, into disjoint ones in order of time.

    >>> union(np.array([70, 30, 30, 80]), np.array([80, 50, 60, 100]))
    (array([30, 70]), array([ 60, 100]))
    """
    first, last = np.sort(first), np.sort(last)
    gaps = first[1:] > last[:-1]
    return first[np.r_[True, gaps][: len(first)]], last[np.r_[gaps, True][: len(last)]]


class Tally:
    """How often each itemset was seen in each interval, in one row or a few. `chunks` are replaced, never changed."""

    def __init__(self, options: FlowOptions, from_ms: int = -FOREVER, to_ms: int = FOREVER) -> None:
        self._options, self._from_ms, self._to_ms = options, from_ms, to_ms
        self.first = self.last = np.empty(0, np.int64)
        self.chunks: list[pl.DataFrame] = []
        self.first_end_ms = FOREVER
        self.dated = False

    def __len__(self) -> int:
        return sum(map(len, self.chunks))

    def add(self, flows: Flows) -> int:
        """Count the flows that lie in the user's interval, and give how many they are."""
        self.first_end_ms = min(self.first_end_ms, int(flows.end_ms.min(initial=FOREVER)))
        self.dated |= flows.dated
        flows = self._clipped(flows)
        for first, last, values in self._pieces(flows):
            self.first, self.last = union(np.concatenate([self.first, first]), np.concatenate([self.last, last]))
            self.chunks.append(
                self._grouped([values.with_columns(pl.Series(AT, first), pl.lit(1, pl.Int64).alias(COUNT))])
            )
            # Merging a chunk only when later ones far outweigh it keeps both their number and the work logarithmic.
            sizes = np.array([len(chunk) for chunk in self.chunks])
            if len(outweighed := np.flatnonzero(sizes.sum() - sizes.cumsum() >= 3 * sizes)):
                self.chunks[outweighed[0] :] = [self._grouped(self.chunks[outweighed[0] :])]
            if len(self) > MAX_ROWS:
                raise LimitError(
                    f"the intervals hold over {MAX_ROWS:,} distinct itemsets; choose fewer items or a longer window, "
                    "or roll addresses up with ipv4_prefix"
                )
        return len(flows)

    def reopen(self, counted: Counted) -> None:
        """Put back what `take` gave."""
        self.first, self.last = union(np.r_[self.first, counted.first], np.r_[self.last, counted.last])
        self.chunks.append(counted.rows)

    def take(self, before_ms: int = FOREVER) -> Counted:
        """Take out the intervals that are over by `before_ms`."""
        closing = int(self.last.searchsorted(before_ms))
        first, last, closed, chunks = self.first[:closing], self.last[:closing], [], []
        for chunk in self.chunks:
            over = chunk[AT] <= int(last.max(initial=-FOREVER))
            closed.append(chunk.filter(over))
            chunks.append(chunk.filter(~over) if over.any() else chunk)
        self.first, self.last, self.chunks = self.first[closing:], self.last[closing:], list(filter(len, chunks))
        return Counted(first, last, pl.concat(closed, how="diagonal") if closed else pl.DataFrame())

    def intervals(self, counted: Counted) -> Iterator[Interval]:
        """What `take` gave, ready to be mined. The work is done as they are read, whatever has been added by then."""
        return self._intervals(*counted, self.first_end_ms) if len(counted.first) else iter(())

    def _clipped(self, flows: Flows) -> Flows:
        """The paper's filter. Windows are half-open, and by default look only at a flow's end."""
        if (self._from_ms, self._to_ms) == (-FOREVER, FOREVER):
            return flows
        window = self._options.window
        low, high = self._from_ms, self._to_ms - bool(window)
        start = flows.end_ms if window and self._options.assign == "end" else flows.start_ms
        flows = flows[(flows.end_ms >= low) & (start <= high)]
        return replace(flows, start_ms=flows.start_ms.clip(low, high), end_ms=flows.end_ms.clip(low, high))

    def _pieces(self, flows: Flows) -> Iterator[tuple[Ints, Ints, pl.DataFrame]]:
        """A row for each flow and interval that it counts in, a bounded number at a time."""
        if not len(flows):
            return
        first, last = extents(flows, self._options)
        values = flows.values if flows.bytes is None else flows.values.with_columns(pl.Series(BYTES, flows.bytes))
        if not (self._options.window and self._options.assign == "overlap"):
            yield first, last, values
            return
        grid = _grid(self._options.window, flows, self._options)
        last_ticks = grid.tick_of(last)
        ends = (last_ticks + 1 - grid.tick_of(first)).cumsum()
        for at in range(0, int(ends[-1]), _PORTION_ROWS):
            places = np.arange(at, min(at + _PORTION_ROWS, ends[-1]))
            rows = ends.searchsorted(places, "right")
            ticks = last_ticks[rows] + 1 - (ends[rows] - places)
            yield grid.start_ms(ticks), grid.start_ms(ticks + 1) - 1, values[rows]

    def _grouped(self, chunks: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """One chunk, with equal rows as one unless an estimate finds too few of them to be worth the work."""
        frame = pl.concat(chunks, how="diagonal")
        frame = frame.with_columns(pl.Series(AT, self.first[self.last.searchsorted(frame[AT].to_numpy())]))
        hashes = frame.select(pl.exclude(COUNT, BYTES).to_physical()).hash_rows()
        if cast(int, hashes.approx_n_unique()) > _NEARLY_ALL * len(frame):
            return frame
        return frame.lazy().group_by(pl.exclude(COUNT, BYTES)).sum().collect(engine="streaming")

    def _intervals(self, first: Ints, last: Ints, rows: pl.DataFrame, first_end_ms: int) -> Iterator[Interval]:
        rows = rows.sort(AT) if len(first) > 1 else rows
        bounds = [0, *rows[AT].to_numpy().searchsorted(first[1:]).tolist(), len(rows)]
        window, overlap = self._options.window, self._options.assign == "overlap"
        base = stop = 0
        for index, (low, high) in enumerate(pairwise(bounds)):
            if high > stop:
                # Numbering items has a fixed cost, so small intervals share it.
                base, stop = low, min(max(high, low + _PORTION_ROWS // 10), len(rows))
                portion = rows.slice(base, stop - base)
                baskets = to_baskets(portion.drop(AT, COUNT, BYTES, strict=False), portion[COUNT].to_numpy())
                sizes = portion[BYTES].fill_null(0).to_numpy(writable=True) if BYTES in portion.columns else None
            start, end = max(int(first[index]), self._from_ms), min(int(last[index]) + bool(window), self._to_ms)
            own = baskets._replace(
                records=baskets.records.part(low - base, high - base),
                bytes=None if sizes is None else sizes[low - base : high - base],
            )
            yield Interval(Place(start, end, int(own.records.counts.sum()), overlap and start < first_end_ms), own)
