import asyncio
from contextlib import closing

import pytest
from aiokafka import AIOKafkaProducer

from tests.kafka.cluster import one_broker
from tests.kafka.faults import KINDS_OF_FAULT, run
from tests.kafka.harness import Site
from tests.kafka.traffic import assert_in_step, group, produce, speeds, stamp

pytestmark = pytest.mark.kafka


@pytest.mark.long
def test_every_kind_of_fault(tmp_path):
    """The simulation crashes at each step of a commit, and the long form also has three brokers."""
    faults = ["restart broker", *KINDS_OF_FAULT, "crash: after chunks", "crash: before commit"]
    with one_broker(tmp_path / "kafka") as node:
        run(tmp_path, [node], faults, seed=0, burst=8)


async def hang(site):
    """Write as the owner of partition 0, in a transaction that its coordinator never hears of."""
    producer = AIOKafkaProducer(bootstrap_servers=site.brokers, transactional_id=f"{site.prefix}.0")
    await producer.start()
    await producer.begin_transaction()
    producer._txn_manager.maybe_add_partition_to_txn = lambda partition: None
    for topic in "progress", "events":
        await producer.send_and_wait(f"{site.prefix}.{topic}", b"never committed", b"g", partition=0)
    await producer.stop()


def test_a_hanging_transaction_is_aborted(tmp_path):
    unguarded = {"transaction.partition.verification.enable": "false"}
    with one_broker(tmp_path / "kafka", unguarded) as node, closing(Site(node.address, "hung", tmp_path)) as site:
        site.configure(g=group())
        rows = speeds(100)
        produce(site, rows[:150])
        worker = site.start().ready()
        site.mined("g", stamp(49))
        worker.stop()
        asyncio.run(hang(site))
        produce(site, rows[150:])
        worker = site.start()
        assert_in_step(site, "g", rows)
        assert "hangs on partition 0 of hung.progress, hung.events" in worker.log.read_text()
