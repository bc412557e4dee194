"""How long each command takes to end after Ctrl-C, at the worst of several moments."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.inputs import USUAL, seed_of_today, write_flows
from benchmarks.timing import print_table
from lagrules.broker.launcher import Broker
from lagrules.broker.processes import free_port

_LAGRULES = Path(sys.executable).with_name("lagrules")
_EARLY, _SETTLED = (0.3, 1.0, 2.0), (1.0, 7.0)


def delay(arguments: Sequence[object], after_seconds: float, **environment: str) -> float | None:
    """Seconds from the signal to the exit, or None if the command had ended by itself."""
    with subprocess.Popen(
        [_LAGRULES, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        time.sleep(after_seconds)
        if process.poll() is not None:
            return None
        sent = time.perf_counter()
        process.send_signal(signal.SIGINT)
    return time.perf_counter() - sent


def main() -> None:
    rows = []

    def measure(name: str, arguments: Sequence[object], moments: Sequence[float], **environment: str) -> None:
        delays = [seconds for moment in moments if (seconds := delay(arguments, moment, **environment)) is not None]
        rows.append((name, len(delays), max(delays, default=None)))

    with TemporaryDirectory() as scratch:
        speeds, flows, config = (Path(scratch, name) for name in ("speed.csv", "flows.csv", "road.toml"))
        USUAL._replace(ticks=30_000, sensors=200).write(speeds, seed_of_today())
        write_flows(flows, 2_000_000, seed_of_today())
        measure("mine --all, compiling", ["mine", speeds, "--all"], _EARLY, NUMBA_CACHE_DIR=f"{scratch}/kernels")
        measure("mine --all", ["mine", speeds, "--all", "--min-support", 0.01], _EARLY)
        measure("backtest", ["backtest", speeds, "--cuts", "45,55", "--train-until", "2024-02-01"], _EARLY)
        for command in "mine", "survey":
            measure(command, [command, speeds, "--cuts", "45,55"], _EARLY)
        measure("flows", ["flows", flows], _EARLY)
        with Broker(Path(scratch, "kafka"), free_port()) as broker:
            draft = [_LAGRULES, "init", speeds, "--cuts", "45,55", "--brokers", broker.address]
            config.write_bytes(subprocess.run(draft, capture_output=True, check=True).stdout)
            for command in "seed", "replay":
                measure(command, [command, config, speeds], _EARLY)
            measure("worker", ["worker", config], (*_SETTLED, 4.0))
            measure("dashboard", ["dashboard", config, "--port", free_port()], _SETTLED)
            measure("rules --follow", ["rules", config, "--follow"], _EARLY)
        for command in "worker", "status":
            measure(f"{command}, with Kafka away", [command, config], (2.0,))
        measure("dashboard, with Kafka away", ["dashboard", config, "--port", free_port()], (3.0,))
        measure("broker", ["broker", "--port", free_port(), "--dir", Path(scratch, "own")], _SETTLED)
        measure("demo", ["demo"], (*_SETTLED, 12.0))
    print_table("Ctrl-C", ["Command", "Interruptions", "Longest, s"], rows)


if __name__ == "__main__":
    main()
