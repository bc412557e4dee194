"""The two fits: least squares for each sensor, and a logistic regression for all of them."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.forecast.levels import Floats

FOLDS = 4
_MOST_STEPS, _MOST_HALVINGS = 25, 12
# Newton's steps converge so fast that one which promises this share of the loss leaves next to nothing.
_LEAST_GAIN = 0.01
_WIDEST_LOG_ODDS = 30
_LEAST_DRAWS, _CASES_A_DRAW = 2000, 6


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-_WIDEST_LOG_ODDS, _WIDEST_LOG_ODDS))))


def logit(chances: Floats) -> Floats:
    return np.asarray(np.log(chances / (1 - chances)))


def fold_edges(events: int) -> NDArray[np.intp]:
    return np.arange(FOLDS + 1) * events // FOLDS


def ridge(inputs: Floats, targets: Floats, penalty: float) -> tuple[Floats, Floats]:
    """Weights by sensor, target and input, and what they give for each event if its part of the history is left out.

    `inputs` are by sensor, input and event, and `targets` by sensor, target and event.
    """
    folds = [slice(*edges) for edges in pairwise(fold_edges(inputs.shape[2]))]
    squares = np.stack([inputs[..., fold] @ inputs[..., fold].mT for fold in folds])
    products = np.stack([inputs[..., fold] @ targets[..., fold].mT for fold in folds])

    def without_each_fold_and_whole(sums: Floats) -> Floats:
        whole = sums.sum(axis=0, keepdims=True)
        return np.concatenate([whole - sums, whole])

    squares = without_each_fold_and_whole(squares) + penalty * np.eye(inputs.shape[1], dtype=np.float32)
    weights = np.linalg.solve(squares, without_each_fold_and_whole(products)).mT
    held_out = np.concatenate([own @ inputs[..., fold] for own, fold in zip(weights, folds, strict=False)], axis=2)
    return weights[-1], held_out


def logistic(
    terms: Floats, outcomes: Floats, counts: Floats, prior: Floats, penalties: Floats, start: Floats
) -> Floats:
    """The weights of `terms` (by term and case), drawn towards `prior`. A case stands for `counts` cases.

    Newton's method, with steps halved until they gain.
    """

    def loss_at(weights: Floats) -> tuple[float, Floats]:
        log_odds = weights @ terms
        surprise = np.log1p(np.exp(-np.abs(log_odds))) + log_odds.clip(0) - outcomes * log_odds
        return float(counts @ surprise + penalties @ (weights - prior) ** 2 / 2), sigmoid(log_odds)

    weights, (loss, chances) = start, loss_at(start)
    for _ in range(_MOST_STEPS):
        curvature = _curvature(terms, counts * chances * (1 - chances))
        slope = terms @ (counts * (outcomes - chances)) - penalties * (weights - prior)
        step = np.linalg.solve(curvature + np.diag(penalties), slope)
        promised = slope @ step / 2
        for _ in range(_MOST_HALVINGS):
            if (tried := loss_at(weights + step))[0] <= loss:
                break
            step /= 2
        else:
            break
        weights, (loss, chances) = weights + step, tried
        if promised < _LEAST_GAIN * loss:
            break
    return weights


def _curvature(terms: Floats, weights: Floats) -> Floats:
    """The weighted sums of products of the terms. It only steers the steps, so cases drawn by weight will do."""
    draws, running = max(_LEAST_DRAWS, len(weights) // _CASES_A_DRAW), np.cumsum(weights, dtype=np.float64)
    if len(weights) <= draws or not running[-1]:
        scaled = terms * np.sqrt(weights)
    else:
        times = np.diff(np.floor(running * (draws / running[-1]) + 0.5), prepend=0)
        drawn = np.flatnonzero(times > 0)
        scaled = terms.take(drawn, axis=1)
        scaled *= np.sqrt(times[drawn] * (running[-1] / draws)).astype(np.float32)
    return np.asarray(scaled @ scaled.T)
