"""Streams of frames on standard output, as a table, CSV or JSON Lines, one slice in memory at a time."""

import io
import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Collection, Iterable, Iterator

import polars as pl

from lagrules.cli.options import Format
from lagrules.cli.rule_table import FIGURES, for_reading
from lagrules.models.errors import LagrulesError
from lagrules.models.spans import Span
from lagrules.notes import CONTROL_CHARACTERS, clear_progress, printable

_SLICE_ROWS = 50_000
_EPISODE = pl.List(pl.List(pl.Struct({"sensor": pl.String, "state": pl.String})))
_CHANGES = pl.List(pl.List(pl.Struct({"sensor": pl.String, "state": pl.String, "becomes": pl.Boolean})))
_GAP = "  "
_NARROWEST = 30


def print_frames(frames: Iterable[pl.DataFrame], format: Format, figures: Collection[str] = ()) -> int:
    """Print frames with the same columns as one result, and return its number of rows.

    A table sets numbers and percentages to the right, and so the columns of text that `figures` names.
    """
    rows, widths, header = 0, dict[str, int](), list[str]()
    for index, frame in enumerate(_slices(frames)):
        text = io.BytesIO()
        if format == "jsonl":
            frame.write_ndjson(text)
        elif format == "csv":
            # Followed rules of two methods differ in their fields, and must stay under the first one's header.
            header = header or frame.columns
            frame = frame.with_columns(pl.lit(None).alias(name) for name in header if name not in frame.columns)
            write_csv(frame[header], text, header=index == 0)
        elif len(frame):
            _write_table(frame, text, widths, figures)
        print_text(text.getbuffer())
        rows += len(frame)
    return rows


def print_text(text: str | memoryview) -> None:
    """Print `text` as it is, in UTF-8. When the reader closes the pipe, as `head` does, the program ends quietly."""
    if sys.stdout.isatty():
        clear_progress()
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode() if isinstance(text, str) else text)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(0)
        raise LagrulesError(f"cannot write the results: {error.strerror}") from None


def print_rules(frames: Iterable[pl.DataFrame], format: Format) -> int:
    """As `print_frames`. The table gives each rule as a sentence, with the figures that matter most."""
    return print_frames(map(for_reading, frames) if format == "table" else frames, format, FIGURES)


def print_texts(frames: Iterable[pl.DataFrame], step: Span) -> int:
    """As `print_rules`, with a line for each rule in its text form."""
    from lagrules.mining.recount.text import text_of

    rules = 0
    for frame in _slices(frames):
        print_text("".join(f"{printable(text_of(rule, step))}\n" for rule in frame.iter_rows(named=True)))
        rules += len(frame)
    return rules


def write_csv(frame: pl.DataFrame, file: io.BytesIO, header: bool = True) -> None:
    """Write CSV in which a spreadsheet finds no formula: text that starts like one gets a leading apostrophe."""
    _flat(frame, lambda text: pl.when(text.str.contains(r"^[=+\-@\t\r]")).then("'" + text).otherwise(text)).write_csv(
        file, include_header=header, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ"
    )


def _slices(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    for frame in frames:
        yield from frame.iter_slices(_SLICE_ROWS) if len(frame) else [frame]


def _flat(frame: pl.DataFrame, guard: Callable[[pl.Expr], pl.Expr]) -> pl.DataFrame:
    """Lists as text, such as `(s1=a s2=A)(s1->b)` for an episode, and all text through `guard`."""
    texts = []
    for name, dtype in frame.schema.items():
        if dtype in (_EPISODE, _CHANGES):
            field = pl.element().struct.field
            sign = pl.when(field("becomes")).then(pl.lit("->")).otherwise(pl.lit("=")) if dtype == _CHANGES else "="
            item = field("sensor") + sign + field("state")
            itemsets = pl.col(name).list.eval(pl.element().list.eval(item).list.join(" "))
            texts.append(pl.format("({})", itemsets.list.join(")(")).alias(name))
        elif isinstance(dtype, pl.List | pl.Array):
            texts.append(pl.col(name).cast(pl.List(pl.String)).list.join(" "))
        elif isinstance(dtype, pl.Categorical | pl.Enum):
            texts.append(pl.col(name).cast(pl.String))
    frame = frame.with_columns(texts)
    return frame.with_columns(guard(pl.col(name)).alias(name) for name in frame.select(pl.col(pl.String)).columns)


def _write_table(frame: pl.DataFrame, file: io.BytesIO, widths: dict[str, int], figures: Collection[str]) -> None:
    """`widths` is empty before the header, and columns only widen."""
    frame = _flat(frame, lambda text: text.str.replace_all(CONTROL_CHARACTERS, "\ufffd"))
    cells = pl.DataFrame([_cells(column) for column in frame])
    right = {column.name for column in frame if column.dtype.is_numeric() or str(column[0]).endswith("%")}
    right.update(figures)
    if not widths:
        cells = pl.concat([pl.DataFrame({name: [name] for name in cells.columns}), cells])
    padded = []
    for name in cells.columns:
        if name == cells.columns[-1] and name not in right:
            widths[name] = 0
        else:
            widths[name] = max(widths.get(name, 0), cells.select(pl.col(name).str.len_chars().max()).item())
        text = pl.col(name).str
        padded.append(text.pad_start(widths[name]) if name in right else text.pad_end(widths[name]))
    lines = cells.select(pl.concat_str(padded, separator=_GAP))
    indent = sum(widths.values()) + len(_GAP) * (len(widths) - 1)
    room = shutil.get_terminal_size().columns - indent
    if not sys.stdout.isatty() or room < _NARROWEST:
        lines.write_csv(file, include_header=False, quote_style="never")
        return
    for line in lines.to_series():
        rest = textwrap.wrap(line[indent:], room, break_on_hyphens=False)
        file.write((line[:indent] + f"\n{' ' * indent}".join(rest) + "\n").encode())


def _cells(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        column = column.round(4)
    elif column.dtype == pl.Datetime:
        column = column.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    return column.cast(pl.String).fill_null("")
