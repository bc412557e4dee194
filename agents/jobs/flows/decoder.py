"""What the records of a topic of flows say."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.agents.jobs.flows.payload import Payload, packed_texts
from lagrules.agents.jobs.flows.tables import Table, TableReader
from lagrules.agents.jobs.job import PLAUSIBLE_MS, TopicRuns
from lagrules.agents.jobs.parsing import Parser
from lagrules.agents.kafka.records import Records
from lagrules.mining.align.times import clocks_go_back
from lagrules.mining.flows.fields import EXPORTER, PORTS, WITHOUT_PORTS, byte_counts, item_values
from lagrules.mining.flows.filtering import FlowFilter
from lagrules.mining.flows.sets import Ints
from lagrules.mining.flows.times import EARLIEST_FLOW_MS, FlowTimes, flow_times, many_last_over, read_times
from lagrules.models.flows import FLOW_FIELDS, ITEMS, FlowSection
from lagrules.models.packing import pack
from lagrules.models.rejections import Reason, Rejection
from lagrules.models.spans import DAY_MS


class FlowDecoder:
    def __init__(self, section: FlowSection, parser: Parser) -> None:
        self._section, self.parser = section, parser
        self._reader, self._filter = TableReader(section, parser), FlowFilter()
        self.topics: Sequence[str] = section.topics
        meaning = sorted(section.items), section.ipv4_prefix, section.ipv6_prefix
        self.layout = blake2b(pack(("flows", meaning)), digest_size=8).hexdigest()
        self.sensors: Sequence[str] = ()
        self.weight = 10
        self.start: str = section.start
        self.idle_timeout_ms = section.idle_timeout_ms

    def select(self, topic: str, records: Records) -> Records:
        return records.take_all()

    def decode(self, records: Records, topics: TopicRuns, now_ms: int) -> tuple[Any, list[Rejection]]:
        rejections: list[Rejection] = []
        times_ms, later_ms = np.zeros((2, 2, len(records)), np.int64)
        sizes, is_flow, dated = np.zeros(len(records), np.int64), np.zeros(len(records), np.bool_), False
        texts: list[tuple[NDArray[np.intp], pl.DataFrame]] = []
        for table in self._flows(self._reader.read(records.values, rejections)):
            layout, rows, frame = table
            times = self._times(table, now_ms)
            times_ms[:, rows] = later_ms[:, rows] = ms = times.in_rows()
            if clocks_go_back(ms, self._section.timezone):
                later_ms[:, rows] = self._times(table, now_ms, later=True).in_rows()
            values = item_values(frame, layout, self._section, pl.String())
            rejections += [*self._bad_times(table, times, now_ms), *self._without_items(table, values)]
            if "exporter" in layout.fields:
                values = values.with_columns(layout.cells(frame, "exporter").cast(pl.String).alias(EXPORTER))
            texts.append((rows, values))
            if (counts := byte_counts(frame, layout)[0]) is not None:
                sizes[rows] = counts
            is_flow[rows], dated = True, dated or times.dated
        payload = Payload(
            start_ms=times_ms[0],
            end_ms=times_ms[1],
            texts=packed_texts(_in_order(texts, len(records))),
            dated=dated,
            others=np.flatnonzero(~is_flow).tolist(),
            sizes=sizes if sizes.any() else None,
            later_ms=later_ms.T if (later_ms != times_ms).any() else None,
        )
        first_of_each_row = {rejection.row: rejection for rejection in reversed(rejections)}
        return payload, sorted(first_of_each_row.values())

    def implausible(self, payload: Any) -> NDArray[np.bool_]:
        """Plain numbers may well be times of flows."""
        _, end_ms, _, dated, *_ = payload
        return np.asarray((end_ms > 0) & (end_ms < PLAUSIBLE_MS) & dated)

    def borrowed(self, payload: Any) -> NDArray[np.bool_]:
        return np.zeros(len(payload[0]), np.bool_)

    def describe(self, payload: Any, row: int) -> str:
        if row in Payload(*payload).others:
            return "a record that is not a flow"
        flow, _ = Payload(*payload).flows(np.array([row]))
        bounds = int(flow.start_ms[0]), int(flow.end_ms[0])
        times = [f"{np.datetime64(ms, 'ms')}Z" if flow.dated else f"{ms / 1000:g}" for ms in bounds]
        items = [f"{cells.name}={cells[0]}" for cells in flow.values if cells.count()]
        return f"{' to '.join(times)}: {', '.join(items)}"

    def _flows(self, tables: Sequence[Table]) -> Iterator[Table]:
        """The tables without the records that are no flows."""
        flows = self._filter.flows_in([(layout, frame) for layout, _, frame in tables])
        for (layout, rows, frame), holds_flow in zip(tables, flows, strict=True):
            if holds_flow.all():
                yield Table(layout, rows, frame)
            elif holds_flow.any():
                yield Table(layout, rows[holds_flow], frame.filter(holds_flow))

    def _times(self, table: Table, now_ms: int, later: bool = False) -> FlowTimes:
        def read(columns: Sequence[pl.Series]) -> tuple[list[pl.Series], bool]:
            each = [read_times(cells, self._section, table.layout.export.day_first, later) for cells in columns]
            return [ms for ms, _ in each], any(dated for _, dated in each)

        return flow_times(table.frame, table.layout, read, now_ms)

    def _bad_times(self, table: Table, times: FlowTimes, now_ms: int) -> Iterator[Rejection]:
        layout, start, end = table.layout, times.start.to_numpy(), times.end.to_numpy()
        future, unit = "its end is more than max_future ahead", "name it in fields as duration_ms or duration_us"
        no_unit = layout.endings[:1] == ["duration"] and layout.of_network and times.dated
        if no_unit:
            future += f"; if its duration is not in seconds, {unit}"
        too_long = (end - start > DAY_MS) & (no_unit and many_last_over(times.start, times.end, DAY_MS))
        no_start = np.isnan(start) | (start < EARLIEST_FLOW_MS) & (end - start > EARLIEST_FLOW_MS) & layout.of_network
        for faulty, reason, detail in (
            (no_start, Reason.INVALID, f"{layout.fields['start'][0]} is missing or is not a time"),
            (np.isnan(end), Reason.INVALID, "it has neither an end nor a duration that can be read"),
            (too_long, Reason.INVALID, f"like many, it lasts days if its duration is in seconds; {unit} or duration_s"),
            (end > now_ms + self._section.max_future_ms, Reason.FUTURE, future),
        ):
            yield from (Rejection(row, reason, detail) for row in table.rows[faulty].tolist())

    def _without_items(self, table: Table, values: pl.DataFrame) -> list[Rejection]:
        """It is no fault that a flow has no ports, if its protocol has none."""
        (layout, rows, frame), section = table, self._section
        if not all(column.has_nulls() for column in values):
            return []
        bare = np.ones(len(rows), np.bool_)
        for column in values:
            bare &= column.is_null().to_numpy()
        if bare.any() and "proto" in layout.fields and any(field in PORTS for _, field in layout.items):
            protocols = item_values(frame, replace(layout, items=(("proto", "proto"),)), section, pl.String())
            bare &= ~protocols["proto"].is_in(WITHOUT_PORTS).fill_null(False).to_numpy()
        detail = f"it has none of the fields {', '.join(section.items or (ITEMS, *FLOW_FIELDS))}"
        return [Rejection(row, Reason.INVALID, detail) for row in rows[bare].tolist()]


def _in_order(parts: Sequence[tuple[Ints, pl.DataFrame]], size: int) -> pl.DataFrame:
    """The frames as one of `size` rows, with each in the rows given beside it, and nulls in the rest."""
    if not (parts := [(rows, frame) for rows, frame in parts if frame.width]):
        return pl.DataFrame()
    frame = pl.concat([frame for _, frame in parts], how="diagonal")
    if len(parts) == 1 and len(frame) == size:
        return frame
    places = np.full(size, len(frame))
    places[np.concatenate([rows for rows, _ in parts])] = np.arange(len(frame))
    return frame.vstack(frame.clear(1))[places]
