"""The survey's part in mining: which sensors to doubt, and what is usual, by the last weeks of a stream.

Files, a `Miner` and a worker all judge the same ticks: the settled part of what a group keeps with its numbers. That
part moves only now and then, so most refreshes judge nothing.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lagrules.mining.backlog import Backlog
from lagrules.mining.forecast.forecaster import history_ticks
from lagrules.mining.rules.settled import settled_part
from lagrules.mining.survey.days import LEAST_OTHER_DAYS, tells_the_time
from lagrules.mining.survey.doubts import doubts_of
from lagrules.mining.survey.jams import Jam
from lagrules.mining.survey.traffic import Traffic
from lagrules.models.events import Events
from lagrules.models.settings import Settings
from lagrules.models.spans import DAY_MS
from lagrules.models.survey import Doubt


def doubts_at_the_end(events: Events, settings: Settings) -> Sequence[Doubt]:
    """Those of a worker that has taken `events`."""
    return () if settings.all else doubts_of(_judged(events, len(events.sensors), settings), settings)


class Review:
    """Of some ticks of a history. Each finding is worked out when it is first asked for, in whichever thread."""

    def __init__(self, history: Backlog, ticks: range, settings: Settings) -> None:
        self._history, self.ticks, self._settings = history, ticks, settings

    @cached_property
    def doubts(self) -> Sequence[Doubt]:
        return doubts_of(self._events(), self._settings) if self.ticks else ()

    @cached_property
    def traffic(self) -> Traffic | None:
        """None while nothing can be called usual."""
        settings = self._settings
        if not tells_the_time(settings) or len(self.ticks) * settings.grid.step.ms < (LEAST_OTHER_DAYS - 1) * DAY_MS:
            return None
        jam = Jam.of(events := self._events(), settings)
        return jam and Traffic(events, jam, {doubt.sensor for doubt in self.doubts}, settings)

    def _events(self) -> Events:
        return self._history.between(self.ticks.start, self.ticks.stop - 1)


class Reviewer:
    """Gives the same `Review` for as long as the ticks to judge stay as they are."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._last: Review | None = None

    def correct(self, events: Events) -> None:
        if self._last and len(events) and events.ticks[0] < self._last.ticks.stop:
            self._last = None

    def review(self, history: Backlog) -> Review:
        ticks = history.ticks()
        bare = Events((), (), ticks, np.empty((len(ticks), 0), np.int16))
        judged = _judged(bare, len(history.sensors), self._settings).ticks
        span = range(judged[0], judged[-1] + 1) if len(judged) and not self._settings.all else range(0)
        if not self._last or self._last.ticks != span:
            self._last = Review(history, span, self._settings)
        return self._last


def _judged(events: Events, sensors: int, settings: Settings) -> Events:
    return settled_part(events.latest(history_ticks(settings, sensors)))
