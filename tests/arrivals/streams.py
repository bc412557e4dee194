"""Seeded streams whose true arrival rules are known. Ticks last five minutes, and the first is on a Monday."""

from dataclasses import replace

import numpy as np
import polars as pl

from lagrules.demo.freeway import SENSORS, TICKS_A_DAY, Freeway
from lagrules.mining.arrivals.counting import count
from lagrules.mining.methods import summary_for
from lagrules.mining.rules.frames import rule_frame
from lagrules.models.events import MISSING, Events
from lagrules.models.settings import Settings

MONDAY = 4 * TICKS_A_DAY
SPEED = {"speed": {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}}
CLASSES = {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}
ROAD = {"step": "5m", "states": SPEED}


def road_of(jams):
    """Events of sensors s0, s1 and so on, from whether each (a column) is congested."""
    sensors = tuple(f"s{column}" for column in range(jams.shape[1]))
    return Events(sensors, ("free", "congested"), MONDAY + np.arange(len(jams)), jams.astype(np.int16))


def jams_from(starts, ticks, random, shortest=4, longest=14):
    jams = np.zeros(ticks, np.bool_)
    for start in starts:
        jams[max(start, 0) : start + random.integers(shortest, longest)] = True
    return jams


def at_random(random, ticks, a_day=2):
    return np.flatnonzero(random.random(ticks) < a_day / TICKS_A_DAY)


def rush_hours(seed, days=14, sensors=8, spread=3):
    """Independent sensors that jam on most weekdays about 07:00 and 17:00, give or take `spread` ticks."""
    random, ticks = np.random.default_rng(seed), days * TICKS_A_DAY
    usual = np.array([day * TICKS_A_DAY + hour * 12 for day in range(days) if day % 7 < 5 for hour in (7, 17)])
    columns = []
    for _ in range(sensors):
        starts = usual + random.integers(-3, 4) + np.rint(random.normal(0, spread, len(usual))).astype(int)
        starts = [*starts[random.random(len(usual)) < 0.85], *at_random(random, ticks, 0.3)]
        columns.append(jams_from(starts, ticks, random, 8, 24))
    return road_of(np.array(columns).T)


def followed(seed, delay=4, jitter=1, chance=0.8, days=14, sensors=6, a_day=2):
    """s1 jams `delay` ticks after s0, give or take `jitter`, and now and then by itself. The others are independent."""
    random, ticks = np.random.default_rng(seed), days * TICKS_A_DAY
    starts = [at_random(random, ticks, a_day) for _ in range(sensors)]
    caused = starts[0][random.random(len(starts[0])) < chance]
    starts[1] = [*(caused + delay + random.integers(-jitter, jitter + 1, len(caused))), *at_random(random, ticks, 0.5)]
    return road_of(np.array([jams_from(own, ticks, random) for own in starts]).T)


def needing_two(seed, how, days=28):
    """s2 jams five ticks after s0 does, but only with s1 or the clock: see the keys below."""
    random, ticks = np.random.default_rng(seed), days * TICKS_A_DAY
    first = np.arange(20, ticks - 40, 60) + random.integers(0, 20, len(range(20, ticks - 40, 60)))
    offset = random.choice([-2, -1, 1, 2, 22], len(first), p=[0.125] * 4 + [0.5])
    if how == "while":
        offset = random.choice([-8, 22], len(first))
    causes = {
        "while": offset < 0,
        "then": offset < 0,
        "either": abs(offset) <= 2,
        "mornings": (first % TICKS_A_DAY >= 6 * 12) & (first % TICKS_A_DAY < 10 * 12),
    }[how]
    starts = first, first + offset, first[causes] + 5, at_random(random, ticks)
    lengths = (1, 2) if how in ("then", "either") else (10, 12)
    return road_of(
        np.array([jams_from(own, ticks, random, *(lengths if s < 2 else (4, 9))) for s, own in enumerate(starts)]).T
    )


def freeway(seed, days=14):
    speeds = Freeway(seed).advance(days * TICKS_A_DAY).values.reshape(-1, len(SENSORS))
    codes = np.digitize(speeds, [45, 58]).astype(np.int16)
    return Events(SENSORS, ("congested", "slow", "free"), np.arange(len(codes)), codes)


def with_gaps(events, seed=0):
    """Without some readings, some short runs of ticks, and each night's small hours."""
    random = np.random.default_rng(seed)
    codes = np.where(random.random(events.codes.shape) < 0.04, MISSING, events.codes).astype(np.int16)
    kept = (events.ticks % TICKS_A_DAY >= 24) & (random.random(len(events)) > 0.02) & (codes != MISSING).any(axis=1)
    return replace(events, codes=codes)[kept]


def between_sensors(result):
    return [rule for rule in result.arrivals if rule.leaders]


def of_events(events, settings):
    summary = summary_for(settings)
    summary.update(events)
    return summary.snapshot()()


def mined(events, **options):
    return of_events(events, Settings.parse(options))


def pooled_confidence(events, settings, unseen_parts):
    """That of the rules between sensors where they were mined, and on each part that was left out for it."""
    totals = np.zeros((2, 2))
    for unseen in unseen_parts:
        rules = between_sensors(of_events(events[~unseen], settings))
        for total, part in zip(totals, (events[~unseen], events[unseen]), strict=True):
            counts = count(rules, part, settings).counts
            total += counts.support.sum(), counts.precursor_support.sum()
    return totals[:, 0] / np.maximum(totals[:, 1], 1)


def records(events, **options):
    """The published records, best first."""
    [block] = mined(events, **options).rules
    return rule_frame(block, Settings.parse(options).grid).to_dicts()


def speeds_of(events):
    """A wide frame of speeds that gives these events of a road."""
    speeds = np.array([{"congested": 30.0, "slow": 50.0, "free": 65.0}[state] for state in events.states] + [np.nan])
    times = pl.Series("time", events.ticks * 300_000).cast(pl.Datetime("ms", "UTC"))
    return pl.DataFrame(speeds[events.codes], events.sensors, orient="row").fill_nan(None).insert_column(0, times)


def rows_of(events):
    """Rows of (tick, sensor, speed), with ticks that count from `MONDAY`."""
    speeds = {"congested": 30, "free": 65}
    ticks = zip((events.ticks - MONDAY).tolist(), events.rows(), strict=True)
    return [(tick, sensor, speeds[state]) for tick, row in ticks for sensor, state in row.items()]
