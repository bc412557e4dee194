"""Which arrival rules are chosen, by each method."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from lagrules.api.rules import mined_from
from lagrules.demo.freeway import QUEUE_TICKS_A_SENSOR, SENSORS
from lagrules.files.loading import load
from lagrules.mining.arrivals.counting import Counter
from lagrules.mining.lossy import arrivals as lossy_arrivals
from lagrules.mining.methods import summary_for
from lagrules.mining.rules.frames import rule_frame
from lagrules.models.errors import ConfigError, LimitError
from lagrules.models.events import Events
from lagrules.models.settings import Settings
from tests.arrivals.naive import assert_as_defined
from tests.arrivals.streams import (
    CLASSES,
    ROAD,
    followed,
    freeway,
    mined,
    needing_two,
    pooled_confidence,
    records,
    road_of,
    rush_hours,
    with_gaps,
)
from tests.selection.streams import events_from, persistent

METHODS = ["exact", "lossydl", "tlt"]
each_method = pytest.mark.parametrize("method", METHODS)
# The lossy methods then forget their events every 200 ticks.
FORGETFUL = {"min_support": 0.02, "epsilon": 0.01}


def pairs(result):
    return {(*rule.leaders, rule.successor.sensor): rule for rule in result.arrivals if rule.leaders}


def sentences(events, **options):
    return [record["sentence"] for record in records(events, **ROAD | options)]


@pytest.fixture(scope="module")
def road():
    return freeway(seed=2)


@each_method
@pytest.mark.parametrize(("delay", "jitter"), [(2, 1), (7, 2)])
def test_a_planted_delay_is_found_and_nothing_else(method, delay, jitter):
    found = pairs(mined(followed(0, delay, jitter), method=method, **ROAD, **FORGETFUL))
    assert list(found) == [("s0", "s1")]
    assert abs(found["s0", "s1"].lag - delay) <= 1


@each_method
def test_the_simulated_queue_is_found_at_its_speed(method, road):
    result = mined(road, method=method, **ROAD)
    found = pairs(result)
    for upstream, downstream in pairwise(SENSORS[2:]):
        assert abs(found[downstream, upstream].lag - round(QUEUE_TICKS_A_SENSOR)) <= 1
    queues = [rule for rule in found.values() if rule.successor.state == "congested"]
    assert all(SENSORS.index(rule.leaders[0]) > SENSORS.index(rule.successor.sensor) for rule in queues)


@pytest.mark.parametrize("method", ["exact", "tlt"])
@pytest.mark.parametrize("seed", range(2))
def test_figures_are_those_of_the_definitions_with_gaps(method, seed):
    events = with_gaps(followed(seed, days=7, sensors=3, a_day=4) if seed else rush_hours(seed, 12, 2, 1), seed)
    options = {"method": method, "timezone": "Asia/Kolkata", **ROAD, **FORGETFUL}
    found = records(events, **options)
    assert found
    assert_as_defined(found, events, Settings.parse(options))


@pytest.mark.parametrize("end", range(0, 12, 3))
def test_a_summary_leaves_out_the_occasions_that_are_pending(end):
    events = followed(1, days=7, sensors=2, a_day=4)
    last_jam = np.flatnonzero(np.diff(events.codes[:-30, 0]) > 0)[-1]
    events, options = events[: last_jam + 2 + end], {"method": "tlt", **ROAD, **FORGETFUL}
    [record] = records(events, **options)
    assert record["precursor_support_min"] == record["precursor_support_max"]
    assert_as_defined([record], events, Settings.parse(options))


def test_independent_sensors_seldom_give_a_rule_between_them():
    """`python -m benchmarks arrivals` tries more seeds and kinds."""
    assert sum(bool(pairs(mined(rush_hours(seed, spread=seed % 4), **ROAD))) for seed in range(20)) <= 1
    assert sum(bool(pairs(mined(events_from(persistent(seed, 0.95))))) for seed in range(20)) <= 1


@each_method
def test_what_the_clock_alone_explains_is_said_so(method):
    jams = np.zeros((14, 288, 2), np.bool_)
    for day in (0, 1, 2, 3, 4, 7, 8, 9, 10, 11):
        jams[day, 80 + day % 3 : 100, 0] = jams[day, 84:100, 1] = True
    assert sorted(sentences(road_of(jams.reshape(-1, 2)), method=method)) == [
        "On weekdays s0 becomes congested between 06:40 and 06:50",
        "On weekdays s1 becomes congested at 07:00",
    ]


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("while", "When s0 becomes congested while s1 is congested, s2 follows in 25 minutes"),
        (
            "then",
            "When s1 becomes congested and then s0 becomes congested, s2 follows 30 to 35 minutes after the first",
        ),
        ("either", "When s0 and s1 become congested, in either order, s2 follows 25 to 35 minutes after the first"),
        ("mornings", "Between 06:00 and 10:00, when s0 becomes congested, s2 follows in 25 minutes"),
    ],
)
def test_a_precursor_gains_the_item_that_makes_it_sure(how, words):
    events = needing_two(0, how, days=21 if how == "mornings" else 14)
    best, *_ = records(events, successor_sensors=["s2"], **ROAD)
    assert (best["sentence"].partition(", typically")[0], best["confidence"]) == (words, 1)
    assert_as_defined([best], events, Settings.parse(ROAD))
    assert words not in "".join(sentences(events, successor_sensors=["s2"], max_precursor_items=1))


@each_method
def test_a_handful_of_occasions_gives_no_rule_however_well_it_did(method):
    def led(occasions):
        jams = np.zeros((occasions, 200, 2), np.bool_)
        jams[:, 50:60, 0] = jams[:, 52:60, 1] = True
        return list(pairs(mined(road_of(jams.reshape(-1, 2)), method=method, **ROAD)))

    assert (led(9), led(10)) == ([], [("s0", "s1")])


def test_confidence_lasts_where_there_are_many_sensors_and_few_days(data):
    loaded = load(data / "metr_la/los_speed.csv", adjacency=data / "metr_la/los_adj.csv", **CLASSES)
    day = loaded.events.ticks // 288
    shown, unseen = pooled_confidence(loaded.events, loaded.settings, [day == each for each in range(7)])
    assert unseen > 0.85 * shown


@each_method
def test_of_sensors_that_jam_together_neither_leads(method):
    first = followed(0, sensors=2, a_day=4).codes[:, 0] > 0
    morning = np.arange(len(first)) % 288 < 144

    def led(second, **options):
        return set(pairs(mined(road_of(np.stack([first, second], 1)), method=method, **ROAD, **options)))

    together = np.where(morning, np.roll(first, 1), np.roll(first, -1))
    assert led(together) == led(together, successor_sensors=["s1"]) == set()
    assert led(together, precursor_sensors=["s0"]) == led(np.roll(first, 1)) == {("s0", "s1")}


def test_in_a_cycle_both_lead():
    beat = np.arange(2000) % 14
    cycle = road_of(np.stack([beat < 4, (beat >= 7) & (beat < 11)], 1))
    assert set(pairs(mined(cycle))) == {("s0", "s1"), ("s1", "s0")}


@each_method
def test_one_can_ask_when_a_queue_clears(method):
    jams = followed(0, sensors=2).codes[:, 0] > 0
    events = road_of(np.stack([jams, np.roll(jams, 2)], axis=1))
    best, *_ = sentences(events, method=method, targets=["!=congested"])
    assert best == "When s0 stops being congested, s1 follows in 10 minutes"
    with pytest.raises(ConfigError, match="end of a state"):
        mined(events, method=method, targets=["!=congested"], kind="states", **ROAD)


@each_method
def test_a_distant_leader_stays_only_if_it_warns_earlier(method):
    first, second = (followed(0, sensors=2).codes > 0).T
    twin, sooner = (
        road_of(np.stack([first, first, second], 1)),
        road_of(np.stack([np.roll(first, -3), first, second], 1)),
    )
    options = {"method": method, "successor_sensors": ["s2"], **ROAD}
    assert set(pairs(mined(twin, **options))) == {("s1", "s2")}
    assert set(pairs(mined(sooner, **options))) == {("s0", "s2"), ("s1", "s2")}
    assert set(pairs(mined(twin, positions={"s0": 9, "s1": 2, "s2": 10}, **options))) == {("s0", "s2")}
    assert set(pairs(mined(twin, adjacency={"s2": ["s0"]}, **options))) == {("s0", "s2")}


@each_method
def test_other_columns_do_not_change_a_successors_rules(method):
    events, busy = followed(3, chance=0.5, sensors=2), followed(4, sensors=12, a_day=30)
    wider = road_of(np.hstack([events.codes, busy.codes]))
    own = [record for record in records(wider, method=method, **ROAD) if "s1 follows" in record["sentence"]]
    assert own == records(events, method=method, **ROAD) != []


@each_method
def test_a_state_that_does_not_persist_keeps_state_rules(method):
    events = followed(0, sensors=2)
    blips = np.random.default_rng(0).random(len(events)) < 0.2
    events = road_of(np.column_stack([events.codes, blips, np.roll(blips, 3)]))

    def kinds(kind):
        found = records(events, method=method, kind=kind, **ROAD)
        assert [record["score"] for record in found] == sorted((record["score"] for record in found), reverse=True)
        return {(record["successor"][0][0]["sensor"], record["kind"]) for record in found}

    assert kinds("auto") == {("s1", "arrival"), ("s3", "state")}
    assert kinds("arrivals") == {("s1", "arrival"), ("s3", "arrival")}
    assert kinds("states") == {("s1", "state"), ("s3", "state")}


@each_method
def test_where_nothing_is_found_there_are_nearest_misses(method):
    result = mined(followed(0, days=3, sensors=3), method=method, **ROAD)
    assert not result.arrivals
    assert (result.misses.rules[0].leaders, result.misses.rules[0].successor.sensor) == (("s0",), "s1")
    assert mined(followed(0), method=method, **ROAD).misses is None


def test_an_id_outlives_its_range_and_limits_apply():
    [sooner], [later] = (records(followed(0, delay, sensors=2), **ROAD) for delay in (3, 6))
    assert sooner["id"] == later["id"]
    assert sooner["lag"] != later["lag"]
    assert not records(followed(0, chance=0.5, sensors=2), min_confidence=0.9, **ROAD)
    assert len(records(rush_hours(0), top=2, **ROAD)) == 2


@each_method
@pytest.mark.parametrize("window", [None, "4d"])
def test_blocks_and_restarts_change_nothing(method, window):
    # Ready-made states, one of which is first met late.
    events = with_gaps(followed(0, days=7, sensors=3, a_day=5))
    codes = np.where((events.codes == 1) & (events.ticks[:, None] > events.ticks[500]), 2, events.codes)
    events = replace(events, states=("free", "early", "late"), codes=codes.astype(np.int16))
    options = {"method": method, "step": "5m", "window": window, **FORGETFUL}
    settings, parts = Settings.parse(options), None
    for first in range(0, len(events), 311):
        summary = summary_for(settings)
        if parts:
            summary.load(parts)
        summary.update(events[first : first + 311])
        parts = summary.dump()
    found = rule_frame(*summary.snapshot()().rules, settings.grid).to_dicts()
    assert found == records(events, **options) != []
    if window is None:
        assert_as_defined(found, events, settings)


def resumed(events, before, after):
    first, second = (summary_for(Settings.parse(ROAD | FORGETFUL | {"method": "tlt"} | own)) for own in (before, after))
    first.update(events[:1500])
    second.load(first.dump())
    second.update(events[1500:])
    return rule_frame(*second.snapshot()().rules, Settings.parse(ROAD).grid)


def test_a_summary_without_tallies_gives_state_rules_until_it_has_them():
    events = followed(0, sensors=2, a_day=4)
    window = {"window": "13d"}
    assert set(resumed(events, {"kind": "states"} | window, window)["kind"]) == {"state"}
    assert set(resumed(events, {"kind": "states", "window": "7d"}, {"window": "7d"})["kind"]) == {"arrival"}


def test_tallies_serve_other_targets_and_start_afresh_for_another_settle():
    events = followed(0, sensors=2, a_day=4)
    assert resumed(events, {"targets": ["free"]}, {}).equals(resumed(events, {}, {}))
    assert resumed(events, {"settle": 2}, {})["from"][0] > resumed(events, {}, {})["from"][0]


def test_tables_past_their_limit_give_state_rules_or_a_refusal(monkeypatch):
    monkeypatch.setattr(lossy_arrivals, "MAX_CELLS", 100)
    events = followed(0, sensors=2)
    assert {record["kind"] for record in records(events, method="tlt", **ROAD)} == {"state"}
    with pytest.raises(LimitError, match="give neighbours"):
        mined(events, method="tlt", kind="arrivals", **ROAD)


@each_method
@pytest.mark.parametrize("sensors", [("a",), ("a", "b")])
@pytest.mark.parametrize("length", [0, 1, 5])
def test_too_little_gives_no_rule(method, sensors, length):
    codes = np.arange(length * len(sensors), dtype=np.int16).reshape(length, len(sensors)) // 3 % 2
    assert not records(Events(sensors, ("free", "congested"), np.arange(length), codes), method=method, **ROAD)


def test_a_long_history_is_counted_in_parts_with_the_same_result(monkeypatch, road):
    whole = mined_from(road, Settings.parse(ROAD)).rules[0]
    monkeypatch.setattr("lagrules.mining.arrivals.counting._COUNTED_CELLS", 3 * len(road))
    monkeypatch.setattr("lagrules.mining.arrivals.changes._SCANNED_CELLS", 3 * len(road))
    in_parts = mined_from(road, Settings.parse(ROAD)).rules[0]
    assert len(whole.rules) > 6
    assert in_parts.rules == whole.rules
    np.testing.assert_equal(in_parts.figures, whole.figures)


def test_a_refresh_between_the_edges_of_panes_only_counts(monkeypatch):
    events, summary = followed(0, sensors=2), summary_for(Settings.parse(ROAD))
    summary.update(events[:4000])
    before = summary.snapshot()().arrivals
    monkeypatch.setattr("lagrules.mining.arrivals.of_events.choose", None)
    summary.update(events[4000:4005])
    assert summary.snapshot()().arrivals == Counter([before[0][:2]], events[:4005], Settings.parse(ROAD)).fitted()


def test_state_rules_beside_arrival_rules_do_not_turn_on_other_successors():
    random = np.random.default_rng(0)
    cause, noise, other = random.random((3, 4000)) < 0.2
    weak = np.where(random.random(4000) < 0.075, np.roll(cause, 2), noise)
    events = road_of(np.column_stack([cause, weak, other, np.roll(other, 1)]))
    alone, among = (records(events, successor_sensors=names, **ROAD) for names in (["s1"], ["s1", "s3"]))
    assert [record for record in among if "s1 is" in record["sentence"].partition(",")[2]] == alone != among


def test_a_state_rules_columns_agree_where_outcomes_are_unobserved():
    [record, *_] = records(with_gaps(followed(0, sensors=2)), kind="states", **ROAD)
    assert record["unobserved"] > 10
    assert record["confidence"] / record["baseline"] == pytest.approx(record["lift"], abs=0.02)
