"""A live group's score: how its own forecasts and alerts have fared over the last seven days.

It counts whole numbers from what was published, so a consumer of the topics can recount it exactly.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lagrules.mining.forecast.alerts import AlertCounts, Ending, Situation
from lagrules.mining.forecast.forecaster import CERTAIN, Outlook, Parts
from lagrules.models.packing import pack, unpack
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS, HOUR_MS

_SPAN_MS, _LEAST_PERIODS = 7 * DAY_MS, 168
_NO_FORECAST = -1
_AWAITED, _PAGES = "awaited/", "pages/"
_PAGE_PERIODS = 8
"""Tallies are stored in pages, so that a tick rewrites only the last."""


@dataclass
class _Tally:
    cases: int = 0
    errors: int = 0
    """The sum of the squared errors, in parts."""
    baseline_errors: int = 0
    alerts: AlertCounts = field(default_factory=AlertCounts)


class _Awaited(NamedTuple):
    """The forecasts from one tick for the tick that is `due`."""

    due: int
    chances: Mapping[str, Parts]
    """For each state, the probabilities and then the baselines, by column."""
    packed: bytes


class Score:
    """Forecasts are scored `horizon` ticks ahead. The days go by in periods of an hour, or of one longer tick."""

    def __init__(self, settings: Settings, horizon: int) -> None:
        self._sensors, self._grid, self._horizon = settings.sensors, settings.grid, horizon
        step_ms = settings.grid.step.ms
        self._period = max(HOUR_MS // step_ms, 1)
        self._periods = max(-(-_SPAN_MS // (self._period * step_ms)), _LEAST_PERIODS)
        self._tallies: dict[tuple[str, int], _Tally] = defaultdict(_Tally)
        self._awaited: dict[int, _Awaited] = {}
        self._since: int | None = None
        self._until: int | None = None
        self._packed_sensors = pack(self._sensors)
        self._summary: list[dict[str, Any]] | None = None
        self._pages: dict[int, bytes] = {}
        """Those that have not changed since they were packed."""

    def awaited_ticks(self, state: str) -> list[int]:
        """Those whose closing may add to the score."""
        own = [(made, awaited.due) for made, awaited in self._awaited.items() if state in awaited.chances]
        return [tick for made, due in own for tick in (made + 1, due)]

    @property
    def states(self) -> set[str]:
        return {state for awaited in self._awaited.values() for state in awaited.chances}

    def expect(self, outlook: Outlook) -> None:
        chances = {}
        for state, columns, probability, baseline in outlook.predicted:
            chances[state] = np.full((2, len(self._sensors)), _NO_FORECAST, np.int16)
            chances[state][:, columns] = probability[self._horizon - 1], baseline[self._horizon - 1]
        self._await(outlook.tick, outlook.tick + self._horizon, chances)
        if self._since is None:
            self._since = outlook.tick

    def count(self, state: str, closed: Situation | None, endings: Sequence[Ending]) -> None:
        """Take ticks that have closed for the first time, and the alerts that have ended."""
        arrivals: dict[int, list[int]] = {}
        event_of = {tick: event for event, tick in enumerate(closed.ticks.tolist())} if closed else {}
        for made, (due, chances, _) in self._awaited.items():
            if not closed or state not in chances:
                continue
            was_forecast = chances[state][0] != _NO_FORECAST
            if (event := event_of.get(made + 1)) is not None:
                arrivals[made + 1] = np.flatnonzero(closed.arrives[event] & was_forecast).tolist()
            if (event := event_of.get(due)) is not None:
                cases = was_forecast & closed.read[event]
                errors = chances[state][:, cases] - CERTAIN * closed.held[event, cases].astype(np.int64)
                tally, (ours, baseline) = self._tally(state, due), (errors**2).sum(axis=1).tolist()
                tally.cases += errors.shape[1]
                tally.errors += ours
                tally.baseline_errors += baseline
        for tick in {ending.tick for ending in endings}.union(arrivals):
            ended = [ending for ending in endings if ending.tick == tick]
            self._tally(state, tick).alerts.count(ended, arrivals.get(tick, ()))

    def advance(self, newest: int) -> None:
        """Forget what the last closed tick leaves behind."""
        self._awaited = {made: awaited for made, awaited in self._awaited.items() if awaited.due > newest}
        if self._since is not None:
            self._since = max(self._since, (newest // self._period - self._periods + 1) * self._period)
            for key in [key for key in self._tallies if key[1] < self._since // self._period]:
                del self._tallies[key]
                self._pages.pop(key[1] // _PAGE_PERIODS, None)
        self._until, self._summary = newest, None

    def summary(self) -> list[dict[str, Any]]:
        """A record for each target state."""
        if self._summary is None:
            by_state = defaultdict(list)
            for (state, _), tally in self._tallies.items():
                by_state[state].append(tally)
            self._summary = [self._record(state, by_state[state]) for state in sorted(by_state)]
        return self._summary

    def dump(self) -> dict[str, bytes]:
        changed = defaultdict(list)
        for (state, period), tally in self._tallies.items():
            if period // _PAGE_PERIODS not in self._pages:
                changed[period // _PAGE_PERIODS].append((state, period * self._period, *_numbers_of(tally)))
        self._pages |= {page: pack(rows) for page, rows in changed.items()}
        pages = {f"{_PAGES}{page}": packed for page, packed in self._pages.items()}
        awaited = {f"{_AWAITED}{made}": each.packed for made, each in self._awaited.items()}
        return {"span": pack((self._since, self._until)), "sensors": self._packed_sensors, **pages, **awaited}

    def load(self, parts: Mapping[str, bytes]) -> None:
        self._since, self._until = unpack(parts["span"])
        rows = (row for name in parts if name.startswith(_PAGES) for row in unpack(parts[name]))
        for state, tick, cases, errors, baseline_errors, queues, false_alarms, warnings in rows:
            alerts = AlertCounts(queues, false_alarms, Counter(dict(warnings)))
            self._tallies[state, tick // self._period] = _Tally(cases, errors, baseline_errors, alerts)
        # A sensor that is new takes the last column, which has no forecast.
        column_of = {sensor: column for column, sensor in enumerate(unpack(parts["sensors"]))}
        columns = [column_of.get(sensor, -1) for sensor in self._sensors]
        for name in (name for name in parts if name.startswith(_AWAITED)):
            made, due, stored = unpack(parts[name])
            padded = {
                state: np.pad(own, ((0, 0), (0, 1)), constant_values=_NO_FORECAST) for state, own in stored.items()
            }
            self._await(made, due, {state: own[:, columns] for state, own in padded.items()})

    def _await(self, made: int, due: int, chances: Mapping[str, Parts]) -> None:
        self._awaited[made] = _Awaited(due, chances, pack((made, due, chances)))

    def _tally(self, state: str, tick: int) -> _Tally:
        self._summary = None
        self._pages.pop(tick // self._period // _PAGE_PERIODS, None)
        self._since = tick if self._since is None else self._since
        return self._tallies[state, tick // self._period]

    def _record(self, state: str, tallies: Sequence[_Tally]) -> dict[str, Any]:
        cases, alerts = sum(tally.cases for tally in tallies), AlertCounts.total(tally.alerts for tally in tallies)
        errors = sum(tally.errors for tally in tallies), sum(tally.baseline_errors for tally in tallies)
        brier, baseline_brier = (total / (cases * CERTAIN**2) if cases else None for total in errors)
        since, until = self._grid.labels([self._since or 0, self._until or self._since or 0])
        tick_seconds = self._grid.step.ms / 1000
        return {
            "state": state,
            "since": since,
            "until": until,
            "horizon_seconds": self._horizon * tick_seconds,
            "cases": cases,
            "brier": brier,
            "baseline_brier": baseline_brier,
            "queues": alerts.queues,
            "warned": alerts.warned,
            "median_warning_seconds": alerts.median_warning and alerts.median_warning * tick_seconds,
            "false_alarms": alerts.false_alarms,
        }


def _numbers_of(tally: _Tally) -> tuple[object, ...]:
    alerts = tally.alerts
    return (
        tally.cases,
        tally.errors,
        tally.baseline_errors,
        alerts.queues,
        alerts.false_alarms,
        [*alerts.warnings.items()],
    )
