"""A live group's forecasts, alerts and score, from its ticks as they close. It has no clock and does no I/O."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial

import numpy as np

from lagrules.mining.forecast.alerts import SILENT, Alerts, Ending, Situation, Standing
from lagrules.mining.forecast.forecaster import CERTAIN, Forecaster, Outlook, recent_ticks
from lagrules.mining.forecast.history import History
from lagrules.mining.forecast.notices import Notice, Notices
from lagrules.mining.forecast.score import Score
from lagrules.models.alerts import AlertOptions
from lagrules.models.events import Events
from lagrules.models.groups import Group
from lagrules.models.packing import nest, pack, unnest, unpack
from lagrules.models.rules import Item


class Watch:
    """Which alerts stand is known from their topic, by `recall`. So one ends even if the group's state was lost."""

    def __init__(self, name: str, group: Group) -> None:
        self._group, options = group, group.alerts or AlertOptions()
        self.within = options.within_ticks(group)
        self.history, self.score = History(group), Score(group, self.within)
        self._notices = Notices(name, group, self.within)
        self._column_of = {sensor: column for column, sensor in enumerate(group.sensors)}
        self._alerts: dict[str, Alerts] = defaultdict(partial(Alerts, options.probability, self.within))
        self._raised: dict[Item, Notice] = {}
        self._stored_deadlines: dict[Item, int] = {}

    def take(self, events: Events, corrected: Events) -> list[Notice]:
        """Take corrections, and then ticks that close for the first time. Returns the alerts that these end."""
        self.history.correct(corrected)
        newest = int(events.ticks[-1]) if events else self.history.last_tick
        ended: list[Notice] = []
        if newest is not None:
            if states := sorted(self.score.states | self._alerts.keys()):
                # A correction can still show an arrival to an alert that stands.
                earlier = self.history.latest(self.within + 2 * self._group.settle + 1)
                ended = [notice for state in states for notice in self._judge(state, earlier, events, newest)]
            self.score.advance(newest)
        self.history.add(events)
        return ended

    def known(self, preview: Events | None) -> Events:
        """What a forecast looks at: the last closed ticks, and then the open ones of `preview`."""
        closed = self.history.latest(recent_ticks(self._group))
        if not preview:
            return closed
        return Events.concat([closed, preview[preview.ticks > closed.ticks[-1]] if closed else preview])

    def forecast(self, forecaster: Forecaster, known: Events) -> Outlook:
        outlook = forecaster.forecast(known)
        self.score.expect(outlook)
        return outlook

    def alert(self, outlook: Outlook, silent: Collection[str]) -> list[Notice]:
        """Raise what `outlook` calls for, and keep up the alerts that it bears out."""
        if not self._group.alerts:
            return []
        raised, sensors = [], self._group.sensors
        for target, (state, columns, probability, _) in enumerate(outlook.predicted):
            chances = np.zeros(len(sensors))
            chances[columns] = probability[: self.within].max(axis=0) / CERTAIN
            chances[[self._column_of[sensor] for sensor in silent]] = 0
            clear = Situation.of(outlook.recent.latest(self._group.settle), state, self._group).clear[-1]
            for column in self._alerts[state].consider(outlook.tick, chances, clear):
                raised.append(self._notices.raised(outlook, target, column))
                self._raised[Item(sensors[column], state)] = raised[-1]
        return raised

    def silence(self, silent: Collection[str]) -> list[Notice]:
        """Clear the alerts of sensors that have stopped reporting, or have left the group."""
        columns, newest, ended = {self._column_of[sensor] for sensor in silent}, self.history.last_tick or 0, []
        for state, alerts in self._alerts.items():
            endings = alerts.silence(columns, newest)
            self.score.count(state, None, endings)
            ended += self._ended(state, endings)
        for item in [item for item in self._raised if item.sensor not in self._column_of]:
            notice = self._raised.pop(item)
            raised = self._group.grid.tick_at(notice["raised"])
            self.score.count(item.state, None, [ending := Ending(-1, raised, max(raised, newest), SILENT)])
            ended.append(self._notices.ended(notice, ending))
        return ended

    def recall(self, last_notices: Iterable[Notice]) -> None:
        """Take the last record on the alerts topic for each sensor and state."""
        for notice in (notice for notice in last_notices if notice["status"] == "raised"):
            item, raised = Item(notice["sensor"], notice["state"]), self._group.grid.tick_at(notice["raised"])
            self._raised[item] = notice
            if item.sensor in self._column_of:
                deadline = self._stored_deadlines.get(item, raised + self.within + 1)
                self._alerts[item.state].standing[self._column_of[item.sensor]] = Standing(raised, deadline)

    def dump(self) -> dict[str, bytes]:
        deadlines = [
            (self._group.sensors[column], state, standing.deadline)
            for state, alerts in self._alerts.items()
            for column, standing in alerts.standing.items()
        ]
        return {
            "deadlines": pack(deadlines),
            **nest("history", self.history.dump()),
            **nest("score", self.score.dump()),
        }

    def load(self, parts: Mapping[str, bytes]) -> None:
        self.history.load(unnest("history", parts))
        self.score.load(unnest("score", parts))
        self._stored_deadlines = {Item(sensor, state): tick for sensor, state, tick in unpack(parts["deadlines"])}

    def _judge(self, state: str, earlier: Events, events: Events, newest: int) -> list[Notice]:
        alerts, settle = self._alerts[state], self._group.settle
        wanted = [
            *self.score.awaited_ticks(state),
            *(tick for standing in alerts.standing.values() for tick in standing),
        ]
        if not wanted:
            return []
        first, last = min(wanted) - settle, max(wanted)
        known = Events.concat([earlier.between(first, last), events.between(first, last)])
        closed_before = self.history.last_tick
        # The first few ticks only tell who was clear.
        reliable = min(wanted) if closed_before is None else max(min(wanted), closed_before - self.within - settle)
        situation = Situation.of(known, state, self._group).since(reliable)
        endings = alerts.settle(situation, newest)
        self.score.count(state, situation if closed_before is None else situation.since(closed_before + 1), endings)
        return self._ended(state, endings)

    def _ended(self, state: str, endings: Iterable[Ending]) -> list[Notice]:
        sensors = self._group.sensors
        return [self._notices.ended(self._raised.pop(Item(sensors[each.column], state)), each) for each in endings]
