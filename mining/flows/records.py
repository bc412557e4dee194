"""Flow records in columns, and what their fields mean: the same for files and topics."""

import ipaddress
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.flows.sets import Baskets, Ints, Names, Sets
from lagrules.mining.times import epoch_ms
from lagrules.models.flows import ITEMS, FlowOptions
from lagrules.models.settings import TimeOptions

NFDUMP_NAMES = {
    "start": "ts",
    "end": "te",
    "duration": "td",
    "src_ip": "sa",
    "dst_ip": "da",
    "src_port": "sp",
    "dst_port": "dp",
    "proto": "pr",
}
LARGEST_PLAIN_TIME = 1e8
"""A larger number is a time since the epoch, from 1973 on."""

_PROTOCOLS = {"1": "ICMP", "2": "IGMP", "6": "TCP", "17": "UDP", "47": "GRE", "50": "ESP", "58": "ICMP6", "132": "SCTP"}
_NO_VALUE = r"(?i)^(|-|n/a|#n/a|nan|null)$"
_CLOCK = r"^(?<hours>\d+):(?<minutes>\d\d):(?<seconds>\d\d(?:\.\d*)?)$"


@dataclass(frozen=True)
class Flows:
    """Flow i lasted from `start_ms[i]` to `end_ms[i]`, and row i of `values` has its fields as text, or null.

    Times that are not `dated` are plain numbers, held as thousandths.
    """

    start_ms: Ints
    end_ms: Ints
    values: pl.DataFrame
    dated: bool

    def __len__(self) -> int:
        return len(self.start_ms)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        return replace(self, start_ms=self.start_ms[rows], end_ms=self.end_ms[rows], values=self.values[rows])


def read_times(cells: pl.Series, options: TimeOptions) -> tuple[pl.Series, bool]:
    """Milliseconds, null where unreadable, and whether any is a date. The size of a number tells its unit.

    >>> read_times(pl.Series(["1582619400", "1582619400000000000", "2020-02-25 08:30"]), TimeOptions())[0].n_unique()
    1
    """
    if not (cells.dtype == pl.String or cells.dtype.is_numeric()) or options.time_format:
        return epoch_ms(cells, options.timezone, options.time_format), True
    numbers = _numbers(cells)
    if not numbers.count():
        return epoch_ms(cells, options.timezone), cells.count() > 0
    size = np.abs(numbers.fill_null(0).to_numpy())
    # Rounding to microseconds first keeps a float's error from moving a time into the millisecond before.
    micros = (numbers * np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1], 1e-3)).round()
    times = epoch_ms(micros / 1000)
    if numbers.count() < cells.count():
        times = times.fill_null(epoch_ms(cells, options.timezone))
    return times, times.count() > numbers.count() or bool(size.max() >= LARGEST_PLAIN_TIME)


def read_durations(cells: pl.Series, unit_ms: int) -> pl.Series:
    """Milliseconds, from numbers of `unit_ms` or from times such as 00:01:30.5; null where unreadable."""
    if cells.dtype == pl.Duration:
        return cells.dt.total_milliseconds()
    lengths = _numbers(cells) * unit_ms
    if lengths.count() < cells.count():
        clock = cells.cast(pl.String).str.strip_chars().str.extract_groups(_CLOCK).struct.unnest().cast(pl.Float64)
        lengths = lengths.fill_null(((clock["hours"] * 60 + clock["minutes"]) * 60 + clock["seconds"]) * 1000)
    return lengths.set(~(lengths.abs() < 1e14).fill_null(False), None).round().cast(pl.Int64)


def item_values(columns: Mapping[str, pl.Series], options: FlowOptions, dtype: pl.DataType) -> pl.DataFrame:
    """Each field as text of type `dtype`, written one way, with addresses rolled up to their prefixes."""
    values, prefixes = {}, (options.ipv4_prefix, options.ipv6_prefix)
    for field, cells in columns.items():
        if cells.dtype in (pl.List, pl.Array):
            cells = cells.cast(pl.List(pl.String)).list.eval(pl.element().str.replace_all(r"\s", "_")).list.join(" ")
        codes, text = _coded(cells.cast(pl.String))
        text = text.str.normalize("NFKC").str.strip_chars()
        if field != ITEMS:
            # pandas writes port 53 as 53.0 once the column has a gap.
            text = text.str.replace(r"^(\d+)\.0+$", "$1").set(text.str.contains(_NO_VALUE), None)
            if field in ("proto", "pr"):
                text = text.str.to_uppercase().replace(_PROTOCOLS)
            elif prefixes != (None, None):
                text = pl.Series([address and _network(address, *prefixes) for address in text], dtype=pl.String)
        values[field] = text.extend_constant(None, 1).cast(dtype)[codes]
    return pl.DataFrame(values)


def categories() -> pl.Categorical:
    """A type for text that takes a quarter of its memory, and whose table of values goes when its last column does."""
    return pl.Categorical(pl.Categories.random())


def to_baskets(values: pl.DataFrame, counts: Ints) -> Baskets:
    """Rows of `item_values` as sets of items such as `dst_port=53`."""
    values = pl.DataFrame([column for column in values if column.count()])
    if ITEMS in values.columns:
        others = [f"{field}=" + pl.nth(i).cast(pl.String) for i, field in enumerate(values.columns) if field != ITEMS]
        split = values[ITEMS].cast(pl.String).fill_null("").str.extract_all(r"\S+")
        lists = values.select(pl.concat_list(split, *others).list.drop_nulls()).to_series() if others else split
        sizes = lists.list.len().to_numpy()
        codes, vocabulary = _coded(lists.filter(sizes > 0).explode())
        vocabularies = {"": vocabulary}
    else:
        table, vocabularies = np.empty((len(counts), values.width), np.int32), {}
        for index, column in enumerate(values):
            codes, vocabulary = _coded(column)
            table[:, index] = np.where(codes < 0, -1, codes + sum(map(len, vocabularies.values())))
            vocabularies[f"{column.name}="] = vocabulary
        sizes, codes = (table >= 0).sum(axis=1), table[table >= 0]
    words, prefixes = pl.concat([pl.Series(dtype=pl.String), *vocabularies.values()]), list(vocabularies)
    ends = np.cumsum([len(vocabulary) for vocabulary in vocabularies.values()])

    def names(items: Ints) -> Names:
        fields = ends.searchsorted(items, "right")
        return [prefixes[field] + word for field, word in zip(fields, words[items].to_list(), strict=True)]

    offsets = np.concatenate([[0], sizes.cumsum(dtype=np.int64)])
    return Baskets(Sets(offsets, codes, counts.astype(np.int64)), len(words), names)


def _coded(cells: pl.Series) -> tuple[NDArray[np.int32], pl.Series]:
    """The distinct values, and where each cell's is among them, or -1."""
    cells = cells if cells.dtype == pl.Categorical else cells.cast(categories())
    vocabulary, codes = cells.drop_nulls().unique(), cells.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    places = np.empty(codes.max(initial=0) + 2, np.int32)
    places[vocabulary.to_physical().to_numpy()], places[-1] = np.arange(len(vocabulary)), -1
    return places[codes], vocabulary.cast(pl.String)


def _numbers(cells: pl.Series) -> pl.Series:
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String).str.strip_chars()
    return cells.cast(pl.Float64, strict=False).fill_nan(None)


@lru_cache(1 << 16)
def _network(text: str, ipv4_prefix: int | None, ipv6_prefix: int | None) -> str:
    """
    >>> _network("10.1.2.3", 16, None), _network("2001:DB8:1::9", 16, 32), _network("443", 16, 32)
    ('10.1.0.0/16', '2001:db8::/32', '443')
    """
    prefix = ipv6_prefix if ":" in text else ipv4_prefix if "." in text else None
    try:
        return text if prefix is None else str(ipaddress.ip_network((text, prefix), strict=False))
    except ValueError:
        return text
