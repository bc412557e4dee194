"""Small seeded streams with rules in them, as records and as the file that `lagrules mine` takes."""

import random
from bisect import bisect
from datetime import UTC, datetime, timedelta

from tests.kafka.harness import wait_for

START = datetime(2024, 3, 4, tzinfo=UTC)
STATES = {"speed": {"cuts": [45], "labels": ["slow", "free"]}}


def stamp(tick, seconds=0):
    return (START + timedelta(minutes=5 * tick, seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def group(sensors="abc", **keys):
    """Every rule of a few items, so that any miscounted reading shows."""
    small = {"all": True, "min_support": 0.05, "min_confidence": 0.5, "time_bound": 2, "max_lag": 3}
    caps = {"max_precursor_items": 2, "max_successor_items": 1}
    return {"sensors": list(sensors), "step": "5m", "states": STATES} | small | caps | keys


def speeds(ticks, sensors="abc", seed=0):
    """Rows of (tick, sensor, speed), in which each sensor mostly follows the one before it by two ticks."""
    rng, slow, rows = random.Random(seed), [[False] * len(sensors)] * 2, []
    for tick in range(ticks):
        now = [was ^ (rng.random() < 0.12) for was in (slow[-1][0], *slow[-2][:-1])]
        slow.append(now)
        rows += [(tick, sensor, rng.randint(20, 40) + 30 * (not s)) for sensor, s in zip(sensors, now, strict=True)]
    return rows


def produce(site, rows, topic=None):
    for tick, sensor, speed in rows:
        site.send(topic or site.source(sensor), {"time": stamp(tick), "speed": speed}, sensor)
    site.flush()


def write(path, rows):
    path.write_text(
        "time,sensor,speed\n" + "".join(f"{stamp(tick)},{sensor},{speed}\n" for tick, sensor, speed in rows)
    )
    return path


def events_of(name, rows, classes=STATES["speed"]):
    states = {}
    for tick, sensor, speed in sorted(rows):
        states.setdefault(tick, {})[sensor] = classes["labels"][bisect(classes["cuts"], speed)]
    return [{"group": name, "time": stamp(tick), "states": event} for tick, event in states.items()]


def folded(records):
    """The records of `events` as a consumer of revisions holds them. Each revision must be the next of its tick."""
    held, revisions = {}, {}
    for record in map(dict, records):
        time = record["time"]
        if "revision" in record:
            revisions[time] = revisions.get(time, 0) + 1
            assert record.pop("revision") == revisions[time]
        else:
            assert time > max(held, default="")
        held[time] = record
    return [held[time] for time in sorted(held) if held[time]["states"]]


def assert_corrected(site, name, rows):
    """Once its corrections are out, the group's events are those of `rows`, and its rules those of `lagrules mine`."""
    events = events_of(name, rows, site.groups[name]["states"]["speed"])
    wait_for(lambda: folded(site.events(name)) == events, site.logs)
    expected = site.mine(name, write(site.directory / f"{name}.csv", rows))
    assert expected
    wait_for(lambda: site.status(name) and site.rules(name) == expected, site.logs)


def assert_in_step(site, name, rows):
    """The group has counted each of `rows` once, and its topic folds to what `lagrules mine` prints for them."""
    rules = site.mined(name, stamp(max(rows)[0]))
    assert site.events(name) == events_of(name, rows)
    assert rules
    assert rules == site.mine(name, write(site.directory / f"{name}.csv", rows))
    return rules
