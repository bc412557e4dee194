"""Reads the public topics into a `Board`, in threads that start afresh whenever Kafka fails them.

When the topics lose what was read from them, the board is replaced by an empty one, and every reader starts again.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from threading import Event, Lock, Thread
from typing import Self

from confluent_kafka import KafkaException, Message, TopicPartition

from lagrules.agents import clock
from lagrules.agents.kafka.clients import headers_of, marks_end, new_consumer, partition_of
from lagrules.agents.kafka.cluster import Cluster, partitions_of
from lagrules.agents.kafka.codecs import DECODE_ERRORS, decode_object
from lagrules.agents.kafka.records import Partition
from lagrules.agents.monitor.health import read_health
from lagrules.agents.state.placements import read_placements
from lagrules.api.client import Delta, RuleClient
from lagrules.dashboard.board import LOG_LENGTH, Board, GroupBoard
from lagrules.dashboard.liveness import Link, Outage
from lagrules.dashboard.overview import ticks_held
from lagrules.dashboard.present import Present
from lagrules.dashboard.ranking import held_of
from lagrules.dashboard.recent import group_of, last_records
from lagrules.dashboard.views import Record
from lagrules.mining.arrivals.records import arrival_of, is_arrival
from lagrules.mining.summary import Mined
from lagrules.mining.survey.findings import survey_given
from lagrules.models.config import Config
from lagrules.models.errors import BrokerError
from lagrules.models.events import Events
from lagrules.models.groups import Group
from lagrules.models.survey import Doubt

log = logging.getLogger(__name__)

# How many offsets before the end of a partition reading starts. The page has no use for older records.
_TAILS = {"events": None, "forecasts": 20_000, "alerts": 200_000, "rejected": 2000, "flow-rules": 20_000}
# The same for a network's groups, of which the overview needs only the pace, the last tick and the open alerts.
_MEMBERS_TAILS = {"events": 500, "alerts": 20_000}
_OPENED_ALERTS = 10_000
_HEALTH_SECONDS = 2
_ANSWER_SECONDS = 5
_UNANSWERED_MS = 11_000
_REST_PER_SECOND_SURVEYED = 20

GoingWell = Callable[[], bool]


@dataclass
class _Reading:
    """A board, and how far the topics have been read into it."""

    board: Board
    reset_ms: int | None = None
    topic_ids: dict[str, str] = field(default_factory=dict)
    next_offsets: dict[Partition, int] = field(default_factory=dict)
    members_offsets: dict[Partition, int] = field(default_factory=dict)
    """Where the records of a network's groups begin to be taken."""
    meanwhile: dict[str, list[Message]] = field(default_factory=dict)
    """What has come for a group while its past is being read."""
    has_records: bool = False
    has_rules: bool = False


class Feed:
    """Hold `lock` to use `board`."""

    def __init__(self, config: Config) -> None:
        self._config, self._reading, self.lock = config, _Reading(Board(config)), Lock()
        self._kinds = {config.kafka.topic(kind): kind for kind in _TAILS}
        self._faults: dict[str, Outage] = {}
        self._answered_ms = clock.now_ms()
        self._no_answer = f"Kafka at {config.kafka.brokers} does not answer. Trying again."
        self._stopping = Event()

    def __enter__(self) -> Self:
        for follow in self._follow_health, self._follow_records, self._follow_rules, self._open_members:
            Thread(target=self._persist, args=[follow], daemon=True).start()
        Thread(target=self._keep_surveying, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()

    @property
    def board(self) -> Board:
        return self._reading.board

    @property
    def link(self) -> Link:
        reading, outage = self._reading, min(self._faults.copy().values(), default=None)
        # A question that was under way when the broker died takes long to fail.
        if not outage and clock.now_ms() - self._answered_ms > _UNANSWERED_MS:
            outage = Outage(self._answered_ms, self._no_answer)
        return Link(outage, reading.has_records and reading.has_rules, reading.reset_ms)

    def _persist(self, follow: Callable[[_Reading, GoingWell], None]) -> None:
        def going_well() -> bool:
            self._faults.pop(follow.__name__, None)
            return reading is self._reading and not self._stopping.is_set()

        while not self._stopping.is_set():
            reading = self._reading
            try:
                follow(reading, going_well)
            except Exception as error:
                if not isinstance(error, BrokerError | KafkaException):
                    log.exception("could not follow the topics")
                earlier = self._faults.get(follow.__name__)
                self._faults[follow.__name__] = Outage(earlier.since_ms if earlier else self._answered_ms, str(error))
                self._stopping.wait(1)

    def _follow_health(self, reading: _Reading, going_well: GoingWell) -> None:
        cluster = Cluster(self._config.kafka)
        while True:
            # Readers wait out a lost broker in silence, so this question is what notices it.
            try:
                cluster.admin.list_topics(timeout=_ANSWER_SECONDS)
            except KafkaException:
                raise BrokerError(self._no_answer) from None
            self._answered_ms = clock.now_ms()
            if _was_reset(reading, cluster):
                with self.lock:
                    self._reading = _Reading(Board(self._config), clock.now_ms())
                    self._faults.clear()
                return
            health = read_health(self._config, cluster)
            self._answered_ms = clock.now_ms()
            with self.lock:
                for job in reading.board.jobs():
                    job.take_health(health[job.name])
            if not going_well() or self._stopping.wait(_HEALTH_SECONDS):
                return

    def _follow_rules(self, reading: _Reading, going_well: GoingWell) -> None:
        board, groups = reading.board, self._config.groups
        with RuleClient.from_config(self._config) as client:
            client.poll(0)
            changed = set(groups)
            deltas: list[Delta] = []
            findings = _findings(client, changed)
            while going_well():
                # Rules without a score are ranked by the events, so those come first.
                ready = {name for name in changed & groups.keys() if reading.has_records or not groups[name].all}
                held = {name: self._held(board, name, client.rules(name)) for name in ready}
                with self.lock:
                    for delta in deltas:
                        if delta.group in board.groups:
                            board.groups[delta.group].take_change(delta)
                    for name, (rules, total) in held.items():
                        for each in board.of_group(name):
                            each.take_rules(rules, total, findings[name])
                reading.has_rules, deltas = True, client.poll(0.5)
                before, findings = findings, _findings(client, groups)
                changed = (changed - ready) | {delta.group for delta in deltas}
                changed |= {name for name in findings if findings[name] != before[name]}

    def _held(self, board: Board, name: str, rules: Sequence[Record]) -> tuple[Sequence[Record], int]:
        group = self._config.groups[name]
        with self.lock:
            events = board.groups[name].events() if name in board.groups else Events.empty(group.sensors)
        return held_of(rules, events, group), len(rules)

    def _follow_records(self, reading: _Reading, going_well: GoingWell) -> None:
        cluster = Cluster(self._config.kafka)
        while len(topics := cluster.topics(self._kinds)) < len(self._kinds):
            reading.has_records = True
            if not going_well() or self._stopping.wait(0.5):
                return
        reading.topic_ids = {name: topic.id for name, topic in topics.items()} | reading.topic_ids
        partitions = partitions_of(topics)
        starts, ends = cluster.starts(partitions), cluster.ends(partitions)
        tails = self._tails(reading, cluster, ends)
        offsets = {where: reading.next_offsets.get(where, max(starts[where], tails[where])) for where in partitions}
        midway = {where for where in partitions if tails[where] > starts[where]} - reading.next_offsets.keys()
        reading.next_offsets |= {where: at for where, at in offsets.items() if self._kinds[where[0]] != "flow-rules"}
        unread = set(partitions)
        with closing(new_consumer(self._config.kafka)) as consumer:
            consumer.assign([TopicPartition(*where, offset) for where, offset in offsets.items()])
            while going_well():
                messages = consumer.consume(1000, 0.1)
                with self.lock:
                    for message in messages:
                        if marks_end(message):
                            unread.discard(partition_of(message))
                        else:
                            self._take(reading, message, partition_of(message) in midway)
                            midway.discard(partition_of(message))
                reading.has_records |= not unread

    def _tails(self, reading: _Reading, cluster: Cluster, ends: Mapping[Partition, int]) -> dict[Partition, int]:
        """Where to begin in each partition. One that has only networks' groups is read from near its end."""
        kinds = {where: self._kinds[where[0]] for where in ends}
        tails = {where: end - (_TAILS[kinds[where]] or end) for where, end in ends.items()}
        if not self._config.networks:
            return tails
        short = {where: end - _MEMBERS_TAILS.get(kinds[where], 0) for where, end in ends.items()}
        reading.members_offsets = short | reading.members_offsets
        others = {own.partition for name, own in read_placements(cluster).items() if name in reading.board.sections}
        return {where: (tails if where[1] in others else short)[where] for where in ends}

    def _take(self, reading: _Reading, message: Message, midway: bool) -> None:
        where, offset, board = partition_of(message), message.offset() or 0, reading.board
        reading.next_offsets[where], kind = offset + 1, self._kinds[where[0]]
        name = group_of(message, kind)
        if name in reading.meanwhile:
            reading.meanwhile[name].append(message)
        if name in board.members and (offset < reading.members_offsets[where] or kind not in _MEMBERS_TAILS):
            self._give(message, [board.groups[name]] if name in board.groups else [])
        elif kind != "flow-rules":
            self._give(message, board.of_group(name))
        elif name in board.flows:
            with _skipping_strays(message):
                board.flows[name].take_rule(decode_object(message.value() or b""), offset, midway=midway)

    def _give(self, message: Message, boards: Sequence[Present]) -> None:
        if not boards:
            return
        kind, time_ms = self._kinds[partition_of(message)[0]], message.timestamp()[1]
        with _skipping_strays(message):
            record = headers_of(message) if kind == "rejected" else decode_object(message.value() or b"")
            for board in boards:
                if kind == "events":
                    board.take_event(record, time_ms)
                elif kind == "alerts":
                    board.take_alert(record)
                elif kind == "forecasts" and isinstance(board, GroupBoard):
                    board.take_forecast(record)
                elif kind == "rejected" and isinstance(board, GroupBoard):
                    sensor = sensor_of(board.group, record["topic"], message.key(), message.value())
                    board.take_rejection(record, time_ms, sensor)

    def _open_members(self, reading: _Reading, going_well: GoingWell) -> None:
        """Read the past of each group of a network that a page asks for, the latest request first."""
        board = reading.board
        while going_well() and not self._stopping.wait(0.1):
            with self.lock:
                wanted = [name for name in board.viewed_ms if name not in board.groups and reading.has_records]
                if not wanted:
                    continue
                reading.meanwhile, ends = {wanted[-1]: []}, reading.next_offsets.copy()
            try:
                opened = self._past_of(wanted[-1], ends)
                with self.lock:
                    for message in reading.meanwhile.pop(opened.name):
                        self._give(message, [opened])
                    board.open(opened)
            finally:
                with self.lock:
                    reading.meanwhile = {}

    def _past_of(self, name: str, ends: Mapping[Partition, int]) -> GroupBoard:
        group, cluster = self._config.groups[name], Cluster(self._config.kafka)
        ticks = ticks_held(group)
        board = GroupBoard(name, group, ticks)
        if not ends or not (placement := read_placements(cluster).get(name)):
            return board
        counts = {"events": ticks, "forecasts": len(group.sensors), "alerts": _OPENED_ALERTS, "rejected": LOG_LENGTH}
        partitions = {kind: (cluster.kafka.topic(kind), placement.partition) for kind in counts}
        starts = cluster.starts(partitions.values())
        with closing(new_consumer(cluster.kafka, wait_ms=10)) as consumer:
            for kind, where in partitions.items():
                # Only events are worth a long search.
                first = max(starts[where], ends[where] - (_TAILS[kind] or ends[where]))
                for message in last_records(consumer, where, range(first, ends[where]), kind, name, counts[kind]):
                    self._give(message, [board])
        return board

    def _keep_surveying(self) -> None:
        """Survey each group that has news, and rest so long that this takes little of a processor."""
        surveyed: dict[str, object] = {}
        rest_seconds = 1.0
        while not self._stopping.wait(rest_seconds):
            began = time.thread_time()
            for name, board in self.board.groups.copy().items() if self.link.loaded else ():
                with self.lock:
                    version, events, rules, doubts = board.mined_version, board.events(), board.rules, board.doubts
                if len(events) and surveyed.get(name) != version:
                    surveyed[name] = version
                    self._survey(board, events, rules, doubts)
            rest_seconds = min(1 + _REST_PER_SECOND_SURVEYED * (time.thread_time() - began), 60)

    def _survey(self, board: GroupBoard, events: Events, rules: Sequence[Record], doubts: Sequence[Doubt]) -> None:
        try:
            mined = Mined((), arrivals=list(map(arrival_of, filter(is_arrival, rules))))
            survey = survey_given(doubts, events, mined, board.group)
        except Exception:
            log.exception("could not survey %s", board.name)
        else:
            with self.lock:
                board.take_survey(survey.without(board.group.borrowed))


@contextmanager
def _skipping_strays(message: Message) -> Iterator[None]:
    try:
        yield
    except (*DECODE_ERRORS, KeyError, AttributeError) as fault:
        log.warning("skipped offset %s of %s, which no worker wrote: %r", message.offset(), message.topic(), fault)


def sensor_of(group: Group, topic: str, key: bytes | None, value: bytes | None) -> str | None:
    """The sensor whose record was rejected, where the topic, the key or the record itself tells."""
    sensors, name = group.sensors_by_topic.get(topic, []), None
    if "sensor" in group.fields:
        with suppress(*DECODE_ERRORS, LookupError, TypeError):
            name = str(reduce(getitem, group.fields["sensor"].split("."), decode_object(value or b"")))
    elif sensors:
        name = (key or b"").decode(errors="replace") if group.shares_topic(sensors[0]) else sensors[0]
    return name if name in sensors else None


def _was_reset(reading: _Reading, cluster: Cluster) -> bool:
    """Whether a topic that was read is gone, or is another of the same name, or ends before what was read of it."""
    ids, offsets = reading.topic_ids, reading.next_offsets.copy()
    if {name: topic.id for name, topic in cluster.topics(ids).items()} != ids:
        return True
    return any(end < offsets[where] for where, end in cluster.ends(offsets).items())


def _findings(client: RuleClient, groups: Iterable[str]) -> Mapping[str, Record]:
    """What the page shows of each group's status record."""
    statuses = {name: client.status(name) or {} for name in groups}
    return {name: {key: own.get(key, []) for key in ("nearest_misses", "doubtful")} for name, own in statuses.items()}
