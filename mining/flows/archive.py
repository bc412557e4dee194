"""The flows of closed intervals, kept compressed for as long as a late flow may still join them."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from lagrules.mining.flows.intervals import FOREVER, Counted
from lagrules.mining.flows.sets import Ints

MAX_BYTES = 256 << 20
_SMALL_BYTES = 64 << 10


def to_parquet(rows: pl.DataFrame) -> bytes:
    file = io.BytesIO()
    rows.write_parquet(file, compression_level=1, statistics=False)
    return file.getvalue()


class Packed(NamedTuple):
    """A `Counted` with its rows as Parquet."""

    first: Ints
    last: Ints
    rows: bytes

    @classmethod
    def of(cls, counted: Counted) -> "Packed":
        return cls(counted.first, counted.last, to_parquet(counted.rows))

    def unpacked(self) -> Counted:
        return Counted(self.first, self.last, pl.read_parquet(self.rows))


class Archive:
    """No two of its intervals overlap. `parts` are replaced, never changed."""

    def __init__(self) -> None:
        self.parts: list[Packed] = []

    def add(self, counted: Counted) -> None:
        if not len(counted.first):
            return
        if self.parts and len(self.parts[-1].rows) < _SMALL_BYTES:
            counted = self.parts.pop().unpacked().joined(counted)
        self.parts.append(Packed.of(counted))

    def take_touched(self, first: Ints, last: Ints) -> Iterator[Counted]:
        """Take out the intervals that share a point with any of these, which are disjoint and in order."""
        parts, self.parts = self.parts, []
        for part in parts:
            touched = first.searchsorted(part.last, "right") > last.searchsorted(part.first)
            if touched.any():
                counted = part.unpacked()
                yield counted.only(touched)
                self.add(counted.only(~touched))
            else:
                self.parts.append(part)

    def forget(self, final_ms: int) -> None:
        """Let go of the intervals up to `final_ms`. A part is written again only once it is mostly those."""
        parts, self.parts = self.parts, []
        for part in parts:
            live = part.last > final_ms
            if 2 * live.sum() > len(live):
                self.parts.append(part)
            elif live.any():
                self.add(part.unpacked().only(live))

    def last_before(self, before_ms: int) -> int:
        """The last millisecond of the latest interval that is over by then."""
        return max(
            (int(part.last[part.last < before_ms].max(initial=-FOREVER)) for part in self.parts), default=-FOREVER
        )

    def crowded_ms(self) -> int:
        """The time before which intervals must go to keep it within `MAX_BYTES`."""
        newest_first = sorted(self.parts, key=lambda part: -part.last[-1])
        over = np.cumsum([len(part.rows) for part in newest_first]) > MAX_BYTES
        return int(newest_first[over.argmax()].last[-1]) + 1 if over.any() else -FOREVER
