"""Whether a job's input is in trouble: too much of it does not count, or none comes. It says why, and what to do."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from lagrules.agents.state.batches import Skipped
from lagrules.agents.state.progress import Recent
from lagrules.models.rejections import Reason, Rejection
from lagrules.models.spans import HOUR_MS, MINUTE_MS, Span
from lagrules.models.wording import listed

TOLERATED_SHARE = 0.05
_LEAST_FAULTS = 3
"""A small group takes so few records that one or two would pass the share."""
_MOST_CAUSES = 8
_HALVED_EVERY_TIMEOUTS = 3
_LEAST_HALVED = 200
_MOST_PAUSES = 6
_LONGEST_PAUSE_MS = 13 * HOUR_MS
"""Gateways may upload twice a day. A longer pause was an outage."""
_PARTICULARS = re.compile(r"'[^']*'|\d+")

_REMEDIES = {
    Reason.UNDECODABLE: "check the producers' format against the group's format",
    Reason.OVERSIZED: "set records, if a record holds many readings, or send smaller ones",
    Reason.INVALID: "check fields, time_format and the measures under states against a record on the rejected topic",
    Reason.FUTURE: "check the producers' clocks, timezone and time_format",
    Reason.LATE: "check the producers' clocks and timezone, or lengthen lateness; then rebuild to count them",
    Reason.CONFLICT: "set fields.lane, if the records are of lanes, or give each detector a sensor of its own",
    "implausible": "check fields.time, and time_format; then rebuild",
    "skipped": "list the sensors as the records name them, or set fields.sensor",
    "lost": "give the topics a longer retention, and no compaction",
}


class Watch:
    """Counts a job's recent records and what went wrong with them, by the times that ingest wrote down."""

    def __init__(self, topics: Sequence[str], idle_timeout_ms: int, recent: Recent | None = None) -> None:
        self._topics, self._idle_ms = topics, idle_timeout_ms
        self.recent = recent or Recent()

    def note(
        self, now_ms: int, taken: int, rejections: Iterable[Rejection], lost: int, skipped: Skipped, implausible: int
    ) -> None:
        recent = self._aged(now_ms)
        if taken and recent.heard_ms:
            recent = self._with_pauses(recent, now_ms)
        causes, examples = Counter(recent.causes), dict(recent.examples)
        faults = Counter((rejection.reason.value, rejection.detail) for rejection in rejections)
        faults["lost", "Kafka deleted them before they were read"] = lost
        faults["skipped", f"no group has a sensor {skipped.example!r}"] = skipped.misnamed
        faults["implausible", "they are dated before 1980"] = implausible
        faults = +faults
        for (reason, detail), count in faults.items():
            cause = f"{reason}: {_PARTICULARS.sub('', detail)}"
            causes[cause] += count
            examples[cause] = detail
        commonest = dict(causes.most_common(_MOST_CAUSES))
        self.recent = replace(
            recent,
            now_ms=now_ms,
            heard_ms=now_ms if taken else recent.heard_ms,
            fault_ms=now_ms if faults else recent.fault_ms,
            records=recent.records + taken + lost + skipped.misnamed,
            faults=recent.faults + faults.total(),
            causes=commonest,
            examples={cause: examples[cause] for cause in commonest},
            strangers=recent.strangers + skipped.records - skipped.misnamed,
            stranger=skipped.example or recent.stranger,
        )

    def trouble(self, silent: Collection[str] = ()) -> str | None:
        """A topic may well carry sensors that no group wants, so those count only while some sensor is unheard."""
        recent = self.recent
        if recent.faults >= min(_LEAST_FAULTS, recent.records) and recent.faults > TOLERATED_SHARE * recent.records:
            cause = max(recent.causes, key=recent.causes.__getitem__)
            reason, share = cause.partition(":")[0], recent.faults / recent.records
            why = f"most as {reason} ({recent.examples[cause]})"
            return f"{share:.0%} of its recent records are of no use, {why}; {_REMEDIES[reason]}"
        skips = f"it skips records of sensors in no group, such as {recent.stranger!r}"
        if recent.strangers > TOLERATED_SHARE * recent.records and (silent or not recent.heard_ms):
            unheard = listed(sorted(silent)) or "its own"
            return f"{skips}, and gets none of {unheard}; {_REMEDIES['skipped']}"
        quiet_ms = recent.now_ms - (recent.heard_ms or recent.began_ms)
        patience_ms = self._idle_ms + recent.usual_pause_ms // MINUTE_MS * MINUTE_MS
        if quiet_ms >= (patience_ms if recent.heard_ms else min(self._idle_ms, MINUTE_MS)):
            since = f"for over {Span(patience_ms)}" if recent.heard_ms else "yet"
            return f"it has had no records {since}; check that its producers write to {listed(self._topics, 3)}"
        return None

    def _with_pauses(self, recent: Recent, heard_ms: int) -> Recent:
        """A feed that comes in uploads is silent between them. One that flows again after a pause had an outage."""
        pause_ms = heard_ms - recent.heard_ms
        if self._idle_ms <= pause_ms <= _LONGEST_PAUSE_MS:
            return replace(recent, pauses_ms=(*recent.pauses_ms, pause_ms)[-_MOST_PAUSES:], resumed_ms=heard_ms)
        is_steady = heard_ms - recent.resumed_ms >= self._idle_ms
        return replace(recent, pauses_ms=()) if recent.pauses_ms and is_steady else recent

    def _aged(self, now_ms: int) -> Recent:
        """Old records weigh less, and faults are forgotten once records have come for a while without any."""
        recent = self.recent
        if not recent.began_ms:
            return replace(recent, began_ms=now_ms, halved_ms=now_ms)
        if recent.faults and recent.heard_ms - recent.fault_ms >= self._idle_ms:
            recent = replace(recent, faults=0, causes={}, examples={})
        due = recent.heard_ms - recent.halved_ms >= _HALVED_EVERY_TIMEOUTS * self._idle_ms
        if due and recent.records >= _LEAST_HALVED:
            causes = {cause: count // 2 for cause, count in recent.causes.items()}
            recent = replace(recent, halved_ms=now_ms, causes=causes, strangers=recent.strangers // 2)
            recent = replace(recent, records=recent.records // 2, faults=recent.faults // 2)
        return recent
