"""A group's forecasts and alerts as records, and the decision that a tick is the present and not a backlog's past."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from lagrules.agents import clock
from lagrules.agents.jobs.job import Snapshot
from lagrules.agents.kafka.codecs import encode
from lagrules.agents.kafka.records import Record
from lagrules.agents.state.checkpoints import Parts
from lagrules.mining.align.synchronizer import Closed
from lagrules.mining.forecast.firing import rules_of
from lagrules.mining.forecast.forecaster import Outlook
from lagrules.mining.forecast.history import Fit, with_rules
from lagrules.mining.forecast.notices import UNEXPECTED, Notice
from lagrules.mining.forecast.watch import Watch
from lagrules.mining.summary import Mined
from lagrules.models.events import Events
from lagrules.models.groups import Group
from lagrules.models.packing import nest, pack, unnest, unpack


class _Pace(NamedTuple):
    """The newest tick when the group had last read its topics to their ends."""

    tick: int
    taken: int
    """How many records it had taken by then."""
    is_live: bool
    """Whether the tick came by itself, to a group that was waiting for it."""


class GroupForecasts:
    """Only the newest tick is forecast from, and only once: a correction or a backlog's older ticks are of no use."""

    def __init__(self, name: str, group: Group, format: str) -> None:
        self._name, self._group, self._format = name, group, format
        self._watch = Watch(name, group)
        self.history, self.within = self._watch.history, self._watch.within
        self.fit: Fit | None = None
        self._forecast_tick: int | None = None
        self._pace: _Pace | None = None
        self._preview: Events | None = None
        self._silent: Sequence[str] = ()
        self._unalerted: Outlook | None = None

    @property
    def last_tick(self) -> int | None:
        """The last that has closed."""
        return self.history.last_tick

    @property
    def score(self) -> tuple[Mapping[str, Any], ...]:
        return tuple(self._watch.score.summary())

    @property
    def is_at_present(self) -> bool:
        return (newest := self._newest_tick()) is not None and self._is_present(newest)

    def take(self, closed: Closed) -> list[Record]:
        return self.alert_records(self._watch.take(closed.events, closed.corrected))

    def fitting(self, learn: bool) -> Callable[[Mined], Fit | None]:
        """The step of a refresh that follows mining, on the history as it is now. Without `learn`, the weights stay."""
        fit = self.history.snapshot(self.fit) if learn else partial(with_rules, self.fit)
        return lambda mined: None if self._group.all else fit(rules_of(mined))

    def publish(self, snapshots: Sequence[Snapshot]) -> list[Record]:
        """Call it when the ticks of `snapshots` have been taken, and when there is a new `fit`."""
        records = []
        self._preview = next((item.preview for item in reversed(snapshots) if item.preview), self._preview)
        if snapshots:
            self._silent = snapshots[-1].status.silent
            records += self.alert_records(self._watch.silence(self._silent))
        if (newest := self._newest_tick()) is None:
            return records
        if snapshots and not snapshots[-1].behind:
            self._note_pace(newest, snapshots[-1].consumed.taken)
        if self.fit and self.fit.forecaster.models and (self._forecast_tick is None or newest > self._forecast_tick):
            outlook = self._watch.forecast(self.fit.forecaster, self._watch.known(self._preview))
            self._forecast_tick, self._unalerted = newest, outlook
            records += [
                Record(
                    "forecasts",
                    f"{self._name}/{record['sensor']}",
                    encode({"group": self._name, **record}, self._format),
                )
                for record in outlook.records(self._group)
            ]
        if self._unalerted and self._unalerted.tick == newest and self._is_present(newest):
            records += self.alert_records(self._watch.alert(self._unalerted, self._silent))
            self._unalerted = None
        return records

    def recall(self, notices: Iterable[Notice]) -> None:
        """Take the group's records on the alerts topic."""
        last = {(each["sensor"], each["state"]): each for each in notices if each["status"] != UNEXPECTED}
        self._watch.recall(last.values())

    def dump(self) -> Parts:
        fit = nest("fit", self.fit.parts) if self.fit else {}
        return {"head": pack((self._forecast_tick, self._pace)), **self._watch.dump(), **fit}

    def load(self, parts: Parts) -> None:
        self._forecast_tick, pace = unpack(parts["head"])
        self._pace = _Pace(*pace) if pace else None
        self._watch.load(parts)
        self.fit = self.history.fit_in(unnest("fit", parts))

    def load_format_1(self, summary: Parts, recent: Events, forecast_tick: int | None) -> None:
        """The history begins as the classes that the summary holds: its window, or a lossy method's buffer."""
        self.history.load(summary)
        last = self.last_tick
        self.history.add(recent if last is None else recent[recent.ticks > last])
        self._forecast_tick = forecast_tick

    def _newest_tick(self) -> int | None:
        ticks = self.last_tick, int(self._preview.ticks[-1]) if self._preview else None
        return max((tick for tick in ticks if tick is not None), default=None)

    def _note_pace(self, newest: int, taken: int) -> None:
        last = self._pace
        if not last or newest > last.tick:
            is_live = last is not None and newest - last.tick <= self._group.max_lag and taken > last.taken
            self._pace = _Pace(newest, taken, is_live)

    def _is_present(self, tick: int) -> bool:
        """By the wall clock; or else, for a replay or a feed that runs behind, by the pace at which ticks come."""
        if self._pace and self._pace.tick == tick and self._pace.is_live:
            return True
        start_ms, out_of_reach_ms = self._group.grid.start_ms([tick, tick + self.within + 1]).tolist()
        return bool(start_ms - self._group.step.ms <= clock.now_ms() < out_of_reach_ms)

    def alert_records(self, notices: Iterable[Notice]) -> list[Record]:
        return [
            Record("alerts", f"{self._name}/{notice['sensor']}/{notice['state']}", encode(notice, self._format))
            for notice in notices
        ]
