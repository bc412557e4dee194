"""Creating topics on a real broker. Other services' limits, as their manuals give them, are put in front of it."""

from concurrent.futures import Future

import pytest
from confluent_kafka import KafkaError, KafkaException

from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.kafka.differences import Audit, settings_of
from lagrules.agents.kafka.topics import ensure_sources, ensure_topics
from lagrules.models.errors import ConfigError
from lagrules.models.kafka import OWN_TOPICS, Kafka

pytestmark = pytest.mark.kafka
EDITABLE = {"cleanup.policy", "max.message.bytes", "retention.ms", "retention.bytes"}


def done(result=None, code=None):
    future = Future()
    future.set_exception(KafkaException(KafkaError(code))) if code else future.set_result(result)
    return future


def confluent_cloud(settings):
    fixed = {"min.cleanable.dirty.ratio", "unclean.leader.election.enable"}
    if int(settings.get("segment.bytes", 100 << 20)) < 50 << 20 or fixed & settings.keys():
        return KafkaError.POLICY_VIOLATION
    return None


def msk_serverless(settings):
    return KafkaError.INVALID_CONFIG if settings.keys() - EDITABLE else None


@pytest.fixture
def cluster(site):
    return Cluster(Kafka.parse(site.kafka | {"partitions": 1}))


@pytest.mark.parametrize(
    ("refusal_of", "extras"),
    [
        (lambda _: None, {"segment.bytes", "min.insync.replicas"}),
        (confluent_cloud, {"min.insync.replicas"}),
        (msk_serverless, set()),
    ],
)
def test_settings_that_a_service_refuses_are_done_without(cluster, monkeypatch, refusal_of, extras):
    create, granted = cluster.admin.create_topics, {}

    def with_limits(topics, **how):
        allowed = [topic for topic in topics if not refusal_of(topic.config)]
        granted.update({topic.topic: topic.config for topic in allowed})
        refused = {topic.topic: done(code=refusal_of(topic.config)) for topic in topics}
        return refused | (create(allowed, **how) if allowed else {})

    monkeypatch.setattr(cluster.admin, "create_topics", with_limits)
    assert ensure_topics(cluster) == 1
    assert not list(Audit(cluster).of_topics())
    assert granted[cluster.kafka.topic("changelog")].keys() & {"segment.bytes", "min.insync.replicas"} == extras


def test_settings_that_redpanda_leaves_out_are_not_missed(cluster, monkeypatch):
    describe = cluster.admin.describe_configs

    def only_its_own(resources, **how):
        answers = {resource: answer.result() for resource, answer in describe(resources, **how).items()}
        return {resource: done({key: own[key] for key in EDITABLE & own.keys()}) for resource, own in answers.items()}

    monkeypatch.setattr(cluster.admin, "describe_configs", only_its_own)
    assert ensure_topics(cluster) == 1
    assert all(own.keys() == EDITABLE for own in settings_of(cluster, map(cluster.kafka.topic, OWN_TOPICS)).values())


def test_the_broker_accepts_each_request_for_thousands_of_topics(cluster, monkeypatch):
    create, answers = cluster.admin.create_topics, {}

    def in_trial(topics, **how):
        answers.update(own := create(topics, validate_only=True, **how))
        return own

    monkeypatch.setattr(cluster.admin, "create_topics", in_trial)
    monkeypatch.setattr("lagrules.agents.kafka.creation._await_leaders", lambda *_: None)
    ensure_sources(cluster, (cluster.kafka.topic(f"in.{number}") for number in range(5000)))
    assert [answer.exception() for answer in answers.values()] == 5000 * [None]


def test_a_cluster_with_brokers_away_does_not_get_fewer_replicas(cluster, monkeypatch):
    describe = cluster.admin.describe_configs

    def as_one_of_three(resources, **how):
        answers = describe(resources, **how)
        for answer in answers.values():
            answer.result()["offsets.topic.replication.factor"].value = "3"
        return answers

    monkeypatch.setattr(cluster.admin, "describe_configs", as_one_of_three)
    with pytest.raises(
        ConfigError, match=r"3 replicas need more brokers than 1; start them, or set kafka\.replication"
    ):
        ensure_topics(cluster)
    assert not cluster.topics(map(cluster.kafka.topic, OWN_TOPICS))
