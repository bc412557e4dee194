import numpy as np
import pytest

from lagrules.demo.freeway import QUEUE_TICKS_A_SENSOR, SENSORS, TICKS_A_DAY, Freeway
from lagrules.models.readings import Readings


def congested(days, **options):
    return Freeway(**options).advance(days * TICKS_A_DAY).values.reshape(days, TICKS_A_DAY, len(SENSORS)) < 45


def test_readings_depend_on_the_seed_and_not_on_how_they_are_taken():
    whole, parts = Freeway(3).advance(200), Freeway(3)
    joined = Readings.concat([parts.advance(199), next(iter(parts))])
    assert np.array_equal(whole.values, joined.values)
    assert np.array_equal(whole.time_ms, joined.time_ms)
    assert not np.array_equal(whole.values, Freeway(4).advance(200).values)


def test_rush_hour_queues_grow_upstream_at_the_stated_speed():
    mornings = congested(14, incidents_a_day=0)[:, : TICKS_A_DAY // 2]
    onsets = mornings.argmax(axis=1)[mornings[:, :, 4].any(axis=1)]
    assert len(onsets) >= 7
    assert np.median(onsets[:, 4] - onsets[:, 9]) / 5 == pytest.approx(QUEUE_TICKS_A_SENSOR, rel=0.25)
    assert not mornings[:, 12:60].any()


def test_incidents_make_queues_away_from_the_bottleneck():
    def away(jams):
        return (jams[:, :, :6].any(axis=2) & ~jams[:, :, 6:].any(axis=2)).sum()

    assert away(congested(7, incidents_a_day=6)) > away(congested(7, incidents_a_day=0)) + 10
