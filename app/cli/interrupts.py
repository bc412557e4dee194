"""Ctrl-C ends a command at once, whatever it is doing.

Python raises `KeyboardInterrupt` only between bytecodes, so a kernel, a Polars query or a call to a broker would run to
its end first. All of those release the interpreter's lock, so a thread that hears of the signal can end the process.
Nothing needs unwinding: what a command writes to Kafka counts only once it is whole.

An event loop that handles signals, as those of the worker and the dashboard do, takes them over from this thread.
"""

import os
import signal
import socket
from functools import cache
from threading import Thread

from lagrules.notes import clear_progress

INTERRUPTED = 128 + signal.SIGINT


@cache
def exit_on_ctrl_c() -> None:
    # A shell starts its background jobs with the signal ignored, and so it stays.
    if signal.getsignal(signal.SIGINT) != signal.default_int_handler:
        return
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.detach())
    signal.signal(signal.SIGINT, lambda *_: None)
    Thread(target=_await_ctrl_c, args=[signals], daemon=True).start()


def unwind_on_ctrl_c() -> None:
    """Have `KeyboardInterrupt` back, for a command that must stop its children or delete a folder."""
    if signal.set_wakeup_fd(-1) != -1:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _await_ctrl_c(signals: socket.socket) -> None:
    while signal.SIGINT not in signals.recv(1):
        pass
    try:
        clear_progress()
    finally:
        os._exit(INTERRUPTED)
