"""What a tick writes depends neither on how its readings arrive nor on how many ticks are held."""

from collections import Counter
from typing import NamedTuple

import pytest

from lagrules.agents.jobs.sensors import miner
from lagrules.agents.kafka.records import Records
from lagrules.agents.pace import Pace
from lagrules.mining import backlog
from lagrules.mining.align import buffer
from tests.kafka import traffic
from tests.simulation.pipeline import START_SECONDS, Simulation


class Written(NamedTuple):
    commits: int
    size: int
    largest_progress: int


def written_by(site, action):
    before = {name: len(site.read(name)) for name in ("changelog", "progress")}
    action()
    chunks, progress = ([len(m.key()) + len(m.value() or b"") for m in site.read(n)[before[n] :]] for n in before)
    return Written(len(progress), sum(chunks) + sum(progress), max(progress))


def started(sensors, **keys):
    groups = {"g": traffic.group(sensors, topic="all", **keys)}
    return Simulation(groups=groups, kafka={"partitions": 1}, fetch_sizes=(100_000,))


def send(site, sensors, second):
    for sensor in sensors:
        site.send("all", {"time": START_SECONDS + second, "speed": round(site.random.gauss(60, 9), 1)}, sensor)


def test_a_tick_that_trickles_in_writes_under_twice_as_much_as_one_that_comes_at_once():
    sensors = [f"district 7, station {number}" for number in range(5000)]
    with started(sensors, neighbours=1, max_lag=2) as site:

        def send_tick(pieces):
            second, size = int(site.now - START_SECONDS), len(sensors) // pieces
            for first in range(0, len(sensors), size):
                send(site, sensors[first : first + size], second)
                site.wait(30 / pieces)
            site.now = START_SECONDS + second + 300

        for _ in range(3):
            send_tick(1)
        at_once, trickled = (written_by(site, lambda n=pieces: send_tick(n)) for pieces in (1, 50))
        assert len(site.records("events", "g")) == 5
        assert trickled.commits <= 2 * at_once.commits
        assert trickled.size <= 2 * at_once.size


def test_a_tick_of_a_long_window_writes_little_and_is_not_always_recounted(monkeypatch):
    # With parts this small, an hour has more of them than four weeks have otherwise.
    monkeypatch.setattr(backlog, "_MOST_RUN_CELLS", 128)
    monkeypatch.setattr(buffer, "_MOST_BLOCK", 256)
    monkeypatch.setattr(miner, "_EVENTS_RECOUNTED_A_SECOND", 360)
    with started("abc", step="1s") as site:

        def send_live():
            for second in range(3600, 3630):
                send(site, "abc", second)
                site.wait(1)

        for second in range(3600):
            send(site, "abc", second)
        site.now += 3600
        site.run()
        written = written_by(site, send_live)
        assert written.size < 30 * 10_000
        assert written.largest_progress < 2000
        site.wait(30)
        refreshed = [status["as_of"][-6:] for status in site.records("status", "g")]
        assert refreshed == ["59:59Z", "00:10Z", "00:20Z", "00:29Z"]


@pytest.mark.parametrize(("sensors", "drained_ms", "fetches"), [(5000, 1, 38), (5000, None, 3000), (19, 1, 3000)])
def test_only_a_large_deployment_with_no_backlog_fetches_less_often(sensors, drained_ms, fetches):
    records, pace, fetched_at = Records.of([(0, None, b"")]), Pace(sensors), []
    records.drained_ms = drained_ms
    with started("a") as site:
        for hundredths in range(3000):
            site.now = START_SECONDS + hundredths / 100
            if not pace.rest_seconds(1):
                pace.note([records])
                fetched_at.append(hundredths)
    assert len(fetched_at) == fetches
    assert fetched_at[:8] == list(range(8))


def test_a_near_broker_does_not_take_a_far_ones_turns():
    records, pace, asked = Records.of([(0, None, b"")]), Pace(5000), Counter()
    records.drained_ms = 1
    with started("a") as site:
        for hundredths in range(3000):
            site.now = START_SECONDS + hundredths / 100
            for broker in 1, 2:
                if not pace.rest_seconds(broker):
                    pace.note([records])
                    asked[broker] += 1
    assert all(30 <= asked[broker] <= 38 for broker in (1, 2))
