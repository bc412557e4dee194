"""Drives the topology: makes an assignment of each rebalance, and feeds its fetches to the agents."""

import asyncio
from collections.abc import Collection
from typing import Any, cast

from lagrules.agents import clock
from lagrules.agents.app import build_topology
from lagrules.agents.faust.consumer import Consumer
from lagrules.agents.jobs.kinds import decoders_of
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.kafka.records import Partition
from lagrules.agents.kafka.topics import OwnTopics
from lagrules.agents.monitor import metrics
from lagrules.agents.state.table import CHANGELOG
from lagrules.agents.tasks.assignment import Assignment
from lagrules.models.config import Config

_WATCH_SECONDS = 2.0
_REJOIN_SECONDS = 0.5
_PROBATION_SECONDS = 10.0
"""After trouble, how long an assignment must last to count as well. Else a worker that only starts over would."""


class Driver:
    def __init__(self, config: Config, cluster: Cluster) -> None:
        self._config, self._cluster, self._decoders = config, cluster, decoders_of(config)
        self._assignment: Assignment | None = None
        self._sought: Assignment | None = None
        self._passed_at: float | None = None
        self._failed_at = -_PROBATION_SECONDS
        self._own_topics = OwnTopics(cluster)
        self.changelog, self.readings = config.kafka.topic(CHANGELOG), config.kafka.topic("readings")
        self.app, self._to_ingest, self._to_synchronizer, self._table = build_topology(config)
        self._table.on_recover(self.app.or_fail(self._on_restored))
        self._consumer = cast(Consumer, self.app.consumer)
        self._consumer.listener = self

    async def leave(self) -> None:
        """Leave the consumer group, so that the others need not wait for our session to time out."""
        self.on_revoked()
        await self._consumer.leave()

    def stalled_seconds(self) -> float | None:
        """How long ago a fetch last got through all the agents; None before the first."""
        self._note_passage()
        return self._passed_at and clock.seconds() - self._passed_at

    def on_revoked(self) -> None:
        if self._assignment:
            self._assignment.end()

    async def on_assigned(self, partitions: Collection[Partition]) -> None:
        self.on_revoked()
        self._assignment = Assignment(
            self._config, self._decoders, self._cluster, self._table, partitions, self._rejoin_soon
        )
        await self.app.or_fail(self._fence)(self._assignment)

    async def pump(self) -> bool:
        assignment = self._assignment
        if not assignment or not assignment.is_open or self.app.rebalancing:
            return False
        if self._sought is not assignment:
            self._sought = assignment
            await self._consumer.seek_all(assignment.first_positions)
        await assignment.room_in_ingest.acquire()
        await assignment.room_in_miner.acquire()
        fetch = await self._consumer.fetch(assignment.wanted, assignment.pace)
        batches = {partition: fetch.pop(partition) for partition in list(fetch) if partition[0] == self.readings}
        await self._to_ingest.put(cast(Any, (assignment, fetch)))
        await self._to_synchronizer.put(cast(Any, (assignment, batches)))
        return True

    async def watch(self) -> None:
        """Look out for changes that Kafka tells no consumer of, and report lag."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self._consumer.check()
            if self.app.crash_reason:
                raise self.app.crash_reason
            self._note_passage()
            if (assignment := self._assignment) and assignment.is_open:
                for partition, lag in (await self._consumer.report(assignment.positions)).items():
                    metrics.LAG.labels(*partition).set(lag)
                with assignment.guarded():
                    await asyncio.to_thread(assignment.check)

    def _note_passage(self) -> None:
        passed_at = self._assignment.passed_at if self._assignment else None
        if passed_at and passed_at - self._failed_at > _PROBATION_SECONDS:
            self._passed_at = passed_at

    async def _fence(self, assignment: Assignment) -> None:
        with assignment.guarded():
            await asyncio.to_thread(self._own_topics.restore)
            await asyncio.to_thread(assignment.fence)

    async def _on_restored(self) -> None:
        """Faust may report the end of a recovery that began before we fenced, and then another follows."""
        assignment = self._assignment
        if not assignment or assignment.ended or assignment.awaited is None:
            return
        restored = self.app.restored_offsets()
        if all(restored.get(partition, -1) + 1 >= end for partition, end in assignment.awaited.items()):
            assignment.awaited = None
            with assignment.guarded():
                await asyncio.to_thread(assignment.open)

    def _rejoin_soon(self) -> None:
        def rejoin() -> None:
            # A rebalance may have brought a new assignment meanwhile.
            if self._assignment and self._assignment.ended:
                self._consumer.rejoin()

        self._failed_at = clock.seconds()
        asyncio.get_running_loop().call_later(_REJOIN_SECONDS, rejoin)
