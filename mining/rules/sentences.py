"""Rules in words. A state rule's sentence has one part for each episode, so millions of them cost little."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

from lagrules.models.arrivals import END, ArrivalRule, Condition, change_to
from lagrules.models.grid import Grid
from lagrules.models.rules import CLOCK, DAY, Episode, Item
from lagrules.models.spans import DAY_MS, MINUTE_MS
from lagrules.models.states import TRENDS, Classes, plain_labels

_RANGE = re.compile(r"(.*?)([<>])=(.+)")
_UNNAMED_MEASURE = "value"


class _Predicate(NamedTuple):
    """What is said after a sensor's name, and after a list of names if it can be said of several at once."""

    of_one: str
    of_several: str | None = None


class Wording:
    """Sentences that stand by themselves: a label such as `low` says nothing, so its measure and cut are given.

    >>> Wording({"speed": Classes(cuts=(41, 58))}).clause([Condition("A", "low", becomes=True)])
    "A's speed falls below 41"
    >>> Wording({}).clause([Item("A", "congested"), Item("B", "free"), Item("C", "congested")])
    'A and C are congested and B is free'
    """

    def __init__(self, classes: Mapping[str, Classes]) -> None:
        self._classes = classes
        self._predicates: dict[Item | Condition, _Predicate] = {}
        self._conditions: dict[tuple[Item, ...], str] = {}

    def opening(self, precursor: Episode) -> str:
        """The words before a state rule's successor.

        >>> Wording({}).opening(((Item("A", "<=slow"), Item("@time", "07:00-09:00"), Item("@day", "weekday")),))
        'On weekdays between 07:00 and 09:00, when A is slow or below'
        """
        for itemset in precursor:
            if itemset not in self._conditions:  # Many episodes share an itemset.
                self._conditions[itemset] = self.clause([item for item in itemset if not _is_clock(item)])
        clock = [item for itemset in precursor for item in itemset if _is_clock(item)]
        return _opening(clock, " and then ".join(filter(None, map(self._conditions.get, precursor))))

    def before_a_lag(self, itemset: Sequence[Item]) -> str:
        """A state rule's successor, with a comma where two numbers would meet.

        >>> Wording({"rain": Classes(cuts=(2.2,))}).before_a_lag([Item("A", "low")]) + " 6 months later"
        "A's rain is below 2.2, 6 months later"
        """
        words = self.clause(itemset)
        return f"{words}," if words[-1].isdigit() else words

    def sequel(self, successor: Episode) -> str:
        """The words for a successor's itemsets after its first."""
        return "".join(f", and then {self.clause(itemset)}" for itemset in successor[1:])

    def clause(self, items: Sequence[Item | Condition]) -> str:
        sensors_of: dict[_Predicate, list[str]] = {}
        for item in items:
            sensors_of.setdefault(self._predicate(item), []).append(item.sensor)
        clauses = []
        for (of_one, of_several), sensors in sensors_of.items():
            together = of_several and len(sensors) > 1
            clauses += [f"{_listed(sensors)}{of_several}"] if together else [sensor + of_one for sensor in sensors]
        return _listed(clauses)

    def arrival(self, rule: ArrivalRule, grid: Grid) -> str:
        successor, conditions = change_to(rule.successor), rule.precursor.conditions
        clock = [condition for condition in conditions if _is_clock(condition)]
        if not rule.leaders and (start := next((each.state for each in clock if each.becomes), None)):
            early, late = (_time_after(start, lag * grid.step.ms) for lag in (rule.lag_min, rule.lag_max))
            days = _opening([condition for condition in clock if not condition.becomes], "") or "Every day"
            return (
                f"{days} {self.clause([successor])} {f'at {early}' if early == late else f'between {early} and {late}'}"
            )
        itemsets = [[each for each in itemset if not _is_clock(each)] for itemset in rule.precursor.itemsets]
        if rule.precursor.any_order:
            words = f"{self._happening([each for itemset in itemsets for each in itemset])}, in either order"
        else:
            words = " and then ".join(filter(None, map(self._happening, itemsets)))
        changes = {self._predicate(each) for each in conditions if each.becomes}
        result = f"{successor.sensor} follows" if changes == {self._predicate(successor)} else self.clause([successor])
        lags, typical = lags_in_words(rule.lag_min, rule.lag, rule.lag_max, grid)
        when = f"in {lags}" if len(itemsets) == 1 else f"{lags} after the first"
        return f"{_opening(clock, words)}, {result} {when}{typical}"

    def _happening(self, conditions: list[Condition]) -> str:
        changes, states = ([each for each in conditions if each.becomes == wanted] for wanted in (True, False))
        return " while ".join(self.clause(part) for part in (changes, states) if part)

    def _predicate(self, item: Item | Condition) -> _Predicate:
        if item not in self._predicates:
            self._predicates[item] = self._worded(Condition(*item))
        return self._predicates[item]

    def _worded(self, condition: Condition) -> _Predicate:
        sensor, state, becomes = condition
        ended = state.startswith(END)
        state = state.removeprefix(END)
        spans = self._spans(sensor, state)
        if len(spans) > 1:
            words = " and ".join(self._measured(measure, sensor, *span) for measure, span in spans.items())
            verbs = (" stops having", " does not have") if ended else (" comes to have", " has")
            return _Predicate(f"{verbs[not becomes]} {words}")
        for measure, (low, high) in spans.items():
            if _has_plain_labels(self._classes[measure], sensor):
                owner = "" if measure == _UNNAMED_MEASURE else f"'s {measure}"
                return _Predicate(
                    f"{owner} {_moved(self._classes[measure].cuts_of(sensor), low, high, ended, becomes)}"
                )
        if match := _RANGE.fullmatch(state):
            measure, side, label = match.groups()
            beyond = "below" if side == "<" else "above"
            if measure and becomes:
                return _Predicate(f"'s {measure} {'stops being' if ended else 'becomes'} {label} or {beyond}")
            state = f"{f'at {label} {measure}' if measure else label} or {beyond}"
        if becomes and state in (TRENDS[0], TRENDS[-1]):
            verbs = (" stops", " stop") if ended else (" starts", " start")
        elif becomes:
            verbs = (" stops being", " stop being") if ended else (" becomes", " become")
        else:
            verbs = (" is not", " are not") if ended else (" is", " are")
        return _Predicate(f"{verbs[0]} {state}", f"{verbs[1]} {state}")

    def _spans(self, sensor: str, state: str) -> dict[str, tuple[int, int]]:
        """For each measure that a state speaks of, its lowest and highest class. A named state speaks of none."""
        scale = {measure: classes.names_of(sensor) for measure, classes in self._classes.items()}
        for labels in product(*scale.values()):
            if "/".join(labels) == state:
                places = [names.index(label) for names, label in zip(scale.values(), labels, strict=True)]
                return {measure: (place, place) for measure, place in zip(scale, places, strict=True)}
        if scale and (match := _RANGE.fullmatch(state)):
            measure, side, label = match[1] or next(iter(scale)), match[2], match[3]
            if label in (names := scale.get(measure, ())):
                return {measure: (0, names.index(label)) if side == "<" else (names.index(label), len(names) - 1)}
        return {}

    def _measured(self, measure: str, sensor: str, low: int, high: int) -> str:
        classes = self._classes[measure]
        if _has_plain_labels(classes, sensor):
            return f"{measure} {_between(classes.cuts_of(sensor), low, high)}"
        return f"{classes.names_of(sensor)[low]} {measure}"


def lags_in_words(shortest: int, typical: int, longest: int, grid: Grid) -> tuple[str, str]:
    """A range of ticks, such as "10 to 40 minutes", and ", typically 20" unless it is a single lag.

    >>> from lagrules.models.spans import Span
    >>> lags_in_words(6, 9, 12, Grid(Span(30_000)))
    ('3 to 6 minutes', ', typically 4.5')
    """
    size, unit = grid.describe(1).removesuffix("s").split()
    lags = [int(size) * ticks for ticks in (shortest, typical, longest)]
    first, lag, last = map(str, lags)
    if unit == "second" and int(size) >= 10 and lags[-1] >= 120:
        unit, (first, lag, last) = "minute", (f"{round(seconds / 60, 1):g}" for seconds in lags)
    if first == last:
        return f"{last} {unit}{'s' * (last != '1')}", ""
    return f"{first} to {last} {unit}s", f", typically {lag}"


def lag_origin(precursor: Episode) -> str:
    """The words after a state rule's lag, which runs from the precursor's first itemset."""
    return "later" if len(precursor) == 1 else "after that began"


def _has_plain_labels(classes: Classes, sensor: str) -> bool:
    return (names := classes.names_of(sensor)) == plain_labels(len(names))


def _between(cuts: Sequence[float], low: int, high: int) -> str:
    """The values of the classes from `low` to `high`."""
    texts = [f"{cut:.10g}" for cut in cuts]
    if low == 0:
        return f"below {texts[min(high, len(cuts) - 1)]}"
    return f"{texts[low - 1]} or more" if high == len(cuts) else f"between {texts[low - 1]} and {texts[high]}"


def _moved(cuts: Sequence[float], low: int, high: int, ended: bool, becomes: bool) -> str:
    if ended and low > 0 and high < len(cuts):
        return f"{'stops being' if becomes else 'is not'} {_between(cuts, low, high)}"
    if ended:
        low, high = (high + 1, len(cuts)) if low == 0 else (0, low - 1)
    change = "falls" if low == 0 else "rises to" if high == len(cuts) else "moves to"
    return f"{change if becomes else 'is'} {_between(cuts, low, high)}"


def _opening(clock: Sequence[Item | Condition], condition: str) -> str:
    words = ", ".join(filter(None, [" ".join(map(_clock_words, sorted(clock))), condition and f"when {condition}"]))
    return words[:1].upper() + words[1:]


def _listed(words: list[str]) -> str:
    return " and ".join(words) if len(words) < 3 else f"{', '.join(words[:-1])} and {words[-1]}"


def _is_clock(item: Item | Condition) -> bool:
    return item.sensor in CLOCK


def _clock_words(item: Item | Condition) -> str:
    if item.sensor == DAY:
        return f"on {item.state}s"
    return "between " + item.state.replace("-", " and ") if "-" in item.state else f"at {item.state}"


def _time_after(time: str, later_ms: int) -> str:
    """
    >>> _time_after("23:55", 600_000), _time_after("06:00", 30_000)
    ('00:05', '06:00:30')
    """
    hour, minute = map(int, time.split(":"))
    minutes, seconds = divmod(((60 * hour + minute) * MINUTE_MS + later_ms) % DAY_MS // 1000, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}" + (f":{seconds:02}" if seconds else "")
