"""The miner agent: snapshots to checkpoints and published output."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any

from faust import StreamT

from lagrules.agents import clock
from lagrules.agents.jobs.job import Background
from lagrules.agents.memory import return_free_memory
from lagrules.agents.tasks.assignment import Assignment, Snapshots
from lagrules.models.errors import BrokerError

_LONG_REFRESH_SECONDS = 1.0

_Message = tuple[Assignment, Snapshots, bool]
"""The flag says that it ends a fetch. Otherwise it is part of a seed, or names a partition whose refresh is done."""


async def miner(messages: StreamT[_Message]) -> None:
    loop, refreshes = asyncio.get_running_loop(), ThreadPoolExecutor(2, "refresh")
    channel: Any = messages.channel
    # A tick makes a refresh due for each of hundreds of groups, which would slow the forecasts of those that follow.
    between_commits = Event()

    def run(refresh: Callable[[], Any], assignment: Assignment) -> Any:
        between_commits.wait()
        if not assignment.is_open:
            raise BrokerError("the assignment has ended")
        began, result = clock.seconds(), refresh()
        if clock.seconds() - began > _LONG_REFRESH_SECONDS:
            return_free_memory()
        return result

    def background(assignment: Assignment, partition: int) -> Background:
        def submit(refresh: Callable[[], Any]) -> Future[Any]:
            future = refreshes.submit(run, refresh, assignment)
            done: _Message = assignment, {partition: {}}, False
            future.add_done_callback(lambda _: asyncio.run_coroutine_threadsafe(channel.put(done), loop))
            return future

        return submit

    waiting: list[_Message] = []
    async for message in messages:
        waiting = [each for each in (*waiting, message) if each[0].is_open]
        # One commit serves all that has queued up, so a backlog costs few transactions.
        if waiting and channel.empty():
            (assignment, *_), snapshots, fetched = zip(*waiting, strict=True)
            waiting = []
            if any(jobs for by_partition in snapshots for jobs in by_partition.values()):
                between_commits.clear()
            with assignment.guarded():
                await asyncio.to_thread(assignment.mine, snapshots, partial(background, assignment))
            between_commits.set()
            assignment.has_mined.set()
            for _ in range(sum(fetched)):
                assignment.room_in_miner.release()
