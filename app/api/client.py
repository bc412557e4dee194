"""`RuleClient`: the rules topic, folded, and the alerts, for downstream programs."""

import time
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from confluent_kafka import Message, TopicPartition

from lagrules.agents.kafka.clients import TIMEOUT_SECONDS, headers_of, marks_end, new_consumer, partition_of
from lagrules.agents.kafka.cluster import Cluster, partitions_of
from lagrules.agents.kafka.codecs import decode_object
from lagrules.agents.kafka.folding import Delta, Fold, Rule, add_net, group_and_id
from lagrules.api.alerts import Alert, AlertFeed
from lagrules.models.config import Config
from lagrules.models.errors import BrokerError
from lagrules.models.kafka import Kafka

__all__ = ["Delta", "RuleClient"]

_PATIENCE_SECONDS = 3.0


class RuleClient:
    """Holds each group's rules, always those of one whole refresh.

    It starts with the rules as they are. `poll`, or iterate, to follow their changes; the first call gives those
    rules as additions. Keywords are the keys of the `[kafka]` section. A client that stays away so long that
    compaction removes deltas it has not read starts afresh by itself, and reports only the difference.

    A client that is made `from_config` also takes a network's name for a group's.
    """

    def __init__(self, brokers: str = "localhost:9092", **kafka: Any) -> None:
        self._kafka = Kafka.parse({"brokers": brokers, **kafka})
        self._cluster = Cluster(self._kafka)
        self._consumer = new_consumer(self._kafka)
        self._folds: dict[str, Fold] = {}
        self._networks: dict[str, tuple[Collection[str], int | None]] = {}
        """The groups of each, and how many of their rules it keeps."""
        self._unreported: dict[tuple[str, str], Delta] = {}
        self._begin()
        self.sync()

    @classmethod
    def from_config(cls, config: Config | str | Path) -> Self:
        config = config if isinstance(config, Config) else Config.load(config)
        client = cls(**config.kafka.model_dump(exclude_unset=True))
        client._networks = {
            name: (config.groups_of(name), None if each.all else each.top) for name, each in config.networks.items()
        }
        return client

    def rules(self, group: str | None = None) -> list[Rule]:
        """The rules held for `group`, or for every group, best first."""
        names, top = self._meant(group)
        rules = [rule for name in names if name in self._folds for rule in self._folds[name].rules.values()]
        return sorted(rules, key=lambda rule: (-(rule.get("score") or 0), rule["id"]))[:top]

    def status(self, group: str) -> Mapping[str, Any] | None:
        """The `as_of`, `seq` and count of the rules held for `group`; None before its first refresh.

        A network's has the oldest `as_of` of its groups, their `rules` and `doubtful` sensors, and those `waiting`.
        """
        if group not in self._networks:
            return self._folds[group].status if group in self._folds else None
        names, top = self._networks[group]
        known = {name: status for name in names if (status := self.status(name))}
        if not known:
            return None
        rules = sum(status["rules"] for status in known.values())
        return {
            "as_of": min(status["as_of"] for status in known.values()),
            "rules": min(rules, top or rules),
            "doubtful": [doubt for status in known.values() for doubt in status.get("doubtful", ())],
            "waiting": [name for name in names if name not in known],
        }

    def sync(self) -> None:
        """Catch up with all that has been published. The next `poll` still reports the changes."""
        if not self._partitions:
            self._begin()
        wanted, deadline = self._statuses(), time.monotonic() + TIMEOUT_SECONDS
        while behind := [group for group, status in wanted.items() if _before(self.status(group), status)]:
            self._read(0.02)
            if not self._unread and time.monotonic() > deadline:
                raise BrokerError(
                    f"the rules of {behind[0]} do not match their status; a worker will publish them again"
                )

    def poll(self, timeout: float = 1.0) -> list[Delta]:
        """Wait up to `timeout` seconds for a refresh, and return its changes."""
        deadline = time.monotonic() + timeout
        self._read(0)
        while not self._unreported and time.monotonic() < deadline:
            self._read(0.02)
        deltas, self._unreported = list(self._unreported.values()), {}
        return deltas

    def alerts(self, group: str | None = None) -> list[Alert]:
        """The alerts that stand for `group`, or for every group, oldest first."""
        self._alerts.read(0)
        names, _ = self._meant(group)
        return [alert for alert in self._alerts.standing if group is None or alert["group"] in names]

    def poll_alerts(self, timeout: float = 1.0) -> list[Alert]:
        """Wait up to `timeout` seconds for alerts that are raised or end. The first call gives those that stand."""
        return self._alerts.poll(timeout)

    def follow_alerts(self) -> Iterator[Alert]:
        while True:
            yield from self.poll_alerts()

    def __iter__(self) -> Iterator[Delta]:
        while True:
            yield from self.poll()

    def close(self) -> None:
        self._consumer.close()
        if "_alerts" in vars(self):
            self._alerts.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @cached_property
    def _alerts(self) -> AlertFeed:
        return AlertFeed(self._cluster)

    def _meant(self, group: str | None) -> tuple[Collection[str], int | None]:
        return (self._folds, None) if group is None else self._networks.get(group, ([group], None))

    def _begin(self) -> None:
        topics = self._cluster.topics([self._kafka.topic("rules"), self._kafka.topic("status")])
        self._partitions = partitions_of(topics) if len(topics) == 2 else []
        statuses = self._statuses()
        self._cluster.settle(self._partitions)
        for group in statuses.keys() | self._folds.keys():
            self._fold(group).begin(statuses.get(group))
        self._consumer.assign([TopicPartition(*partition, 0) for partition in self._partitions])
        self._unread = set(self._partitions)
        self._well_at = time.monotonic()

    def _statuses(self) -> dict[str, dict[str, Any]]:
        messages = self._cluster.read(where for where in self._partitions if where[0] == self._kafka.topic("status"))
        return {(m.key() or b"").decode(): decode_object(value) for m in messages if (value := m.value())}

    def _read(self, seconds: float) -> None:
        messages = self._consumer.consume(10_000, seconds)
        for message in messages:
            self._take(message)
        if not self._unread:
            for fold in self._folds.values():
                add_net(self._unreported, fold.advance())
        stuck = not self._partitions or any(fold.missed or fold.behind for fold in self._folds.values())
        if not stuck or self._unread or (messages and not any(fold.missed for fold in self._folds.values())):
            self._well_at = time.monotonic()
        elif time.monotonic() - self._well_at > _PATIENCE_SECONDS:
            self._begin()

    def _take(self, message: Message) -> None:
        partition = partition_of(message)
        if marks_end(message):
            self._unread.discard(partition)
            return
        group, id = group_and_id(message.key())
        record = decode_object(value) if (value := message.value()) else None
        if id:
            self._fold(group).take(int(headers_of(message)["seq"]), id, record, catching_up=partition in self._unread)
        elif record and not _before(record, self._fold(group).announced or record):
            self._fold(group).announced = record

    def _fold(self, group: str) -> Fold:
        if group not in self._folds:
            self._folds[group] = Fold(group)
        return self._folds[group]


def _before(status: Mapping[str, Any] | None, other: Mapping[str, Any]) -> bool:
    return status is None or status["refresh"] < other["refresh"]
