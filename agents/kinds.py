"""The kinds of job that a configuration can hold."""

from lagrules.agents.group_decoder import GroupDecoder
from lagrules.agents.group_job import GroupJob
from lagrules.agents.job import Decoder, Job
from lagrules.models.config import Config


def decoders_of(config: Config) -> dict[str, Decoder]:
    return {name: GroupDecoder(name, config) for name in config.groups}


def new_job(name: str, config: Config) -> Job:
    return GroupJob(name, config)
