"""The readings that a group holds, as ticks: which ticks new readings change, and what those ticks now say."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.align.alignment import align, by_sensor_and_time, run_starts
from lagrules.mining.align.buffer import Buffer
from lagrules.mining.align.jitter import REACH_TICKS, just_before_edge, least_gap_ms, ticks_of
from lagrules.mining.align.lanes import Lanes, combined
from lagrules.models.events import Events
from lagrules.models.groups import Group
from lagrules.models.readings import LATEST_MS, NEVER_MS, Readings


class Placing:
    """Places readings in ticks as `align` would place them all at once.

    A stamp just before an edge goes by its neighbours, so near one a new reading can move older ones. Elsewhere, which
    is nearly everywhere, no neighbour need be looked at.
    """

    def __init__(self, group: Group, buffer: Buffer, lanes: Lanes) -> None:
        self._group, self._grid, self._buffer, self._lanes = group, group.grid, buffer, lanes
        self._newest_ms = np.full(len(group.sensors), NEVER_MS)
        self._doubted = self._grid.tick_of(self._newest_ms)
        """The newest tick in which each sensor has a stamp that may be meant for the next."""

    def place(self, new: Readings) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The tick of each of `new`, and the ticks whose events change.

        `new` is in order of sensor and then time, and not yet in the buffer.
        """
        tick, rows = self._grid.tick_of(new.time_ms), np.flatnonzero(~new.blank)
        self._note_doubts(new.sensor[rows], new.time_ms[rows], tick[rows])
        near_doubt = rows[self._doubted[new.sensor[rows]] >= tick[rows] - REACH_TICKS]
        if not len(near_doubt):
            return tick, tick[rows]
        first, last = tick[near_doubt].min() - 2 * REACH_TICKS, tick[near_doubt].max() + 2 * REACH_TICKS
        start_ms, end_ms = self._grid.start_ms([first, last + 1])
        old = self._buffer.between(start_ms, end_ms, new.sensor[near_doubt])
        old = old[~old.blank]
        theirs = rows[np.isin(new.sensor[rows], new.sensor[near_doubt])]
        before, after = self._ticks(old), self._ticks(Readings.concat([old, new[theirs]]))
        tick[theirs] = after[len(old) :]
        moved = before != after[: len(old)]
        return tick, np.concatenate([tick[rows], before[moved], after[: len(old)][moved]])

    def recall(self, first: int) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
        """Learn of a buffer that was loaded, and give the sensor and tick of its readings from about tick `first` on.

        Earlier ones stay packed, so any of them may be in doubt.
        """
        since_ms = int(self._grid.start_ms(first - REACH_TICKS - 1))
        self._doubted[:] = first - REACH_TICKS - 2
        held = self._buffer.between(since_ms, LATEST_MS)
        held = held[by_sensor_and_time(held)]
        tick, rows = self._grid.tick_of(held.time_ms), ~held.blank
        self._note_doubts(held.sensor[rows], held.time_ms[rows], tick[rows])
        tick[rows] = self._ticks(held[rows])
        return held.sensor, tick

    def held_ticks(self, sensors: NDArray[np.int32]) -> NDArray[np.int64]:
        """The tick of each value that these sensors have in the buffer."""
        held = self._buffer.between(NEVER_MS, LATEST_MS, sensors)
        return self._ticks(held[~held.blank])

    def events(self, first: int, last: int, states: tuple[str, ...]) -> Events:
        """Those of the ticks from `first` to `last`, as they stand."""
        margin = REACH_TICKS if self._doubted.max() >= first - 1 else 0
        readings = self._buffer.between(*self._grid.start_ms([first - margin, last + margin + 1]))
        return align(combined(replace(readings, states=states), self._lanes.counts), self._group).between(first, last)

    def events_at(self, ticks: NDArray[np.int64], states: tuple[str, ...]) -> Events:
        """An event for each of these rising ticks, with no item if its readings have all moved to the next."""
        stretches = np.split(ticks, np.flatnonzero(np.diff(ticks) > 2 * REACH_TICKS) + 1)
        found = Events.concat([self.events(int(own[0]), int(own[-1]), states) for own in stretches])
        return found.at(ticks)

    def _note_doubts(self, sensor: NDArray[np.int32], time_ms: NDArray[np.int64], tick: NDArray[np.int64]) -> None:
        if len(rows := np.flatnonzero(just_before_edge(time_ms, tick, self._grid))):
            follows_own = (rows > 0) & (sensor[rows - 1] == sensor[rows])
            gap_ms = time_ms[rows] - np.where(follows_own, time_ms[rows - 1], self._newest_ms[sensor[rows]])
            rows = rows[(gap_ms <= 0) | (gap_ms > least_gap_ms(self._grid))]
            np.maximum.at(self._doubted, sensor[rows], tick[rows])
        np.maximum.at(self._newest_ms, sensor, time_ms)

    def _ticks(self, readings: Readings) -> NDArray[np.int64]:
        order, tick = by_sensor_and_time(readings), np.empty(len(readings), np.int64)
        sensor, time_ms = readings.sensor[order], readings.time_ms[order]
        is_first_lane = run_starts(sensor, time_ms)
        tick[order] = ticks_of(sensor[is_first_lane], time_ms[is_first_lane], self._grid)[np.cumsum(is_first_lane) - 1]
        return tick
