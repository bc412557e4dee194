"""Giving a group history from files, and starting it afresh."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from lagrules.agents.clock import now_ms
from lagrules.agents.jobs.sensors.decoder import layout_of, payload_of
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.setup import set_up
from lagrules.agents.state.batches import Batch, OffsetRange
from lagrules.agents.state.placements import Placement, Seed, claim
from lagrules.agents.state.progress import Progress, read_progress
from lagrules.mining.align.alignment import first_values
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.packing import pack
from lagrules.models.readings import Readings

SEED_TOPIC = "(seed)"
_BATCH_VALUES = 40_000


def seed(config: Config, histories: dict[str, Readings]) -> None:
    """Give groups that have taken no readings their history. The same seed may be given twice; it counts once."""
    cluster = Cluster(config.kafka)
    placements = set_up(cluster, config)
    stored = read_progress(cluster, {placements[name].partition for name in histories})
    new = {}
    for name, history in histories.items():
        placement = placements[name]
        batches = _seed_batches(config, name, placement, history)
        if _is_new(cluster, name, placement, Progress.at(placement, stored.get(name)), batches, history):
            new[name] = batches
    for name, batches in new.items():
        claim(cluster, {name: _send(cluster, name, placements[name], batches, histories[name])})


def rebuild(config: Config, names: Collection[str], histories: Iterable[tuple[str, Readings]] = ()) -> None:
    """Void the state of jobs. Their owners then take `histories`, and all that the producers' topics retain."""
    cluster = Cluster(config.kafka)
    placements = set_up(cluster, config, rebuilding=names)
    new = {
        name: replace(old, generation=old.generation + 1, origin=_end(cluster, old), ledger={}, seeds=())
        for name, old in placements.items()
        if name in names
    }
    # The seed goes first, so that it lies before any live reading of the new generation.
    for name, history in histories:
        new[name] = _send(cluster, name, new[name], _seed_batches(config, name, new[name], history), history)
    claim(cluster, new)


def _is_new(
    cluster: Cluster, name: str, placement: Placement, progress: Progress, batches: list[Batch], history: Readings
) -> bool:
    """Whether the group still lacks this seed. If it could not take it whole, that is an error."""
    digest, ledger = batches[0].slices[0].topic_id, progress.intake.ledger
    (start,) = cluster.starts([(cluster.kafka.topic("readings"), placement.partition)]).values()
    unread = [seed for seed in placement.seeds if ledger.get((seed.digest, 0), 0) < seed.readings]
    if any(max(seed.start, progress.offset) < start for seed in unread):
        fault = "had a seed that expired before a worker read it"
    elif digest in {seed.digest for seed in placement.seeds}:
        return False
    elif progress.intake.taken and (digest, 0) not in ledger:
        fault = "already has readings, so older ones would be late"
    elif any(seed.newest_ms >= history.time_ms.min() for seed in placement.seeds):
        fault = "already has a seed that these readings do not follow, so they would be late"
    else:
        return True
    raise ConfigError(
        f"group {name} {fault}; "
        f"run `lagrules rebuild CONFIG --group {name} FILE...` to start it afresh from all its files"
    )


def _seed_batches(config: Config, name: str, placement: Placement, history: Readings) -> list[Batch]:
    history = history[first_values(history).kept]
    history = history[np.argsort(history.time_ms, kind="stable")]
    if not len(history):
        raise InputError(f"the files have no readings for group {name}")
    if history.time_ms[-1] > now_ms() + config.groups[name].max_future.ms:
        raise InputError(
            f"the files have readings from the future, which would make all of group {name}'s live ones late"
        )
    digest, layout = blake2b(pack(payload_of(history)), digest_size=8).hexdigest(), layout_of(config.groups[name])
    size = _BATCH_VALUES // history.values.shape[1]
    batches = []
    for start in range(0, len(history), size):
        part = history[start : start + size]
        end = start + len(part)
        slices, blanks = [OffsetRange(SEED_TOPIC, digest, 0, 1, start, end, len(part))], [None] * len(part)
        batch = Batch(
            placement.generation,
            layout,
            now_ms(),
            slices,
            np.arange(start, end),
            payload_of(part),
            (),
            pack((blanks, blanks)),
        )
        batches.append(replace(batch, hold=True, final=end == len(history)))
    return batches


def _send(cluster: Cluster, name: str, placement: Placement, batches: list[Batch], history: Readings) -> Placement:
    """Write a seed, and return the placement that tells of it."""
    sender, start = cluster.sender(), _end(cluster, placement)
    for batch in batches:
        sender.send(cluster.kafka.topic("readings"), name, batch.pack(), partition=placement.partition)
    sender.flush()
    (last,) = batches[-1].slices
    sent = Seed(last.topic_id, last.end, int(history.time_ms.max()), start, _end(cluster, placement))
    return replace(placement, seeds=(*placement.seeds, sent))


def _end(cluster: Cluster, placement: Placement) -> int:
    return sum(cluster.ends([(cluster.kafka.topic("readings"), placement.partition)]).values())
