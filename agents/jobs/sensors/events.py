"""Events as records. A backlog has millions of readings, so each sensor's states are encoded once, and then joined."""

from collections.abc import Iterable
from itertools import repeat

import numpy as np

from lagrules.agents.kafka.codecs import encode, from_json
from lagrules.agents.kafka.records import Record
from lagrules.mining.align.synchronizer import Closed
from lagrules.models.events import Events
from lagrules.models.grid import Grid


def event_records(group: str, closed: Closed, grid: Grid, format: str) -> list[Record]:
    """The corrections, and then the new events."""
    revisions = (b',"revision":%d' % revision for revision in closed.revisions.tolist())
    lines = _lines(group, closed.corrected, grid, revisions) + _lines(group, closed.events, grid, repeat(b""))
    return [Record("events", group, from_json(line, format)) for line in lines]


def _lines(group: str, events: Events, grid: Grid, endings: Iterable[bytes]) -> list[bytes]:
    if not events:
        return []
    name = encode(group, "json")
    return [
        b'{"group":%b,"time":"%b","states":{%b}%b}' % (name, time.encode(), b"".join(members)[:-1], ending)
        for time, members, ending in zip(grid.labels(events.ticks), _members(events), endings, strict=False)
    ]


def _members(events: Events) -> list[list[bytes]]:
    """By event and sensor: `"sensor":"state",`, or nothing for a missing reading."""
    width = len(events.states) + 1
    cells = events.codes + (1 + width * np.arange(len(events.sensors)))
    table = np.full(width * len(events.sensors), b"", object)
    for cell in np.flatnonzero(np.bincount(cells.ravel("K"))).tolist():
        sensor, place = divmod(cell, width)
        if place:
            table[cell] = encode({events.sensors[sensor]: events.states[place - 1]}, "json")[1:-1] + b","
    members: list[list[bytes]] = table[cells].tolist()
    return members
