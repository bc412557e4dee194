import gzip
import json
import subprocess
import sys
from datetime import UTC, datetime
from unittest.mock import patch

import polars as pl
import pytest

from lagrules import InputError, frequent_itemsets, mine_flows
from lagrules.files import tables
from lagrules.files.flows.query import FlowSearch
from lagrules.models.flows import FlowQuery

NFDUMP = """\
ts,te,td,sa,da,sp,dp,pr,flg
2024-03-25 08:30:00,2024-03-25 08:30:02,2.000,10.0.1.1,10.0.9.9,4001,53,UDP,........
2024-03-25 08:30:01,2024-03-25 08:30:04,3.000,2001:db8:1::1,10.0.9.9,4002,53,UDP,........
2024-03-25 08:30:09,2024-03-25 08:30:09,0.000,10.0.1.2,10.0.8.8,4003,443,TCP,...A..S.
"""
SUMMARY = "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n3,100,5,1,1,20\n"
SAME_FLOWS = {
    "summary.csv": NFDUMP + SUMMARY,
    "joined.csv": "".join(NFDUMP.splitlines(True)[:2]) + SUMMARY + "".join(NFDUMP.splitlines(True)[::2]) + "\n"
    + NFDUMP.splitlines()[3],
    "new_nfdump.csv": """firstSeen,duration,proto,srcAddr,srcPort,dstAddr,dstPort,packets
        2024-03-25 08:30:00.000,00:00:02.000,17,10.0.1.1,4001,10.0.9.9,53,1
        2024-03-25 08:30:01.000,    3.000,17,2001:db8:1::1,4002,10.0.9.9,53,1
        2024-03-25 08:30:09.000,0,6,10.0.1.2,4003,10.0.8.8,443,1""",
    "spreadsheet.csv": """Start Time;Duration;Source IP;Destination IP;Source Port;Destination Port;Protocol
        25.03.2024 08:30:00;2,0;10.0.1.1;10.0.9.9;4001;53;udp
        25.03.2024 08:30:01;3,0;2001:db8:1::1;10.0.9.9;4002;53;udp
        ;;;;;;
        25.03.2024 08:30:09;0;10.0.1.2;10.0.8.8;4003;443;tcp""",
    "pandas.csv": NFDUMP.replace(",53,UDP", ",53.0,17.0").replace("TCP", "\uff34CP"),
    "epoch.jsonl": "\n".join(
        json.dumps({"first": 1711355400 + a, "last": 1711355400 + b, key: address, "dst4_addr": server} | rest)
        for a, b, key, address, server, rest in [
            (0, 2, "src4_addr", "10.0.1.1", "10.0.9.9", {"src_port": 4001, "dst_port": 53, "proto": 17}),
            (1, 4, "src6_addr", "2001:db8:1::1", "10.0.9.9", {"src_port": 4002, "dst_port": 53, "proto": 17}),
            (9, 9, "src4_addr", "10.0.1.2", "10.0.8.8", {"src_port": 4003, "dst_port": 443, "proto": 6}),
        ]
    ),
}  # fmt: skip


@pytest.fixture
def write(tmp_path):
    def write(text, name="flows.csv"):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return tmp_path / name

    return write


def flows(*arguments, status=0):
    command = [sys.executable, "-m", "lagrules", "flows", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def at(second):
    return datetime(2024, 3, 25, 8, 30, second, tzinfo=UTC)


def test_nfdump(write):
    frame = mine_flows(write(NFDUMP + SUMMARY, "flows.csv.gz"), itemsets=True, min_support=1)
    assert frame.select("interval", "itemset", "count").rows() == [
        ([at(0), at(4)], ["dst_ip=10.0.9.9", "dst_port=53", "proto=UDP"], 2),
        ([at(9), at(9)], ["dst_ip=10.0.8.8", "dst_port=443", "proto=TCP", "src_ip=10.0.1.2", "src_port=4003"], 1),
    ]


@pytest.mark.parametrize("name", SAME_FLOWS)
def test_other_exports_of_the_same_flows(write, name):
    assert mine_flows(write(SAME_FLOWS[name], name), all=True).equals(mine_flows(write(NFDUMP), all=True))


def test_a_summary_split_between_batches(write):
    with patch.object(tables, "_HEAD_BYTES", len(NFDUMP)), patch.object(tables, "_BLOCK_BYTES", 1):
        assert mine_flows(write(NFDUMP + SUMMARY), itemsets=True)["flows"].sum() == 5


def test_frames(write):
    frame, expected = pl.read_csv(write(NFDUMP), try_parse_dates=True), mine_flows(write(NFDUMP), all=True)
    assert mine_flows(frame, all=True).equals(expected)
    assert mine_flows(frame.drop("te").cast({"dp": pl.Float64}).to_pandas(), all=True).equals(expected)


def test_chosen_fields_and_prefixes(write):
    options = {"items": ["src_ip", "flg"], "ipv4_prefix": 16, "ipv6_prefix": 32}
    assert sorted(frequent_itemsets(write(NFDUMP), 0.3, **options)["itemset"].to_list()) == [
        ["flg=........", "src_ip=10.0.0.0/16"],
        ["flg=........", "src_ip=2001:db8::/32"],
        ["flg=...A..S.", "src_ip=10.0.0.0/16"],
    ]


@pytest.mark.parametrize("mark", ["", ",", ".", " ", "\u202f", "'"])
def test_ports_with_a_thousands_separator(write, mark):
    path = write(f"sa;da;sp;dp;pr\n;;25{mark}727;3.13;\n")
    assert frequent_itemsets(path)["itemset"].to_list() == [["dst_port=3.13", "src_port=25727"]]


@pytest.mark.parametrize(
    ("separator", "written", "port"),
    [(";", "8.000", 8000), (";", "8,000", 8000), (",", "53.000", 53), (";", "53.0", 53), (";", "53,0", 53)],
)
def test_ports_that_end_in_zeros(write, separator, written, port):
    path = write(f"sa;da;sp;dp;pr\n;;;{written};\n".replace(";", separator))
    assert frequent_itemsets(path)["itemset"].to_list() == [[f"dst_port={port}"]]


def test_ports_to_three_decimals_in_a_file_with_semicolons(write):
    found = frequent_itemsets(write("sa;da;sp;dp;pr\n;;;53.000;\n;;;443.000;\n"), 0.5)
    assert sorted(found["itemset"].to_list()) == [["dst_port=443"], ["dst_port=53"]]


@pytest.mark.parametrize("other", ["443", "https"])
def test_a_port_is_written_one_way_whatever_its_neighbours(other):
    assert frequent_itemsets(pl.DataFrame({"dp": ["00053", "+53", "53", other]}), 0.7, items="dst_port").rows() == [
        (["dst_port=53"], 3, 0.75)
    ]


def test_plain_times_with_a_decimal_comma(write):
    assert mine_flows(write("start;end;items\n1,25;60,5;A\n"), itemsets=True)["interval"].to_list() == [[1.25, 60.5]]


def test_placeholders_give_no_item(write):
    assert frequent_itemsets(write("sa,da,sp,dp,pr\na,,null,-,n/a\na,,,,NaN\n"), 0.1).rows() == [(["src_ip=a"], 2, 1.0)]


def test_bounds_are_in_the_zone_of_the_flows(write):
    frame = mine_flows(write(NFDUMP), itemsets=True, timezone="Europe/Paris", from_="2024-03-25 08:30:05")
    assert frame["interval"].to_list() == [[at(9).replace(hour=7)] * 2]


def test_a_row_that_ends_before_it_starts_is_reported(write):
    with pytest.warns(UserWarning, match=r"1 row that ends before it starts: .*flows.csv, row 3"):
        assert mine_flows(write("start,end,items\n1,2.5,A\n9,3,A\n"), itemsets=True)["interval"].to_list() == [[1, 2.5]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (NFDUMP.replace("08:30:04", "noon"), {}, "row 3: te has '2024-03-25 noon'"),
        ("start,end,items\n1,2,A\n,3,B\n", {}, "row 3: start is empty"),
        ("start,end,items\n1,inf,A\n2,3,A\n", {}, "row 2: end has 'inf'"),
        ("start,duration,items\n1,long,A\n", {}, "row 2: duration has 'long'"),
        ("start,finish,items\n1,2,A\n", {}, "--fields end=COLUMN"),
        ("start,end,colour\n1,2,red\n", {}, "with --items"),
        (NFDUMP, {"items": ["flags"]}, "did you mean 'flg'"),
        (NFDUMP, {"from_": 30}, "from must be a date"),
        (NFDUMP, {"to": "08:30"}, "to: '08:30' is not a time"),
        (NFDUMP, {"assign": "overlap"}, "needs a window"),
        (NFDUMP, {"window": "1mo"}, "window: must be a fixed length"),
        ("items\nA B\n", {"window": "5m"}, "no times"),
    ],
)
def test_faults_name_their_place(write, text, options, message):
    with pytest.raises(InputError, match=message):
        mine_flows(write(text), **options)


@pytest.mark.parametrize("name", ["flows.csv", "flows.dat", "flows.dat.gz"])
@pytest.mark.parametrize("text", ["", "\ufeff \r\n\n"])
def test_an_empty_file_is_refused(write, name, text):
    with pytest.raises(InputError, match=f"{name} is empty"):
        mine_flows(write(text, name))


@pytest.mark.parametrize(("kinds", "most_rows"), [(10, 100), (3000, 12_000), (60_000, 60_000)])
def test_counts_are_exact_whether_or_not_equal_flows_were_merged(kinds, most_rows):
    flows = pl.select(sp=pl.int_range(60_000) % kinds).with_columns(dp=pl.col("sp") % 2)
    search = FlowSearch(list(flows.iter_slices(2000)), FlowQuery(items=("sp", "dp"), itemsets=True, min_support=0.5))
    assert len(search.tally) <= most_rows
    assert sorted(pl.concat(search.frames()).select("itemset", "count").rows()) == [
        (["dp=0"], 30_000),
        (["dp=1"], 30_000),
    ]


def test_the_command_on_table_iv(write):
    path = write("start,end,items\n10,50,A B C D\n30,60,B C E\n70,80,A B C E\n70,120,B D E\n70,90,A B C D\n300,500,A\n")
    done = flows(path, "--from", 30, "--to", 100, "--min-support", 0.6, "--all", "--format", "jsonl")
    rules = list(map(json.loads, done.stdout.splitlines()))
    assert {tuple(rule["interval"]) for rule in rules} == {(30, 60), (70, 100)}
    wanted = {"interval": [70, 100], "antecedent": ["A"], "consequent": ["B", "C"], "count": 2, "antecedent_count": 2}
    assert any(wanted.items() <= rule.items() for rule in rules)
    assert "Left out 3 intervals of fewer than 40 flows (6 in all)" in flows(path).stderr
    assert "min_support" in flows(path, "--min-support", 20, status=2).stderr


def test_the_office_flows(data):
    path = data / "flows" / "office_nfdump.csv.gz"
    assert "All flows chain into one interval" in flows(path).stderr
    findings = flows(path, "--window", "5m").stdout.splitlines()[1:]
    (burst,) = (line for line in findings if "198.19.113.162" in line)
    assert burst in findings[:3]
    assert all(part in burst for part in ("08:50 to 08:55", " 429 ", "(and back)"))
    done = flows(path, "--window", "5m", "--by-interval")
    assert "17,449 flows" in done.stderr
    assert all(
        word in done.stdout for word in ("2020-02-25 08:30 to 08:35  new", "dst_port=53", "new", "steady", "gone")
    )


def test_items_part_at_any_run_of_white_space(tmp_path):
    rows = ["a b", " a  b ", "a\tb", "a \t b", "a\u2003b"]
    (path := tmp_path / "baskets.dat").write_text("\n".join(rows), encoding="utf-8")
    for data in path, pl.DataFrame({"items": [*rows, "c", " ", None]}):
        found = frequent_itemsets(data, min_support=0.1, maximal=False)
        assert {item for itemset in found["itemset"] for item in itemset} <= {"a", "b", "c"}
        assert found.filter(pl.col("itemset").list.len() == 2)["count"].to_list() == [5]


def test_a_date_alone_is_midnight_in_the_zone_of_the_flows():
    flows = pl.DataFrame({"start": ["2024-03-24 23:00"], "end": ["2024-03-25 01:00"], "items": ["a"]})
    frame = mine_flows(flows, itemsets=True, timezone="Europe/Paris", from_="2024-03-25")
    assert f"{frame['interval'][0][0]:%F %R}" == "2024-03-24 23:00"
