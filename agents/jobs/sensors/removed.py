"""The alerts of a group that has left the configuration, which no tick will come to end."""

from collections.abc import Iterable

from lagrules.agents.kafka.codecs import decode_object, encode
from lagrules.agents.kafka.records import Record
from lagrules.mining.forecast.notices import UNEXPECTED

_SENTENCE = "Cleared: the alert's group is no longer mined"


def cleared_alerts(alerts: Iterable[Record], format: str) -> list[Record]:
    """The records that end those of the group's `alerts` that stand."""
    notices = ((key, decode_object(value)) for _, key, value, _ in alerts if value)
    last = {key: notice for key, notice in notices if notice["status"] != UNEXPECTED}
    return [
        Record("alerts", key, encode(notice | {"status": "cleared", "sentence": _SENTENCE}, format))
        for key, notice in last.items()
        if notice["status"] == "raised"
    ]
