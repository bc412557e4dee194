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
_TIMES_SAMPLED = 41


class Outline(NamedTuple):
    """What one look at all the readings shows, with a row for each sensor."""

    readings: NDArray[np.intp]
    known: NDArray[np.intp]
    """For each measure, how many readings have it."""
    lowest: NDArray[np.float64]
    highest: NDArray[np.float64]
    times_ms: NDArray[np.int64]
    """Those of some readings, evenly spaced from the first to the last."""
    repeats: NDArray[np.bool_]
    """Whether some time comes twice, at this sensor or another of its piece."""


@dataclass(frozen=True)
class Pieces:
    """Each piece is the readings of some sensors, numbered by those and in order of sensor and time. None is blank."""

    sizes: Mapping[str, int]
    """The sensors, each with the most readings that it may have."""
    measures: tuple[str, ...]
    states: tuple[str, ...]
    make: Callable[[tuple[str, ...]], Readings]
    one_of_many: bool = False
    """Whether these are some sensors of a large file. If all such kept their readings, they would fill the memory."""

    @cached_property
    def sensors(self) -> tuple[str, ...]:
        return tuple(self.sizes)

    def __len__(self) -> int:
        return int(self.outline.readings.sum())

    def __iter__(self) -> Iterator[Readings]:
        return map(self.of, self._divided)

    def of(self, sensors: tuple[str, ...]) -> Readings:
        return self._whole if self._is_kept and sensors == self.sensors else self._made(sensors)

    def only(self, sensors: Sequence[str]) -> Self:
        if tuple(sensors) == self.sensors:
            return self
        some = replace(self, sizes={sensor: self.sizes[sensor] for sensor in sensors}, one_of_many=not self._is_kept)
        rows = [self._rows[sensor] for sensor in sensors]
        vars(some)["outline"] = Outline._make(column[rows] for column in self.outline)
        return some

    def map(self, change: Callable[[Readings], Readings], **changed: Any) -> Self:
        """`changed` has the `measures` or `states`, if the pieces get others."""
        return replace(self, make=lambda sensors: change(self.of(sensors)), **changed)

    @cached_property
    def outline(self) -> Outline:
        return Outline._make(map(np.concatenate, zip(*map(_outline, self), strict=True)))

    @property
    def span_ms(self) -> tuple[int, int]:
        times_ms = self.outline.times_ms[self.outline.readings > 0]
        return int(times_ms.min()), int(times_ms.max())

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
            means, bounds = piece.values[:, measure], bounds_of(piece)
            if not (is_first := run_starts(piece.sensor, grid.tick_of(piece.time_ms))).all():
                starts = np.flatnonzero(is_first)
                means, bounds = means_of(means, starts), starts.searchsorted(bounds)
            for sensor, (start, end) in zip(piece.sensors, pairwise(bounds), strict=True):
                if end > start:
                    yield sensor, means[start:end]

    def events(self, settings: Settings) -> Events:
        return self.events_with_recent(settings, None)[1]

    def events_with_recent(self, settings: Settings, span: int | None) -> tuple[Events, Events]:
        """All the events without their numbers, which take the most room, and those of the last `span` ticks with."""
        if len(self._divided) == 1 or not len(self):
            events = align(self.of(self.sensors), settings)
            return events.without_values(), events.latest(span)
        ticks = self._likely_ticks(settings.grid)
        codes, states, start = np.full((len(self.sensors), len(ticks)), MISSING, np.int16), self.states, 0
        recent = []
        for piece in self:
            own, end = align(piece, settings), start + len(piece.sensors)
            codes[start:end, _places(own.ticks, ticks)] = own.codes.T
            if own.values is not None:
                last = own.latest(span)
                recent.append((slice(start, end), last.ticks, np.array(last.values, order="F")))
            states, start = own.states or states, end
        has_item = codes.max(axis=0) != MISSING
        ticks = ticks[has_item]
        for row in codes:  # In place, to spare a copy of them all.
            row[: len(ticks)] = row[has_item]
        events = Events(self.sensors, states, ticks, codes[:, : len(ticks)].T)
        return events, _with_numbers(events.latest(span), recent) if recent else events.latest(span)

    def _likely_ticks(self, grid: Grid) -> NDArray[np.int64]:
        """They include all that have a reading. The last stamp may be a moment early for its tick."""
        first, last = grid.tick_of(self.span_ms)
        if last - first < 2 * self.outline.readings.max():
            return np.arange(first, last + 2)
        return self.distinct(lambda piece: in_ticks(piece, grid)[1])

    @cached_property
    def _divided(self) -> list[tuple[str, ...]]:
        piece = np.cumsum([0, *self.sizes.values()])[:-1] // _PIECE_READINGS
        starts = np.flatnonzero(np.diff(piece)) + 1
        return [self.sensors[start:end] for start, end in pairwise([0, *starts, len(piece)])]

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {sensor: place for place, sensor in enumerate(self.sensors)}

    @property
    def _is_kept(self) -> bool:
        return len(self._divided) == 1 and not self.one_of_many

    @cached_property
    def _whole(self) -> Readings:
        return self._made(self.sensors)

    def _made(self, sensors: tuple[str, ...]) -> Readings:
        readings = self.make(sensors)
        return readings[~blank] if (blank := readings.blank).any() else readings


def bounds_of(piece: Readings) -> NDArray[np.intp]:
    """The first row of each sensor, and then the end of the last."""
    return piece.sensor.searchsorted(np.arange(len(piece.sensors) + 1, dtype=np.int32))


def _places(ticks: NDArray[np.int64], among: NDArray[np.int64]) -> slice | NDArray[np.intp]:
    first, last = among.searchsorted(ticks[[0, -1]]) if len(ticks) else (0, -1)
    return slice(first, last + 1) if last - first < len(ticks) else among.searchsorted(ticks)


def _with_numbers(events: Events, parts: list[tuple[slice, NDArray[np.int64], NDArray[np.float32]]]) -> Events:
    """Each of `parts` has the numbers of some sensors at some ticks."""
    values = np.full((*events.codes.shape, parts[0][2].shape[2]), np.nan, np.float32, order="F")
    while parts:
        columns, ticks, own = parts.pop()
        first = ticks.searchsorted(events.ticks[0])
        values[_places(ticks[first:], events.ticks), columns] = own[first:]
    return replace(events, values=values)


def _outline(piece: Readings) -> Outline:
    bounds = bounds_of(piece)
    counts = np.diff(bounds)
    heard = counts > 0
    firsts = bounds[:-1][heard]
    known = np.zeros((len(counts), piece.values.shape[1]), np.intp)
    lowest, highest = np.full((2, *known.shape), np.nan)
    for place, values in enumerate(piece.values.T):
        known[:, place] = counts - np.bincount(piece.sensor[np.isnan(values)], minlength=len(known))
        lowest[heard, place], highest[heard, place] = np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
    times_ms = np.zeros((len(counts), _TIMES_SAMPLED), np.int64)
    onward = np.outer(counts[heard] - 1, np.arange(_TIMES_SAMPLED)) // (_TIMES_SAMPLED - 1)
    times_ms[heard] = piece.time_ms[firsts[:, None] + onward]
    repeats = np.full(len(counts), not run_starts(piece.sensor, piece.time_ms).all())
    return Outline(counts, known, lowest, highest, times_ms, repeats)
