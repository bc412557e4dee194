"""Each sensor's own weights: how far its level will move, by least squares, and what its rules add to that."""

from typing import NamedTuple

import numpy as np

from lagrules.mining.forecast.firing import Covers, Firing
from lagrules.mining.forecast.inputs import Inputs, InputSource, squashed
from lagrules.mining.forecast.levels import Flags, Floats, Indices
from lagrules.mining.forecast.regression import FOLDS, fold_edges, ridge
from lagrules.mining.forecast.series import Lessons, blocks

_PENALTY = 6
# A rule's weight is drawn towards zero as if by this many cases in which it added nothing.
_RULE_PRIOR_CASES = 20


class Cells(NamedTuple):
    """In the order of the sensors."""

    sensor: Indices
    lesson: Indices


class Drift:
    """It must be fitted before it is asked."""

    def __init__(self, sensors: Indices, firing: Firing, horizons: int) -> None:
        self._sensors, self._horizons = sensors, horizons
        self._weights: Floats = np.zeros(0, np.float32)
        # The last row stays zero, for the rules that are published later.
        self._rule_weights, self._rule_means = np.zeros((2, len(firing.rules) + 1, horizons), np.float32)

    def of_sensors(self, inputs: Inputs, places: slice | Indices) -> Floats:
        """By horizon, sensor and event, for the sensors at `places`."""
        return np.asarray(self._weights[places] @ inputs.sensor_terms().swapaxes(0, 1)).swapaxes(0, 1)

    def of_rules(self, firing: Firing, covers: Covers, events: range) -> Floats:
        """By horizon, sensor and event. A rule that is newer than the fit adds nothing yet."""
        rows, places = firing.places_in_fit, np.searchsorted(self._sensors, firing.columns)
        unfired = np.zeros((len(self._sensors), self._horizons), np.float32)
        np.subtract.at(unfired, places, self._rule_means[rows])
        drift = unfired.T[..., None].repeat(len(events), axis=2)
        cells = covers.ahead, places[covers.rule], covers.event - events.start
        np.add.at(drift, cells, self._rule_weights[rows[covers.rule], covers.ahead])
        return drift

    def fit(
        self, source: InputSource, leaders: Indices, firing: Firing, covers: Covers, lessons: Lessons, sample: Cells
    ) -> tuple[Floats, Floats]:
        """Returns the sensors' drift and the rules' by horizon and sampled cell, as fitted without the cell's fold."""
        series, (events, later, exists) = source.series, lessons
        lesson_of = np.full(len(series.ticks), -1)
        lesson_of[events] = np.arange(len(events))
        is_learnt = lesson_of[covers.event] >= 0
        covers = Covers(covers.rule[is_learnt], covers.ahead[is_learnt], lesson_of[covers.event[is_learnt]])
        rule_bounds = np.searchsorted(covers.rule, np.arange(len(firing.rules) + 1))
        weights, sampled = [], []
        for places in blocks(len(self._sensors), later.size):
            sensors = self._sensors[places]
            read = series.read[sensors]
            read_now = read.take(events, axis=1)
            observed = read_now[:, None] & read.take(later, axis=1) & exists
            # A level that is past the cut into a middle class may be past that class too.
            distance = np.abs(squashed(source.level[sensors]))
            depth = np.where(series.held[sensors], distance, -distance)
            moves = depth.take(later, axis=1)
            moves -= depth.take(events, axis=1)[:, None]
            moves *= observed
            terms = source.sensor_terms(sensors, events, leaders)
            terms *= read_now
            fitted, drift = ridge(terms.swapaxes(0, 1), moves, _PENALTY)
            misses, of_rules = moves - drift, np.zeros_like(drift)
            for row in np.flatnonzero((firing.columns >= sensors[0]) & (firing.columns <= sensors[-1])).tolist():
                own, cells = np.searchsorted(sensors, firing.columns[row]), slice(*rule_bounds[row : row + 2])
                self._fit_rule(row, covers.ahead[cells], covers.event[cells], misses[own], observed[own], of_rules[own])
            cells = slice(*np.searchsorted(sample.sensor, [sensors[0], sensors[-1] + 1]))
            place, lesson = np.searchsorted(sensors, sample.sensor[cells]), sample.lesson[cells]
            weights.append(fitted)
            sampled.append(np.stack([drift[place, :, lesson].T, of_rules[place, :, lesson].T]))
        self._weights = np.concatenate(weights)
        of_sensors, of_rules = np.concatenate(sampled, axis=2)
        return of_sensors, of_rules

    def _fit_rule(
        self, row: int, ahead: Indices, event: Indices, misses: Floats, observed: Flags, of_rules: Floats
    ) -> None:
        """Weigh a rule by what is still missed where it covers, and add it to `of_rules`, by horizon and event."""
        horizons, events = misses.shape
        bins = ahead * FOLDS + np.searchsorted(fold_edges(events), event, "right") - 1
        seen = observed[ahead, event]
        cases, missed = (
            np.bincount(bins, each, horizons * FOLDS).reshape(horizons, FOLDS)
            for each in (seen, (misses[ahead, event] - of_rules[ahead, event]) * seen)
        )
        all_cases, all_missed = cases.sum(axis=1, keepdims=True), missed.sum(axis=1, keepdims=True)
        share = all_cases / events
        weight = all_missed / (all_cases * (1 - share) + _RULE_PRIOR_CASES)
        held_out = (all_missed - missed) / ((all_cases - cases) * (1 - share) + _RULE_PRIOR_CASES)
        self._rule_weights[row], self._rule_means[row] = weight[:, 0], (weight * share)[:, 0]
        of_rules -= self._rule_means[row, :, None]
        of_rules[ahead, event] += held_out.ravel()[bins]
