"""From a window of events to the state rules worth reading. docs/statistics.md gives the method."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.bits import count
from lagrules.mining.rules.confidence import beats_the_rate, interval, needed_counts, rounded
from lagrules.mining.rules.restrictions import check_names
from lagrules.mining.rules.settled import fingerprint, most_rules, settled_part
from lagrules.mining.selection.candidates import candidates_of
from lagrules.mining.selection.counting import LEAST_OCCASIONS, Counter, Counts, can_succeed
from lagrules.mining.selection.evidence import least_evidence
from lagrules.mining.selection.outcomes import Outcomes, history_signals
from lagrules.mining.selection.scope import Scope, check_work, successors
from lagrules.mining.selection.stepwise import Choice, choose
from lagrules.mining.selection.window import Strata, Window
from lagrules.models.events import Events
from lagrules.models.rules import CLOCK, Episode, Item, Rules
from lagrules.models.settings import Settings
from lagrules.models.states import Classes

# Beside arrival rules, each successor is decided by itself, as if it were one of this many.
_SUCCESSORS = 10
# A judgement, not a measurement: a rule about an ordinary state ranks with a quarter of its gain.
_ORDINARY_WORTH = 0.25
# Brings the gains of the clock's rules below 1, where the others begin. Gains above this tie.
_CLOCK_SCALE = 1000


class Selection(NamedTuple):
    choices: list[Choice]
    """Best first."""
    rules: Rules


class Selector:
    """Selects from one window after another, perhaps in several threads. It remembers what the last one needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._last: _Chosen | None = None

    def select(self, events: Events, only: Sequence[Item] = ()) -> Selection:
        """The rules of the successors that the settings ask for, or of `only` these."""
        settings = self._settings
        check_names(settings, events.sensors)
        if not len(events):
            return Selection([], _no_rules())
        window = Window(events, settings)
        if not (wanted := list(only) or successors(window)):
            return Selection([], _no_rules())
        chosen, settled = self._last, settled_part(events)
        if chosen is None or not chosen.is_of(settled, wanted):
            settled_window = Window(settled, settings)
            outcomes = Outcomes(settled_window, Strata(settled_window, wanted))
            self._last = chosen = _Chosen(outcomes, _choose(outcomes, each_alone=bool(only)), window)
        elif not chosen.suits(window):
            self._last = chosen = _Chosen(chosen.outcomes, chosen.choices, window)
        return chosen.selection(window)


class _Chosen:
    """The choices of a settled part, ranked and ready to be counted in the windows around it. It never changes."""

    def __init__(self, outcomes: Outcomes, choices: list[Choice], window: Window) -> None:
        self.outcomes, self.choices, self._fingerprint = outcomes, choices, fingerprint(outcomes.window.events)
        strata = outcomes.strata if outcomes.strata.suits(window) else Strata(window, outcomes.strata.successors)
        self._counter, self._ordinary = Counter(choices, strata, window), _ordinary_states(window)
        scores = [_score(choice, self._ordinary) for choice in choices]
        self._scores, self._p_values = np.array(scores), rounded([choice.p_value for choice in choices], 2)
        self._order = np.array(sorted(range(len(choices)), key=lambda r: (-scores[r], choices[r].id)), np.intp)
        sides = [side for choice in choices for side in (choice.precursor, ((choice.successor,),))]
        place_of = {episode: place for place, episode in enumerate(dict.fromkeys(sides))}
        keys = [(place_of[each.precursor], place_of[((each.successor,),)], each.lag) for each in choices]
        self._episodes, self._keys = list(place_of), np.array(keys, np.int64)

    def is_of(self, settled: Events, successors: Sequence[Item]) -> bool:
        return successors == self.outcomes.strata.successors and fingerprint(settled) == self._fingerprint

    def suits(self, window: Window) -> bool:
        return self._counter.strata.suits(window) and self._ordinary == _ordinary_states(window)

    def selection(self, window: Window) -> Selection:
        if not self.choices:
            return Selection([], _no_rules())
        counts = self._counter.counts(window)
        most = most_rules(len(window.events.sensors), window.settings)
        kept = self._order[_hold_up(counts, window)[self._order]][:most]
        counts = Counts._make(column[kept] for column in counts)
        rules = _rules(
            self._episodes, self._keys[kept], counts, self._scores[kept], self._p_values[kept], window.settings.states
        )
        return Selection([self.choices[r] for r in kept.tolist()], rules)


def _choose(outcomes: Outcomes, each_alone: bool) -> list[Choice]:
    """Search for each successor's candidates, see how much evidence is enough, and keep those that add something."""
    window, columns = outcomes.window, outcomes.strata.columns
    possible = np.flatnonzero(can_succeed(outcomes.own.holds, window.least_support)).tolist()
    if not possible:
        return []
    scope, history = Scope(window), history_signals(outcomes)
    rows = {column: scope.rows_before(column) for column in set(columns[possible].tolist())}
    trials = [len(rows[columns[s]]) * window.settings.max_lag for s in possible]
    check_work(window, sum(trials))
    found = window.each(lambda s: candidates_of(outcomes[s], rows[columns[s]], scope), possible)
    if not each_alone:
        levels = least_evidence([each.evidence for each in found], trials)
    else:
        alone = zip(found, trials, strict=True)
        levels = np.concatenate([least_evidence([each.evidence], [tried * _SUCCESSORS]) for each, tried in alone])
    found_for, level_for = dict(zip(possible, found, strict=True)), dict(zip(possible, levels, strict=True))
    chosen = window.each(lambda s: choose(outcomes, s, history[s], scope, found_for[s], level_for[s]), possible)
    adjusted = [
        choice._replace(p_value=min(choice.p_value * tried, 1))
        for choices, tried in zip(chosen, trials, strict=True)
        for choice in choices
    ]
    return _above_the_overall_rate(adjusted, outcomes) if adjusted else []


def _above_the_overall_rate(choices: list[Choice], outcomes: Outcomes) -> list[Choice]:
    counts = Counter(choices, outcomes.strata, outcomes.window).counts(outcomes.window)
    rates = count(outcomes.own.holds) / np.maximum(count(outcomes.known), 1)
    rate_of = dict(zip(outcomes.strata.successors, rates.tolist(), strict=True))
    beats = beats_the_rate(counts.support, counts.observed, [rate_of[choice.successor] for choice in choices])
    return list(compress(choices, beats))


def _hold_up(counts: Counts, window: Window) -> NDArray[np.bool_]:
    needed = needed_counts(counts.precursor_support, window.settings.confidence_floor).clip(window.least_support)
    return (counts.support >= needed) & (counts.occasions >= LEAST_OCCASIONS)


def _no_rules() -> Rules:
    return _rules([], np.zeros((0, 3), np.int64), Counts.zeros(0), np.zeros(0), np.zeros(0), {})


def _rules(
    episodes: list[Episode],
    keys: NDArray[np.int64],
    counts: Counts,
    scores: NDArray[np.float64],
    p_values: NDArray[np.float64],
    classes: Mapping[str, Classes],
) -> Rules:
    precursor, successor, lag = keys.T
    extras = {**figures_of_states(counts), "p_value": p_values, "score": scores}
    return Rules(episodes, precursor, successor, lag, counts.support, counts.precursor_support, extras, classes)


def figures_of_states(counts: Counts) -> dict[str, NDArray[Any]]:
    """The published numbers that follow from the counts."""
    # An unobserved outcome counts as a failure in the confidence, and so it does in the baseline.
    occurrences = np.maximum(counts.precursor_support, 1)
    confidence, baseline = counts.support / occurrences, counts.expected / occurrences
    return {
        "baseline": baseline.round(3),
        "lift": (confidence / np.maximum(baseline, 1e-9)).round(2),
        "occasions": counts.occasions,
        "unobserved": counts.precursor_support - counts.observed,
        **interval(confidence, counts.occasions / np.maximum(confidence, 1e-9)),
    }


def _ordinary_states(window: Window) -> set[str]:
    """Of a measure's classes, people watch the ends, and more so the end that is not the commonest state."""
    settings = window.settings
    if settings.targets or not settings.states:
        return set()
    extreme = {state for scale in settings.scales for state in settings.extreme_states(scale)}
    return (window.totals.keys() - extreme) | {max(window.totals, key=window.totals.__getitem__)}


def _score(choice: Choice, ordinary: set[str]) -> float:
    """The gain to three digits: 1 or more for a rule between sensors, and below 1 for one of the clock alone."""
    gain = choice.gain * (_ORDINARY_WORTH if choice.successor.state in ordinary else 1)
    of_the_clock = all(item.sensor in CLOCK for itemset in choice.precursor for item in itemset)
    return float(f"{min(gain / _CLOCK_SCALE, 0.999) if of_the_clock else max(gain, 1):.3g}")
