"""What an item of a published rule means: a plain state, a range of classes, or a reading of the clock."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from lagrules.models.events import Events
from lagrules.models.rules import Item
from lagrules.models.settings import Settings

TIME = "@time"
DAY = "@day"

_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Python's dates end at the years 1 and 9999.
_DATED_MS = (-719_000 * _DAY_MS, 2_932_000 * _DAY_MS)
_PERIODS = {
    f"{start:02}:00-{(start + hours - 1) % 24 + 1:02}:00": (start, hours) for hours in (4, 2, 1) for start in range(24)
}
_HOURS_OF_WEEK = np.arange(7 * 24)
_CLOCK = {
    Item(DAY, "weekday"): _HOURS_OF_WEEK < 5 * 24,
    Item(DAY, "weekend"): _HOURS_OF_WEEK >= 5 * 24,
    **{Item(TIME, name): (_HOURS_OF_WEEK - start) % 24 < hours for name, (start, hours) in _PERIODS.items()},
}


def holds(item: Item, events: Events, settings: Settings) -> NDArray[np.bool_]:
    """At which of `events` an item holds."""
    held: NDArray[np.bool_] = ItemTable([item], events.sensors, settings).at(events)[0]
    return held


class ItemTable:
    """A list of items, ready to be looked up in any events of these sensors."""

    def __init__(self, items: Sequence[Item], sensors: Sequence[str], settings: Settings) -> None:
        self._settings = settings
        self._ranges = ranges(settings)
        column_of = {sensor: column for column, sensor in enumerate(sensors)}
        self._size = len(items)
        self._clock = [row for row, item in enumerate(items) if item.sensor not in column_of and item in _CLOCK]
        self._hours = np.array([_CLOCK[items[row]] for row in self._clock])
        self._by_state: dict[str, tuple[list[int], list[int]]] = {}
        for row, (sensor, state) in enumerate(items):
            if sensor in column_of:
                rows, columns = self._by_state.setdefault(state, ([], []))
                rows.append(row)
                columns.append(column_of[sensor])

    def at(self, events: Events) -> NDArray[np.bool_]:
        """Whether each item (a row) holds at each event (a column)."""
        held = np.zeros((self._size, len(events)), np.bool_)
        code_of = {state: code for code, state in enumerate(events.states)}
        codes = np.ascontiguousarray(events.codes.T)
        for state, (rows, columns) in self._by_state.items():
            for plain in self._ranges.get(state, frozenset([state])) & code_of.keys():
                held[rows] |= codes[columns] == code_of[plain]
        if self._clock:
            held[self._clock] = self._hours[:, _hour_of_week(events.ticks, self._settings)]
        return held


def ranges(settings: Settings) -> dict[str, frozenset[str]]:
    """The plain states in each range of a measure's classes. With several measures, a range names its measure.

    >>> states = {"speed": {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}}
    >>> {name: sorted(plain) for name, plain in ranges(Settings.parse({"states": states})).items()}
    {'>=slow': ['free', 'slow'], '<=slow': ['congested', 'slow']}
    """
    combinations = settings.combinations()
    found: dict[frozenset[str], str] = {}
    for place, (measure, classes) in enumerate(settings.states.items()):
        prefix = measure if len(settings.states) > 1 else ""
        for cut in range(1, len(classes.names)):
            low = classes.names[:cut]
            below = frozenset(state for labels, state in combinations.items() if labels[place] in low)
            above = frozenset(state for labels, state in combinations.items() if labels[place] not in low)
            # A name that spans the cut hides on which side a reading fell.
            if below.isdisjoint(above):
                found.setdefault(below, f"{prefix}<={low[-1]}")
                found.setdefault(above, f"{prefix}>={classes.names[cut]}")
    taken = set(combinations.values())
    return {name: states for states, name in found.items() if len(states) > 1 and name not in taken}


def clock_items(settings: Settings) -> list[Item]:
    """The clock items that ticks of this length can tell apart: none for months and rows."""
    step = settings.grid.step
    if step.unit != "ms" or step.ms > _DAY_MS:
        return []
    return [item for item in _CLOCK if item.sensor == DAY or _PERIODS[item.state][1] * _HOUR_MS >= step.ms]


def _hour_of_week(ticks: NDArray[np.int64], settings: Settings) -> NDArray[np.int64]:
    """The local hour at which each tick starts, counted from midnight before Monday."""
    zone = ZoneInfo(settings.timezone)

    def offsets_ms(times_ms: Iterable[int]) -> NDArray[np.int64]:
        local = ((_EPOCH + timedelta(milliseconds=int(ms))).astimezone(zone) for ms in times_ms)
        return np.array([(time.utcoffset() or timedelta()).total_seconds() * 1000 for time in local], np.int64)

    start_ms = settings.grid.start_ms(ticks)
    if settings.grid.step.ms == _DAY_MS:
        # A daily tick starts at midnight UTC, and most of it lies on the local day of its middle.
        start_ms = start_ms + _DAY_MS // 2
    start_ms = start_ms.clip(*_DATED_MS)
    # Zones are slow to ask, so single ticks are looked up only on the days when the clocks change.
    days, day = np.unique(start_ms // _DAY_MS * _DAY_MS, return_inverse=True)
    offset_ms = offsets_ms(days)[day]
    changing = offset_ms != offsets_ms(days + _DAY_MS)[day]
    offset_ms[changing] = offsets_ms(start_ms[changing])
    # The epoch fell on a Thursday.
    return np.asarray(((start_ms + offset_ms) // _HOUR_MS + 3 * 24) % len(_HOURS_OF_WEEK))
