"""Flow records in columns, and what their fields mean: the same for files and topics."""

import ipaddress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.flows.baskets import coded
from lagrules.mining.flows.layouts import FlowLayout
from lagrules.mining.flows.sets import Ints
from lagrules.mining.threads import spread
from lagrules.models.flows import BYTE_FIELDS, ITEMS, FlowOptions

EXPORTER = "\0exporter"
"""A column beside those of items, named as no field is."""
_THREADED_CELLS = 100_000
_PROTOCOLS = {"1": "ICMP", "2": "IGMP", "6": "TCP", "17": "UDP", "47": "GRE", "50": "ESP", "58": "ICMP6", "132": "SCTP"}
_PROTOCOLS |= {"ICMPV6": "ICMP6", "IPV6-ICMP": "ICMP6"}
WITHOUT_PORTS = ("ICMP", "ICMP6")
"""Exports put an ICMP message's type and code where ports go, each in its own way, such as 135.0 or 34560."""
PORTS = ("src_port", "dst_port")
_THOUSANDS = r"^([1-9][0-9]?)[ ,.']([0-9]{3})$"
_EXPONENT = r"^[0-9](\.[0-9]+)?[eE]\+0*[0-4]$"
_PLAIN_PROTOCOL = "^(TCP|UDP|ICMP|ICMP6)$"
_PLAIN_ADDRESS = "^[0-9a-f]*[.:][0-9a-f]*[.:][0-9a-f.:]*$"
_SCALES = {"": 1.0, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_MAX_BYTES = 1e13
_NO_VALUE = r"(?i)^(|-|n/a|#n/a|nan|null)$"


@dataclass(frozen=True)
class Flows:
    """Flow i lasted from `start_ms[i]` to `end_ms[i]`, and row i of `values` has its fields as text, or null.

    Times that are not `dated` are plain numbers, held as thousandths.
    """

    start_ms: Ints
    end_ms: Ints
    values: pl.DataFrame
    dated: bool
    bytes: Ints | None = None
    later_ms: Ints | None = None
    """Where some local times are in the hour that clocks repeat: each flow's start and end, by its second pass."""

    def __len__(self) -> int:
        return len(self.start_ms)

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        rows = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        sizes, later_ms = (None if each is None else each[rows] for each in (self.bytes, self.later_ms))
        return type(self)(self.start_ms[rows], self.end_ms[rows], self.values[rows], self.dated, sizes, later_ms)


def item_values(
    frame: pl.DataFrame, layout: FlowLayout, options: FlowOptions, dtype: pl.DataType, decimal_comma: bool = False
) -> pl.DataFrame:
    """Each field that gives items as text, written one way, with addresses rolled up to their prefixes.

    All but ready-made items get the type `dtype`.
    """

    def written(field: str) -> pl.Series:
        cells = layout.cells(frame, field)
        if cells.dtype in (pl.List, pl.Array):
            cells = cells.cast(pl.List(pl.String)).list.eval(pl.element().str.replace_all(r"\s", "_")).list.join(" ")
        if field == ITEMS:  # Whole lists of items seldom repeat, so categories would only cost time.
            return _trimmed(cells.cast(pl.String))
        cells = cells.cast(pl.String)
        # Ports are numbered by their values, which is far quicker than looking their text up.
        if field in PORTS and (numbers := cells.cast(pl.UInt16, strict=False)).count() == cells.count():
            cells = numbers
        is_standard = cells.dtype == pl.UInt16 or (field not in PORTS and not rolled_up and _are_plain(field, cells))
        if is_standard and pl.String in (dtype, cells.dtype):
            return cells.cast(dtype)
        codes, distinct = coded(cells)
        text = distinct if is_standard else _standard(field, distinct, options, decimal_comma)
        return text.extend_constant(None, 1).cast(dtype)[codes]

    rolled_up = (options.ipv4_prefix, options.ipv6_prefix) != (None, None)
    fields = list(dict.fromkeys(field for _, field in layout.items))
    ports = [field for field in fields if field in PORTS and "proto" in layout.fields]
    fields += ["proto"] if ports and "proto" not in fields else []
    large = len(frame) * len(fields) > _THREADED_CELLS
    values = dict(zip(fields, spread(written, fields, None if large else 1), strict=True))
    if ports and (portless := values["proto"].is_in(WITHOUT_PORTS).fill_null(False)).any():
        values |= {field: values[field].clear(len(frame)).zip_with(portless, values[field]) for field in ports}
    return pl.DataFrame([values[field].alias(name) for name, field in layout.items])


def byte_counts(frame: pl.DataFrame, layout: FlowLayout, decimal_comma: bool = False) -> tuple[Ints | None, int]:
    """Each flow's bytes in both directions, if the layout has any, and how many are no size, and so count as none."""
    columns = [layout.cells(frame, field) for field in BYTE_FIELDS if field in layout.fields]
    if not columns:
        return None, 0
    sizes = np.array([_sizes(cells, decimal_comma) for cells in columns])
    unread = (sizes < 0) | (sizes >= _MAX_BYTES)
    return np.where(unread, 0, sizes).sum(axis=0), int(unread.sum())


def _sizes(cells: pl.Series, decimal_comma: bool) -> Ints:
    """
    >>> _sizes(pl.Series(["40", " 1.2 M", "25,727", "80.0", "1.5E+03", "-", "many", None]), False).tolist()
    [40, 1200000, 25727, 80, 1500, 0, -1, 0]
    """
    if cells.dtype.is_nested():
        return np.full(len(cells), -1)
    cells = cells if cells.dtype.is_numeric() else cells.cast(pl.String)
    numbers = cells.cast(pl.Int64, strict=False)
    if cells.dtype == pl.String and numbers.count() < cells.count():
        odd = (numbers.is_null() & cells.is_not_null()).arg_true()
        codes, distinct = coded(cells[odd])
        numbers = numbers.scatter(odd, _written_sizes(distinct, decimal_comma)[codes])
    return numbers.fill_null(0).to_numpy()


def without_thousands(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """Whole numbers without the marks that a spreadsheet puts between their thousands."""
    mark = r"[.\s']" if decimal_comma else r"[,\s']"
    grouped = text.str.contains(rf"^\d{{1,3}}({mark}\d{{3}})+([.,]0+)?$").fill_null(False)
    return text.str.replace_all(mark, "").zip_with(grouped, text) if grouped.any() else text


def _written_sizes(text: pl.Series, decimal_comma: bool) -> pl.Series:
    """Sizes as spreadsheets write them, and as nfdump shortens them."""
    text = without_thousands(_trimmed(text), decimal_comma)
    scale = text.str.extract("([KMGT]?)$").replace_strict(_SCALES)
    number = text.str.strip_chars_end("KMGT ").str.replace(",", ".").cast(pl.Float64, strict=False)
    return (number * scale).round().cast(pl.Int64, strict=False).fill_null(-1).set(text.str.contains(_NO_VALUE), 0)


def _are_plain(field: str, cells: pl.Series) -> bool:
    """Whether these are addresses or protocols that `_standard` would leave as they are. Most are."""
    return cells.str.contains(_PLAIN_PROTOCOL if field == "proto" else _PLAIN_ADDRESS).all()


def _trimmed(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.strip_chars_end("\0").str.strip_chars()


def _standard(field: str, text: pl.Series, options: FlowOptions, decimal_comma: bool) -> pl.Series:
    text = _trimmed(text)
    if field in (*PORTS, "proto") and (scaled := text.str.contains(_EXPONENT)).any():
        text = text.cast(pl.Float64, strict=False).cast(pl.String).zip_with(scaled, text)
    if field in PORTS:
        # Without a decimal comma, or beside 443.000, 53.000 is port 53 to three decimals.
        dot_groups = decimal_comma and not text.str.contains(r"^[0-9]{3,}\.").any()
        text = text.str.replace(_THOUSANDS, "$1$2").zip_with(dot_groups | ~text.str.ends_with(".000"), text)
        text = text.str.replace(r"^\+?0*([0-9]+)$", "$1")
    # pandas writes port 53 as 53.0 or 53,0 once the column has a gap.
    text = text.str.replace(r"^(\d+)(\.0+|,0)$", "$1").set(text.str.contains(_NO_VALUE), None)
    if field == "proto":
        return text.str.strip_suffix(".").str.to_uppercase().replace(_PROTOCOLS)
    prefixes = options.ipv4_prefix, options.ipv6_prefix
    if prefixes == (None, None) or field in PORTS:
        return text
    return pl.Series([address and _network(address, *prefixes) for address in text], dtype=pl.String)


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
