import csv
import io
import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lagrules.cli.printing import print_frames, print_rules, write_csv
from lagrules.models.config import Config

FIGURE_1 = [Path(__file__).parents[2] / "docs/figure1.csv", "--all", "--min-support", "0.2", "--max-lag", "5"]


def speeds(*sensors):
    text = io.StringIO()
    times = [f"2024-01-31 {tick // 12:02}:{tick % 12 * 5:02}" for tick in range(60)]
    rows = [[time, *((tick + s) % 3 * 30 for s in range(len(sensors)))] for tick, time in enumerate(times)]
    csv.writer(text).writerows([["time", *sensors], *rows])
    return text.getvalue()


def test_figure_1_in_each_format(run):
    status, out, notes = run("mine", *FIGURE_1, "--format", "csv")
    rules = {(r["precursor"], r["successor"], r["lag"]): r for r in csv.DictReader(io.StringIO(out))}
    rule = rules["(s1=a s2=A)(s1=b s2=B)", "(s1=g s2=G)", "4"]
    assert (status, len(rules), rule["support"], rule["confidence"]) == (0, 72, "4", "0.8")
    assert notes.endswith("Found 72 rules\n")
    records = [json.loads(line) for line in run("mine", *FIGURE_1, "--format", "jsonl")[1].splitlines()]
    assert [record["id"] for record in records] == [rule["id"] for rule in rules.values()]
    assert f"       80%        4  {rule['sentence']}" in run("mine", *FIGURE_1)[1].splitlines()


def test_names_stay_text(run, write):
    path = write(speeds("[red]x[/red]", "\x1b[2Jy"))
    _, out, notes = run("mine", path, "--all", "--time-bound", "1", "--max-lag", "1")
    assert "[red]x[/red] is" in out
    assert "\x1b" not in out + notes
    write_csv(pl.DataFrame({"sensor": ["=1+1", "@x", "a"], "n": [-1, 2, 3]}), text := io.BytesIO())
    assert text.getvalue() == b"sensor,n\n'=1+1,-1\n'@x,2\na,3\n"


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Categorical(pl.Categories.random()), pl.Enum(["=1+1"])])
def test_coded_text_is_no_formula_either(dtype):
    write_csv(pl.DataFrame({"sensor": ["=1+1"]}, {"sensor": dtype}), text := io.BytesIO())
    assert text.getvalue() == b"sensor\n'=1+1\n"


def test_the_table_shows_the_best_25_unless_more_are_asked_for(run, write):
    lead = np.random.default_rng(1).choice(list("abcd"), 2000)
    path = write(pl.DataFrame({f"s{lag}": np.roll(lead, lag) for lag in range(9)}).write_csv())
    every = [json.loads(line)["sentence"] for line in run("mine", path, "--format", "jsonl")[1].splitlines()]
    for options, shown in [(["--top", "30"], 30), ([], 25)]:
        _, out, notes = run("mine", path, *options)
        header, *lines = out.splitlines()
        assert header.split() == ["confidence", "baseline", "lift", "support", "occasions", "rule"]
        assert [line[header.index("rule") :] for line in lines] == every[:shown]
    assert f"the best 25 of {len(every)} rules" in notes


def test_the_table_shows_bounds_where_they_differ(capsys):
    figures = {"support": [7, 5, 4], "support_min": [7, 5, None], "support_max": [9, 5, None]}
    print_rules([pl.DataFrame({**figures, "sentence": ["x", "y", "z"]})], "table")
    assert capsys.readouterr().out.splitlines()[1:] == [" 7 to 9  x", "      5  y", "      4  z"]


def test_a_closed_pipe_is_quiet():
    script = "import polars, lagrules.cli.printing as p; p.print_frames([polars.DataFrame({'n': range(10**6)})], 'csv')"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"n\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["nowhere.csv"], "nowhere.csv: No such file"), ([*FIGURE_1, "--time-bound", "x"], "time_bound")],
)
def test_bad_input_exits_2(run, arguments, message):
    status, out, notes = run("mine", *arguments)
    assert (status, out, notes.count("\n")) == (2, "", 1)
    assert message in notes


@pytest.mark.parametrize("command", [["init"], ["backtest", "--train-until", "2024-01-31T03:00"]])
def test_text_for_a_closed_pipe_ends_quietly(run, write, monkeypatch, command):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w", buffering=1) as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert run(*command, write(speeds("a", "b")))[0] == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_one_message(run, write, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        status, _, notes = run("init", write(speeds("a", "b")))
    assert (status, notes.splitlines()[-1]) == (1, "lagrules: cannot write the results: No space left on device")


def test_init_refuses_a_target_that_a_worker_would(run, write):
    status, out, notes = run("init", write(speeds("a", "b")), "--cuts", "45", "--targets", "jam")
    assert (status, out, notes.splitlines()[-1]) == (2, "", "lagrules: targets: 'jam' is not known; try low, high")


def test_init_gives_a_configuration_that_mines_the_same_rules(run, write):
    path = write(speeds('Elm "N", lane', "a.b", "a_b", "東"), "speed.csv")
    options = ["--all", "--time-bound", "1", "--max-lag", "2", "--labels", "jam,slow,free", "--missing", "-1"]
    status, text, _ = run("init", path, *options)
    (group,) = Config.parse(tomllib.loads(text)).groups.values()
    assert status == 0
    assert list(group.sensors_by_topic) == ["sensors.Elm-N-lane", "sensors.a.b", "sensors.a_b-2", "sensors.sensor"]
    assert (group.missing, group.states["speed"].cuts_of("東")) == ((-1,), (15, 45))
    direct = run("mine", path, *options)[1]
    assert direct
    assert run("mine", path, "--config", write(text, "lagrules.toml"))[1] == direct


def test_cuts_for_several_measures(run, write):
    files = [write(speeds("a"), name) for name in ("flow.csv", "occupancy.csv")]
    options = ["--cuts", "flow=10", "--cuts", "occupancy=20,40", "--names", "jam=low/high,low/medium"]
    (group,) = Config.parse(tomllib.loads(run("init", *files, *options)[1])).groups.values()
    assert {name: classes.cuts for name, classes in group.states.items()} == {"flow": (10,), "occupancy": (20, 40)}
    assert group.names == {"jam": ("low/high", "low/medium")}


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import lagrules.cli.commands.mine, lagrules.cli.commands.init", {"numpy", "polars", "numba", "rich"}),
        ("from lagrules import mine, Miner", {"faust", "confluent_kafka", "aiokafka", "pandas"}),
    ],
)
def test_imports_stay_light(statement, unwanted):
    modules = subprocess.check_output(
        [sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"], text=True
    )
    assert not unwanted & set(modules.split())


def test_the_report_holds_the_rules_and_spares_the_input(run, write, tmp_path):
    out = run("mine", *FIGURE_1, "--format", "jsonl", "--report", tmp_path / "rules.html")[1]
    assert json.loads(out.splitlines()[0])["id"] in (tmp_path / "rules.html").read_text("utf-8")
    path = write(speeds("a"))
    assert run("mine", path, "--report", path)[0] == 2
    assert path.read_bytes() == speeds("a").encode()


def test_a_finding_is_seen_among_all_intervals_with_or_without_rules(run, write):
    flows = [(300 * window, f"10.0.{window}.{n}", 1000 + n) for window in range(6) for n in range(50)]
    flows += [(1200, "10.9.9.9", 22)] * 200
    text = "start,end,src_ip,dst_port\n" + "".join(f"{time},{time},{host},{port}\n" for time, host, port in flows)
    status, out, _ = run("flows", write(text), "--window", 300)
    assert (status, " 1/6 " in out, "surprise" in out) == (0, True, True)


def test_later_frames_stay_under_the_header_of_a_csv(capsys):
    print_frames([pl.DataFrame({"a": 1, "b": 2, "c": 3}), pl.DataFrame({"c": 6, "a": 4})], "csv")
    assert capsys.readouterr().out == "a,b,c\n1,2,3\n4,,6\n"
