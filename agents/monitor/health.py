"""How each group is doing, read from what its owner last committed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lagrules.agents.kafka.cluster import Cluster, own_topics, partitions_of
from lagrules.agents.state.placements import read_placements
from lagrules.agents.state.progress import JobStatus, Progress, read_progress
from lagrules.models.config import Config

UNATTENDED_SECONDS = 120
"""An owner commits at least every 30 seconds, even with no readings. This finds out a worker that hangs."""


@dataclass(frozen=True)
class Health(JobStatus):
    lag: int = 0
    """Offsets of the producers' topics that are not yet counted."""
    rejections: Mapping[str, int] = field(default_factory=dict)
    lost: int = 0
    heard_ms: int = 0
    """When ingest last saw a record for it; 0 is never."""
    usual_pause_ms: int = 0
    """How long its records stay away, if they come in uploads."""
    deserted: bool = False
    """Whether Kafka knows of no worker at all, as it does a session's timeout after the last one dies."""

    def is_attended(self, now_ms: int) -> bool:
        return not self.deserted and now_ms - (self.committed_ms or 0) < UNATTENDED_SECONDS * 1000


def read_health(config: Config, cluster: Cluster | None = None) -> dict[str, Health]:
    """Pass `cluster` when asking again and again, to keep its connections."""
    cluster = cluster or Cluster(config.kafka)
    placements = read_placements(cluster) if cluster.topics([config.kafka.topic("placements")]) else {}
    stored = read_progress(cluster, {placement.partition for placement in placements.values()})
    topics = cluster.topics(config.source_topics)
    starts, ends = cluster.starts(partitions_of(topics)), cluster.ends(partitions_of(topics))
    health, deserted = dict.fromkeys(config.jobs, Health()), bool(placements) and cluster.has_workers() is False
    for name in health.keys() & placements.keys():
        progress, lag = Progress.at(placements[name], stored.get(name)), 0
        consumed, own = progress.intake, own_topics(topics, config.jobs[name].topics)
        for topic, number in partitions_of(own):
            position = max(consumed.ledger.get((own[topic].id, number), 0), starts[topic, number])
            lag += max(ends[topic, number] - position, 0)
        health[name] = Health(
            **vars(progress.health),
            lag=lag,
            rejections=consumed.rejected,
            lost=consumed.lost,
            heard_ms=consumed.recent.heard_ms,
            usual_pause_ms=consumed.recent.usual_pause_ms,
            deserted=deserted,
        )
    return health
