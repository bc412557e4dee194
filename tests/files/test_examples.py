import doctest
from importlib import import_module
from pathlib import Path

import pytest


def test_the_python_page():
    result = doctest.testfile(
        str(Path(__file__).parents[2] / "docs/python.md"), module_relative=False, encoding="utf-8"
    )
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("name", ["api", "miner", "files.headers", "files.drafting", "mining.times", "mining.breaks"])
def test_docstrings(name):
    result = doctest.testmod(import_module(f"lagrules.{name}"))
    assert result.attempted
    assert not result.failed
