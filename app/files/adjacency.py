"""Which sensors are neighbours, from a square matrix of weights or a list of pairs."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import polars as pl

from lagrules.files.cells import numbers
from lagrules.files.tables import Source, Table, read_tables
from lagrules.models.errors import InputError
from lagrules.models.layout import TableOptions
from lagrules.models.states import StateOptions

Adjacency = dict[str, tuple[str, ...]]


def read_adjacency(source: Source, sensors: Sequence[str]) -> Adjacency:
    """For each sensor, the others with a weight above zero in its row, or that share a pair with it.

    A pair may have a weight in a third column. A matrix without names has a row and a column for each of `sensors`,
    in their order.
    """
    [table] = read_tables([source], TableOptions(header=False))
    frame = table.frame.select(pl.all().cast(pl.String).str.strip_chars())
    frame = frame.filter(pl.any_horizontal(pl.all() != ""))
    known = set(sensors)
    pairs = [row for row in frame.rows() if known.issuperset(row[:2])] if frame.width in (2, 3) else []
    if pairs and not _is_small_matrix(frame, sensors):
        return _from_pairs(pairs, sensors)
    return _from_matrix(table, frame, sensors)


def _is_small_matrix(frame: pl.DataFrame, sensors: Sequence[str]) -> bool:
    """Whether what looks like a pair is the header of a matrix of two sensors."""
    corner_is_empty = len(frame) == frame.width and not frame[0, 0]
    return corner_is_empty or (frame.shape == (3, 2) and frame.row(0) == tuple(sensors))


def _from_pairs(pairs: list[tuple[str, ...]], sensors: Sequence[str]) -> Adjacency:
    weights = pl.Series([pair[-1] if len(pair) == 3 else None for pair in pairs], dtype=pl.String)
    apart = (weights.str.replace(",", ".").cast(pl.Float64, strict=False) <= 0).fill_null(False)
    neighbours: dict[str, dict[str, None]] = {sensor: {} for sensor in sensors}
    for a, b, *_ in compress(pairs, ~apart):
        neighbours[a][b] = neighbours[b][a] = None
    return {sensor: tuple(other for other in near if other != sensor) for sensor, near in neighbours.items()}


def _from_matrix(table: Table, frame: pl.DataFrame, sensors: Sequence[str]) -> Adjacency:
    known, names = set(sensors), list(sensors)
    if len(frame) and known.intersection(frame.row(0)) and frame.shape != (len(names), len(names)):
        names = list(frame.row(0)[-(len(frame) - 1) :])
        frame = frame[1:, -len(names) :]
    if frame.shape != (len(names), len(names)):
        raise InputError(
            f"{table.name}: expected pairs of sensors, a matrix with sensors in its header, or one of {len(names)} "
            f"rows and columns; this has {len(frame)} rows and {frame.width} columns"
        )
    weights = numbers(
        pl.concat(frame.get_columns()), StateOptions(), ".", lambda index: table.where(index % len(frame))
    )
    near = (weights.reshape(frame.shape).T > 0) & ~np.eye(len(names), dtype=np.bool_)
    return {
        name: tuple(names[other] for other in np.flatnonzero(row) if names[other] in known)
        for name, row in zip(names, near, strict=True)
        if name in known
    }
