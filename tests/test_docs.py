"""The examples in docstrings and in the manual run, its links lead somewhere, and it lists every key."""

import doctest
import os
import re
import shutil
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import walk_packages
from typing import get_args

import pytest

import lagrules
from lagrules.models.config import Config
from lagrules.models.options import Options
from tests.examples import Reader, blocks_of

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
NOT_RUN = {
    "make test": "it installs the project and runs these tests; tests/kafka/test_demo.py runs the demo",
    "docker compose": "it needs a Docker engine; tests/deploy checks what can be checked without one",
    "-m benchmarks": "benchmarks need peers, public data sets and an idle machine",
}
"""An `sh` block that holds one of these is left out, for the reason given. Any other block must run."""


def excuses_of(block):
    return {words for words in NOT_RUN if block.language == "sh" and words in block.text}


@pytest.fixture
def follow(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    # Results and notes then come in the order that a terminal shows.
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    with Reader() as reader:
        yield lambda page: reader.follow([block for block in blocks_of(page) if not excuses_of(block)])


def pages_with_examples():
    for name, path in PAGES.items():
        if "```" in (page := path.read_text("utf-8")):
            yield pytest.param(page, id=name, marks=[pytest.mark.kafka] if "$ lagrules broker" in page else [])


@pytest.mark.parametrize("page", list(pages_with_examples()))
def test_examples(page, follow):
    follow(page)


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ("```console\n$ echo one two\none ... three\n```", "is not"),
        ("```console\n$ false | cat\n```", "exit status 1"),
        ("```console\n$ lagrules mine nowhere.csv\n```", "(?s)No such file.*exit status 2"),
        ("```console\n$ echo gone &\nready\n```", "gone"),
        ("```console\n$ lagrules dashboard road.toml &\n```", "give --port"),
        ("```pycon\n>>> 1 + 1\n3\n```", "went otherwise"),
        ("```sh\nlagrules mine docs/speed.csv\n```", "nothing runs this"),
        ("Save `road.toml`:\n\n```toml\n[kafka]\n```", "no example uses road.toml"),
        ("- Then:\n  ```console\n  $ true\n  ```", "a fence is indented"),
    ],
)
def test_an_example_that_is_wrong_or_not_run_fails(page, complaint, follow):
    with pytest.raises(AssertionError, match=complaint):
        follow(page)


def test_every_excuse_is_needed():
    blocks = [block for path in PAGES.values() for block in blocks_of(path.read_text("utf-8"))]
    assert set().union(*map(excuses_of, blocks)) == NOT_RUN.keys()


def test_docstrings():
    modules = [import_module(found.name) for found in walk_packages(lagrules.__path__, "lagrules.")]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results)
    assert not sum(result.failed for result in results)


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def keys_of(annotation):
    """The keys of the options in a type, and of those within them."""
    if isinstance(annotation, type) and issubclass(annotation, Options):
        for name, field in annotation.model_fields.items():
            yield name
            yield from keys_of(field.annotation)
    for argument in get_args(annotation):
        yield from keys_of(argument)


def keys_listed(section):
    """Those in the first column of the tables under the section's heading."""
    page = PAGES["configuration.md"].read_text("utf-8")
    text = page.partition(f"\n## {section.replace('_', ' ').capitalize()}\n")[2].partition("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", text, re.MULTILINE))
    return set(re.findall(r"[a-z][a-z\d_]*", cells))


@pytest.mark.parametrize("section", Config.model_fields)
def test_every_key_is_on_one_page(section):
    keys = set(keys_of(Config.model_fields[section].annotation))
    as_for_groups = keys_listed("groups") if section == "networks" else set()
    assert keys_listed(section) | as_for_groups == keys


def test_the_code_names_only_pages_that_exist():
    folders = ("agents", "app", "benchmarks", "deploy", "mining", "models")
    files = [ROOT / "docker-compose.yml", *(path for folder in folders for path in (ROOT / folder).rglob("*.*"))]
    texts = [path.read_text("utf-8") for path in files if path.suffix in (".py", ".toml", ".yaml", ".yml")]
    named = set(re.findall(r"docs/(\w+\.md)", "\n".join(texts)))
    assert named
    assert named <= PAGES.keys()
