"""What a worker says of a sensor comes from one group, though two hold it."""

import pytest

from tests.simulation.pipeline import START_SECONDS, Simulation, headers
from tests.simulation.test_survey import GROUP, INCIDENT, SENSORS, TICK_SECONDS, send

SHARED = {key: value for key, value in GROUP.items() if key != "sensors"}
NETWORK = SHARED | {"groups": {"1": SENSORS[:2], "2": SENSORS[2:]}}


def said(**sections):
    """Around an incident at the last sensor, and a record of the first that is not sound."""
    with Simulation(now=START_SECONDS + TICK_SECONDS * (INCIDENT - 1), fetch_sizes=(5000,), **sections) as site:
        send(site, range(INCIDENT - 1))
        site.send("speeds", b"{", "a")
        for tick in range(INCIDENT - 1, INCIDENT + 3):
            send(site, [tick], TICK_SECONDS)
        names = list(site.config.groups)
        forecasts, alerts = ([r for name in names for r in site.records(on, name)] for on in ("forecasts", "alerts"))
        return {
            "rules": sorted(id for name in names for id in site.rules(name)),
            "forecasts": sorted((each["as_of"], each["sensor"]) for each in forecasts),
            "unexpected": [each["sensor"] for each in alerts if each["status"] == "unexpected"],
            "doubtful": [sensor for name in names for sensor in site.health(name).doubtful],
            "rejected": [(each.key(), headers(each)["reason"]) for each in site.read("rejected")],
            "counted": sum(sum(site.health(name).rejections.values()) for name in names),
        }


@pytest.mark.long
def test_a_network_says_what_one_group_would_and_nothing_twice():
    expected = said(groups={"g": GROUP})
    assert all(expected.values())
    assert said(networks={"n": NETWORK}) == expected
