"""Penalised logistic regression on yes-or-no terms. Few patterns of terms occur, so it is fitted to counts of those.

A weight that lies d from its prior costs `penalty * sqrt(1 + d * d)`. That shrinks the many weak terms as ridge
regression does, and lets a rule that nearly always holds say so.
"""

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import kernel, popcount

_TOLERANCE = 0.02
_MAX_STEPS = 30
_MAX_MOVE = 2.0
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@kernel
def fit(
    signals: NDArray[np.bool_],
    rows: NDArray[np.int32],
    backs: NDArray[np.int32],
    strata: int,
    outcome: NDArray[np.int8],
    priors: NDArray[np.float64],
    penalties: NDArray[np.float64],
    weights: NDArray[np.float64],
) -> None:
    """Fill `weights[h, j]`: what term j adds to the log-odds that `outcome` is 1, rather than 0, h + 1 ticks on.

    At tick t the term is `signals[rows[h, j], t - backs[h, j]]`; there are at most 64. A weight is drawn towards its
    prior by its penalty. Ticks count where one of the first `strata` terms holds, and the outcome is not negative.
    """
    ticks, terms = len(outcome), rows.shape[1]
    keys = np.empty(ticks, np.uint64)
    bits = 1
    while 1 << bits < 2 * ticks:
        bits += 1
    slots = np.empty(1 << bits, np.int32)
    patterns = np.empty(ticks, np.uint64)
    counts = np.empty((ticks, 2))
    for h in range(len(rows)):
        for t in range(ticks):
            keys[t] = 0
        for j in range(terms):
            signal, later = signals[rows[h, j]], keys[backs[h, j] :]
            for t in range(len(later)):
                later[t] |= np.uint64(signal[t]) << np.uint64(j)
            # The horizon before is a good place to start from.
            weights[h, j] = priors[h, j] + (weights[h - 1, j] - priors[h - 1, j] if h else 0.0)
        for place in range(len(slots)):
            slots[place] = -1
        found = 0
        for t in range(ticks - h - 1):
            if keys[t] & np.uint64((1 << strata) - 1) and outcome[t + h + 1] >= 0:
                slot = np.int64(keys[t] * _GOLDEN >> np.uint64(64 - bits))
                while slots[slot] >= 0 and patterns[slots[slot]] != keys[t]:
                    slot = (slot + 1) & (len(slots) - 1)
                if slots[slot] < 0:
                    slots[slot], patterns[found], counts[found, 0], counts[found, 1] = found, keys[t], 0.0, 0.0
                    found += 1
                counts[slots[slot], outcome[t + h + 1]] += 1.0
        _newton(patterns[:found], counts, priors[h], penalties[h], weights[h])


@kernel
def _newton(
    patterns: NDArray[np.uint64],
    counts: NDArray[np.float64],
    priors: NDArray[np.float64],
    penalties: NDArray[np.float64],
    weights: NDArray[np.float64],
) -> None:
    terms = len(weights)
    held = np.empty(terms, np.uint64)
    move = np.empty(terms)
    for _ in range(_MAX_STEPS):
        curvature = np.zeros((terms, terms))
        for j in range(terms):
            away = weights[j] - priors[j]
            curvature[j, j] = penalties[j] / np.sqrt(1 + away * away)
            move[j] = -away * curvature[j, j]
        for p in range(len(patterns)):
            word, size, log_odds = patterns[p], 0, 0.0
            while word:
                rest = word & (word - np.uint64(1))
                held[size] = popcount((word ^ rest) - np.uint64(1))
                log_odds += weights[held[size]]
                word, size = rest, size + 1
            chance, ticks = 1 / (1 + np.exp(-log_odds)), counts[p, 0] + counts[p, 1]
            surplus, variance = counts[p, 1] - ticks * chance, ticks * chance * (1 - chance)
            for a in range(size):
                move[held[a]] += surplus
                for b in range(a + 1):
                    curvature[held[a], held[b]] += variance
        _solve(curvature, move)
        largest = 0.0
        for j in range(terms):
            largest = max(largest, abs(move[j]))
        for j in range(terms):
            weights[j] += move[j] / max(largest / _MAX_MOVE, 1.0)
        if largest < _TOLERANCE:
            return


@kernel
def _solve(lower: NDArray[np.float64], vector: NDArray[np.float64]) -> None:
    """Solve a positive definite system in place, given its lower triangle. Numba's own solver would need SciPy."""
    for i in range(len(vector)):
        for j in range(i + 1):
            rest = lower[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = np.sqrt(rest) if i == j else rest / lower[j, j]
        for k in range(i):
            vector[i] -= lower[i, k] * vector[k]
        vector[i] /= lower[i, i]
    for i in range(len(vector) - 1, -1, -1):
        for k in range(i + 1, len(vector)):
            vector[i] -= lower[k, i] * vector[k]
        vector[i] /= lower[i, i]
