"""This worker's share of the partitions, from one rebalance to the next.

Nothing outlives an assignment but what it committed. So there is one remedy for every trouble with Kafka, be it a lost
broker, a fenced producer or a topic made anew: end the assignment, join the consumer group again, and start from there.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from lagrules.agents import clock
from lagrules.agents.forward.forwarder import Forwarder
from lagrules.agents.jobs.job import Background, Decoder, Snapshot
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.kafka.records import NO_RECORDS, Fetch, Partition
from lagrules.agents.memory import return_free_memory
from lagrules.agents.monitor import metrics
from lagrules.agents.pace import Pace
from lagrules.agents.state.placements import count_claims, read_placements
from lagrules.agents.state.table import CHANGELOG, StateTable
from lagrules.agents.tasks.task import Task
from lagrules.models.config import Config
from lagrules.models.errors import BrokerError
from lagrules.models.kafka import OWN_TOPICS

log = logging.getLogger(__name__)

_MOST_FETCHES_IN_INGEST = 2
_MOST_FETCHES_UNMINED = 16

Snapshots = Mapping[int, Mapping[str, Snapshot]]
"""By partition and job. The miner need look only at the partitions named."""


class Assignment:
    """Its steps wait for Kafka, so agents call them in threads, and within `guarded`."""

    def __init__(
        self,
        config: Config,
        decoders: Mapping[str, Decoder],
        cluster: Cluster,
        table: StateTable,
        partitions: Collection[Partition],
        rejoin: Callable[[], None],
    ) -> None:
        self._config, self._decoders, self._cluster, self._table = config, decoders, cluster, table
        self._partitions, self._rejoin = partitions, rejoin
        self._sources, self._readings = config.source_topics, config.kafka.topic("readings")
        self._watched = self._sources | set(map(config.kafka.topic, OWN_TOPICS))
        self._tasks: dict[int, Task] = {}
        self.pace = Pace(sum(decoder.weight for decoder in decoders.values()))
        self.awaited: Mapping[Partition, int] | None = None
        """From `fence` until `open`: the ends of the changelogs, up to which the table must be restored."""
        self.opened = self.ended = False
        # These bound the channels. They are the assignment's own, so that no wait for room outlasts it.
        self.room_in_ingest = asyncio.Semaphore(_MOST_FETCHES_IN_INGEST)
        self.room_in_miner = asyncio.Semaphore(_MOST_FETCHES_UNMINED)
        self.has_mined = asyncio.Event()
        self.passed_at: float | None = None
        """When a fetch, even an empty one, last got through all the agents."""

    @property
    def is_open(self) -> bool:
        return self.opened and not self.ended

    @property
    def positions(self) -> dict[Partition, int]:
        offsets = {(self._readings, number): task.offset for number, task in self._tasks.items()}
        return self.forwarder.positions | {where: offset for where, offset in offsets.items() if offset is not None}

    @property
    def wanted(self) -> Collection[Partition]:
        """The partitions to fetch."""
        return self.first_positions.keys() - self.forwarder.admission.held

    def fence(self) -> None:
        cluster = self._cluster
        self._claims, self._placements = count_claims(cluster), read_placements(cluster)
        used = {placement.partition for placement in self._placements.values()}
        owned = sorted(number for topic, number in self._partitions if topic == self._readings and number in used)
        self._tasks = dict(zip(owned, cluster.each(partial(Task, cluster, self._table), owned), strict=True))
        return_free_memory()  # That of the last assignment's jobs, before the table is restored.
        self.awaited = cluster.ends([(cluster.kafka.topic(CHANGELOG), number) for number in owned])

    def open(self) -> None:
        """Recover the jobs, and work out where to read each partition."""
        cluster, decoders, placements = self._cluster, self._decoders, self._placements
        self._topics = cluster.topics(self._watched)
        cluster.each(lambda task: task.open(self._config, decoders, placements), list(self._tasks.values()))
        self.forwarder = Forwarder(cluster, decoders, placements, self._topics, self._partitions)
        self.first_positions = self.positions
        self.opened = True
        names = [name for name in decoders if placements[name].partition in self._tasks]
        log.info("mining %s; ingesting %d partitions", ", ".join(names) or "nothing", len(self.forwarder.positions))
        if not self._partitions:
            log.warning("standing by: other workers have all the partitions, or a newer configuration")
        if missing := sorted(self._sources - self._topics.keys()):
            log.warning("waiting for topics that do not exist: %s", ", ".join(missing))

    def synchronize(self, fetch: Fetch) -> Snapshots:
        return {
            number: task.synchronize(fetch.get((self._readings, number), NO_RECORDS), self.pace.commit_seconds)
            for number, task in self._tasks.items()
        }

    @property
    def is_in_a_seed(self) -> bool:
        """Whether the last fetch must be synchronized again, for the rest of a seed."""
        return any(task.is_in_a_seed for task in self._tasks.values())

    def mine(self, handed_over: Sequence[Snapshots], background: Callable[[int], Background]) -> None:
        """Mine and commit each partition that is named. `background` gives the one for a partition."""

        tasks = self._tasks

        def mine_one(number: int) -> None:
            tasks[number].mine([each[number] for each in handed_over if number in each], background(number))

        self._cluster.each(mine_one, sorted(tasks.keys() & {number for each in handed_over for number in each}))
        self.passed_at = clock.seconds()

    def check(self) -> None:
        """Start again if a group has been rebuilt, or a topic has come, gone or changed."""
        if count_claims(self._cluster) != self._claims:
            raise BrokerError("a group has been added or is being rebuilt")
        topics = self._cluster.topics(self._watched)
        if changed := [name for name in self._watched if topics.get(name) != self._topics.get(name)]:
            raise BrokerError(f"topic {min(changed)} has been made, deleted or given more partitions")

    def end(self) -> None:
        # The agents refer to us until their next message, and by then the next assignment has loaded all jobs again.
        self.ended, self._tasks = True, {}
        self.room_in_ingest.release()
        self.room_in_miner.release()
        self.has_mined.set()
        metrics.disown()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn trouble with Kafka into a new assignment."""
        try:
            yield
        except BrokerError as error:
            if not self.ended:
                log.warning("starting again from the last commit: %s", error)
                self.end()
                self._rejoin()
