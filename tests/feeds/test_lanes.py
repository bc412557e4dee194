"""Lanes on a topic give the events of their file, however they come."""

import json
import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from lagrules.files.loading import load
from lagrules.mining.align.lanes import MAX_LANES
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError
from tests.kafka.traffic import folded
from tests.simulation.pipeline import START_SECONDS, Simulation, headers

STATES = {"speed": {"cuts": [45]}, "flow": {"cuts": [20, 35]}}
GROUP = {"sensors": ["a", "b"], "topic": "in", "step": "5m", "states": STATES, "max_lag": 2}
GROUP |= {"fields": {"sensor": "station", "lane": "lane"}}


def lane_readings(rng, ticks, start=START_SECONDS - 86_400, jitter=0):
    """Every 100 seconds. Some are missing or blank, and lane 4 of `a` first reports in the third tick."""
    for number in range(3 * ticks):
        for station, lanes in ("a", 3 + (number > 6)), ("b", 2):
            time = start + 100 * number + rng.randint(-jitter, jitter)
            for lane in range(1, lanes + 1):
                if rng.random() > 0.1:
                    speed, flow = rng.choice([None, -1, 20.5, 30, 55, 70.25]), rng.randint(0, 20)
                    yield {"time": time, "station": station, "lane": lane, "speed": speed, "flow": flow}


def of_file(site, readings):
    frame = pl.DataFrame(readings, infer_schema_length=None)
    return list(load(frame, config=site.config, keep_outliers=True).events.rows())


def published(site):
    return [event["states"] for event in folded(site.records("events", "g"))]


@pytest.mark.parametrize("seed", range(6))
def test_late_and_repeated_lanes_give_the_events_of_their_file_through_crashes(seed):
    rng = random.Random(seed)
    readings = list(lane_readings(rng, 24, jitter=2 * (seed % 2)))
    sent = sorted(readings + rng.sample(readings, 40), key=lambda r: r["time"] + rng.choice([0, 0, 0, 50, 4000]))
    with Simulation(seed, groups={"g": GROUP}, fetch_sizes=(5, 50)) as site:
        site.crash_often(40)
        for number, reading in enumerate(sent):
            site.send("in", reading)
            if number % 60 == 0:
                site.wait(5)
        site.stop_crashing()
        for _ in range(3):
            site.wait(400)
        assert not site.rejected()
        assert published(site) == of_file(site, readings)


@pytest.mark.parametrize("period", [{}, {"period": "100s"}], ids=["learned", "given"])
def test_a_tick_waits_for_its_last_lane(period):
    with Simulation(groups={"g": GROUP | {"sensors": ["a"]} | period}) as site:
        for number in range(18):
            for lane in "left", "right":
                site.run()
                closed = len(published(site))
                site.send("in", {"time": site.now, "station": "a", "lane": lane, "speed": 60, "flow": 11})
            site.wait(100)
            if number > 8:
                assert (closed, len(published(site))) == (number // 3, (number + 1) // 3)
        assert published(site)[-1] == {"a": "high/medium"}
        assert not any("revision" in event for event in site.records("events", "g")[-3:])


def test_each_lane_passes_through_the_repeated_hour_by_itself():
    start, zone = int(datetime(2023, 11, 5, 6, 30, tzinfo=UTC).timestamp()), ZoneInfo("America/Denver")
    readings = list(lane_readings(random.Random(1), 36, start))
    with Simulation(groups={"g": GROUP | {"timezone": "America/Denver"}}) as site:
        for reading in readings:
            site.send("in", reading | {"time": f"{datetime.fromtimestamp(reading['time'], zone):%F %T}"})
        for _ in range(3):
            site.wait(400)
        assert not site.rejected()
        assert published(site) == of_file(site, readings)


def test_a_wrong_date_on_all_lanes_moves_nothing():
    readings = [r for r in lane_readings(random.Random(2), 8, START_SECONDS - 400 * 86_400) if r["station"] == "a"]
    with Simulation(groups={"g": GROUP | {"sensors": ["a"]}}) as site:
        for reading in readings[:30] + [readings[0] | {"time": START_SECONDS, "lane": n} for n in (1, 2, 3)]:
            site.send("in", reading)
        for _ in range(3):
            site.wait(400)
        for reading in readings[30:]:
            site.send("in", reading)
        for _ in range(3):
            site.wait(400)
        assert not site.rejected()
        assert published(site) == of_file(site, readings)


def test_what_a_lane_cannot_say():
    reading = {"time": START_SECONDS - 900, "station": "a", "speed": 60, "flow": 1}
    with Simulation(groups={"g": GROUP}) as site:
        for lane in range(MAX_LANES + 1):
            site.send("in", reading | {"lane": lane})
        site.send("in", reading | {"lane": "1", "speed": 10})
        site.send("in", reading)
        site.send("in", reading | {"time": START_SECONDS - 600, "lane": 1, "speed": 10})
        site.send("in", reading | {"time": START_SECONDS - 600, "lane": None, "flow": 30})
        for _ in range(3):
            site.wait(400)
        assert [(headers(m)["detail"], json.loads(m.value()).get("lane")) for m in site.read("rejected")] == [
            (f"its station already has {MAX_LANES} lanes", MAX_LANES),
            ("an earlier reading has another value for this sensor and time", "1"),
            ("it has no field lane", None),
        ]
        assert published(site) == [{"a": "high/high"}, {"a": "high/medium"}], "the whole station stands for its lanes"

        site.configure(groups={"g": GROUP | {"fields": {"sensor": "station"}}})
        site.wait(60)
        assert "fields.lane changed from set to unset" in site.health("g").error
    with pytest.raises(ConfigError, match="ready-made states cannot be combined"):
        Config.parse({"groups": {"g": GROUP | {"states": {}}}})


@pytest.mark.parametrize(("lanes", "told"), [((1, 2), True), ((1, 1), False), ((1, None), False)])
def test_a_worker_tells_of_lanes_that_report_in_turn_and_have_no_field(lanes, told):
    group = GROUP | {"fields": {"sensor": "station"}}
    with Simulation(groups={"g": group | {"sensors": ["a"]}, "h": group | {"sensors": ["b"]}}) as site:
        for lane in lanes * 2:
            site.send("in", {"time": site.now, "station": "a", "laneId": lane, "speed": 60, "flow": 11})
            site.send("in", {"time": site.now, "station": "b", "laneId": 3, "speed": 60, "flow": 11})
            site.wait(40)
        troubles = {name: site.health(name).trouble for name in "gh"}
        assert troubles == {"g": 'its records are of lanes; set fields.lane = "laneId"' if told else None, "h": None}
