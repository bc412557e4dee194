"""Arrival rules from a summary that forgets its events: it keeps the selection's tallies, pane by pane.

Changes are few, so nothing is thinned, and a rule's lags and support are exact. Only what takes single occasions to
tell is bounded: which ranges had no reading, and which occasions foresaw the same arrival.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.arrivals.census import Census
from lagrules.mining.arrivals.changes import BECOMES, NO_ARRIVAL, STAYS, Changes, Waits
from lagrules.mining.arrivals.choosing import Choice, choose
from lagrules.mining.arrivals.counting import PENDING, Counts, count, lags_of, true_in_rows
from lagrules.mining.arrivals.figures import figures_of, mined_of, with_figures
from lagrules.mining.arrivals.scope import Integers, Pairs, Scope, change_names, kinds_of
from lagrules.mining.arrivals.slots import slot_count, slot_of
from lagrules.mining.arrivals.tallies import Table, Tallies, changes_as_lists, tally
from lagrules.mining.backlog import Backlog
from lagrules.mining.bits import kernel
from lagrules.mining.episodes.items import ranges
from lagrules.mining.rules.restrictions import check_names, nearness
from lagrules.mining.summary import Mined
from lagrules.models.arrivals import END, ArrivalRule, Arrivals
from lagrules.models.errors import LimitError
from lagrules.models.events import MISSING, Events
from lagrules.models.packing import compress, decompress, nest, unnest
from lagrules.models.rules import Item, Rules
from lagrules.models.settings import Settings
from lagrules.models.states import Scale

MAX_CELLS = 50_000_000
_UNSEEN = ""
"""Stands for each ready-made state that a sensor has not had yet. It was clear of all of them alike."""


@dataclass(frozen=True)
class Stretch:
    """The tallies of some events, for every pair that a change of thresholds or targets could ask for."""

    first_tick: int
    terms: str
    """What else decided the tallies. Under other terms they start afresh."""
    census: Census
    pairs: Pairs
    tallies: Tallies
    unread: Table
    """By pair and lag, the occasions with no reading at that lag; at 0, those whose delay ends a silence."""
    arrivals: Table
    """By successor."""
    gaps: Table
    """By successor and slot, the first ticks after which some reading is missing within `max_lag`."""

    @classmethod
    def of(cls, events: Events, counted: slice, settings: Settings) -> Self | None:
        """The other events show what came just before and after. None, if there would be too many cells."""
        census = Census.of(events, counted)
        if (pairs := _every_pair(census if settings.states else Census.of(events), settings)) is None:
            return None
        changes = Changes(events, [*pairs.changes, *pairs.successors], settings)
        ends, items = (
            changes_as_lists(changes, pairs),
            np.array([changes.row_of[s] for s in pairs.successors], np.int64),
        )
        first, stop, _ = counted.indices(len(events))
        unread = np.zeros((len(pairs.change), settings.max_lag + 1), np.int32)
        stream = changes.ticks, changes.codes, changes.columns, changes.waits
        has_gaps = (changes.codes == MISSING).any(axis=1) | (np.diff(changes.ticks) > 1).any()
        with_gaps = np.flatnonzero(has_gaps[changes.columns[items]][pairs.successor])
        _tally_unread(*stream, with_gaps, pairs.change, items[pairs.successor], *ends, first, stop, unread)
        arrivals = true_in_rows(changes.waits[items, counted] == BECOMES).astype(np.int32)
        tallies = tally(changes, pairs, counted, ends)
        first_tick = int(events.ticks[first]) if first < stop else 0
        return cls(
            first_tick,
            _terms(settings),
            census,
            pairs,
            tallies,
            unread,
            arrivals,
            _gaps(changes, counted)[changes.columns[items]],
        )

    def over(self, pairs: Pairs) -> Self:
        """The same counts in the order of other pairs. What it lacks never occurred."""
        own = self.pairs
        if (own.changes, own.successors) == (pairs.changes, pairs.successors) and all(
            map(np.array_equal, own[2:], pairs[2:])
        ):
            return self
        change_of, successor_of, keys = self._index
        changes = np.array([change_of.get(item, -1) for item in pairs.changes], np.int64)
        successors = np.array(
            [successor_of.get(item, successor_of.get(Item(item.sensor, _UNSEEN), -1)) for item in pairs.successors],
            np.int64,
        )
        wanted = successors[pairs.successor] * len(own.changes) + changes[pairs.change]
        places = np.searchsorted(keys, wanted)
        places[(keys[places] != wanted) | (changes[pairs.change] < 0)] = -1
        delays, repeats, occurrences, clock, daily, events = self.tallies
        of_pairs = _taken(delays, places), _taken(repeats, places), _taken(occurrences, changes)
        tallies = Tallies(*of_pairs, _taken(clock, successors), _taken(daily, successors), events)
        unread, arrivals = _taken(self.unread, places), _taken(self.arrivals, successors)
        return replace(
            self, pairs=pairs, tallies=tallies, unread=unread, arrivals=arrivals, gaps=_taken(self.gaps, successors)
        )

    @cached_property
    def _index(self) -> tuple[dict[Item, int], dict[Item, int], Integers]:
        """The place of each change and of each successor, and a rising key for each pair, with one past them all."""
        own = self.pairs
        change_of, successor_of = ({item: place for place, item in enumerate(side)} for side in own[:2])
        keys = np.append(own.successor * len(own.changes) + own.change, np.iinfo(np.int64).max)
        return change_of, successor_of, keys

    def plus(self, later: Self, settings: Settings) -> Self | None:
        """`later` was counted under these settings."""
        census = self.census + later.census
        # Where the states are classes, only the sensors decide the pairs.
        same_pairs = settings.states and list(census.counts) == list(later.census.counts)
        if (pairs := later.pairs if same_pairs else _every_pair(census, settings)) is None:
            return None
        first, second = self.over(pairs), later.over(pairs)
        tallies = Tallies._make(map(np.add, first.tallies, second.tallies))
        unread, arrivals = first.unread + second.unread, first.arrivals + second.arrivals
        return replace(
            first, census=census, tallies=tallies, unread=unread, arrivals=arrivals, gaps=first.gaps + second.gaps
        )

    @cached_property
    def part(self) -> bytes:
        counts = self.tallies, self.unread, self.arrivals, self.gaps
        return compress((self.first_tick, self.terms, self.census.counts, self.pairs, *counts))

    @classmethod
    def load(cls, part: bytes) -> Self:
        first_tick, terms, census, (changes, successors, *places), tallies, *counts = decompress(part)
        pairs = Pairs(list(map(Item._make, changes)), list(map(Item._make, successors)), *map(np.array, places))
        stretch = cls(first_tick, terms, Census(census), pairs, Tallies._make(map(np.array, tallies)), *counts)
        vars(stretch)["part"] = part
        return stretch


@dataclass(frozen=True)
class ArrivalTables:
    """It never changes: counting gives a new one."""

    settings: Settings
    stretches: dict[int, Stretch] = field(default_factory=dict)
    """By the first tick of their pane. A pane has none if it was counted without arrival rules."""
    before: Backlog = field(default_factory=lambda: Backlog(()))
    """The last events that were counted, which say whether a sensor is clear at the next ones."""

    @property
    def wanted(self) -> bool:
        return not self.settings.all and self.settings.kind != "states"

    def counting(self, pane: int, events: Events, size: int) -> Self:
        """With the first `size` of `events` counted into a pane; the rest only show what follows those."""
        if not self.wanted:
            return type(self)(self.settings)
        if not size:
            return self
        known, first = self._after_the_last(events)
        stretches = dict(self.stretches)
        earlier, stretch = stretches.pop(pane, None), Stretch.of(known, slice(first, first + size), self.settings)
        if stretch and earlier and earlier.terms == stretch.terms:
            stretch = earlier.plus(stretch, self.settings)
        stretches = {**stretches, pane: stretch} if stretch else {}
        last = known[: first + size].latest(self.settings.settle)
        return replace(self, stretches=stretches, before=Backlog(()).plus(last))

    def only(self, panes: Collection[int]) -> Self:
        return replace(self, stretches={pane: stretch for pane, stretch in self.stretches.items() if pane in panes})

    def dump(self) -> dict[str, bytes]:
        parts = {f"arrivals/{pane}": stretch.part for pane, stretch in self.stretches.items()}
        return parts | nest("before", self.before.dump())

    def loaded(self, parts: Mapping[str, bytes]) -> Self:
        stretches = {int(pane): Stretch.load(part) for pane, part in unnest("arrivals", parts).items()}
        return replace(
            self, stretches=dict(sorted(stretches.items())), before=self.before.loaded(unnest("before", parts))
        )

    def mine(self, panes: Sequence[int], waiting: Events, state_rules: Callable[[list[Item] | None], Rules]) -> Mined:
        """`state_rules` gives those of some successors, or of all of them for None."""
        settings, (known, first) = self.settings, self._after_the_last(waiting)
        total = Stretch.of(known, slice(first, None), settings)
        for stretch in reversed(self.stretches.values()):
            if total is None or stretch.terms != total.terms:
                break
            total = stretch.plus(total, settings)
        # A summary that was stored without tallies goes on giving state rules, until those panes have left the window.
        if settings.kind == "auto" and (total is None or not self.stretches.keys() >= set(panes)):
            return Mined([states := state_rules(None)], states=states)
        if total is None:
            raise LimitError(
                f"the tables of arrivals would have more than {MAX_CELLS:,} cells; "
                "give neighbours or adjacency, lower max_lag, or use method exact"
            )
        census = Census(
            {sensor: total.census.counts.get(sensor, {}) for sensor in settings.sensors or total.census.counts}
        )
        check_names(settings, census.counts)
        kinds = kinds_of(census, settings)
        some_states = state_rules(kinds.states) if kinds.states else None
        if some_states is not None and not kinds.arrivals:
            return Mined([some_states], states=some_states)
        chosen = choose(Scope(census, kinds.arrivals, settings), lambda pairs: total.over(pairs).tallies)
        recent = known.latest(settings.settle + settings.max_lag + 1)
        recent = recent.recoded(tuple(census.counts), recent.states)
        misses = _counted(chosen.misses, total, recent, settings) if chosen.misses else None
        return mined_of(
            _counted(chosen.rules, total, recent, settings), misses, some_states, len(census.counts), settings
        )

    def _after_the_last(self, events: Events) -> tuple[Events, int]:
        """The last counted events and then these, and the place of the first of these."""
        before = self.before.events()
        sensors = self.settings.sensors or tuple(dict.fromkeys([*before.sensors, *events.sensors]))
        known = Events.concat([before, events, Events.empty(sensors)])
        return known, len(known) - len(events)


def _terms(settings: Settings) -> str:
    near = (settings.neighbours, settings.adjacency, settings.sensors) if _is_narrowed(settings) else None
    usual = change_names(settings.scale_of(""), settings.states_of(""), settings)
    leading = [name for name in settings.precursor_states if settings.states and name not in usual]
    following = [name for name in settings.targets if name.startswith(END) or name in ranges(settings)]
    return repr((settings.settle, near, sorted(leading), sorted(following)))


def _is_narrowed(settings: Settings) -> bool:
    return settings.neighbours is not None or bool(settings.adjacency)


def _every_pair(census: Census, settings: Settings) -> Pairs | None:
    sensors = settings.sensors or tuple(census.counts)
    changes, successors = list[Item](), list[Item]()

    @cache
    def names(scale: Scale, ready_made: tuple[str, ...]) -> tuple[Iterable[str], Iterable[str]]:
        states = settings.states_on(scale) or ready_made
        leading = [*change_names(scale, states, settings), *settings.precursor_states]
        return dict.fromkeys(leading), dict.fromkeys([*states, *settings.targets, *([] if scale else [_UNSEEN])])

    for sensor in sensors:
        leading, following = names(settings.scale_of(sensor), () if settings.states else tuple(census.readings(sensor)))
        changes += [Item(sensor, name) for name in leading]
        successors += [Item(sensor, name) for name in following]
    column_of = {sensor: column for column, sensor in enumerate(sensors)}
    leaders, followers = (
        np.array([column_of[item.sensor] for item in items], np.int64) for items in (changes, successors)
    )
    near = nearness(sensors, settings) & ~np.eye(len(sensors), dtype=np.bool_)
    size = np.bincount(leaders, minlength=len(sensors)) @ near @ np.bincount(followers, minlength=len(sensors))
    if (size + len(successors) * slot_count(settings)) * (settings.max_lag + 1) > MAX_CELLS:
        return None
    successor, change = near.T[followers][:, leaders].nonzero()
    return Pairs(changes, successors, np.array(change), np.array(successor))


def _gaps(changes: Changes, counted: slice) -> Table:
    """By sensor and slot."""
    ticks, max_lag, slots = changes.ticks, changes.settings.max_lag, slot_count(changes.settings)
    starts = np.arange(len(ticks))[counted][changes.slots.first[counted]]
    readings = np.cumsum(changes.codes != MISSING, axis=1, dtype=np.int32)
    ahead = readings[:, np.searchsorted(ticks, ticks[starts] + max_lag, "right") - 1] - readings[:, starts]
    sensor, start = (ahead < np.minimum(max_lag, ticks[-1:] - ticks[starts])).nonzero()
    cells = np.bincount(sensor * slots + changes.slots.slot[starts[start]], minlength=len(readings) * slots)
    return cells.astype(np.int32).reshape(-1, slots)


def _taken(table: Table, places: Integers) -> Table:
    """The rows at `places`, with zeros for -1."""
    taken = np.zeros((len(places), *table.shape[1:]), table.dtype)
    taken[places >= 0] = table[places[places >= 0]]
    return taken


def _counted(choices: Sequence[Choice], total: Stretch, recent: Events, settings: Settings) -> Arrivals:
    """`recent` are the last events, among which are all the occasions that are pending."""
    each, changes = np.arange(len(choices)), [Item(*choice.precursor.conditions[-1][:2]) for choice in choices]
    own = total.over(Pairs(changes, [choice.successor for choice in choices], each, each))
    delays, unread = own.tallies.delays.astype(np.int64), own.unread.copy()
    usual = own.tallies.usual(each, each, settings).histograms
    for place, choice in enumerate(choices):
        if not choice.precursor.sensors:
            slot = slot_of(choice.precursor.itemsets[0])
            delays[place], unread[place] = own.tallies.first_ticks[place, slot], own.gaps[place, slot]
            usual[place] = own.tallies.clock[place].sum(axis=0)
    lags = lags_of(delays[:, 1:])
    rules = [ArrivalRule(*choice.sides, *lag) for choice, lag in zip(choices, lags.tolist(), strict=True)]
    in_range = (lags[:, 1:2] <= np.arange(delays.shape[1])) & (np.arange(delays.shape[1]) <= lags[:, 2:])
    rule, _, _, delay, outcome = count(rules, recent, settings).occasions
    pending = np.bincount(rule[outcome == PENDING], minlength=len(rules))
    early = np.bincount(rule[(outcome == PENDING) & in_range[rule, delay]], minlength=len(rules))
    support, most = (delays * in_range).sum(axis=1) - early, delays.sum(axis=1) - pending
    # A range with no reading has none at any of its lags.
    least = np.maximum(most - np.where(in_range, unread, most[:, None]).min(axis=1), support)
    foreseen = np.maximum(support - own.tallies.repeats, support > 0)
    arrivals = np.maximum(own.arrivals.astype(np.int64), foreseen).clip(1)
    baseline = (usual * in_range).sum(axis=1) / np.maximum(usual.sum(axis=1), 1e-300)
    figures: dict[str, NDArray[Any]] = {
        **figures_of(Counts(support, most, pending, foreseen, arrivals, baseline)),
        "support_min": support,
        "support_max": support,
        "precursor_support_min": least,
        "precursor_support_max": most,
        "confidence_min": support / np.maximum(most, 1),
        "confidence_max": support / np.maximum(least, 1),
        "coverage_min": np.maximum(foreseen - unread[:, 0], 0) / arrivals,
        "coverage_max": np.minimum(support / arrivals, 1),
        "from": np.full(len(rules), settings.grid.label(total.first_tick)),
    }
    return with_figures(choices, rules, figures, settings)


@kernel
def _tally_unread(
    ticks: Integers,
    codes: NDArray[np.int16],
    columns: Integers,
    waits: Waits,
    pairs: Integers,
    lists: Integers,
    items: Integers,
    rows: Integers,
    bounds: Integers,
    first: int,
    stop: int,
    unread: Table,
) -> None:
    for pair in pairs:
        own, readings = waits[items[pair]], codes[columns[items[pair]]]
        for place in range(bounds[lists[pair]], bounds[lists[pair] + 1]):
            start = event = rows[place]
            if not first <= start < stop or own[start] < NO_ARRIVAL:
                continue
            for lag in range(1, min(unread.shape[1], ticks[-1] - ticks[start] + 1)):
                event += ticks[event + 1] == ticks[start] + lag
                unread[pair, lag] += ticks[event] != ticks[start] + lag or readings[event] == MISSING
                unread[pair, 0] += lag == own[start] and own[event] == STAYS
