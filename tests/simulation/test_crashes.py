import pytest

from lagrules.agents.state.publisher import Publisher
from lagrules.agents.state.table import CHANGELOG, PROGRESS, StateTable
from tests.simulation.crashes import trial
from tests.simulation.pipeline import FAULTS

SHORT = {"seed": 1, "needs_rules": False, "ticks": 72}


@pytest.mark.long
def test_everything_is_out_exactly_once():
    faults = trial(0) + trial(**SHORT)
    assert {fault for fault, _ in faults} == set(FAULTS)
    assert {step for _, step in faults} >= {"readings", "changelog", "events", "progress", "acknowledgement", "commit"}


def output_apart_from_progress(table, publisher, records):
    publisher.write(record for record in records if record.topic == CHANGELOG)
    publisher.publish(record for record in records if record.topic not in (CHANGELOG, PROGRESS))
    publisher.publish(record for record in records if record.topic == PROGRESS)


def progress_before_chunks(table, publisher, records):
    publisher.publish(record for record in records if record.topic != CHANGELOG)
    publisher.write(record for record in records if record.topic == CHANGELOG)


BROKEN = [
    (StateTable, "commit", output_apart_from_progress),
    (StateTable, "commit", progress_before_chunks),
    (Publisher, "publish", Publisher.write),
]


@pytest.mark.parametrize(("owner", "step", "broken"), BROKEN, ids=["split", "reversed", "no transaction"])
def test_a_commit_step_broken_on_purpose_is_caught(monkeypatch, owner, step, broken):
    monkeypatch.setattr(owner, step, broken)
    with pytest.raises(AssertionError):
        trial(**SHORT)
