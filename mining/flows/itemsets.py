"""MAR_Sub: the frequent itemsets of a body of records, or only the maximal ones.

Records are read once, into distinct sets with counts (the paper's SIS). Where the paper then tries every subset of
every record, this searches outwards from the frequent items, the rarest first.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.flows.branches import search_by_item
from lagrules.mining.flows.search import OVERFLOW, extend, mask_table, record_bitmaps, reserve
from lagrules.mining.flows.sets import Baskets, Ints, Names, Sets, count_items, numbered, project
from lagrules.models.errors import LimitError
from lagrules.models.thresholds import least_count

MAX_ITEMS = 20_000
MAX_ITEMSETS = 3_000_000
MAX_STEPS = 10_000_000_000
MAX_UNDIVIDED = 255
"""With more frequent items than this, each is searched alone."""
_MEAN_SIZE = 20
"""How many items there is room for, for each itemset."""


@dataclass(frozen=True)
class Itemsets:
    """Itemsets of a body of `records`, over items numbered from the rarest to the commonest."""

    names: Names
    sets: Sets
    records: int

    def frame(self) -> pl.DataFrame:
        """Columns `itemset`, `count` and `support`: the largest itemsets first, and of those the most frequent."""
        sets = self.sets
        rows = np.lexsort((_falling(sets.counts), _falling(sets.sizes)))
        counts = sets.counts[rows]
        return pl.DataFrame(
            {"itemset": sets.named(self.names, rows), "count": counts, "support": counts / self.records}
        )


def mine_itemsets(baskets: Baskets, min_support: float, maximal: bool) -> Itemsets:
    """The non-empty itemsets that `min_support` of the records hold. All of them come in the order of a prefix tree."""
    everything = np.arange(len(baskets.records.counts))
    total = int(baskets.records.counts.sum())
    least = least_count(min_support, total)
    counts = count_items(baskets.records, everything, baskets.width)
    frequent = (counts >= least).nonzero()[0]
    if len(frequent) > MAX_ITEMS:
        raise _too_low(min_support, f"over {MAX_ITEMS:,} frequent items")
    ranked = sorted(zip(counts[frequent].tolist(), baskets.names(frequent), frequent.tolist(), strict=True))
    numbers = numbered(np.array([item for _, _, item in ranked], np.int32), baskets.width)
    found = _search(project(baskets.records, everything, numbers), len(ranked), least, maximal, min_support)
    return Itemsets([name for _, name, _ in ranked], found, total)


def _search(records: Sets, width: int, least: int, maximal: bool, min_support: float) -> Sets:
    # Memory is taken only as it is written, but asking for much takes time, which many small intervals would feel.
    room = min(MAX_ITEMSETS, 1 + (len(records.counts) << int(records.sizes.max(initial=0))), 1 + (1 << width))
    found, mask_room = reserve(room, room * _MEAN_SIZE + width, min(room * (width // 64 + 1), 8 * MAX_ITEMSETS))
    if width > MAX_UNDIVIDED:
        total, steps = search_by_item(records, width, least, maximal, mask_room, found, MAX_STEPS)
    else:
        items, count = np.arange(width, dtype=np.int32), int(records.counts.sum())
        bitmaps, powers = record_bitmaps(records, width)
        masks = mask_table(mask_room, width)
        total, steps = extend(items[:0], count, items, bitmaps, powers, least, maximal, masks, 0, found, 0, MAX_STEPS)
    if total == OVERFLOW:
        raise _too_low(min_support, "too long a search" if steps < 0 else f"over {MAX_ITEMSETS:,} itemsets")
    return Sets(found.offsets[: total + 1], found.items[: found.offsets[total]], found.counts[:total])


def _falling(values: Ints) -> NDArray[Any]:
    """A key that sorts the largest first, in the narrowest type: NumPy sorts up to 16 bits without comparing."""
    largest = int(values.max(initial=0))
    return (largest - values).astype(np.min_scalar_type(largest))


def _too_low(min_support: float, outcome: str) -> LimitError:
    return LimitError(f"min_support of {min_support} gives {outcome}; raise min_support")
