"""A job as its last commit left it: loaded from its checkpoint or, if that is damaged, made again from `readings`."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice, takewhile

from confluent_kafka import Message

from lagrules.agents.forward.intake import Intake
from lagrules.agents.jobs.job import Decoder, Job
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.kafka.records import Records
from lagrules.agents.state.checkpoints import Checkpoints, DamagedCheckpointError, Manifest, restore
from lagrules.agents.state.formats import meaning_in_format_1
from lagrules.agents.state.placements import Placement
from lagrules.agents.state.progress import Progress
from lagrules.models.errors import ConfigError, LagrulesError
from lagrules.models.invalidation import carried_over
from lagrules.models.packing import pack, unnest, unpack
from lagrules.models.sources import SourceOptions

log = logging.getLogger(__name__)

_MEANING = "meaning"
_REPLAYED_AT_ONCE = 16


def recover(
    cluster: Cluster,
    name: str,
    options: SourceOptions,
    decoder: Decoder,
    job: Job,
    placement: Placement,
    progress: Progress,
    standing: Manifest,
    chunks: Mapping[str, bytes],
) -> tuple[Intake, Checkpoints]:
    """Fill the new `job`, and return what takes its next batches and what plans its next checkpoints."""
    meaning, intact = options.meaning, False
    rebuild = f"run `lagrules rebuild CONFIG --group {name}` to mine its retained input afresh"
    try:
        # Until it has taken a reading, a job has nothing that new settings could spoil.
        if parts := restore(progress.manifest, chunks) if progress.intake.taken else {}:
            format = progress.checkpoint_format
            meaning = carried_over(meaning_in_format_1(parts) if format == 1 else unpack(parts[_MEANING]), meaning)
            job.load(unnest("synchronizer", parts), unnest("miner", parts), format)
            intact = True
        intake = Intake(name, decoder, job, progress, placement.seeds)
    except ConfigError as error:
        raise ConfigError(f"{error}. Change it back, or {rebuild}") from None
    except DamagedCheckpointError as damage:
        readings = (cluster.kafka.topic("readings"), placement.partition)
        if cluster.starts([readings])[readings] > placement.origin or progress.regimes != (options.regime,):
            raise LagrulesError(f"{damage}, and its readings cannot be replayed; {rebuild}") from None
        log.warning("%s: %s; replaying its readings", name, damage)
        intake = Intake(name, decoder, job, Progress.at(placement, None))
        messages = takewhile(lambda m: (m.offset() or 0) < progress.offset, cluster.read({readings: placement.origin}))
        _replay(intake, job, (message for message in messages if message.key() == name.encode()))
    return intake, Checkpoints(name, standing, chunks, intact=intact, fixed={_MEANING: pack(meaning)})


def _replay(intake: Intake, job: Job, messages: Iterator[Message]) -> None:
    """What this gives is already published, so it is dropped."""
    while some := list(islice(messages, _REPLAYED_AT_ONCE)):
        if snapshot := intake.take(Records.of([(m.offset() or 0, m.key(), m.value()) for m in some])):
            job.mine([snapshot], None)


def end_of_readings(cluster: Cluster, partition: int) -> tuple[str, int]:
    """The topic's id, and the partition's next offset."""
    name = cluster.kafka.topic("readings")
    return cluster.topics([name])[name].id, cluster.ends([(name, partition)])[name, partition]


def where_to_resume(progress: Progress, readings_id: str, end: int) -> Progress:
    """If `readings` was deleted or cut short, go to its start: ingest sends again all that the job has not counted."""
    if progress.readings_id not in (None, readings_id) or progress.offset > end:
        progress = replace(progress, offset=0, regimes=(*progress.regimes, "another log"))
    return replace(progress, readings_id=readings_id)
