from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lagrules.files.loading import load, load_groups
from lagrules.mining.align.breaks import natural_breaks
from lagrules.models.config import Config
from lagrules.models.errors import InputError
from tests.files.conftest import rows

A, B, C = (f"2024-01-31T09:{minute:02}" for minute in (0, 5, 10))


def test_a_file_a_measure_with_a_file_of_quality(write):
    files = [
        write(f"time,a,b\n{A},1,2\n{B},3,4\n", "flow.csv"),
        write(f"time,b,a\n{A},20,10\n{B},40,30\n", "speed.csv"),
        write(f"time,a,b\n{A},100,0\n{B},50,100\n", "pct_observed.csv"),
        write("station,lanes\na,2\n", "stations.csv"),
    ]
    loaded = load(files, measure=["speed", "flow"], min_quality=50)
    assert rows(loaded) == [(A, "a", 10, 1), (B, "a", 30, 3), (B, "b", 40, 4)]
    assert "Masked 1 reading with a quality below 50" in loaded.notes
    assert load(files, measure="flow").settings.measures == ("flow",)


def test_a_quality_of_0_is_no_reading(write):
    files = [write(f"time,a,b\n{A},1,2\n{B},3,4\n", "speed.csv"), write(f"time,a,b\n{A},0,0\n{B},1,0\n", "quality.csv")]
    loaded = load(files, cuts=2, step="5m")
    assert (rows(loaded), loaded.silent) == ([(B, "a", 3)], ("b",))
    assert "Masked 3 readings with a quality of 0 (--min-quality 0 keeps them)" in loaded.notes
    assert len(rows(load(files, min_quality=0))) == 4


@pytest.mark.parametrize(
    ("column", "cells", "kept"),
    [
        ("% Observed", (0, 50), [2]),
        ("quality", (0, ""), [2]),
        ("quality_flag", (0, 1), [1, 2]),
        ("quality", ("bad", "good"), [1, 2]),
    ],
)
def test_only_a_score_of_quality_masks_readings_unasked(write, column, cells, kept):
    path = write(f"time,station,speed,{column}\n{A},a,1,{cells[0]}\n{B},a,2,{cells[1]}\n")
    assert [row[2] for row in rows(load(path, cuts=2, step="5m"))] == kept


def test_files_that_do_not_name_their_measure(write):
    first = write(f"time,a\n{A},1\n{B},2\n", "monday.csv")
    assert load([first, write(f"time,a\n{C},3\n", "later.csv")]).settings.measures == ("value",)
    assert load([first, write(f"time,a\n{A},3\n{B},4\n", "rain.csv")]).settings.measures == ("monday", "rain")


def test_a_file_a_sensor_and_day(write):
    names = {"speed_07_2024-01-31.csv": A, "speed_07_2024-02-01.csv": B, "speed_8.csv": A}
    files = [write(f"time,value\n{time},1\n", name) for name, time in names.items()]
    assert rows(load(files)) == [(A, "07", 1), (A, "8", 1), (B, "07", 1)]
    assert load(files[:2], sensor_name="Elm St").settings.sensors == ("Elm St",)


def test_columns_that_name_a_sensor_and_a_measure(write):
    path = write(f"time,a speed,a flow,b speed,b flow\n{A},1,2,3,4\n")
    assert rows(load(path, measure=["speed", "flow"], step="5m")) == [(A, "a", 1, 2), (A, "b", 3, 4)]


def test_sensors_named_like_other_things(write):
    header = "Times Square,PDO index,Five Points,air quality,^a$,*"
    assert load(write(f"{header}\n1,2,3,4,5,6\n")).settings.sensors == tuple(header.split(","))
    assert load(write(f"time,10-EAST-12,1.2.3\n{A},1,2\n{B},1,2\n")).settings.sensors == ("10-EAST-12", "1.2.3")


def test_no_header(write):
    path = write(f"{A},7,x,55\n{B},7,x,60\n")
    assert rows(load(path, sensor_column=2, measure="speed=4")) == [(A, "7", 55), (B, "7", 60)]


def test_lanes_add_counts_and_average_the_rest(write):
    path = write(f"time,station,lane,flow,speed\n{A},s,1,10,60\n{A},s,2,20,40\n{B},s,1,12,50\n")
    assert rows(load(path, measure=["flow", "speed"])) == [(A, "s", 30, 50), (B, "s", 24, 50)]
    path = write(f"time,a,b,c\n{A},10,20,5\n{B},30,,6\n")
    assert rows(load(path, stations={"ab": ["a", "b"]})) == [(A, "ab", 15), (A, "c", 5), (B, "ab", 30), (B, "c", 6)]


def test_finer_readings_are_averaged(write):
    path = write(f"time,a\n{A},10\n{B},70\n{C},70\n")
    assert load(path, step="10m", cuts=[45]).events.rows() == [{"a": "low"}, {"a": "high"}]


@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from("abc")), min_size=1, max_size=12), st.booleans())
def test_each_sensor_and_time_comes_once(keys, in_order):
    keys = sorted(keys, key=lambda key: key[0]) if in_order else keys
    frame = pl.DataFrame([(*key, 1.0) for key in keys], ["tick", "sensor", "speed"], orient="row")
    readings = load(frame, cuts=[1]).readings
    found = [(time, readings.sensors[sensor]) for time, sensor in zip(readings.time_ms, readings.sensor, strict=True)]
    assert found == sorted(set(keys))


def test_a_conflict_keeps_the_first_value_and_is_reported(write):
    loaded = load(write(f"time,a\n{A},1\n{B},2\n{B},3\n{A},1\n"))
    assert rows(loaded) == [(A, "a", 1), (B, "a", 2)]
    assert f"1 reading of value in conflict with an earlier one, such as a at {B}:00Z" in "".join(loaded.notes)
    assert "Left out 1 exact repeat of value" in loaded.notes


def test_states_rows_and_names(write):
    loaded = load(write("s1,s2\nx,y\n,\nz,?\n"), names={"xz": ["x", "z"]}, missing=["?"])
    assert loaded.events.rows() == [{"s1": "xz", "s2": "y"}, {"s1": "xz"}]
    assert loaded.events.ticks.tolist() == [0, 2]
    assert load(write("s1\n1\n2\n"), as_states=True).events.rows() == [{"s1": "1"}, {"s1": "2"}]
    assert rows(load(write("s1\n1\n2\n"), step="5m", first_time=A)) == [(A, "s1", 1), (B, "s1", 2)]


def test_cuts_are_fitted_only_to_the_past():
    frame = pl.DataFrame({"a": [10, 20] * 5 + [1000] * 10})
    assert load(frame, labels=["low", "high"], fit_before=10).settings.states["value"].cuts == (15,)


@given(st.lists(st.integers(0, 40), min_size=3, max_size=12).filter(lambda values: len(set(values)) > 2))
def test_breaks_leave_the_least_variance(values):
    values = np.array(values, float)

    def scatter(cuts):
        classes = np.digitize(values, cuts)
        return sum(values[classes == c].var() * (classes == c).sum() for c in set(classes))

    best = min(map(scatter, combinations(sorted(set(values))[1:], 2)))
    assert scatter(natural_breaks(values, 3)) == pytest.approx(best)


def test_groups_share_one_reading_of_the_files(write):
    def group(*sensors):
        return {"sensors": sensors, "step": "5m", "states": {"speed": {"cuts": [45]}}}

    config = Config.parse({"groups": {"one": group("b", "gone", "a"), "two": group("c"), "other": group("z")}})
    path = write(f"time,a,b,c\n{A},1,2,3\n")
    loaded = load_groups(path, config)
    assert {name: rows(each) for name, each in loaded.items()} == {
        "one": [(A, "a", 1), (A, "b", 2)],
        "two": [(A, "c", 3)],
    }
    assert loaded["one"].readings.sensors == ("b", "gone", "a")
    settings = load(path, config=config, group="two", max_lag=2, cuts=[2]).settings
    assert (str(settings.window), settings.max_lag, settings.states["speed"].cuts) == ("28d", 2, (2,))


@pytest.mark.parametrize(
    "text",
    ["1,0.5,0\n0.5,1,0\n0,0,1\n", ",c,b,a\nc,0,0,0\nb,0,0,1\na,0,1,0\n", "from,to\na,b\n", "a,b,0.5\nb,c,0\n"],
)
def test_adjacency(write, text):
    settings = load(write("a,b,c\n1,2,3\n"), adjacency=write(text, "near.csv")).settings
    assert settings.adjacency == {"a": ("b",), "b": ("a",), "c": ()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": "sped"}, "did you mean 'speed'"),
        ({"min_suport": 0.1}, "did you mean min_support"),
        ({"measure": ["speed", "flow"], "cuts": [1]}, "as in speed=1"),
        ({"cuts": {"rain": [1]}}, "rain is not among the measures"),
        ({"cuts": [2, 1]}, "must rise"),
        ({"sensors": ["z"]}, "none of the sensors z"),
        ({"quality_column": "qa", "min_quality": 1}, "--quality-column 'qa'"),
        ({"step": "5ticks"}, "the data has times"),
    ],
)
def test_bad_options(write, options, message):
    with pytest.raises(InputError, match=message):
        load(write(f"time,sensor,speed,flow\n{A},a,1,2\n{B},a,3,4\n"), **options)


PEMS_CLEARINGHOUSE = {"sensor_column": 2, "measure": "speed=12", "time_format": "%m/%d/%Y %H:%M:%S", "step": "5m"}


@pytest.mark.parametrize(
    ("pattern", "options", "sensors", "step", "readings"),
    [
        ("utah_i15/*.csv", {}, 19, "5m", 19 * 3744),
        ("pems_i405/*.csv", {}, 17, "5m", 47_080),
        ("pems_i405/*.csv", {"min_quality": 0}, 22, "5m", 22 * 2904 - 3),
        ("metr_la/los_speed.csv", {}, 207, "1ticks", 207 * 2016),
        ("pems_d7/*.gz", {}, 1336, "5m", 381_892),
        ("climate/*.csv", {}, 6, "1mo", 4814),
        ("exports/darmstadt*", {}, 24, "1m", 288),
        ("exports/madrid*", {"step": "15m"}, 2, "15m", 2),
        ("exports/mndot/speed*", {}, 2, "5m", 4994),
        ("exports/pems_station*", PEMS_CLEARINGHOUSE | {"min_quality": 0}, 2, "5m", 2),
        ("exports/pems_web*.csv", {}, 1, "5m", 4320),
        ("exports/pems_web*.xlsx", {}, 1, "5m", 2016),
        ("exports/portal*", {}, 52, "20s", 6077),
        ("exports/webtris*", {"timezone": "Europe/London"}, 1, "15m", 2964),
    ],
)
def test_public_files(data, pattern, options, sensors, step, readings):
    loaded = load(sorted(data.glob(pattern)), **options)
    assert (len(loaded.settings.sensors), str(loaded.settings.step), (~loaded.readings.blank).sum()) == (
        sensors,
        step,
        readings,
    )


@pytest.mark.parametrize("marker", [9999999, "9999999", "9999999.0"])
def test_a_missing_number_is_no_state_however_it_is_written(write, marker):
    loaded = load(write("a\n1\n9999999\n9999999.0\n2\n"), as_states=True, missing=marker)
    assert loaded.readings.states == ("1", "2")


def test_a_file_of_numbers_is_not_taken_for_the_states_of_another(write):
    files = [write(f"time,a\n{A},jam\n{B},free\n", "monday.csv"), write(f"time,a\n{C},0\n", "tuesday.csv")]
    with pytest.raises(InputError, match=r"monday.csv: text such as 'jam' .* numbers in .*tuesday.csv"):
        load(files)
    assert rows(load(files, as_states=True))[-1] == (C, "a", "0")


def test_files_that_count_ticks_share_one_clock(write):
    files = [write("tick,a\n5,1\n6,2\n", "one.csv"), write("tick,a\n7,3\n", "two.csv")]
    assert rows(load(files, step="5m", first_time=A)) == [(A, "a", 1), (B, "a", 2), (C, "a", 3)]


def test_files_of_the_same_times_are_two_measures_in_any_order_of_rows(write):
    files = [write(f"time,a\n{B},1\n{C},2\n{A},3\n", "rain.csv"), write(f"time,a\n{A},4\n{C},5\n{B},6\n", "wind.csv")]
    assert rows(load(files)) == [(A, "a", 3, 4), (B, "a", 1, 6), (C, "a", 2, 5)]


def test_a_day_without_the_measure_is_no_day_of_another(write):
    header = "time,sensor,speed,flow\n"
    files = [write(f"{header}{A},a,1,9\n{B},a,2,9\n", "one.csv"), write(f"{header}{C},a,NA,9\n", "two.csv")]
    assert rows(load(files)) == [(A, "a", 1), (B, "a", 2)]


def test_a_rare_state_among_cells_that_look_empty():
    states = ["none"] * 5000
    states[1] = "rain"
    assert set(load(pl.DataFrame({"sky": states})).readings.states) == {"none", "rain"}


def test_a_sensor_whose_only_state_looks_empty():
    assert load(pl.DataFrame({"road": ["jam", "free"], "sky": ["none", "none"]})).events.rows()[0]["sky"] == "none"
