"""The readings of several tables as one set: measures side by side, poor readings masked, and lanes combined."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress, filterfalse
from typing import NamedTuple

import numpy as np
import polars as pl

from lagrules.files.cells import sampled
from lagrules.files.headers import key
from lagrules.files.outliers import blank_negatives, without_codes, without_strays
from lagrules.files.parts import LANE, Parts, has_values, natural_order
from lagrules.files.repeats import once_each
from lagrules.files.request import AbsentError, BlankError, Request
from lagrules.files.series import QUALITY, UNKNOWN, UNNAMED, Plan, stem
from lagrules.mining.align.lanes import combined
from lagrules.models.errors import InputError
from lagrules.models.readings import WHOLE_STATION, Readings
from lagrules.models.settings import MAX_SENSORS, Settings
from lagrules.models.wording import counted, listed

_SENSOR, _TIME = "@sensor", "@time"
_RESERVED = ("@time", "@day")


class Merged(NamedTuple):
    readings: Readings
    """One for each sensor and time that has a value."""
    codes: list[float]
    """The numbers that were found to mean no reading."""
    silent: tuple[str, ...]
    """The sensors that were left out for want of readings."""


def merge(plans: Sequence[Plan], read: Parts, request: Request, notes: list[str]) -> Merged:
    parts = _name_measures(plans, read.readings)
    station_of = {lane: name for name, lanes in request.options.stations.items() for lane in lanes}
    found = list(dict.fromkeys(sensor for part in parts for sensor in part.sensors if sensor))
    if unknown := sorted(station_of.keys() - {sensor.partition(LANE)[0] for sensor in found}):
        raise InputError(f"--stations: the data has no sensor {listed(unknown)}")
    if any(plan.sensor for plan in plans):
        found.sort(key=natural_order)
    stations = {sensor: station_of.get(name := sensor.partition(LANE)[0], name) for sensor in found}
    sensors = _chosen(list(dict.fromkeys(stations.values())), request, notes)
    wanted = set(sensors)
    lanes = tuple(sensor for sensor in found if stations[sensor] in wanted)
    if all(stations[lane] == lane for lane in lanes):
        lanes = sensors
    parts = [_renumbered(part, lanes) for part in parts]
    for part in parts:
        blank_negatives(part, notes)
    readings, codes = _side_by_side(parts, plans, request, notes), list[float]()
    if read.timed and not request.options.keep_outliers:
        readings = without_strays(readings, notes)
    if not read.states and not request.options.keep_outliers:
        readings, codes = without_codes(readings, notes)
    readings = _masked(readings, request.options, notes)
    if lanes != sensors:
        notes.append(f"Combined {counted(len(lanes), 'lane')} into {counted(len(sensors), 'station')}")
        readings = _combined(readings, sensors, [stations[lane] for lane in lanes])
    source = listed([plan.table.name for plan in plans])
    if not len(readings):
        message = "; ".join([f"{source}: no readings", *notes])
        is_misread = not any(map(len, parts)) and any(has_values(plan).any() for plan in plans)
        raise InputError(message) if is_misread else BlankError(message, read.rows)
    if states := read.states:
        if len(readings.measures) > 1 or lanes != sensors or request.options.stations:
            raise InputError(f"{source}: text such as {states[0]!r} cannot be combined with other values")
        _note_lookalikes([state for state in states if len(state) > 1], "states", notes)
        readings = replace(readings, measures=(), states=states)
    readings = _without_silent(readings, bool(request.options.sensors), read.rows, notes)
    return Merged(readings, codes, tuple(filterfalse(set(readings.sensors).__contains__, sensors)))


def with_last_blanks(
    readings: Readings, parts: Sequence[Readings], stations: Mapping[str, Sequence[str]], span_ms: int
) -> Readings:
    """Add a blank reading for each empty or masked cell of the last `span_ms`.

    No later reading closes the last ticks, so a worker that is sent these readings would wait for the missing ones.
    """
    if sum(map(len, parts)) == len(readings):
        return readings
    place = {sensor: index for index, sensor in enumerate(readings.sensors)}
    place |= {lane: place[station] for station, lanes in stations.items() if station in place for lane in lanes}
    end = int(readings.time_ms.max())

    def cells(part: Readings) -> set[tuple[int, int]]:
        part = part[(part.time_ms >= end - span_ms) & (part.time_ms <= end)]
        table = np.array([place.get(sensor.partition(LANE)[0], -1) for sensor in part.sensors], np.intp)
        return set(zip(part.time_ms.tolist(), table[part.sensor].tolist(), strict=True))

    blanks = [cell for cell in sorted(set().union(*map(cells, parts)) - cells(readings)) if cell[1] >= 0]
    time_ms, sensor = np.array(blanks, np.int64).reshape(-1, 2).T
    values = np.full((len(blanks), readings.values.shape[1]), np.nan)
    return Readings.concat(
        [readings, replace(readings, sensor=sensor.astype(np.int32), time_ms=time_ms, values=values)]
    )


def _renumbered(readings: Readings, sensors: tuple[str, ...]) -> Readings:
    """The readings of `sensors`, numbered by them."""
    if readings.sensors == sensors:
        return readings
    place = {sensor: index for index, sensor in enumerate(sensors)}
    table = np.array([place.get(sensor, -1) for sensor in readings.sensors], np.int32)
    readings = replace(readings, sensors=sensors, sensor=table[readings.sensor])
    return readings[readings.sensor >= 0] if (table < 0).any() else readings


def _note_lookalikes(names: Sequence[str], kind: str, notes: list[str]) -> None:
    """Names that differ only in letter case or a full stop stay apart, as they would on a topic, but may be slips."""
    first: dict[str, str] = {}
    for name in names:
        twin = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if twin != name:
            notes.append(f"Took {twin!r} and {name!r} as different {kind}")
            return


def _name_measures(plans: Sequence[Plan], parts: Sequence[Readings]) -> list[Readings]:
    """Files that do not say what they measure hold the same thing, unless they cover the same sensors and times."""
    named = {measure for part in parts for measure in part.measures} - {UNNAMED, QUALITY}
    rivals = combinations([part for part in parts if part.measures != (QUALITY,) and len(part)], 2)
    apart = any(UNNAMED in (*a.measures, *b.measures) and _overlap(a, b) for a, b in rivals)
    shared = min(named) if len(named) == 1 else UNKNOWN
    names = [key(stem(plan.table)) if apart else shared for plan in plans]
    return [
        replace(part, measures=tuple(measure or name for measure in part.measures))
        for part, name in zip(parts, names, strict=True)
    ]


def _overlap(a: Readings, b: Readings) -> bool:
    if set(a.sensors).isdisjoint(b.sensors):
        return False
    starts, ends = [part.time_ms.min() for part in (a, b)], [part.time_ms.max() for part in (a, b)]
    return bool(2 * (min(ends) - max(starts)) > max(ends) - min(starts))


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
    if reserved := [sensor for sensor in sensors if sensor.startswith(_RESERVED)]:
        raise InputError(f"the sensor {reserved[0]!r} needs another name: @time and @day are kept for the clock")
    return sensors


def _side_by_side(parts: list[Readings], plans: Sequence[Plan], request: Request, notes: list[str]) -> Readings:
    by_measures: dict[tuple[str, ...], list[Readings]] = {}
    for part in parts:
        by_measures.setdefault(part.measures, []).append(part)
    found = list(dict.fromkeys(measure for measures in by_measures for measure in measures))
    if lacking := [measure for measure in request.measures if measure not in found]:
        raise AbsentError(f"no file or column holds the measure {listed(lacking)}; the data has {listed(found)}")
    measures = (*(request.measures or (name for name in found if name != QUALITY)), *([QUALITY] * (QUALITY in found)))
    sets = [once_each(Readings.concat(same) if same[1:] else same[0], plans, notes) for same in by_measures.values()]
    if len(sets) == 1 and sets[0].measures == measures:
        return sets[0]
    frames = [_frame(readings) for readings in sets]
    joined = (
        pl.concat(frames, how="diagonal")
        .group_by(_SENSOR, _TIME, maintain_order=True)
        .agg(pl.all().drop_nulls().first())
    )
    return _readings(joined, sets[0].sensors, measures)


def _masked(readings: Readings, options: Settings, notes: list[str]) -> Readings:
    if QUALITY not in readings.measures:
        if options.min_quality is not None:
            notes.append("min_quality masks nothing, as no column or file gives a quality (--quality-column)")
        return readings
    poor = options.is_poor(readings.values[:, -1])
    readings = replace(readings, measures=readings.measures[:-1], values=readings.values[:, :-1])
    blank = readings.blank
    masked = int(np.count_nonzero(poor & ~blank))
    if options.min_quality is not None:
        notes.append(f"Masked {counted(masked, 'reading')} with a quality below {options.min_quality:g}")
    elif masked:
        notes.append(f"Masked {counted(masked, 'reading')} with a quality of 0 (--min-quality 0 keeps them)")
    return readings[~poor & ~blank]


def _without_silent(readings: Readings, asked_for: bool, rows: range | None, notes: list[str]) -> Readings:
    """A sensor that was asked for keeps its place, so that readings are numbered as the settings are."""
    complete = np.ones(len(readings.sensors), np.bool_)
    for column in readings.values.T:
        heard = np.zeros_like(complete)
        for rows_seen in (sampled(len(column)), slice(None)):  # A sample mostly has every sensor.
            if not heard.all():
                heard[readings.sensor[rows_seen][~np.isnan(column[rows_seen])]] = True
        complete &= heard
    silent = list(compress(readings.sensors, ~complete))
    lack = "readings" if len(readings.measures) < 2 else f"readings of one of {listed(readings.measures)}"
    if not complete.any():
        raise BlankError(f"every sensor lacks {lack}; choose what to mine with --measure", rows)
    if silent:
        notes.append(f"No {lack} for {counted(len(silent), 'sensor')}: {listed(silent)}")
    return readings if asked_for else _renumbered(readings, tuple(compress(readings.sensors, complete)))


def _combined(readings: Readings, stations: tuple[str, ...], station_of_lane: list[str]) -> Readings:
    """`readings` has a sensor for each lane."""
    place = {station: index for index, station in enumerate(stations)}
    station = np.array([place[name] for name in station_of_lane], np.int32)
    lanes = np.bincount(station[np.unique(readings.sensor)], minlength=len(stations))
    lane = (WHOLE_STATION + 1 + readings.sensor).astype(np.uint32)
    return combined(replace(readings, sensors=stations, sensor=station[readings.sensor], lane=lane), lanes)


def _frame(readings: Readings) -> pl.DataFrame:
    values = dict(zip(readings.measures, readings.values.T, strict=True))
    return pl.DataFrame({_SENSOR: readings.sensor, _TIME: readings.time_ms, **values}, nan_to_null=True)


def _readings(frame: pl.DataFrame, sensors: tuple[str, ...], measures: tuple[str, ...]) -> Readings:
    return Readings(
        sensors, measures, (), frame[_SENSOR].to_numpy(), frame[_TIME].to_numpy(), frame[list(measures)].to_numpy()
    )
