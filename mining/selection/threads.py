"""Successors are independent, and the kernels run without the interpreter's lock."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

# Between kernels the threads take turns, so more than a few gain nothing, and nor do any on a short window.
_MAX_THREADS = 4
_LEAST_TICKS = 4000


def in_threads(work: Callable[[_Job], _Result], jobs: Sequence[_Job], ticks: int) -> list[_Result]:
    """`work` for each job, in order, where each takes a time that grows with `ticks`."""
    if ticks < _LEAST_TICKS:
        return list(map(work, jobs))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        return list(pool.map(work, jobs))
