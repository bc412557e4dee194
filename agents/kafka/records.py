"""Kafka's records: one by one going out, and in columns coming in, so that a loop over them can run in C."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, count
from operator import length_hint
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

_Value = TypeVar("_Value", bound=Hashable)

Partition = tuple[str, int]


class Record(NamedTuple):
    """A record of our topic `<prefix>.<topic>`."""

    topic: str
    key: bytes | str | None
    value: bytes | None
    headers: Sequence[tuple[str, str]] = ()


@dataclass(slots=True)
class Records:
    """What a fetch got of one partition. Several jobs may each take their share."""

    offsets: NDArray[np.int64]
    keys: list[bytes | None]
    values: list[bytes | None]
    end: int = 0
    """The partition's next offset, which lies past the last record where transaction markers follow it."""
    drained_ms: int | None = None
    """If the partition has nothing left after these records, when the broker last said so."""
    last_ms: int | None = None
    """Kafka's timestamp of the last record."""
    received_at: float = math.inf
    """By `clock.seconds`, when the brokers' answer had come. A large one is handed on in several fetches."""
    transactions: Sequence[range] = ()
    """Offsets that transactions take up: their markers, and their records whether committed or not."""
    documents: list[Any] | None = None
    """The values, if sorting them out took decoding them."""
    entries: NDArray[np.int32] | None = None
    """Where rows are the entries of records: each one's number in its record, or -1 for a whole record at fault."""
    _split: "Records | None" = None
    _taken: list[slice | NDArray[np.intp]] = field(default_factory=list)
    _names: Sequence[Hashable] = ()
    _rows_by_key: dict[bytes | None, NDArray[np.intp]] | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Self:
        numbers = rows if isinstance(rows, slice) else rows.tolist()

        def taken(column: list[Any]) -> list[Any]:
            return column[numbers] if isinstance(numbers, slice) else list(map(column.__getitem__, numbers))

        documents = None if self.documents is None else taken(self.documents)
        entries = None if self.entries is None else self.entries[rows]
        return type(self)(
            self.offsets[rows], taken(self.keys), taken(self.values), documents=documents, entries=entries
        )

    @classmethod
    def of(cls, rows: Sequence[tuple[int, bytes | None, bytes | None]], last_ms: int | None = None) -> Self:
        """From the offset, key and value of each record."""
        offsets, keys, values = zip(*rows, strict=True) if rows else ((), (), ())
        return cls(np.array(offsets, np.int64), list(keys), list(values), last_ms=last_ms)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        keys, values = chain(*(part.keys for part in parts)), chain(*(part.values for part in parts))
        whole = cls(np.concatenate([part.offsets for part in parts]), list(keys), list(values))
        if all(part.documents for part in parts if part.values):
            whole.documents = list(chain(*(part.documents or () for part in parts))) or None
        if entries := [part.entries for part in parts if part.entries is not None]:
            whole.entries = np.concatenate(entries)
        return whole

    def share(self, number: int, count: int) -> "Records":
        """One of `count` equal parts, as if it had been fetched by itself."""
        first, end = (-(-len(self) * n // count) for n in (number, number + 1))
        part = self[first:end]
        part.transactions, part.received_at = self.transactions, self.received_at
        if end < len(self):
            part.end = int(self.offsets[end - 1]) + 1
        else:
            part.end, part.drained_ms, part.last_ms = self.end, self.drained_ms, self.last_ms
        return part

    def split(self, into_entries: Callable[["Records"], "Records"]) -> "Records":
        """The entries of these records. They are split once for all jobs."""
        if self._split is None:
            self._split = into_entries(self)
        return self._split

    @property
    def first(self) -> int:
        return int(self.offsets[0]) if self else self.end

    def compacted(self, start: int) -> int:
        """How many offsets from `start` on have no record, and no transaction to explain that."""
        missing = self.end - start - (len(self) - int(self.offsets.searchsorted(start)))
        for offsets in self.transactions if missing > 0 else ():
            low, high = max(offsets.start, start), min(offsets.stop, self.end)
            if low < high:
                missing -= high - low - int(self.offsets.searchsorted(high) - self.offsets.searchsorted(low))
        return max(missing, 0)

    def skipped(self) -> Counter[str]:
        """The records that no job has taken, by the name that they bear."""
        if self._split is not None:
            return self._split.skipped()
        if not self._names:
            return Counter()
        left = np.ones(len(self), np.bool_)
        for taken in self._taken:
            left[taken] = False
        counts = Counter(compress(self._names, left.tolist()))
        return Counter({_as_text(name): count for name, count in counts.items()})

    def sizes(self) -> NDArray[np.int64]:
        """The bytes of each key and value together."""
        keys, values = (np.fromiter(map(length_hint, each), np.int64, len(self)) for each in (self.keys, self.values))
        return keys + values

    def take_all(self) -> Self:
        self._taken.append(slice(None))
        return self

    def take_rows(self, rows: NDArray[np.intp], names: Sequence[Hashable]) -> Self:
        """Some records, which were chosen by the `names` that they all bear."""
        self._taken.append(rows)
        self._names = self._names or names
        return self[rows]

    def with_key(self, key: bytes) -> Self:
        """They are sorted out once for all keys."""
        self._rows_by_key = self._rows_by_key or _rows_by_value(self.keys)
        return self[self._rows_by_key.get(key, slice(0))]


NO_RECORDS = Records.of(())

Fetch = Mapping[Partition, Records]
"""Agents take whole fetches, since Faust spends far more on a message than decoding it takes."""


def factorize(column: Sequence[_Value]) -> tuple[list[_Value], NDArray[np.intp]]:
    """The distinct values of `column`, and the place among them of each of its values."""
    place_of = defaultdict[_Value, int](count().__next__)
    places = np.fromiter(map(place_of.__getitem__, column), np.intp, len(column))
    return list(place_of), places


def _as_text(name: Hashable) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else str(name)


def _rows_by_value(column: Sequence[_Value]) -> dict[_Value, NDArray[np.intp]]:
    rows = defaultdict(list)
    for row, value in enumerate(column):
        rows[value].append(row)
    return {value: np.array(own) for value, own in rows.items()}
