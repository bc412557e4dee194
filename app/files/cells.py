"""Cells as numbers or as names, however a spreadsheet wrote them."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.files.headers import DATE
from lagrules.models.errors import InputError
from lagrules.models.states import StateOptions

NO_VALUE = {"", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "nan", "null", "none"}
NO_VALUE |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_UNIT = r"(%|mph|km/?h|kph|vph| [^\d\s]\S*)$"
_NUMBER = re.compile(rf"[-+\u2212(]?[.,]?\d[\d.,' \u00a0\u202f]*(e[-+]?\d+)?[-)]? ?({_UNIT})?", re.IGNORECASE)
_TWO_POINTS = re.compile(r"\.\d{3}\.")
_ROWS_SAMPLED = 50_000
_VALUES_SAMPLED = 100
_MARKS_SAMPLED = 4000
_MOST_MARKERS = 8
_FEWEST_ROW_NUMBERS = 20
MOST_NUMBERED_STATES = 12
"""More different numbers than this are measurements, unless --as-states says otherwise."""


class Names(NamedTuple):
    """Row i holds `names[codes[i]]`. An empty cell holds ""."""

    names: pl.Series
    codes: NDArray[np.uint32]


def distinct(cells: pl.Series) -> Names:
    """The distinct texts of a column, trimmed, so that costly work is done once for each. Two may then be equal."""
    cells = cells.alias("")
    # A long file repeats each time or each sensor in a run, and runs are found faster than texts are hashed.
    if len(cells) > _ROWS_SAMPLED and len(cells.head(_ROWS_SAMPLED // 10).rle()) < _ROWS_SAMPLED / 100:
        lengths, runs = cells.rle().struct.unnest()
        names, codes = distinct(runs)
        return Names(names, codes.repeat(lengths.to_numpy()))
    kind = pl.Categorical(pl.Categories.random())
    cells = cells.cast(pl.String)
    coded = (cells.fill_null("") if cells.null_count() else cells).cast(kind)
    codes = coded.to_physical().to_numpy()
    every = np.arange(int(codes.max()) + 1 if len(codes) else 0, dtype=np.uint32)
    name = pl.first().cat.to(kind).cast(pl.String).fill_null("").str.strip_chars("\0").str.strip_chars()
    names = pl.Series(every).to_frame().select(name).to_series()
    if names.str.contains(r"[^[:ascii:]]").any():  # No-break spaces, and marks that have no width.
        names = names.str.replace_all(r"\p{Zs}", " ").str.replace_all("[\u200b\u200e\u200f\u2060\ufeff]", "")
        names = names.str.strip_chars().str.normalize("NFC")
    return Names(names, codes)


def sampled(rows: int) -> NDArray[np.int64]:
    """The numbers of some rows, in order. They go by the golden ratio, since every nth may be the same sensor's."""
    return (_spread(_ROWS_SAMPLED) * rows).astype(np.int64) if rows > 3 * _ROWS_SAMPLED else np.arange(rows)


@cache
def _spread(count: int) -> NDArray[np.float64]:
    return np.sort(np.arange(count) * (5**0.5 - 1) / 2 % 1)


def numbers_rows(cells: pl.Series) -> bool:
    """Whether a column of whole numbers counts up or down evenly, at its start and at its end, but for a few gaps."""
    for end in (cells.head, cells.tail):
        texts = [str(cell).strip().removesuffix(".0") for cell in end(2 * _FEWEST_ROW_NUMBERS).to_list()]
        if len(counts := [int(text) for text in texts if text.isdecimal() and len(text) < 20]) < _FEWEST_ROW_NUMBERS:
            return False
        step, times = max(Counter(b - a for a, b in pairwise(counts)).items(), key=itemgetter(1), default=(0, 0))
        if not step or times < max(0.85 * len(counts), _FEWEST_ROW_NUMBERS):
            return False
    return True


def varies(cells: pl.Series) -> bool:
    """Whether most cells have a value, and not all the same."""
    filled = cells.alias("").cast(pl.String).replace("", None).drop_nulls()
    return 2 * len(filled) > len(cells) and filled.n_unique() > 1


def holds_numbers(cells: pl.Series, missing: Sequence[float | str]) -> bool | None:
    """Whether most of a column's values are numbers, going by a sample; None if it has no value."""
    if cells.null_count() == len(cells) or cells.dtype.is_nested():
        return None
    if cells.dtype.is_numeric():
        return True
    # Polars would take a name such as ^a$ for a pattern.
    cells = cells.alias("").drop_nulls() if cells.null_count() else cells.alias("")
    sample = cells.gather_every(1 + len(cells) // _VALUES_SAMPLED)
    # Where nearly all cells say that there is no value, the few others decide.
    votes = _values(sample, missing) or _values(cells.unique(), missing)
    found = [count for text, count in votes.items() if is_number(text)]
    return (2 * sum(found) >= votes.total() or len(found) > MOST_NUMBERED_STATES) if votes else None


def hold_numbers(columns: Sequence[pl.Series], missing: Sequence[float | str]) -> list[bool | None]:
    """`holds_numbers` of each column of a table. One look at them all settles those that plainly do."""
    plain = np.zeros(len(columns), np.bool_)
    is_text = np.array([isinstance(cells.dtype, pl.String) for cells in columns], np.bool_)
    if is_text.any() and (height := len(columns[0])):
        rows = np.arange(0, height, 1 + height // _VALUES_SAMPLED)
        sample = pl.concat(compress(columns, is_text))[np.add.outer(np.arange(is_text.sum()) * height, rows).ravel()]
        is_finite = np.isfinite(sample.cast(pl.Float64, strict=False).to_numpy())
        plain[is_text] = is_finite.reshape(-1, len(rows)).mean(axis=1) > 0.5
    return [bool(is_plain) or holds_numbers(cells, missing) for is_plain, cells in zip(plain, columns, strict=True)]


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and not DATE.match(text)


def _values(cells: pl.Series, missing: Sequence[float | str]) -> Counter[str]:
    """How often each text comes that is a value."""
    texts = map(str.strip, cells.cast(pl.String).to_list())
    return Counter(text for text in texts if text.lower() not in NO_VALUE and text not in missing)


def decimal_mark(columns: Sequence[pl.Series], separator: str | None, source: str) -> str | None:
    """The mark that says what 1,234 and 1.234 mean in a table: the one that its other numbers use, if any."""
    texts = [column for column in columns if isinstance(column.dtype, pl.String)]
    if not texts:
        return None
    cells = pl.concat(texts).alias("")
    for sample in (cells.gather_every(1 + len(cells) // _MARKS_SAMPLED), cells):
        if separator == "," and "," not in (text := sample.str.join("|").item()) and not _TWO_POINTS.search(text):
            return "." if "." in text else None
        sample = sample.str.strip_chars()
        unsure = sample.str.contains(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$")
        sure = sample.filter(~unsure)
        votes = {
            mark: sure.str.contains(rf"^[^{mark}]*\d?[{mark}]\d+[^.,]*$|[{other}]\d{{3}}[{other}]\d{{3}}").sum()
            for mark, other in (".,", ",.")
        }
        if votes["."] != votes[","]:
            return max(votes, key=votes.__getitem__)
        if not unsure.any():
            return None
    example = sample.filter(unsure)[0]
    if separator == "," or (separator == ";") == ("," in example):
        return "," if separator == ";" else "."
    raise InputError(
        f"{source}: the mark in {example!r} could be for decimals or thousands; give --decimal , or --decimal ."
    )


def numbers(cells: pl.Series, options: StateOptions, decimal: str, where: Callable[[int], str]) -> NDArray[np.float64]:
    """The number in each cell, or NaN where there is none."""
    if cells.dtype == pl.Float32:  # Widened, 0.7 would fall short of a cut at 0.7.
        cells, decimal = cells.cast(pl.String), "."
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String)
    values = cells.cast(pl.Float64, strict=False)
    if cells.dtype == pl.String and (decimal == "," or values.null_count() > cells.null_count()):
        texts, codes = distinct(cells)
        values = _written(texts, options.missing, decimal, lambda i: where(int(np.argmax(codes == i)))).gather(codes)
    result: NDArray[np.float64] = values.to_numpy()
    void = np.isinf(result)
    for marker in options.missing_numbers:
        void |= result == marker
    return np.where(void, np.nan, result) if void.any() else result


def _written(texts: pl.Series, missing: Sequence[float | str], decimal: str, where: Callable[[int], str]) -> pl.Series:
    blank = texts.str.to_lowercase().is_in([*NO_VALUE, *(str(marker).lower() for marker in missing)])
    plain = texts.set(blank, None).str.normalize("NFKC").str.replace("\u2212", "-")
    # One unit on every value says nothing, but values in different units cannot be compared.
    units = plain.str.extract(rf"\d ?{_UNIT}").str.strip_chars()
    if units.null_count() == plain.null_count() and units.drop_nulls().n_unique() == 1:
        plain = plain.str.replace(rf" ?{_UNIT}", "")
    plain = plain.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^([^-]+)-$", "-$1")
    group = "[,' ]" if decimal == "." else "[.' ]"
    grouped = plain.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{decimal}]\d*)?$").fill_null(False)
    plain = plain.str.replace_all(group, "").zip_with(grouped, plain).str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    if len(bad := (values.is_null() & ~blank).arg_true()):
        markers = shlex.quote(",".join(f'"{text}"' if "," in text else text for text in texts.gather(bad)))
        advice = f"if it means no reading, give --missing {markers}"
        if len(bad) > _MOST_MARKERS:
            advice = (
                f"nor are {len(bad) - 1:,} others; correct them, or choose what to read with --measure or --sensors"
            )
        raise InputError(f"{where(bad[0])}: {texts[bad[0]][:40]!r} is not a number; {advice}")
    return values
