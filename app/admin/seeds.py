"""A group's history as batches for `readings`: events for the ticks that nothing can change, and readings after."""

from collections.abc import Iterator
from dataclasses import replace
from hashlib import blake2b
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from lagrules.agents.clock import now_ms
from lagrules.agents.jobs.sensors.decoder import layout_of, payload_of
from lagrules.agents.jobs.sensors.settled import Settled, meaning_of_events
from lagrules.agents.state.batches import Batch, OffsetRange
from lagrules.agents.state.placements import Placement
from lagrules.files.pieces import Pieces
from lagrules.mining.align.jitter import REACH_TICKS
from lagrules.mining.backlog import packed
from lagrules.mining.forecast.forecaster import history_ticks
from lagrules.models.groups import Group
from lagrules.models.packing import pack
from lagrules.models.readings import Readings

SEED_TOPIC = "(seed)"
_BATCH_VALUES, _BATCH_BYTES = 40_000, 800_000
"""Either way a batch stays below Kafka's megabyte, even if it does not compress."""


class _Load(NamedTuple):
    payload: tuple[Any, ...]
    rows: int
    settled_cells: int = 0
    end: int = 0
    """The tick after the last that it settles."""


def seed_batches(group: Group, placement: Placement, history: Pieces) -> list[Batch]:
    end, may_settle = _settled_end(group, history), _stands_alone(placement, history)
    loads = list(_of_events(group, history, end)) if may_settle and end > group.grid.tick_of(history.span_ms[0]) else []
    # Where a stamp near an edge belongs goes by those before it, so the readings begin among the settled ticks.
    start_ms = int(group.grid.start_ms(loads[-1].end - REACH_TICKS)) if loads else history.span_ms[0]
    loads += _of_readings(history, start_ms)
    digest = blake2b(digest_size=8)
    for load in loads:
        digest.update(pack(load.payload))
    batches, start, layout = [], 0, layout_of(group)
    for payload, rows, settled_cells, _ in loads:
        slices = [OffsetRange(SEED_TOPIC, digest.hexdigest(), 0, 1, start, start + rows, rows)]
        offsets, originals = np.arange(start, start + rows), pack([[None] * rows] * 2)
        batch = Batch(placement.generation, layout, now_ms(), slices, offsets, payload, (), originals)
        batches.append(replace(batch, hold=True, settled_cells=settled_cells))
        start += rows
    return [*batches[:-1], replace(batches[-1], final=True)]


def _stands_alone(placement: Placement, history: Pieces) -> bool:
    """A later seed may add to the ticks of an earlier one, and in a rebuild all that the topics retain may."""
    return not placement.generation and all(seed.newest_ms >= history.span_ms[0] for seed in placement.seeds)


def _settled_end(group: Group, history: Pieces) -> int:
    """No live reading will count before this tick, once the group's clock is where most sensors' histories end."""
    last_ms = history.outline.times_ms[history.outline.readings > 0, -1]
    return int(group.grid.tick_of(median_low(last_ms.tolist()) - group.lateness_ms)) - REACH_TICKS - 1


def _of_events(group: Group, history: Pieces, end: int) -> Iterator[_Load]:
    """Only those that a forecast learns from have their numbers."""
    after_end = int(group.grid.tick_of(history.span_ms[1])) - end
    every, recent = history.events_with_recent(group, history_ticks(group, len(group.sensors)) + after_end)
    meaning = meaning_of_events(group)
    for events in (every[: len(every) - len(recent)], recent):
        events = events[: events.ticks.searchsorted(end)]
        size = _BATCH_BYTES // (8 + len(group.sensors) * (2 if events.values is None else 2 + 4 * len(group.measures)))
        for own in (events[start : start + size] for start in range(0, len(events), size)):
            yield _Load(Settled(meaning, packed(own)), len(own), own.codes.size, int(own.ticks[-1]) + 1)


def _of_readings(history: Pieces, start_ms: int) -> Iterator[_Load]:
    parts, first = [], 0
    for piece in history:
        own = piece[piece.time_ms >= start_ms]
        parts.append(replace(own, sensors=history.sensors, sensor=own.sensor + first))
        first += len(own.sensors)
    readings = Readings.concat(parts)
    order, size = np.argsort(readings.time_ms, kind="stable"), _BATCH_VALUES // readings.values.shape[1]
    for start in range(0, len(order), size):
        yield _Load(payload_of(own := readings[order[start : start + size]]), len(own))
