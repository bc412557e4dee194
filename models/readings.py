"""Readings in columns: what files and topics both decode to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

EARLIEST_MS = -30_610_224_000_000
LATEST_MS = 253_402_300_800_000
"""Times lie in the years 1000 to 9999, so before `LATEST_MS`. A year 24 would be a misread 2024."""
NEVER_MS = EARLIEST_MS - 1
LANE_NAME = re.compile("(lane|voie|spur|fahrspur|fahrstreifen|carril|corsia|rijstrook)_?(id|no|nr|number)?")
"""That of a column or a field that says which lane a reading is of."""
WHOLE_STATION = 0
"""The lane of a reading that is not of one lane."""


@dataclass(frozen=True)
class Readings:
    """Row i says that `sensors[sensor[i]]` reported `values[i]` at `time_ms[i]`. Rows are in order of arrival.

    `values` has a column for each of `measures`. With no measures, readings are ready-made states, and the one column
    holds indices into `states`. NaN is a missing value.
    """

    sensors: tuple[str, ...]
    measures: tuple[str, ...]
    states: tuple[str, ...]
    sensor: NDArray[np.int32]
    time_ms: NDArray[np.int64]
    values: NDArray[np.float64]
    lane: NDArray[np.uint32] | None = None
    """What tells a station's lanes apart, until they are combined."""

    def __len__(self) -> int:
        return len(self.sensor)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        # A mask on two dimensions takes twenty times as long.
        is_mask = isinstance(rows, np.ndarray) and rows.dtype == np.bool_
        values = self.values.compress(np.asarray(rows), axis=0) if is_mask else self.values[rows]
        lane = None if self.lane is None else self.lane[rows]
        return replace(self, sensor=self.sensor[rows], time_ms=self.time_ms[rows], values=values, lane=lane)

    @property
    def lanes(self) -> NDArray[np.uint32]:
        return np.full(len(self), WHOLE_STATION, np.uint32) if self.lane is None else self.lane

    @property
    def blank(self) -> NDArray[np.bool_]:
        """Which readings have no value at all."""
        return np.asarray(reduce(np.logical_and, map(np.isnan, self.values.T)))

    @classmethod
    def empty(cls, sensors: tuple[str, ...], measures: tuple[str, ...]) -> Self:
        values = np.empty((0, max(len(measures), 1)))
        return cls(sensors, measures, (), np.empty(0, np.int32), np.empty(0, np.int64), values)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        """Join parts that number their sensors and states as the last one does."""
        has_lanes = any(part.lane is not None for part in parts)
        return replace(
            parts[-1],
            sensor=np.concatenate([part.sensor for part in parts]),
            time_ms=np.concatenate([part.time_ms for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            lane=np.concatenate([part.lanes for part in parts]) if has_lanes else None,
        )
