"""A Quix Streams app that only decodes. Usage: BROKERS TOPIC...; prints its records a second, from its first on."""

import os
import sys
import time
from uuid import uuid4

from quixstreams import Application

SECONDS = 10
MOST_RECORDS = 1_500_000


def main(brokers: str, *topics: str) -> None:
    app = Application(brokers, consumer_group=uuid4().hex, auto_offset_reset="earliest", loglevel="ERROR")
    count, began = 0, 0.0

    def tally(value: object) -> None:
        nonlocal count, began
        count, began = count + 1, began or time.perf_counter()
        if count % 1000 == 0 and ((seconds := time.perf_counter() - began) > SECONDS or count >= MOST_RECORDS):
            print(count / seconds, flush=True)
            os._exit(0)

    for topic in topics:
        app.dataframe(app.topic(topic, value_deserializer="json")).update(tally)
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
