import random
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

from lagrules import mine_flows
from lagrules.cli.flow_tables import print_findings
from lagrules.mining.flows import surprise
from lagrules.mining.flows.findings import SURPRISING, findings, news
from tests.flows import naive
from tests.flows.test_stream import Section, at

FIELDS = ["end", "src_ip", "dst_ip", "src_port", "dst_port", "proto"]
WINDOWS = 48


def office(seed, planted=()):
    """Lookups and visits in clumps, with their replies. Traffic swells threefold, and a backup runs every hour.

    `planted` has a window, a number of requests, a client and a server for each burst.
    """
    rng, rows = np.random.default_rng(seed), []

    def talk(window, count, client, server, port, proto="TCP"):
        for own in rng.integers(32_768, 61_000, count).tolist():
            rows.append((300 * window, client, server, own, port, proto))
            rows.append((300 * window, server, client, port, own, proto))

    for window in range(WINDOWS):
        load = 2 - np.cos(2 * np.pi * window / WINDOWS)
        for host in range(8):
            talk(window, rng.poisson(rng.gamma(2, 5 * load)), f"10.0.0.{host}", "10.0.1.1", 53, "UDP")
            talk(window, rng.poisson(rng.gamma(4, 2.5 * load)), f"10.0.0.{host}", f"192.0.2.{rng.integers(30)}", 443)
        if window % 12 == 0:
            talk(window, 200, "10.0.0.20", "10.0.1.2", 873)
    for window, count, client, server in planted:
        talk(window, count, client, server, 443)
    return pl.DataFrame(rows, FIELDS, orient="row").with_columns(start="end", bytes=100)


def rule_texts(found):
    return found["items"].list.join(" ").to_list()


@pytest.mark.parametrize("seed", range(3))
def test_each_burst_is_one_finding_at_the_top_and_what_always_holds_is_said_once(seed):
    bursts = [(20, 400, "10.0.0.3", "203.0.113.9"), (40, 250, "10.0.0.77", "203.0.113.5")]
    found = findings(mine_flows(office(seed, bursts), window=300))
    surprising = found.filter(pl.col("surprise") >= SURPRISING)
    assert surprising.equals(found.head(2))
    for window, count, _, server in bursts:
        (row,) = (row for row, text in enumerate(rule_texts(found)) if server in text)
        assert found["interval"][row][0] == 300 * window
        assert found.select("count", "bytes", "both_ways", "seen").row(row) == (count, 100 * count, True, 1)
    assert sum("=53" in text for text in rule_texts(found.filter("always"))) == 1


def test_a_days_swell_and_an_hourly_backup_are_no_surprise():
    assert mine_flows(office(3), window=300)["surprise"].max() < SURPRISING


def test_names_of_an_export_are_mirrored_too_and_the_table_has_sizes(capsys):
    flows = office(0, [(20, 400, "10.0.0.3", "203.0.113.9")]).rename({"src_ip": "sa", "dst_ip": "da"})
    print_findings([mine_flows(flows, window=300, items=["sa", "da"])], "UTC")
    (line,) = (line for line in capsys.readouterr().out.splitlines() if "203.0.113.9" in line)
    assert line.startswith("6000 to 6300")
    assert all(part in line for part in (" 1/", " 400 ", " 40.0 kB ", "(and back)"))


def test_a_follower_hears_of_a_burst_and_of_the_usual_only_once():
    rules = mine_flows(office(0, [(20, 400, "10.0.0.3", "203.0.113.9")]), window=300)
    heard = pl.concat(news(rules.partition_by("interval")))
    assert heard.filter(pl.col("surprise").fill_null(0) < SURPRISING)["itemset"].is_unique().all()
    assert sum("203.0.113.9" in text for text in rule_texts(heard)) == 1


@pytest.mark.parametrize("seed", range(6))
def test_surprise_and_bytes_agree_with_brute_force(seed):
    draw, rows = random.Random(seed), []
    for window in range(7):
        for _ in range(4):
            items = " ".join(draw.sample("ABCDEFG", draw.randint(1, 4)))
            rows += [(window, window, items, draw.choice([None, 0, 7, 2**35]))] * draw.choice([1, 3, 9, 80])
    rows += [(6, 6, "A B H", 1)] * 900
    flows = pl.DataFrame(rows, ["start", "end", "items", "bytes"], orient="row")
    rules = mine_flows(list(flows.iter_slices(50)), window=1, min_flows=1, min_support=0.1, all=seed % 2)
    records = [[items.split() for start, _, items, _ in rows if start == window] for window in range(7)]
    for rule in rules.iter_rows(named=True):
        window, items = rule["interval"][0], {*rule["antecedent"], *rule["consequent"]}
        assert rule["surprise"] == naive.surprise(items, records[window], records[:window], 0.1)
        sizes = [(set(text.split()), size or 0) for start, _, text, size in rows if start == window]
        total = sum(size for own, size in sizes if items <= own)
        assert rule["bytes"] == (total if any(size for _, size in sizes) else None)
    assert rules["surprise"].max()


@pytest.mark.parametrize(
    ("columns", "size"),
    [
        ({"ibyt": "1.2 M", "obyt": "34"}, 1_200_034),
        ({"orig_bytes": "-", "resp_bytes": "9"}, 9),
        ({"orig_bytes": 1, "orig_ip_bytes": 41, "resp_bytes": 0, "resp_ip_bytes": 40}, 81),
        ({"flow.bytes_toserver": 5, "flow.bytes_toclient": 6}, 11),
        ({"octetDeltaCount": 80.0}, 80),
        ({"Bytes": "25,727"}, 25_727),
        ({"bytes": "unknown"}, None),
    ],
)
@pytest.mark.filterwarnings("ignore:Took 1 size")
def test_bytes_as_exports_have_them(columns, size):
    flows = pl.DataFrame([{"start": 0, "end": 1, "dst_port": 53, "proto": "UDP"} | columns])
    assert set(mine_flows(flows, items=["dst_port", "proto"], min_flows=1)["bytes"]) == {size}


def test_a_late_flow_revises_the_surprise_of_later_windows_also_after_a_restart():
    flows = Section(window="10s", lateness="100s")
    flows.send(*at(1, 11, 21), *at(31) * 60, *at(45))
    flows.close()
    assert flows.records[-1]["surprise"] >= SURPRISING
    flows.restart()
    flows.send(*at(2) * 60, now=20)
    assert flows.close(drained=20) == [(0, 10, 61, 1), (30, 40, 60, 1)]
    assert flows.records[-1]["surprise"] == 0


def test_the_past_is_bounded_and_keeps_what_was_seen_last():
    flows = Section(window="10s", lateness="0s")
    with patch.object(surprise, "MAX_PAIRS", 4):
        sizes = []
        for window in range(20):
            flows.send(*at(10 * window + 6) * 50, *at(10 * window + 6, items=f"C{chr(ord('a') + window)}") * 50)
            flows.close()
            flows.restart()
            sizes.append(len(flows.revisions.dump()["past"]))
    assert sizes[-1] == sizes[8]
    assert {rule["surprise"] for rule in flows.records[2:] if rule["antecedent"] == ["A"]} <= {0, None}
    assert max(rule["surprise"] for rule in flows.records[-4:]) >= SURPRISING


def test_what_neither_surprises_nor_always_holds_comes_last_and_is_brief():
    found = findings(mine_flows(office(0, [(20, 400, "10.0.0.3", "203.0.113.9")]), window=300))
    surprising, always = found["surprise"].fill_null(0) >= SURPRISING, found["always"]
    kinds = [
        "surprise" if first else "always" if second else "other"
        for first, second in zip(surprising, always, strict=True)
    ]
    assert kinds == ["surprise"] + ["always"] * always.sum() + ["other"] * 3
