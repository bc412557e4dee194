"""Simulated highways of any length, whose speeds at any sensors and times can be had without those before.

Sensors are half a mile apart, in the direction of travel. Each stretch ends in a bottleneck, where a queue begins in
most rush hours, and has an incident now and then. A queue grows upstream at 4 to 10 mph, and clears from its tail.
"""

from datetime import date

import numpy as np
from numba import njit

DAY_SECONDS = 86_400
PERIOD_SECONDS = 30
"""How often a sensor reports."""
SEED = date.today().toordinal()
_STRETCH, _MILES_APART = 12, 0.5
_FREE_MPH, _QUEUE_MPH, _NOISE_MPH, _BRAKING_SECONDS = 67.0, 24.0, 3.0, 180.0


def speeds(sensors, seconds, period=PERIOD_SECONDS):
    """By time and sensor, each the mean of `period` seconds, to a tenth of a mph."""
    out = np.empty((len(seconds), len(sensors)))
    _fill(SEED, np.asarray(sensors), np.asarray(seconds), _NOISE_MPH * (PERIOD_SECONDS / period) ** 0.5, out)
    return out


@njit(cache=True)
def _draw(seed, a, b, c):
    """A number from 0 to 1 that depends on its arguments alone."""
    x = np.uint64(seed)
    for part in (a, b, c):
        x = (x + np.uint64(part)) * np.uint64(0x9E3779B97F4A7C15)
        x ^= x >> np.uint64(29)
    return (x * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(11)) / 2**53


@njit(cache=True)
def _queues(seed, sensor, day, starts, ends):
    """When the morning's, the evening's and an incident's queue stand at a sensor, in seconds of the day."""
    stretch, upstream = sensor // _STRETCH, _STRETCH - 1 - sensor % _STRETCH
    is_weekday = (day + 3) % 7 < 5
    for queue in range(3):
        draws = [_draw(seed, stretch, day, 8 * queue + each) for each in range(5)]
        if queue < 2:
            happens, hour, head = draws[0] < (0.85 if is_weekday else 0.1), 6.5 + 9.5 * queue + 1.5 * draws[1], 0
        else:
            happens, hour, head = draws[0] < 0.5, 22 * draws[1], int(6 * draws[4])
        delay = (upstream - head) * _MILES_APART / (4 + 6 * draws[2])
        hours = 0.7 + (2 if queue < 2 else 0.7) * draws[3]
        starts[queue] = 3600 * (hour + delay)
        ends[queue] = 3600 * (hour + hours - delay / 2) if happens and upstream >= head else -np.inf


@njit(cache=True, nogil=True)
def _fill(seed, sensors, seconds, noise, out):
    starts, ends = np.empty((len(sensors), 3)), np.empty((len(sensors), 3))
    known_day = -1
    for row, second in enumerate(seconds):
        day, time = divmod(second, DAY_SECONDS)
        for column, sensor in enumerate(sensors):
            if day != known_day:
                _queues(seed, sensor, day, starts[column], ends[column])
            depth = 0.0
            for queue in range(3):
                depth = max(depth, min(time - starts[column, queue], ends[column, queue] - time) / _BRAKING_SECONDS)
            speed = _FREE_MPH + (_QUEUE_MPH - _FREE_MPH) * min(depth, 1)
            # The sum of two even draws, scaled to a deviation of 1.
            error = (_draw(seed, sensor, second, -1) + _draw(seed, sensor, second, -2) - 1) * 6**0.5
            out[row, column] = np.rint(10 * (speed + noise * error)) / 10
        known_day = day
