"""A job's committed progress: the one record that says which input is counted and which checkpoint holds it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.state.checkpoints import Manifest
from lagrules.agents.state.formats import FORMAT, pack_versioned, unpack_versioned
from lagrules.agents.state.placements import Offsets, Placement
from lagrules.models.packing import compress, decompress


@dataclass(frozen=True)
class Recent:
    """A job's records of the last while, with the older ones weighing less. Times are ingest's, and 0 is never."""

    began_ms: int = 0
    now_ms: int = 0
    halved_ms: int = 0
    heard_ms: int = 0
    fault_ms: int = 0
    records: int = 0
    faults: int = 0
    """Those of `records` that did not count."""
    causes: Mapping[str, int] = field(default_factory=dict)
    examples: Mapping[str, str] = field(default_factory=dict)
    strangers: int = 0
    """Further records, of sensors that are in no group."""
    stranger: str = ""
    pauses_ms: tuple[int, ...] = ()
    """The last few times that records stayed away for `idle_timeout` or more, unless they have come steadily since."""
    resumed_ms: int = 0

    @property
    def usual_pause_ms(self) -> int:
        return max(self.pauses_ms, default=0)


@dataclass(frozen=True)
class Consumed:
    """How far a job has got in the producers' topics, and what became of their records."""

    ledger: Offsets
    drained_ms: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """For each partition of each topic, when it was last seen read to its end; 0 while it has a backlog."""
    unread: tuple[str, ...] | None = None
    """The topics that a rebuild has yet to read to their ends. None before the first batch."""
    rejected: Mapping[str, int] = field(default_factory=dict)
    taken: int = 0
    lost: int = 0
    bookmarks: Mapping[tuple[str, int], tuple[int, int, int, int]] = field(default_factory=dict)
    recent: Recent = Recent()
    begun: Mapping[tuple[str, int], tuple[int, int]] = field(default_factory=dict)
    """Where only some entries of a record are counted: its offset, and how many."""


@dataclass(frozen=True)
class JobStatus:
    """What a job tells `status` of itself."""

    owner: str | None = None
    """The host and process of the worker that committed last."""
    committed_ms: int | None = None
    as_of: str | None = None
    rules: int = 0
    holding: tuple[str, ...] = ()
    silent: tuple[str, ...] = ()
    doubtful: tuple[str, ...] = ()
    state_bytes: int = 0
    error: str | None = None
    trouble: str | None = None
    """What is wrong with the job's input, though it goes on."""
    score: tuple[Mapping[str, Any], ...] = ()
    """How the forecasts and alerts of each target state have fared lately."""


@dataclass(frozen=True)
class Progress:
    generation: int
    offset: int
    """The next offset of `readings`."""
    intake: Consumed
    manifest: Manifest = field(default_factory=dict)
    regimes: tuple[str, ...] = ()
    """Those that this generation has had. A replay from its origin is faithful only while there is one."""
    health: JobStatus = JobStatus()
    checkpoint_format: int = FORMAT
    """A job that is stopped keeps its checkpoint through an upgrade."""
    readings_id: str | None = None
    """That of the topic in which `offset` counts."""

    @classmethod
    def at(cls, placement: Placement, stored: Self | None) -> Self:
        """`stored` if it is of the present generation, or else the beginning."""
        if stored and stored.generation == placement.generation:
            return stored
        return cls(placement.generation, placement.origin, Consumed(placement.ledger))

    def pack(self) -> bytes:
        """It is compressed, since it may name thousands of sensors and topics."""
        intake = vars(self.intake) | {"recent": vars(self.intake.recent)}
        return pack_versioned({"fields": compress(vars(self) | {"intake": intake, "health": vars(self.health)})})

    @classmethod
    def unpack(cls, name: str, packed: bytes | None) -> Self:
        version, fields = unpack_versioned(packed, f"the progress of {name}")
        fields = fields | {"checkpoint_format": 1} if version == 1 else decompress(fields["fields"])
        intake = fields["intake"] | {"recent": Recent(**fields["intake"].get("recent", {}))}
        fields["intake"], fields["health"] = Consumed(**intake), JobStatus(**fields["health"])
        return cls(**fields)


def read_progress(cluster: Cluster, partitions: Iterable[int]) -> dict[str, Progress]:
    topic = cluster.kafka.topic("progress")
    newest = {(m.key() or b"").decode(): m.value() for m in cluster.read((topic, number) for number in partitions)}
    return {name: Progress.unpack(name, value) for name, value in newest.items()}
