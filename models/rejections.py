"""Why a record was not counted."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    UNDECODABLE = "undecodable"
    OVERSIZED = "oversized"
    INVALID = "invalid"
    FUTURE = "future"
    LATE = "late"
    CONFLICT = "conflict"


class Rejection(NamedTuple):
    row: int
    reason: Reason
    detail: str
