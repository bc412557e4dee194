"""The synchronizer agent: `readings` to events, which it hands to the miner in snapshots."""

import asyncio
from collections.abc import AsyncIterable
from typing import Any

from faust import ChannelT

from lagrules.agents.kafka.records import Fetch
from lagrules.agents.tasks.assignment import Assignment


async def synchronizer(fetches: AsyncIterable[tuple[Assignment, Fetch]], to_miner: ChannelT[Any]) -> None:
    async for assignment, fetch in fetches:
        is_done = False
        while assignment.is_open and not is_done:
            with assignment.guarded():
                snapshots = await asyncio.to_thread(assignment.synchronize, fetch)
                is_done = not assignment.is_in_a_seed
                message: Any = assignment, snapshots, is_done
                assignment.has_mined.clear()
                await to_miner.put(message)
                if assignment.is_open and not is_done:
                    await assignment.has_mined.wait()
