"""The one selection of arrival rules. It reads `Tallies`, which every method can give, one successor at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from math import exp, log
from typing import NamedTuple, Self

import numpy as np

from lagrules.mining.arrivals.counting import Sides, lags_of
from lagrules.mining.arrivals.direction import Lead, false_leads
from lagrules.mining.arrivals.scope import Integers, Pairs, Prior, Scope
from lagrules.mining.arrivals.significance import (
    LEAST_OCCASIONS,
    LEVEL,
    OF_A_MISS,
    OF_A_RULE,
    Bar,
    Flags,
    Floats,
    Tested,
    holds_up,
    judge,
    log_tail,
)
from lagrules.mining.arrivals.slots import SLOT_MS, SLOTS_A_DAY, knows_the_day, slot_count, start_of
from lagrules.mining.arrivals.tallies import Tallies, summed
from lagrules.mining.rules.confidence import interval
from lagrules.models.arrivals import Precursor, arrival_id, change_to
from lagrules.models.rules import CLOCK, Item
from lagrules.models.spans import DAY_MS

MISSES = 3
# "It happens at this time of day" should be true on most days.
_LEAST_CLOCK_CONFIDENCE = 0.5
_CLOCK_SCALE = 1000


class Candidate(NamedTuple):
    precursor: Precursor
    successor: Item
    log_p: float
    """Of the adjusted p-value."""
    distance: int = 0
    lag: int = 0
    confidence: float = 0
    least_confidence: float = 0
    """The low end of its interval."""
    coverage: float = 1

    @property
    def leads(self) -> list[Lead]:
        return [
            (Item(sensor, state), self.successor) for sensor, state, becomes in self.precursor.conditions if becomes
        ]


class Choice(NamedTuple):
    precursor: Precursor
    successor: Item
    p_value: float
    score: float
    """1 or more for a rule between sensors, and below 1 for one of the clock alone."""

    @classmethod
    def of(cls, candidate: Candidate, worth: float) -> Self:
        """More digits would send more updates."""
        log_p = min(candidate.log_p, 0)
        evidence = -2 * log_p * candidate.coverage * worth  # About a squared normal deviate, times its use.
        score = f"{1 + evidence:.3g}" if candidate.precursor.sensors else f"{min(evidence / _CLOCK_SCALE, 0.99):.2g}"
        return cls(candidate.precursor, candidate.successor, float(f"{exp(log_p):.1g}"), float(score))

    @property
    def sides(self) -> Sides:
        return self.precursor, self.successor


class Chosen(NamedTuple):
    rules: list[Choice]
    """Best first."""
    misses: list[Choice]
    """Where no rule is between sensors, the pairs that came nearest to being one, nearest first."""


class Trials(NamedTuple):
    """Pairs with enough delays to be tested. `place` is where each is among all the pairs."""

    place: Integers
    tested: Tested
    log_p: Floats
    """Adjusted for all that was tried."""
    lag: Integers
    confidence: Floats
    least_confidence: Floats
    coverage: Floats
    is_rule: Flags

    @classmethod
    def of(cls, tallies: Tallies, pairs: Pairs, costs: Floats, scope: Scope, bar: Bar = OF_A_RULE) -> Self:
        settings = scope.settings
        place = np.flatnonzero(summed(tallies.delays, axis=1) - tallies.delays[:, 0] >= bar.support)
        delays = tallies.delays[place]
        usual = tallies.usual(pairs.change[place], pairs.successor[place], settings)
        tested = judge(delays, tallies.repeats[place], *usual, bar)
        # Only a pair that was tested can be a rule, or be grown.
        lag, support = np.zeros((2, len(place)), np.int64)
        which, occasions = np.flatnonzero(np.isfinite(tested.log_p)), summed(delays, axis=1)
        lag[which], first, last = lags_of(delays[which, 1:]).T
        totals, each = delays[which].cumsum(axis=1), np.arange(len(which))
        support[which] = totals[each, last] - totals[each, first - 1]
        confidence = support / occasions
        # The tick before an arrival is an occasion with a delay of 1.
        arrivals = tallies.clock[:, :, 1].sum(axis=1)[pairs.successor[place]]
        coverage = support / np.maximum(arrivals, support)
        log_p = tested.log_p + np.log(costs[place])
        is_rule = (log_p <= log(LEVEL)) & (confidence >= settings.confidence_floor - 1e-9)
        real = np.flatnonzero(is_rule)
        watched = scope.watched(pairs.successors)[pairs.successor[place[real]]]
        is_rule[real] = holds_up(
            support[real], occasions[real], costs[place[real]], lag[real] / settings.max_lag, watched
        )
        least_confidence = interval(confidence, occasions)["confidence_low"]
        return cls(place, tested, log_p, lag, confidence, least_confidence, coverage, is_rule)

    def figures(self, trial: int) -> tuple[int, float, float, float]:
        shares = self.confidence, self.least_confidence, self.coverage
        confidence, least, coverage = (float(column[trial]) for column in shares)
        return int(self.lag[trial]), confidence, least, coverage


Grow = Callable[[Scope, Pairs, Prior, Tallies, Trials], list[Candidate]]


def choose(scope: Scope, tallies_of: Callable[[Pairs], Tallies], grow: Grow | None = None) -> Chosen:
    """`grow` gives rules with longer precursors, where a method can count them."""
    settings, rules, misses, found = scope.settings, list[Choice](), list[Candidate](), False
    for pairs in scope.batches(slot_count(settings) * settings.max_lag):
        tallies, prior = tallies_of(pairs), scope.prior(pairs)
        trials = Trials.of(tallies, pairs, prior.costs, scope)
        between = [*_singles(trials, np.flatnonzero(trials.is_rule), pairs, prior)]
        between += grow(scope, pairs, prior, tallies, trials) if grow else []
        false = false_leads([lead for candidate in between for lead in candidate.leads], scope, tallies_of)
        between = [candidate for candidate in between if false.isdisjoint(candidate.leads)]
        of_successor = defaultdict(list)
        for candidate in between:
            of_successor[candidate.successor].append(candidate)
        for successor, of_the_clock in zip(pairs.successors, _by_the_clock(tallies, pairs, scope), strict=True):
            kept = [*_not_outdone(of_successor[successor]), *of_the_clock][: settings.rules_per_target]
            rules += [Choice.of(candidate, scope.worth[successor]) for candidate in kept]
        if not (found := found or bool(between)):
            trials = Trials.of(tallies, pairs, prior.costs, scope, OF_A_MISS)
            nearest = np.argsort(trials.log_p, kind="stable")[:MISSES]
            misses += _singles(trials, nearest[np.isfinite(trials.log_p[nearest])], pairs, prior)
    rules.sort(key=lambda choice: (-choice.score, arrival_id(*choice.sides)))
    misses = [] if found else sorted(misses, key=lambda candidate: candidate.log_p)[:MISSES]
    return Chosen(rules, [Choice.of(miss, scope.worth[miss.successor]) for miss in misses])


def _singles(trials: Trials, which: Integers, pairs: Pairs, prior: Prior) -> Iterator[Candidate]:
    place = trials.place[which]
    shares = trials.confidence, trials.least_confidence, trials.coverage
    columns = trials.log_p[which], prior.distances[place], *(column[which] for column in (trials.lag, *shares))
    sides = pairs.change[place], pairs.successor[place]
    for change, successor, *figures in zip(*(column.tolist() for column in (*sides, *columns)), strict=True):
        yield Candidate(Precursor(((change_to(pairs.changes[change]),),)), pairs.successors[successor], *figures)


def _not_outdone(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The best rule of each set of leaders, unless a nearer one warns as early and as surely. Best first."""
    best: dict[tuple[frozenset[str], int], Candidate] = {}
    for each in sorted(candidates, key=lambda each: each.log_p):
        best.setdefault((frozenset(each.precursor.sensors), len(each.precursor.conditions)), each)
    kept: list[Candidate] = []
    for each in sorted(best.values(), key=lambda each: each.distance):
        nearer = [other for other in kept if other.distance < each.distance]
        if all(each.lag > other.lag or each.least_confidence > other.least_confidence for other in nearer):
            kept.append(each)
    return sorted(kept, key=lambda each: each.log_p)


def _by_the_clock(tallies: Tallies, pairs: Pairs, scope: Scope) -> list[list[Candidate]]:
    """For each successor, the times of day after which it mostly comes, and far more often than at any time."""
    settings, taken = scope.settings, [dict[int, Candidate]() for _ in pairs.successors]
    step_ms, allowed = settings.grid.step.ms, settings.precursor_sensors or CLOCK
    if not knows_the_day(tallies.events, settings) or step_ms >= DAY_MS or not set(CLOCK) <= set(allowed):
        return [[] for _ in taken]
    watched = np.flatnonzero(scope.watched(pairs.successors))
    daily, overall = tallies.first_ticks[watched], summed(tallies.clock[watched], axis=1)
    days = summed(daily, axis=2)
    hits, chance = days - daily[:, :, 0], 1 - overall[:, 0] / np.maximum(overall.sum(axis=1), 1)
    least = chance.clip(max(_LEAST_CLOCK_CONFIDENCE, settings.confidence_floor - 1e-9))[:, None]
    rows, slots = ((days >= LEAST_OCCASIONS) & (hits > least * days)).nonzero()
    log_p = log_tail(hits[rows, slots], days[rows, slots], chance[rows]) + log(np.count_nonzero(tallies.events))
    # Of slots that do equally well the last is taken, since it is the nearest to the arrivals.
    order = np.lexsort((-slots, log_p))[: np.count_nonzero(log_p <= log(LEVEL))]
    reach = settings.max_lag * step_ms / SLOT_MS
    for place, slot, own in zip(
        watched[rows[order]].tolist(), slots[order].tolist(), log_p[order].tolist(), strict=True
    ):
        if all(_slots_apart(slot, other) > reach for other in taken[place]):
            taken[place][slot] = Candidate(Precursor((start_of(slot),)), pairs.successors[place], own)
    return [list(own.values()) for own in taken]


def _slots_apart(slot: int, other: int) -> float:
    if slot // SLOTS_A_DAY != other // SLOTS_A_DAY:
        return np.inf
    return min((slot - other) % SLOTS_A_DAY, (other - slot) % SLOTS_A_DAY)
