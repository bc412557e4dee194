"""confluent-kafka clients that share one configuration, and the few requests that we make with them."""

import logging
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec

from lagrules.models.errors import BrokerError, ConfigError
from lagrules.models.kafka import Kafka

TIMEOUT_SECONDS = 30.0
MAX_MESSAGE_BYTES = 4 << 20
_CONNECT_SECONDS = 10.0

Partition = tuple[str, int]

# librdkafka logs every failed attempt to connect. What matters of that reaches users as a BrokerError.
_client_log = logging.getLogger("lagrules.librdkafka")
_client_log.addHandler(logging.NullHandler())


class Topic(NamedTuple):
    id: str
    """Differs when a topic is deleted and made again under the same name."""
    partitions: int


def client_settings(kafka: Kafka) -> dict[str, Any]:
    """The settings that let any confluent-kafka client reach the brokers and log in."""
    settings: dict[str, Any] = {
        "bootstrap.servers": kafka.brokers,
        "client.id": kafka.prefix,
        "security.protocol": ("SASL_" if kafka.sasl_mechanism else "") + ("SSL" if kafka.tls else "PLAINTEXT"),
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        "logger": _client_log,
    }
    for key, path in {"ca": kafka.ca_file, "certificate": kafka.certificate_file, "key": kafka.key_file}.items():
        if path:
            if not path.is_file():
                raise ConfigError(f"kafka.{key}_file: there is no file {path}")
            settings[f"ssl.{key}.location"] = str(path)
    if kafka.sasl_mechanism:
        settings |= {
            "sasl.mechanism": kafka.sasl_mechanism,
            "sasl.username": kafka.username,
            "sasl.password": kafka.password(),
        }
    return settings


@contextmanager
def doing(what: str) -> Iterator[None]:
    """Turn the client's errors into a `BrokerError` that says what we were doing."""
    try:
        yield
    except KafkaException as error:
        raise BrokerError(f"could not {what}: {error.args[0].str()}") from None


def new_consumer(kafka: Kafka, wait_ms: int = 100) -> Consumer:
    """A reader of committed records, for `assign`: it joins no group and commits nothing.

    Assign it offset 0 for the start of a log: `OFFSET_BEGINNING` costs half a second on a new client.
    """
    own = {
        "group.id": kafka.topic("reader"),
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",
        "enable.partition.eof": True,
        "fetch.wait.max.ms": wait_ms,
        "fetch.queue.backoff.ms": 10,
    }
    return Consumer(client_settings(kafka) | own)


class Sender:
    """A producer that keeps order, repeats nothing, and reports a record that it could not deliver."""

    def __init__(self, kafka: Kafka, settings: Mapping[str, Any] | None = None) -> None:
        # The callback must not refer to `self`: that cycle would keep a dropped producer's threads and sockets alive.
        self._failures: deque[str] = deque(maxlen=1)
        own = {
            "enable.idempotence": True,
            "compression.type": "lz4",
            "linger.ms": 20,
            "message.max.bytes": MAX_MESSAGE_BYTES,
            "message.timeout.ms": 60_000,
            "partitioner": "murmur2_random",
            "retry.backoff.ms": 10,
            "delivery.report.only.error": True,
            "on_delivery": partial(_note_failure, self._failures),
        }
        self.producer = Producer({**client_settings(kafka), **own, **(settings or {})})
        # A producer that is not yet connected waits half a second before it asks for its id.
        with doing(f"reach Kafka at {kafka.brokers}"):
            self.producer.list_topics(kafka.topic("placements"), TIMEOUT_SECONDS)

    def send(self, topic: str, key: bytes | str | None, value: bytes | None, **where: Any) -> None:
        while True:
            try:
                return self.producer.produce(topic, value, key, **where)
            except BufferError:
                self.producer.poll(0.02)
            except KafkaException as error:
                raise BrokerError(f"could not write to {topic}: {error.args[0].str()}") from None

    def flush(self) -> None:
        """Wait until the brokers have every record sent so far."""
        with doing("write to Kafka"):
            while self.producer.flush(0.5):
                pass
        if self._failures:
            raise BrokerError(self._failures[0])


def _note_failure(failures: deque[str], error: KafkaError | None, message: Message) -> None:
    if error:
        failures.append(f"could not write to {message.topic()}: {error.str()}")


class Cluster:
    """Questions to the brokers. Making one checks that they can be reached."""

    def __init__(self, kafka: Kafka) -> None:
        self.kafka = kafka
        causes: deque[KafkaError] = deque(maxlen=20)
        settings: dict[str, Any] = client_settings(kafka) | {"error_cb": causes.append}
        with doing("set up a Kafka client"):
            self.admin = AdminClient(settings)
        try:
            self.brokers = len(self.admin.list_topics(timeout=_CONNECT_SECONDS).brokers)
        except KafkaException as error:
            self.admin.poll(0)
            telling = [cause for cause in causes if cause.code() != KafkaError._ALL_BROKERS_DOWN] or error.args
            raise BrokerError(
                f"cannot reach Kafka at {kafka.brokers}: {telling[-1].str()}. "
                "Check the [kafka] section, or start a broker with `lagrules broker`."
            ) from None

    def topics(self, names: Iterable[str]) -> dict[str, Topic]:
        """Those of `names` that exist."""
        if not (names := list(names)):
            return {}
        self.admin.poll(0)
        found = {}
        for name, answer in self.admin.describe_topics(TopicCollection(names), request_timeout=TIMEOUT_SECONDS).items():
            with doing(f"look up topic {name}"):
                if error_code(answer) != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    found[name] = Topic(str(answer.result().topic_id), len(answer.result().partitions))
        return found

    def starts(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.earliest())

    def ends(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(partitions, OffsetSpec.latest())

    def read(self, partitions: Iterable[Partition] | Mapping[Partition, int]) -> Iterator[Message]:
        """The committed records of `partitions`, up to their present ends or the first open transaction.

        A mapping gives the offset at which to start in each.
        """
        starts = partitions if isinstance(partitions, Mapping) else dict.fromkeys(partitions, 0)
        unread = set(starts)
        with closing(new_consumer(self.kafka, wait_ms=10)) as consumer:
            consumer.assign([TopicPartition(topic, number, start) for (topic, number), start in starts.items()])
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while unread:
                for message in consumer.consume(10_000, 0.02):
                    partition = (str(message.topic()), message.partition() or 0)
                    if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                        raise BrokerError(f"could not read {partition[0]}: {error.str()}")
                    if error:
                        unread.discard(partition)
                    elif partition in unread:
                        yield message
                    deadline = time.monotonic() + TIMEOUT_SECONDS
                if time.monotonic() > deadline:
                    raise BrokerError(f"could not read {min(unread)[0]}: no answer from {self.kafka.brokers}")

    def settle(self, partitions: Iterable[Partition]) -> None:
        """Wait until the transactions that have written to `partitions` so far are committed or aborted."""
        ends = self.ends(partitions)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            stable = self._offsets(ends, OffsetSpec.latest(), isolation_level=IsolationLevel.READ_COMMITTED)
            if not (unsettled := [partition for partition, end in ends.items() if stable[partition] < end]):
                return
            if time.monotonic() > deadline:
                raise BrokerError(f"a transaction stays open on {unsettled[0][0]}")
            time.sleep(0.02)

    def _offsets(self, partitions: Iterable[Partition], which: OffsetSpec, **how: Any) -> dict[Partition, int]:
        if not (asked := {TopicPartition(*partition): which for partition in partitions}):
            return {}
        # The client asks the leaders that it last heard of, and only a question about the topics brings it news.
        self.topics({where.topic for where in asked})
        how.setdefault("isolation_level", IsolationLevel.READ_UNCOMMITTED)
        with doing("look up offsets"):
            answers = self.admin.list_offsets(asked, request_timeout=TIMEOUT_SECONDS, **how)
            return {(where.topic, where.partition): answer.result().offset for where, answer in answers.items()}


def partitions_of(topics: Mapping[str, Topic]) -> list[Partition]:
    return [(name, number) for name, topic in topics.items() for number in range(topic.partitions)]


def error_code(answer: Future[Any]) -> int | None:
    error = answer.exception()
    return int(error.args[0].code()) if isinstance(error, KafkaException) else None


def headers_of(message: Message) -> dict[str, str]:
    pairs: Any = message.headers() or ()
    return {key: (value or b"").decode(errors="replace") for key, value in pairs}
