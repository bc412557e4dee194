"""One reading for each sensor and time: blank ones, repeats and conflicts are left out and counted."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from lagrules.files.parts import LANE
from lagrules.files.pieces import Pieces
from lagrules.files.sensors import telling_apart
from lagrules.files.series import QUALITY, Plan
from lagrules.mining.align.alignment import first_values, run_starts
from lagrules.mining.align.times import LARGEST_PLAIN_TIME
from lagrules.models.errors import InputError
from lagrules.models.grid import Grid
from lagrules.models.readings import Readings
from lagrules.models.spans import MINUTE_MS, Span
from lagrules.models.wording import counted, listed

_MOST_CONFLICTS = 0.25


def once_each(pieces: Pieces, plans: Sequence[Plan], notes: list[str]) -> Pieces:
    what, cells = ", ".join(pieces.measures).replace(QUALITY, "quality"), sum(pieces.sizes.values())
    for measure, known in zip(pieces.measures, pieces.outline.known.sum(axis=0).tolist(), strict=True):
        if known < cells and measure != QUALITY:
            notes.append(f"No {measure} in {cells - known:,} of {cells:,} cells: empty, or marked as missing")
    if not pieces.outline.repeats.any():
        return pieces
    firsts = pieces.map(lambda piece: piece[run_starts(piece.sensor, piece.time_ms)])
    conflicts, example = _conflicts(pieces)
    if conflicts:
        many = conflicts > max(_MOST_CONFLICTS * len(pieces), 1)
        # At night most readings of a minute are the same, and few conflict.
        crowded = len(firsts) < (1 - _MOST_CONFLICTS) * len(pieces) and 20 * conflicts > len(pieces)
        if (lost_seconds := crowded and _by_the_minute(pieces)) or many:
            if not (advice := _advice(plans, lost_seconds)):
                notes.append(f"The times of {what} lack seconds, so each minute's readings are spread over it")
                return pieces.map(_spread)
            raise InputError(
                f"{conflicts:,} of {len(pieces):,} readings differ from another of the same sensor and time, "
                f"such as {example}; {advice}"
            )
        notes.append(
            f"Left out {counted(conflicts, 'reading')} of {what} in conflict with an earlier one, "
            f"such as {example} (if the clocks went back then, give --timezone)"
        )
    if repeats := len(pieces) - len(firsts) - conflicts:
        notes.append(f"Left out {counted(repeats, 'exact repeat')} of {what}")
    return firsts


def _conflicts(pieces: Pieces) -> tuple[int, str]:
    """How many readings differ from an earlier one of their sensor and time, and one of them in words."""
    count, example = 0, ""
    for piece in pieces:
        count += len(rows := first_values(piece).conflicts)
        if len(rows) and not example:
            sensor, time = piece.sensors[piece.sensor[rows[0]]].partition(LANE)[0], int(piece.time_ms[rows[0]])
            example = f"{sensor} at {Grid(Span(1000)).label(time // 1000) if abs(time) > LARGEST_PLAIN_TIME else time}"
    return count, example


def _advice(plans: Sequence[Plan], lost_seconds: bool) -> str | None:
    """What to do about many conflicts; None if they are readings of one minute, which the step will average."""
    for plan in plans:
        if apart := telling_apart(plan):
            advice = f"give --sensor-column {shlex.quote(','.join([*plan.sensor, *apart]))} to keep them apart"
            lanes = f", or --lane-column {shlex.quote(apart[0])} to combine them"
            return advice if plan.lane or apart[1:] else advice + lanes
    if lost_seconds and (step := plans[0].options.step) and step.ms % MINUTE_MS == 0:
        return None
    if lost_seconds:
        return "the seconds seem lost, as when a spreadsheet saves times; --step 1m averages each minute"
    if unused := plans[0].unused:
        return f"if one of {listed(unused)} tells them apart, give it to --sensor-column or --time-column"
    return "no column tells them apart, so each sensor needs a column or a file of its own, and each row a full time"


def _by_the_minute(pieces: Pieces) -> bool:
    times = pieces.distinct(lambda piece: piece.time_ms)
    return len(times) > 1 and not (times % MINUTE_MS).any() and bool(np.median(np.diff(times)) == MINUTE_MS)


def _spread(readings: Readings) -> Readings:
    """Space the readings of each sensor and minute evenly, in the order of the file."""
    frame = pl.DataFrame({"sensor": readings.sensor, "time": readings.time_ms})
    offset = (pl.int_range(pl.len()) * MINUTE_MS // pl.len()).over("sensor", "time")
    return replace(readings, time_ms=frame.select(pl.col("time") + offset).to_series().to_numpy())
