"""A large table's cells while it is being read, in about two bytes a reading."""

from collections.abc import Sequence
from operator import ne
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.files.tables import Table

_MOST_DECIMALS = 6
_VALUES_SAMPLED = 500
_TIMES_REMEMBERED = 1_200_000
_LONG_RUN = 20
_CODE = "\0code"
_STARTS_WITH_A_YEAR = "^[12][0-9]{3}"
_HAS_DIGITS = r"[\d--0]|^[\s0.,:]*0\s*$"
_NOT_A_TIME = r"^\d\d?[a-z]\b"


class TimeCells:
    """The cells of a table's time columns, with each run or repeat held once. A row's code is its place among them."""

    def __init__(self) -> None:
        self._frames: list[pl.DataFrame] = []
        self._first_rows: list[NDArray[np.intp]] = []
        self._recent = pl.DataFrame()
        self.written = np.zeros(0, np.bool_)
        """For each code, whether it may be a time. Nothing, Total, 20d and 0000-00-00 are not."""

    @property
    def frame(self) -> pl.DataFrame:
        return pl.concat(self._frames, how="vertical_relaxed")

    def first_row(self, code: int) -> int:
        return int(np.concatenate(self._first_rows)[code])

    def codes(self, batch: Table, columns: list[str]) -> NDArray[np.int64]:
        frame = batch.frame[columns]
        starts = _run_starts(frame)
        runs = frame if len(starts) == len(frame) else frame[starts]
        codes = self._known(runs) if _LONG_RUN * len(runs) > len(frame) else np.full(len(runs), -1)
        is_new = codes < 0
        codes[is_new] = len(self.written) + np.arange(np.count_nonzero(is_new))
        if is_new.any() or not self._frames:
            self._frames.append(runs if is_new.all() else runs.filter(is_new))
            self._first_rows.append(batch.first_row + starts[is_new] // batch.rows_a_line)
            self.written = np.append(self.written, _may_be_times(self._frames[-1]))
        return codes.repeat(np.diff(starts, append=len(frame)))

    def _known(self, runs: pl.DataFrame) -> NDArray[np.int64]:
        """The code of each row that came in an earlier batch, or -1."""
        if not self._frames or self._frames[-1].schema != runs.schema:
            self._recent = pl.DataFrame()
            return np.full(len(runs), -1)
        if not len(self._recent) or self._recent[-1, _CODE] < len(self.written) - len(self._frames[-1]):
            last = self._frames[-1].with_row_index(_CODE, len(self.written) - len(self._frames[-1]))
            last = last.unique(runs.columns, keep="first", maintain_order=True)
            self._recent = pl.concat([self._recent, last] if len(self._recent) else [last]).tail(_TIMES_REMEMBERED)
        found = runs.join(self._recent, runs.columns, "left", nulls_equal=True, maintain_order="left")
        return found[_CODE].cast(pl.Int64).fill_null(-1).to_numpy(writable=True)


def _run_starts(frame: pl.DataFrame) -> NDArray[np.intp]:
    """The rows that differ from the one before. Where the first ones all do, every row is taken to."""
    is_start = np.zeros(len(frame), np.bool_)
    for cells in frame:
        if len(head := cells.head(_LONG_RUN).to_list()) == _LONG_RUN and all(map(ne, head, head[1:])):
            return np.arange(len(frame))
        lengths = cells.alias("").rle().struct[0].to_numpy()
        is_start[np.cumsum(lengths, dtype=np.intp) - lengths] = True
    return np.flatnonzero(is_start)


def _may_be_times(frame: pl.DataFrame) -> NDArray[np.bool_]:
    written = np.logical_and.reduce([cells.is_not_null().to_numpy() for cells in frame])
    if not any(kind.is_temporal() for kind in frame.dtypes):
        texts = [cells.cast(pl.String) for cells in frame]
        if not texts[0].str.contains(_STARTS_WITH_A_YEAR).all():
            has_digits = [cells.str.contains(_HAS_DIGITS).fill_null(False).to_numpy() for cells in texts]
            written &= (
                np.logical_or.reduce(has_digits) & ~texts[0].str.contains(_NOT_A_TIME).fill_null(False).to_numpy()
            )
    return np.asarray(written)


class Cells(NamedTuple):
    """Readings whose times are still codes."""

    sensor: NDArray[np.int32]
    time: NDArray[np.int64]
    values: NDArray[np.float64]


class _Numbers(NamedTuple):
    """Numbers of a few decimals as small integers, of which the lowest is NaN. Others stay as they are."""

    held: NDArray[Any]
    scale: int | None = None

    @classmethod
    def of(cls, values: NDArray[np.float64]) -> Self:
        sample = values[:: 1 + len(values) // _VALUES_SAMPLED]
        size = max(np.fmax.reduce(values, initial=0), -np.fmin.reduce(values, initial=0))
        for scale in (10**decimals for decimals in range(_MOST_DECIMALS + 1) if size < 2**30 / 10**decimals):
            if np.array_equal(np.rint(sample * scale) / scale, sample, equal_nan=True):
                kind, whole = np.min_scalar_type(-int(size * scale) - 2), values * scale
                held = np.fmax(np.rint(whole, out=whole), np.iinfo(kind).min).astype(kind)
                whole /= scale
                if not (whole < values).any() and not (whole > values).any():
                    return cls(held, scale)
        return cls(values.copy())

    def at(self, rows: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        held = self.held[rows]
        if self.scale is None:
            return np.asarray(held)
        values = held / self.scale
        values[held == np.iinfo(held.dtype).min] = np.nan
        return np.asarray(values)


class Block:
    """The rows of one batch, by the name in each: a sensor's or a lane's, or in a wide table the same throughout.

    `values` are by measure, column and row. Sensors are numbered by name and then by column. A name's codes of times
    mostly rise by one from row to row, so only their drift from that is held.
    """

    def __init__(self, name: NDArray[np.int32], time: NDArray[np.int64], values: NDArray[np.float64]) -> None:
        _, self._columns, self._height = values.shape
        # The last name has no rows, and stands for all that the block does not know.
        self._counts = np.append(np.bincount(name), 0).astype(np.int32)
        self._starts = (np.cumsum(self._counts) - self._counts).astype(np.int32)
        if (name[1:] < name[:-1]).any():
            order = np.argsort(name.astype(np.min_scalar_type(len(self._counts))), kind="stable")
            time, values = time[order], values.take(order, axis=2)
        ahead = time - np.arange(len(time))
        self._ahead = np.append(ahead, 0)[self._starts]
        drift = ahead - self._ahead.repeat(self._counts)
        self._drift = drift.astype(np.min_scalar_type(-np.abs(drift).max() - 1)) if drift.any() else None
        self._values = [_Numbers.of(own.ravel()) for own in values]

    def counts(self, sensors: NDArray[np.intp]) -> NDArray[np.int32]:
        return np.asarray(self._counts.take(sensors // self._columns, mode="clip"))

    def fill(self, cells: Cells, sensors: NDArray[np.intp], first_rows: NDArray[np.intp]) -> None:
        """Write each sensor's cells from its first row on."""
        names, columns = np.divmod(sensors, self._columns)
        counts, starts, ahead = (own.take(names, mode="clip") for own in (self._counts, self._starts, self._ahead))
        onward, before = np.arange(counts.sum()), np.cumsum(counts, dtype=np.intp) - counts

        def from_each(firsts: NDArray[np.integer]) -> NDArray[np.intp]:
            numbers = (firsts - before).repeat(counts)
            return np.add(numbers, onward, out=numbers)

        def places(firsts: NDArray[np.integer]) -> slice | NDArray[np.intp]:
            """Sensors are mostly asked for in the order in which they are held."""
            shifts = (firsts - before)[counts > 0]
            return slice(shifts[0], shifts[0] + len(onward)) if (shifts == shifts[0]).all() else from_each(firsts)

        rows, own, time = places(first_rows), places(starts + columns * self._height), from_each(starts + ahead)
        if self._drift is not None:
            time += self._drift[own if self._columns == 1 else places(starts)]
        cells.time[rows] = time
        for column, numbers in zip(cells.values.T, self._values, strict=True):
            column[rows] = numbers.at(own)


def cells_of(blocks: Sequence[Block], sensors: NDArray[np.intp], measures: int) -> Cells:
    """Those of `sensors`, numbered by them, and for each sensor in the order of the file."""
    counts = np.array([block.counts(sensors) for block in blocks], np.intp)
    totals = counts.sum(axis=0)
    first_rows = (np.cumsum(totals) - totals) + (np.cumsum(counts, axis=0) - counts)
    sensor = np.arange(len(sensors), dtype=np.int32).repeat(totals)
    cells = Cells(sensor, np.empty(len(sensor), np.int64), np.empty((measures, len(sensor))).T)
    for index in np.flatnonzero(counts.any(axis=1)).tolist():
        blocks[index].fill(cells, sensors, first_rows[index])
    return cells
