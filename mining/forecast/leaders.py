"""Each sensor's leaders: those that its rules name, and then those whose levels best foretell its own."""

from collections.abc import Mapping, Sequence

import numpy as np

from lagrules.mining.forecast.levels import Floats, Indices
from lagrules.mining.rules.restrictions import nearness
from lagrules.models.settings import Settings

LEADERS = 5
_MOST_FROM_RULES = 3
_TICKS_AHEAD = 2
# A leader that also moves with the sensor is more likely to be a neighbour than a coincidence.
_TOGETHERNESS = 0.25
_MOST_PRODUCTS = 2 * 10**10
_SENSORS_A_BLOCK = 500


def choose_leaders(
    levels: Floats, events: Indices, sensors: Sequence[str], named: Mapping[int, Sequence[int]], settings: Settings
) -> Indices:
    """By place and sensor, strongest first. A sensor stands in for the leaders that it lacks.

    `named` has the columns that each column's rules start from, best first.
    """
    allowed = nearness(sensors, settings).T & ~np.eye(len(sensors), dtype=np.bool_)
    if settings.precursor_sensors:
        allowed &= np.isin(sensors, settings.precursor_sensors)
    now, later = _standardised_pairs(levels, events)
    leaders = np.tile(np.arange(len(sensors)), (LEADERS, 1))
    for first in range(0, len(sensors), _SENSORS_A_BLOCK):
        block = slice(first, first + _SENSORS_A_BLOCK)
        strength = np.where(allowed[block], _strengths(now, later, block), -np.inf)
        claim = strength.copy()
        for row in range(len(claim)):
            claim[row, list(named.get(first + row, ())[:_MOST_FROM_RULES])] = np.inf
        count = min(LEADERS, len(sensors))
        chosen = np.argpartition(-claim, count - 1, axis=1)[:, :count]
        chosen = np.take_along_axis(chosen, np.argsort(-np.take_along_axis(strength, chosen, 1), axis=1), 1)
        found = np.take_along_axis(claim, chosen, 1) > -np.inf
        leaders[:count, block] = np.where(found.T, chosen.T, leaders[:count, block])
    return leaders


def _standardised_pairs(levels: Floats, events: Indices) -> tuple[Floats, Floats]:
    """Levels at some of `events` and a little later, scaled so that their products are correlations."""
    sensors, length = levels.shape
    stride = 1 + sensors**2 * len(events) // _MOST_PRODUCTS
    rows = events[: max(len(events) - _TICKS_AHEAD, 1) : stride]
    pairs = []
    for columns in rows, np.minimum(rows + _TICKS_AHEAD, length - 1):
        part = levels.take(columns, axis=1)
        part -= part.mean(axis=1, keepdims=True)
        part /= np.sqrt(np.vecdot(part, part))[:, None] + 1e-3
        pairs.append(part)
    return pairs[0], pairs[1]


def _strengths(now: Floats, later: Floats, block: slice) -> Floats:
    """For a block of sensors and every other: the partial correlation of the one later with the other now."""
    together, ahead = now[block] @ now.T, later[block] @ now.T
    own = np.diagonal(ahead, block.start)[:, None]
    partial = (ahead - own * together) / np.sqrt(((1 - own**2) * (1 - together**2)).clip(1e-4))
    return np.asarray(partial + _TOGETHERNESS * together)
