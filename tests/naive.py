"""Slow, obvious versions of the definitions. A stream is a dict from tick to the set of that tick's items."""

from collections import defaultdict
from fractions import Fraction
from itertools import combinations, product

import numpy as np

from lagrules.models.events import MISSING, Events
from lagrules.models.rules import Item


def events_of(rows, ticks=None, sensors=None):
    """Events from one mapping of sensor to state a tick. An empty mapping is a gap."""
    sensors = tuple(sensors or dict.fromkeys(sensor for row in rows for sensor in row))
    states = tuple(dict.fromkeys(state for row in rows for state in row.values()))
    codes = [[states.index(row[sensor]) if sensor in row else MISSING for sensor in sensors] for row in rows]
    ticks = np.array(range(len(rows)) if ticks is None else ticks, np.int64)
    events = Events(sensors, states, ticks, np.array(codes, np.int16).reshape(len(rows), len(sensors)))
    return events[np.array([bool(row) for row in rows], bool)]


def stream_of(events):
    rows = zip(events.ticks.tolist(), events.rows(), strict=True)
    return {tick: frozenset(Item(*pair) for pair in row.items()) for tick, row in rows}


def canonical(episode):
    return tuple(frozenset(itemset) for itemset in episode)


def size(episode):
    return sum(map(len, episode))


def occurs(stream, episode, first, last):
    """Whether the itemsets lie, in order, at distinct ticks from `first` to `last`."""
    ticks = iter(range(first, last + 1))
    return all(any(set(itemset) <= stream.get(tick, set()) for tick in ticks) for itemset in episode)


def is_minimal(stream, episode, first, last):
    """Definition 1."""
    return (
        occurs(stream, episode, first, last)
        and not occurs(stream, episode, first + 1, last)
        and not occurs(stream, episode, first, last - 1)
    )


def starts(stream, episode, time_bound):
    """The starts of the minimal occurrences that Definition 2 counts."""
    return {tick for tick in stream if any(is_minimal(stream, episode, tick, tick + d) for d in range(time_bound))}


def episodes(stream, time_bound, max_items=None):
    """Every episode that occurs, with its starts."""
    found = defaultdict(set)
    for first in stream:
        for later in range(time_bound):
            for rest in combinations([tick for tick in range(first + 1, first + time_bound) if tick in stream], later):
                for episode in product(*(_subsets(stream[tick]) for tick in (first, *rest))):
                    fits = max_items is None or size(episode) <= max_items
                    if fits and is_minimal(stream, episode, first, max((first, *rest))):
                        found[episode].add(first)
    return dict(found)


def rules(stream, settings):
    """Definitions 3 and 4: (precursor, successor, lag) to (support, precursor's support)."""
    least = Fraction(str(settings.min_support)) * len(stream)
    confidence = Fraction(str(settings.confidence_floor))
    caps = settings.max_precursor_items or 1000, settings.max_successor_items or 1000
    frequent = {e: s for e, s in episodes(stream, settings.time_bound, max(caps)).items() if len(s) >= least}
    successors = {
        episode: found
        for episode, found in frequent.items()
        if size(episode) <= caps[1]
        and all(item.state in settings.targets or not settings.targets for itemset in episode for item in itemset)
    }
    found = {}
    for precursor, before in frequent.items():
        for lag in range(1, settings.max_lag + 1) if size(precursor) <= caps[0] else ():
            due, needed = {tick + lag for tick in before}, max(least, confidence * len(before))
            for successor, after in successors.items():
                if (support := len(due & after)) and support >= needed:
                    found[precursor, successor, lag] = support, len(before)
    return found


def listed(blocks):
    """Blocks of `Rules` in the form that `rules` gives, each rule's extras following its counts."""
    found = {}
    for block in blocks:
        episode = {i: canonical(block.episodes[i]) for i in {*block.precursor.tolist(), *block.successor.tolist()}}
        columns = block.precursor, block.successor, block.lag, block.support, block.precursor_support
        rows = zip(*(column.tolist() for column in (*columns, *block.extras.values())), strict=True)
        for precursor, successor, lag, *counts in rows:
            key = episode[precursor], episode[successor], lag
            assert key not in found
            found[key] = tuple(counts)
    return found


def _subsets(items):
    return [frozenset(subset) for n in range(1, len(items) + 1) for subset in combinations(items, n)]
