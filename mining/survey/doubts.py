"""Doubtful sensors: those that are mostly absent, stuck, filled in, or unlike both of their neighbours.

Each test compares a sensor with the rest of its group, so what all of them do is never a fault. Only absence is judged
where the sensors measure different things.
"""

from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.survey.jams import Flags, Integers, Jam
from lagrules.mining.survey.road import NOBODY, Places, orderliness, partners
from lagrules.models.events import MISSING, Events
from lagrules.models.measures import never_negative
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS, HOUR_MS
from lagrules.models.survey import Doubt, Reason

Floats = NDArray[np.floating]

# Readings are judged in blocks of an hour, and of so many ticks at least. A wide group's blocks are sampled.
_LEAST_BLOCK, _LEAST_BLOCKS = 12, 8
_SAMPLED_CELLS, _LEAST_SAMPLED_BLOCKS = 250_000, 64
_ABSENT, _STUCK, _FILLED, _APART, _BLIND = 0.5, 0.25, 0.5, 0.5, 0.95
# A fault must be this many times as common at a sensor as at the group's median one.
_TIMES_THE_USUAL = 3
_FAR_FROM_A_SPEED = 0.25
_LEAST_TICKS_BETWEEN_QUEUES = 36
_ALIKE_SENSORS = 0.8
# A district's stations are roughly in order too, but the next one may well be on the other side of the road.
_PLAINLY_IN_ORDER = 0.4


class _Test(NamedTuple):
    reason: Reason
    shares: Floats
    """By sensor."""
    least: float
    words: str
    """What follows the sensor's name, with a place for the share."""


def doubts_of(events: Events, settings: Settings) -> list[Doubt]:
    """Each sensor's first fault, in the order of the sensors. A few hours' events are too few to tell any."""
    block = max(_LEAST_BLOCK, HOUR_MS // settings.grid.step.ms if settings.grid.timed else 0)
    if len(events) < _LEAST_BLOCKS * block:
        return []
    readings = (events.codes != MISSING).sum(axis=0)
    # A file leaves out the sensors that have no readings and a group keeps them, so they have no say on the others.
    heard = events.recoded(tuple(compress(events.sensors, readings)), events.states)
    faults = _faults(heard, readings[readings > 0], block, settings) if len(heard.sensors) > 2 else []
    found = {
        doubt.sensor: doubt for doubt in (*faults, *map(without_readings, compress(events.sensors, readings == 0)))
    }
    return [found[sensor] for sensor in events.sensors if sensor in found]


def without_readings(sensor: str) -> Doubt:
    return Doubt(sensor, "absent", 1.0, f"{sensor} has no readings, or only ones of poor quality")


def _faults(events: Events, readings: Integers, block: int, settings: Settings) -> list[Doubt]:
    rows = _sampled_blocks(events, block)
    sample, found = events[rows], dict[int, Doubt]()

    def apply(tests: Iterator[_Test]) -> None:
        for reason, shares, least, words in tests:
            for column in np.flatnonzero(shares >= least).tolist():
                sensor, share = events.sensors[column], round(float(shares[column]), 2)
                found.setdefault(column, Doubt(sensor, reason, share, f"{sensor} {words.format(share)}"))

    apply(_absence(readings, len(events)))
    if _are_alike(settings):
        apply(_sameness(events, sample, block, settings))
        if jam := Jam.of(sample, settings):
            sound = np.array([column for column in range(len(events.sensors)) if column not in found], np.int64)
            apply(_unlikeness(sample, sound, jam, settings))
    return list(found.values())


def _sampled_blocks(events: Events, block: int) -> Integers | slice:
    blocks, wanted = len(events) // block, max(_SAMPLED_CELLS // (block * len(events.sensors)), _LEAST_SAMPLED_BLOCKS)
    if blocks <= wanted:
        return slice(blocks * block)
    # Multiples of the golden ratio spread evenly, and never fall into step with the day.
    chosen = np.unique((np.arange(wanted) * (5**0.5 - 1) / 2 % 1 * blocks).astype(np.int64))
    return np.asarray(chosen[:, None] * block + np.arange(block)).ravel()


def _are_alike(settings: Settings) -> bool:
    """Whether the sensors measure traffic, or else nearly all share their classes, as ready-made states do."""
    own = {sensor for classes in settings.states.values() for sensor in classes.by_sensor}
    return any(map(never_negative, settings.measures)) or len(own) <= (1 - _ALIKE_SENSORS) * len(settings.sensors)


def _absence(readings: Integers, events: int) -> Iterator[_Test]:
    few = readings < _ABSENT * np.sort(readings)[3 * len(readings) // 4]
    yield _Test("absent", few * (1 - readings / events), _ABSENT, "has no reading {:.0%} of the time")


def _sameness(events: Events, sample: Events, block: int, settings: Settings) -> Iterator[_Test]:
    """Real readings of a measure that varies do not stand still, lie on a line, or repeat another day's."""
    if sample.values is None or events.values is None:
        return
    values = sample.values.reshape(-1, block, *sample.values.shape[1:])
    steps = np.diff(values, axis=1)
    paired, moved = ~np.isnan(steps[..., 0]), np.asarray((np.abs(steps) > 0).any(axis=3))
    if _usual(_share(moved, paired)) < 0.5:
        return
    still, judged = ~np.asarray(moved.any(axis=1)), 2 * paired.sum(axis=1) >= block
    yield _unusual("stuck", _share(still, judged), _STUCK, "is stuck at one value {:.0%} of the time")
    # The slack is for the rounding of 32-bit numbers.
    straight = (np.abs(np.diff(steps, axis=1)) <= 1e-6 * np.abs(values[:, 2:])).all(axis=3) & moved[:, 1:]
    words = "looks filled in: {:.0%} of its readings lie on straight lines"
    yield _unusual("filled", _share(straight, paired[:, 1:] & paired[:, :-1]), _FILLED, words)
    step = settings.grid.step
    for days, period in (1, "day"), (7, "week"):
        if step.unit == "ms" and days * DAY_MS % step.ms == 0 and step.ms < DAY_MS:
            wanted = sample.ticks - days * DAY_MS // step.ms
            rows = np.searchsorted(events.ticks, wanted)
            there = events.ticks[rows] == wanted
            change = np.abs(sample.values[there] - events.values[rows[there]]).sum(axis=2)
            words = f"looks filled in: {{:.0%}} of its readings repeat those of the {period} before"
            yield _unusual("filled", _share(change == 0, ~np.isnan(change), least=4 * block), _FILLED, words)


def _unlikeness(sample: Events, sound: Integers, jam: Jam, settings: Settings) -> Iterator[_Test]:
    """It has a queue or a speed of its own where the road is free, or never sees the queues on both sides of it."""
    if len(sound) < 3:
        return
    queued, read = jam.holds(sample, settings), sample.codes != MISSING
    (one, other), between = _neighbours(sample, queued, sound, settings)
    clear = read & ~queued
    # A bottleneck is unlike its neighbours too, but only in the rush hours.
    busy = np.count_nonzero(queued[:, sound], axis=1)
    free_around = clear[:, one] & clear[:, other] & read & (one != other) & (busy <= np.median(busy))[:, None]
    apart = queued
    if (speeds := jam.speeds(sample, settings)) is not None:
        low, high = np.minimum(speeds[:, one], speeds[:, other]), np.maximum(speeds[:, one], speeds[:, other])
        apart = queued | (speeds < (1 - _FAR_FROM_A_SPEED) * low) | ((1 - _FAR_FROM_A_SPEED) * speeds > high)
    words = "is unlike both neighbours {:.0%} of the time that the road is calm"
    yield _unusual("unlike", _share(apart, free_around, least=len(sample) // 8), _APART, words)
    queued_around = queued[:, one] & queued[:, other] & read & between
    words = "misses {:.0%} of the queues that stand on both sides of it"
    yield _unusual("unlike", _share(clear, queued_around, least=_LEAST_TICKS_BETWEEN_QUEUES), _BLIND, words)


def _neighbours(sample: Events, queued: Flags, sound: Integers, settings: Settings) -> tuple[Integers, Flags]:
    """Each sensor's two neighbours, and whether it is known to lie between them. The last in a line has both on a side.

    Where the order is unknown any two will do, since sensors that flow freely are alike.
    """
    places = Places.of(sample.sensors, settings)
    line = places.order(sound)
    pairs, between = np.zeros((2, len(sample.sensors)), np.int64), np.zeros(len(sample.sensors), np.bool_)
    pairs[:, line] = np.append(line[2], line[:-1]), np.append(line[1:], line[-3])
    if (placed := not np.isnan(places.positions[line]).any()) or not settings.adjacency:
        between[line[1:-1]] = placed or orderliness(queued[:, line]) >= _PLAINLY_IN_ORDER
    else:
        adjacent = partners(sample.sensors, queued & np.isin(np.arange(len(between)), sound), 2, settings).T
        pairs = np.where((adjacent != NOBODY).all(axis=0), adjacent, pairs)
    return pairs, between


def _share(holds: Flags, among: Flags, least: int = 1) -> Floats:
    """By sensor, which is the last axis. It is 0 where there are too few cases to tell."""
    hits, cases = (flags.reshape(-1, flags.shape[-1]).sum(axis=0, dtype=np.int32) for flags in (holds & among, among))
    return np.asarray(np.where(cases >= least, hits / cases.clip(1), 0))


def _usual(shares: Floats) -> float:
    return float(np.sort(shares)[len(shares) // 2])


def _unusual(reason: Reason, shares: Floats, least: float, words: str) -> _Test:
    return _Test(reason, shares, max(least, _TIMES_THE_USUAL * _usual(shares)), words)
