"""Which sensors are neighbours, from a square matrix of weights or a list of pairs."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from lagrules.files.cells import numbers
from lagrules.files.tables import Source, read_table
from lagrules.models.errors import InputError
from lagrules.models.layout import TableOptions


def read_adjacency(source: Source, sensors: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """For each sensor, the others with a weight above zero in its row, or that share a pair with it.

    A matrix without names has a row and a column for each of `sensors`, in their order.
    """
    table = read_table(source, TableOptions(header=False))
    frame = table.frame.select(pl.all().cast(pl.String).str.strip_chars())
    frame = frame.filter(pl.any_horizontal(pl.all() != ""))
    known = set(sensors)
    names = list(sensors)
    if frame.width in (2, 3) and (pairs := [row[:2] for row in frame.rows() if set(row[:2]) <= known]):
        named_matrix = len(frame) == frame.width and frame[0, 0] in (None, "")
        if not named_matrix and not (len(frame) == 3 and frame.width == 2 and frame.row(0) == tuple(sensors)):
            neighbours: dict[str, dict[str, None]] = {sensor: {} for sensor in sensors}
            for a, b in pairs:
                neighbours[a][b] = neighbours[b][a] = None
            return {sensor: tuple(other for other in near if other != sensor) for sensor, near in neighbours.items()}
    if len(frame) and known.intersection(frame.row(0)) and frame.shape != (len(names), len(names)):
        names = list(frame.row(0)[-(len(frame) - 1) :])
        frame = frame[1:, -len(names) :]
    if frame.shape != (len(names), len(names)):
        raise InputError(
            f"{table.name}: expected pairs of sensors, a matrix with sensors in its header, or one of {len(names)} "
            f"rows and columns; this has {len(frame)} rows and {frame.width} columns"
        )
    weights = numbers(pl.concat(frame.get_columns()), (), ".", lambda index: table.where(index % len(frame)))
    near = (weights.reshape(frame.shape).T > 0) & ~np.eye(len(names), dtype=np.bool_)
    return {
        name: tuple(names[other] for other in np.flatnonzero(row) if names[other] in known)
        for name, row in zip(names, near, strict=True)
        if name in known
    }
