"""Which sensors are neighbours, from a square matrix of weights or a list of pairs."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from lagrules.files.cells import NO_VALUE
from lagrules.files.tables import Source, read_tables
from lagrules.models.errors import InputError
from lagrules.models.layout import TableOptions
from lagrules.models.wording import listed

Adjacency = dict[str, tuple[str, ...]]
_Links = Iterable[tuple[str, str]]

_WEIGHTS = ("weight", "cost", "distance")
_MOST_OTHER_ROWS = 3
"""Of a matrix: its header, and rows of units or totals."""


def read_adjacency(source: Source, sensors: Sequence[str]) -> Adjacency:
    """For each sensor, the others with a weight above zero in its row, or that share a pair with it.

    A pair may have a weight after it. A matrix without names has a row and a column for each of `sensors`, in their
    order. Names that are not among `sensors` are passed over.
    """
    [table] = read_tables([source], TableOptions(header=False))
    cells = table.frame.select(pl.all().cast(pl.String).str.strip_chars().fill_null(""))
    cells = cells.filter(pl.any_horizontal(pl.all() != ""))
    cells = pl.DataFrame([column for column in cells if (column != "").any()])
    neighbours: dict[str, dict[str, None]] = {sensor: {} for sensor in sensors}
    try:
        for sensor, other in _links(cells, sensors):
            if sensor != other and sensor in neighbours and other in neighbours:
                neighbours[sensor][other] = None
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from None
    return {sensor: tuple(near) for sensor, near in neighbours.items()}


def _links(cells: pl.DataFrame, sensors: Sequence[str]) -> _Links:
    known, (height, width) = set(sensors), cells.shape
    header = cells.row(0) if height else ()
    named = known.intersection(header)
    is_square = height == width == len(sensors)
    if is_square and (width > 3 or len(named) < 2) and all(_numbers(column).null_count() == 0 for column in cells):
        return _of_matrix(cells, sensors, sensors)
    # A header of two sensors looks like a pair.
    is_header = len(named) > 2 or (len(named) == 2 and (not header[0] or cells.shape == (3, 2) == (3, len(sensors))))
    if not (is_header and height <= width + _MOST_OTHER_ROWS) and (pairs := list(_of_pairs(cells, sensors))):
        return pairs
    if named and height > 1:
        labels = [column for column in cells if column[0] not in known and column.is_in(sensors).any()]
        if labels:
            columns = [column for column in cells if column[0] in known]
            body = pl.DataFrame(columns).filter(rows := labels[0].is_in(sensors))
            return _of_matrix(body, labels[0].filter(rows).to_list(), [column[0] for column in columns])
        if height - width in (0, 1):  # The rows may be numbered.
            names = header[1 - height :]
            return _of_matrix(cells[1:, 1 - height :], names, names)
    raise InputError(
        f"expected pairs of sensors such as {listed(sensors, 2)}, a matrix with their names in its header, or one of "
        f"{len(sensors):,} rows and columns; this has {height:,} rows and {width:,} columns"
    )


def _of_pairs(cells: pl.DataFrame, sensors: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The pairs are in the two columns that name the most sensors."""
    if cells.width < 2:
        return
    by_names = sorted(cells.columns, key=lambda name: -cells[name].filter(cells[name].is_in(sensors)).n_unique())
    ends = sorted(by_names[:2], key=cells.columns.index)
    titled = [name for name in cells.columns if cells[name][0].lower() in _WEIGHTS]
    weights = titled or cells.columns[cells.columns.index(ends[1]) + 1 :]
    if weights:
        weight = cells[weights[0]].str.replace(",", ".").cast(pl.Float64, strict=False)
        cells = cells.filter((weight > 0).fill_null(True))
    for one, other in cells.select(ends).filter(pl.all_horizontal(pl.all().is_in(sensors))).rows():
        yield from ((one, other), (other, one))


def _of_matrix(weights: pl.DataFrame, rows: Sequence[str], columns: Sequence[str]) -> Iterator[tuple[str, str]]:
    for other, texts in zip(columns, weights, strict=True):
        numbers = _numbers(texts)
        if len(faults := numbers.is_null().arg_true()):
            raise InputError(f"the weight of {rows[faults[0]]} and {other} is {texts[faults[0]]!r}, which is no number")
        yield from ((rows[row], other) for row in (numbers > 0).arg_true())


def _numbers(texts: pl.Series) -> pl.Series:
    """A cell without a value is 0."""
    return texts.set(texts.str.to_lowercase().is_in(NO_VALUE), "0").str.replace(",", ".").cast(pl.Float64, strict=False)
