"""Events as the arrays that one target's model reads, and the baseline that it must beat."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.forecast.levels import Flags, Floats, Gauge, Indices
from lagrules.models.events import MISSING, Events

TICKS_BACK = 4
CARRY_TICKS = 2
"""For how long a sensor's last reading stands in for missing ones."""
_MOST_STATES = 16
_PASTS = 3
_OUTCOMES = 3
"""No reading, a reading outside the target, and one in it."""
_MOST_LESSONS = 8064
# A sensor's own rates are drawn towards those of all sensors, as if by this many cases.
_PRIOR_CASES = 10
# With no evidence from any sensor, a state is taken to be likelier to last than to begin.
_UNSEEN_LASTS, _UNSEEN_BEGINS = 0.6, 0.05
_BLOCK_CELLS = 150_000


def blocks(rows: int, cells_each: int) -> Iterator[slice]:
    """A few rows at a time, so that their arrays stay in the processor's cache."""
    size = max(1, _BLOCK_CELLS // cells_each)
    return (slice(first, first + size) for first in range(0, rows, size))


class Lessons(NamedTuple):
    """The events that a model learns from."""

    events: Indices
    later: Indices
    """By horizon and lesson: the event then."""
    exists: Flags
    """Whether there is one."""


class Series:
    """Arrays are by sensor and event. What they hold at an event depends on no later one."""

    def __init__(self, events: Events, gauge: Gauge) -> None:
        self.ticks = ticks = events.ticks
        self.level_tells_all = gauge.tells_all
        self.back = np.searchsorted(ticks, ticks - np.arange(TICKS_BACK + 1)[:, None])
        """By ticks back and event: the event then, or the next that there is."""
        self.codes, self.level = np.ascontiguousarray(events.codes.T), gauge.levels(events)
        self.read: Flags = self.codes != MISSING
        if not self.read.all():
            self.codes = self.codes.copy()
            for earlier in self.back[1 : CARRY_TICKS + 1]:
                sensor, event = np.nonzero((self.codes == MISSING) & self.read.take(earlier, axis=1))
                self.codes[sensor, event] = self.codes[sensor, earlier[event]]
                self.level[sensor, event] = self.level[sensor, earlier[event]]
        self.known: Flags = self.codes != MISSING
        """Where there is a reading, or one stands in."""
        self.held: Flags = gauge.inside[self.codes]

    @cached_property
    def past(self) -> Indices:
        """Whether the target held at none, some or all of the last ticks before each event: 0, 1 or 2."""
        times = sum(self.held.take(earlier, axis=1).view(np.int8) for earlier in self.back[1:])
        return np.asarray(np.sign(times) + (times == TICKS_BACK))

    def lessons(self, horizons: int) -> Lessons:
        """Of a long history only one event in every few, since fine ticks mostly repeat their neighbours."""
        stride = -(-len(self.ticks) // _MOST_LESSONS)
        events = np.arange(0, len(self.ticks) - stride + 1, stride)
        # At a fixed stride, a sensor that reports at the same pace might never be seen.
        events += np.random.default_rng(0).integers(stride, size=len(events))
        wanted = self.ticks[events] + np.arange(1, horizons + 1)[:, None]
        later = np.searchsorted(self.ticks, wanted).clip(max=len(self.ticks) - 1)
        return Lessons(events, later, self.ticks[later] == wanted)


class Baseline:
    """How often the target came, for each sensor, state and recent past. `own_state` ignores the past."""

    def __init__(self, series: Series, inside: Flags, lessons: Lessons) -> None:
        # The rarest of many states are told apart only by whether they are the target.
        codes, read = (each.take(lessons.events, axis=1) for each in (series.codes, series.read))
        commonest = np.argsort(-np.bincount(codes[read], None, len(inside)), kind="stable")
        self._kind = 2 * np.minimum(np.argsort(commonest), _MOST_STATES - 1) + inside
        sensors, kinds = len(series.codes), int(self._kind.max()) + 1
        counts = np.empty((len(lessons.later), sensors, kinds, _PASTS, _OUTCOMES), np.int32)
        for block in blocks(sensors, 2 * len(lessons.events)):
            own, past = counts[:, block], series.past[block].take(lessons.events, axis=1)
            case = (np.arange(len(past))[:, None] * kinds + self._kind[codes[block]]) * _PASTS + past
            case *= _OUTCOMES
            outcome = series.read[block] * (1 + series.held[block].view(np.int8))
            for ahead, (later, exists) in enumerate(zip(lessons.later, lessons.exists, strict=True)):
                bins = case + outcome.take(later, axis=1) * (read[block] & exists)
                own[ahead] = np.bincount(bins.ravel(), None, own[ahead].size).reshape(own[ahead].shape)
        hits, cases = counts[..., 2].astype(np.float32), counts[..., 1:].sum(axis=-1, dtype=np.float32)
        unseen = np.where(np.arange(kinds) % 2, _UNSEEN_LASTS, _UNSEEN_BEGINS).astype(np.float32)[:, None]

        def drawn(towards: Floats, prior_cases: int, *pooled: int) -> Floats:
            own_hits, own_cases = (each.sum(axis=pooled, keepdims=True) for each in (hits, cases))
            return np.asarray((own_hits + prior_cases * towards) / (own_cases + prior_cases))

        by_state = drawn(unseen, 1, 1, 3)
        self._own_state = drawn(by_state, _PRIOR_CASES, 3).clip(1e-5, 1 - 1e-5)
        self._own_history = drawn(drawn(by_state, _PRIOR_CASES, 1), _PRIOR_CASES).clip(1e-5, 1 - 1e-5)

    def own_history(self, series: Series, sensor: Indices, event: Indices) -> Floats:
        """By horizon, and then as `sensor` and `event` broadcast."""
        kind, past = self._kind[series.codes[sensor, event]], series.past[sensor, event]
        return np.asarray(self._own_history[:, sensor, kind, past])

    def own_state(self, horizon: int, sensor: Indices, code: NDArray[np.int16]) -> Floats:
        return np.asarray(self._own_state[horizon - 1, sensor, self._kind[code], 0])
