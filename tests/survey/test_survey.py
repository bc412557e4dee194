"""The survey as its users get it. `python -m benchmarks.survey` marks it on 20 roads."""

import io
import json
from datetime import UTC, datetime
from functools import cache

import numpy as np
import polars as pl
import pytest

import lagrules
from tests.commands import printed_by
from tests.survey.roads import FAULTS, marks_of, simulate

CLASSES = {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}
road_of = cache(simulate)


@cache
def survey_of(seed):
    return lagrules.survey(road_of(seed).speeds, positions=road_of(seed).positions)


@pytest.mark.parametrize("seed", [0, 3])
def test_a_simulated_road_gives_up_its_truth(seed):
    marks = marks_of(road_of(seed), survey_of(seed))
    assert (marks.bottlenecks_found, marks.false_bottlenecks) == (marks.bottlenecks, 0)
    assert max(map(abs, marks.speed_errors)) <= 0.2
    assert (marks.broken_found, marks.false_doubts) == (marks.broken, 0)
    assert marks.incidents_listed >= 0.8 * marks.incidents > 0
    assert marks.false_entries <= 2


def test_those_roads_have_every_fault_and_each_gets_its_reason():
    reasons = {
        road_of(seed).broken[sensor]: reason
        for seed in (0, 3)
        for sensor, reason in survey_of(seed).doubtful.select("sensor", "reason").rows()
    }
    assert [reasons[fault] for fault in FAULTS] == ["stuck", "absent", "filled", "filled", "unlike", "unlike"]


def test_the_order_of_the_columns_does_not_matter():
    road = road_of(0)
    shuffled = lagrules.survey(road.speeds.select("time", *sorted(road.positions)), positions=road.positions)
    assert shuffled.bottlenecks.equals(survey_of(0).bottlenecks)
    forwards, backwards = (lagrules.survey(road.speeds.select("time", *list(road.positions)[::way])) for way in (1, -1))
    assert forwards.bottlenecks.equals(backwards.bottlenecks)
    assert forwards.bottlenecks["sensor"].equals(shuffled.bottlenecks["sensor"])
    assert forwards.bottlenecks["speed"].null_count() == 2


def test_without_any_order_neighbours_are_those_that_queue_together(caplog):
    road = road_of(0)
    with caplog.at_level("INFO", "lagrules"):
        found = lagrules.survey(road.speeds.select("time", *sorted(road.positions)))
    assert "not in road order" in caplog.text
    assert found.bottlenecks["sensor"].head(2).equals(survey_of(0).bottlenecks["sensor"])


def rush_hours(days=7, hour=7, **incident):
    """c jams daily at `hour` for an hour, and b and a follow 10 and 20 minutes later. `incident` adds a queue."""
    random = np.random.default_rng(1)
    speeds = random.normal(68, 2, (288 * days, 4))
    for day in range(days):
        start = 288 * day + int(12 * hour)
        for column in range(3):
            speeds[start + 2 * (2 - column) : start + 12, column] -= 35
    for sensor, (start, speed) in incident.items():
        speeds[start : start + 6, "abcd".index(sensor)] = speed
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2025, 1, 1), "5m", eager=True)[: len(speeds)]
    return pl.DataFrame(speeds.round(1), list("abcd")).with_columns(time=times)


@pytest.mark.parametrize(("hour", "start"), [(7, "07:00"), (23.5, "23:30")])
def test_a_bottlenecks_figures(hour, start):
    found = lagrules.survey(rush_hours(hour=hour), positions={"a": 1, "b": 2, "c": 3, "d": 4}, **CLASSES)
    assert found.bottlenecks.drop("sensor_minutes").rows() == [
        (
            *("c", 7, 7, start, 60, "a", 3, 2, 6),
            f"Queues begin at c on 7 of 7 days, usually at {start}, for 1 hour, "
            "and reach a (2 units back) at 6 units an hour",
        )
    ]
    assert found.unexpected.is_empty()


def test_the_clock_foresees_heavy_traffic_but_not_a_blocked_road():
    before_the_rush = 2 * 288 + 78
    assert lagrules.survey(rush_hours(c=(before_the_rush, 33)), **CLASSES).unexpected.is_empty()
    [found] = lagrules.survey(rush_hours(c=(before_the_rush, 9)), **CLASSES).unexpected.to_dicts()
    assert (found["sensor"], found["time"], found["after"]) == ("c", datetime(2024, 1, 3, 6, 30, tzinfo=UTC), 9)


def test_a_mild_dip_or_a_first_weekend_gives_no_unexpected_arrival():
    def listed(day, speed, days=7):
        return len(lagrules.survey(rush_hours(days, d=(288 * day + 150, speed)), **CLASSES).unexpected)

    wednesday, saturday = 2, 5
    assert (listed(wednesday, 42), listed(wednesday, 20)) == (0, 1)
    assert (listed(saturday, 20), listed(saturday, 20, days=13)) == (0, 1)


def test_a_queue_that_a_rule_foresaw_is_not_unexpected():
    speeds = rush_hours(days=14).with_columns(e=pl.col("d").shuffle(1)).to_dict()
    starts = 288 * np.arange(14) + np.random.default_rng(0).integers(110, 270, 14)
    # It slows down, and four ticks later a has a queue. Only on the last day does that come without warning.
    for start in starts.tolist():
        speeds["e"][np.arange(start, start + 3)] = 50 if start < starts[-1] else 68
        speeds["a"][np.arange(start + 4, start + 8)] = 5 + start % 30
    found = lagrules.survey(pl.DataFrame(speeds), **CLASSES).unexpected
    alone = lagrules.survey(pl.DataFrame(speeds).drop("e"), **CLASSES).unexpected
    assert set(found["time"].dt.day()) <= {14}
    assert len(alone) > 4


@pytest.mark.parametrize(
    ("change", "options", "note"),
    [
        (lambda frame: frame.drop("time"), {}, "need times"),
        (lambda frame: frame, {"step": "1d"}, "a step of an hour or less"),
        (lambda frame: frame.unpivot(index="time", variable_name="sensor", value_name="flow"), {}, "No state is known"),
        (lambda frame: frame.head(2 * 288), CLASSES, "it takes 3 days to tell one from an incident"),
        (lambda frame: frame.head(60), CLASSES, "it takes 4 days"),
        (lambda frame: frame.select("time", "d"), CLASSES, "There is a queue where a sensor is congested"),
    ],
)
def test_what_cannot_be_told_is_said(change, options, note, caplog):
    with caplog.at_level("INFO", "lagrules"):
        found = lagrules.survey(change(rush_hours()), **options)
    assert note in caplog.text
    assert [frame.schema for frame in found] == [frame.schema for frame in survey_of(0)]
    assert not any(map(len, found))


def test_queues_in_ready_made_states_and_in_occupancies():
    speeds, sensors = rush_hours(d=(1000, 10)), pl.exclude("time")
    states = speeds.with_columns(
        pl.when(pl.col(name) < 45).then(pl.lit("jam")).otherwise(pl.lit("ok")).alias(name) for name in "abcd"
    )
    occupancies = speeds.with_columns(sensors.pow(-1) * 5).unpivot(
        index="time", variable_name="sensor", value_name="occupancy"
    )
    for data, words in (states, "d becomes jam;"), (occupancies, "d's occupancy rises from"):
        found = lagrules.survey(data, **({"cuts": 0.11} if data is occupancies else {}))
        assert found.bottlenecks["sensor"].to_list() == ["c"]
        assert found.unexpected["sentence"].item().startswith(words)


def test_what_all_sensors_do_or_what_unlike_things_do_is_no_fault():
    random = np.random.default_rng(0)
    doors = pl.DataFrame(
        (random.random((100, 5)) < [0.5, 0.5, 0.5, 0.1, 0.1]).repeat(20, axis=0).astype(int), list("abcde")
    )
    sparse = rush_hours().with_columns(pl.when(pl.Series(random.random(2016) < 0.2)).then(name) for name in "abcd")
    rain = np.where(np.arange(2000) % 400 < 40, random.random(2000), 0)
    weather = pl.DataFrame({"wind": random.gamma(4, 2, 2000), "hPa": random.normal(1000, 9, 2000), "rain": rain})
    for data, options in (doors, {"cuts": 0.5, "targets": "high"}), (sparse, {"step": "5m"}), (weather, {}):
        assert lagrules.survey(data, **options).doubtful.is_empty()


def test_a_stuck_detector_does_not_spoil_the_fitted_cuts():
    stuck = pl.when(pl.int_range(pl.len()) < 500).then("d").otherwise(0).alias("d")
    assert lagrules.survey(rush_hours().with_columns(stuck)).bottlenecks["sensor"].to_list() == ["c"]


def test_the_command_gives_the_same_in_every_format(tmp_path):
    road_of(0).speeds.write_csv(path := tmp_path / "road.csv")
    frames = lagrules.survey(path)
    sentences = [(name, sentence) for name, frame in frames._asdict().items() for sentence in frame["sentence"]]
    records = map(json.loads, printed_by("survey", path, "--format", "jsonl").splitlines())
    assert [(record["table"], record["sentence"]) for record in records] == sentences
    assert (
        pl.read_csv(io.StringIO(printed_by("survey", path, "--format", "csv")))["table", "sentence"].rows() == sentences
    )
    doubtful = printed_by("survey", path, "--table", "doubtful", "--format", "csv")
    assert pl.read_csv(io.StringIO(doubtful)).equals(frames.doubtful)
    screen = printed_by("survey", path)
    assert f"Unexpected arrivals (8 of {len(frames.unexpected)}; --table unexpected gives all)" in screen
    assert all(sentence in screen for _, sentence in sentences[:8])
    assert len(screen.splitlines()) <= 32


@pytest.mark.parametrize("options", [{}, CLASSES])
def test_interstate_15(data, options):
    found = lagrules.survey(data / "utah_i15/speed.csv", **options)
    assert found.doubtful["sensor"].to_list() == ["MP291.15"]
    assert ("MP296.35", datetime(2019, 8, 13, 13, 15, tzinfo=UTC)) in found.unexpected.head(5)["sensor", "time"].rows()
    assert all(row["reaches"] <= row["sensor"] for row in found.bottlenecks.to_dicts())


def test_interstate_405s_stations_that_observe_nothing(data):
    stations = pl.read_csv(data / "pems_i405/stations.csv", schema_overrides={"VDS": pl.String})
    found = lagrules.survey([data / "pems_i405/speed.csv", data / "pems_i405/pct_observed.csv"])
    assert found.doubtful["sensor"].to_list() == stations.filter(mean_pct_observed=0)["VDS"].to_list()


@pytest.mark.parametrize("options", [{}, {"kind": "states"}, {"method": "lossydl"}])
def test_a_doubtful_sensors_rules_are_marked_and_rank_last(options, caplog):
    road = road_of(4)
    speeds = road.speeds[:, :9]
    with caplog.at_level("INFO", "lagrules"):
        rules = lagrules.mine(speeds, **CLASSES, **options)
    broken = [sensor for sensor in road.broken if sensor in speeds.columns]
    assert all(f"  {sensor} " in caplog.text for sensor in broken)
    named = rules["sentence"].str.contains("|".join(broken))
    assert 0 < named.sum() < len(rules)
    assert named.is_sorted()
    assert named.equals(rules["doubtful"].is_in(broken).fill_null(False))
    assert named.equals(rules["sentence"].str.ends_with(" is doubtful)"))
    assert rules.equals(rules.sort("score", "id", descending=[True, False]))
    sound = len(rules) - named.sum()
    assert lagrules.mine(speeds, top=sound, **CLASSES, **options).equals(rules.head(sound))
