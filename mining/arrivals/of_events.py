"""The selection where the events are at hand: chosen on a window's settled part, and counted exactly on all of it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from lagrules.mining.arrivals.census import Census
from lagrules.mining.arrivals.changes import Changes
from lagrules.mining.arrivals.choosing import Choice, Chosen, choose
from lagrules.mining.arrivals.counting import fit_and_count
from lagrules.mining.arrivals.figures import figures_of, mined_of, with_figures
from lagrules.mining.arrivals.growth import grow
from lagrules.mining.arrivals.scope import Kinds, Scope, kinds_of
from lagrules.mining.arrivals.tallies import tally
from lagrules.mining.rules.restrictions import check_names
from lagrules.mining.rules.settled import fingerprint, settled_part
from lagrules.mining.summary import Mined
from lagrules.models.arrivals import Arrivals
from lagrules.models.events import Events
from lagrules.models.rules import Item, Rules
from lagrules.models.settings import Settings


class _Settled(NamedTuple):
    kinds: Kinds
    chosen: Chosen


class ArrivalSelector:
    """Selects from one window after another, perhaps in several threads. It remembers the last one's choices."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._last: tuple[bytes, _Settled] | None = None

    def select(self, events: Events, state_rules: Callable[[list[Item]], Rules]) -> Mined:
        """`state_rules` is asked for those of the successors that do not persist, if there are any."""
        known, part = self._last, settled_part(events, self._settings.window_ticks)
        mark = fingerprint(part)
        last = known[1] if known and known[0] == mark else self._settle(part)
        self._last = mark, last
        states = state_rules(last.kinds.states) if last.kinds.states else None
        if states is not None and not last.kinds.arrivals:
            return Mined([states], states=states)
        misses = self._counted(last.chosen.misses, events) if last.chosen.misses else None
        return mined_of(self._counted(last.chosen.rules, events), misses, states, len(events.sensors), self._settings)

    def _settle(self, events: Events) -> _Settled:
        check_names(self._settings, events.sensors)
        census = Census.of(events)
        kinds = kinds_of(census, self._settings)
        if not kinds.arrivals:
            return _Settled(kinds, Chosen([], []))
        scope = Scope(census, kinds.arrivals, self._settings)
        changes = Changes(events, [*scope.changes, *kinds.arrivals], self._settings)
        return _Settled(kinds, choose(scope, partial(tally, changes), partial(grow, changes)))

    def _counted(self, choices: Sequence[Choice], events: Events) -> Arrivals:
        rules, counts = fit_and_count([choice.sides for choice in choices], events, self._settings)
        return with_figures(choices, rules, figures_of(counts), self._settings)
