"""Events kept in runs, so that a new or corrected tick changes little of what is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lagrules.models.errors import InputError
from lagrules.models.events import MISSING, Events
from lagrules.models.packing import compress, decompress, in_planes, of_planes
from lagrules.models.runs import merged

_LEAST_RUN_CELLS = 2048
_MOST_RUN_CELLS = 1 << 19
# Runs are the shorter the newer they are. So those below either size are the ones that each tick reads, and are few.
_PACKED_CELLS, _PACKED_TICKS = 1 << 15, 32
_PREFIX = "events/"


class _Run:
    """Once a long run has been stored, its part is all that is kept of it, and each reader unpacks that."""

    def __init__(self, events: Events, part: bytes | None = None) -> None:
        self.first, self.last, self._size = int(events.ticks[0]), int(events.ticks[-1]), len(events)
        self.states = events.states
        self._ticks = None if self.last - self.first < len(events) else events.ticks
        self._part = part
        self._events = None if part and _is_long(events) else _by_sensor(events)

    def __len__(self) -> int:
        return self._size

    @property
    def ticks(self) -> NDArray[np.int64]:
        return np.arange(self.first, self.last + 1) if self._ticks is None else self._ticks

    @property
    def events(self) -> Events:
        return self._events or _unpacked(self.part)

    @property
    def part(self) -> bytes:
        if self._part is None:
            events = self.events
            steps = np.diff(events.ticks, prepend=0)
            values = () if events.values is None else in_planes(events.values.T)
            self._part = compress((events.sensors, events.states, steps, events.codes.T, *values))
            if _is_long(events):
                self._events = None
        return self._part


def _by_sensor(events: Events) -> Events:
    """With each sensor's readings together in memory, as they are stored, and as they are counted."""
    values = None if events.values is None else np.asfortranarray(events.values)
    return replace(events, codes=np.asfortranarray(events.codes), values=values)


def _is_long(events: Events) -> bool:
    return events.codes.size >= _PACKED_CELLS and len(events) >= _PACKED_TICKS


def _unpacked(part: bytes) -> Events:
    sensors, states, steps, codes, *values = decompress(part)
    return Events(sensors, states, np.cumsum(steps), codes.T, of_planes(*values).T if values else None)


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
        runs = [_Run(_unpacked(part), part) for name, part in parts.items() if name.startswith(_PREFIX)]
        return type(self)(self.sensors, tuple(sorted(runs, key=lambda run: run.first)))

    def _of(self, runs: Sequence[_Run], sensors: int) -> Self:
        least, most = _LEAST_RUN_CELLS // sensors, max(_MOST_RUN_CELLS // sensors, 1)
        return type(self)(self.sensors, tuple(merged(runs, self._joined_run, least, most)))

    def _joined_run(self, runs: Sequence[_Run]) -> _Run:
        # Joining drops the ticks that only sensors since removed had. If that is all of them, any run will do.
        events = self._join([run.events for run in runs])
        return _Run(events) if events else runs[-1]

    def _join(self, parts: Sequence[Events]) -> Events:
        sensors = self.sensors or tuple(dict.fromkeys(sensor for part in parts for sensor in part.sensors))
        if not parts or parts[-1].sensors != sensors:
            parts = [*parts, Events.empty(sensors)]
        return Events.concat(parts)


def _runs_of(events: Events) -> list[_Run]:
    size = max(_MOST_RUN_CELLS // len(events.sensors), 1)
    return [_Run(events[start : start + size]) for start in range(0, len(events), size)]
