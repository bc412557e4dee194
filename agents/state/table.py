"""The table: every job's state, backed by `<prefix>.changelog`.

Faust restores it. But Faust's own writes go past a transaction and are never fenced, so they are refused, and `commit`
takes their place: chunks first, and then, as one transaction, the output and the progress that names those chunks.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NoReturn

import faust

from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.kafka.records import Record
from lagrules.agents.state.publisher import Publisher

CHANGELOG, PROGRESS = "changelog", "progress"
# Faust's own 1,000 for each partition would hold hundreds of megabytes of chunks that have been replaced.
_CHUNKS_RESTORED_AT_ONCE = 20


class StateTable(faust.Table[str, bytes]):
    def __init__(self, app: faust.App, changelog: faust.TopicT, outputs: Sequence[str]) -> None:
        """`outputs` are the topics that are written in one transaction with the table's progress."""
        super().__init__(
            app,
            name="state",
            changelog_topic=changelog,
            key_type=str,
            value_type=bytes,
            beacon=app.tables.beacon,
            recovery_buffer_size=_CHUNKS_RESTORED_AT_ONCE,
        )
        self._outputs = outputs
        app.tables.add(self)

    def fence(self, cluster: Cluster, partition: int) -> Publisher:
        """Take `partition` from its last owner. Once Faust has then restored it, it holds all that was committed."""
        return Publisher(cluster, partition, (PROGRESS, *self._outputs))

    def chunks_by_job(self) -> defaultdict[str, dict[str, bytes]]:
        """As restored."""
        chunks: defaultdict[str, dict[str, bytes]] = defaultdict(dict)
        for key, chunk in list(self.data.items()):
            chunks[key.partition("/")[0]][key] = chunk
        return chunks

    def commit(self, publisher: Publisher, records: Sequence[Record]) -> None:
        chunks = [record for record in records if record.topic == CHANGELOG]
        publisher.write(chunks)
        publisher.publish(record for record in records if record.topic != CHANGELOG)
        # Faust would hold a restored chunk until the next rebalance showed it that the chunk has been deleted.
        for key in (record.key for record in chunks if record.value is None):
            self.data.pop(key, None)

    def send_changelog(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("a write that is not fenced could harm another worker's state; use `commit`")
