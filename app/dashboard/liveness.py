"""Whether a section is live, and if not, what is wrong and since when. It has no clock and does no I/O.

How soon a reading is overdue depends on the feed: it is a step in real time, seconds in a replay, and several steps
for a gateway that sends in batches. So the pace is learned from the times at which ticks were published.
"""

from collections import deque
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from lagrules.agents.monitor.health import Health
from lagrules.models.flows import FlowSection
from lagrules.models.groups import Group
from lagrules.models.wording import listed

_SLACK_MS = 10_000
_SLACK_SHARE = 1 / 30
_GAPS = 12
_LEAST_PACE_MS = 100
"""Ticks that are closer than this came out of one backlog."""
_UNREAD_TICKS = 10
"""With the readings of so many ticks unread, a quick pace is that of a backlog and not of a replay."""


class Liveness(NamedTuple):
    state: str
    level: Literal["live", "warn", "lost", ""]
    """`lost` says that what the page shows is no longer kept up."""
    alarm: str | None = None
    flowing: bool = False
    """Whether readings come and are mined, so that the last forecast is about what is next."""


class Outage(NamedTuple):
    since_ms: int
    cause: str


@dataclass(frozen=True)
class Link:
    """How the dashboard stands with Kafka."""

    outage: Outage | None = None
    loaded: bool = True
    """Whether it has read the topics to their ends."""
    reset_ms: int | None = None
    """When it found that the topics had lost what it had read."""


class Moments(NamedTuple):
    """Says times as those who watch a section's clock would."""

    now_ms: int
    timezone: str

    def say(self, ms: int) -> str:
        then, now = (datetime.fromtimestamp(each / 1000, ZoneInfo(self.timezone)) for each in (ms, self.now_ms))
        time = f"{then:%H:%M:%S %Z}"
        return time if then.date() == now.date() else f"{then:%a} {then.day} {then:%b %Y}, {time}"


class Pace:
    """When a group's last ticks were published."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._gaps_ms: deque[int] = deque(maxlen=_GAPS)
        self.tick: int | None = None
        self.published_ms = 0

    def note(self, tick: int, published_ms: int) -> None:
        if self.tick == tick - 1:
            self._gaps_ms.append(published_ms - self.published_ms)
        self.tick, self.published_ms = tick, published_ms

    @property
    def is_replay(self) -> bool:
        """Whether ticks of the past come faster than time passes."""
        return _LEAST_PACE_MS <= self._gap_ms < self._group.step.ms / 2 and self.is_behind(self.published_ms)

    @property
    def patience_ms(self) -> float:
        """How long the next reading, or tick, may take before it is overdue."""
        group = self._group
        usual_ms = self._gap_ms if self.is_replay else max(min(self._gap_ms, group.idle_timeout_ms), group.step.ms)
        return usual_ms + max(_SLACK_MS, usual_ms * _SLACK_SHARE)

    def is_behind(self, now_ms: int) -> bool:
        group = self._group
        allowed_ms = group.grace_ms + max(self._gap_ms, group.step.ms) + _SLACK_MS
        return self.tick is not None and now_ms > int(group.grid.start_ms(self.tick + 1)) + allowed_ms

    @property
    def _gap_ms(self) -> int:
        """The longest gap but one, which may have been an outage."""
        return sorted(self._gaps_ms)[-2] if len(self._gaps_ms) > 1 else 0


def of_link(link: Link, moments: Moments) -> Liveness | None:
    if link.outage:
        since = f"Nothing has come from Kafka since {moments.say(link.outage.since_ms)}"
        return Liveness("Kafka is unreachable", "lost", f"{since}: {link.outage.cause}")
    return None if link.loaded else Liveness("Loading", "")


def of_worker(name: str, health: Health, moments: Moments) -> Liveness | None:
    committed = health.committed_ms and moments.say(health.committed_ms)
    if health.error:
        return Liveness("Not mining", "lost", f"{name} has had an error since {committed} or earlier: {health.error}")
    if not health.is_attended(moments.now_ms):
        last = f"; the last one reported at {committed}" if committed else ""
        return Liveness("Not mining", "lost", f"No worker is mining {name}{last}. Start one with `lagrules worker`.")
    return None


def of_input(name: str, health: Health, patience_ms: float, troubled_ms: int, moments: Moments) -> Liveness | None:
    """`troubled_ms` is when the health's trouble was first seen."""
    trouble = f" The worker says that {health.trouble}." if health.trouble else ""
    if not health.heard_ms:
        return Liveness("No readings", "warn", f"No record has come for {name} yet.{trouble}")
    if moments.now_ms - health.heard_ms > patience_ms + health.usual_pause_ms and not health.lag:
        holding = f" The next tick waits for {listed(health.holding, 5)}." if health.holding else ""
        since = f"No record has come for {name} since {moments.say(health.heard_ms)}."
        return Liveness("No readings", "lost", since + holding + trouble)
    if health.trouble:
        since = f"{name} has been in trouble since {moments.say(troubled_ms)} or earlier"
        return Liveness("In trouble", "warn", f"{since}: {health.trouble}.", flowing=True)
    return None


def of_ticks(name: str, health: Health, pace: Pace, group: Group, moments: Moments) -> Liveness:
    """For a group whose records come, and are mined."""
    holders = listed(health.holding, 5)
    if pace.tick is None:
        waits = f"waits for {holders}" if holders else "has not closed"
        return Liveness("Waiting", "warn", f"The first tick of {name} {waits}.")
    if moments.now_ms - pace.published_ms > pace.patience_ms + health.usual_pause_ms:
        since = f"No tick of {name} has closed since {moments.say(pace.published_ms)}"
        if holders:
            return Liveness("Waiting", "warn", f"{since}: the next waits for {holders}.", flowing=True)
        if health.lag:
            return Liveness("Behind", "warn", f"{since}, and {health.lag:,} records are unread.")
        return Liveness("Waiting", "warn", f"{since}, though records come. Their times may not be moving on.")
    has_backlog = health.lag > _UNREAD_TICKS * len(group.sensors)
    if pace.is_replay and not has_backlog:
        return Liveness("Replay", "live", flowing=True)
    if pace.is_behind(moments.now_ms - health.usual_pause_ms):
        newest = f"The newest tick of {name} is that of {moments.say(int(group.grid.start_ms(pace.tick)))}"
        unread = f", and {health.lag:,} records are unread" if has_backlog else ""
        return Liveness("Behind", "warn", f"{newest}{unread}.", flowing=not has_backlog)
    return Liveness("Live", "live", flowing=True)


def of_intervals(name: str, health: Health, section: FlowSection, moments: Moments) -> Liveness:
    """For a section of flows whose records come, and are mined."""
    longest = section.window or section.max_span
    allowed_ms = (longest.ms if longest else 0) + section.grace_ms + section.idle_timeout_ms
    if health.as_of:
        end_ms = round(datetime.fromisoformat(health.as_of).timestamp() * 1000)
        if moments.now_ms - end_ms > allowed_ms:
            return Liveness("Behind", "warn", f"The newest interval of {name} ended at {moments.say(end_ms)}.")
    return Liveness("Live", "live", flowing=True)


def after_reset(liveness: Liveness, reset_ms: int, moments: Moments) -> Liveness:
    """For a section that has published nothing since."""
    reset = f"At {moments.say(reset_ms)} Kafka no longer had what this page showed, so that is withdrawn."
    return Liveness("Data reset", "lost", f"{reset} {liveness.alarm or ''}".strip())
