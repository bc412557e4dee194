"""Arrival rules: when one sensor changes, another follows within a range of lags."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from numpy.typing import NDArray

from lagrules.models.rules import CLOCK, Item, Rules
from lagrules.models.states import Classes

END = "!="
"""Before a state's name, it stands for every other state. So to become `!=congested` is to stop being congested."""


class Condition(NamedTuple):
    """An item of a precursor: a sensor or the clock is in a state, or `becomes` it."""

    sensor: str
    state: str
    becomes: bool = False


def change_to(item: Item) -> Condition:
    return Condition(item.sensor, item.state, becomes=True)


class Precursor(NamedTuple):
    """Itemsets at rising ticks, or with `any_order` at any ticks, that together span at most `time_bound`."""

    itemsets: tuple[tuple[Condition, ...], ...]
    any_order: bool = False

    @property
    def conditions(self) -> list[Condition]:
        return [condition for itemset in self.itemsets for condition in itemset]

    @property
    def sensors(self) -> tuple[str, ...]:
        """Without the clock."""
        return _sensors_of(self)


@lru_cache(maxsize=16384)
def _sensors_of(precursor: Precursor) -> tuple[str, ...]:
    names = (condition.sensor for condition in precursor.conditions)
    return tuple(dict.fromkeys(name for name in names if name not in CLOCK))


class ArrivalRule(NamedTuple):
    """The successor's sensor becomes its state from `lag_min` to `lag_max` ticks after the precursor starts."""

    precursor: Precursor
    successor: Item
    lag: int
    lag_min: int
    lag_max: int

    @property
    def id(self) -> str:
        return arrival_id(self.precursor, self.successor)

    @property
    def leaders(self) -> tuple[str, ...]:
        """None, for a rule of the clock alone."""
        return self.precursor.sensors


@lru_cache(maxsize=16384)
def arrival_id(precursor: Precursor, successor: Item) -> str:
    """It depends on the two sides alone, so a range that shifts is an update."""
    itemsets = [sorted(itemset) for itemset in precursor.itemsets]
    sides = [sorted(itemsets) if precursor.any_order else itemsets, precursor.any_order], [*successor, True]
    return "-".join(blake2b(json.dumps(side).encode(), digest_size=8).hexdigest() for side in sides)


@dataclass(frozen=True)
class Arrivals:
    """A selection's arrival rules, best first, with a column of `figures` for each of their published numbers."""

    rules: Sequence[ArrivalRule]
    figures: Mapping[str, NDArray[Any]]
    classes: Mapping[str, Classes]
    """The cuts that give the states their meaning."""
    states: Rules | None = None
    """The state rules of the successors that do not persist."""

    def __len__(self) -> int:
        return len(self.rules) + len(self.states or ())
