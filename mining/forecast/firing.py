"""The published rules as a forecast needs them: whose leaders they name, and which ticks they speak of once fired."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.changes import BECOMES, NO_ARRIVAL, STAYS, Changes
from lagrules.mining.forecast.levels import Indices
from lagrules.mining.summary import Mined
from lagrules.models.arrivals import Condition, Precursor
from lagrules.models.events import Events
from lagrules.models.rules import Item, rule_id
from lagrules.models.settings import Settings


class Rule(NamedTuple):
    """Of either kind. A state rule's range is its one lag."""

    id: str
    precursor: Precursor
    successor: Item
    lag_min: int
    lag_max: int
    is_arrival: bool


class Covers(NamedTuple):
    """`rule[i]` had fired by `event[i]`, and its range covers the tick that is `ahead[i] + 1` ticks after that."""

    rule: Indices
    ahead: Indices
    event: Indices


def rules_of(mined: Mined) -> list[Rule]:
    """Those of a selection, best first within each kind. A state rule with several items to come is left out."""
    rules = [Rule(rule.id, rule.precursor, rule.successor, rule.lag_min, rule.lag_max, True) for rule in mined.arrivals]
    if states := mined.states:
        for before, after, lag in zip(states.precursor, states.successor, states.lag.tolist(), strict=True):
            precursor, successor = states.episodes[before], states.episodes[after]
            if len(successor) == len(successor[0]) == 1:
                conditions = Precursor(tuple(tuple(Condition(*item) for item in itemset) for itemset in precursor))
                rules.append(Rule(rule_id(precursor, successor, lag), conditions, successor[0][0], lag, lag, False))
    return rules


class Firing:
    """The rules for one target state, ready to be looked up in any events of `sensors`."""

    def __init__(
        self, rules: Sequence[Rule], sensors: Sequence[str], settings: Settings, fitted: Sequence[str] | None = None
    ) -> None:
        """`fitted` are the ids of the rules that the model was fitted with, if not these."""
        self.rules, self._settings = rules, settings
        place_of = {id: place for place, id in enumerate([rule.id for rule in rules] if fitted is None else fitted)}
        self.places_in_fit = np.array([place_of.get(rule.id, -1) for rule in rules], np.intp)
        column_of = {sensor: column for column, sensor in enumerate(sensors)}
        self.columns = np.array([column_of[rule.successor.sensor] for rule in rules], np.intp)
        """Of each rule's successor."""
        self.starts = [[column_of[sensor] for sensor in rule.precursor.sensors] for rule in rules]
        """The columns of each rule's precursor."""
        named: dict[int, dict[int, None]] = defaultdict(dict)
        for column, starts in zip(self.columns.tolist(), self.starts, strict=True):
            named[column] |= dict.fromkeys(start for start in starts if start != column)
        self.leaders = {column: list(starts) for column, starts in named.items()}
        """For a sensor's column, those of the others that its rules start from, best first."""
        self._ranges = np.array([(rule.lag_min, rule.lag_max) for rule in rules], np.int64).reshape(-1, 2)
        row_of = {item: row for row, item in enumerate(dict.fromkeys(rule.successor for rule in rules))}
        needs = [
            (place, row_of.setdefault(Item(sensor, state), len(row_of)), BECOMES if becomes else STAYS)
            for place, rule in enumerate(rules)
            for sensor, state, becomes in rule.precursor.conditions
            if sensor in column_of
        ]
        self._items, self._needs = list(row_of), np.array(needs, np.intp).reshape(-1, 3).T

    def covers(self, events: Events, first_event: int = 0) -> Covers:
        """At the events from `first_event` on, in the order of the rules. Occurrences that overlap count once."""
        rule, start, end = self._occasions(events)
        ranges, horizons = self._ranges[rule], np.arange(self._settings.max_lag)
        # From its end on, an occasion speaks of the ticks of its range that are still to come.
        first, stop = (
            np.searchsorted(events.ticks, end).clip(first_event),
            np.searchsorted(events.ticks, start + ranges[:, 1]),
        )
        occasion, waited = np.nonzero(first[:, None] + horizons < stop[:, None])
        event = first[occasion] + waited
        elapsed = events.ticks[event] - start[occasion]
        soonest, latest = (ranges[occasion, 0] - elapsed).clip(1), ranges[occasion, 1] - elapsed
        widths = latest - soonest + 1
        ahead = np.repeat(latest - widths.cumsum(), widths) + np.arange(widths.sum())
        shape = (max(len(self.rules), 1), len(horizons), max(len(events), 1))
        cells = np.sort(np.ravel_multi_index((rule[occasion].repeat(widths), ahead, event.repeat(widths)), shape))
        return Covers(*np.unravel_index(cells[np.diff(cells, prepend=-1) > 0], shape))

    def _occasions(self, events: Events) -> tuple[Indices, NDArray[np.int64], NDArray[np.int64]]:
        """The rule of each, and the ticks at which its precursor starts and ends."""
        changes = Changes(events, self._items, self._settings)
        # In the few ticks of a live forecast, most rules have a condition that never held.
        rule_of_need, row, code = self._needs
        possible = np.ones(len(self.rules), np.bool_)
        possible[rule_of_need[changes.waits.min(axis=1, initial=0)[row] > code]] = False
        places = np.flatnonzero(possible)
        rules = [self.rules[place] for place in places.tolist()]
        found = {precursor: changes.occurrences(precursor) for precursor in {rule.precursor for rule in rules}}
        starts, ends = (
            np.concatenate([places[:0], *(found[rule.precursor][part] for rule in rules)]) for part in (0, 1)
        )
        owner = np.arange(len(rules)).repeat(np.array([len(found[rule.precursor][0]) for rule in rules], np.intp))
        successors = np.array([changes.row_of[rule.successor] for rule in rules], np.intp)
        of_states = np.array([not rule.is_arrival for rule in rules], np.bool_)
        counts = of_states[owner] | (changes.waits[successors[owner], ends] >= NO_ARRIVAL)
        return places[owner[counts]], events.ticks[starts[counts]], events.ticks[ends[counts]]
