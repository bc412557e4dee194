"""What became of one successor at each horizon, split by the state that its own sensor was in.

Everything here is placed at "now", the tick at which a precursor is complete. A stratum is the ticks at which the
successor's sensor was in one state; a precursor is only ever compared with other ticks of the same stratum. Ticks whose
outcome was not observed are left out.
"""

from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, count, kernel, popcount, word_ahead
from lagrules.mining.occurrences import Paths
from lagrules.mining.selection.window import Window
from lagrules.models.rules import Item

MAX_STRATA = 10
_RESIDUAL_UNIT = 1024


class Tally(NamedTuple):
    """Counts by horizon, stratum and signal."""

    observed: NDArray[np.int32]
    hits: NDArray[np.int32]


class Outcomes:
    """Arrays are indexed by horizon - 1 and then by stratum.

    The strata are `states`, and then one for any other state or none. `usual` is the sensor's commonest state outside
    the successor, as a stratum.
    """

    def __init__(self, window: Window, successor: Item) -> None:
        self.window, self.successor = window, successor
        sensor = successor.sensor
        self.wanted = window.plain_states(successor.state)
        first = [] if successor.state in window.ranges else [successor.state]
        self.states = tuple(dict.fromkeys(chain(first, window.readings[sensor], islice(window.totals, MAX_STRATA))))
        self.states = self.states[: MAX_STRATA - 1]
        self.usual = next((k for k, state in enumerate(self.states) if state not in self.wanted), len(self.states))
        bitmaps = window.bitmaps_of([successor, *(Item(sensor, state) for state in self.states), successor])
        bitmaps[-1] = window.present & ~np.bitwise_or.reduce(bitmaps[1:-1])
        self.holds, self.strata = bitmaps[0], bitmaps[1:]
        self.observed, self.hits = map(count, self._futures())
        self.rates = self.hits / np.maximum(self.observed, 1)

    def tally(self, signals: Bitmap) -> Tally:
        """How often the outcome was observed, and how often it was the successor, after each signal."""
        columns = np.ascontiguousarray(signals.T)
        return Tally(*(_count_within(columns, masks) for masks in self._futures()))

    def excess(self, tally: Tally) -> NDArray[np.float64]:
        """By horizon and signal, how far the hits exceed the baseline: a squared normal deviate, or 0 if they do not.

        Each stratum gives the signed root of its likelihood ratio, which is sound for rare events too, and these are
        averaged with the weights of the Mantel-Haenszel test.
        """
        return _excess(*tally, self.observed, self.hits, _entropy_terms(len(self.window.events).bit_length()))

    def inflation(self, paths: Paths) -> NDArray[np.float64]:
        """By horizon and precursor, how many ticks are worth one independent trial.

        This is Bartlett's formula for the variance of a correlation between two independent, persistent series. A
        precursor counts as being as persistent as the most persistent of its items.
        """
        return _inflation(paths, self.window.persistence, self._memory)

    @cached_property
    def _memory(self) -> NDArray[np.float64]:
        return _residual_autocorrelation(*self._futures(), self.rates, self.window.shifts)

    def _futures(self) -> tuple[Bitmap, Bitmap]:
        """The ticks whose outcome was observed, and those whose outcome was the successor. Too many to keep."""
        known, horizons = self.window.known[self.successor.sensor], self.window.settings.max_lag
        return _split_futures(known, self.strata, horizons), _split_futures(self.holds, self.strata, horizons)


@lru_cache(maxsize=4)
def _entropy_terms(bits: int) -> NDArray[np.float64]:
    counts = np.arange(2**bits, dtype=np.float64)
    terms: NDArray[np.float64] = counts * np.log(np.maximum(counts, 1))
    return terms


@kernel
def _split_futures(bitmap: Bitmap, strata: Bitmap, horizons: int) -> Bitmap:
    words = len(bitmap)
    futures = np.zeros((horizons, len(strata), words), np.uint64)
    for h in range(horizons):
        skip, shift = (h + 1) // 64, (h + 1) % 64
        for k in range(len(strata)):
            for w in range(words - skip - 1):
                futures[h, k, w] = strata[k, w] & word_ahead(bitmap[w + skip], bitmap[w + skip + 1], shift)
    return futures


@kernel
def _count_within(columns: Bitmap, masks: Bitmap) -> NDArray[np.int32]:
    # With a signal to a column, the inner loop is long however short the window, and empty words cost nothing.
    counts = np.zeros((masks.shape[0], masks.shape[1], columns.shape[1]), np.int32)
    for h in range(masks.shape[0]):
        for k in range(masks.shape[1]):
            for w in range(masks.shape[2]):
                mask = masks[h, k, w]
                if mask:
                    for i in range(columns.shape[1]):
                        counts[h, k, i] += popcount(columns[w, i] & mask)
    return counts


@kernel
def _excess(
    observed_after: NDArray[np.int32],
    hits_after: NDArray[np.int32],
    observed: NDArray[np.int64],
    hits: NDArray[np.int64],
    terms: NDArray[np.float64],
) -> NDArray[np.float64]:
    excess = np.zeros((len(hits), hits_after.shape[2]))
    for h in range(len(hits)):
        variance = np.zeros(excess.shape[1])
        for k in range(hits.shape[1]):
            n, y = observed[h, k], hits[h, k]
            if 0 < y < n:
                scale, fixed = y * (n - y) / float(n) ** 3, terms[y] + terms[n - y] - terms[n]
                for i in range(len(variance)):
                    a, b = observed_after[h, k, i], hits_after[h, k, i]
                    cells = terms[b] + terms[a - b] + terms[y - b] + terms[n - a - y + b]
                    weight = scale * a * (n - a)
                    root = np.sqrt(2 * abs(cells - terms[a] - terms[n - a] - fixed) * weight)
                    excess[h, i] += np.copysign(root, float(b * n - a * y))
                    variance[i] += weight
        for i in range(len(variance)):
            excess[h, i] = max(excess[h, i], 0.0) ** 2 / max(variance[i], 1e-12)
    return excess


@kernel
def _inflation(paths: Paths, persistence: NDArray[np.float64], memory: NDArray[np.float64]) -> NDArray[np.float64]:
    inflation = np.ones((len(memory), len(paths)))
    for i in range(len(paths)):
        for label in paths[i]:
            for h in range(len(memory) if label else 0):
                total = 0.0
                for s in range(memory.shape[1]):
                    total += persistence[(label - 1) // 2, s] * memory[h, s]
                inflation[h, i] = max(inflation[h, i], 1 + 2 * total)
    return inflation


@kernel
def _residual_autocorrelation(
    observed: Bitmap, hits: Bitmap, rates: NDArray[np.float64], shifts: NDArray[np.int64]
) -> NDArray[np.float64]:
    # Residuals are whole numbers so that their sums vectorise and still come out the same on every machine.
    correlation = np.zeros((len(rates), len(shifts)))
    for h in range(len(rates)):
        residuals = np.zeros(64 * observed.shape[2], np.int16)
        for k in range(rates.shape[1]):
            expected = int(rates[h, k] * _RESIDUAL_UNIT + 0.5)
            for w in range(observed.shape[2]):
                word = observed[h, k, w]
                while word:
                    rest = word & (word - np.uint64(1))
                    bit = word ^ rest
                    outcome = _RESIDUAL_UNIT if hits[h, k, w] & bit else 0
                    residuals[64 * w + popcount(bit - np.uint64(1))] = outcome - expected
                    word = rest
        variance = max(_dot(residuals, residuals), 1)
        for s in range(len(shifts)):
            correlation[h, s] = max(_dot(residuals[shifts[s] :], residuals), 0) / variance
    return correlation


@kernel
def _dot(short: NDArray[np.int16], long: NDArray[np.int16]) -> int:
    total = 0
    for t in range(len(short)):
        total += int(short[t]) * int(long[t])
    return total
