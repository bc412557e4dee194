"""A worker process, from its start to its exit."""

import asyncio
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NoReturn

from lagrules.agents.driver import Driver
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.memory import share_free_memory
from lagrules.agents.monitor.metrics import serve
from lagrules.agents.setup import set_up
from lagrules.models.config import Config
from lagrules.models.errors import LagrulesError

log = logging.getLogger(__name__)

_LEAVE_SECONDS = 5.0
_LEAVE_AT_CTRL_C_SECONDS = 0.5
"""Someone is waiting. If Kafka has not answered by then, the other workers wait for our session to time out."""


def run_worker(config: Config, host: str, port: int | None) -> NoReturn:
    share_free_memory()
    cluster = Cluster(config.kafka)
    set_up(cluster, config, as_worker=True)
    status = asyncio.new_event_loop().run_until_complete(_run(config, cluster, host, port))
    # All that counts is committed, so do not wait for a refresh, or for a call to a broker that is gone.
    os._exit(status)


async def _run(config: Config, cluster: Cluster, host: str, port: int | None) -> int:
    loop = asyncio.get_running_loop()
    asyncio.set_event_loop(loop)
    loop.set_default_executor(ThreadPoolExecutor(64))
    driver = Driver(config, cluster)
    if port is not None:
        await serve(host, port, driver.stalled_seconds)
    interrupted, terminated = asyncio.Event(), asyncio.Event()
    loop.add_signal_handler(signal.SIGINT, interrupted.set)
    loop.add_signal_handler(signal.SIGTERM, terminated.set)
    starting = loop.create_task(driver.app.or_fail(driver.app.start)())
    endings: list[asyncio.Future[Any]] = [
        loop.create_task(ending) for ending in (driver.watch(), interrupted.wait(), terminated.wait())
    ]
    done, _ = await asyncio.wait([*endings, driver.app.failure], return_when=asyncio.FIRST_COMPLETED)
    starting.cancel()
    error = next((task.exception() for task in done if task.exception()), None)
    if error:
        log.critical("exiting: %s", error, exc_info=None if isinstance(error, LagrulesError) else error)
    with suppress(Exception):
        await asyncio.wait_for(driver.leave(), _LEAVE_AT_CTRL_C_SECONDS if interrupted.is_set() else _LEAVE_SECONDS)
    return 1 if error else 0
