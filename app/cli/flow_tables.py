"""The findings, rules and itemsets of flows on standard output."""

from collections.abc import Iterable

import polars as pl

from lagrules.cli.options import Format
from lagrules.cli.printing import print_frames
from lagrules.mining.flows.changes import with_text_times
from lagrules.mining.flows.findings import SURPRISING, findings, news
from lagrules.mining.flows.latest import EMPTY
from lagrules.models.spans import MINUTE_MS
from lagrules.models.wording import counted
from lagrules.notes import note

_BYTE_UNITS = ("B", "kB", "MB", "GB", "TB", "PB", "EB")
_FIGURES = ("seen", "bytes", "support", "confidence")


def print_findings(frames: Iterable[pl.DataFrame], timezone: str, intervals: int | None = None) -> int:
    """Print one section's rules as a table of findings, and count its rows."""
    frames = [frame for frame in frames if len(frame)]
    rules = pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame()
    if not len(rules) or not len(found := findings(rules, intervals)):
        return 0
    print_frames([_findings_for_reading(found, timezone)], "table", _FIGURES)
    if len(found) < (listed := rules["count"].count()):
        surprising = ""
        if found["intervals"][0] > 1:
            surprising = f", of which {(found['surprise'] >= SURPRISING).sum():,} surprising"
        note(f"{counted(len(found), 'finding')}{surprising}; --by-interval lists all {listed:,} rules.")
    return len(found)


def print_news(frames: Iterable[pl.DataFrame], timezone: str) -> int:
    """Print the findings of one interval after another, as they come."""
    shown = (_findings_for_reading(found, timezone, following=True) for found in news(frames))
    return print_frames(shown, "table", _FIGURES)


def print_flow_rules(frames: Iterable[pl.DataFrame], format: Format, timezone: str) -> int:
    """Print `frames` and count their rows. Only the table gives times in `timezone`."""
    shown = (_for_reading(frame, timezone) if format == "table" else with_text_times(frame) for frame in frames)
    return print_frames(shown, format)


def _for_reading(frame: pl.DataFrame, timezone: str) -> pl.DataFrame:
    if not len(frame):
        return frame
    place = [pl.col("group")] if "group" in frame.columns else []
    if frame["interval"].count():
        place.append(_labels(frame["interval"], timezone))
    if "itemset" in frame.columns:
        return frame.select(*place, "count", _percent("support"), _items("itemset"))
    if "revision" in frame.columns:
        place.append(pl.col("revision"))
    rule = pl.when(pl.col("change") != EMPTY).then(_sides()).alias("rule")
    return frame.select(*place, "change", "surprise", "count", _percent("support"), _percent("confidence"), rule)


def _findings_for_reading(found: pl.DataFrame, timezone: str, following: bool = False) -> pl.DataFrame:
    """Columns that would be empty are left out, unless more rows may follow."""
    columns = [pl.col("group")] if "group" in found.columns else []
    if found["interval"].count():
        label = _labels(found["interval"], timezone)
        columns.append(pl.when("always").then(pl.lit("always")).otherwise(label).alias("interval"))
    if following:
        columns += [pl.col("revision"), pl.col("surprise")]
    elif found["intervals"][0] > 1 or found["surprise"].count():
        columns.append(pl.when(~pl.col("always")).then("surprise"))
        columns.append(pl.format("{}/{}", "seen", "intervals").alias("seen"))
    columns += [pl.col("count").alias("flows"), _percent("support"), _percent("confidence"), pl.col("lift").round(1)]
    if following or found["bytes"].count():
        columns.append(_size(pl.col("bytes")).alias("bytes"))
    back = pl.when("both_ways").then(pl.lit(" (and back)")).otherwise(pl.lit(""))
    return found.select(*columns, rule=_sides() + back)


def _size(size: pl.Expr) -> pl.Expr:
    """Such as `512 B` and `1.2 MB`."""
    thousands = ((size.clip(1) / 0.99995).log10() // 3).cast(pl.UInt32)
    scaled = pl.when(thousands > 0).then((size / 1000.0**thousands).round(1).cast(pl.String)).otherwise(size)
    return pl.format("{} {}", scaled, thousands.replace_strict(dict(enumerate(_BYTE_UNITS))))


def _percent(name: str) -> pl.Expr:
    return pl.format("{}%", (pl.col(name) * 100).round(1)).alias(name)


def _items(name: str) -> pl.Expr:
    return pl.col(name).list.join(", ")


def _sides() -> pl.Expr:
    return pl.format("{} => {}", _items("antecedent"), _items("consequent"))


def _labels(intervals: pl.Series, timezone: str) -> pl.Expr:
    """Such as `2020-02-25 08:30 to 08:35`, with seconds and a second date only where they are needed."""
    start, end = pl.col("interval").list.first(), pl.col("interval").list.last()
    if intervals.dtype == pl.List(pl.Datetime("ms", "UTC")):
        clock = "%H:%M:%S%.f" if (intervals.explode().dt.epoch("ms") % MINUTE_MS > 0).any() else "%H:%M"
        start, end = (time.dt.convert_time_zone(timezone).dt.strftime(f"%F {clock}") for time in (start, end))
        end = end.str.strip_prefix(start.str.head(11))
    partial = pl.when("partial").then(pl.lit(" (partial)")).otherwise(pl.lit(""))
    return pl.format("{} to {}{}", start, end, partial).alias("interval")
