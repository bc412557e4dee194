"""Seeded crashes in the simulated pipeline. `python -m tests.simulation.crashes` runs the long form.

A group for each method, with the default selection, and a section of flows take a day's stream with repeats and bad
records in it. Faults strike at any write. In the end everything must be out exactly once.
"""

import argparse
import logging
import random
from collections import Counter
from itertools import count, groupby
from unittest import mock

import polars as pl

from lagrules.agents.tasks import recovery
from tests.flows import feeds
from tests.kafka import traffic
from tests.simulation.pipeline import START_SECONDS, Simulation

GROUPS = {"exact": "abc", "lossydl": "def", "tlt": "ghi"}
TICKS = 288
FLOWS = {"window": "1h", "min_flows": 5, "min_support": 0.2, "gone": True, "items": ["src_ip", "dst_port", "proto"]}


def trial(seed, needs_rules=True, ticks=TICKS):
    """Run one day, check it, and return the faults that struck. In a few days of a sweep, no rule beats chance."""
    rng, bad = random.Random(seed), Counter()
    rows = [row for sensors in GROUPS.values() for row in traffic.speeds(ticks, sensors, seed)]
    flows = [_flow(rng, tick) for tick in range(ticks) for _ in range(2)]
    common = {"step": "5m", "states": traffic.STATES, "min_support": 0.05, "epsilon": 0.02, "max_lag": 4}
    groups = {method: common | {"sensors": list(sensors), "method": method} for method, sensors in GROUPS.items()}
    groups["tlt"]["topic"] = "shared"
    sections = {"groups": groups, "flows": {"net": FLOWS | {"topic": "netflow"}}}
    with (
        Simulation(seed, workers=rng.choice([1, 2]), partitions={"shared": 3}, **sections) as site,
        mock.patch.object(recovery, "log") as recovery_log,
    ):
        site.crash_often()
        for tick, readings in groupby(sorted(rows), key=lambda row: row[0]):
            for _, sensor, speed in readings:
                shared = sensor in GROUPS["tlt"]
                topic, partition = ("shared", ord(sensor) % 3) if shared else (f"sensors.{sensor}", 0)
                for _ in range(rng.choices([1, 2], [99, 1])[0]):
                    site.send(topic, {"time": traffic.stamp(tick), "speed": speed}, sensor, partition)
                if rng.random() < 0.02:
                    site.send(topic, rubbish := f"bad {tick} {sensor}".encode(), sensor, partition)
                    bad[rubbish] += 1
            for flow in flows[2 * tick : 2 * tick + 2]:
                site.send("netflow", flow)
            site.now = START_SECONDS + 300 * (tick + 1)
            if rng.random() < 0.15:
                site.run(rng.choice([5, 20, 60]))
        site.run()
        site.wait(3 * 3600)
        _check_groups(site, rows)
        assert not needs_rules or all(map(site.rules, GROUPS))
        _check_flows(site, flows)
        assert Counter(message.value() for message in site.read("rejected")) == bad
        assert not recovery_log.warning.called, "a committed checkpoint was damaged"
        return site.faults


def _flow(rng, tick):
    port = rng.choice([53, 53, 443, 80 + tick // 50])
    times = {"start": traffic.stamp(tick), "end": traffic.stamp(tick, rng.randrange(200))}
    return times | {"src_ip": f"10.0.0.{rng.randrange(3)}", "dst_port": port, "proto": "UDP" if port == 53 else "TCP"}


def _check_groups(site, rows):
    for name, sensors in GROUPS.items():
        own = [row for row in rows if row[1] in sensors]
        assert site.health(name).error is None
        assert site.records("events", name) == traffic.events_of(name, own)
        frame = pl.DataFrame([(traffic.stamp(t), *rest) for t, *rest in own], ["time", "sensor", "speed"], orient="row")
        assert site.rules(name) == site.mine(name, frame)
        refreshes = [status["refresh"] for status in site.records("status", name)]
        assert refreshes == list(range(1, len(refreshes) + 1))
        forecasts = Counter((record["sensor"], record["as_of"]) for record in site.records("forecasts", name))
        assert set(forecasts.values()) <= {1}


def _check_flows(site, flows):
    rules = [{"group": "net", **rule} for rule in feeds.mined(flows, **FLOWS)]
    assert site.records("flow-rules", "net") == rules != []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=100)
    options, faults = parser.parse_args(), Counter()
    logging.disable(logging.WARNING)
    for seed in count(options.seed):
        faults += trial(seed, needs_rules=False)
        print(f"seed {seed}: {faults.total():,} faults so far, everything exactly once", flush=True)
        if faults.total() >= options.faults:
            break
    for (fault, step), times in sorted(faults.items()):
        print(f"{times:6} {fault} at {step}")


if __name__ == "__main__":
    main()
