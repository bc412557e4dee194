"""The yes-or-no terms that a forecast adds up, and the ticks at which they hold.

For each successor they are: a term for each stratum; the sensor's recent history; and two for each published rule, that
its precursor has just occurred and that it occurred exactly the rule's lag before the tick forecast for. A term is a
signal looked up some ticks back. None looks further than `time_bound + max_lag - 1`, so a live forecast sees what a
backtest sees.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import Bitmap
from lagrules.mining.occurrences import path_starts
from lagrules.mining.selection.history import carry_ticks, has_memory, looks_back, own_signals
from lagrules.mining.selection.items import ItemTable
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.mining.selection.stepwise import Choice
from lagrules.mining.selection.window import Window, delay, paths_of
from lagrules.mining.timeline import Timeline
from lagrules.models.events import MISSING, Events
from lagrules.models.rules import Item

_NOTHING = Item("", "")
_OWN_SIGNALS = 4


class Signals(NamedTuple):
    bitmaps: Bitmap
    positions: NDArray[np.int64]
    """The bit of each tick that was asked for."""


class Terms:
    """Term j of a successor holds, for a horizon, where signal `rows[s, h, j]` held `backs[s, h, j]` ticks before.

    The first `strata` terms are the strata and the first `own` need no rule. Then each rule has its two. Signal 0 never
    holds, and fills the places that a successor does not use.
    """

    def __init__(self, window: Window, outcomes: Sequence[Outcomes], rules: Sequence[Sequence[Choice]]) -> None:
        self._settings = settings = window.settings
        self._sensors = window.events.sensors
        precursors = list(dict.fromkeys(rule.precursor for each in rules for rule in each))
        strata = [[Item(outcome.successor.sensor, state) for state in outcome.states] for outcome in outcomes]
        items = [_NOTHING, *(outcome.successor for outcome in outcomes), *(item for each in strata for item in each)]
        items += [item for precursor in precursors for itemset in precursor for item in itemset]
        row_of = {item: row for row, item in enumerate(dict.fromkeys(items))}
        self._table = ItemTable(list(row_of), self._sensors, settings)
        self._paths = paths_of(precursors, row_of)
        self.strata = max(map(len, strata))
        self._successors = np.array([row_of[outcome.successor] for outcome in outcomes])
        self._strata = np.array(
            [[row_of[item] for item in each] + [0] * (self.strata + 1 - len(each)) for each in strata]
        )
        self._usual = self._strata[np.arange(len(outcomes)), [outcome.usual for outcome in outcomes]]

        # Where no sensor's history matters, its weights would only add noise.
        looks = looks_back(settings) if any(map(has_memory, outcomes)) else []
        history = [(signal, back) for signals, back in looks for signal in signals]
        self.own = self.strata + len(history)
        shape = (len(outcomes), settings.max_lag, self.own + 2 * max(map(len, rules)))
        self.rows, self.backs = np.zeros((2, *shape), np.int32)
        self.rows[:, :, : self.strata] = self._strata[:, None, :-1]
        for term, (signal, back) in enumerate(history, self.strata):
            self.rows[:, :, term] = len(row_of) + signal * len(outcomes) + np.arange(len(outcomes))[:, None]
            self.backs[:, :, term] = back
        first = len(row_of) + _OWN_SIGNALS * len(outcomes)
        signal_of = {precursor: row for row, precursor in enumerate(precursors, first)}
        horizons = np.arange(1, settings.max_lag + 1)
        for rows, backs, each in zip(self.rows, self.backs, rules, strict=True):
            for term, rule in zip(range(self.own, shape[2], 2), each, strict=False):
                wait = delay(rule.precursor, settings.time_bound)
                earlier = rule.lag - wait - 1
                rows[:, term], backs[:, term] = signal_of[rule.precursor], wait
                rows[:earlier, term + 1] = signal_of[rule.precursor]
                backs[:earlier, term + 1] = rule.lag - horizons[:earlier]

    def signals(self, events: Events, ticks: NDArray[np.int64]) -> Signals:
        """The signals of `events`, on a timeline that includes `ticks`."""
        settings = self._settings
        events = _carried(events.recoded(self._sensors, events.states), ticks, carry_ticks(settings))
        reach = settings.max_lag + settings.time_bound
        timeline = Timeline.of(Events((), (), events.ticks, events.codes[:, :0]), reach, offset=reach)
        items = timeline.pack(self._table.at(events))
        known = np.bitwise_or.reduce(items[self._strata], axis=1)
        own = own_signals(items[self._successors], known & ~items[self._usual])
        bitmaps = np.vstack([items, *own, path_starts(items, self._paths, settings.time_bound)])
        return Signals(bitmaps, timeline.positions[np.searchsorted(events.ticks, ticks)])


def _carried(events: Events, ticks: NDArray[np.int64], carry: int) -> Events:
    """`events` with a row for each of `ticks`, in which a reading stands in for up to `carry` missing ones after it."""
    backs = np.arange(carry + 1)
    every = np.unique(np.concatenate([(events.ticks + backs[:, None]).ravel(), ticks]))
    codes = np.full((len(every), len(events.sensors)), MISSING, np.int16)
    for back in backs[::-1]:
        rows = np.searchsorted(every, events.ticks + back)
        codes[rows] = np.where(events.codes == MISSING, codes[rows], events.codes)
    return Events(events.sensors, events.states, every, codes)
