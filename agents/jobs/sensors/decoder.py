"""Which records are a group's, and what they say. Groups that read records alike decode each once between them."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from hashlib import blake2b
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from lagrules.agents.jobs.documents import Documents
from lagrules.agents.jobs.entries import Splitter
from lagrules.agents.jobs.job import PLAUSIBLE_MS, Share, TopicRuns
from lagrules.agents.jobs.parsing import Parser
from lagrules.agents.jobs.sensors.routes import NO_SENSOR, NOWHERE, Routes
from lagrules.agents.jobs.sensors.unset_lanes import UnsetLanes
from lagrules.agents.kafka.records import NO_RECORDS, Fetch, Partition, Records, factorize
from lagrules.mining.align.alignment import align
from lagrules.models.config import Config
from lagrules.models.groups import Group
from lagrules.models.measures import is_speed, never_negative
from lagrules.models.packing import pack
from lagrules.models.readings import WHOLE_STATION, Readings
from lagrules.models.rejections import Reason, Rejection
from lagrules.models.spans import DAY_MS

MAX_STATE_CHARACTERS = 200
_BLOCK_RECORDS = 8192
"""So many are parsed at a time, and their documents are still in the processor's cache when they are read."""

_Routed = tuple[Records, NDArray[np.intp]]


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
        self._name, self._config, self.parser, self._splitter = name, config, parser, splitter
        self._group = group = config.groups[name]
        self.topics: Sequence[str] = group.topics
        self.layout = layout_of(group)
        self.sensors: Sequence[str] = group.sensors
        self.weight = len(group.sensors)
        self.start: str = group.start
        self.idle_timeout_ms = group.idle_timeout_ms

    @property
    def dialect(self) -> Hashable:
        """All that the meaning of a record depends on, but for whose it is."""
        group = self._group
        times = group.timezone, group.time_format, group.max_future
        values = group.measures, group.missing, group.min_quality, tuple(group.names.items())
        return self.parser, self._splitter, frozenset(group.fields.items()), times, values

    @property
    def trouble(self) -> str | None:
        """What is wrong with the records that `decode` has seen, though none is rejected for it."""
        return self._alone.unset_lanes.troubles.get(self._name)

    def reader(self, names: Collection[str]) -> "GroupsReader":
        """For those groups, which have this one's dialect."""
        groups = {name: self._config.groups[name] for name in names}
        return GroupsReader(groups, self._config.first_group_on, self.parser, self._splitter)

    def select(self, topic: str, records: Records) -> Records:
        return self._alone.select(topic, records)[0]

    def decode(self, records: Records, topics: TopicRuns, now_ms: int) -> tuple[Any, list[Rejection]]:
        [(topic, _)] = topics
        routes = self._alone.routes_of(topic, records)
        decoded = self._alone.decode(records, routes, now_ms)
        return decoded.payload(np.arange(len(records)), self._alone.routes.first_sensors(routes))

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

    @cached_property
    def _alone(self) -> "GroupsReader":
        return self.reader([self._name])


class GroupsReader:
    """Reads fetches for `groups` of one dialect."""

    def __init__(
        self, groups: Mapping[str, Group], first_group_on: Mapping[str, str], parser: Parser, splitter: Splitter | None
    ) -> None:
        self.routes, self._parser, self._splitter = Routes(groups, first_group_on), parser, splitter
        self._dialect, self.unset_lanes = next(iter(groups.values())), UnsetLanes(self.routes)

    def shares(self, fetch: Fetch, now_ms: int) -> Iterator[tuple[str, Share]]:
        taken = {where: self.select(where[0], own) for where, own in fetch.items() if own and where[0] in self.routes}
        return self._dealt(taken, now_ms) if taken else iter(())

    def _dealt(self, taken: Mapping[Partition, _Routed], now_ms: int) -> Iterator[tuple[str, Share]]:
        partitions, parts = list(taken), [own for own, _ in taken.values()]
        records, routes = Records.concat(parts), np.concatenate([own for _, own in taken.values()])
        source = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        decoded = self.decode(records, routes, now_ms)
        for name, rows, sensor in self.routes.deal(routes):
            runs = _runs(partitions, source[rows])
            trouble = self.unset_lanes.troubles.get(name)
            yield name, Share(records[rows], runs, partial(decoded.payload, rows, sensor), trouble)

    def nothing(self, now_ms: int) -> Share:
        no_rows = np.zeros(0, np.intp)
        return Share(NO_RECORDS, (), partial(_Decoded(self._dialect, 0).payload, no_rows, no_rows.astype(np.int32)))

    def select(self, topic: str, records: Records) -> _Routed:
        """The records, or their entries, that some group takes, and the route of each."""
        if self._splitter:
            records = records.split(self._splitter.split)
        routes = self.routes_of(topic, records)
        if routes.all():
            return records.take_all(), routes
        rows = np.flatnonzero(routes != NOWHERE)
        return records.take_rows(rows, self._names_of(records)), routes[rows]

    def routes_of(self, topic: str, records: Records) -> NDArray[np.intp]:
        if route := self.routes.of_topic(topic):
            return np.full(len(records), route)
        return self.routes.of_names(topic, self._names_of(records))

    def decode(self, records: Records, routes: NDArray[np.intp], now_ms: int) -> "_Decoded":
        decoded, is_nameless = _Decoded(self._dialect, len(records)), self.routes.first_sensors(routes) == NO_SENSOR
        for first in range(0, len(records), _BLOCK_RECORDS):
            rows = slice(first, first + _BLOCK_RECORDS)
            parsed = records.documents[rows] if records.documents else self._parser.parse(records.values[rows])
            documents = Documents(parsed)
            for row in np.flatnonzero(is_nameless[rows]).tolist():
                documents.reject(row, Reason.INVALID, "it names no sensor: set the record's key, or fields.sensor")
            decoded.read(rows, documents, now_ms)
            if self._dialect.measures and "lane" not in self._dialect.fields:
                self.unset_lanes.look(documents, routes[rows])
        return decoded

    def _names_of(self, records: Records) -> Sequence[Hashable]:
        if "sensor" not in self._dialect.fields:
            return records.keys
        records.documents = records.documents or self._parser.parse(records.values)
        return Documents(records.documents).texts(self._dialect.fields["sensor"])


class _Decoded:
    """What some records say, whoever's they are."""

    def __init__(self, dialect: Group, size: int) -> None:
        self._dialect = dialect
        self._time_ms, self._later_ms = np.empty((2, size), np.int64)
        self._has_repeated_hour = False
        self._values = np.empty((size, len(dialect.measures) or 1))
        self._lane = np.empty(size, np.uint32) if "lane" in dialect.fields else None
        self._code_of: dict[str, int] = {}
        self._states: list[str] = []
        self._rejections: dict[int, Rejection] = {}
        self._is_rejected = np.zeros(size, np.bool_)

    def read(self, rows: slice, documents: Documents, now_ms: int) -> None:
        dialect, fields, values = self._dialect, self._dialect.fields, self._values[rows]
        time_ms, later_ms = documents.times(fields.get("time", "time"), dialect, now_ms + dialect.max_future.ms)
        self._time_ms[rows], self._later_ms[rows] = time_ms, later_ms
        self._has_repeated_hour |= bool((later_ms != time_ms).any())
        for measure, column in zip(dialect.measures, values.T, strict=False):
            column[:] = documents.numbers(fields.get(measure, measure), dialect)
            if never_negative(measure):
                column[column < 0] = np.nan
            if is_speed(measure) and len(zeros := np.flatnonzero(column == 0)):
                column[zeros[documents.count_no_vehicle(fields.get(measure, measure), zeros)]] = np.nan
        if not dialect.measures:
            values[:, 0] = self._state_codes(documents, fields.get("state", "state"))
        if "quality" in fields or dialect.min_quality is not None:
            values[dialect.is_poor(documents.numbers(fields.get("quality", "quality"), required=False))] = np.nan
        if self._lane is not None:
            self._lane[rows] = _lane_column(documents, fields["lane"])
        rejections = {rows.start + rejection.row: rejection for rejection in documents.rejections}
        self._rejections |= rejections
        self._is_rejected[list(rejections)] = True

    def payload(
        self, rows: NDArray[np.intp], sensor: NDArray[np.int32], part: slice | NDArray[np.intp] = slice(None)
    ) -> tuple[Payload, list[Rejection]]:
        """For the group that takes `rows` as those sensors, or for a `part` of them."""
        rows, sensor = rows[part], sensor[part]
        time_ms, values = self._time_ms[rows], self._values[rows]
        states = self._own_states(values) if self._states else ()
        is_repeated = self._has_repeated_hour and (self._later_ms[rows] != time_ms).any()
        later_ms = self._later_ms[rows] if is_repeated else None
        lane = None if self._lane is None else self._lane[rows]
        places = np.flatnonzero(self._is_rejected[rows]).tolist() if self._rejections else ()
        rejections = [self._rejections[rows[place]]._replace(row=place) for place in places]
        return Payload(states, sensor, time_ms, values, later_ms, lane), rejections

    def _own_states(self, codes: NDArray[np.float64]) -> tuple[str, ...]:
        """The states among `codes`, which are renumbered to match."""
        known = codes >= 0
        used, codes[known] = np.unique(codes[known], return_inverse=True)
        return tuple(self._states[int(code)] for code in used.tolist())

    def _state_codes(self, documents: Documents, path: str) -> NDArray[np.float64]:
        texts, places = factorize(documents.texts(path))
        code_of = np.full(len(texts), np.nan)
        for place, text in enumerate(texts):
            if text and (state := self._dialect.state_of(text)) is not None:
                is_short = len(state) <= MAX_STATE_CHARACTERS
                code_of[place] = self._code_of.setdefault(state, len(self._code_of)) if is_short else -1
        self._states, codes = list(self._code_of), code_of[places]
        for row in np.flatnonzero(codes < 0).tolist():
            documents.reject(row, Reason.INVALID, f"{path} is longer than {MAX_STATE_CHARACTERS} characters")
        return codes


def _runs(partitions: Sequence[Partition], places: NDArray[np.intp]) -> list[tuple[Partition, int]]:
    counts = np.bincount(places - places[0])
    present = counts.nonzero()[0]
    return list(zip(map(partitions.__getitem__, (places[0] + present).tolist()), counts[present].tolist(), strict=True))


def _lane_column(documents: Documents, path: str) -> NDArray[np.uint32]:
    """Workers cannot agree on numbers for the lanes' names, so a lane goes by the checksum of its name."""
    names, places = factorize(documents.texts(path))
    return np.array([crc32(name.strip().encode()) if name else WHOLE_STATION for name in names], np.uint32)[places]


def layout_of(group: Group) -> str:
    return blake2b(pack((group.sensors, group.measures)), digest_size=8).hexdigest()


def payload_of(readings: Readings) -> tuple[Any, ...]:
    return readings.states, readings.sensor, readings.time_ms, readings.values
