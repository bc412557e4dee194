"""Producers' records as columns. Sound records take the fast path together, and a bad one spoils only its own row."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from functools import cache
from itertools import repeat, starmap
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.agents.jobs.parsing import Fault
from lagrules.agents.kafka.records import factorize
from lagrules.mining.align.times import clocks_go_back, epoch_ms, from_epoch
from lagrules.models.measures import is_count
from lagrules.models.readings import EARLIEST_MS, LATEST_MS
from lagrules.models.rejections import Reason, Rejection
from lagrules.models.settings import Settings, TimeOptions
from lagrules.models.states import finite_number

ABSENT = object()
_MOST_REMEMBERED = 20_000
_LONGEST_REMEMBERED = 64
_LEAST_BACKLOG = 1000


class Documents:
    """Decoded records. Reading a column rejects the rows where it is unusable; the first reason for a row stands."""

    def __init__(self, parsed: list[Any]) -> None:
        self._rejections: dict[int, Rejection] = {}
        sound = set(map(type, parsed)) <= {dict}
        self.documents: list[Any] = parsed if sound else list(starmap(self._object, enumerate(parsed)))

    @property
    def rejections(self) -> list[Rejection]:
        return list(self._rejections.values())

    def reject(self, row: int, reason: Reason, detail: str) -> None:
        self._rejections.setdefault(row, Rejection(row, reason, detail))

    def column(self, path: str, *, required: bool = True) -> list[Any]:
        """The values at a dotted path such as `data.speed`, with None where there is none."""
        if "." not in path and not required:
            return list(map(dict.get, self.documents, repeat(path)))
        try:
            values = self.documents
            for key in path.split("."):
                values = list(map(itemgetter(key), values))
            return values
        except (KeyError, TypeError):
            values = [follow(document, path) for document in self.documents]
        for row in [row for row, value in enumerate(values) if value is ABSENT]:
            values[row] = None
            if required:
                self.reject(row, Reason.INVALID, f"it has no field {path}")
        return values

    def numbers(self, path: str, options: Settings | None = None, *, required: bool = True) -> NDArray[np.float64]:
        """NaN stands for null and for what `options` declare `missing`. A NaN that was sent is a fault."""
        values = self.column(path, required=required)
        numbers, missing = _plain_numbers(values), options.missing if options else ()
        if numbers is None:
            numbers = np.array(
                [self._number(row, value, path, missing) for row, value in enumerate(values)], np.float64
            )
        numbers = _as_meant(numbers)
        if options and options.missing_numbers:
            numbers[np.isin(numbers, list(options.missing_numbers))] = np.nan
        return numbers

    def count_no_vehicle(self, path: str, rows: NDArray[np.intp]) -> NDArray[np.bool_]:
        """For each of `rows`, whether a count of vehicles beside the field at `path` is 0."""
        parent, _, own = path.rpartition(".")
        documents = (self.documents[row] for row in rows.tolist())
        return np.array([_counts_none(follow(each, parent) if parent else each, own) for each in documents], np.bool_)

    def texts(self, path: str, *, required: bool = True) -> list[str | None]:
        """Text, with whole numbers and booleans as they are written, and None for null."""
        values = self.column(path, required=required)
        if (kinds := set(map(type, values))) <= {str}:
            return values
        if kinds == {int}:
            return list(map(str, values))
        for row, value in enumerate(values):
            if not isinstance(value, str | int | None):
                self.reject(row, Reason.INVALID, f"{path} is not text: {_shown(value)}")
        return [
            value if type(value) is str else str(value).lower() if isinstance(value, int) else None for value in values
        ]

    def times(self, path: str, options: TimeOptions, latest_ms: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Milliseconds since the epoch, with a repeated local hour taken as its first pass, and as its second.

        A time after `latest_ms` is rejected as from the future.
        """
        values = self.column(path)
        if not options.time_format and (numbers := _plain_numbers(values)) is not None:
            times = later = from_epoch(numbers)
        else:
            texts = values if set(map(type, values)) == {str} else list(map(_time_text, values))
            times = later = read_times(texts, options.timezone, options.time_format)
            if clocks_go_back(times, options.timezone):
                later = read_times(texts, options.timezone, options.time_format, later=True)
        for row in np.flatnonzero(~((times >= EARLIEST_MS) & (times <= latest_ms))).tolist():
            if latest_ms < times[row] < LATEST_MS:
                self.reject(row, Reason.FUTURE, f"{path} {_shown(values[row])} is more than max_future ahead")
            else:
                like = options.time_format or "RFC 3339 or a number since the epoch"
                self.reject(row, Reason.INVALID, f"{path} {_shown(values[row])} is not a time in {like}")
            times[row] = later[row] = 0
        return times.astype(np.int64), later.astype(np.int64)

    def _object(self, row: int, document: object) -> dict[Any, Any]:
        if isinstance(document, dict):
            return document
        if isinstance(document, Fault):
            self.reject(row, *document)
        else:
            advice = '; if it is a list of readings, set records = "."' * isinstance(document, list)
            self.reject(row, Reason.INVALID, f"it is not an object with named fields{advice}")
        return {}

    def _number(self, row: int, value: object, path: str, missing: Sequence[float | str]) -> float | None:
        if value is None or (isinstance(value, str) and (not value.strip() or value.strip() in missing)):
            return None
        value = float(value) if isinstance(value, Decimal) else value
        number = finite_number(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else None
        if number is None:
            self.reject(row, Reason.INVALID, f"{path} is not a finite number: {_shown(value)}")
        return number


def read_times(
    texts: Sequence[str | None], timezone: str, time_format: str | None, later: bool = False
) -> NDArray[np.float64]:
    """What `epoch_ms` gives, with NaN for null. Sensors mostly report at the same moments, so each is read once."""

    def read(some: Sequence[str | None]) -> NDArray[np.float64]:
        times = epoch_ms(pl.Series(some, dtype=pl.String), timezone, time_format, later)
        return times.to_numpy().astype(np.float64)

    # In the backlog of one sensor no time comes twice, and remembering them costs more than reading them.
    if len(texts) >= _LEAST_BACKLOG and len(set(texts[:_LEAST_BACKLOG])) > 0.9 * _LEAST_BACKLOG:
        return read(texts)
    distinct, places = factorize(texts)
    known = _known(timezone, time_format, later)
    times = np.array(list(map(known.get, distinct)), np.float64)
    if unread := np.flatnonzero(np.isnan(times)).tolist():
        new = [distinct[place] for place in unread]
        times[unread] = read(new)
        if len(known) > _MOST_REMEMBERED:
            known.clear()
        pairs = zip(new, times[unread].tolist(), strict=True)
        known.update((text, ms) for text, ms in pairs if text and len(text) <= _LONGEST_REMEMBERED)
    return times[places]


@cache
def _known(timezone: str, time_format: str | None, later: bool) -> dict[str | None, float]:
    return {}


def follow(document: Any, path: str) -> Any:
    """The value at a dotted path, or `ABSENT`."""
    if isinstance(document, dict) and path in document:
        return document[path]
    key, _, rest = path.partition(".")
    if isinstance(document, list) and key.isdecimal() and int(key) < len(document):
        return follow(document[int(key)], rest) if rest else document[int(key)]
    return follow(document[key], rest) if rest and isinstance(document, dict) and key in document else ABSENT


def _counts_none(fields: object, speed: str) -> bool:
    pairs = fields.items() if isinstance(fields, dict) else ()
    return any(
        value in (0, "0", "0.0") and type(name) is str and name != speed and is_count(name) for name, value in pairs
    )


def _plain_numbers(values: Sequence[Any]) -> NDArray[np.float64] | None:
    """The values, with NaN for None, if all the others are finite numbers."""
    if not {float, int, NoneType}.issuperset(map(type, values)):
        return None
    try:
        numbers = np.array(values, np.float64)
    except OverflowError:
        return None
    return numbers if all(values[row] is None for row in np.flatnonzero(~np.isfinite(numbers)).tolist()) else None


def _as_meant(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Undo the rounding of 32-bit floats, by which 0.7 would fall below a cut of 0.7.

    >>> _as_meant(np.array([np.float32(0.7), 0.5, 1 / 3, 16_777_218], np.float64)).tolist()
    [0.7, 0.5, 0.3333333333333333, 16777218.0]
    """
    with np.errstate(over="ignore"):
        rows = np.flatnonzero((numbers.astype(np.float32) == numbers) & (np.round(numbers, 3) != numbers))
    if len(rows):
        numbers[rows] = pl.Series(numbers[rows], dtype=pl.Float32).cast(pl.String).cast(pl.Float64).to_numpy()
    return numbers


def _time_text(value: object) -> str | None:
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if type(value) in (str, int, float) else None


def _shown(value: object) -> str:
    return f"(a {type(value).__name__})" if isinstance(value, dict | list) else repr(value)[:60]
