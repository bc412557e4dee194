"""aiokafka's buffered responses, straight into `Records`."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import FetchResult, PartitionRecords
from aiokafka.errors import KafkaError
from numpy.typing import NDArray

from lagrules.agents.kafka.records import Records

_LEAST_BULK = 8
_RECORDS_AT_ONCE = 2048


class Batches:
    """Stands between a response and aiokafka's reader of it, and notes the offsets that transactions take up.

    The reader costs more for each record than decoding it does. So it only judges a batch and gives its first record,
    and `rest` gives the others.
    """

    def __init__(self, result: FetchResult, transactions: list[range]) -> None:
        reader = result._partition_records
        self._batches, self._transactions = reader._records, transactions
        self.has_next = self._batches.has_next
        self.rest: Iterable[Any] = ()
        reader._records, reader._contains_abort_marker = self, _is_abort_marker

    @classmethod
    def watches(cls, result: FetchResult) -> bool:
        return not result.has_more() or isinstance(result._partition_records._records, cls)

    def next_batch(self) -> Any:
        batch = self._batches.next_batch()
        if batch.is_transactional:
            self._transactions.append(range(batch.base_offset, batch.next_offset))
        if batch.producer_id is None or batch.next_offset - batch.base_offset < _LEAST_BULK:
            self.rest = ()
            return batch
        self.rest = _Bulk(batch)
        return self.rest


class _Bulk:
    """A batch whose records several loops may share. A bare one starts anew each time that it has ended."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[Any]:
        return self._unread

    @cached_property
    def _unread(self) -> Iterator[Any]:
        return chain(self._batch)


def _as_it_is(partition: TopicPartition, record: Any) -> Any:
    return record


def _is_abort_marker(batch: Any) -> bool:
    """Compaction can leave a control batch with no record in it (KAFKA-7467), on which aiokafka would fail for ever."""
    try:
        return bool(PartitionRecords._contains_abort_marker(None, batch))
    except KafkaError:
        return False


def unpack(partition: TopicPartition, result: FetchResult, most: int) -> Records:
    """The next records of `result`, which moves the partition's position as reading them one by one would."""
    if not (result.has_more() and result.check_assignment(partition)):
        return Records.of(())
    reader = result._partition_records
    reader._consumer_record = _as_it_is
    unread = chain.from_iterable(part for first in reader for part in ((first,), reader._records.rest))
    offsets, records = list[NDArray[np.int64]](), Records.of(())
    while some := list(islice(unread, min(most - len(records), _RECORDS_AT_ONCE))):
        records.keys += [record.key for record in some]
        records.values += [record.value for record in some]
        offsets.append(_offsets(some))
        records.last_ms = some[-1].timestamp
    records.offsets = np.concatenate([records.offsets, *offsets])
    if has_more := len(records) == most:
        reader.next_fetch_offset = int(records.offsets[-1]) + 1
    result._update_position()
    result._partition_records = reader if has_more else None
    return records


def _offsets(records: Sequence[Any]) -> NDArray[np.int64]:
    offsets = range(records[0].offset, records[-1].offset + 1)
    if len(offsets) == len(records):
        return np.arange(offsets.start, offsets.stop)
    return np.array([record.offset for record in records])
