"""Each exporter's records give the rules of the same flows written tidily, from a file and from a topic."""

import json
import re
import shlex
import sys
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import patch
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from lagrules import InputError, frequent_itemsets, mine_flows
from lagrules.cli.main import main
from lagrules.files.flows import reading
from lagrules.mining.flows.exports import EXPORTS
from lagrules.models.errors import LimitError
from tests.flows import feeds
from tests.simulation.pipeline import START_SECONDS, Simulation

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FLOWS = feeds.traffic(240, START_SECONDS + 60, every=3.5)
TIDY = pl.DataFrame([flow.tidy() for flow in FLOWS])
OPTIONS = {"window": "5m", "assign": "overlap", "gone": True}


@pytest.fixture(scope="module")
def expected():
    rules = feeds.mined(TIDY, **OPTIONS)
    assert any(rule["antecedent"] == ["dst_port=53"] for rule in rules)
    assert any(rule["antecedent"] == ["proto=ICMP"] for rule in rules)
    assert "dst_port=135" not in str(rules)
    return rules


def records_of(name):
    records = list(map(feeds.EXPORTERS[name], FLOWS))
    return records[:5] + feeds.OTHER_RECORDS.get(name, []) + records[5:]


def rules_of(path, **options):
    return list(map(json.loads, feeds.with_text_times(mine_flows(path, **options)).write_ndjson().splitlines()))


def with_bytes(rules, name):
    """Only the flows of AWS have a size."""
    return (
        [rule | {"bytes": rule["count"] and 400 * rule["count"]} for rule in rules] if name.startswith("aws") else rules
    )


def saved(path, text):
    path.write_text(text)
    return path


@pytest.mark.parametrize("name", feeds.EXPORTERS)
def test_from_files(tmp_path, expected, name):
    records = records_of(name)
    forms = {"flows.log": "".join(f"{each if type(each) is str else json.dumps(each)}\n" for each in records)}
    if type(records[0]) is dict:
        forms["flows.json"] = json.dumps(records, indent=1)
        if dict not in map(type, records[0].values()):
            forms["flows.csv"] = pl.DataFrame(records, infer_schema_length=None).write_csv()
    for file, text in forms.items():
        assert rules_of(saved(tmp_path / file, text), **OPTIONS) == with_bytes(expected, name), file


@pytest.mark.parametrize("name", [*feeds.EXPORTERS, "all at once"])
def test_from_a_topic(expected, name):
    writers = list(feeds.EXPORTERS.values())
    mixed = [writers[number % len(writers)](flow) for number, flow in enumerate(FLOWS)]
    section = OPTIONS | {"topic": "netflow"}
    with Simulation(now=START_SECONDS + 3600, fetch_sizes=(3, 200), flows={"net": section}) as site:
        for record in records_of(name) if name in feeds.EXPORTERS else mixed:
            site.send("netflow", record.encode() if type(record) is str else record)
        site.wait(3 * 3600)
        rules = feeds.folded(site.records("flow-rules", "net"))
        if name not in feeds.EXPORTERS:
            rules = [rule | {"bytes": None} for rule in rules]
        assert rules == with_bytes(expected, name)
        assert not site.rejected()


def test_logs_with_their_headers(tmp_path, expected):
    fields = "#fields\tts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tservice\tduration\tconn_state"
    head = f"#separator \\x09\n#set_separator\t,\n#path\tconn\n{fields}\n#types\ttime\tstring\n"
    lines = records_of("zeek_line")
    zeek = "".join(head + "\n".join(some) + "\n#close\t2024-03-04-01-00-00\n" for some in (lines[:99], lines[99:]))
    assert rules_of(saved(tmp_path / "conn.log", zeek), **OPTIONS) == expected
    aws = saved(tmp_path / "vpc.log", "\n".join([feeds.AWS_HEADER, *records_of("aws_line")]))
    with pytest.warns(UserWarning, match="Left out 1 record that is not a flow"):
        assert rules_of(aws, **OPTIONS) == with_bytes(expected, "aws")


def test_the_manual_lists_every_export():
    manual = (Path(__file__).parents[2] / "docs" / "flows.md").read_text()
    assert all(f"| {export.title} |" in manual for export in EXPORTS)


def test_pmacct_counts_a_flow_in_its_bin_and_not_when_it_was_purged():
    times = {"stamp_inserted": "2024-03-04 00:05:00", "stamp_updated": "2024-03-04 00:10:01"}
    frame = mine_flows(pl.DataFrame([times | {"ip_src": "10.0.0.1"}]), window="5m", itemsets=True)
    assert frame["interval"][0].to_list() == [datetime(2024, 3, 4, 0, minute, tzinfo=UTC) for minute in (5, 10)]


def test_an_event_type_of_ones_own_hides_no_flows(expected):
    assert feeds.mined(TIDY.rename({"start": "timestamp"}).with_columns(event_type=pl.lit("x")), **OPTIONS) == expected


@pytest.mark.parametrize("uptime_ms", [5_000, 1_029_406_000, 1_500_000_000, 3_999_000_000])
def test_uptimes_alone_are_no_dates(uptime_ms):
    first = uptime_ms + 1000 * pl.int_range(60)
    frame = pl.select(first=first, last=first + 30_000, srcaddr=pl.lit("10.0.0.1"))
    with pytest.warns(UserWarning, match="since the exporter started"):
        found = mine_flows(frame, itemsets=True)
    assert found["interval"].to_list() == [[uptime_ms / 1000, uptime_ms / 1000 + 89]]


@pytest.mark.parametrize(
    "times",
    [
        ("0000-00-00 00:00:00.000", "2024-03-04 00:05:00"),
        ("0000-00-00 00:00:00.000", "0000-00-00 00:00:00.000"),
        ("1970-01-01 01:00:00", "2024-03-04 00:05:00"),
        ("2024-03-04 00:05:00", "2999-03-04 00:05:00"),
    ],
)
def test_a_row_with_an_impossible_time_is_left_out_and_counted(expected, times):
    odd = TIDY.head(1).with_columns(start=pl.lit(times[0]), end=pl.lit(times[1]))
    for data in pl.concat([odd, TIDY]), [TIDY, odd]:
        with pytest.warns(UserWarning, match="Left out 1 row whose time is zero, or years from all others: .*row 0"):
            assert rules_of(data, **OPTIONS) == expected


def test_a_zero_among_epoch_times_is_left_out(expected):
    records = records_of("src_addr")
    assert (
        feeds.mined([records[0] | {"start": 0}, *records, records[0] | {"start": 0, "end": 0}], **OPTIONS) == expected
    )


def test_flows_that_are_all_from_1970_are_kept():
    assert len(mine_flows(TIDY.with_columns(pl.col("start", "end").str.replace("2024", "1970")), window="5m"))


def test_naming_a_duration_keeps_its_unit(expected):
    assert feeds.mined(records_of("cicflowmeter"), fields={"duration": "Flow Duration"}, **OPTIONS) == expected


@pytest.mark.parametrize(("separator", "mark"), [(",", ","), (";", "."), (";", "\xa0")])
def test_microseconds_with_a_thousands_separator(tmp_path, expected, separator, mark):
    records = [
        each | {"Flow Duration": f"{each['Flow Duration']:,}".replace(",", mark)} for each in records_of("cicflowmeter")
    ]
    assert (
        rules_of(saved(tmp_path / "a.csv", pl.DataFrame(records).write_csv(separator=separator)), **OPTIONS) == expected
    )


def test_ports_and_protocols_in_exponent_notation():
    found = frequent_itemsets(pl.DataFrame({"dp": ["4.43E+02"], "pr": ["6.0e+00"]}))
    assert found["itemset"].to_list() == [["dst_port=443", "proto=TCP"]]


def test_the_hour_that_repeats_gets_a_note():
    frame = pl.DataFrame({"ts": ["2024-10-27 02:30:00"], "td": [1], "pr": [6]})
    with pytest.warns(UserWarning, match="hour that the clocks of Europe/Paris repeat"):
        mine_flows(frame, timezone="Europe/Paris")


@pytest.mark.parametrize("ending", ["end", "duration"])
def test_the_hour_that_repeats_is_told_apart_by_the_order_of_flows(ending):
    change = datetime(2024, 10, 27, 1, tzinfo=UTC).timestamp()
    flows = feeds.traffic(900, change - 4500, every=10)
    flows.insert(500, flows.pop(0))

    def written(flow):
        start, end = (f"{datetime.fromtimestamp(time, ZoneInfo('Europe/Paris')):%F %T}" for time in flow[:2])
        record = {key: value for key, value in flow.tidy().items() if key != "end"} | {"start": start}
        return record | {ending: end if ending == "end" else flow.end - flow.start}

    options = {"window": "10m", "assign": "overlap", "timezone": "Europe/Paris"}
    expected = feeds.mined([flow.tidy() for flow in flows], **options)
    frame = pl.DataFrame(map(written, flows))
    assert rules_of(list(frame.iter_slices(250)), **options) == rules_of(frame.reverse(), **options) == expected
    with Simulation(now=change + 5000, fetch_sizes=(1, 300), flows={"net": options | {"topic": "t"}}) as site:
        for flow in flows:
            site.send("t", written(flow))
        site.wait(3 * 3600)
        assert feeds.folded(site.records("flow-rules", "net")) == expected


def test_a_connection_that_suricata_logs_in_both_ways_counts_once(expected):
    events = [("flow", "netflow", "netflow"), ("flow",), ("netflow",)]
    records = [
        feeds.suricata(flow, event) | {"flow_id": 2**50 + number}
        for number, flow in enumerate(FLOWS)
        for event in events[number % 3]
    ]
    frame = pl.json_normalize(records, infer_schema_length=None)
    assert rules_of(list(frame.iter_slices(101)), **OPTIONS) == expected
    with Simulation(now=START_SECONDS + 3600, fetch_sizes=(1, 90), flows={"net": OPTIONS | {"topic": "eve"}}) as site:
        for record in records:
            site.send("eve", record)
        site.wait(3 * 3600)
        assert feeds.folded(site.records("flow-rules", "net")) == expected


def test_keywords_as_people_type_them(expected):
    typed = [{"event_type": "flow."}, {"event_type": "\uff46low"}, {"proto": f"{FLOWS[2].proto.title()}."}]
    records = [feeds.suricata(flow) | slip for flow, slip in zip(FLOWS, typed + [{}] * len(FLOWS), strict=False)]
    assert feeds.mined(pl.json_normalize(records), **OPTIONS) == expected


@pytest.mark.parametrize(
    ("columns", "note"),
    [
        ({"items": ["tea Milk", "milk"]}, "'Milk' and 'milk' as two items"),
        ({"items": ["tea.", "tea"]}, "'tea.' and 'tea' as two items"),
        ({"proto": [6, 6, 6], "bytes": ["lots", "-", "-7"]}, "Took 2 sizes that cannot be read"),
        ({"Timestamp": ["17/7/2017 3:30"], "Flow Duration": [1], "Label": ["x"], "Protocol": [6]}, "12 hours early"),
    ],
)
def test_what_a_file_leaves_in_doubt_gets_a_note(columns, note):
    with pytest.warns(UserWarning, match=note):
        mine_flows(pl.DataFrame(columns))


def test_a_field_beside_ready_made_items_keeps_its_spaces():
    found = frequent_itemsets(pl.DataFrame({"items": ["a\u2003b"], "app": ["web mail"]}), items=["items", "app"])
    assert found["itemset"].to_list() == [["a", "app=web mail", "b"]]


def test_flows_past_the_room_there_is_are_refused():
    with patch.object(reading, "_WORKING_ROOM", 10**12), pytest.raises(LimitError, match="choose fewer items"):
        mine_flows(TIDY)


def test_a_topic_of_durations_in_microseconds_names_the_key_that_reads_them(expected):
    records = TIDY.drop("end").with_columns(duration=_lengths(10**6)).to_dicts()
    for fields in {}, {"duration_us": "duration"}:
        section = OPTIONS | {"topic": "netflow", "fields": fields}
        with Simulation(now=START_SECONDS + 10**8, fetch_sizes=[500], flows={"net": section}) as site:
            for record in records:
                site.send("netflow", record)
            site.run()
            assert fields or "duration_us" in site.health("net").trouble
            site.wait(3 * 3600)
            rules = feeds.folded(site.records("flow-rules", "net"))
    assert rules == expected


def test_a_topic_of_nothing_but_other_events_is_in_trouble():
    with Simulation(flows={"net": {"topic": "eve", "window": "5m"}}) as site:
        for _ in range(3):
            site.send("eve", feeds.OTHER_RECORDS["suricata"][0])
            site.wait(400)
        assert "have the exporter log flows" in site.health("net").trouble
        site.send("eve", feeds.suricata(FLOWS[0]))
        site.wait(30)
        assert site.health("net").trouble is None


@pytest.mark.parametrize("assign", ["end", "overlap"])
def test_days_are_local_with_their_23_hours(assign):
    midnight = datetime(2024, 3, 29, 23, tzinfo=UTC).timestamp()
    flows = [{"start": midnight + 3600 * hour, "end": midnight + 3600 * hour + 1, "proto": 6} for hour in range(71)]
    frame = mine_flows(pl.DataFrame(flows), window="1d", assign=assign, timezone="Europe/Paris", itemsets=True)
    assert frame["flows"].to_list() == [24, 23, 24]
    assert [time.hour for time in frame["interval"].list.first()] == [23, 23, 22]


BASKETS = [["tea", "milk", "rye bread"], ["tea", "milk"], ["jam"], ["milk", "tea"], ["rye bread", "jam", "tea", "ham"]]


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
@pytest.mark.parametrize(
    ("header", "padded"), [("0 1 2 3", True), ("Item1 Item2 Item3 Item4", False), ("", True), ("", False)]
)
def test_a_basket_a_row(tmp_path, separator, header, padded):
    rows = [header.split()] * bool(header) + [row + [""] * (4 - len(row)) * padded for row in BASKETS]
    path = saved(tmp_path / "baskets.csv", "".join(separator.join(row) + "\n" for row in rows))
    baskets = [[item.replace(" ", "_") for item in row] for row in BASKETS]
    assert frequent_itemsets(path, 0.2, maximal=False).equals(frequent_itemsets(baskets, 0.2, maximal=False))


def test_a_table_of_other_things_is_not_taken_for_baskets(tmp_path):
    with pytest.raises(InputError, match="with --items"):
        mine_flows(saved(tmp_path / "a.csv", "colour,size,remark\nred,9,\nred,8,torn\nblue,9,\n"))


def _lengths(scale):
    return pl.Series([(flow.end - flow.start) * scale for flow in FLOWS])


ADVICE = {
    "a duration in microseconds": (
        TIDY.drop("end").with_columns(duration=_lengths(10**6)).write_csv(),
        "--fields 'duration_us=duration'",
        None,
    ),
    "an unknown end": (TIDY.rename({"end": "finish"}).write_csv(), "--fields end=COLUMN", "--fields end=finish"),
    "an unknown start": (TIDY.rename({"start": "from"}).write_csv(), "--fields start=COLUMN", "--fields start=from"),
    "unknown items": ("start,end,colour\n1,2,red\n", "--items", "--items colour"),
    "an odd time": (
        "start,end,sa\n8h30 on 2024.064,8h31 on 2024.064,a\n",
        "--time-format",
        "--time-format '%Hh%M on %Y.%j'",
    ),
    "day or month": ("start,end,sa\n01/02/2024 08:30,01/02/2024 08:31,a\n", "--time-format '%d/%m/%Y %H:%M'", None),
    "baskets that share nothing": ("tea,milk\njam\nrye,ham,egg\n", "--no-header", None),
}


@pytest.mark.parametrize("name", ADVICE)
def test_a_messages_advice_leads_somewhere(tmp_path, monkeypatch, capsys, name):
    text, advice, options = ADVICE[name]
    command = ["flows", str(saved(tmp_path / "flows.csv", text)), "--itemsets", "--format", "jsonl"]
    with pytest.raises(InputError, match=re.escape(advice)):
        mine_flows(command[1])
    monkeypatch.setattr(sys, "argv", ["lagrules", *command, *shlex.split(options or advice)])
    with pytest.raises(SystemExit, match="0"):
        main()
    assert json.loads(capsys.readouterr().out.splitlines()[0])["count"] > 0


@pytest.mark.parametrize(
    ("text", "advice", "useless"),
    [
        (TIDY.write_csv(separator="~"), "save it with commas", "--items"),
        (TIDY.write_csv().replace(TIDY["end"][50], "2024-03-04 25:61"), "mend or remove the row", "--time-format"),
        (json.dumps(feeds.OTHER_RECORDS["suricata"]), "have the exporter log flows", "--"),
    ],
    ids=["separator", "one time", "no flows"],
)
def test_no_option_is_named_where_none_helps(tmp_path, text, advice, useless):
    with pytest.raises(InputError, match=advice) as error:
        mine_flows(saved(tmp_path / "flows.csv", text))
    assert useless not in str(error.value)
