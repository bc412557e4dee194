"""Events kept in runs, so that a new or corrected tick changes little of what is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lagrules.models.errors import InputError
from lagrules.models.events import MISSING, Events
from lagrules.models.packing import compress, decompress, in_planes, is_zlib, of_planes, pack, unpack
from lagrules.models.runs import merged

_LEAST_RUN_CELLS = 2048
_MOST_RUN_CELLS = 1 << 19
# Runs are the shorter the newer they are. So those below either size are the ones that each tick reads, and are few.
_PACKED_CELLS, _PACKED_TICKS = 1 << 15, 32
_PREFIX = "events/"


class _Run:
    """Once a long run has been stored, its part is all that is kept of it, and each reader unpacks that."""

    def __init__(
        self, ticks: NDArray[np.int64], states: tuple[str, ...], events: Events | None, part: bytes = b""
    ) -> None:
        self.first, self.last, self._size = int(ticks[0]), int(ticks[-1]), len(ticks)
        self._ticks = None if self.last - self.first < len(ticks) else ticks
        self.states, self._events, self._part = states, events, part

    @classmethod
    def of(cls, events: Events) -> Self:
        """Each sensor's readings lie together in memory, as they are stored, and as they are counted."""
        values = None if events.values is None else np.asfortranarray(events.values)
        return cls(events.ticks, events.states, replace(events, codes=np.asfortranarray(events.codes), values=values))

    @classmethod
    def load(cls, part: bytes) -> Self:
        """A new owner has thousands of runs, and needs only the newest before it can forecast."""
        if is_zlib(part):  # Format 1.
            sensors, states, steps, codes = decompress(part)
            return cls.of(Events(sensors, states, np.cumsum(steps), codes.T.copy()))
        states, steps = decompress(unpack(part)[0])
        return cls(np.cumsum(steps), states, None, part)

    def __len__(self) -> int:
        return self._size

    @property
    def ticks(self) -> NDArray[np.int64]:
        return np.arange(self.first, self.last + 1) if self._ticks is None else self._ticks

    @property
    def events(self) -> Events:
        if events := self._events:
            return events
        sensors, codes, *values = decompress(unpack(self._part)[1])
        events = Events(sensors, self.states, self.ticks, codes.T, of_planes(*values).T if values else None)
        self._keep_if_short(events)
        return events

    @property
    def part(self) -> bytes:
        if not self._part:
            events = self.events
            head = events.states, np.diff(events.ticks, prepend=0)
            body = events.sensors, events.codes.T, *(() if events.values is None else in_planes(events.values.T))
            self._part = pack((compress(head), compress(body)))
            self._keep_if_short(events)
        return self._part

    def _keep_if_short(self, events: Events) -> None:
        self._events = events if events.codes.size < _PACKED_CELLS or len(events) < _PACKED_TICKS else None


def packed(events: Events) -> bytes:
    """One or more events, as a run is stored."""
    return _Run.of(events).part


def unpacked(part: bytes) -> Events:
    return _Run.load(part).events


@dataclass(frozen=True)
class Backlog:
    """Events in order of time. It never changes, so a query can keep one while updates go on.

    With no `sensors` given, it takes each sensor that it meets.
    """

    sensors: tuple[str, ...]
    runs: tuple[_Run, ...] = ()

    @property
    def first_tick(self) -> int:
        return self.runs[0].first

    @property
    def last_tick(self) -> int | None:
        return self.runs[-1].last if self.runs else None

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    def ticks(self) -> NDArray[np.int64]:
        return np.concatenate([np.zeros(0, np.int64), *(run.ticks for run in self.runs)])

    def count_before(self, tick: int) -> int:
        return int(np.searchsorted(self.ticks(), tick))

    def events(self) -> Events:
        return self._join([run.events for run in self.runs])

    def between(self, first: int, last: int) -> Events:
        """As `events().between`, but it reads only the runs that it needs."""
        runs = [run for run in self.runs if run.last >= first and run.first <= last]
        return self._join([run.events.between(first, last) for run in runs])

    def plus(self, events: Events) -> Self:
        """With events that are later than all before."""
        events = events.recoded(self.sensors or events.sensors, events.states)
        if not len(events):
            return self
        if self.last_tick is not None and events.ticks[0] <= self.last_tick:
            raise InputError(f"events must come in order of time, but tick {events.ticks[0]} follows {self.last_tick}")
        return self._of([*self.runs, *_runs_of(events)], len(events.sensors))

    def corrected(self, events: Events) -> Self:
        """With `events` in place of what their ticks held, if anything. An event with no item removes its tick."""
        if not len(events):
            return self
        # A tick goes to the last run that starts no later, or else to the first.
        owner = np.searchsorted([run.first for run in self.runs[1:]], events.ticks, "right")
        pieces = [[run] for run in self.runs] or [[]]
        for index in np.unique(owner).tolist():
            old, new = self.runs[index].events if self.runs else events[:0], events[owner == index]
            both = self._join([old[~np.isin(old.ticks, new.ticks)], new[(new.codes != MISSING).any(axis=1)]])
            pieces[index] = _runs_of(both[np.argsort(both.ticks)])
        return self._of([run for piece in pieces for run in piece], len(events.sensors))

    def since(self, tick: int) -> Self:
        """Without the runs that end before `tick`. The first run left may begin before it."""
        stale = next((i for i, run in enumerate(self.runs) if run.last >= tick), len(self.runs))
        return type(self)(self.sensors, self.runs[stale:])

    def dump(self) -> dict[str, bytes]:
        return {f"{_PREFIX}{run.first}": run.part for run in self.runs}

    def loaded(self, parts: Mapping[str, bytes]) -> Self:
        runs = [_Run.load(part) for name, part in parts.items() if name.startswith(_PREFIX)]
        return type(self)(self.sensors, tuple(sorted(runs, key=lambda run: run.first)))

    def _of(self, runs: Sequence[_Run], sensors: int) -> Self:
        least, most = _LEAST_RUN_CELLS // sensors, max(_MOST_RUN_CELLS // sensors, 1)
        return type(self)(self.sensors, tuple(merged(runs, self._joined_run, least, most)))

    def _joined_run(self, runs: Sequence[_Run]) -> _Run:
        # Joining drops the ticks that only sensors since removed had. If that is all of them, any run will do.
        events = self._join([run.events for run in runs])
        return _Run.of(events) if events else runs[-1]

    def _join(self, parts: Sequence[Events]) -> Events:
        sensors = self.sensors or tuple(dict.fromkeys(sensor for part in parts for sensor in part.sensors))
        if not parts or parts[-1].sensors != sensors:
            parts = [*parts, Events.empty(sensors)]
        return Events.concat(parts)


def _runs_of(events: Events) -> list[_Run]:
    size = max(_MOST_RUN_CELLS // len(events.sensors), 1)
    return [_Run.of(events[start : start + size]) for start in range(0, len(events), size)]
