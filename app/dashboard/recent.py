"""One group's last records in a partition that it shares with others."""

import time
from collections import deque
from collections.abc import Iterator

from confluent_kafka import Consumer, Message, TopicPartition

from lagrules.agents.kafka.clients import TIMEOUT_SECONDS, headers_of, marks_end, partition_of
from lagrules.agents.kafka.records import Partition
from lagrules.models.errors import BrokerError

_LEAST_STRIDE, _MOST_STRIDE = 2000, 50_000
_SEARCH_SECONDS = 20


def group_of(message: Message, kind: str) -> str:
    """Without decoding it. A rejected record keeps its producer's key."""
    if kind == "rejected":
        return headers_of(message).get("group", "")
    return (message.key() or b"").partition(b"/")[0].decode(errors="replace")


def last_records(consumer: Consumer, where: Partition, log: range, kind: str, group: str, count: int) -> list[Message]:
    """Up to `count` among the offsets `log`, oldest first. It reads back in strides, and gives up after a while."""
    found: list[Message] = []
    stride, deadline = max(count, _LEAST_STRIDE), time.monotonic() + _SEARCH_SECONDS
    while log and len(found) < count and time.monotonic() < deadline:
        own = (message for message in _read(consumer, where, log[-stride:]) if group_of(message, kind) == group)
        found[:0] = deque(own, count - len(found))
        log, stride = log[:-stride], min(2 * stride, _MOST_STRIDE)
    return found


def _read(consumer: Consumer, where: Partition, offsets: range) -> Iterator[Message]:
    consumer.assign([TopicPartition(*where, offsets.start)])
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        for message in consumer.consume(1000, 0.02):
            if partition_of(message) != where:
                continue
            if marks_end(message) or (message.offset() or 0) >= offsets.stop:
                return
            yield message
            deadline = time.monotonic() + TIMEOUT_SECONDS
    raise BrokerError(f"could not read {where[0]}")
