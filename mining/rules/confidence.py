"""Confidence: the counts that `min_confidence` needs, in exact arithmetic, and how sure an estimate is."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lagrules.models.thresholds import as_written

_DEVIATIONS = 1.96
_DEVIATIONS_OVER_THE_RATE = 3


def needed_counts(counts: NDArray[np.integer[Any]], min_confidence: float) -> NDArray[np.int64]:
    """The least count, and at least 1, that a rule needs where its first side has each of `counts`.

    >>> needed_counts(np.array([0, 5, 6]), 0.8).tolist()
    [1, 4, 5]
    """
    numerator, denominator = as_written(min_confidence).as_integer_ratio()
    distinct, places = np.unique(counts, return_inverse=True)
    return np.array([max(1, -(-count * numerator // denominator)) for count in distinct.tolist()], np.int64)[places]


def interval(confidence: NDArray[np.floating], trials: NDArray[np.number]) -> dict[str, NDArray[np.float64]]:
    """Wilson's 95% interval for the rate that a confidence estimates, from so many independent trials.

    >>> interval(np.array([13 / 21]), np.array([21]))
    {'confidence_low': array([0.409]), 'confidence_high': array([0.792])}
    """
    spread = _DEVIATIONS**2 / np.maximum(trials, 1e-9)
    middle, half = confidence + spread / 2, np.sqrt(spread * confidence * (1 - confidence) + spread**2 / 4)
    low, high = np.abs(middle - half) / (1 + spread), (middle + half) / (1 + spread)
    return {"confidence_low": low.round(3), "confidence_high": high.round(3)}


def beats_the_rate(support: ArrayLike, trials: ArrayLike, rate: ArrayLike) -> NDArray[np.bool_]:
    """Whether a state rule's successor is clearly likelier after its precursor than at any time.

    Beating the sensor's own state does not ensure that. A dry month that is not dry for the time of year is in winter,
    so it tells of rain in six months; but "not dry for the time of year" alone tells nothing.

    >>> beats_the_rate([332, 400], 616, 0.54).tolist()
    [False, True]
    """
    expected = np.multiply(trials, rate)
    return np.asarray(support > expected + _DEVIATIONS_OVER_THE_RATE * np.sqrt(expected * np.subtract(1, rate)))


def rounded(values: Iterable[float], digits: int) -> NDArray[np.float64]:
    """To significant digits."""
    return np.array([float(f"{value:.{digits}g}") for value in values], np.float64)
