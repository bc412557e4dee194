"""What must exist in Kafka before a configuration can run."""

import time
from collections.abc import Collection, Mapping
from dataclasses import replace

from lagrules.agents.jobs.job import Decoder
from lagrules.agents.jobs.kinds import decoders_of
from lagrules.agents.kafka.cluster import Cluster, own_topics, partitions_of
from lagrules.agents.kafka.topics import ensure_sources, ensure_topics
from lagrules.agents.state.placements import Offsets, Placement, claim, read_placements
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError
from lagrules.models.wording import listed

_EXPIRY_SECONDS = 2


def set_up(
    cluster: Cluster, config: Config, *, rebuilding: Collection[str] = (), as_worker: bool = False
) -> dict[str, Placement]:
    """Create the missing topics, and give each job its partition. A job that is being rebuilt may be a new one."""
    partitions = ensure_topics(cluster, config if as_worker else None)
    placements = read_placements(cluster)
    placements |= {name: replace(placements[name], sensors=()) for name in rebuilding if name in placements}
    refuse_another_deployment(cluster, config, placements)
    ensure_sources(cluster, config.source_topics)
    return place(cluster, decoders_of(config), partitions)


def refuse_another_deployment(cluster: Cluster, config: Config, placements: Mapping[str, Placement]) -> None:
    """Two configurations that only happen to share a prefix would take each other's state and partitions."""
    prefix = config.kafka.prefix
    for name, group in config.groups.items():
        stored = placements[name].sensors if name in placements else ()
        if stored and set(stored).isdisjoint(group.sensors):
            raise ConfigError(
                f"the prefix {prefix} already has a group {name}, of other sensors ({listed(stored, 3)}). Choose "
                f"another kafka.prefix, or replace that group with `lagrules rebuild CONFIG --group {name}`"
            )
    # A worker that was killed stays a member until its session times out.
    deadline = time.monotonic() + config.kafka.session_timeout_seconds + _EXPIRY_SECONDS
    while placements and placements.keys().isdisjoint(config.jobs) and cluster.has_workers():
        if time.monotonic() > deadline:
            raise ConfigError(
                f"workers with the prefix {prefix} are running other groups ({listed(sorted(placements), 3)}). "
                "Choose another kafka.prefix, put all the groups in one file, or stop those workers first"
            )
        time.sleep(0.5)


def place(cluster: Cluster, decoders: Mapping[str, Decoder], partitions: int) -> dict[str, Placement]:
    """Give each job that has none the least loaded partition, and note each one's sensors."""
    placements, readings = read_placements(cluster), cluster.kafka.topic("readings")
    load = [0] * partitions
    for name in placements.keys() & decoders.keys():
        load[placements[name].partition] += placements[name].weight
    origins = cluster.ends((readings, partition) for partition in range(partitions))
    claims = {}
    for name, decoder in decoders.items():
        sensors = tuple(decoder.sensors)
        if name not in placements:
            partition = load.index(min(load))
            load[partition] += decoder.weight
            ledger = _present_ends(cluster, decoder) if decoder.start == "latest" else {}
            claims[name] = Placement(partition, 0, origins[readings, partition], ledger, decoder.weight, sensors)
        elif placements[name].sensors != sensors:
            claims[name] = replace(placements[name], sensors=sensors)
    return claim(cluster, claims) if claims else placements


def _present_ends(cluster: Cluster, decoder: Decoder) -> Offsets:
    topics = own_topics(cluster.topics(decoder.topics), decoder.topics)
    ends = cluster.ends(partitions_of(topics))
    return {(topics[name].id, partition): end for (name, partition), end in ends.items()}
