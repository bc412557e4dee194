"""Which records are a group's, and what they say."""

from collections.abc import Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lagrules.agents.documents import Documents
from lagrules.agents.fetches import Fetched, Record
from lagrules.agents.job import Records
from lagrules.mining.alignment import align
from lagrules.models.config import Config
from lagrules.models.packing import pack
from lagrules.models.readings import Readings
from lagrules.models.rejections import Reason, Rejection

MAX_STATE_CHARACTERS = 200


class GroupDecoder:
    def __init__(self, name: str, config: Config) -> None:
        self._group = group = config.groups[name]
        self._format = config.kafka.format
        self._index = {sensor: index for index, sensor in enumerate(group.sensors)}
        self._sensors_by_topic = group.sensors_by_topic
        self._own = {
            group.topic_of(sensor): self._index[sensor] for sensor in group.sensors if not group.shares_topic(sensor)
        }
        # A record on a shared topic that names no sensor is rejected once, by the first group on that topic.
        self._first_on = {topic for topic in self._sensors_by_topic if config.first_group_on[topic] == name}
        self.topics: Sequence[str] = tuple(self._sensors_by_topic)
        self.layout = blake2b(pack((group.sensors, group.measures)), digest_size=8).hexdigest()
        self.regime = f"{self.layout} {group.readings_per_tick} {group.grace_ms} {group.idle_timeout_ms} {group.window}"
        self.weight = len(group.sensors)
        self.start: str = group.start
        self.idle_timeout_ms = group.idle_timeout_ms

    def select(self, fetched: Fetched) -> Sequence[int]:
        if fetched.topic in self._own:
            return range(len(fetched.records))
        rows = fetched.rows_by(self._group.fields.get("sensor"), self._sensors_of)
        wanted = [*self._sensors_by_topic[fetched.topic], *([None] if fetched.topic in self._first_on else [])]
        return sorted(chain.from_iterable(rows.get(sensor, ()) for sensor in wanted))

    def decode(self, records: Records, now_ms: int) -> tuple[Any, list[Rejection]]:
        group, fields = self._group, self._group.fields
        documents = Documents(records.values, self._format)
        sensor = self._sensor_column(records, documents)
        time_ms = documents.times(fields.get("time", "time"), group, now_ms + group.max_future.ms)
        states: tuple[str, ...] = ()
        if group.measures:
            values = np.column_stack([documents.numbers(fields.get(m, m), group.missing) for m in group.measures])
        else:
            states, values = self._state_column(documents)
        if "quality" in fields or group.min_quality is not None:
            quality = documents.numbers(fields.get("quality", "quality"), required=False)
            values[quality <= 0 if group.min_quality is None else quality < group.min_quality] = np.nan
        return payload_of(
            Readings(group.sensors, group.measures, states, sensor, time_ms, values)
        ), documents.rejections

    def describe(self, payload: Any, row: int) -> str:
        reading = Readings(self._group.sensors, self._group.measures, *payload)[row : row + 1]
        sensor, time = reading.sensors[reading.sensor[0]], np.datetime64(int(reading.time_ms[0]), "ms")
        numbers = "".join(
            f"{measure} {value:g}, " for measure, value in zip(reading.measures, reading.values[0], strict=False)
        )
        state = next((event[sensor] for event in align(reading, self._group).rows()), "no reading")
        return f"{sensor} at {np.datetime_as_string(time, 's', 'UTC')}: {numbers}{state}"

    def _sensors_of(self, records: Sequence[Record]) -> Sequence[str | None]:
        if path := self._group.fields.get("sensor"):
            return Documents([record.value for record in records], self._format).texts(path)
        return [_text(record.key) for record in records]

    def _sensor_column(self, records: Records, documents: Documents) -> NDArray[np.int32]:
        indices = list(map(self._own.get, records.topics))
        if None in indices:
            path = self._group.fields.get("sensor")
            names = documents.texts(path) if path else map(_text, records.keys)
            indices = [
                self._index.get(name or "", -1) if own is None else own
                for own, name in zip(indices, names, strict=True)
            ]
        sensor = np.array(indices, np.int32)
        for row in np.flatnonzero(sensor < 0).tolist():
            documents.reject(row, Reason.INVALID, "it names no sensor: set the record's key, or fields.sensor")
        return sensor

    def _state_column(self, documents: Documents) -> tuple[tuple[str, ...], NDArray[np.float64]]:
        path = self._group.fields.get("state", "state")
        given = documents.texts(path)
        name_of = {state: name for name, states in self._group.names.items() for state in states}
        missing = {"", *(marker if isinstance(marker, str) else f"{marker:g}" for marker in self._group.missing)}
        states: dict[str, int] = {}
        code_of: dict[str | None, int] = {}
        for text in dict.fromkeys(given):
            if text is not None and (state := text.strip()) not in missing:
                short = len(state) <= MAX_STATE_CHARACTERS
                code_of[text] = states.setdefault(name_of.get(state, state), len(states)) if short else -1
        codes = np.array(list(map(code_of.get, given)), np.float64)
        for row in np.flatnonzero(codes < 0).tolist():
            documents.reject(row, Reason.INVALID, f"{path} is longer than {MAX_STATE_CHARACTERS} characters")
        return tuple(states), codes[:, None]


def payload_of(readings: Readings) -> tuple[Any, ...]:
    """What `Readings` holds beyond the sensors and measures, which the batch's layout settles."""
    return readings.states, readings.sensor, readings.time_ms, readings.values


def _text(key: bytes | None) -> str | None:
    return key.decode(errors="replace") if key else None
