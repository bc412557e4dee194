"""Rules as people read them: a sentence each, with the figures that matter most."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from lagrules.models.rules import CLOCK

FIGURES = "support", "times", "by the clock", "by chance", "foresees"
"""The columns of text that are set to the right."""


def for_reading(rules: pl.DataFrame) -> pl.DataFrame:
    def figure(name: str, text: Callable[[str], pl.Expr] = _percent) -> pl.Expr:
        """An approximate figure is shown as its bounds."""
        if f"{name}_min" not in rules.columns:
            return text(name)
        low, high = text(f"{name}_min"), text(f"{name}_max")
        return pl.when(low != high).then(pl.format("{} to {}", low, high)).otherwise(text(name)).alias(name)

    labels = [name for name in ("group", "op") if name in rules.columns]
    if "coverage" not in rules.columns:
        columns = {"confidence": figure("confidence"), "baseline": _percent("baseline"), "lift": pl.col("lift")}
        columns |= {"support": figure("support", pl.col), "occasions": pl.col("occasions")}
        return rules.select(*labels, *(columns[name] for name in columns if name in rules.columns), rule="sentence")
    # A state rule's baseline is not by the clock, and months and rows have none.
    by_the_clock = "lag_seconds" in rules.columns and (rules["kind"] == "arrival").all()
    sensors = pl.col("precursor").list.first().list.eval(pl.element().struct.field("sensor"))
    is_of_the_clock = sensors.list.eval(pl.element().is_in(CLOCK)).list.all()
    baseline = pl.when(is_of_the_clock & by_the_clock).then(None).otherwise(_percent("baseline"))
    return rules.select(
        *labels,
        pl.format("{} of {}", figure("support", pl.col), figure("precursor_support", pl.col)).alias("times"),
        baseline.alias("by the clock" if by_the_clock else "by chance"),
        foresees=figure("coverage"),
        rule="sentence",
    )


def misses_in_words(misses: Sequence[Mapping[str, Any]]) -> list[str]:
    lines = [
        f"  {miss['sentence']}: {miss['support']} of {miss['precursor_support']} times, "
        f"against {miss['baseline']:.0%} by chance; adjusted p = {miss['p_value']:.2g}"
        for miss in misses
    ]
    heading = "No rule between sensors has the evidence to hold on other data, which takes ten occasions at least."
    return [f"{heading} The nearest misses:", *lines] if lines else []


def _percent(name: str) -> pl.Expr:
    return pl.format("{}%", (pl.col(name) * 100).round().cast(pl.Int64)).alias(name)
