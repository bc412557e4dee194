"""What a deployment needs of a cluster: its topics, their settings, and its ACLs."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from lagrules.agents.kafka.clients import MAX_MESSAGE_BYTES
from lagrules.models.config import Config
from lagrules.models.kafka import OWN_TOPICS, Kafka
from lagrules.models.spans import DAY_MS

TopicSettings = Mapping[str, str | float]
Pattern = Literal["literal", "prefixed"]

REPLICAS = 3


def _log(days: int) -> TopicSettings:
    return {"cleanup.policy": "delete", "retention.ms": days * DAY_MS}


# Only what the promises need, which every managed service allows.
_STATE: TopicSettings = {"cleanup.policy": "compact"}
_SETTINGS: dict[str, TopicSettings] = {
    "readings": _log(7),
    "changelog": _STATE,
    "progress": _STATE,
    "placements": {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1},
    "rules": _STATE,
    "status": _STATE,
    "events": _log(35),
    "forecasts": _log(1),
    "alerts": _log(14),
    "rejected": _log(14),
    "flow-rules": _log(35),
}
# Kafka never compacts the segment that is being written, so small segments keep a restart's reading short.
_SMALL_SEGMENTS = {"segment.bytes": 4 << 20, "segment.ms": 600_000, "min.cleanable.dirty.ratio": 0.2}
_TOMBSTONES_MS = {"changelog": 600_000, "rules": DAY_MS}


class TopicNeed(NamedTuple):
    name: str
    partitions: int
    settings: TopicSettings
    tuning: TopicSettings
    """Good to have where a cluster allows it."""

    def wishes(self, replicas: int) -> list[TopicSettings]:
        """The settings to ask for, best first. A service that refuses those of durability has its own."""
        in_sync = {"min.insync.replicas": max(replicas - 1, 1)}
        clean = {"unclean.leader.election.enable": "false"}
        return [{**self.settings, **in_sync, **clean, **self.tuning}, {**self.settings, **in_sync}, self.settings]


class Acl(NamedTuple):
    resource: Literal["topic", "group", "transactional-id"]
    pattern: Pattern
    name: str
    operations: tuple[str, ...]


def own_needs(kafka: Kafka, partitions: int) -> list[TopicNeed]:
    needs = []
    for name in OWN_TOPICS:
        settings = _SETTINGS[name]
        tuning = dict(_SMALL_SEGMENTS if settings is _STATE else {})
        if name in _TOMBSTONES_MS:
            tuning["delete.retention.ms"] = _TOMBSTONES_MS[name]
        needed = {**settings, "max.message.bytes": MAX_MESSAGE_BYTES}
        needs.append(TopicNeed(kafka.topic(name), 1 if name == "placements" else partitions, needed, tuning))
    return needs


def source_need(name: str) -> TopicNeed:
    """A producers' topic may have any partitions and retention."""
    return TopicNeed(name, 1, {}, {})


def acls(config: Config) -> list[Acl]:
    """All that a worker's principal must be allowed. The other commands need no more, but `replay` writes."""
    kafka = config.kafka
    create = ("Create",) if kafka.create_topics else ()
    sources: set[tuple[Pattern, str]] = {("literal", section.topic) for section in config.flows.values()}
    for group in config.groups.values():
        start, found, _ = group.topic.partition("{sensor}") if isinstance(group.topic, str) else ("", "", "")
        sources |= {("prefixed", start)} if start and found else {("literal", topic) for topic in group.topics}
    return [
        Acl("topic", "prefixed", kafka.topic(""), ("Read", "Write", "Describe", "DescribeConfigs", *create)),
        *(Acl("topic", pattern, name, ("Read", "Describe")) for pattern, name in sorted(sources)),
        Acl("group", "literal", kafka.prefix, ("Read", "Describe")),
        Acl("group", "literal", kafka.topic("reader"), ("Describe",)),
        Acl("transactional-id", "prefixed", kafka.topic(""), ("Write", "Describe")),
    ]
