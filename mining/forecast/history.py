"""What a live group's forecasts learn from, and when they learn again.

The history is the same for every method, and is bounded whatever the window. A new owner takes the weights that were
stored with it, or else fits them at its first refresh.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from threading import Lock
from typing import NamedTuple
from zlib import crc32

from lagrules.mining.backlog import Backlog
from lagrules.mining.forecast.firing import Rule
from lagrules.mining.forecast.forecaster import Forecaster, history_ticks, recent_ticks
from lagrules.mining.forecast.weights import loaded_weights, stored_weights
from lagrules.models.events import Events
from lagrules.models.packing import pack, unpack
from lagrules.models.settings import Settings

# Weights serve until this share of their history has been added or corrected: 14 hours of four weeks.
_STALE_SHARE = 1 / 48
# Each group's share differs by up to this much, so that the groups of a network are not all fitted at once.
_STAGGER = 0.25
# Fewer readings than these are fitted in a fraction of a second, which is not worth storing.
_LEAST_STORED_CELLS = 250_000
# A fit of the longest history takes 400 MB while it runs.
_ONE_LARGE_FIT = Lock()


class Fit(NamedTuple):
    forecaster: Forecaster
    taken: int
    """How many events the history had taken in."""
    events: int
    parts: Mapping[str, bytes]
    """What is stored of it, if anything."""


def with_rules(fit: Fit | None, rules: Sequence[Rule]) -> Fit | None:
    return fit and fit._replace(forecaster=fit.forecaster.with_rules(rules))


class History:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._ticks = recent_ticks(settings) if settings.all else history_ticks(settings, len(settings.sensors))
        self.backlog, self._taken = Backlog(settings.sensors), 0
        self._stale_share = _STALE_SHARE * (1 + _STAGGER * (crc32(pack(settings.sensors)) / 2**31 - 1))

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

    def snapshot(self, last: Fit | None) -> Callable[[Sequence[Rule]], Fit | None]:
        """From the rules that are published to a forecaster. It may run in a thread while the history goes on."""
        return partial(self._fit, self.backlog, self._taken, last)

    def dump(self) -> dict[str, bytes]:
        return self.backlog.dump()

    def load(self, parts: Mapping[str, bytes]) -> None:
        self.backlog = self.backlog.loaded(parts)
        self.add(Events.empty(self._settings.sensors))

    def fit_in(self, parts: Mapping[str, bytes]) -> Fit | None:
        """That which has these `parts`, if it can still be used. Call it after `load`."""
        if not parts or not (forecaster := loaded_weights(parts, self._settings)):
            return None
        last_tick, events = unpack(parts["learnt"])
        newer = len(self.backlog) - self.backlog.count_before(last_tick + 1)
        return Fit(forecaster, self._taken - newer, events, parts)

    def _fit(self, backlog: Backlog, taken: int, last: Fit | None, rules: Sequence[Rule]) -> Fit | None:
        is_fresh = last and taken - last.taken < self._stale_share * last.events
        if last and is_fresh and last.forecaster.knows(backlog.runs[-1].states):
            return with_rules(last, rules)
        if len(backlog) * len(backlog.sensors) < _LEAST_STORED_CELLS:
            events = backlog.events().latest(self._ticks)
            return Fit(Forecaster(events, rules, self._settings), taken, len(events), {})
        with _ONE_LARGE_FIT:
            events = backlog.events().latest(self._ticks)
            parts = stored_weights(Forecaster(events, rules, self._settings), self._settings)
        forecaster = loaded_weights(parts, self._settings)
        assert forecaster
        parts["learnt"] = pack((backlog.last_tick, len(events)))
        return Fit(forecaster.with_rules(rules), taken, len(events), parts)
