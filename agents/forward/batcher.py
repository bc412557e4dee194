"""One job's batches: its records, and ranges of offsets that follow each other without gaps.

A job is passed over while fetches hold nothing of its own. Its cursors then lag behind the `Head` of each partition,
and its next batch covers what lies between.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from lagrules.agents.jobs.job import Decoder, Share
from lagrules.agents.kafka.cluster import Topic, own_topics
from lagrules.agents.kafka.records import Partition, Records
from lagrules.agents.state.batches import Batch, Bookmark, OffsetRange, Skipped
from lagrules.agents.state.progress import Progress

MAX_KEPT_BYTES = 1 << 20
"""How much of an oversized record reaches `rejected`."""
_BATCH_BYTES = 1 << 20
_ROW_BYTES = 48


@dataclass(slots=True)
class Gap:
    """Offsets of the present fetch may be missing. Every job on the partition must then have a batch."""

    start: int
    """Where the fetch should have begun."""
    log_start: int
    fetched: Records | None


@dataclass(slots=True)
class Head:
    """How far ingest has read a partition, the present fetch included."""

    end: int
    last: tuple[int, int] = -1, -1
    """The offset and timestamp of the last record."""
    drained_ms: int | None = None
    waiting: str | None = None
    gap: Gap | None = None


@dataclass(slots=True)
class _Cursor:
    end: int
    """Where the job's last range ended."""
    position: int
    """The first offset still to forward."""
    bookmark: Bookmark
    drained: bool | None = None
    waiting: str | None = None


class _Part(NamedTuple):
    ranges: Sequence[OffsetRange]
    rows: slice
    originals: bytes


class Batcher:
    def __init__(
        self, decoder: Decoder, progress: Progress, topics: Mapping[str, Topic], starts: Mapping[Partition, int]
    ) -> None:
        self._decoder, self._generation = decoder, progress.generation
        self._topics = own_topics(topics, decoder.topics)
        self._report_every_ms = min(max(decoder.idle_timeout_ms // 8, 100), 30_000)
        self.report_ms = 0
        """When a batch is due that tells of all its partitions, even with no records."""
        self.cursors: dict[Partition, _Cursor] = {}
        for name, topic in self._topics.items():
            for number in range(topic.partitions):
                if (start := starts.get((name, number))) is not None:
                    source = topic.id, number
                    end, mark = progress.intake.ledger.get(source), Bookmark(*progress.intake.bookmarks.get(source, ()))
                    self.cursors[name, number] = _Cursor(0, start, mark) if end is None else _Cursor(end, end, mark)

    @property
    def positions(self) -> dict[Partition, int]:
        return {partition: cursor.position for partition, cursor in self.cursors.items()}

    def read_before(self) -> tuple[dict[Partition, int], dict[Partition, Bookmark]]:
        """The partitions that the job has read in: how far, and its bookmarks."""
        begun = {partition: cursor for partition, cursor in self.cursors.items() if cursor.end}
        bookmarks = {partition: cursor.bookmark for partition, cursor in begun.items() if cursor.bookmark.time_ms >= 0}
        return {partition: cursor.end for partition, cursor in begun.items()}, bookmarks

    def rewind(self, offsets: Mapping[Partition, int]) -> None:
        for partition, offset in offsets.items():
            mark = Bookmark(rewinds=self.cursors[partition].bookmark.rewinds + 1, rewound_to=offset)
            self.cursors[partition] = _Cursor(offset, offset, mark)

    def batches(
        self, heads: Mapping[Partition, Head], share: Share, skipped: Callable[[], Skipped], now_ms: int
    ) -> Iterator[Batch]:
        """The job's `share` of a fetch, and word of its other partitions where there is any."""
        rows, counts = self._new_rows(share)
        ranges = [self._advance(partition, heads[partition], count) for partition, count in counts.items()]
        if is_report := now_ms >= self.report_ms:
            self.report_ms = now_ms + self._report_every_ms
        for partition, cursor in self.cursors.items():
            if partition not in counts and (is_report or _has_news(heads[partition], cursor)):
                ranges.append(self._advance(partition, heads[partition], 0))
        if is_report:
            missing = [topic for topic in self._decoder.topics if topic not in self._topics]
            ranges += [OffsetRange(topic, "", 0, 0, 0, 0, 0, now_ms) for topic in missing]
        if not ranges:
            return
        records = share.records if len(rows) == len(share.records) else share.records[rows]
        for some, part, originals in _cut_to_fit(ranges, records):
            payload, rejections = share.decode(rows[part])
            yield Batch(
                self._generation,
                self._decoder.layout,
                now_ms,
                some,
                records.offsets[part],
                payload,
                rejections,
                originals,
                skipped=skipped(),
                entries=None if records.entries is None else records.entries[part],
                trouble=share.trouble,
            )

    def _new_rows(self, share: Share) -> tuple[NDArray[np.intp], dict[Partition, int]]:
        """The rows that the job has not had, and how many of them each partition gave. Another job may be behind."""
        offsets, is_new = share.records.offsets, np.ones(len(share.records), np.bool_)
        counts, first = {}, 0
        for partition, count in share.runs:
            position, old = self.cursors[partition].position, 0
            if count and offsets[first] < position:
                old = int(np.searchsorted(offsets[first : first + count], position))
                is_new[first : first + old] = False
            if old < count:
                counts[partition] = count - old
            first += count
        return is_new.nonzero()[0], counts

    def _advance(self, partition: Partition, head: Head, rows: int) -> OffsetRange:
        cursor, (name, number) = self.cursors[partition], partition
        expired, compacted = (0, 0), 0
        if gap := head.gap:
            first = max(cursor.position, gap.start)
            expired = first, gap.log_start if gap.fetched is None else min(gap.log_start, gap.fetched.first)
            compacted = 0 if gap.fetched is None else gap.fetched.compacted(max(expired))
        if head.last[0] >= cursor.position:
            cursor.bookmark = Bookmark(*head.last, *cursor.bookmark[2:])
        start = cursor.end
        cursor.end = cursor.position = max(cursor.position, head.end, expired[1])
        cursor.drained, cursor.waiting = head.drained_ms is not None, head.waiting
        topic = self._topics[name]
        where, span = (name, topic.id, number, topic.partitions), (start, cursor.end, rows)
        return OffsetRange(*where, *span, head.drained_ms, expired, compacted, cursor.bookmark, head.waiting)


def _has_news(head: Head, cursor: _Cursor) -> bool:
    """A backlog of other jobs' records is none: the next range that is sent covers it."""
    drained = head.drained_ms is not None
    turned = cursor.drained != drained or cursor.waiting != head.waiting
    return turned or head.gap is not None or (drained and head.end > cursor.end)


def _cut_to_fit(ranges: Sequence[OffsetRange], records: Records) -> Iterator[_Part]:
    """`ranges` and their `records` in parts that each fit one Kafka message. A range is cut in two where need be."""
    row_bytes = _ROW_BYTES * len(records)
    if row_bytes < _BATCH_BYTES and row_bytes + len(originals := _packed(records.keys, records.values)) <= _BATCH_BYTES:
        yield _Part(ranges, slice(None), originals)
        return
    sizes = records.sizes() + _ROW_BYTES

    def part_of(some: Sequence[OffsetRange], rows: slice) -> _Part:
        columns = records.keys[rows], records.values[rows]
        if sizes[rows].max(initial=0) > MAX_KEPT_BYTES:
            return _Part(some, rows, _packed(*([each and each[:MAX_KEPT_BYTES] for each in own] for own in columns)))
        return _Part(some, rows, _packed(*columns))

    message = (np.cumsum(sizes) - sizes) // _BATCH_BYTES
    cuts = deque((np.flatnonzero(np.diff(message)) + 1).tolist())
    part: list[OffsetRange] = []
    begun = done = 0
    for rest in ranges:
        while cuts and cuts[0] < done + rest.rows:
            cut = cuts.popleft()
            offset, rows = int(records.offsets[cut]), cut - done
            yield part_of([*part, rest._replace(end=offset, rows=rows, drained_ms=None)], slice(begun, cut))
            rest = rest._replace(start=offset, rows=rest.rows - rows, expired=(0, 0), compacted=0)
            part, begun, done = [], cut, cut
        part.append(rest)
        done += rest.rows
    yield part_of(part, slice(begun, None))


def _packed(*columns: list[bytes | None]) -> bytes:
    return msgspec.msgpack.encode(columns)
