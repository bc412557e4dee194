"""What the clock knows of queues: on how many other days one began, or stood, near a sensor at about the same time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.episodes.items import time_of_week_ms
from lagrules.mining.survey.jams import Flags, Integers
from lagrules.mining.survey.queues import Queues, Spells
from lagrules.mining.survey.road import NOBODY, Road
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS, HOUR_MS, MINUTE_MS

LEAST_OTHER_DAYS, LEAST_DAYS_ALIKE = 3, 2
"""To know what is usual: in all, and of the same kind, weekday or weekend."""
_QUARTER_MS = 15 * MINUTE_MS
_QUARTERS_A_DAY = DAY_MS // _QUARTER_MS
_ABOUT_THE_SAME_TIME = HOUR_MS // _QUARTER_MS
_EPOCH_WEEKDAY = 3
# The clock foresees what happens on most other days, or else on more than a fifth of them and on so many at least.
_MOSTLY, _OFTEN, _DAYS_AT_THE_SENSOR, _DAYS_NEARBY = 0.5, 0.2, 2, 3
# Heavy traffic does not foretell a blocked lane: a queue counts for another only if it is at most so much faster.
_AS_BAD = 1.5
_FASTEST = np.finfo(np.float16).max


def tells_the_time(settings: Settings) -> bool:
    step = settings.grid.step
    return step.unit == "ms" and step.ms <= HOUR_MS


def local_ms(ticks: Integers, settings: Settings) -> Integers:
    """When each tick starts by the local clock, counted from the epoch's midnight."""
    distinct, place = np.unique(ticks, return_inverse=True)
    start_ms, week_ms = settings.grid.start_ms(distinct), 7 * DAY_MS
    ahead_ms = time_of_week_ms(distinct, settings) - _EPOCH_WEEKDAY * DAY_MS - start_ms
    return np.asarray((start_ms + (ahead_ms + DAY_MS) % week_ms - DAY_MS)[place])


def is_weekend(day: Integers) -> Flags:
    return np.asarray((day + _EPOCH_WEEKDAY) % 7 >= 5)


class Chances(NamedTuple):
    """By the queues asked about."""

    known: Flags
    """Whether enough other days have a reading there at that time."""
    foreseen: Flags
    surprise: NDArray[np.float64]


class Days:
    """Its tables are by day, quarter of an hour and sensor. They hold only the days that have events."""

    def __init__(self, ticks: Integers, read: Flags, queues: Queues, road: Road, settings: Settings) -> None:
        self._settings = settings
        time_ms = local_ms(ticks, settings)
        self.days = np.unique(time_ms // DAY_MS)
        self._shape = len(self.days), _QUARTERS_A_DAY, read.shape[1]
        quarters = self._quarters(time_ms)
        # When the clocks go back, an hour's quarters come twice; the second stands for both.
        first = np.flatnonzero(np.diff(quarters, prepend=-1))
        observed = np.zeros((len(self.days) * _QUARTERS_A_DAY, read.shape[1]), np.bool_)
        observed[quarters[first]] = np.logical_or.reduceat(read, first, axis=0)
        self._observed = observed.reshape(self._shape)
        self._began, self._stood = self._around(queues.origins), self._around(queues.spells)
        # A sensor stands in for the neighbours that it lacks.
        own = np.arange(read.shape[1])
        self._nearby = np.vstack([own, np.where(road.neighbours.T == NOBODY, own, road.neighbours.T)])
        self._began_that_day = self._began.min(axis=1)
        usual = np.isfinite(self._began)[:, :, self._nearby].any(axis=2) & self._observed
        self._rates = (usual.sum(axis=(0, 1)) + 1) / (self._observed.sum(axis=(0, 1)) + 1)

    def observed(self, sensor: int, time_ms: int) -> Integers:
        """The days on which a sensor has a reading at a time of day."""
        return self.days[self._observed[:, time_ms % DAY_MS // _QUARTER_MS, sensor]]

    def are_ordinary(self, origins: Spells) -> Flags:
        """Whether queues as bad begin at the same sensor on many days, at whatever time."""
        days = (self._began_that_day[:, origins.sensor] <= _AS_BAD * origins.first_speed).sum(axis=0)
        return np.asarray((days >= _DAYS_NEARBY) & (days > _OFTEN * len(self.days)))

    def chances(self, origins: Spells) -> Chances:
        """Of queues that begin at any time, on one of the days or after them."""
        day, time_ms = np.divmod(local_ms(origins.start, self._settings), DAY_MS)
        at = slice(None), time_ms // _QUARTER_MS, origins.sensor
        others = self._observed[at] & (self.days[:, None] != day)
        alike = others & (is_weekend(self.days)[:, None] == is_weekend(day))
        least_nearby = self._began[:, at[1], self._nearby[:, origins.sensor]].min(axis=1)
        speeds = self._began[at], least_nearby, self._stood[at]
        began, nearby, stood = (each <= _AS_BAD * origins.first_speed for each in speeds)
        hits = ((nearby | stood) & alike).sum(axis=0)
        chance = (hits + self._rates[origins.sensor]) / (alike.sum(axis=0) + 1)
        known = (others.sum(axis=0) >= LEAST_OTHER_DAYS) & (alike.sum(axis=0) >= LEAST_DAYS_ALIKE)
        return Chances(known, _is_usual(began, nearby, alike) | (chance > _MOSTLY), np.log2(1 / chance))

    def _quarters(self, time_ms: Integers) -> Integers:
        """Counted through the days in the tables."""
        day, of_day_ms = np.divmod(time_ms, DAY_MS)
        return np.asarray(np.searchsorted(self.days, day) * _QUARTERS_A_DAY + of_day_ms // _QUARTER_MS)

    def _around(self, spells: Spells) -> NDArray[np.float16]:
        """The least speed, to three digits, of the spells that last then or within an hour. Infinite, for none."""
        speeds = np.full((len(self.days) * _QUARTERS_A_DAY, self._shape[2]), np.inf, np.float32)
        first, last = (self._quarters(local_ms(ticks, self._settings)) for ticks in (spells.start, spells.end))
        first, stop = (first - _ABOUT_THE_SAME_TIME).clip(0), (last + _ABOUT_THE_SAME_TIME + 1).clip(max=len(speeds))
        sizes = stop - first
        quarters = np.repeat(stop - sizes.cumsum(), sizes) + np.arange(sizes.sum())
        np.minimum.at(
            speeds, (quarters, spells.sensor.repeat(sizes)), spells.least_speed.repeat(sizes).clip(max=_FASTEST)
        )
        return speeds.reshape(self._shape).astype(np.float16)


def _is_usual(began: Flags, nearby: Flags, among: Flags) -> Flags:
    here, near, days = (flags.sum(axis=0) for flags in (began & among, nearby & among, among))
    often_here = (here >= _DAYS_AT_THE_SENSOR) & (here > _OFTEN * days)
    often_near = (near >= _DAYS_NEARBY) & (near > _OFTEN * days)
    return np.asarray(often_here | often_near | (near > _MOSTLY * days))
