import pytest

from tests.kafka.cluster import one_broker, three_brokers
from tests.kafka.faults import WORKER_FAULTS, run

pytestmark = pytest.mark.kafka


def test_every_fault_once(tmp_path):
    with one_broker(tmp_path / "kafka") as node:
        run(tmp_path, [node], ["restart broker", *WORKER_FAULTS], seed=0)


def test_three_brokers_losing_one(tmp_path):
    with three_brokers(tmp_path / "kafka") as nodes:
        run(tmp_path, nodes, ["restart broker"], seed=0)
