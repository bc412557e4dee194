"""What the options that narrow a search mean, whichever method searches."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.episodes.items import ranges
from lagrules.mining.episodes.paths import Paths, item_of
from lagrules.models.arrivals import END
from lagrules.models.errors import ConfigError, LimitError
from lagrules.models.rules import CLOCK, Item
from lagrules.models.settings import Settings

_MAX_SUCCESSOR_LAGS = 300_000
"""Bounds the memory of tables by successor and lag. It admits 5,000 sensors with 5 targets."""
_NORM_SHARE = 0.6  # Clearly more than half, so that of two states about as common, both are targets.


def check_names(settings: Settings, sensors: Collection[str]) -> None:
    """Refuse a restriction that names a sensor or state which cannot occur, since it would silently give no rules."""
    if sensors:
        _check("successor_sensors", settings.successor_sensors, sensors)
        _check("precursor_sensors", settings.precursor_sensors, [*sensors, *CLOCK])
        _check("adjacency", [name for key, near in settings.adjacency.items() for name in (key, *near)], sensors)
        _check("positions", settings.positions, sensors)
    states = [*dict.fromkeys(settings.combinations().values()), *ranges(settings)]
    for key, names in {"targets": settings.targets, "precursor_states": settings.precursor_states}.items():
        ends = [name for name in names if name.startswith(END) and name not in states]
        if ends and (settings.all or settings.kind == "states"):
            raise ConfigError(f"{key}: {ends[0]!r} is the end of a state, which only arrival rules have")
        if states:
            _check(key, [name.removeprefix(END) if name in ends else name for name in names], states)


def _check(key: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := set(names).difference(known):
        name = min(unknown)
        choices = known if len(known) <= 12 else get_close_matches(name, known)
        raise ConfigError(f"{key}: {name!r} is not known" + (f"; try {', '.join(choices)}" if choices else ""))


def check_successors(count: int, settings: Settings) -> None:
    if count * settings.max_lag > _MAX_SUCCESSOR_LAGS:
        raise LimitError(
            f"{count:,} successors at {settings.max_lag} lags are more than the limit of {_MAX_SUCCESSOR_LAGS:,}; "
            "give targets or successor_sensors, or lower max_lag"
        )


def default_targets(readings: Mapping[str, int]) -> list[str]:
    """The states worth a rule, given how many readings each has: all but one that is the norm.

    >>> default_targets({"slow": 2, "free": 7, "congested": 1})
    ['congested', 'slow']
    """
    norm = _NORM_SHARE * sum(readings.values())
    return sorted(state for state, total in readings.items() if total <= norm)


def nearness(sensors: Sequence[str], settings: Settings) -> NDArray[np.bool_]:
    """Whether `neighbours` and `adjacency` let a precursor's sensor (a row) go with a successor's (a column)."""
    places = np.arange(len(sensors))
    if not settings.adjacency:
        reach = len(sensors) if settings.neighbours is None else min(settings.neighbours, len(sensors))
        return (places[:, None] <= places + reach) & (places[:, None] >= places - reach)
    place_of = {sensor: place for place, sensor in enumerate(sensors)}
    near = np.zeros((len(sensors), len(sensors)), np.bool_)
    for sensor, column in place_of.items():
        reached = frontier = {sensor}
        for _ in range(1 if settings.neighbours is None else settings.neighbours):
            frontier = {neighbour for name in frontier for neighbour in settings.adjacency.get(name, ())} - reached
            if not frontier:
                break
            reached = reached | frontier
        near[[place_of[name] for name in reached], column] = True
    return near


@dataclass(frozen=True)
class Sides:
    """Flags over a list of plain items. An item of a sensor that is no longer listed is on neither side."""

    listed: NDArray[np.bool_]
    precursor: NDArray[np.bool_]
    successor: NDArray[np.bool_]
    near: NDArray[np.bool_]
    """Whether a precursor's sensor (a row) may go with a successor's (a column)."""
    sensor: NDArray[np.intp]

    @classmethod
    def of(cls, items: Sequence[Item], sensors: Sequence[str], settings: Settings) -> Self:
        check_names(settings, sensors)
        plain = ranges(settings)

        def among(names: Sequence[str], states: Sequence[str]) -> NDArray[np.bool_]:
            wanted = {state for name in states for state in plain.get(name, [name])}
            named = set(sensors).intersection(names or sensors)
            return np.array([sensor in named and (not states or state in wanted) for sensor, state in items], np.bool_)

        column_of = {sensor: column for column, sensor in enumerate(sensors)}
        return cls(
            among((), ()),
            among(settings.precursor_sensors, settings.precursor_states),
            among(settings.successor_sensors, settings.targets),
            nearness(sensors, settings),
            np.array([column_of.get(item.sensor, 0) for item in items], np.intp),
        )

    def partners(self, precursors: Paths) -> NDArray[np.bool_]:
        """For each precursor, the items that its successors may hold."""
        allowed = np.ones((len(precursors), len(self.near)), np.bool_)
        for items in item_of(precursors).T:
            allowed &= self.near[self.sensor[items]] | (items < 0)[:, None]
        return np.ascontiguousarray(allowed[:, self.sensor])
