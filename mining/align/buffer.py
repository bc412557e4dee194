"""Accepted readings, kept while their ticks can still change.

Few are ever looked at again once their ticks have closed. So those are held only as they are stored, at a few bytes
each, and a late or repeated reading unpacks the blocks that it falls in.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lagrules.models.packing import compress, decompress, in_planes, of_planes, pack, unpack
from lagrules.models.readings import NEVER_MS, Readings
from lagrules.models.runs import merged

_LEAST_BLOCK = 256
_MOST_BLOCK = 1 << 16
_MOST_STRETCHES = 16


class _Outline(NamedTuple):
    """What is known of a block without unpacking it."""

    readings: int
    median_ms: int
    starts_ms: tuple[int, ...]
    ends_ms: tuple[int, ...]
    """Its times lie in these stretches. A sensor that runs hours behind adds one, and not all the hours between."""

    @classmethod
    def of(cls, time_ms: NDArray[np.int64]) -> Self:
        gaps = np.flatnonzero(time_ms[1:] - time_ms[:-1] > (time_ms[-1] - time_ms[0]) // _MOST_STRETCHES)
        starts_ms, ends_ms = (int(time_ms[0]), *time_ms[gaps + 1].tolist()), (*time_ms[gaps].tolist(), int(time_ms[-1]))
        return cls(len(time_ms), int(time_ms[len(time_ms) // 2]), starts_ms, ends_ms)


class _Block:
    """Readings in order of time. It has them unpacked, or as its `part`, or both."""

    def __init__(self, number: int, outline: _Outline, empty: Readings, part: bytes | None = None) -> None:
        self.number, self.outline, self._empty, self._part = number, outline, empty, part
        self.first_ms, self.last_ms = outline.starts_ms[0], outline.ends_ms[-1]
        self.unpacked: Readings | None = None

    @classmethod
    def of(cls, number: int, readings: Readings, empty: Readings) -> Self:
        readings = readings[np.argsort(readings.time_ms, kind="stable")]
        block = cls(number, _Outline.of(readings.time_ms), empty)
        block.unpacked = readings
        return block

    def __len__(self) -> int:
        return self.outline.readings

    @property
    def readings(self) -> Readings:
        if self.unpacked is not None:
            return self.unpacked
        sensor_steps, time_steps, measures, lane = decompress(unpack(self.part)[1])
        sensor = of_planes(*sensor_steps).astype(np.int32).cumsum(dtype=np.int32)
        time_ms = self.first_ms + of_planes(*time_steps).astype(np.int64).cumsum()
        values = np.column_stack([of_planes(*measure) for measure in measures])
        return replace(self._empty, sensor=sensor, time_ms=time_ms, values=values, lane=lane)

    @property
    def part(self) -> bytes:
        if self._part is None:
            own = self.readings
            steps = np.diff(own.sensor, prepend=0), np.diff(own.time_ms, prepend=self.first_ms)
            sensor_steps, time_steps = (in_planes(each.astype(np.float64)) for each in steps)
            measures = [in_planes(measure) for measure in own.values.T]
            self._part = pack((self.outline, compress((sensor_steps, time_steps, measures, own.lane))))
        return self._part

    def shrink(self) -> None:
        self._part, self.unpacked = self.part, None

    def reaches(self, start_ms: int, end_ms: int) -> bool:
        stretches = zip(self.outline.starts_ms, self.outline.ends_ms, strict=True)
        return any(first_ms < end_ms and last_ms >= start_ms for first_ms, last_ms in stretches)

    def between(self, start_ms: int, end_ms: int) -> Readings:
        readings = self.readings
        return readings[slice(*readings.time_ms.searchsorted((start_ms, end_ms)))]

    def count_since(self, time_ms: int) -> int:
        if time_ms > self.last_ms:
            return 0
        return len(self) if time_ms <= self.first_ms else len(self.between(time_ms, self.last_ms + 1))


class Buffer:
    """Blocks in order of arrival. New readings, however old their times, change only the last and smallest."""

    def __init__(self, sensors: tuple[str, ...], measures: tuple[str, ...]) -> None:
        self._empty = Readings.empty(sensors, measures)
        self._blocks: list[_Block] = []
        self.newest_ms = np.full(len(sensors), NEVER_MS)
        """No reading of a sensor is later."""

    def __len__(self) -> int:
        return sum(map(len, self._blocks))

    @property
    def oldest_ms(self) -> int:
        return min((block.first_ms for block in self._blocks), default=NEVER_MS)

    def count_since(self, time_ms: int) -> int:
        return sum(block.count_since(time_ms) for block in self._blocks)

    def add(self, readings: Readings) -> None:
        block = _Block.of(self._blocks[-1].number + 1 if self._blocks else 0, readings, self._empty)
        self._blocks = merged([*self._blocks, block], self._joined, _LEAST_BLOCK, _MOST_BLOCK)
        np.maximum.at(self.newest_ms, readings.sensor, readings.time_ms)

    def between(self, start_ms: int, end_ms: int, sensors: NDArray[np.int32] | None = None) -> Readings:
        """The readings from `start_ms` up to, but not including, `end_ms`; only those of `sensors`, if given."""
        start_ms, end_ms = int(start_ms), int(end_ms)
        blocks = (block for block in self._blocks if block.last_ms >= start_ms and block.reaches(start_ms, end_ms))
        parts = (block.between(start_ms, end_ms) for block in blocks)
        if sensors is not None:
            wanted = np.zeros(len(self.newest_ms), np.bool_)
            wanted[sensors] = True
            parts = (part[wanted[part.sensor]] for part in parts)
        return Readings.concat([*parts, self._empty])

    def forget_before(self, time_ms: int) -> None:
        """Some older readings may stay, since a block is cut only once most of it is stale."""
        kept = (block for block in self._blocks if block.last_ms >= time_ms)
        self._blocks = [block if block.outline.median_ms >= time_ms else self._cut(block, time_ms) for block in kept]

    def shrink_before(self, time_ms: int) -> None:
        """Earlier readings are not needed soon. The last block stays unpacked, since the next may be joined to it."""
        for block in self._blocks[:-1]:
            if block.unpacked is not None and block.outline.median_ms < time_ms:
                block.shrink()

    def dump(self) -> dict[str, bytes]:
        return {str(block.number): block.part for block in self._blocks}

    def load(self, parts: Mapping[str, bytes], place: NDArray[np.int32]) -> None:
        """`place` gives each sensor of the dump its number now, or -1 if it has gone."""
        is_renumbered = (place != np.arange(len(place))).any()
        for number in sorted(map(int, parts)):
            block = _Block(number, _Outline(*unpack(part := parts[str(number)])[0]), self._empty, part)
            if is_renumbered:
                self._load_readings(number, block.readings, place)
            else:
                self._load_block(block)

    def load_format_1(
        self,
        parts: Mapping[str, bytes],
        place: NDArray[np.int32],
        retimed: Callable[[NDArray[np.int64]], NDArray[np.int64]],
    ) -> None:
        for number in sorted(map(int, parts)):
            sensor, time_ms, values = unpack(parts[str(number)])
            readings = replace(self._empty, sensor=sensor, time_ms=retimed(time_ms), values=values)
            self._load_readings(number, readings, place)

    def _load_readings(self, number: int, readings: Readings, place: NDArray[np.int32]) -> None:
        readings = replace(readings, sensor=place[readings.sensor])
        if len(readings := readings[readings.sensor >= 0]):
            self._load_block(_Block.of(number, readings, self._empty))

    def _load_block(self, block: _Block) -> None:
        block.shrink()
        self._blocks.append(block)
        self.newest_ms[:] = max(self.newest_ms[0], block.last_ms)

    def _cut(self, block: _Block, time_ms: int) -> _Block:
        return _Block.of(block.number, block.between(time_ms, block.last_ms + 1), self._empty)

    def _joined(self, blocks: list[_Block]) -> _Block:
        return _Block.of(blocks[0].number, Readings.concat([block.readings for block in blocks]), self._empty)
