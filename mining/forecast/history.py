"""What a live group's forecasts learn from, and when they learn again.

The history is the same for every method, and is bounded whatever the window. The weights are not stored: a new owner
fits them from the history at its first refresh.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from lagrules.mining.backlog import Backlog
from lagrules.mining.forecast.firing import Rule
from lagrules.mining.forecast.forecaster import Forecaster, history_ticks, recent_ticks
from lagrules.models.events import Events
from lagrules.models.settings import Settings

# Weights serve until this share of their history has been added or corrected: 14 hours of four weeks.
_STALE_SHARE = 1 / 48


class Fit(NamedTuple):
    forecaster: Forecaster
    taken: int
    """How many events the history had taken in."""
    events: int


class History:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ticks = recent_ticks(settings) if settings.all else history_ticks(settings, len(settings.sensors))
        self.backlog, self._taken = Backlog(settings.sensors), 0

    @property
    def last_tick(self) -> int | None:
        return self.backlog.last_tick

    def correct(self, events: Events) -> None:
        self.backlog = self.backlog.corrected(
            events.between((self.last_tick or 0) - self._ticks + 1, self.last_tick or 0)
        )
        # A correction mostly brings a few readings to a tick that has been learnt from.
        self._taken += len(events) // 8

    def add(self, events: Events) -> None:
        backlog = self.backlog.plus(events.latest(self._ticks))
        self.backlog = backlog.since((backlog.last_tick or 0) - self._ticks + 1)
        self._taken += len(events)

    def latest(self, ticks: int) -> Events:
        last = self.last_tick or 0
        return self.backlog.between(last - ticks + 1, last)

    def snapshot(self, last: Fit | None) -> Callable[[Sequence[Rule]], Fit]:
        """From the rules that are published to a forecaster. It may run in a thread while the history goes on."""
        return partial(self._fit, self.backlog, self._taken, last)

    def dump(self) -> dict[str, bytes]:
        return self.backlog.dump()

    def load(self, parts: Mapping[str, bytes]) -> None:
        self.backlog = self.backlog.loaded(parts)
        self.add(Events.empty(self._settings.sensors))

    def _fit(self, backlog: Backlog, taken: int, last: Fit | None, rules: Sequence[Rule]) -> Fit:
        is_fresh = last and taken - last.taken < _STALE_SHARE * last.events
        if last and is_fresh and last.forecaster.knows(backlog.runs[-1].states):
            return last._replace(forecaster=last.forecaster.with_rules(rules))
        events = backlog.events().latest(self._ticks)
        return Fit(Forecaster(events, rules, self._settings), taken, len(events))
