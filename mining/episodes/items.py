"""What an item of a published rule means: a plain state, a range of classes, or a part of the day or week."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, kernel
from lagrules.mining.episodes.timeline import Timeline, set_bits
from lagrules.models.events import Events
from lagrules.models.rules import DAY, TIME, Item
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS, HOUR_MS
from lagrules.models.states import Scale

HOURS_A_WEEK = 7 * 24

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_HOUR = 3 * 24  # It fell on a Thursday.
# Python's dates end at the years 1 and 9999.
_DATED_MS = (-719_000 * DAY_MS, 2_932_000 * DAY_MS)
_PERIODS = {
    f"{start:02}:00-{(start + hours - 1) % 24 + 1:02}:00": (start, hours) for hours in (4, 2, 1) for start in range(24)
}
HOURS_OF = {
    Item(DAY, "weekday"): list(range(5 * 24)),
    Item(DAY, "weekend"): list(range(5 * 24, HOURS_A_WEEK)),
    **{
        Item(TIME, name): [hour for hour in range(HOURS_A_WEEK) if (hour - start) % 24 < hours]
        for name, (start, hours) in _PERIODS.items()
    },
}
"""The hours of the week in which each clock item holds."""


class ItemTable:
    """A list of items, ready to be looked up in any events of these sensors.

    Each item is a union of parts: of hours of the week, or of plain states of one sensor.
    """

    def __init__(self, items: Sequence[Item], sensors: Sequence[str], settings: Settings) -> None:
        self._settings, self._size = settings, len(items)
        plain_states, real = ranges(settings), set(sensors)
        # The hours are the first parts, and the last is for the plain states that no item needs.
        self._part_of: dict[tuple[str, str], int] = {}
        parts = [
            [
                self._part_of.setdefault((item.sensor, state), HOURS_A_WEEK + len(self._part_of))
                for state in plain_states.get(item.state, (item.state,))
            ]
            if item.sensor in real
            else HOURS_OF.get(item, [])
            for item in items
        ]
        self._parts = np.array([part for each in parts for part in each], np.int64)
        self._rows = np.arange(len(items)).repeat(np.array([len(each) for each in parts], np.int64))
        self._needs_clock = bool((self._parts < HOURS_A_WEEK).any())

    def on(self, timeline: Timeline, ticks: NDArray[np.int64]) -> Bitmap:
        """Where each item holds, given the timeline of some events and their ticks."""
        parts = np.zeros((HOURS_A_WEEK + len(self._part_of) + 1, timeline.words), np.uint64)
        parts[[self._part_of.get(item, -1) for item in timeline.items]] = timeline.bitmaps
        if self._needs_clock:
            hours = hour_of_week(ticks, self._settings).astype(np.int16)
            set_bits(hours[:, None], timeline.positions, np.arange(HOURS_A_WEEK)[None], parts)
        return unite(parts, self._parts, self._rows, self._size)

    def at(self, events: Events) -> NDArray[np.bool_]:
        """Whether each item (a row) holds at each event (a column)."""
        timeline = Timeline.of(events, 0)
        return timeline.unpack(self.on(timeline, events.ticks))


def ranges(settings: Settings) -> dict[str, frozenset[str]]:
    """The plain states in each range of a measure's classes. With several measures, a range names its measure.

    >>> states = {"speed": {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}}
    >>> {name: sorted(plain) for name, plain in ranges(Settings.parse({"states": states})).items()}
    {'>=slow': ['free', 'slow'], '<=slow': ['congested', 'slow']}
    """
    plain: dict[str, frozenset[str]] = {}
    # A sensor has only the states of its own scale, so a name may stand for those of several.
    for scale in settings.scales:
        for states, name in _ranges_on(scale, settings).items():
            plain[name] = plain.get(name, frozenset()) | states
    taken = set(settings.combinations().values())
    return {name: states for name, states in plain.items() if name not in taken}


def _ranges_on(scale: Scale, settings: Settings) -> dict[frozenset[str], str]:
    combinations, found = settings.combinations(scale), dict[frozenset[str], str]()
    for place, (measure, names) in enumerate(zip(settings.measures, scale, strict=True)):
        prefix = measure if len(scale) > 1 else ""
        for cut in range(1, len(names)):
            below = frozenset(state for labels, state in combinations.items() if labels[place] in names[:cut])
            above = frozenset(state for labels, state in combinations.items() if labels[place] in names[cut:])
            # A name that spans the cut hides on which side a reading fell.
            if below.isdisjoint(above):
                found.setdefault(below, f"{prefix}<={names[cut - 1]}")
                found.setdefault(above, f"{prefix}>={names[cut]}")
    return {states: name for states, name in found.items() if len(states) > 1}


@kernel
def unite(bitmaps: Bitmap, sources: NDArray[np.int64], rows: NDArray[np.int64], size: int) -> Bitmap:
    """`size` unions of `bitmaps`, in which each of `sources` goes into its entry of `rows`."""
    unions = np.zeros((size, bitmaps.shape[1]), np.uint64)
    for i in range(len(sources)):
        union, source = unions[rows[i]], bitmaps[sources[i]]
        for w in range(len(union)):
            union[w] |= source[w]
    return unions


def clock_items(settings: Settings) -> list[Item]:
    """The clock items that ticks of this length can tell apart: none for months and rows."""
    step = settings.grid.step
    if step.unit != "ms" or step.ms > DAY_MS:
        return []
    return [item for item in HOURS_OF if item.sensor == DAY or _PERIODS[item.state][1] * HOUR_MS >= step.ms]


def hour_of_week(ticks: NDArray[np.int64], settings: Settings) -> NDArray[np.int64]:
    return time_of_week_ms(ticks, settings) // HOUR_MS


def time_of_week_ms(ticks: NDArray[np.int64], settings: Settings) -> NDArray[np.int64]:
    """The local time at which each of the rising `ticks` starts, counted from midnight before Monday."""
    start_ms = settings.grid.start_ms(ticks)
    if settings.timezone != "UTC":
        start_ms = _local_ms(start_ms.clip(*_DATED_MS), settings.timezone)
    return np.asarray((start_ms + _EPOCH_HOUR * HOUR_MS) % (HOURS_A_WEEK * HOUR_MS))


def _local_ms(times_ms: NDArray[np.int64], zone: str) -> NDArray[np.int64]:
    def offsets_ms(times_ms: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.array([_offset_ms(time_ms, zone) for time_ms in times_ms.tolist()], np.int64)

    # Zones are slow to ask, so single times are looked up only on the days when the clocks change.
    days, sizes = np.unique(times_ms // DAY_MS * DAY_MS, return_counts=True)
    at_first = offsets_ms(days)
    offset_ms, changing = at_first.repeat(sizes), (at_first != offsets_ms(days + DAY_MS)).repeat(sizes)
    offset_ms[changing] = offsets_ms(times_ms[changing])
    return times_ms + offset_ms


@lru_cache(maxsize=4096)
def _offset_ms(time_ms: int, zone: str) -> int:
    local = (_EPOCH + timedelta(milliseconds=time_ms)).astimezone(ZoneInfo(zone))
    return (local.utcoffset() or timedelta()) // timedelta(milliseconds=1)
