"""Notes and progress, on standard error. Progress shows only on a terminal, and only once work has taken a while."""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CONTROL_CHARACTERS = r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_PATIENCE_SECONDS = 0.7


def printable(text: str) -> str:
    """`text` without the characters that a terminal would obey."""
    return re.sub(CONTROL_CHARACTERS, "\ufffd", text)


def note(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar while the block runs, which may call what it is given with each amount of work done.

    The bar also says when Numba is compiling, which is the long wait of a first run.
    """
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    done, finished = 0.0, threading.Event()

    def advance(amount: float) -> None:
        nonlocal done
        done += amount

    def show() -> None:
        if finished.wait(_PATIENCE_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(description, total=total)
            while not finished.wait(0.1):
                count = f" ({done:,.0f})" if done and total is None else ""
                text = "Compiling kernels (first run only)" if _compiling() else printable(description) + count
                bar.update(task, description=text, completed=done)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield advance
    finally:
        finished.set()
        thread.join()


def _compiling() -> bool:
    """Whether the main thread is in Numba's compiler, rather than loading what it compiled before."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and frame.f_code.co_name != "compile_extra":
        frame = frame.f_back
    return frame is not None
