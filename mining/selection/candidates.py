"""The search for one successor's precursors: every single item, and then the best of them grown an item at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, ahead, count
from lagrules.mining.occurrences import Paths, path_starts
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.mining.selection.scope import Scope
from lagrules.mining.selection.window import Window
from lagrules.models.rules import Episode

DEFAULT_ITEMS = 3
_MAX_ITEMS = 8
_SHORTLIST = 128
_SEEDS = 5
_PARTNERS = 16
_GROWN = 6
_EARNING_MARGIN = 4.0


@dataclass(frozen=True)
class Candidates:
    """Precursors, whose `paths` number the items as the window does. Tables are by horizon and then precursor."""

    paths: Paths
    occurrences: NDArray[np.int64]
    excess: NDArray[np.float64]
    inflation: NDArray[np.float64]
    evidence: NDArray[np.float64]
    """`excess` over `inflation`, less the price of further items; 0 where the rule would miss a threshold."""

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, which: NDArray[Any] | slice) -> Self:
        tables = self.excess[:, which], self.inflation[:, which], self.evidence[:, which]
        return type(self)(self.paths[which], self.occurrences[which], *tables)

    @property
    def promise(self) -> NDArray[np.float64]:
        """The evidence at the best horizon, whatever the confidence and the number of items."""
        return np.asarray((self.excess / self.inflation).max(axis=0))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        paths, *rest = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(np.vstack(paths), *map(np.hstack, rest))


def _best(values: NDArray[np.float64], most: int) -> NDArray[np.intp]:
    """The places of the largest values, largest first, and of equal ones the earliest."""
    places = np.flatnonzero(values >= (np.partition(values, -most)[-most] if len(values) > most else 0))
    return places[np.argsort(-values[places], kind="stable")[:most]]


def signals_of(window: Window, paths: Paths) -> Bitmap:
    """The ticks at which each precursor is known to have occurred."""
    time_bound = window.settings.time_bound
    signals = path_starts(window.bitmaps, paths, time_bound)
    if (serial := _is_serial(paths)).any():
        signals[serial] = ahead(signals[serial], 1 - time_bound)
    return signals


def episode_of(window: Window, path: NDArray[np.int32]) -> Episode:
    return tuple(tuple(window.items[row] for row in sorted(itemset)) for itemset in _itemsets(path))


class Search:
    def __init__(self, outcomes: Outcomes, scope: Scope) -> None:
        self.outcomes, self._scope, self._window = outcomes, scope, outcomes.window
        self._settings = settings = outcomes.window.settings
        self._rows = scope.rows_before(outcomes.successor.sensor)
        self._width = min(settings.max_precursor_items or DEFAULT_ITEMS, _MAX_ITEMS)
        self.trials = len(self._rows) * settings.max_lag
        # Bonferroni's correction for one more item, which may be any, and go before, with or after the others.
        self._price = 2 * log(3 * max(len(self._rows), 1))

    def candidates(self) -> Candidates:
        paths = np.zeros((len(self._rows), self._width), np.int32)
        paths[:, 0] = 2 * self._rows + 2
        singles = self._judge(paths, self._window.bitmaps[self._rows])
        promise = singles.promise
        found = [singles[np.sort(_best(singles.evidence.max(axis=0), _SHORTLIST))]]
        # Chance alone gives the best single item about this much, and growing such items would find nothing.
        if promise.max(initial=0) > 2 * log(max(self.trials, 10)) - 3:
            best = _best(promise, _SHORTLIST)
            parents, partners = singles[self._varied(best, 1)[:_SEEDS]], singles[self._varied(best, 2)[:_PARTNERS]]
            while len(parents) and not parents.paths[0, -1]:
                parents = self._grow(parents, partners)
                found.append(parents)
        return Candidates.concat(found)

    def _varied(self, ranked: NDArray[np.intp], each: int) -> NDArray[np.intp]:
        """The first `each` items of every sensor."""
        columns = self._scope.columns[self._rows[ranked]]
        varied: NDArray[np.intp] = ranked[np.tril(columns == columns[:, None]).sum(axis=1) <= each]
        return varied

    def _judge(self, paths: Paths, signals: Bitmap) -> Candidates:
        settings = self._settings
        tally = self.outcomes.tally(signals)
        support, occurrences = tally.hits.sum(axis=1, dtype=np.int32), count(signals)
        excess = self.outcomes.excess(tally) * (support >= self._window.least_support)
        excess[max(settings.max_lag - settings.time_bound + 1, 0) :, _is_serial(paths)] = 0
        inflation = self.outcomes.inflation(paths)
        evidence = excess / inflation - self._price * (paths.T[1:] > 0).sum(axis=0)
        confident = support >= (settings.confidence_floor - 1e-9) * occurrences
        return Candidates(paths, occurrences, excess, inflation, evidence.clip(0) * confident)

    def _grow(self, parents: Candidates, partners: Candidates) -> Candidates:
        """The best precursors of one more item, in which every item earns its place."""
        rows = (partners.paths[:, 0] - 1) // 2
        shapes = [(parent, *shape) for parent, path in enumerate(parents.paths) for shape in self._shapes(path)]
        parent_of, places, kinds = np.array([shape[:3] for shape in shapes]).T
        paths = np.repeat(self._padded([shape[3] for shape in shapes])[:, None], len(rows), axis=1)
        paths[np.arange(len(shapes)), :, places] = 2 * rows + kinds[:, None]
        shape_of, partner_of = np.nonzero(self._well_formed(paths))
        paths = paths[shape_of, partner_of]
        children = self._judge(paths, signals_of(self._window, paths))
        children = children[self._beats(children, parents[parent_of[shape_of]], partners[partner_of])]
        if not len(children):
            return children
        children = children[_best(children.promise + children.evidence.max(axis=0), 2 * _GROWN)]
        parts = self._padded([part for path in children.paths for part in _parts(path)])
        judged, each = self._judge(parts, signals_of(self._window, parts)), len(parts) // len(children)
        earned = self._beats(children, *(judged[place::each] for place in range(each)))
        return children[earned & self._order_matters(children)][:_GROWN]

    def _order_matters(self, children: Candidates) -> NDArray[np.bool_]:
        """Whether each sequence says more, at its best horizon, than its items do all at once at any tick it spans."""
        serial, paths = _is_serial(children.paths), children.paths.copy()
        if not serial.any():
            return ~serial
        paths[:, 1:] -= (paths[:, 1:] > 0) & (paths[:, 1:] % 2 == 0)
        together, spanned = signals_of(self._window, paths), self._settings.time_bound
        tally = self.outcomes.tally(np.vstack([ahead(together, -back) for back in range(spanned)]))
        rival = self.outcomes.excess(tally).reshape(-1, spanned, len(paths)).max(axis=1)
        best = children.excess.argmax(axis=0), np.arange(len(paths))
        return np.asarray(~serial | (children.excess[best] > rival[best]))

    def _shapes(self, path: NDArray[np.int32]) -> Iterator[tuple[int, int, list[int]]]:
        """Each way to add an item: its place, 1 to join an itemset or 2 to open one, and the path with room for it."""
        labels = [label for label in path.tolist() if label]
        for place in range(len(labels) + 1):
            if place == len(labels) or labels[place] % 2 == 0:
                for kind in (1, 2) if place else (2,):
                    yield place, kind, [*labels[:place], 0, *labels[place:]]

    def _well_formed(self, paths: Paths) -> NDArray[np.bool_]:
        """An itemset names a sensor once, and the clock is no part of a sequence."""
        used, rows = paths > 0, (paths - 1) // 2
        itemset, columns = np.cumsum(used & (paths % 2 == 0), axis=-1), self._scope.columns[rows]
        good = (itemset[..., -1] == 1) | ~(used & self._scope.is_clock[rows]).any(axis=-1)
        for last in range(1, self._width):
            twice = (columns[..., :last] == columns[..., last, None]) & (
                itemset[..., :last] == itemset[..., last, None]
            )
            good &= ~(used[..., last] & twice.any(axis=-1))
        result: NDArray[np.bool_] = good
        return result

    def _beats(self, children: Candidates, *parts: Candidates) -> NDArray[np.bool_]:
        """Whether each child says clearly more, at some horizon, than each of its parts says at any."""
        margin = (self._price + _EARNING_MARGIN) * children.inflation
        beats = np.ones(margin.shape, np.bool_)
        for part in parts:
            best = part.excess.max(axis=0)
            needed = best + margin
            if self._settings.confidence_floor:
                # A part that misses min_confidence is no rival: the child need only beat a random sample of it.
                share = np.minimum(children.occurrences / np.maximum(part.occurrences, 1), 1)
                sample = (np.sqrt(share * best) + np.sqrt((1 - share) * margin)) ** 2
                needed = np.where(part.evidence.any(axis=0), needed, sample)
            beats &= children.excess > needed
        return np.asarray(beats.any(axis=0))

    def _padded(self, paths: list[list[int]]) -> Paths:
        return np.array([path + [0] * (self._width - len(path)) for path in paths], np.int32)


def _is_serial(paths: Paths) -> NDArray[np.bool_]:
    later = np.ascontiguousarray(paths.T[1:])
    return np.asarray(((later > 0) & (later & 1 == 0)).any(axis=0))


def _itemsets(path: NDArray[np.int32]) -> list[list[int]]:
    itemsets: list[list[int]] = []
    for label in filter(None, path.tolist()):
        if label % 2 == 0:
            itemsets.append([])
        itemsets[-1].append((label - 1) // 2)
    return itemsets


def _parts(path: NDArray[np.int32]) -> Iterator[list[int]]:
    """The path without each of its items in turn."""
    labels = [label for label in path.tolist() if label]
    for place, label in enumerate(labels):
        rest = labels[place + 1 :]
        if rest and label % 2 == 0:
            rest[0] += rest[0] % 2
        yield labels[:place] + rest
