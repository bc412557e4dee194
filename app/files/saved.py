"""Rules in a file, with the settings that give them their meaning."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from lagrules.files.loading import Loaded
from lagrules.mining.recount.text import text_of
from lagrules.models.errors import ConfigError, InputError, LimitError

MAX_SAVED_RULES = 100_000
FORMAT = 1
_MEANING = {"step", "states", "names", "timezone", "time_bound", "max_lag", "settle"}


class Saved(msgspec.Struct):
    lagrules: int
    """The format."""
    first: str
    last: str
    """The ticks that the rules were mined from."""
    settings: dict[str, Any]
    rules: list[dict[str, Any]]
    """Published records, each with its `text`."""

    def options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The options to read other data with. Those that would change what the rules mean are refused."""
        for name in (_MEANING - {"timezone"} | {"cuts", "labels", "trends", "as_states", "config"}) & given.keys():
            if given[name] is not None:
                raise ConfigError(
                    f"saved rules bring their own step, cuts and lengths; leave out --{name.replace('_', '-')}"
                )
        return self.settings | {name: value for name, value in given.items() if value is not None}


def save_rules(path: str | os.PathLike[str], rules: pl.DataFrame, loaded: Loaded, trends: bool) -> None:
    if len(rules) > MAX_SAVED_RULES:
        raise LimitError(
            f"{len(rules):,} rules are past the {MAX_SAVED_RULES:,} that can be saved; raise --min-support"
        )
    settings, grid, ticks = loaded.settings, loaded.settings.grid, loaded.windowed.ticks
    meaning = settings.model_dump(mode="json", include=_MEANING if grid.timed else _MEANING - {"step"})
    meaning |= settings.model_dump(mode="json", include={"missing", "min_quality"}, exclude_defaults=True)
    meaning |= {"trends": trends, "as_states": not settings.states}
    records = [rule | {"text": text_of(rule, grid.step)} for rule in rules.iter_rows(named=True)]
    saved = Saved(FORMAT, grid.label(int(ticks[0])), grid.label(int(ticks[-1])), meaning, records)
    try:
        Path(path).write_bytes(msgspec.json.format(msgspec.json.encode(saved), indent=1) + b"\n")
    except OSError as error:
        raise InputError(f"cannot save the rules to {path}: {error.strerror}") from None


def read_saved(path: str | os.PathLike[str]) -> Saved:
    try:
        # Python's own reader takes every encoding that JSON allows.
        saved = msgspec.convert(json.loads(Path(path).read_bytes()), Saved)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise InputError(f"{path} is not a file of saved rules ({error}); `lagrules mine --save` writes one") from None
    if saved.lagrules > FORMAT:
        raise InputError(f"{path} has format {saved.lagrules}, and this release reads {FORMAT}: upgrade lagrules")
    return saved
