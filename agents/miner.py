"""The miner agent: events to checkpoints and published output."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from faust import StreamT

from lagrules.agents.runs import Handover
from lagrules.agents.tenure import Tenure


class Errand(NamedTuple):
    tenure: Tenure
    handovers: Mapping[int, Mapping[str, Handover]] | None
    """What one fetch gave, by partition and job; None when the errand only says that a refresh is done."""


async def miner(errands: StreamT[Errand]) -> None:
    loop, refreshes = asyncio.get_running_loop(), ThreadPoolExecutor(2, "refresh")
    channel: Any = errands.channel

    def background(tenure: Tenure, work: Callable[[], Any]) -> Future[Any]:
        future = refreshes.submit(lambda: work() if tenure.is_open else None)
        future.add_done_callback(lambda _: asyncio.run_coroutine_threadsafe(channel.put(Errand(tenure, None)), loop))
        return future

    waiting: list[Errand] = []
    async for errand in errands:
        waiting = [each for each in (*waiting, errand) if each.tenure.is_open]
        # One commit serves all that has queued up, so a backlog costs few transactions.
        if not waiting or not channel.empty():
            continue
        tenure, fetches = waiting[0].tenure, [each.handovers for each in waiting if each.handovers is not None]
        waiting = []
        with tenure.guarded():
            await asyncio.gather(
                *(
                    asyncio.to_thread(owner.mine, [fetch[number] for fetch in fetches], partial(background, tenure))
                    for number, owner in tenure.owners.items()
                )
            )
            tenure.passed_at = time.monotonic()
        for _ in fetches:
            tenure.room_in_miner.release()
