"""Which records are a group's, and what they say."""

from collections.abc import Hashable, Sequence
from hashlib import blake2b
from itertools import repeat
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from lagrules.agents.jobs.documents import Documents
from lagrules.agents.jobs.entries import Splitter
from lagrules.agents.jobs.job import PLAUSIBLE_MS, TopicRuns
from lagrules.agents.jobs.parsing import Parser
from lagrules.agents.kafka.records import Records, factorize
from lagrules.mining.align.alignment import align
from lagrules.mining.align.measures import never_negative
from lagrules.models.config import Config
from lagrules.models.groups import Group
from lagrules.models.packing import pack
from lagrules.models.readings import WHOLE_STATION, Readings
from lagrules.models.rejections import Reason, Rejection
from lagrules.models.spans import DAY_MS

MAX_STATE_CHARACTERS = 200


class Payload(NamedTuple):
    """What `Readings` holds beyond the sensors and measures, which the batch's layout settles."""

    states: tuple[str, ...]
    sensor: NDArray[np.int32]
    time_ms: NDArray[np.int64]
    values: NDArray[np.float64]
    later_ms: NDArray[np.int64] | None = None
    """The times again, with those of a repeated local hour in its second pass. It is sent only if there are some."""
    lane: NDArray[np.uint32] | None = None

    def readings(self, group: Group) -> Readings:
        return Readings(group.sensors, group.measures, self.states, self.sensor, self.time_ms, self.values, self.lane)


class GroupDecoder:
    def __init__(self, name: str, config: Config, parser: Parser, splitter: Splitter | None) -> None:
        self._group = group = config.groups[name]
        self.parser, self._splitter = parser, splitter
        self._path = group.fields.get("sensor")
        own = [(index, sensor) for index, sensor in enumerate(group.sensors) if not group.shares_topic(sensor)]
        self._by_topic = {group.topic_of(sensor): index for index, sensor in own}
        self._by_name = {self._as_sent(sensor): index for index, sensor in enumerate(group.sensors)}
        # A record on a shared topic that names no sensor is rejected once, by the first group on that topic.
        nameless = [None, self._as_sent("")]
        self._names_on = {
            topic: [*map(self._as_sent, sensors), *(nameless if config.first_group_on[topic] == name else [])]
            for topic, sensors in group.sensors_by_topic.items()
        }
        self._never_negative = np.array(list(map(never_negative, group.measures)))
        self.topics: Sequence[str] = group.topics
        self.layout = layout_of(group)
        self.sensors: Sequence[str] = group.sensors
        self.weight = len(group.sensors)
        self.start: str = group.start
        self.idle_timeout_ms = group.idle_timeout_ms

    def select(self, topic: str, records: Records) -> Records:
        if self._splitter:
            records = records.split(self._splitter.split)
        if topic in self._by_topic:
            return records.take_all()
        return records.take(self._names_on[topic], self._path, self._names_of)

    def decode(self, records: Records, topics: TopicRuns, now_ms: int) -> tuple[Any, list[Rejection]]:
        group, fields = self._group, self._group.fields
        documents = Documents(records.documents or self.parser.parse(records.values))
        sensor = self._sensor_column(records, topics, documents)
        time_ms, later_ms = documents.times(fields.get("time", "time"), group, now_ms + group.max_future.ms)
        states: tuple[str, ...] = ()
        if group.measures:
            values = np.column_stack([documents.numbers(fields.get(m, m), group) for m in group.measures])
            values[(values < 0) & self._never_negative] = np.nan
        else:
            states, values = self._state_column(documents)
        if "quality" in fields or group.min_quality is not None:
            quality = documents.numbers(fields.get("quality", "quality"), required=False)
            values[group.is_poor(quality)] = np.nan
        lane = _lane_column(documents, fields["lane"]) if "lane" in fields else None
        in_repeated_hour = later_ms if (later_ms != time_ms).any() else None
        return Payload(states, sensor, time_ms, values, in_repeated_hour, lane), documents.rejections

    def implausible(self, payload: Any) -> NDArray[np.bool_]:
        """Days and months do go back further."""
        _, _, time_ms, *_ = payload
        return np.asarray((time_ms < PLAUSIBLE_MS) & (self._group.step.ms < DAY_MS))

    def borrowed(self, payload: Any) -> NDArray[np.bool_]:
        places = [place for place, sensor in enumerate(self.sensors) if sensor in self._group.borrowed]
        return np.isin(Payload(*payload).sensor, places)

    def describe(self, payload: Any, row: int) -> str:
        reading = Payload(*payload).readings(self._group)[row : row + 1]
        sensor, time = reading.sensors[reading.sensor[0]], np.datetime64(int(reading.time_ms[0]), "ms")
        numbers = "".join(
            f"{measure} {value:g}, " for measure, value in zip(reading.measures, reading.values[0], strict=False)
        )
        state = next((event[sensor] for event in align(reading, self._group).rows()), "no reading")
        return f"{sensor} at {np.datetime_as_string(time, 's', 'UTC')}: {numbers}{state}"

    def _as_sent(self, sensor: str) -> Hashable:
        """A sensor's name as a field of a record has it, or else its key."""
        return sensor if self._path else sensor.encode()

    def _names_of(self, records: Records) -> Sequence[Hashable]:
        if not self._path:
            return records.keys
        records.documents = records.documents or self.parser.parse(records.values)
        return Documents(records.documents).texts(self._path)

    def _sensor_column(self, records: Records, topics: TopicRuns, documents: Documents) -> NDArray[np.int32]:
        owners = np.array([self._by_topic.get(topic, -1) for topic, _ in topics], np.int32)
        sensor = np.repeat(owners, [count for _, count in topics])
        if (shared := sensor < 0).any():
            names = documents.texts(self._path, required=False) if self._path else records.keys
            sensor[shared] = np.fromiter(map(self._by_name.get, names, repeat(-1)), np.int32, len(names))[shared]
        for row in np.flatnonzero(sensor < 0).tolist():
            documents.reject(row, Reason.INVALID, "it names no sensor: set the record's key, or fields.sensor")
        return sensor

    def _state_column(self, documents: Documents) -> tuple[tuple[str, ...], NDArray[np.float64]]:
        path = self._group.fields.get("state", "state")
        texts, places = factorize(documents.texts(path))
        states: dict[str, int] = {}
        code_of = np.full(len(texts), np.nan)
        for place, text in enumerate(texts):
            if text and (state := self._group.state_of(text)) is not None:
                code_of[place] = states.setdefault(state, len(states)) if len(state) <= MAX_STATE_CHARACTERS else -1
        codes = code_of[places]
        for row in np.flatnonzero(codes < 0).tolist():
            documents.reject(row, Reason.INVALID, f"{path} is longer than {MAX_STATE_CHARACTERS} characters")
        return tuple(states), codes[:, None]


def _lane_column(documents: Documents, path: str) -> NDArray[np.uint32]:
    """Workers cannot agree on numbers for the lanes' names, so a lane goes by the checksum of its name."""
    names, places = factorize(documents.texts(path))
    return np.array([crc32(name.strip().encode()) if name else WHOLE_STATION for name in names], np.uint32)[places]


def layout_of(group: Group) -> str:
    return blake2b(pack((group.sensors, group.measures)), digest_size=8).hexdigest()


def payload_of(readings: Readings) -> tuple[Any, ...]:
    return readings.states, readings.sensor, readings.time_ms, readings.values
