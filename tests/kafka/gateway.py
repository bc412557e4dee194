"""PeMS's I-405 as a gateway would send it: twice a tick, one record with all the lanes of some stations."""

import numpy as np
import polars as pl

from lagrules.agents.monitor.health import read_health
from lagrules.models.config import Config
from tests.feeds.schemas import avro, gateway
from tests.kafka.harness import lagrules, wait_for

DAYS, STATIONS = 12, ["1221470", "1221451", "1209243", "1201606"]
"""Enough for a few arrival rules."""
GROUP = {"step": "5m", "timezone": "America/Los_Angeles", "window": "35d", "targets": ["congested"]}
GROUP |= {"states": {"speed": {"cuts": [45, 58], "labels": ["congested", "slow", "free"]}}}
FEED = {"records": "d", "fields": {"sensor": "station", "lane": "lane"}}


def speeds_of(folder, days):
    speeds = pl.read_csv(folder / "speed.csv", try_parse_dates=True).select("timestamp", *STATIONS)
    return speeds.filter(pl.col("timestamp").dt.date().rank("dense") <= days)


def batches(folder, speeds):
    """The file has only means, so lanes and halves of a tick are spread around them by amounts that cancel."""
    lanes = dict(pl.read_csv(folder / "stations.csv").select(pl.col("VDS").cast(pl.String), "lanes").iter_rows())
    sides = {name: (2 * np.arange(count) - count + 1).tolist() for name, count in lanes.items()}
    times = speeds["timestamp"].dt.replace_time_zone(GROUP["timezone"]).dt.epoch("ms")
    for time, row in zip(times, speeds.drop("timestamp").iter_rows(named=True), strict=True):
        for half in range(2):
            entries = [
                {"station": name, "lane": lane, "speed": speed and speed + side / 4 + half - 0.5, "flow": 8}
                for name, speed in row.items()
                for lane, side in enumerate(sides[name], 1)
            ]
            yield {"time": time + half * 150_000, "d": entries}


def last_tick(speeds):
    last = speeds["timestamp"].dt.replace_time_zone(GROUP["timezone"]).dt.convert_time_zone("UTC")[-1]
    return f"{last:%Y-%m-%dT%H:%M:%SZ}"


def run_through_faults(site, registry, folder, days):
    """The schema changes halfway. The worker is killed, and the next finds the registry away."""
    speeds, topic = speeds_of(folder, days), f"in-{site.prefix}.detectors"
    group = GROUP | FEED | {"sensors": speeds.columns[1:], "topic": topic, "format": "avro"}
    site.configure(schema_registry=registry.options, g=group)
    site.provision()
    records = list(batches(folder, speeds))
    third, half = len(records) // 3, len(records) // 2
    old, new = (avro(registry.client, gateway(**more), topic=topic) for more in ({}, {"note": ["null", "string"]}))
    values = [*map(old, records[:half]), *map(new, records[half:])]

    def send(some):
        for value in some:
            site.send(topic, value, "gateway")
        site.flush()

    worker = site.start()
    send(values[:third])
    wait_for(lambda: site.events("g"), site.logs)
    send(values[third:half])
    worker.kill()
    registry.away = 503
    send(values[half - 20 :])
    worker, config = site.start(), Config.load(site.config)
    wait_for(lambda: "its records wait" in (read_health(config)["g"].trouble or ""), site.logs)
    assert "does not answer (HTTP 503)" in lagrules("status", site.config, "--format", "jsonl", status=1).stdout
    registry.away = None

    speeds.write_csv(file := site.directory / "speed.csv")
    rules = site.mined("g", last_tick(speeds))
    assert rules
    assert rules == site.mine("g", file)
    assert not site.rejected()
    assert registry.password not in site.logs()
    return len(records), sum(len(record["d"]) for record in records), len(rules)
