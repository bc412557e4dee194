import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from lagrules.agents.jobs.sensors.forecasts import GroupForecasts
from lagrules.api.rules import mined_from
from lagrules.mining.forecast.backtest import Backtest
from lagrules.mining.forecast.firing import Firing
from lagrules.mining.forecast.forecaster import CERTAIN, Forecaster, history_ticks
from lagrules.mining.forecast.history import History
from lagrules.mining.forecast.levels import Gauge
from lagrules.mining.forecast.regression import FOLDS, logistic, ridge
from lagrules.mining.forecast.series import Series
from lagrules.mining.methods import summary_for
from lagrules.models.events import MISSING, Events
from lagrules.models.groups import Group
from lagrules.models.rules import rule_id
from lagrules.models.settings import Settings
from tests.forecast.roads import LABELS, ROAD, fitted, freeway, rules_in
from tests.selection.streams import TOGETHER, events_from, persistent, planted, with_holes

STATES = Settings.parse({"step": "5m", "targets": ["d"], "kind": "states"})
SPEEDS = Settings.parse(ROAD)
WEEK = 2016


@pytest.fixture(scope="module")
def of_states():
    return fitted(events_from(planted()), STATES)


@pytest.fixture(scope="module")
def of_speeds():
    return fitted(freeway()[:WEEK], SPEEDS)


def quiet(ticks=13):
    return np.full((ticks, 8), 2)


def records(forecaster, events, settings):
    found = json.loads(json.dumps(forecaster.forecast(events).records(settings)))
    return {record["sensor"]: record for record in found}


def brier(forecaster, events, horizon=3):
    """After the first week, of the forecast and of its baseline."""
    [predicted] = forecaster.predict(events, WEEK)
    happened = freeway().codes[WEEK + horizon :].T == 0
    return [np.mean((chances[horizon - 1, :, :-horizon] / CERTAIN - happened) ** 2) for chances in predicted[2:]]


@pytest.mark.parametrize("ago", [0, 1, 3])
def test_a_state_rule_raises_the_forecast_at_its_lag_and_is_cited_there_alone(of_states, ago):
    codes = quiet()
    codes[12 - ago, :2] = 0, 1
    record = records(of_states, events_from(codes), STATES)["s6"]
    assert (record["as_of"], record["state_now"]) == ("1970-01-01T01:00:00Z", "c")
    due = max(record["forecasts"], key=lambda forecast: forecast["probability"])
    assert (due["time"], due["cause"]) == (STATES.grid.label(12 - ago + 4), "rule")
    assert due["probability"] > 0.75 > 0.1 > due["baseline"]
    id = rule_id(TOGETHER[0], ((TOGETHER[1],),), 4)
    assert [forecast for forecast in record["forecasts"] if id in forecast["rules"]] == [due]


def test_a_rule_is_cited_only_if_it_fired_and_covers_the_time_and_else_a_cause_is_given(of_speeds):
    events, causes = freeway(), Counter()
    rules = {rule.id: rule for rule in rules_in(events[:WEEK], SPEEDS)}
    for tick in range(WEEK + 70, WEEK + 130):
        covers = naive_covers(list(rules.values()), events[tick - 20 : tick + 1], SPEEDS)
        for sensor, record in records(of_speeds, events[: tick + 1], SPEEDS).items():
            for ahead, entry in enumerate(record["forecasts"]):
                causes[entry["cause"]] += 1
                assert all(
                    (id, ahead, tick) in covers and rules[id].successor.sensor == sensor for id in entry["rules"]
                )
                assert bool(entry["rules"]) == (entry["cause"] == "rule")
                assert (entry["leader"] not in (None, sensor)) == (entry["cause"] == "leader")
                assert not entry["rules"] or entry["probability"] > entry["baseline"]
                assert entry["cause"] or abs(entry["probability"] - entry["baseline"]) < 0.021
    assert min(causes[cause] for cause in ("rule", "leader", "clock", "trend", None)) > 0


def naive_covers(rules, events, settings):
    """Each rule's id with a horizon less one and a tick, for precursors of one itemset and no clock. Others pass."""
    rows, found = dict(zip(events.ticks.tolist(), events.rows(), strict=True)), set()
    names = {"<=slow": {"congested", "slow"}, ">=slow": {"slow", "free"}}

    def inside(sensor, state, tick):
        now = rows.get(tick, {}).get(sensor)
        return now and (now in names.get(state.removeprefix("!="), {state.removeprefix("!=")})) != state.startswith(
            "!="
        )

    def clear(sensor, state, tick):
        return {inside(sensor, state, tick - back) for back in range(settings.settle)} - {None} == {False}

    for rule in rules:
        conditions = rule.precursor.conditions
        is_plain = len(rule.precursor.itemsets) == 1 and not any(each.sensor.startswith("@") for each in conditions)
        for start in rows:
            fired = all(inside(s, x, start) and (not becomes or clear(s, x, start - 1)) for s, x, becomes in conditions)
            if not is_plain or (fired and (not rule.is_arrival or clear(*rule.successor, start))):
                lags = range(rule.lag_min, rule.lag_max + 1)
                ends = [(start + lag, now) for lag in lags for now in range(start, start + lag) if now in rows]
                found |= {(rule.id, due - now - 1, now) for due, now in ends}
    return found


@pytest.mark.parametrize("kind", ["arrivals", "states"])
def test_what_rules_cover_is_what_the_definition_says(kind):
    settings = Settings.parse(ROAD | {"kind": kind})
    rules = [rule for rule in rules_in(freeway()[:WEEK], settings) if len(rule.precursor.itemsets) == 1]
    rules = [rule for rule in rules if len(rule.precursor.sensors) == len(rule.precursor.conditions)][:12]
    events = replace(with_holes(freeway().codes[:600]), sensors=freeway().sensors, states=LABELS)
    covers = zip(*(each.tolist() for each in Firing(rules, events.sensors, settings).covers(events)), strict=True)
    found = [(rules[rule].id, ahead, events.ticks[event]) for rule, ahead, event in covers]
    assert sorted(found) == sorted(naive_covers(rules, events, settings)) != []


def test_without_rules_a_queue_next_door_is_put_down_to_that_leader_and_the_rush_hour_to_the_clock():
    events = freeway()
    forecaster, congested = Forecaster(events[:WEEK], [], SPEEDS), events.codes[WEEK:] == 0
    tick = WEEK + np.flatnonzero(congested[:, 7:].all(axis=1) & (events.codes[WEEK:, 6] == 2))[0]
    entry = records(forecaster, events[: tick + 1], SPEEDS)["MP7"]["forecasts"][2]
    assert (entry["cause"], entry["leader"], entry["probability"] > entry["baseline"]) == ("leader", "MP8", True)
    entry = records(forecaster, events[: WEEK + 78], SPEEDS)["MP10"]["forecasts"][-1]
    assert (entry["cause"], entry["probability"] > 0.4 > entry["baseline"]) == ("clock", True)


def test_a_missing_reading_is_bridged_and_a_dead_sensor_gets_its_usual_rate(of_speeds):
    events = freeway()[: WEEK + 96]
    events.codes[-2:, 9], events.values[-2:, 9] = 0, 20
    whole = records(of_speeds, events, SPEEDS)["MP10"]
    events.codes[-1, 9], events.values[-1, 9] = MISSING, np.nan
    assert records(of_speeds, events, SPEEDS)["MP10"] == whole | {"state_now": None}
    events.codes[:, 9] = MISSING
    at_night, in_the_rush = (records(of_speeds, events[:end], SPEEDS)["MP10"] for end in (WEEK + 24, WEEK + 96))
    assert at_night["forecasts"][0]["probability"] < 0.1 < 0.5 < in_the_rush["forecasts"][0]["probability"]
    assert all(entry["probability"] == entry["baseline"] for entry in in_the_rush["forecasts"])


@pytest.mark.parametrize("options", [{}, {"kind": "states", "time_bound": 2, "max_lag": 4, "settle": 1}])
def test_live_forecasts_equal_the_bulk_ones_and_a_sensors_states_exclude_each_other(options):
    settings, events = Settings.parse({"step": "5m", **options}), with_holes(planted(ticks=2100))
    forecaster = fitted(events[:2000], settings)
    bulk = np.stack([each.probability for each in forecaster.predict(events, 2000)])
    assert bulk.shape[0] == 4
    assert bulk.sum(axis=0).max() <= CERTAIN
    for event in range(2000, 2100, 7):
        live = forecaster.forecast(events[: event + 1].recoded(events.sensors, (*"dcba",)))
        assert np.abs(np.stack([each.probability for each in live.predicted]) - bulk[..., event - 2000]).max() <= 1


def test_numbers_beat_classes_which_beat_the_baseline_also_while_numbers_take_over(of_speeds):
    events = freeway()
    with_numbers, baseline = brier(of_speeds, events)
    ready_made = Settings.parse({"step": "5m", "targets": ["congested"]})
    classes = replace(events, values=None)
    with_classes, _ = brier(fitted(classes[:WEEK], ready_made), classes)
    assert with_numbers < with_classes < 0.7 * baseline
    for first_number in WEEK, WEEK - 100, WEEK // 2:
        mixed = Events.concat([classes[:first_number], events[first_number:]])
        assert brier(fitted(mixed[:WEEK], SPEEDS), mixed)[0] < 1.05 * with_classes


def test_the_unit_and_the_direction_of_a_measure_do_not_matter():
    events = freeway()
    states = {"delay": {"cuts": [-58e3 + 1, -45e3 + 1], "labels": LABELS[::-1]}}
    turned = replace(events, values=events.values * -1000)
    errors = [
        brier(Forecaster(data[:WEEK], [], settings), data)[0]
        for data, settings in [(events, SPEEDS), (turned, Settings.parse(ROAD | {"states": states}))]
    ]
    assert errors[0] == pytest.approx(errors[1], rel=0.03)


@pytest.mark.parametrize("stay", [0.9, 0.97])
def test_where_no_rule_is_real_forecasts_are_as_good_as_own_state(stay):
    scores = Backtest(mined_from, events_from(persistent(0, stay, 6000)), STATES, 4000, 3).scores(0.3)
    assert scores.filter(forecast="rules")["skill"].item() > -0.01


@pytest.mark.parametrize("ticks", [1, 2, 5, 40])
@pytest.mark.parametrize("sensors", [1, 3])
def test_the_shortest_history_expects_a_calm_road_to_stay_so(ticks, sensors):
    events = freeway()[:ticks]
    events = events.recoded(events.sensors[:sensors], events.states)
    [predicted] = fitted(events, SPEEDS).forecast(events).predicted
    assert 0 <= predicted.probability.min() <= predicted.probability.max() < 0.1 * CERTAIN


def test_a_state_newer_than_the_fit_is_no_reading_until_the_next_fit_which_comes_at_once():
    settings = Settings.parse({"step": "5m", "sensors": [f"s{i}" for i in range(8)]})
    history, events = History(settings), events_from(planted(ticks=1000))
    history.add(events[:960])
    first = history.snapshot(None)([])
    history.add(events[960:974])
    assert history.snapshot(first)([]).forecaster.models is first.forecaster.models
    history.add(events_from(quiet(1) - 2, states="e", ticks=np.array([979])))
    assert records(first.forecaster, history.latest(20), settings)["s0"]["state_now"] == "e"
    second = history.snapshot(first)([])
    assert second.forecaster.knows("e")
    history.add(events[980:])
    history.add(replace(events[:6], ticks=np.arange(1000, 1006)))
    assert history.snapshot(second)([]).forecaster.models is not second.forecaster.models


@pytest.mark.parametrize(
    ("step", "window", "sensors", "ticks"),
    [("5m", "3650d", 20, 8064), ("5m", "1d", 20, 288), ("5m", "28d", 5000, 2016), ("1s", "28d", 5, 40_320)],
)
def test_the_history_is_bounded_whatever_the_window(step, window, sensors, ticks):
    assert history_ticks(Settings.parse({"step": step, "window": window}), sensors) == ticks


def test_the_logistic_fit_reaches_the_optimum_of_the_penalised_likelihood():
    random = np.random.default_rng(0)
    terms, counts = np.float32(random.normal(size=(5, 2000))), np.float32(random.integers(0, 4, 2000))
    outcomes = np.float32(random.random(2000) < 1 / (1 + np.exp(-np.array([-2, 3, -1, 0, 1]) @ terms)))
    prior, penalties = np.float32([0.5] * 5), np.float32([1, 2, 3, 4, 5])
    weights = np.float32([9, -9, 9, -9, 9])
    for _ in range(2):
        weights = logistic(terms, outcomes, counts, prior, penalties, weights)
    slope = terms @ (counts * (outcomes - 1 / (1 + np.exp(-weights @ terms))))
    assert slope == pytest.approx(penalties * (weights - prior), abs=0.1)


def test_least_squares_predicts_each_fold_from_the_others():
    random = np.random.default_rng(0)
    inputs, targets = (
        np.float32(random.normal(size=(2, 3, 10 * FOLDS))),
        np.float32(random.normal(size=(2, 4, 10 * FOLDS))),
    )
    weights, held_out = ridge(inputs, targets, 2)

    def solved(x, y):
        return np.linalg.solve(x @ x.T + 2 * np.eye(3), x @ y.T).T

    assert weights[1] == pytest.approx(solved(inputs[1], targets[1]), abs=1e-5)
    assert held_out[1, :, :10] == pytest.approx(
        solved(inputs[1, :, 10:], targets[1, :, 10:]) @ inputs[1, :, :10], abs=1e-5
    )


def test_a_new_owner_forecasts_by_the_stored_weights_unless_a_setting_has_changed(monkeypatch):
    monkeypatch.setattr("lagrules.mining.forecast.history._LEAST_STORED_CELLS", 0)
    monkeypatch.setattr("lagrules.mining.forecast.weights._MOST_INLINE_BYTES", 2000)
    keys, events = ROAD | {"sensors": freeway().sensors}, freeway()[:1000]
    old, new, other = (GroupForecasts("g", Group.parse(keys | more), "json") for more in ({}, {}, {"max_lag": 9}))
    old.history.add(events)
    old.fit = old.history.snapshot(None)(rules := rules_in(events, SPEEDS))
    old.history.add(freeway()[1000:1010])
    new.load(old.dump())
    other.load(old.dump())
    assert other.fit is None
    resumed = new.history.snapshot(new.fit)(rules)
    assert resumed.forecaster.models is new.fit.forecaster.models
    afresh = Forecaster(events, rules, SPEEDS)
    for end in range(1080, 1120, 8):
        assert records(resumed.forecaster, freeway()[:end], SPEEDS) == records(afresh, freeway()[:end], SPEEDS)
    new.history.add(freeway()[1010:1030])
    assert new.history.snapshot(resumed)(rules).forecaster.models is not resumed.forecaster.models


def test_a_history_that_was_stored_as_classes_in_format_1_forecasts_at_once():
    events, group = freeway(), Group.parse(ROAD | {"sensors": freeway().sensors})
    summary, forecasts = summary_for(group), GroupForecasts("g", group, "json")
    summary.update(events[:WEEK])
    forecasts.load_format_1(summary.dump(), replace(events[WEEK - 13 : WEEK], values=None), forecast_tick=WEEK - 1)
    fit = forecasts.fitting(learn=True)(summary.snapshot()())
    ours, baseline = brier(fit.forecaster, events)
    assert (fit.events, ours < 0.7 * baseline) == (WEEK, True)


def test_a_long_history_gives_few_lessons_from_every_phase_of_a_slow_sensor():
    ticks = np.arange(40_320)
    events = Events(("a",), ("x", "y"), ticks, np.int16(ticks % 2)[:, None])
    lessons = Series(events, Gauge(events, "x", Settings.parse({"step": "1m"}))).lessons(3)
    assert len(set(lessons.events)) == len(lessons.events) == 8064
    assert np.bincount(lessons.events % 5).min() > 1500
    assert (lessons.later == lessons.events + np.arange(1, 4)[:, None])[lessons.exists].all()
