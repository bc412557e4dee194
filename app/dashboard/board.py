"""What the dashboard remembers of the topics. It does no I/O: `feed` fills it, and `server` reads it."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from uuid import uuid4

import numpy as np

from lagrules.agents.kafka.folding import Delta
from lagrules.dashboard import views
from lagrules.dashboard.flow_board import FlowBoard
from lagrules.dashboard.liveness import Link
from lagrules.dashboard.overview import Overview
from lagrules.dashboard.present import Present
from lagrules.dashboard.section import Section
from lagrules.dashboard.views import Record
from lagrules.models.config import Config
from lagrules.models.events import MISSING, Events
from lagrules.models.groups import Group
from lagrules.models.survey import Doubt, Survey

LOG_LENGTH = 50
_LOOSE_EVENTS = 1000
_MOST_OPEN, _OPEN_UNVIEWED_MS = 16, 300_000
_WITHDRAWN = "Forecasts and open alerts are withdrawn until the group is live again."


class GroupBoard(Present):
    def __init__(self, name: str, group: Group, ticks: int | None = None) -> None:
        """It holds the window, or only so many `ticks`."""
        super().__init__(name, group)
        self._ticks = ticks or group.window_ticks
        self._code_of = {state: code for code, state in enumerate(views.configured_states(group))}
        self._events = Events.empty(group.sensors)
        self._arrived: dict[int, list[int]] = {}
        self._corrected_at: dict[int, int] = {}
        """For each corrected tick of the window, the count of changes at its last correction."""
        self._rules: dict[str, Record] = {}
        self._survey: Record | None = None
        self._changes: deque[Record] = deque(maxlen=LOG_LENGTH)
        self._rejected: deque[Record] = deque(maxlen=LOG_LENGTH)

    def take_event(self, record: Record, published_ms: int) -> None:
        tick, states, code_of = self.group.grid.tick_at(record["time"]), record["states"], self._code_of
        for state in sorted(set(states.values()) - code_of.keys()):
            code_of[state] = len(code_of)
        newest = self._pace.tick
        super().take_event(record, published_ms)
        if record.get("revision"):
            self._corrected_at[tick] = self._count
        elif newest is not None and tick <= newest:
            # Otherwise time goes back only when a group is rebuilt, and what comes now replaces what was.
            events = self.events()
            self._events, self._history_id = events[events.ticks < tick], uuid4().hex
        self._arrived[tick] = [code_of.get(states.get(sensor), MISSING) for sensor in self.group.sensors]
        if len(self._arrived) >= _LOOSE_EVENTS:
            self.events()

    def take_forecast(self, record: Record) -> None:
        self._outlook.take_forecast(record)
        self._count += 1

    def take_alert(self, record: Record) -> None:
        self._outlook.take_alert(record)
        self._count += 1

    def take_rejection(self, headers: Mapping[str, str], time_ms: int, sensor: str | None) -> None:
        source = f"{headers['topic']} [{headers['partition']}] at {headers['offset']}"
        reason, detail = headers["reason"], headers.get("detail", "")
        self._rejected.appendleft(
            {"reason": reason, "source": source, "detail": detail, "time_ms": time_ms, "sensor": sensor}
        )
        self._count += 1

    def take_change(self, delta: Delta) -> None:
        """Call it before `take_rules`, while the rule as it was is still known."""
        # Most refreshes move the counts of many rules a little, which would bury the news.
        old = self._rules.get(delta.id, delta.rule)
        if delta.op != "update" or abs(delta.rule["confidence"] - old["confidence"]) >= 0.01:
            tick = self.group.grid.tick_at(delta.as_of)
            self._changes.appendleft({"op": delta.op, "tick": tick, "sentence": delta.rule["sentence"]})

    def take_rules(self, held: Sequence[Record], total: int, findings: Record | None = None) -> None:
        super().take_rules(held, total, findings)
        self._rules = {rule["id"]: rule for rule in held}

    def take_survey(self, survey: Survey) -> None:
        if (view := views.survey_view(survey)) != self._survey:
            self._survey = view
            self._rules_count += 1

    @property
    def mined_version(self) -> object:
        """It changes with what a survey depends on: the ticks and the rules."""
        return (
            self._history_id,
            self._pace.tick,
            max(self._corrected_at.values(), default=0),
            [*self._rules],
            self.doubts,
        )

    @property
    def doubts(self) -> list[Doubt]:
        return [Doubt(*(doubt[name] for name in Doubt._fields)) for doubt in self.findings.get("doubtful", ())]

    def events(self) -> Events:
        """Those of the window. Asking also packs the ones that have arrived since, and drops the old."""
        sensors, states = self.group.sensors, tuple(self._code_of)
        events = self._events.recoded(sensors, states)
        if self._arrived:
            ticks, codes = np.array(list(self._arrived)), np.array(list(self._arrived.values()), np.int16)
            arrived = Events(sensors, states, ticks, codes)[(codes != MISSING).any(axis=1)]
            events = Events.concat([events[~np.isin(events.ticks, ticks)], arrived])
            events = events[np.argsort(events.ticks)].latest(self._ticks)
            first = events.ticks[0] if events else 0
            self._corrected_at = {tick: count for tick, count in self._corrected_at.items() if tick >= first}
        self._events, self._arrived = events, {}
        return events

    def view(self, seen: str, after: int | None) -> dict[str, Any]:
        if seen == self.version:
            return {}
        group, health, newest = self.group, self.health, self._pace.tick
        view = {
            "name": self.name,
            "live": True,
            "version": self.version,
            **views.events_view(self.events(), group, self._unchanged_until(seen, after)),
            **self._outlook.view(newest, self._first_expected),
            "withdrawn": _WITHDRAWN if self._first_expected is None and newest is not None else None,
            "changes": list(self._changes),
            "rejected": list(self._rejected),
            "health": {"silent": health.silent, "rejections": health.rejections} if health and health.owner else None,
        }
        if not self._has_rules(seen):
            misses = self.findings.get("nearest_misses", ())
            view |= views.rules_view(self.rules, self.rule_total, misses, group) | {"survey": self._survey}
        return {"group": view}

    def outcomes(self, id: str) -> Record | None:
        return views.outcomes_views([self._rules[id]], self.events(), self.group)[id] if id in self._rules else None

    def _unchanged_until(self, seen: str, after: int | None) -> int | None:
        """The last tick up to which a page's events are right, or None if it needs them all."""
        count = seen.rpartition(".")[2]
        if after is None or not self._has_history(seen) or not count.isdecimal():
            return None
        return min([after, *(tick - 1 for tick, at in self._corrected_at.items() if at > int(count))])


class Board:
    """Of a network's groups it holds the present, and the past only of the few that are being viewed."""

    def __init__(self, config: Config) -> None:
        self.groups = {
            name: GroupBoard(name, group) for name, group in config.wholes.items() if name not in config.networks
        }
        """Those that are in no network, and those that are open."""
        self.networks = {
            name: Overview(name, network, {key: Present(key, each) for key, each in config.groups_of(name).items()})
            for name, network in config.networks.items()
        }
        self.members = {name: each for network in self.networks.values() for name, each in network.groups.items()}
        self.flows = {name: FlowBoard(name, section) for name, section in config.flows.items()}
        self.sections: dict[str, Section | Overview] = {**self.groups, **self.networks, **self.flows}
        self.viewed_ms: dict[str, int] = {}
        """The members that are open or are to be opened, with the one that was viewed last at the end."""
        self._now_ms = 0

    def jobs(self) -> Iterator[Section]:
        """An open group comes twice."""
        yield from (*self.groups.values(), *self.members.values(), *self.flows.values())

    def of_group(self, name: str) -> list[Present]:
        return [boards[name] for boards in (self.groups, self.members) if name in boards]

    def open(self, board: GroupBoard) -> None:
        """Take a member's past, unless it is no longer wanted."""
        present = self.members[board.name]
        board.take_rules(present.rules, present.rule_total, present.findings)
        if present.health:
            board.take_health(present.health)
        if board.name in self.viewed_ms:
            self.groups[board.name] = board

    def review(self, link: Link, now_ms: int) -> None:
        self._now_ms = now_ms
        for name, viewed_ms in list(self.viewed_ms.items()):
            if len(self.viewed_ms) > _MOST_OPEN or now_ms - viewed_ms > _OPEN_UNVIEWED_MS:
                del self.viewed_ms[name]
                self.groups.pop(name, None)
        for member in self.members.values() if link.loaded else ():
            member.presume_newest()
        for job in self.jobs():
            job.review(link, now_ms)

    def view(self, name: str, seen: str, after: int | None) -> dict[str, Any]:
        """The answer for a page that shows the section or member `name`, or the first section if there is none."""
        network = next((each for each in self.networks.values() if name in each.groups), None)
        if network:
            self.viewed_ms.pop(name, None)
            self.viewed_ms[name] = self._now_ms
        section = next(iter(self.of_group(name)), None) or self.sections.get(name) or next(iter(self.sections.values()))
        state, level, alarm, _ = section.liveness
        return {
            "sections": [*self.sections, *([name] if network else [])],
            "section": section.name,
            "place": network and network.place_of(name),
            "liveness": {"state": state, "level": level, "alarm": alarm},
            "glance": [each.glance() for each in self.sections.values()],
            **section.view(seen, after),
        }
