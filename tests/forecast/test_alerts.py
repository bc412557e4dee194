"""One sensor's timeline a case. Its readings: `.` free, `X` congested, `_` none. Below, tenths of probability."""

import numpy as np
import pytest

from lagrules.mining.forecast.alerts import Alerts, Situation, replay
from lagrules.models.alerts import AlertOptions
from lagrules.models.errors import ConfigError
from lagrules.models.events import Events
from lagrules.models.groups import Group
from lagrules.models.settings import Settings


def parsed(readings, tenths):
    codes = np.array([["_.X".index(reading) - 1, 0] for reading in readings], np.int16)
    events = Events(("a", "b"), ("free", "congested"), np.arange(len(codes)), codes)
    return Situation.of(events, "congested", Settings()), np.array([[int(tenth) / 10, 0] for tenth in tenths])


@pytest.mark.parametrize(
    ("readings", "tenths", "expected"),
    [
        # The forecast wavers about the threshold, and the queue comes.
        ("........XX", "0546465999", " R      a "),
        # It flickers, and is one queue until the sensor has been clear for three ticks.
        ("..X.X.X...X", "09999999999", " Ra      Ra"),
        # Nothing comes, and the alert is cleared four ticks after the last forecast that bore it out.
        ("..........", "0633222000", " R     u  "),
        ("......X", "0600000", " R   u "),
        (".....X", "060000", " R   a"),
        # Three ticks without a reading end it, and two do not.
        ("..___..", "0999990", " R  sR "),
        ("..__X", "09999", " R  a"),
        ("XXX", "999", "   "),
    ],
)
def test_an_alert_is_raised_once_and_ends_once(readings, tenths, expected):
    situation, chances = parsed(readings, tenths)
    alerts, found = Alerts(0.5, within=3), [" "] * len(readings)
    for tick in range(len(readings)):
        for ending in alerts.settle(situation.part(slice(tick, tick + 1)), tick):
            found[ending.tick] = ending.how[0]
        if alerts.consider(tick, chances[tick], situation.clear[tick]):
            found[tick] = "R"
    assert "".join(found) == expected


def test_a_replay_counts_queues_warnings_and_false_alarms():
    counts = replay(*parsed("...X......X..........XX", "06000000000000600000000"), probability=0.5, within=3)
    assert (counts.queues, counts.warned, counts.median_warning, counts.false_alarms) == (3, 1, 2, 1)


@pytest.mark.parametrize(
    ("step", "within", "ticks"),
    [("5m", None, 3), ("30s", None, 30), ("1mo", None, 1), (None, None, 3), ("5m", "22m", 4), ("1mo", "2mo", 2)],
)
def test_within_is_in_whole_ticks(step, within, ticks):
    assert AlertOptions.parse({"within": within}).within_ticks(Settings.parse({"step": step})) == ticks


def test_alerts_are_on_unless_turned_off_and_must_lie_within_max_lag():
    group = {"sensors": ["a"], "step": "5m"}
    assert Group.parse(group).alerts == Group.parse(group | {"alerts": True}).alerts == AlertOptions()
    assert Group.parse(group | {"alerts": False}).alerts is None
    for within in "1h", "1m", "1mo":
        with pytest.raises(ConfigError, match=f"alerts.within: {within} .* 5 minutes to 50 minutes"):
            Group.parse(group | {"alerts": {"within": within}})
