"""Seeing to it that the topics exist, at a worker's start and while it runs."""

import logging
from collections.abc import Iterable

from lagrules.agents.kafka.cluster import Cluster, partitions_of
from lagrules.agents.kafka.creation import create
from lagrules.agents.kafka.differences import Audit, in_words, refuse_faults, settings_of
from lagrules.agents.kafka.needs import source_need
from lagrules.models.config import Config
from lagrules.models.errors import LagrulesError
from lagrules.models.kafka import OWN_TOPICS
from lagrules.models.wording import listed

log = logging.getLogger(__name__)

_IF_DELETED = {
    "readings": "the workers read their input again from where they had got to",
    "changelog": "groups make their state again if they can, and otherwise ask for a rebuild",
    "progress": "groups start afresh from their retained input; `lagrules rebuild` gives them history from files",
    "placements": "groups may start afresh from their retained input; `lagrules rebuild` gives them history from files",
}


class OwnTopics:
    """Our topics as they were when the worker started."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._topics = cluster.topics(map(cluster.kafka.topic, OWN_TOPICS))

    def restore(self) -> None:
        """Make an output topic again that was deleted. Faust's table cannot go on with another inner topic."""
        kafka, now = self._cluster.kafka, self._cluster.topics(self._topics)
        changed = {name for name, topic in self._topics.items() if name not in now or now[name].id != topic.id}
        if inner := changed & set(map(kafka.topic, _IF_DELETED)):
            how = ", and it makes a new one" if kafka.create_topics else " once there is a new one"
            raise LagrulesError(f"topic {min(inner)} was deleted; start the worker again{how}")
        if changed:
            again = ", and is made again" if kafka.create_topics else ""
            log.warning("topic %s was deleted%s", ", ".join(sorted(changed)), again)
            ensure_topics(self._cluster)
            self._topics = self._cluster.topics(self._topics)


def ensure_topics(cluster: Cluster, worker: Config | None = None) -> int:
    """Create those of our topics that are missing, if we may, and return how many partitions they have.

    The error names every fault, and with a `worker`'s configuration also every ACL that it lacks.
    """
    audit = Audit(cluster)
    if audit.missing and cluster.kafka.create_topics:
        _report_deleted(cluster, audit)
        audit = Audit(cluster, create(cluster, audit.missing))
    differences = list(audit.of_topics())
    refuse_faults([*differences, *(audit.of_access(worker) if worker else ())])
    for line in in_words(differences):
        log.warning("%s", line)
    return audit.partitions


def ensure_sources(cluster: Cluster, names: Iterable[str]) -> None:
    """Create the producers' topics that are missing, with the brokers' own retention, if we may."""
    if cluster.kafka.create_topics:
        names = set(names)
        missing = sorted(names - cluster.describe(names).keys())
        if refusals := create(cluster, list(map(source_need, missing))):
            reason = next(iter(refusals.values()))
            log.warning("could not create %s: %s; readings are taken once it exists", listed(list(refusals), 3), reason)


def compacted(cluster: Cluster, names: Iterable[str]) -> list[str]:
    """Those of the topics that are compacted, as far as we are allowed to see their settings."""
    return [name for name, own in settings_of(cluster, names).items() if "compact" in own.get("cleanup.policy", "")]


def _report_deleted(cluster: Cluster, audit: Audit) -> None:
    inner = {cluster.kafka.topic(name): effect for name, effect in _IF_DELETED.items()}
    gone = [need.name for need in audit.missing if need.name in inner]
    if gone and any(cluster.ends(partitions_of(cluster.topics(inner.keys() & audit.visible))).values()):
        for name in gone:
            log.error("topic %s was deleted, and is made again: %s", name, inner[name])
