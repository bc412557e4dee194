"""The prefix tree of frequent episodes, as rows of paths in preorder (see `paths`).

Support is not anti-monotone over all sub-episodes, so only two facts prune: a child's starts are among its parent's,
and an item that joins an itemset leaves no more starts than it does without the item before it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap, count, kernel
from lagrules.mining.episodes.occurrences import extend, last_row, open_itemset, support_with
from lagrules.mining.episodes.paths import Paths, item_of, label_of, opens_itemset, renumbered
from lagrules.mining.threads import chunks, spread
from lagrules.models.errors import LimitError

MAX_EPISODES = 2_000_000
MAX_WORDS_READ = 30_000_000_000
"""A limit on the work of one search, which is reached in some seconds."""
WORDS_PER_TRY = 16
"""Beside its bitmaps, each episode or rule that is tried costs about as much as reading this many words."""

_THREADED_WORDS = 200_000
_MOST_TASKS = 32


class Tree(NamedTuple):
    paths: Paths
    support: NDArray[np.int64]


def grow(
    bitmaps: Bitmap,
    least: int,
    time_bound: int,
    max_items: int | None,
    advice: str,
    usable: NDArray[np.bool_] | None = None,
    within: Bitmap | None = None,
) -> Tree:
    """Every episode of `usable` items that has `least` starts, at least 1, among the positions `within`.

    Past a limit, raises a `LimitError` that ends with `advice`.
    """
    enough = count(bitmaps) >= least
    items = np.flatnonzero(enough if usable is None else enough & usable)
    bitmaps = bitmaps[items]
    words = bitmaps.shape[1]
    # An itemset any larger has more frequent subsets than the limit allows, so this hides nothing.
    deepest = max(1, time_bound * min(len(items), MAX_EPISODES.bit_length() + 1))
    deepest = min(deepest, max_items or deepest)
    max_tries = MAX_WORDS_READ // ((words + WORDS_PER_TRY) * max(1, time_bound - 1))
    alone = count(bitmaps if within is None else bitmaps & within)
    threaded = deepest > 1 and len(items) ** 2 * words > _THREADED_WORDS
    share = max(1, len(items) // _MOST_TASKS if threaded else len(items))
    largest_branch = 2 * share * (2 * len(items)) ** min(deepest - 1, 32)
    found, tries = 0, 0

    def search(roots: range) -> tuple[NDArray[np.int64], int]:
        nodes = np.empty((max(0, min(MAX_EPISODES + 1 - found, largest_branch)), 3), np.int64)
        ends, openings = np.zeros((2, deepest + 1, time_bound, words), np.uint64)
        openings[0, 0] = ~np.uint64(0) if within is None else within
        support = np.zeros((deepest + 1, label_of(len(items), opens=False)), np.int64)
        support[0, label_of(np.arange(len(items)), opens=True)] = alone
        size, tried = _grow(bitmaps, roots.start, roots.stop, least, max_tries - tries, support, ends, openings, nodes)
        return nodes[:size].copy(), tried

    branches = [np.empty((0, 3), np.int64)]
    for nodes, tried in spread(search, chunks(range(len(items)), share)):
        branches.append(nodes)
        found, tries = found + len(nodes), tries + tried
        if found > MAX_EPISODES:
            raise LimitError(f"more than {MAX_EPISODES:,} episodes are frequent; {advice}")
        if tries > max_tries:
            raise LimitError(f"there are more than {max_tries:,} episodes to try on a stream this long; {advice}")
    size, label, support = np.concatenate(branches).T.copy()
    paths = np.zeros((found, size.max(initial=1)), np.int32)
    _fill_paths(size, label, paths)
    return Tree(renumbered(paths, items), support)


@kernel
def _grow(
    bitmaps: Bitmap,
    first_root: int,
    end_root: int,
    least: int,
    max_tries: int,
    support: NDArray[np.int64],
    ends: Bitmap,
    openings: Bitmap,
    nodes: NDArray[np.int64],
) -> tuple[int, int]:
    """Write (size, label, support) for the episodes that begin with these items, until `nodes` or the tries run out.

    `support[d, label]` is the support of each child of the current path's first d labels.
    """
    deepest, time_bound, labels = len(ends) - 1, ends.shape[1], support.shape[1]
    path = np.zeros(deepest + 1, np.int64)
    itemsets = np.zeros(deepest + 1, np.int64)
    starts = np.zeros(bitmaps.shape[1], np.uint64)
    found, tries, depth = 0, 0, 0
    path[0] = label_of(first_root, opens=True) - 1
    while depth >= 0 and found < len(nodes) and tries <= max_tries:
        path[depth] += 1
        label = path[depth]
        if label >= (label_of(end_root, opens=False) if depth == 0 else labels):
            depth -= 1
            continue
        if support[depth, label] < least:
            continue
        nodes[found, 0], nodes[found, 1], nodes[found, 2] = depth + 1, label, support[depth, label]
        found += 1
        if depth + 1 < deepest:
            opens = opens_itemset(label)
            sets = itemsets[depth] + (1 if opens else 0)
            last = last_row(sets, time_bound)
            bases = openings[depth] if opens else ends[depth]
            extend(bases, sets - 1, last, bitmaps[item_of(label)], ends[depth + 1], starts)
            depth += 1
            itemsets[depth], path[depth] = sets, 0
            for child in range(labels):
                support[depth, child] = 0
            for item in range(item_of(label) + 1, len(bitmaps)):
                if support[depth - 1, label_of(item, opens)] >= least:
                    tries += 1
                    support[depth, label_of(item, opens=False)] = support_with(
                        ends[depth], sets - 1, last, bitmaps[item], starts
                    )
            if sets < time_bound:
                open_itemset(ends[depth], sets - 1, last, openings[depth])
                tries += len(bitmaps)
                for item in range(len(bitmaps)):
                    support[depth, label_of(item, opens=True)] = support_with(
                        openings[depth], sets, time_bound - 1, bitmaps[item], starts
                    )
    return found, tries


@kernel
def _fill_paths(size: NDArray[np.int64], label: NDArray[np.int64], paths: Paths) -> None:
    for row in range(len(paths)):
        for depth in range(size[row] - 1):
            paths[row, depth] = paths[row - 1, depth]
        paths[row, size[row] - 1] = label[row]
