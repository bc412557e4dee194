"""A task: the jobs on one partition of `readings`, which one worker owns and commits together.

An error in a job stops that job at its last commit, and no other.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

from lagrules.agents.forward.intake import Intake
from lagrules.agents.jobs.job import Background, Decoder, Job, Snapshot
from lagrules.agents.jobs.kinds import new_job
from lagrules.agents.jobs.sensors.removed import cleared_alerts
from lagrules.agents.kafka.clients import headers_of
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.kafka.folding import group_and_id
from lagrules.agents.kafka.records import NO_RECORDS, Record, Records
from lagrules.agents.monitor import metrics
from lagrules.agents.state.checkpoints import Checkpoints
from lagrules.agents.state.placements import Placement
from lagrules.agents.state.progress import Progress, read_progress
from lagrules.agents.state.table import StateTable
from lagrules.agents.tasks.commits import Commits
from lagrules.agents.tasks.recovery import end_of_readings, recover, where_to_resume
from lagrules.models.config import Config
from lagrules.models.errors import BrokerError, LagrulesError

log = logging.getLogger(__name__)

_SETTLED_CELLS_A_COMMIT = 1_000_000


class Task:
    def __init__(self, cluster: Cluster, table: StateTable, partition: int) -> None:
        self._cluster, self._table, self._partition = cluster, table, partition
        self._publisher = table.fence(cluster, partition)
        self._errors: dict[str, str] = {}
        # The synchronizer's thread uses the intakes, and the miner's all the rest.
        self._intakes: dict[str, Intake] = {}
        self._jobs: dict[str, Job] = {}
        self._mined: dict[str, Snapshot] = {}
        self._checkpoints: dict[str, Checkpoints] = {}
        self._commits: dict[str, Commits] = {}
        self._running: dict[str, list[Future[Any]]] = {}
        """What each job that has been mined has under way in the background."""

    def open(self, config: Config, decoders: Mapping[str, Decoder], placements: Mapping[str, Placement]) -> None:
        """Recover the partition's jobs from the restored table, and end the alerts of those that are removed."""
        self._publisher.settle()
        stored, published = read_progress(self._cluster, [self._partition]), cache(self._published)
        table, readings = self._table.chunks_by_job(), end_of_readings(self._cluster, self._partition)

        def published_by(name: str, topic: str) -> list[Record]:
            return published(topic)[name]

        for name, decoder in decoders.items():
            options, placement = config.jobs[name], placements[name]
            if placement.partition == self._partition:
                metrics.adopt(name)
                progress = where_to_resume(Progress.at(placement, stored.get(name)), *readings)
                standing, chunks = stored[name].manifest if name in stored else {}, table[name]
                self._commits[name] = Commits(name, options.regime, progress)
                with self._stopping_on_error(name):
                    self._jobs[name] = job = new_job(name, config)
                    self._intakes[name], self._checkpoints[name] = recover(
                        self._cluster, name, options, decoder, job, placement, progress, standing, chunks
                    )
                    self._mined[name] = self._intakes[name].snapshot
                    job.recall(partial(published_by, name))
        removed = (record for name in stored.keys() - decoders.keys() for record in published_by(name, "alerts"))
        if cleared := cleared_alerts(removed, config.kafka.format):
            self._table.commit(self._publisher, cleared)

    @property
    def offset(self) -> int | None:
        """The first offset of `readings` that some job needs."""
        return min((intake.offset for name, intake in self._intakes.items() if name not in self._errors), default=None)

    @property
    def is_in_a_seed(self) -> bool:
        return any(intake.settled_cells for name, intake in self._intakes.items() if name not in self._errors)

    def synchronize(self, batches: Records, commit_seconds: float) -> dict[str, Snapshot]:
        snapshots = {}
        for name, intake in self._intakes.items():
            with self._stopping_on_error(name):
                own = batches.with_key(name.encode()) if batches else NO_RECORDS
                if name not in self._errors and (snapshot := intake.take(own, commit_seconds, _SETTLED_CELLS_A_COMMIT)):
                    snapshots[name] = snapshot
        return snapshots

    def mine(self, handed_over: Sequence[Mapping[str, Snapshot]], background: Background) -> None:
        """Mine what some calls of `synchronize` gave, and commit all the jobs as one."""
        planned: dict[str, list[Record]] = {}
        for name, commits in self._commits.items():
            if name not in self._errors:
                with self._stopping_on_error(name):
                    planned[name] = self._mine(name, [each[name] for each in handed_over if name in each], background)
            if name not in planned:
                planned[name] = commits.plan_stop(self._errors[name])
        if records := [record for own in planned.values() for record in own]:
            self._table.commit(self._publisher, records)
        for name, own in planned.items():
            if own:
                self._commits[name].done(own)

    def _mine(self, name: str, snapshots: Sequence[Snapshot], background: Background) -> list[Record]:
        """A job is mined once at first, and then only when it is handed something or its background work is done."""
        job, running = self._jobs[name], self._running.get(name)
        unfinished = [future for future in running or () if not future.done()]
        if not snapshots and unfinished == running:
            return []
        self._running[name] = unfinished

        def start(work: Callable[[], Any]) -> Future[Any]:
            unfinished.append(future := background(work))
            return future

        output = [record for snapshot in snapshots for record in snapshot.rejected] + job.mine(snapshots, start)
        if snapshots:
            self._mined[name] = replace(snapshots[-1], closed=(), preview=None, rejected=())
        return self._commits[name].plan(job, self._mined[name], output, self._checkpoints[name])

    def _published(self, topic: str) -> defaultdict[str, list[Record]]:
        """The partition's committed records, by job."""
        records = defaultdict(list)
        for message in self._cluster.read([(self._cluster.kafka.topic(topic), self._partition)]):
            job, _ = group_and_id(key := message.key())
            records[job].append(Record(topic, key, message.value(), tuple(headers_of(message).items())))
        return records

    @contextmanager
    def _stopping_on_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except BrokerError:
            raise
        except Exception as error:
            expected = isinstance(error, LagrulesError)
            self._errors[name] = str(error) if expected else f"an unexpected {type(error).__name__}: {error}"
            log.error("%s is stopped: %s", name, self._errors[name], exc_info=not expected)
