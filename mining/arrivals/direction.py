"""Which of two sensors leads.

A queue that passes B and then A may slow A before it is at its worst at B. "A slows, and then B jams" is then true, and
names the wrong end of the road. So the direction is told from the same change at both sensors.
"""

from collections.abc import Callable, Collection
from itertools import compress

import numpy as np

from lagrules.mining.arrivals.scope import Pairs, Scope
from lagrules.mining.arrivals.significance import OF_A_RULE
from lagrules.mining.arrivals.tallies import Tallies
from lagrules.mining.episodes.items import ranges
from lagrules.models.rules import Item

Lead = tuple[Item, Item]
"""A change, and one at another sensor that it goes before."""

# How many times as often one sensor is first as the other. Below the least, they change together and neither leads.
_LEAST_LEAD, _CLEAR_LEAD = 1.25, 3
# In a cycle each goes before at least this share of the other's arrivals, and both do lead.
_IN_A_CYCLE = 2 / 3


def false_leads(leads: Collection[Lead], scope: Scope, tallies_of: Callable[[Pairs], Tallies]) -> set[Lead]:
    """Those whose leader loses the race to the successor's state.

    A leader next to a bottleneck may never get as bad as its follower. So one that enters a range around that state
    stays, if it wins the race to that range.
    """
    plain = ranges(scope.settings)
    to_state = {lead: _race(lead, lead[1].state) for lead in leads}
    to_range = {lead: _race(lead, lead[0].state) for lead in leads if lead[1].state in plain.get(lead[0].state, ())}
    races = dict.fromkeys([*to_state.values(), *to_range.values()])
    tried = [race for race in races if scope.tries(*race) and scope.tries(*race[::-1])]
    won, lost = _outcomes(tried, tallies_of) if tried else (set(), set())
    return {lead for lead, race in to_state.items() if race in lost and to_range.get(lead) not in won}


def _race(lead: Lead, state: str) -> Lead:
    change, successor = lead
    return Item(change.sensor, state), Item(successor.sensor, state)


def _outcomes(races: Collection[Lead], tallies_of: Callable[[Pairs], Tallies]) -> tuple[set[Lead], set[Lead]]:
    """The races that the first sensor clearly wins, and those that it often loses. Rare ones are neither."""
    items = list(dict.fromkeys(item for race in races for item in race))
    place_of = {item: place for place, item in enumerate(items)}
    first, second = np.array([[place_of[race[side]] for race in races] for side in (0, 1)])
    tallies = tallies_of(Pairs(items, items, np.append(first, second), np.append(second, first)))
    before, after = (tallies.delays[:, 1:].sum(axis=1) - tallies.repeats).reshape(2, -1)
    in_a_cycle = before > _IN_A_CYCLE * tallies.occurrences.sum(axis=1)[second]
    won = (before >= OF_A_RULE.support) & (before >= _CLEAR_LEAD * after)
    lost = (after >= OF_A_RULE.support) & (before < _LEAST_LEAD * after) & ~in_a_cycle
    return set(compress(races, won)), set(compress(races, lost))
