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
import zipfile
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import polars as pl
from charset_normalizer import from_bytes

from lagrules.files.headers import DATE, locate, tidy
from lagrules.files.jsons import from_json_array, from_json_lines
from lagrules.files.limits import MAX_LINE_BYTES, MAX_WHOLE_BYTES, check_size
from lagrules.models.errors import InputError, LimitError
from lagrules.models.layout import TableOptions
from lagrules.models.wording import counted, listed

if TYPE_CHECKING:
    import pandas

Source: TypeAlias = "str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | pandas.DataFrame"
Keep: TypeAlias = Callable[[list[str]], Sequence[str]]

FRAME, STANDARD_INPUT = "the frame", "standard input"
_HEAD_BYTES = 16 << 20
_BLOCK_BYTES = 8 << 20
_LEAST_BLOCK_LINES = 300
"""Each column of a batch has a fixed cost, so a very wide table comes in larger blocks."""
_BATCH_ROWS = 250_000
_HEAD_ROWS = 200
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SPILL = "\0"
"""A column past the header's last, which shows rows that are too long."""
_JSON_ARRAY = re.compile(rb"\s*\[\s*\{")
# Also under a stray line or two, which the JSON reader then names.
_JSON_LINES = re.compile(rb'\s*\{|(.*\n){1,3}\{\s*"[^"]')
_COMMENT = re.compile(rb"\n#(?![^a-z \r\n]).*")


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
    share: float = 1
    """How much of its file has been read with this batch, where that is known."""
    rows_a_line: int = 1
    """How many rows were made of each in the file."""

    def where(self, index: int) -> str:
        return f"{self.name}, row {self.first_row + index // self.rows_a_line}"

    def with_columns_of(self, earlier: pl.DataFrame) -> "Table":
        """Lines of JSON may lack some keys, and have others."""
        if self.frame.columns == earlier.columns:
            return self
        return replace(self, frame=pl.concat([earlier.clear(), self.frame], how="diagonal_relaxed"))


class Batches:
    """A table that can be gone through more than once. Only what cannot be read again is kept."""

    def __init__(self, source: "Source | Table", options: TableOptions) -> None:
        self._options = options
        is_file = isinstance(source, str | os.PathLike) and source != "-" and Path(source).expanduser().is_file()
        self._source = source if is_file or isinstance(source, Table) else read_tables([source], options)[0]

    def __call__(self) -> Iterator[Table]:
        return iter([self._source]) if isinstance(self._source, Table) else read_batches(self._source, self._options)


def read_tables(sources: Sequence[Source], options: TableOptions | None = None) -> list[Table]:
    """The whole of each file, of standard input ("-") or of each frame."""
    tables: list[Table] = []
    held = Counter[str]()
    for source in sources:
        batches, own = [], Counter[str]()
        for batch in read_batches(source, options):
            batches.append(batch)
            own.update(cells=len(batch.frame) * batch.frame.width, bytes=int(batch.frame.estimated_size()))
            check_size(batch.name, *(held[size] + own[size] / batch.share for size in ("cells", "bytes")))
        held += own
        tables.append(replace(batches[0], frame=pl.concat([each.frame for each in batches], how="diagonal_relaxed")))
    return tables


def read_batches(source: Source, options: TableOptions | None = None, keep: Keep | None = None) -> Iterator[Table]:
    """One table in batches of bounded size. A workbook is one batch. `keep` picks the wanted columns from all names."""
    options = options or TableOptions()
    if not isinstance(source, str | os.PathLike):
        frame = _from_frame(source)
        yield Table(FRAME, _kept(frame, keep), first_row=0, has_header=_are_named(frame))
        return
    name = STANDARD_INPUT if source == "-" else os.fspath(source)
    with opened(source) as stream:
        size = Path(source).expanduser().stat().st_size if source != "-" else 0
        if stream.peek().startswith(b"PAR1"):
            plain = size and not isinstance(stream.raw, gzip.GzipFile)
            scan = pl.scan_parquet(Path(source) if plain else io.BytesIO(_whole(name, stream)), glob=False)
            rows, frames = scan.select(pl.len()).collect().item(), scan.collect_batches(chunk_size=_BATCH_ROWS)
            empty = scan.clear().collect()
            for batch in _numbered(Table(name, empty, has_header=_are_named(empty)), frames, keep):
                yield replace(batch, share=(batch.first_row + len(batch.frame)) / (rows + 1))
        elif stream.peek().startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            yield _from_workbook(name, _whole(name, stream), options, keep)
        else:
            for batch in _from_text(name, as_utf8(stream, options.encoding), options, keep):
                yield replace(batch, share=os.lseek(stream.fileno(), 0, os.SEEK_CUR) / size if size else 1)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader]:
    """The bytes of a file or of standard input, unzipped, with any failure to read them as an `InputError`."""
    name = STANDARD_INPUT if path == "-" else os.fspath(path)
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).expanduser().open("rb"))
            unzipped: Any = gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
            yield io.BufferedReader(unzipped, _HEAD_BYTES)
    except (OSError, EOFError, zlib.error, csv.Error, UnicodeError, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        if isinstance(error, UnicodeError) or "utf-8" in reason.lower():
            reason = "it is not all UTF-8; save it as CSV UTF-8, or give its --encoding, such as windows-1250"
        elif "malformed" in reason or "could not parse" in reason:
            reason = 'a quotation mark (") is not closed, or stands inside a cell that is not quoted'
        raise InputError(f"{name}: {reason}") from None


def as_utf8(stream: io.BufferedReader, encoding: str | None = None) -> IO[bytes]:
    """The text of an `opened` stream as Polars reads it: in UTF-8, with a line feed at the end of each line."""
    if encoding:
        return io.BufferedReader(_Encoded(io.TextIOWrapper(stream, encoding)))
    head = stream.peek()
    lines = head.rpartition(b"\n")[0] if len(head) >= _HEAD_BYTES else head
    # A sample of one character leaves the choice to what can be decoded. Statistics of prose mislead on a table.
    found = from_bytes(lines, steps=1, chunk_size=1, threshold=99, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    if not found:
        raise UnicodeError
    if found[0].encoding == "utf_8" and b"\n" in head:
        if isinstance(file := stream.raw, io.BufferedReader) and file.seekable():
            file.seek(-len(head), os.SEEK_CUR)  # This spares a copy of every block.
            return file
        return stream
    return io.BufferedReader(_Encoded(io.TextIOWrapper(stream, found[0].encoding)))


class _Encoded(io.RawIOBase):
    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = self._text.read(len(buffer) // 4).encode()
        buffer[: len(content)] = content
        return len(content)


def _whole(name: str, stream: IO[bytes]) -> bytes:
    content = b"".join(stream.read(_BLOCK_BYTES) for _ in range(MAX_WHOLE_BYTES // _BLOCK_BYTES + 1))
    members = zipfile.ZipFile(io.BytesIO(content)).infolist() if zipfile.is_zipfile(io.BytesIO(content)) else []
    if max(len(content), sum(member.file_size for member in members)) > MAX_WHOLE_BYTES:
        raise LimitError(f"{name} unpacks to more than the limit of {MAX_WHOLE_BYTES >> 30} GB; save it as CSV")
    return content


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


def _are_named(frame: pl.DataFrame) -> bool:
    """Polars numbers the columns that it makes from an array."""
    return "column_0" not in frame.columns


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
    titles = sum(any(row) and not row[0].startswith("#") for row in rows[: start if header is None else header])
    notes = [f"{name}: left out {counted(titles, 'row')} above the table"] if titles else []
    names = tidy([], max(map(len, rows[start:]))) if header is None else tidy(rows[header], len(rows[header]))
    return Table(name, pl.DataFrame(), start + 1, has_header=header is not None, notes=tuple(notes)), names


def _from_text(name: str, text: IO[bytes], options: TableOptions, keep: Keep | None) -> Iterator[Table]:
    head = text.read(_HEAD_BYTES).removeprefix(BOM_UTF8)
    if _JSON_ARRAY.match(head):
        content = head + text.read(MAX_WHOLE_BYTES)
        if len(content) > MAX_WHOLE_BYTES:
            raise LimitError(f"{name} is past the limit of {MAX_WHOLE_BYTES >> 30} GB for an array; write JSON Lines")
        yield Table(name, _kept(from_json_array(name, content), keep))
    elif _JSON_LINES.match(head):
        blocks = text_blocks(name, head, text, quoted=False)
        yield from _numbered(Table(name, pl.DataFrame()), from_json_lines(name, blocks), keep)
    elif b"\0" in head[:2]:
        raise UnicodeError
    else:
        yield from _from_delimited(name, text_blocks(name, head, text, quoted=True), options, keep)


def _from_delimited(name: str, blocks: Iterator[bytes], options: TableOptions, keep: Keep | None) -> Iterator[Table]:
    first = next(blocks)
    lines = first.split(b"\n", _HEAD_ROWS)[:_HEAD_ROWS]
    # Zeek's header is a comment, which starts with a word of its own.
    text = [line.removeprefix(b"#fields\t").decode() + "\n" for line in lines]
    separator = _separator(text)
    if separator == " ":
        text = [" ".join(line.split()) for line in text]
    reader = csv.reader(text, delimiter=separator, skipinitialspace=separator != " ")
    rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
    table, names = _start(name, rows, options)
    first = first[sum(len(line) + 1 for line in lines[: (0, *ends)[table.first_row - 1]]) :]
    if options.header is False:  # Rows may be of any length.
        unquoted = (line for line in first.split(b"\n") if b'"' not in line and separator != " ")
        names = tidy([], max([len(names), *(line.count(separator.encode()) + 1 for line in unquoted)]))
    kept = list(keep(names)) if keep else names
    schema = dict.fromkeys([*names, _SPILL], pl.String)
    row = table.first_row
    for block in chain([first], blocks):
        if lines[0].startswith(b"#"):  # Comments stay as blank rows.
            block = _COMMENT.sub(b"\n", b"\n" + block)[1:]
        frame = pl.read_csv(
            _single_spaced(block) if separator == " " else block,
            has_header=False,
            separator=separator,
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


def _separator(lines: list[str]) -> str:
    """What splits the most lines into one number of cells. Spaces must do so for the first line, and for most."""

    text = "".join(lines)

    def regularity(separator: str) -> int:
        if separator not in text:
            return 0
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
        return max(widths.values(), default=0)

    best = max("\t;|,", key=regularity)
    widths = [len(line.split()) for line in lines if line.strip() and not line.startswith("# ")] or [0]
    return " " if widths[0] > 2 and widths.count(widths[0]) > max(2 * regularity(best), len(widths) / 2) else best


def _single_spaced(text: bytes) -> bytes:
    """Columns that are lined up with spaces, with one between each two."""
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    return text.replace(b"\n ", b"\n").replace(b" \n", b"\n").replace(b" \r", b"\r").lstrip(b" ")


def text_blocks(name: str, block: bytes, stream: IO[bytes], quoted: bool) -> Iterator[bytes]:
    """One or more runs of whole records, of which the first starts with `block`."""
    size = max(_BLOCK_BYTES, min(_LEAST_BLOCK_LINES * block.find(b"\n"), 2 * _HEAD_BYTES))
    while True:
        end = stream.readline(MAX_LINE_BYTES)
        if len(end) == MAX_LINE_BYTES:
            raise LimitError(f"{name}: a line is longer than the limit of {MAX_LINE_BYTES >> 20} MB")
        block += end
        if quoted and b'"' in block and block.count(b'"') % 2:
            # The line break is inside a quoted cell. If the quote never closes, Polars says so.
            rest = bytearray()
            while line := stream.readline(MAX_LINE_BYTES - len(rest)):
                rest += line
                if line.count(b'"') % 2:
                    break
            block += rest
        yield block
        if not (block := stream.read(size)):
            return
