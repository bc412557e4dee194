"""What the server of `tests.commands.Fork` does once, so that no command has to."""

import gc
import re
from importlib import import_module
from pathlib import Path

from lagrules.cli.main import _start_lightly

_start_lightly()
for name in "lagrules.agents.worker", "lagrules.api.rules", "lagrules.cli.commands.worker", "tests.commands":
    import_module(name)
import_module("tests.turns").compile_each_kernel_once()
import_module("tests.contract").check_all_that_is_published()
gc.freeze()

# A fork has only the thread that made it, and would wait for ever for the others of a pool.
_threads = " ".join(path.read_text() for path in Path("/proc/self/task").glob("*/comm"))
assert not re.search(r"polars-\d|async-exec", _threads), "some module makes Polars compute while it is imported"
