"""The model of one target state: its log-odds at each horizon, as a sum of terms. docs/statistics.md lists them.

It is fitted in two steps. Least squares gives each sensor its own weights, for how far its level will drift. A logistic
regression over all sensors then weighs that drift beside the shared terms. It sees each drift as fitted on other parts
of the history, and so learns how far to trust a sensor's own weights.
"""

import math
from typing import NamedTuple

import numpy as np

from lagrules.mining.forecast.drift import Cells, Drift
from lagrules.mining.forecast.firing import Firing
from lagrules.mining.forecast.inputs import Inputs, InputSource
from lagrules.mining.forecast.leaders import choose_leaders
from lagrules.mining.forecast.levels import Floats, Gauge, Indices
from lagrules.mining.forecast.regression import logistic, sigmoid
from lagrules.mining.forecast.series import Baseline, Lessons, Series, blocks
from lagrules.mining.forecast.usual import UsualDay
from lagrules.models.events import Events
from lagrules.models.settings import Settings

# The weights of `Inputs.own_ramps` are drawn towards these, by which a sensor stays about where it is. Others go to 0.
_PERSISTENCE = (-5.6, 0, 1, 1.2, 1.4, 2, 2, 1, 0.5)
# For each tick of the horizon: the further ahead, the more the outcomes of successive ticks overlap.
_PENALTY = 3
_INTERCEPT_PENALTY = 0.1
_HORIZON_RATIO = 1.8
_NEAR_LEVEL = -1.3
# A third of the cells are sampled, within these bounds: a quarter calm, a quarter near, and half about to change.
_SAMPLED_SHARE, _LEAST_SAMPLE, _MOST_SAMPLE = 1 / 3, 4000, 60_000
_SAMPLE_MIX = (0.25, 0.25, 0.5)


class Chances(NamedTuple):
    """By horizon, sensor and event."""

    probability: Floats
    baseline: Floats


class StateModel:
    def __init__(self, history: Events, target: str, sensors: Indices, firing: Firing, settings: Settings) -> None:
        """`sensors` are the rising columns of those to forecast. A sensor's place is its index in them."""
        self.target, self.sensors, self._horizons = target, sensors, settings.max_lag
        self.gauge = Gauge(history, target, settings)
        series = Series(history, self.gauge)
        lessons = series.lessons(self._horizons)
        self.baseline = Baseline(series, self.gauge.inside, lessons)
        self._usual = UsualDay(history.ticks, series.level, series.read, settings)
        source = InputSource(series, self._usual, self.baseline, self._horizons)
        self.leaders = choose_leaders(source.level, lessons.events, history.sensors, firing.leaders, settings)
        sample, counts = _sample(series, sensors, lessons)
        self.drift = Drift(sensors, firing, self._horizons)
        drift, rule_drift = self.drift.fit(source, self.leaders, firing, firing.covers(history), lessons, sample)
        stride = len(history) // len(lessons.events)
        outcomes = sample.sensor * len(history) + lessons.later[:, sample.lesson]
        self._own_weights, self._plain_weights, self._sided_weights = _fit_shared(
            source.at(sample.sensor, lessons.events[sample.lesson], self.leaders, rule_drift),
            drift,
            series.held.take(outcomes).astype(np.float32),
            counts * stride * (lessons.exists[:, sample.lesson] & series.read.take(outcomes)),
        )
        self._usual.forget_days()

    def source(self, events: Events) -> InputSource:
        """For events that have the sensors and states of the history."""
        return InputSource(Series(events, self.gauge), self._usual, self.baseline, self._horizons)

    def predict(self, source: InputSource, events: range, rule_drift: Floats) -> Chances:
        chances = Chances(*np.empty((2, self._horizons, len(self.sensors), len(events)), np.float32))
        for places in blocks(len(self.sensors), len(events) * self._horizons):
            sensor, event = self.sensors[places, None], np.array(events)[None]
            inputs = source.at(sensor, event, self.leaders, rule_drift[:, places])
            # The weights presume the sensor's own level. Without it, only the usual day is left.
            known, usual = source.series.known[sensor, event], inputs.usual_rate[1:].clip(0, 1)
            chances.probability[:, places] = np.where(known, sigmoid(self.log_odds(inputs, places)), usual)
            chances.baseline[:, places] = np.where(known, inputs.baseline, usual)
        return chances

    def log_odds(self, inputs: Inputs, places: slice | Indices) -> Floats:
        """By horizon, for cells by sensor and event."""
        present, by_horizon = inputs.present_terms(), inputs.horizon_terms(self.drift.of_sensors(inputs, places))

        def added_up(weights: Floats) -> Floats:
            total: Floats = np.tensordot(weights[:, : len(present)], present, 1)
            for weight, term in zip(weights.T[len(present) :], by_horizon, strict=True):
                total += weight[:, None, None] * term
            return total

        own = np.tensordot(self._own_weights, inputs.own_ramps(), 1)
        return np.asarray(own + added_up(self._plain_weights) + added_up(self._sided_weights) * inputs.side)


def _sample(series: Series, sensors: Indices, lessons: Lessons) -> tuple[Cells, Floats]:
    """Cells to fit the shared weights on, and how many each stands for.

    Most cells are of a calm that lasts, and a few of those tell as much as all.
    """
    held, is_near = series.held[sensors], (series.level > _NEAR_LEVEL)[sensors]
    held_now, read, is_near = (each.take(lessons.events, axis=1) for each in (held, series.read[sensors], is_near))
    changes = np.zeros_like(held_now)
    for events in lessons.later:
        changes |= held.take(events, axis=1) != held_now
    kind = np.where(changes, np.int8(2), is_near)
    of_kind = np.array([np.count_nonzero(read & (kind == each)) for each in range(len(_SAMPLE_MIX))])
    wanted = np.clip(_SAMPLED_SHARE * np.count_nonzero(read), _LEAST_SAMPLE, _MOST_SAMPLE) * np.array(_SAMPLE_MIX)
    chance = (wanted / of_kind.clip(wanted)).astype(np.float32)[kind] * read
    place, lesson = np.nonzero(np.random.default_rng(0).random(chance.shape, np.float32) < chance)
    return Cells(sensors[place], lesson), 1 / chance[place, lesson]


def _fit_shared(inputs: Inputs, drift: Floats, outcomes: Floats, counts: Floats) -> list[Floats]:
    """By horizon and term, the weights of the sensor's own ramps, of the other terms, and of those times the side."""
    own, present, side = inputs.own_ramps(), inputs.present_terms(), inputs.side
    fitted = _fitted_horizons(len(drift))
    by_horizon = inputs.at_horizons(fitted).horizon_terms(drift[fitted])
    edges = [len(own), len(own) + len(present) + len(by_horizon)]
    terms = np.empty((2 * edges[1] - edges[0], len(side)), np.float32)
    ramps, plain, sided = np.split(terms, edges)
    ramps[:], plain[: len(present)], sided[: len(present)] = own, present, present * side
    prior = np.zeros(len(terms), np.float32)
    prior[: len(own)] = _PERSISTENCE
    weights = [prior]
    for place, ahead in enumerate(fitted.tolist()):
        np.stack([term[place] for term in by_horizon], out=plain[len(present) :])
        np.multiply(plain[len(present) :], side, out=sided[len(present) :])
        penalties = np.full(len(terms), _PENALTY * (ahead + 1), np.float32)
        penalties[0] = _INTERCEPT_PENALTY
        weights.append(logistic(terms, outcomes[ahead], counts[ahead], prior, penalties, start=weights[-1]))
    mix = np.array([np.interp(np.arange(len(drift)), fitted, each) for each in np.eye(len(fitted))], np.float32)
    return np.split(mix.T @ np.array(weights[1:]), edges, axis=1)


def _fitted_horizons(horizons: int) -> Indices:
    """Counted from 0. The shared weights change ever more slowly, so those of the others are interpolated.

    >>> (_fitted_horizons(10) + 1).tolist()
    [1, 2, 3, 6, 10]
    """
    count = 1 + math.ceil(math.log(horizons, _HORIZON_RATIO))
    return np.unique(np.geomspace(1, horizons, count).round().astype(np.intp)) - 1
