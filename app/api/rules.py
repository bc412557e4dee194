"""Rules and episodes from files and frames. What was read and left out is logged to "lagrules", at level INFO."""

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, Unpack

import polars as pl

from lagrules.api.keywords import FileKeywords, MineKeywords
from lagrules.api.signatures import with_keywords
from lagrules.files.loading import Data, Loaded, load
from lagrules.files.pieces import Pieces
from lagrules.files.saved import save_rules
from lagrules.mining import exact
from lagrules.mining.forecast.forecaster import history_ticks
from lagrules.mining.methods import summary_for
from lagrules.mining.rules.frames import rule_frame
from lagrules.mining.summary import Mined
from lagrules.mining.survey.ranking import doubts_in_words, ranked, uncut
from lagrules.mining.survey.review import doubts_at_the_end
from lagrules.models.events import Events
from lagrules.models.layout import FileOptions
from lagrules.models.settings import Settings
from lagrules.notes import log


@with_keywords(FileOptions)
def mine(data: Data, *, save: str | os.PathLike[str] | None = None, **options: Unpack[MineKeywords]) -> pl.DataFrame:
    """The rules of one or more files or frames, best first, as `lagrules mine` gives them with these options.

    `save` is a file to write them to as well, with the step and cuts that they need, for `count`.

    >>> events = pl.DataFrame({"ramp": ["busy", "calm", "calm"] * 5, "road": ["free", "free", "jam"] * 5})
    >>> rules = mine(events, all=True, min_support=0.3, time_bound=1, max_lag=2, max_precursor_items=1)
    >>> rules.filter(pl.col("sentence").str.contains("busy, road is jam"))["sentence", "support", "confidence"].row(0)
    ('When ramp is busy, road is jam 2 ticks later', 5, 1.0)
    """
    loaded = _load(data, options)
    result = mined(loaded)
    log(*doubts_in_words(result.doubts))
    if result.misses:
        log("No rule between sensors beats chance; lagrules.nearest_misses gives those that came nearest")
    frame = pl.concat(frames_of(result, loaded), rechunk=False)
    if save:
        save_rules(save, frame, loaded, bool(options.get("trends")))
    return frame


@with_keywords(FileOptions)
def nearest_misses(data: Data, **options: Unpack[MineKeywords]) -> pl.DataFrame:
    """Where `mine` finds no rule between sensors, the three arrival rules that came nearest, in the same columns."""
    loaded = _load(data, options)
    misses = mined(loaded).misses
    return rule_frame(misses, loaded.settings.grid) if misses else pl.DataFrame()


@with_keywords(FileOptions)
def frequent_episodes(
    data: Data,
    time_bound: int | str = 3,
    min_support: float = 0.05,
    max_items: int | None = None,
    **options: Unpack[FileKeywords],
) -> pl.DataFrame:
    """Each `episode` whose number of minimal occurrences, `support`, is at least `min_support` of the ticks.

    >>> frequent_episodes(pl.DataFrame({"door": ["open", "shut", "open", "shut"]}), 2, min_support=0.5).row(1)
    ([[{'sensor': 'door', 'state': 'open'}], [{'sensor': 'door', 'state': 'shut'}]], 2)
    """
    loaded = _load(data, {**options, "time_bound": time_bound})
    return exact.frequent_episodes(loaded.windowed, loaded.settings.time_bound, min_support, max_items)


def mined(loaded: Loaded) -> Mined:
    """What the workers would find after the same readings."""
    return _mined_in_groups(loaded) if loaded.members else _mined_from_pieces(loaded.pieces, loaded.settings)


def frames_of(result: Mined, loaded: Loaded) -> Iterator[pl.DataFrame]:
    """A network's blocks are each in order, and become one list."""
    frames = (rule_frame(rules, loaded.settings.grid) for rules in result.rules)
    if not loaded.members or loaded.settings.all:
        yield from frames
    else:
        best_first = pl.concat(frames, how="diagonal_relaxed").sort("score", "id", descending=[True, False])
        yield best_first[: loaded.settings.top]


def _mined_from_pieces(pieces: Pieces, settings: Settings) -> Mined:
    return _mined(lambda: pieces.events_with_recent(settings, history_ticks(settings, len(pieces.sensors))), settings)


def mined_from(events: Events, settings: Settings) -> Mined:
    return _mined(lambda: (events, events), settings)


def _mined(make_events: Callable[[], tuple[Events, Events]], settings: Settings) -> Mined:
    """Of all events, and the recent ones with their numbers. They are made here, to be let go before the query."""
    events, recent = make_events()
    summary, doubts, sensors = summary_for(uncut(settings)), doubts_at_the_end(recent, settings), len(events.sensors)
    summary.update(events)
    del events, recent
    summary.dump()  # A long history is then held packed, as in a worker.
    return ranked(summary.snapshot()(), doubts, sensors, settings)


def _mined_in_groups(loaded: Loaded) -> Mined:
    groups = loaded.members
    found = {
        name: _mined_from_pieces(own, group)
        for name, group in groups.items()
        if len(own := loaded.pieces.only(group.sensors))
    }
    arrivals = [rule for each in found.values() for rule in each.arrivals]
    has_rules = any(each.states for each in found.values()) or any(rule.leaders for rule in arrivals)
    misses = [each.misses for each in found.values() if each.misses and not has_rules]
    return Mined(
        chain.from_iterable(each.rules for each in found.values()),
        arrivals,
        misses=min(misses, key=lambda nearest: nearest.figures["p_value"][0], default=None),
        doubts=[each for name in found for each in found[name].doubts if each.sensor not in groups[name].borrowed],
    )


def _load(data: Data, options: Mapping[str, Any]) -> Loaded:
    loaded = load(data, **options)
    log(*loaded.notes)
    return loaded
