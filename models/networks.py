"""A network: more sensors than one worker should mine, written as groups that share their settings.

The file says only which group each sensor belongs to. What a group borrows follows from `neighbours` and `adjacency`,
so adding a sensor changes its own group and those that can see it, and no other.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, Self, TypeVar

from pydantic import model_validator

from lagrules.models.errors import ConfigError
from lagrules.models.groups import Group
from lagrules.models.options import Name
from lagrules.models.settings import MAX_SENSORS

NEIGHBOURS = 10
"""On either side, where neither `neighbours` nor `adjacency` is given."""

_Value = TypeVar("_Value")


class Member(Group):
    """A group of a network. Its `sensors` are its `own` and their neighbours, in the network's order."""

    network: str
    own: tuple[str, ...]
    shared_topics: frozenset[str] = frozenset()
    """Of a table of topics. The other sensors on one may all be in other groups."""

    def shares_topic(self, sensor: str) -> bool:
        return self.topic_of(sensor) in self.shared_topics or super().shares_topic(sensor)

    @cached_property
    def borrowed(self) -> frozenset[str]:
        return frozenset(self.sensors).difference(self.own)


class Network(Group):
    """As a `Group` it is the undivided whole, which is how files are read for it."""

    groups: dict[Name, tuple[str, ...]]
    sensors: tuple[str, ...] = ()

    def members(self, name: str) -> dict[str, Member]:
        """By the names that they run under.

        A group in which no sensor may be a successor does not run, and the first that sees a sensor of it takes that.
        """
        places = {sensor: place for place, sensor in enumerate(self.sensors)}
        successors, members = set(self.successor_sensors or self.sensors), {}
        strangers = [sensor for sensor in self.precursor_sensors if sensor not in places]  # Such as the clock.
        orphans = {sensor for own in self.groups.values() if successors.isdisjoint(own) for sensor in own}
        for key, own in self.groups.items():
            if not (wanted := tuple(filter(successors.__contains__, own))):
                continue
            sensors = tuple(sorted(self._seen_from(own, places), key=places.__getitem__))
            if len(sensors) > MAX_SENSORS:
                raise ConfigError(
                    f"networks.{name}.groups.{key}: with their neighbours these are {len(sensors):,} sensors, and a "
                    f"group holds {MAX_SENSORS:,}; divide it, or lower neighbours"
                )
            values = Group.given_in(self) | dict(self._narrowed(sensors, strangers))
            if self.precursor_sensors and not values["precursor_sensors"]:
                raise ConfigError(f"networks.{name}.precursor_sensors: none is within reach of group {key}")
            adopted = tuple(filter(orphans.__contains__, sensors))
            orphans.difference_update(adopted)
            values |= {"network": name, "own": own + adopted, "sensors": sensors, "successor_sensors": wanted}
            # The whole has been checked, and checking each part again would double the time to load a file.
            members[f"{name}-{key}"] = Member.model_construct(**values)
        return members

    def _seen_from(self, own: tuple[str, ...], places: Mapping[str, int]) -> Collection[str]:
        steps = 1 if self.neighbours is None else self.neighbours
        if not self.adjacency:
            return self.sensors[max(places[own[0]] - steps, 0) : places[own[-1]] + steps + 1]
        reached, frontier = set(own), set(own)
        while frontier and steps:
            frontier = {near for sensor in frontier for near in self.adjacency.get(sensor, ())} - reached
            reached, steps = reached | frontier, steps - 1
        return reached

    def _narrowed(self, sensors: tuple[str, ...], strangers: Collection[str]) -> Iterator[tuple[str, Any]]:
        """The settings that name sensors, with only these."""

        def of_these(table: Mapping[str, _Value]) -> dict[str, _Value]:
            return {sensor: table[sensor] for sensor in sensors if sensor in table} if table else {}

        held = set(sensors)
        if self.adjacency:
            yield (
                "adjacency",
                {each: tuple(filter(held.__contains__, self.adjacency.get(each, ()))) for each in sensors},
            )
        if self.positions:
            yield "positions", of_these(self.positions)
        if self.precursor_sensors:
            yield "precursor_sensors", (*filter(held.__contains__, self.precursor_sensors), *strangers)
        if isinstance(self.topic, dict):
            yield "topic", of_these(self.topic)
            yield "shared_topics", frozenset(self.topic[each] for each in sensors if self.shares_topic(each))
        states = {
            measure: classes.model_copy(
                update={key: of_these(getattr(classes, key)) for key in ("by_sensor", "labels_by_sensor")}
            )
            for measure, classes in self.states.items()
        }
        yield "states", states

    @model_validator(mode="before")
    @classmethod
    def _sensors_of_groups(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        groups = values.get("groups")
        lists = list(groups.values()) if isinstance(groups, dict) else []
        if "sensors" in values or not lists or not all(isinstance(own, list | tuple) and own for own in lists):
            raise ValueError('a network lists its sensors under groups, like groups.1 = ["MP1", "MP2"], none empty')
        usual = {} if values.get("adjacency") or values.get("neighbours") is not None else {"neighbours": NEIGHBOURS}
        return {**values, **usual, "sensors": tuple(chain.from_iterable(lists))}

    @model_validator(mode="after")
    def _check_network(self) -> Self:
        """Each group sees only its part of these, so none would notice a name that is nobody's."""
        known = set(self.sensors)
        named = {
            "adjacency": chain(self.adjacency, *self.adjacency.values()),
            "positions": self.positions,
            "successor_sensors": self.successor_sensors,
        }
        for key, sensors in named.items():
            if unknown := set(sensors) - known:
                raise ValueError(f"{key}: {min(unknown)!r} is in none of the groups")
        if self.all and self.max_successor_items != 1:
            raise ValueError("all needs max_successor_items = 1, since a longer successor may lie in two groups")
        return self
