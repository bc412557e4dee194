"""Seeded untidy feeds, with crashes. `python -m tests.simulation.untidy` runs the long form.

A group for each method takes delays, bursts, outages, repeats, jitter and skewed clocks, all within `lateness`. No
reading may be rejected, and the events and rules must come to those of the file.
"""

import argparse
import logging
from collections import Counter
from random import Random

import polars as pl

from tests.kafka import traffic
from tests.pipeline.feeds import HOUR, MINUTE, START, STEP, naive_events, untidy
from tests.simulation.pipeline import Simulation

GROUPS = {"exact": "abc", "lossydl": "de", "tlt": "fghi"}


def trial(seed, ticks=130):
    """Run one feed for each group, check it, and count what happened."""
    random = Random(seed)
    lateness = random.choice([2, 4]) * HOUR
    # A buffer is 25 events and a pane 18, so lossy summaries count for good, and drop panes, amid corrections.
    keys = {"min_support": 0.1, "epsilon": 0.08, "lateness": f"{lateness}ms", "window": random.choice(["6h", "28d"])}
    keys |= {"max_precursor_items": 1, "min_confidence": 0.3}
    groups = {method: traffic.group(sensors, method=method, **keys) for method, sensors in GROUPS.items()}
    groups["tlt"]["topic"] = "shared"
    # No clock, however fast, is ahead of the worker's: such a reading is rightly rejected as from the future.
    feeds = {name: untidy(random, sensors, ticks, lateness, lead_ms=lateness // 8) for name, sensors in GROUPS.items()}
    sent = sorted((each for feed in feeds.values() for each in feed), key=lambda each: each.wall_ms)
    with Simulation(seed, workers=random.choice([1, 2]), partitions={"shared": 3}, groups=groups) as site:
        site.crash_often(mean_steps=150)
        for wall_ms, sensor, time_ms, speed in sent:
            while site.now * 1000 < wall_ms:
                site.run(random.choice([3, 10, 40]))
                site.now += random.uniform(2, 9) * MINUTE / 1000
            topic, partition = ("shared", ord(sensor) % 3) if sensor in GROUPS["tlt"] else (f"sensors.{sensor}", 0)
            site.send(topic, {"time": time_ms, "speed": speed}, sensor, partition)
        site.stop_crashing()
        for _ in range(4):
            site.wait(300)
        assert not site.rejected()
        revised = sum(_check(site, name, feed) for name, feed in feeds.items())
        rules = sum(len(site.rules(name)) for name in GROUPS)
        return Counter(readings=len(sent), rules=rules, revisions=revised, faults=site.faults.total())


def _check(site, name, feed):
    assert site.health(name).error is None
    records, expected = site.records("events", name), sorted(naive_events(feed).items())
    events = [(event["time"], event["states"]) for event in traffic.folded(records)]
    assert events == [(traffic.stamp(tick - START // STEP), states) for tick, states in expected]
    frame = pl.DataFrame([each[1:] for each in feed], ["sensor", "time", "speed"], orient="row")
    assert site.rules(name) == site.mine(name, frame)
    return sum("revision" in record for record in records)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seed", type=int, default=100)
    options, totals = parser.parse_args(), Counter()
    logging.disable(logging.WARNING)
    for seed in range(options.seed, options.seed + options.trials):
        totals += trial(seed)
        print(f"seed {seed}: nothing rejected, and the rules of the file; so far {dict(totals)}", flush=True)


if __name__ == "__main__":
    main()
