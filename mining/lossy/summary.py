"""LossyDL and TLT as summaries: when to flush the buffer, which panes to keep, what to store, and how to answer.

Tick by tick, the prefix tree would take in every episode of the last ticks, up to 2^(sensors * time_bound) of them.
Instead two buckets of Lossy Counting wait in a buffer, and only episodes that would survive them enter. Buffers end
after a fixed number of events, and panes at fixed ticks, so nothing depends on how the events arrive.

Counting cannot be undone, so a tick that may still be corrected stays in the buffer. A query counts such ticks into a
copy of the panes, just as if they were final.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

from lagrules.mining.backlog import Backlog
from lagrules.mining.episodes.paths import item_of, sizes
from lagrules.mining.lossy.arrivals import ArrivalTables
from lagrules.mining.lossy.choice import choose
from lagrules.mining.lossy.lag_tables import bounded_rules
from lagrules.mining.lossy.panes import Counts, Pane, Shape, Totals
from lagrules.mining.rules.joins import Join, Rows
from lagrules.mining.rules.restrictions import Sides
from lagrules.mining.summary import Mined
from lagrules.models.errors import ConfigError
from lagrules.models.events import Events
from lagrules.models.rules import Item, Rules
from lagrules.models.settings import Settings
from lagrules.models.thresholds import as_written

BUCKETS_PER_BUFFER = 2
PANES_PER_WINDOW = 4


class Lossy:
    """Forgets its events, yet misses no rule that is true of the ticks from the start of its oldest pane."""

    def __init__(self, settings: Settings) -> None:
        caps = dict(zip(("max_precursor_items", "max_successor_items"), settings.lossy_caps, strict=True))
        self._settings = settings.model_copy(update=caps)
        self._shape = Shape(settings.method, settings.time_bound, settings.max_lag, settings.lossy_max_items)
        self._buffer_events = ceil(BUCKETS_PER_BUFFER / settings.error_rate)
        self._buffer = Backlog(settings.sensors)
        self._panes: tuple[Pane, ...] = ()
        self._arrivals = ArrivalTables(settings)

    @property
    def events_held(self) -> int:
        return len(self._buffer)

    def update(self, events: Events, final_before: int | None = None) -> None:
        buffer = self._buffer.plus(events.without_values())
        self._panes, self._arrivals, self._buffer = self._counted(self._panes, self._arrivals, buffer, final_before)

    def correct(self, events: Events) -> None:
        self._buffer = self._buffer.corrected(events.without_values())

    def snapshot(self) -> Callable[[], Mined]:
        kept = self._panes, self._arrivals, self._buffer
        return lambda: mine(*self._counted(*kept), self._shape, self._settings)

    def dump(self) -> dict[str, bytes]:
        parts = self._buffer.dump() | self._arrivals.dump()
        for pane in self._panes:
            parts |= pane.parts
        return parts

    def load(self, parts: Mapping[str, bytes]) -> None:
        panes = tuple(Pane.load_all(parts))
        for pane in panes:
            if pane.error and pane.error >= as_written(self._settings.min_support) * pane.events:
                raise ConfigError(
                    f"min_support must be above {pane.error / pane.events:.3g}, the error of the stored summary, "
                    "or true rules could be missed; raise it, or rebuild the group"
                )
        self._buffer, self._panes, self._arrivals = self._buffer.loaded(parts), panes, self._arrivals.loaded(parts)

    def _counted(
        self, before: Sequence[Pane], arrivals: ArrivalTables, buffer: Backlog, final_before: int | None = None
    ) -> tuple[tuple[Pane, ...], ArrivalTables, Backlog]:
        """The window's panes and the buffer, once all that is final and fills a buffer has been counted."""
        panes, as_of = list(before), buffer.last_tick
        if as_of is None:
            return tuple(panes), arrivals, buffer
        final_before = as_of + 1 if final_before is None else min(final_before, as_of + 1)
        final = buffer.count_before(final_before)
        if final > self._buffer_events or final_before > self._pane_end(panes, buffer.first_tick):
            waiting = buffer.events()
            left, arrivals = self._flush(panes, arrivals, waiting[:final])
            if counted := final - len(left):
                buffer = Backlog(buffer.sensors).plus(waiting[counted:])
        if (window := self._settings.window_ticks) is not None:
            panes = [pane for pane in panes if not pane.closed or pane.last_tick > as_of - window]
        return tuple(panes), arrivals.only({pane.first_tick for pane in panes}), buffer

    def _flush(self, panes: list[Pane], arrivals: ArrivalTables, waiting: Events) -> tuple[Events, ArrivalTables]:
        """Count every buffer that is complete into `panes`, and return the events left and the new tables."""
        while len(waiting):
            first = int(waiting.ticks[0])
            in_pane = int(np.searchsorted(waiting.ticks, self._pane_end(panes, first)))
            size = min(in_pane, self._buffer_events)
            horizon = (int(waiting.ticks[size - 1]) if size else panes[-1].last_tick) + self._shape.reach
            if waiting.ticks[-1] < horizon:
                break
            pane = panes.pop() if panes and not panes[-1].closed else Pane(first, first)
            drop = max(0, floor(self._settings.error_rate * (pane.events + size)) - pane.error)
            known = waiting[: max(1, int(np.searchsorted(waiting.ticks, horizon, "right")))]
            panes.append(pane.counting(known, size, self._shape, drop + 1, drop, closing=size == in_pane).tidied())
            arrivals, waiting = arrivals.counting(pane.first_tick, known, size), waiting[size:]
        return waiting, arrivals

    def _pane_end(self, panes: list[Pane], first_waiting: int) -> int:
        """The first tick after the pane that is being filled."""
        if (window := self._settings.window_ticks) is None:
            return np.iinfo(np.int64).max
        length = ceil(window / PANES_PER_WINDOW)
        tick = panes[-1].last_tick if panes and not panes[-1].closed else first_waiting
        return (tick // length + 1) * length


def mine(panes: Sequence[Pane], arrivals: ArrivalTables, buffer: Backlog, shape: Shape, settings: Settings) -> Mined:
    waiting = buffer.events()
    blocks = partial(_state_rules, panes, waiting, shape, settings)
    if settings.all:
        return Mined(blocks())
    if settings.kind == "states":
        return Mined([states := next(blocks())], states=states)
    return arrivals.mine([pane.first_tick for pane in panes], waiting, lambda only: next(blocks(only)))


def _state_rules(
    panes: Sequence[Pane], waiting: Events, shape: Shape, settings: Settings, only: Sequence[Item] | None = None
) -> Iterator[Rules]:
    totals = Totals.of(panes, waiting, shape, settings.min_support)
    sensors = settings.sensors or tuple(dict.fromkeys([*waiting.sensors, *(item.sensor for item in totals.items)]))
    sides = Sides.of(totals.items, sensors, settings)

    def side(usable: NDArray[np.bool_], cap: int | None) -> Rows:
        fits = np.append(usable, True)[item_of(totals.paths)].all(axis=1)
        return np.flatnonzero(fits & (sizes(totals.paths) <= cap) if cap else fits)

    precursors = side(sides.precursor, settings.max_precursor_items)
    successors = side(sides.successor, settings.max_successor_items)
    join = Join(totals.items, sides, totals.paths, precursors, successors, totals.least, settings)
    start = settings.grid.label(totals.panes[0].first_tick)
    if not settings.all:
        return iter([_short_by(choose(join, totals, only), totals.error if shape.method == "lossydl" else 0, start)])
    if shape.method == "lossydl":
        # Both lists of a rule lose their oldest starts, so the pairs lost are those of the list that lost more.
        blocks = join.of_starts(totals.lists, totals.own_positions(), totals.error)
        return (_short_by(rules, totals.error, start) for rules in blocks)
    return (
        _with_bounds(rules, (low, rules.support), (precursor_low, rules.precursor_support), start)
        for rules, low, precursor_low in bounded_rules(join, totals)
    )


def _short_by(rules: Rules, error: int, start: str) -> Rules:
    support, precursor = rules.support, rules.precursor_support
    return _with_bounds(rules, (support, support + error), (precursor, precursor + error), start)


def _with_bounds(rules: Rules, support: tuple[Counts, Counts], precursor: tuple[Counts, Counts], start: str) -> Rules:
    bounds = {
        "support_min": support[0],
        "support_max": support[1],
        "precursor_support_min": precursor[0],
        "precursor_support_max": precursor[1],
        "confidence_min": support[0] / precursor[1],
        "confidence_max": np.minimum(support[1] / precursor[0], 1),
        "from": np.broadcast_to(np.array(start), len(rules)),
    }
    return replace(rules, extras={**rules.extras, **bounds})
