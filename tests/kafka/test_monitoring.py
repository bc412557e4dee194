"""The compose file's configuration, simulator and workers, watched by a real Prometheus."""

import json
import re
import shutil
import sys
import urllib.parse
import urllib.request
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
import yaml

from lagrules.broker.processes import Child, free_port
from tests.kafka.harness import Site, wait_for
from tests.programs import program

pytestmark = pytest.mark.kafka
DEPLOY = Path(__file__).parents[2] / "deploy"


def test_every_panel_has_data_and_every_alert_names_series_that_exist(broker, prefix, tmp_path):
    prometheus, address = program("prometheus"), f"127.0.0.1:{free_port()}"

    def query(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with suppress(OSError), urllib.request.urlopen(url) as answer:
            return json.load(answer)["data"]["result"]
        return []

    with closing(Site(broker, prefix, tmp_path)) as site, ExitStack() as stack:
        config = (DEPLOY / "lagrules.toml").read_text().replace('topic = "', f'topic = "{prefix}.')
        site.config.write_text(config.replace('"kafka:19092"', f'"{broker}"\nprefix = "{prefix}"'))
        scraping = (DEPLOY / "prometheus.yml").read_text().replace("15s", "1s")
        for name in "worker-1", "worker-2":
            scraping = scraping.replace(f"{name}:6066", f"127.0.0.1:{site.start().port}")
        (tmp_path / "prometheus.yml").write_text(scraping)
        shutil.copy(DEPLOY / "alerts.yml", tmp_path)
        for name, command in {
            "simulator": [sys.executable, "-m", "lagrules", "demo", "--feed", site.config],
            "prometheus": [
                prometheus,
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=series",
                f"--web.listen-address={address}",
            ],
        }.items():
            stack.callback(Child(command, tmp_path / f"{name}.log", tmp_path).kill)

        wait_for(lambda: len(query("max by (group) (lagrules_rules) > 0")) == 3, site.logs)
        panels = json.loads((DEPLOY / "grafana/dashboards/lagrules.json").read_text())["panels"]
        expressions = [target["expr"].replace("$__rate_interval", "1m") for p in panels for target in p["targets"]]
        alerts = [rule["expr"] for rule in yaml.safe_load((DEPLOY / "alerts.yml").read_text())["groups"][0]["rules"]]
        series = set(re.findall(r"lagrules_\w+|up\{.*?\}", " ".join(alerts)))
        for labels, name in re.findall(r"by \((.*?)\) \((?:\w+\()?(\w+)", " ".join(expressions + alerts)):
            series |= {f'{name}{{{label}!=""}}' for label in labels.split(", ")}
        assert len(series) > 15
        for expression in [*expressions, *series]:
            wait_for(lambda expression=expression: query(expression), expression)
        assert not query("lagrules_rejections_total > 0 or lagrules_group_stopped > 0")
