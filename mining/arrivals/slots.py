"""The clock as slots: each five minutes of the day, on weekdays and then at weekends."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.episodes.items import time_of_week_ms
from lagrules.models.arrivals import Condition
from lagrules.models.rules import DAY, TIME
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS, HOUR_MS, MINUTE_MS

SLOT_MS = 5 * MINUTE_MS
SLOTS_A_DAY = DAY_MS // SLOT_MS
LEAST_COMPANY = 1 / 3
"""See `has_company`. A sensor that is clear this much of all the time has it for certain."""


class Slots(NamedTuple):
    """By event. Where ticks tell no time of day, as months and rows do not, all are in one slot."""

    slot: NDArray[np.int64]
    first: NDArray[np.bool_]
    """Whether the event's tick is the first to start in its slot."""
    hour_of_week: NDArray[np.int64]

    @classmethod
    def of(cls, ticks: NDArray[np.int64], settings: Settings) -> Self:
        if not has_clock(settings):
            return cls(np.zeros_like(ticks), np.zeros(len(ticks), np.bool_), np.zeros_like(ticks))
        time_ms = time_of_week_ms(ticks, settings)
        slot = time_ms // SLOT_MS % SLOTS_A_DAY + SLOTS_A_DAY * (time_ms >= 5 * DAY_MS)
        return cls(slot, time_ms % SLOT_MS < settings.grid.step.ms, time_ms // HOUR_MS)


def has_clock(settings: Settings) -> bool:
    step = settings.grid.step
    return step.unit == "ms" and step.ms <= DAY_MS


def slot_count(settings: Settings) -> int:
    return 2 * SLOTS_A_DAY if has_clock(settings) else 1


def knows_the_day(events_by_slot: NDArray[np.integer], settings: Settings) -> bool:
    """Whether most times of day have come round again. Until then, what is usual is only what happened."""
    if not has_clock(settings):
        return False
    ticks_a_slot = -(-SLOT_MS // settings.grid.step.ms)
    by_time = events_by_slot.reshape(2, -1).sum(axis=0)
    return bool(2 * np.count_nonzero(by_time > ticks_a_slot) > np.count_nonzero(by_time))


def has_company(clear: NDArray[np.integer], events_by_slot: NDArray[np.integer]) -> NDArray[np.bool_]:
    """For rows of how often a sensor is clear in each slot: whether, when it is, it is so on many other days too.

    Otherwise, as for the end of a queue that follows no clock, an occasion would be compared with little but itself.
    """
    return np.asarray(
        (clear * (clear / np.maximum(events_by_slot, 1))).sum(axis=1) >= LEAST_COMPANY * clear.sum(axis=1)
    )


def start_of(slot: int) -> tuple[Condition, ...]:
    """The itemset that holds when a slot begins.

    >>> [condition.state for condition in start_of(79)]
    ['weekday', '06:35']
    """
    weekend, of_day = divmod(slot, SLOTS_A_DAY)
    hour, minute = divmod(of_day * SLOT_MS // MINUTE_MS, 60)
    return Condition(DAY, "weekend" if weekend else "weekday"), Condition(TIME, f"{hour:02}:{minute:02}", True)


def slot_of(start: tuple[Condition, ...]) -> int:
    """The inverse of `start_of`."""
    day, time = start
    return (day.state == "weekend") * SLOTS_A_DAY + minute_of_day(time.state) * MINUTE_MS // SLOT_MS


def minute_of_day(time: str) -> int:
    """Of a time such as 06:35."""
    hour, minute = time.split(":")
    return 60 * int(hour) + int(minute)
