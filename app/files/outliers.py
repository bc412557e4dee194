"""The check after reading: values that are codes for no reading, and times far from all the others."""

import re
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.files.known import CODE
from lagrules.files.pieces import Pieces
from lagrules.files.series import QUALITY
from lagrules.models.errors import InputError
from lagrules.models.measures import never_negative
from lagrules.models.readings import Readings
from lagrules.models.spans import DAY_MS
from lagrules.models.wording import counted, listed

_VARIED = 20
"""With this many different values, a sensor has shown its range."""
_FEW = 5
_LEAST_REACH_MS = 90 * DAY_MS
_CLOCK_NOT_SET = re.compile(r"1899|1900|1969|1970|1980-01|2000-01|2[1-9]|[3-9]")


def without_negatives(pieces: Pieces, notes: list[str]) -> Pieces:
    """Take negative speeds, flows and occupancies as no reading, as a worker does."""
    has_some = np.any(pieces.outline.lowest < 0, axis=0) & np.array([*map(never_negative, pieces.measures)])
    if not has_some.any():
        return pieces
    rest = pieces.map(
        lambda piece: replace(piece, values=np.where(has_some & (piece.values < 0), np.nan, piece.values))
    )
    counts = (pieces.outline.known - rest.outline.known).sum(axis=0).tolist()
    for measure, count in compress(zip(pieces.measures, counts, strict=True), has_some):
        notes.append(f"Took {counted(count, 'negative value')} of {measure} as no reading")
    return rest


def without_codes(pieces: Pieces, notes: list[str]) -> tuple[Pieces, list[float]]:
    """Leave out the values, such as -200 or 9999, that stand for no reading. Also gives those that always do."""
    found: set[float] = set()
    for index, measure in enumerate(pieces.measures):
        # Only a sensor whose lowest or highest value looks like a code can have one.
        ends = pieces.outline.lowest[:, index], pieces.outline.highest[:, index]
        has_suspects = np.logical_or(*(_are_codes(end) | _are_round(end) for end in ends))
        if measure == QUALITY or not has_suspects.any():
            continue
        suspects = pl.concat(
            _suspects(piece, index) for piece in pieces.only([*compress(pieces.sensors, has_suspects)])
        )
        outlying = _outlying(suspects)
        for sensor, value, count in outlying.filter(~pl.col("code")).select("sensor", "value", "len").rows():
            raise InputError(
                f"{sensor} has {value:.15g} in {counted(count, 'reading')}, far from all its others; "
                f"give --missing {value:.15g} if that means no reading, or else --keep-outliers"
            )
        if codes := sorted(set(outlying["value"])):
            pieces = pieces.map(partial(_blanked, index=index, outlying=outlying))
            found.update(codes)
            shown = listed([f"{code:.15g}" for code in codes])
            notes.append(
                f"Took {shown} as no reading, in {outlying['len'].sum():,} cells of {measure} (--keep-outliers)"
            )
    remain = {code for piece in (pieces if found else ()) for code in found if (piece.values == code).any()}
    return pieces, sorted(found - remain)


def _are_codes(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.array([bool(CODE.match(f"{value:.12g}")) for value in values.tolist()], np.bool_)


def _are_round(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    return np.asarray((values % 100 == 0) & (values != 0))


def _suspects(piece: Readings, index: int) -> pl.DataFrame:
    """Each `sensor` and `value` that is a known `code` or a round number, with the range of the sensor's others."""
    value, code = pl.col("value"), pl.col("code")
    cells = pl.DataFrame({"sensor": piece.sensor, "value": piece.values[:, index]})
    counts = cells.drop_nans().group_by("sensor", "value").len()
    written = value.round_sig_figs(12).cast(pl.String)
    counts = counts.with_columns(code=written.str.contains(CODE.pattern), round=_are_round(counts["value"].to_numpy()))
    suspect = code | pl.col("round")
    usual = counts.filter(~suspect).group_by("sensor").agg(low=value.min(), high=value.max(), kinds=pl.len())
    suspects = counts.filter(suspect).join(usual, "sensor", "left").sort("sensor", "value")
    return suspects.with_columns(sensor=pl.Series(piece.sensors).gather(suspects["sensor"]))


def _outlying(suspects: pl.DataFrame) -> pl.DataFrame:
    """Those that lie far outside their sensor's other values."""
    value, count, code, low, high, kinds = map(pl.col, ("value", "len", "code", "low", "high", "kinds"))
    away, spread = pl.max_horizontal(low - value, value - high), high - low
    # Few different values say little of a range, and so does a value that comes once.
    far = (kinds > 1) & (away > spread * pl.max_horizontal(2, _VARIED / kinds, 10 * (count == 1)))
    only_negative = (value < 0) & (low >= 0) & (away > 5 * spread / kinds)
    apart = (kinds >= _VARIED) & (count > 1) & (only_negative | ((count >= _FEW) & (away > spread / 4)))
    doubtful = (kinds >= _VARIED) & (count >= _FEW) & (away > 3 * spread)
    # What one sensor shows to be a code is one in any other that it is outside of, such as a sensor that never reads.
    proven = (code & (far | apart)).any().over("value") & ((away > 0) | kinds.is_null())
    return suspects.filter(proven | (~code & doubtful))


def _blanked(piece: Readings, index: int, outlying: pl.DataFrame) -> Readings:
    values = piece.values.copy()
    for (code,), own in outlying.group_by("value"):
        has_it = pl.Series(piece.sensors).is_in(own["sensor"].implode()).to_numpy()
        values[(values[:, index] == code) & has_it[piece.sensor], index] = np.nan
    return replace(piece, values=values)


def without_strays(pieces: Pieces, notes: list[str]) -> Pieces:
    """Leave out readings that are far in time from the rest, if they are few, or from a clock that was never set."""
    if not len(pieces) or pieces.span_ms[1] - pieces.span_ms[0] <= _LEAST_REACH_MS:
        return pieces
    sample, weights = np.broadcast_arrays(pieces.outline.times_ms, pieces.outline.readings[:, None])
    early, middle, late = np.quantile(sample, [0.25, 0.5, 0.75], method="inverted_cdf", weights=weights)
    reach = max(8 * min(late - middle, middle - early), _LEAST_REACH_MS)
    if middle - reach <= pieces.span_ms[0] and pieces.span_ms[1] <= middle + reach:
        return pieces
    times = pieces.distinct(lambda piece: piece.time_ms)
    run = np.cumsum(np.diff(times, prepend=times[0]) > reach)
    is_main = run == run[times.searchsorted(middle)]
    if is_main.all():
        return pieces
    main, strays = times[is_main], times[~is_main]
    near = pieces.map(lambda piece: piece[(piece.time_ms >= main[0]) & (piece.time_ms <= main[-1])])
    dates = np.unique(strays.astype("datetime64[ms]").astype("datetime64[D]")).astype(str).tolist()
    are_strays = len(strays) <= min(_FEW, len(main) / 10) or all(map(_CLOCK_NOT_SET.match, dates))
    what = f"{counted(len(pieces) - len(near), 'reading')} far in time from the rest, on {listed(dates, 3)}"
    notes.append(f"Left out {what} (--keep-outliers)" if are_strays else f"Kept {what}")
    return near if are_strays else pieces
