"""Which successors are asked for, which changes may go before each, and how likely each pair is before it is counted.

All of it is decided sensor by sensor, so that no successor's rules turn on what other sensors there are.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.census import Census
from lagrules.mining.arrivals.changes import members
from lagrules.mining.episodes.items import ranges
from lagrules.mining.rules.restrictions import default_targets, nearness
from lagrules.models.arrivals import END
from lagrules.models.rules import Item
from lagrules.models.settings import Settings
from lagrules.models.states import Scale
from lagrules.models.thresholds import least_count

Integers = NDArray[np.int64]

# A batch's tables then take some tens of megabytes.
_CELLS_A_BATCH = 1_000_000
# A queue is most likely to follow a queue. The change like the successor's has this much of its sensor's weight.
_SAME_CHANGE = 0.8
# A judgement: rules of a middle class or of the calm end rank below the others, and take little of their significance.
_ORDINARY_WORTH = 0.1


class Pairs(NamedTuple):
    """Each is of `changes[change[i]]` and `successors[successor[i]]`. They are in the order of the successors."""

    changes: Sequence[Item]
    successors: Sequence[Item]
    change: Integers
    successor: Integers


class Kinds(NamedTuple):
    """The successors that get arrival rules, and those that get state rules."""

    arrivals: list[Item]
    states: list[Item]


def successors_of(census: Census, settings: Settings) -> list[Item]:
    """The targets at each sensor. Without `targets`, a sensor's states but one that is its norm."""
    wanted = set(settings.successor_sensors or census.counts)
    return [
        Item(sensor, state)
        for sensor in census.counts
        if sensor in wanted
        for state in dict.fromkeys(settings.targets or default_targets(census.readings(sensor)))
    ]


def kinds_of(census: Census, settings: Settings) -> Kinds:
    """A state that does not persist gets state rules, if it is common enough for any."""
    kinds, plain = Kinds([], []), ranges(settings)
    for successor in successors_of(census, settings):
        readings = census.readings(successor.sensor)
        inside = list(compress(readings, members(successor.state, readings, plain)))
        if not inside:
            continue
        # A middle class is brief because values pass through it, so a measure's classes persist or not as a whole.
        persists = census.persists(successor.sensor, list(readings) if settings.states else inside)
        if persists or settings.kind == "arrivals" or successor.state.startswith(END):
            kinds.arrivals.append(successor)
        elif sum(readings[state] for state in inside) >= least_count(settings.min_support, sum(readings.values())):
            kinds.states.append(successor)
    return kinds


def change_names(scale: Scale, states: Sequence[str], settings: Settings) -> list[str]:
    """What a sensor on this scale, or with these ready-made states, can become: a state, a range, or the end of one.

    A middle class is left out, since a sensor enters it on the way up and on the way down. The ranges tell those apart.
    """
    extreme = settings.extreme_states(scale) or states
    plain = [state for state in states if state in extreme]
    return [*plain, *ranges(settings), *(END + state for state in plain)]


class Prior(NamedTuple):
    """By pair."""

    distances: Integers
    """How many sensors are at most as far from the successor's as the change's is."""
    costs: NDArray[np.float64]
    """How many trials the pair's test counts as."""
    shares: NDArray[np.float64]
    """By successor, its factor of those: into how many parts its sensor divides its chance of a false rule."""


class _Vocabulary:
    """The changes of sensors that have the same states, and the same one of them as their calm state."""

    def __init__(self, scale: Scale, states: Sequence[str], calm: str, settings: Settings) -> None:
        self._states, self._plain, self._has_classes = states, ranges(settings), bool(settings.states)
        self.watched = settings.extreme_states(scale) - {calm}
        # One name for each set of states. A plain state is preferred, and then the end of one that is not calm.
        names = settings.precursor_states or sorted(
            change_names(scale, states, settings), key=lambda name: (name == END + calm, name in self._plain)
        )
        sets: dict[frozenset[str], str] = {}
        for name in names:
            if 0 < len(inside := self._inside(name)) < len(states):
                sets.setdefault(inside, name)
        self.changes = {name: self.meaning(name) for name in sets.values()}

    def meaning(self, name: str) -> Hashable:
        """The same for two names of one change. Sensors' ready-made states may differ, so those go by their names."""
        return self._inside(name) if self._has_classes else name

    def _inside(self, name: str) -> frozenset[str]:
        return frozenset(compress(self._states, members(name, self._states, self._plain)))


class Scope:
    """The pairs to try for some successors."""

    def __init__(self, census: Census, successors: Sequence[Item], settings: Settings) -> None:
        self.successors, self.settings, self.sensors = successors, settings, tuple(census.counts)
        self._column_of = {sensor: column for column, sensor in enumerate(self.sensors)}
        self._near = nearness(self.sensors, settings) & ~np.eye(len(self.sensors), dtype=np.bool_)
        self._words = words = _vocabularies(census, settings)
        leaders = set(settings.precursor_sensors or self.sensors)
        self.changes = [Item(sensor, name) for sensor in words if sensor in leaders for name in words[sensor].changes]
        self._change_columns = self._columns(self.changes)
        self._siblings = np.bincount(self._change_columns, minlength=len(self.sensors))[self._change_columns]
        meanings = [words[sensor].changes[name] for sensor, name in self.changes]
        self._code_of = {meaning: code for code, meaning in enumerate(dict.fromkeys(meanings))}
        self._change_codes = np.array([self._code_of[meaning] for meaning in meanings], np.int64)
        # Of a measure's classes, few people watch the middle ones or the calm end.
        all_watched = settings.targets or not settings.states
        self.worth = {
            item: 1 if all_watched or item.state in words[item.sensor].watched else _ORDINARY_WORTH
            for item in successors
        }
        self._sensor_worth = np.bincount(self._columns(successors), list(self.worth.values()), len(self.sensors))

    def batches(self, cells_a_successor: int) -> Iterator[Pairs]:
        """All the pairs, a few successors at a time."""
        most_changes = int(self._near.sum(axis=0).max(initial=0) * self._siblings.max(initial=0))
        size = max(1, _CELLS_A_BATCH // (most_changes * self.settings.max_lag + cells_a_successor))
        for first in range(0, len(self.successors), size):
            successors = self.successors[first : first + size]
            successor, change = self._near[:, self._columns(successors)].T[:, self._change_columns].nonzero()
            yield Pairs(self.changes, successors, np.array(change), np.array(successor))

    def prior(self, pairs: Pairs) -> Prior:
        columns = self._columns(pairs.successors)
        ranks = np.array([self._ranks(column) for column in columns.tolist()])
        distances = ranks[pairs.successor, self._change_columns[pairs.change]]
        meanings = [self._words[sensor].meaning(state) for sensor, state in pairs.successors]
        codes = np.array([self._code_of.get(meaning, -1) for meaning in meanings], np.int64)
        of_others = np.maximum(self._siblings - 1, 1) / (1 - _SAME_CHANGE)
        same = self._change_codes[pairs.change] == codes[pairs.successor]
        shares = self._sensor_worth[columns] / [self.worth[successor] for successor in pairs.successors]
        costs = distances * np.where(same, 1 / _SAME_CHANGE, of_others[pairs.change]) * shares[pairs.successor]
        return Prior(distances, costs, shares)

    def watched(self, successors: Sequence[Item]) -> NDArray[np.bool_]:
        """False for a middle class or the calm end, unless it was asked for."""
        return np.array([self.worth[successor] == 1 for successor in successors], np.bool_)

    def tries(self, change: Item, successor: Item) -> bool:
        """Whether the options let this change go before that sensor."""
        return change in self._tried and self._near[self._column_of[change.sensor], self._column_of[successor.sensor]]

    @cached_property
    def _tried(self) -> frozenset[Item]:
        return frozenset(self.changes)

    def _columns(self, items: Sequence[Item]) -> Integers:
        return np.array([self._column_of[item.sensor] for item in items], np.int64)

    @cached_property
    def _positions(self) -> NDArray[np.float64]:
        return np.array([self.settings.positions.get(sensor, np.nan) for sensor in self.sensors])

    def _ranks(self, column: int) -> Integers:
        """By `positions` if the sensor has one, or else by `adjacency`, or else by the order of the sensors."""
        near = self._near[:, column]
        if not np.isnan(self._positions[column]):
            apart = np.nan_to_num(np.abs(self._positions - self._positions[column]), nan=np.inf)
        elif self.settings.adjacency:
            next_door = set(self.settings.adjacency.get(self.sensors[column], ()))
            apart = np.array([sensor not in next_door for sensor in self.sensors], np.float64)
        else:
            return np.asarray(2 * np.abs(np.arange(len(self.sensors)) - column))
        return np.asarray(np.searchsorted(np.sort(apart[near]), apart, "right"))


def _vocabularies(census: Census, settings: Settings) -> dict[str, _Vocabulary]:
    """By sensor. Its calm state is the free one of a speed, and otherwise its commonest."""
    classes = cache(lambda scale: (tuple(settings.states_on(scale)), settings.free_state_on(scale)))
    vocabulary, words = cache(partial(_Vocabulary, settings=settings)), {}
    for sensor in census.counts:
        readings, scale = census.readings(sensor), settings.scale_of(sensor)
        states, free = classes(scale)
        words[sensor] = vocabulary(
            scale, states or tuple(readings), free or max(readings, key=readings.__getitem__, default="")
        )
    return words
