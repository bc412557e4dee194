"""Each feature on files, through Python and the command line and beside its peer, as the input grows along each axis.

Every run is a process of its own, whose peak memory is given. Python's time is that of the call, from the file to a
frame, after a call on the small input. The command's includes starting and writing JSON Lines.

Usage: [FEATURE ...] [--seed N], such as frequent_episodes or "mine --all"; without one, all of them.
"""

import argparse
import json
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.inputs import FLOWS, STREAMS, seed_of_today, ways_to_mine, write_flows
from benchmarks.timing import measure_command, print_table

LAGRULES = [sys.executable, "-m", "lagrules"]


class Job(NamedTuple):
    path: str
    options: dict[str, Any]
    function: str | None = None
    command: str | None = None
    peer: str | None = None
    """A function of `benchmarks.one_call`."""


def jobs_in(folder: Path, seed: int) -> dict[str, dict[str, Job]]:
    """By feature and input."""
    jobs = defaultdict(dict)
    for size, stream in STREAMS.items():
        stream.write(path := folder / f"{size}.csv", seed)
        on_file, cuts = partial(Job, str(path)), {"cuts": stream.cuts}
        for feature, options in ways_to_mine(stream).items():
            jobs[feature][size] = on_file(cuts | options, "mine", "mine")
        labels = [f"state{state}" for state in range(stream.states)]
        lowest = cuts | {"labels": labels, "targets": labels[:1], "max_lag": stream.lags}
        jobs["mine --targets"][size] = on_file(lowest, "mine", "mine", "boosting")
        split = {"train_until": stream.time_of(int(0.7 * stream.ticks)).isoformat()}
        jobs["backtest --targets"][size] = on_file(lowest | split, "backtest", "backtest", "boosting")
        report = {"report": str(folder / "report.html"), "max_lag": stream.lags}
        jobs["mine --report"][size] = on_file(cuts | report, command="mine")
        if size != "10x lags":
            support = {"min_support": round(0.6 / stream.states, 3)}
            jobs["frequent_episodes"][size] = on_file(cuts | support, "frequent_episodes", peer="afem")
            jobs["init"][size] = on_file({}, command="init")
    for size, count in FLOWS.items():
        write_flows(path := folder / f"flows {size}.csv", count, seed)
        jobs["flows"][size] = Job(str(path), {"window": "5m"}, "mine_flows", "flows")
        items = str(path.with_suffix(".dat"))
        jobs["frequent_itemsets"][size] = Job(items, {"min_support": 0.01}, "frequent_itemsets", peer="pyfim")
    return jobs


def through_command(job: Job) -> tuple[float | None, float | None]:
    if not job.command:
        return None, None
    flags = [_flag(key, value) for key, value in job.options.items()] + ["--format=jsonl"] * (job.command != "init")
    timing = measure_command([*LAGRULES, job.command, job.path, *flags])
    return timing.seconds, timing.peak_mb


def through_python(function: str | None, jobs: list[Job], output: Path) -> tuple[Any, Any, Any]:
    """The rows and seconds of the last of `jobs`, and the peak memory."""
    if not function:
        return None, None, None
    calls = json.dumps([(job.path, job.options) for job in jobs])
    timing = measure_command([sys.executable, "-m", "benchmarks.one_call", function, calls], output)
    return *json.loads(output.read_text()), timing.peak_mb


def rows_of(feature: str, jobs: dict[str, Job], output: Path) -> list[tuple[object, ...]]:
    # This run compiles the kernels that are not yet cached.
    through_python(jobs["usual"].function, [jobs["small"], jobs["usual"]], output)
    rows = []
    for size, job in jobs.items():
        found, seconds, peak = through_python(job.function, [jobs["small"], job], output)
        _, its_seconds, its_peak = through_python(job.peer, [jobs["small"], job], output)
        peer = job.peer, its_seconds, its_peak, its_seconds and its_seconds / seconds
        rows.append((feature if size == "small" else "", size, found, seconds, peak, *through_command(job), *peer))
    return rows


def _flag(key: str, value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else value
    return f"--{key.replace('_', '-')}" + ("" if value is True else f"={text}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features", nargs="*")
    parser.add_argument("--seed", type=int, default=seed_of_today())
    asked = parser.parse_args()
    with TemporaryDirectory() as name:
        every, output = jobs_in(Path(name), asked.seed), Path(name, "timing.json")
        if unknown := set(asked.features) - every.keys():
            parser.error(f"{min(unknown)!r} is not a feature; try {', '.join(every)}")
        rows = [row for feature in asked.features or every for row in rows_of(feature, every[feature], output)]
    header = ["Feature", "Input", "Rows", "Python, s", "MB", "Command, s", "MB", "Peer", "s", "MB", "Times as fast"]
    print_table(f"Files, seed {asked.seed}", header, rows)


if __name__ == "__main__":
    main()
