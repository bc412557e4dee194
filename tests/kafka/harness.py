"""Real worker processes, and a plain confluent-kafka consumer that shares no code with them."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections import defaultdict
from contextlib import closing, suppress

import msgpack
import tomli_w
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from lagrules.broker.processes import free_port

PATIENCE_SECONDS = 180
"""Only a test that fails waits this long."""


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.1)
    return result


def lagrules(*arguments, status=0):
    done = subprocess.run([sys.executable, "-m", "lagrules", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def by_id(jsonl):
    return {rule["id"]: rule for rule in map(json.loads, jsonl.splitlines())}


class Worker:
    def __init__(self, config, log, *options, module="lagrules", environment=None):
        self.port, self.log = free_port(), log
        command = [sys.executable, "-m", module, "worker", str(config), "--port", str(self.port), *options]
        with log.open("a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | (environment or {}))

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
    """One deployment: a configuration under a prefix of its own, and its workers."""

    def __init__(self, brokers, prefix, directory):
        self.brokers, self.prefix, self.directory = brokers, prefix, directory
        self.config = directory / "lagrules.toml"
        self.kafka = {"brokers": brokers, "prefix": prefix, "partitions": 3, "session_timeout_seconds": 3}
        self.workers = []
        self.client = {"bootstrap.servers": brokers, "log_level": 0}
        self.admin = AdminClient(self.client)
        self.producer = Producer(self.client | {"enable.idempotence": True, "message.max.bytes": 4 << 20})

    def configure(self, flows=None, **groups):
        """Unless a group says otherwise, each sensor has the topic `<prefix>.in.<sensor>`."""
        self.groups = {name: {"topic": self.source("{sensor}")} | group for name, group in groups.items()}
        self.config.write_text(
            tomli_w.dumps({"kafka": self.kafka, "groups": self.groups} | ({"flows": flows} if flows else {}))
        )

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
        self.workers.append(Worker(self.config, self.directory / f"worker{len(self.workers)}.log", *options, **how))
        return self.workers[-1]

    def close(self):
        for worker in self.workers:
            worker.kill()

    def logs(self):
        return "\n".join(f"--- {worker.log.name}\n{worker.log.read_text()[-3000:]}" for worker in self.workers[-4:])

    def send(self, topic, value, key=None, **where):
        encode = msgpack.packb if self.kafka.get("format") == "msgpack" else json.dumps
        self.producer.produce(topic, encode(value) if isinstance(value, dict) else value, key, **where)

    def flush(self):
        assert self.producer.flush(PATIENCE_SECONDS) == 0

    def decode(self, message):
        return (msgpack.unpackb if self.kafka.get("format") == "msgpack" else json.loads)(message.value())

    def read(self, name):
        """Every committed record of `<prefix>.<name>`."""
        topic = f"{self.prefix}.{name}"
        settings = {
            "group.id": "test",
            "enable.partition.eof": True,
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 10,
        }
        with closing(Consumer(self.client | settings | {"isolation.level": "read_committed"})) as consumer:
            unread = set(consumer.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, 0) for partition in unread])
            messages = []
            while unread:
                for message in consumer.consume(10_000, 0.02):
                    if not message.error():
                        messages.append(message)
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())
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
        return by_id(lagrules("mine", *files, "--config", self.config, "--group", group, "--format", "jsonl").stdout)


def headers(message):
    return {key: value.decode() for key, value in message.headers()}
