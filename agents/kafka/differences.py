"""How a cluster differs from what a deployment needs. Every difference is found at once, and no topic is changed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AclOperation, ConfigResource, ResourceType

from lagrules.agents.kafka.clients import TIMEOUT_SECONDS, doing
from lagrules.agents.kafka.cluster import Cluster, error_code
from lagrules.agents.kafka.needs import REPLICAS, TopicNeed, own_needs
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError
from lagrules.models.kafka import OWN_TOPICS
from lagrules.models.wording import listed

_PROBE_SECONDS = 5.0
_SHOWN_NAMES = 12


class Difference(NamedTuple):
    resource: str
    name: str
    text: str
    is_fault: bool = True
    """Whether it keeps a worker from starting."""


class Audit:
    """Our topics as they are now. `refusals` says why those that we tried to create could not be."""

    def __init__(self, cluster: Cluster, refusals: Mapping[str, str] | None = None) -> None:
        self._cluster, self._kafka, self._refusals = cluster, cluster.kafka, refusals or {}
        self._found = cluster.describe(map(self._kafka.topic, OWN_TOPICS))
        # The two have the same partitions, and either may have been deleted.
        models = (self._found.get(self._kafka.topic(name)) for name in ("readings", "changelog"))
        self.partitions = max((len(model.partitions) for model in models if model), default=self._kafka.partitions)
        self.needs = own_needs(self._kafka, self.partitions)

    @property
    def missing(self) -> list[TopicNeed]:
        return [need for need in self.needs if need.name not in self._found]

    @property
    def visible(self) -> list[str]:
        return [name for name, topic in self._found.items() if topic]

    def of_topics(self) -> Iterator[Difference]:
        settings = settings_of(self._cluster, self.visible)
        for need in self.needs:
            if need.name not in self._found:
                yield self._absence(need.name)
            elif not (topic := self._found[need.name]):
                yield _denial("topic", need.name, "Describe")
            else:
                yield from self._of_shape(need, topic.partitions)
                if need.name in settings:
                    yield from _of_settings(need, settings[need.name], len(topic.partitions[0].replicas))
                else:
                    yield _denial("topic", need.name, "DescribeConfigs")

    def of_access(self, config: Config) -> Iterator[Difference]:
        """What a worker needs besides, and the commands that only set up do not."""
        for name in self.visible:
            yield from _denials("topic", name, self._found[name], "Read", "Write")
        sources = self._cluster.describe(config.source_topics)
        for name in sorted(config.source_topics):
            if name not in sources:
                yield Difference("topic", name, "does not exist; its records are taken once it does", is_fault=False)
            elif sources[name]:
                yield from _denials("topic", name, sources[name], "Read")
            else:
                yield _denial("topic", name, "Read")
        yield from self._of_groups()
        yield from self._of_transactions()

    def _absence(self, name: str) -> Difference:
        if not self._kafka.create_topics:
            return Difference("topic", name, "does not exist, and kafka.create_topics is false")
        if name in self._refusals:
            return Difference("topic", name, f"does not exist, and cannot be created: {self._refusals[name]}")
        return Difference("topic", name, "does not exist; a worker creates it if it is allowed to", is_fault=False)

    def _of_shape(self, need: TopicNeed, partitions: Sequence[Any]) -> Iterator[Difference]:
        if len(partitions) < need.partitions:
            yield Difference("topic", need.name, f"has {len(partitions)} partitions and needs {need.partitions}")
        replicas = min(len(partition.replicas) for partition in partitions)
        if replicas < (wanted := self._kafka.replication or min(REPLICAS, self._cluster.brokers)):
            text = f"has {replicas} of {wanted} replicas, and can lose records with a broker"
            yield Difference("topic", need.name, text, is_fault=False)

    def _of_groups(self) -> Iterator[Difference]:
        needed = {self._kafka.prefix: "Read", self._kafka.topic("reader"): "Describe"}
        answers = self._cluster.admin.describe_consumer_groups(
            list(needed), include_authorized_operations=True, request_timeout=_PROBE_SECONDS
        )
        for name, answer in answers.items():
            if error_code(answer) == KafkaError.GROUP_AUTHORIZATION_FAILED:
                yield _denial("consumer group", name, needed[name])
            elif not answer.exception():
                yield from _denials("consumer group", name, answer.result(), needed[name])

    def _of_transactions(self) -> Iterator[Difference]:
        """Kafka tells what is allowed only to one who tries. No worker has this id, so no one is fenced."""
        probe = self._cluster.sender({"transactional.id": self._kafka.topic("probe")})
        try:
            probe.producer.init_transactions(_PROBE_SECONDS)
        except KafkaException as error:
            if error.args[0].code() == KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
                yield _denial("transactional id", self._kafka.topic("*"), "Write")


def settings_of(cluster: Cluster, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """The settings of those topics whose settings we are allowed to see."""
    asked = [ConfigResource(ResourceType.TOPIC, name) for name in names]
    answers = cluster.admin.describe_configs(asked, request_timeout=TIMEOUT_SECONDS) if asked else {}
    settings = {}
    for resource, answer in answers.items():
        if error_code(answer) != KafkaError.TOPIC_AUTHORIZATION_FAILED:
            with doing(f"read the settings of topic {resource.name}"):
                settings[resource.name] = {key: e.value for key, e in answer.result().items() if e.value is not None}
    return settings


def _of_settings(need: TopicNeed, actual: Mapping[str, str], replicas: int) -> Iterator[Difference]:
    """A setting that the cluster leaves out does not apply there, as `min.insync.replicas` on Redpanda."""
    for key, value in need.settings.items():
        if key not in actual or actual[key] == str(value):
            continue
        # Any other policy, or an end to a retention that should have none, would delete what we still need.
        if isinstance(value, str) or value == -1 or (key == "max.message.bytes" and int(actual[key]) < value):
            yield Difference("topic", need.name, f"has {key}={actual[key]} and needs {value}")
        elif 0 <= int(actual[key]) < value:
            yield Difference("topic", need.name, f"has {key}={actual[key]}, less than {value}", is_fault=False)
    unsafe = {"unclean.leader.election.enable": "true", "min.insync.replicas": "1" if replicas >= REPLICAS else ""}
    for key, value in unsafe.items():
        if actual.get(key) == value:
            text = f"has {key}={value}, and can lose records with a broker"
            yield Difference("topic", need.name, text, is_fault=False)


def _denials(resource: str, name: str, description: Any, *needed: str) -> Iterator[Difference]:
    """A service that lists no operations, not even the one that we have just used, does not say what it allows."""
    allowed = set(description.authorized_operations or ())
    if AclOperation.DESCRIBE in allowed:
        yield from (_denial(resource, name, each) for each in needed if AclOperation[each.upper()] not in allowed)


def _denial(resource: str, name: str, operation: str) -> Difference:
    return Difference(resource, name, f"lacks an ACL that allows {operation}")


def in_words(differences: Iterable[Difference]) -> list[str]:
    """A line for each difference, with all the names that share it."""
    names = defaultdict(list)
    for difference in differences:
        names[difference.resource, difference.text].append(difference.name)
    return [
        f"{resource} {own[0]} {text}" if len(own) == 1 else f"each {resource} of {listed(own, _SHOWN_NAMES)} {text}"
        for (resource, text), own in names.items()
    ]


def refuse_faults(differences: Collection[Difference]) -> None:
    if faults := in_words(difference for difference in differences if difference.is_fault):
        lines = "".join(f"\n  {fault}" for fault in faults)
        raise ConfigError(f"the cluster is not ready; `lagrules topics CONFIG` prints all that is needed:{lines}")
