"""Giving a group history from files, and starting it afresh."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from lagrules.admin.seeds import seed_batches
from lagrules.agents.clock import now_ms
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.setup import set_up
from lagrules.agents.state.placements import Placement, Seed, claim
from lagrules.agents.state.progress import Progress, read_progress
from lagrules.files.pieces import Pieces
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.groups import Group


def seed(config: Config, histories: Mapping[str, Pieces]) -> None:
    """Give groups that have taken no readings their history. The same seed may be given twice; it counts once."""
    _check_times(config, histories)
    cluster = Cluster(config.kafka)
    placements = set_up(cluster, config)
    stored = read_progress(cluster, {placements[name].partition for name in histories})
    new = [
        name
        for name, history in histories.items()
        if _is_new(cluster, name, config.groups[name], placements[name], stored.get(name), history)
    ]
    for name in new:
        claim(cluster, {name: _send(cluster, name, config.groups[name], placements[name], histories[name])})


def rebuild(config: Config, names: Collection[str], histories: Mapping[str, Pieces]) -> None:
    """Void the state of jobs. Their owners then take `histories`, and all that the producers' topics retain."""
    _check_times(config, histories)
    cluster = Cluster(config.kafka)
    placements = set_up(cluster, config, rebuilding=names)
    new = {
        name: replace(old, generation=old.generation + 1, origin=_end(cluster, old), ledger={}, seeds=())
        for name, old in placements.items()
        if name in names
    }
    # The seed goes first, so that it lies before any live reading of the new generation.
    for name, history in histories.items():
        new[name] = _send(cluster, name, config.groups[name], new[name], history)
    claim(cluster, new)


def _check_times(config: Config, histories: Mapping[str, Pieces]) -> None:
    for name, history in histories.items():
        if history.span_ms[1] > now_ms() + config.groups[name].max_future.ms:
            raise InputError(
                f"the files have readings from the future, which would make all of group {name}'s live ones late"
            )


def _is_new(
    cluster: Cluster, name: str, group: Group, placement: Placement, stored: Progress | None, history: Pieces
) -> bool:
    """Whether the group still lacks this seed. If it could not take it whole, that is an error."""
    progress = Progress.at(placement, stored)
    if not placement.seeds and not progress.intake.taken:
        return True
    digest, ledger = seed_batches(group, placement, history)[0].slices[0].topic_id, progress.intake.ledger
    (start,) = cluster.starts([(cluster.kafka.topic("readings"), placement.partition)]).values()
    unread = [seed for seed in placement.seeds if ledger.get((seed.digest, 0), 0) < seed.readings]
    if any(max(seed.start, progress.offset) < start for seed in unread):
        fault = "had a seed that expired before a worker read it"
    elif digest in {seed.digest for seed in placement.seeds}:
        return False
    elif progress.intake.taken and (digest, 0) not in ledger:
        fault = "already has readings, so older ones would be late"
    elif any(seed.newest_ms >= history.span_ms[0] for seed in placement.seeds):
        fault = "already has a seed that these readings do not follow, so they would be late"
    else:
        return True
    raise ConfigError(
        f"group {name} {fault}; "
        f"run `lagrules rebuild CONFIG --group {name} FILE...` to start it afresh from all its files"
    )


def _send(cluster: Cluster, name: str, group: Group, placement: Placement, history: Pieces) -> Placement:
    """Write a seed, and return the placement that tells of it."""
    batches, sender, start = seed_batches(group, placement, history), cluster.sender(), _end(cluster, placement)
    for batch in batches:
        sender.send(cluster.kafka.topic("readings"), name, batch.pack(), partition=placement.partition)
    sender.flush()
    (last,) = batches[-1].slices
    sent = Seed(last.topic_id, last.end, history.span_ms[1], start, _end(cluster, placement))
    return replace(placement, seeds=(*placement.seeds, sent))


def _end(cluster: Cluster, placement: Placement) -> int:
    return sum(cluster.ends([(cluster.kafka.topic("readings"), placement.partition)]).values())
