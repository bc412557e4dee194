import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from tests.kafka.harness import lagrules
from tests.programs import program

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


@pytest.mark.parametrize("check", ["check config deploy/prometheus.yml", "test rules tests/deploy/alerts_test.yml"])
def test_promtool_passes(check):
    subprocess.run([program("promtool"), *check.split()], cwd=ROOT, check=True)


def test_compose_accepts_the_file():
    subprocess.run([program("docker-compose"), "config", "--quiet"], cwd=ROOT, check=True)


def test_ports_are_on_loopback_and_mounted_files_exist():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert len(ports) == 4
    assert all(port.startswith("127.0.0.1:") for port in ports)
    mounts = [mount.split(":")[0] for service in SERVICES.values() for mount in service["volumes"]]
    assert all((ROOT / mount).exists() for mount in mounts if mount.startswith("./"))


@pytest.mark.parametrize("service", ["worker-1", "simulator", "dashboard"])
def test_a_services_options_are_understood(service, tmp_path):
    arguments = shlex.split(SERVICES[service]["command"].replace("/etc", str(tmp_path)))
    assert "lagrules.toml: No such file" in lagrules(*arguments, status=2).stderr


def test_the_image_pins_every_dependency_at_the_tested_version():
    def pins(path):
        return {line for line in (ROOT / path).read_text().splitlines() if not line.startswith("#")}

    image = pins("deploy/requirements.txt")
    assert image <= pins("requirements-dev.txt")
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert {re.match(r"[\w-]+", name)[0] for name in needed} <= {pin.partition("==")[0] for pin in image}
