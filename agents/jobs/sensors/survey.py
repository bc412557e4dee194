"""A group's share of the survey: the sensors that it doubts, and its unexpected arrivals as records."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from lagrules.agents.jobs.sensors.forecasts import GroupForecasts
from lagrules.agents.kafka.records import Record
from lagrules.mining.align.synchronizer import Closed
from lagrules.mining.forecast.notices import Notice
from lagrules.mining.summary import Mined
from lagrules.mining.survey.lookout import Lookout
from lagrules.mining.survey.ranking import ranked
from lagrules.mining.survey.review import Reviewer
from lagrules.mining.survey.traffic import Traffic
from lagrules.models.groups import Group
from lagrules.models.survey import Doubt

log = logging.getLogger(__name__)


class Surveyed(NamedTuple):
    mined: Mined
    """With the doubts, and ranked by them."""
    traffic: Traffic | None


class GroupSurvey:
    """It reads the history that `forecasts` keeps, and stores nothing of its own."""

    def __init__(self, name: str, group: Group, forecasts: GroupForecasts) -> None:
        self._name, self._group, self._forecasts = name, group, forecasts
        self._reviewer, self._lookout = Reviewer(group), Lookout(name, group, forecasts.within)
        self._last: Surveyed | None = None

    @property
    def doubts(self) -> Sequence[Doubt]:
        return self._own(self._last.mined.doubts) if self._last else ()

    def take(self, closed: Closed) -> None:
        self._reviewer.correct(closed.corrected)

    def surveying(self) -> Callable[[Mined], Surveyed]:
        """The step of a refresh that follows mining, on the history as it is now."""
        group, review = self._group, self._reviewer.review(self._forecasts.history.backlog)
        return lambda mined: Surveyed(
            ranked(mined, review.doubts, len(group.sensors), group), review.traffic if group.alerts else None
        )

    def adopt(self, surveyed: Surveyed) -> None:
        known = {doubt.sensor for doubt in self.doubts}
        for doubt in (doubt for doubt in self._own(surveyed.mined.doubts) if doubt.sensor not in known):
            log.warning("%s: %s, so its rules rank last", self._name, doubt.sentence)
        self._last = surveyed

    def publish(self, behind: bool) -> list[Record]:
        """Call it after the forecasts have published, which is how they know whether the newest tick is the present."""
        forecasts = self._forecasts
        if forecasts.last_tick is None:
            return []
        if not forecasts.is_at_present:
            if not behind:
                self._lookout.pass_over(forecasts.last_tick)
            return []
        if not self._last or not self._last.traffic:
            return []
        notices = self._lookout.look(forecasts.history, self._last.traffic, self._last.mined.arrivals)
        return forecasts.alert_records(notice for notice in notices if notice["sensor"] not in self._group.borrowed)

    def recall(self, notices: Iterable[Notice]) -> None:
        self._lookout.recall(notices)

    def _own(self, doubts: Sequence[Doubt]) -> list[Doubt]:
        return [doubt for doubt in doubts if doubt.sensor not in self._group.borrowed]
