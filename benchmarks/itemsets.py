"""`frequent_itemsets` beside pyfim (`pip install pyfim`), both starting from the same file, and from lists.

Every case checks that the two agree. pyfim's time is that of the fastest of the algorithms tried, which is named.
Usage: [files], to time only the files
"""

import random
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import fim
import numpy as np

import lagrules
from benchmarks.flows import flow_columns
from benchmarks.inputs import FLOWS, seed_of_today, write_flows
from benchmarks.timing import Timing, data_folder, measure, print_comparison
from lagrules.models.thresholds import least_count

BEST = ("fpgrowth", "eclat")


def paper_records(count, seed=0):
    """The paper's shape: 20 items, 2 to 20 in a record."""
    draw = random.Random(seed)
    return [draw.sample("ABCDEFGHIJKLMNOPQRST", draw.randint(2, 20)) for _ in range(count)]


def sparse_records(count, seed=0):
    """Up to 10 of 15,000 whole numbers, a few of them common and most rare, as in a shop's baskets."""
    return [list(set(row)) for row in (np.random.default_rng(seed).zipf(1.2, (count, 10)) % 15_000).tolist()]


def flow_records(count):
    columns = [[f"{column.name}={value}" for value in column.to_list()] for column in flow_columns(count)]
    return list(map(list, zip(*columns, strict=True)))


def compare(name, records, min_support, maximal=True, algorithms=BEST) -> tuple[str, Timing, Timing]:
    """`records` are lists, or the path of a FIMI file."""

    def lists():
        return [line.split() for line in records.read_text().splitlines()] if isinstance(records, Path) else records

    def pyfim(algorithm):
        return getattr(fim, algorithm)(lists(), target="m" if maximal else "s", supp=-least_count(min_support, size))

    size = len(lists())
    repeats = 2 if size > 100_000 else 5
    ours = measure(lambda: lagrules.frequent_itemsets(records, min_support=min_support, maximal=maximal), repeats)
    timings = {algorithm: measure(partial(pyfim, algorithm), repeats, warm_up=False) for algorithm in algorithms}
    best = min(timings, key=lambda algorithm: timings[algorithm].seconds)
    # pyfim leaves out an itemset that every record holds.
    found = {(frozenset(items), count) for items, count, support in ours.result.rows() if support < 1}
    assert found == {(frozenset(items), count) for items, count in timings[best].result}, name
    case = f"{name}, {min_support * 100:g}%: {len(ours.result):,} {'maximal' if maximal else 'frequent'} ({best})"
    return case, ours._replace(result=None), timings[best]._replace(result=None)


def cases():
    yield compare("Paper's shape, 1,000", paper_records(1000), 0.2)
    yield compare("Paper's shape, 10,000", paper_records(10_000), 0.2, algorithms=(*BEST, "apriori"))
    yield compare("Paper's shape, 10,000", paper_records(10_000), 0.2, maximal=False)
    yield compare("Paper's shape, 10,000", paper_records(10_000), 0.1)
    yield compare("Paper's shape, 200,000", paper_records(200_000), 0.2)
    for name, supports in {"chess": (0.9, 0.7, 0.4), "mushroom": (0.4, 0.2, 0.01)}.items():
        records = [line.split() for line in (data_folder() / "fimi" / f"{name}.dat").read_text().splitlines()]
        for min_support in supports:
            yield compare(name, records, min_support)
        yield compare(name, records, supports[1], maximal=False)
    for min_support in (0.001, 0.0002):
        yield compare("Sparse, 80,000", sparse_records(80_000), min_support)
    # Last, since freeing these leaves the heap in pieces, which would slow both sides of the small cases.
    yield compare("1,000,000 flows", flow_records(1_000_000), 0.01, algorithms=(*BEST, "relim"))


def files(seed):
    with TemporaryDirectory() as folder:
        for count in FLOWS["usual"], FLOWS["10x flows"]:
            write_flows(path := Path(folder, "flows.csv"), count, seed)
            yield compare(f"{count:,} flows", path.with_suffix(".dat"), 0.01)
        path.with_suffix(".dat").write_text(
            "".join(f"{' '.join(map(str, row))}\n" for row in sparse_records(100_000, seed))
        )
        yield compare("Sparse, 100,000", path.with_suffix(".dat"), 0.001)


def main():
    print_comparison(f"Frequent itemsets from files, seed {seed_of_today()}", "pyfim", files(seed_of_today()))
    if sys.argv[1:] == ["files"]:
        return
    print_comparison("Frequent itemsets", "pyfim", cases())
    sweep = ((1000, 0.2), (10_000, 0.2), (10_000, 0.1), (10_000, 0.5))
    rows = (compare(f"{size:,}", paper_records(size), share, algorithms=["apriori"]) for size, share in sweep)
    print_comparison("The ends of the paper's sweeps of size and support", "Apriori", rows)


if __name__ == "__main__":
    main()
