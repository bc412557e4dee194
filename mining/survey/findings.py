"""The whole survey of some events."""

from collections.abc import Sequence

import numpy as np

from lagrules.mining.rules.sentences import Wording
from lagrules.mining.summary import Mined
from lagrules.mining.survey.bottlenecks import LEAST_DAYS, bottlenecks_of
from lagrules.mining.survey.days import LEAST_DAYS_ALIKE, LEAST_OTHER_DAYS, is_weekend, tells_the_time
from lagrules.mining.survey.doubts import doubts_of, without_readings
from lagrules.mining.survey.jams import Jam
from lagrules.mining.survey.traffic import Traffic
from lagrules.mining.survey.unexpected import unexpected_among
from lagrules.models.events import Events
from lagrules.models.rules import Item
from lagrules.models.settings import Settings
from lagrules.models.survey import Doubt, Survey


def survey_of(events: Events, mined: Mined, settings: Settings, silent: Sequence[str] = ()) -> Survey:
    """`mined` has the rules of the same events. `silent` are the sensors that they leave out for want of readings."""
    return survey_given([*doubts_of(events, settings), *map(without_readings, silent)], events, mined, settings)


def survey_given(doubts: Sequence[Doubt], events: Events, mined: Mined, settings: Settings) -> Survey:
    """For events that have lost their numbers, which tell the most of which sensors to doubt."""
    if not tells_the_time(settings):
        lack = "a step of an hour or less" if settings.grid.timed else "times: give first_time and step"
        return Survey([], doubts, [], [f"Bottlenecks and unexpected arrivals need {lack}"])
    if not len(events) or not (jam := Jam.of(events, settings)):
        return Survey(
            [], doubts, [], ["No state is known to be a queue: give speeds or occupancies, or name it in targets"]
        )
    traffic = Traffic(events, jam, {doubt.sensor for doubt in doubts}, settings)
    every = np.arange(len(traffic.queues.size))
    unexpected = unexpected_among(traffic.queues, every, events, mined.arrivals, traffic)
    return Survey(bottlenecks_of(traffic), doubts, unexpected, _notes(traffic))


def _notes(traffic: Traffic) -> list[str]:
    settings, line, days = traffic.settings, traffic.road.line, len(traffic.days.days)
    notes = [f"There is a queue where {Wording(settings.states).clause([Item('a sensor', traffic.jam.state)])}"]
    if line is None and not settings.adjacency:
        notes.append(
            "The sensors are not in road order, so those that queue together were taken for neighbours; "
            "positions or adjacency would tell"
        )
    elif line is not None and days >= LEAST_DAYS and (traffic.queues.sensors > 1).any():
        notes.append(f"Queues run from {traffic.sensors[line[0]]} towards {traffic.sensors[line[-1]]}")
    if days < LEAST_DAYS:
        notes.append(f"No bottlenecks are listed: it takes {LEAST_DAYS} days to tell one from an incident")
    if days <= LEAST_OTHER_DAYS:
        notes.append(f"No unexpected arrivals are listed: it takes {LEAST_OTHER_DAYS + 1} days to tell what is usual")
    elif 0 < np.count_nonzero(is_weekend(traffic.days.days)) <= LEAST_DAYS_ALIKE:
        notes.append(f"No unexpected arrivals are listed at weekends: that takes {LEAST_DAYS_ALIKE + 1} weekend days")
    return notes
