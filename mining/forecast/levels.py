"""Readings as levels: how far each is from a target state, on one scale for all sensors and measures.

A level is positive past the cut that leads into the state, and about -1 where the state is one large change away. So
one set of weights serves every sensor, whether it gives speeds, rainfall or only the names of states.
"""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.changes import members
from lagrules.mining.episodes.items import ranges
from lagrules.models.events import MISSING, Events
from lagrules.models.settings import Settings
from lagrules.models.states import Scale

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

# With numbers for less of the history than this, too little is known of them, and only the classes are used.
_LEAST_SHARE_WITH_NUMBERS = 0.25
_SAMPLED_CELLS = 30_000
# A unit is a part of the readings' range, or so many typical steps across the cut if that is less.
_UNITS_A_SPREAD, _CROSSINGS_A_UNIT, _LEAST_CROSSINGS = 2.5, 2, 10
_STRETCH, _FURTHEST = 1.5, 4.0
_SHARE_STEEPNESS = 2


def share_of(level: Floats) -> Floats:
    """How much a level counts towards the usual rate. Near misses count a little, which steadies a rare state's."""
    return np.asarray((1 + np.tanh(_SHARE_STEEPNESS * level)) / 2)


class Gauge:
    """Turns events with the sensors and states of `history` into levels."""

    def __init__(self, history: Events, target: str, settings: Settings) -> None:
        self.inside = np.array([*members(target, history.states, ranges(settings)), False])
        """By code: whether the target holds. The code of a missing reading reaches the last entry."""
        sensors = len(history.sensors)
        # Pairs of successive events, spread over the history.
        rows = np.arange(0, max(len(history) - 1, 1), 1 + history.codes.size // max(_SAMPLED_CELLS, 200 * sensors))
        now, following = history[rows], history[np.minimum(rows + 1, len(history) - 1)]
        self.of_state = self._levels_by_chance(now, following)
        """By code: the level of a reading of which only the state is known."""
        self._measure = np.zeros(sensors, np.intp)
        self._cut, self._factor = np.zeros((2, sensors), np.float32)
        read = now.codes != MISSING
        numbered = 0 if now.values is None else np.count_nonzero(read & ~np.isnan(now.values[..., 0]))
        self._has_numbers = bool(numbered > _LEAST_SHARE_WITH_NUMBERS * np.count_nonzero(read))
        if self._has_numbers:
            self._fit_numbers(now, following, target, settings)
        levels = self.levels(now)[read.T]
        on_own_side = (levels > 0) == self.inside[now.codes.T[read.T]]
        self.tells_all = self._has_numbers and len(settings.measures) == 1 and bool((on_own_side | (levels == 0)).all())
        """Whether the state adds nothing to the level, as it does for a middle class or beside another measure."""

    def levels(self, events: Events) -> Floats:
        """By sensor and event, with NaN where there is no reading."""
        codes = events.codes.T
        if events.values is None or not self._has_numbers:
            return np.ascontiguousarray(self.of_state[codes])
        levels = self._of_numbers(events.values)
        lacking = np.isnan(levels) | (codes == MISSING)
        levels[lacking] = self.of_state[codes[lacking]]
        return levels

    def _of_numbers(self, values: Floats) -> Floats:
        numbers = values[:, np.arange(len(self._cut)), self._measure] if self._measure.any() else values[..., 0]
        levels = np.array(numbers.T, np.float32, order="C")
        levels -= self._cut[:, None]
        levels *= self._factor[:, None]
        np.arcsinh(levels, out=levels)
        levels *= _STRETCH
        return levels.clip(-_FURTHEST, _FURTHEST, out=levels)

    def _levels_by_chance(self, now: Events, following: Events) -> Floats:
        """A state is the nearer to the target the more often that comes next."""
        both = (now.codes != MISSING) & (following.codes != MISSING)
        size = len(self.inside)
        entered = np.bincount(now.codes[both], self.inside[following.codes[both]], size)
        chance = (entered + 0.1) / (np.bincount(now.codes[both], None, size) + 2)
        levels = np.where(self.inside, 1, (np.log(chance) / 3).clip(-2, -0.3))
        levels[MISSING] = np.nan
        return levels.astype(np.float32)

    def _fit_numbers(self, now: Events, following: Events, target: str, settings: Settings) -> None:
        assert now.values is not None
        assert following.values is not None
        read = now.codes != MISSING
        readings = dict(zip(now.states, np.bincount(now.codes[read], None, len(now.states)).tolist(), strict=True))
        columns_by_cuts = defaultdict(list)
        for column, sensor in enumerate(now.sensors):
            cuts = tuple(classes.cuts_of(sensor) for classes in settings.states.values())
            columns_by_cuts[settings.scale_of(sensor), cuts].append(column)
        ways_in = {scale: _way_in(target, scale, readings, settings) for scale in settings.scales}
        for (scale, cuts), columns in columns_by_cuts.items():
            measure, place, sign = ways_in[scale]
            cut = cuts[measure][place]
            unit = _unit(now.values[:, columns, measure] - cut, following.values[:, columns, measure] - cut)
            self._measure[columns], self._cut[columns], self._factor[columns] = measure, cut, sign / unit
        # A reading that was stored without its number stands at the mean of its class.
        levels = self._of_numbers(now.values).T
        numbered = read & ~np.isnan(levels)
        counts = np.bincount(now.codes[numbered], None, len(self.of_state))
        sums = np.bincount(now.codes[numbered], levels[numbered], len(self.of_state))
        self.of_state = np.where(counts, sums / counts.clip(1), self.of_state).astype(np.float32)


def _way_in(target: str, scale: Scale, readings: dict[str, int], settings: Settings) -> tuple[int, int, int]:
    """The measure and the cut that best part the target from the other states, and 1 if it lies above, or else -1."""
    combinations = settings.combinations(scale)
    inside = np.array(members(target, list(combinations.values()), ranges(settings)))
    weights = np.array([readings.get(state, 0) + 1 for state in combinations.values()])
    gaps = {}
    for measure, names in enumerate(scale):
        ranks = np.array([names.index(labels[measure]) for labels in combinations])
        for place in range(len(names) - 1):
            above, below = (np.average(inside[side], weights=weights[side]) for side in (ranks > place, ranks <= place))
            gaps[measure, place] = above - below
    measure, place = max(gaps, key=lambda cut: abs(gaps[cut]))
    return measure, place, -1 if gaps[measure, place] < 0 else 1


def _unit(now: Floats, following: Floats) -> float:
    """A large change, given distances from the cut: the spread of the readings, or less if they cross it gently."""
    known = now[~np.isnan(now)]
    if not len(known):
        return 1
    low, high = np.percentile(known, [2, 98])
    spread = (high - low) / _UNITS_A_SPREAD
    crossings = np.abs(following - now)[np.sign(now) * np.sign(following) < 0]
    if len(crossings) >= _LEAST_CROSSINGS:
        spread = min(spread, _CROSSINGS_A_UNIT * np.median(crossings))
    # A sensor that hardly varies must not put its ordinary readings off the scale.
    return float(max(spread, abs(np.median(known)) / 4)) or 1
