"""Real worker processes, and a plain confluent-kafka consumer that shares no code with them."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections import defaultdict
from contextlib import suppress

import msgpack
import tomli_w
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from lagrules.broker.processes import free_port
from tests.commands import PATIENCE_SECONDS, Fork, printed_by
from tests.commands import lagrules as lagrules

_READING = {
    "group.id": "test",
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "enable.auto.commit": False,
    "fetch.wait.max.ms": 10,
}


def wait_for(condition, what):
    """The longer it takes, the less often it looks, since looking takes the processors from what is awaited."""
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.05
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(pause := min(1.5 * pause, 0.6))
    return result


def by_id(jsonl):
    return {rule["id"]: rule for rule in map(json.loads, jsonl.splitlines())}


class Worker:
    """A `fresh` one starts as users start it: it does its own imports, and hashes strings its own way.

    So does one of another installation, whose interpreter is `python`.
    """

    def __init__(self, config, log, *options, module="lagrules", environment=None, fresh=False, python=None):
        self.port, self.log = free_port(), log
        arguments = ["worker", str(config), "--port", str(self.port), *options]
        if fresh or python:
            command = [python or sys.executable, "-m", module, *arguments]
            environment = os.environ | (environment or {})
            with log.open("a") as output:
                self.process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        else:
            self.process = Fork(module, arguments, log, log, environment)

    def get(self, path):
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=5) as answer:
            return answer.read().decode()
        return None

    def ready(self):
        wait_for(lambda: self.get("/healthz") or self.process.poll() is not None, self.log.read_text)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE_SECONDS)

    def kill(self):
        self.stop(signal.SIGKILL)


class Site:
    """One deployment: a configuration under a prefix of its own, and its workers. `fresh` is as for `Worker`."""

    def __init__(self, brokers, prefix, directory, fresh=False):
        self.brokers, self.prefix, self.directory, self.fresh = brokers, prefix, directory, fresh
        self.config = directory / "lagrules.toml"
        self.kafka = {"brokers": brokers, "prefix": prefix, "partitions": 3, "session_timeout_seconds": 3}
        self.workers = []
        self.client = {"bootstrap.servers": brokers, "log_level": 0, "reconnect.backoff.max.ms": 500}
        self.admin = AdminClient(self.client)
        self.producer = Producer(self.client | {"enable.idempotence": True, "message.max.bytes": 4 << 20})
        self._consumer = None

    def configure(self, flows=None, schema_registry=None, **groups):
        """Unless a group says otherwise, each sensor has the topic `<prefix>.in.<sensor>`."""
        self.groups = {name: {"topic": self.source("{sensor}")} | group for name, group in groups.items()}
        sections = {"kafka": self.kafka, "schema_registry": schema_registry, "groups": self.groups, "flows": flows}
        self.config.write_text(tomli_w.dumps({name: keys for name, keys in sections.items() if keys}))

    def source(self, name):
        return f"{self.prefix}.in.{name}"

    def create(self, topic, partitions=1, **config):
        settings = {key.replace("_", "."): str(value) for key, value in config.items()}
        self.admin.create_topics([NewTopic(topic, partitions, config=settings)])[topic].result()

    def alter(self, name, key, value):
        entry = ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", f"{self.prefix}.{name}", incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()

    def start(self, *options, **how):
        log = self.directory / f"worker{len(self.workers)}.log"
        self.workers.append(Worker(self.config, log, *options, **{"fresh": self.fresh} | how))
        return self.workers[-1]

    def close(self):
        for worker in self.workers:
            worker.kill()
        if self._consumer is not None:
            self._consumer.close()
            self._consumer = None

    def logs(self):
        return "\n".join(f"--- {worker.log.name}\n{worker.log.read_text()[-3000:]}" for worker in self.workers[-4:])

    def send(self, topic, value, key=None, **where):
        encode = msgpack.packb if self.kafka.get("format") == "msgpack" else json.dumps
        self.producer.produce(topic, encode(value) if isinstance(value, dict) else value, key, **where)

    def flush(self):
        assert self.producer.flush(PATIENCE_SECONDS) == 0

    def decode(self, message):
        return (msgpack.unpackb if self.kafka.get("format") == "msgpack" else json.loads)(message.value())

    def read(self, name, offsets=None):
        """Every committed record of `<prefix>.<name>` that the broker holds now, or those from `offsets` on."""
        if self._consumer is None:
            self._consumer = Consumer(self.client | _READING)
        consumer, topic = self._consumer, f"{self.prefix}.{name}"
        unread = set(consumer.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, number, (offsets or {}).get(number, 0)) for number in unread])
        messages, deadline = [], time.monotonic() + PATIENCE_SECONDS
        while unread:
            assert time.monotonic() < deadline, f"gave up reading {topic}"
            for message in consumer.consume(10_000, 0.005):
                if not message.error():
                    messages.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
        consumer.unassign()
        return messages

    def status(self, group):
        records = [self.decode(message) for message in self.read("status") if message.key() == group.encode()]
        return records[-1] if records else {}

    def mined(self, group, as_of):
        """Wait until `group` has published the rules of tick `as_of`, and return them."""
        wait_for(
            lambda: self.status(group).get("as_of") == as_of, lambda: f"{as_of}: {self.status(group)}\n{self.logs()}"
        )
        return self.rules(group)

    def deltas(self, group):
        return [message for message in self.read("rules") if message.key().startswith(f"{group}/".encode())]

    def rules(self, group):
        """The rules topic, folded up to the newest status record."""
        status = self.status(group)

        def folded():
            rules = {}
            for message in self.deltas(group):
                if int(headers(message)["seq"]) <= status["seq"]:
                    id = message.key().decode().partition("/")[2]
                    rules[id] = message.value() and self.decode(message)
                    last = int(headers(message)["seq"])
                    if last == status["seq"]:
                        return [{id: rule for id, rule in rules.items() if rule}]
            return [{}] if status["seq"] == 0 else None

        (rules,) = wait_for(folded, f"the deltas of {status}")
        assert len(rules) == status["rules"]
        return rules

    def events(self, group):
        return [self.decode(message) for message in self.read("events") if message.key() == group.encode()]

    def rejected(self):
        """Records by reason."""
        messages = defaultdict(list)
        for message in self.read("rejected"):
            messages[headers(message)["reason"]].append(message)
        return messages

    def mine(self, group, *files):
        return by_id(printed_by("mine", *files, "--config", self.config, "--group", group, "--format", "jsonl"))


def headers(message):
    return {key: value.decode() for key, value in message.headers()}
