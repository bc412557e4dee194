import numpy as np
import pytest

from lagrules.mining.align import buffer as module
from lagrules.mining.align.buffer import Buffer
from lagrules.models.readings import LATEST_MS, NEVER_MS, Readings

SENSORS, MEASURES = tuple("abcde"), ("speed", "occupancy")


def rows_of(readings):
    columns = readings.sensor, readings.time_ms, readings.lanes, *np.nan_to_num(readings.values, nan=-1).T
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


@pytest.mark.parametrize("seed", range(6))
def test_packed_readings_come_back_as_they_were(seed, monkeypatch):
    monkeypatch.setattr(module, "_LEAST_BLOCK", 8)
    random, buffer, sent = np.random.default_rng(seed), Buffer(SENSORS, MEASURES), []
    for now in range(0, 80 * 10**6, 10**6):
        count = random.integers(1, 20)
        time_ms = now + random.integers(0, 10**6, count) + random.choice([0, 0, 0, -2 * 10**7, 10**11], count)
        values = np.where(random.random((count, 2)) < 0.1, np.nan, (random.random((count, 2)) * 100).round(3 * seed))
        lane = random.integers(1 << 32, size=count, dtype=np.uint32) if seed % 2 else None
        sent.append(
            Readings(SENSORS, MEASURES, (), random.integers(5, size=count, dtype=np.int32), time_ms, values, lane)
        )
        buffer.add(sent[-1])
        buffer.forget_before(kept := now - 3 * 10**7)
        buffer.shrink_before(now)
        if random.random() < 0.1:
            parts, buffer = buffer.dump(), Buffer(SENSORS, MEASURES)
            buffer.load(parts, np.arange(5, dtype=np.int32))
        every, (start, end) = Readings.concat(sent), sorted(random.integers(kept, now + 10**6, 2))
        wanted = every[(every.time_ms >= start) & (every.time_ms < end) & (every.sensor < 2)]
        assert rows_of(buffer.between(start, end, np.arange(2))) == rows_of(wanted)
        assert buffer.count_since(start) == (every.time_ms >= start).sum()
        assert (every.time_ms <= buffer.newest_ms[every.sensor]).all()


def test_a_held_reading_takes_under_two_bytes():
    sensors, random = tuple(map(str, range(200))), np.random.default_rng(0)
    buffer = Buffer(sensors, ("speed",))
    for time_ms in range(0, 500 * 30_000, 30_000):
        speeds = random.normal(62, 8, (200, 1)).round(1)
        buffer.add(Readings(sensors, ("speed",), (), np.arange(200, dtype=np.int32), np.full(200, time_ms), speeds))
        buffer.shrink_before(time_ms)
    assert sum(block.unpacked is not None for block in buffer._blocks) == 1
    assert sum(map(len, buffer.dump().values())) < 2 * len(buffer.between(NEVER_MS, LATEST_MS)) == 200_000
