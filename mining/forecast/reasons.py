"""What moved each forecast from its baseline.

The model is a sum, so the effect of an input is the sum as it is, less the sum with that input at rest.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lagrules.mining.forecast.firing import Covers, Firing, Rule
from lagrules.mining.forecast.inputs import Inputs, InputSource
from lagrules.mining.forecast.leaders import LEADERS
from lagrules.mining.forecast.levels import Floats, Indices
from lagrules.mining.forecast.model import Chances, StateModel

CAUSES = ("trend", "leader", "clock", "others", "rule", None)
TREND, LEADER, CLOCK, OTHERS, RULE, NO_CAUSE = range(len(CAUSES))
NO_LEADER = -1
_LEAST_MOVE = 0.02
_LEAST_RULE_EFFECT = 0.1


class Reasons(NamedTuple):
    """By horizon and place of the sensor."""

    cause: Indices
    leader: Indices
    """The leader's column, where the cause is `LEADER`."""
    rules: Mapping[tuple[int, int], Sequence[Rule]]
    """Where the cause is `RULE`."""


class _Effects(NamedTuple):
    """On the log-odds, by horizon and sensor. The first five are in the order of `CAUSES`."""

    trend: Floats
    leaders: Floats
    clock: Floats
    others: Floats
    rules: Floats
    each_leader: Floats
    """With a first axis for the leaders."""


def explain(
    model: StateModel, source: InputSource, chances: Chances, rule_drift: Floats, firing: Firing, covers: Covers
) -> Reasons:
    """For forecasts from the last event of `source`."""
    moves = (chances.probability - chances.baseline)[..., 0]
    has_moved = np.abs(moves) >= _LEAST_MOVE
    places = np.flatnonzero(has_moved.any(axis=0))
    sensors, last = model.sensors[places], np.array([[len(source.series.ticks) - 1]])
    inputs = source.at(sensors[:, None], last, model.leaders, rule_drift[:, places])
    effects = _effects(model, inputs, places, model.gauge.of_state[source.series.codes[sensors, -1:]])
    direction = np.sign(moves[:, places])
    cause = (np.stack(effects[: RULE + 1]) * direction).argmax(axis=0)
    is_real = (leaders := model.leaders[:, sensors]) != sensors
    strongest = np.where(is_real[:, None], effects.each_leader * direction, -np.inf).argmax(axis=0)
    leader = np.take_along_axis(leaders, strongest, axis=0)
    if len(source.level) <= LEADERS + 1:  # Then the others are its leaders.
        cause[cause == OTHERS] = LEADER
    cause[(cause == LEADER) & (leader == sensors)] = TREND
    # Rules that are not cited have spoken by not firing, which is a matter of their best leader, or of the clock.
    for ahead, index in np.argwhere(cause == RULE).tolist():
        named = firing.leaders.get(int(sensors[index]))
        cause[ahead, index], leader[ahead, index] = (LEADER, named[0]) if named else (CLOCK, NO_LEADER)

    reasons = Reasons(np.full(moves.shape, NO_CAUSE), np.full(moves.shape, NO_LEADER), cited := defaultdict(list))
    reasons.cause[:, places], reasons.leader[:, places] = np.where(has_moved[:, places], cause, NO_CAUSE), leader
    covered = np.searchsorted(model.sensors, firing.columns[covers.rule])
    raised = moves[covers.ahead, covered] >= _LEAST_MOVE
    for row, ahead, place in zip(
        *(each[raised].tolist() for each in (covers.rule, covers.ahead, covered)), strict=True
    ):
        rule, index = firing.rules[row], int(np.searchsorted(places, place))
        if rule.is_arrival and source.series.held[sensors[index], -1]:
            continue
        own_leaders = [rank for rank, column in enumerate(leaders[:, index].tolist()) if column in firing.starts[row]]
        effect = (
            effects.each_leader[own_leaders, ahead, index].sum() if firing.starts[row] else effects.clock[ahead, index]
        )
        if effect + effects.rules[ahead, index] >= _LEAST_RULE_EFFECT:
            cited[ahead, place].append(rule)
            reasons.cause[ahead, place] = RULE
    reasons.leader[reasons.cause != LEADER] = NO_LEADER
    return reasons


def _effects(model: StateModel, inputs: Inputs, places: Indices, of_state: Floats) -> _Effects:
    at_rest = [
        inputs.without_trend(of_state),
        inputs.without_leaders(slice(None)),
        inputs.without_clock(),
        inputs.without_group(),
        inputs.without_rules(),
        *(inputs.without_leaders(slice(rank, rank + 1)) for rank in range(LEADERS)),
    ]
    log_odds = np.moveaxis(model.log_odds(_side_by_side([inputs, *at_rest]), places), -1, 0)
    effects = log_odds[0] - log_odds[1:]
    return _Effects._make([*effects[:-LEADERS], effects[-LEADERS:]])


def _side_by_side(variants: Sequence[Inputs]) -> Inputs:
    """Inputs of one event each, as if they were of several events. One large sum is quicker than many small ones."""
    names = [name for name, value in vars(variants[0]).items() if isinstance(value, np.ndarray)]
    joined: dict[str, Any] = {name: np.concatenate([vars(each)[name] for each in variants], -1) for name in names}
    return replace(variants[0], **joined)
