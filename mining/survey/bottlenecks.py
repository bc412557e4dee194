"""Bottlenecks: the sensors at which queues begin day after day, at about the same time."""

from collections.abc import Iterator
from statistics import median_high, median_low

import numpy as np

from lagrules.mining.survey.days import is_weekend, local_ms
from lagrules.mining.survey.jams import Integers
from lagrules.mining.survey.traffic import Traffic
from lagrules.mining.survey.words import how_far, how_long, time_of_day
from lagrules.models.spans import DAY_MS, HOUR_MS
from lagrules.models.survey import Bottleneck
from lagrules.models.wording import counted

# One rush hour's queues begin within this time of each other.
_PEAK_MS = 3 * HOUR_MS
# Incidents happen everywhere, but seldom on so many days at one place and time.
LEAST_DAYS, _LEAST_SHARE_OF_DAYS = 3, 0.25
_PER_HOUR = {"miles": "mph", "km": "km/h", "units": "units an hour"}


def bottlenecks_of(traffic: Traffic) -> list[Bottleneck]:
    origins = traffic.queues.origins
    time_ms = local_ms(origins.start, traffic.settings)
    bounds = np.searchsorted(origins.sensor, np.arange(1, len(traffic.sensors)))
    found = [
        bottleneck
        for own in np.split(np.arange(len(time_ms)), bounds)
        for peak in _peaks(own, time_ms)
        if (bottleneck := _bottleneck(_without_odd_day(peak, time_ms), time_ms, traffic))
    ]
    return sorted(found, key=lambda bottleneck: -bottleneck.queued)


def _peaks(queues: Integers, time_ms: Integers) -> Iterator[Integers]:
    """One sensor's queues in groups that begin at about the same time of day, the one with the most days first."""
    while len(queues):
        times = time_ms[queues]
        inside = (times - np.unique(times % DAY_MS)[:, None]) % DAY_MS < _PEAK_MS
        days = np.logical_or.reduceat(inside, np.flatnonzero(np.diff(times // DAY_MS, prepend=-np.inf)), axis=1)
        best = inside[np.lexsort((-inside.sum(axis=1), -days.sum(axis=1)))[0]]
        yield queues[best]
        queues = queues[~best]


def _without_odd_day(peak: Integers, time_ms: Integers) -> Integers:
    """One Sunday among many weekdays is likelier to have had an incident than a rush hour, and the other way round."""
    day = time_ms[peak] // DAY_MS
    weekdays, weekend_days = np.bincount(is_weekend(np.unique(day)), minlength=2).tolist()
    if min(weekdays, weekend_days) != 1 or max(weekdays, weekend_days) < LEAST_DAYS:
        return peak
    return np.asarray(peak[is_weekend(day) == (weekend_days > weekdays)])


def _bottleneck(peak: Integers, times_ms: Integers, traffic: Traffic) -> Bottleneck | None:
    queues, grid, time_ms = traffic.queues, traffic.settings.grid, times_ms[peak]
    sensor = int(queues.origins.sensor[peak[0]])
    # Counted from a time before the peak, so that one around midnight stays in one piece.
    since_ms = int(time_ms[0] - _PEAK_MS) % DAY_MS
    first = np.flatnonzero(np.diff((time_ms - since_ms) // DAY_MS, prepend=-np.inf))
    if len(first) < LEAST_DAYS:
        return None
    start_ms = since_ms + median_low(((time_ms[first] - since_ms) % DAY_MS).tolist())
    kind, of_days = _days_among(time_ms[first] // DAY_MS, traffic.days.observed(sensor, start_ms))
    if len(first) < _LEAST_SHARE_OF_DAYS * of_days:
        return None
    starts = queues.origins.start[peak[first]]
    length = median_low((np.maximum.reduceat(queues.end[peak], first) - starts + 1).tolist())
    largest = np.array([own[queues.size[own].argmax()] for own in np.split(peak, first[1:])])
    aftermath = traffic.are_aftermath(queues.origins.at(largest), queues)
    if 2 * len(first) < of_days and 2 * np.count_nonzero(aftermath) > len(first):
        return None
    usual = sorted(largest, key=lambda queue: queues.sensors[queue])[(len(largest) - 1) // 2]
    reaches, places = int(queues.reaches[usual]), traffic.road.places
    distance = round(abs(float(places.positions[reaches] - places.positions[sensor])), 3)
    # The traffic that another queue lets go makes one grow faster than it does on an ordinary day.
    speed = _speed(largest if aftermath.all() else largest[~aftermath], traffic)
    is_seen = 2 * np.count_nonzero(queues.origins.seen[peak[first]]) >= len(first)
    name, start, of_days = traffic.sensors[sensor], time_of_day(start_ms), max(of_days, len(first))
    sentence = (
        f"Queues begin at {name} on {len(first)} of {counted(of_days, kind)}, "
        f"usually {f'at {start}' if is_seen else f'before the readings do at {start}'}, for {how_long(length, grid)}"
    )
    if reaches != sensor:
        sentence += f", and reach {how_far(traffic.sensors[reaches], distance, places.unit)}"
        sentence += f" at {speed:g} {_PER_HOUR[places.unit]}" if speed else ""
    return Bottleneck(
        sensor=name,
        days=len(first),
        of_days=of_days,
        start=start,
        length=length,
        reaches=traffic.sensors[reaches],
        sensors=int(queues.sensors[usual]),
        distance=None if np.isnan(distance) else distance,
        speed=speed,
        queued=int(queues.size[peak].sum()),
        starts=starts.tolist(),
        sentence=sentence,
    )


def _days_among(active: Integers, observed: Integers) -> tuple[str, int]:
    """The kind of day on which it is active, and how many such days there were."""
    at_weekends = is_weekend(active)
    if at_weekends.any() and not at_weekends.all():
        return "day", len(observed)
    alike = int(np.count_nonzero(is_weekend(observed) == at_weekends[0]))
    return "weekend day" if at_weekends[0] else "weekday", alike


def _speed(among: Integers, traffic: Traffic) -> float | None:
    """From each queue's least-squares line of the time of its first arrivals against their distance."""
    queues, positions = traffic.queues, traffic.road.places.positions
    head = positions[queues.origins.sensor[among[0]]]
    if np.isnan(head):
        return None
    paces = []
    for queue in among[queues.origins.seen[among]]:
        own = queues.spells.at(queues.queue_of == queue)
        own = own.at(np.diff(own.sensor, prepend=-1) != 0)
        away = (positions[own.sensor] - head) * np.sign(positions[queues.reaches[queue]] - head)
        if (passed := own.seen & (away > 0)).any():
            delays, away = own.start[passed] - queues.origins.start[queue], away[passed]
            paces.append(delays @ away / (away @ away))
    if not paces or (pace := float(median_high(paces))) <= 0:
        return None
    return float(f"{HOUR_MS / (pace * traffic.settings.grid.step.ms):.2g}")
