"""The contract that every method keeps, which is all that files, agents and the Python API know of mining."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from lagrules.models.arrivals import ArrivalRule, Arrivals
from lagrules.models.events import Events
from lagrules.models.rules import Rules
from lagrules.models.survey import Doubt


@dataclass(frozen=True)
class Mined:
    rules: Iterable[Rules | Arrivals]
    """At least one block, perhaps empty, best rules first. With `all` they are found as they are read, once."""
    arrivals: Sequence[ArrivalRule] = ()
    """A selection's arrival rules, best first."""
    states: Rules | None = None
    """A selection's state rules."""
    misses: Arrivals | None = None
    """Where a selection has no rule between sensors, what came nearest."""
    doubts: Sequence[Doubt] = ()
    """A summary has none. The survey adds them when it ranks the rules."""


class Summary(Protocol):
    """What a method keeps of a stream. Its rules depend on the events alone: not on blocks, queries or restarts."""

    @property
    def events_held(self) -> int:
        """How many events each query has to count."""

    def update(self, events: Events, final_before: int | None = None) -> None:
        """Take events later than all before. Only ticks from `final_before` on may be corrected; without it, none."""

    def correct(self, events: Events) -> None:
        """Take events in place of what their ticks held, if anything. An event with no item removes its tick."""

    def snapshot(self) -> Callable[[], Mined]:
        """A query of the summary as it is now. Taking it is cheap, and it may run in a thread while updates go on."""

    def dump(self) -> dict[str, bytes]:
        """The state as named parts. It is called at every commit: a part that did not change is the same object."""

    def load(self, parts: Mapping[str, bytes]) -> None:
        """Fill a new summary from a dump, perhaps one made with other thresholds or sensors.

        Raises `ConfigError` where the settings make the stored state meaningless.
        """
