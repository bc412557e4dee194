"""A network on two workers, as its commands and its dashboard show it."""

import json

import pytest
import tomli_w
from playwright.sync_api import expect

from lagrules import RuleClient
from tests.commands import printed_by
from tests.dashboard.browser import opened
from tests.kafka import traffic
from tests.kafka.harness import by_id, lagrules, wait_for
from tests.kafka.test_dashboard import dashboard

pytestmark = pytest.mark.kafka

GROUPS = {"1": ["a", "b"], "2": ["c", "d"], "3": ["e", "f"]}
TICKS, SEEDED = 300, 200


@pytest.mark.long
def test_two_workers_mine_one_network(site):
    network = {"step": "5m", "states": traffic.STATES, "topic": site.source("all"), "neighbours": 1, "groups": GROUPS}
    site.config.write_text(tomli_w.dumps({"kafka": site.kafka, "networks": {"n": network}}))
    rows = traffic.speeds(TICKS, "abcdef")
    parts = {"old": rows[: 6 * SEEDED], "new": rows[6 * SEEDED :], "all": rows}
    old, new, whole = (traffic.write(site.directory / f"{name}.csv", part) for name, part in parts.items())
    expected = site.mine("n", whole)
    assert any("b becomes slow, c follows" in rule["sentence"] for rule in expected.values())

    def status(*options):
        return lagrules("status", site.config, "--max-age", "1000000d", *options).stdout.splitlines()

    def assert_mined():
        for key in GROUPS:
            site.mined(f"n-{key}", traffic.stamp(TICKS - 1))
        printed = by_id(printed_by("rules", site.config, "--format", "jsonl"))
        assert list(printed.items()) == list(expected.items())

    lagrules("seed", site.config, old)
    for worker in site.start(), site.start():
        worker.ready()
    lagrules("replay", site.config, new)
    assert len(site.read("in.all")) == 6 * (TICKS - SEEDED)
    assert_mined()
    wait_for(lambda: "2 workers" in status()[1], status)
    assert not any("n-1" in line for line in status())
    assert [json.loads(line)["group"] for line in status("--format", "jsonl")] == ["n-1", "n-2", "n-3"]
    with RuleClient.from_config(site.config) as client:
        assert client.status("n")["rules"] == len(client.rules("n")) == len(expected)

    with dashboard(site) as (_, url), opened(url) as page:
        expect(page.locator("#summary")).to_contain_text(f"6 sensors · 3 groups · {len(expected)} rules")
        expect(page.locator("#best-rules tbody tr")).to_have_count(len(expected))
        page.fill("#find", "D")
        page.click("#matches button")
        expect(page.locator("#place")).to_contain_text("Group 2 of 3: c to d. It also shows 2 neighbours")
        expect(page.locator("#sensor")).to_have_value("d")
        page.click("#place .network")
        page.click("#best-rules tbody tr")
        best = next(iter(expected.values()))
        expect(page.locator("#tally")).to_contain_text(f"held {best['support']} times")

    lagrules("rebuild", site.config, "--group", "n", old)
    wait_for(lambda: all(len(site.events(f"n-{key}")) == 2 * TICKS for key in GROUPS), site.logs)
    assert_mined()
