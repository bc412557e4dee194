"""A whole fetch from Kafka. Agents take these, since Faust spends far more on a message than decoding it takes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from lagrules.agents.clients import Partition


class Record(Protocol):
    @property
    def offset(self) -> int: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


@dataclass(frozen=True)
class Fetch:
    records: Mapping[Partition, Sequence[Record]]
    drained_ms: Mapping[Partition, int]
    """For each partition that has nothing left after these records, when the broker last said so."""
    ends: Mapping[Partition, int]
    """The next offset of each partition, which lies past the last record where transaction markers follow it."""


@dataclass
class Fetched:
    """The records of one partition, which several jobs may share."""

    topic: str
    records: Sequence[Record]
    end: int
    taken: list[Sequence[int]] = field(default_factory=list)
    """The rows that each job has taken."""
    _rows: dict[Hashable, dict[str | None, list[int]]] = field(default_factory=dict)

    @property
    def first(self) -> int:
        return self.records[0].offset if self.records else self.end

    @property
    def skipped(self) -> int:
        """How many records belong to no job."""
        whole = len(self.records) in map(len, self.taken)
        return 0 if whole else len(self.records) - len(set().union(*self.taken))

    def rows_by(
        self, way: Hashable, sensors_of: Callable[[Sequence[Record]], Iterable[str | None]]
    ) -> Mapping[str | None, Sequence[int]]:
        """Row numbers by sensor, worked out once for all the jobs that find the sensor in the same `way`."""
        if way not in self._rows:
            rows = self._rows[way] = defaultdict(list)
            for row, sensor in enumerate(sensors_of(self.records)):
                rows[sensor].append(row)
        return self._rows[way]
