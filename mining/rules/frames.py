"""Rules and episodes as Polars frames. A row of `rule_frame`, written as JSON, is the published record."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.rules import sentences
from lagrules.models.arrivals import ArrivalRule, Arrivals, Condition, change_to
from lagrules.models.grid import Grid
from lagrules.models.rules import Episode, Item, Rules, episode_id

_ITEM = pl.Schema({"sensor": pl.String, "state": pl.String})
_CONDITION = pl.Schema([*_ITEM.items(), ("becomes", pl.Boolean)])
_LAGS = "lag", "lag_min", "lag_max"


def rule_frame(rules: Rules | Arrivals, grid: Grid) -> pl.DataFrame:
    """One row a rule."""
    return RuleFrames(grid).frame(rules)


class RuleFrames:
    """Makes one `rule_frame` after another. While the rules stay the same, only their counts are filled in again."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._last: tuple[Rules, pl.DataFrame] | None = None
        self._last_sides: tuple[Sequence[object], list[pl.Series]] | None = None
        self._sentences: dict[ArrivalRule, str] = {}

    def frame(self, rules: Rules | Arrivals) -> pl.DataFrame:
        return _with_doubts_said(self._of_states(rules) if isinstance(rules, Rules) else self._of_both(rules))

    def _of_both(self, rules: Arrivals) -> pl.DataFrame:
        arrivals = self._of_arrivals(rules)
        if not rules.states:
            return arrivals
        both = pl.concat([arrivals, _like_arrivals(self._of_states(rules.states))], how="diagonal")
        return both.sort("score", "id", descending=[True, False])

    def _of_arrivals(self, arrivals: Arrivals) -> pl.DataFrame:
        rules, figures, known = arrivals.rules, dict(arrivals.figures), self._sentences
        sides, last = [rule[:2] for rule in rules], self._last_sides
        if last is None or last[0] != sides:
            self._last_sides = last = sides, _sides(rules)
        id, precursor, successor, any_order, kind = last[1]
        wording = sentences.Wording(arrivals.classes)
        self._sentences = said = {rule: known.get(rule) or wording.arrival(rule, self._grid) for rule in rules}
        lags = dict(zip(_LAGS, np.array([rule[2:] for rule in rules], np.int64).reshape(-1, 3).T, strict=True))
        counts = {name: figures.pop(name) for name in ("support", "precursor_support", "confidence")}
        seconds = {f"{name}_seconds": _seconds(lag, self._grid) for name, lag in lags.items() if _timed(self._grid)}
        numbers = [_column(name, values) for name, values in (lags | counts | seconds | figures).items()]
        sentence = pl.Series("sentence", [said[rule] for rule in rules], pl.String)
        return pl.DataFrame([id, precursor, successor, *numbers, any_order, kind, sentence])

    def _of_states(self, rules: Rules) -> pl.DataFrame:
        last = self._last
        if last is None or not rules.are_those_of(last[0]):
            self._last = last = rules, _wording(rules, self._grid)
        id, precursor, successor, lag, *seconds, kind, sentence = last[1].get_columns()
        counts = {
            "support": rules.support.astype(np.int64, copy=False),
            "precursor_support": rules.precursor_support.astype(np.int64, copy=False),
            "confidence": rules.support / np.maximum(rules.precursor_support, 1),
        }
        extras = [_column(name, values) for name, values in rules.extras.items()]
        counted = [pl.Series(name, values) for name, values in counts.items()]
        return pl.DataFrame([id, precursor, successor, lag, *counted, *seconds, *extras, kind, sentence])


def _with_doubts_said(frame: pl.DataFrame) -> pl.DataFrame:
    if (doubtful := frame.get_column("doubtful", default=None)) is None or doubtful.null_count() == len(frame):
        return frame
    return frame.with_columns(pl.col("sentence") + pl.format(" ({} is doubtful)", "doubtful").fill_null(""))


def _wording(rules: Rules, grid: Grid) -> pl.DataFrame:
    """The columns that say what each rule is. What depends on one episode or lag is worked out once, and gathered."""
    precursors, of_precursor = _used(rules.episodes, rules.precursor)
    successors, of_successor = _used(rules.episodes, rules.successor)
    lags = range(int(rules.lag.max(initial=0)) + 1)
    lag = pl.Series(rules.lag, dtype=pl.Int64)
    sides = _episode_column(precursors + successors)
    columns: dict[str, pl.Series | pl.Expr] = {
        "id": pl.concat_str(
            _texts([f"{episode_id(episode)}-" for episode in precursors], of_precursor),
            _texts([f"{episode_id(episode)}-" for episode in successors], of_successor),
            _texts([str(ticks) for ticks in lags], lag),
        ),
        "precursor": sides.gather(of_precursor),
        "successor": sides[len(precursors) :].gather(of_successor),
        "lag": lag,
    }
    if _timed(grid):
        columns["lag_seconds"] = pl.Series(_seconds(lag.to_numpy(), grid))
    columns["kind"] = pl.repeat("state", len(rules), dtype=pl.String)
    wording = sentences.Wording(rules.classes)
    columns["sentence"] = pl.concat_str(
        _texts([f"{wording.opening(episode)}, " for episode in precursors], of_precursor),
        _texts([wording.before_a_lag(episode[0]) for episode in successors], of_successor),
        _texts([f" {grid.describe(ticks)} " for ticks in lags], lag),
        _texts([sentences.lag_origin(episode) for episode in precursors], of_precursor),
        _texts([wording.sequel(episode) for episode in successors], of_successor),
    )
    return pl.select(column.alias(name) for name, column in columns.items())


def _sides(rules: Sequence[ArrivalRule]) -> list[pl.Series]:
    """The columns that no count changes."""
    successors = [((change_to(rule.successor),),) for rule in rules]
    sides = _episode_column([*(rule.precursor.itemsets for rule in rules), *successors], _CONDITION)
    return [
        pl.Series("id", [rule.id for rule in rules], pl.String),
        sides[: len(rules)].alias("precursor"),
        sides[len(rules) :].alias("successor"),
        pl.Series("any_order", [rule.precursor.any_order for rule in rules], pl.Boolean),
        pl.Series("kind", ["arrival"] * len(rules), pl.String),
    ]


def _like_arrivals(states: pl.DataFrame) -> pl.DataFrame:
    """State rules, with the fields that they need to share a frame with arrival rules."""
    condition = pl.element().struct.with_fields(becomes=pl.lit(False))
    lags = [name for name in ("lag", "lag_seconds") if name in states.columns]
    return states.with_columns(
        pl.col("precursor", "successor").list.eval(pl.element().list.eval(condition)),
        *(pl.col(name).alias(name.replace("lag", end)) for name in lags for end in _LAGS[1:]),
        any_order=pl.lit(False),
    )


def _timed(grid: Grid) -> bool:
    return grid.step.unit == "ms"


def _seconds(ticks: NDArray[np.int64], grid: Grid) -> NDArray[Any]:
    seconds, rest = divmod(grid.step.size, 1000)
    return ticks * grid.step.size / 1000 if rest else ticks * seconds


def nest(items: pl.DataFrame, itemset: NDArray[Any], episode: NDArray[Any]) -> pl.Series:
    """Rows of (sensor, state) as lists of lists, given the rising number of each row's itemset and episode."""
    rows = pl.DataFrame({"items": items.to_struct(), "itemset": itemset, "episode": episode})
    itemsets = rows.set_sorted("itemset").group_by("itemset", maintain_order=True).agg("items", pl.first("episode"))
    return itemsets.set_sorted("episode").group_by("episode", maintain_order=True).agg("items")["items"]


def item_frame(items: Sequence[Item | Condition], schema: pl.Schema = _ITEM) -> pl.DataFrame:
    return pl.DataFrame([[item[field] for item in items] for field in range(len(schema))], schema, orient="col")


def _episode_column(episodes: Sequence[Sequence[Sequence[Item | Condition]]], schema: pl.Schema = _ITEM) -> pl.Series:
    itemsets = [itemset for episode in episodes for itemset in episode]
    itemset = np.repeat(np.arange(len(itemsets)), np.array([len(itemset) for itemset in itemsets], np.intp))
    episode = np.repeat(np.arange(len(episodes)), np.array([len(episode) for episode in episodes], np.intp))
    return nest(item_frame([item for itemset in itemsets for item in itemset], schema), itemset, episode[itemset])


def _used(episodes: Sequence[Episode], index: NDArray[Any]) -> tuple[list[Episode], pl.Series]:
    """The episodes that `index` names, and `index` into that shorter list."""
    used = np.zeros(len(episodes), np.bool_)
    used[index] = True
    place = np.cumsum(used, dtype=np.uint32)[index] - np.uint32(1)
    return [episodes[i] for i in np.flatnonzero(used).tolist()], pl.Series(place)


def _texts(texts: list[str], index: pl.Series) -> pl.Expr:
    return pl.lit(pl.Series(texts, dtype=pl.String).gather(index))


def _column(name: str, values: NDArray[Any]) -> pl.Series:
    if values.dtype == object:
        return pl.Series(name, values.tolist(), pl.String)
    if values.dtype.kind == "U" and len(values) and values.strides == (0,):
        return pl.repeat(str(values[0]), len(values), eager=True).alias(name)
    return pl.Series(name, values, nan_to_null=values.dtype.kind == "f" and bool(np.isnan(values).any()))
