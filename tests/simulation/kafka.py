"""Kafka in memory, as far as the pipeline relies on it: logs, transactions and fencing.

It adds to the tests on a real broker. Every write first calls `Brokers.on_write`, which is where faults strike.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count

from confluent_kafka import KafkaError, KafkaException

from lagrules.agents import clock
from lagrules.agents.kafka.cluster import Topic
from lagrules.models.errors import BrokerError


@dataclass
class Transaction:
    state: str = "open"
    logs: list = field(default_factory=list)


COMMITTED, MARKER = Transaction("committed"), Transaction("marker")


class Message:
    """With the accessors of confluent-kafka's."""

    def __init__(self, partition, offset, key, value, headers, transaction):
        self._fields, self.transaction = (partition, offset, key, value, headers), transaction
        self.time_ms = clock.now_ms()

    def timestamp(self):
        return 1, self.time_ms

    topic, partition = lambda self: self._fields[0][0], lambda self: self._fields[0][1]
    offset, key = lambda self: self._fields[1], lambda self: self._fields[2]
    value, headers = lambda self: self._fields[3], lambda self: self._fields[4]


class Log:
    def __init__(self, partition):
        self.partition, self.messages, self.start = partition, [], 0

    def append(self, key, value, headers=(), transaction=COMMITTED):
        key = key.encode() if isinstance(key, str) else key
        headers = [(name, text.encode()) for name, text in headers]
        self.messages.append(Message(self.partition, len(self.messages), key, value, headers, transaction))

    def read(self, offset=0, most=None):
        """The committed messages among the `most` from `offset`, before any open transaction; and the next offset."""
        offset, found = offset if self.start <= offset <= len(self.messages) else self.start, []
        for message in self.messages[offset : most and offset + most]:
            if message.transaction.state == "open":
                break
            offset += 1
            if message.transaction.state == "committed":
                found.append(message)
        return found, offset


class Brokers:
    """Stands in for a `Cluster`."""

    def __init__(self, kafka):
        self.kafka, self.on_write = kafka, lambda step: None
        self.logs, self.epochs, self.transactions = {}, {}, {}
        self._topics, self._ids = {}, count()

    def create(self, name, partitions=1, id=None):
        self._topics[name] = Topic(id or f"id{next(self._ids)}", partitions)
        self.logs |= {(name, number): Log((name, number)) for number in range(partitions)}

    def topics(self, names):
        return {name: self._topics[name] for name in names if name in self._topics}

    def starts(self, partitions):
        return {partition: self.logs[partition].start for partition in partitions}

    def ends(self, partitions):
        return {partition: len(self.logs[partition].messages) for partition in partitions}

    def read(self, partitions):
        starts = partitions if isinstance(partitions, Mapping) else dict.fromkeys(partitions, 0)
        return iter([message for where, start in starts.items() for message in self.logs[where].read(start)[0]])

    def first_since(self, times_ms):
        later = {p: [m for m in self.logs[p].read()[0] if m.time_ms >= ms] for p, ms in times_ms.items()}
        return {p: (messages[0].offset(), messages[0].time_ms) for p, messages in later.items() if messages}

    def has_workers(self):
        """There is no consumer group to ask."""

    def unsettled(self, partitions, seconds):
        return []

    def sender(self, settings=None):
        return Sender(self, (settings or {}).get("transactional.id"))

    def each(self, step, items):
        return list(map(step, items))

    def end_transaction(self, id, state):
        if transaction := self.transactions.pop(id, None):
            transaction.state = state
            for log in transaction.logs:
                log.append(None, None, transaction=MARKER)


class Sender:
    """A `Sender` and its producer. Nothing reaches a log before a flush or a commit."""

    def __init__(self, brokers, id):
        self.producer, self._brokers, self._id, self._unsent = self, brokers, id, []

    def send(self, topic, key, value, partition=0, headers=()):
        self._unsent.append((self._brokers.logs[topic, partition], key, value, headers))

    def flush(self):
        unsent, self._unsent = self._unsent, []
        for log, *record in unsent:
            self._brokers.on_write(log.partition[0].rpartition(".")[2])
            if self._id:
                if self._fenced:
                    raise BrokerError("could not write: fenced")
                if log not in self._transaction.logs:
                    self._transaction.logs.append(log)
            log.append(*record, self._transaction if self._id else COMMITTED)
        if unsent:
            self._brokers.on_write("acknowledgement")

    def abandon(self):
        self._unsent = []

    def init_transactions(self, timeout):
        self._brokers.on_write("fence")
        self._brokers.end_transaction(self._id, "aborted")
        self._epoch = self._brokers.epochs[self._id] = object()

    def begin_transaction(self):
        self._transaction = Transaction()
        if not self._fenced:
            self._brokers.transactions[self._id] = self._transaction

    def commit_transaction(self, timeout):
        self.flush()
        if self._fenced:
            raise KafkaException(KafkaError(KafkaError._FENCED))
        self._brokers.end_transaction(self._id, "committed")
        self._brokers.on_write("commit")

    @property
    def _fenced(self):
        return self._brokers.epochs[self._id] is not self._epoch
