import gzip
import random
from itertools import pairwise
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lagrules import InputError, frequent_itemsets
from lagrules.mining.flows import itemsets
from lagrules.mining.flows.numbering import from_lines
from lagrules.models.errors import LimitError
from tests.flows import naive

TABLE_II = [list(row) for row in ("ABCD", "BCE", "ABCE", "BDE", "ABCD")]


def found(frame):
    counts = {frozenset(items): count for items, count, _ in frame.rows()}
    assert len(counts) == len(frame)
    return counts


def test_table_ii():
    assert frequent_itemsets(TABLE_II, min_support=0.4).rows() == [(list("ABCD"), 2, 0.4), (list("BCE"), 2, 0.4)]


def test_table_iii_lacks_abc_after_the_third_row():
    assert found(frequent_itemsets(TABLE_II[:3], min_support=0.6)) == {frozenset("ABC"): 2, frozenset("BCE"): 2}


@settings(max_examples=200)
@given(
    st.lists(st.lists(st.sampled_from("ABCDEFG"), max_size=9), max_size=25),
    st.sampled_from([0.01, 0.1, 0.2, 0.28, 0.5, 1]),
    st.sampled_from([0, itemsets.MAX_UNDIVIDED]),
)
def test_agrees_with_brute_force(records, min_support, undivided):
    with patch.object(itemsets, "MAX_UNDIVIDED", undivided):
        assert found(frequent_itemsets(records, min_support)) == naive.maximal(records, min_support)
        assert found(frequent_itemsets(records, min_support, maximal=False)) == naive.frequent(records, min_support)


@pytest.mark.parametrize("width", [70, 200, 400])
def test_masks_and_bitmaps_of_several_words(width):
    draw = random.Random(width)
    records = [draw.sample(range(width), draw.randint(1, 4)) + [-1] * draw.randint(0, 1) for _ in range(500)]
    records += 150 * records[:2] + records[:200]
    assert found(frequent_itemsets(records, 0.002)) == naive.maximal(records, 0.002)
    assert found(frequent_itemsets(records, 0.002, maximal=False)) == naive.frequent(records, 0.002)


@given(
    st.lists(st.lists(st.text("a\0é", max_size=300), max_size=4), max_size=20)
    | st.lists(st.lists(st.integers(-(2**63), 2**63 - 1), max_size=4), max_size=20)
)
def test_items_of_every_length_keep_their_names(records):
    assert found(frequent_itemsets(2 * records, 0.01)) == naive.maximal(2 * records, 0.01)


def test_many_distinct_items_and_long_records():
    records = [[f"a rare and long item {row}", "common"] for row in range(70_000)] + [list(map(str, range(70_000)))]
    assert found(frequent_itemsets(records, 0.5)) == {frozenset(["common"]): 70_000}
    assert found(frequent_itemsets([list(range(300))] * 2)) == {frozenset(range(300)): 2}


def test_the_order_of_records_does_not_show():
    draw = random.Random(1)
    records = [draw.sample("ABCDEFGH", 4) for _ in range(40)]
    assert frequent_itemsets(records, 0.1).equals(frequent_itemsets([row[::-1] for row in records[::-1]], 0.1))


def test_every_form_of_input(tmp_path):
    lines = "".join(" ".join(row) + " \r\n" for row in TABLE_II) + "\n"
    (tmp_path / "a.dat.gz").write_bytes(gzip.compress(lines.encode()))
    (tmp_path / "a.csv").write_text("items\n" + lines)
    forms = [
        map(set, TABLE_II),
        tuple(np.array(row) for row in TABLE_II),
        pd.Series(TABLE_II),
        pl.Series(TABLE_II),
        pl.DataFrame({"items": TABLE_II}),
        pd.DataFrame({"items": [" ".join(row) for row in TABLE_II]}),
        tmp_path / "a.dat.gz",
        [str(tmp_path / "a.csv")],
    ]
    for form in forms:
        assert frequent_itemsets(form, 0.4).equals(frequent_itemsets(TABLE_II, 0.4))


@pytest.mark.parametrize("records", [[["a"], "bc"], [["a"], [1.5]], [["a"], [None]], [["a"], [["b"]]], [["a"], 3]])
def test_a_bad_transaction_is_named(records):
    with pytest.raises(InputError, match="transaction 2 is"):
        frequent_itemsets(records)


def test_an_explosion_names_the_option():
    with pytest.raises(LimitError, match="raise min_support"):
        frequent_itemsets([list(range(40))], maximal=False)
    with pytest.raises(InputError, match="min_support"):
        frequent_itemsets(TABLE_II, min_support=20)


@pytest.mark.parametrize(
    ("name", "min_support", "maximal", "expected"),
    [("chess", 0.6, True, 3323), ("chess", 0.7, False, 48_731), ("mushroom", 0.05, True, 1347)],
)
def test_fimi_totals_are_those_of_pyfim(data, name, min_support, maximal, expected):
    assert len(frequent_itemsets(data / "fimi" / f"{name}.dat", min_support, maximal)) == expected


@given(st.lists(st.none() | st.text("aaaaaab!é \t", max_size=60), min_size=1, max_size=20))
def test_the_words_of_lines_are_numbered_by_their_text(lines):
    baskets = from_lines(pl.Series(lines, dtype=pl.String), np.ones(len(lines), np.int64))
    names, (offsets, items, _) = baskets.names(np.arange(baskets.width)), baskets.records
    assert len(set(names)) == len(names)
    words = [[names[item] for item in items[low:high]] for low, high in pairwise(offsets)]
    assert words == [(line or "").split() for line in lines]
