"""From a window of events to the rules worth reading, and their forecaster. docs/selection.md gives the method.

Rules are chosen on the window's settled part, which moves only now and then, and counted on the whole window. So the
set seldom changes from one tick to the next, although it is a pure function of the window.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lagrules.mining.selection.candidates import Search
from lagrules.mining.selection.counting import LEAST_OCCASIONS, Counts, can_succeed, count_rules
from lagrules.mining.selection.forecaster import RuleForecaster
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.mining.selection.ranking import scores_of
from lagrules.mining.selection.scope import Scope, check_names, check_work, successors
from lagrules.mining.selection.significance import least_evidence
from lagrules.mining.selection.stepwise import Choice, choose
from lagrules.mining.selection.threads import in_threads
from lagrules.mining.selection.window import Window
from lagrules.mining.summary import Mined
from lagrules.models.events import Events
from lagrules.models.rules import Item, Rules
from lagrules.models.settings import Settings
from lagrules.models.thresholds import least_count

_DEFAULT_TOP, _DEFAULT_TOP_A_SENSOR = 300, 2
_LEAST_PANES = 48


@dataclass(frozen=True)
class Selection:
    choices: list[Choice]
    """Best first."""
    rules: Rules
    forecaster: RuleForecaster | None


def select(events: Events, settings: Settings) -> Mined:
    """The rules worth reading in a window."""
    selection = selection_of(events, settings)
    return Mined([selection.rules], selection.forecaster)


def selection_of(events: Events, settings: Settings) -> Selection:
    check_names(settings, events.sensors)
    if not len(events):
        return Selection([], _rules([], [], []), None)
    window = Window(events, settings)
    outcomes = [Outcomes(window, successor) for successor in successors(window)]
    if not outcomes:
        return Selection([], _rules([], [], []), None)
    chosen = _choose(Window(settled(events), settings), [each.successor for each in outcomes])
    kept = {
        choice: counts
        for each in outcomes
        if (choices := chosen.get(each.successor))
        for choice, counts in zip(choices, count_rules(each, choices), strict=True)
        if counts.support >= max(window.least_support, least_count(settings.confidence_floor, counts.precursor_support))
        and counts.occasions >= LEAST_OCCASIONS
    }
    scores = scores_of(list(kept), window)
    most = settings.top or max(_DEFAULT_TOP, _DEFAULT_TOP_A_SENSOR * len(events.sensors))
    ranked = sorted(kept, key=lambda choice: (-scores[choice], choice.id))[:most]
    rules = _rules(ranked, [kept[choice] for choice in ranked], [scores[choice] for choice in ranked])
    return Selection(ranked, rules, RuleForecaster(window, outcomes, ranked))


def settled(events: Events) -> Events:
    """The events in whole panes. Panes start at the epoch, and one holds about a 50th to a 100th of the events."""
    pane = 1 << max((len(events) // _LEAST_PANES).bit_length() - 1, 0)
    first, end = -(-int(events.ticks[0]) // pane) * pane, (int(events.ticks[-1]) + 1) // pane * pane
    return events.between(first, end - 1)


def _choose(window: Window, wanted: Sequence[Item]) -> dict[Item, list[Choice]]:
    wanted = [item for item, possible in zip(wanted, can_succeed(window, wanted), strict=True) if possible]
    if not wanted:
        return {}
    scope, ticks = Scope(window), len(window.events)
    searches = [Search(Outcomes(window, successor), scope) for successor in wanted]
    trials = [search.trials for search in searches]
    check_work(window, sum(trials))
    found = in_threads(Search.candidates, searches, ticks)
    levels = least_evidence([each.evidence for each in found], trials)
    chosen = in_threads(lambda s: choose(searches[s].outcomes, found[s], levels[s]), range(len(wanted)), ticks)
    return dict(zip(wanted, chosen, strict=True))


def _rules(choices: Sequence[Choice], counts: Sequence[Counts], scores: Sequence[float]) -> Rules:
    episodes = [episode for choice in choices for episode in (choice.precursor, ((choice.successor,),))]
    support, occurrences, unobserved, baseline, occasions = np.array(counts, np.float64).reshape(-1, 5).T
    extras = {
        "baseline": baseline.round(3),
        "lift": (support / (occurrences - unobserved) / np.maximum(baseline, 1e-9)).round(2),
        "occasions": occasions.astype(np.int64),
        "unobserved": unobserved.astype(np.int64),
        "score": np.array(scores, np.float64),
    }
    places, lag = np.arange(0, len(episodes), 2), np.array([choice.lag for choice in choices], np.int64)
    return Rules(episodes, places, places + 1, lag, support.astype(np.int64), occurrences.astype(np.int64), extras)
