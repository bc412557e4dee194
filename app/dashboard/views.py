"""What the page is told of a group. The live dashboard and the report both say it this way."""

import zlib
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import pairwise
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from lagrules.mining.arrivals.counting import FAILED, HELD, count
from lagrules.mining.arrivals.records import arrival_of, is_arrival
from lagrules.mining.episodes.items import ranges
from lagrules.mining.rules.occasions import outcomes, parts_of
from lagrules.models.events import Events
from lagrules.models.measures import is_speed
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS, MINUTE_MS
from lagrules.models.survey import Survey

MAX_RULES = 3000
"""The page holds this many rules, and says so when there are more."""

Record = Mapping[str, Any]

_UNSELECTED = (
    "These rules meet the thresholds, but were not tested against chance. Most only say that a state lasts, "
    "so they do not tell which sensor leads."
)
_COUNTS = ("support", "precursor_support", "confidence", "coverage")
_RULE_FIELDS = (
    *("id", "kind", "precursor", "successor", "lag", "lag_min", "lag_max", "sentence"),
    *("baseline", "lift", "doubtful", "p_value", "confidence_low", "confidence_high"),
    *(f"{name}{bound}" for name in _COUNTS for bound in ("", "_min", "_max")),
)


def configured_states(settings: Settings) -> tuple[str, ...]:
    """The states that the cuts give, with the calm end of a measure first: it gets the palest colour."""
    states = tuple(dict.fromkeys(settings.combinations().values()))
    if len(settings.measures) != 1:
        return states
    if settings.targets:
        plain = ranges(settings)
        low_is_trouble = any(states[0] in plain.get(target, [target]) for target in settings.targets)
    else:
        low_is_trouble = is_speed(settings.measures[0]) or states[0] == "congested"
    return states[::-1] if low_is_trouble else states


def scale_view(settings: Settings) -> dict[str, Any]:
    """What the page needs to colour states and to say times."""
    states, places = configured_states(settings), _places(settings)
    return {"states": states, "places": places, "step": vars(settings.grid.step), "timezone": settings.timezone}


def events_view(events: Events, settings: Settings, after: int | None = None) -> dict[str, Any]:
    """The diagram's data: all of it, or what a page lacks that has the ticks up to `after`."""
    new = events if after is None else events[int(np.searchsorted(events.ticks, after, "right")) :]
    return {
        "sensors": events.sensors,
        **scale_view(settings),
        "states": events.states,
        "events": {
            "whole": after is None,
            "after": after,
            "first": int(events.ticks[0]) if events else 0,
            "ticks": _packed(new.ticks, "<f8"),
            "codes": _packed(new.codes, "<i2"),
        },
    }


def rule_view(rule: Record) -> Record:
    return {field: rule[field] for field in _RULE_FIELDS if rule.get(field) is not None}


def rules_view(held: Sequence[Record], total: int, misses: Sequence[Record], settings: Settings) -> dict[str, Any]:
    notes = [_UNSELECTED] if settings.all else []
    if len(held) < total:
        which = "support and lift" if settings.all else "score"
        notes.append(f"This page holds the {len(held):,} of {total:,} rules with the highest {which}.")
    return {
        "rules": list(map(rule_view, held)),
        "ruleCount": total,
        "rulesNote": " ".join(notes) or None,
        "selected": not settings.all,
        "misses": list(map(rule_view, misses)),
    }


def survey_view(survey: Survey) -> Record:
    findings = {name: getattr(survey, name) for name in ("bottlenecks", "doubts", "unexpected")}
    return {name: [each._asdict() for each in found] for name, found in findings.items()} | {"notes": survey.notes}


def forecasts_view(records: Iterable[Record], sensors: Sequence[str], settings: Settings) -> list[dict[str, Any]]:
    """Each forecast with its cell of the diagram, and the plain `states` that it is about: several for a range."""
    row_of, tick_at = {sensor: row for row, sensor in enumerate(sensors)}, cache(settings.grid.tick_at)
    plain = {name: sorted(states) for name, states in ranges(settings).items()}
    return [
        {
            "row": row_of[record["sensor"]],
            "tick": tick_at(forecast["time"]),
            "states": plain.get(forecast["state"], [forecast["state"]]),
            **{field: forecast[field] for field in ("probability", "baseline", "rules")},
            **{field: forecast.get(field) for field in ("cause", "leader")},
        }
        for record in records
        if record["sensor"] in row_of
        for forecast in record["forecasts"]
    ]


def outcomes_views(rules: Sequence[Record], events: Events, settings: Settings) -> dict[str, Record]:
    """By id, the ticks at which each rule's precursor started, by what came of it.

    An arrival rule also has `arrived`, the tick at which the successor came for each occasion that held, and `delays`,
    pairs of a delay and how many of all the occasions had it.
    """
    found = {rule["id"]: _state_outcomes(rule, events, settings) for rule in rules if not is_arrival(rule)}
    if arrivals := list(filter(is_arrival, rules)):
        occasions = count(list(map(arrival_of, arrivals)), _narrowed(events, arrivals), settings).occasions
        bounds = np.searchsorted(occasions.rule, np.arange(len(arrivals) + 1))
        for rule, (first, end) in zip(arrivals, pairwise(bounds), strict=True):
            ticks, delay, outcome = (each[first:end] for each in (occasions.start, occasions.delay, occasions.outcome))
            found[rule["id"]] = {
                **_by_outcome(ticks, outcome == HELD, outcome == FAILED),
                "arrived": _gaps((ticks + delay)[outcome == HELD]),
                "delays": np.column_stack(np.unique(delay[delay > 0], return_counts=True)).tolist(),
            }
    return found


def time_in_words(tick: int, settings: Settings) -> str:
    grid = settings.grid
    if not grid.timed:
        return f"row {tick:,}"
    pattern = "%Y-%m-%d" + (" %H:%M" if grid.step.ms % DAY_MS else "") + (":%S" if grid.step.ms % MINUTE_MS else "")
    return datetime.fromisoformat(grid.label(tick)).astimezone(ZoneInfo(settings.timezone)).strftime(pattern)


def _state_outcomes(rule: Record, events: Events, settings: Settings) -> Record:
    frame = outcomes(*parts_of(rule), _narrowed(events, [rule]), settings)
    held, failed = ((frame["outcome"] == outcome).to_numpy() for outcome in ("held", "failed"))
    return _by_outcome(frame["tick"].to_numpy(), held, failed)


def _narrowed(events: Events, rules: Sequence[Record]) -> Events:
    """Only the sensors that the rules name, which of a thousand are few. Every tick stays."""
    itemsets = (itemset for rule in rules for itemset in (*rule["precursor"], *rule["successor"]))
    named = {item["sensor"] for itemset in itemsets for item in itemset}
    columns = [column for column, sensor in enumerate(events.sensors) if sensor in named]
    return Events(tuple(events.sensors[c] for c in columns), events.states, events.ticks, events.codes[:, columns])


def _by_outcome(ticks: NDArray[np.int64], held: NDArray[np.bool_], failed: NDArray[np.bool_]) -> dict[str, str]:
    return {"held": _gaps(ticks[held]), "failed": _gaps(ticks[failed]), "open": _gaps(ticks[~(held | failed)])}


def _gaps(ticks: NDArray[np.int64]) -> str:
    """They pack better than the ticks themselves."""
    return _packed(np.diff(ticks, prepend=0), "<f8")


def _places(settings: Settings) -> list[list[float]]:
    """Where each configured state lies from 0 to 1, along one measure or two. Its colour follows from that."""
    states, scales = configured_states(settings), [classes.names for classes in settings.states.values()]
    if len(settings.scales) > 1:  # The states of different scales have no common order.
        return []
    if len(scales) == 1:
        return [[place] for place in np.linspace(0, 1, len(states)).tolist()]
    if len(scales) != 2:
        return []
    places = {
        state: [names.index(label) / (len(names) - 1) for label, names in zip(labels, scales, strict=True)]
        for labels, state in settings.combinations().items()
    }
    return [places[state] for state in states]


def _packed(values: ArrayLike, dtype: DTypeLike) -> str:
    return b64encode(zlib.compress(np.asarray(values, dtype).tobytes(), 3)).decode()
