"""The records of `<prefix>.readings`: decoded input, packed, keyed by job."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.agents.state.formats import FORMAT, pack_versioned, unpack_versioned
from lagrules.models.rejections import Reason, Rejection


class Bookmark(NamedTuple):
    """The last record that a job has read in a partition, by which it knows the log again."""

    offset: int = -1
    time_ms: int = -1
    rewinds: int = 0
    """How often the job has found the log cut short."""
    rewound_to: int = 0


class Skipped(NamedTuple):
    """Records on the job's topics that no job took."""

    records: int = 0
    misnamed: int = 0
    """Those that seem meant for one of the job's sensors."""
    example: str = ""


class OffsetRange(NamedTuple):
    """Offsets of a producer's partition. A job's ranges follow each other without gaps, but may repeat."""

    topic: str
    topic_id: str
    partition: int
    partitions: int
    """How many the topic has; 0 while it does not exist."""
    start: int
    end: int
    rows: int
    """How many of the batch's rows came from this range."""
    drained_ms: int | None = None
    """When the partition was seen to hold nothing past `end`; None while it has a backlog."""
    expired: tuple[int, int] = (0, 0)
    """The range of offsets, if any, that Kafka deleted before they could be read."""
    compacted: int = 0
    """How many of the offsets compaction took."""
    bookmark: tuple[int, int, int, int] = Bookmark()
    """A `Bookmark`, which is a plain tuple once it has been stored."""
    waiting: str | None = None
    """Why the records after `end` cannot be read yet."""


@dataclass(frozen=True)
class Batch:
    generation: int
    layout: str
    now_ms: int
    slices: Sequence[OffsetRange]
    offsets: NDArray[np.int64]
    payload: Any
    rejections: Sequence[Rejection]
    originals: bytes
    """The packed keys and values. Only a rejection unpacks them."""
    hold: bool = False
    """A seed or a rebuild has not yet read all its input, so nothing should close."""
    final: bool = False
    """The end of a seed: close everything."""
    skipped: Skipped = field(default_factory=Skipped)
    entries: NDArray[np.int32] | None = None
    """As in `Records`. A large record's entries go on in the next batch, so a range may have rows of its `end`."""
    trouble: str | None = None
    """What is wrong with the job's records, though none is rejected for it."""
    format: int = FORMAT
    """That of the payload."""
    settled_cells: int = 0
    """If its rows are the old ticks of a seed, and not readings: their number times that of the sensors."""

    def range_of_rows(self) -> NDArray[np.intp]:
        """For each row, which of `slices` it came from."""
        return np.repeat(np.arange(len(self.slices)), [each.rows for each in self.slices])

    def partitions(self) -> NDArray[np.int64]:
        """For each row, the number of the producer's partition that it came from."""
        return np.array([each.partition for each in self.slices], np.int64)[self.range_of_rows()]

    def pack(self) -> bytes:
        return pack_versioned(vars(self))

    @classmethod
    def unpack(cls, packed: bytes | None) -> Self:
        version, fields = unpack_versioned(packed, "a batch of readings")
        fields["format"] = version
        fields["slices"] = [OffsetRange(*values) for values in fields["slices"]]
        fields["skipped"] = Skipped(*fields.get("skipped", ()))
        fields["rejections"] = [Rejection(row, Reason(reason), detail) for row, reason, detail in fields["rejections"]]
        return cls(**fields)
