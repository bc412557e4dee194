"""Items, episodes and rules."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.models.states import Classes

TIME, DAY = CLOCK = "@time", "@day"
"""The sensors of the clock's items."""


class Item(NamedTuple):
    """A sensor in a state."""

    sensor: str
    state: str


Episode = tuple[tuple[Item, ...], ...]
"""Itemsets in order of time."""


@lru_cache(maxsize=4096)
def episode_id(episode: Episode) -> str:
    """A digest of the items alone, so that it survives a change in the order of a group's sensors."""
    return blake2b(json.dumps([sorted(itemset) for itemset in episode]).encode(), digest_size=8).hexdigest()


def rule_id(precursor: Episode, successor: Episode, lag: int) -> str:
    return f"{episode_id(precursor)}-{episode_id(successor)}-{lag}"


@dataclass(frozen=True)
class Rules:
    """Rules in columns. `precursor` and `successor` index `episodes`; `extras` are further published fields."""

    episodes: Sequence[Episode]
    precursor: NDArray[np.integer[Any]]
    successor: NDArray[np.integer[Any]]
    lag: NDArray[np.integer[Any]]
    support: NDArray[np.integer[Any]]
    precursor_support: NDArray[np.integer[Any]]
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    classes: Mapping[str, Classes] = field(default_factory=dict)
    """The cuts that give the states their meaning."""

    def __len__(self) -> int:
        return len(self.lag)

    def head(self, size: int) -> Self:
        return self.at(slice(size))

    def at(self, places: slice | NDArray[np.intp]) -> Self:
        names = "precursor", "successor", "lag", "support", "precursor_support"
        extras = {name: column[places] for name, column in self.extras.items()}
        return replace(self, extras=extras, **{name: getattr(self, name)[places] for name in names})

    def are_those_of(self, other: Self) -> bool:
        """Whether these rules are known to be the other's in the same order, whatever their counts."""
        pairs = (self.precursor, other.precursor), (self.successor, other.successor), (self.lag, other.lag)
        return self.episodes is other.episodes and all(np.array_equal(*pair) for pair in pairs)
