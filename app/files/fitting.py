"""The settings that readings suggest: the step, and cuts."""

from collections import Counter
from collections.abc import Iterator
from itertools import compress
from statistics import median_low
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lagrules.files.cells import sampled
from lagrules.files.headers import key
from lagrules.files.pieces import Pieces
from lagrules.files.series import UNKNOWN
from lagrules.mining.align.breaks import natural_breaks
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.grid import Grid
from lagrules.models.layout import FileOptions
from lagrules.models.measures import is_occupancy, is_speed
from lagrules.models.spans import DAY_MS, HOUR_MS, Span
from lagrules.models.states import plain_labels
from lagrules.models.wording import counted, listed

_MONTH_MS = 30.44 * DAY_MS
_ROUND_SECONDS = (1, 2, 5, 10, 15, 20, 30, *(60 * m for m in (1, 2, 5, 10, 15, 20, 30, 60, 120, 180, 360, 720, 1440)))
_SAMPLE = 1_000_000
_MOST_FITTED, _STRETCH = 6_000_000, 16
_FITTED_CLASSES = 3
_CUTS_SHOWN = 24
_HIGH = 0.9  # The quantile that stands for a sensor's scale, and for a road's free speed.
_SAME_SCALE = 1.4  # Speed limits differ by less than this along a road, and miles and kilometres by more.
_SAME_UNIT = 10  # A sensor may always be slow, or seldom occupied, but not as a fraction is beside a percentage.
_NEARLY_ALL = 0.8  # Where fewer sensors agree, the columns are different things, and those that do agree by accident.
_STUCK = 0.25  # The share of a sensor's values that may repeat the one before, beyond what is usual.
_JAMMED, _FREE = 0.6, 0.8  # As shares of the free speed: 42 and 56 mph, where that is 70.
_IN_FREE_FLOW = 0.92  # On four real road networks, the upper break lies at 0.76 to 0.87 of the free speed.

Cuts = tuple[float, ...]
Values = NDArray[np.float64]


def infer_period(pieces: Pieces) -> Span | None:
    """How often a sensor usually reports; None if none reports twice."""
    # Whole sensors are sampled, since a sample of rows would have wider gaps than the data.
    repeating = tuple(compress(pieces.sensors, pieces.outline.readings > 1))
    sample = pieces.of(repeating[:: -(-len(pieces) // _SAMPLE)])
    gaps = np.diff(sample.time_ms)[sample.sensor[1:] == sample.sensor[:-1]]
    if not len(gaps):
        return None
    gaps = gaps[sampled(len(gaps))]
    # A local day may be an hour shorter or longer.
    days = np.round(gaps / DAY_MS).astype(np.int64) * DAY_MS
    gaps = np.where((days > 0) & (abs(gaps - days) == HOUR_MS), days, gaps)
    sizes, counts = np.unique(gaps, return_counts=True)
    usual = int(sizes[counts.argmax()])
    months = round(usual / _MONTH_MS)
    if months and abs(usual - months * _MONTH_MS) <= 2.5 * DAY_MS and (len(sizes) > 1 or usual % (7 * DAY_MS)):
        return Span(months, "month")
    on_grid = counts[sizes % usual == 0].sum() >= 0.8 * len(gaps)
    if usual < 1000 or (on_grid and usual % 1000 == 0):
        return Span(usual)
    middle = float(np.median(gaps))
    if middle > 1.5 * DAY_MS:
        return Span(round(middle / DAY_MS) * DAY_MS)
    return Span(1000 * min(_ROUND_SECONDS, key=lambda seconds: abs(np.log(1000 * seconds / middle))))


def choose_step(given: Span | None, period: Span | None, notes: list[str]) -> Span:
    """The step for readings that have times, and are `period` apart."""
    if (step := given or period) is None:
        raise InputError("no sensor has two readings, so the length of a tick is unknown; give --step")
    if step.unit == "tick":
        raise ConfigError("step: the data has times, so write the step like 5m")
    if period and period.ms > 1.5 * step.ms:
        notes.append(f"Readings are about {period} apart, so most ticks of {step} have none")
    return step


def choose_classes(pieces: Pieces, options: FileOptions, grid: Grid, notes: list[str]) -> dict[str, Any]:
    """The setting `states`: for each measure, the cuts of the options, or else those of the group, or fitted ones.

    Where there is one measure, the options may also give single sensors their own cuts and labels.
    """
    given_cuts, own_cuts = _by_name(options, "cuts", pieces)
    given_labels, own_labels = _by_name(options, "labels", pieces)
    if any(len(labels) == 1 for labels in (*given_labels.values(), *own_labels.values())):
        raise ConfigError("--labels needs two or more classes")
    states = {}
    for measure in pieces.measures:
        cuts, labels = given_cuts[measure], given_labels[measure]
        classes = options.states[measure].model_dump() if measure in options.states else {}
        by_sensor = dict(own_cuts)
        if cuts:
            same = len(cuts) == len(classes.get("cuts", ()))
            classes = {"cuts": cuts, "labels": classes["labels"] if same else ()}
        elif not classes:
            values = {sensor: own for sensor, own in _means(pieces, measure, grid) if sensor not in own_cuts}
            for sensor in [sensor for sensor in own_labels if sensor in values]:
                by_sensor |= _fit_cuts({sensor: values.pop(sensor)}, measure, len(own_labels[sensor]), notes)
            by_sensor |= _fit_cuts(values, measure, len(labels) or _FITTED_CLASSES, notes)
            classes = {"cuts": _usual_cuts(by_sensor, len(labels), measure)}
        classes |= {"labels": labels} if labels else {}
        states[measure] = _with_own_classes(classes, by_sensor, own_labels)
    return states


def _by_name(options: FileOptions, option: str, pieces: Pieces) -> tuple[dict[str, tuple[Any, ...]], ...]:
    """What `cuts` or `labels` gives each measure, and what it gives single sensors.

    A measure that the files do not name may be called anything.
    """
    given: dict[str, tuple[Any, ...]] = getattr(options, option)
    measures, known = pieces.measures, set(map(key, pieces.measures))
    sensors = {sensor.casefold(): sensor for sensor in pieces.sensors} if len(measures) == 1 else {}
    own = {name: sensors[name.casefold()] for name in given if name.casefold() in sensors and key(name) not in known}
    table = {name: values for name, values in given.items() if name not in own}
    unknown = [name for name in table if name and key(name) not in known]
    if unknown and (known != {UNKNOWN} or len(given) > 1):
        among = f"the measures, {listed(measures)}" + (f", or the sensors, {listed(pieces.sensors)}" * bool(sensors))
        raise ConfigError(f"--{option}: {unknown[0]} is not among {among}")
    if option == "cuts" and "" in table and len(known) > len(table):
        example = f"{measures[0]}={','.join(f'{cut:g}' for cut in table[''])}"
        raise ConfigError(f"--cuts: say which of {listed(measures)} they are for, as in {example}")
    by_key = {key(name): values for name, values in table.items()}
    otherwise = table[unknown[0]] if unknown else table.get("", ())
    by_measure = {measure: by_key.get(key(measure)) or otherwise for measure in measures}
    return by_measure, {sensor: given[name] for name, sensor in own.items()}


def _with_own_classes(
    classes: dict[str, Any], cuts: dict[str, Cuts], labels: dict[str, tuple[str, ...]]
) -> dict[str, Any]:
    """A sensor with another number of cuts than the rest, and no labels of its own, gets plain ones."""
    plain = {sensor: plain_labels(len(own) + 1) for sensor, own in cuts.items() if len(own) != len(classes["cuts"])}
    by_sensor = classes.get("by_sensor", {}) | cuts
    return classes | {
        "by_sensor": {sensor: own for sensor, own in by_sensor.items() if own != classes["cuts"]},
        "labels_by_sensor": classes.get("labels_by_sensor", {}) | plain | labels,
    }


def _means(pieces: Pieces, measure: str, grid: Grid) -> Iterator[tuple[str, Values]]:
    """Each sensor's means over ticks. Of many, a sample in stretches, which still show a stuck sensor."""
    share, random = _MOST_FITTED / len(pieces), np.random.default_rng(0)
    for sensor, own in pieces.means(pieces.measures.index(measure), grid):
        is_taken = random.random(1 + len(own) // _STRETCH) < share
        yield sensor, own[is_taken.repeat(_STRETCH)[: len(own)]] if is_taken[:-1].any() else own.copy()


def _fit_cuts(values: dict[str, Values], measure: str, classes: int, notes: list[str]) -> dict[str, Cuts]:
    """Natural breaks, in the values of all the sensors that share a scale together and in those of each other one."""
    sharing = _on_one_scale(values, measure.lower())
    cuts = {sensor: _breaks(own, measure, classes) for sensor, own in values.items() if sensor not in sharing}
    shown = [f"{sensor} {_in_words(own)}" for sensor, own in cuts.items()]
    if sharing:
        shared = _breaks(np.concatenate(_not_stuck([values[sensor] for sensor in sharing])), measure, classes)
        shown.insert(0, f"{_in_words(shared)} for {'' if cuts else 'all '}{counted(len(sharing), 'sensor')}")
        cuts |= dict.fromkeys(sharing, shared)
    rest = " (lagrules init prints them all)" if len(shown) > _CUTS_SHOWN else ""
    if shown:
        notes.append(f"Fitted cuts for {measure} (--cuts): {listed(shown, _CUTS_SHOWN)}{rest}")
    return cuts


def _not_stuck(columns: list[Values]) -> list[Values]:
    """Without those that stand still far more than most. A detector stuck at 0 would get a class to itself."""
    repeats = [np.count_nonzero(own[1:] == own[:-1]) / len(own) for own in columns]
    most = float(np.median(repeats)) + _STUCK
    return [own for own, share in zip(columns, repeats, strict=True) if share <= most]


def _on_one_scale(values: dict[str, Values], measure: str) -> set[str]:
    """The sensors that are never negative and reach about as high as most do, if nearly all sensors are such.

    High values are what a road's sensors have in common: one that jams and one that never does share a free speed.
    """
    highs = {sensor: _high(own) for sensor, own in values.items() if own.min() >= 0}
    usual = median_low(highs.values()) if highs else 0
    above = _SAME_UNIT if is_occupancy(measure) else _SAME_SCALE
    below = _SAME_UNIT if is_speed(measure) else above
    alike = {sensor for sensor, high in highs.items() if usual / below < high < usual * above}
    return alike if len(alike) >= max(2, _NEARLY_ALL * len(values)) else set()


def _breaks(values: Values, measure: str, classes: int) -> Cuts:
    cuts, free = natural_breaks(values, classes), _high(values)
    splits_free_flow = cuts[0] > _FREE * free or (classes == _FITTED_CLASSES and cuts[-1] > _IN_FREE_FLOW * free)
    if not is_speed(measure) or free <= 0 or not splits_free_flow:
        return cuts
    # Breaks in the speeds of a road that seldom jams would make two classes of its noise.
    shares = np.linspace(_JAMMED, _FREE, classes - 1)
    return tuple(float(f"{share * free:.3g}") for share in shares)


def _high(values: Values) -> float:
    rank = int(_HIGH * (len(values) - 1))
    return float(np.partition(values, rank)[rank])


def _usual_cuts(by_sensor: dict[str, Cuts], classes: int, measure: str) -> Cuts:
    """For sensors with none of their own: the median of those that make as many classes, or else as most do."""
    sizes = Counter(len(cuts) for cuts in by_sensor.values())
    size = classes - 1 if classes else max(sizes, key=sizes.__getitem__, default=_FITTED_CLASSES - 1)
    if not sizes[size]:
        raise InputError(f"there are no readings of {measure} to fit {counted(size, 'cut')} to; give --cuts")
    columns = zip(*(cuts for cuts in by_sensor.values() if len(cuts) == size), strict=True)
    return tuple(sorted(column)[len(column) // 2] for column in columns)


def _in_words(cuts: Cuts) -> str:
    return "/".join(f"{cut:g}" for cut in cuts)
