"""Programs that some tests need and that pip cannot install."""

import os
import shutil

import pytest


def program(*names):
    """The path of the first of `names` on PATH. Without one the test is skipped, unless the run must be whole."""
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    give_up = pytest.fail if os.environ.get("LAGRULES_REQUIRE_PROGRAMS") else pytest.skip
    return give_up(f"{names[0]} is not installed")
