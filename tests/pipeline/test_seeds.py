"""A seed's old ticks reach a worker as events, and must be those that its readings would have given."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from lagrules.admin import seeds
from lagrules.agents.forward.intake import Intake
from lagrules.agents.jobs.kinds import decoders_of, new_job
from lagrules.agents.kafka.records import Records
from lagrules.agents.state.placements import Placement, Seed
from lagrules.agents.state.progress import Progress
from lagrules.files.loading import load
from lagrules.models.config import Config
from lagrules.models.errors import LagrulesError
from lagrules.models.events import Events

PLACEMENT = Placement(0, 0, 0, {}, 3)
START_MS, STEP_MS = 1_700_000_100_000, 300_000


def config_with(cuts=(45, 58)):
    group = {"sensors": ["a", "b", "c"], "step": "5m", "lateness": "2h", "states": {"speed": {"cuts": cuts}}}
    return Config.parse({"groups": {"g": group}})


def history_of(seed, gap=range(0)):
    """Stamps lie on both sides of their edges, and one sensor stops early."""
    random = np.random.default_rng(seed)
    rows = [
        (START_MS + tick * STEP_MS + int(random.integers(-3000, 3000)), sensor, round(random.uniform(30, 70), 1))
        for tick in range(400)
        for sensor in "abc"[: 3 if tick < 150 else 2]
        if random.random() < 0.95 and tick not in gap
    ]
    return load(pl.DataFrame(rows, ["time", "sensor", "speed"], orient="row"), config=config_with())


def taken(config, batches):
    """What each call of `take` closes, when it stops after any settled batch."""
    intake = Intake("g", decoders_of(config)["g"], new_job("g", config), Progress.at(PLACEMENT, None))
    records = Records.of([(offset, b"g", batch.pack()) for offset, batch in enumerate(batches)])
    closed = []
    while intake.offset < len(batches):
        snapshot = intake.take(records, most_cells=1)
        assert not snapshot.rejected
        closed.append(snapshot.closed)
    return closed


@pytest.mark.parametrize("gap", [range(0), range(300, 370)])
@pytest.mark.parametrize("seed", range(3))
def test_settled_ticks_and_the_rest_are_those_of_the_file(monkeypatch, seed, gap):
    monkeypatch.setattr(seeds, "_BATCH_BYTES", 2000)
    config, loaded = config_with(), history_of(seed, gap)
    batches = seeds.seed_batches(config.groups["g"], PLACEMENT, loaded.pieces)
    calls = taken(config, [batches[0], *batches])
    assert sum(bool(batch.settled_cells) for batch in batches) > 2
    assert all(len(closed) <= 1 for closed in calls)
    assert not any(closed.corrected for call in calls for closed in call)
    events = Events.concat([closed.events for call in calls for closed in call])
    np.testing.assert_equal(vars(events), vars(loaded.events))


@pytest.mark.parametrize("past", [{"seeds": (Seed("earlier", 1, START_MS - STEP_MS, 0, 1),)}, {"generation": 1}])
def test_a_seed_that_follows_another_or_begins_a_rebuild_goes_as_readings(past):
    batches = seeds.seed_batches(config_with().groups["g"], replace(PLACEMENT, **past), history_of(0).pieces)
    assert not any(batch.settled_cells for batch in batches)


def test_a_seed_that_does_not_fit_stops_its_group():
    group = config_with().groups["g"]
    first, second = (seeds.seed_batches(group, PLACEMENT, history_of(seed).pieces) for seed in range(2))
    with pytest.raises(LagrulesError, match="made for another step or other states"):
        taken(config_with(cuts=(40, 58)), first)
    with pytest.raises(LagrulesError, match="came after other readings"):
        taken(config_with(), [*first, *second])
