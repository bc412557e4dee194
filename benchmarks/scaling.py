"""Each feature through the command line and through Python, on seeded inputs that grow along one axis at a time.

Every run is a process of its own, whose peak memory is given. The command's time includes starting and writing JSON
Lines. Python's is that of the call alone, from the same file to a frame, after a call on the small input.
"""

import json
import sys
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

import lagrules
from benchmarks.flows import flow_columns
from benchmarks.timing import measure, measure_command, print_table

SEED = 2718
START, STEP = datetime(2024, 1, 1), timedelta(minutes=5)


class Stream(NamedTuple):
    ticks: int
    sensors: int
    states: int
    lags: int


USUAL = Stream(ticks=4032, sensors=8, states=3, lags=10)
STREAMS = {
    "small": Stream(ticks=400, sensors=3, states=2, lags=3),
    "usual": USUAL,
    **{f"10x {axis}": USUAL._replace(**{axis: 10 * size}) for axis, size in USUAL._asdict().items()},
}
FLOWS = {"small": 1000, "usual": 100_000, "10x flows": 1_000_000}
COMMANDS = {"mine": "mine", "backtest": "backtest", "mine_flows": "flows"}


def write_stream(path, stream):
    """States last about ten ticks, and every second sensor mostly follows the one before it, two ticks later."""
    random, shape = np.random.default_rng(SEED), (stream.ticks, stream.sensors)
    codes = np.cumsum((random.random(shape) < 0.1) * random.integers(1, stream.states, shape), axis=0) % stream.states
    leaders = codes[:-2, : stream.sensors - 1 : 2]
    codes[2:, 1::2] = np.where(random.random(leaders.shape) < 0.85, leaders, codes[2:, 1::2])
    names = pl.Series([f"state{code}" for code in range(stream.states)])
    times = pl.datetime_range(START, START + (stream.ticks - 1) * STEP, STEP, eager=True)
    pl.DataFrame({"time": times, **{f"s{s}": names[column] for s, column in enumerate(codes.T)}}).write_csv(path)


def write_flows(path, count):
    """A thousand flows a second, each of which lasts ten seconds."""
    end = pl.lit(START) + pl.duration(milliseconds=pl.int_range(count))
    flows = flow_columns(count, SEED).with_columns(ts=end - timedelta(seconds=10), te=end)
    flows.write_csv(path, datetime_format="%F %T")


def features(stream):
    """Each feature's function and options. Those that list all they find get a support that follows a state's share."""
    lags, support = {"max_lag": stream.lags}, {"min_support": round(0.3 / stream.states, 3)}
    caps = {"max_precursor_items": 2, "max_successor_items": 1}
    split = START + int(0.7 * stream.ticks) * STEP
    return {
        "mine": ("mine", lags),
        "mine --all": ("mine", {"all": True, **lags, **support, **caps}),
        "mine --method lossydl": ("mine", {"method": "lossydl", **lags, **support}),
        "mine --method tlt": ("mine", {"method": "tlt", **lags, **support}),
        "frequent_episodes": ("frequent_episodes", {"max_items": 2, **support}),
        "backtest": ("backtest", {"train_until": split.isoformat(), **lags}),
    }


def jobs_in(folder):
    """By feature and input: the function, its file and its options."""
    jobs = {}
    for size, stream in STREAMS.items():
        write_stream(path := folder / f"{size}.csv", stream)
        for feature, (function, options) in features(stream).items():
            if "max_lag" in options or size != "10x lags":
                jobs.setdefault(feature, {})[size] = function, str(path), options
    for size, count in FLOWS.items():
        write_flows(path := folder / f"flows {size}.csv", count)
        jobs.setdefault("flows", {})[size] = "mine_flows", str(path), {}
    return jobs


def through_command(function, path, options):
    if function not in COMMANDS:
        return None, None
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in options.items()]
    timing = measure_command([sys.executable, "-m", "lagrules", COMMANDS[function], path, "--format=jsonl", *flags])
    return timing.seconds, timing.peak_mb


def through_python(jobs, output):
    timing = measure_command([sys.executable, "-m", "benchmarks.scaling", json.dumps(jobs)], output)
    return *json.loads(output.read_text()), timing.peak_mb


def call_in_turn(jobs):
    """In the process of one run: print the rows, seconds and CPU seconds of the last job."""
    for function, path, options in jobs:
        timing = measure(partial(getattr(lagrules, function), path, **options), repeats=1, warm_up=False)
    print(json.dumps([len(timing.result), timing.seconds, timing.cpu_seconds]))


def main():
    print_table("Streams", ["Input", *map(str.title, Stream._fields)], [(n, *each) for n, each in STREAMS.items()])
    print_table("Flows", ["Input", "Flows"], FLOWS.items())
    header = ["Input", "Rows", "Python, s", "CPU, s", "Peak, MB", "Command, s", "Peak, MB"]
    with TemporaryDirectory() as name:
        output = Path(name) / "timing.json"
        every = jobs_in(Path(name))
        # This run compiles the kernels that are not yet cached.
        through_python([jobs["usual"] for jobs in every.values()], output)
        for feature, jobs in every.items():
            rows = [
                (size, *through_python([jobs["small"], job], output), *through_command(*job))
                for size, job in jobs.items()
            ]
            print_table(feature, header, rows)


if __name__ == "__main__":
    if sys.argv[1:]:
        call_in_turn(json.loads(sys.argv[1]))
    else:
        main()
