"""The lanes of a station as one sensor. Files and the synchronizer both come through here, so they cannot disagree."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.align.alignment import by_sensor_and_time, means_of, run_starts
from lagrules.models.measures import is_count
from lagrules.models.packing import compress, decompress
from lagrules.models.readings import WHOLE_STATION, Readings

MAX_LANES = 64


def combined(readings: Readings, lanes: NDArray[np.intp]) -> Readings:
    """One reading for each station and time, from at most one value for each lane. Station s has `lanes[s]` lanes.

    Counts add up, with a lane that has no reading counted as the mean of the others. Other measures are averaged. A
    reading of the whole station, such as a seed's, stands in place of its lanes'.
    """
    if readings.lane is None or not len(readings):
        return replace(readings, lane=None)
    order = by_sensor_and_time(readings)
    is_whole, readings = readings.lane[order] == WHOLE_STATION, replace(readings, lane=None)[order]
    is_first = run_starts(readings.sensor, readings.time_ms)
    starts, values = np.flatnonzero(is_first), readings.values
    weight = lanes[readings.sensor[starts]]
    if is_whole.any():
        has_whole = np.logical_or.reduceat(is_whole & ~readings.blank, starts)
        values = np.where((is_whole == has_whole[np.cumsum(is_first) - 1])[:, None], values, np.nan)
        weight = np.where(has_whole, 1, weight)
    means = means_of(values, starts)
    if any(adds_up := list(map(is_count, readings.measures))):
        means = np.where(adds_up, (means * weight[:, None]).round(9), means)
    return replace(readings[starts], values=means)


class Lanes:
    """The lanes that each station has had a value from."""

    def __init__(self, sensors: int) -> None:
        self._known: NDArray[np.int64] = np.empty(0, np.int64)
        self.counts = np.zeros(sensors, np.intp)

    def beyond_limit(self, readings: Readings) -> NDArray[np.bool_]:
        """Which readings would give their station more than `MAX_LANES`."""
        ids, unknown = self._unknown(readings)
        if not unknown.any():
            return unknown
        new, first_row = np.unique(ids[unknown], return_index=True)
        sensor = _sensor_of(new)
        rank = np.arange(len(new)) - np.searchsorted(sensor, sensor)
        in_order_of_arrival = new[np.lexsort((first_row, sensor))]
        return np.isin(ids, in_order_of_arrival[self.counts[sensor] + rank >= MAX_LANES])

    def learn(self, readings: Readings) -> NDArray[np.int32]:
        """Take the lanes of `readings`, and say which stations have gained one."""
        ids, unknown = self._unknown(readings)
        if unknown.any():
            self._keep(np.union1d(self._known, ids[unknown]))
        return readings.sensor[unknown]

    @cached_property
    def part(self) -> bytes:
        return compress(self._known)

    def load(self, part: bytes, place: NDArray[np.int32]) -> None:
        """`place` gives each sensor of the dump its number now, or -1 if it has gone."""
        ids = decompress(part)
        sensor = place[_sensor_of(ids)]
        self._keep(np.sort(lane_ids(sensor, ids.astype(np.uint32))[sensor >= 0]))

    def _unknown(self, readings: Readings) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        if readings.lane is None:
            return np.zeros(len(readings), np.int64), np.zeros(len(readings), np.bool_)
        ids = lane_ids(readings.sensor, readings.lane)
        is_known = np.append(self._known, -1)[self._known.searchsorted(ids)] == ids
        return ids, ~is_known & (readings.lane != WHOLE_STATION) & ~readings.blank

    def _keep(self, ids: NDArray[np.int64]) -> None:
        self._known, self.counts = ids, np.bincount(_sensor_of(ids), minlength=len(self.counts))
        vars(self).pop("part", None)


def lane_ids(sensor: NDArray[np.int32], lane: NDArray[np.uint32]) -> NDArray[np.int64]:
    """One number for each lane of each station, rising with the station."""
    return sensor.astype(np.int64) << 32 | lane


def _sensor_of(ids: NDArray[np.int64]) -> NDArray[np.int64]:
    return ids >> 32
