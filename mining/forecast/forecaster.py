"""A group's forecasts: a model for each target state, fitted on a bounded history and guided by the published rules."""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.changes import members
from lagrules.mining.episodes.items import ranges
from lagrules.mining.forecast.firing import Firing, Rule
from lagrules.mining.forecast.levels import Flags, Floats, Indices
from lagrules.mining.forecast.model import StateModel
from lagrules.mining.forecast.reasons import CAUSES, Reasons, explain
from lagrules.mining.forecast.series import CARRY_TICKS, TICKS_BACK, blocks
from lagrules.mining.rules.restrictions import check_successors, default_targets
from lagrules.models.events import MISSING, Events
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS
from lagrules.models.thresholds import least_count

CERTAIN = 10_000
"""Probabilities are given in whole parts of this, so that a score can be recounted exactly from what was published."""
Parts = NDArray[np.int16]

# The history is four weeks, within these bounds. Its cells allow a week of five-minute ticks from 5,000 sensors.
_HISTORY_MS, _LEAST_HISTORY_TICKS, _MOST_HISTORY_TICKS = 28 * DAY_MS, 8064, 40_320
_MOST_HISTORY_CELLS = 5000 * 2016
_PREDICTED_CELLS = 2_000_000


def history_ticks(settings: Settings, sensors: int) -> int:
    """How far back a model learns."""
    step = settings.grid.step
    wanted = _HISTORY_MS // step.ms if step.unit == "ms" else _MOST_HISTORY_TICKS
    most = min(
        _MOST_HISTORY_TICKS, _MOST_HISTORY_CELLS // max(sensors, 1), settings.window_ticks or _MOST_HISTORY_TICKS
    )
    return min(max(wanted, _LEAST_HISTORY_TICKS), most)


def recent_ticks(settings: Settings) -> int:
    """How far back one forecast looks."""
    return max(settings.settle + settings.time_bound + settings.max_lag, TICKS_BACK + CARRY_TICKS + 1)


class Predicted(NamedTuple):
    """For one target state, by horizon and place among `sensors`, and then by event if there are several."""

    state: str
    sensors: Indices
    probability: Parts
    baseline: Parts


class Outlook(NamedTuple):
    """The forecasts from the last of `recent`."""

    recent: Events
    predicted: Sequence[Predicted]
    reasons: Sequence[Reasons]

    @property
    def tick(self) -> int:
        return int(self.recent.ticks[-1])

    def records(self, settings: Settings) -> list[dict[str, Any]]:
        """One a sensor."""
        as_of, *times = settings.grid.labels(self.tick + np.arange(settings.max_lag + 1))
        [now], sensors = self.recent[-1:].rows(), self.recent.sensors
        entries: dict[str, list[dict[str, Any]]] = {sensor: [] for sensor in settings.successor_sensors or sensors}
        causes, leaders = np.array(CAUSES, object), np.array([*sensors, None], object)
        for (state, columns, probability, baseline), reasons in zip(self.predicted, self.reasons, strict=True):
            fields = probability / CERTAIN, baseline / CERTAIN, causes[reasons.cause], leaders[reasons.leader]
            flat = [
                {
                    "time": time,
                    "state": state,
                    "probability": p,
                    "baseline": b,
                    "rules": (),
                    "cause": cause,
                    "leader": leader,
                }
                for time, p, b, cause, leader in zip(
                    times * len(columns), *(each.T.ravel().tolist() for each in fields), strict=True
                )
            ]
            for (ahead, place), rules in reasons.rules.items():
                flat[place * len(times) + ahead]["rules"] = [rule.id for rule in rules]
            for place, column in enumerate(columns.tolist()):
                entries[sensors[column]] += flat[place * len(times) : (place + 1) * len(times)]
        return [
            {"sensor": sensor, "as_of": as_of, "state_now": now.get(sensor), "forecasts": own}
            for sensor, own in entries.items()
        ]


class Forecaster:
    """It never changes, so it serves while the next one is made. Without `models`, there is nothing to forecast."""

    def __init__(self, history: Events, rules: Sequence[Rule], settings: Settings) -> None:
        self._settings, self._sensors = settings, history.sensors
        history = history.latest(history_ticks(settings, len(history.sensors)))
        self._states = tuple(sorted({*settings.combinations().values(), *history.states}))
        history = history.recoded(self._sensors, self._states)
        self._targets = _targets(history, settings) if len(history) else {}
        self._firings = [Firing(own, self._sensors, settings) for own in self._rules_by_target(rules)]
        self._fitted_rules = [tuple(rule.id for rule in firing.rules) for firing in self._firings]
        self.models = [
            StateModel(history, target, sensors, firing, settings)
            for (target, sensors), firing in zip(self._targets.items(), self._firings, strict=True)
        ]

    def with_rules(self, rules: Sequence[Rule]) -> Self:
        """The same weights, with the rules that are published now."""
        other = copy(self)
        pairs = zip(self._rules_by_target(rules), self._fitted_rules, strict=True)
        other._firings = [Firing(own, self._sensors, self._settings, fitted) for own, fitted in pairs]
        return other

    def without_rules(self) -> Self:
        """The weights alone, to be stored. It forecasts again after `with_rules`."""
        other = copy(self)
        other._firings = []
        return other

    def knows(self, states: Sequence[str]) -> bool:
        return set(states) <= set(self._states)

    def forecast(self, events: Events) -> Outlook:
        """From the last of `events`."""
        recent = events.latest(recent_ticks(self._settings))
        known = self.recoded(recent)
        few = known.latest(TICKS_BACK + CARRY_TICKS + 1)
        chances, reasons = [], []
        for model, firing in zip(self.models, self._firings, strict=True):
            covers, source = firing.covers(known, len(known) - 1), model.source(few)
            rule_drift = model.drift.of_rules(firing, covers, range(len(known) - 1, len(known)))
            chances.append(model.predict(source, range(len(few) - 1, len(few)), rule_drift))
            reasons.append(explain(model, source, chances[-1], rule_drift, firing, covers))
        probabilities, baselines = (self._in_parts([each[part][..., 0] for each in chances]) for part in (0, 1))
        return Outlook(recent, self._predicted(probabilities, baselines), reasons)

    def predict(self, events: Events, first_event: int) -> list[Predicted]:
        """The same figures as `forecast` would give at each event from `first_event` on."""
        events, settings = self.recoded(events), self._settings
        size = max(1, _PREDICTED_CELLS // (sum(map(len, self._targets.values())) * settings.max_lag))
        probabilities, baselines = [], []
        for first in range(first_event, len(events), size):
            start = int(np.searchsorted(events.ticks, events.ticks[first] - recent_ticks(settings) + 1))
            part = events[start : first + size]
            wanted, chances = range(first - start, len(part)), []
            for model, firing in zip(self.models, self._firings, strict=True):
                rule_drift = model.drift.of_rules(firing, firing.covers(part, wanted.start), wanted)
                chances.append(model.predict(model.source(part), wanted, rule_drift))
            probabilities.append(self._in_parts([each.probability for each in chances]))
            baselines.append(self._in_parts([each.baseline for each in chances]))
        joined = (
            [np.concatenate(own, axis=2) for own in zip(*parts, strict=True)] for parts in (probabilities, baselines)
        )
        return self._predicted(*joined)

    def recoded(self, events: Events) -> Events:
        """With the models' codes. A state that is newer than they are counts as no reading."""
        events = events.recoded(self._sensors, tuple(dict.fromkeys([*self._states, *events.states])))
        codes = np.where(events.codes < len(self._states), events.codes, np.int16(MISSING))
        return replace(events, states=self._states, codes=codes)

    def _predicted(self, probabilities: Sequence[Parts], baselines: Sequence[Parts]) -> list[Predicted]:
        return list(map(Predicted, self._targets, self._targets.values(), probabilities, baselines))

    def _in_parts(self, chances: Sequence[Floats]) -> list[Parts]:
        """For each model. A sensor's plain states exclude each other, so together they get no more than `CERTAIN`."""
        horizons, _, *events = chances[0].shape
        total = np.zeros((horizons, len(self._sensors), *events), np.float32)
        plain = [model.target in self._states for model in self.models]
        for model, chance, is_plain in zip(self.models, chances, plain, strict=True):
            total[:, model.sensors] += chance * is_plain
        return [
            (chance * CERTAIN / (total[:, model.sensors].clip(1) if is_plain else 1)).astype(np.int16)
            for model, chance, is_plain in zip(self.models, chances, plain, strict=True)
        ]

    def _rules_by_target(self, rules: Sequence[Rule]) -> list[list[Rule]]:
        by_target, sensors = [], set(self._sensors)
        rules = [rule for rule in rules if sensors.issuperset(rule.precursor.sensors)]
        for target, columns in self._targets.items():
            names = {self._sensors[column] for column in columns.tolist()}
            by_target.append(
                [rule for rule in rules if rule.successor.state == target and rule.successor.sensor in names]
            )
        return by_target


def _targets(history: Events, settings: Settings) -> dict[str, Indices]:
    """The states to forecast, each with the columns of its sensors."""
    size = len(history.states) + 1
    first_bins, bins = 1 + size * np.arange(len(history.sensors)), size * len(history.sensors)
    counts = sum(
        np.bincount((history.codes[rows] + first_bins).ravel(), None, bins) for rows in blocks(*history.codes.shape)
    )
    readings = np.reshape(counts, (-1, size))[:, 1:]
    wanted = np.isin(history.sensors, settings.successor_sensors or history.sensors)
    columns_by_scale = defaultdict(list)
    for column, sensor in enumerate(history.sensors):
        columns_by_scale[settings.scale_of(sensor)].append(column)
    chosen: dict[str, Flags] = defaultdict(lambda: np.zeros(len(wanted), np.bool_))
    for scale, columns in columns_by_scale.items():
        totals = zip(history.states, readings[columns].sum(axis=0).tolist(), strict=True)
        classes = list(settings.combinations(scale).values())
        for target in settings.targets or default_targets({state: total for state, total in totals if total}):
            # The classes of a measure are open to every sensor, whereas each may have ready-made states of its own.
            if classes:
                chosen[target][columns] = any(members(target, classes, ranges(settings)))
            elif settings.targets:
                chosen[target][columns] = True
            else:
                own = readings[columns, history.states.index(target)]
                chosen[target][columns] = own >= least_count(settings.min_support, len(history))
    targets = {target: np.flatnonzero(flags & wanted) for target, flags in chosen.items() if (flags & wanted).any()}
    check_successors(sum(map(len, targets.values())), settings)
    return targets
