"""The window's settled part, and all that depends on it alone: the choice of rules, and the forecaster's weights."""

from collections.abc import Sequence

import numpy as np

from lagrules.mining.selection.candidates import Search
from lagrules.mining.selection.counting import can_succeed
from lagrules.mining.selection.forecaster import RuleForecaster
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.mining.selection.scope import Scope, check_work
from lagrules.mining.selection.significance import least_evidence
from lagrules.mining.selection.stepwise import Choice, choose
from lagrules.mining.selection.window import Window
from lagrules.mining.threads import spread
from lagrules.models.events import Events
from lagrules.models.rules import Item
from lagrules.models.settings import Settings

_LEAST_PANES = 48


def whole_panes(events: Events) -> Events:
    """The settled part. Panes start at the epoch, and one holds about a 50th to a 100th of the events."""
    pane = 1 << max((len(events) // _LEAST_PANES).bit_length() - 1, 0)
    first, end = -(-int(events.ticks[0]) // pane) * pane, (int(events.ticks[-1]) + 1) // pane * pane
    return events.between(first, end - 1)


class Settled:
    """Threads may share one: what it remembers is replaced whole, and is checked before it is used."""

    def __init__(self, events: Events, successors: Sequence[Item], settings: Settings) -> None:
        self._window = Window(events, settings)
        self._successors = successors
        self._outcomes = [Outcomes(self._window, successor) for successor in successors]
        self._forecaster: RuleForecaster | None = None
        self.chosen = self._choose()
        self.ids = {choice: choice.id for choices in self.chosen.values() for choice in choices}

    def is_of(self, events: Events, successors: Sequence[Item]) -> bool:
        own = self._window.events
        return (
            (successors, events.sensors, events.states) == (self._successors, own.sensors, own.states)
            and np.array_equal(events.ticks, own.ticks)
            and np.array_equal(events.codes, own.codes)
        )

    def forecaster(self, published: Sequence[Choice]) -> RuleForecaster:
        forecaster = self._forecaster
        if forecaster is None or forecaster.choices != published:
            self._forecaster = forecaster = RuleForecaster(self._window, self._outcomes, published, forecaster)
        return forecaster

    def _choose(self) -> dict[Item, list[Choice]]:
        window = self._window
        possible = can_succeed(window, self._successors)
        if not possible.any():
            return {}
        scope = Scope(window)
        searches = [Search(self._outcomes[place], scope) for place in np.flatnonzero(possible).tolist()]
        trials = [search.trials for search in searches]
        check_work(window, sum(trials))
        found = list(spread(Search.candidates, searches, window.threads))
        levels = least_evidence([each.evidence for each in found], trials)
        chosen = spread(lambda s: choose(searches[s].outcomes, found[s], levels[s]), range(len(found)), window.threads)
        return {search.outcomes.successor: choices for search, choices in zip(searches, chosen, strict=True)}
