"""Rules as findings: one for each thing that happened, the most surprising first, and what always holds only once.

Only the rules' records are used, so a file and a topic give the same findings.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from lagrules.mining.flows.layouts import field_called

SURPRISING = 3
_RUNNERS_UP, _RUNNERS_UP_ALONE = 3, 10
"""So many findings that neither surprise nor always hold come last, and so many if there are no others."""
_ALWAYS_SHARE, _ALWAYS_INTERVALS, _MOST_ALWAYS = 0.8, 3, 20
_CANDIDATES = 500
"""So many itemsets may be compared, each with each."""
_OPPOSITES = {"src_ip": "dst_ip", "dst_ip": "src_ip", "src_port": "dst_port", "dst_port": "src_port"}


class _Itemset(NamedTuple):
    """An itemset as one of its rules has it."""

    row: int
    items: frozenset[str]
    mirrored: frozenset[str]
    interval: int
    flows: int
    surprise: int

    def within(self, other: "_Itemset") -> bool:
        return self.items <= other.items or self.mirrored <= other.items

    def resembles(self, other: "_Itemset") -> bool:
        """Whether one has the other's items, and the narrower has at least half as many flows."""
        alike = max(self.flows, other.flows) <= 2 * min(self.flows, other.flows)
        return alike and (self.within(other) or other.within(self))

    def repeats(self, other: "_Itemset") -> bool:
        """Whether it tells of the same flows as `other`, of a part of them, or of their replies."""
        return self.interval == other.interval and (other.within(self) or self.resembles(other) or self.answers(other))

    def answers(self, other: "_Itemset") -> bool:
        """Whether as many flows, within a tenth, go the other way with an address and a port of `other`.

        Another address may differ, as it does where addresses are translated.
        """
        if self.interval != other.interval or 10 * abs(self.flows - other.flows) > other.flows:
            return False
        fields = {item.partition("=")[0] for item in self.mirrored & other.items}
        return bool(fields & {"src_ip", "dst_ip"} and fields & {"src_port", "dst_port"})

    def says_more_of(self, other: "_Itemset") -> bool:
        """Whether it has the items of `other`, and three quarters of its flows."""
        return other.within(self) and 4 * self.flows >= 3 * other.flows

    def explains(self, other: "_Itemset") -> bool:
        return self.surprise >= SURPRISING and self.says_more_of(other)


class _Sightings:
    """In which intervals rules have named an itemset, in either direction, alone or with other items."""

    def __init__(self, itemsets: Iterable[_Itemset], intervals: list[list[int]]) -> None:
        self._intervals = intervals
        self._holders = defaultdict[str, set[int]](set)
        for index, itemset in enumerate(itemsets):
            for item in itemset.items:
                self._holders[item].add(index)

    def count(self, itemset: _Itemset) -> int:
        seen = set[int]()
        for items in itemset.items, itemset.mirrored:
            for index in set.intersection(*sorted((self._holders[item] for item in items), key=len)):
                seen.update(self._intervals[index])
        return len(seen)


def findings(rules: pl.DataFrame, intervals: int | None = None) -> pl.DataFrame:
    """The rules that stand for findings, in order, with more columns.

    `itemset` is a number for its items in either direction, and `both_ways` tells that its interval has both.
    It was `seen` in so many of the `intervals`, which may be `always`. Unless given, they are those that have rules.
    """
    rules = _ranked(rules.filter(pl.col("count").is_not_null()))
    intervals = intervals or rules["place"].n_unique()
    best = rules.filter(pl.col("itemset").is_first_distinct())
    if intervals <= 1:
        # Rules of a network tell of the same flows in many ways. Baskets have no direction, and are all listed.
        if len(best) <= _CANDIDATES and (best["items"] != best["mirrored"]).any():
            best = rules[[each.row for each in _fullest(_itemsets(best))]]
        return best.with_columns(seen=1, intervals=1, always=False)

    places = rules.group_by("itemset", maintain_order=True).agg(pl.col("place").unique())["place"]
    peaks = _itemsets(best)
    sightings = _Sightings(peaks, places.to_list())
    chosen = _without_repeats(peak for peak in peaks if peak.surprise >= SURPRISING)

    often = max(_ALWAYS_INTERVALS, _ALWAYS_SHARE * intervals)
    typical = _itemsets(_typical(rules.filter(~pl.col("itemset").is_in(_keys(rules, chosen)))))
    always: list[_Itemset] = []
    for each in _fullest([each for each in typical if sightings.count(each) >= often]):
        if len(always) < _MOST_ALWAYS and not any(map(each.resembles, always)):
            always.append(each)

    listed = chosen + always
    enough = len(listed) + _RUNNERS_UP if listed else _RUNNERS_UP_ALONE
    # Flows beyond those that its two sides would share by chance: little, for a host that speaks TCP as most do.
    leverage = pl.col("count") * (1 - 1 / pl.col("lift"))
    for peak in _itemsets(best.sort(pl.col("surprise").fill_null(0), leverage, descending=True, maintain_order=True)):
        if len(listed) >= enough:
            break
        said = any(peak.repeats(other) or peak.resembles(other) for other in listed)
        if not said and sightings.count(peak) < often:
            listed.append(peak)
    return _with_replies(rules[[each.row for each in listed]], listed, peaks).with_columns(
        seen=pl.Series(map(sightings.count, listed), dtype=pl.Int64),
        intervals=intervals,
        always=pl.Series([each in always for each in listed], dtype=pl.Boolean),
    )


def news(intervals: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The findings of each interval's rules in turn: those that surprise, and others only the first time."""
    said = set[tuple[str | None, int]]()
    for rules in intervals:
        if not len(rules := rules.filter(pl.col("count").is_not_null())):
            continue
        best, section = findings(rules), rules.row(0, named=True).get("group")
        keys = {row: (section, itemset) for row, itemset in best["row", "itemset"].iter_rows()}
        itemsets = _itemsets(best)
        new = [each for each in _without_repeats(itemsets) if each.surprise >= SURPRISING or keys[each.row] not in said]
        said.update(keys.values())
        if new:
            yield _with_replies(best.filter(pl.col("row").is_in([each.row for each in new])), new, itemsets)


def _with_replies(rules: pl.DataFrame, listed: list[_Itemset], others: list[_Itemset]) -> pl.DataFrame:
    """`rules`, which are those of `listed`, marked `both_ways` also where one of `others` answers them."""
    by_interval = defaultdict[int, list[_Itemset]](list)
    for other in others:
        by_interval[other.interval].append(other)
    answered = [any(other.answers(each) for other in by_interval[each.interval] if other != each) for each in listed]
    return rules.with_columns(pl.col("both_ways") | pl.Series(answered, dtype=pl.Boolean))


def _fullest(itemsets: list[_Itemset]) -> list[_Itemset]:
    """Those of which no other says more."""
    return [
        each
        for each in itemsets
        if not any(len(other.items) > len(each.items) and other.says_more_of(each) for other in itemsets)
    ]


def _without_repeats(itemsets: Iterable[_Itemset]) -> list[_Itemset]:
    """Those that repeat none before them, except that one gives way to another that explains it."""
    by_interval = defaultdict[int, list[_Itemset]](list)
    for itemset in itemsets:
        kept = by_interval[itemset.interval]
        repeated = list(filter(itemset.repeats, kept))
        if all(map(itemset.explains, repeated)):
            kept[:] = [*(each for each in kept if each not in repeated), itemset]
    return sorted(itemset for kept in by_interval.values() for itemset in kept)


def _ranked(rules: pl.DataFrame) -> pl.DataFrame:
    """The most surprising first, then the largest; of an itemset's rules, that with the highest lift."""
    rules = rules.with_columns(items=pl.concat_list("antecedent", "consequent"))
    names = rules["items"].explode().drop_nulls().unique()
    forwards, backwards = ([_standard(name, mirror) for name in names] for mirror in (False, True))
    items, mirrored = (
        pl.col("items").list.eval(pl.element().replace(names, pl.Series(standard, dtype=pl.String)))
        for standard in (forwards, backwards)
    )
    rules = rules.with_columns(items=items, mirrored=mirrored, place=pl.col("interval").list.first().rank("dense"))
    one_way, other_way = (pl.col(name).list.eval(pl.element().hash()).list.sum() for name in ("items", "mirrored"))
    rules = rules.with_columns(
        pl.col("place").fill_null(0), one_way=one_way, itemset=pl.min_horizontal(one_way, other_way)
    )
    rules = rules.with_columns(both_ways=pl.col("one_way").n_unique().over("place", "itemset") > 1)
    order = pl.col("surprise").fill_null(0), "count", "lift"
    return rules.sort(order, descending=True, maintain_order=True).with_row_index("row")


def _standard(item: str, mirror: bool) -> str:
    """
    >>> _standard("Source IP=10.0.0.1", mirror=True), _standard("milk", mirror=True)
    ('dst_ip=10.0.0.1', 'milk')
    """
    name, sign, value = item.partition("=")
    if not sign or (field := field_called(name)) not in _OPPOSITES:
        return item
    return f"{_OPPOSITES[field] if mirror else field}={value}"


def _typical(rules: pl.DataFrame) -> pl.DataFrame:
    """For the itemsets that are listed most often, a rule with the median count. The largest come first."""
    middle = pl.col("count").quantile(0.5, "higher").over("itemset")
    rules = rules.with_columns(listed=pl.col("place").n_unique().over("itemset")).filter(pl.col("count") == middle)
    rules = rules.filter(pl.col("itemset").is_first_distinct()).sort("listed", descending=True, maintain_order=True)
    return rules.head(_CANDIDATES).sort("count", descending=True, maintain_order=True)


def _itemsets(rules: pl.DataFrame) -> list[_Itemset]:
    rows = rules.select("row", "items", "mirrored", "place", "count", pl.col("surprise").fill_null(0)).iter_rows()
    return [_Itemset(row, frozenset(items), frozenset(mirrored), *figures) for row, items, mirrored, *figures in rows]


def _keys(rules: pl.DataFrame, itemsets: list[_Itemset]) -> pl.Series:
    return rules["itemset"].gather(pl.Series([each.row for each in itemsets], dtype=pl.UInt32)).implode()
