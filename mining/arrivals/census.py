"""How often each sensor was in each state, and how often it stayed there."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import kernel
from lagrules.models.events import MISSING, Events

# Cohen's kappa between one reading and the next. For a rare state, this is spells of a tick and a third on average.
_LEAST_PERSISTENCE = 0.25


@dataclass(frozen=True)
class Census:
    """For each sensor and each plain state that it had: its readings, and those of them that the next one repeats."""

    counts: dict[str, dict[str, tuple[int, int]]]

    @classmethod
    def of(cls, events: Events, rows: slice = slice(None)) -> Self:
        table = np.zeros((len(events.sensors), len(events.states), 2), np.int64)
        _count(np.array(events.codes.T, np.int16, order="C"), *rows.indices(len(events))[:2], table)
        counts: dict[str, dict[str, tuple[int, int]]] = {sensor: {} for sensor in events.sensors}
        seen = table[:, :, 0] > 0
        for (column, code), (readings, stays) in zip(np.argwhere(seen).tolist(), table[seen].tolist(), strict=True):
            counts[events.sensors[column]][events.states[code]] = readings, stays
        return cls(counts)

    def __add__(self, other: Self) -> Self:
        counts = {sensor: dict(own) for sensor, own in self.counts.items()}
        for sensor, own in other.counts.items():
            for state, (readings, stays) in own.items():
                before = counts.setdefault(sensor, {}).get(state, (0, 0))
                counts[sensor][state] = before[0] + readings, before[1] + stays
        return type(self)(counts)

    def readings(self, sensor: str) -> dict[str, int]:
        """By state, in the order of their names."""
        return {state: readings for state, (readings, _) in sorted(self.counts.get(sensor, {}).items())}

    def persists(self, sensor: str, states: list[str]) -> bool:
        """Whether a reading in one of `states` makes the same state clearly likelier at the sensor's next reading."""
        own = self.counts.get(sensor, {})
        total = sum(readings for readings, _ in own.values())
        counts = [own[state] for state in states if state in own]
        by_chance = sum(readings**2 / total for readings, _ in counts)
        beyond_chance = sum(stays for _, stays in counts) - by_chance
        return beyond_chance >= _LEAST_PERSISTENCE * (sum(readings for readings, _ in counts) - by_chance)


@kernel
def _count(codes: NDArray[np.int16], first: int, stop: int, table: NDArray[np.int64]) -> None:
    for sensor in range(len(codes)):
        following = MISSING
        for event in range(codes.shape[1] - 1, first - 1, -1):
            code = codes[sensor, event]
            if code != MISSING:
                if event < stop:
                    table[sensor, code, 0] += 1
                    table[sensor, code, 1] += code == following
                following = code
