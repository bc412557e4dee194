"""Faust's app, its channels and its settings."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any

import faust

from lagrules.agents import clock
from lagrules.agents.faust.assignor import DealingAssignor, member_url
from lagrules.agents.faust.consumer import Transport
from lagrules.agents.faust.login import credentials, telling_why
from lagrules.agents.kafka.records import Partition
from lagrules.models.config import Config
from lagrules.models.properties import Property


class Channel(faust.Channel[Any]):
    """A channel that keeps what is in it. Faust's own is emptied whenever a recovery ends, even a stale one."""

    @property
    def queue(self) -> Any:
        if self._queue is None:
            self._queue = self.app.FlowControlQueue(maxsize=0, clear_on_resume=False)
        return self._queue


class App(faust.App):
    properties: Mapping[str, Property]
    """For our consumer, which sets those that Faust has no setting for."""

    async def start(self) -> None:
        with telling_why():
            await super().start()

    @cached_property
    def failure(self) -> asyncio.Future[None]:
        """The error that ends the worker."""
        return asyncio.get_running_loop().create_future()

    def or_fail(self, function: Callable[..., Awaitable[None]]) -> Callable[..., Any]:
        """Faust would swallow an error of `function` and go on without the records in hand. We exit instead."""

        async def call(*arguments: Any) -> None:
            try:
                await function(*arguments)
            except Exception as error:
                if not self.failure.done():
                    self.failure.set_exception(error)

        return call

    def fetches(self, *topics: str) -> Channel:
        """Subscribe to `topics`, and return the channel for their fetches."""
        self.topics.add(self.topic(*topics, acks=False))
        return Channel(self)

    def raw_topic(self, name: str) -> faust.TopicT:
        raw: dict[str, Any] = {"key_type": str, "value_type": bytes, "key_serializer": "raw", "value_serializer": "raw"}
        return self.topic(name, acks=False, allow_empty=True, **raw)

    def restored_offsets(self) -> Mapping[Partition, int]:
        """The last offset of each changelog that the table holds. Faust has None for one that it has not begun."""
        tables: Any = self.tables
        tables.recovery.flush_buffers()
        return {where: offset for where, offset in tables.recovery.active_offsets.items() if offset is not None}

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """A worker keeps nothing on disk."""


def new_app(config: Config) -> App:
    """Faust's exactly-once mode lets records past its transaction, so we use none of its guarantees: see `table`."""
    kafka, topics = config.kafka, len(config.source_topics)
    given = kafka.properties.get
    # What is fetched ahead from each of the producers' partitions, so that all of it stays within about 256 MB.
    share = min(max((256 << 20) // topics, 64 << 10), 8 << 20)
    app = App(
        kafka.prefix,
        broker=[f"kafka://{broker}" for broker in kafka.brokers.split(",")],
        broker_client_id=str(given("client.id", kafka.prefix)),
        broker_credentials=credentials(kafka),
        broker_heartbeat_interval=min(kafka.session_timeout_seconds / 4, 1),
        broker_session_timeout=kafka.session_timeout_seconds,
        broker_request_timeout=max(kafka.session_timeout_seconds, int(given("request.timeout.ms", 40_000)) / 1000),
        broker_rebalance_timeout=30,
        canonical_url=member_url(config.digest, clock.now_ms()),
        consumer_auto_offset_reset="earliest",
        consumer_connections_max_idle_ms=int(given("connections.max.idle.ms", 0)) or 540_000,
        consumer_max_fetch_size=int(given("max.partition.fetch.bytes", share)),
        consumer_metadata_max_age_ms=int(given("metadata.max.age.ms", 5000)),
        # Faust would take APP_VERSION, WEB_PORT, BROKER_URL and the like for its own.
        env={},
        PartitionAssignor=DealingAssignor,
        store="memory://",
        stream_recovery_delay=0,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        # Its web server would show the table to anyone.
        web_enabled=False,
    )
    app.properties = kafka.properties
    return app
