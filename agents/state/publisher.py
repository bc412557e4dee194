"""Fenced output: one transactional producer for each partition of `readings`."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from lagrules.agents.kafka.clients import TIMEOUT_SECONDS, Sender, doing
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.kafka.records import Record

log = logging.getLogger(__name__)

_TRANSACTION_SECONDS = 120
_MARKER_SECONDS = 5.0


class Publisher:
    """Making one fences the partition's last owner, whose open transaction is aborted and who can commit no more.

    After any error it is of no further use, since a commit that failed may still have happened.
    """

    def __init__(self, cluster: Cluster, partition: int, transactional_topics: Sequence[str]) -> None:
        self._cluster, self._partition, self._topics = cluster, partition, transactional_topics
        id = cluster.kafka.topic(str(partition))
        self._plain = cluster.sender()
        self._fenced = cluster.sender({"transactional.id": id, "transaction.timeout.ms": _TRANSACTION_SECONDS * 1000})
        with doing(f"take over partition {partition}"):
            self._fenced.producer.init_transactions(TIMEOUT_SECONDS)

    def write(self, records: Iterable[Record]) -> None:
        """Write outside a transaction: Faust's recovery hangs on a changelog that ends in a transaction's marker."""
        self._send(self._plain, records)
        self._plain.flush()

    def publish(self, records: Iterable[Record]) -> None:
        """Write all of `records` or none."""
        with doing(f"commit partition {self._partition}"), self._transaction():
            self._send(self._fenced, records)
            self._fenced.producer.commit_transaction(_TRANSACTION_SECONDS)

    def settle(self) -> None:
        """Wait for the markers that end the last owner's transaction, and end it ourselves if it hangs.

        A transaction hangs when the coordinator has lost track of it. Fencing does not abort it, it blocks every
        reader, and our next commit would commit it too. But it has our producer id, so an abort of ours ends it.
        """
        names = {(self._cluster.kafka.topic(name), self._partition): name for name in self._topics}
        if hanging := self._cluster.unsettled(names, _MARKER_SECONDS):
            topics = ", ".join(topic for topic, _ in hanging)
            log.warning("aborting a transaction that hangs on partition %d of %s", self._partition, topics)
            with doing(f"abort a hanging transaction on partition {self._partition}"), self._transaction():
                self._send(self._fenced, (Record(names[where], "(aborted)", None) for where in hanging))
                self._fenced.flush()
                self._fenced.producer.abort_transaction(TIMEOUT_SECONDS)
            self._cluster.settle(names)

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        """Begin a transaction. If it fails, leave no record in flight.

        librdkafka 2.16 frees memory twice when a broker answers "fenced" to a producer that is being destroyed.
        """
        self._fenced.producer.begin_transaction()
        try:
            yield
        except Exception:
            self._fenced.abandon()
            raise

    def _send(self, sender: Sender, records: Iterable[Record]) -> None:
        """Each record goes to our own partition, so no other owner's transaction delays it."""
        for topic, key, value, headers in records:
            sender.send(self._cluster.kafka.topic(topic), key, value, partition=self._partition, headers=list(headers))
