"""Faust's Kafka driver, changed where its own behaviour would lose records or time.

Faust still joins the consumer group and restores the table. But we read only committed records, take whole fetches
instead of single messages, and start from our own committed progress instead of the consumer group's offsets.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any, Protocol

import aiokafka.client
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import FetchResult
from aiokafka.errors import KafkaError
from aiokafka.protocol.metadata import MetadataRequest
from faust.transport.drivers import aiokafka as faust_driver
from faust.types import TP, Message

from lagrules.agents.faust.unpacking import Batches, unpack
from lagrules.agents.kafka.clients import MAX_MESSAGE_BYTES
from lagrules.agents.kafka.records import NO_RECORDS, Partition, Records
from lagrules.agents.pace import Pace

_FETCH_SECONDS = 0.2
_FETCH_RECORDS = 500_000
"""Each group has a fixed cost for a fetch, which in a backlog many readings should share."""
_LEAST_SHARE = 200
_PARTITIONS_A_WAITED_MS, _LONGEST_WAIT_MS = 2, 2000

# Asking after a topic that was deleted would have the brokers make it again, with their own defaults.
aiokafka.client.MetadataRequest = partial(MetadataRequest, allow_auto_topic_creation=False)


class Listener(Protocol):
    changelog: str
    readings: str

    async def on_assigned(self, partitions: Collection[Partition]) -> None: ...

    def on_revoked(self) -> None: ...

    async def pump(self) -> bool:
        """Pass one fetch to the agents, or return False while the table is being restored."""


class _Thread(faust_driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = int(_FETCH_SECONDS * 1000)
        given = transport.app.properties.get
        consumer._client_rack = str(given("client.rack", ""))
        consumer._fetch_max_bytes = int(given("fetch.max.bytes", consumer._fetch_max_bytes))
        return consumer

    async def on_start(self) -> None:
        await super().on_start()
        consumer: Any = self.consumer
        consumer.transactional, fetcher = defaultdict(list), consumer._client._fetcher
        fetcher._proc_fetch_request = partial(_send_fetch, consumer, fetcher._proc_fetch_request)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        """aiokafka would send no heartbeat until we have fenced, which on a distant cluster outlasts the session."""
        consumer: Any = self._consumer
        consumer._coordinator._start_heartbeat_task()
        await super().on_partitions_assigned(assigned, generation_id)

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust would report every partition as stuck, since no message of it is ever acknowledged."""


class Consumer(faust_driver.Consumer):
    listener: Listener
    transactional: defaultdict[Partition, list[range]]
    """The offsets of transactional batches that are not yet read past."""
    pace = Pace(0)

    async def fetch(self, partitions: Collection[Partition], pace: Pace) -> dict[Partition, Records]:
        self.pace = pace
        if not partitions:
            await asyncio.sleep(_FETCH_SECONDS)
            return {}
        return dict(await self._thread.call_thread(self._fetch, {TopicPartition(*p) for p in partitions}))

    async def seek_all(self, offsets: Mapping[Partition, int]) -> None:
        await self._thread.call_thread(self._seek_all, offsets)

    async def report(self, offsets: Mapping[Partition, int]) -> dict[Partition, int]:
        """Show `offsets` to lag tools as those of the consumer group, and return the lag behind each."""
        lag: dict[Partition, int] = await self._thread.call_thread(self._report, offsets)
        return lag

    def rejoin(self) -> None:
        self._thread.thread_loop.call_soon_threadsafe(self._client._coordinator.request_rejoin)

    async def leave(self) -> None:
        if self._client and self._client._coordinator:
            leaving = self._client._coordinator.close()
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(leaving, self._thread.thread_loop))

    def check(self) -> None:
        """Raise an error that has put us out of the consumer group for good, which Faust would never look at."""
        if self._client and self._client._coordinator:
            self._client._coordinator.check_errors()

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.listener.on_revoked()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await self.listener.on_assigned({(tp.topic, tp.partition) for tp in assigned})
        await super().on_partitions_assigned(assigned, generation_id)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        if not await self.listener.pump():
            async for message in super().getmany(_FETCH_SECONDS):
                yield message

    async def perform_seek(self) -> None:
        """The consumer group's offsets are only for show."""

    async def _wait_next_records(self, timeout: float) -> tuple[Any, set[TP] | None]:
        changelogs = {tp for tp in self._get_active_partitions() if tp.topic == self.listener.changelog}
        if not (changelogs and self.flow_active):
            await asyncio.sleep(0.02)
            return None, None
        return await self._getmany(changelogs, timeout), changelogs

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    @property
    def _client(self) -> AIOKafkaConsumer:
        thread: Any = self._thread
        return thread._consumer

    def _states(self, partitions: Collection[Partition]) -> dict[Partition, Any]:
        """aiokafka's view of those of `partitions` that are still ours."""
        assignment = self._client._subscription.subscription.assignment
        states = {p: assignment.state_value(TopicPartition(*p)) for p in partitions} if assignment else {}
        return {partition: state for partition, state in states.items() if state}

    async def _fetch(self, partitions: set[TopicPartition]) -> dict[Partition, Records]:
        fetcher = self._client._fetcher
        with fetcher._subscriptions.fetch_context():
            first = await fetcher.fetched_records(partitions, _FETCH_SECONDS, max_records=1)
        records = {tp: Records.of([(r.offset, r.key, r.value)], r.timestamp) for tp, own in first.items() for r in own}
        # A megabyte from each partition can be millions of records. Unpacking them at once would keep this thread from
        # its heartbeats, and equal shares keep the sensors of a backlog in step.
        ready = {tp: r for tp, r in fetcher._records.items() if tp in partitions and isinstance(r, FetchResult)}
        share = max(_FETCH_RECORDS // max(sum(tp.topic != self.listener.readings for tp in ready), 1), _LEAST_SHARE)
        for tp, result in ready.items():
            if more := unpack(tp, result, share):
                records[tp] = Records.concat([records[tp], more]) if tp in records else more
                records[tp].last_ms, records[tp].received_at = more.last_ms, result._created
            if not result.has_more():
                del fetcher._records[tp]
                fetcher._notify(fetcher._wait_consume_future)
        # No await lies between the records and the positions, so "drained" never overtakes a record. It goes by the
        # last stable offset, since a producer that uses transactions nearly always has one open.
        for own in records.values():
            own.end = int(own.offsets[-1]) + 1
        for tp, state in self._states(partitions).items():
            if state.has_valid_position:
                own = records[tp] = records.get(tp) or Records(NO_RECORDS.offsets, [], [])
                own.end = state.position
                own.drained_ms = state.timestamp if state.lso is not None and own.end >= state.lso else None
                if transactions := self.transactional.get(tp):
                    own.transactions = tuple(transactions)
                    transactions[:] = [offsets for offsets in transactions if offsets.stop > own.end]
        # It is noted here, since aiokafka asks for more as soon as we await anything.
        self.pace.note([own for (topic, _), own in records.items() if topic != self.listener.readings])
        return records

    async def _seek_all(self, offsets: Mapping[Partition, int]) -> None:
        for transactions in self.transactional.values():
            transactions.clear()
        for partition in self._states(offsets):
            self._client.seek(TopicPartition(*partition), offsets[partition])

    async def _report(self, offsets: Mapping[Partition, int]) -> dict[Partition, int]:
        states = self._states(offsets)
        # Not awaited: calls into this thread run one at a time, and a slow coordinator must not hold up fetching.
        self._reporting = asyncio.ensure_future(self._commit_quietly({TopicPartition(*p): offsets[p] for p in states}))
        return {p: max(state.highwater - offsets[p], 0) for p, state in states.items() if state.highwater is not None}

    async def _commit_quietly(self, offsets: Mapping[TopicPartition, int]) -> None:
        with suppress(KafkaError):
            await self._client.commit(dict(offsets))


async def _send_fetch(consumer: Any, send: Callable[..., Any], assignment: Any, node: int, request: Any) -> Any:
    """Ask first, and in full, for the inner topics. With a sensor's share they would fall far behind a backlog.

    While the producers' topics rest, they are left out, so that the next answer has all that has come meanwhile.
    """
    inner = consumer.listener.readings, consumer.listener.changelog
    if rest_seconds := consumer.pace.rest_seconds(node):
        request.topics[:] = [asked for asked in request.topics if asked[0] in inner]
        request._max_wait_ms = math.ceil(min(rest_seconds, _FETCH_SECONDS) * 1000)
        if not request.topics:
            return await asyncio.sleep(request._max_wait_ms / 1000, False)
    elif not consumer._client._fetcher._records:
        # No partition is left out, so any record ends this wait, and asking again costs time for each partition.
        count = sum(len(partitions) for _, partitions in request.topics)
        request._max_wait_ms = min(max(request._max_wait_ms, count // _PARTITIONS_A_WAITED_MS), _LONGEST_WAIT_MS)
    request.topics.sort(key=lambda asked: asked[0] not in inner)
    for _, partitions in takewhile(lambda asked: asked[0] in inner, request.topics):
        partitions[:] = [(number, offset, MAX_MESSAGE_BYTES) for number, offset, _ in partitions]
    answered = await send(assignment, node, request)
    for tp, result in consumer._client._fetcher._records.items():
        if isinstance(result, FetchResult) and not Batches.watches(result):
            Batches(result, consumer.transactional[tp])
    return answered


class Transport(faust_driver.Transport):
    Consumer = Consumer
