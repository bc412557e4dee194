"""The records of a topic of flows as tables. Those with the same keys are read together, as a file's rows are."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.agents.jobs.documents import Documents
from lagrules.agents.jobs.parsing import MAX_RECORD_BYTES, Parser
from lagrules.agents.kafka.codecs import DECODE_ERRORS, ENCODERS, from_json
from lagrules.agents.kafka.records import factorize
from lagrules.mining.flows.exports import EXPORTS
from lagrules.mining.flows.layouts import FlowLayout, locate
from lagrules.models.flows import FlowSection
from lagrules.models.rejections import Reason, Rejection

_LINES = [re.compile(export.line) for export in EXPORTS if export.line]
_DEPTH = 3
_NO_OBJECT = str | int | float | bool | list[Any] | None

_Shape: TypeAlias = tuple["str | tuple[str, _Shape]", ...]
"""The keys of a record. One that holds an object is paired with the shape of that."""


class Table(NamedTuple):
    layout: FlowLayout
    rows: NDArray[np.intp]
    """The places of its records among all."""
    frame: pl.DataFrame


class TableReader:
    def __init__(self, section: FlowSection, parser: Parser) -> None:
        self._section, self._parser = section, parser
        self._layout_of = lru_cache(1024)(self._locate)

    def read(self, values: Sequence[bytes | None], rejections: list[Rejection]) -> list[Table]:
        """Every record is in one table, also those that are added to `rejections`."""
        if alike := self._read_alike(values, rejections):
            return [alike]
        documents = Documents(self._parser.parse(values))
        if documents.rejections and self._parser.format in ENCODERS:
            documents = Documents(self._parser.parse(list(map(self._from_line, values))))
        rejections += documents.rejections
        tables = []
        for layout, rows in self._by_layout(documents.documents).items():
            own = Documents([documents.documents[row] for row in rows.tolist()])
            columns = (_cells(path, own.column(path, required=False), rows, rejections) for path in layout.needed)
            tables.append(Table(layout, rows, pl.DataFrame(list(columns))))
        return tables

    def _read_alike(self, values: Sequence[Any], rejections: list[Rejection]) -> Table | None:
        """JSON records that all have the keys of the first, which take half the time if no dictionary is made."""
        if self._parser.format != "json" or not values:
            return None
        try:
            if max(map(len, values)) > MAX_RECORD_BYTES:
                return None
            shape = _shape(msgspec.json.decode(values[0], type=dict))
            layout, (decode, getters) = self._layout_of(shape), _struct_reader(shape)
            if not getters.keys() >= set(layout.needed):
                return None
            records = list(map(decode, values))
        except DECODE_ERRORS:
            return None
        rows = np.arange(len(records))
        columns = [_cells(path, list(map(getters[path], records)), rows, rejections) for path in layout.needed]
        return Table(layout, rows, pl.DataFrame(columns))

    def _from_line(self, value: bytes | None) -> bytes | None:
        """A line of a known log as a record with named fields. Anything else stays as it is."""
        if value and value[:1].isdigit() and len(value) <= MAX_RECORD_BYTES:
            line = value.decode(errors="replace").strip()
            for match in filter(None, (pattern.fullmatch(line) for pattern in _LINES)):
                return from_json(msgspec.json.encode(match.groupdict()), self._parser.format)
        return value

    def _by_layout(self, documents: Sequence[dict[Any, Any]]) -> dict[FlowLayout, NDArray[np.intp]]:
        keys, keys_of = factorize(list(map(tuple, documents)))
        rows = defaultdict[FlowLayout, list[int]](list)
        order = np.argsort(keys_of, kind="stable")
        for own, alike in zip(keys, np.split(order, np.bincount(keys_of).cumsum()[:-1]), strict=False):
            by_shape = defaultdict[_Shape, list[int]](list)
            if dict in map(type, documents[alike[0]].values()):
                for row in alike.tolist():
                    by_shape[_shape(documents[row])].append(row)
            for shape, some in (by_shape or {tuple(key for key in own if type(key) is str): alike.tolist()}).items():
                rows[self._layout_of(shape)] += some
        return {layout: np.sort(own) for layout, own in rows.items()}

    def _locate(self, shape: _Shape) -> FlowLayout:
        section, columns = self._section, [path for path, _ in _paths(shape)]
        layout = locate(columns, section, _as_written)
        if "start" in layout.fields:
            return layout
        # Such records are rejected for the lack of it.
        return locate(columns, section.model_copy(update={"fields": section.fields | {"start": "start"}}), _as_written)


def _as_written(path: str, option: str) -> str:
    return path


def _shape(document: dict[Any, Any], depth: int = _DEPTH) -> _Shape:
    return tuple(
        (key, _shape(value, depth - 1)) if type(value) is dict and value and depth else key
        for key, value in document.items()
        if type(key) is str
    )


def _paths(shape: _Shape) -> Iterator[tuple[str, str]]:
    """Each dotted path, with that of its attribute in a `_struct`.

    >>> list(_paths(_shape({"ts": 1, "source": {"ip": "a"}})))
    [('ts', 'f0'), ('source.ip', 'f1.f0')]
    """
    for place, key in enumerate(shape):
        if isinstance(key, str):
            yield key, f"f{place}"
        else:
            yield from ((f"{key[0]}.{path}", f"f{place}.{attribute}") for path, attribute in _paths(key[1]))


def _struct(shape: _Shape) -> type[msgspec.Struct]:
    """A type that takes only records of this shape."""
    fields: list[Any] = []
    for place, key in enumerate(shape):
        name, kind = (key, _NO_OBJECT) if isinstance(key, str) else (key[0], _struct(key[1]))
        fields.append((f"f{place}", kind, msgspec.field(name=name)))
    return msgspec.defstruct("Record", fields, forbid_unknown_fields=True, gc=False)


@lru_cache(64)
def _struct_reader(shape: _Shape) -> tuple[Callable[[bytes], Any], dict[str, Callable[[Any], Any]]]:
    """How to decode a record of this shape, and how to get each path from the result."""
    return msgspec.json.Decoder(_struct(shape)).decode, {path: attrgetter(name) for path, name in _paths(shape)}


def _cells(path: str, values: list[Any], rows: NDArray[np.intp], rejections: list[Rejection]) -> pl.Series:
    """The values as whole numbers, or else as text."""
    if type(values[0]) is str:
        with suppress(TypeError):
            return pl.Series(path, values, dtype=pl.String)
    kinds = set(map(type, values)) - {NoneType}
    if kinds == {int}:
        with suppress(TypeError, OverflowError):
            return pl.Series(path, values, dtype=pl.Int64)
    if kinds - {str}:
        texts = list(map(_text, values))
        for place in (place for place, text in enumerate(texts) if text is None and values[place] is not None):
            rejections.append(Rejection(int(rows[place]), Reason.INVALID, f"{path} is not text or a number"))
        values = texts
    return pl.Series(path, values, dtype=pl.String)


def _text(value: object) -> str | None:
    if isinstance(value, list) and all(isinstance(item, str | int) for item in value):
        return " ".join("_".join(str(item).split()) for item in value)
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else None
