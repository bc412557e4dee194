"""What a survey finds on a road. Times and lengths are in ticks, and each list has its weightiest entry first."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

SurveyTable = Literal["bottlenecks", "doubtful", "unexpected"]
Reason = Literal["absent", "stuck", "filled", "unlike"]


class Bottleneck(NamedTuple):
    """A sensor at which queues begin at about one time of day. What is usual is the median of those days."""

    sensor: str
    days: int
    of_days: int
    """Those with readings at that time; weekdays or weekend days alone, if it is only active on such."""
    start: str
    """The local time of day, such as 06:40."""
    length: int
    reaches: str
    sensors: int
    distance: float | None
    speed: float | None
    """Of the queue's tail, in the positions' unit an hour."""
    queued: int
    """The ticks that all sensors together spent in its queues. Bottlenecks are ranked by it."""
    starts: Sequence[int]
    """When its first queue began on each of the days."""
    sentence: str


class Doubt(NamedTuple):
    sensor: str
    reason: Reason
    share: float
    """How much of the time the reason holds."""
    sentence: str


class Unexpected(NamedTuple):
    """A queue that began at `sensor`, and that neither a rule nor the clock foresaw."""

    sensor: str
    state: str
    tick: int
    length: int
    reaches: str
    sensors: int
    before: float | None
    after: float | None
    """The sensor's value just before the queue, and the furthest that it went in it."""
    surprise: float
    """In bits: each one more halves the chance that the clock gave it."""
    score: float
    sentence: str


class Survey(NamedTuple):
    bottlenecks: Sequence[Bottleneck]
    doubts: Sequence[Doubt]
    unexpected: Sequence[Unexpected]
    notes: Sequence[str]
    """What was taken for a queue, which way queues run, and what could not be told."""

    def without(self, sensors: Collection[str]) -> "Survey":
        return Survey(
            [each for each in self.bottlenecks if each.sensor not in sensors],
            [each for each in self.doubts if each.sensor not in sensors],
            [each for each in self.unexpected if each.sensor not in sensors],
            self.notes,
        )
