"""How much evidence a rule needs, given how many were tried."""

from collections.abc import Sequence
from math import erfc, sqrt

import numpy as np
from numpy.typing import NDArray

_FALSE_ALARM_RATE = 0.01
_FALSE_DISCOVERY_RATE = 0.03
_LEVELS = np.arange(0, 100, 0.25)
_CHANCES = np.array([erfc(sqrt(level / 2)) / 2 for level in _LEVELS])


def least_evidence(evidence: Sequence[NDArray[np.float64]], trials: Sequence[int]) -> NDArray[np.float64]:
    """For each successor, the squared normal deviate that its rules must reach; infinite where none does.

    This is Benjamini and Hochberg's procedure within each successor, at a rate scaled by the share of successors that
    have any rule (Benjamini and Bogomolov). It applies only if the best successor passes a stricter test, which bounds
    the chance of any finding where no rule is real.

    >>> least_evidence([np.array([9.0, 40.0]), np.array([9.0])], [1000, 1000]).tolist()
    [17.5, inf]
    """
    reached = np.array([values.size - np.searchsorted(np.sort(values, axis=None), _LEVELS) for values in evidence])
    with np.errstate(divide="ignore"):
        false_share = _CHANCES * np.maximum(trials, 1)[:, None] / reached
    rates = _FALSE_DISCOVERY_RATE * np.arange(1, len(trials) + 1) / len(trials)
    chances = np.sort(false_share.min(axis=1))
    rate = rates[chances <= rates].max() if chances[0] <= _FALSE_ALARM_RATE / len(trials) else 0
    return np.asarray(np.where(false_share <= rate, _LEVELS, np.inf).min(axis=1))
