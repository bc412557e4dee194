import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.kafka.harness import Site
from tests.programs import program

pytestmark = pytest.mark.kafka
PAGE = Path(__file__).parents[2] / "docs" / "clients.md"
RULE = "When A is congested, B is congested 15 minutes later"


def test_each_example_runs_as_written(broker, prefix, tmp_path):
    program("kcat")
    text = PAGE.read_text().replace("localhost:9092", broker).replace("sensors.", f"{prefix}.in.")
    text = text.replace("lagrules.rules", f"{prefix}.rules").replace('"lagrules"', f'"{prefix}"')
    (_, config), *examples = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)

    def run(language, code):
        interpreter = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}[language]
        return subprocess.run([*interpreter, code], check=True, stdout=subprocess.PIPE, text=True, timeout=180).stdout

    with closing(Site(broker, prefix, tmp_path)) as site:
        site.config.write_text(config)
        site.start().ready()
        for producer in examples[:2]:
            run(*producer)
        rules = site.mined("road", "2024-05-08T00:00:00Z")
        assert site.events("road")[-1]["states"] == {"A": "congested", "B": "free"}
        folded, printed, followed = (run(*consumer) for consumer in examples[2:])
    assert sorted(folded.splitlines()) == sorted(rule["sentence"] for rule in rules.values())
    assert re.search(rf"^op=add,seq=\d+,as_of=\S+ road/\S+ .*{RULE}", printed, re.MULTILINE)
    assert f"add {RULE}" in followed
    assert followed.endswith(f"{len(rules)} rules\n")
