"""confluent-kafka clients that share one configuration."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer

from lagrules.agents.kafka.login import login_settings
from lagrules.agents.kafka.records import Partition
from lagrules.agents.kafka.tokens import tokens_of
from lagrules.models.errors import BrokerError, ConfigError
from lagrules.models.kafka import Kafka

TIMEOUT_SECONDS = 30.0
MAX_MESSAGE_BYTES = 4 << 20

_Client = TypeVar("_Client")

# librdkafka logs every failed attempt to connect. What matters of that reaches users as a BrokerError.
_client_log = logging.getLogger("lagrules.librdkafka")
_client_log.addHandler(logging.NullHandler())


def client_settings(kafka: Kafka) -> dict[str, Any]:
    """The settings that let any confluent-kafka client reach the brokers and log in."""
    own = {
        "bootstrap.servers": kafka.brokers,
        "client.id": kafka.prefix,
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        "logger": _client_log,
    }
    return own | login_settings(kafka)


def new_client(kind: Callable[[dict[str, Any]], _Client], kafka: Kafka, own: Mapping[str, Any]) -> _Client:
    settings = {**client_settings(kafka), **own, **kafka.properties}
    # A follower may lack the newest commit, and reading up to its end would lose that. Faust's consumer has no end.
    settings.pop("client.rack", None)
    if kafka.oauth:
        # Of a failure in its own request, the client would say only that it has no token.
        tokens_of(kafka.oauth).current()
    try:
        return kind(settings)
    except KafkaException as error:
        fault = BrokerError if error.args[0].code() == KafkaError.SASL_AUTHENTICATION_FAILED else ConfigError
        raise fault(f"the Kafka client refuses [kafka]: {error.args[0].str()}") from None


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
    return new_client(Consumer, kafka, own)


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
        self.producer = new_client(Producer, kafka, {**own, **(settings or {})})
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

    def abandon(self) -> None:
        """Give up the records that the brokers have not confirmed, and wait until the client has let go of them."""
        self.producer.purge(blocking=False)
        while len(self.producer):
            with suppress(KafkaException):
                self.producer.poll(0.02)


def _note_failure(failures: deque[str], error: KafkaError | None, message: Message) -> None:
    if error:
        failures.append(f"could not write to {message.topic()}: {error.str()}")


def headers_of(message: Message) -> dict[str, str]:
    pairs: Any = message.headers() or ()
    return {key: (value or b"").decode(errors="replace") for key, value in pairs}


def partition_of(message: Message) -> Partition:
    return str(message.topic()), message.partition() or 0


def marks_end(message: Message) -> bool:
    """Whether `message` is no record, but word that its partition is read to the end. Any other error is raised."""
    if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
        raise BrokerError(f"could not read {message.topic()}: {error.str()}")
    return bool(error)
