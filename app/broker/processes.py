"""Child processes that never outlive their parent, and the loopback ports that they listen on."""

import os
import random
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from lagrules.models.errors import ConfigError

LOOPBACK = "127.0.0.1"
# Below the ports that systems give to outgoing connections, so none of those takes a port while its server restarts.
_SERVER_PORTS = range(12_000, 32_000)
_WATCH = "import os, signal, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), getattr(signal, 'SIGKILL', 15))"


class Child:
    """A process that appends its output to `log`.

    It has a session of its own, so that Ctrl-C reaches the parent alone, which can then stop its children in order.
    A parent that is killed stops nothing, so a watcher reads a pipe from it and kills the child when the pipe closes.
    """

    def __init__(self, command: Sequence[str | Path], log: Path, cwd: Path | None = None) -> None:
        self._log = log
        with log.open("ab") as output:
            self._log_start = output.tell()
            self._process = subprocess.Popen(
                command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        self._watcher = subprocess.Popen(
            [sys.executable, "-IS", "-c", _WATCH, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def output(self) -> str:
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def stop(self, timeout_seconds: float = 20) -> None:
        """Ask the process to end, and kill it if it does not."""
        self._process.terminate()
        try:
            self._process.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()

    def kill(self) -> None:
        self._process.kill()
        self._watcher.kill()
        self._watcher.communicate()
        self._process.wait()


def interrupt_on_termination() -> None:
    """Make SIGTERM and the closing of the terminal raise `KeyboardInterrupt`, so that they unwind as Ctrl-C does."""
    for number in signal.Signals:
        # One that is ignored, as under `nohup`, stays so.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def check_port(port: int, host: str = LOOPBACK) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise ConfigError(f"cannot listen on {host}:{port} ({reason.lower()}); choose another with --port") from None


def free_port(preferred: int | None = None) -> int:
    port = preferred
    for _ in range(100):
        try:
            check_port(port := port or random.SystemRandom().choice(_SERVER_PORTS))
        except ConfigError:
            port = None
        else:
            return port
    raise ConfigError(f"found no free port on {LOOPBACK}")
