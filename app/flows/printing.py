"""The rules and itemsets of flows on standard output."""

from collections.abc import Iterable

import polars as pl

from lagrules.mining.flows.history import with_text_times
from lagrules.terminal.options import Format
from lagrules.terminal.printing import print_frames


def print_flow_rules(frames: Iterable[pl.DataFrame], format: Format, timezone: str) -> int:
    """Print frames of one interval each. Only the table gives times in `timezone`."""
    shown = (_for_reading(frame, timezone) if format == "table" else with_text_times(frame) for frame in frames)
    return print_frames(shown, format)


def _for_reading(frame: pl.DataFrame, timezone: str) -> pl.DataFrame:
    def percent(name: str) -> pl.Expr:
        return pl.format("{}%", (pl.col(name) * 100).round(1)).alias(name)

    def items(name: str) -> pl.Expr:
        return pl.col(name).list.join(", ")

    if not len(frame):
        return frame
    place = [pl.col("group")] if "group" in frame.columns else []
    if (bounds := frame["interval"][0]) is not None:
        place.append(pl.lit(_label(bounds, timezone) + " (partial)" * frame["partial"][0]).alias("interval"))
    if "itemset" in frame.columns:
        return frame.select(*place, "count", percent("support"), items("itemset"))
    rule = pl.format("{} => {}", items("antecedent"), items("consequent")).alias("rule")
    return frame.select(*place, "change", "count", percent("support"), percent("confidence"), rule)


def _label(bounds: pl.Series, timezone: str) -> str:
    """
    >>> _label(pl.Series([0, 300_000]).cast(pl.Datetime("ms", "UTC")), "Europe/Paris")
    '1970-01-01 01:00 to 01:05'
    """
    if bounds.dtype != pl.Datetime:
        return " to ".join(map(str, bounds))
    clock = "%H:%M:%S%.f" if (bounds.dt.epoch("ms") % 60_000 > 0).any() else "%H:%M"
    start, end = bounds.dt.convert_time_zone(timezone).dt.strftime(f"%Y-%m-%d {clock}")
    return f"{start} to {end.removeprefix(start[:11])}"
