"""`lagrules.frequent_episodes` beside Desbordante's AFEM, one thread each. Needs `pip install desbordante`.

Ours goes from a frame of states to a frame of episodes. AFEM's time is that of mining alone, without reading its file
or handing over its result. It counts occurrences slightly differently, so the numbers of episodes differ a little.
"""

import os
import tempfile
from functools import partial
from math import ceil
from pathlib import Path

import lagrules
from benchmarks.timing import measure, print_comparison, print_table

TIME_BOUND = 3


def afem(events, min_support):
    import desbordante

    lines = (
        " ".join(str(sensor * len(events.states) + code + 1) for sensor, code in enumerate(row)) + f"|{tick + 1}\n"
        for tick, row in enumerate(events.codes.tolist())
    )
    miner = desbordante.fem.AFEM()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "events.txt")).write_text("".join(lines))
        miner.load_data(sequence=str(path))
    mine = partial(miner.execute, minsup=ceil(min_support * len(events)), window_size=TIME_BOUND, threads=1)
    return measure(mine, repeats=1, warm_up=False), len(miner.get_frequent_episodes())


def main():
    # Both libraries read these when they are first imported.
    os.environ["NUMBA_NUM_THREADS"] = os.environ["POLARS_MAX_THREADS"] = "1"
    import polars as pl

    from benchmarks import streams
    from tests.mining.streams import sticky_events

    cases = [
        ("8 synthetic streams, 20,000 ticks, 5%", sticky_events(0, 20_000, 8, 4, 0.9), 0.05),
        ("8 synthetic streams, 2,000 ticks, 5%", sticky_events(1, 2000, 8, 4, 0.9), 0.05),
        ("utah_i15, 4 sensors, 5%", streams.utah_i15(slice(8, 12)), 0.05),
        ("pems_i405, 4 stations, 5%", streams.pems_i405(slice(8, 12), classes=2), 0.05),
    ]
    timings, sizes = [], []
    for name, events, min_support in cases:
        frame = pl.DataFrame(events.rows())
        ours = measure(partial(lagrules.frequent_episodes, frame, time_bound=TIME_BOUND, min_support=min_support), 5)
        its, its_size = afem(events, min_support)
        timings.append((name, ours, its))
        sizes.append((name, len(ours.result), its_size))
    print_comparison("Frequent episodes, time bound 3", "AFEM", timings)
    print_table("Episodes found", ["Case", "lagrules", "AFEM"], sizes)


if __name__ == "__main__":
    main()
