"""Fetches from producers' topics to batches for `readings`.

Ingest stores nothing. Whenever it starts, it goes back to the offsets that each job has committed, and the job drops
whatever it then sees twice. That also lets a new or rebuilt job read a topic that others have already consumed.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from lagrules.agents.batches import Batch, Slice
from lagrules.agents.clients import Partition
from lagrules.agents.cluster import Topic
from lagrules.agents.fetches import Fetch, Fetched, Record
from lagrules.agents.job import Decoder, Records
from lagrules.agents.progress import Progress
from lagrules.models.packing import pack

MAX_KEPT_BYTES = 1 << 20
"""How much of an oversized record reaches `rejected`."""
_BATCH_BYTES = 1 << 20
_ROW_BYTES = 48
_offset = attrgetter("offset")


@dataclass
class _Cursor:
    end: int
    """Where the job's last slice ended."""
    position: int
    """The first offset still to forward."""
    drained: bool | None = None


class _Piece(NamedTuple):
    slice: Slice
    records: Sequence[Record]


class Forwarder:
    """One job's share of the partitions that this worker ingests."""

    def __init__(
        self, decoder: Decoder, progress: Progress, topics: Mapping[str, Topic], starts: Mapping[Partition, int]
    ) -> None:
        self._decoder, self._generation, self._topics = decoder, progress.generation, topics
        self._report_every_ms = min(max(decoder.idle_timeout_ms // 8, 100), 30_000)
        self._reported_ms = 0
        self._cursors: dict[Partition, _Cursor] = {}
        own = set(decoder.topics)
        for (topic, partition), start in starts.items():
            if topic in own:
                end = progress.intake["ledger"].get((topics[topic].id, partition))
                self._cursors[topic, partition] = _Cursor(0, start) if end is None else _Cursor(end, end)

    @property
    def positions(self) -> dict[Partition, int]:
        return {partition: cursor.position for partition, cursor in self._cursors.items()}

    def batches(
        self, fetch: Fetch, fetched: Mapping[Partition, Fetched], starts: Mapping[Partition, int], now_ms: int
    ) -> Iterator[Batch]:
        """The job's records in `fetch`, and word of the partitions that have none. `starts` reveals expired offsets."""
        report = now_ms - self._reported_ms >= self._report_every_ms
        pieces = []
        if report:
            self._reported_ms = now_ms
            missing = [topic for topic in self._decoder.topics if topic not in self._topics]
            pieces = [_Piece(Slice(topic, "", 0, 0, 0, 0, 0, now_ms), ()) for topic in missing]
        for partition, cursor in self._cursors.items():
            drained_ms = fetch.drained_ms.get(partition)
            share, turned = fetched.get(partition), cursor.drained != (drained_ms is not None)
            if not (report or turned or share):
                continue
            piece = self._take(partition, share, starts.get(partition, 0), drained_ms)
            # A backlog of other groups' records is no news: the next slice that is sent covers it.
            if report or turned or piece.records or drained_ms or range(*piece.slice.expired):
                cursor.end, cursor.drained = cursor.position, drained_ms is not None
                pieces.append(piece)
        for shares in _shares(pieces):
            yield self._batch(shares, now_ms)

    def _take(self, partition: Partition, fetched: Fetched | None, log_start: int, drained_ms: int | None) -> _Piece:
        cursor, (name, number), records = self._cursors[partition], partition, list[Record]()
        expired = (cursor.position, min(log_start, fetched.first) if fetched else log_start)
        if fetched:
            rows = self._decoder.select(fetched)
            fetched.taken.append(rows)
            seen = bisect_left(fetched.records, cursor.position, key=_offset)
            records = list(map(fetched.records.__getitem__, rows[bisect_left(rows, seen) :]))
        cursor.position = max(cursor.position, fetched.end if fetched else log_start)
        topic = self._topics[name]
        whole = Slice(name, topic.id, number, topic.partitions, cursor.end, cursor.position, len(records))
        return _Piece(whole._replace(drained_ms=drained_ms, expired=expired), records)

    def _batch(self, pieces: Sequence[_Piece], now_ms: int) -> Batch:
        records = [record for piece in pieces for record in piece.records]
        keys, values = [record.key for record in records], [record.value for record in records]
        topics = [topic for piece in pieces for topic in [piece.slice.topic] * len(piece.records)]
        payload, rejections = self._decoder.decode(Records(topics, keys, values), now_ms)
        for row, _, _ in rejections:
            keys[row], values[row] = (part and part[:MAX_KEPT_BYTES] for part in (keys[row], values[row]))
        offsets = np.array(list(map(_offset, records)), np.int64)
        slices = [piece.slice for piece in pieces]
        return Batch(
            self._generation, self._decoder.layout, now_ms, slices, offsets, payload, rejections, pack((keys, values))
        )


def _shares(pieces: Sequence[_Piece]) -> Iterator[list[_Piece]]:
    """`pieces` in lists that each fit one Kafka message, cut where need be."""
    share: list[_Piece] = []
    room = _BATCH_BYTES
    for whole, records in pieces:
        sizes = [0, *accumulate(len(r.value or b"") + len(r.key or b"") + _ROW_BYTES for r in records)]
        done, start, expired = 0, whole.start, whole.expired
        while (cut := bisect_left(sizes, sizes[done] + max(room, 1))) < len(records):
            end = records[cut].offset
            part = whole._replace(start=start, end=end, rows=cut - done, drained_ms=None, expired=expired)
            yield [*share, _Piece(part, records[done:cut])]
            share, room, done, start, expired = [], _BATCH_BYTES, cut, end, (0, 0)
        share.append(_Piece(whole._replace(start=start, rows=len(records) - done, expired=expired), records[done:]))
        if (room := room - (sizes[-1] - sizes[done])) <= 0:
            yield share
            share, room = [], _BATCH_BYTES
    if share:
        yield share
