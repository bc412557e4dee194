"""Readings in any order to events in order of time, and corrections of them.

The synchronizer has no clock of its own: what it knows of wall time comes with the readings, so the same input always
gives the same verdicts and events.

Closing a tick only publishes it. A reading counts if it is at most `lateness` behind both the group's clock and the
first open tick, and corrects its tick if that has closed. So each guess at when a tick is complete may be wrong.
"""

from bisect import bisect_left
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.align.buffer import Buffer
from lagrules.mining.align.clock import Clock
from lagrules.mining.align.filling import LEARNING_TICKS, Filling
from lagrules.mining.align.jitter import REACH_TICKS
from lagrules.mining.align.lanes import MAX_LANES, Lanes
from lagrules.mining.align.placing import Placing
from lagrules.mining.align.silence import Silence
from lagrules.mining.align.stored import Head, Limits, Revisions, times_of_format_1
from lagrules.mining.align.verdicts import new_and_conflicting, rejections, unfolded, with_own_states
from lagrules.models.events import MAX_STATES, Events
from lagrules.models.groups import Group
from lagrules.models.measures import is_count
from lagrules.models.packing import nest, pack, unnest, unpack
from lagrules.models.readings import EARLIEST_MS, Readings
from lagrules.models.rejections import Reason, Rejection

MAX_OPEN_READINGS = 10_000_000
"""Those of open ticks are held unpacked, and aligned at once."""
_HELD_FOR_EACH_OPEN = 10
"""With those of closed ticks, which are packed, it admits 5,000 stations of six lanes that report every 30 seconds."""


class Closed(NamedTuple):
    """What a batch did to the ticks."""

    events: Events
    """Those of the ticks that have closed, which are later than all before."""
    corrected: Events
    """Earlier ticks that have changed, whole. One that has lost all its readings has no item."""
    revisions: NDArray[np.int64]
    """How often each of `corrected` has now been corrected."""
    final_before: int
    """No earlier tick will change."""


class Preview(NamedTuple):
    tick: int
    """The newest tick that half of the live sensors have filled, so that one fast clock does not move it."""
    complete: bool


class Synchronizer:
    def __init__(self, group: Group, max_open: int = MAX_OPEN_READINGS) -> None:
        self._group, self._grid, self._max_open = group, group.grid, max_open
        self._buffer = Buffer(group.sensors, group.measures)
        self._lanes = Lanes(len(group.sensors))
        self._placing = Placing(group, self._buffer, self._lanes)
        self._clock, self._filling = Clock(group), Filling(group, self._lanes)
        self._silence = Silence([group.topic_of(sensor) for sensor in group.sensors], group.idle_timeout_ms)
        self._states: dict[str, int] = {}
        self._open = int(self._grid.tick_of(EARLIEST_MS))
        self._limits = Limits(EARLIEST_MS, self._open, EARLIEST_MS, EARLIEST_MS)
        self._no_events = Events.empty(group.sensors)
        self._changed = self._no_events.ticks
        self._revisions = Revisions()
        self._stored_sensors = pack(group.sensors)

    def accept(
        self, readings: Readings, now_ms: int, drained_ms: Mapping[str, int], later_ms: NDArray[np.int64] | None = None
    ) -> list[Rejection]:
        """Take readings that ingest saw at `now_ms`. Each is kept, rejected, or dropped as an exact repeat.

        `later_ms` has their times again, with those of a repeated local hour in its second pass.
        """
        if later_ms is not None:
            readings = unfolded(readings, later_ms, self._buffer, (self._group.period or self._group.step).ms)
        readings, unknown = with_own_states(readings, self._states)
        if readings.lane is not None:
            unknown = self._lanes.beyond_limit(readings)
        rows, rejected = self._judge(readings, unknown) if len(readings) else (np.empty(0, np.intp), [])
        drained, heard = self._silence.by_sensor(drained_ms), readings.sensor[rows]
        if len(rows):
            live = ~self._silence.silent | self._silence.asleep
            arrivals = readings if len(rows) == len(readings) else readings[np.sort(rows)]
            awaited = self._clock.note(arrivals, now_ms, live, drained > 0, self._open_ms)
            heard = heard[awaited[heard]]
            self._keep(readings[rows])
        self._silence.note(now_ms, heard, drained)
        return rejected

    def close(self, *, everything: bool = False, hold: bool = False) -> Closed:
        """Close the ticks that every live sensor is done with. With `hold`, only a full buffer closes any.

        Call it after each `accept`.
        """
        first = self._open
        if everything or (self._silence.asleep and not hold):
            self._open = max(self._open, self._believable_end())
        elif not hold and (until := int(self._filling.waits_at[~self._silence.silent].min())) > self._open:
            if not self._clock.believes(int(self._grid.start_ms(until - 1))):
                until = min(until, self._believable_end())
            self._open = max(self._open, until)
        corrected = self._corrections()
        self._raise_limits()
        events = self._events(first, self._open - 1) if self._open > first else self._no_events
        self._buffer.forget_before(self._limits.kept_ms)
        self._buffer.shrink_before(self._open_ms)
        return Closed(events, corrected, self._revisions.of(corrected.ticks), self._limits.final_before)

    def take_settled(self, events: Events) -> Closed:
        """Close ticks that come as events, before any reading. Readings just before their end only place later ones."""
        self._open = int(events.ticks[-1]) + 1
        kept_ms = int(self._grid.start_ms(self._open - REACH_TICKS))
        self._limits = self._limits.raised(Limits(kept_ms, self._open, kept_ms, EARLIEST_MS))
        return Closed(events, self._no_events, self._no_events.ticks, self._open)

    def is_before(self, tick: int) -> bool:
        """Whether this tick is open, and no reading has come."""
        return self._open <= tick and not len(self._buffer)

    def peek(self, last: int, ticks: int) -> Events:
        """At most `ticks` open ticks that end with `last`, as they stand."""
        return self._events(max(self._open, last + 1 - ticks), last)

    def preview(self) -> Preview | None:
        """The newest open tick that there is enough of to forecast from."""
        filled = np.sort(self._filling.filled[~self._silence.silent])
        if not len(filled) or (tick := int(filled[len(filled) // 2])) < self._open:
            return None
        if not self._clock.believes(int(self._grid.start_ms(tick - 1))):
            return None
        return Preview(tick, bool(filled[0] >= tick))

    @property
    def silent(self) -> list[str]:
        return self._named(self._silence.silent)

    @property
    def holding(self) -> list[str]:
        """The live sensors that others are waiting for."""
        live, waits_at = ~self._silence.silent, np.maximum(self._filling.waits_at, self._open)
        if not (live.any() and (self._filling.filled >= self._open).any()):
            return []
        return self._named(live & (waits_at == waits_at[live].min()))

    def dump(self) -> dict[str, bytes]:
        head = Head(tuple(self._states), self._open, self._limits, self._clock.dump(), self._silence.dump())
        parts = {"sensors": self._stored_sensors, "head": head.pack(), "revisions": self._revisions.part}
        if self._lanes.counts.any():
            parts["lanes"] = self._lanes.part
        return parts | nest("buffer", self._buffer.dump())

    def load(self, parts: Mapping[str, bytes], format: int) -> None:
        """Take a dump, perhaps one made with other sensors."""
        if format == 1:
            sensors, head = Head.of_format_1(parts["head"], self._group)
        else:
            sensors, head = unpack(parts["sensors"]), Head.unpack(parts["head"])
            self._revisions = Revisions.unpack(parts["revisions"])
        number_of = {sensor: number for number, sensor in enumerate(self._group.sensors)}
        place = np.array([number_of.get(sensor, -1) for sensor in sensors], np.int32)
        self._states = {state: code for code, state in enumerate(head.states)}
        self._open = head.first_open
        self._limits = head.limits
        if "lanes" in parts:
            self._lanes.load(parts["lanes"], place)
        self._clock.load(head.clock, place)
        self._silence.load(head.silence, place)
        if format == 1:
            self._buffer.load_format_1(unnest("buffer", parts), place, partial(times_of_format_1, self._group))
        else:
            self._buffer.load(unnest("buffer", parts), place)
        self._fill(*self._placing.recall(self._open - 1 - LEARNING_TICKS))

    @property
    def _open_ms(self) -> int:
        return int(self._grid.start_ms(self._open))

    def _named(self, which: NDArray[np.bool_]) -> list[str]:
        return [self._group.sensors[index] for index in np.flatnonzero(which)]

    def _judge(self, readings: Readings, unknown: NDArray[np.bool_]) -> tuple[NDArray[np.intp], list[Rejection]]:
        """The rows that count, in order of sensor and then time, and those that are rejected."""
        late = ~unknown & (readings.time_ms < self._limits.kept_ms)
        rows = np.flatnonzero(~unknown & ~late)
        judged = readings if len(rows) == len(readings) else readings[rows]
        new, conflicts = (rows[own] for own in new_and_conflicting(judged, self._buffer))
        late[new] = readings.time_ms[new] < self._limits.counts_ms
        full = f"the group already has {MAX_STATES} different states"
        if readings.lane is not None:
            full = f"its station already has {MAX_LANES} lanes"
        rejected = [
            *self._late(np.flatnonzero(late), readings.time_ms),
            *rejections(conflicts, Reason.CONFLICT, "an earlier reading has another value for this sensor and time"),
            *rejections(np.flatnonzero(unknown), Reason.INVALID, full),
        ]
        return new[~late[new]], sorted(rejected)

    def _late(self, rows: NDArray[np.intp], time_ms: NDArray[np.int64]) -> list[Rejection]:
        if not len(rows):
            return []
        limits = self._limits
        oldest = np.datetime_as_string(np.datetime64(limits.counts_ms, "ms"), "s", "UTC")
        final = f"readings before {oldest} no longer count"
        in_time = time_ms[rows] >= min(self._open_ms, self._clock.time_ms) - self._group.lateness_ms
        crowded = in_time & (time_ms[rows] < limits.crowded_ms)
        return [
            *rejections(rows[~crowded], Reason.LATE, f"{final} (lateness is {self._group.lateness_span})"),
            *rejections(rows[crowded], Reason.LATE, f"{final}, since the group held too many"),
        ]

    def _keep(self, readings: Readings) -> None:
        tick, changed = self._placing.place(readings)
        self._buffer.add(readings)
        if len(widened := self._lanes.learn(readings)) and any(map(is_count, readings.measures)):
            # A lane that was unknown counts as the mean of the others, as it does in a file.
            changed = np.append(changed, self._placing.held_ticks(widened))
        self._changed = changed[(changed >= self._limits.final_before) & (changed < self._open)]
        self._fill(readings.sensor, tick)

    def _fill(self, sensor: NDArray[np.int32], tick: NDArray[np.int64]) -> None:
        oldest = int(self._grid.tick_of(self._buffer.oldest_ms))
        self._filling.count(sensor, tick, self._clock.position_ms, self._open, oldest)

    def _events(self, first: int, last: int) -> Events:
        return self._placing.events(first, last, tuple(self._states))

    def _corrections(self) -> Events:
        if not len(self._changed):
            return self._no_events
        ticks, self._changed = np.unique(self._changed), self._no_events.ticks
        self._revisions = self._revisions.since(self._limits.final_before).plus(ticks)
        return self._placing.events_at(ticks, tuple(self._states))

    def _believable_end(self) -> int:
        """The tick after the last that has a reading, leaving out those too far ahead."""
        end = int(self._grid.tick_of(self._clock.last_believable_ms(self._buffer, self._open_ms - 1))) + 1
        # The last stamp may be a moment early for its tick.
        return end + len(self._events(end, end))

    def _raise_limits(self) -> None:
        counts_ms = max(min(self._open_ms, self._clock.time_ms) - self._group.lateness_ms, EARLIEST_MS)
        if counts_ms > self._limits.counts_ms:
            # A reading may move stamps in the ticks around it, and where those go depends on the ticks around them.
            final_before = int(self._grid.tick_of(counts_ms)) - REACH_TICKS
            kept_ms = int(self._grid.start_ms(final_before - REACH_TICKS))
            self._limits = self._limits.raised(Limits(counts_ms, final_before, kept_ms, EARLIEST_MS))
        if len(self._buffer) > self._max_open:
            self._halve_if_over(self._max_open, self._open)
            self._halve_if_over(self._max_open * _HELD_FOR_EACH_OPEN, int(self._grid.tick_of(self._limits.kept_ms)))

    def _halve_if_over(self, most: int, first: int) -> None:
        """If the ticks from `first` on hold more than `most` readings, make the older half of them final."""

        def held_since(tick: int) -> int:
            return self._buffer.count_since(int(self._grid.start_ms(tick)))

        if len(self._buffer) > most and (held := held_since(first)) > most:
            ticks = range(first, int(self._grid.tick_of(self._buffer.newest_ms.max())) + 1)
            end = first + bisect_left(ticks, True, key=lambda tick: 2 * held_since(tick) <= held)
            end_ms = int(self._grid.start_ms(end))
            self._open = max(self._open, end)
            self._limits = self._limits.raised(Limits(end_ms, end, end_ms, end_ms))
