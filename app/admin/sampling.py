"""What a worker would make of the newest records of each input topic. It writes nothing and joins no group."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from lagrules.agents.clock import now_ms
from lagrules.agents.forward.strangers import Strangers
from lagrules.agents.jobs.job import Decoder, Job
from lagrules.agents.jobs.kinds import decoders_of, new_job
from lagrules.agents.jobs.sensors.decoder import GroupDecoder
from lagrules.agents.kafka.cluster import Cluster, partitions_of
from lagrules.agents.kafka.differences import Audit, refuse_faults
from lagrules.agents.kafka.records import Records
from lagrules.agents.kafka.topics import compacted
from lagrules.agents.monitor.trouble import Watch
from lagrules.agents.setup import refuse_another_deployment
from lagrules.agents.state.batches import Batch, OffsetRange, Skipped
from lagrules.agents.state.placements import read_placements
from lagrules.models.config import Config
from lagrules.models.rejections import Rejection
from lagrules.models.wording import listed

_SAMPLE = 200
_LARGEST_SAMPLE = 20_000
_LARGEST_SAMPLE_BYTES = 64 << 20


class Finding(NamedTuple):
    group: str
    topic: str
    sampled: int
    understood: int
    example: str
    problem: str


def sample_topics(config: Config) -> tuple[list[Finding], list[str]]:
    """How each topic is read, and the faults that would keep a worker from counting its records."""
    cluster, decoders = Cluster(config.kafka), decoders_of(config)
    audit = Audit(cluster)
    refuse_faults([*audit.of_topics(), *audit.of_access(config)])
    if cluster.topics([config.kafka.topic("placements")]):
        refuse_another_deployment(cluster, config, read_placements(cluster))
    samples = _samples(cluster, config)
    shares = {
        name: {topic: decoder.select(topic, samples[topic]) for topic in decoder.topics if topic in samples}
        for name, decoder in decoders.items()
    }
    notes, faults = _topic_faults(cluster, config, samples)
    findings = []
    for name, decoder in decoders.items():
        job, watch = new_job(name, config), Watch(decoder.topics, decoder.idle_timeout_ms)
        for topic in decoder.topics:
            if topic not in samples:
                findings.append(Finding(name, topic, 0, 0, "", notes[topic]))
                continue
            own, strangers = shares[name][topic], Strangers({name: decoder})
            strangers.add(topic, samples[topic].skipped())
            skipped = strangers.take(name)
            rejections, doubtful, example = _judge(decoder, job, topic, own)
            watch.note(now_ms(), len(own), rejections, 0, skipped, doubtful)
            problem = "; ".join(filter(None, [_problem(samples[topic], own, rejections, skipped), notes.get(topic)]))
            findings.append(Finding(name, topic, len(own), len(own) - len(rejections), example, problem))
        if trouble := (isinstance(decoder, GroupDecoder) and decoder.trouble) or watch.trouble():
            faults.append(f"{name}: {trouble}")
        elif not any(shares[name].values()):
            faults.append(f"{name} would get no records; check that its producers write to {listed(decoder.topics, 3)}")
    return findings, faults


def _samples(cluster: Cluster, config: Config) -> dict[str, Records]:
    """The newest records of each topic that exists. One that many sensors share gives more, to show them all."""
    topics, sensors = cluster.topics(config.source_topics), Counter[str]()
    for group in config.wholes.values():
        sensors.update({topic: len(own) for topic, own in group.sensors_by_topic.items()})
    sizes = {topic: max(_SAMPLE, min(4 * sensors[topic], _LARGEST_SAMPLE), 2 * sensors[topic]) for topic in topics}
    batched = {topic for group in config.groups.values() if group.records for topic in group.topics}
    sizes |= dict.fromkeys(batched & topics.keys(), _SAMPLE)
    starts = {where: max(end - sizes[where[0]], 0) for where, end in cluster.ends(partitions_of(topics)).items()}
    rows = defaultdict(list)
    for message in cluster.read(starts):
        rows[message.topic()].append((message.offset() or 0, message.key(), message.value()))
    return {topic: _newest_bytes(Records.of(rows[topic])) for topic in topics}


def _newest_bytes(records: Records) -> Records:
    bytes_after = np.cumsum(records.sizes()[::-1])[::-1] - records.sizes()
    return records[np.flatnonzero(bytes_after < _LARGEST_SAMPLE_BYTES)]


def _topic_faults(cluster: Cluster, config: Config, samples: Mapping[str, Records]) -> tuple[dict[str, str], list[str]]:
    """A note on each topic that is missing or compacted, and those notes that are faults."""
    losing = "it is compacted, so readings that wait in it can be lost; set its cleanup.policy to delete"
    wrong = dict.fromkeys(compacted(cluster, samples), losing)
    missing = sorted(config.source_topics - samples.keys())
    others = sorted(cluster.names() - config.source_topics) if missing else []
    for topic in missing:
        # Names that differ only in their numbers are other sensors', not slips of the pen.
        alike = [name for name in others if _digits(name) == _digits(topic)]
        for close in get_close_matches(topic, alike, n=1, cutoff=1 - 1.5 / len(topic)):
            wrong[topic] = f"the topic does not exist; did you mean {close}?"
    remedy = "create" if config.kafka.create_topics else "wait for"
    notes = dict.fromkeys(missing, f"the topic does not exist; a worker would {remedy} it") | wrong
    return notes, [f"{topic}: {note}" for topic, note in wrong.items()]


def _digits(name: str) -> str:
    return "".join(filter(str.isdigit, name))


def _judge(decoder: Decoder, job: Job, topic: str, own: Records) -> tuple[list[Rejection], int, str]:
    """The rejections, how many of the other records have an implausible date, and one of them in words."""
    if not own:
        return [], 0, ""
    payload, rejections = decoder.decode(own, [(topic, len(own))], now_ms())
    rows = np.delete(np.arange(len(own)), [rejection.row for rejection in rejections])
    ranges = [OffsetRange(topic, "", 0, 1, 0, len(own), len(own))]
    # Held, as a rebuild is: topics are sampled one after another, which must make no reading late.
    batch = Batch(0, decoder.layout, now_ms(), ranges, own.offsets, payload, rejections, b"", hold=True)
    example = decoder.describe(payload, int(rows[-1])) if len(rows) else ""
    return [*rejections, *job.synchronize(batch, rows, {})], int(decoder.implausible(payload)[rows].sum()), example


def _problem(sample: Records, own: Records, rejections: Sequence[Rejection], skipped: Skipped) -> str:
    if not sample:
        return "the topic is empty"
    counts = Counter(rejection.reason for rejection in rejections)
    details = {rejection.reason: rejection.detail for rejection in rejections}
    problems = [f"{count} {reason}: {details[reason]}" for reason, count in counts.most_common()]
    if not own:
        problems.append("no record names a sensor of this group")
    if skipped.records:
        problems.append(f"{skipped.records} skipped, such as {skipped.example!r}")
    return "; ".join(problems)
