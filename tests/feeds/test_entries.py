"""Many readings in one record."""

import json
import random

import msgpack
import numpy as np
import pytest

from lagrules.agents.forward import admission, batcher
from lagrules.agents.jobs.entries import MAX_ENTRIES
from lagrules.agents.jobs.kinds import decoders_of
from lagrules.agents.kafka.clients import MAX_MESSAGE_BYTES
from lagrules.agents.kafka.records import Records
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError
from tests.feeds.test_lanes import GROUP, lane_readings, of_file, published
from tests.simulation.pipeline import START_SECONDS, Simulation, headers

NOW = START_SECONDS * 1000


def read(values, registry=None, **keys):
    """For each row that is the group's: its sensor, time and speed, or why it is rejected."""
    group = {"sensors": ["a", "b"], "topic": "in", "step": "5m", "states": {"speed": {"cuts": [45]}}} | keys
    config = Config.parse({"groups": {"g": {"fields": {"sensor": "station"}} | group}, "schema_registry": registry})
    decoder = decoders_of(config)["g"]
    values = [value if isinstance(value, bytes | None) else json.dumps(value).encode() for value in values]
    own = decoder.select("in", Records(np.arange(len(values)), [b"b"] * len(values), values))
    payload, rejections = decoder.decode(own, [("in", len(own))], NOW)
    faults = {row: f"{reason}: {detail}" for row, reason, detail in rejections}
    speeds = [None if np.isnan(speed) else speed for speed in payload.values[:, 0].tolist()]
    rows = zip(payload.sensor.tolist(), payload.time_ms.tolist(), speeds, strict=True)
    return [faults.get(row) or ("ab"[sensor], time, speed) for row, (sensor, time, speed) in enumerate(rows)]


A, B = {"station": "a", "speed": 1}, {"station": "b", "speed": 2}
NO_LIST = "invalid: it has no list d"


@pytest.mark.parametrize(
    ("record", "keys", "rows"),
    [
        ({"time": 5, "d": [A, B | {"time": 6}, {"station": "c"}]}, {}, [("a", 5, 1), ("b", 6, 2)]),
        ({"time": 5, "d": [A | {"time": None}]}, {}, [("a", 5, 1)]),
        ({"time": 5, "speed": 9, "d": [A | {"speed": None}, {"station": "b"}]}, {}, [("a", 5, None), ("b", 5, 9)]),
        ({"time": 5, "d": A}, {}, [("a", 5, 1)]),
        ({"time": 5, "d": []}, {}, []),
        ({"time": 5, "d": None}, {}, []),
        ({"time": 5}, {}, [NO_LIST]),
        ("text", {}, [NO_LIST]),
        (None, {}, ["undecodable: it is a tombstone"]),
        ({"d": [A]}, {}, ["invalid: it has no field time"]),
        ({"time": 5, "d": [7, A]}, {}, ["invalid: it is not an object with named fields", ("a", 5, 1)]),
        ({"time": 5, "d": [{"speed": 3}]}, {"fields": {}}, [("b", 5, 3)]),
        ([A | {"time": 5}, B | {"time": 6}], {"records": "."}, [("a", 5, 1), ("b", 6, 2)]),
        (
            {"h": {"ts": 5}, "body": {"d": [A, B | {"h": {"ts": 6}}, B | {"h": {"ts": None}}]}},
            {"records": "body.d", "fields": {"sensor": "station", "time": "h.ts"}},
            [("a", 5, 1), ("b", 6, 2), ("b", 5, 2)],
        ),
        (
            {"time": 5, "s": [{"station": "a", "d": [{"speed": 1}]}, {}, {"station": "b", "time": 6, "d": [B]}]},
            {"records": "s.d"},
            [("a", 5, 1), "invalid: it has no list s.d", ("b", 6, 2)],
        ),
        (
            {"time": 5, "d": [A | {"note": "x" * 70_000}, B]},
            {},
            ["oversized: it has 70,044 bytes, and the limit is 65,536", ("b", 5, 2)],
        ),
        ({"d": [0] * (MAX_ENTRIES + 1)}, {}, ["oversized: it has 200,001 entries, and the limit is 200,000"]),
        (msgpack.packb({"time": 5, "d": [A | {b"raw": b"\xff"}]}), {"format": "msgpack"}, [("a", 5, 1)]),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_entries(record, keys, rows):
    assert read([record], **{"records": "d"} | keys) == rows


def test_a_bare_list_says_what_to_set():
    assert 'set records = "."' in read([[A]])[0]


def test_groups_on_one_topic_agree_on_its_records():
    with pytest.raises(ConfigError, match=r"groups\.h: its format and records must be those of g"):
        Config.parse({"groups": {"g": GROUP | {"records": "d"}, "h": GROUP}})


def batches(readings):
    for time in sorted({reading["time"] for reading in readings}):
        own = [{key: value for key, value in r.items() if key != "time"} for r in readings if r["time"] == time]
        yield {"time": time, "d": own}


@pytest.mark.parametrize("seed", range(4))
def test_each_entry_gets_one_verdict_though_records_are_cut_and_workers_crash(seed, monkeypatch):
    monkeypatch.setattr(batcher, "_BATCH_BYTES", 250)
    monkeypatch.setattr(admission, "_BATCHED_BYTES_AT_ONCE", 1500)
    readings, bad = list(lane_readings(random.Random(seed), 6)), {"station": "a", "lane": 1, "speed": "fast", "flow": 1}
    groups = {"g": GROUP | {"records": "d"}, "h": GROUP | {"records": "d", "sensors": ["b"]}}
    with Simulation(seed, workers=2, groups=groups, fetch_sizes=(1, 5, 50)) as site:
        site.crash_often(6)
        for offset, record in enumerate(records := list(batches(readings))):
            record["d"].insert(offset % 3, bad)
            site.send("in", record)
            site.run(8)
        site.wait(5)
        site.stop_crashing()
        for _ in range(3):
            site.wait(400)
        assert site.faults
        site.configure(groups={"g": groups["g"]})
        assert published(site) == of_file(site, readings)
        found = [
            (int(headers(m)["offset"]), int(headers(m)["entry"]), json.loads(m.value())) for m in site.read("rejected")
        ]
        assert found == [(n, n % 3, bad | {"time": record["time"]}) for n, record in enumerate(records)]


def test_the_batch_of_a_large_gateway_fits():
    sensors = [f"station-{number}" for number in range(5000)]
    entries = [{"station": name, "lane": lane, "speed": 60.5, "flow": 9} for name in sensors for lane in range(6)]
    with Simulation(groups={"g": GROUP | {"records": "d", "sensors": sensors, "step": "1d"}}) as site:
        site.send("in", {"time": START_SECONDS, "d": [entry | {"vendor": "x" * 100} for entry in entries]})
        site.run()
        sizes = [len(message.value()) for message in site.read("readings")]
        assert max(sizes) < MAX_MESSAGE_BYTES < sum(sizes)
        assert (site.health("g").lag, site.rejected()) == (0, {})
