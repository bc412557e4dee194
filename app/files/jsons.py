"""JSON Lines and JSON arrays as frames."""

import json
from collections.abc import Iterable, Iterator

import polars as pl

from lagrules.models.errors import InputError


def from_json_lines(name: str, blocks: Iterable[bytes]) -> Iterator[pl.DataFrame]:
    lines_before = 0
    for block in blocks:
        try:
            if block.strip():
                yield pl.read_ndjson(block, infer_schema_length=None)
        except pl.exceptions.PolarsError:
            lines = [(number, line) for number, line in enumerate(block.split(b"\n"), lines_before + 1) if line.strip()]
            strict = b"\n".join(_strict_json(line, dict, f"{name}, line {number}") for number, line in lines)
            yield pl.read_ndjson(strict, infer_schema_length=None)
        lines_before += block.count(b"\n")


def from_json_array(name: str, content: bytes) -> pl.DataFrame:
    try:
        return pl.read_json(content, infer_schema_length=None)
    except pl.exceptions.PolarsError:
        return pl.read_json(_strict_json(content, list, name), infer_schema_length=None)


def _strict_json(text: bytes, kind: type, where: str) -> bytes:
    """`text` with null for the NaN and Infinity that Python writes. Polars refuses those, and never says where."""
    expected = f"{where}: expected {'one JSON object a line' if kind is dict else 'a JSON array'}"
    try:
        value = json.loads(text.decode(), parse_constant=lambda _: None)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{expected}: {error}".replace("line 1 column", "column")) from None
    if not isinstance(value, kind):
        raise InputError(expected)
    return json.dumps(value).encode()
