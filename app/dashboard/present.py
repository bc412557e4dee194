"""A group as it is now. It is all that the dashboard keeps of a network's groups that nobody views."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from lagrules.agents.monitor.health import Health
from lagrules.dashboard import liveness, views
from lagrules.dashboard.liveness import Link, Liveness, Moments, Pace
from lagrules.dashboard.outlook import Outlook
from lagrules.dashboard.section import Section
from lagrules.dashboard.views import Record
from lagrules.models.groups import Group


class Present(Section):
    def __init__(self, name: str, group: Group) -> None:
        super().__init__(name, group.timezone)
        self.group = group
        self.rules: Sequence[Record] = ()
        """The first of `rule_total`."""
        self.rule_total = 0
        self.findings: Record = {}
        """What the page shows of the status record that goes with the rules."""
        self._pace = Pace(group)
        self._counts = Counter[str]()
        self._outlook = Outlook(group)
        self._first_expected: int | None = None
        """The first tick that is still to come, or None while nothing that was expected stands."""

    def take_event(self, record: Record, published_ms: int) -> None:
        tick, borrowed = self.group.grid.tick_at(record["time"]), self.group.borrowed
        self._count += 1
        if not record.get("revision"):
            self._pace.note(tick, published_ms)
        if tick == self._pace.tick:
            states: Mapping[str, str] = record["states"]
            self._counts = Counter(states.values()) - Counter(states[each] for each in borrowed if each in states)

    def take_alert(self, record: Record) -> None:
        self._outlook.take_alert(record, keep_ended=False)
        self._count += 1

    def take_rules(self, held: Sequence[Record], total: int, findings: Record | None = None) -> None:
        self.rules, self.rule_total, self.findings = held, total, findings or {}
        self._rules_count += 1

    def presume_newest(self) -> None:
        """Where other groups have buried its last event in their partition, go by what its worker says."""
        if self._pace.tick is None and self.health and self.health.as_of:
            self._pace.note(self.group.grid.tick_at(self.health.as_of), self.health.committed_ms or 0)

    @property
    def open_alerts(self) -> list[Record]:
        return self._outlook.open_alerts(self._first_expected)

    def review(self, link: Link, now_ms: int) -> None:
        super().review(link, now_ms)
        first, present = None, self._outlook.present(self._pace.tick)
        if self.liveness.flowing and present is not None:
            # A replay has a time of its own, which passes only as its ticks come.
            first = present + 1 if self._pace.is_replay else max(present + 1, int(self.group.grid.tick_of(now_ms)))
        if first != self._first_expected:
            self._first_expected = first
            self._count += 1

    @property
    def newest_tick(self) -> int | None:
        return self._pace.tick

    def view(self, seen: str, after: int | None) -> dict[str, Any]:
        return {}

    def glance(self) -> dict[str, Any]:
        return super().glance() | {
            "kind": "group",
            "sensors": len(self.group.sensors) - len(self.group.borrowed),
            "rules": self.rule_total,
            "alerts": len(self.open_alerts),
            "asOf": None if self._pace.tick is None else views.time_in_words(self._pace.tick, self.group),
            "counts": self._counts,
        }

    @property
    def _is_empty(self) -> bool:
        return self._pace.tick is None

    def _judge_input(self, health: Health, moments: Moments) -> Liveness:
        fault = liveness.of_input(self.name, health, self._pace.patience_ms, self._troubled_ms, moments)
        return fault or liveness.of_ticks(self.name, health, self._pace, self.group, moments)
