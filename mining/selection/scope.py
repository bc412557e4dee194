"""Which successors are asked for, and which items may go before each."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.selection.items import DAY, TIME, ranges
from lagrules.mining.selection.window import Window
from lagrules.models.errors import ConfigError, LimitError
from lagrules.models.rules import Item
from lagrules.models.settings import Settings

_NORM_SHARE = 0.6
_MAX_FORECASTS = 300_000
# A trial costs about as much as reading this many more words of a bitmap.
_WORDS_A_TRIAL = 32
_MAX_WORDS = 2 * 10**11


def check_names(settings: Settings, sensors: Collection[str]) -> None:
    """Refuse a restriction that names a sensor or state which cannot occur, since it would silently give no rules."""
    if sensors:
        _check("successor_sensors", settings.successor_sensors, sensors)
        _check("precursor_sensors", settings.precursor_sensors, [*sensors, TIME, DAY])
        _check("adjacency", [name for key, near in settings.adjacency.items() for name in (key, *near)], sensors)
    if settings.states:
        states = [*dict.fromkeys(settings.combinations().values()), *ranges(settings)]
        _check("targets", settings.targets, states)
        _check("precursor_states", settings.precursor_states, states)


def _check(key: str, names: Iterable[str], known: Collection[str]) -> None:
    if unknown := set(names).difference(known):
        name = min(unknown)
        choices = known if len(known) <= 12 else get_close_matches(name, known)
        raise ConfigError(f"{key}: {name!r} is not known" + (f"; try {', '.join(choices)}" if choices else ""))


def successors(window: Window) -> list[Item]:
    """The items to forecast, in the order of the sensors."""
    settings = window.settings
    wanted = set(settings.successor_sensors or window.events.sensors)
    sensors = [sensor for sensor in window.events.sensors if sensor in wanted]
    norm = _NORM_SHARE * sum(window.totals.values())
    states = settings.targets or [state for state, total in sorted(window.totals.items()) if total <= norm]
    # Classes of a measure are open to every sensor, whereas each may have ready-made states of its own.
    least = 0 if settings.targets or settings.states else window.least_support
    found = [
        Item(sensor, state)
        for sensor in sensors
        for state in dict.fromkeys(states)
        if window.readings[sensor].get(state, 0) >= least
    ]
    if len(found) * settings.max_lag > _MAX_FORECASTS:
        raise LimitError(
            f"{len(found):,} successors at {settings.max_lag} lags are more than the limit of {_MAX_FORECASTS:,}; "
            "give targets or successor_sensors, or lower max_lag"
        )
    return found


def check_work(window: Window, trials: int) -> None:
    """Refuse a search that would take more than a few minutes."""
    if trials * (window.timeline.words + _WORDS_A_TRIAL) > _MAX_WORDS:
        raise LimitError(
            f"trying {trials:,} rules on {len(window.events):,} ticks is past the limit; "
            "give neighbours, adjacency or targets, or lower max_lag or window"
        )


class Scope:
    """The items that precursors may use. A successor's own sensor is left out: it makes the baseline."""

    def __init__(self, window: Window) -> None:
        self._settings = settings = window.settings
        self._sensors = window.events.sensors
        self._column_of = {sensor: column for column, sensor in enumerate((*self._sensors, TIME, DAY))}
        self.columns = np.array([self._column_of[item.sensor] for item in window.items], np.intp)
        """The number of each item's sensor, with the clock's after the real ones."""
        self.is_clock = self.columns >= len(self._sensors)
        counts = window.counts[:-1]
        self._rows_before: dict[str, NDArray[np.intp]] = {}
        self._allowed = (counts >= window.least_support) & (counts < len(window.events))
        if settings.precursor_sensors:
            self._allowed &= np.isin(self.columns, [self._column_of[name] for name in settings.precursor_sensors])
        if states := settings.precursor_states:
            self._allowed &= self.is_clock | np.array([item.state in states for item in window.items], np.bool_)

    def rows_before(self, sensor: str) -> NDArray[np.intp]:
        """The rows of the window's items that may go before a state of `sensor`."""
        if sensor not in self._rows_before:
            self._rows_before[sensor] = np.flatnonzero(self._allowed & self._near(sensor)[self.columns])
        return self._rows_before[sensor]

    def _near(self, sensor: str) -> NDArray[np.bool_]:
        column, reach = self._column_of[sensor], self._settings.neighbours
        near = np.zeros(len(self._sensors) + 2, np.bool_)
        if adjacency := self._settings.adjacency:
            reached = frontier = {sensor}
            for _ in range(1 if reach is None else min(reach, len(self._sensors))):
                frontier = {neighbour for name in frontier for neighbour in adjacency.get(name, ())} - reached
                reached = reached | frontier
            near[[self._column_of[name] for name in reached]] = True
        elif reach is None:
            near[:] = True
        else:
            near[max(column - reach, 0) : column + reach + 1] = True
        near[-2:], near[column] = True, False
        return near
