"""From fetches to the job, with no broker between."""

import json
import random
from datetime import UTC, datetime
from typing import NamedTuple

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lagrules.agents import forwarding
from lagrules.agents.batches import Batch
from lagrules.agents.clients import MAX_MESSAGE_BYTES
from lagrules.agents.cluster import Topic
from lagrules.agents.fetches import Fetch, Fetched
from lagrules.agents.forwarding import Forwarder
from lagrules.agents.group_decoder import GroupDecoder
from lagrules.agents.intake import Intake
from lagrules.agents.progress import Progress
from lagrules.agents.records import Records
from lagrules.models.config import Config

NOW = 1_700_000_000_000
PARTITION = ("sensors.a", 0)


class Record(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None


def decoder(format="json", **keys):
    group = {"sensors": ["a"], "step": "5m", "states": {"speed": {"cuts": [45]}}} | keys
    return GroupDecoder("g", Config.parse({"kafka": {"format": format}, "groups": {"g": group}}))


def read(documents, format="json", **keys):
    """What each document comes to: (time, value), or the reason for its rejection."""
    values = [msgpack.packb(d, datetime=True) if format == "msgpack" else json.dumps(d).encode() for d in documents]
    records = Records(np.arange(len(values)), [None] * len(values), values)
    (states, _, times, numbers), rejections = decoder(format, **keys).decode(records, [("sensors.a", len(values))], NOW)
    reasons = {rejection.row: rejection.reason for rejection in rejections}
    value = lambda number: None if np.isnan(number) else states[int(number)] if states else number  # noqa: E731
    return [reasons.get(row) or (times[row], value(numbers[row, 0])) for row in range(len(values))]


CASES = [
    ({"time": "1970-01-01T00:00:01Z", "speed": 31.5}, (1000, 31.5)),
    ({"time": "1970-01-01T01:00:01.5+01:00", "speed": 31, "other": []}, (1500, 31)),
    ({"time": 2000, "speed": " 31.5"}, (2000, 31.5)),
    ({"time": 2000.0, "speed": None}, (2000, None)),
    ({"time": 2000, "speed": -1}, (2000, None)),
    ({"time": 2000, "speed": "N/A"}, (2000, None)),
    ({"time": NOW + 600_000, "speed": 1}, (NOW + 600_000, 1)),
    ({"time": NOW + 600_001, "speed": 1}, "future"),
    ({"time": 2**63, "speed": 1}, "invalid"),
    ({"time": "01/02/2020", "speed": 1}, "invalid"),
    ({"time": None, "speed": 1}, "invalid"),
    ({"time": True, "speed": 1}, "invalid"),
    ({"time": 0, "speed": "inf"}, "invalid"),
    ({"time": 0, "speed": [1]}, "invalid"),
    ({"time": 0}, "invalid"),
    ("text", "invalid"),
]


@pytest.mark.parametrize("format", ["json", "msgpack"])
def test_a_record_reads_the_same_alone_and_among_others(format):
    documents, expected = zip(*CASES, strict=True)
    assert read(documents, format, missing=[-1, "N/A"]) == list(expected)
    assert [read([document], format, missing=[-1, "N/A"])[0] for document in documents] == list(expected)


def test_what_only_msgpack_can_say():
    documents = [{"time": datetime(1970, 1, 2, tzinfo=UTC), "speed": 1}, {"time": 0, "speed": float("nan")}]
    assert read(documents, "msgpack") == [(86_400_000, 1), "invalid"]


def test_ready_made_states():
    documents = [{"time": 0, "state": state} for state in ("a", " b ", 3, None, "-1", {}, "x" * 201)]
    expected = [(0, "a"), (0, "bee"), (0, "3"), (0, None), (0, None), "invalid", "invalid"]
    assert read(documents, states={}, missing=[-1], names={"bee": ["b"]}) == expected


def test_fields_quality_and_seconds():
    fields = {"time": "meta.ts", "speed": "lanes.0.v", "quality": "ok"}
    documents = [{"meta": {"ts": 5}, "lanes": [{"v": 50}], "ok": quality} for quality in (100, 20, None)]
    assert read(documents, fields=fields, min_quality=50, time_format="%s") == [(5000, 50), (5000, None), (5000, 50)]


@given(st.lists(st.binary(max_size=30) | st.none(), max_size=5), st.sampled_from(["json", "msgpack"]))
def test_no_bytes_get_past_the_decoder_or_make_it_raise(values, format):
    records = Records(np.arange(len(values)), values, values)
    _, rejections = decoder(format).decode(records, [("sensors.a", len(values))], NOW)
    assert sorted(rejection.row for rejection in rejections) == list(range(len(values)))


def forward(forwarder, records, end):
    records = Records.of(records)
    fetch = Fetch({PARTITION: records}, {}, {PARTITION: end})
    return [
        batch.pack() for batch in forwarder.batches(fetch, {PARTITION: Fetched("sensors.a", records, end)}, {}, NOW)
    ]


def forwarder(intake):
    return Forwarder(decoder(), Progress(0, 0, intake.dump()), {"sensors.a": Topic("id", 1)}, {PARTITION: 0})


@pytest.mark.parametrize("seed", range(20))
def test_each_offset_gets_one_verdict_however_ingest_restarts_and_overlaps(seed, monkeypatch):
    monkeypatch.setattr(forwarding, "_BATCH_BYTES", 300)
    rng = random.Random(seed)
    log = [Record(n, None, b"bad" if n % 7 == 0 else b'{"time": %d, "speed": 1}' % n) for n in range(200) if n % 11]
    intake, verdicts, ingests = Intake("g", ["sensors.a"], {"ledger": {}}, rebuild=False), [], []

    def synchronize(arrival):
        verdicts.extend(arrival.payload[2][arrival.rows].tolist())
        return []

    while intake.dump()["ledger"].get(("id", 0), 0) < 200:
        if not ingests or rng.random() < 0.2:
            ingests.append(forwarder(intake))
        ingest = rng.choice(ingests[-2:])
        start = ingest.positions[PARTITION]
        end = min(start + rng.randint(1, 20), 200)
        for packed in forward(ingest, [record for record in log if start <= record.offset < end], end):
            verdicts.extend(int(dict(out.headers)["offset"]) for out in intake.admit(Batch.unpack(packed), synchronize))
    assert sorted(verdicts) == [record.offset for record in log]


def test_every_batch_fits_one_message():
    records = [Record(n, b"k" * 2**21 * (n == 3), b"x" * (5 << 20 if n % 3 == 0 else 900_000)) for n in range(8)]
    batches = forward(forwarder(Intake("g", [], {"ledger": {}}, rebuild=False)), records, 8)
    assert max(map(len, batches)) < MAX_MESSAGE_BYTES
    assert sum(len(Batch.unpack(batch).rejections) for batch in batches) == 8
