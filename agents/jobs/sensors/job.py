"""A group of sensors as a job: the synchronizer's half here, the miner's in `miner`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lagrules.agents import clock
from lagrules.agents.jobs.job import Background, Snapshot
from lagrules.agents.jobs.sensors.decoder import Payload
from lagrules.agents.jobs.sensors.miner import GroupMiner
from lagrules.agents.jobs.sensors.settled import Settled, meaning_of_events
from lagrules.agents.kafka.records import Record
from lagrules.agents.state.batches import Batch
from lagrules.agents.state.checkpoints import Parts
from lagrules.agents.state.progress import JobStatus
from lagrules.mining.align.stored import times_of_format_1
from lagrules.mining.align.synchronizer import Closed, Synchronizer
from lagrules.mining.backlog import unpacked
from lagrules.models.config import Config
from lagrules.models.errors import LagrulesError
from lagrules.models.events import Events
from lagrules.models.rejections import Rejection

log = logging.getLogger(__name__)


class GroupJob:
    def __init__(self, name: str, config: Config) -> None:
        self._name, self._group = name, config.groups[name]
        self._synchronizer = Synchronizer(self._group)
        self._miner = GroupMiner(name, self._group, config.kafka.format)
        self._home = np.full(len(self._group.sensors), -1)
        self._warned: set[int] = set()
        self._closed: list[Closed] = []
        self._previewed: int | None = None
        self._waiting_since: float | None = None

    def synchronize(self, batch: Batch, rows: NDArray[np.intp], drained_ms: Mapping[str, int]) -> list[Rejection]:
        if batch.settled_cells:
            if len(rows):
                self._take_settled(Settled(*batch.payload))
            return []
        payload = Payload(*batch.payload)
        if batch.format == 1:
            payload = payload._replace(time_ms=times_of_format_1(self._group, payload.time_ms))
        readings = payload.readings(self._group)[rows]
        later_ms = None if payload.later_ms is None else payload.later_ms[rows]
        if not batch.hold:
            self._warn_of_strays(readings.sensor, batch.partitions()[rows])
        rejections = self._synchronizer.accept(readings, batch.now_ms, drained_ms, later_ms)
        closed = self._synchronizer.close(everything=batch.final, hold=batch.hold)
        if closed.events or closed.corrected:
            self._closed.append(closed)
        if closed.events:
            self._waiting_since = None
        return rejections

    def hand_over(self) -> tuple[list[Closed], Events | None]:
        closed, self._closed = self._closed, []
        return closed, self._preview()

    def dump_synchronizer(self) -> tuple[Parts, JobStatus]:
        synchronizer = self._synchronizer
        return synchronizer.dump(), JobStatus(holding=tuple(synchronizer.holding), silent=tuple(synchronizer.silent))

    def mine(self, snapshots: Sequence[Snapshot], background: Background | None) -> list[Record]:
        return self._miner.mine(snapshots, background)

    def dump_miner(self) -> Parts:
        return self._miner.dump()

    def status(self, synchronizer: JobStatus) -> JobStatus:
        return self._miner.status(synchronizer)

    def load(self, synchronizer: Parts, miner: Parts, format: int) -> None:
        self._synchronizer.load(synchronizer, format)
        self._miner.load(miner, format)

    def recall(self, published: Callable[[str], Sequence[Record]]) -> None:
        self._miner.published.recall(published("rules"), published("status"))
        self._miner.recall_alerts(published("alerts"))

    def _take_settled(self, settled: Settled) -> None:
        events = unpacked(settled.part)
        if settled.meaning != self._meaning:
            fault = "was made for another step or other states"
        elif not self._synchronizer.is_before(int(events.ticks[0])):
            fault = "came after other readings"
        else:
            self._closed.append(self._synchronizer.take_settled(events))
            return
        raise LagrulesError(
            f"its seed {fault}; run `lagrules rebuild CONFIG --group {self._name} FILE...` to give it again"
        )

    @cached_property
    def _meaning(self) -> str:
        return meaning_of_events(self._group)

    def _warn_of_strays(self, sensor: NDArray[np.int32], partition: NDArray[np.int64]) -> None:
        new = self._home[sensor] < 0
        self._home[sensor[new]] = partition[new]
        for index in set(sensor[self._home[sensor] != partition].tolist()) - self._warned:
            self._warned.add(index)
            log.warning(
                "sensor %s reports on several partitions, which are read at different speeds, so in a backlog its "
                "readings may be rejected as late; give its records the sensor as their key",
                self._group.sensors[index],
            )

    def _preview(self) -> Events | None:
        """Open ticks to forecast from: at once if only an earlier tick holds them up, or else after `forecast_wait`."""
        preview = self._synchronizer.preview()
        if preview is None or preview.tick == self._previewed:
            return None
        self._waiting_since = self._waiting_since or clock.seconds()
        if not preview.complete and (clock.seconds() - self._waiting_since) * 1000 < self._group.forecast_wait.ms:
            return None
        self._previewed, self._waiting_since = preview.tick, None
        return self._synchronizer.peek(preview.tick, self._miner.recent_ticks)
