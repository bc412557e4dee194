"""What a tick makes a worker write and compute, on a local broker: for many sensors, and for a long window."""

import time
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl
import psutil

from benchmarks.draining import await_records, await_rules, sites
from benchmarks.inputs import seed_of_today
from benchmarks.timing import print_table
from lagrules.agents.kafka.cluster import Cluster
from lagrules.models.config import Config
from lagrules.models.spans import Span
from tests.kafka.harness import Site, lagrules

START_MS = 1_709_510_400_000
STATES = {"speed": {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}}
TRICKLE_SECONDS, LIVE_TICKS = 30, 25


class Road:
    """A worker whose one group has been seeded, and has then taken a few live ticks."""

    def __init__(self, site: Site, sensors: int, step: str, history: str, **keys: object) -> None:
        self._site, self._names, self._step_ms = site, [f"MP{n}" for n in range(sensors)], Span.parse(step).ms
        self._tick = Span.parse(history).ms // self._step_ms
        self._speeds = speeds(self._tick + 2 * LIVE_TICKS, sensors)
        site.configure(
            road={"sensors": self._names, "step": step, "states": STATES, "topic": site.source("all")} | keys
        )
        self._config = Config.load(site.config)
        self._cluster = Cluster(self._config.kafka)
        times = pl.Series(START_MS + np.arange(self._tick) * self._step_ms).cast(pl.Datetime("ms", "UTC"))
        seed = pl.DataFrame(self._speeds[: self._tick], self._names).insert_column(0, times.alias("time"))
        seed.write_parquet(path := site.directory / "speed.parquet")
        lagrules("seed", site.config, path)
        self._worker = psutil.Process(site.start().ready().process.pid)
        self.await_rules()
        for _ in range(2):
            self.send_tick()
            self.await_forecast()
        time.sleep(2)

    def send_tick(self, seconds: float = 0) -> None:
        """The readings go out evenly over `seconds`."""
        began, time_ms = time.monotonic(), START_MS + self._tick * self._step_ms
        for number, (name, speed) in enumerate(zip(self._names, self._speeds[self._tick].tolist(), strict=True)):
            if seconds:
                time.sleep(max(began + seconds * number / len(self._names) - time.monotonic(), 0))
            self._site.send(self._site.source("all"), {"time": time_ms, "speed": speed}, name)
        self._site.flush()
        self._tick += 1

    def await_rules(self) -> None:
        await_rules(self._config, START_MS + (self._tick - 1) * self._step_ms)

    def await_forecast(self) -> None:
        as_of = self._config.groups["road"].grid.label(START_MS // self._step_ms + self._tick - 1)
        await_records(self._config, "forecasts", [f"road/{self._names[-1]}"], lambda record: record["as_of"] == as_of)

    def costs(
        self, ticks: int, seconds_each: float, await_end: Callable[[], None], trickle_seconds: float = 0
    ) -> tuple[object, ...]:
        """For a tick: batches, commits, KB of changelog and of progress, and CPU seconds; and the largest progress."""
        topics = [(self._config.kafka.topic(name), 0) for name in ("readings", "changelog", "progress")]
        starts, cpu_before, began = self._cluster.ends(topics), sum(self._worker.cpu_times()[:2]), time.monotonic()
        for number in range(1, ticks + 1):
            self.send_tick(trickle_seconds)
            time.sleep(max(began + number * seconds_each - time.monotonic(), 0))
        await_end()
        cpu_seconds = sum(self._worker.cpu_times()[:2]) - cpu_before
        batches, chunks, progress = (
            [(len(m.key()) + len(m.value() or b"")) / 1e3 for m in self._cluster.read({topic: starts[topic]})]
            for topic in topics
        )
        totals = len(batches), len(progress), sum(chunks), sum(progress), cpu_seconds
        return *(total / ticks for total in totals), max(progress)


def speeds(ticks: int, sensors: int) -> np.ndarray:
    """Noise, and queues of half a dozen ticks that each reach the next sensor two ticks later."""
    random = np.random.default_rng(seed_of_today())
    queues = (random.random(ticks // 6 + sensors) < 0.1).repeat(6)
    is_slow = queues[np.arange(ticks)[:, None] + 2 * np.arange(sensors)[::-1]]
    return random.normal(np.where(is_slow, 30, 65), 4).round(1)


def many_sensors(site: Site) -> Iterator[tuple[object, ...]]:
    """A worker that only waits uses some CPU too, so one tick that comes at once gets as long as the trickle."""
    road = Road(site, 5000, "5m", "2d", neighbours=2, targets=["congested"])
    yield "5,000 sensors, at once, one every 3 s", *road.costs(3, 3, road.await_rules)
    yield f"5,000 sensors, at once, and idle for {TRICKLE_SECONDS} s", *road.costs(1, TRICKLE_SECONDS, road.await_rules)
    yield f"5,000 sensors, over {TRICKLE_SECONDS} s", *road.costs(1, TRICKLE_SECONDS, road.await_rules, TRICKLE_SECONDS)


def long_window(site: Site, window: str) -> tuple[object, ...]:
    road = Road(site, 3, "1s", window, window=window)
    return f"3 sensors, 1 s step, {window} held", *road.costs(LIVE_TICKS, 1, road.await_forecast)


def main() -> None:
    with sites() as new_site:
        with new_site() as site:
            rows = list(many_sensors(site))
        for window in "1d", "28d":
            with new_site() as site:
                rows.append(long_window(site, window))
    header = ["Tick", "Batches", "Commits", "Changelog, KB", "Progress, KB", "CPU, s", "Largest progress, KB"]
    print_table("The cost of one tick", header, rows)


if __name__ == "__main__":
    main()
