import numpy as np
from hypothesis import strategies as st

from lagrules.models.events import MISSING, Events
from lagrules.models.settings import Settings

seeds = st.integers(0, 2**32)


def random_events(seed, length, sensors=2, states=2):
    """Sticky states of unequal frequency, with missing readings and short and very long gaps."""
    random = np.random.default_rng(seed)
    weights = 1 / np.arange(1, states + 1)
    codes = random.choice(states, (length, sensors), p=weights / weights.sum()).astype(np.int16)
    for row in range(1, length):
        codes[row] = np.where(random.random(sensors) < 0.3, codes[row - 1], codes[row])
    codes[random.random(codes.shape) < 0.1] = MISSING
    steps = random.choice([1, 2, 4, 9, 10**6], length, p=[0.9, 0.06, 0.02, 0.015, 0.005])
    names = tuple(f"s{i}" for i in range(sensors)), tuple("badcfe"[:states])
    return Events(*names, np.cumsum(steps) + random.integers(-50, 50), codes)[(codes != MISSING).any(axis=1)]


def every(**options):
    """Settings that ask for every rule."""
    return Settings.parse({"all": True, **options})


def sticky_events(seed, length, sensors, states, stay):
    """Independent streams, each of which keeps its state with probability `stay` and otherwise takes another."""
    random = np.random.default_rng(seed)
    moves = (random.random((length, sensors)) >= stay) * random.integers(1, states, (length, sensors))
    names = tuple(f"s{i}" for i in range(sensors)), tuple("abcdefg"[:states])
    return Events(*names, np.arange(length), (np.cumsum(moves, axis=0) % states).astype(np.int16))
