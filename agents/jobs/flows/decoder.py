"""What the records of a topic of flows say. Records with the same keys are read together, as a file's rows are."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from types import NoneType
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.agents.jobs.documents import Documents
from lagrules.agents.jobs.job import PLAUSIBLE_MS, TopicRuns
from lagrules.agents.jobs.parsing import MAX_RECORD_BYTES, Parser
from lagrules.agents.kafka.codecs import ENCODERS, from_json
from lagrules.agents.kafka.records import Records, factorize
from lagrules.mining.flows.exports import EXPORTS
from lagrules.mining.flows.fields import PORTS, WITHOUT_PORTS, Flows, byte_counts, item_values
from lagrules.mining.flows.layouts import FlowLayout, locate
from lagrules.mining.flows.sets import Ints
from lagrules.mining.flows.times import EARLIEST_FLOW_MS, FlowTimes, flow_times, many_last_over, read_times
from lagrules.models.flows import FLOW_FIELDS, ITEMS, FlowSection
from lagrules.models.packing import pack
from lagrules.models.rejections import Reason, Rejection
from lagrules.models.spans import DAY_MS

_LINES = [re.compile(export.line) for export in EXPORTS if export.line]
_DEPTH = 3


class Payload(NamedTuple):
    """A row for each record. Format 1 had only the first four."""

    start_ms: Ints
    end_ms: Ints
    values: dict[str, Sequence[str | None]]
    dated: bool
    exporters: Sequence[str | None] | None = None
    others: Sequence[int] = ()
    """The rows that their exporter marks as something other than a flow. They are passed over, and are no fault."""
    bytes: Ints | None = None

    def flows(self, rows: NDArray[np.intp]) -> tuple[Flows, pl.Series]:
        """The flows in these rows, and their exporters."""
        values = pl.DataFrame(self.values, dict.fromkeys(self.values, pl.String))
        values = values if values.width else pl.DataFrame(height=len(self.start_ms))
        exporters = pl.Series(self.exporters or [None] * len(self.start_ms), dtype=pl.String)
        return Flows(self.start_ms, self.end_ms, values, self.dated, self.bytes)[rows], exporters[rows]


class FlowDecoder:
    def __init__(self, section: FlowSection, parser: Parser) -> None:
        self._section, self.parser = section, parser
        self._layout_of = lru_cache(1024)(self._locate)
        self.topics: Sequence[str] = section.topics
        meaning = sorted(section.items), section.ipv4_prefix, section.ipv6_prefix
        self.layout = blake2b(pack(("flows", meaning)), digest_size=8).hexdigest()
        self.sensors: Sequence[str] = ()
        self.weight = 10
        self.start: str = section.start
        self.idle_timeout_ms = section.idle_timeout_ms

    def select(self, topic: str, records: Records) -> Records:
        return records.take_all()

    def decode(self, records: Records, topics: TopicRuns, now_ms: int) -> tuple[Any, list[Rejection]]:
        documents, size = Documents(self.parser.parse(records.values)), len(records)
        if documents.rejections and self.parser.format in ENCODERS:
            documents = Documents(self.parser.parse(list(map(self._from_line, records.values))))
        start, end, dated, others = np.zeros(size, np.int64), np.zeros(size, np.int64), False, []
        values = defaultdict[str, list[str | None]](lambda: [None] * size)
        exporters: list[str | None] = [None] * size
        sizes = np.zeros(size, np.int64)
        for layout, rows in self._by_layout(documents.documents).items():
            frame = pl.DataFrame([_cells(documents, path, rows) for path in layout.needed])
            if not (holds_flow := layout.holds_flow(frame)).all():
                others += rows[~holds_flow].tolist()
                frame, rows = frame.filter(holds_flow), rows[holds_flow]
            if len(rows):
                times = self._times(documents, frame, layout, rows, now_ms)
                start[rows], end[rows] = times.start.fill_null(0).to_numpy(), times.end.fill_null(0).to_numpy()
                dated |= times.dated
                for column in self._values(documents, frame, layout, rows):
                    _fill(values[column.name], rows, column)
                if (counts := byte_counts(frame, layout)) is not None:
                    sizes[rows] = counts
                if "exporter" in layout.fields:
                    _fill(exporters, rows, layout.cells(frame, "exporter"))
        named = exporters if any(exporters) else None
        payload = Payload(start, end, dict(values), dated, named, others, sizes if sizes.any() else None)
        return payload, documents.rejections

    def implausible(self, payload: Any) -> NDArray[np.bool_]:
        """Plain numbers may well be times of flows."""
        _, end_ms, _, dated, *_ = payload
        return np.asarray((end_ms > 0) & (end_ms < PLAUSIBLE_MS) & dated)

    def borrowed(self, payload: Any) -> NDArray[np.bool_]:
        return np.zeros(len(payload[0]), np.bool_)

    def describe(self, payload: Any, row: int) -> str:
        start, end, values, dated, _, others, _ = Payload(*payload)
        if row in others:
            return "a record that is not a flow"
        times = [f"{np.datetime64(int(ms), 'ms')}Z" if dated else f"{ms / 1000:g}" for ms in (start[row], end[row])]
        items = [f"{field}={cells[row]}" for field, cells in values.items() if cells[row] is not None]
        return f"{' to '.join(times)}: {', '.join(items)}"

    def _from_line(self, value: bytes | None) -> bytes | None:
        """A line of a known log as a record with named fields. Anything else stays as it is."""
        if value and value[:1].isdigit() and len(value) <= MAX_RECORD_BYTES:
            line = value.decode(errors="replace").strip()
            for match in filter(None, (pattern.fullmatch(line) for pattern in _LINES)):
                return from_json(msgspec.json.encode(match.groupdict()), self.parser.format)
        return value

    def _by_layout(self, documents: Sequence[dict[Any, Any]]) -> dict[FlowLayout, NDArray[np.intp]]:
        shapes, shape_of = factorize(list(map(tuple, documents)))
        rows = defaultdict[FlowLayout, list[int]](list)
        order = np.argsort(shape_of, kind="stable")
        for shape, alike in zip(shapes, np.split(order, np.bincount(shape_of).cumsum()[:-1]), strict=False):
            if dict not in map(type, documents[alike[0]].values()):
                rows[self._layout_of(shape)] += alike.tolist()
                continue
            for row in alike.tolist():
                rows[self._layout_of(tuple(_paths(documents[row], _DEPTH)))].append(row)
        return {layout: np.sort(own) for layout, own in rows.items()}

    def _locate(self, paths: tuple[Any, ...]) -> FlowLayout:
        section, columns = self._section, [path for path in paths if isinstance(path, str)]
        found = dict(locate(columns, section, section.fields).items)
        named = {item: item for item in section.items if item not in found} | section.fields
        layout = locate(columns, section, named)
        return layout if "start" in layout.fields else locate(columns, section, named | {"start": "start"})

    def _times(
        self, documents: Documents, frame: pl.DataFrame, layout: FlowLayout, rows: NDArray[np.intp], now_ms: int
    ) -> FlowTimes:
        def read(columns: Sequence[pl.Series]) -> tuple[list[pl.Series], bool]:
            each = [read_times(cells, self._section, layout.export.day_first) for cells in columns]
            return [ms for ms, _ in each], any(dated for _, dated in each)

        start, end, *_ = times = flow_times(frame, layout, read, now_ms)
        future, unit = "its end is more than max_future ahead", "name it in fields as duration_ms or duration_us"
        no_unit = layout.endings[:1] == ["duration"] and layout.of_network and times.dated
        if no_unit:
            future += f"; if its duration is not in seconds, {unit}"
        too_long = (end - start > DAY_MS) & (no_unit and many_last_over(start, end, DAY_MS))
        zero_start = (start < EARLIEST_FLOW_MS) & (end - start > EARLIEST_FLOW_MS) & layout.of_network
        for faulty, reason, detail in (
            (start.is_null() | zero_start, Reason.INVALID, f"{layout.fields['start'][0]} is missing or is not a time"),
            (end.is_null(), Reason.INVALID, "it has neither an end nor a duration that can be read"),
            (too_long, Reason.INVALID, f"like many, it lasts days if its duration is in seconds; {unit} or duration_s"),
            (end > now_ms + self._section.max_future_ms, Reason.FUTURE, future),
        ):
            for row in rows[faulty.arg_true().to_numpy()].tolist():
                documents.reject(row, reason, detail)
        return times

    def _values(
        self, documents: Documents, frame: pl.DataFrame, layout: FlowLayout, rows: NDArray[np.intp]
    ) -> pl.DataFrame:
        section = self._section
        values, bare = item_values(frame, layout, section, pl.String()), np.ones(len(rows), np.bool_)
        for column in values:
            bare &= column.is_null().to_numpy()
        if bare.any() and "proto" in layout.fields and any(field in PORTS for _, field in layout.items):
            protocols = item_values(frame, replace(layout, items=(("proto", "proto"),)), section, pl.String())
            bare &= ~protocols["proto"].is_in(WITHOUT_PORTS).fill_null(False).to_numpy()
        for row in rows[bare].tolist():
            fields = ", ".join(section.items or (ITEMS, *FLOW_FIELDS))
            documents.reject(row, Reason.INVALID, f"it has none of the fields {fields}")
        return values


def _paths(document: dict[Any, Any], depth: int) -> Iterator[Any]:
    for key, value in document.items():
        if type(value) is dict and value and depth:
            yield from (f"{key}.{path}" for path in _paths(value, depth - 1))
        else:
            yield key


def _cells(documents: Documents, path: str, rows: NDArray[np.intp]) -> pl.Series:
    """The values at a path in some rows, as text."""
    values = documents.column(path, required=False)
    if len(rows) < len(values):
        values = [values[row] for row in rows.tolist()]
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {int}:
        with suppress(TypeError, OverflowError):
            return pl.Series(path, values, dtype=pl.Int64).cast(pl.String)
    if kinds - {str}:
        texts = list(map(_text, values))
        for place in (place for place, text in enumerate(texts) if text is None and values[place] is not None):
            documents.reject(int(rows[place]), Reason.INVALID, f"{path} is not text or a number")
        values = texts
    return pl.Series(path, values, dtype=pl.String)


def _fill(column: list[str | None], rows: NDArray[np.intp], cells: pl.Series) -> None:
    if len(rows) == len(column):
        column[:] = cells.to_list()
        return
    for row, cell in zip(rows.tolist(), cells.to_list(), strict=True):
        column[row] = cell


def _text(value: object) -> str | None:
    if isinstance(value, list) and all(isinstance(item, str | int) for item in value):
        return " ".join("_".join(str(item).split()) for item in value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else None
