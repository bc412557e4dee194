import doctest
from pathlib import Path


def test_the_python_page():
    result = doctest.testfile(
        str(Path(__file__).parents[2] / "docs/python.md"), module_relative=False, encoding="utf-8"
    )
    assert result.attempted
    assert not result.failed
