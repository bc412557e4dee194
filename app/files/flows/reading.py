"""Flows from files and frames, in one pass and a bounded batch at a time."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from lagrules.files.flows import lines
from lagrules.files.flows.timing import LeftOut, Timer
from lagrules.files.headers import find
from lagrules.files.limits import check_size
from lagrules.files.tables import FRAME, STANDARD_INPUT, Source, Table, read_batches
from lagrules.mining.flows.baskets import categories
from lagrules.mining.flows.fields import Flows, byte_counts, item_values
from lagrules.mining.flows.filtering import FlowFilter
from lagrules.mining.flows.layouts import FlowLayout, locate
from lagrules.mining.flows.sets import Ints
from lagrules.models.errors import InputError
from lagrules.models.flows import BYTE_FIELDS, FLOW_FIELDS, ITEMS, TIME_FIELDS, FlowQuery
from lagrules.models.wording import counted, listed

_REMARK = r"^(\s*$|Summary(:|$)|No match(ed|ing) flows|Time window:|Total flows processed|Sys:|```)"
_WORKING_ROOM = 4
"""How many times their own size the flows take while they are sorted and their items are numbered."""
_SAMPLE_ROWS = 2000
_BASKET_WORDS = re.compile("item|product", re.IGNORECASE)


class FlowReader:
    """`notes` and `timed` are complete once `read` is exhausted."""

    def __init__(self, query: FlowQuery, *, with_times: bool = True, with_exporters: bool = False) -> None:
        self._query, self._with_times, self._with_exporters = query, with_times, with_exporters
        self._notes: list[str] = []
        self._left_out = LeftOut()
        self._timer = Timer(query, self._left_out, self._notes)
        self._others = self._unread_sizes = 0
        self._filter = FlowFilter()
        self._kinds: dict[str, str] = {}
        self._text = categories()

    @property
    def timed(self) -> bool:
        return "no times" not in self._kinds

    @property
    def notes(self) -> list[str]:
        what = "that is not a flow" if self._others == 1 else "that are not flows"
        others = [f"Left out {counted(self._others, 'record')} {what}."] if self._others else []
        sizes = (
            [f"Took {counted(self._unread_sizes, 'size')} that cannot be read as 0 bytes."]
            if self._unread_sizes
            else []
        )
        return [*dict.fromkeys(self._notes), *self._timer.doubts, *sizes, *others, *self._left_out.notes]

    def read(self, sources: Sequence[Source]) -> Iterator[Flows]:
        for source in sources:
            name = FRAME
            if isinstance(source, str | os.PathLike):
                name = STANDARD_INPUT if source == "-" else os.fspath(source)
            for flows, timed in self._flows(source, name):
                self._kinds.setdefault("dates" if flows.dated else "plain numbers" if timed else "no times", name)
                if len(self._kinds) > 1:
                    kinds = " and ".join(f"{where} has {kind}" for kind, where in self._kinds.items())
                    raise InputError(f"the times do not go together: {kinds}")
                yield flows
        if self._others and not self._kinds:
            raise InputError(f"none of the {self._others:,} records is a flow; have the exporter log flows")

    def _flows(self, source: Source, name: str) -> Iterator[tuple[Flows, bool]]:
        if lines.is_fimi(source):
            tables = lines.read_fimi(name, self._query.encoding)
            yield from ((_untimed(table.frame), False) for table in tables if len(table.frame))
            return
        summary_row = -3
        for table, layout in self._tables(source, name):
            self._notes += table.notes
            rows, summary_row = _flow_rows(table, summary_row)
            holds_flow = self._filter.flows_in([(layout, table.frame)])[0][rows]
            rows, self._others = rows[holds_flow], self._others + int((~holds_flow).sum())
            if len(rows) or not len(holds_flow):
                self._check(layout, table)
            if not len(rows):
                continue
            frame = table.frame if len(rows) == len(table.frame) else table.frame[rows]
            # Files with semicolons come from places that write a decimal comma.
            commas = table.separator == ";"
            values = item_values(frame, layout, self._query, self._text, commas)
            if self._with_exporters and "exporter" in layout.fields:
                values = values.with_columns(exporter=layout.cells(frame, "exporter").cast(pl.String))
            sizes, unread = byte_counts(frame, layout, commas)
            flows, self._unread_sizes = replace(_untimed(values), bytes=sizes), self._unread_sizes + unread
            if "start" not in layout.fields:
                yield flows, False
            elif len(flows := self._timer.timed(flows, frame, layout, commas, partial(_where, table, rows))):
                yield flows, True

    def _tables(self, source: Source, name: str) -> Iterator[tuple[Table, FlowLayout]]:
        """Each batch with its layout. A file whose header tells nothing may be one that has none."""
        layouts: list[FlowLayout] = []

        def keep(columns: list[str]) -> list[str]:
            layouts[:] = [self._layout(columns, name)]
            needed = layouts[0].needed if layouts[0].items and self._has_times(layouts[0]) else columns
            return list(dict.fromkeys([columns[0], *needed]))

        tables, fault = read_batches(source, self._query, keep), None
        try:
            tables = chain([next(tables)], tables)
        except InputError as error:
            fault = error
        if (fault or not layouts[0].items) and (
            headerless := lines.read_headerless(source, self._query.header, self._query.encoding)
        ):
            yield from ((table, self._layout(table.frame.columns, name)) for table in headerless)
            return
        if fault and layouts and not layouts[0].items:
            raise InputError(f"{fault}{_if_headerless(name)}")
        if fault:
            raise fault
        baskets = False
        for table in tables:
            if not layouts[0].items and (baskets := baskets or _holds_baskets(table)):
                table = _as_baskets(table)
                layouts[:] = [self._layout(table.frame.columns, name)]
            yield table, layouts[0]

    def _layout(self, columns: list[str], name: str) -> FlowLayout:
        query = self._query
        layout = locate(columns, query, lambda column, option: find(column, columns, name, option))
        unwanted = [*(() if self._with_times else TIME_FIELDS), *(() if self._with_exporters else ["exporter"])]
        unwanted += BYTE_FIELDS if query.itemsets else ()
        unwanted = [field for field in unwanted if field not in dict(layout.items).values()]
        return replace(layout, columns=tuple(each for each in layout.columns if each[0] not in unwanted))

    def _has_times(self, layout: FlowLayout) -> bool:
        """Whether it has all that times need, or nothing of them."""
        if "start" in layout.fields:
            return layout.export.instants or bool(layout.endings)
        return not layout.endings

    def _check(self, layout: FlowLayout, table: Table) -> None:
        name, columns = table.name, listed(table.frame.columns, 15)
        if not layout.items and table.frame.width == 1 and re.search(r"[^\w ]", table.frame.columns[0]):
            raise InputError(
                f"{name} is read as one column, {table.frame.columns[0][:60]!r}; "
                "save it with commas, semicolons, tabs, bars or spaces between the columns"
            )
        if not layout.items:
            raise InputError(
                f"{name}: no column holds addresses, ports, a protocol or items; choose among {columns} with --items"
                + (_if_headerless(name) if table.has_header else "")
            )
        if not self._has_times(layout):
            lacking, what = ("start", "start") if layout.endings else ("end", "end or duration")
            raise InputError(
                f"{name}: no column holds the {what} of a flow; name one of {columns} with --fields {lacking}=COLUMN"
            )
        absent = [field for field in FLOW_FIELDS if field not in layout.fields]
        if absent and not self._query.items and ITEMS not in layout.fields:
            self._notes.append(f"{name}: found no column for {listed(absent)}; --fields can name one")


def check_held(name: str, frames: Sequence[pl.DataFrame], advice: str) -> None:
    """Refuse to hold more flows than there is room to work on. Polars would abort."""
    held = sum(frame.estimated_size() for frame in frames)
    check_size(name, 0, held * _WORKING_ROOM, advice=advice)


def _where(table: Table, rows: Ints, index: int) -> str:
    return table.where(int(rows[index]))


def _if_headerless(name: str) -> str:
    if name == STANDARD_INPUT:
        return "; give a log or baskets with no header as a file"
    return "" if name == FRAME else "; for a basket a row with no header, give --no-header"


def _untimed(values: pl.DataFrame) -> Flows:
    zeros = np.zeros(len(values), np.int64)
    return Flows(zeros, zeros, values, dated=False)


def _holds_baskets(table: Table) -> bool:
    columns = lines.numbered_columns(table.frame.columns)
    rows = table.frame[columns].head(_SAMPLE_ROWS).rows()
    return len(columns) > 1 and (bool(_BASKET_WORDS.search(columns[0])) or lines.are_baskets(rows))


def _as_baskets(table: Table) -> Table:
    """The table with its numbered columns as one of ready-made items."""
    columns = lines.numbered_columns(table.frame.columns)
    # pandas writes item 7 as 7.0 in a column that has a gap.
    cells = (pl.col(column).cast(pl.String).str.strip_chars().str.replace(r"^(\d+)\.0$", "$1") for column in columns)
    items = pl.concat_str((cell.str.replace_all(r"\s+", "_") for cell in cells), separator=" ", ignore_nulls=True)
    frame = table.frame.with_columns(items.str.strip_chars().replace("", None).alias(ITEMS)).drop(columns)
    frame = frame.select(ITEMS, pl.exclude(ITEMS))
    return replace(table, frame=frame, notes=(*table.notes, f"{table.name}: {lines.BASKETS}"))


def _flow_rows(table: Table, summary_row: int) -> tuple[Ints, int]:
    """The rows that are not blank, a repeated header or nfdump's remarks, and the row of the latest summary."""
    frame = table.frame
    if frame.dtypes[0] != pl.String:
        return np.flatnonzero(frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()), summary_row
    first = frame.to_series().fill_null("")
    # Two lines of totals follow the word, perhaps in the next batch.
    summaries = np.r_[summary_row - table.first_row, np.flatnonzero((first == "Summary").to_numpy())]
    totals = (summaries[:, None] + np.arange(3)).ravel()
    skip = np.zeros(len(frame), np.bool_)
    skip[totals[(totals >= 0) & (totals < len(frame))]] = True
    texts = [name for name, dtype in frame.schema.items() if dtype == pl.String]
    # Most rows start with a digit, and comparing is far quicker than matching.
    wordy = ((first < "0") | (first >= ":") | (first == first.name)).arg_true()
    words = first[wordy]
    suspects = wordy.filter(words.str.contains(_REMARK) | (words.str.strip_chars_start("\ufeff") == first.name))
    for index, row in zip(suspects, frame[suspects].iter_rows(named=True), strict=True):
        filled = {name: str(cell).strip(" \t\ufeff") for name, cell in row.items() if str(cell or "").strip()}
        repeated = len(texts) > 1 and all(cell == name for name, cell in filled.items())
        skip[index] |= not filled or repeated or bool(first[index].strip() and re.match(_REMARK, first[index]))
    return np.flatnonzero(~skip), table.first_row + int(summaries[-1])
