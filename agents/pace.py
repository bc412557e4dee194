"""How often a worker fetches and commits while readings trickle in.

Both cost about as much for one reading as for a whole tick, and the more the more sensors there are. So the waits grow
with the sensors. Neither holds up a backlog, or a tick that comes at once.
"""

from collections.abc import Collection
from math import inf

from lagrules.agents import clock
from lagrules.agents.kafka.records import Records

_SENSORS_A_SECOND = 5000
_MOST_SECONDS_BETWEEN_FETCHES = 2.0
_BURST_FETCHES = 8
_FETCHES_A_COMMIT = 20
_LEAST_SECONDS_UNCOMMITTED, _MOST_SECONDS_UNCOMMITTED = 1.0, 20.0


class Pace:
    def __init__(self, sensors: int) -> None:
        self._fetch_seconds = min(sensors / _SENSORS_A_SECOND, _MOST_SECONDS_BETWEEN_FETCHES)
        self._next_fetch = 0.0
        self._asked_at: dict[int, float] = {}
        seconds = _FETCHES_A_COMMIT * self._fetch_seconds
        self.commit_seconds = min(max(seconds, _LEAST_SECONDS_UNCOMMITTED), _MOST_SECONDS_UNCOMMITTED)
        """How long a job may leave readings uncommitted that have given nothing to publish. `readings` has them."""

    def rest_seconds(self, broker: int) -> float:
        """How long a broker's share of the producers' topics should still be left alone. At 0, it counts as asked.

        No broker rests for longer than one wait, or else a nearer one would take all the turns.
        """
        now = clock.seconds()
        if (until := min(self._next_fetch, self._asked_at.get(broker, -inf) + self._fetch_seconds)) > now:
            return until - now
        self._asked_at[broker] = now
        return 0

    def note(self, fetched: Collection[Records]) -> None:
        """Take what a fetch got of the producers' partitions."""
        if any(fetched) and all(records.drained_ms for records in fetched if records):
            now = clock.seconds()
            saved_since = now - _BURST_FETCHES * self._fetch_seconds
            self._next_fetch = min(max(self._next_fetch, saved_since), now) + self._fetch_seconds
