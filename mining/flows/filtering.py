"""Which of an exporter's records are flows to count: the same for files and topics."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.flows.layouts import FlowLayout

_REMEMBERED_CONNECTIONS = 1000


class FlowFilter:
    """Leaves out other kinds of record, and the `netflow` events in which Suricata may repeat a `flow` event."""

    def __init__(self) -> None:
        self._logged = pl.Series(dtype=pl.String)
        """The connections of the latest `flow` events."""

    def flows_in(self, tables: Sequence[tuple[FlowLayout, pl.DataFrame]]) -> list[NDArray[np.bool_]]:
        """For each of some tables that came together, which of its rows are flows."""
        for layout, frame in tables:
            if layout.connection:
                self._logged.append(frame[layout.connection].cast(pl.String).filter(_is_event("flow", layout, frame)))
        flows = [self._flows(layout, frame) for layout, frame in tables]
        self._logged = self._logged.tail(_REMEMBERED_CONNECTIONS).rechunk()
        return flows

    def _flows(self, layout: FlowLayout, frame: pl.DataFrame) -> NDArray[np.bool_]:
        flows = np.ones(len(frame), np.bool_)
        for column, pattern in layout.conditions:
            flows &= _says(frame[column], pattern).fill_null(True).to_numpy()
        if layout.connection:
            is_logged = frame[layout.connection].cast(pl.String).is_in(self._logged.implode())
            flows &= ~(is_logged & _is_event("netflow", layout, frame)).fill_null(False).to_numpy()
        return flows


def _is_event(event: str, layout: FlowLayout, frame: pl.DataFrame) -> pl.Series:
    ((event_type, _),) = layout.conditions
    return _says(frame[event_type], event)


def _says(cells: pl.Series, pattern: str) -> pl.Series:
    return cells.cast(pl.String).str.normalize("NFKC").str.contains(rf"(?i)^\s*({pattern})\.?\s*$")
