"""What a live group expects: its newest forecasts and its alerts, for as long as they are about the future."""

from collections import Counter
from typing import Any

from lagrules.dashboard import views
from lagrules.dashboard.views import Record
from lagrules.models.groups import Group
from lagrules.models.spans import DAY_MS

MAX_ENDED_ALERTS = 1000
_WEEK_MS = 7 * DAY_MS


class Outlook:
    def __init__(self, group: Group) -> None:
        self._group, self._grid = group, group.grid
        self._row_of = {sensor: row for row, sensor in enumerate(group.sensors)}
        self._as_of: str | None = None
        self._forecasts: dict[str, Record] = {}
        self._open: dict[str, Record] = {}
        self._ended: dict[str, Record] = {}

    def take_forecast(self, record: Record) -> None:
        if record["as_of"] != self._as_of:
            self._as_of, self._forecasts = record["as_of"], {}
        self._forecasts[record["sensor"]] = record

    def take_alert(self, record: Record, keep_ended: bool = True) -> None:
        # The survey tells of unexpected arrivals, which neither raise nor end an alert.
        if record["sensor"] not in self._row_of or record["status"] == "unexpected":
            return
        tick_at, is_open = self._grid.tick_at, record["status"] == "raised"
        alert = {
            **{field: record[field] for field in ("id", "state", "status", "probability", "rules", "sentence")},
            "row": self._row_of[record["sensor"]],
            "raised": tick_at(record["raised"]),
            "ended": None if is_open else tick_at(record["as_of"]),
            "expected": {name: tick_at(time) for name, time in record["expected"].items()},
        }
        self._open.pop(alert["id"], None)
        if is_open or keep_ended:
            (self._open if is_open else self._ended)[alert["id"]] = alert
        oldest = next(iter(self._ended.values()), None)
        if oldest and oldest["ended"] <= self._week_before(alert["raised"]):
            del self._ended[oldest["id"]]

    def present(self, newest: int | None) -> int | None:
        """The tick from which waits count. While a tick is held, forecasts are made at later ones than the `newest`."""
        if self._as_of is None:
            return newest
        made = self._grid.tick_at(self._as_of)
        return made if newest is None else max(made, newest)

    def open_alerts(self, first: int | None) -> list[Record]:
        """Those that may still come true at `first` or later; none for None."""
        return [] if first is None else [each for each in self._open.values() if each["expected"]["latest"] >= first]

    def view(self, newest: int | None, first: int | None) -> dict[str, Any]:
        """Leaves out what was expected before the tick `first`, or for None all that was expected."""
        present, sensors = self.present(newest), self._group.sensors
        records = [] if first is None else self._forecasts.values()
        since = self._week_before(present or 0)
        ended = [alert for alert in self._ended.values() if alert["ended"] > since]
        totals = Counter(alert["status"] for alert in ended)
        alerts = [*ended[-MAX_ENDED_ALERTS:], *self.open_alerts(first)]
        view: dict[str, Any] = {
            "forecastOf": present,
            "forecasts": [
                each for each in views.forecasts_view(records, sensors, self._group) if each["tick"] >= first
            ],
            "alerts": sorted(alerts, key=lambda alert: -alert["raised"]),
            "alertTotals": {status: totals[status] for status in ("arrived", "cleared")},
            "present": None,
        }
        if present != newest:
            view["present"] = [self._forecasts.get(sensor, {}).get("state_now") for sensor in sensors]
        return view

    def _week_before(self, tick: int) -> int:
        return tick - max(_WEEK_MS // self._group.step.ms, 1)
