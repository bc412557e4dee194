"""The kinds of job that a configuration can hold."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import cache
from typing import Any

from lagrules.agents.jobs.entries import Splitter
from lagrules.agents.jobs.flows.decoder import FlowDecoder
from lagrules.agents.jobs.flows.job import FlowJob
from lagrules.agents.jobs.job import Decoder, Job, Reader, Share
from lagrules.agents.jobs.parsing import Parser
from lagrules.agents.jobs.sensors.decoder import GroupDecoder
from lagrules.agents.jobs.sensors.job import GroupJob
from lagrules.agents.kafka.records import NO_RECORDS, Fetch, Records
from lagrules.agents.registry.client import Registry
from lagrules.models.config import Config
from lagrules.models.rejections import Rejection

_LABELS = ("time", "sensor", "lane")


def decoders_of(config: Config) -> dict[str, Decoder]:
    registry = Registry(config.schema_registry) if config.schema_registry else None

    @cache
    def shared(format: str, records: str | None) -> tuple[Parser, Splitter | None]:
        """Groups on one topic decode its records once, so that must serve the fields of them all."""
        alike = [g for name, g in config.groups.items() if (config.format_of(name), g.records) == (format, records)]
        paths = sorted({path for group in alike for path in group.paths.values()})
        labels = {path for group in alike for name, path in group.paths.items() if name in _LABELS}
        parser = Parser(format, registry, [*paths, records or ""], batched=bool(records))
        return parser, Splitter(parser, records, paths, labels) if records else None

    decoders: dict[str, Decoder] = {}
    for name, group in config.groups.items():
        decoders[name] = GroupDecoder(name, config, *shared(config.format_of(name), group.records))
    for name, section in config.flows.items():
        decoders[name] = FlowDecoder(section, Parser(config.format_of(name), registry, section.fields.values()))
    return decoders


def readers_of(decoders: Mapping[str, Decoder]) -> dict[str, Reader]:
    """By job. Groups of one dialect have the same."""
    readers: dict[str, Reader] = {}
    dialects = defaultdict[Hashable, dict[str, GroupDecoder]](dict)
    for name, decoder in decoders.items():
        if isinstance(decoder, GroupDecoder):
            dialects[decoder.dialect][name] = decoder
        else:
            readers[name] = _SoleReader(name, decoder)
    for alike in dialects.values():
        readers |= dict.fromkeys(alike, next(iter(alike.values())).reader(alike))
    return readers


class _SoleReader:
    """For a job that has one topic, and decodes its records by itself."""

    def __init__(self, name: str, decoder: Decoder) -> None:
        self._name, self._decoder = name, decoder
        [self._topic] = decoder.topics

    def shares(self, fetch: Fetch, now_ms: int) -> Iterator[tuple[str, Share]]:
        own = {p: self._decoder.select(p[0], records) for p, records in fetch.items() if p[0] == self._topic}
        parts = list(own.values())
        return iter([(self._name, self._share(Records.concat(parts), own, now_ms))] if any(parts) else [])

    def nothing(self, now_ms: int) -> Share:
        return self._share(NO_RECORDS, {}, now_ms)

    def _share(self, records: Records, parts: Fetch, now_ms: int) -> Share:
        runs = [(partition, len(part)) for partition, part in parts.items()]
        return Share(records, runs, lambda rows: self._decode(records[rows], now_ms))

    def _decode(self, records: Records, now_ms: int) -> tuple[Any, list[Rejection]]:
        return self._decoder.decode(records, [(self._topic, len(records))], now_ms)


def new_job(name: str, config: Config) -> Job:
    return FlowJob(name, config) if name in config.flows else GroupJob(name, config)
