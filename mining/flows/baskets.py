"""Columns of text, as baskets of numbered items."""

import numpy as np
import polars as pl

from lagrules.mining.flows.numbering import JOINING_SPACE, from_lines
from lagrules.mining.flows.sets import Baskets, Ints, Items, Names, Sets
from lagrules.models.flows import ITEMS


def categories() -> pl.Categorical:
    """A type for text that takes a quarter of its memory, and whose table of values goes when its last column does."""
    return pl.Categorical(pl.Categories.random())


def coded(cells: pl.Series, first: int = 0) -> tuple[Items, pl.Series]:
    """Each cell's number, or -1 for a null, and the distinct values, which are numbered from `first`.

    >>> codes, distinct = coded(pl.Series(["b", None, "a", "b"]))
    >>> codes.tolist(), distinct.to_list()
    ([0, -1, 1, 0], ['b', 'a'])
    """
    cells = cells if isinstance(cells.dtype, pl.Categorical | pl.UInt16) else cells.cast(categories())
    physical = cells.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    # Each table has one entry more, which -1 reaches.
    row_of = np.full(physical.max(initial=0) + 2, -1, np.int32)
    row_of[physical] = np.arange(len(cells), dtype=np.int32)
    used, numbers = np.flatnonzero(row_of[:-1] >= 0), np.full(len(row_of), -1, np.int32)
    numbers[used] = first + np.arange(len(used))
    return numbers[physical], cells[row_of[used]].cast(pl.String)


def to_baskets(values: pl.DataFrame, counts: Ints) -> Baskets:
    """Rows of `item_values` as sets of items such as `dst_port=53`."""
    values, counts = pl.DataFrame([column for column in values if column.count()]), counts.astype(np.int64)
    return from_lines(_as_lines(values), counts) if ITEMS in values.columns else _one_a_field(values, counts)


def _one_a_field(values: pl.DataFrame, counts: Ints) -> Baskets:
    """Items are numbered through the distinct values of one field after another."""
    table, offsets = np.empty((len(counts), values.width), np.int32), np.zeros(len(counts) + 1, np.int64)
    words, fields, ends = pl.Series(dtype=pl.String), values.columns, []
    for index, column in enumerate(values):
        codes, distinct = coded(column, len(words))
        table[:, index] = codes
        offsets[1:] += codes >= 0
        ends.append(len(words.append(distinct)))

    def names(items: Ints) -> Names:
        places = np.searchsorted(ends, items, "right")
        return [f"{fields[place]}={word}" for place, word in zip(places, words[items].to_list(), strict=True)]

    offsets.cumsum(out=offsets)
    items = table.ravel() if offsets[-1] == table.size else table[table >= 0]
    return Baskets(Sets(offsets, items, counts), len(words), names)


def _as_lines(values: pl.DataFrame) -> pl.Series:
    """Ready-made items, followed by those of other fields, which they may repeat."""
    if values.width == 1:
        return values[ITEMS]
    others = (f"{column.name}=" + column.cast(pl.String) for column in values.drop(ITEMS))
    words = (column.str.replace_all(r"\s", JOINING_SPACE) for column in others)
    return pl.select(pl.concat_str(values[ITEMS], *words, separator=" ", ignore_nulls=True)).to_series()
