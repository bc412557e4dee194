"""Which ticks each sensor has filled. It decides only when to publish, so a wrong guess costs a correction."""

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.align.lanes import Lanes
from lagrules.models.groups import Group
from lagrules.models.readings import NEVER_MS

LEARNING_TICKS = 4


class Filling:
    """A sensor is done with a tick once it has its usual number of readings in it, or one `grace` after its end."""

    def __init__(self, group: Group, lanes: Lanes) -> None:
        self._group, self._grid, self._lanes = group, group.grid, lanes
        # How many readings each sensor has in each tick that still matters, in order of sensor and then tick.
        none: NDArray[np.int64] = np.empty(0, np.int64)
        self._sensor = self._tick = self._count = none
        self.waits_at = np.full(len(group.sensors), self._grid.tick_of(NEVER_MS))
        """The first tick that each sensor keeps open."""
        self.filled = self.waits_at - 1
        """The newest tick that each sensor has filled or left behind."""

    def count(
        self,
        sensor: NDArray[np.int32],
        tick: NDArray[np.int64],
        position_ms: NDArray[np.int64],
        first_open: int,
        oldest: int,
    ) -> None:
        """Take the sensor and tick of each new reading, where all sensors now are, and the oldest tick with any."""
        current = self._grid.tick_of(position_ms)
        # A sensor that is yet to be heard may begin before all the others.
        earliest = np.where(position_ms > NEVER_MS, max(first_open, oldest), first_open)
        first = np.maximum(self._grid.tick_of(position_ms - self._group.grace_ms), earliest)
        self._add(sensor, tick, since=np.minimum(first, current - LEARNING_TICKS))

        is_full = self._count >= self._readings_per_tick(current)[self._sensor]
        # A stamp that is a moment early fills the tick after the current one. Anything later is a stray.
        is_full &= (self._tick >= first[self._sensor]) & (self._tick <= current[self._sensor] + 1)
        if oldest >= first_open and not self._group.period:
            # Nothing tells yet how many readings fill the very first tick.
            is_full &= (self._tick > oldest) | (self._tick < current[self._sensor])
        owner, full = self._sensor[is_full], self._tick[is_full]
        # A sensor's full ticks are in order, so those that follow `first` without a gap equal their own rank.
        rank = np.arange(len(owner)) - np.searchsorted(owner, owner)
        self.waits_at = first + np.bincount(owner[full - first[owner] == rank], minlength=len(first))
        self.filled = current - 1
        np.maximum.at(self.filled, owner, full)

    def _add(self, sensor: NDArray[np.int32], tick: NDArray[np.int64], since: NDArray[np.int64]) -> None:
        old, new = self._tick >= since[self._sensor], tick >= since[sensor]
        sensors = np.append(self._sensor[old], sensor[new]).astype(np.int64)
        ticks = np.append(self._tick[old], tick[new])
        counts = np.append(self._count[old], np.ones(np.count_nonzero(new), np.int64))
        order = np.lexsort((ticks, sensors))
        sensors, ticks = sensors[order], ticks[order]
        is_first = np.ones(len(order), np.bool_)
        is_first[1:] = (sensors[1:] != sensors[:-1]) | (ticks[1:] != ticks[:-1])
        starts = np.flatnonzero(is_first)
        self._sensor, self._tick = sensors[starts], ticks[starts]
        self._count = np.add.reduceat(counts[order], starts)

    def _readings_per_tick(self, current: NDArray[np.int64]) -> NDArray[np.int64]:
        """By `period`, or else the upper median of each sensor's last few ticks that have readings."""
        if period := self._group.period:
            return np.maximum(self._lanes.counts, 1) * -(-self._group.step.ms // period.ms)
        if self._count.max(initial=1) == 1:
            return np.ones_like(current)
        age = current[self._sensor] - self._tick
        recent = (age >= 1) & (age <= LEARNING_TICKS)
        counts = np.zeros((len(current), LEARNING_TICKS), np.int64)
        counts[self._sensor[recent], age[recent] - 1] = self._count[recent]
        falling = -np.sort(-counts, axis=1)
        middle = np.maximum(np.count_nonzero(counts, axis=1) - 1, 0) // 2
        return np.asarray(falling[np.arange(len(current)), middle])
