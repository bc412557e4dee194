"""Of a successor's significant precursors, the few that each add something to the others.

This is forward selection in a least-squares regression of the outcome, one for each stratum and horizon. It needs only
counts of ticks: those that two signals share, and those that a signal shares with an outcome.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, ahead, count, count_both, count_pairs, kernel
from lagrules.mining.selection.candidates import Candidates, episode_of, signals_of
from lagrules.mining.selection.history import history_bitmaps
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.mining.selection.window import delay
from lagrules.models.rules import Episode, Item, rule_id

_LEAST_GAIN = 4.0
# These keep a handful of ticks, or a stratum whose outcome hardly varies, from looking like a large gain.
_EXTRA_TICKS = 3.0
_EXTRA_VARIANCE = 0.02
# That a state will begin is news; that it will last is less so.
_LASTING_WORTH = 0.25
_COPY_SHARE = 0.9


class Choice(NamedTuple):
    precursor: Episode
    successor: Item
    lag: int
    gain: float
    """What the rule adds to the sensor's own history and to the choices before it, as a squared normal deviate."""

    @property
    def id(self) -> str:
        return rule_id(self.precursor, ((self.successor,),), self.lag)


def choose(outcomes: Outcomes, candidates: Candidates, least_evidence: float) -> list[Choice]:
    window, settings = outcomes.window, outcomes.window.settings
    candidates = candidates[candidates.evidence.max(axis=0) >= least_evidence]
    if not len(candidates):
        return []
    signals = np.vstack([signals_of(window, candidates.paths), history_bitmaps(outcomes)])
    tally = outcomes.tally(signals)
    variances = outcomes.rates * (1 - outcomes.rates) + _EXTRA_VARIANCE
    surplus = (tally.hits - tally.observed * outcomes.rates[..., None]) / np.sqrt(variances)[..., None]
    surplus = np.ascontiguousarray(surplus.swapaxes(0, 1))
    weights = np.ascontiguousarray(1 / candidates.inflation)
    significant = np.ascontiguousarray(candidates.evidence >= least_evidence)
    worth = np.array([_LASTING_WORTH if state in outcomes.wanted else 1.0 for state in (*outcomes.states, "")])
    rows, horizons = np.zeros((2, settings.rules_per_target), np.int64)
    gains = np.zeros(settings.rules_per_target)
    chosen = _forward(signals, outcomes.strata, surplus, weights, significant, worth, rows, horizons, gains)
    choices = []
    for place in _originals(signals[rows[:chosen]], horizons[:chosen], outcomes.holds):
        precursor = episode_of(window, candidates.paths[rows[place]])
        lag = int(horizons[place]) + delay(precursor, settings.time_bound)
        choices.append(Choice(precursor, outcomes.successor, lag, float(gains[place])))
    return choices


def _originals(signals: Bitmap, horizons: NDArray[np.int64], holds: Bitmap) -> list[int]:
    """The rules that do not merely repeat the successes of a better one, which is as sure and warns as early."""
    if len(signals) < 2:
        return list(range(len(signals)))
    due = np.array([ahead(signal, -horizon) for signal, horizon in zip(signals, horizons.tolist(), strict=True)])
    shared = count_pairs(due & holds, due)
    successes = shared.diagonal()
    confidence = successes / count(signals)
    copies = (shared >= _COPY_SHARE * successes[:, None]) & (confidence >= confidence[:, None])
    copies &= horizons >= horizons[:, None]
    originals: list[int] = np.flatnonzero(~np.tril(copies, -1).any(axis=1)).tolist()
    return originals


@kernel
def _forward(
    signals: Bitmap,
    strata: Bitmap,
    surplus: NDArray[np.float64],
    weights: NDArray[np.float64],
    significant: NDArray[np.bool_],
    worth: NDArray[np.float64],
    rows: NDArray[np.int64],
    horizons: NDArray[np.int64],
    gains: NDArray[np.float64],
) -> int:
    """Fill `rows`, `horizons` and `gains`, and say how far. The signals after the candidates are taken in first."""
    candidates = len(weights[0])
    given = len(signals) - candidates
    basis = np.zeros((len(strata), 1 + given + len(rows), len(signals)))
    spread = np.zeros((len(strata), len(signals)))
    for k in range(len(strata)):
        size = max(count_both(strata[k], strata[k]), 1)
        for i in range(len(signals)):
            ticks = count_both(signals[i], strata[k])
            basis[k, 0, i] = ticks / np.sqrt(size)
            spread[k, i] = ticks - ticks * ticks / size
    for step in range(given + len(rows)):
        taken, chosen = candidates + step, step - given
        if chosen >= 0:
            taken = -1
            for i in range(candidates):
                horizon, merit = _best_horizon(i, surplus, spread, weights, significant, worth)
                if horizon and merit > gains[chosen]:
                    taken, horizons[chosen], gains[chosen] = i, horizon, merit
            if taken < 0:
                return chosen
            rows[chosen] = taken
        for k in range(len(strata)):
            _take_in(signals, strata[k], taken, basis[k], step + 1, spread[k], surplus[k])
    return len(rows)


@kernel
def _best_horizon(
    i: int,
    surplus: NDArray[np.float64],
    spread: NDArray[np.float64],
    weights: NDArray[np.float64],
    significant: NDArray[np.bool_],
    worth: NDArray[np.float64],
) -> tuple[int, float]:
    """The horizon at which candidate i explains most, or 0 if it adds too little at any, and its largest gain."""
    horizon, most, merit = 0, 0.0, 0.0
    for h in range(len(weights)):
        if significant[h, i]:
            explained, news = 0.0, 0.0
            for k in range(len(spread)):
                part = surplus[k, h, i] * abs(surplus[k, h, i]) / (spread[k, i] + _EXTRA_TICKS)
                explained += part
                news += part * worth[k]
            if explained * weights[h, i] >= _LEAST_GAIN:
                merit = max(merit, news * weights[h, i])
                if news > most:
                    horizon, most = h + 1, news
    return horizon, merit


@kernel
def _take_in(
    signals: Bitmap,
    stratum: Bitmap,
    taken: int,
    basis: NDArray[np.float64],
    step: int,
    spread: NDArray[np.float64],
    surplus: NDArray[np.float64],
) -> None:
    """One step of Cholesky's method: remove from every signal what the taken one explains."""
    if spread[taken] < 0.25:
        for h in range(len(surplus)):
            surplus[h, taken] = 0.0
        return
    within = np.empty(len(stratum), np.uint64)
    for w in range(len(stratum)):
        within[w] = signals[taken, w] & stratum[w]
    norm = np.sqrt(spread[taken])
    for i in range(len(signals)):
        shared = float(count_both(signals[i], within))
        for earlier in range(step):
            shared -= basis[earlier, i] * basis[earlier, taken]
        basis[step, i] = shared / norm
        spread[i] -= basis[step, i] * basis[step, i]
    for h in range(len(surplus)):
        explained = surplus[h, taken] / norm
        for i in range(len(signals)):
            surplus[h, i] -= explained * basis[step, i]
