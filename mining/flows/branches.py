"""The search among many items, where most pairs never meet.

Each item is searched alone, within the records that hold it and over the later items that are frequent there. So a
branch's bitmaps and masks are small, however many records and items there are.
"""

import numpy as np

from lagrules.mining.bits import ONE, Bitmap, kernel, popcount
from lagrules.mining.flows.search import MAXIMAL, OVERFLOW, extend, holding_all, mask_table, record_bitmaps
from lagrules.mining.flows.sets import Ints, Items, Sets, count_items, numbered, project


@kernel
def search_by_item(
    records: Sets, width: int, least: int, wanted: int, mask_room: Bitmap, found: Sets, steps: int
) -> tuple[int, int]:
    """Fill `found` as one call of `extend` over all items would, and give what that gives."""
    items, total = np.arange(width).astype(np.int32), _variable(0)
    bounds, holding = holders(records, width)
    links, last = np.empty((len(found.items), 2), np.int32), np.full(width, -1, np.int32)
    for item in range(width):
        rows = holding[bounds[item] : bounds[item + 1]]
        counts = count_items(records, rows, width)
        if counts[item] < least:
            continue
        others = _frequent(counts, least, item + 1)
        numbers, masks = numbered(others, width), mask_table(mask_room, len(others))
        bitmaps, powers = record_bitmaps(project(records, rows, numbers), len(others))
        earlier = project(found, _chain(links, last[item]), numbers)
        known, first = _fill_masks(earlier, masks), total
        root, everything = items[item : item + 1], holding_all(items[:0], bitmaps)
        total, steps = extend(
            root, counts[item], everything, others, bitmaps, powers, least, wanted, masks, known, found, total, steps
        )
        if total == OVERFLOW:
            break
        if wanted == MAXIMAL:
            _link(found, first, total, links, last)
    return total, steps


@kernel
def count_sets(records: Sets, width: int, least: int, sets: Sets) -> Ints:
    """How many records hold each of `sets`, or 0 where that is under `least`. No record holds an item numbered -1."""
    offsets, items, _ = sets
    totals = np.zeros(len(offsets) - 1, np.int64)
    rarest = np.empty(len(totals), np.int32)
    for row in range(len(totals)):
        rarest[row] = items[offsets[row] : offsets[row + 1]].min() + 1
    set_bounds, rows = holders(Sets(np.arange(len(totals) + 1), rarest, totals), width + 1)
    bounds, holding = holders(records, width)
    for item in range(width):
        own = rows[set_bounds[item + 1] : set_bounds[item + 2]]
        if not len(own):
            continue
        _, numbers, bitmaps, powers = _branch(records, holding[bounds[item] : bounds[item + 1]], width, least)
        for row in own:
            members = numbers[items[offsets[row] : offsets[row + 1]]]
            if members.min() >= 0:
                count = 0
                for word, bits in enumerate(holding_all(members, bitmaps)):
                    count += popcount(bits) << powers[word]
                totals[row] = count if count >= least else 0
    return totals


@kernel
def largest_supersets(
    records: Sets, width: int, roots: Sets, floors: Ints, ceilings: Ints, mask_room: Bitmap, found: Sets, steps: int
) -> tuple[Ints, int, int]:
    """Fill `found` with the maximal itemsets that hold each of `roots`, where its floor is the least count.

    Only those larger than their root, with a count under its ceiling, are kept. Roots are in the order of a prefix
    tree. Gives the root of each itemset, and then what `extend` gives.
    """
    offsets, items, counts = roots
    root_of, total, least = np.empty(len(found.counts), np.int64), _variable(0), floors.min()
    bounds, holding = holders(records, width)
    item, maximal, known = -1, _variable(MAXIMAL), _variable(0)
    for root in range(len(counts)):
        if floors[root] >= ceilings[root]:
            continue
        members = items[offsets[root] : offsets[root + 1]]
        if members[0] != item:
            item = members[0]
            others, numbers, bitmaps, powers = _branch(records, holding[bounds[item] : bounds[item + 1]], width, least)
        # All of its records have the root's items, so every maximal itemset among them takes those in.
        within, masks, floor = holding_all(numbers[members], bitmaps), mask_table(mask_room, len(others)), floors[root]
        stop, steps = extend(
            members[:0],
            counts[root],
            within,
            others,
            bitmaps,
            powers,
            floor,
            maximal,
            masks,
            known,
            found,
            total,
            steps,
        )
        if stop == OVERFLOW:
            return root_of, stop, steps
        first, total = total, _keep(found, total, stop, len(members), ceilings[root])
        root_of[first:total] = root
    return root_of, total, steps


@kernel
def _variable(constant: int) -> int:
    """Given a constant, Numba would compile `extend` once more for it."""
    return int(np.int64(constant))


@kernel
def _frequent(counts: Ints, least: int, first: int) -> Items:
    """The items from `first` on that have `least`. Comparing whole arrays would make the kernels slow to load."""
    items, found = np.empty(len(counts) - first, np.int32), 0
    for item in range(first, len(counts)):
        items[found] = item
        found += counts[item] >= least
    return items[:found]


@kernel
def _branch(records: Sets, rows: Ints, width: int, least: int) -> tuple[Items, Items, Bitmap, Ints]:
    """The items that are frequent among `rows`, each item's place among those, and their `record_bitmaps`."""
    frequent = _frequent(count_items(records, rows, width), least, _variable(0))
    numbers = numbered(frequent, width)
    bitmaps, powers = record_bitmaps(project(records, rows, numbers), len(frequent))
    return frequent, numbers, bitmaps, powers


@kernel
def _keep(sets: Sets, first: int, stop: int, size: int, ceiling: int) -> int:
    """Of the sets from `first` to `stop`, keep those of over `size` items and under `ceiling`, and give their end."""
    offsets, items, counts = sets
    kept, start = first, offsets[first]
    for row in range(first, stop):
        end = offsets[row + 1]
        if end - start > size and counts[row] < ceiling:
            for at in range(end - start):
                items[offsets[kept] + at] = items[start + at]
            offsets[kept + 1], counts[kept] = offsets[kept] + end - start, counts[row]
            kept += 1
        start = end
    return kept


@kernel
def holders(sets: Sets, width: int) -> tuple[Ints, Ints]:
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
