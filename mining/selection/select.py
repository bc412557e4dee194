"""From a window of events to the rules worth reading, and their forecaster. docs/selection.md gives the method.

Rules are chosen on the window's settled part, which moves only now and then, and counted on the whole window. So the
set seldom changes from one tick to the next, and most refreshes only count, although the result is a pure function of
the window.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lagrules.mining.restrictions import check_names
from lagrules.mining.selection.counting import LEAST_OCCASIONS, Counts, count_rules
from lagrules.mining.selection.forecaster import RuleForecaster
from lagrules.mining.selection.outcomes import Outcomes
from lagrules.mining.selection.ranking import scores_of
from lagrules.mining.selection.scope import successors
from lagrules.mining.selection.settled import Settled, whole_panes
from lagrules.mining.selection.stepwise import Choice
from lagrules.mining.selection.window import Window
from lagrules.models.events import Events
from lagrules.models.rules import Rules
from lagrules.models.settings import Settings
from lagrules.models.thresholds import least_count

_DEFAULT_TOP, _DEFAULT_TOP_A_SENSOR = 300, 2


@dataclass(frozen=True)
class Selection:
    choices: list[Choice]
    """Best first."""
    rules: Rules
    fit: Callable[[], RuleForecaster | None]


class Selector:
    """Selects from one window after another, perhaps in several threads. It remembers the last settled part."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._settled: Settled | None = None

    def select(self, events: Events) -> Selection:
        settings = self._settings
        check_names(settings, events.sensors)
        if not len(events) or not (wanted := successors(window := Window(events, settings))):
            return Selection([], _rules([], [], []), lambda: None)
        settled, part = self._settled, whole_panes(events)
        if settled is None or not settled.is_of(part, wanted):
            self._settled = settled = Settled(part, wanted, settings)
        kept = {
            choice: counts
            for successor, choices in settled.chosen.items()
            if choices
            for choice, counts in zip(choices, count_rules(Outcomes(window, successor), choices), strict=True)
            if _holds_up(counts, window)
        }
        scores = scores_of(list(kept), window)
        most = settings.top or max(_DEFAULT_TOP, _DEFAULT_TOP_A_SENSOR * len(events.sensors))
        ranked = sorted(kept, key=lambda choice: (-scores[choice], settled.ids[choice]))[:most]
        rules = _rules(ranked, [kept[choice] for choice in ranked], [scores[choice] for choice in ranked])
        return Selection(ranked, rules, partial(settled.forecaster, ranked))


def selection_of(events: Events, settings: Settings) -> Selection:
    """The rules worth reading in a single window."""
    return Selector(settings).select(events)


def _holds_up(counts: Counts, window: Window) -> bool:
    floor = window.settings.confidence_floor
    confident = least_count(floor, counts.precursor_support) if floor else 0
    return counts.support >= max(window.least_support, confident) and counts.occasions >= LEAST_OCCASIONS


def _rules(choices: Sequence[Choice], counts: Sequence[Counts], scores: Sequence[float]) -> Rules:
    sides = [episode for choice in choices for episode in (choice.precursor, ((choice.successor,),))]
    place_of = {episode: place for place, episode in enumerate(dict.fromkeys(sides))}
    places = np.array([place_of[episode] for episode in sides], np.int64)
    support, occurrences, unobserved, baseline, occasions = np.array(counts, np.float64).reshape(-1, 5).T
    extras = {
        "baseline": baseline.round(3),
        "lift": (support / (occurrences - unobserved) / np.maximum(baseline, 1e-9)).round(2),
        "occasions": occasions.astype(np.int64),
        "unobserved": unobserved.astype(np.int64),
        "score": np.array(scores, np.float64),
    }
    lag = np.array([choice.lag for choice in choices], np.int64)
    counted = support.astype(np.int64), occurrences.astype(np.int64)
    return Rules(list(place_of), places[::2], places[1::2], lag, *counted, extras)
