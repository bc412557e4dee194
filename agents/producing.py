"""Readings to the producers' topics, laid out as the configuration expects them."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from lagrules.agents.clients import Cluster, Sender
from lagrules.agents.codec import ENCODERS
from lagrules.agents.topics import ensure_sources
from lagrules.models.config import Config
from lagrules.models.groups import Group
from lagrules.models.readings import Readings

_BLOCK = 100_000


class ReadingProducer:
    """Leaving the `with` block waits until the brokers have everything."""

    def __init__(self, config: Config) -> None:
        self._config = config
        ensure_sources(Cluster(config.kafka), {t for group in config.groups.values() for t in group.sensors_by_topic})
        self._sender = Sender(config.kafka)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *rest: object) -> None:
        if error is None:
            self.flush()

    def send(self, group_name: str, readings: Readings) -> None:
        """Produce `readings` in their order, keyed by sensor."""
        group = self._config.groups[group_name]
        encode, send = ENCODERS[self._config.kafka.format], self._sender.send
        routes = [(group.topic_of(sensor), sensor.encode()) for sensor in readings.sensors]
        for start in range(0, len(readings), _BLOCK):
            block = readings[start : start + _BLOCK]
            for sensor, document in zip(block.sensor.tolist(), _documents(block, group), strict=True):
                topic, key = routes[sensor]
                send(topic, key, encode(document))

    def flush(self) -> None:
        self._sender.flush()


def _documents(readings: Readings, group: Group) -> Iterator[Mapping[str, Any]]:
    columns: dict[str, list[Any]] = {"time": _times(readings)}
    if "sensor" in group.fields:
        columns["sensor"] = [readings.sensors[index] for index in readings.sensor.tolist()]
    for name, column in zip(readings.measures or ["state"], readings.values.T, strict=True):
        values = np.where(np.isnan(column), np.array(None), column).tolist()
        columns[name] = values if readings.measures else [v if v is None else readings.states[int(v)] for v in values]
    paths = [group.fields.get(name, name) for name in columns]
    documents = (dict(zip(paths, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return map(_nested, documents) if any("." in path for path in paths) else documents


def _times(readings: Readings) -> list[str]:
    """RFC 3339, which ingest takes whatever `time_format` says, and which no change of the clocks makes ambiguous."""
    distinct, place = np.unique(readings.time_ms, return_inverse=True)
    unit: Any = "ms" if (distinct % 1000).any() else "s"
    texts = np.datetime_as_string(distinct.astype("datetime64[ms]"), unit, "UTC").tolist()
    return [texts[index] for index in place.tolist()]


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for path, value in flat.items():
        *folders, key = path.split(".")
        inner = document
        for folder in folders:
            inner = inner.setdefault(folder, {})
        inner[key] = value
    return document
