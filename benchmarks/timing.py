"""How every benchmark measures and reports."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import psutil


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    result: Any
    peak_mb: float | None = None


def measure(call: Callable[[], Any], repeats: int = 3, warm_up: bool = True) -> Timing:
    """The fastest of `repeats` calls, after one untimed call that loads kernels and fills caches."""
    if warm_up:
        call()
    timings = []
    for _ in range(repeats):
        start, cpu_start = time.perf_counter(), time.process_time()
        result = call()
        timings.append(Timing(time.perf_counter() - start, time.process_time() - cpu_start, result))
    return min(timings, key=lambda timing: timing.seconds)


def once(call: Callable[[], Any]) -> Timing:
    return measure(call, repeats=1, warm_up=False)


def measure_command(command: Sequence[str | Path], output: str | Path = os.devnull) -> Timing:
    """One run of a program, with its peak resident memory. Its standard output goes to the file `output`."""
    start, peak = time.perf_counter(), 0
    with Path(output).open("wb") as sink, TemporaryFile() as notes:
        process = psutil.Popen(command, stdout=sink, stderr=notes)
        # Sampled, since the kernel's own figure starts from the size of the parent that forked.
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        if ended[1]:
            notes.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{notes.read().decode()}")
    return Timing(seconds, ended[2].ru_utime + ended[2].ru_stime, None, peak / 1e6)


def peak_mb(pid: int) -> float:
    """The most resident memory that a running process has had. Linux only."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def data_folder() -> Path:
    if "LAGRULES_DATA" not in os.environ:
        sys.exit("Set LAGRULES_DATA to the folder of public data sets.")
    return Path(os.environ["LAGRULES_DATA"])


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, with floats to three significant digits."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for row in cells:
        print("| " + " | ".join(map(str.ljust, row, widths)) + " |", flush=True)


def print_comparison(title: str, peer: str, cases: Iterable[tuple[str, Timing, Timing]]) -> None:
    """Print each case's name, our timing and the peer's, with how many times as fast we are."""
    header = ["Case", "lagrules, s", f"{peer}, s", "Times as fast", "By CPU time"]
    rows = [
        (name, ours.seconds, its.seconds, its.seconds / ours.seconds, its.cpu_seconds / ours.cpu_seconds)
        for name, ours, its in cases
    ]
    print_table(title, header, rows)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
