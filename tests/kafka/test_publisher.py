import pytest

from lagrules.agents.kafka.clients import MAX_MESSAGE_BYTES
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.kafka.records import Record
from lagrules.agents.state.publisher import Publisher
from lagrules.agents.state.table import PROGRESS
from lagrules.models.errors import BrokerError
from lagrules.models.kafka import Kafka

pytestmark = pytest.mark.kafka


def test_a_failed_transaction_leaves_no_record_in_flight(site):
    """The publisher is dropped next, and a late answer from a broker would corrupt librdkafka's heap."""
    site.create(f"{site.prefix}.{PROGRESS}")
    publisher = Publisher(Cluster(Kafka.parse(site.kafka)), 0, [PROGRESS])
    sound, too_large = Record(PROGRESS, "a", b"{}"), Record(PROGRESS, "b", bytes(MAX_MESSAGE_BYTES + 1))
    with pytest.raises(BrokerError, match="too large"):
        publisher.publish([sound, too_large])
    assert publisher._fenced.producer.flush(0) == 0
