"""Readings that are made a few sensors at a time, whenever they are asked for, so that a large file fits in memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.align.alignment import align, in_ticks, means_of, run_starts
from lagrules.models.events import MISSING, Events
from lagrules.models.grid import Grid
from lagrules.models.readings import Readings
from lagrules.models.settings import Settings

_PIECE_READINGS = 1 << 20
_TIMES_SAMPLED = 150_000


class Outline(NamedTuple):
    """What one look at all the readings shows. The first four have a row for each sensor."""

    readings: NDArray[np.intp]
    known: NDArray[np.intp]
    """For each measure, how many readings have it."""
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    times_ms: NDArray[np.int64]
    """A sample of all times."""
    ends_ms: NDArray[np.int64]
    """For each piece that has readings, its first time and its last."""
    repeats: NDArray[np.bool_]
    """For each piece, whether some sensor has a time twice."""


@dataclass(frozen=True)
class Pieces:
    """Each piece is the readings of some sensors, numbered by those and in order of sensor and time. None is blank."""

    sizes: Mapping[str, int]
    """The sensors, each with the most readings that it may have."""
    measures: tuple[str, ...]
    states: tuple[str, ...]
    make: Callable[[tuple[str, ...]], Readings]

    @cached_property
    def sensors(self) -> tuple[str, ...]:
        return tuple(self.sizes)

    def __len__(self) -> int:
        return int(self.outline.readings.sum())

    def __iter__(self) -> Iterator[Readings]:
        return map(self.of, self._divided)

    def of(self, sensors: tuple[str, ...]) -> Readings:
        return self._whole if len(self._divided) == 1 and sensors == self.sensors else self._made(sensors)

    def only(self, sensors: Sequence[str]) -> Self:
        if tuple(sensors) == self.sensors:
            return self
        return replace(self, sizes={sensor: self.sizes[sensor] for sensor in sensors})

    def map(self, change: Callable[[Readings], Readings], **changed: Any) -> Self:
        """`changed` has the `measures` or `states`, if the pieces get others."""
        return replace(self, make=lambda sensors: change(self.of(sensors)), **changed)

    @cached_property
    def outline(self) -> Outline:
        one_in = 1 + sum(self.sizes.values()) // _TIMES_SAMPLED
        return Outline(*map(np.concatenate, zip(*(_outline(piece, one_in) for piece in self), strict=True)))

    @property
    def span_ms(self) -> tuple[int, int]:
        return int(self.outline.ends_ms.min()), int(self.outline.ends_ms.max())

    def distinct(self, column: Callable[[Readings], NDArray[np.int64]]) -> NDArray[np.int64]:
        """The values that `column` gives for any piece, in order."""
        found = pl.Series(dtype=pl.Int64)
        for piece in self:
            found = found.append(pl.Series(column(piece))).unique()
        return found.sort().to_numpy()

    def means(self, measure: int, grid: Grid) -> Iterator[tuple[str, NDArray[np.float64]]]:
        """Each sensor that has readings of a measure, with their means over ticks."""
        for piece in self:
            piece = piece[~missing] if (missing := np.isnan(piece.values[:, measure])).any() else piece
            starts = np.flatnonzero(run_starts(piece.sensor, grid.tick_of(piece.time_ms)))
            means, bounds = means_of(piece.values, starts)[:, measure], starts.searchsorted(bounds_of(piece))
            for sensor, (start, end) in zip(piece.sensors, pairwise(bounds), strict=True):
                if end > start:
                    yield sensor, means[start:end]

    def events(self, settings: Settings) -> Events:
        if len(self._divided) == 1:
            return align(self._whole, settings)
        ticks = self.distinct(lambda piece: in_ticks(piece, settings.grid)[1])
        codes = np.full((len(ticks), len(self.sensors)), MISSING, np.int16)
        values = np.full((*codes.shape, len(settings.measures)), np.nan, np.float32) if self.measures else None
        states, start, has_item = self.states, 0, np.zeros(len(ticks), np.bool_)
        for piece in self:
            own = align(piece, settings)
            rows, columns = ticks.searchsorted(own.ticks), slice(start, start + len(own.sensors))
            codes[rows, columns], has_item[rows] = own.codes, True
            if values is not None and own.values is not None:
                values[rows, columns] = own.values
            states, start = own.states or states, columns.stop
        events = Events(self.sensors, states, ticks, codes, values)
        return events if has_item.all() else events[has_item]

    @cached_property
    def _divided(self) -> list[tuple[str, ...]]:
        piece = np.cumsum([0, *self.sizes.values()])[:-1] // _PIECE_READINGS
        starts = np.flatnonzero(np.diff(piece)) + 1
        return [self.sensors[start:end] for start, end in pairwise([0, *starts, len(piece)])]

    @cached_property
    def _whole(self) -> Readings:
        return self._made(self.sensors)

    def _made(self, sensors: tuple[str, ...]) -> Readings:
        readings = self.make(sensors)
        return readings[~blank] if (blank := readings.blank).any() else readings


def bounds_of(piece: Readings) -> NDArray[np.intp]:
    """The first row of each sensor, and then the end of the last."""
    return piece.sensor.searchsorted(np.arange(len(piece.sensors) + 1, dtype=np.int32))


def _outline(piece: Readings, one_in: int) -> Outline:
    bounds = bounds_of(piece)
    heard = np.diff(bounds) > 0
    firsts, lasts = bounds[:-1][heard], bounds[1:][heard] - 1
    known = np.zeros((len(piece.sensors), piece.values.shape[1]), np.intp)
    lowest, highest = np.full((2, *known.shape), np.nan)
    for place, values in enumerate(piece.values.T):
        known[:, place] = np.diff(bounds) - np.bincount(piece.sensor[np.isnan(values)], minlength=len(known))
        lowest[heard, place], highest[heard, place] = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    ends = [piece.time_ms[firsts].min(), piece.time_ms[lasts].max()] if len(piece) else piece.time_ms
    repeats = np.array([not run_starts(piece.sensor, piece.time_ms).all()])
    return Outline(np.diff(bounds), known, lowest, highest, piece.time_ms[::one_in].copy(), np.array(ends), repeats)
