"""`lagrules.Miner` on a stream: what it remembers between ticks never shows in its rules."""

import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import lagrules
from lagrules.models.errors import ConfigError
from tests.selection.streams import persistent


def drifting(seed, states):
    """b follows a. The commonest class changes, and the highest is first seen late."""
    codes = persistent(seed, 0.7, ticks=520, sensors=3, states=states - 1)
    codes[400:] = np.maximum(codes[400:], persistent(seed + 1, 0.7, ticks=120, sensors=3, states=states))
    codes[:, 1] = np.roll(codes[:, 0], 2)
    values = np.where(np.random.default_rng(seed).random(codes.shape) < 0.03, np.nan, codes)
    return pl.DataFrame(values, ["a", "b", "c"])


@pytest.mark.parametrize(("seed", "states"), list(enumerate([3, 4, 12])))
@pytest.mark.parametrize("options", [{"window": "390ticks"}, {"min_confidence": 0.75, "top": 2}])
def test_every_tick_gives_what_mining_afresh_does(seed, states, options):
    frame, options = drifting(seed, states), {"cuts": list(range(1, states)), **options}
    miner = lagrules.Miner(**options)
    miner.update(frame[:390])
    for tick in range(390, 470):
        miner.add(frame.row(tick, named=True))
        expected = lagrules.mine(frame[: tick + 1], **options)
        assert len(expected)
        assert_frame_equal(miner.rules(), expected, check_exact=True)


def test_changing_a_frame_does_not_change_the_next():
    frame, miner = drifting(0, 3), lagrules.Miner(cuts=[1, 2])
    miner.update(frame)
    rules = miner.rules()
    rules[0, "lag"] = rules[0, "support"] = 99
    assert_frame_equal(miner.rules(), lagrules.mine(frame, cuts=[1, 2]))


@pytest.mark.parametrize("empty", [pl.DataFrame(), drifting(0, 3)[:0], drifting(0, 3)[:0].lazy(), pd.DataFrame(), []])
def test_an_empty_block_changes_nothing(empty):
    frame, miner = drifting(0, 3), lagrules.Miner(cuts=[1, 2])
    for block in (empty, frame[:200], empty, frame[200:]):
        miner.update(block)
    assert_frame_equal(miner.rules(), lagrules.mine(frame, cuts=[1, 2]))


def test_states_are_read_as_in_a_file():
    texts = [" rain", "dry", "snow", "dry ", "ERR", "-1.0"] * 5
    options = {"names": {"wet": ["rain", "snow"]}, "missing": ["ERR", -1], "all": True, "max_lag": 1, "time_bound": 1}
    miner = lagrules.Miner(**options)
    miner.update({"sky": text} for text in texts)
    assert miner.rules()["sentence"].to_list() == ["When sky is wet, sky is dry 1 tick later"]
    assert_frame_equal(miner.rules(), lagrules.mine(pl.DataFrame({"sky": texts}), **options))


def test_it_takes_a_file_of_neighbours_and_options_that_are_none(tmp_path):
    (path := tmp_path / "near.csv").write_text("0,0,1\n0,0,1\n1,1,0\n")
    frame, miner = drifting(0, 3), lagrules.Miner(cuts=[1, 2], adjacency=path, labels=None)
    miner.update(frame)
    assert len(lagrules.mine(frame, cuts=[1, 2]))
    assert miner.rules().is_empty()


@pytest.mark.parametrize(("value", "time"), [(1, 2**70), (1, -(10**17)), (10**400, 0)])
def test_a_number_out_of_range_is_refused(value, time):
    with pytest.raises(lagrules.InputError, match="is not a"):
        lagrules.Miner(cuts=[1], step="5m").add({"a": value}, time)


def test_a_first_event_that_is_refused_names_no_sensors():
    miner = lagrules.Miner(successor_sensors=["b"])
    with pytest.raises(ConfigError, match="'b' is not known"):
        miner.add({"a": "x"})
    miner.add({"a": "x", "b": "y"})
    assert miner.rules().is_empty()


EVERY_RULE = {"all": True, "max_lag": 6, "time_bound": 1, "min_confidence": 0}
LAYOUTS = {
    "rows": lambda frame: frame.drop("time"),
    "wide": lambda frame: frame,
    "long": lambda frame: frame.unpivot(index="time", variable_name="sensor", value_name="speed"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("blank", [None, float("nan"), -1.0])
@pytest.mark.parametrize("options", [{}, {"sensors": ["a", "b", "c"]}])
def test_a_blank_block_adds_nothing_and_no_lag_jumps_it(layout, blank, options):
    frame = drifting(0, 3)[:40].with_columns(time=pl.int_range(40).mul(300_000).cast(pl.Datetime("ms")))
    parts = [frame[first : first + size] for first, size in ((0, 2), (2, 18), (20, 3), (23, 17))]
    parts[::2] = [part.with_columns(pl.lit(blank, pl.Float64).alias(name) for name in "abc") for part in parts[::2]]
    options = {**EVERY_RULE, **options, "cuts": [1, 2], "missing": [-1], "step": "5m"}
    miner = lagrules.Miner(**options)
    for part in parts:
        miner.update(LAYOUTS[layout](part))
    expected = lagrules.mine(LAYOUTS[layout](pl.concat(parts)), **options)
    assert len(expected)
    assert_frame_equal(miner.rules(), expected)


def test_a_block_whose_readings_all_lack_a_sensor_is_refused():
    with pytest.raises(lagrules.InputError, match="without a time or a sensor"):
        lagrules.Miner().update(pl.DataFrame({"tick": [1], "sensor": [""], "state": ["jam"]}))


def test_a_block_that_gives_no_event_cannot_turn_time_back():
    miner = lagrules.Miner(cuts={"speed": [45], "flow": [9]})
    miner.add({"a": {"speed": 1, "flow": 1}}, 50)
    with pytest.raises(lagrules.InputError, match="must come in order"):
        miner.update(pl.DataFrame({"tick": [1, 2], "sensor": "a", "speed": [1, None], "flow": [None, 1]}))


def test_a_matrix_of_neighbours_need_not_fit_a_block_with_a_silent_sensor(tmp_path):
    (path := tmp_path / "near.csv").write_text("0,1,0\n1,0,0\n0,0,0\n")
    frame, miner = drifting(0, 3), lagrules.Miner(cuts=[1, 2], adjacency=path)
    blocks = [frame[:500], frame[500:].with_columns(c=None)]
    for block in blocks:
        miner.update(block)
    assert_frame_equal(miner.rules(), lagrules.mine(pl.concat(blocks), cuts=[1, 2], adjacency=path))


def test_the_limit_of_states_counts_blocks_and_no_refused_event():
    miner = lagrules.Miner()
    miner.update(pl.DataFrame({"a": [f"s{number}" for number in range(999)]}))
    with pytest.raises(lagrules.InputError, match="does not know"):
        miner.add({"b": "refused"})
    miner.add({"a": "last"})
    with pytest.raises(lagrules.InputError, match="limit of 1,000 states"):
        miner.update(pl.DataFrame({"a": ["more"]}))


def test_what_a_block_loses_is_logged(caplog):
    with caplog.at_level(logging.INFO, "lagrules"):
        lagrules.Miner().update(pl.DataFrame({"tick": [1, None, 2], "a": ["x", "y", "z"]}))
    assert "left out 1 row without a time" in caplog.text


@pytest.mark.parametrize("method", ["exact", "tlt"])
def test_what_tells_the_season_only_beside_the_successors_own_state_gives_no_rule(method):
    random = np.random.default_rng(0)
    anomaly = random.normal(size=6000)
    rain = 1.5 * np.sin(np.arange(6000) * np.pi / 2 + 0.8) + anomaly
    frame = pl.DataFrame({"anomaly": anomaly, "rain": rain})
    assert lagrules.mine(frame, kind="states", method=method, precursor_sensors=["anomaly"]).is_empty()
