"""The settings that readings suggest: the step, and cuts for each sensor."""

from itertools import pairwise
from typing import Any

import numpy as np

from lagrules.files.headers import counted
from lagrules.mining.breaks import natural_breaks
from lagrules.models.errors import InputError
from lagrules.models.grid import Grid
from lagrules.models.readings import Readings
from lagrules.models.spans import Span

_DAY_MS = 86_400_000
_ROUND_SECONDS = (1, 2, 5, 10, 15, 20, 30, *(60 * m for m in (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 360, 720, 1440)))
_SAMPLE = 200_000


def infer_period(readings: Readings) -> Span | None:
    """How often a sensor usually reports; None if none reports twice."""
    # Whole sensors are sampled, since a sample of rows would have wider gaps than the data.
    every = min(-(-len(readings) // _SAMPLE), len(readings.sensors))
    if every > 1 and len(sample := readings[(np.arange(len(readings.sensors)) % every == 0)[readings.sensor]]) > 1000:
        readings = sample
    order = np.lexsort((readings.time_ms, readings.sensor))
    sensor, time_ms = readings.sensor[order], readings.time_ms[order]
    gaps = np.diff(time_ms)[sensor[1:] == sensor[:-1]]
    if not len(gaps):
        return None
    sizes, counts = np.unique(gaps, return_counts=True)
    usual = int(sizes[counts.argmax()])
    months = round(usual / (30.44 * _DAY_MS))
    if months and abs(usual - months * 30.44 * _DAY_MS) <= 2.5 * _DAY_MS and (len(sizes) > 1 or usual % (7 * _DAY_MS)):
        return Span(months, "month")
    on_grid = counts[sizes % usual == 0].sum() >= 0.8 * len(gaps)
    if usual < 1000 or (on_grid and usual % 1000 == 0):
        return Span(usual)
    middle = float(np.median(gaps))
    if middle > 1.5 * _DAY_MS:
        return Span(round(middle / _DAY_MS) * _DAY_MS)
    return Span(1000 * min(_ROUND_SECONDS, key=lambda seconds: abs(np.log(1000 * seconds / middle))))


def fit_cuts(readings: Readings, measure: str, classes: int, grid: Grid) -> dict[str, Any]:
    """Natural breaks in each sensor's means over ticks. `cuts`, for sensors without readings, is their median."""
    values = readings.values[:, readings.measures.index(measure)]
    order = np.argsort(readings.sensor.astype(np.uint16), kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(readings.sensor, minlength=len(readings.sensors))))
    by_sensor = {}
    for sensor, (start, end) in zip(readings.sensors, pairwise(bounds), strict=True):
        rows = order[start:end]
        rows = rows[~np.isnan(values[rows])]
        if not len(rows):
            continue
        own, ticks = values[rows], grid.tick_of(readings.time_ms[rows])
        if not (ticks[1:] > ticks[:-1]).all():
            _, tick, counts = np.unique(ticks, return_inverse=True, return_counts=True)
            own = np.bincount(tick, own) / counts
        by_sensor[sensor] = natural_breaks(own, classes)
    if not by_sensor:
        raise InputError(f"there are no readings of {measure} to fit {counted(classes - 1, 'cut')} to; give --cuts")
    cuts = tuple(sorted(column)[len(column) // 2] for column in zip(*by_sensor.values(), strict=True))
    return {"cuts": cuts, "by_sensor": by_sensor if len(by_sensor) > 1 else {}}
