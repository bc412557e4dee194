"""Readings to events. Files and the synchronizer both come through here, so they cannot disagree."""

from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.align.jitter import just_before_edge, ticks_of
from lagrules.models.events import MISSING, Events
from lagrules.models.grid import Grid
from lagrules.models.readings import Readings
from lagrules.models.settings import Settings

_LARGEST = float(np.finfo(np.float32).max)


class Verdicts(NamedTuple):
    """Row numbers of readings. A row in neither list repeats an earlier one, or has no value beside one that has."""

    kept: NDArray[np.intp]
    """The first value for each sensor and time, ordered by sensor and then time."""
    conflicts: NDArray[np.intp]


def first_values(readings: Readings) -> Verdicts:
    """For one sensor, time and lane the first value wins, and a different one after it is a conflict."""
    order = by_sensor_and_time(readings)
    first = run_starts(readings.sensor[order], readings.time_ms[order])
    if readings.lane is not None:
        run_and_lane = np.cumsum(first) << 32 | readings.lane[order]
        by_lane = np.argsort(run_and_lane, kind="stable")
        order, first = order[by_lane], np.diff(run_and_lane[by_lane], prepend=-1) > 0
    if first.all():
        return Verdicts(order, order[:0])
    blank = readings.blank
    run = np.cumsum(first) - 1
    order = order[np.lexsort((blank[order], run))]
    kept = order[first]
    values, winners = readings.values[order], readings.values[kept[run]]
    same = ((values == winners) | (np.isnan(values) & np.isnan(winners))).all(axis=1)
    return Verdicts(kept, np.sort(order[~same & ~blank[order]]))


def align(readings: Readings, settings: Settings) -> Events:
    """The events of `readings`: within a tick numbers are averaged and then classed, and of states the latest wins."""
    readings, tick = in_ticks(readings, settings.grid)
    if not len(readings):
        return Events.empty(readings.sensors)
    sensor, values = readings.sensor, readings.values
    if not (is_first := run_starts(sensor, tick)).all():
        starts = np.flatnonzero(is_first)
        values = means_of(values, starts) if readings.measures else values[np.append(starts[1:], len(values)) - 1]
        sensor, tick = sensor[starts], tick[starts]
    ticks, row = _distinct(tick)
    # By measure, sensor and tick: a sensor's ticks lie together in memory, as they are stored and counted.
    table, cell = np.full((values.shape[1], len(readings.sensors), len(ticks)), np.nan), sensor * np.int64(len(ticks))
    cell += row
    for plane, column in zip(table, values.T, strict=True):
        plane.ravel()[cell] = column
    if readings.measures:
        means = [table[readings.measures.index(measure)] for measure in settings.measures]
        states, codes = _classify(readings.sensors, means, settings)
        with np.errstate(over="ignore"):
            numbers = np.array(means, np.float32).clip(-_LARGEST, _LARGEST).T
    else:
        states, codes, numbers = readings.states, np.nan_to_num(table[0], nan=MISSING).astype(np.int16), None
    events = Events(readings.sensors, states, ticks, codes.T, numbers)
    has_item = (codes != MISSING).any(axis=0)
    return events if has_item.all() else events[has_item]


def in_ticks(readings: Readings, grid: Grid) -> tuple[Readings, NDArray[np.int64]]:
    """The readings that count, with those of one sensor and tick together in order of time, and the tick of each."""
    tick = grid.tick_of(readings.time_ms)
    # Readings mostly come in order, by sensor or by tick, and one to a tick: there is nothing to bring together.
    is_in_order = rising(readings.sensor, tick, strictly=True) or rising(tick, readings.sensor, strictly=True)
    if is_in_order and not just_before_edge(readings.time_ms, tick, grid).any():
        blank = readings.blank
        return (readings[~blank], tick[~blank]) if blank.any() else (readings, tick)
    kept = first_values(readings).kept
    readings = readings[kept[~readings.blank[kept]]]
    return readings, ticks_of(readings.sensor, readings.time_ms, grid)


def by_sensor_and_time(readings: Readings) -> NDArray[np.intp]:
    # Most input is already in order of time for each sensor, and a radix sort on the sensor alone finishes the job.
    order = np.argsort(readings.sensor.astype(np.uint16), kind="stable")
    if rising(readings.sensor[order], readings.time_ms[order], strictly=False):
        return order
    return np.lexsort((readings.time_ms, readings.sensor))


def rising(major: NDArray[Any], minor: NDArray[Any], *, strictly: bool) -> bool:
    """Whether rows are in order of `major` and then `minor`; if `strictly`, with no two the same in both."""
    onward = minor[1:] > minor[:-1] if strictly else minor[1:] >= minor[:-1]
    return bool(((major[1:] > major[:-1]) | ((major[1:] == major[:-1]) & onward)).all())


def run_starts(sensor: NDArray[np.int32], when: NDArray[np.int64]) -> NDArray[np.bool_]:
    starts = np.ones(len(sensor), np.bool_)
    starts[1:] = (sensor[1:] != sensor[:-1]) | (when[1:] != when[:-1])
    return starts


def _distinct(tick: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """Ticks in rising order that include all of `tick`, and the place of each among them."""
    first, last = tick.min(), tick.max()
    if last - first < len(tick):
        return np.arange(first, last + 1), tick - first
    return np.unique(tick, return_inverse=True)


def means_of(values: NDArray[np.float64], starts: NDArray[np.intp]) -> NDArray[np.float64]:
    if len(starts) == len(values):
        return values
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore", over="ignore"):
        means: NDArray[np.float64] = np.add.reduceat(np.where(known, values, 0), starts) / np.add.reduceat(
            known, starts, dtype=np.int64
        )
    return means


def _classify(
    sensors: tuple[str, ...], means: list[NDArray[np.float64]], settings: Settings
) -> tuple[tuple[str, ...], NDArray[np.int16]]:
    """`means` has a table for each measure, with a row for each sensor."""
    combination = np.zeros(means[0].shape, np.int16)
    for values, classes in zip(means, settings.states.values(), strict=True):
        own = [classes.cuts_of(name) for name in sensors]
        # A sensor with fewer cuts than another gets NaN, which no value reaches.
        cuts = np.array(list(zip_longest(*own, fillvalue=np.nan))).reshape(-1, len(own), 1)
        # A mean that is on a cut on paper, such as that of 0.1, 0.2 and 0.15, can fall a rounding error short of it.
        cuts -= np.abs(cuts) * 1e-14
        combination *= np.array([len(each) + 1 for each in own], np.int16)[:, None]
        for cut in cuts:
            combination += values >= cut
    # The combinations of all scales are listed one scale after another.
    names = [list(settings.combinations(scale).values()) for scale in settings.scales]
    if len(names) > 1:
        first = dict(zip(settings.scales, np.cumsum([0, *map(len, names)]), strict=False))
        combination += np.array([first[settings.scale_of(name)] for name in sensors], np.int16)[:, None]
    states = tuple(dict.fromkeys(chain(*names)))
    if len(states) < sum(map(len, names)):
        combination = np.array([states.index(name) for name in chain(*names)], np.int16)[combination]
    for values in means:
        combination[np.isnan(values)] = MISSING
    return states, combination
