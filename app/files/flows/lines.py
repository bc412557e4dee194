"""Files with a record on each line and no header: FIMI, baskets, and logs whose layout is fixed."""

import csv
import os
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from lagrules.files.headers import UNTITLED
from lagrules.files.tables import Source, Table, as_utf8, opened, text_blocks
from lagrules.mining.flows.exports import EXPORTS
from lagrules.models.errors import InputError
from lagrules.models.flows import ITEMS

BASKETS = "read each row as a basket of items"
_HEAD_BYTES = 4 << 20
_SAMPLE_LINES = 2000
_NUMBERED = re.compile(r"(\D*)(\d+)")


def is_fimi(source: Source) -> bool:
    return isinstance(source, str | os.PathLike) and bool(re.search(r"\.dat(\.gz)?$", os.fspath(source).lower()))


def read_fimi(path: str, encoding: str | None) -> Iterator[Table]:
    transactions = 0
    for lines, _ in _lines(path, encoding):
        lines = lines.filter(lines != "")
        transactions += len(lines)
        yield Table(path, lines.to_frame(ITEMS))
    if not transactions:
        raise InputError(f"{path} is empty")


def read_headerless(source: Source, header: bool | None, encoding: str | None) -> Iterator[Table] | None:
    """The file as a known log or as baskets, if it is either. It must be one that can be opened once more."""
    if header or not isinstance(source, str | os.PathLike) or not Path(source).expanduser().is_file():
        return None
    path = os.fspath(source)
    try:
        sample = [line for line in next(_lines(path, encoding))[0].head(_SAMPLE_LINES) if line]
    except InputError:
        return None
    for pattern in (export.line for export in EXPORTS if export.line):
        if sample and re.fullmatch(pattern, sample[0]):
            return _read_log(path, pattern, encoding)
    separator = next((mark for mark in "\t;,| " if 4 * sum(mark in line for line in sample) > len(sample)), ",")
    rows = [[cell.strip() for cell in row] for row in csv.reader(sample, delimiter=separator)]
    if not are_baskets(rows):
        return None
    # The words of a header do not come up again below it. pandas heads its columns 0, 1, 2.
    counts, first = Counter(chain.from_iterable(rows)), list(filter(None, rows[0]))
    is_basket = 2 * sum(counts[item] > 1 for item in first) >= len(first) and first[:3] != ["0", "1", "2"]
    return _read_baskets(path, separator, encoding) if is_basket or header is False else None


def are_baskets(rows: Sequence[Sequence[object]]) -> bool:
    """Whether rows differ in length, and have nothing after their first empty cell."""
    filled = [[cell is not None and bool(str(cell).strip()) for cell in row] for row in rows]
    return len({sum(row) for row in filled} - {0}) > 1 and all(row == sorted(row, reverse=True) for row in filled)


def numbered_columns(columns: Sequence[str]) -> list[str]:
    """The last columns, if they are named like `Item 1`, `Item 2` and so on, or like `0`, `1`.

    >>> numbered_columns(["id", "Item 1", "Item 2"]), numbered_columns(["a", "b"])
    (['Item 1', 'Item 2'], [])
    """
    while len(columns) > 1 and UNTITLED.fullmatch(columns[-1]) and not UNTITLED.fullmatch(columns[0]):
        columns = columns[:-1]
    if not (last := _NUMBERED.fullmatch(columns[-1])):
        return []
    stem, count = last[1], int(last[2])
    return [column for back, column in enumerate(reversed(columns)) if column == f"{stem}{count - back}"][::-1]


def _read_log(path: str, pattern: str, encoding: str | None) -> Iterator[Table]:
    for lines, first_row in _lines(path, encoding):
        table = Table(path, lines.str.extract_groups(f"^{pattern}$").struct.unnest(), first_row)
        strange = table.frame.to_series().is_null() & (lines != "") & ~lines.str.starts_with("#")
        if strange.any():
            raise InputError(f"{table.where(strange.arg_true()[0])} is not laid out as the first row is")
        yield table


def _read_baskets(path: str, separator: str, encoding: str | None) -> Iterator[Table]:
    for lines, first_row in _lines(path, encoding):
        rows = csv.reader(lines.to_list(), delimiter=separator, skipinitialspace=True)
        texts = (" ".join("_".join(cell.split()) for cell in row).strip() for row in rows)
        yield Table(path, pl.DataFrame({ITEMS: texts}, {ITEMS: pl.String}), first_row, notes=(f"{path}: {BASKETS}",))


def _lines(path: str, encoding: str | None) -> Iterator[tuple[pl.Series, int]]:
    """Trimmed lines, some at a time, with the number of the first."""
    with opened(path) as stream:
        text, first_row = as_utf8(stream, encoding), 1
        for block in text_blocks(path, text.read(_HEAD_BYTES).removeprefix(BOM_UTF8), text, quoted=False):
            lines = pl.Series([block.decode().removesuffix("\n")]).str.split("\n")[0]
            yield (lines if block.isascii() else lines.str.normalize("NFKC")).str.strip_chars(), first_row
            first_row += len(lines)
