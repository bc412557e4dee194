"""A section of flows as a job: one half keeps the intervals' flows, and the other mines those that close."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.agents.jobs.flows.payload import Payload
from lagrules.agents.jobs.job import Background, Snapshot
from lagrules.agents.jobs.sensors.deltas import MAX_PUBLISHED_RULES
from lagrules.agents.kafka.codecs import from_json
from lagrules.agents.kafka.records import Record
from lagrules.agents.state.batches import Batch
from lagrules.agents.state.checkpoints import Parts
from lagrules.agents.state.progress import JobStatus
from lagrules.mining.flows.revisions import Revisions
from lagrules.mining.flows.stream import Closing, FlowStream
from lagrules.models.config import Config
from lagrules.models.errors import LimitError
from lagrules.models.rejections import Rejection


class FlowJob:
    """Rules are committed together with the checkpoint in which their interval is closed, so they go out once."""

    def __init__(self, name: str, config: Config) -> None:
        self._name, self._format = name, config.kafka.format
        self._section = config.flows[name]
        self._stream, self._revisions = FlowStream(self._section), Revisions(self._section)
        self._closed: list[Closing] = []
        self._only_others_since_ms: int | None = None
        self._trouble: str | None = None

    def synchronize(self, batch: Batch, rows: NDArray[np.intp], drained_ms: Mapping[str, int]) -> list[Rejection]:
        payload, rejections = Payload(*batch.payload), []
        if len(places := np.flatnonzero(~np.isin(rows, np.array(payload.others, np.intp)))):
            rejections = self._stream.accept(
                *payload.flows(rows[places]), batch.partitions()[rows[places]], batch.now_ms
            )
        if len(rows):
            self._watch_for_flows(len(places), batch.now_ms)
        if closing := self._stream.close(None if batch.hold else drained_ms.get(self._section.topic), batch.final):
            self._closed.append(closing)
        return [rejection._replace(row=int(places[rejection.row])) for rejection in rejections]

    def hand_over(self) -> tuple[list[Closing], None]:
        closed, self._closed = self._closed, []
        return closed, None

    def dump_synchronizer(self) -> tuple[Parts, JobStatus]:
        return self._stream.dump(), JobStatus(trouble=self._trouble)

    def mine(self, snapshots: Sequence[Snapshot], background: Background | None) -> list[Record]:
        outputs: list[Record] = []
        for closing in (closing for snapshot in snapshots for closing in snapshot.closed):
            for rules in self._revisions.take(closing):
                outputs += self._records(rules) if background else []
        return outputs

    def dump_miner(self) -> Parts:
        return self._revisions.dump()

    def status(self, synchronizer: JobStatus) -> JobStatus:
        if self._revisions.as_of_ms is None:
            return synchronizer
        as_of = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=self._revisions.as_of_ms)
        return replace(synchronizer, as_of=as_of.isoformat().replace("+00:00", "Z"), rules=self._revisions.rules)

    def load(self, synchronizer: Parts, miner: Parts, format: int) -> None:
        self._stream.load(synchronizer, format)
        self._revisions.load(miner, format)

    def recall(self, published: Callable[[str], Sequence[Record]]) -> None:
        """The checkpoint tells what is out of every interval that can still change."""

    def _watch_for_flows(self, flows: int, now_ms: int) -> None:
        """Other events are no fault, but an exporter that sends nothing else is."""
        self._only_others_since_ms = None if flows else self._only_others_since_ms or now_ms
        overdue = now_ms - (self._only_others_since_ms or now_ms) >= self._section.idle_timeout_ms
        self._trouble = (
            "its records are all of other events than flows; have the exporter log flows" if overdue else None
        )

    def _records(self, rules: pl.DataFrame) -> list[Record]:
        if len(rules) > MAX_PUBLISHED_RULES:
            raise LimitError(
                f"one interval has over {MAX_PUBLISHED_RULES:,} rules, the most that may be published; "
                "raise min_support or min_confidence, or leave out all"
            )
        lines = rules.select(pl.lit(self._name).alias("group"), pl.all()).write_ndjson().encode()
        return [Record("flow-rules", self._name, from_json(line, self._format)) for line in lines.splitlines()]
