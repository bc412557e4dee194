"""The older part of a seed. No reading can change those ticks, so they come as events, and the worker only counts."""

from hashlib import blake2b
from typing import NamedTuple

from lagrules.models.groups import Group


class Settled(NamedTuple):
    """The payload of a batch whose rows are ticks."""

    meaning: str
    part: bytes
    """The events, as `mining.backlog` packs them."""


def meaning_of_events(group: Group) -> str:
    """A digest of the settings that turn readings into events."""
    return blake2b(
        repr((group.grid, group.model_dump(include={"states", "names"}))).encode(), digest_size=8
    ).hexdigest()
