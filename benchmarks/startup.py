"""How long the command takes before it does any work, beside importing Numba and Polars."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import measure_command, print_table

_ROUNDS = 15


def main() -> None:
    # An installed package has its bytecode cached, and compiling it anew would swamp both sides.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    lagrules = Path(sys.executable).with_name("lagrules")
    docs = Path(__file__).parents[1] / "docs"
    mine = [lagrules, "mine", docs / "figure1.csv", "--min-support", "0.2", "--max-lag", "5"]
    commands = {
        # Only the peers bring SciPy. Numba would import it and our command does not, which would flatter us.
        "import numba, polars": [sys.executable, "-c", "import sys; sys.modules['scipy'] = None; import numba, polars"],
        "lagrules --help": [lagrules, "--help"],
        "lagrules mine figure1.csv --all": [*mine, "--all"],
        "lagrules mine figure1.csv": mine,
    }
    # Taking turns spreads the machine's noise evenly, and the fastest run is one with the kernels cached.
    rounds = [[measure_command(command) for command in commands.values()] for _ in range(_ROUNDS)]
    best = [
        (min(run.seconds for run in runs), min(run.cpu_seconds for run in runs)) for runs in zip(*rounds, strict=True)
    ]
    with TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        best.append(measure_command([lagrules, "mine", docs / "speed.csv"])[:2])
    names = [*commands, "lagrules mine speed.csv, the first run"]
    rows = [
        (name, wall, cpu, wall / best[0][0], cpu / best[0][1]) for name, (wall, cpu) in zip(names, best, strict=True)
    ]
    print_table("Start-up", ["Command", "Seconds", "CPU seconds", "Times the import", "By CPU time"], rows)


if __name__ == "__main__":
    main()
