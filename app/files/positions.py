"""Where each sensor lies along the road, from a table of stations."""

from collections.abc import Mapping, Sequence

import polars as pl

from lagrules.files.tables import Source, read_tables
from lagrules.models.errors import InputError
from lagrules.models.layout import TableOptions
from lagrules.models.states import finite_number
from lagrules.models.wording import listed


def read_positions(source: Source, sensors: Sequence[str]) -> dict[str, float]:
    """One column names the sensors, and the first other one in which most of them differ gives their positions."""
    [table], known = read_tables([source], TableOptions(header=False)), set(sensors)
    columns = table.frame.select(pl.all().cast(pl.String).str.strip_chars()).get_columns()
    names = max(columns, key=lambda column: column.is_in(sensors).sum())
    filled = [column for column in columns if column is not names and _differ(column.filter(names.is_in(sensors)))]
    positions: dict[str, float] = {}
    for index, (sensor, text) in enumerate(zip(names, filled[0] if filled else (), strict=False)):
        if sensor in known and text:
            if (position := finite_number(text.replace(",", "."))) is None:
                raise InputError(f"{table.where(index)}: the position of {sensor} is {text!r}, which is no number")
            if positions.setdefault(sensor, position) != position:
                raise InputError(f"{table.where(index)}: {sensor} has two positions")
    if not positions:
        raise InputError(
            f"{table.name}: expected rows of a sensor and its position, for sensors like {listed(sensors, 3)}"
        )
    return positions


def in_road_order(sensors: Sequence[str], positions: Mapping[str, float]) -> list[str]:
    """A sensor that has no position keeps its place.

    >>> in_road_order(["c", "x", "a", "b"], {"a": 1, "b": 2, "c": 3})
    ['a', 'x', 'b', 'c']
    """
    placed = iter(sorted(filter(positions.__contains__, sensors), key=positions.__getitem__))
    return [next(placed) if sensor in positions else sensor for sensor in sensors]


def _differ(cells: pl.Series) -> bool:
    """Unlike a road's number or direction. The two directions of a road may share their positions."""
    cells = cells.drop_nulls().filter(cells.drop_nulls() != "")
    return cells.n_unique() >= max(len(cells) / 2, min(len(cells), 2), 1)
