"""Which successors are asked for, and which items may go before each."""

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.restrictions import default_targets, nearness
from lagrules.mining.selection.items import DAY, TIME
from lagrules.mining.selection.window import Window
from lagrules.models.errors import LimitError
from lagrules.models.rules import Item

_MAX_FORECASTS = 300_000
# A trial costs about as much as reading this many more words of a bitmap.
_WORDS_A_TRIAL = 32
_MAX_WORDS = 2 * 10**11


def successors(window: Window) -> list[Item]:
    """The items to forecast, in the order of the sensors."""
    settings = window.settings
    wanted = set(settings.successor_sensors or window.events.sensors)
    sensors = [sensor for sensor in window.events.sensors if sensor in wanted]
    states = settings.targets or default_targets(window.totals)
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
        settings, sensors = window.settings, window.events.sensors
        self._column_of = {sensor: column for column, sensor in enumerate((*sensors, TIME, DAY))}
        # The clock is near every sensor.
        self._near = np.pad(nearness(sensors, settings), ((0, 2), (0, 0)), constant_values=True)
        np.fill_diagonal(self._near, False)
        self.columns = np.array([self._column_of[item.sensor] for item in window.items], np.intp)
        """The number of each item's sensor, with the clock's after the real ones."""
        self.is_clock = self.columns >= len(sensors)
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
            near = self._near[self.columns, self._column_of[sensor]]
            self._rows_before[sensor] = np.flatnonzero(self._allowed & near)
        return self._rows_before[sensor]
