"""A Faust agent that does nothing. Usage: BROKERS TOPIC...; prints its records a second, from its first record on."""

import asyncio
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterable
from uuid import uuid4

import faust

SECONDS = 10


async def main(brokers: str, *topics: str) -> None:
    app = faust.App(
        uuid4().hex,
        broker=f"kafka://{brokers}",
        datadir=tempfile.gettempdir(),
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )

    @app.agent(app.topic(*topics, value_serializer="raw"))
    async def idle(records: AsyncIterable[bytes]) -> None:
        count, began = 0, 0.0
        async for _ in records:
            count, began = count + 1, began or time.perf_counter()
            if count % 1000 == 0 and (seconds := time.perf_counter() - began) > SECONDS:
                print(count / seconds, flush=True)
                os._exit(0)

    await app.start()
    await asyncio.sleep(600)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
