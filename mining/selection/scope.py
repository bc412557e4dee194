"""Which successors are asked for, and which items may go before each."""

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import count
from lagrules.mining.episodes.items import ItemTable, clock_items, ranges
from lagrules.mining.rules.restrictions import check_successors, default_targets, nearness
from lagrules.mining.selection.persistence import Persistence
from lagrules.mining.selection.window import Window
from lagrules.models.errors import LimitError
from lagrules.models.rules import DAY, TIME, Item

_WORDS_A_TRIAL = 32  # A trial costs about as much as reading this many more words of a bitmap.
_MAX_WORDS = 2 * 10**11  # Reading so many takes a few minutes.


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
    check_successors(len(found), settings)
    return found


def check_work(window: Window, trials: int) -> None:
    """Refuse a search that would take more than a few minutes."""
    if trials * (window.timeline.words + _WORDS_A_TRIAL) > _MAX_WORDS:
        raise LimitError(
            f"trying {trials:,} rules on {len(window.events):,} ticks is past the limit; "
            "give neighbours, adjacency or targets, or lower max_lag or window"
        )


class Scope:
    """The items that precursors may use. `bitmaps[i]` says where `items[i]` holds.

    Plain states come first, so they win a tie with a range.
    """

    def __init__(self, window: Window) -> None:
        self.window = window
        settings, sensors, timeline = window.settings, window.events.sensors, window.timeline
        range_names = ranges(settings)
        wider = [Item(sensor, name) for sensor in sensors for name in range_names]
        wider += [item for item in clock_items(settings) if item.sensor not in window.column_of]
        self.items = (*timeline.items, *wider)
        table = ItemTable(wider, sensors, settings)
        self.bitmaps = np.vstack([timeline.bitmaps, table.on(timeline, window.events.ticks)])
        self.persistence = Persistence(window, self.bitmaps)
        column_of = {TIME: -2, DAY: -1} | window.column_of
        self.columns = np.array([column_of[item.sensor] for item in self.items], np.int64)
        """The number of each item's sensor, which is negative for the clock."""
        # The clock is near every sensor. A successor's own sensor is left out: it makes the baseline.
        self._near = np.ones((len(sensors), len(sensors) + 2), np.bool_)
        self._near[:, :-2] = nearness(sensors, settings).T
        np.fill_diagonal(self._near, False)
        counts = count(self.bitmaps)
        self._allowed = (counts >= window.least_support) & (counts < len(window.events))
        if settings.precursor_sensors:
            self._allowed &= np.isin(self.columns, [column_of[name] for name in settings.precursor_sensors])
        if states := settings.precursor_states:
            self._allowed &= (self.columns < 0) | np.array([item.state in states for item in self.items], np.bool_)

    def rows_before(self, column: int) -> NDArray[np.int64]:
        """The items that may go before a state of the sensor with that number."""
        return np.flatnonzero(self._allowed & self._near[column].take(self.columns))
