"""The readings of several tables as one set: measures side by side, poor readings masked, and lanes combined."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lagrules.files.headers import key
from lagrules.files.outliers import without_codes, without_negatives, without_strays
from lagrules.files.parts import LANE, Part, Parts, in_order, natural_order
from lagrules.files.pieces import Pieces, bounds_of
from lagrules.files.repeats import once_each
from lagrules.files.request import AbsentError, BlankError, Request
from lagrules.files.series import QUALITY, UNKNOWN, UNNAMED, stem
from lagrules.mining.align.alignment import run_starts
from lagrules.mining.align.lanes import combined
from lagrules.models.errors import InputError
from lagrules.models.readings import WHOLE_STATION, Readings
from lagrules.models.rules import CLOCK
from lagrules.models.settings import MAX_SENSORS, Settings
from lagrules.models.wording import counted, listed


class Merged(NamedTuple):
    pieces: Pieces
    """One reading for each sensor and time that has a value."""
    codes: list[float]
    """The numbers that were found to mean no reading."""
    silent: tuple[str, ...]
    """The sensors that were left out for want of readings."""
    parts: Sequence[Part]
    lanes: Mapping[str, Sequence[str]]
    """What the parts call each sensor, or its lanes."""

    def last_blanks(self, readings: Readings, span_ms: int) -> Readings:
        """A blank reading for each empty or masked cell in the last `span_ms` of `readings`.

        No later reading closes the last ticks, so a worker that is sent these readings would wait for the missing ones.
        """
        lanes, station = _lanes_of(readings.sensors, self.lanes)
        end = int(readings.time_ms.max())

        def cells(own: Readings) -> set[tuple[int, int]]:
            own = own[(own.time_ms >= end - span_ms) & (own.time_ms <= end)]
            return set(zip(own.time_ms.tolist(), own.sensor.tolist(), strict=True))

        written = {(ms, int(station[lane])) for part in self.parts for ms, lane in cells(part.of(lanes))}
        time_ms, sensor = np.array(sorted(written - cells(readings)), np.int64).reshape(-1, 2).T
        values = np.full((len(sensor), readings.values.shape[1]), np.nan)
        return replace(readings, sensor=sensor.astype(np.int32), time_ms=time_ms, values=values)


def merge(read: Parts, request: Request, notes: list[str]) -> Merged:
    parts, options = read.each, request.options
    lanes_of = _stations(parts, request)
    sensors = _chosen(list(lanes_of), request, notes)
    lanes_of = {sensor: lanes_of.get(sensor, [sensor]) for sensor in sensors}
    lanes, _ = _lanes_of(sensors, lanes_of)
    pieces, codes = _side_by_side(parts, lanes, request, notes), list[float]()
    if read.timed and not options.keep_outliers:
        pieces = without_strays(pieces, notes)
    if not read.states and not options.keep_outliers:
        pieces, codes = without_codes(pieces, notes)
    pieces = _masked(pieces, options, notes)
    if lanes != sensors:
        notes.append(f"Combined {counted(len(lanes), 'lane')} into {counted(len(sensors), 'station')}")
        pieces = _combined(pieces, lanes_of)
    source = listed([part.plan.table.name for part in parts])
    if not len(pieces):
        message = "; ".join([f"{source}: no readings", *notes])
        is_misread = not any(pieces.sizes.values()) and any(part.lost for part in parts)
        raise InputError(message) if is_misread else BlankError(message, read.rows)
    if states := read.states:
        if len(pieces.measures) > 1 or lanes != sensors or options.stations:
            raise InputError(f"{source}: text such as {states[0]!r} cannot be combined with other values")
        _note_lookalikes([state for state in states if len(state) > 1], "states", notes)
    silent = _silent(pieces, read.rows, notes)
    if states:
        pieces = pieces.map(lambda piece: replace(piece, measures=(), states=states), measures=(), states=states)
    if options.sensors:  # Each keeps its place, so that readings are numbered as the settings are.
        return Merged(pieces, codes, (), parts, lanes_of)
    return Merged(pieces.only([name for name in sensors if name not in silent]), codes, silent, parts, lanes_of)


def _stations(parts: Sequence[Part], request: Request) -> dict[str, list[str]]:
    """Each sensor of the files, with its lanes or else itself."""
    station_of = {lane: name for name, lanes in request.options.stations.items() for lane in lanes}
    found = list(dict.fromkeys(sensor for part in parts for sensor in part.sizes))
    if unknown := sorted(station_of.keys() - {sensor.partition(LANE)[0] for sensor in found}):
        raise InputError(f"--stations: the data has no sensor {listed(unknown)}")
    if any(part.plan.sensor for part in parts):
        found.sort(key=natural_order)
    stations: dict[str, list[str]] = {}
    for lane in found:
        stations.setdefault(station_of.get(name := lane.partition(LANE)[0], name), []).append(lane)
    return stations


def _lanes_of(stations: Sequence[str], lanes: Mapping[str, Sequence[str]]) -> tuple[tuple[str, ...], NDArray[np.int32]]:
    """Their lanes, and the place among `stations` of each lane's."""
    places = np.arange(len(stations), dtype=np.int32).repeat([len(lanes[station]) for station in stations])
    return tuple(lane for station in stations for lane in lanes[station]), places


def _note_lookalikes(names: Sequence[str], kind: str, notes: list[str]) -> None:
    """Names that differ only in letter case or a full stop stay apart, as they would on a topic, but may be slips."""
    first: dict[str, str] = {}
    for name in names:
        twin = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if twin != name:
            notes.append(f"Took {twin!r} and {name!r} as different {kind}")
            return


def _measures_of(parts: Sequence[Part]) -> list[tuple[str, ...]]:
    """Files that do not say what they measure hold the same thing, unless they cover the same sensors and times."""
    named = {measure for part in parts for measure in part.measures} - {UNNAMED, QUALITY}
    rivals = combinations([part for part in parts if part.measures != (QUALITY,) and any(part.sizes.values())], 2)
    apart = any(UNNAMED in (*a.measures, *b.measures) and _overlap(a, b) for a, b in rivals)
    shared = min(named) if len(named) == 1 else UNKNOWN
    return [
        tuple(measure or (key(stem(part.plan.table)) if apart else shared) for measure in part.measures)
        for part in parts
    ]


def _overlap(a: Part, b: Part) -> bool:
    starts, ends = zip(a.span_ms, b.span_ms, strict=True)
    return 2 * (min(ends) - max(starts)) > max(ends) - min(starts) and not a.sizes.keys().isdisjoint(b.sizes)


def _chosen(found: list[str], request: Request, notes: list[str]) -> tuple[str, ...]:
    wanted = request.options.sensors
    sensors = wanted or tuple(found)
    if wanted and set(wanted).isdisjoint(found):
        raise AbsentError(f"the data has none of the sensors {listed(wanted)}; it has {listed(found) or 'none'}")
    _note_lookalikes(sensors, "sensors", notes)
    if others := sorted(set(found) - set(sensors), key=natural_order):
        notes.append(f"Left out {counted(len(others), 'sensor')} not asked for: {listed(others)}")
    if len(sensors) > MAX_SENSORS and not request.any_size:
        raise InputError(
            f"the data has {len(sensors):,} sensors ({listed(sensors, 3)}) and the limit is {MAX_SENSORS:,}; "
            "divide them with `lagrules init`, choose some with --sensors, or another column with --sensor-column"
        )
    if reserved := [sensor for sensor in sensors if sensor.startswith(CLOCK)]:
        raise InputError(f"the sensor {reserved[0]!r} needs another name: @time and @day are kept for the clock")
    return sensors


def _side_by_side(parts: Sequence[Part], lanes: tuple[str, ...], request: Request, notes: list[str]) -> Pieces:
    by_measures: dict[tuple[str, ...], list[Part]] = {}
    for part, own in zip(parts, _measures_of(parts), strict=True):
        by_measures.setdefault(own, []).append(part)
    found = list(dict.fromkeys(measure for measures in by_measures for measure in measures))
    if lacking := [measure for measure in request.measures if measure not in found]:
        raise AbsentError(f"no file or column holds the measure {listed(lacking)}; the data has {listed(found)}")
    measures = (*(request.measures or (name for name in found if name != QUALITY)), *([QUALITY] * (QUALITY in found)))
    plans = [part.plan for part in parts]
    sets = [
        once_each(without_negatives(_in_turn(same, own, lanes), notes), plans, notes)
        for own, same in by_measures.items()
    ]
    if len(sets) == 1 and sets[0].measures == measures:
        return sets[0]
    sizes = {lane: sum(each.sizes[lane] for each in sets) for lane in lanes}
    return Pieces(sizes, measures, (), lambda sensors: _joined([each.of(sensors) for each in sets], measures))


def _in_turn(parts: Sequence[Part], measures: tuple[str, ...], lanes: tuple[str, ...]) -> Pieces:
    """The readings of tables that hold the same measures."""

    def make(sensors: tuple[str, ...]) -> Readings:
        each = [part.of(sensors) for part in parts if not part.sizes.keys().isdisjoint(sensors)]
        if not each:
            return Readings.empty(sensors, measures)
        return replace(in_order(Readings.concat(each)) if each[1:] else each[0], measures=measures)

    return Pieces({lane: sum(part.sizes.get(lane, 0) for part in parts) for lane in lanes}, measures, (), make)


def _joined(sets: Sequence[Readings], measures: tuple[str, ...]) -> Readings:
    """One reading for each sensor and time, with each measure from the first of `sets` that has it."""

    def widened(own: Readings) -> Readings:
        columns = dict(zip(own.measures, own.values.T, strict=True))
        values = [columns.get(measure, np.broadcast_to(np.nan, len(own))) for measure in measures]
        return replace(own, measures=measures, values=np.column_stack(values))

    every = in_order(Readings.concat([widened(own) for own in sets]))
    is_first = run_starts(every.sensor, every.time_ms)
    joined, row = every[is_first], np.cumsum(is_first) - 1
    for column, values in zip(joined.values.T, every.values.T, strict=True):
        known = np.flatnonzero(~np.isnan(values))
        first_known = known[np.diff(row[known], prepend=-1) > 0]
        column[row[first_known]] = values[first_known]
    return joined


def _masked(pieces: Pieces, options: Settings, notes: list[str]) -> Pieces:
    if QUALITY not in pieces.measures:
        if options.min_quality is not None:
            notes.append("min_quality masks nothing, as no column or file gives a quality (--quality-column)")
        return pieces
    measures = pieces.measures[:-1]

    def those(piece: Readings, *, poor: bool) -> Readings:
        bare = replace(piece, measures=measures, values=piece.values[:, :-1])
        return bare[options.is_poor(piece.values[:, -1]) == poor]

    masked = len(pieces.map(lambda piece: those(piece, poor=True)))
    if options.min_quality is not None:
        notes.append(f"Masked {counted(masked, 'reading')} with a quality below {options.min_quality:g}")
    elif masked:
        notes.append(f"Masked {counted(masked, 'reading')} with a quality of 0 (--min-quality 0 keeps them)")
    return pieces.map(lambda piece: those(piece, poor=False), measures=measures)


def _silent(pieces: Pieces, rows: range | None, notes: list[str]) -> tuple[str, ...]:
    complete = pieces.outline.known.min(axis=1) > 0
    silent = tuple(compress(pieces.sensors, ~complete))
    lack = "readings" if len(pieces.measures) < 2 else f"readings of one of {listed(pieces.measures)}"
    if not complete.any():
        raise BlankError(f"every sensor lacks {lack}; choose what to mine with --measure", rows)
    if silent:
        notes.append(f"No {lack} for {counted(len(silent), 'sensor')}: {listed(silent)}")
    return silent


def _combined(by_lane: Pieces, lanes_of: Mapping[str, Sequence[str]]) -> Pieces:
    def make(stations: tuple[str, ...]) -> Readings:
        lanes, station = _lanes_of(stations, lanes_of)
        readings = by_lane.of(lanes)
        heard = np.bincount(station[np.diff(bounds_of(readings)) > 0], minlength=len(stations))
        lane = (WHOLE_STATION + 1 + readings.sensor).astype(np.uint32)
        return combined(replace(readings, sensors=stations, sensor=station[readings.sensor], lane=lane), heard)

    sizes = {station: sum(by_lane.sizes[lane] for lane in lanes) for station, lanes in lanes_of.items()}
    return replace(by_lane, sizes=sizes, make=make)
