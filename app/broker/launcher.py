"""One node of Apache Kafka, broker and controller at once, on loopback."""

import subprocess
import time
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self
from uuid import uuid4

from lagrules.broker.java import java_command
from lagrules.broker.processes import LOOPBACK, Child, check_port, free_port
from lagrules.models.errors import BrokerError, ConfigError

_START_SECONDS = 180
ONE_NODE: Mapping[str, object] = {
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}


def new_cluster_id() -> str:
    return urlsafe_b64encode(uuid4().bytes).decode().rstrip("=")


class Broker:
    """A broker that keeps its data, settings and log in `directory`, and may be started again after it has stopped.

    `properties` override server properties. `format_options` go to `kafka-storage format` when the directory is new.
    """

    def __init__(
        self,
        directory: Path,
        port: int,
        properties: Mapping[str, object] | None = None,
        *,
        cluster_id: str | None = None,
        controller_port: int | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        self.directory = directory.absolute()
        self.port = port
        self.address = f"{LOOPBACK}:{port}"
        self.log = self.directory / "kafka.log"
        controller = f"{LOOPBACK}:{controller_port or free_port()}"
        self.properties = {
            **ONE_NODE,
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "PLAINTEXT",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
            # Relative, since Kafka splits this property at commas, which a folder's name may have.
            "log.dirs": "data",
            # A node that was killed may not join again until its old session has run out.
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            **(properties or {}),
        }
        self._format_options = (f"--cluster-id={cluster_id or new_cluster_id()}", *format_options)
        self._child: Child | None = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.running

    def start(self) -> None:
        """Return once clients can connect."""
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Start without waiting, as the nodes of a cluster must: none is ready until most are up."""
        check_port(self.port)
        java = java_command()
        lines = "".join(f"{key}={value}\n" for key, value in self.properties.items())
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            (self.directory / "kafka.properties").write_text(lines)
        except OSError as error:
            raise ConfigError(f"{self.directory}: {error.strerror}; choose another folder with --dir") from None
        if not (self.directory / "data" / "meta.properties").exists():
            command = [*java, "kafka.tools.StorageTool", "format", "--config=kafka.properties", *self._format_options]
            done = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
            if done.returncode:
                raise BrokerError(f"Kafka cannot set up {self.directory}: {_cause(done.stdout + done.stderr)}")
        self._child = Child([*java, "kafka.Kafka", "kafka.properties"], self.log, self.directory)

    def wait_until_ready(self) -> None:
        assert self._child, "launch comes first"
        deadline = time.monotonic() + _START_SECONDS
        try:
            while "Kafka Server started" not in self._child.output():
                if not self.running or time.monotonic() > deadline:
                    raise BrokerError(f"Kafka did not start: {_cause(self._child.output())} (see {self.log})")
                time.sleep(0.1)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        if child := self._child:
            self._child = None
            child.stop()

    def kill(self) -> None:
        """End it as a crash would."""
        if child := self._child:
            self._child = None
            child.kill()


def _cause(output: str) -> str:
    """The line of Java's output that is most likely to say what went wrong."""
    lines = [line for line in output.splitlines() if line and not line[0].isspace()]
    errors = [line for line in lines if "Exception" in line]
    return (errors or lines or ["it gave no reason"])[-1]
