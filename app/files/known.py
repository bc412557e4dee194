"""What `known.toml` says of the names of columns, of time zones, of codes for no reading, and of exports."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from lagrules.files.headers import key
from lagrules.files.tables import Table
from lagrules.models.readings import LANE_NAME


@dataclass(frozen=True)
class Export:
    name: str = ""
    columns: list[str] = field(default_factory=list)
    first_row: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    measures: dict[str, str] = field(default_factory=dict)
    quality: str = ""
    ignore: str = "(?!)"
    valid: str = ""
    zero_is_missing: list[str] = field(default_factory=list)
    advice: str = ""


_KNOWN = tomllib.loads(Path(__file__).with_name("known.toml").read_text("utf-8"))
_NAMES = {role: re.compile(pattern, re.VERBOSE) for role, pattern in (_KNOWN["names"] | _KNOWN["parts"]).items()}
_NAMES["lane"] = LANE_NAME
TIME_PARTS: list[str] = list(_KNOWN["parts"])
ZONE_HOURS = {name: float(hours) for name, hours in _KNOWN["zones"].items()}
CODE = re.compile(_KNOWN["numbers"]["codes"])
EXPORTS = [Export(**entry) for entry in _KNOWN["exports"]]


def named(role: str, columns: Iterable[str]) -> list[str]:
    """The columns whose names are known for a role, such as "sensor"."""
    return [column for column in columns if _NAMES[role].fullmatch(_plain_key(column))]


def export_of(table: Table) -> Export:
    """The export that a table is; else one that implies nothing."""
    keys = set(map(_plain_key, table.frame.columns))
    first_row = "" if table.has_header or not len(table.frame) else ",".join(map(str, table.frame.row(0)))
    fitting = (each for each in EXPORTS if keys.issuperset(each.columns) and re.match(each.first_row, first_row))
    return next(fitting, Export())


@lru_cache(maxsize=1 << 14)
def _plain_key(column: str) -> str:
    return "row" if column == "#" else re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", key(column)))
