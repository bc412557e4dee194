"""The settings that fit a topic. Its newest records become a table, which is then read as a file is."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lagrules.admin.shapes import column_names, fields_of, list_of_readings
from lagrules.agents.clock import now_ms
from lagrules.agents.jobs.documents import Documents
from lagrules.agents.jobs.entries import Splitter
from lagrules.agents.jobs.kinds import decoders_of
from lagrules.agents.jobs.parsing import Fault, Parser, schema_id
from lagrules.agents.kafka.cluster import Cluster, partitions_of
from lagrules.agents.kafka.records import Records
from lagrules.agents.registry.client import Registry
from lagrules.files.columns import plan_of, with_readings
from lagrules.files.loading import Loaded, load_table
from lagrules.files.request import Request
from lagrules.files.series import QUALITY, Plan
from lagrules.files.tables import Table
from lagrules.models.config import Config, Connections
from lagrules.models.errors import InputError
from lagrules.models.wording import counted, listed

_FIRST_RECORDS = 200
_READINGS = 300_000
"""Enough for cuts to have seen a day or more of a corridor."""
_READINGS_A_SENSOR = 10
"""Enough to tell how often the sensors of a large network report."""
_MOST_READINGS = 4_000_000
_SENDER = "record key"
_OPTIONAL = ("sensor", "lane", "quality")
"""Fields that a worker looks for only if they are named."""


class Feed(NamedTuple):
    loaded: Loaded
    source: dict[str, Any]
    """The group's keys that say where its readings are."""
    sample: Records

    def check(self, config: Config) -> None:
        """Refuse a draft by which a worker would not read the sample. It guesses less than the file reader does."""
        shares = [(each, each.select(each.topics[0], self.sample)) for each in decoders_of(config).values()]
        decoder, own = max(shares, key=lambda share: len(share[1]))
        topic = decoder.topics[0]
        _, rejections = decoder.decode(own, [(topic, len(own))], now_ms())
        if 2 * len(rejections) > len(own):
            detail = rejections[-1].detail
            advice = "; give --time-format" if "is not a time" in detail else ""
            raise InputError(f"a worker would reject most records of {self.source['topic']}: {detail}{advice}")


def probe(servers: Connections, topic: str, records: str | None, options: Mapping[str, Any]) -> Feed:
    """`topic` may have `{sensor}` in it. `records` is found out unless given, and "" says that there is no list."""
    cluster = Cluster(servers.kafka)
    registry = Registry(servers.schema_registry) if servers.schema_registry else None
    sensor_of = _topics(cluster, topic)
    first = _newest(cluster, sensor_of, _FIRST_RECORDS)
    if not any(first.values):
        raise InputError(f"{topic} has no records to go by; start its producers, or give init a file of readings")
    format = _format(topic, first.values, registry)
    parsed = Parser(format, registry, (), batched=True).parse(first.values)
    if not (sound := [record for record in parsed if isinstance(record, dict | list)]):
        faults = Counter(each.detail if isinstance(each, Fault) else "it has no named fields" for each in parsed)
        raise InputError(f"no record of {topic} can be read: {faults.most_common(1)[0][0]}")
    path = list_of_readings(sound) if records is None else records or None
    paths = fields_of(sound, path)
    parser = Parser(format, registry, (), batched=bool(path))
    split = Splitter(parser, path, paths, paths).split if path else lambda whole: whole
    columns, name = column_names(paths), f"topic {topic}"
    # An option may name a field by its path.
    options = {key: _as_column(key, value, columns) for key, value in options.items()}
    wanted, readings_a_record = _READINGS, max(len(split(first)), 1) / len(first)
    while True:
        sample = _newest(cluster, sensor_of, int(wanted / readings_a_record))
        rows = split(sample)
        documents = Documents(rows.documents or parser.parse(rows.values))
        frame = pl.DataFrame([_cells(key, documents.column(each, required=False)) for key, each in columns.items()])
        senders = pl.Series(_SENDER, list(map(_as_name, rows.keys)), pl.String)
        table, plan = _planned(Table(name, frame), senders, "{sensor}" in topic, options)
        needed = min(_READINGS_A_SENSOR * table.frame[plan.sensor[0]].n_unique(), _MOST_READINGS)
        if needed <= wanted or 2 * len(rows) < wanted:
            break
        wanted = needed
    fields = {key: columns[column] for key, column in _roles(plan) if column != _SENDER}
    loaded = load_table(table, **{**options, "sensor_column": plan.sensor})
    source: dict[str, Any] = {"topic": topic, "format": format != servers.kafka.format and format, "records": path}
    source["fields"] = {key: each for key, each in fields.items() if key != each or key in _OPTIONAL}
    notes = [f"Sampled the newest {counted(len(sample), 'record')} of {name}, in {format}", *loaded.notes]
    return Feed(replace(loaded, notes=notes), {key: value for key, value in source.items() if value}, first)


def _topics(cluster: Cluster, topic: str) -> dict[str, bytes | None]:
    """Those that `topic` names, each with its sensor if the name has one."""
    pattern, names = re.escape(topic).replace(re.escape("{sensor}"), "(.+)"), sorted(cluster.names())
    matches = [match for name in names if (match := re.fullmatch(pattern, name))]
    if not matches:
        others = listed([name for name in names if not name.startswith("_")]) or "none"
        raise InputError(f"there is no topic {topic} that we may see; there are {others}")
    return {match[0]: match[1].encode() if match.groups() else None for match in matches}


def _newest(cluster: Cluster, sensor_of: Mapping[str, bytes | None], count: int) -> Records:
    """About `count` records. That of a sensor's own topic has the sensor as its key."""
    partitions = list(partitions_of(cluster.topics(sensor_of)))
    starts, ends = cluster.starts(partitions), cluster.ends(partitions)
    # The same share of every partition covers the same time, however unevenly they are filled.
    share = min(count / max(sum(ends[each] - starts[each] for each in partitions), 1), 1)
    offsets = {each: ends[each] - int(np.ceil(share * (ends[each] - starts[each]))) for each in partitions}
    # The last offset may be a transaction's marker.
    messages = cluster.read({each: max(offset - 1, starts[each]) for each, offset in offsets.items()})
    return Records.of([(0, sensor_of[str(m.topic())] or m.key(), m.value()) for m in messages if m.value()])


def _format(topic: str, values: Sequence[bytes | None], registry: Registry | None) -> str:
    def format_of(value: bytes) -> str:
        if (id := schema_id(value)) is None:
            return "json" if value[0] < 0x80 else "msgpack"
        schema = registry.schema(id) if registry else None
        return schema.format if schema else "avro" if registry else "framed"

    ((format, _),) = Counter(map(format_of, filter(None, values))).most_common(1)
    if format == "framed":
        raise InputError(f"the records of {topic} are framed for a schema registry; give --schema-registry URL")
    return format


def _as_column(option: str, value: Any, columns: Mapping[str, str]) -> Any:
    if not option.endswith("_column") and option != "measure":
        return value
    if isinstance(value, list):
        return [_as_column(option, each, columns) for each in value]
    measure, mark, field = value.rpartition("=")
    return measure + mark + next((column for column, path in columns.items() if path == field), field)


def _as_name(key: bytes | None) -> str | None:
    text = (key or b"").decode(errors="replace")
    return text if text and text.isprintable() and "\ufffd" not in text else None


def _cells(name: str, values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int} or kinds <= {int, float, Decimal}:
        return pl.Series(name, values, pl.Int64 if kinds <= {int} else pl.Float64, strict=False)
    return pl.Series(name, values if kinds == {str} else list(map(_text, values)), pl.String)


def _text(value: object) -> str | None:
    if isinstance(value, date):
        return value.isoformat()
    return str(value).lower() if isinstance(value, bool) else None if value is None else str(value)


def _planned(table: Table, senders: pl.Series, by_topic: bool, options: Mapping[str, Any]) -> tuple[Table, Plan]:
    """A field names the sensor if there is a single one that does, and else the key."""

    def planned(table: Table, **given: Any) -> Plan:
        request = replace(Request.of({**options, **given}, None), one_table=True)
        return with_readings([plan_of(table, request)], request.options, [])[0]

    if not by_topic:
        try:
            if len((plan := planned(table)).sensor) == 1:
                return table, plan
        except InputError:
            if not senders.count() or options.get("sensor_column"):
                raise
    if not senders.count():
        fields = listed(table.frame.columns, 15)
        raise InputError(f"{table.name}: no key names the sensor; say with --sensor-column which one does of {fields}")
    table = replace(table, frame=table.frame.with_columns(senders))
    return table, planned(table, sensor_column=_SENDER)


def _roles(plan: Plan) -> Iterator[tuple[str, str]]:
    if len(plan.time) != 1:
        found = f"it is spread over {listed(plan.time)}" if plan.time else "name it with --time-column"
        raise InputError(f"{plan.table.name}: a worker needs the time in one field; {found}")
    yield from (("time", plan.time[0]), ("sensor", plan.sensor[0]))
    yield from (("lane", column) for column in plan.lane[:1])
    for series in plan.series:
        yield "quality" if series.measure == QUALITY else series.measure, series.column
