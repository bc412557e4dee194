"""The options as keywords, for type checkers. `python -m tests.files.test_keywords` writes this file."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from os import PathLike
from typing import Any, Literal, TypedDict


class _Reading(TypedDict, total=False):
    header: bool | None
    sheet: str | None
    encoding: str | None
    time_column: Sequence[str]
    sensor_column: Sequence[str]
    sensor_name: str | None
    measure: Sequence[str]
    quality_column: str | None
    lane_column: str | None
    stations: Mapping[str, Sequence[str]]
    decimal: Literal[".", ","] | None
    first_time: str | None
    as_states: bool
    day_rows: bool | None
    keep_outliers: bool
    cuts: Mapping[str, Sequence[float]] | Sequence[float] | float
    labels: Mapping[str, Sequence[str]] | Sequence[str]
    timezone: str
    time_format: str | None
    states: Mapping[str, Mapping[str, Any]]
    names: Mapping[str, Sequence[str]]
    missing: Sequence[float | str]
    sensors: Sequence[str]
    step: str | None
    window: str | None
    min_quality: float | None


class _Lengths(TypedDict, total=False):
    time_bound: int | str
    max_lag: int | str
    settle: int | str


class MinerKeywords(_Reading, _Lengths, total=False):
    method: Literal["exact", "lossydl", "tlt"]
    all: bool
    min_support: float
    min_confidence: float | None
    max_precursor_items: int | None
    max_successor_items: int | None
    epsilon: float | None
    kind: Literal["auto", "arrivals", "states"]
    targets: Sequence[str]
    successor_sensors: Sequence[str]
    precursor_states: Sequence[str]
    precursor_sensors: Sequence[str]
    neighbours: int | None
    adjacency: Mapping[str, Sequence[str]] | str | PathLike[str]
    positions: Mapping[str, float] | str | PathLike[str]
    rules_per_target: int
    top: int | None


class FileKeywords(_Reading, total=False):
    from_: str | datetime | date | None
    to: str | datetime | date | None
    trends: bool
    config: str | PathLike[str] | None
    group: str | None


class CountKeywords(FileKeywords, _Lengths, total=False):
    pass


class MineKeywords(FileKeywords, MinerKeywords, total=False):
    pass


class ItemKeywords(TypedDict, total=False):
    items: Sequence[str]
    fields: Mapping[str, str]
    ipv4_prefix: int | None
    ipv6_prefix: int | None
    header: bool | None
    sheet: str | None


class FlowKeywords(ItemKeywords, total=False):
    timezone: str
    time_format: str | None
    window: str | None
    assign: Literal["end", "overlap"]
    max_span: str | None
    min_support: float
    min_confidence: float
    min_flows: int | None
    all: bool
    gone: bool
    encoding: str | None
    from_: Any
    to: Any
    itemsets: bool
    config: str | PathLike[str] | None
    group: str | None
