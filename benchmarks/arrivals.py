"""How good the arrival rules are: on streams whose truth is known, and on three real roads. Nothing here is timed."""

import numpy as np

from benchmarks.timing import data_folder, print_table
from lagrules.agents.jobs.sensors.deltas import Published, encode_rules
from lagrules.demo.freeway import QUEUE_TICKS_A_SENSOR, SENSORS, TICKS_A_DAY
from lagrules.files.adjacency import read_adjacency
from lagrules.files.loading import load
from lagrules.mining.methods import summary_for
from lagrules.mining.rules.frames import RuleFrames
from tests.arrivals.streams import (
    CLASSES,
    ROAD,
    between_sensors,
    followed,
    freeway,
    mined,
    of_events,
    pooled_confidence,
    rush_hours,
)
from tests.selection.streams import events_from, persistent

METHODS = "exact", "lossydl", "tlt"
# No constant was set on these seeds.
SEEDS = range(5000, 5100)
# The file has no times. Its week is taken to begin at midnight on Thursday 1 March 2012.
METR_TIMES = {"step": "5m", "first_time": "2012-03-01"}


def false_rules():
    streams = {
        "4 states that last 10 ticks": lambda seed: (events_from(persistent(seed, 0.9)), {}),
        "4 states that last 50 ticks": lambda seed: (events_from(persistent(seed, 0.98)), {}),
        "2 states that last 100 ticks": lambda seed: (events_from(persistent(seed, 0.99, states=2)), {}),
        "Rush hours, 14 days": lambda seed: (rush_hours(seed), ROAD),
        "Rush hours that start on the dot": lambda seed: (rush_hours(seed, spread=0.3), ROAD),
        "Rush hours, 60 days": lambda seed: (rush_hours(seed, days=60), ROAD),
    }
    for name, stream in streams.items():
        cases = [stream(seed) for seed in SEEDS]
        found = ([mined(events, method=method, **options) for events, options in cases] for method in ("exact", "tlt"))
        yield name, *(sum(bool(between_sensors(result) or result.states) for result in each) for each in found)


def known_delays():
    def within_a_tick(events, method, truth):
        lags = {
            (*rule.leaders, rule.successor.sensor): rule.lag for rule in mined(events, method=method, **ROAD).arrivals
        }
        return sum(abs(lags.get(pair, np.inf) - lag) <= 1 for pair, lag in truth.items())

    queue = dict.fromkeys(zip(SENSORS[1:], SENSORS, strict=False), round(QUEUE_TICKS_A_SENSOR))
    cases = {
        f"{delay} ticks, give or take {jitter}": (
            [followed(seed, delay, jitter) for seed in SEEDS[:20]],
            {("s0", "s1"): delay},
        )
        for delay, jitter in ((2, 1), (4, 1), (7, 2))
    }
    cases["The simulated queue, at each detector"] = [freeway(seed, 28) for seed in SEEDS[:3]], queue
    for name, (streams, truth) in cases.items():
        found = (sum(within_a_tick(events, method, truth) for events in streams) for method in METHODS)
        yield name, len(streams) * len(truth), *found


def kept_confidence(events, settings):
    """The last 30% are a few days, which may be odd ones. Leaving out each day in turn uses them all."""
    day = events.ticks // TICKS_A_DAY
    shown, unseen = pooled_confidence(events, settings, [day == each for each in np.unique(day)])
    first, last = pooled_confidence(events, settings, [np.arange(len(events)) >= int(0.7 * len(events))])
    return f"{shown:.0%}", f"{unseen:.0%}", f"{unseen / shown:.0%}", f"{last / first:.0%}" if first else "No rules"


def corridors():
    """In both files, queues move from later columns to earlier ones."""
    for name, path in {"I-15": "utah_i15/speed.csv", "I-405": "pems_i405/speed.csv"}.items():
        for case, options in {"": {}, ", congested": {"targets": ["congested"]}, ", tlt": {"method": "tlt"}}.items():
            loaded = load(data_folder() / path, **CLASSES, **options)
            rules, place = between_sensors(of_events(loaded.events, loaded.settings)), loaded.events.sensors.index
            upstream = sum(min(map(place, rule.leaders)) > place(rule.successor.sensor) for rule in rules[:20])
            led = f"{len({rule.successor.sensor for rule in rules})} of {len(loaded.events.sensors)}"
            yield name + case, len(rules), led, upstream, *kept_confidence(loaded.events, loaded.settings)


def network():
    speed, weights = (data_folder() / "metr_la" / name for name in ("los_speed.csv", "los_adj.csv"))
    cases = {
        "No times": {},
        "Adjacency": {"adjacency": weights},
        "With times": METR_TIMES,
        "With times and adjacency": METR_TIMES | {"adjacency": weights},
    }
    for name, options in cases.items():
        loaded = load(speed, kind="arrivals", **CLASSES, **options)
        near, rules = (
            read_adjacency(weights, loaded.events.sensors),
            between_sensors(of_events(loaded.events, loaded.settings)),
        )
        adjacent = sum(set(rule.leaders) <= set(near[rule.successor.sensor]) for rule in rules[:25])
        yield name, len(rules), f"{adjacent} of {len(rules[:25])}", *kept_confidence(loaded.events, loaded.settings)


def records_a_tick():
    """A window of ten days slides over I-15's last three, as in a worker."""
    loaded = load(data_folder() / "utah_i15/speed.csv", window="10d", **CLASSES)
    events, first = loaded.events, 10 * TICKS_A_DAY
    for name, changes in {"Default": {}, "tlt": {"method": "tlt"}, "State rules": {"kind": "states"}}.items():
        settings = loaded.settings.model_copy(update=changes)
        summary, frames, published = summary_for(settings), RuleFrames(settings.grid), Published("i15", "json")
        sent, swapped = [], []
        summary.update(events[: first - 1])
        for row in range(first - 1, len(events)):
            summary.update(events[row : row + 1])
            if 6 * 12 - 1 <= events.ticks[row] % TICKS_A_DAY < 20 * 12:
                *deltas, _ = published.replace(encode_rules(summary.snapshot()().rules, frames, "json"), "")
                if events.ticks[row] % TICKS_A_DAY >= 6 * 12:
                    sent.append(len(deltas))
                    swapped.append(sum(dict(headers)["op"] != "update" for *_, headers in deltas))
        yield name, len(published), float(np.mean(sent)), max(sent), float(np.mean(swapped)), max(swapped)


def main():
    kept = "Confidence shown", "On a day left out", "Kept", "Kept on the last 30%"
    print_table(
        "Corridors", ["Road", "Rules between sensors", "With a leader", "Of the top 20, upstream", *kept], corridors()
    )
    print_table("METR-LA", ["Given", "Rules between sensors", "Of the top 25, adjacent", *kept], network())
    print_table(
        "Deltas a tick, from 06:00 to 20:00",
        ["I-15", "Rules", "Mean", "Most", "Adds and removals, mean", "Most"],
        records_a_tick(),
    )
    print_table("Lags found within one tick", ["Delay", "Cases", *METHODS], known_delays())
    print_table("Seeds in 100 with a rule between 8 independent sensors", ["Streams", "exact", "tlt"], false_rules())


if __name__ == "__main__":
    main()
