"""The configuration file."""

import json
import tomllib
from collections.abc import Mapping
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from lagrules.models.errors import ConfigError
from lagrules.models.flows import FlowSection
from lagrules.models.groups import Group
from lagrules.models.kafka import OWN_TOPICS, Kafka
from lagrules.models.networks import Member, Network
from lagrules.models.options import Name, Options
from lagrules.models.registry import SchemaRegistry
from lagrules.models.wording import listed


class Connections(Options):
    """The servers, which is all that a file has before `init` has seen its topic."""

    kafka: Kafka = Field(default_factory=Kafka)
    schema_registry: SchemaRegistry | None = None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls.parse(_read(path), str(path))

    @staticmethod
    def overlaid(path: Path | None, given: Mapping[str, Mapping[str, str | None]]) -> "Connections":
        """Those sections of a file, if there is one, with what is `given` for their keys."""
        written = _read(path) if path else {}
        sections = {name: keys for name, keys in written.items() if name not in ("groups", "networks", "flows")}
        for name, keys in given.items():
            if own := {key: value for key, value in keys.items() if value is not None}:
                sections[name] = {**sections.get(name, {}), **own}
        return Connections.parse(sections, str(path or ""))


class Config(Connections):
    groups: dict[Name, Group] = Field(default_factory=dict)
    """Those that are written, and then the members of the networks."""
    networks: dict[Name, Network] = Field(default_factory=dict)
    flows: dict[Name, FlowSection] = Field(default_factory=dict)

    def format_of(self, job: str) -> str:
        """That of its input."""
        return (self.groups.get(job) or self.flows[job]).format or self.kafka.format

    @cached_property
    def wholes(self) -> dict[str, Group]:
        """The networks, and the groups that are in none: what a user thinks of as a road."""
        return {name: group for name, group in self.groups.items() if not isinstance(group, Member)} | self.networks

    def group_name(self, name: str | None) -> str:
        """`name` if it is a group's or a network's, or that of the only one."""
        if name is None and len(self.wholes) == 1:
            return next(iter(self.wholes))
        if name is None or (name not in self.groups and name not in self.networks):
            fault = "choose a group" if name is None else f"there is no group {name!r}"
            raise ConfigError(f"{fault}: --group takes one of {listed([*(self.wholes | self.groups)], 20)}")
        return name

    def group(self, name: str | None) -> Group:
        """A network is given whole."""
        name = self.group_name(name)
        return self.networks.get(name) or self.groups[name]

    def groups_of(self, name: str | None) -> dict[str, Group]:
        """A network's groups, or the one with this name, or all."""
        if name is None:
            return self.groups
        if self.group_name(name) in self.groups:
            return {name: self.groups[name]}
        return {key: group for key, group in self.groups.items() if isinstance(group, Member) and group.network == name}

    @property
    def jobs(self) -> dict[str, Group | FlowSection]:
        return {**self.groups, **self.flows}

    @property
    def _written(self) -> dict[str, Group | FlowSection]:
        return {**self.wholes, **self.flows}

    @property
    def digest(self) -> str:
        """Equal for workers that would do the same with the same records."""
        jobs = {name: job.model_dump(mode="json") for name, job in self._written.items()}
        return blake2b(json.dumps([jobs, self.kafka.format], sort_keys=True).encode(), digest_size=8).hexdigest()

    @property
    def source_topics(self) -> set[str]:
        """The producers' topics."""
        return {topic for job in self.jobs.values() for topic in job.topics}

    @cached_property
    def first_group_on(self) -> dict[str, str]:
        return {topic: name for name, group in reversed(self.groups.items()) for topic in group.sensors_by_topic}

    @model_validator(mode="after")
    def _add_members(self) -> Self:
        for name, network in self.networks.items():
            members = network.members(name)
            if taken := {name, *members} & {*self.groups, *self.flows, *(self.networks.keys() - {name})}:
                raise ValueError(f"networks.{name}: another section has the name {min(taken)}")
            self.groups.update(members)
        return self

    def _section(self, name: str) -> str:
        return f"{'networks' if name in self.networks else 'groups' if name in self.groups else 'flows'}.{name}"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.groups and not self.flows:
            raise ValueError("there is nothing to mine: add a [groups.NAME] or [flows.NAME] section")
        owners = {section.topic: "flows" for section in self.flows.values()}
        for name, section in self.flows.items():
            if name in self.groups:
                raise ValueError(f"flows.{name}: a group has the same name")
            if section.topic in map(self.kafka.topic, OWN_TOPICS):
                raise ValueError(f"flows.{name}.topic: {section.topic} is one of the topics that lagrules writes")
        ours = set(map(self.kafka.topic, OWN_TOPICS))
        for name, group in self.wholes.items():
            for topic, (sensor, *_) in group.sensors_by_topic.items():
                if topic in ours:
                    raise ValueError(f"{self._section(name)}.topic: {topic} is one of the topics that lagrules writes")
                owner = "several sensors" if group.shares_topic(sensor) else f"sensor {sensor} alone"
                if owners.setdefault(topic, owner) != owner:
                    raise ValueError(
                        f"{self._section(name)}.topic: {topic} cannot carry both {owners[topic]} and {owner}"
                    )
        return self

    @model_validator(mode="after")
    def _check_formats(self) -> Self:
        for name, job in self._written.items():
            if job.format in ("avro", "protobuf") and not self.schema_registry:
                raise ValueError(f"{self._section(name)}.format: {job.format} needs a [schema_registry] with its url")
        for name, group in self.groups.items():
            for topic in group.topics:
                first = self.first_group_on[topic]
                if (self.format_of(name), group.records) != (self.format_of(first), self.groups[first].records):
                    raise ValueError(f"groups.{name}: its format and records must be those of {first}, on {topic} too")
        return self


def _read(path: str | Path) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise ConfigError(f"{path}: not a TOML file in UTF-8: {error}") from None
