"""One group on a local broker: how soon another worker takes over, and whether state stays flat."""

import time
from collections.abc import Iterator

import numpy as np
import psutil

from benchmarks.draining import await_rules, sites
from benchmarks.pipeline import deploy, i15, repeated, send
from benchmarks.timing import print_table
from lagrules.admin.producing import ReadingProducer
from lagrules.agents.kafka.cluster import Cluster
from lagrules.agents.monitor.health import read_health
from lagrules.models.readings import Readings
from tests.kafka.harness import Site


def flatness(site: Site, readings: Readings, windows: int) -> Iterator[tuple[object, ...]]:
    config = deploy(site, readings.sensors, 19)
    worker, cluster = site.start().ready(), Cluster(config.kafka)
    with ReadingProducer(config) as producer:
        for number, rows in enumerate(np.split(np.arange(len(readings)), windows), 1):
            send(producer, config, readings[rows])
            await_rules(config, readings[rows].time_ms.max())
            live = {m.key(): len(m.value() or b"") for m in cluster.read([(config.kafka.topic("changelog"), 0)])}
            if number in (1, 2, windows // 2, windows):
                yield number, psutil.Process(worker.process.pid).memory_info().rss / 1e6, sum(live.values()) / 1e3


def failover(site: Site, readings: Readings, kills: int) -> list[float]:
    """From `kill -9` of a group's owner to the rules of a tick produced just after, with a second worker running."""
    config, sensors, seconds = deploy(site, readings.sensors, 19), len(readings.sensors), []
    site.start().ready()
    with ReadingProducer(config) as producer:
        send(producer, config, history := readings[: -2 * kills * sensors])
        await_rules(config, history.time_ms.max())
        for start in range(len(history), len(readings), 2 * sensors):
            site.start().ready()
            send(producer, config, tick := readings[start : start + sensors])
            await_rules(config, tick.time_ms.max())
            owner = read_health(config)["g0"].owner
            next(worker for worker in site.workers if owner.endswith(f":{worker.process.pid}")).kill()
            began = time.perf_counter()
            send(producer, config, tick := readings[start + sensors : start + 2 * sensors])
            await_rules(config, tick.time_ms.max())
            seconds.append(time.perf_counter() - began)
    return seconds


def main() -> None:
    with sites() as new_site:
        with new_site() as site:
            seconds = failover(site, repeated(i15(), 8064), 3)
        print_table("Failover", ["Kills", "Least, s", "Most, s"], [(len(seconds), min(seconds), max(seconds))])
        with new_site() as site:
            rows = list(flatness(site, repeated(i15(), 10 * 8064), 10))
        print_table("Ten windows of 28 days", ["Window", "Worker memory, MB", "Live changelog, KB"], rows)


if __name__ == "__main__":
    main()
