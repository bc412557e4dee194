"""Which groups take each record, and as which of their sensors. It costs the same for one group as for hundreds."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, pairwise, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.models.groups import Group

NOWHERE = 0
"""The route of a record that no group takes."""
NO_SENSOR = -1
_ANY_NAME = object()


class _Taker(NamedTuple):
    group: int
    sensor: int


class Routes:
    """A route is a number that stands for a list of takers. The `groups` agree on where a record names its sensor.

    A record on a shared topic that names no sensor goes to the topic's first group alone, to be rejected once.
    """

    def __init__(self, groups: Mapping[str, Group], first_group_on: Mapping[str, str]) -> None:
        self._groups = list(groups)
        takers = defaultdict[tuple[str, Hashable], list[_Taker]](list)
        for number, (name, group) in enumerate(groups.items()):
            for index, sensor in enumerate(group.sensors):
                sent = _as_sent(sensor, group) if group.shares_topic(sensor) else _ANY_NAME
                takers[group.topic_of(sensor), sent].append(_Taker(number, index))
            for topic in group.sensors_by_topic:
                if first_group_on[topic] == name and (topic, _ANY_NAME) not in takers:
                    for nameless in None, _as_sent("", group):
                        takers[topic, nameless].append(_Taker(number, NO_SENSOR))
        self._by_topic: dict[str, dict[Hashable, int]] = {}
        for route, (topic, sent) in enumerate(takers, NOWHERE + 1):
            self._by_topic.setdefault(topic, {})[sent] = route
        self._counts = np.array([0, *map(len, takers.values())])
        self._starts = np.cumsum(self._counts) - self._counts
        group_of, self._sensor_of = np.array(list(chain(*takers.values())), np.int32).T
        # Small numbers get a radix sort.
        self._group_of = group_of.astype(np.min_scalar_type(len(groups)))

    def __contains__(self, topic: str) -> bool:
        return topic in self._by_topic

    def of_topic(self, topic: str) -> int | None:
        """That of all its records; None if they go by their names."""
        return self._by_topic[topic].get(_ANY_NAME)

    def of_names(self, topic: str, names: Sequence[Hashable]) -> NDArray[np.intp]:
        return np.fromiter(map(self._by_topic[topic].get, names, repeat(NOWHERE)), np.intp, len(names))

    def first_sensors(self, routes: NDArray[np.intp]) -> NDArray[np.int32]:
        """The sensor that each of `routes` is to its first group."""
        return np.asarray(self._sensor_of[self._starts[routes]])

    def deal(self, routes: NDArray[np.intp]) -> Iterator[tuple[str, NDArray[np.intp], NDArray[np.int32]]]:
        """Each group that gets some of `routes`: its rows among them, in order, and the sensor of each."""
        counts = self._counts[routes]
        rows = np.repeat(np.arange(len(routes)), counts)
        takers = np.arange(len(rows)) + (self._starts[routes] - (np.cumsum(counts) - counts))[rows]
        groups = self._group_of[takers]
        order = np.argsort(groups, kind="stable")
        rows, sensors = rows[order], self._sensor_of[takers[order]]
        ends = np.cumsum(np.bincount(groups)).tolist()
        for name, (start, end) in zip(self._groups, pairwise([0, *ends]), strict=False):
            if start < end:
                yield name, rows[start:end], sensors[start:end]


def _as_sent(sensor: str, group: Group) -> Hashable:
    """A sensor's name as a field of a record has it, or else its key."""
    return sensor if "sensor" in group.fields else sensor.encode()
