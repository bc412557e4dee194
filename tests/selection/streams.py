"""Seeded streams whose true rules are known."""

import numpy as np

from lagrules.mining.episodes.items import ItemTable
from lagrules.mining.rules.frames import rule_frame
from lagrules.mining.selection.select import Selector
from lagrules.models.events import MISSING, Events
from lagrules.models.rules import Item
from lagrules.models.settings import Settings

SPEED = {"speed": {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}}


def persistent(seed, stay, ticks=4000, sensors=8, states=4):
    """Codes of independent sensors, each of which keeps its state with probability `stay`."""
    random = np.random.default_rng(seed)
    moves = (random.random((ticks, sensors)) > stay) * random.integers(1, states, (ticks, sensors))
    return (np.cumsum(moves, axis=0) + random.integers(0, states, sensors)) % states


def events_from(codes, states="abcd", ticks=None):
    ticks = np.arange(len(codes)) if ticks is None else ticks
    events = Events(tuple(f"s{i}" for i in range(codes.shape[1])), tuple(states), ticks, codes.astype(np.int16))
    return events[(codes != MISSING).any(axis=1)]


def planted(seed=0, stay=0.6, ticks=4000):
    """s6 is d 4 ticks after s0 is a with s1 b; s7 is d 6 ticks after s2 is a, if s3 is b on the next tick."""
    codes = persistent(seed, stay, ticks)
    codes[:, 6:] = persistent(seed + 1000, stay, ticks, sensors=2, states=3)
    kept = np.random.default_rng(seed).random(ticks - 10) < 0.9
    codes[np.flatnonzero((codes[:-10, 0] == 0) & (codes[:-10, 1] == 1) & kept) + 4, 6] = 3
    codes[np.flatnonzero((codes[:-10, 2] == 0) & (codes[1:-9, 3] == 1) & kept) + 6, 7] = 3
    return codes


TOGETHER = (((Item("s0", "a"), Item("s1", "b")),), Item("s6", "d"), 4)
SEQUENCE = (((Item("s2", "a"),), (Item("s3", "b"),)), Item("s7", "d"), 6)


def with_holes(codes, seed=0):
    """Events that lack some readings, some short runs of ticks, and one long run."""
    random = np.random.default_rng(seed)
    codes = np.where(random.random(codes.shape) < 0.05, MISSING, codes)
    steps = np.where(random.random(len(codes)) < 0.01, random.integers(2, 20, len(codes)), 1)
    steps[len(codes) // 2] = 100_000
    return events_from(codes, ticks=np.cumsum(steps))


def mined(events, **options):
    """The published records, best first."""
    settings = Settings.parse(options)
    return rule_frame(Selector(settings).select(events).rules, settings.grid).to_dicts()


def holds(item, events, settings):
    return ItemTable([item], events.sensors, settings).at(events)[0]


def shape(rule):
    """A record's precursor, successor and lag."""
    precursor = tuple(tuple(Item(**item) for item in itemset) for itemset in rule["precursor"])
    return precursor, Item(**rule["successor"][0][0]), rule["lag"]


def precursor_sensors(rule):
    return {item["sensor"] for itemset in rule["precursor"] for item in itemset}
