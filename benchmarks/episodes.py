"""`lagrules.frequent_episodes` beside Desbordante's AFEM, with the same number of threads.

Ours goes from a frame of states to a frame of episodes. AFEM's time is that of mining alone, without reading its file
or handing over its result. It counts occurrences slightly differently, so the numbers of episodes differ a little.
Neither side caps items, so the more sensors a case has, the higher its support must be.
"""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from math import ceil
from multiprocessing import get_context
from pathlib import Path

import polars as pl

import lagrules
from benchmarks import streams
from benchmarks.timing import Timing, measure, once, print_comparison, print_table
from tests.mining.streams import sticky_events

TIME_BOUND = 3


def write_for_afem(events, path):
    lines = (
        " ".join(str(sensor * len(events.states) + code + 1) for sensor, code in enumerate(row)) + f"|{tick + 1}\n"
        for tick, row in enumerate(events.codes.tolist())
    )
    path.write_text("".join(lines))


def afem(events, min_support, threads, whole=False):
    """The time of mining alone or, if `whole`, from AFEM's own kind of file to its episodes in Python."""
    import desbordante

    miner = desbordante.fem.AFEM()
    with tempfile.TemporaryDirectory() as folder:
        write_for_afem(events, path := Path(folder, "events.txt"))
        loading = once(partial(miner.load_data, sequence=str(path)))
    least = ceil(min_support * len(events))
    mining = once(partial(miner.execute, minsup=least, window_size=TIME_BOUND, threads=threads))
    listing = once(lambda: len(miner.get_frequent_episodes()))
    timed = (loading, mining, listing) if whole else (mining,)
    return Timing(sum(step.seconds for step in timed), sum(step.cpu_seconds for step in timed), listing.result)


def compare(name, events, min_support, threads):
    mine = partial(lagrules.frequent_episodes, pl.DataFrame(events.rows()), TIME_BOUND, min_support)
    case = f"{name}, {min_support:.0%}" + f", {threads} threads" * (threads > 1)
    return case, measure(lambda: len(mine()), 5), afem(events, min_support, threads)


def main():
    synthetic = ("8 synthetic streams, 20,000 ticks", sticky_events(0, 20_000, 8, 4, 0.9), 0.05)
    i15, i405 = streams.utah_i15(), streams.pems_i405(slice(None), classes=2)
    cases = {
        1: [
            synthetic,
            ("8 synthetic streams, 2,000 ticks", sticky_events(1, 2000, 8, 4, 0.9), 0.05),
            ("utah_i15, 4 sensors", streams.utah_i15(slice(8, 12)), 0.05),
            ("utah_i15, all 19", i15, 0.87),
            ("utah_i15, all 19", i15, 0.9),
            ("pems_i405, 4 stations", streams.pems_i405(slice(8, 12), classes=2), 0.05),
            ("pems_i405, all 22", i405, 0.33),
            ("pems_i405, all 22", i405, 0.4),
        ],
        2: [synthetic, ("pems_i405, all 22", i405, 0.33)],
    }
    results = []
    for threads, some in cases.items():
        # Both libraries read these when they are first imported, so each number of threads needs a new process.
        os.environ["NUMBA_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = str(threads)
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            results += [pool.submit(compare, *case, threads).result() for case in some]
    print_comparison(f"Frequent episodes, time bound {TIME_BOUND}", "AFEM", results)
    print_table("Episodes found", ["Case", "lagrules", "AFEM"], [(c, a.result, b.result) for c, a, b in results])


if __name__ == "__main__":
    main()
