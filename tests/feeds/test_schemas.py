"""The public records' schemas, and the check that holds workers to them."""

import json

import pytest
from jsonschema import Draft202012Validator

from lagrules.agents.jobs.sensors import events
from lagrules.models.kafka import OWN_TOPICS
from tests.commands import lagrules, printed_by
from tests.simulation.pipeline import START_SECONDS, Simulation

INNER = {"readings", "changelog", "progress", "placements"}


def test_every_public_topic_has_a_schema_that_a_files_rules_fit(tmp_path):
    lagrules("schemas", folder := tmp_path / "new" / "schemas")
    schemas = {path.name.partition(".")[0]: json.loads(path.read_text()) for path in folder.iterdir()}
    assert {name.removesuffix("-headers") for name in schemas} == set(OWN_TOPICS) - INNER
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
    rule = json.loads(printed_by("mine", "docs/speed.csv", "--cuts", "45,58", "--top", "1", "--format", "jsonl"))
    rules = Draft202012Validator(schemas["rules"])
    assert rules.is_valid(rule)
    assert rules.is_valid(rule | {"of a later release": 1})
    assert not rules.is_valid(rule | {"confidence": 2})
    assert not rules.is_valid({name: value for name, value in rule.items() if name != "lag_max"})
    assert "cannot write" in lagrules("schemas", folder / "rules.schema.json", status=2).stderr


@pytest.mark.parametrize("change", [{"unheard_of": 1}, {"time": "noon"}, {"states": {"a": 1}}])
def test_a_worker_that_publishes_anything_else_fails_its_test(change, monkeypatch):
    lines = events._lines
    monkeypatch.setattr(
        events, "_lines", lambda *given: [json.dumps(json.loads(line) | change).encode() for line in lines(*given)]
    )
    with Simulation(groups={"g": {"sensors": ["a"], "step": "5m"}}) as site:
        for seconds in 0, 300, 3600:
            site.send("sensors.a", {"time": START_SECONDS - 3600 + seconds, "state": "x"})
        with pytest.raises(AssertionError, match="does not describe this record of events"):
            site.wait(3600)
