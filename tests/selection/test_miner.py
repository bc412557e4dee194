"""`lagrules.Miner` on a stream: what it remembers between ticks never shows in its rules."""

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
@pytest.mark.parametrize("options", [{"window": "390ticks"}, {"min_confidence": 0.9, "top": 2}])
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
