"""Events come back as they went in, also from the runs of which only the stored bytes are kept."""

import tracemalloc

import numpy as np
import pytest

from lagrules.mining.backlog import Backlog
from lagrules.models.events import MISSING, Events

SENSORS = tuple(f"s{number}" for number in range(100))


def speeds(ticks, decimals=1, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(65, 3, (len(ticks), len(SENSORS), 1)).round(decimals).astype(np.float32)
    values[random.random(values.shape) < 0.001] = np.nan
    codes = np.where(np.isnan(values[..., 0]), MISSING, values[..., 0] > 58).astype(np.int16)
    return Events(SENSORS, ("slow", "free"), ticks, codes, values)


def assert_same(events, others):
    assert (events.sensors, events.states) == (others.sensors, others.states)
    for name in ("ticks", "codes", "values"):
        np.testing.assert_array_equal(getattr(events, name), getattr(others, name))


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_stored_runs_can_be_read_joined_corrected_and_loaded(decimals):
    ticks = np.delete(np.arange(6000), [70, 71, 3000])
    events, backlog = speeds(ticks, decimals), Backlog(SENSORS)
    for start in range(0, len(events), 100):
        backlog = backlog.plus(events[start : start + 100])
        backlog.dump()
    correction = speeds(np.array([5, 70]), decimals, seed=1)
    backlog = backlog.corrected(correction)
    events = Events.concat([events[:5], correction[:1], events[6:70], correction[1:], events[70:]])
    for each in backlog, Backlog(SENSORS).loaded(backlog.dump()):
        assert_same(each.events(), events)
        assert_same(each.between(60, 3010), events.between(60, 3010))
        assert each.count_before(3001) == 2999


def test_a_stored_speed_takes_little_more_than_a_byte_of_memory():
    tracemalloc.start()
    backlog = Backlog(SENSORS).plus(speeds(np.arange(10_000)))
    backlog.dump()
    backlog.events()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1.3 * 10_000 * len(SENSORS)
