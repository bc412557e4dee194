"""Forecasts, alerts and the live score, on the simulated freeway."""

import pytest

from lagrules.agents.monitor import metrics
from lagrules.demo.freeway import SENSORS
from tests.forecast.naive import paired, recount, seconds
from tests.forecast.roads import ROAD, speeds
from tests.kafka.traffic import stamp
from tests.simulation.pipeline import START_SECONDS, Simulation

WATCHED = SENSORS[6:]
GROUP = ROAD | {"sensors": WATCHED, "topic": "speeds", "max_lag": 5}
DAY, RUSH = 288, 3 * 288 + 72
YEAR_SECONDS = 365 * 86_400


def send(site, tick, sensors=WATCHED):
    for sensor in sensors:
        site.send("speeds", {"time": stamp(tick), "speed": speeds()[tick, SENSORS.index(sensor)]}, sensor)


def backlog(site, ticks):
    for tick in ticks:
        send(site, tick)
    site.run()


def live(site, ticks):
    for tick in ticks:
        send(site, tick)
        site.wait(300)


def started(ticks=RUSH, later=0, seed=0, **options):
    """The wall clock is `later` seconds past the end of so many ticks."""
    return Simulation(
        seed, now=START_SECONDS + 300 * ticks + later, fetch_sizes=(500, 5000), groups={"g": GROUP | options}
    )


def until_raised(site):
    """Returns the next tick."""
    for tick in range(RUSH, RUSH + 40):
        live(site, [tick])
        if site.records("alerts", "g"):
            return tick + 1
    pytest.fail("the rush hour raised no alert")


def check_score(site):
    [score] = site.health("g").score
    assert score == recount(score, *(site.records(name, "g") for name in ("events", "forecasts", "alerts")))
    return score


@pytest.mark.parametrize("method", ["exact", "lossydl", "tlt"])
def test_alerts_come_exactly_once_and_the_score_is_a_recount_through_crashes_and_corrections(method):
    with started(method=method, seed=len(method)) as site:
        backlog(site, range(RUSH))
        site.crash_often(mean_steps=50)
        for tick in range(RUSH, RUSH + 50):
            away = RUSH + 20 <= tick < RUSH + 27
            send(site, tick, WATCHED[away:])
            if tick == RUSH + 27:
                for late in range(RUSH + 20, tick):
                    send(site, late, WATCHED[:1])
            site.wait(300)
        site.stop_crashing()
        live(site, [RUSH + 50])
        assert site.faults.total() >= 3
        assert any("revision" in event for event in site.records("events", "g"))
        score = check_score(site)
        assert score["warned"] >= 2
        assert score["brier"] < score["baseline_brier"]
        assert site.records("status", "g")[-1]["score"] == [score]
        assert metrics.SCORE["brier"].labels("g", "congested")._value.get() == score["brier"]
        states = {event["time"]: event["states"] for event in site.records("events", "g")}
        for raised, ended in paired(site.records("alerts", "g")):
            assert raised["as_of"] < raised["expected"]["earliest"] <= raised["expected"]["typical"]
            assert raised["probability"] >= 0.5
            if ended and ended["status"] == "arrived":
                assert states[ended["as_of"]][ended["sensor"]] == "congested"


def test_a_backlog_raises_nothing_about_the_past_but_the_same_ticks_at_their_pace_do():
    with started(later=YEAR_SECONDS) as site:
        backlog(site, range(RUSH))
        end = until_raised(site)
    with started(later=YEAR_SECONDS) as site:
        backlog(site, range(RUSH))
        backlog(site, range(RUSH, end))
        assert site.records("forecasts", "g")[-1]["as_of"] == stamp(end - 1)
        assert site.records("alerts", "g") == []
    with started(end) as site:
        backlog(site, range(end))
        assert {alert["as_of"] for alert in site.records("alerts", "g")} == {stamp(end - 1)}


@pytest.mark.parametrize("change", ["silence", "removal", "lost state"])
def test_an_alert_ends_whatever_becomes_of_its_sensor(change):
    with started() as site:
        backlog(site, range(RUSH))
        end = until_raised(site)
        raised = site.records("alerts", "g")[0]
        if change == "removal":
            site.configure(groups={"g": GROUP | {"sensors": [s for s in WATCHED if s != raised["sensor"]]}})
        if change == "lost state":
            for (topic, _), log in site.brokers.logs.items():
                for message in log.messages if topic.endswith("changelog") else ():
                    message._value = b"damaged"
            site.restart()
            live(site, range(end, end + 12))
        for _ in range(4):
            site.wait(300)
        _, ended = paired(site.records("alerts", "g"))[0]
        assert ended["status"] == ("arrived" if change == "lost state" else "cleared")


def test_the_alerts_of_a_removed_group_end_once():
    other = {"other": {"sensors": ["x"], "step": "5m"}}
    with started() as site:
        site.configure(groups={"g": GROUP} | other)
        backlog(site, range(RUSH))
        until_raised(site)
        for groups in other, other, {"g": GROUP}:
            site.configure(groups=groups)
            site.run()
            assert {ended["status"] for _, ended in paired(site.records("alerts", "g"))} == {"cleared"}


def test_alerts_can_be_turned_off():
    with started(alerts=False) as site:
        backlog(site, range(RUSH))
        live(site, range(RUSH, RUSH + 30))
        assert site.records("alerts", "g") == []
        assert check_score(site)["queues"] > 0


def test_the_score_forgets_what_is_more_than_seven_days_old():
    with started() as site:
        backlog(site, range(RUSH))
        live(site, range(RUSH, RUSH + 30))
        for tick in range(RUSH + 7 * DAY + 10, RUSH + 7 * DAY + 16):
            site.now = START_SECONDS + 300 * (tick + 1)
            for sensor in WATCHED:
                site.send("speeds", {"time": stamp(tick), "speed": 65}, sensor)
            site.run()
        score = check_score(site)
        assert 0 < score["cases"] < 20 * len(WATCHED)
        assert 7 * 86_400 - 3600 <= seconds(score["until"]) - seconds(score["since"]) < 7 * 86_400
