"""LossyDL and TLT in plain Python, as the paper updates them: each event visits every node of the tree.

The paper's Figure 3 walks the tree once for each item and misses some occurrences. This walks it once an event, and
tries each itemset of the event.
"""

from collections import Counter, deque
from itertools import combinations
from math import ceil


class Node:
    __slots__ = ("count", "last_start", "starts")

    def __init__(self):
        self.count, self.last_start, self.starts = 0, -1, []


def summarise(rows, method, epsilon, time_bound, max_lag, max_items):
    """The tree, as a dict from episode to node, and the time lag tables."""
    tree, tables, recent = {}, Counter(), deque(maxlen=max_lag + time_bound - 1)
    for tick, row in enumerate(rows):
        event = list(row.items())
        itemsets = [itemset for size in range(1, max_items + 1) for itemset in combinations(event, size)]
        found = [((itemset,), tick) for itemset in itemsets]
        for episode, node in tree.items():
            if (start := node.last_start) > tick - time_bound:
                room = max_items - sum(map(len, episode))
                found += [((*episode, itemset), start) for itemset in itemsets if len(itemset) <= room]
        for episode, start in found:
            node = tree.get(episode) or tree.setdefault(episode, Node())
            if node.last_start < start:
                node.count += 1
                node.last_start = start
                if method == "lossydl":
                    node.starts.append(start)
        if method == "tlt":
            for lag, earlier in enumerate(recent, 1):
                tables.update((lag, before, after) for before in earlier for after in event)
            recent.appendleft(event)
        if (tick + 1) % ceil(1 / epsilon) == 0:
            for node in tree.values():
                node.count -= 1
                del node.starts[:1]
            tree = {episode: node for episode, node in tree.items() if node.count}
    return tree, tables
