"""Cells as numbers or as names, however a spreadsheet wrote them."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.models.errors import InputError

_NO_VALUE = ["", "-", "--", "\u2013", "\u2014", "?", "na", "n/a", "nan", "null", "none"]
_NO_VALUE += ["#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"]
_UNIT = r"(%|mph|km/?h|kph|vph| [^\d\s]\S*)$"
_NUMBER = re.compile(rf"[-+\u2212(]?[.,]?\d[\d.,' \u00a0\u202f]*(e[-+]?\d+)?[-)]? ?({_UNIT})?", re.IGNORECASE)
_SAMPLE = 400


class Names(NamedTuple):
    """Row i holds `names[codes[i]]`. An empty cell holds ""."""

    names: pl.Series
    codes: NDArray[np.uint32]


def distinct(cells: pl.Series) -> Names:
    """The distinct texts of a column, trimmed, so that costly work is done once for each. Two may then be equal."""
    categories = pl.Categories.random()
    codes = cells.cast(pl.String).fill_null("").cast(pl.Categorical(categories))
    numbers = codes.to_physical().to_numpy()
    names = categories.to_series().head(int(numbers.max(initial=0)) + bool(len(cells))).fill_null("")
    return Names(names.str.strip_chars().str.normalize("NFC"), numbers)


def holds_numbers(cells: pl.Series, missing: Sequence[float | str]) -> bool | None:
    """Whether most of a column's values are numbers; None if it has no value."""
    if cells.null_count() == len(cells):
        return None
    if cells.dtype.is_numeric() or cells.dtype.is_nested():
        return True if cells.dtype.is_numeric() else None
    cells = cells.drop_nulls()
    sample = [cell.strip() for cell in cells.gather_every(1 + len(cells) // _SAMPLE).cast(pl.String).to_list()]
    values = [cell for cell in sample if cell.lower() not in _NO_VALUE and cell not in missing]
    if not values:
        return True if len(cells) > _SAMPLE else None
    return 2 * sum(bool(_NUMBER.fullmatch(value)) for value in values) >= len(values)


def numbers(
    cells: pl.Series,
    missing: Sequence[float | str],
    decimal: str | None,
    usual: str | None,
    where: Callable[[int], str],
) -> NDArray[np.float64]:
    """The number in each cell, or NaN where there is none.

    `decimal` is the declared decimal mark. Otherwise the cells settle it, and failing that `usual` does, which is the
    mark that goes with the file's separator.
    """
    if cells.dtype == pl.Float32:  # Widened, 0.7 would fall short of a cut at 0.7.
        cells = cells.cast(pl.String)
    values = cells.cast(pl.Float64, strict=False)
    if not cells.dtype.is_numeric() and (decimal == "," or values.null_count() > cells.null_count()):
        texts, codes = distinct(cells)
        values = _written(texts, missing, decimal, usual, lambda i: where(int(np.argmax(codes == i)))).gather(codes)
    result: NDArray[np.float64] = values.to_numpy()
    markers = pl.Series([str(marker) for marker in missing], dtype=pl.String).cast(pl.Float64, strict=False)
    void = np.isinf(result)
    for marker in markers.drop_nulls():
        void |= result == marker
    return np.where(void, np.nan, result) if void.any() else result


def _written(
    texts: pl.Series,
    missing: Sequence[float | str],
    decimal: str | None,
    usual: str | None,
    where: Callable[[int], str],
) -> pl.Series:
    blank = texts.str.to_lowercase().is_in([*_NO_VALUE, *(str(marker).lower() for marker in missing)])
    plain = texts.set(blank, None).str.normalize("NFKC").str.replace("\u2212", "-")
    # One unit on every value says nothing, but values in different units cannot be compared.
    units = plain.str.extract(rf"\d ?{_UNIT}").str.strip_chars()
    if units.null_count() == plain.null_count() and units.drop_nulls().n_unique() == 1:
        plain = plain.str.replace(rf" ?{_UNIT}", "")
    plain = plain.str.replace(r"^\((.*)\)$", "-$1").str.replace(r"^([^-]+)-$", "-$1")
    mark = decimal or _decimal_mark(plain, usual, where)
    group = "[,' ]" if mark == "." else "[.' ]"
    grouped = plain.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{mark}]\d*)?$").fill_null(False)
    plain = plain.str.replace_all(group, "").zip_with(grouped, plain)
    if mark == ",":
        plain = plain.str.replace(".", "?", literal=True).str.replace(",", ".", literal=True)
    values = plain.cast(pl.Float64, strict=False)
    if len(bad := (values.is_null() & ~blank).arg_true()):
        raise InputError(
            f"{where(bad[0])}: {texts[bad[0]][:40]!r} is not a number like {'12,5' if mark == ',' else '12.5'}; "
            "if it stands for no reading, name it with --missing"
        )
    return values


def _decimal_mark(texts: pl.Series, usual: str | None, where: Callable[[int], str]) -> str:
    def votes(mark: str) -> int:
        could_group = texts.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+$")
        return int((texts.str.contains(rf"[{mark}]\d+([eE][-+]?\d+)?$") & ~could_group).sum())

    commas = texts.str.contains(r"\d,\d").arg_true()
    if not len(commas):
        return "."
    if votes(",") != votes("."):
        return max(".,", key=votes)
    if usual is None:
        raise InputError(
            f"{where(commas[0])}: the comma in {texts[commas[0]]!r} could mark decimals or thousands; "
            "give --decimal , or --decimal ."
        )
    return usual
