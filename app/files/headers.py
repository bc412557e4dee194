"""Where the table starts among the first rows of a file, and how its columns are named and looked up."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache

from lagrules.models.errors import InputError
from lagrules.models.wording import listed

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    r"\d{1,4}([-/.])\d\d?\1\d{1,4}(?![\d.])|\d{4}[-/]\d\d?$|\d\d?/\d{4}$"
    rf"|([a-z]{{3,9}},? )?(\d\d?[-/ ]{_MONTH}[-/ ,]+\d\d|{_MONTH}\.? \d\d?,? \d{{4}})|{_MONTH}[- ]\d{{4}}$",
    re.IGNORECASE,
)
UNTITLED = re.compile(r"column_\d+")
"""What `tidy` calls a column that has no name."""
_TIME_WORDS = re.compile(r"time|date|datum|fecha|zeit|month|minutes|hour|^(ts|t|tick|day|year|epoch|period|when)$")


@lru_cache(maxsize=1 << 14)
def key(name: str) -> str:
    """A name without its letter case, spacing and punctuation.

    >>> key(" Avg Speed (mph)"), key("avgSpeed"), key("% Observed")
    ('avg_speed_mph', 'avg_speed', 'observed')
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def _names_time(column: str) -> bool:
    return bool(_TIME_WORDS.search(key(column)))


def match(name: str, columns: Sequence[str]) -> list[str]:
    """The columns that `name` fits best: as written, by its key, by number, or as some of a column's words."""
    wanted = key(name)
    return (
        [column for column in columns if column == name]
        or [column for column in columns if key(column).replace("_", "") == wanted.replace("_", "")]
        or (list(columns[int(name) - 1 : int(name)]) if name.isdecimal() else [])
        or [column for column in columns if f"_{wanted}_" in f"_{key(column)}_"]
    )


def find(name: str, columns: Sequence[str], source: str, option: str) -> str:
    """The one column that `name` stands for."""
    found = match(name, columns)
    if len(found) > 1:
        raise InputError(f"{source}: {option} {name!r} could be any of {listed(found)}")
    if not found:
        raise InputError(no_column(name, columns, source, option))
    return found[0]


def no_column(name: str, columns: Sequence[str], source: str, option: str) -> str:
    close = get_close_matches(name, columns, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"the columns are {listed(columns, 15)}"
    return f"{source}: {option} {name!r} is not a column; {hint}"


def tidy(cells: Sequence[str], width: int) -> list[str]:
    """`width` distinct column names. One that the header lacks is `column_N`."""
    names: list[str] = []
    seen: Counter[str] = Counter()
    for number, cell in enumerate([*cells, *[""] * width][:width], 1):
        name = unicodedata.normalize("NFC", " ".join(cell.split())) or f"column_{number}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def locate(rows: Sequence[Sequence[str]], header: bool | None) -> tuple[int | None, int]:
    """The index of the header among `rows`, if there is one, and of the row at which the data starts.

    Data starts at the first date of the column that is mostly dates, and the header is the fullest row above it.
    Without dates, the header is the first row as full as most are.
    """
    rows = [list(map(str.strip, row)) for row in rows]
    filled = [0 if row and row[0].startswith("# ") and not any(row[1:]) else sum(map(bool, row)) for row in rows]
    usual = Counter(count for count in filled if count).most_common(1)[0][0]
    dates = [[column for column, cell in enumerate(row[:50]) if len(cell) > 4 and DATE.match(cell)] for row in rows]
    for column, count in Counter(column for columns in dates for column in columns).most_common(1):
        start = next((i for i, columns in enumerate(dates) if column in columns and filled[i] > (usual > 1)), 0)
        if 2 * count < sum(map(bool, filled[start:])):
            break
        above = [index for index in range(start) if 2 * filled[index] > filled[start]]
        above = [index for index in above if not dates[index] or filled[index] >= usual]
        if header is False or not (above or header):
            return None, start

        def fitness(index: int, column: int = column) -> tuple[bool, int, int]:
            row = rows[index]
            timed = _names_time("".join(row[column : column + 1])) and filled[index] >= usual
            return timed, len(set(row) - {""}), index

        best = max(above, key=fitness, default=start)
        return best, best + 1
    first = next(index for index, count in enumerate(filled) if count >= usual or count == usual - 1 > 2)
    numbers = all(re.fullmatch(r"[-+\d.,eE]*", cell) for cell in rows[first])
    if header is False or (header is None and numbers and len(set(rows[first]) - {""}) < filled[first]):
        return None, first
    return first, first + 1
