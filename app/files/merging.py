"""The readings of several tables as one set: measures side by side, poor readings masked, and lanes combined."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

from lagrules.files.columns import COUNTS, QUALITY, UNNAMED, AbsentError, Plan, Request, stem
from lagrules.files.headers import counted, key, listed
from lagrules.files.parts import LANE, natural_order
from lagrules.mining.alignment import first_values
from lagrules.models.errors import InputError
from lagrules.models.grid import Grid
from lagrules.models.readings import Readings
from lagrules.models.settings import MAX_SENSORS
from lagrules.models.spans import Span

_MOST_CONFLICTS = 0.25
_SENSOR, _TIME = "@sensor", "@time"
_RESERVED = ("@time", "@day")


def merge(plans: Sequence[Plan], parts: list[Readings], request: Request, notes: list[str]) -> Readings:
    """One reading for each sensor and time that has a value."""
    parts = _name_measures(plans, parts)
    station_of = {lane: name for name, lanes in request.layout.stations.items() for lane in lanes}
    found = list(dict.fromkeys(sensor for part in parts for sensor in part.sensors if sensor))
    if unknown := sorted(station_of.keys() - {sensor.partition(LANE)[0] for sensor in found}):
        raise InputError(f"--stations: the data has no sensor {listed(unknown)}")
    if any(plan.sensor for plan in plans):
        found.sort(key=natural_order)
    stations = {sensor: station_of.get(name := sensor.partition(LANE)[0], name) for sensor in found}
    sensors = _chosen(list(dict.fromkeys(stations.values())), request.settings.sensors, notes)
    wanted = set(sensors)
    lanes = tuple(sensor for sensor in found if stations[sensor] in wanted)
    if all(stations[lane] == lane for lane in lanes):
        lanes = sensors
    parts = [renumbered(part, lanes) for part in parts]
    readings = _masked(_side_by_side(parts, request, notes), request.settings.min_quality, notes)
    if lanes != sensors:
        notes.append(f"Combined {counted(len(lanes), 'lane')} into {counted(len(sensors), 'station')}")
        readings = _combined(readings, sensors, [stations[lane] for lane in lanes])
    return readings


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


def renumbered(readings: Readings, sensors: tuple[str, ...]) -> Readings:
    """The readings of `sensors`, numbered by them."""
    if readings.sensors == sensors:
        return readings
    place = {sensor: index for index, sensor in enumerate(sensors)}
    table = np.array([place.get(sensor, -1) for sensor in readings.sensors], np.int32)
    readings = replace(readings, sensors=sensors, sensor=table[readings.sensor])
    return readings[readings.sensor >= 0] if (table < 0).any() else readings


def note_lookalikes(names: Sequence[str], kind: str, notes: list[str]) -> None:
    """Names that differ only in letter case or a full stop stay apart, as they would on a topic, but may be slips."""
    first: dict[str, str] = {}
    for name in names:
        twin = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if twin != name:
            notes.append(f"Took {twin!r} and {name!r} as different {kind}")
            return


def _name_measures(plans: Sequence[Plan], parts: list[Readings]) -> list[Readings]:
    """Files that do not say what they measure hold the same thing, unless they cover the same sensors and times."""
    unnamed = [index for index, part in enumerate(parts) if UNNAMED in part.measures]
    named = {measure for part in parts for measure in part.measures} - {UNNAMED, QUALITY}
    rivals = (pair for pair in combinations([part for part in parts if part.measures != (QUALITY,)], 2))
    apart = bool(unnamed) and any(UNNAMED in (*a.measures, *b.measures) and _overlap(a, b) for a, b in rivals)
    for index in unnamed:
        name = key(stem(plans[index].table)) if apart else min(named) if len(named) == 1 else "value"
        parts[index] = replace(parts[index], measures=tuple(measure or name for measure in parts[index].measures))
    return parts


def _overlap(a: Readings, b: Readings) -> bool:
    if not len(a) or not len(b) or set(a.sensors).isdisjoint(b.sensors):
        return False
    starts, ends = zip(*(sorted((part.time_ms[0], part.time_ms[-1])) for part in (a, b)), strict=True)
    return bool(2 * (min(ends) - max(starts)) > max(ends) - min(starts))


def _chosen(found: list[str], wanted: tuple[str, ...], notes: list[str]) -> tuple[str, ...]:
    sensors = wanted or tuple(found)
    if wanted and set(wanted).isdisjoint(found):
        raise AbsentError(f"the data has none of the sensors {listed(wanted)}; it has {listed(found)}")
    note_lookalikes(sensors, "sensors", notes)
    if others := sorted(set(found) - set(sensors), key=natural_order):
        notes.append(f"Left out {counted(len(others), 'sensor')} not asked for: {listed(others)}")
    if len(sensors) > MAX_SENSORS:
        raise InputError(
            f"the data has {len(sensors):,} sensors ({listed(sensors, 3)}) and the limit is {MAX_SENSORS:,}; "
            "choose some with --sensors, or another column with --sensor-column"
        )
    if reserved := [sensor for sensor in sensors if sensor.startswith(_RESERVED)]:
        raise InputError(f"the sensor {reserved[0]!r} needs another name: @time and @day are kept for the clock")
    return sensors


def _side_by_side(parts: list[Readings], request: Request, notes: list[str]) -> Readings:
    by_measures: dict[tuple[str, ...], list[Readings]] = {}
    for part in parts:
        by_measures.setdefault(part.measures, []).append(part)
    found = list(dict.fromkeys(measure for measures in by_measures for measure in measures))
    if lacking := [measure for measure in request.measures if measure not in found]:
        raise AbsentError(f"no file or column holds the measure {listed(lacking)}; the data has {listed(found)}")
    measures = (*(request.measures or (name for name in found if name != QUALITY)), *([QUALITY] * (QUALITY in found)))
    sets = [_once_each(Readings.concat(same) if same[1:] else same[0], notes) for same in by_measures.values()]
    if len(sets) == 1 and sets[0].measures == measures:
        return sets[0]
    frames = [_frame(readings) for readings in sets]
    joined = (
        pl.concat(frames, how="diagonal")
        .group_by(_SENSOR, _TIME, maintain_order=True)
        .agg(pl.all().drop_nulls().first())
    )
    return _readings(joined, sets[0].sensors, measures)


def _once_each(readings: Readings, notes: list[str]) -> Readings:
    what = ", ".join(readings.measures).replace(QUALITY, "quality")
    gaps = np.isnan(readings.values).sum(axis=0).tolist()
    for measure, count in zip(readings.measures, gaps, strict=True):
        if count and measure != QUALITY:
            notes.append(f"No {measure} in {count:,} of {len(readings):,} cells: empty, or marked as missing")
    if all(gaps):
        readings = readings[~readings.blank]
    if _plainly_distinct(readings):
        return readings
    kept, conflicts = first_values(readings)
    if len(conflicts):
        sensor = readings.sensors[readings.sensor[conflicts[0]]].partition(LANE)[0]
        time = int(readings.time_ms[conflicts[0]])
        example = f"{sensor} at {Grid(Span(1000)).label(time // 1000) if abs(time) > 1e8 else time}"
        if len(conflicts) > max(_MOST_CONFLICTS * len(readings), 1):
            raise InputError(
                f"{len(conflicts):,} of {len(readings):,} readings differ from another of the same sensor and time, "
                f"such as {example}; name the column that tells them apart with --sensor-column, --lane-column or "
                "--time-column"
            )
        notes.append(
            f"Left out {counted(len(conflicts), 'reading')} of {what} in conflict with an earlier one, "
            f"such as {example} (if the clocks went back then, give --timezone)"
        )
    if repeats := len(readings) - len(kept) - len(conflicts):
        notes.append(f"Left out {counted(repeats, 'exact repeat')} of {what}")
    return readings if len(kept) == len(readings) else readings[np.sort(kept)]


def _plainly_distinct(readings: Readings) -> bool:
    """Whether no sensor and time comes twice, as far as can be seen without sorting."""
    sensor, time_ms = readings.sensor, readings.time_ms
    if ((sensor[1:] > sensor[:-1]) | ((sensor[1:] == sensor[:-1]) & (time_ms[1:] > time_ms[:-1]))).all():
        return True
    if not (time_ms[1:] >= time_ms[:-1]).all():
        return False
    moved = time_ms[1:] != time_ms[:-1]
    if (moved | (sensor[1:] > sensor[:-1])).all():
        return True
    cells = (np.count_nonzero(moved) + 1) * len(readings.sensors)
    if cells > 16 * len(readings):
        return False
    seen = np.zeros(cells, np.bool_)
    seen[sensor[0]] = seen[np.cumsum(moved) * len(readings.sensors) + sensor[1:]] = True
    return bool(np.count_nonzero(seen) == len(readings))


def _masked(readings: Readings, min_quality: float | None, notes: list[str]) -> Readings:
    if min_quality is None:
        return readings
    if QUALITY not in readings.measures:
        notes.append("min_quality masks nothing, as no column or file gives a quality (--quality-column)")
        return readings
    poor = readings.values[:, -1] < min_quality
    readings = replace(readings, measures=readings.measures[:-1], values=readings.values[:, :-1])
    blank = readings.blank
    notes.append(f"Masked {counted(int((poor & ~blank).sum()), 'reading')} with a quality below {min_quality:g}")
    return readings[~poor & ~blank]


def _combined(readings: Readings, stations: tuple[str, ...], station_of_lane: list[str]) -> Readings:
    """Counts add up and other measures are averaged. A lane without a reading counts as the mean of the others."""
    place = {station: index for index, station in enumerate(stations)}
    station = np.array([place[name] for name in station_of_lane], np.int32)
    frame = _frame(replace(readings, sensor=station[readings.sensor]))
    result = _readings(frame.group_by(_SENSOR, _TIME, maintain_order=True).mean(), stations, readings.measures)
    lanes = np.bincount(station[np.unique(readings.sensor)], minlength=len(stations))[result.sensor, None]
    is_count = [not set(key(measure).split("_")).isdisjoint(COUNTS) for measure in readings.measures]
    return replace(result, values=np.where(is_count, (result.values * lanes).round(9), result.values))


def _frame(readings: Readings) -> pl.DataFrame:
    values = dict(zip(readings.measures, readings.values.T, strict=True))
    return pl.DataFrame({_SENSOR: readings.sensor, _TIME: readings.time_ms, **values}, nan_to_null=True)


def _readings(frame: pl.DataFrame, sensors: tuple[str, ...], measures: tuple[str, ...]) -> Readings:
    return Readings(
        sensors, measures, (), frame[_SENSOR].to_numpy(), frame[_TIME].to_numpy(), frame[list(measures)].to_numpy()
    )
