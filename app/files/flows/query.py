"""MTAR_Sub over files: read, clip and tally in one pass, then mine interval by interval."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from lagrules.files.flows.lines import is_fimi
from lagrules.files.flows.reading import FlowReader, check_held
from lagrules.files.tables import Source
from lagrules.mining.flows.changes import History
from lagrules.mining.flows.intervals import FOREVER, Interval, Tally
from lagrules.mining.flows.times import read_times
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.flows import ITEMS, FlowOptions, FlowQuery
from lagrules.models.wording import counted

Data: TypeAlias = "Source | Sequence[Source]"

_CHECKED_ITEMS = 20_000
"""Naming more would take longer than mining them."""
_LONGEST_LISTABLE = 10
"""A rule with n items in its consequent stands for some 3^n others, which soon passes every limit."""


class _Bound(NamedTuple):
    ms: int
    dated: bool


def section_name(config: Config, name: str | None) -> str:
    """`name` if it is that of a section of flows, or else that of the only one."""
    if name is None and len(config.flows) == 1:
        return next(iter(config.flows))
    if name is None or name not in config.flows:
        choice = f"--group takes one of {', '.join(config.flows)}" if config.flows else "the configuration has none"
        raise ConfigError(f"choose a [flows.NAME] section: {choice}")
    return name


def query_of(options: Mapping[str, Any], config: str | os.PathLike[str] | None, group: str | None) -> FlowQuery:
    """`options`, laid over those of a section of `config` if there is one."""
    options = {"from_" if key == "from" else key: value for key, value in options.items()}
    if config is None:
        if group is not None:
            raise ConfigError("--group needs --config")
        return FlowQuery.parse(options)
    settings = Config.load(os.fspath(config))
    section = settings.flows[section_name(settings, group)]
    # A section's fields are paths in a topic's records, not columns.
    left_out = {"fields", *(["max_span"] if "window" in options else [])}
    shared = section.model_dump(include=set(FlowOptions.model_fields) - left_out, exclude_unset=True)
    return FlowQuery.parse(shared | options)


class FlowSearch:
    """Reads `data` when it is made. `notes` is complete once `frames` is exhausted."""

    def __init__(
        self, data: Data, query: FlowQuery, advance: Callable[[int], None] | None = None, *, with_times: bool = True
    ) -> None:
        self._query, self._reader = query, FlowReader(query, with_times=with_times)
        given = {"from": query.from_, "to": query.to}
        bounds = {name: _bound(name, value, query) for name, value in given.items() if value is not None}
        from_ms = bounds["from"].ms if "from" in bounds else -FOREVER
        to_ms = bounds["to"].ms if "to" in bounds else FOREVER
        if from_ms > to_ms:
            raise ConfigError(f"from ({query.from_}) is after to ({query.to})")
        self.tally, self._history = Tally(query, from_ms, to_ms), History(query, query.itemsets)
        self._read = self._counted = 0
        self._look_alikes: list[str] = []
        sources = data if isinstance(data, list | tuple) else [data]
        self._may_be_typed = not all(map(is_fimi, sources))
        for flows in self._reader.read(sources):
            if not self._reader.timed and (query.window or query.max_span or bounds):
                raise InputError("the records have no times, so window, max_span, from and to cannot apply")
            for name, bound in bounds.items():
                if bound.dated != flows.dated:
                    like = "a date and time such as '2020-02-25 08:30'" if flows.dated else "a plain number"
                    raise ConfigError(f"{name} must be {like}, as the times of the flows are")
            self._read += len(flows)
            self._counted += self.tally.add(flows)
            check_held("the flows so far", self.tally.chunks, "choose fewer items, or a part with --from and --to")
            if advance:
                advance(len(flows))

    def intervals(self) -> Iterator[Interval]:
        taken = self.tally.take()
        unchecked = _CHECKED_ITEMS if self._may_be_typed and ITEMS in taken.rows.columns else 0
        for interval in self.tally.intervals(taken):
            if not self._look_alikes and 0 < interval.baskets.width <= unchecked:
                unchecked -= interval.baskets.width
                self._look_alikes = _look_alikes(interval.baskets.names(np.arange(interval.baskets.width)))
            yield interval

    def frames(self) -> Iterator[pl.DataFrame]:
        """One or more frames, in order of time."""
        for frame in self._history.frames(self.intervals(), self.tally.dated):
            yield frame if self._reader.timed else frame.with_columns(interval=pl.lit(None, pl.List(pl.Int64)))

    @property
    def intervals_mined(self) -> int:
        return self._history.totals["intervals"]

    @property
    def faults(self) -> list[str]:
        """What was left out, could not be found, or may be a slip."""
        return self._reader.notes + self._look_alikes

    @property
    def notes(self) -> list[str]:
        query, totals = self._query, self._history.totals
        unit = "window" if query.window else "interval"
        found = counted(totals["rows"], "maximal itemset")
        if not query.itemsets:
            found = counted(totals["new"] + totals["steady"], "rule")
            if totals["intervals"] > 1:
                found += f" ({totals['new']:,} new, {totals['steady']:,} steady; {totals['gone']:,} gone)"
        notes = [*self.faults, f"{counted(self._counted, 'flow')}; {found} in {counted(totals['intervals'], unit)}."]
        if outside := self._read - self._counted:
            notes.append(f"Left out {counted(outside, 'flow')} outside --from and --to.")
        if self._history.longest_consequent > 1 and not query.all:
            listable = self._history.longest_consequent <= _LONGEST_LISTABLE
            notes.append(f"Left out the redundant rules{'; --all gives them' if listable else ''}.")
        if totals["small_intervals"]:
            notes.append(
                f"Left out {counted(totals['small_intervals'], unit)} of fewer than {self._history.min_flows} flows "
                f"({totals['small_flows']:,} in all); {'' if query.min_flows else '--all or '}--min-flows 1 gives them."
            )
        if totals["partial"]:
            notes.append(
                f"Marked {counted(totals['partial'], unit)} partial: before the first end time, only flows that "
                "outlasted it are known."
            )
        if self._reader.timed and not query.window and totals["intervals"] == 1 and self._counted > 1:
            share = "All" if not totals["small_intervals"] else "Most"
            if 2 * totals["small_flows"] < self._counted:
                notes.append(f"{share} flows chain into one interval; to see when rules hold, try --window 5m.")
        return notes


def _look_alikes(items: list[str]) -> list[str]:
    """A note, if two ready-made items may be one that was typed in two ways."""
    spellings: dict[str, str] = {}
    for item in items:
        if (first := spellings.setdefault(item.casefold().removesuffix("."), item)) != item:
            return [f"Counted {first!r} and {item!r} as two items; if they are one, write them alike."]
    return []


def _bound(name: str, value: Any, query: FlowQuery) -> _Bound:
    text = str(value).strip()
    for options in (query.model_copy(update={"time_format": None}), query):
        times, dated = read_times(pl.Series([text]), options)
        if times[0] is not None:
            return _Bound(times[0], dated)
    raise ConfigError(f"{name}: {text!r} is not a time; write it like '2020-02-25 08:30', or as a plain number")
