"""Files and frames as tables with tidy headers. What the columns mean is for the caller to say.

Cells of CSV files and workbooks stay text, exactly as written, so that `007` is never 7. Blank rows stay, as nulls,
so that a row's index gives its number in the file.
"""

import csv
import gzip
import io
import os
import re
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias, cast

import polars as pl

from lagrules.files.headers import DATE, locate, tidy
from lagrules.files.jsons import from_json_array, from_json_lines
from lagrules.models.errors import InputError
from lagrules.models.layout import TableOptions
from lagrules.models.wording import counted, listed

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = "str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | pandas.DataFrame"
Keep: TypeAlias = Callable[[list[str]], Sequence[str]]

FRAME, STANDARD_INPUT = "the frame", "standard input"
_BLOCK_BYTES = 16 << 20
_BATCH_ROWS = 250_000
_HEAD_BYTES = 1 << 20
_HEAD_ROWS = 200
_SPILL = "\0"
"""A column past the header's last, which shows rows that are too long."""
_JSON_ARRAY = re.compile(rb"\s*\[\s*\{")
# Also under a stray line or two, which the JSON reader then names.
_JSON_LINES = re.compile(rb'\s*\{|(.*\n){1,3}\{\s*"[^"]')


@dataclass(frozen=True)
class Table:
    name: str
    """What messages call it."""
    frame: pl.DataFrame
    first_row: int = 1
    """The number, in its file, of the frame's first row."""
    separator: str | None = None
    has_header: bool = True
    notes: tuple[str, ...] = ()

    def where(self, index: int) -> str:
        return f"{self.name}, row {self.first_row + index}"


def read_table(source: Source, options: TableOptions | None = None, keep: Keep | None = None) -> Table:
    """The whole of a file, of standard input ("-") or of a frame. `keep` picks the wanted columns from all names."""
    batches = list(read_batches(source, options, keep))
    return replace(batches[0], frame=pl.concat([batch.frame for batch in batches], how="diagonal_relaxed"))


def read_batches(source: Source, options: TableOptions | None = None, keep: Keep | None = None) -> Iterator[Table]:
    """As `read_table`, in one or more batches of bounded size. A workbook is one batch."""
    options = options or TableOptions()
    if not isinstance(source, str | os.PathLike):
        yield Table(FRAME, _kept(_from_frame(source), keep), first_row=0)
        return
    name = STANDARD_INPUT if source == "-" else os.fspath(source)
    with opened(source) as stream:
        head = stream.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf")
        if not head.strip():
            raise InputError(f"{name} is empty")
        if head.startswith(b"PAR1"):
            plain = source != "-" and Path(source).is_file() and not isinstance(stream, gzip.GzipFile)
            scan = pl.scan_parquet(Path(source) if plain else io.BytesIO(head + stream.read()), glob=False)
            frames = scan.collect_batches(chunk_size=_BATCH_ROWS)
            yield from _numbered(Table(name, scan.clear().collect()), frames, keep)
        elif head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            yield _from_workbook(name, head + stream.read(), options, keep)
        elif _JSON_ARRAY.match(head):
            yield Table(name, _kept(from_json_array(name, head + stream.read()), keep))
        elif _JSON_LINES.match(head):
            blocks = _blocks(head, stream, quoted=False)
            yield from _numbered(Table(name, pl.DataFrame()), from_json_lines(name, blocks), keep)
        else:
            yield from _from_text(name, head, stream, options, keep)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """The bytes of a file or of standard input, unzipped, with any failure to read them as an `InputError`."""
    name = STANDARD_INPUT if path == "-" else os.fspath(path)
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).expanduser().open("rb"))
            yield cast(IO[bytes], gzip.GzipFile(fileobj=stream)) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    except (OSError, EOFError, zlib.error, csv.Error, UnicodeError, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        if "utf-8" in reason.lower():
            reason = "the text is not UTF-8; save it as CSV UTF-8"
        elif "malformed" in reason or "could not parse" in reason:
            reason = 'a quotation mark (") is not closed, or stands inside a cell that is not quoted'
        raise InputError(f"{name}: {reason}") from None


def _from_frame(source: Any) -> pl.DataFrame:
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        return source.collect() if isinstance(source, pl.LazyFrame) else source
    if not hasattr(source, "reset_index"):
        raise InputError(f"data must be paths, or a Polars or pandas frame, not {type(source).__name__}")
    source = source.to_frame() if source.ndim == 1 else source
    counts_rows = source.index.names == [None] and source.index.dtype.kind in "iu"
    source = source.reset_index(drop=counts_rows)
    try:
        return pl.from_pandas(source.set_axis(tidy(list(map(str, source.columns)), source.shape[1]), axis=1))
    except (ImportError, TypeError, ValueError) as error:
        raise InputError(f"the pandas frame cannot be converted: {error}") from None


def _kept(frame: pl.DataFrame, keep: Keep | None) -> pl.DataFrame:
    while nested := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested, separator=".")
    frame = frame.rename(dict(zip(frame.columns, tidy(frame.columns, frame.width), strict=True)))
    return frame[list(keep(frame.columns))] if keep else frame


def _numbered(empty: Table, frames: Iterator[pl.DataFrame], keep: Keep | None) -> Iterator[Table]:
    row = empty.first_row
    for frame in chain([next(frames, empty.frame)], frames):
        yield replace(empty, frame=_kept(frame, keep), first_row=row)
        row += len(frame)


def _from_workbook(name: str, content: bytes, options: TableOptions, keep: Keep | None) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        if options.sheet and options.sheet not in book.sheet_names:
            raise InputError(f"{name} has no sheet {options.sheet!r}; --sheet takes one of {listed(book.sheet_names)}")
        sheets = {}
        for sheet in [options.sheet] if options.sheet else book.sheet_names:
            sheets[sheet] = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
            rows = sheets[sheet].head(_HEAD_ROWS).fill_null("").rows()
            if 2 * sum(any(map(DATE.match, row)) for row in rows) > max(len(rows), 2):
                break
        else:
            sheet = max(sheets, key=lambda sheet: len(sheets[sheet]))
        cells = sheets[sheet]
    except fastexcel.FastExcelError:
        raise InputError(f"{name} is not a workbook that can be opened; if it is a zip archive, unpack it") from None
    table, names = _start(name, cells.head(_HEAD_ROWS).fill_null("").rows(), options)
    frame = cells.slice(table.first_row - 1).rename(dict(zip(cells.columns, names, strict=True)))
    others = [other for other in book.sheet_names if other != sheet and not options.sheet]
    notes = [f"{name}: read the sheet {sheet}, and left out {listed(others)} (--sheet)"] if others else []
    return replace(table, frame=_kept(frame, keep), notes=(*table.notes, *notes))


def _start(name: str, rows: Sequence[Sequence[str]], options: TableOptions) -> tuple[Table, list[str]]:
    """A table without its rows, and the names of its columns."""
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError(f"{name} is empty")
    header, start = locate(rows, options.header)
    titles = sum(any(row) for row in rows[: start if header is None else header])
    notes = [f"{name}: left out {counted(titles, 'row')} above the table"] if titles else []
    names = tidy([], max(map(len, rows[start:]))) if header is None else tidy(rows[header], len(rows[header]))
    return Table(name, pl.DataFrame(), start + 1, has_header=header is not None, notes=tuple(notes)), names


def _from_text(name: str, head: bytes, stream: IO[bytes], options: TableOptions, keep: Keep | None) -> Iterator[Table]:
    end = b"\n" if b"\n" in head or b"\r" not in head else b"\r"
    head += stream.readline()
    lines = head.split(end, _HEAD_ROWS)[:_HEAD_ROWS]
    text = [line.decode() + "\n" for line in lines]
    separator = max("\t;|,", key=lambda separator: _regularity(text, separator))
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    table, names = _start(name, rows, options)
    kept = list(keep(names)) if keep else names
    skipped = sum(len(line) + 1 for line in islice(lines, (0, *ends)[table.first_row - 1]))
    schema = dict.fromkeys([*names, _SPILL], pl.String)
    row = table.first_row
    for block in _blocks(head[skipped:], stream, quoted=True):
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=separator,
            eol_char=end.decode(),
            schema=schema,
            columns=sorted(map(list(schema).index, {*kept, _SPILL})),
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            raise_if_empty=False,
        )
        batch = replace(table, frame=frame[kept], first_row=row, separator=separator)
        if frame[_SPILL].null_count() < len(frame) and len(over := (frame[_SPILL].str.strip_chars() != "").arg_true()):
            raise InputError(f"{batch.where(over[0])}: more cells than the {len(names)} columns of the header")
        yield batch
        row += len(frame)


def _regularity(lines: list[str], separator: str) -> int:
    """How many lines `separator` splits into the commonest number of cells."""
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
    return max(widths.values(), default=0)


def _blocks(head: bytes, stream: IO[bytes], quoted: bool) -> Iterator[bytes]:
    """One or more runs of whole records."""
    block = head + stream.read(_BLOCK_BYTES)
    while True:
        block += stream.readline()
        if quoted and b'"' in block and block.count(b'"') % 2:
            # The line break is inside a quoted cell. If the quote never closes, Polars says so.
            rest = bytearray()
            while len(rest) < _BLOCK_BYTES and (line := stream.readline()):
                rest += line
                if line.count(b'"') % 2:
                    break
            block += rest
        yield block
        if not (block := stream.read(_BLOCK_BYTES)):
            return
