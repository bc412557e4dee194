"""Unexpected arrivals: the queues whose beginning neither a rule nor the clock foresaw."""

from collections.abc import Sequence
from itertools import compress
from math import log2

import numpy as np

from lagrules.mining.arrivals.counting import count
from lagrules.mining.episodes.items import ranges
from lagrules.mining.rules.sentences import Wording
from lagrules.mining.survey.jams import UNNAMED, Flags, Integers
from lagrules.mining.survey.queues import Queues, Spells
from lagrules.mining.survey.traffic import Traffic
from lagrules.mining.survey.words import how_far, how_long
from lagrules.models.arrivals import ArrivalRule, Condition
from lagrules.models.events import Events
from lagrules.models.survey import Unexpected

# Dense traffic that sinks past a cut is no incident. The speed before is so many times that in the queue.
_FALL_AT_ONCE, _FALL_IN_ALL = 1.5, 2


def unexpected_among(
    queues: Queues, asked: Integers, events: Events, rules: Sequence[ArrivalRule], traffic: Traffic
) -> list[Unexpected]:
    """Of the `asked` ones among the `queues` of `events`. `traffic` says what is usual, and may be of earlier days."""
    origins = queues.origins.at(asked)
    chances = traffic.days.chances(origins)
    places = np.flatnonzero(origins.seen & chances.known & ~chances.foreseen)
    places = places[~traffic.are_aftermath(origins.at(places), queues)]
    places = places[~_foreseen_by_rules(origins.at(places), events, rules, traffic)]
    found = [_described(queues, int(asked[place]), chances.surprise[place], events, traffic) for place in places]
    sharp = compress(found, map(_falls_sharply, found, origins.first_speed[places].tolist()))
    return sorted(sharp, key=lambda arrival: (-arrival.score, arrival.tick))


def _falls_sharply(arrival: Unexpected, first_speed: float) -> bool:
    """True where the speeds are not known."""
    if not first_speed or arrival.before is None or arrival.after is None:
        return True
    return arrival.before >= max(_FALL_AT_ONCE * first_speed, _FALL_IN_ALL * arrival.after)


def _foreseen_by_rules(origins: Spells, events: Events, rules: Sequence[ArrivalRule], traffic: Traffic) -> Flags:
    """Whether a rule between sound sensors had fired with a range that covers the arrival."""
    settings, state = traffic.settings, traffic.jam.state
    arrivals = [(events.sensors[column], tick) for column, tick in zip(origins.sensor, origins.start, strict=True)]
    sensors, states = {sensor for sensor, _ in arrivals}, {state, *ranges(settings).get(state, ())}
    sound = {sensor for sensor, used in zip(events.sensors, traffic.road.used, strict=True) if used}
    rules = [
        rule
        for rule in rules
        if rule.successor.sensor in sensors and rule.successor.state in states
        if rule.leaders and sound.issuperset(rule.leaders)
    ]
    if not rules:
        return np.zeros(len(arrivals), np.bool_)
    occasions = count(rules, events, settings).occasions
    met = {
        (rules[rule].successor.sensor, start + delay)
        for rule, start, delay in np.stack([occasions.rule, occasions.start, occasions.delay], axis=1).tolist()
        if rules[rule].lag_min <= delay <= rules[rule].lag_max
    }
    return np.array([arrival in met for arrival in arrivals], np.bool_)


def _described(queues: Queues, queue: int, surprise: float, events: Events, traffic: Traffic) -> Unexpected:
    origins = queues.origins
    column, start, end = (int(each[queue]) for each in (origins.sensor, origins.start, origins.end))
    sensor, length, reaches = events.sensors[column], int(queues.end[queue]) - start + 1, int(queues.reaches[queue])
    before, after = _values(column, start, end, events, traffic)
    beginning = beginning_in_words(sensor, before, after, traffic)
    sentence = f"{beginning}; the queue lasts {how_long(length, traffic.settings.grid)}"
    if reaches != column:
        positions, unit = traffic.road.places
        sentence += (
            f" and reaches {how_far(events.sensors[reaches], abs(positions[reaches] - positions[column]), unit)}"
        )
    return Unexpected(
        sensor=sensor,
        state=traffic.jam.state,
        tick=start,
        length=length,
        reaches=events.sensors[reaches],
        sensors=int(queues.sensors[queue]),
        before=before,
        after=after,
        surprise=round(float(surprise), 1),
        score=round(float(surprise) * log2(queues.size[queue]), 1),
        sentence=sentence,
    )


def _values(column: int, start: int, end: int, events: Events, traffic: Traffic) -> tuple[float | None, float | None]:
    """The calmest of a sensor's values in the ticks before a spell, and the worst in it."""
    jam, sign = traffic.jam, 1 if traffic.jam.falls else -1
    if events.values is None or jam.measure is None:
        return None, None
    first, inside, stop = np.searchsorted(events.ticks, [start - traffic.settings.settle, start, end + 1])
    values = sign * events.values[:, column, jam.measure]
    ends = np.fmax.reduce(values[first:inside], initial=np.nan), np.fmin.reduce(values[inside:stop], initial=np.nan)
    before, after = (None if np.isnan(value) else float(f"{sign * value:.4g}") for value in ends)
    return before, after


def beginning_in_words(sensor: str, before: float | None, after: float | None, traffic: Traffic) -> str:
    jam, settings = traffic.jam, traffic.settings
    if before is None or after is None or jam.measure is None:
        return Wording(settings.states).clause([Condition(sensor, jam.state, becomes=True)])
    measure = settings.measures[jam.measure]
    subject = sensor if measure == UNNAMED else f"{sensor}'s {measure}"
    first, last = (f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}" for value in (before, after))
    return f"{subject} {'falls' if jam.falls else 'rises'} from {first} to {last}"
