"""The miner's half of a group: events in; events, deltas and status out, and what `forecasts` adds."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from lagrules.agents import clock
from lagrules.agents.jobs.job import Background, Snapshot
from lagrules.agents.jobs.sensors.deltas import Published, encode_rules
from lagrules.agents.jobs.sensors.events import event_records
from lagrules.agents.jobs.sensors.forecasts import GroupForecasts
from lagrules.agents.jobs.sensors.survey import GroupSurvey, Surveyed
from lagrules.agents.kafka.codecs import decode_object
from lagrules.agents.kafka.folding import group_and_id
from lagrules.agents.kafka.records import Record
from lagrules.agents.monitor import metrics
from lagrules.agents.state.checkpoints import Parts
from lagrules.agents.state.progress import JobStatus
from lagrules.mining.forecast.forecaster import recent_ticks
from lagrules.mining.forecast.history import Fit
from lagrules.mining.methods import summary_for
from lagrules.mining.rules.frames import RuleFrames, rule_frame
from lagrules.mining.summary import Mined
from lagrules.mining.survey.ranking import uncut
from lagrules.models.errors import ConfigError
from lagrules.models.events import Events
from lagrules.models.groups import Group
from lagrules.models.packing import nest, unnest, unpack

log = logging.getLogger(__name__)

_REFRESH_WHEN_BEHIND_SECONDS = 30
_EVENTS_RECOUNTED_A_SECOND = 100_000
"""A longer window is refreshed less often, so it takes no more CPU: 28 days of seconds every 24 s."""


class _Refresh(NamedTuple):
    as_of: int
    rules: Mapping[str, bytes]
    fit: Fit | None
    surveyed: Surveyed
    misses: Sequence[Mapping[str, Any]]
    first_fit: Callable[[], Fit | None] | None
    """It follows as a step of its own, so that rules need not wait for it."""


class GroupMiner:
    """One refresh runs at a time, on a snapshot. Ticks that close meanwhile are forecast by the last one to finish."""

    def __init__(self, name: str, group: Group, format: str) -> None:
        self._name, self._group, self._format = name, group, format
        self._summary = summary_for(uncut(group))
        self._frames = RuleFrames(group.grid)
        self.published = Published(name, format)
        self.forecasts = GroupForecasts(name, group, format)
        self._survey = GroupSurvey(name, group, self.forecasts)
        self.recent_ticks = recent_ticks(group)
        self._stale = self._behind = self._owes_a_fit = self._has_learnt = False
        self._refreshed_at, self._rest_seconds = clock.seconds(), 0
        self._refresh: Future[_Refresh] | None = None
        self._first_fit: Future[Fit | None] | None = None
        self._error: str | None = None

    def mine(self, snapshots: Sequence[Snapshot], background: Background | None) -> list[Record]:
        outputs = []
        for closed in (closed for item in snapshots for closed in item.closed):
            self._summary.correct(closed.corrected)
            self._summary.update(closed.events, closed.final_before)
            self._survey.take(closed)
            ended, self._stale = self.forecasts.take(closed), True
            outputs += event_records(self._name, closed, self._group.grid, self._format) + ended if background else []
        if not background:
            return []
        outputs += self._take_finished(background)
        outputs += self.forecasts.publish(snapshots)
        self._behind = snapshots[-1].behind if snapshots else self._behind
        outputs += self._survey.publish(self._behind)
        self._refresh = self._refresh or self._start_refresh(background)
        return outputs

    def status(self, synchronizer: JobStatus) -> JobStatus:
        published, score = self.published, self.forecasts.score
        doubtful = tuple(doubt.sensor for doubt in self._survey.doubts)
        return replace(
            synchronizer, as_of=published.as_of, rules=len(published), score=score, doubtful=doubtful, error=self._error
        )

    def recall_alerts(self, alerts: Sequence[Record]) -> None:
        own = [decode_object(value) for _, key, value, _ in alerts if value and group_and_id(key)[0] == self._name]
        self.forecasts.recall(own)
        self._survey.recall(own)

    def dump(self) -> Parts:
        return {**nest("summary", self._summary.dump()), **nest("forecasts", self.forecasts.dump())}

    def load(self, parts: Parts, format: int) -> None:
        self._summary.load(unnest("summary", parts))
        if format == 1:
            head = unpack(parts["head"])
            self.forecasts.load_format_1(unnest("summary", parts), Events(**head["recent"]), head["forecast_tick"])
        else:
            self.forecasts.load(unnest("forecasts", parts))
        self._stale = True

    def _start_refresh(self, background: Background) -> Future[_Refresh] | None:
        """If one is due. A fit takes far longer than the rest, and is of no use in a backlog's past."""
        if self._first_fit or (as_of := self.forecasts.last_tick) is None:
            return None
        learn = not self._behind or self.forecasts.is_at_present
        wanted = self._stale or (learn and self._owes_a_fit)
        rest = _REFRESH_WHEN_BEHIND_SECONDS if self._behind else self._rest_seconds
        if not wanted or clock.seconds() - self._refreshed_at < rest:
            return None
        self._stale, self._owes_a_fit, self._refreshed_at = False, not learn, clock.seconds()
        self._rest_seconds = self._summary.events_held // _EVENTS_RECOUNTED_A_SECOND
        steps = self._summary.snapshot(), self._survey.surveying(), self.forecasts.fitting(learn)
        is_first, self._has_learnt = learn and not (self._has_learnt or self.forecasts.fit), self._has_learnt or learn
        return background(partial(self._run, *steps, as_of, is_first))

    def _run(
        self,
        query: Callable[[], Mined],
        survey: Callable[[Mined], Surveyed],
        fit: Callable[[Mined], Fit | None],
        as_of: int,
        is_first_fit: bool,
    ) -> _Refresh:
        with metrics.REFRESH.labels(self._name).time():
            mined, _ = surveyed = survey(query())
            misses = rule_frame(mined.misses, self._group.grid).to_dicts() if mined.misses else []
            rules = encode_rules(mined.rules, self._frames, self._format)
            if is_first_fit:
                return _Refresh(as_of, rules, None, surveyed, misses, partial(fit, mined))
            return _Refresh(as_of, rules, fit(mined), surveyed, misses, None)

    def _take_finished(self, background: Background) -> list[Record]:
        try:
            if self._first_fit and self._first_fit.done():
                fitted, self._first_fit = self._first_fit, None
                self.forecasts.fit = fitted.result()
            if self._refresh and self._refresh.done():
                refreshed, self._refresh = self._refresh, None
                return self._adopt(refreshed.result(), background)
        except ConfigError as error:
            # The summary is sound, so it goes on taking events: a restart with other thresholds loses nothing.
            if str(error) != self._error:
                log.error("%s keeps its last rules: %s", self._name, error)
            self._error = str(error)
        return []

    def _adopt(self, refresh: _Refresh, background: Background) -> list[Record]:
        self._first_fit = background(refresh.first_fit) if refresh.first_fit else None
        self.forecasts.fit, self._error = refresh.fit, None
        self._survey.adopt(refresh.surveyed)
        as_of, doubtful = self._group.grid.label(refresh.as_of), [doubt._asdict() for doubt in self._survey.doubts]
        return self.published.replace(
            refresh.rules, as_of, nearest_misses=refresh.misses, score=self.forecasts.score, doubtful=doubtful
        )
