"""The usual day: each sensor's level, and its share of ticks in the target state, by time and kind of day."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lagrules.mining.arrivals.slots import SLOT_MS, has_clock
from lagrules.mining.episodes.items import time_of_week_ms
from lagrules.mining.forecast.levels import Flags, Floats, Indices, share_of
from lagrules.mining.forecast.series import blocks
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS, MINUTE_MS

_NEAR_MS = 20 * MINUTE_MS
# What a day of the other kind and the sensor's overall mean count for, beside a day of the same kind.
_OTHER_KIND, _OVERALL = 0.05, 0.3
_KINDS = 2
_FIRST_WEEKEND_DAY = 5


class UsualDay:
    """`level[sensor, column]` and `rate[sensor, column]`, where `columns` gives the column of a time.

    On a day of the history, they leave that day out. Otherwise the model would learn to trust them too much.
    """

    def __init__(self, ticks: NDArray[np.int64], levels: Floats, read: Flags, settings: Settings) -> None:
        self._settings = settings
        self._slot_ms = max(settings.grid.step.ms, SLOT_MS)
        self._slots = -(-DAY_MS // self._slot_ms) if has_clock(settings) else 1
        day, kind, slot = (part[0] for part in self._times(ticks, np.zeros(1, np.intp)))
        self._days, firsts, place = np.unique(day, return_index=True, return_inverse=True)
        sums = _NearSums(kind[firsts], place * self._slots + slot, self._slots, self._slot_ms)
        tables = np.empty((2, len(levels), (_KINDS + len(self._days)) * self._slots), np.float32)
        means = np.empty((2, len(levels)), np.float32)
        for block in blocks(*levels.shape):
            weights, level = read[block].astype(np.float32), np.where(read[block], levels[block], 0)
            readings, total = sums.of(weights) + _OVERALL, weights.sum(axis=1).clip(1)
            for table, mean, series in zip(tables, means, (level, share_of(level) * weights), strict=True):
                mean[block] = series.sum(axis=1) / total
                table[block] = (sums.of(series) + _OVERALL * mean[block, None]) / readings
        self.level: Floats = tables[0]
        self.rate: Floats = tables[1]
        self.group_rate: Floats = self.rate.mean(axis=0)
        self.overall: Floats = np.stack([*means, np.full_like(means[1], means[1].mean())])
        """The means of those three over the whole history, by sensor."""

    def columns(self, ticks: NDArray[np.int64], horizons: Indices) -> Indices:
        """By horizon and tick."""
        day, kind, slot = self._times(ticks, horizons)
        of_history = _KINDS + np.searchsorted(self._days, day)
        return np.asarray(np.where(np.isin(day, self._days), of_history, kind) * self._slots + slot)

    def forget_days(self) -> None:
        """Keep only what later days need."""
        self._days = self._days[:0]
        self.level, self.rate = (table[:, : _KINDS * self._slots].copy() for table in (self.level, self.rate))

    def _times(self, ticks: NDArray[np.int64], horizons: Indices) -> tuple[Indices, Indices, Indices]:
        """By horizon and tick: the local day, whether it is in a weekend, and the slot of the day."""
        if not has_clock(self._settings):
            nothing = np.zeros((len(horizons), len(ticks)), np.intp)
            return nothing, nothing, nothing
        step_ms = self._settings.grid.step.ms
        in_week = time_of_week_ms(ticks, self._settings)
        monday = (ticks * step_ms - in_week + DAY_MS // 2) // DAY_MS
        days_on, in_day = np.divmod(in_week + horizons[:, None] * step_ms, DAY_MS)
        return monday + days_on, (days_on % 7 >= _FIRST_WEEKEND_DAY).astype(np.intp), in_day // self._slot_ms


class _NearSums:
    """For a history with these kinds of day, and these `columns` by day and slot for its events."""

    def __init__(self, kinds: Indices, columns: Indices, slots: int, slot_ms: int) -> None:
        self._kinds, self._slots = kinds, slots
        self._starts = np.flatnonzero(np.diff(columns, prepend=-1))
        self._columns, self._ticks_a_slot = columns[self._starts], np.diff(self._starts, append=len(columns)).max()
        self._of_kind = np.where(kinds == np.arange(_KINDS)[:, None], 1, _OTHER_KIND).astype(np.float32)
        apart = np.arange(slots)
        nearness = (1 - np.minimum(apart, slots - apart) * slot_ms / _NEAR_MS).clip(0)
        nearness = (nearness / nearness.sum()).astype(np.float32)
        self._nearness = np.ascontiguousarray(sliding_window_view(np.tile(nearness, 2), slots)[:0:-1])

    def of(self, series: Floats) -> Floats:
        """By sensor and column: the sum over the days that count there, with nearer slots counting for more."""
        sensors, days, slots = len(series), len(self._kinds), self._slots
        by_day = np.zeros((sensors, days * slots), np.float32)
        if self._ticks_a_slot > 1:
            by_day[:, self._columns] = np.add.reduceat(series, self._starts, axis=1) / self._ticks_a_slot
        else:
            by_day[:, self._columns] = series
        near = (by_day.reshape(-1, slots) @ self._nearness).reshape(sensors, days, slots)
        by_kind = self._of_kind @ near
        without_own_day = by_kind[:, self._kinds] - near
        return np.concatenate([by_kind, without_own_day], axis=1).reshape(sensors, -1)
