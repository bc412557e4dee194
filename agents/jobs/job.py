"""What the pipeline asks of a job: a group of sensors, or a section of flows.

Ingest, the verdict on repeated offsets, checkpoints, publishing and `rejected` are the same for every kind of job.
A kind supplies a `Decoder`, which ingest runs on any worker, and a `Job`, which lives on the worker that owns it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lagrules.agents.jobs.parsing import Parser
from lagrules.agents.kafka.records import Fetch, Partition, Record, Records
from lagrules.agents.state.batches import Batch
from lagrules.agents.state.checkpoints import Parts
from lagrules.agents.state.progress import Consumed, JobStatus
from lagrules.models.rejections import Rejection

PLAUSIBLE_MS = 315_532_800_000
"""1980. An earlier date in a live feed is an uptime, a counter, or a clock that was never set."""

TopicRuns = Sequence[tuple[str, int]]
"""Where records came from: topics in turn, each with how many of the records."""

Background = Callable[[Callable[[], Any]], Future[Any]]
"""Runs slow work in a thread, and has `Job.mine` called when it is done."""


@dataclass(frozen=True)
class Snapshot:
    """What the synchronizer hands to the miner: its state at one offset of `readings`, and what it gave on the way."""

    offset: int
    consumed: Consumed
    parts: Parts
    status: JobStatus
    behind: bool
    """Whether the topics hold more, so that a refresh would be out of date before it was done."""
    closed: Sequence[Any] = ()
    preview: Any = None
    rejected: Sequence[Record] = ()


class Decoder(Protocol):
    parser: Parser
    topics: Sequence[str]
    sensors: Sequence[str]
    layout: str
    """A digest of the settings that a payload's meaning depends on. A job takes only payloads of its own layout."""
    weight: int
    """How much work the job is, in sensors."""
    start: str
    idle_timeout_ms: int

    def select(self, topic: str, records: Records) -> Records:
        """Take those of `records` that are this job's, or those of their entries."""

    def decode(self, records: Records, topics: TopicRuns, now_ms: int) -> tuple[Any, list[Rejection]]:
        """A payload that `packing.pack` accepts, with a row for every record, and the rows that are rejected."""

    def implausible(self, payload: Any) -> NDArray[np.bool_]:
        """Which rows have a date from before `PLAUSIBLE_MS`, where that is hardly meant."""

    def borrowed(self, payload: Any) -> NDArray[np.bool_]:
        """Which rows are also another job's, which tells of them if they are rejected."""

    def describe(self, payload: Any, row: int) -> str:
        """A sound row in words, for `worker --check`."""


class Share(NamedTuple):
    """A job's part of a fetch."""

    records: Records
    runs: Sequence[tuple[Partition, int]]
    """Where they came from: partitions in turn, each with how many of the records."""
    decode: Callable[[slice | NDArray[np.intp]], tuple[Any, list[Rejection]]]
    """What `Decoder.decode` gives for some of the rows."""
    trouble: str | None = None
    """As in `Batch`."""


class Reader(Protocol):
    """Does the work of several jobs' decoders at once."""

    def shares(self, fetch: Fetch, now_ms: int) -> Iterator[tuple[str, Share]]:
        """Of the jobs that have any records in `fetch`. Those count as taken at once, and are read when asked for."""

    def nothing(self, now_ms: int) -> Share:
        """That of a job that has none."""


class Job(Protocol):
    """Two halves with separate state. The synchronizer's half may run ahead of the miner's, at the same time."""

    def synchronize(self, batch: Batch, rows: NDArray[np.intp], drained_ms: Mapping[str, int]) -> list[Rejection]:
        """Take those `rows` of a batch that are new and sound, as a pure function of the batches so far.

        `drained_ms` says when each topic with no backlog was last seen read to its end. Rejections count in `rows`.
        """

    def hand_over(self) -> tuple[Sequence[Any], Any]:
        """What has closed since the last call, and what is open but due a forecast, or None. It follows every fetch."""

    def dump_synchronizer(self) -> tuple[Parts, JobStatus]:
        """The first half's state, and what `status` should show of it."""

    def mine(self, snapshots: Sequence[Snapshot], background: Background | None) -> list[Record]:
        """Mine what was handed over, if anything. Without `background` it is a replay, whose output is dropped."""

    def dump_miner(self) -> Parts:
        """The second half's state."""

    def status(self, synchronizer: JobStatus) -> JobStatus:
        """Add what `status` should show of the second half."""

    def load(self, synchronizer: Parts, miner: Parts, format: int) -> None:
        """Fill a new job from both dumps, in this or an earlier `format`. Their meaning has not changed."""

    def recall(self, published: Callable[[str], Sequence[Record]]) -> None:
        """Learn what is already out. `published(topic)` gives the job's committed records."""
