"""`frequent_itemsets` beside pyfim (`pip install pyfim`), both starting from the same Python lists.

Every case checks that the two agree. pyfim's time is that of the fastest of the algorithms tried, which is named.
"""

import random
from functools import partial

import fim
import numpy as np

import lagrules
from benchmarks.flows import flow_columns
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
    repeats = 2 if len(records) > 100_000 else 5
    ours = measure(lambda: lagrules.frequent_itemsets(records, min_support=min_support, maximal=maximal), repeats)
    options = {"target": "m" if maximal else "s", "supp": -least_count(min_support, len(records))}
    timings = {
        algorithm: measure(partial(getattr(fim, algorithm), records, **options), repeats, warm_up=False)
        for algorithm in algorithms
    }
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


def main():
    print_comparison("Frequent itemsets", "pyfim", cases())
    sweep = ((1000, 0.2), (10_000, 0.2), (10_000, 0.1), (10_000, 0.5))
    rows = (compare(f"{size:,}", paper_records(size), share, algorithms=["apriori"]) for size, share in sweep)
    print_comparison("The ends of the paper's sweeps of size and support", "Apriori", rows)


if __name__ == "__main__":
    main()
