"""Readings to the producers' topics, laid out as the configuration expects them."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Self

import polars as pl

from lagrules.agents.kafka.clients import Sender
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.kafka.codecs import ENCODERS, encode, from_json
from lagrules.agents.kafka.topics import ensure_sources
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError
from lagrules.models.groups import WHOLE_RECORD, Group
from lagrules.models.readings import Readings

ROUTE = ("@topic", "@key", "@time_ms")
"""The columns of a frame of records that are not fields. The others are named by their dotted paths."""
_BLOCK = 50_000


class ReadingProducer:
    """Leaving the `with` block waits until the brokers have everything."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._writers = {topic: _writer(config, name) for name, job in config.jobs.items() for topic in job.topics}
        ensure_sources(Cluster(config.kafka), config.source_topics)
        self._sender = Sender(config.kafka)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *rest: object) -> None:
        if error is None:
            self.flush()

    def send(self, group_name: str, readings: Readings) -> None:
        """Produce `readings` in their order, keyed by sensor."""
        self.send_records(_records(self._config.group(group_name), readings))

    def send_records(
        self, records: pl.DataFrame, speed: float | None = None, advance: Callable[[int], object] = lambda count: None
    ) -> None:
        """Produce a frame with the `ROUTE` columns, in its order: at once, or at `speed` times real time."""
        send, writers = self._sender.send, self._writers
        fields = _nested([name for name in records.columns if name not in ROUTE])
        for block in _paced(records, speed) if speed else records.iter_slices(_BLOCK):
            lines = block.select(fields).write_ndjson().encode().splitlines()
            for topic, key, line in zip(block["@topic"].to_list(), block["@key"].to_list(), lines, strict=True):
                send(topic, key, writers[topic](line))
            advance(len(block))

    def flush(self) -> None:
        self._sender.flush()


def records_of(config: Config, readings: Mapping[str, Readings]) -> pl.DataFrame:
    """The records for several groups, in order of time. Groups that share a sensor's topic share its records."""
    records = pl.concat([_records(config.group(name), own) for name, own in readings.items()], how="diagonal")
    if len(readings) > 1:
        records = records.group_by(ROUTE, maintain_order=True).agg(pl.all().drop_nulls().first())
    return records.sort("@time_ms", maintain_order=True)


def _writer(config: Config, job: str) -> Callable[[bytes], bytes]:
    """From a reading in JSON to a record as the job's producers write them."""
    format, path = config.format_of(job), config.groups[job].records if job in config.groups else None
    keys = path.split(".") if path and path != WHOLE_RECORD else []
    before = b"".join(b"{%b:" % encode(key, "json") for key in keys) + b"[" * bool(path)
    after = b"]" * bool(path) + b"}" * len(keys)

    def write(line: bytes) -> bytes:
        if format not in ENCODERS:
            raise ConfigError(
                f"{job} reads {format}, which only its producers write; give it files with `lagrules seed`"
            )
        return from_json(before + line + after, format)

    return write


def _records(group: Group, readings: Readings) -> pl.DataFrame:
    sensors = pl.Series(readings.sensors).gather(readings.sensor)
    times = pl.Series(readings.time_ms)
    # Ingest takes RFC 3339 whatever `time_format` says, and no change of the clocks makes it ambiguous.
    fields = {"time": times.cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")}
    if "sensor" in group.fields:
        fields["sensor"] = sensors
    if "lane" in group.fields:
        fields["lane"] = pl.Series([None], dtype=pl.String).new_from_index(0, len(readings))
    for name, column in zip(readings.measures or ["state"], readings.values.T, strict=True):
        values = pl.Series(column, nan_to_null=True)
        fields[name] = values if readings.measures else pl.Series(readings.states).gather(values.cast(pl.UInt32))
    topics = pl.Series([group.topic_of(sensor) for sensor in readings.sensors]).gather(readings.sensor)
    route = dict(zip(ROUTE, (topics, sensors, times), strict=True))
    return pl.DataFrame(route | {group.fields.get(name, name): column for name, column in fields.items()})


def _nested(paths: Iterable[str], start: int = 0) -> list[pl.Expr]:
    """Columns such as `data.speed` as fields of structs. `start` is how much of each path is already taken."""
    by_key: dict[str, list[str]] = {}
    for path in paths:
        by_key.setdefault(path[start:].partition(".")[0], []).append(path)
    return [
        (
            pl.selectors.by_name(own[0]) if own[0][start:] == key else pl.struct(_nested(own, start + len(key) + 1))
        ).alias(key)
        for key, own in by_key.items()
    ]


def _paced(records: pl.DataFrame, speed: float) -> Iterator[pl.DataFrame]:
    began, row = time.monotonic(), 0
    for time_ms, run in groupby(records["@time_ms"]):
        time.sleep(max(began + (time_ms - records["@time_ms"][0]) / 1000 / speed - time.monotonic(), 0))
        count = sum(1 for _ in run)
        yield records.slice(row, count)
        row += count
