"""Saved rules and rules of one's own, counted on other data."""

import json
from math import comb
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lagrules
from lagrules.mining.recount.comparison import fisher
from lagrules.mining.recount.text import read_rule, text_of
from lagrules.models.spans import Span

SPEED = Path(__file__).parents[2] / "docs/speed.csv"
CLASSES = {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}
SUNDAY = {"from_": "2024-05-12", "to": "2024-05-12T06:00"}
STEP = Span.parse("5m")
EVERY = {"all": True, "sensors": ["MP5", "MP6"], "min_support": 0.05, "time_bound": 2, "max_lag": 2}


@pytest.mark.parametrize(
    "options", [{}, {"kind": "states"}, EVERY, {"trends": True}], ids=lambda o: next(iter(o), "auto")
)
def test_saved_rules_have_their_own_figures_in_their_own_data(tmp_path, options):
    mined = lagrules.mine(SPEED, save=tmp_path / "rules.json", **options)
    counted = lagrules.count(SPEED, tmp_path / "rules.json")
    same = [name for name in mined.columns if name not in ("p_value", "doubtful")]
    assert len(mined) > 3
    assert counted[same].equals(mined[same])
    assert set(counted["change"]) == {"within chance"}
    again = lagrules.count(SPEED, tmp_path / "rules.json", rule=counted["text"].to_list())
    assert again.drop("score").equals(counted.drop("score"))


def test_saved_rules_bring_what_means_no_reading(tmp_path):
    frame = pl.read_csv(SPEED).with_columns(MP6=pl.when(pl.int_range(pl.len()) % 50 == 0).then(0).otherwise("MP6"))
    mined = lagrules.mine(frame, save=tmp_path / "rules.json", missing=[0], **CLASSES)
    assert lagrules.count(frame, tmp_path / "rules.json")["precursor_support"].equals(mined["precursor_support"])


def test_a_period_gives_what_a_file_of_it_gives(tmp_path):
    frame = pl.read_csv(SPEED, try_parse_dates=True)
    time = pl.col(frame.columns[0]).dt.replace_time_zone(None)
    week = frame.filter(time.is_between(pl.datetime(2024, 5, 7, 6, 5), pl.datetime(2024, 5, 15), "left"))
    week.write_csv(tmp_path / "speed.csv")
    assert lagrules.mine(SPEED, from_="2024-05-07T06:01", to="2024-05-15").equals(lagrules.mine(tmp_path / "speed.csv"))
    for period, message in ({"from_": "2030"}, "leave no tick"), ({"to": "20240301"}, "is not a time"):
        with pytest.raises(lagrules.InputError, match=message):
            lagrules.mine(SPEED, **period)


def test_a_quiet_night_is_not_cut_anew(tmp_path):
    rules = lagrules.mine(SPEED, kind="states", save=tmp_path / "rules.json")
    assert len(lagrules.occurrences(SPEED, rules[0], kind="states")) == rules["precursor_support"][0]
    with pytest.raises(lagrules.InputError, match="cuts fitted here"):
        lagrules.occurrences(SPEED, rules[0], **SUNDAY)
    assert lagrules.occurrences(SPEED, rules[0], rules=tmp_path / "rules.json", **SUNDAY).is_empty()
    assert lagrules.count(SPEED, tmp_path / "rules.json", **SUNDAY).select("support", "change").row(0) == (
        0,
        "no occasion",
    )
    with pytest.raises(lagrules.InputError, match="leave out --cuts"):
        lagrules.count(SPEED, tmp_path / "rules.json", cuts=[10, 20])


def test_a_slower_queue_is_a_change_and_a_missing_sensor_has_no_occasion(tmp_path):
    frame = pl.read_csv(SPEED)
    lagrules.mine(frame, save=tmp_path / "rules.json", **CLASSES)
    counted = lagrules.count(frame.with_columns(pl.col("MP5").shift(6)).drop("MP9"), tmp_path / "rules.json")
    change = {text.partition(" in ")[0]: change for text, change in counted["text", "change"].rows()}
    assert change["MP6 becomes congested -> MP5 becomes congested"] == "lower"
    assert change["MP7 becomes congested -> MP6 becomes congested"] == "within chance"
    assert {change for text, change in change.items() if "MP9" in text} == {"no occasion"}


REFUSED = {
    "MP6 becomes congestd -> MP5 becomes congested": "did you mean congested",
    "MP6 is congested -> MP5 is congestd in 10m": "did you mean congested",
    "MP66 becomes congested -> MP5 becomes congested": "did you mean MP6",
    "MP6 becomes congested -> MP5 becomes congested in 7m": "whole steps of 5m",
    "MP6 becomes congested -> MP5 becomes congested in 10": "needs a unit",
    "MP6 becomes congested -> MP5 becomes congested in 20m..10m": "must rise",
    "MP6 is congested -> MP5 is congested": "has one lag",
    "MP6 becomes congested -> MP5 is congested in 5m": "only plain states",
    "@time is noon -> MP5 is congested in 5m": "not a time",
    "MP6 congested -> MP5 becomes congested": "is not a sensor, then",
    "MP6 becomes congested": "needs one ->",
}


@pytest.mark.parametrize("text", REFUSED)
def test_a_rule_that_means_nothing_is_refused(text):
    with pytest.raises(lagrules.InputError, match=REFUSED[text]):
        lagrules.count(SPEED, rule=text, **SUNDAY, **CLASSES)


names = st.text(min_size=1, max_size=6) | st.sampled_from(["in", "a and b", "x->y", "not", "is free", " a", "being"])
items = st.fixed_dictionaries({"sensor": names, "state": names, "becomes": st.booleans()})


@given(st.lists(st.lists(items, min_size=1, max_size=2), min_size=1, max_size=2), items, st.booleans())
def test_any_names_read_back(precursor, successor, any_order):
    sides = {"precursor": precursor, "successor": [[successor | {"becomes": True}]], "any_order": any_order}
    rule = sides | {"lag": 3, "lag_min": 2, "lag_max": 12}
    assert read_rule(text_of(rule, STEP), STEP) == rule


@given(st.tuples(*[st.integers(0, 12)] * 4))
def test_fishers_test_in_whole_numbers(cells):
    a, b, c, d = cells
    ways = [comb(a + b, k) * comb(c + d, a + c - k) for k in range(a + c + 1)]
    assert fisher(a, a + b, c, c + d) == pytest.approx(sum(w for w in ways if w <= ways[a]) / sum(ways))


def test_one_rule_lag_by_lag_and_time_by_time(run, write):
    a, b = ["free"] * 120, ["free"] * 120
    for start, delay in (10, 2), (30, 2), (50, 3), (70, 7), (90, None):
        a[start] = "jam"
        if delay:
            b[start + delay] = "jam"
    path = write("A,B\n" + "".join(f"{x},{y}\n" for x, y in zip(a, b, strict=True)))

    def table(name):
        _, out, _ = run(
            "count", path, "--rule", "A becomes jam -> B becomes jam in 2..4", "--table", name, "--format=jsonl"
        )
        return pl.DataFrame(list(map(json.loads, out.splitlines())))

    assert table("rules").select("support", "precursor_support", "lag").row(0) == (3, 5, 2)
    assert table("delays")["times"].to_list() == [0, 2, 1, 0, 0, 0, 1, 0, 0, 0]
    assert table("occurrences")["outcome"].to_list() == ["held"] * 3 + ["failed"] * 2


def test_trends_are_the_changes_of_a_ticks_mean_and_stop_at_a_gap():
    frame = pl.DataFrame({"time": [f"2024-01-01 0{h}:00" for h in (0, 1, 2, 3, 5, 6)], "A": [5, 9, 9, 2, 50, 70]})
    found = {
        state: lagrules.occurrences(frame, f"A is {state} -> A is steady in 1h", trends=True, cuts=[-1, 1])["time"]
        for state in ("falling", "steady", "rising")
    }
    assert {state: times.dt.hour().to_list() for state, times in found.items()} == {
        "falling": [3],
        "steady": [2],
        "rising": [1, 6],
    }
