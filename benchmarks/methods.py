"""The evaluation of Lee, Wang and Chen's paper, for all three methods, and a stream of a million ticks.

As in the paper, epsilon is a tenth of min_support and max_lag is 10. `--plots docs` runs the whole sweeps, not
only their ends, and draws the figures of docs/benchmarks.md; it needs `pip install matplotlib`.
"""

import argparse
import gc
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import streams, tick_by_tick
from benchmarks.timing import measure, once, print_table
from lagrules.mining.exact import frequent_episodes
from lagrules.mining.lossy.panes import Pane
from lagrules.mining.methods import summary_for
from lagrules.models.packing import compress
from tests.mining.streams import every, sticky_events

METHODS = ("exact", "lossydl", "tlt")
CONFIDENCES = (0.5, 0.7, 0.9)
USUAL_CONFIDENCE = 0.7


class Result(NamedTuple):
    method: str
    min_support: float
    min_confidence: float
    flushes: int
    state_kb: float
    lists_or_tables_kb: float
    update_us_a_tick: float
    mining_ms: float
    rules: int
    precision: float
    recall: float


def summarised(events, settings):
    summary = summary_for(settings)
    summary.update(events)
    return summary


def rules_of(summary):
    return list(summary.snapshot()().rules)


def keys_of(blocks, numbers):
    """One integer a rule. `numbers` gives an episode the same number in every call."""
    number = np.array([numbers.setdefault(episode, len(numbers)) for episode in blocks[0].episodes])
    keys = [number[block.precursor] << 32 | number[block.successor] << 8 | block.lag for block in blocks]
    return pl.Series(np.concatenate(keys))


def evaluate(events, min_support, confidences, **caps):
    results, numbers, true = [], {}, {}
    repeats = {"repeats": 1} if len(events) < 10_000 else {"repeats": 1, "warm_up": False}
    for method in METHODS:
        settings = partial(every, method=method, min_support=min_support, **caps)
        update = measure(partial(summarised, events, settings()), **repeats)
        parts = update.result.dump()
        panes = list(Pane.load_all(parts))
        lists = sum(len(segment.part) for pane in panes for segment in pane.segments)
        tables = sum(len(compress(pane.tables)) for pane in panes if len(pane.tables))
        stored = sum(pane.flushes for pane in panes), sum(map(len, parts.values())) / 1000, (lists + tables) / 1000
        for confidence in confidences:
            summary = summary_for(settings(min_confidence=confidence))
            summary.load(parts)
            mining = measure(partial(rules_of, summary), **repeats)
            keys = keys_of(mining.result, numbers)
            hits = keys.is_in(true.setdefault(confidence, keys).implode()).sum()
            times = update.seconds / len(events) * 1e6, mining.seconds * 1000
            scores = len(keys), hits / len(keys), hits / len(true[confidence])
            results.append(Result(method, min_support, confidence, *stored, *times, *scores))
    return results


def against_plain_python(name, events, min_support, max_items):
    caps = {"max_precursor_items": max_items, "max_successor_items": max_items}
    for method in METHODS[1:]:
        settings = every(method=method, min_support=min_support, **caps)
        arguments = float(settings.error_rate), settings.time_bound, settings.max_lag, max_items
        # The garbage collector would add its own walks over the tree's nodes to the plain version's time.
        gc.disable()
        plain = once(partial(tick_by_tick.summarise, events.rows(), method, *arguments))
        gc.enable()
        ours = measure(partial(summarised, events, settings))
        # What waits in the buffer has cost nothing yet, so our time is spread over the ticks in the tree alone.
        counted = sum(pane.events for pane in Pane.load_all(ours.result.dump()))
        ours_us, plain_us = ours.seconds / counted * 1e6, plain.seconds / len(events) * 1e6
        yield name, method, ours_us, plain_us, plain_us / ours_us


def check_plain_python(events):
    tree, _ = tick_by_tick.summarise(events.rows(), "tlt", 1e-9, 3, 10, 9)
    counts = sorted(node.count for node in tree.values())
    assert counts == sorted(frequent_episodes(events, 3, 1e-9, None)["support"]), "the plain version miscounts"


def plot(results, path, panels):
    """A row of panels for each data set. A panel is (x, y, the y axis's label, its scale)."""
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "lagrules", "font.size": 9})
    figure, grid = plt.subplots(len(results), len(panels), figsize=(9, 2.4 * len(results)), layout="constrained")
    for row, (name, rows) in zip(grid, results.items(), strict=True):
        for axes, (x, y, label, scale) in zip(row, panels, strict=True):
            supports = sorted({result.min_support for result in rows})
            fixed, value = ("min_confidence", USUAL_CONFIDENCE) if x == "min_support" else ("min_support", supports[1])
            for method, style in zip(METHODS, ("o-", "s--", "^:"), strict=True):
                line = [result for result in rows if result.method == method and getattr(result, fixed) == value]
                xs = [getattr(result, x) for result in line]
                axes.plot(xs, [getattr(result, y) for result in line], style, label=method, fillstyle="none")
            axes.set(xlabel=x, ylabel=label, yscale=scale, xticks=xs, title=f"{name}, {fixed} {value}")
            axes.set_ylim((0, 1.05) if scale == "linear" else (None, None))
            axes.minorticks_off()
            axes.yaxis.set_major_formatter("{x:g}")
    figure.legend(*grid[0][0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plots", type=Path, metavar="FOLDER")
    folder = parser.parse_known_args()[0].plots
    traffic, long = streams.pems_i405(slice(8, 11), classes=5)[:1440], sticky_events(0, 1_000_000, 3, 4, 0.9)
    cases = {
        "Traffic": (traffic, (0.03, 0.05, 0.07, 0.1)),
        "Climate": (streams.climate()[:124], (0.25, 0.3, 0.35, 0.4)),
    }
    header, results = [name.replace("_", " ") for name in Result._fields], {}
    for name, (events, supports) in cases.items():
        sweep, confidences = (supports, CONFIDENCES) if folder else ((supports[0], supports[-1]), [USUAL_CONFIDENCE])
        results[name] = [result for support in sweep for result in evaluate(events, support, confidences)]
        print_table(f"{name}: {len(events.sensors)} streams of {len(events):,} ticks", header, results[name])
    million = evaluate(long, 0.02, [USUAL_CONFIDENCE], max_precursor_items=3, max_successor_items=1)
    print_table("3 synthetic streams of 1,000,000 ticks; up to 3 precursor items and 1 successor item", header, million)
    check_plain_python(traffic[:60])
    print_table(
        "Updates, in microseconds a tick",
        ["Stream", "Method", "lagrules", "Plain Python", "Times as fast"],
        [
            *against_plain_python("Traffic, 5%, no cap", traffic, 0.05, 9),
            *against_plain_python("Synthetic, first 10,000 ticks, 2%, 3 items", long[:10_000], 0.02, 3),
        ],
    )
    if folder:
        precision = [(x, "precision", "Precision", "linear") for x in ("min_support", "min_confidence")]
        plot(results, folder / "methods-size.svg", [("min_support", "state_kb", "State, KB", "log"), *precision])
        mining = [(x, "mining_ms", "Mining, ms", "log") for x in ("min_support", "min_confidence")]
        update = "min_support", "update_us_a_tick", "Update, µs a tick", "log"
        plot(results, folder / "methods-time.svg", [update, *mining])


if __name__ == "__main__":
    main()
