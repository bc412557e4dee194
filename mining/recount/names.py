"""Whether the sensors and states of a rule mean anything in some events. A mistyped one would only count failures."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from lagrules.mining.arrivals.records import Record
from lagrules.mining.episodes.items import HOURS_OF, ranges
from lagrules.models.arrivals import END
from lagrules.models.errors import InputError
from lagrules.models.events import Events
from lagrules.models.rules import CLOCK, DAY, TIME
from lagrules.models.settings import Settings
from lagrules.models.wording import listed

_START_OF_A_SLOT = re.compile(r"([01]\d|2[0-3]):[0-5][05]")


def items_of(rule: Record) -> list[Record]:
    return [item for side in ("precursor", "successor") for itemset in rule[side] for item in itemset]


def check_items(rule: Record, events: Events, settings: Settings) -> None:
    spans = ranges(settings)
    if clocks := [item["sensor"] for item in rule["successor"][0] if item["sensor"] in {DAY, TIME} - {*events.sensors}]:
        raise InputError(f"the rule has {clocks[0]} after ->, where only a sensor can be")
    for item in items_of(rule):
        sensor, state = item["sensor"], item["state"]
        if sensor in CLOCK and sensor not in events.sensors:
            is_start = sensor == TIME and _START_OF_A_SLOT.fullmatch(state)
            if not (is_start if item.get("becomes") else (sensor, state) in HOURS_OF):
                like = "@day is weekday, @time is 07:00-09:00 (1, 2 or 4 hours) or @time becomes 06:40"
                raise InputError(f"the rule has {sensor} {state}, which is not a time; write it like {like}")
        elif sensor not in events.sensors:
            hint = _hint(sensor, events.sensors)
            raise InputError(f"the rule names the sensor {sensor!r}, which the data does not have{hint}")
        else:
            plain = settings.states_of(sensor) or events.states
            known = [*plain, *(name for name, members in spans.items() if not members.isdisjoint(plain))]
            if state not in known and state.removeprefix(END) not in known:
                raise InputError(f"the rule names the state {state!r}, which {sensor} cannot have{_hint(state, known)}")


def _hint(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return f"; did you mean {close[0]}?" if close else f"; there are {listed(list(known))}"
