"""Input that does not count is never passed over in silence, and a log that is cut short loses nothing."""

import logging
import re

import pytest

from lagrules.agents.kafka.cluster import ZERO_ID
from lagrules.agents.state.progress import read_progress
from tests.kafka import traffic
from tests.simulation.pipeline import Simulation

ROWS = traffic.speeds(60)


def feed(site, rows, topic=None, key=str, time=traffic.stamp, **changes):
    for tick, sensor, speed in rows:
        site.now = max(site.now, traffic.START.timestamp() + 300 * (tick + 1))
        record = {"time": time(tick), "speed": speed} | changes
        site.send(topic or f"sensors.{sensor}", {k: v for k, v in record.items() if v is not None}, key(sensor))
        if sensor == "c" and tick % 5 == 4:
            site.run()
    site.wait(30)


def assert_counted(site, rows):
    assert site.records("events", "g") == traffic.events_of("g", rows)
    assert not site.rejected()


TROUBLES = {
    "a measure that the records lack": ({"speed": None}, "100% .* as invalid .it has no field speed.; check fields"),
    "a clock far ahead": ({"time": lambda tick: "2999-01-01T00:00:00Z"}, "as future .*; check the producers' clocks"),
    "an uptime for a time": ({"time": lambda tick: 300 * tick}, "before 1980"),
    "keys with a prefix": ({"key": lambda sensor: f"det-{sensor}"}, "no group has a sensor 'det-.'.*fields.sensor"),
    "one key in capitals": ({"key": lambda sensor: sensor.replace("b", "B")}, "no group has a sensor 'B'"),
    "other keys": ({"key": lambda sensor: f"{ord(sensor)}"}, "sensors in no group, such as '9.'"),
    "a mistyped topic": ({"topic": "others"}, "no records yet; check that its producers write to all"),
}


@pytest.mark.parametrize("name", TROUBLES)
def test_trouble_is_told_with_its_cause_and_ends_when_it_is_mended(name, caplog):
    changes, message = TROUBLES[name]
    groups = {"g": traffic.group(topic="all"), "h": traffic.group("xyz", topic="others")}
    with Simulation(groups=groups) as site, caplog.at_level(logging.INFO, "lagrules"):
        site.wait(1)
        feed(site, ROWS[:60], **{"topic": "all"} | changes)
        site.restart()
        site.wait(30)
        assert re.search(message, site.health("g").trouble)
        assert re.search(f"g: .*{message}", caplog.text)
        feed(site, ROWS[60:], "all")
        assert site.health("g").trouble is None
        assert "g: its records count again" in caplog.text


def test_a_few_bad_records_and_the_sensors_of_others_are_no_trouble():
    with Simulation(groups={"g": traffic.group(topic="all")}) as site:
        feed(site, traffic.speeds(60, "xyzabc"), "all")
        for _ in range(3):
            site.send("all", b"rubbish", "a")
        site.wait(30)
        assert site.health("g").rejections == {"undecodable": 3}
        assert site.health("g").trouble is None
        site.wait(600)
        assert site.health("g").trouble is not None


def test_a_feed_that_stops_is_trouble():
    with Simulation(flows={"net": {"topic": "netflow"}}) as site:
        site.send("netflow", {"start": traffic.stamp(0), "end": traffic.stamp(0), "proto": 6})
        site.wait(60)
        assert site.health("net").trouble is None
        site.wait(6 * 3600)
        assert "it has had no records for over" in site.health("net").trouble


@pytest.mark.parametrize("then", ["uploads", "flows"])
def test_the_pauses_between_uploads_are_no_trouble_but_one_outage_is_no_excuse(then):
    with Simulation(groups={"g": traffic.group()}) as site:

        def is_troubled_after(seconds, ticks=()):
            for tick, sensor, speed in (row for row in ROWS if row[0] in ticks):
                site.send(f"sensors.{sensor}", {"time": traffic.stamp(tick), "speed": speed})
            site.wait(seconds)
            return bool(site.health("g").trouble)

        site.now += 3600
        assert is_troubled_after(3600, range(12))
        if then == "uploads":
            assert not any(is_troubled_after(3600, range(first, first + 12)) for first in (12, 24))
        else:
            assert not any(is_troubled_after(300, [tick]) for tick in range(12, 16))
        assert is_troubled_after(900)


@pytest.mark.parametrize("running", [True, False], ids=["under the worker", "while it is away"])
@pytest.mark.parametrize("kept", [0, 15])
@pytest.mark.parametrize("seed", range(3))
def test_a_log_that_is_cut_short_swallows_nothing(running, kept, seed):
    with Simulation(seed, groups={"g": traffic.group()}) as site:
        feed(site, ROWS[:60])
        del site.brokers.logs["sensors.b", 0].messages[kept:]
        site.crash_often()
        if running:
            site.run()
        for tick, sensor, speed in ROWS[60:]:
            site.send(f"sensors.{sensor}", {"time": traffic.stamp(tick), "speed": speed})
        site.now = traffic.START.timestamp() + 300 * 60
        if not running:
            site.restart()
        site.wait(1)
        assert_counted(site, ROWS)


def test_records_whose_timestamps_do_not_rise_are_not_read_again():
    with Simulation(groups={"g": traffic.group()}) as site:
        feed(site, ROWS[:60])
        site.brokers.logs["sensors.b", 0].messages[3].time_ms += 10**9
        site.restart()
        feed(site, ROWS[60:])
        assert_counted(site, ROWS)
        assert read_progress(site.brokers, [0])["g"].intake.taken == len(ROWS)


def test_topics_whose_ids_are_all_zero():
    with Simulation(groups={"g": traffic.group()}) as site:
        for topic in site.config.source_topics:
            site.brokers.create(topic, id=ZERO_ID)
        site.restart()
        feed(site, ROWS[:60])
        site.brokers.create("sensors.b", id=ZERO_ID)
        site.restart()
        feed(site, ROWS[60:])
        assert_counted(site, ROWS)
        assert site.health("g").lag == 0


def test_readings_that_is_made_anew_loses_nothing():
    with Simulation(groups={"g": traffic.group()}) as site:
        feed(site, ROWS[:60])
        site.brokers.create("lagrules.readings", 2)
        site.restart()
        feed(site, ROWS[60:])
        assert_counted(site, ROWS)


def test_a_batch_that_goes_missing_is_sent_again():
    with Simulation(groups={"g": traffic.group()}) as site:
        feed(site, ROWS[:60])
        site.brokers.logs["lagrules.readings", 0].append = lambda *record: None
        feed(site, ROWS[60:75])
        del site.brokers.logs["lagrules.readings", 0].append
        feed(site, ROWS[75:])
        assert_counted(site, ROWS)


def test_a_group_on_a_shared_topic_hears_of_others_records_only_every_few_seconds():
    shared = {"topic": "all", "step": "5m"}
    with Simulation(groups={"g": shared | {"sensors": ["a"]}, "h": shared | {"sensors": ["b"]}}) as site:

        def batches():
            return sum(message.key() == b"h" for message in site.read("readings"))

        site.run()
        before = batches()
        for second in range(20):
            site.send("all", {"time": site.now - second, "state": "x"}, b"a")
            site.run()
        assert batches() == before
        site.wait(6)
        assert (batches(), site.health("h").lag) == (before + 1, 0)


def test_a_speed_of_zero_is_no_reading_where_no_vehicle_was_counted():
    states = {"speed": {"cuts": [45], "labels": ["slow", "free"]}}
    group = {"sensors": ["a", "b"], "step": "5m", "period": "5m", "states": states, "fields": {"speed": "data.speed"}}
    with Simulation(groups={"g": group}) as site:
        for sensor, volume in ("a", 0), ("b", 3):
            site.send(f"sensors.{sensor}", {"time": site.now, "data": {"speed": 0, "volume": volume}})
        site.wait(1)
        assert [event["states"] for event in site.records("events", "g")] == [{"b": "slow"}]
