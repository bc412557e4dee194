"""Untidy feeds of flows on the simulated pipeline. `python -m tests.simulation.test_flows 100` runs more seeds."""

import random
import sys

import pytest

from tests.flows import feeds
from tests.simulation.pipeline import START_SECONDS, Simulation

MINUTE, HOUR = 60, 3600
TIMINGS = [{"window": "5m"}, {"window": "10m", "assign": "overlap"}, {"max_span": "10m", "min_flows": 2}]


def deliveries(rng, exporter, named):
    """When each of an exporter's flows arrives. None is over the default lateness from the true time."""
    skew = rng.choice([0, 0, 8, -8, 55]) * MINUTE
    room = HOUR + min(skew, 0)
    delay, burst = rng.choice([0, 3, 15 * MINUTE]), rng.choice([1, 1, 5 * MINUTE, 10 * MINUTE])
    away = START_SECONDS + rng.randrange(3 * HOUR)
    for number, flow in enumerate(feeds.traffic(220, START_SECONDS + HOUR + exporter, every=45, seed=rng.random())):
        due = -(-(flow.end + delay + rng.choice([0, 0, rng.randrange(2 * MINUTE)])) // burst) * burst
        due = min(away + room if away <= due < away + room else due, flow.end + room)
        record = flow._replace(start=flow.start + skew, end=flow.end + skew).tidy()
        record |= {"bytes": flow.src_port % 7 * 100} if exporter else {}
        if 120 <= number < 140:
            record |= {"src_ip": "10.6.6.6", "dst_ip": "192.0.2.66", "dst_port": 22, "proto": "TCP"}
        for _ in range(rng.choices([1, 2], [30, 1])[0]):
            yield due, record | ({"exporter": f"router{exporter}"} if named else {}), exporter


def trial(seed):
    """Gives how many records were revisions, and how many faults struck."""
    rng = random.Random(seed)
    options = {"min_flows": 5, "min_support": 0.2, "gone": rng.random() < 0.5} | TIMINGS[seed % len(TIMINGS)]
    named, partitions = rng.random() < 0.5, rng.choice([1, 3])
    sent = [each for exporter in range(rng.randint(2, 4)) for each in deliveries(rng, exporter, named)]
    sent.sort(key=lambda each: each[0])
    section = options | {"topic": "netflow"} | ({"grace": "5m"} if seed % 2 else {})
    with Simulation(seed, rng.choice([1, 2]), {"netflow": partitions}, flows={"net": section}) as site:
        site.crash_often(mean_steps=25)
        for due, record, exporter in sent:
            site.now = due
            site.send("netflow", record, partition=exporter % partitions)
            if rng.random() < 0.06:
                site.run(rng.choice([5, None, None]))
        site.wait(3 * HOUR)
        assert not site.rejected()
        records = site.records("flow-rules", "net")
        assert feeds.folded(records) == feeds.mined([record for _, record, _ in sent], **options) != []
        assert any(record["surprise"] for record in records)
        return sum("revision" in record for record in records), site.faults.total()


@pytest.mark.long
def test_delays_bursts_outages_repeats_skewed_clocks_and_crashes_change_no_rule():
    revised, faults = map(sum, zip(*map(trial, range(1, 4)), strict=True))
    assert revised > 10
    assert faults > 10


def test_a_days_window_is_local_on_a_topic_too():
    options = {"window": "1d", "timezone": "Asia/Tokyo"}
    flows = [flow.tidy() for flow in feeds.traffic(150, START_SECONDS, every=1000)]
    with Simulation(now=START_SECONDS + 48 * HOUR, flows={"net": options | {"topic": "netflow"}}) as site:
        for flow in flows:
            site.send("netflow", flow)
        site.wait(48 * HOUR)
        rules = feeds.folded(site.records("flow-rules", "net"))
    assert rules == feeds.mined(flows, **options)
    assert rules[0]["interval"] == ["2024-03-03T15:00:00Z", "2024-03-04T15:00:00Z"]


if __name__ == "__main__":
    for seed in range(100, 100 + int(sys.argv[1])):
        print("seed {}: {} revised records, {} faults".format(seed, *trial(seed)), flush=True)
