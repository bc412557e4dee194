"""Rules mined and a model fitted before a tick, and how their forecasts and alerts fare from that tick on."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.arrivals.changes import members
from lagrules.mining.forecast.alerts import AlertCounts, Situation, replay
from lagrules.mining.forecast.firing import rules_of
from lagrules.mining.forecast.forecaster import CERTAIN, Forecaster, recent_ticks
from lagrules.mining.forecast.levels import Flags, Indices
from lagrules.mining.recount.figures import recount
from lagrules.mining.rules.frames import rule_frame
from lagrules.mining.summary import Mined
from lagrules.models.alerts import AlertOptions
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.events import MISSING, Events
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS, MINUTE_MS

_BANDS, _ARRIVAL_BANDS = 10, 5
_ALERT_PROBABILITIES = (0.2, 0.3, 0.5, 0.7)

Chances = NDArray[np.float64]


class _Cases(NamedTuple):
    """The forecasts of one state at one horizon, wherever the sensor has a reading at both ends."""

    state: str
    column: Indices
    held: Flags
    happened: Flags
    chances: dict[str, Chances]
    """By the name of the forecast."""

    def brier(self, name: str, wanted: Flags | slice = slice(None)) -> float:
        errors = (self.chances[name][wanted] - self.happened[wanted]) ** 2
        return _ratio(errors.sum(), len(errors))


class Backtest:
    """The rules and weights are fixed at `split`, and a forecast sees the events up to the tick at which it is made."""

    def __init__(
        self,
        mine: Callable[[Events, Settings], Mined],
        events: Events,
        settings: Settings,
        split: int,
        horizon: int,
        alerts: AlertOptions | None = None,
    ) -> None:
        self._settings, self._horizon, self._alerts = settings, horizon, alerts or AlertOptions()
        self.within = self._alerts.within_ticks(settings)
        first = int(np.searchsorted(events.ticks, split))
        past, self._future = events[:first], events[first:]
        _check(events, past, settings, split, horizon)
        self._mined, past = mine(past, settings), past.latest(settings.window_ticks)
        self.past_ticks, self.future_ticks = len(past), len(self._future)
        self._forecaster = Forecaster(past, rules_of(self._mined), settings)
        if not self._forecaster.models:
            raise InputError("the ticks before the split hold one state only; name a state to forecast with --targets")
        recent = events.between(split - recent_ticks(settings), int(events.ticks[-1]))
        self._predicted = self._forecaster.predict(recent, len(recent) - len(self._future))
        self._situations = [Situation.of(recent, each.state, settings).since(split) for each in self._predicted]
        if not any(self._cases(horizon)):
            raise InputError(f"no sensor has two readings {horizon} ticks apart after the split; choose an earlier one")

    def scores(self, threshold: float) -> pl.DataFrame:
        """A row for each target state and forecast. An onset is a case in which the state did not yet hold."""
        rows = []
        for cases in self._cases(self._horizon):
            onsets = int((cases.happened & ~cases.held).sum())
            for name, chance in cases.chances.items():
                warned = (chance >= threshold) & ~cases.held
                warnings, right = int(warned.sum()), int((warned & cases.happened).sum())
                rows.append(
                    {
                        "state": cases.state,
                        "forecast": name,
                        "cases": len(chance),
                        "brier": cases.brier(name),
                        "skill": 1 - _ratio(cases.brier(name), cases.brier("own state only")),
                        "onsets": onsets,
                        "warnings": warnings,
                        "precision": _ratio(right, warnings),
                        "recall": _ratio(right, onsets),
                        "f1": _ratio(2 * right, warnings + onsets),
                    }
                )
        return _frame(rows)

    def horizons(self) -> pl.DataFrame:
        """A row for each target state and horizon."""
        every = ((ahead, cases) for ahead in range(1, self._settings.max_lag + 1) for cases in self._cases(ahead))
        rows = [{"state": cases.state, "horizon": ahead, **_figures(cases, slice(None))} for ahead, cases in every]
        return _frame(rows).sort("state", maintain_order=True)

    def sensors(self) -> pl.DataFrame:
        """A row for each target state and sensor."""
        rows = []
        for cases in self._cases(self._horizon):
            columns, starts = np.unique(cases.column, return_index=True)
            for column, start, stop in zip(columns, starts, [*starts[1:], len(cases.column)], strict=True):
                sensor = self._future.sensors[column]
                rows.append({"state": cases.state, "sensor": sensor, **_figures(cases, slice(start, stop))})
        return _frame(rows)

    def calibration(self, arrivals_only: bool = False) -> pl.DataFrame:
        """For each band of probability, the mean forecast beside how often the state came."""
        rows, bands = [], _ARRIVAL_BANDS if arrivals_only else _BANDS
        for cases in self._cases(self._horizon):
            wanted = ~cases.held if arrivals_only else slice(None)
            chance, happened = cases.chances["rules"][wanted], cases.happened[wanted]
            band = np.minimum((chance * bands).astype(np.intp), bands - 1)
            sizes, forecast, came = (np.bincount(band, weights) for weights in (None, chance, happened))
            rows += [
                (cases.state, b / bands, (b + 1) / bands, int(sizes[b]), forecast[b] / sizes[b], came[b] / sizes[b])
                for b in np.flatnonzero(sizes).tolist()
            ]
        return pl.DataFrame(rows, ["state", "from", "to", "cases", "probability", "frequency"], orient="row")

    def alerts(self) -> pl.DataFrame:
        """A row for each target state, and for a few probabilities with the configured one among them."""
        within, step, rows = self.within, self._settings.grid.step, []
        for (state, columns, probability, _), situation in zip(self._predicted, self._situations, strict=True):
            chances = np.full(situation.read.shape, np.nan)
            chances[:, columns] = probability[:within].max(axis=0).T / CERTAIN
            for threshold in sorted({*_ALERT_PROBABILITIES, self._alerts.probability}):
                counts = replay(situation, chances, threshold, within)
                rows.append({"state": state, "probability": threshold, **self._alert_figures(counts)})
        frame = pl.DataFrame(rows, schema_overrides={"median_warning": pl.Int64, "median_warning_minutes": pl.Float64})
        timeless = () if step.unit == "ms" else ("median_warning_minutes", "false_alarms_a_day")
        return frame.fill_nan(None).drop(timeless)

    def rules(self) -> pl.DataFrame:
        """The rules as mined, with their counts after the split."""
        frame = pl.concat(rule_frame(block, self._settings.grid) for block in self._mined.rules)
        after = recount(frame.to_dicts(), self._future, self._settings.model_copy(update={"window": None}))
        support, occurrences = after["support"], after["precursor_support"]
        return frame.with_columns(
            support_after=support,
            precursor_support_after=occurrences,
            confidence_after=(support / occurrences).fill_nan(None),
        )

    def forecasts(self) -> pl.DataFrame:
        """Every forecast whose outcome has a reading. `time` is the tick forecast for."""
        made, due = self._pairs(self._horizon)
        times, sensors = pl.Series(self._settings.grid.labels(self._future.ticks[due])), pl.Series(self._future.sensors)
        frames = []
        for (state, columns, probability, _), situation in zip(self._predicted, self._situations, strict=True):
            pair, place = np.nonzero(situation.read[due][:, columns])
            chance = probability[self._horizon - 1, place, made[pair]] / CERTAIN
            frame = pl.DataFrame({"pair": pair, "column": columns[place], "probability": chance})
            frames.append(frame.with_columns(state=pl.lit(state)))
        every = pl.concat(frames).sort("pair", "column", maintain_order=True)
        return every.select(
            times.gather(every["pair"]).alias("time"),
            sensors.gather(every["column"]).alias("sensor"),
            "state",
            "probability",
        )

    def _pairs(self, horizon: int) -> tuple[Indices, Indices]:
        """The events that have another `horizon` ticks later, and those others."""
        ticks = self._future.ticks
        made = np.flatnonzero(np.isin(ticks + horizon, ticks))
        return made, np.searchsorted(ticks, ticks[made] + horizon)

    def _cases(self, horizon: int) -> Iterator[_Cases]:
        """For each target state that has any."""
        made, due = self._pairs(horizon)
        codes = self._forecaster.recoded(self._future).codes
        for model, predicted, situation in zip(self._forecaster.models, self._predicted, self._situations, strict=True):
            place, pair = np.nonzero((situation.read[made] & situation.read[due]).T[predicted.sensors])
            column, event = predicted.sensors[place], made[pair]
            held = situation.held[event, column]
            chances = {
                "rules": predicted.probability[horizon - 1, place, event] / CERTAIN,
                "own history": predicted.baseline[horizon - 1, place, event] / CERTAIN,
                "own state only": model.baseline.own_state(horizon, column, codes[event, column]).astype(np.float64),
                "nothing changes": held.astype(np.float64),
            }
            if len(held):
                yield _Cases(predicted.state, column, held, situation.held[due[pair], column], chances)

    def _alert_figures(self, counts: AlertCounts) -> dict[str, Any]:
        step_ms, warning = self._settings.grid.step.ms, counts.median_warning
        # Whole days without readings, such as the weekends of a file of weekdays, raise no alarms and are not counted.
        gaps_ms = (np.diff(self._future.ticks) - 1) * step_ms
        days = (len(self._future) * step_ms + int((gaps_ms % DAY_MS).sum())) / DAY_MS
        return {
            "queues": counts.queues,
            "warned": counts.warned,
            "share_warned": _ratio(counts.warned, counts.queues),
            "median_warning": warning,
            "median_warning_minutes": warning and warning * step_ms / MINUTE_MS,
            "false_alarms": counts.false_alarms,
            "false_alarms_a_day": counts.false_alarms / days,
        }


def _figures(cases: _Cases, wanted: slice) -> dict[str, Any]:
    brier = cases.brier("rules", wanted)
    return {
        "cases": len(cases.held[wanted]),
        "onsets": int((cases.happened[wanted] & ~cases.held[wanted]).sum()),
        "brier": brier,
        "baseline_brier": cases.brier("own history", wanted),
        "skill": 1 - _ratio(brier, cases.brier("own state only", wanted)),
    }


def _frame(rows: Iterable[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(rows).fill_nan(None)


def _check(events: Events, past: Events, settings: Settings, split: int, horizon: int) -> None:
    if settings.all:
        raise ConfigError("forecasts come from the default selection, which needs no --all")
    if not 1 <= horizon <= settings.max_lag:
        raise ConfigError(f"--horizon must be from 1 to --max-lag, which is {settings.max_lag} ticks")
    if not len(events):
        raise InputError("no reading has a state")
    if len(past) in (0, len(events)):
        at, first, last = settings.grid.labels([split, *events.ticks[[0, -1]]])
        side = "after" if len(past) else "before"
        raise InputError(f"--train-until {at} leaves nothing {side} it: the data runs from {first} to {last}")
    seen = [events.states[code] for code in np.flatnonzero(np.bincount(events.codes[events.codes != MISSING]))]
    if not settings.states and (unseen := [name for name in settings.targets if not any(members(name, seen, {}))]):
        raise ConfigError(f"targets: no sensor is ever in the state {min(unseen)!r}")


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
