"""A job's end of `readings`. Ingest may repeat itself; past this point no offset is seen twice."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

import numpy as np
from numpy.typing import NDArray

from lagrules.agents import clock
from lagrules.agents.jobs.job import Decoder, Job, Snapshot
from lagrules.agents.kafka.records import Record, Records
from lagrules.agents.monitor.trouble import Watch
from lagrules.agents.state.batches import Batch, Bookmark, OffsetRange
from lagrules.agents.state.placements import Seed
from lagrules.agents.state.progress import Consumed, Progress
from lagrules.models.errors import BrokerError, LagrulesError
from lagrules.models.packing import unpack
from lagrules.models.rejections import Rejection

log = logging.getLogger(__name__)

_SETTLING_MS = 10_000
"""How long after a rebalance a batch may still come from the ingest of before."""


class Intake:
    def __init__(self, name: str, decoder: Decoder, job: Job, progress: Progress, seeds: Sequence[Seed] = ()) -> None:
        self._name, self._decoder, self._job, self._generation = name, decoder, job, progress.generation
        self.offset = progress.offset
        stored, self._topics = progress.intake, set(decoder.topics)
        self._ledger, self._bookmarks, self._seeds = dict(stored.ledger), dict(stored.bookmarks), seeds
        self._watch = Watch(decoder.topics, decoder.idle_timeout_ms, stored.recent)
        self._begun, self._waiting = dict(stored.begun), dict[tuple[str, int], str]()
        self._opened_ms = clock.now_ms()
        self._drained_ms = {topic: list(ms) for topic, ms in stored.drained_ms.items() if topic in self._topics}
        begins_rebuild = stored.unread is None and progress.generation > 0
        self._unread = set(self._topics) if begins_rebuild else self._topics.intersection(stored.unread or ())
        self._rejected, self._taken, self._lost = Counter(stored.rejected), stored.taken, stored.lost
        self._behind = False
        self._trouble: str | None = None
        self.settled_cells = 0
        """Those of the last `take`. If there were any, its records may hold more."""
        self._due_at = clock.seconds()
        self.snapshot = self._snapshot()
        """The newest, without what it gave."""

    def take(self, batches: Records, commit_seconds: float = 0, most_cells: float = inf) -> Snapshot | None:
        """Synchronize the job's records of `readings`. None says that the miner has nothing new to do.

        Batches that give nothing to publish lead to a snapshot, and so to a commit, only every `commit_seconds`.
        A seed's settled ticks take far more room here than in a fetch, so it stops after `most_cells` of them.
        """
        rejected: list[Record] = []
        self.settled_cells = 0
        for offset, value in zip(batches.offsets.tolist(), batches.values, strict=True):
            if offset >= self.offset and self.settled_cells < most_cells:
                self._check_seeds(offset)
                batch = Batch.unpack(value)
                if (batch.generation, batch.layout) == (self._generation, self._decoder.layout):
                    rejected += self._admit(batch)
                    self.settled_cells += batch.settled_cells
                self.offset = offset + 1
        closed, preview = self._job.hand_over()
        has_news = closed or rejected or preview is not None or (self.snapshot.behind and not self._behind)
        if self.offset != self.snapshot.offset and (has_news or clock.seconds() >= self._due_at):
            self.snapshot, self._due_at = self._snapshot(), clock.seconds() + commit_seconds
        elif not has_news:
            return None
        return replace(self.snapshot, closed=closed, preview=preview, rejected=rejected)

    def _snapshot(self) -> Snapshot:
        drained_ms = {topic: tuple(ms) for topic, ms in self._drained_ms.items()}
        unread = tuple(sorted(self._unread))
        counts = dict(self._rejected), self._taken, self._lost
        rest = dict(self._bookmarks), self._watch.recent, dict(self._begun)
        consumed = Consumed(dict(self._ledger), drained_ms, unread, *counts, *rest)
        parts, status = self._job.dump_synchronizer()
        waiting = next((f"its records wait, since {reason}" for reason in self._waiting.values()), None)
        status = replace(
            status, trouble=waiting or self._trouble or self._watch.trouble(status.silent) or status.trouble
        )
        return Snapshot(self.offset, consumed, parts, status, self._behind)

    def _check_seeds(self, offset: int) -> None:
        """Live readings must not get ahead of a seed, which could then no longer be given."""
        for seed in self._seeds:
            if offset >= seed.end and self._ledger.get((seed.digest, 0), 0) < seed.readings:
                raise LagrulesError(
                    "its seed expired before a worker read it, or was made for other sensors; "
                    f"run `lagrules rebuild CONFIG --group {self._name} FILE...` to give it again"
                )

    def _admit(self, batch: Batch) -> Iterator[Record]:
        """Pass the new rows of `batch` to the job, and return the records for `rejected`."""
        taken, lost, self._trouble = self._taken, self._lost, batch.trouble or self._trouble
        first_new = np.array([self._advance(each, batch.now_ms) for each in batch.slices], np.int64)
        new = batch.offsets >= first_new[batch.range_of_rows()]
        if batch.entries is not None:
            self._drop_counted_entries(batch, batch.entries, new)
        self._taken += int(new.sum())
        rejections = [rejection for rejection in batch.rejections if new[rejection.row]]
        new[[rejection.row for rejection in rejections]] = False
        rows = np.flatnonzero(new)

        drained_ms = {topic: min(ms) for topic, ms in self._drained_ms.items() if all(ms)}
        self._behind = not drained_ms.keys() >= self._topics
        self._unread -= drained_ms.keys()
        if self._unread:
            batch = replace(batch, hold=True, final=False)
        for rejection in self._job.synchronize(batch, rows, drained_ms):
            rejections.append(rejection._replace(row=int(rows[rejection.row])))
        if batch.slices[0].topic in self._topics:
            new[[rejection.row for rejection in rejections]] = False
            implausible = int(self._decoder.implausible(batch.payload)[new].sum())
            taken, lost = self._taken - taken, self._lost - lost
            self._watch.note(batch.now_ms, taken, rejections, lost, batch.skipped, implausible)
        if not rejections:
            return iter(())
        borrowed = self._decoder.borrowed(batch.payload)
        own = [rejection for rejection in rejections if not borrowed[rejection.row]]
        self._rejected.update(rejection.reason.value for rejection in own)
        return self._rejected_records(batch, own)

    def _drop_counted_entries(self, batch: Batch, entries: NDArray[np.int32], new: NDArray[np.bool_]) -> None:
        """Ingest may have stopped in the middle of a record, and it starts again with that record's first entry."""
        end = 0
        for each in batch.slices:
            source, rows = (each.topic_id, each.partition), slice(end, end + each.rows)
            end = rows.stop
            if source in self._begun:
                offset, counted = self._begun[source]
                new[rows] &= (batch.offsets[rows] != offset) | (entries[rows] >= counted)
                if self._ledger[source] != offset:
                    del self._begun[source]
            if each.rows and new[end - 1] and batch.offsets[end - 1] == each.end:
                self._begun[source] = each.end, int(entries[end - 1]) + 1

    def _rejected_records(self, batch: Batch, rejections: Sequence[Rejection]) -> Iterator[Record]:
        keys, values = unpack(batch.originals)
        range_of = batch.range_of_rows()
        for row, reason, detail in sorted(rejections):
            source = batch.slices[range_of[row]]
            headers = {"reason": reason.value, "topic": source.topic, "partition": source.partition}
            headers |= {"offset": int(batch.offsets[row]), "group": self._name, "detail": detail}
            if batch.entries is not None and batch.entries[row] >= 0:
                headers["entry"] = int(batch.entries[row])
            yield Record("rejected", keys[row], values[row], [(key, str(text)) for key, text in headers.items()])

    def _advance(self, offsets: OffsetRange, sent_ms: int) -> int:
        """Move the ledger past `offsets`, and return the first of them that is new."""
        source = (offsets.topic_id, offsets.partition)
        mark, known = Bookmark(*offsets.bookmark), Bookmark(*self._bookmarks.get(source, ()))
        if mark.rewinds < known.rewinds:
            return offsets.end + 1
        if mark.rewinds > known.rewinds:
            self._ledger[source], self._bookmarks[source] = mark.rewound_to, Bookmark(-1, -1, *mark[2:])
        position = self._ledger.get(source, 0)
        if offsets.start > position:
            # What lies between was forwarded while the job was stopped or had other settings. Ingest starts from the
            # ledger at every rebalance, so all of it comes again, in order.
            if sent_ms > self._opened_ms + _SETTLING_MS and offsets.topic in self._topics:
                raise BrokerError(f"some of {offsets.topic} has not reached {self._name}")
            return offsets.end + 1
        self._waiting.pop(source, None)
        if offsets.waiting:
            self._waiting[source] = offsets.waiting
        if position <= mark.offset < offsets.end:
            self._bookmarks[source] = mark
        self._ledger[source] = max(position, offsets.end)
        partitions = max(offsets.partitions, 1)
        if len(self._drained_ms.get(offsets.topic, ())) != partitions:
            self._drained_ms[offsets.topic] = [0] * partitions
        self._drained_ms[offsets.topic][offsets.partition] = (offsets.drained_ms or 0) if offsets.end >= position else 0
        if lost := range(max(offsets.expired[0], position), offsets.expired[1]):
            self._lost += len(lost)
            log.error(
                "%s has LOST offsets %d to %d of %s partition %d: Kafka deleted them before they were read",
                *(self._name, lost[0], lost[-1], offsets.topic, offsets.partition),
            )
        if offsets.compacted and offsets.start == position:
            self._lost += offsets.compacted
            log.error(
                "%s has LOST %d records of %s partition %d to compaction; set its cleanup.policy to delete",
                *(self._name, offsets.compacted, offsets.topic, offsets.partition),
            )
        return position
