"""A network in the table of `status`."""

import time
from dataclasses import replace

import pytest
import typer

from lagrules.agents.monitor import health
from lagrules.cli.commands import status


def test_one_line_for_the_network_and_one_for_each_group_that_needs_attention(tmp_path, monkeypatch, capfd):
    (path := tmp_path / "n.toml").write_text('[networks.n]\nstep = "5m"\ngroups = { 1 = ["a"], 2 = ["b"], 3 = ["c"] }')
    now = {"committed_ms": round(1000 * time.time()), "as_of": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
    well = health.Health(owner="w", rules=2, lag=70, silent=("b",), rejections={"late": 3}, **now)
    groups = {"n-1": well, "n-2": replace(well, error="it broke", owner="v"), "n-3": well}
    monkeypatch.setattr(health, "read_health", lambda config: groups)
    with pytest.raises(typer.Exit):
        status.command(path)
    _, whole, ailing = (" ".join(line.split()) for line in capfd.readouterr().out.splitlines())
    assert whole.startswith("n 2 workers")
    assert whole.endswith("70 6 b 9 late 0 1 of 3 groups not ok")
    assert ailing.startswith("n-2 v")
    assert ailing.endswith("stopped: it broke")
