"""A Faust agent that does nothing. Usage: BROKERS RECORDS TOPIC..."""

import asyncio
import sys
from collections.abc import AsyncIterable
from uuid import uuid4

import faust
from tally import Tally


async def main(brokers: str, records: str, *topics: str) -> None:
    app = faust.App(
        uuid4().hex,
        broker=f"kafka://{brokers}",
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )

    @app.agent(app.topic(*topics, value_serializer="raw"))
    async def idle(stream: AsyncIterable[bytes]) -> None:
        tally = Tally(int(records))
        async for record in stream:
            tally.add(record)

    await app.start()
    await asyncio.sleep(600)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
