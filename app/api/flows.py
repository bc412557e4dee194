"""`lagrules.mine_flows` and `lagrules.frequent_itemsets`."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

import polars as pl

from lagrules.api.keywords import FlowKeywords, ItemKeywords
from lagrules.api.signatures import with_keywords
from lagrules.files.flows.query import Data, FlowSearch, query_of
from lagrules.mining.flows.itemsets import Body
from lagrules.mining.flows.numbering import from_lists
from lagrules.models.errors import ConfigError, InputError
from lagrules.models.flows import FlowQuery
from lagrules.notes import log


@with_keywords(FlowQuery)
def mine_flows(data: Data, **options: Unpack[FlowKeywords]) -> pl.DataFrame:
    """The association rules of each interval, from paths or frames. `options` are those of `lagrules flows`.

    Rows that are left out raise a warning, and the command's other notes go to the `lagrules` logger.

    >>> flows = pl.DataFrame({"start": [70, 70, 70], "end": [80, 120, 90], "items": ["A B C", "B D", "A B C"]})
    >>> mine_flows(flows, to=100, min_support=0.5, min_flows=1)[0, :5].row(0)
    ([70, 100], ['A'], ['B', 'C'], 2, 2)
    """
    config, group = options.pop("config", None), options.pop("group", None)
    search = FlowSearch(data, query_of(options, config, group))
    frame = pl.concat(search.frames(), how="vertical_relaxed")
    _warn(search)
    log(*search.notes[len(search.faults) :])
    return frame


@with_keywords(FlowQuery)
def frequent_itemsets(
    transactions: "Data | Iterable[Iterable[Any]]",
    min_support: float = 0.2,
    maximal: bool = True,
    **options: Unpack[ItemKeywords],
) -> pl.DataFrame:
    """The itemsets that `min_support` of the transactions hold; with `maximal`, only those within no other.

    `transactions` are lists of strings or whole numbers, or else paths or frames as for `mine_flows`, with its options
    for choosing items. Times are ignored.

    >>> frequent_itemsets([list(row) for row in ("ABCD", "BCE", "ABCE", "BDE", "ABCD")], min_support=0.4).rows()
    [(['A', 'B', 'C', 'D'], 2, 0.4), (['B', 'C', 'E'], 2, 0.4)]
    """
    if unknown := options.keys() - ItemKeywords.__annotations__.keys():
        raise ConfigError(f"{min(unknown)} is not an option of frequent_itemsets; see mine_flows(itemsets=True)")
    query = FlowQuery.parse({"min_support": min_support, **options})
    first = transactions[0] if isinstance(transactions, list | tuple) and transactions else transactions
    if isinstance(first, str | os.PathLike | pl.DataFrame | pl.LazyFrame) or hasattr(first, "columns"):
        search = FlowSearch(transactions, query, with_times=False)
        baskets = next((interval.baskets for interval in search.intervals()), None) or from_lists([])
        _warn(search)
    elif options:
        raise ConfigError(f"{min(options)} applies to paths and frames, not to lists of items")
    elif isinstance(transactions, Iterable) and not isinstance(transactions, Mapping):
        baskets = from_lists(transactions)  # type: ignore[arg-type]
    else:
        raise InputError(f"transactions must be lists of items, paths or a frame, not {type(transactions).__name__}")
    return Body.of(baskets, query.min_support).itemsets(maximal)


def _warn(search: FlowSearch) -> None:
    for fault in search.faults:
        warnings.warn(fault, stacklevel=3)
