"""How long the command takes before it does any work, beside importing Numba and Polars."""

import os
import sys
from pathlib import Path

from benchmarks.timing import measure_command, print_table

_ROUNDS = 7


def main() -> None:
    # An installed package has its bytecode cached, and compiling it anew would swamp both sides.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    lagrules = Path(sys.executable).with_name("lagrules")
    mine = [lagrules, "mine", Path(__file__).parents[1] / "docs/figure1.csv", "--min-support", "0.2", "--max-lag", "5"]
    commands = {
        "import numba, polars": [sys.executable, "-c", "import numba, polars"],
        "lagrules --help": [lagrules, "--help"],
        "lagrules mine --help": [lagrules, "mine", "--help"],
        "lagrules mine figure1.csv --all": [*mine, "--all"],
        "lagrules mine figure1.csv": mine,
    }
    # Taking turns spreads the machine's noise evenly, and the fastest run is one with the kernels cached.
    rounds = [[measure_command(command) for command in commands.values()] for _ in range(_ROUNDS)]
    best = [
        (min(run.seconds for run in runs), min(run.cpu_seconds for run in runs)) for runs in zip(*rounds, strict=True)
    ]
    rows = [
        (name, wall, cpu, wall / best[0][0], cpu / best[0][1]) for name, (wall, cpu) in zip(commands, best, strict=True)
    ]
    print_table("Start-up", ["Command", "Seconds", "CPU seconds", "Times the import", "By CPU time"], rows)


if __name__ == "__main__":
    main()
