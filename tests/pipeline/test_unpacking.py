"""Our way through a broker's answer, against aiokafka's own."""

import random
import struct
from unittest.mock import Mock

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, FetchResult, PartitionRecords
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from lagrules.agents.faust.unpacking import Batches, unpack

PARTITION = TopicPartition("t", 0)
ABORTING_PRODUCER = 7


def answer(rng):
    """Batches of all sizes, plain or compressed, some compacted and some aborted."""
    batches, base = [], 0
    for _ in range(rng.randint(1, 8)):
        producer = rng.choice([-1, -1, 3, ABORTING_PRODUCER])
        builder = DefaultRecordBatchBuilder(2, rng.choice([0, 1, 3]), producer > 0, producer, 0, 0, 1 << 20)
        deltas = range(0, rng.choice([1, 2, 8, 30]), rng.choice([1, 1, 3]))
        for delta in deltas:
            builder.append(delta, 1000 + base + delta, rng.choice([None, b"k"]), rng.choice([None, b"%d" % delta]), [])
        batches.append(struct.pack(">q", base) + builder.build()[8:])
        base += deltas[-1] + rng.choice([1, 1, 4])
    return b"".join(batches)


def fetched(raw, start):
    state = Mock(paused=False, position=start)
    state.consumed_to = lambda position: setattr(state, "position", position)
    aborted = [(ABORTING_PRODUCER, 0)]
    records = PartitionRecords(PARTITION, MemoryRecords(raw), aborted, start, None, None, True, READ_COMMITTED)
    assignment = Mock(state_value=lambda _: state)
    return FetchResult(PARTITION, assignment=assignment, partition_records=records, backoff=0), state


@pytest.mark.parametrize("seed", range(60))
def test_any_portions_give_aiokafkas_records_and_positions(seed, monkeypatch):
    monkeypatch.setattr("lagrules.agents.faust.unpacking._RECORDS_AT_ONCE", 5)
    rng = random.Random(seed)
    raw, start = answer(rng), rng.choice([0, 0, 5])
    (ours, our_state), (theirs, their_state) = fetched(raw, start), fetched(raw, start)
    Batches(ours, [])
    while theirs.has_more():
        if rng.random() < 0.3:
            assert [record.offset for record in ours.getall(1)] == [record.offset for record in theirs.getall(1)]
            continue
        most = rng.choice([1, 3, 8, 100])
        records, expected = unpack(PARTITION, ours, most), theirs.getall(most)
        rows = zip(records.offsets, records.keys, records.values, strict=True)
        assert list(rows) == [(record.offset, record.key, record.value) for record in expected]
        assert records.last_ms == (expected[-1].timestamp if expected else None)
        assert (our_state.position, ours.has_more()) == (their_state.position, theirs.has_more())
