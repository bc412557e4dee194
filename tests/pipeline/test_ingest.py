"""From fetches to the job, with no broker between."""

import json
import random
from datetime import UTC, datetime
from typing import NamedTuple
from unittest.mock import Mock

import msgpack
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lagrules.agents.forward.batcher import Batcher, Head
from lagrules.agents.forward.intake import Intake
from lagrules.agents.jobs.documents import read_times
from lagrules.agents.jobs.kinds import decoders_of, readers_of
from lagrules.agents.kafka.clients import MAX_MESSAGE_BYTES
from lagrules.agents.kafka.cluster import Topic
from lagrules.agents.kafka.records import Records
from lagrules.agents.state.batches import Batch, Skipped
from lagrules.agents.state.progress import Consumed, JobStatus, Progress
from lagrules.mining.align.times import epoch_ms
from lagrules.models.config import Config

NOW = 1_700_000_000_000
PARTITION = ("sensors.a", 0)


class Record(NamedTuple):
    offset: int
    key: bytes | None
    value: bytes | None


def decoder(format="json", **keys):
    group = {"sensors": ["a"], "step": "5m", "states": {"speed": {"cuts": [45]}}} | keys
    return decoders_of(Config.parse({"kafka": {"format": format}, "groups": {"g": group}}))["g"]


def read(documents, format="json", **keys):
    """What each document comes to: (time, value), or the reason for its rejection."""
    values = [msgpack.packb(d, datetime=True) if format == "msgpack" else json.dumps(d).encode() for d in documents]
    records = Records(np.arange(len(values)), [None] * len(values), values)
    payload, rejections = decoder(format, **keys).decode(records, [("sensors.a", len(values))], NOW)
    states, _, times, numbers, *_ = payload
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
    ({"time": 1e30, "speed": 1}, "invalid"),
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
    documents = [{"time": 0, "state": state} for state in ("a", " b ", 3, None, "-1.0", 9999999, {}, "x" * 201)]
    expected = [(0, "a"), (0, "bee"), (0, "3"), (0, None), (0, None), (0, None), "invalid", "invalid"]
    assert read(documents, states={}, missing=[-1, 9999999], names={"bee": ["b"]}) == expected


def test_fields_quality_and_seconds():
    fields = {"time": "meta.ts", "speed": "lanes.0.v", "quality": "ok"}
    documents = [{"meta": {"ts": 5}, "lanes": [{"v": 50}], "ok": quality} for quality in (100, 20, None)]
    assert read(documents, fields=fields, min_quality=50, time_format="%s") == [(5000, 50), (5000, None), (5000, 50)]


@given(st.lists(st.binary(max_size=30) | st.none(), max_size=5), st.sampled_from(["json", "msgpack"]))
def test_no_bytes_get_past_the_decoder_or_make_it_raise(values, format):
    records = Records(np.arange(len(values)), values, values)
    _, rejections = decoder(format).decode(records, [("sensors.a", len(values))], NOW)
    assert sorted(rejection.row for rejection in rejections) == list(range(len(values)))


@pytest.mark.parametrize("fields", [{}, {"sensor": "id"}], ids=["by key", "by field"])
@given(st.lists(st.sampled_from(["a", "b", "ç", "stranger", "", None]), max_size=30))
def test_a_shared_topic_gives_each_group_its_own_records_in_order(fields, names):
    shared = {"topic": "all", "step": "5m", "fields": fields}
    config = Config.parse({"groups": {"g": shared | {"sensors": ["ç", "a"]}, "h": shared | {"sensors": ["b", "a"]}}})
    values = [json.dumps({"id": name, "time": 0, "state": "x"}).encode() for name in names]
    keys = [None if fields or name is None else name.encode() for name in names]
    fetched = Records(np.arange(len(names)), keys, values, len(names))
    for group, nameless in ("g", ["", None]), ("h", []):
        sensors, decoder = config.groups[group].sensors, decoders_of(config)[group]
        own = decoder.select("all", fetched)
        assert own.offsets.tolist() == [row for row, name in enumerate(names) if name in (*sensors, *nameless)]
        (_, found, *_), rejections = decoder.decode(own, [("all", len(own))], NOW)
        assert [sensors[s] if s >= 0 else None for s in found] == [names[row] or None for row in own.offsets]
        assert sorted(rejection.row for rejection in rejections) == np.flatnonzero(found < 0).tolist()
    assert fetched.skipped().total() == names.count("stranger")


@pytest.mark.parametrize("seed", range(30))
def test_groups_read_together_what_each_reads_alone(seed, monkeypatch):
    monkeypatch.setattr("lagrules.agents.jobs.sensors.decoder._BLOCK_RECORDS", 7)
    rng, sensors, topics = random.Random(seed), list("abcde"), ["all", "t.a", "t.b", "t.c"]
    layouts = [
        {"topic": "all"},
        {"topic": "t.{sensor}"},
        {"topic": "all", "fields": {"sensor": "id"}},
    ]
    options = [{}, {}, {}, {"missing": ["x"]}, {"timezone": "Asia/Tokyo"}, {"names": {"z": ["y"]}}]
    groups = {
        f"g{n}": {"step": "5m", "sensors": rng.sample(sensors, 3)} | rng.choice(layouts) | rng.choice(options)
        for n in range(8)
    }
    decoders = decoders_of(Config.parse({"groups": groups}))

    def record(offset):
        name, time = rng.choice([*sensors, "stranger", None]), rng.choice(["2020-01-01 00:00", offset, "soon"])
        value = json.dumps({"id": name, "time": time, "state": rng.choice(["w", "x", "y", None])})
        return offset, name and name.encode(), rng.choice([value.encode()] * 9 + [b"{"])

    def said(offsets, payload, rejections):
        states, sensor, times, codes, *_ = payload
        assert set(codes[~np.isnan(codes)]) <= set(range(len(states)))
        named = [None if np.isnan(code) else states[int(code)] for code in codes[:, 0]]
        details = {row: detail for row, _, detail in rejections}
        return [(offsets[row], details.get(row) or (sensor[row], times[row], named[row])) for row in range(len(named))]

    fetch = {(topic, n): Records.of(list(map(record, range(rng.randrange(20))))) for topic in topics for n in (0, 1)}
    shares = dict(share for reader in set(readers_of(decoders).values()) for share in reader.shares(fetch, NOW))
    for name, decoder in decoders.items():
        own = {where: decoder.select(where[0], fetch[where]) for where in fetch if where[0] in decoder.topics}
        alone = [row for p, r in own.items() for row in said(r.offsets, *decoder.decode(r, [(p[0], len(r))], NOW))]
        assert (name in shares) == bool(alone)
        if share := shares.get(name):
            assert said(share.records.offsets, *share.decode(slice(None))) == alone
            assert [run for run in share.runs if run[1]] == [(where, len(r)) for where, r in own.items() if r]


@pytest.mark.parametrize("zone", ["Europe/London", "America/Havana", "Pacific/Auckland", "Australia/Lord_Howe"])
def test_a_repeated_hour_is_offered_in_both_passes_in_a_backlog_and_alone(zone):
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2025, 1, 1), "30m", eager=True).dt.to_string("%F %R")
    earlier, later = (epoch_ms(times, zone, later=later).fill_null(0).to_numpy() for later in (False, True))
    repeated = np.flatnonzero(earlier != later)
    assert len(repeated)
    for rows in np.arange(len(times)), *repeated[:, None]:
        records = Records.of([(0, None, json.dumps({"time": time, "speed": 1}).encode()) for time in times[rows]])
        payload = decoder("json", timezone=zone).decode(records, [("sensors.a", len(rows))], 2 * 10**12)[0]
        assert (payload[2].tolist(), payload[4].tolist()) == (earlier[rows].tolist(), later[rows].tolist())


def test_remembered_times_are_those_of_their_own_zone_and_format(monkeypatch):
    monkeypatch.setattr("lagrules.agents.jobs.documents._MOST_REMEMBERED", 3)
    rng = random.Random(0)
    texts = [None, "", "soon", "1000", "01/02/2020", *(f"2020-01-01 0{hour}:00" for hour in range(6))]
    for _ in range(60):
        some, how = rng.choices(texts, k=5), (rng.choice(["UTC", "Asia/Tokyo"]), rng.choice([None, "%s", "%d/%m/%Y"]))
        expected = epoch_ms(pl.Series(some, dtype=pl.String), *how).to_numpy()
        np.testing.assert_array_equal(read_times(some, *how), expected)


def forward(batcher, records, end):
    fetch, reader = {PARTITION: Records.of(records)}, decoder().reader(["g"])
    share = dict(reader.shares(fetch, NOW)).get("g") or reader.nothing(NOW)
    return [batch.pack() for batch in batcher.batches({PARTITION: Head(end, drained_ms=NOW)}, share, Skipped, NOW)]


def batcher(consumed):
    return Batcher(decoder(), Progress(0, 0, consumed), {"sensors.a": Topic("id", 1)}, {PARTITION: 0})


@pytest.mark.parametrize("seed", range(20))
def test_each_offset_gets_one_verdict_however_ingest_restarts_and_overlaps(seed, monkeypatch):
    monkeypatch.setattr("lagrules.agents.forward.batcher._BATCH_BYTES", 300)
    rng = random.Random(seed)
    log = [Record(n, None, b"bad" if n % 7 == 0 else b'{"time": %d, "speed": 1}' % n) for n in range(200) if n % 11]
    verdicts, ingests = [], []

    def synchronize(batch, rows, drained_ms):
        verdicts.extend(batch.payload[2][rows].tolist())
        return []

    job = Mock(synchronize=synchronize, hand_over=lambda: ((), None), dump_synchronizer=lambda: ({}, JobStatus()))
    intake = Intake("g", decoder(), job, Progress(0, 0, Consumed({})))
    while intake.snapshot.consumed.ledger.get(("id", 0), 0) < 200:
        if not ingests or rng.random() < 0.2:
            ingests.append(batcher(intake.snapshot.consumed))
        ingest = rng.choice(ingests[-2:])
        start = ingest.positions[PARTITION]
        end = min(start + rng.randint(1, 20), 200)
        for packed in forward(ingest, [record for record in log if start <= record.offset < end], end):
            snapshot = intake.take(Records.of([(intake.offset, b"g", packed)]))
            verdicts.extend(int(dict(record.headers)["offset"]) for record in snapshot.rejected)
    assert sorted(verdicts) == [record.offset for record in log]


def test_every_batch_fits_one_message():
    records = [Record(n, b"k" * 2**21 * (n == 3), b"x" * (5 << 20 if n % 3 == 0 else 900_000)) for n in range(8)]
    batches = forward(batcher(Consumed({})), records, 8)
    assert max(map(len, batches)) < MAX_MESSAGE_BYTES
    assert sum(len(Batch.unpack(batch).rejections) for batch in batches) == 8
