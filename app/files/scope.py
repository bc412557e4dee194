"""The readings that a question is about: those of a period, or their changes from tick to tick."""

import re
from dataclasses import replace
from datetime import date
from math import inf

import numpy as np
import polars as pl

from lagrules.files.headers import key
from lagrules.files.pieces import Pieces
from lagrules.mining.align.alignment import means_of, run_starts
from lagrules.mining.align.jitter import ticks_of
from lagrules.mining.align.times import epoch_ms
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.grid import Grid
from lagrules.models.layout import FileOptions
from lagrules.models.readings import Readings
from lagrules.models.settings import TimeOptions
from lagrules.models.states import TRENDS, Classes

_STEADY_CHANGES = 2
"""A change is steady up to so many times the median one. Of changes that are only noise, four in five then are."""


def time_of(option: str, value: str | date | int, options: TimeOptions, grid: Grid) -> int:
    """A time that the user gave, in milliseconds; or a row number, where the data has no times."""
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    if not grid.timed:
        if not re.fullmatch(r"\d{1,8}", text):
            raise ConfigError(f"{option}: the data has no times, so give a row number, not {text!r}")
        return int(text)
    for start, rest in (r"\d{4}", "-01"), (r"\d{4}-\d\d", "-01"), (r"\d{4}-\d\d-\d\d", "T00:00:00"):
        text += rest if re.fullmatch(start, text) else ""
    # A row number or 20240301 would pass for a time since the epoch, and fall in 1970.
    if (
        re.fullmatch(r"\d{1,9}", text)
        or (ms := epoch_ms(pl.Series([text]), options.timezone, options.time_format)[0]) is None
    ):
        raise ConfigError(f"{option}: {value!r} is not a time; write it like 2024-03-01T06:00")
    return int(ms)


def within(pieces: Pieces, options: FileOptions, grid: Grid) -> Pieces:
    """The readings of the ticks that start from `from_` on, and before `to`."""
    if options.from_ is None and options.to is None:
        return pieces
    from_ms = -inf if options.from_ is None else time_of("--from", options.from_, options, grid)
    to_ms = inf if options.to is None else time_of("--to", options.to, options, grid)

    def inside(piece: Readings) -> Readings:
        start_ms = grid.start_ms(ticks_of(piece.sensor, piece.time_ms, grid))
        return piece[(start_ms >= from_ms) & (start_ms < to_ms)]

    if not len(kept := pieces.map(inside)):
        first, last = grid.labels(grid.tick_of(pieces.span_ms))
        raise InputError(f"--from and --to leave no tick; the data runs from {first} to {last}")
    return kept


def changes_of(pieces: Pieces, grid: Grid) -> Pieces:
    """For each sensor and tick, its mean less that of the tick before. A tick after a gap has none."""
    if not pieces.measures:
        raise ConfigError("--trends needs numbers, and the data has ready-made states")

    def own_changes(piece: Readings) -> Readings:
        tick = ticks_of(piece.sensor, piece.time_ms, grid)
        starts = np.flatnonzero(run_starts(piece.sensor, tick))
        sensor, tick, means = piece.sensor[starts], tick[starts], means_of(piece.values, starts)
        follows = np.flatnonzero((np.diff(sensor) == 0) & (np.diff(tick) == 1)) + 1
        change = (means[follows] - means[follows - 1]).round(9)
        return replace(piece, sensor=sensor[follows], time_ms=grid.start_ms(tick[follows]), values=change)

    if not len(changes := pieces.map(own_changes)):
        raise InputError("--trends needs readings in ticks that follow each other; try a longer --step")
    return changes


def with_trend_classes(changes: Pieces, options: FileOptions, grid: Grid, notes: list[str]) -> FileOptions:
    """`options` with cuts on either side of no change, for each measure that has none. Each sensor has its own."""
    given = {key(name) for name in (*options.cuts, *options.states)}
    states = dict(options.states)
    for place, measure in enumerate(changes.measures):
        if given.isdisjoint([key(measure), ""]):
            moves = ((sensor, np.abs(own[own != 0])) for sensor, own in changes.means(place, grid))
            usual = {sensor: np.median(own) for sensor, own in moves if len(own)}
            cuts = {sensor: _either_side(size) for sensor, size in usual.items()}
            middle = _either_side(np.median([*usual.values()]) if cuts else 1)
            states[measure] = Classes(cuts=middle, labels=TRENDS, by_sensor=cuts)
            notes.append(f"Took {measure} as steady within about {middle[1]:g} a tick, fitted for each sensor (--cuts)")
    three = all(len(cuts) == len(TRENDS) - 1 for cuts in options.cuts.values())
    return options.model_copy(update={"states": states, "labels": options.labels or ({"": TRENDS} if three else {})})


def _either_side(usual_change: float) -> tuple[float, float]:
    bound = float(f"{_STEADY_CHANGES * usual_change:.2g}")
    return -bound, bound
