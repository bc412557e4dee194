"""Which columns of a table, or keys of a record, hold which fields of a flow."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import polars as pl

from lagrules.mining.flows.exports import COMMON, EXPORTS, LAST_RESORTS, UPTIME_NAMES, Export
from lagrules.models.flows import BYTE_FIELDS, DURATION_UNITS_MS, FLOW_FIELDS, ITEMS, TIME_FIELDS, FlowOptions

_ENDINGS = ("end", *DURATION_UNITS_MS)
_UPTIME_FIELDS = ("uptime", "export_s", "export_ns")


@dataclass(frozen=True)
class FlowLayout:
    export: Export
    columns: tuple[tuple[str, tuple[str, ...]], ...]
    """Each field that is needed and was found, with its columns. A flow takes the first that has a value."""
    items: tuple[tuple[str, str], ...]
    """The name that each field's items go by, and the field."""
    conditions: tuple[tuple[str, str], ...]
    """Columns, and the pattern of the value that a flow has there."""
    uptimes: bool
    """Whether numbers in `start` and `end` may be the exporter's uptime."""
    connection: str | None
    """The column of `Export.connection`."""

    @cached_property
    def fields(self) -> dict[str, tuple[str, ...]]:
        return dict(self.columns)

    @property
    def needed(self) -> list[str]:
        columns = [column for group in self.fields.values() for column in group]
        columns += [column for column, _ in self.conditions]
        return list(dict.fromkeys([*columns, self.connection] if self.connection else columns))

    @property
    def endings(self) -> list[str]:
        """The fields that tell when a flow ended, the best first."""
        return [field for field in self.fields if field in _ENDINGS]

    @property
    def of_network(self) -> bool:
        """Whether these are flows of a network, and so last at most hours, rather than any intervals with items."""
        return any(field in FLOW_FIELDS for field in self.fields)

    def cells(self, frame: pl.DataFrame, field: str) -> pl.Series:
        first, *others = (frame[column] for column in self.fields[field])
        for other in others:
            first = first.cast(pl.String).replace("", None).fill_null(other.cast(pl.String))
        return first


def locate(columns: Sequence[str], options: FlowOptions, find: Callable[[str, str], str]) -> FlowLayout:
    """`find(name, option)` gives the column that the user means by a name that only they know."""
    named = {field: find(column, f"fields.{field}") for field, column in options.fields.items()}
    found = dict(_layout(columns, options, named).items)
    named |= {item: find(item, "items") for item in options.items if item not in found and item not in named}
    return _layout(columns, options, named)


def _layout(columns: Sequence[str], options: FlowOptions, named: Mapping[str, str]) -> FlowLayout:
    """`named` has the columns that the user gave for fields or items. An item that is not found is left out."""
    by_key = {_key(column): column for column in reversed(columns)}
    export = next((export for export in EXPORTS if _is_from(export, by_key, named)), COMMON)
    known = _known_fields(export, by_key)
    found: dict[str, tuple[str, ...]]
    found = {_with_unit(field, column, known): (column,) for field, column in named.items()}
    for field, group in known.items():
        if field in TIME_FIELDS or not set(group) & set(named.values()):
            found.setdefault(field, group)

    items = {}
    for name in options.items:
        field = name if name in found else field_called(name)
        if name in columns and name not in named and (name,) != found.get(field):
            field, found[name] = name, (name,)
        elif field in TIME_FIELDS or field not in found:
            continue
        items[name] = field
    if not options.items:
        items = {field: field for field in ([ITEMS] if ITEMS in found else FLOW_FIELDS) if field in found}

    uptimes = "start" in found and _key(found["start"][0]) in _keys(UPTIME_NAMES)
    # The user who names such a column means it as it is, unless the records tell what time the uptime stands for.
    uptimes &= ITEMS not in found and ("start" not in named or "export_s" in found)
    needed = {*TIME_FIELDS, *BYTE_FIELDS, *items.values(), "exporter", *(_UPTIME_FIELDS if uptimes else ())}
    if ITEMS not in needed:  # The protocol tells which flows have no ports, and any of these that it is a network's.
        needed.update([field for field in reversed(FLOW_FIELDS) if field in found][:1])
    conditions = tuple((by_key[_key(name)], value) for name, value in export.flows_have.items() if _key(name) in by_key)
    kept = tuple((field, group) for field, group in found.items() if field in needed)
    connection = by_key.get(_key(export.connection)) if export.connection else None
    return FlowLayout(export, kept, tuple(items.items()), conditions, uptimes, connection)


def field_called(name: str) -> str:
    """The field that goes by `name` in some export, or else `name`.

    >>> field_called("Destination Port"), field_called("flg")
    ('dst_port', 'flg')
    """
    return next((field for field, keys in _all_keys().items() if _key(name) in keys), name)


def _is_from(export: Export, by_key: Mapping[str, str], named: Mapping[str, str]) -> bool:
    """Whether the columns have its marks, and no end or duration that it would not write."""
    marks = next((marks for marks in map(_keys, export.marks) if all(key in by_key for key in marks)), None)
    if marks is None:
        return False
    own = {*marks, *_keys(" ".join(export.names.values()))}
    endings = {key for field in _ENDINGS for key in _keys(COMMON.names[field]) if key in by_key}
    return endings | {_key(named[field]) for field in _ENDINGS if field in named} <= own


def _known_fields(export: Export, by_key: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """The columns that have a known name: under the export's own names, and then under the likeliest of all."""
    own = {field: _present(_keys(names), by_key) for field, names in export.names.items() if export is not COMMON}
    taken = {column for group in own.values() for column in group}
    known = {}
    for field, keys in _all_keys().items():
        matches = [column for column in _present(keys, by_key) if column not in taken]
        # An address may have a column for IPv4 and one for IPv6.
        versioned = tuple(column for column in matches if "4" in column or "6" in column)
        likeliest = versioned if field.endswith("_ip") and versioned[:1] == tuple(matches[:1]) else tuple(matches[:1])
        if group := own.get(field) or likeliest:
            known[field] = group
    return known


def _with_unit(field: str, column: str, known: Mapping[str, tuple[str, ...]]) -> str:
    """A column that the user calls `duration` keeps the unit that its name or its export gives it."""
    units = (other for other in DURATION_UNITS_MS if column in known.get(other, ()))
    return next(units, field) if field == "duration" else field


def _present(keys: Sequence[str], by_key: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(by_key[key] for key in dict.fromkeys(keys) if key in by_key)


@cache
def _all_keys() -> dict[str, list[str]]:
    """The names that mean a field whatever the export. Of two meanings, a name keeps the first."""
    keys: dict[str, list[str]] = {}
    seen = set(_keys(LAST_RESORTS))
    for export in EXPORTS:
        for field, names in export.names.items():
            if field != "exporter" or not export.marks:
                keys.setdefault(field, []).extend(key for key in _keys(names) if key not in seen)
                seen.update(_keys(names))
    keys["start"] += _keys(LAST_RESORTS)
    return keys


@cache
def _keys(names: str) -> tuple[str, ...]:
    return tuple(map(_key, names.split()))


def _key(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))
