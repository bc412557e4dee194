"""Forecasts: the log-odds of each successor at each horizon, as a sum over the terms that hold.

Weights are fitted for each horizon, so a rule that is published at its best lag serves the lags around it too. The
baseline is the same sum fitted without the rules.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import unpack_bits
from lagrules.mining.selection import logistic
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.mining.selection.stepwise import Choice
from lagrules.mining.selection.terms import Signals, Terms
from lagrules.mining.selection.window import Window
from lagrules.mining.threads import spread
from lagrules.models.events import Events
from lagrules.models.rules import Item

# Penalties are for each tick of the horizon: the further ahead, the more the outcomes of neighbouring ticks overlap.
_STATE_PENALTY = 0.3
_HISTORY_PENALTY = 2.5
_RULE_PENALTIES = (1.5, 2.5)
_PRIOR_TICKS = 5.0
_CITED_WEIGHT = 0.1
_BLOCK_TERMS = 4_000_000
_DECIMALS = 4


class Forecasts(NamedTuple):
    """By successor, horizon and tick."""

    probability: NDArray[np.float64]
    baseline: NDArray[np.float64]
    fired: NDArray[np.bool_]
    """With a last axis for the successor's rules: whether each raised the probability."""


class RuleForecaster:
    def __init__(
        self, window: Window, outcomes: Sequence[Outcomes], choices: Sequence[Choice], earlier: Self | None = None
    ) -> None:
        """`earlier` is a forecaster of the same outcomes. A successor whose rules are the same keeps its weights."""
        self.choices = choices
        self._settings, self._sensors = window.settings, window.events.sensors
        self.successors = [outcome.successor for outcome in outcomes]
        rules: dict[Item, list[Choice]] = {successor: [] for successor in self.successors}
        for choice in choices:
            rules[choice.successor].append(choice)
        self._ids: list[list[str]] = [[rule.id for rule in each] for each in rules.values()]
        self._terms = terms = Terms(window, outcomes, list(rules.values()))
        self._overall = np.array([(each.hits[0].sum() + 0.5) / (each.observed[0].sum() + 1) for each in outcomes])
        # A sensor's plain states exclude each other, so their probabilities may not add up to more than 1.
        self._exclusive = np.array([state not in window.ranges for _, state in self.successors])[:, None, None]
        self._firsts, self._sensor_of = _runs([sensor for sensor, _ in self.successors])

        self._weights: NDArray[np.float64] = np.zeros(terms.rows.shape)
        self._own_weights: NDArray[np.float64] = np.zeros((*terms.rows.shape[:2], terms.own))
        unfitted = []
        for successor, ids in enumerate(self._ids):
            if earlier and earlier._ids[successor] == ids:
                width = terms.own + 2 * len(ids)
                self._weights[successor, :, :width] = earlier._weights[successor, :, :width]
                self._own_weights[successor] = earlier._own_weights[successor]
            else:
                unfitted.append(successor)
        signals = terms.signals(window.events, window.events.ticks)
        priors = _own_state_log_odds(outcomes, terms.strata)
        list(spread(lambda s: self._fit(s, outcomes[s], signals, priors[s]), unfitted, window.threads))

    def forecast(self, recent: Events, tick: int) -> list[dict[str, Any]]:
        """One record a sensor, for the ticks after `tick`."""
        max_lag = self._settings.max_lag
        recent = recent.between(tick - max_lag - self._settings.time_bound + 1, tick)
        found = self.predict(recent, np.array([tick]), slice(None))
        as_of, *times = self._settings.grid.labels(tick + np.arange(max_lag + 1))
        now = next(iter(recent.between(tick, tick).rows()), {})
        records: dict[str, dict[str, Any]] = {
            sensor: {"sensor": sensor, "as_of": as_of, "state_now": now.get(sensor), "forecasts": []}
            for sensor in self._settings.successor_sensors or self._sensors
        }
        entries = []
        probabilities, baselines = found.probability[..., 0].tolist(), found.baseline[..., 0].tolist()
        for (sensor, state), *columns in zip(self.successors, probabilities, baselines, strict=True):
            forecasts = [
                {"time": time, "state": state, "probability": probability, "baseline": baseline, "rules": []}
                for time, probability, baseline in zip(times, *columns, strict=True)
            ]
            records[sensor]["forecasts"] += forecasts
            entries.append(forecasts)
        for successor, horizon, rule in np.argwhere(found.fired[:, :, 0]).tolist():
            entries[successor][horizon]["rules"].append(self._ids[successor][rule])
        return list(records.values())

    def predict(self, events: Events, ticks: NDArray[np.int64], horizons: slice) -> Forecasts:
        """The forecasts made at each of `ticks` from the events up to it. `horizons` slices those from 1 on."""
        terms = self._terms
        signals = terms.signals(events, ticks)
        flags = unpack_bits(signals.bitmaps)
        origins = (terms.rows[:, horizons].astype(np.int64) * flags.shape[1] - terms.backs[:, horizons])[:, :, None]
        blocks = np.array_split(signals.positions, 1 + origins.size * len(ticks) // _BLOCK_TERMS)
        parts = [self._add_up(flags.take(origins + block[:, None]), horizons) for block in blocks]
        return Forecasts(*(np.concatenate(columns, axis=2) for columns in zip(*parts, strict=True)))

    def _add_up(self, held: NDArray[np.bool_], horizons: slice) -> Forecasts:
        own, weights = self._terms.own, self._weights[:, horizons]
        known = np.asarray(held[..., : self._terms.strata].any(axis=-1))

        def chances(terms: NDArray[np.bool_], weights: NDArray[np.float64]) -> NDArray[np.float64]:
            chance = 1 / (1 + np.exp(-np.einsum("shtj,shj->sht", terms, weights)))
            # The weights of rules presume the sensor's own state. Without it, only its overall rate is left.
            chance = np.where(known, chance, self._overall[:, None, None])
            total = np.add.reduceat(chance * self._exclusive, self._firsts)[self._sensor_of]
            result: NDArray[np.float64] = (chance / np.maximum(total * self._exclusive, 1)).round(_DECIMALS)
            return result

        raised = held[..., own:] & (weights[:, :, None, own:] >= _CITED_WEIGHT) & known[..., None]
        baseline = chances(held[..., :own], self._own_weights[:, horizons])
        return Forecasts(chances(held, weights), baseline, raised[..., ::2] | raised[..., 1::2])

    def _fit(self, successor: int, outcomes: Outcomes, signals: Signals, log_odds: NDArray[np.float64]) -> None:
        terms, window = self._terms, outcomes.window
        rules = len(self._ids[successor])
        width = terms.own + 2 * rules
        used, rows = np.unique(terms.rows[successor, :, :width], return_inverse=True)
        flags = unpack_bits(signals.bitmaps[used])
        known, holds = window.timeline.unpack(np.array([window.known[outcomes.successor.sensor], outcomes.holds]))
        outcome = np.full(flags.shape[1], -1, np.int8)
        outcome[signals.positions[known]] = holds[known]
        priors = np.zeros(rows.shape)
        priors[:, : terms.strata] = log_odds
        penalties = [_STATE_PENALTY] * terms.strata + [_HISTORY_PENALTY] * (terms.own - terms.strata)
        penalties += _RULE_PENALTIES * rules
        scaled = np.outer(np.arange(1, len(rows) + 1), penalties)

        def fitted(width: int) -> NDArray[np.float64]:
            weights = np.empty((len(rows), width))
            layout = rows[:, :width].astype(np.int32, "C"), terms.backs[successor, :, :width].copy()
            logistic.fit(flags, *layout, terms.strata, outcome, priors[:, :width].copy(), scaled, weights)
            return weights

        self._own_weights[successor] = fitted(terms.own)
        self._weights[successor, :, :width] = fitted(width) if rules else self._own_weights[successor]


def _runs(names: list[str]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of equal names starts, and the run of each name."""
    starts = np.array([place == 0 or name != names[place - 1] for place, name in enumerate(names)])
    return np.flatnonzero(starts), np.cumsum(starts) - 1


def _own_state_log_odds(outcomes: Sequence[Outcomes], strata: int) -> NDArray[np.float64]:
    """By successor, horizon and stratum. A state that a sensor has seldom been in takes after the other sensors."""
    pooled: dict[tuple[str, str], Any] = defaultdict(int)
    for each in outcomes:
        for state, counts in zip(each.states, np.array([each.hits.T, each.observed.T]).swapaxes(0, 1), strict=False):
            pooled[each.successor.state, state] += counts
    log_odds = np.zeros((len(outcomes), len(outcomes[0].hits), strata))
    for each, row in zip(outcomes, log_odds, strict=True):
        hits, observed = np.array([pooled[each.successor.state, state] for state in each.states]).transpose(1, 2, 0)
        # With no evidence from any sensor, a state is taken to be likelier to last than to change.
        typical = (hits + [0.6 if state in each.wanted else 0.05 for state in each.states]) / (observed + 1)
        rate = (each.hits[:, :-1] + _PRIOR_TICKS * typical) / (each.observed[:, :-1] + _PRIOR_TICKS)
        row[:, : len(each.states)] = np.log(rate / (1 - rate))
    return log_odds
