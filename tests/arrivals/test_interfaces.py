"""Arrival rules as users meet them: in files, frames, sentences and on topics."""

import json

import numpy as np
import polars as pl
import pytest

import lagrules
from lagrules.files.loading import load
from lagrules.mining.arrivals.records import arrival_of
from lagrules.mining.rules.sentences import Wording
from lagrules.models.arrivals import Condition
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.settings import Settings
from lagrules.models.states import Classes
from tests.arrivals.naive import Definitions, assert_as_defined
from tests.arrivals.streams import CLASSES, ROAD, SPEED, followed, rows_of, speeds_of, with_gaps
from tests.commands import printed_by as command
from tests.kafka.traffic import stamp
from tests.simulation.pipeline import START_SECONDS, Simulation

EVENTS = with_gaps(followed(1, days=7, sensors=3, a_day=4))
FLAGS = "--cuts", "45,58", "--labels", "congested,slow,free"


@pytest.fixture
def speed(tmp_path):
    speeds_of(EVENTS).write_csv(tmp_path / "speed.csv")
    return tmp_path / "speed.csv"


def test_a_file_gives_the_counts_of_the_definitions_and_their_occasions(speed):
    rules = lagrules.mine(speed, **CLASSES)
    assert_as_defined(rules.to_dicts(), EVENTS, Settings.parse(ROAD))
    assert [
        json.loads(line) for line in command("mine", speed, *FLAGS, "--format", "jsonl").splitlines()
    ] == rules.to_dicts()
    found = lagrules.occurrences(speed, rules[0], **CLASSES)
    rule = arrival_of(rules.row(0, named=True))
    expected = Definitions(EVENTS, Settings.parse(ROAD)).occasions(rule)
    rows = found.select(pl.col("time").dt.epoch("s") // 300, "delay", "outcome").rows()
    assert rows == [(start, delay or None, outcome) for start, _, delay, outcome in expected]


def test_the_table_and_csv(speed):
    rule = lagrules.mine(speed, **CLASSES).row(0, named=True)
    header, first = command("mine", speed, *FLAGS).splitlines()[:2]
    assert header.split() == ["times", "by", "the", "clock", "foresees", "rule"]
    shares = f"{rule['baseline']:.0%} {rule['coverage']:.0%}"
    assert " ".join(first.split()) == f"{rule['support']} of {rule['precursor_support']} {shares} {rule['sentence']}"
    assert ",(s0->congested),(s1->congested)," in command("mine", speed, *FLAGS, "--format", "csv")


def test_nearest_misses_reach_python():
    misses = lagrules.nearest_misses(speeds_of(followed(0, days=3, sensors=3)), **CLASSES)
    assert misses["sentence"][0].startswith("When s0 becomes congested, s1 follows")
    assert lagrules.nearest_misses(speeds_of(EVENTS), **CLASSES).is_empty()


@pytest.mark.parametrize(
    "changes",
    [{"lag_min": 9, "lag_max": 2}, {"precursor": [[{"sensor": "@time", "state": "noon"}]]}, {"precursor": []}],
)
def test_a_rule_that_means_nothing_is_refused(speed, changes):
    with pytest.raises(InputError, match="the rule"):
        lagrules.occurrences(speed, lagrules.mine(speed, **CLASSES).row(0, named=True) | changes, **CLASSES)


def test_lengths_are_ticks_or_times(speed):
    for given in ({"max_lag": "1h", "settle": "11m", "time_bound": "2ticks"}, {"max_lag": "12", "time_bound": 2}):
        for settings in (load(speed, **given).settings, Settings.parse(ROAD | given)):
            assert (settings.max_lag, settings.settle, settings.time_bound) == (12, 3, 2)
    for given, words in [
        ({"max_lag": "1mo"}, "max_lag: 1mo needs a step"),
        ({"settle": "soon"}, "settle: 'soon' is not"),
    ]:
        with pytest.raises(ConfigError, match=words):
            load(speed, **given)
    with pytest.raises(ConfigError, match="time_bound"):
        load(speed, time_bound="1d")
    with pytest.raises(ConfigError, match="needs a step"):
        load(speeds_of(EVENTS).drop("time"), max_lag="1h")


def test_positions_come_from_a_file(speed, tmp_path):
    (path := tmp_path / "stations.csv").write_text("station,mile,lanes\ns0,1.5,3\ns2,4,3\nelsewhere,9,2\n")
    assert load(speed, positions=path).settings.positions == {"s0": 1.5, "s2": 4}
    path.write_text(";mile;station\n;1,5;s0\n")
    assert load(speed, positions=path).settings.positions == {"s0": 1.5}
    assert any(note.startswith("No position for") for note in load(speed, positions=path).notes)
    path.write_text("station,mile\ns0,north\n")
    with pytest.raises(InputError, match="position of s0 is 'north'"):
        load(speed, positions=path)
    with pytest.raises(ConfigError, match="positions: 's9'"):
        lagrules.mine(speed, positions={"s9": 1})


@pytest.mark.parametrize(
    ("measures", "state", "becomes", "words"),
    [
        (["speed"], "low", True, "A's speed falls below 41"),
        (["speed"], "!=low", True, "A's speed rises to 41 or more"),
        (["speed"], "<=medium", False, "A's speed is below 58.5"),
        (["speed"], "medium", True, "A's speed moves to between 41 and 58.5"),
        (["value"], "high", True, "A rises to 58.5 or more"),
        (["speed", "flow"], "low/heavy", False, "A has speed below 41 and heavy flow"),
        (["speed", "flow"], "speed>=medium", True, "A's speed rises to 41 or more"),
        (["speed", "flow"], "flow<=light", True, "A's flow becomes light or below"),
        (["flow"], "!=heavy", True, "A stops being heavy"),
    ],
)
def test_a_sentence_stands_by_itself(measures, state, becomes, words):
    plain, labelled = Classes(cuts=(41, 58.5)), Classes(cuts=(9,), labels=("light", "heavy"))
    wording = Wording({measure: labelled if measure == "flow" else plain for measure in measures})
    assert wording.clause([Condition("A", state, becomes)]) == words


def test_each_column_takes_its_own_cuts_and_labels():
    jams = followed(0, sensors=2).codes
    weather = pl.DataFrame(
        {"pdo": 2.0 - 4 * jams[:, 0], "rain": 9.0 - 8 * jams[:, 1], "wind": np.arange(len(jams)) % 7}
    )
    options = {
        "cuts": {"pdo": [-1, 1], "rain": [3]},
        "labels": {"pdo": ["cool", "even", "warm"], "rain": ["dry", "wet"]},
    }
    assert load(weather[:1].vstack(weather[-3:]), **options).events.rows()[0] == {
        "pdo": "warm",
        "rain": "wet",
        "wind": "low",
    }
    for method in ("exact", "tlt"):
        best = lagrules.mine(weather, method=method, **options)["sentence"][0]
        assert best.startswith("When pdo becomes cool, rain becomes dry in 3 to 5 ticks")
    with pytest.raises(ConfigError, match="2 cuts of pdo need 3 labels"):
        load(weather, cuts={"pdo": [-1, 1]}, labels={"pdo": ["cool", "warm"]})


def test_sensors_on_one_scale_share_their_cuts(tmp_path):
    random = np.random.default_rng(0)
    free, jammed = random.normal(68, 2, (2, 900)), np.where(random.random(900) < 0.3, random.uniform(10, 55, 900), 68)

    def classes(**columns):
        pl.DataFrame(columns).write_csv(tmp_path / "speed.csv")
        loaded = load(tmp_path / "speed.csv")
        return loaded.settings.states["speed"], {row["quiet"] for row in loaded.events.rows()}

    shared, quiet_states = classes(quiet=free[0], busy=jammed)
    assert (shared.by_sensor, quiet_states) == ({}, {"high"})
    assert classes(quiet=free[0], other=free[1])[1] == {"high"}
    assert classes(quiet=free[0], kilometres=jammed * 1.61)[0].by_sensor


def test_a_worker_publishes_its_nearest_misses():
    rows = rows_of(followed(0, days=3, sensors=3))
    with Simulation(groups={"road": {"sensors": ["s0", "s1", "s2"], "step": "5m", "states": SPEED}}) as site:
        site.now = START_SECONDS + 3 * 86_400
        for tick, sensor, speed in rows:
            site.send(f"sensors.{sensor}", {"time": stamp(tick), "speed": speed}, sensor)
        site.run()
        site.wait(3 * 3600)
        status = site.records("status", "road")[-1]
        assert status["rules"] == 0
        assert status["nearest_misses"][0]["sentence"].startswith("When s0 becomes congested, s1 follows")
