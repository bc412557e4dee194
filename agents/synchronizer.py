"""The synchronizer agent: `readings` to events, which it hands to the miner."""

import asyncio
from collections.abc import AsyncIterable, Awaitable, Callable

from lagrules.agents.fetches import Fetch
from lagrules.agents.miner import Errand
from lagrules.agents.records import NO_RECORDS
from lagrules.agents.tenure import Tenure


async def synchronizer(
    fetches: AsyncIterable[tuple[Tenure, Fetch]], hand_over: Callable[[Errand], Awaitable[None]]
) -> None:
    async for tenure, fetch in fetches:
        if tenure.is_open:
            await hand_over(await asyncio.to_thread(_synchronize, tenure, fetch))


def _synchronize(tenure: Tenure, fetch: Fetch) -> Errand:
    handovers = {
        number: owner.synchronize(fetch.records.get((tenure.readings, number), NO_RECORDS))
        for number, owner in tenure.owners.items()
    }
    return Errand(tenure, handovers)
