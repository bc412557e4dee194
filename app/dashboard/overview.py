"""A network as a whole: how its groups are, its nearest alerts and its best rules. Each leads to a group's own page."""

from collections import Counter
from collections.abc import Iterator, Mapping
from heapq import merge, nsmallest
from itertools import islice
from typing import Any

from lagrules.dashboard import views
from lagrules.dashboard.liveness import Liveness
from lagrules.dashboard.present import Present
from lagrules.dashboard.views import Record
from lagrules.models.groups import Group
from lagrules.models.spans import DAY_MS
from lagrules.models.wording import counted, listed

_MOST_ALERTS, _MOST_RULES, _MOST_MATCHES = 50, 100, 20
_CELLS_HELD = 5_000_000
"""For a group of the usual size, four weeks of five minutes, or one of 30 seconds."""
_WORST_FIRST = ("lost", "warn", "", "live")


class Overview:
    """Review its groups before asking it."""

    def __init__(self, name: str, network: Group, groups: Mapping[str, Present]) -> None:
        self.name, self._network, self.groups = name, network, groups
        self._stretches = {key: _stretch(each.group) for key, each in groups.items()}

    @property
    def liveness(self) -> Liveness:
        """That of the group that fares worst."""
        verdicts = [each.liveness for each in self.groups.values()]
        worst = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.level))
        alike = sum(verdict.state == worst.state for verdict in verdicts)
        if not worst.alarm:
            return worst
        if alike == len(verdicts):
            return worst._replace(alarm=f"{worst.alarm} The same goes for every group.")
        # What the page shows of the others is still kept up.
        level = "warn" if any(verdict.level == "live" for verdict in verdicts) else worst.level
        state = f"{worst.state}: {alike:,} of {counted(len(verdicts), 'group')}"
        return worst._replace(state=state, level=level)

    def glance(self) -> dict[str, Any]:
        groups, liveness = [each.glance() for each in self.groups.values()], self.liveness
        ticks = [each.newest_tick for each in self.groups.values() if each.newest_tick is not None]
        return {
            "name": self.name,
            "state": liveness.state,
            "ok": liveness.level == "live",
            "kind": "network",
            **{total: sum(each[total] for each in groups) for total in ("sensors", "rules", "alerts")},
            "asOf": views.time_in_words(min(ticks), self._network) if ticks else None,
            "counts": sum((each["counts"] for each in groups), Counter[str]()),
        }

    def view(self, seen: str, after: int | None) -> dict[str, Any]:
        version = str(hash(tuple((each.version, each.liveness) for each in self.groups.values())))
        if seen == version:
            return {}
        alerts = nsmallest(_MOST_ALERTS, self._alerts(), lambda each: (each["expected"], -each["probability"]))
        rules = merge(*map(_rules_of, self.groups.values()), key=lambda rule: -rule["score"])
        view = {
            **self.glance(),
            **views.scale_view(self._network),
            "version": version,
            "groups": [
                each.glance() | {"stretch": self._stretches[each.name], "alarm": each.liveness.alarm}
                for each in self.groups.values()
            ],
            "nextAlerts": alerts,
            "bestRules": list(islice(rules, min(_MOST_RULES, self._network.top or _MOST_RULES))),
        }
        return {"network": view}

    def place_of(self, name: str) -> Record:
        """What the page of one of the groups says of the network."""
        names, group = list(self.groups), self.groups[name].group
        number = names.index(name)
        return {
            "network": self.name,
            "number": number + 1,
            "of": len(names),
            "before": names[number - 1] if number else None,
            "after": names[number + 1] if names[number + 1 :] else None,
            "stretch": self._stretches[name],
            "ticksHeld": None if ticks_held(group) == group.window_ticks else ticks_held(group),
            "borrowed": len(group.borrowed),
        }

    def find(self, text: str) -> list[Record]:
        """The sensors with `text` in their names, shortest first, and the group of each."""
        wanted = text.strip().casefold()
        matches = (
            {"sensor": sensor, "group": name}
            for name, each in self.groups.items()
            for sensor in each.group.sensors
            if wanted in sensor.casefold() and sensor not in each.group.borrowed
        )
        return nsmallest(_MOST_MATCHES, matches, lambda match: len(match["sensor"])) if wanted else []

    def _alerts(self) -> Iterator[Record]:
        for name, each in self.groups.items():
            for alert in each.open_alerts:
                yield {
                    **{field: alert[field] for field in ("id", "state", "probability")},
                    "group": name,
                    "sensor": each.group.sensors[alert["row"]],
                    "expected": alert["expected"]["typical"],
                    "isDue": alert["expected"]["typical"] <= (each.newest_tick or 0),
                }


def _rules_of(board: Present) -> Iterator[Record]:
    for rule in board.rules:
        yield {**views.rule_view(rule), "group": board.name, "score": rule.get("score") or 0}


def ticks_held(group: Group) -> int:
    """By the page of one of a network's groups."""
    most, day = _CELLS_HELD // len(group.sensors), max(DAY_MS // group.step.ms, 1)
    return min(most // day * day or most, group.window_ticks or most)


def _stretch(group: Group) -> str:
    own = [sensor for sensor in group.sensors if sensor not in group.borrowed]
    return listed(own, 1) if group.adjacency or len(own) == 1 else f"{own[0]} to {own[-1]}"
