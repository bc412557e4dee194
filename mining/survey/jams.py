"""Which state is a queue, and which readings are in it."""

import re
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.changes import members
from lagrules.mining.episodes.items import ranges
from lagrules.models.arrivals import END
from lagrules.models.events import MISSING, Events
from lagrules.models.measures import is_occupancy, is_speed, never_negative
from lagrules.models.settings import Settings

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]
Speeds = NDArray[np.float32]

UNNAMED = "value"
_NAME_OF_A_QUEUE = re.compile("congested|congestion|jam(med)?|queued?", re.IGNORECASE)
_LOWEST, _HIGHEST = 0, -1


class Jam(NamedTuple):
    state: str
    """A state or a range."""
    measure: int | None = None
    """The place of the measure that shows it, if that is known."""
    falls: bool = True
    """Whether that measure falls in a queue, as speed does, or rises."""

    @classmethod
    def of(cls, events: Events, settings: Settings) -> Self | None:
        """The first of the `targets`, unless they include what the names of states and measures suggest."""
        targets = [target for target in settings.targets if not target.startswith(END)]
        suggested = cls._suggested(events, settings)
        if not targets or (suggested and suggested.state in targets):
            return suggested
        if len(settings.measures) != 1:
            return cls(targets[0])
        return cls(targets[0], 0, falls=members(targets[0], settings.states_of(""), ranges(settings))[_LOWEST])

    def holds(self, events: Events, settings: Settings) -> Flags:
        """By event and sensor."""
        # The code of a missing reading, -1, reaches the last entry.
        return np.asarray(np.array([*members(self.state, events.states, ranges(settings)), False])[events.codes])

    def speeds(self, events: Events, settings: Settings) -> Speeds | None:
        """By event and sensor, if its measure is a speed, or has no name and is as low in a queue as speed is."""
        if events.values is None or self.measure is None or not self.falls:
            return None
        name = settings.measures[self.measure]
        has_speeds = is_speed(name) or (name == UNNAMED and settings.states[name].cuts[0] > 0)
        return events.values[:, :, self.measure] if has_speeds else None

    @classmethod
    def _suggested(cls, events: Events, settings: Settings) -> Self | None:
        ends = [
            cls(state, place, falls=end == _LOWEST)
            for place in range(len(settings.measures))
            for end in (_LOWEST, _HIGHEST)
            if (state := _end_of(place, end, settings))
        ]
        states = settings.states_of("") or sorted(_states_seen(events))
        if named := next(filter(_NAME_OF_A_QUEUE.fullmatch, states), None):
            return next((jam for jam in ends if jam.state == named), cls(named))
        for is_of_kind, falls in (is_speed, True), (is_occupancy, False):
            for jam in ends:
                if jam.falls == falls and is_of_kind(settings.measures[jam.measure or 0]):
                    return jam
        # Flow alone cannot tell a queue from an empty road. Of anything else, the rarer extreme is the remarkable one.
        if len(settings.measures) != 1 or never_negative(settings.measures[0]):
            return None
        return min(ends, key=lambda jam: np.count_nonzero(jam.holds(events, settings)), default=None)


def _end_of(place: int, end: int, settings: Settings) -> str | None:
    """The name of the state or range in which one measure is in its lowest or its highest class."""
    scale = settings.scale_of("")
    inside = {state for labels, state in settings.combinations(scale).items() if labels[place] == scale[place][end]}
    if len(inside) == 1:
        return inside.pop()
    return next((name for name, plain in ranges(settings).items() if plain == inside), None)


def _states_seen(events: Events) -> list[str]:
    counts = np.bincount(events.codes.ravel() - MISSING, minlength=len(events.states) + 1)[1:]
    return [state for state, count in zip(events.states, counts.tolist(), strict=True) if count]
