"""The records of given rules, with the figures that they have in some events."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.arrivals import counting
from lagrules.mining.arrivals.figures import figures_of
from lagrules.mining.arrivals.records import Record, arrival_of, is_arrival
from lagrules.mining.recount.names import items_of
from lagrules.mining.rules.frames import rule_frame
from lagrules.mining.rules.occasions import outcomes, parts_of
from lagrules.mining.selection.counting import Counter
from lagrules.mining.selection.precursors import delay
from lagrules.mining.selection.select import figures_of_states
from lagrules.mining.selection.stepwise import Choice
from lagrules.mining.selection.window import Strata, Window
from lagrules.models.arrivals import Arrivals
from lagrules.models.events import Events
from lagrules.models.rules import CLOCK, Rules
from lagrules.models.settings import Settings


def recount(rules: Sequence[Record], events: Events, settings: Settings) -> pl.DataFrame:
    """A row for each rule, in their order. It keeps its `score`, and has no `p_value`: both come from a search."""
    named = (item["sensor"] for rule in rules for item in items_of(rule) if item["sensor"] not in CLOCK)
    events = events.latest(settings.window_ticks)
    events = events.recoded(tuple(dict.fromkeys([*events.sensors, *named])), events.states)
    # A frame of both kinds is sorted by score, so each rule's place stands in for that.
    order, kinds = -np.arange(len(rules), dtype=np.float64), np.array(list(map(is_arrival, rules)), np.bool_)
    states = _of_states([rule for rule in rules if not is_arrival(rule)], order[~kinds], events, settings)
    arrivals = _of_arrivals(list(filter(is_arrival, rules)), order[kinds], events, settings)
    frame = rule_frame(replace(arrivals, states=states) if arrivals else states, settings.grid)
    return frame.with_columns(score=pl.Series([rule.get("score") for rule in rules], dtype=pl.Float64))


def with_lags(rule: Record, events: Events, settings: Settings) -> Record:
    """The rule with the lags that it does not give: those of its delays in these events."""
    if "lag" in rule:
        return rule
    delays = delays_of({**rule, "lag": 1}, events, settings)[None]
    first, last = rule.get("lag_min", 1), rule.get("lag_max", settings.max_lag)
    delays[:, : first - 1] = delays[:, last:] = 0
    lag, lag_min, lag_max = counting.lags_of(delays)[0].tolist() if delays.any() else (first, first, last)
    return {"lag_min": lag_min, "lag_max": lag_max, **rule, "lag": lag}


def delays_of(rule: Record, events: Events, settings: Settings) -> NDArray[np.int64]:
    """How often the successor came 1 tick after the precursor, 2 ticks, and so on: for an arrival rule, first came."""
    longest = max(settings.max_lag, rule.get("lag_max") or rule["lag"])
    events, settings = events.latest(settings.window_ticks), settings.model_copy(update={"max_lag": longest})
    if is_arrival(rule):
        return np.array(counting.Counter([arrival_of(rule)[:2]], events, settings).delays[0])
    precursor, successor, _ = parts_of(rule)
    found = (outcomes(precursor, successor, lag, events, settings) for lag in range(1, longest + 1))
    return np.array([(each["outcome"] == "held").sum() for each in found], np.int64)


def _of_arrivals(records: Sequence[Record], score: NDArray[np.float64], events: Events, settings: Settings) -> Arrivals:
    rules = list(map(arrival_of, records))
    figures = figures_of(counting.count(rules, events, settings).counts) if rules else {}
    return Arrivals(rules, {**figures, "p_value": np.full(len(rules), np.nan), "score": score}, settings.states)


def _of_states(records: Sequence[Record], score: NDArray[np.float64], events: Events, settings: Settings) -> Rules:
    """Rules that a selection could give get its figures. Longer successors have no baseline, and only their counts."""
    parts = list(map(parts_of, records))
    episodes = [side for precursor, successor, _ in parts for side in (precursor, successor)]
    sides, lags = np.arange(len(episodes)), np.array([lag for _, _, lag in parts], np.int64)
    simple = [
        Choice(precursor, successor[0][0], lag, 0)
        for precursor, successor, lag in parts
        if len(successor) == len(successor[0]) == 1 and lag > delay(precursor, settings.time_bound)
    ]
    extras = {"p_value": np.full(len(parts), np.nan), "score": score}
    if parts and len(simple) == len(parts) and len(events):
        window = Window(events, settings.model_copy(update={"max_lag": max(settings.max_lag, int(lags.max()))}))
        strata = Strata(window, list(dict.fromkeys(choice.successor for choice in simple)))
        counts = Counter(simple, strata, window).counts(window)
        support, occurrences, extras = counts.support, counts.precursor_support, figures_of_states(counts) | extras
    else:
        found = [outcomes(*each, events, settings)["outcome"] for each in parts]
        support = np.array([(each == "held").sum() for each in found], np.int64)
        occurrences = np.array(list(map(len, found)), np.int64)
    return Rules(episodes, sides[::2], sides[1::2], lags, support, occurrences, extras, settings.states)
