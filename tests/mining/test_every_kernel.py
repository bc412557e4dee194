"""Every kernel runs as plain Python, and compiled with its indices checked, which in use they are not.

Numba reads both settings when it is imported, so each run is a process of its own: this module, as a script.
"""

import ast
import json
import os
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from numba.core.cpu import CPUContext

import lagrules.mining
from lagrules.mining.bits import count_both
from tests.mining.kernel_cases import CASES

MINING = Path(lagrules.mining.__file__).parent


def kernels():
    """The module and name of each function that the source marks as a kernel."""
    return {
        (".".join(["lagrules.mining", *path.relative_to(MINING).with_suffix("").parts]), node.name)
        for path in MINING.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.FunctionDef) and "kernel" in map(ast.unparse, node.decorator_list)
    }


def results():
    return json.loads(json.dumps({case.__name__: case() for case in CASES}))


def run_plain():
    """The results, and the kernels that were called."""
    called = set()

    def note_call(frame, event, argument):
        called.add((frame.f_globals.get("__name__"), frame.f_code.co_name))

    threading.settrace(note_call)
    sys.settrace(note_call)
    return results(), kernels() & called


def run_checked():
    """The results, and the kernels that were compiled."""
    with pytest.raises(IndexError):
        count_both(np.zeros(2, np.uint64), np.zeros(1, np.uint64))
    return results(), {key for key in kernels() if getattr(import_module(key[0]), key[1]).signatures}


def run_cached():
    """The results, from a process in which Numba never got ready to compile. A missing symbol would abort it."""
    with patch.object(CPUContext, "load_additional_registries", side_effect=AssertionError("a kernel was not cached")):
        return results(), kernels()


def in_a_process(run, **settings):
    environment = {**os.environ, **settings, "PYTHONPATH": os.pathsep.join(sys.path)}
    # Hashes wrap around on purpose, and Numba cannot cache some code that it has not optimised.
    warnings = ["-Werror", "-Wignore:overflow encountered in scalar", "-Wignore:Cannot cache compiled function"]
    command = [sys.executable, *warnings, "-m", __name__, run.__name__]
    found, reached = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    missed = sorted(".".join(key) for key in kernels() - set(map(tuple, reached)))
    assert reached
    assert not missed, f"no case in tests/mining/kernel_cases.py runs {', '.join(missed)}"
    return found


def test_every_kernel_runs_as_plain_python():
    assert in_a_process(run_plain, NUMBA_DISABLE_JIT="1") == results()


def test_every_kernel_loads_without_the_compiler():
    cached = results()
    assert in_a_process(run_cached) == cached


@pytest.mark.long
def test_every_kernel_stays_within_bounds(tmp_path):
    # Numba's cache does not tell checked code from unchecked, so all is compiled anew. Optimising it would take long.
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_OPT": "0"}
    assert in_a_process(run_checked, **settings) == results()


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](), default=list))
