"""Rules and episodes as Polars frames. A row of `rule_frame`, written as JSON, is the published record."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining import sentences
from lagrules.models.grid import Grid
from lagrules.models.rules import Episode, Item, Rules, episode_id

_ITEM = {"sensor": pl.String, "state": pl.String}


def rule_frame(rules: Rules, grid: Grid) -> pl.DataFrame:
    """One row a rule. Whatever depends on one episode or lag alone is worked out once, and then gathered."""
    precursors, of_precursor = _used(rules.episodes, rules.precursor)
    successors, of_successor = _used(rules.episodes, rules.successor)
    lags = range(int(rules.lag.max(initial=0)) + 1)
    lag = pl.Series(rules.lag, dtype=pl.Int64)
    support = pl.Series(rules.support, dtype=pl.Int64)
    precursor_support = pl.Series(rules.precursor_support, dtype=pl.Int64)
    columns: dict[str, pl.Series | pl.Expr] = {
        "id": pl.concat_str(
            _texts([f"{episode_id(episode)}-" for episode in precursors], of_precursor),
            _texts([f"{episode_id(episode)}-" for episode in successors], of_successor),
            _texts([str(ticks) for ticks in lags], lag),
        ),
        "precursor": _episode_column(precursors).gather(of_precursor),
        "successor": _episode_column(successors).gather(of_successor),
        "lag": lag,
        "support": support,
        "precursor_support": precursor_support,
        "confidence": pl.Series(rules.support / np.maximum(rules.precursor_support, 1)),
    }
    if grid.step.unit == "ms":
        seconds, rest = divmod(grid.step.size, 1000)
        columns["lag_seconds"] = pl.Series(lag.to_numpy() * grid.step.size / 1000) if rest else lag * seconds
    columns |= {name: _extra(values) for name, values in rules.extras.items()}
    columns["sentence"] = pl.concat_str(
        _texts([f"{sentences.opening(episode)}, " for episode in precursors], of_precursor),
        _texts([sentences.clause(episode[0]) for episode in successors], of_successor),
        _texts([f" {grid.describe(ticks)} " for ticks in lags], lag),
        _texts([sentences.lag_origin(episode) for episode in precursors], of_precursor),
        _texts([sentences.sequel(episode) for episode in successors], of_successor),
    )
    return pl.select(column.alias(name) for name, column in columns.items())


def nest(items: pl.DataFrame, itemset: NDArray[Any], episode: NDArray[Any]) -> pl.Series:
    """Rows of (sensor, state) as lists of lists, given the rising number of each row's itemset and episode."""
    rows = pl.DataFrame({"items": items.to_struct(), "itemset": itemset, "episode": episode})
    itemsets = rows.set_sorted("itemset").group_by("itemset", maintain_order=True).agg("items", pl.first("episode"))
    return itemsets.set_sorted("episode").group_by("episode", maintain_order=True).agg("items")["items"]


def item_frame(items: Sequence[Item]) -> pl.DataFrame:
    return pl.DataFrame([[item.sensor for item in items], [item.state for item in items]], _ITEM, orient="col")


def _episode_column(episodes: list[Episode]) -> pl.Series:
    itemsets = [itemset for episode in episodes for itemset in episode]
    itemset = np.repeat(np.arange(len(itemsets)), np.array([len(itemset) for itemset in itemsets], np.intp))
    episode = np.repeat(np.arange(len(episodes)), np.array([len(episode) for episode in episodes], np.intp))
    return nest(item_frame([item for itemset in itemsets for item in itemset]), itemset, episode[itemset])


def _used(episodes: Sequence[Episode], index: NDArray[Any]) -> tuple[list[Episode], pl.Series]:
    """The episodes that `index` names, and `index` into that shorter list."""
    used = np.zeros(len(episodes), np.bool_)
    used[index] = True
    place = np.cumsum(used, dtype=np.uint32)[index] - np.uint32(1)
    return [episodes[i] for i in np.flatnonzero(used).tolist()], pl.Series(place)


def _texts(texts: list[str], index: pl.Series) -> pl.Expr:
    return pl.lit(pl.Series(texts, dtype=pl.String).gather(index))


def _extra(values: NDArray[Any]) -> pl.Series:
    if values.dtype.kind == "U" and len(values) and values.strides == (0,):
        return pl.repeat(str(values[0]), len(values), eager=True)
    return pl.Series(values, nan_to_null=True)
