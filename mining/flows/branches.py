"""The search among many items, where most pairs never meet.

Each item is searched alone, within the records that hold it and over the later items that are frequent there. So a
branch's bitmaps and masks are small, however many records and items there are.
"""

import numpy as np

from lagrules.mining.bits import ONE, Bitmap, kernel
from lagrules.mining.flows.search import OVERFLOW, extend, mask_table, record_bitmaps
from lagrules.mining.flows.sets import Ints, Items, Sets, count_items, numbered, project


@kernel
def search_by_item(
    records: Sets, width: int, least: int, maximal: bool, mask_room: Bitmap, found: Sets, steps: int
) -> tuple[int, int]:
    """Fill `found` as one call of `extend` over all items would, and give what that gives."""
    items, total = np.arange(width).astype(np.int32), 0
    bounds, holding = _holders(records, width)
    links, last = np.empty((len(found.items), 2), np.int32), np.full(width, -1, np.int32)
    for item in range(width):
        rows = holding[bounds[item] : bounds[item + 1]]
        counts = count_items(records, rows, width)
        if counts[item] < least:
            continue
        others = items[item + 1 :][counts[item + 1 :] >= least]
        numbers, masks = numbered(others, width), mask_table(mask_room, len(others))
        bitmaps, powers = record_bitmaps(project(records, rows, numbers), len(others))
        earlier = project(found, _chain(links, last[item]), numbers)
        known, first = _fill_masks(earlier, masks), total
        root = items[item : item + 1]
        total, steps = extend(
            root, counts[item], others, bitmaps, powers, least, maximal, masks, known, found, total, steps
        )
        if total == OVERFLOW:
            break
        if maximal:
            _link(found, first, total, links, last)
    return total, steps


@kernel
def _holders(sets: Sets, width: int) -> tuple[Ints, Ints]:
    """The sets that hold item i are `rows[bounds[i] : bounds[i + 1]]`; this gives `bounds` and `rows`."""
    offsets, items, counts = sets
    bounds, rows = np.zeros(width + 2, np.int64), np.empty(len(items), np.int64)
    for item in items:
        bounds[item + 2] += 1
    for item in range(width):
        bounds[item + 2] += bounds[item + 1]
    for row in range(len(counts)):
        for item in items[offsets[row] : offsets[row + 1]]:
            rows[bounds[item + 1]] = row
            bounds[item + 1] += 1
    return bounds, rows


@kernel
def _link(sets: Sets, first: int, stop: int, links: Items, last: Items) -> None:
    """Beside each item of these sets, write its set and where that item was `last`, so that its places form a chain."""
    for row in range(first, stop):
        for at in range(sets.offsets[row], sets.offsets[row + 1]):
            links[at, 0], links[at, 1] = row, last[sets.items[at]]
            last[sets.items[at]] = at


@kernel
def _chain(links: Items, last: int) -> Ints:
    """The sets on the chain that ends at `last`."""
    rows = []
    while last >= 0:
        rows.append(np.int64(links[last, 0]))
        last = links[last, 1]
    return np.array(rows)


@kernel
def _fill_masks(sets: Sets, masks: Bitmap) -> int:
    """Write as many of `sets` as there is room for, and give how many that is."""
    offsets, items, counts = sets
    known = min(len(counts), masks.shape[1])
    for row in range(known):
        for word in range(len(masks)):
            masks[word, row] = 0
        for item in items[offsets[row] : offsets[row + 1]]:
            masks[item >> 6, row] |= ONE << np.uint64(item & 63)
    return known
