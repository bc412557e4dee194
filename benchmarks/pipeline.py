"""Sensor topics to published rules, on one worker and a local broker: latency, and a backlog's rate."""

import json
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks.draining import DECODING_QUIX, await_records, await_rules, drain, peer_rate, sites
from benchmarks.inputs import seed_of_today
from benchmarks.timing import data_folder, print_table
from lagrules.admin.producing import ReadingProducer, records_of
from lagrules.agents.kafka.clients import new_consumer
from lagrules.files.loading import load
from lagrules.models.config import Config
from lagrules.models.readings import Readings
from tests.kafka.harness import Site

STEP_MS = 300_000
STATES = {"speed": {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}}


def i15() -> Readings:
    return load(data_folder() / "utah_i15/speed.csv").readings


def district_7() -> Readings:
    return load(data_folder() / "pems_d7/d07_2006_11_06.csv.gz", measure=["Avg Speed"], cuts={"": [45, 58]}).readings


def repeated(readings: Readings, ticks: int) -> Readings:
    """`readings` again and again for `ticks` ticks, in order of time, with a little noise that the date seeds."""
    first, span = readings.time_ms.min(), np.ptp(readings.time_ms) + STEP_MS
    copies = [replace(readings, time_ms=readings.time_ms + n * span) for n in range(-(-ticks * STEP_MS // span))]
    every = Readings.concat(copies)
    every = every[every.time_ms < first + ticks * STEP_MS]
    noise = np.random.default_rng(seed_of_today()).normal(0, 1, every.values.shape)
    every = replace(every, measures=("speed",), values=np.abs(every.values + noise).round(1))
    return every[np.argsort(every.time_ms, kind="stable")]


def deploy(site: Site, sensors: tuple[str, ...], size: int, **keys: object) -> Config:
    common = {"step": "5m", "states": STATES, "targets": ["congested"]} | keys
    site.configure(**{f"g{n}": {"sensors": sensors[n : n + size]} | common for n in range(0, len(sensors), size)})
    return Config.load(site.config)


def send(producer: ReadingProducer, config: Config, readings: Readings) -> None:
    place = {sensor: index for index, sensor in enumerate(readings.sensors)}
    own = {name: np.isin(readings.sensor, [place[s] for s in g.sensors]) for name, g in config.groups.items()}
    producer.send_records(records_of(config, {name: readings[rows] for name, rows in own.items()}))
    producer.flush()


def backlog(site: Site, name: str, readings: Readings, size: int, **keys: object) -> tuple[object, ...]:
    config = deploy(site, readings.sensors, size, **keys)
    with ReadingProducer(config) as producer:
        send(producer, config, readings)
        # Some stations miss their last readings. A later report without a value closes those ticks, as live ones would.
        blanks = readings[np.unique(readings.sensor, return_index=True)[1]]
        later = np.full(len(blanks), readings.time_ms.max() + 3 * STEP_MS)
        send(producer, config, replace(blanks, time_ms=later, values=blanks.values * np.nan))
    last_ms, ends = readings.time_ms.max(), []

    def await_both() -> None:
        for await_one in await_rules, await_forecasts:
            await_one(config, last_ms)
            ends.append(time.perf_counter())

    ours = drain(site, await_both)
    to_rules, to_forecasts = (len(readings) / (ours.seconds - (ends[-1] - end)) for end in ends)
    quix = peer_rate(DECODING_QUIX, site, len(readings))
    return name, len(readings), ours.peak_mb, quix, to_rules, to_rules / quix, to_forecasts, to_forecasts / quix


def await_forecasts(config: Config, time_ms: int) -> None:
    """Wait until every group has forecast from the tick at `time_ms`, or a later one."""
    as_of = config.groups["g0"].grid.label(int(time_ms // STEP_MS))
    keys = [f"{name}/{group.sensors[0]}" for name, group in config.groups.items()]
    await_records(config, "forecasts", keys, lambda forecast: forecast["as_of"] >= as_of)


def latency(site: Site, readings: Readings) -> Iterator[tuple[object, ...]]:
    """From the last reading of a tick to its forecast at a consumer, less `forecast_wait` where one is missing."""
    config, sensors, wait = deploy(site, readings.sensors, 19, forecast_wait="500ms"), len(readings.sensors), 0.5
    site.start().ready()
    ticks = iter(range(len(readings) - 260 * sensors, len(readings), sensors))
    with ReadingProducer(config) as producer, closing(new_consumer(config.kafka)) as consumer:
        send(producer, config, history := readings[: next(ticks) + sensors])
        await_rules(config, history.time_ms.max())
        consumer.assign([TopicPartition(config.kafka.topic("forecasts"), 0, 0)])
        for name, count, missing in ("All 19 readings", 200, 0), ("One missing", 20, 1):
            seconds = []
            for start in (next(ticks) for _ in range(count)):
                tick = readings[start : start + sensors]
                as_of = config.groups["g0"].grid.label(int(tick.time_ms[0] // STEP_MS))
                began = time.perf_counter()
                send(producer, config, tick[missing:])
                while (message := consumer.poll(60)).error() or json.loads(message.value())["as_of"] != as_of:
                    pass
                seconds.append(time.perf_counter() - began - wait * missing)
                send(producer, config, tick[:missing])
                time.sleep(0.1)
            yield name, count, *(np.percentile(seconds, [50, 99]) * 1000)


def main() -> None:
    with sites() as new_site:
        week = repeated(district_7(), 7 * 288)
        # This run compiles the kernels that are not yet cached.
        with new_site() as site:
            backlog(site, "warming", week, 20, topic="warming.in")
        with new_site() as site:
            rows = list(latency(site, repeated(i15(), 8064 + 260)))
        print_table("A tick's readings to its forecast, 28 days held", ["Case", "Ticks", "p50, ms", "p99, ms"], rows)
        rows = []
        for name, readings, size, keys in [
            ("19 sensors, 19 topics, 2 years", repeated(i15(), 730 * 288), 19, {}),
            ("1,336 sensors in 67 groups, 1 topic, 7 days", week, 20, {"topic": "shared.in"}),
            ("1,336 sensors in 67 groups, 1,336 topics, 7 days", week, 20, {}),
        ]:
            with new_site() as site:
                rows.append(backlog(site, name, readings, size, **keys))
        header = ["Backlog", "Readings", "MB", "Quix Streams, a second", "To rules", "Times", "To forecasts", "Times"]
        print_table("Draining a backlog", header, rows)


if __name__ == "__main__":
    main()
