"""What a forecast is made from, and the terms that it adds up.

A cell is a sensor at an event. Arrays end in the shape of the cells, after any axis of ticks back, leaders or horizons.
Terms are scaled to about the same size, since one penalty serves them all.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lagrules.mining.forecast.levels import Floats, Indices, share_of
from lagrules.mining.forecast.regression import logit
from lagrules.mining.forecast.series import Baseline, Series
from lagrules.mining.forecast.usual import UsualDay

_OWN_KNOTS = np.array([-4, -2, -1.2, -0.6, 0, 0.6, 1.5, 3], np.float32)
_KNOTS = np.array([-3, -1, 0, 1.5], np.float32)
_EXPECTED_KNOTS = np.array([-0.8, -0.5, -0.2, 0.2, 0.6], np.float32)
_SQUASH = 0.8


def squashed(level: Floats) -> Floats:
    """From -1 to 1, so that what happens far from the cut counts for little."""
    return np.asarray(np.tanh(_SQUASH * level))


@dataclass(frozen=True)
class Inputs:
    level_tells_all: bool
    held: Floats
    past: Indices
    """As `Series.past`."""
    own: Floats
    """The sensor's level, by ticks back."""
    leaders: Floats
    leaders_before: Floats
    usual_level: Floats
    """Now, and then at each horizon, as are the next two."""
    usual_rate: Floats
    group_rate: Floats
    """The usual rate of all the sensors together."""
    overall: Floats
    """The means of those three over the whole history."""
    group_excess: Floats
    """By how much the levels of all the sensors are now above the usual."""
    baseline: Floats
    """By horizon, as is the next."""
    rule_drift: Floats
    """How far the sensor's rules expect its level to move, by firing or by not firing."""

    def without_trend(self, of_state: Floats) -> Self:
        """As if the sensor stood still, at the mean level of its state."""
        return replace(self, own=np.broadcast_to(of_state, self.own.shape))

    def without_clock(self) -> Self:
        """As if all times of day were alike: as the sensor is overall, or as it is now if that is nearer the target."""
        overall_level, overall_rate, group_rate = self.overall
        at_rest = np.maximum(overall_level, self.own[0]), np.maximum(overall_rate, share_of(self.own[0])), group_rate
        level, rate, group_rate = (np.broadcast_to(each, self.usual_level.shape) for each in at_rest)
        return replace(self, usual_level=level, usual_rate=rate, group_rate=group_rate)

    def without_leaders(self, places: slice) -> Self:
        """As if those leaders stood still: at the sensor's overall level, or at its present one if that is nearer."""
        now, before = self.leaders.copy(), self.leaders_before.copy()
        now[places] = before[places] = np.maximum(self.overall[0], self.own[0])
        return replace(self, leaders=now, leaders_before=before)

    def without_group(self) -> Self:
        """As if the other sensors were as usual."""
        return replace(self, group_excess=np.zeros_like(self.group_excess))

    def without_rules(self) -> Self:
        return replace(self, rule_drift=np.zeros_like(self.rule_drift))

    def at_horizons(self, aheads: Indices) -> Self:
        """For `horizon_terms` of only these, counted from 0."""
        times = np.append(0, aheads + 1)
        usual: dict[str, Any] = {name: vars(self)[name][times] for name in ("usual_level", "usual_rate", "group_rate")}
        return replace(self, **usual, baseline=self.baseline[aheads], rule_drift=self.rule_drift[aheads])

    def sensor_terms(self) -> Floats:
        """Those for which each sensor has weights of its own. They are the same at every horizon."""
        times = _few_times(len(self.usual_rate) - 1)
        usual = self.usual_rate[times], self.usual_level[times]
        return _sensor_terms(self.own, self.leaders, self.leaders_before, *usual, self.group_excess)

    def own_ramps(self) -> Floats:
        return np.concatenate([np.ones_like(self.held[None]), self.held[None], _ramps(self.own[0], _OWN_KNOTS)])

    def present_terms(self) -> Floats:
        """Those whose weights all sensors share, and which are the same at every horizon."""
        own, leaders = self.own, self.leaders
        lately, leading = own[1:].mean(axis=0), leaders.mean(axis=0)
        changes = [
            np.tanh(2 * (own[0] - own[1])),
            np.tanh(2 * (own[0] - lately)),
            np.sqrt(np.abs(np.diff(own[:4], axis=0)).sum(axis=0)),
            leading - self.leaders_before.mean(axis=0),
            self.group_excess,
            self.usual_rate[0],
            *np.array([self.past > 0, self.past > 1], np.float32),
        ]
        levels = lately, leaders[0], leaders[:3].max(axis=0), leading
        return np.concatenate([changes, *(_ramps(level, _KNOTS) for level in levels)])

    def horizon_terms(self, drift: Floats) -> list[Floats]:
        """The other shared terms, each by horizon. `drift` is how far the sensor's own weights expect it to move."""
        level, rate, group = self.usual_level, self.usual_rate, self.group_rate
        own_clock = level[1:] - level[0], np.sqrt(rate[1:].clip(0)), rate[1:]
        group_clock = 3 * group[1:], 10 * (group[1:] - group[0])
        expected = _ramps(squashed(self.own[0]) + drift, _EXPECTED_KNOTS)
        # The baseline's rates are not held out. So where the level tells all, they would only mislead.
        by_states = () if self.level_tells_all else (logit(self.baseline) / 2,)
        terms = *own_clock, *group_clock, *expected, *by_states, 3 * drift, 3 * self.rule_drift
        return [np.asarray(term, np.float32) for term in terms]

    @property
    def side(self) -> Floats:
        """From -1 well outside the target to 1 well inside it. A term may weigh differently on the two sides."""
        return np.asarray(self.own[0].clip(-1, 1))


class InputSource:
    """Gathers the inputs of any cells of some series. A sensor with no recent reading is taken to be as usual."""

    def __init__(self, series: Series, usual: UsualDay, baseline: Baseline, horizons: int) -> None:
        self.series, self._usual, self._baseline = series, usual, baseline
        self._columns = usual.columns(series.ticks, np.arange(horizons + 1))
        self.level: Floats = usual.level.take(self._columns[0], axis=1)
        usual_mean = self.level.mean(axis=0, dtype=np.float64)
        np.copyto(self.level, series.level, where=series.known)
        self._excess = (self.level.mean(axis=0, dtype=np.float64) - usual_mean).astype(np.float32)

    def sensor_terms(self, sensors: Indices, events: Indices, leaders: Indices) -> Floats:
        """`Inputs.sensor_terms` by sensor and event, without gathering the other inputs."""

        def gathered(table: Floats, rows: Indices, columns: Indices) -> Floats:
            return table[rows].take(columns, axis=-1)

        back, columns = self.series.back[:, events], self._columns[_few_times(len(self._columns) - 1)][:, events]
        own = gathered(self.level, sensors, back).swapaxes(0, 1)
        now, before = np.moveaxis(gathered(self.level, leaders[:, sensors], back[:2]), 2, 0)
        rate, level = (
            gathered(each, sensors, columns).swapaxes(0, 1) for each in (self._usual.rate, self._usual.level)
        )
        return _sensor_terms(own, now, before, rate, level, np.broadcast_to(self._excess[events], own.shape[1:]))

    def at(self, sensor: Indices, event: Indices, leaders: Indices, rule_drift: Floats) -> Inputs:
        """`sensor` and `event` have as many dimensions, and broadcast to the cells."""
        series, usual, events = self.series, self._usual, self.level.shape[1]
        back, columns = series.back[:, event], self._columns[:, event]
        own = self.level.take(sensor * events + back)
        leader_rows, usual_cells = leaders[:, sensor] * events, sensor * usual.level.shape[1] + columns
        return Inputs(
            level_tells_all=series.level_tells_all,
            past=series.past.take(sensor * events + event),
            held=series.held.take(sensor * events + event).astype(np.float32),
            own=own,
            leaders=self.level.take(leader_rows + event),
            leaders_before=self.level.take(leader_rows + back[1]),
            usual_level=usual.level.take(usual_cells),
            usual_rate=usual.rate.take(usual_cells),
            group_rate=np.broadcast_to(usual.group_rate[columns], usual_cells.shape),
            overall=usual.overall[:, sensor],
            group_excess=np.broadcast_to(self._excess[event], own.shape[1:]),
            baseline=self._baseline.own_history(series, sensor, event),
            rule_drift=rule_drift,
        )


def _few_times(horizons: int) -> list[int]:
    return [0, (horizons + 2) // 3, (2 * horizons + 1) // 3, horizons]


def _sensor_terms(own: Floats, leaders: Floats, before: Floats, rate: Floats, level: Floats, excess: Floats) -> Floats:
    """`rate` and `level` are the usual ones at `_few_times`."""
    levels = np.concatenate([own[:2], own[1:].mean(axis=0, keepdims=True), leaders, before])
    return np.concatenate([squashed(levels), np.ones_like(own[:1]), rate, level / 2, excess[None]])


def _ramps(level: Floats, knots: Floats) -> Floats:
    """One for each two knots, rising from 0 to 1 between them."""
    low, width = (part.reshape(-1, *[1] * level.ndim) for part in (knots[:-1], np.diff(knots)))
    ramps: Floats = level - low
    ramps /= width
    return ramps.clip(0, 1, out=ramps)
