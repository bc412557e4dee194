"""The times of files, with what only a whole column can settle: day or month first, units, and repeated hours."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.files.cells import distinct
from lagrules.files.known import ZONE_HOURS
from lagrules.files.orders import ORDERS, Order, date_in, fitting_orders, plausible_orders
from lagrules.mining.align import folds
from lagrules.mining.align.times import LARGEST_PLAIN_TIME, epoch_ms, epoch_unit_ms, in_unit
from lagrules.models.errors import InputError
from lagrules.models.settings import TimeOptions
from lagrules.models.spans import DAY_MS, HOUR_MS, MINUTE_MS

NO_TIME = np.iinfo(np.int64).min
CLOCK = re.compile(
    r"(1899-12-3[01] )?\d\d?((:\d\d(:\d\d([.,]\d+)?)?|h\d\d) ?([ap]\.?m\.?)?| ?[ap]m)"
    r"( ?[-\u2013] ?\d\d?:\d\d ?([ap]m)?| [a-z]{3,4})?$",
    re.IGNORECASE,
)
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}[!-~]*$"
_SPREADSHEET_EPOCH_DAYS = 25_569
MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WRITTEN = (
    r"^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?"
    r"(?<a>\d{1,4}|[A-Z]{3,9})(?<mark>[-/. ]) ?(?<b>\d{1,4}|[A-Z]{3,9})(?:[-/., ]+(?<c>\d{1,4}))?"
    r"(?:[T, ]+(?<hour>\d\d?)(?::(?<minute>\d\d?)(?::(?<second>\d\d?(?:[.,]\d+)?))?)? ?(?<half>[AP]M)?"
    r" ?(?<zone>[A-Z]{1,5})?(?:(?<sign>[-+])(?<zone_hour>\d\d?):?(?<zone_minute>\d\d)?)?)?$"
)
_UNMARKED = {
    "%Y": (1800, 2100),
    "%Y%m": (1800e2, 2100e2),
    "%Y%m%d": (1800e4, 2100e4),
    "%Y%m%d%H": (1900e6, 2100e6),
    "%Y%m%d%H%M": (1800e8, 2100e8),
    "%Y%m%d%H%M%S": (1800e10, 2100e10),
    "%y%m%d%H%M": (21e8, 40e8),
    "%y%m%d%H%M%S": (21e10, 40e10),
}
"""Dates that are written without marks, with their range as numbers. No likely time since the epoch lies in it."""
_INTERVAL = r"(\d\d?:\d\d(?: ?[AP]M)?) ?[-\u2013] ?\d\d?:\d\d(?: ?[AP]M)?$"
_RESPELLED = {
    r"\s+": " ",
    r"^(\d{4})(\d\d)(\d\d)([T ])": "$1-$2-$3$4",
    r"(\d[T ]\d\d)(\d\d)(\d\d)(Z?)$": "$1:$2:$3$4",
    # 18.00.00, 18h00 and 1800
    r"(\d,?[T ])(\d\d?)[.H](\d\d)\b": "$1$2:$3",
    r"([T ]\d\d?:\d\d)\.(\d\d)\b": "$1:$2",
    r"^(\d+[-./]\w+[-./]\d+ \d\d?)(\d\d)$": "$1:$2",
    r"([AP])\. ?M\.?": "${1}M",
    r" UHR$| - \d+[-./]\d+[-./].*": "",
    # 08:00-08:15 goes by its start. After a date as ISO 8601 writes it, that would be an offset.
    rf"^(\d\d?[./]\S+ ){_INTERVAL}": "$1$2",
}


@dataclass
class Times:
    """The time of each row: milliseconds since the epoch, or a count of ticks unless `timed`, or else `NO_TIME`."""

    values: NDArray[np.int64]
    timed: bool = True
    later: NDArray[np.int64] | None = None
    """The same with the second pass of each repeated hour, if there is such an hour."""
    skipped: NDArray[np.bool_] | None = None
    """Which rows have a local time that the clocks skipped."""

    def __getitem__(self, rows: NDArray[Any]) -> "Times":
        later, skipped = (None if each is None else each[rows] for each in (self.later, self.skipped))
        return Times(self.values[rows], self.timed, later, skipped)


class TimeColumn:
    """One column of times, or a date and a time of day, or a year, a month and so on."""

    def __init__(self, frame: pl.DataFrame, options: TimeOptions, where: Callable[[int], str]) -> None:
        self._options, self._where = options, where
        self._name = frame.columns[0]
        self._typed = frame.width == 1 and frame.dtypes[0] in (pl.Date, pl.Datetime)
        self._cells = frame.to_series() if frame.width == 1 else _joined(frame)
        self._is_iso = self._cells.dtype == pl.String and bool(self._cells.str.contains(_ISO).all(ignore_nulls=False))
        if self._is_iso:
            self._codes = np.arange(len(self._cells), dtype=np.uint32)
        elif not self._typed:
            self._cells, self._codes = distinct(self._cells)

    def read(self, order: Order | None, has_values: Callable[[], NDArray[np.bool_]]) -> Times:
        """A row may lack a time only if it has no values, or if its time is all zeros."""
        zone = self._options.timezone
        if self._typed:
            return _local(self._cells, zone)
        times = self._from_numbers() or self._from_text(order)
        unread = times.values == NO_TIME
        if zone != "UTC" and times.timed and unread.any():
            skipped = unread & self._clock(order)[0].is_not_null().to_numpy()
            times.skipped, unread = skipped, unread & ~skipped
        if unread.any():
            unread &= self._cells.str.contains("[1-9]").to_numpy()
        if unread.any() and len(bad := np.flatnonzero(unread[self._codes] & has_values())):
            text = self._cells[int(self._codes[bad[0]])][:40]
            advice = "give its pattern with --time-format, or another column with --time-column"
            if re.search(r"\d (?![AP]M)[A-Z]{3,5}$", text) and text.split()[-1] not in ZONE_HOURS:
                advice = f"say with --timezone which zone {text.split()[-1]} is"
            elif 2 * unread.sum() < len(unread):
                advice = "correct it, or delete the row"
            raise InputError(
                f"{self._where(bad[0])}: {text!r} in {self._name} is not a time that can be read; {advice}"
            )
        return times[self._codes]

    @cached_property
    def order_given(self) -> Order | None:
        first = re.search(r"%-?([demy])", self._options.time_format or "")
        return {"y": "ymd", "m": "mdy"}.get(first[1], "dmy") if first else None

    @cached_property
    def unsure(self) -> pl.DataFrame:
        """The dates whose order is not plain from how they are written."""
        return pl.DataFrame() if self._typed or self._plain is not None else self._fields.filter("unsure")

    @cached_property
    def _plain(self) -> pl.Series | None:
        """The times, if all are as `epoch_ms` reads them, which is far quicker than taking them apart."""
        cells, options = self._cells if self._is_iso else self._cells.filter(self._cells != ""), self._options
        if not (options.time_format or self._is_iso or cells.str.contains(_ISO).all()):
            return None
        if options.timezone != "UTC" and cells.str.contains(r"[T ]00:00(:00)?$").all():
            return None
        times = epoch_ms(self._cells, options.timezone, options.time_format)
        return times if times.count() == len(cells) else None

    @cached_property
    def _fields(self) -> pl.DataFrame:
        text = self._cells.str.normalize("NFKC").str.to_uppercase()
        for pattern, plain in _RESPELLED.items():
            text = text.str.replace_all(pattern, plain)
        a, b = pl.col("a"), pl.col("b")
        months = {name: str(number) for number, name in enumerate(MONTHS, 1)}
        return (
            text.str.extract_groups(_WRITTEN)
            .struct.unnest()
            .with_columns(
                year_first=a.str.contains(r"^\d{4}$"),
                short_year=pl.col("c").str.len_bytes() == 2,
                month_first=a.str.contains("[A-Z]"),
                month_named=b.str.contains("[A-Z]"),
                unsure=a.str.contains(r"^\d\d?$") & pl.col("c").is_not_null(),
            )
            .with_columns(part.str.replace(r"^([A-Z]{3})[A-Z]*$", "$1").replace(months) for part in (a, b))
            .with_columns(pl.col("a", "b", "c", "^.*(hour|minute)$").cast(pl.Int64, strict=False))
        )

    def _from_text(self, order: Order | None) -> Times:
        zone, pattern = self._options.timezone, self._options.time_format
        if self._plain is not None:
            return _both(self._plain, epoch_ms(self._cells, zone, pattern, later=True) if zone != "UTC" else None)
        clock, offset_ms = self._clock(order)
        if not offset_ms.count() and not pattern:
            return _local(clock, zone)

        def instants(later: bool) -> pl.Series:
            ours = (epoch_ms(clock) - offset_ms).fill_null(epoch_ms(clock, zone, later=later))
            return epoch_ms(self._cells, zone, pattern, later).fill_null(ours) if pattern else ours

        return _both(instants(False), instants(True))

    def _clock(self, order: Order | None) -> tuple[pl.Series, pl.Series]:
        """What the clock on the wall said, and its offset from UTC where one is written."""
        orders = [order] if order else plausible_orders(self.unsure)
        if len(orders) > 1:
            raise self._ambiguity(orders)
        date, hour, half = date_in(orders[0]), pl.col("hour"), pl.col("half")
        hour = pl.when(half.is_null()).then(hour.fill_null(0)).when(hour <= 12).then(hour % 12 + (half == "PM") * 12)
        minute, second = pl.col("minute").fill_null(0), pl.col("second").str.replace(",", ".").cast(pl.Float64)
        ms = (hour * 60 + minute) * MINUTE_MS + (second.fill_null(0) * 1000 + 1e-6).cast(pl.Int64)
        valid = (ms <= DAY_MS) & (minute < 60) & (second.fill_null(0) < 61) & (date.dt.year() >= 1000)
        offset = (pl.col("zone_hour") * 60 + pl.col("zone_minute").fill_null(0)) * MINUTE_MS
        signed = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
        hours = ZONE_HOURS | _own_hours(self._options.timezone)
        of_zone = (pl.col("zone").replace_strict(hours, default=None, return_dtype=pl.Float64) * HOUR_MS).cast(pl.Int64)
        valid &= pl.col("zone").is_null() | of_zone.is_not_null()
        clock, offset_ms = self._fields.select(
            clock=pl.when(valid).then(date.cast(pl.Datetime("ms")) + pl.duration(milliseconds=ms, time_unit="ms")),
            offset=signed.fill_null(of_zone),
        )
        return clock, offset_ms

    def _ambiguity(self, orders: list[Order]) -> InputError:
        index = self._fields.select(pl.arg_where(date_in(orders[0]) != date_in(orders[1]))).item(0, 0)
        text, row = self._cells[index], self._fields.row(index, named=True)
        clock = {None: " %H"}.get(row["half"], " %I") + ":%M" + ":%S" * bool(row["second"]) + " %p" * bool(row["half"])
        codes = {"d": "%d", "m": "%m", "y": "%y" if row["short_year"] else "%Y"}
        patterns = (
            row["mark"].join(map(codes.__getitem__, order)) + clock * (row["hour"] is not None) for order in orders
        )
        return InputError(
            f"{self._where(int(np.argmax(self._codes == index)))}: no date settles whether {text!r} is "
            f"{' or '.join(map(ORDERS.__getitem__, orders))}; give --time-format {' or '.join(map(repr, patterns))}"
        )

    def _from_numbers(self) -> Times | None:
        """Numbers are told apart by size: years, ticks, a spreadsheet's days, dates without marks, or epoch times."""
        if self._plain is not None:
            return None
        values = self._cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        values = values.set(~values.is_finite().fill_null(False), None)
        if not values.count() or 2 * values.count() < self._cells.str.contains(r"\d").sum():
            return None
        known = values.drop_nulls().to_numpy()
        low, high, zone = known.min(), known.max(), self._options.timezone
        for pattern, (first, last) in _UNMARKED.items():
            if first <= low and high < last and (pattern != "%Y" or "year" in self._name.lower()):
                # An hour is read only with its minutes.
                cells, pattern = (self._cells + "00", pattern + "%M") if pattern[-1] == "H" else (self._cells, pattern)
                parsed = cells.str.to_datetime(pattern, time_unit="ms", strict=False)
                if parsed.count() == values.count():
                    return _local(parsed, zone)
        whole = bool((known == known.round()).all())
        if low >= 10_000 and high < 80_000 and (not whole or re.search("dat|month", self._name.lower())):
            seconds = ((values - _SPREADSHEET_EPOCH_DAYS) * 86_400).round().cast(pl.Int64)
            return _local((seconds * 1000).cast(pl.Datetime("ms")), zone)
        if (middle := np.median(known)) < LARGEST_PLAIN_TIME:
            return _both(values.set(values != values.round(), None).cast(pl.Int64, strict=False), None, timed=False)
        return _both(in_unit(values, epoch_unit_ms(middle)), None)


def settle_order(columns: Sequence[TimeColumn], notes: list[str]) -> list[Order | None]:
    """The order of each column's dates: the one that fits them all, or else its own. None if that is open."""
    unsure = [column.unsure for column in columns if not column.order_given and len(column.unsure)]
    dates = pl.concat(unsure) if unsure else pl.DataFrame()
    fitting = fitting_orders(dates)
    shared = plausible_orders(dates) if fitting else []
    if len(shared) == 1 and len(fitting) > 1:
        notes.append(f"Took the dates as {ORDERS[shared[0]]} (--time-format)")

    def own(column: TimeColumn) -> Order | None:
        orders = shared if len(shared) == 1 else plausible_orders(column.unsure)
        return orders[0] if len(orders) == 1 and len(column.unsure) else None

    return [column.order_given or own(column) for column in columns]


def unfold(times: Times, sensor: NDArray[np.int32]) -> NDArray[np.int64]:
    """Place each row of a repeated hour in its pass, whether the file runs forwards in time or backwards."""
    if times.later is None:
        return times.values
    rows = np.flatnonzero(times.later != times.values)
    known = times.values[times.values != NO_TIME]
    steps = np.diff(known)
    if (steps < 0).sum() > (steps > 0).sum():
        rows = rows[::-1]
    values = times.values.copy()
    values[rows] = folds.unfold(sensor[rows], times.values[rows], times.later[rows])
    return values


def _joined(frame: pl.DataFrame) -> pl.Series:
    """A year, a month and so on; or a date, a time of day, and its minutes or its zone."""
    parts = [column.cast(pl.String).str.strip_chars() for column in frame]
    first = parts[0].drop_nulls().head(50)
    if 2 * first.str.contains(r"^\d\d(\d\d)?$").sum() > len(first):
        marks = ["-", "-", " ", ":", ":"]
        parts[0] = parts[0].str.replace(r"^([0-6]\d)$", "20$1").str.replace(r"^(\d\d)$", "19$1")
    else:
        is_zone = [part.str.contains("^[A-Z]{3,4}$").any() for part in parts]
        marks = [" ", *(" " if zone else ":" for zone in is_zone[2:])]
        if not is_zone[1]:
            # Spreadsheets give a date a time of day, and a time of day the date at which their calendar starts.
            parts[0] = parts[0].str.replace(r"[ T]\d\d?:\d\d.*$", "")
            parts[1] = parts[1].str.replace(r"^1899-12-3[01] ", "").str.replace(f"^{_INTERVAL}", "$1")
        if parts[1].str.contains(r"^\d{3,4}$").any():  # 15 is then 0015.
            parts[1] = parts[1].str.zfill(4)
    rest = (mark + part for mark, part in zip(marks, parts[1:], strict=False))
    return pl.select(pl.concat_str(parts[0], *rest)).to_series()


def _own_hours(timezone: str) -> dict[str, float]:
    """What a zone calls its winter and summer time, with their hours ahead of UTC."""
    days = (datetime(2024, month, 1, tzinfo=ZoneInfo(timezone)) for month in (1, 7))
    return {str(day.tzname()): (day.utcoffset() or timedelta()) / timedelta(hours=1) for day in days}


def _local(clock: pl.Series, zone: str) -> Times:
    """Times that are all at midnight name days, which have a start even where the clocks skip midnight."""
    plain = epoch_ms(clock)
    if zone == "UTC" or getattr(clock.dtype, "time_zone", None):
        return _both(plain, None)
    if (plain % DAY_MS == 0).all():
        return _both(epoch_ms(clock.cast(pl.Date), zone), None)
    times = _both(epoch_ms(clock, zone), epoch_ms(clock, zone, later=True))
    times.skipped = (times.values == NO_TIME) & plain.is_not_null().to_numpy()
    return times


def _both(earlier: pl.Series, later: pl.Series | None, timed: bool = True) -> Times:
    differ = later is not None and not later.equals(earlier)
    second = later.fill_null(NO_TIME).to_numpy() if later is not None and differ else None
    return Times(earlier.fill_null(NO_TIME).to_numpy(), timed, second)
