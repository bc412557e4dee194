"""A change of settings across a restart either fits the stored history, or stops the job and says why."""

from dataclasses import replace

import pytest

from lagrules.agents.state.checkpoints import restore
from lagrules.agents.state.placements import claim, read_placements
from lagrules.agents.state.progress import read_progress
from tests.kafka import traffic
from tests.simulation.pipeline import Simulation

SPEED = traffic.STATES["speed"]
FLOWS = {"topic": "netflow", "window": "1m"}


def with_history(site, ticks=range(12)):
    for tick in ticks:
        site.wait(300)
        for topic in site.config.source_topics:
            time = traffic.stamp(tick)
            site.send(topic, {"time": time, "speed": 30, "flow": 1, "start": time, "end": time, "proto": 6})
    site.run()


def error_after(site, **keys):
    site.configure(groups={"g": traffic.group(**keys)})
    site.wait(60)
    return site.health("g").error


CHANGES = [
    ({"step": "10m"}, "step changed from 5m to 10m"),
    ({"states": {"speed": SPEED | {"by_sensor": {"b": [40]}}}}, "cuts of b changed from [45.0] to [40.0]"),
    ({"states": {"flow": SPEED}}, "measures changed"),
    ({"names": {"jam": ["slow"]}}, "states changed"),
    ({"missing": [0]}, "missing changed from [] to [0.0]"),
    ({"min_quality": 50}, "min_quality changed from None to 50.0"),
    ({"timezone": "Asia/Tokyo"}, "timezone changed from UTC to Asia/Tokyo"),
    ({"method": "tlt"}, "method changed from exact to tlt"),
]


@pytest.mark.parametrize(("change", "message"), CHANGES, ids=[message.split()[0] for _, message in CHANGES])
def test_a_change_of_meaning_stops_the_group_until_it_is_undone(change, message):
    with Simulation(groups={"g": traffic.group()}) as site:
        with_history(site)
        assert message in error_after(site, **change)
        assert "lagrules rebuild CONFIG --group g" in site.health("g").error
        assert error_after(site) is None


@pytest.mark.parametrize("method", ["exact", "lossydl", "tlt"])
@pytest.mark.parametrize("change", [{"time_bound": 3}, {"max_lag": 5}, {"max_precursor_items": 3}], ids=str)
def test_only_a_lossy_summary_has_a_shape(method, change):
    with Simulation(groups={"g": traffic.group(method=method)}) as site:
        with_history(site)
        error = error_after(site, method=method, **change)
        assert error is None if method == "exact" else next(iter(change)) in error


def test_a_rebuild_trusts_no_chunk_of_the_checkpoint_before():
    with Simulation(groups={"g": traffic.group()}) as site:
        with_history(site)
        [key] = {message.key() for message in site.read("changelog") if b"/meaning/" in message.key()}
        site.send("lagrules.changelog", None, key)
        claim(site.brokers, {"g": replace(read_placements(site.brokers)["g"], generation=1)})
        assert error_after(site) is None
        chunks = {message.key().decode(): message.value() for message in site.read("changelog")}
        manifest = read_progress(site.brokers, [0])["g"].manifest
        assert "meaning" in restore(manifest, {key: chunk for key, chunk in chunks.items() if chunk})


def test_the_same_meaning_in_other_words_is_no_change():
    with Simulation(groups={"g": traffic.group(missing=[-1, "ERR"])}) as site:
        with_history(site)
        assert error_after(site, missing=["ERR", "-1.0"], step="300s", min_support=0.2, sensors="cbad") is None


def test_a_group_without_readings_takes_any_change():
    with Simulation(groups={"g": traffic.group()}) as site:
        site.wait(60)
        assert error_after(site, step="1m", timezone="Asia/Tokyo") is None


def test_a_sensor_cannot_come_back_to_its_history_with_other_cuts():
    with Simulation(groups={"g": traffic.group()}) as site:
        with_history(site)
        assert error_after(site, sensors="ab") is None
        with_history(site, range(12, 15))
        assert "cuts of c changed" in error_after(site, states={"speed": SPEED | {"by_sensor": {"c": [20]}}})


@pytest.mark.parametrize(("change", "stops"), [({"window": "2m"}, True), ({"min_support": 0.5}, False)])
def test_open_intervals_outlive_new_thresholds_but_not_a_new_window(change, stops):
    with Simulation(flows={"net": FLOWS}) as site:
        with_history(site)
        site.configure(flows={"net": FLOWS | change})
        site.wait(60)
        assert ("window changed from 1m to 2m" in site.health("net").error) if stops else not site.health("net").error
