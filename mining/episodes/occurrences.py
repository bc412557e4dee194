"""Minimal occurrences of serial episodes, 64 ticks at a time.

No two minimal occurrences share a start, so an episode's occurrences are one bitmap of starts. To extend an episode
one also needs its `ends`: row e holds the starts whose last itemset can lie e ticks on. A start counts for row e only
while it is the latest from which the earlier itemsets fit before that tick; otherwise the occurrence is not minimal.

Every item's bitmap must end in a word of zeros, as a timeline's do.
"""

from collections.abc import Sequence

import numpy as np

from lagrules.mining.bits import Bitmap, kernel, popcount, word_ahead
from lagrules.mining.episodes.paths import Paths, item_of, label_of, opens_itemset


def episode_starts(itemsets: Sequence[Bitmap] | Bitmap, time_bound: int) -> Bitmap:
    """The starts of an episode's minimal occurrences, given for each itemset the AND of its items' bitmaps.

    On `a a b`, `(a)(b)` starts at the second tick only:

    >>> a, b = np.array([[0b011, 0], [0b100, 0]], np.uint64)
    >>> bin(episode_starts([a, b], time_bound=3)[0])
    '0b10'
    """
    path = label_of(np.arange(len(itemsets), dtype=np.int32), opens=True)
    starts: Bitmap = path_starts(np.array(itemsets, np.uint64), path[None], time_bound)[0]
    return starts


@kernel
def extend(bases: Bitmap, first: int, last: int, item: Bitmap, ends: Bitmap, starts: Bitmap) -> int:
    """Require `item` in the last itemset: fill rows `first` to `last` of `ends`, and `starts`; return the support.

    `bases` are the parent's ends where the item joins an itemset, and its openings where the item begins one.
    """
    words = len(starts) - 1
    for w in range(words):
        starts[w] = 0
    for e in range(first, last + 1):
        for w in range(words):
            word = bases[e, w] & word_ahead(item[w], item[w + 1], e)
            ends[e, w] = word
            starts[w] |= word
    support = 0
    for w in range(words):
        support += popcount(starts[w])
    return support


@kernel
def support_with(bases: Bitmap, first: int, last: int, item: Bitmap, scratch: Bitmap) -> int:
    """What `extend` returns. Most episodes that are tried are rare, and their ends need not be written."""
    words, support = len(scratch) - 1, 0
    if first == last:
        for w in range(words):
            support += popcount(bases[last, w] & word_ahead(item[w], item[w + 1], last))
        return support
    for w in range(words):
        scratch[w] = bases[first, w] & word_ahead(item[w], item[w + 1], first)
    for e in range(first + 1, last):
        for w in range(words):
            scratch[w] |= bases[e, w] & word_ahead(item[w], item[w + 1], e)
    for w in range(words):
        support += popcount(scratch[w] | (bases[last, w] & word_ahead(item[w], item[w + 1], last)))
    return support


@kernel
def open_itemset(ends: Bitmap, first: int, last: int, openings: Bitmap) -> None:
    """From rows `first` to `last` of an episode's ends, find where one more itemset may lie, in the rows after `first`.

    Row 0 of `openings` is scratch space.
    """
    words = ends.shape[1] - 1
    # First, row e holds the starts whose occurrence has ended before e.
    for w in range(words):
        openings[first + 1, w] = ends[first, w]
    for e in range(first + 2, len(openings)):
        for w in range(words):
            openings[e, w] = openings[e - 1, w] | (ends[e - 1, w] if e - 1 <= last else np.uint64(0))
    # Then those go for which a later start has ended too. Row 0 gathers this start and the later ones.
    for w in range(words):
        openings[0, w] = ends[first, w]
    for e in range(first + 2, len(openings)):
        for w in range(words):
            later = word_ahead(openings[0, w], openings[0, w + 1], 1)
            openings[0, w] = later | openings[e, w]
            openings[e, w] &= ~later


@kernel
def last_row(itemsets: int, time_bound: int) -> int:
    """The ends of an episode lie in the rows from `itemsets - 1` to this one."""
    return 0 if itemsets == 1 else time_bound - 1


@kernel
def path_starts(bitmaps: Bitmap, paths: Paths, time_bound: int) -> Bitmap:
    """The starts of each path's episode. Neighbours share the work of their common prefix."""
    starts = np.zeros((len(paths), bitmaps.shape[1]), np.uint64)
    ends = np.zeros((paths.shape[1] + 1, time_bound, bitmaps.shape[1]), np.uint64)
    openings = np.zeros(ends.shape, np.uint64)
    openings[0, 0] = ~np.uint64(0)
    opened = np.zeros(len(ends), np.bool_)
    opened[0] = True
    for row in range(len(paths)):
        itemsets, shared = 0, row > 0
        for depth in range(paths.shape[1]):
            label = paths[row, depth]
            if label == 0:
                break
            opens = opens_itemset(label)
            itemsets += 1 if opens else 0
            if itemsets > time_bound:
                starts[row] = 0
                break
            is_leaf = depth + 1 == paths.shape[1] or paths[row, depth + 1] == 0
            shared = shared and label == paths[row - 1, depth] and not is_leaf
            if shared:
                continue
            if opens and not opened[depth]:
                open_itemset(ends[depth], itemsets - 2, last_row(itemsets - 1, time_bound), openings[depth])
                opened[depth] = True
            bases = openings[depth] if opens else ends[depth]
            item = bitmaps[item_of(label)]
            extend(bases, itemsets - 1, last_row(itemsets, time_bound), item, ends[depth + 1], starts[row])
            opened[depth + 1] = False
    return starts
