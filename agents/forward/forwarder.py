"""Fetches from producers' topics to batches on `readings`.

Ingest stores nothing. Whenever it starts, it goes back to the offsets that each job has committed, and the job drops
whatever it then sees twice. That also lets a new or rebuilt job read a topic that others have already consumed.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import partial
from itertools import chain

from lagrules.agents import clock
from lagrules.agents.forward.admission import Admission
from lagrules.agents.forward.batcher import Batcher, Gap, Head
from lagrules.agents.forward.strangers import Strangers
from lagrules.agents.forward.truncation import rewinds
from lagrules.agents.jobs.job import Decoder, Share
from lagrules.agents.jobs.kinds import readers_of
from lagrules.agents.kafka.cluster import Cluster, Topic
from lagrules.agents.kafka.records import NO_RECORDS, Fetch, Partition
from lagrules.agents.monitor import metrics
from lagrules.agents.state.placements import Placement
from lagrules.agents.state.progress import Progress, read_progress
from lagrules.models.errors import BrokerError

_CATCH_UP_MS = 5000
"""How often jobs hear of offsets that held only others' records, which `status` counts as their lag until then."""


class Forwarder:
    """The producers' partitions that this worker ingests, for one assignment."""

    def __init__(
        self,
        cluster: Cluster,
        decoders: Mapping[str, Decoder],
        placements: Mapping[str, Placement],
        topics: Mapping[str, Topic],
        assigned: Collection[Partition],
    ) -> None:
        self._cluster, self._placements, self._topics = cluster, placements, topics
        # A batch that failed must not be overtaken by the next, which would leave a gap.
        self._sender = cluster.sender({"linger.ms": 0, "max.in.flight": 1})
        stored = read_progress(cluster, {placements[name].partition for name in decoders})
        self._starts = cluster.starts(partition for partition in assigned if partition[0] in topics)
        self._batchers = {
            name: Batcher(decoder, Progress.at(placements[name], stored.get(name)), topics, self._starts)
            for name, decoder in decoders.items()
        }
        self._readers, self._strangers = readers_of(decoders), Strangers(decoders)
        self.admission = Admission(decoders.values())
        self._jobs_on = defaultdict[Partition, list[str]](list)
        self.positions: dict[Partition, int] = {}
        """The next offset to read in each partition: at first, the least that any job needs."""
        for name, batcher in self._batchers.items():
            batcher.rewind(rewinds(cluster, *batcher.read_before()))
            for partition, position in batcher.positions.items():
                self._jobs_on[partition].append(name)
                self.positions[partition] = min(position, self.positions.get(partition, position))
        self._heads = {partition: Head(position) for partition, position in self.positions.items()}
        self._caught_up_ms = clock.now_ms()
        self._checked_at: dict[str, float] = {}

    def forward(self, fetch: Fetch) -> None:
        """Decode `fetch` and write it to `readings`. It returns once the brokers have it."""
        for part in self.admission.parts(fetch):
            self._forward(part)

    def _forward(self, fetch: Fetch) -> None:
        moved = {partition: own for partition, own in fetch.items() if own.end != self.positions[partition]}
        self._check(moved)
        now_ms = clock.now_ms()
        due = self._move_heads(fetch, moved) | self._due_by_time(now_ms)
        shares = [reader.shares(moved, now_ms) for reader in dict.fromkeys(self._readers.values())]
        for (topic, _), own in moved.items():
            if skipped := own.skipped():
                metrics.SKIPPED.labels(topic).inc(skipped.total())
                self._strangers.add(topic, skipped)
        for name, share in chain(*shares):
            self._send(name, share, now_ms)
            due.discard(name)
        for name in sorted(due):
            self._send(name, self._readers[name].nothing(now_ms), now_ms)
        self._sender.flush()
        self.positions.update((partition, own.end) for partition, own in moved.items())

    def _send(self, name: str, share: Share, now_ms: int) -> None:
        readings, partition = self._cluster.kafka.topic("readings"), self._placements[name].partition
        for batch in self._batchers[name].batches(self._heads, share, partial(self._strangers.take, name), now_ms):
            self._sender.send(readings, name, batch.pack(), partition=partition)

    def _check(self, moved: Fetch) -> None:
        # Records carry only their topic's name, which a new topic may have taken since the assignment began.
        names = {name for (name, _), own in moved.items() if own.received_at >= self._checked_at.get(name, -math.inf)}
        self._checked_at |= dict.fromkeys(names, clock.seconds())
        if {name: self._topics[name] for name in names} != self._cluster.topics(names):
            raise BrokerError("a topic of readings was deleted or has changed")
        for partition, own in moved.items():
            if own.first < self.positions[partition]:
                raise BrokerError(f"topic {partition[0]} has been cut short")

    def _move_heads(self, fetch: Fetch, moved: Fetch) -> set[str]:
        """Returns the jobs that must be told at once, with or without records of their own."""
        jumped = [partition for partition, own in moved.items() if own.first > self.positions[partition]]
        starts, self._starts = self._starts | self._cluster.starts(jumped), {}
        due, reasons = set[str](), self.admission.reasons
        for partition, head in self._heads.items():
            drained_ms, waiting = fetch.get(partition, NO_RECORDS).drained_ms, reasons.get(partition)
            turned = (drained_ms is None) != (head.drained_ms is None) or waiting != head.waiting
            head.drained_ms, head.waiting, head.gap = drained_ms, waiting, None
            own = moved.get(partition)
            if partition in starts or (own is not None and own.compacted(head.end)):
                head.gap = Gap(head.end, starts.get(partition, 0), own)
            if own is not None:
                head.end = own.end
                if own and own.last_ms is not None:
                    head.last = int(own.offsets[-1]), own.last_ms
            if turned or head.gap:
                due.update(self._jobs_on[partition])
        return due

    def _due_by_time(self, now_ms: int) -> set[str]:
        if now_ms - self._caught_up_ms >= _CATCH_UP_MS:
            self._caught_up_ms = now_ms
            return set(self._batchers)
        return {name for name, batcher in self._batchers.items() if now_ms >= batcher.report_ms}
