"""`lagrules.count` and `lagrules.occurrences`: how rules that are already known fare in some data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias, Unpack

import numpy as np
import polars as pl

from lagrules.api.keywords import CountKeywords, MineKeywords
from lagrules.api.rules import mined
from lagrules.api.signatures import with_keywords
from lagrules.files.loading import Data, Loaded, load
from lagrules.files.saved import Saved, read_saved
from lagrules.mining.arrivals.records import Record, arrival_of, is_arrival, outcomes_of
from lagrules.mining.recount.comparison import compared
from lagrules.mining.recount.figures import delays_of, recount, with_lags
from lagrules.mining.recount.names import check_items, items_of
from lagrules.mining.recount.text import read_rule, text_of
from lagrules.mining.rules.frames import rule_frame
from lagrules.mining.rules.occasions import parts_of
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.layout import FileOptions
from lagrules.models.rules import CLOCK
from lagrules.models.wording import listed
from lagrules.notes import log

Rule: TypeAlias = str | Mapping[str, Any] | pl.DataFrame
"""A rule's text, a record of the rules topic, or a row of a rule frame."""
CountTable = Literal["rules", "delays", "occurrences"]


@with_keywords(FileOptions)
def count(
    data: Data,
    rules: str | os.PathLike[str] | None = None,
    *,
    rule: Rule | Sequence[Rule] = (),
    table: CountTable = "rules",
    **options: Unpack[CountKeywords],
) -> pl.DataFrame:
    """Count the `rules` that `mine` has saved, or a `rule` of your own, or that one with the saved step and cuts.

    The table "rules" has `mine`'s columns, each rule's `text`, and beside saved figures the `change` from them. For one
    rule, "delays" has its successes lag by lag, and "occurrences" the times at which it held and failed.

    >>> events = pl.DataFrame({"ramp": ["busy", "calm", "calm"] * 5, "road": ["free", "free", "jam"] * 5})
    >>> count(events, rule="ramp is busy -> road is jam in 2")["support", "precursor_support"].row(0)
    (5, 5)
    """
    if table not in ("rules", "delays", "occurrences"):
        raise ConfigError(f"table: {table!r} is not rules, delays or occurrences")
    study = Study.of(data, rules, [rule] if isinstance(rule, str | Mapping | pl.DataFrame) else rule, options)
    log(*study.notes)
    return study.table(table)


@with_keywords(FileOptions)
def occurrences(
    data: Data, rule: Rule, *, rules: str | os.PathLike[str] | None = None, **options: Unpack[MineKeywords]
) -> pl.DataFrame:
    """When a rule held and failed. On other data than it was mined from, give its cuts, or the file of saved `rules`.

    Each occurrence of the precursor gives a row: its `time`, the time when the successor was `due`, and the `outcome`,
    which is "held", "failed", "unobserved" (no reading then) or "pending" (past the end of the data). Without times,
    both count ticks. For an arrival rule the rows are its occasions, `due` is at the typical lag, and `delay` is the
    ticks that it took.

    >>> events = pl.DataFrame({"road": ["slow", "jam", "slow", "free", "slow"]})
    >>> slow, jam = ([[{"sensor": "road", "state": state}]] for state in ("slow", "jam"))
    >>> occurrences(events, {"precursor": slow, "successor": jam, "lag": 1}).rows()
    [(0, 1, 'held'), (2, 3, 'failed'), (4, 5, 'pending')]
    """
    if isinstance(rule, pl.DataFrame) and len(rule) != 1:
        raise InputError(f"rule must be one row, such as rules[0], and this frame has {len(rule):,}")
    study = Study.of(data, rules, [rule], options)
    log(*study.notes)
    return study.table("occurrences")


@dataclass(frozen=True)
class Study:
    """Rules, and data that is read so that they mean in it what they meant where they came from."""

    loaded: Loaded
    rules: Sequence[Record]
    saved: Saved | None

    @classmethod
    def of(
        cls, data: Data, path: str | os.PathLike[str] | None, own: Sequence[Rule], options: Mapping[str, Any]
    ) -> "Study":
        if path is None and not len(own):
            raise ConfigError("give --rules, a file that `lagrules mine --save` wrote, or a --rule of your own")
        saved = None if path is None else read_saved(path)
        given = [each for rule in own for each in (rule.to_dicts() if isinstance(rule, pl.DataFrame) else [rule])]
        for record in given if own else saved.rules if saved else ():
            _check_shape(record)
        loaded = load(data, **(saved.options(options) if saved else options))
        if saved and not own:
            return cls(loaded, saved.rules, saved)
        return cls(loaded, [_own_rule(rule, loaded, saved) for rule in given], saved)

    @property
    def notes(self) -> list[str]:
        notes = list(self.loaded.notes)
        if self.saved:
            notes.append(f"The saved rules were mined from {self.saved.first} to {self.saved.last}")
        named = {item["sensor"] for rule in self.rules for item in items_of(rule)} - set(CLOCK)
        if absent := sorted(named - set(self.loaded.events.sensors)):
            notes.append(f"The data has no readings of {listed(absent)}, so their rules have no occasion")
        return notes

    def table(self, name: CountTable) -> pl.DataFrame:
        if name == "rules":
            return self._figures
        if len(self.rules) != 1:
            raise ConfigError(f"the table of {name} is for one rule; name it with --rule")
        return self._delays() if name == "delays" else self._occurrences()

    @cached_property
    def _figures(self) -> pl.DataFrame:
        settings = self.loaded.settings
        frame = recount(self.rules, self.loaded.events, settings)
        texts = [text_of(rule, settings.grid.step) for rule in self.rules]
        frame = frame.with_columns(text=pl.Series(texts, dtype=pl.String))
        if not self.saved:
            return frame
        by_range = {(rule.get("id"), *_range(rule)): rule for rule in self.saved.rules}
        return compared(frame, [by_range.get((rule["id"], *_range(rule))) for rule in frame.iter_rows(named=True)])

    def _delays(self) -> pl.DataFrame:
        (rule,), grid = self.rules, self.loaded.settings.grid
        times = delays_of(rule, self.loaded.events, self.loaded.settings)
        lags, (first, last) = np.arange(1, len(times) + 1), _range(rule)
        after = list(map(grid.describe, lags.tolist()))
        return pl.DataFrame({"lag": lags, "after": after, "times": times, "in_range": (first <= lags) & (lags <= last)})

    def _occurrences(self) -> pl.DataFrame:
        (rule,), grid = self.rules, self.loaded.settings.grid
        found = outcomes_of(rule, self.loaded.events, self.loaded.settings)
        ticks = found["tick"].to_numpy()
        times = pl.DataFrame({"time": grid.start_ms(ticks), "due": grid.start_ms(ticks + rule["lag"])})
        if grid.timed:
            times = times.select(pl.all().cast(pl.Datetime("ms", "UTC")).dt.convert_time_zone(grid.timezone))
        return times.with_columns(found.drop("tick"))


def _range(rule: Record) -> tuple[int, int]:
    return rule.get("lag_min") or rule["lag"], rule.get("lag_max") or rule["lag"]


def _check_shape(rule: str | Record) -> None:
    try:
        if not isinstance(rule, str):
            parts_of(rule)
            if is_arrival(rule):
                arrival_of(rule)
    except InputError:
        raise
    except (IndexError, KeyError, TypeError, ValueError):
        raise InputError("rule must have a precursor, a successor and a lag, as a row of mine's result has") from None


def _own_rule(given: str | Record, loaded: Loaded, saved: Saved | None) -> Record:
    events, settings = loaded.events, loaded.settings
    rule = read_rule(given, settings.grid.step) if isinstance(given, str) else given
    # A saved rule may well name a ready-made state that this data never has.
    known = (item["state"] for each in (saved.rules if saved else ()) for item in items_of(each))
    check_items(rule, replace(events, states=(*events.states, *known)), settings)
    if (seconds := rule.get("lag_seconds")) and round(seconds * 1000) != rule["lag"] * settings.grid.step.ms:
        raise InputError(f"the rule was mined with a step of {seconds / rule['lag']:g}s; give that step")
    if loaded.fitted and "support" in rule and not _is_mined_from(rule, loaded):
        raise InputError(
            "the rule was mined from other data or with other options, and cuts fitted here would give its states "
            "another meaning; give its cuts, or save it with mine and give that file as rules"
        )
    if not is_arrival(rule):
        return rule
    return with_lags(
        {"lag_min": rule["lag"], "lag_max": rule["lag"], **rule} if "lag" in rule else rule, events, settings
    )


def _is_mined_from(rule: Record, loaded: Loaded) -> bool:
    if loaded.settings.method == "exact":
        frames = [recount([rule], loaded.events, loaded.settings)]
    else:
        frames = [rule_frame(rules, loaded.settings.grid) for rules in mined(loaded).rules]
    same = {name: rule[name] for name in ("id", "support", "precursor_support") if name in rule}
    return any(len(frame.filter(**same)) for frame in frames)
