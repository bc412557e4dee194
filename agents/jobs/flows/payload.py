"""A batch of flows on `readings`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from lagrules.mining.flows.fields import EXPORTER, Flows
from lagrules.mining.flows.sets import Ints


class Payload(NamedTuple):
    """A row for each record. Format 1 had only the first four."""

    start_ms: Ints
    end_ms: Ints
    texts: bytes | Mapping[str, Sequence[str | None]]
    """The fields that give items, and the exporter, as an Arrow stream. Format 1 had a list for each field."""
    dated: bool
    others: Sequence[int] = ()
    """The rows that their exporter marks as something other than a flow. They are passed over, and are no fault."""
    sizes: Ints | None = None
    later_ms: Ints | None = None
    """As in `Flows`."""

    def flows(self, rows: NDArray[np.intp]) -> tuple[Flows, pl.Series | None]:
        """The flows in these rows, which are in rising order, and their exporters if any is named."""
        if isinstance(self.texts, bytes):
            texts = pl.read_ipc_stream(self.texts)
        else:
            texts = pl.DataFrame(self.texts, dict.fromkeys(self.texts, pl.String))
        texts = texts if texts.width else pl.DataFrame(height=len(self.start_ms))
        flows = Flows(self.start_ms, self.end_ms, texts, self.dated, self.sizes, self.later_ms)
        flows = flows if len(rows) == len(flows) else flows[rows]
        return flows, flows.values.drop_in_place(EXPORTER) if EXPORTER in texts.columns else None


def packed_texts(texts: pl.DataFrame) -> bytes:
    """Compressed, since even a null takes 16 bytes, and a batch must fit one message."""
    return texts.write_ipc_stream(None, compression="lz4").getvalue()
