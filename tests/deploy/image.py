"""Follow the Dockerfile's build stage in an empty folder, without Docker: `python -m tests.deploy.image`.

It downloads and installs every dependency, so it is no part of the test suite.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[2]


def main():
    stage = (ROOT / "deploy/Dockerfile").read_text().split("\nFROM ")[0]
    with TemporaryDirectory() as folder:
        source, installed = Path(folder, "source"), Path(folder, "installed")
        source.mkdir()
        for instruction, _, rest in (line.partition(" ") for line in stage.splitlines()):
            if instruction == "COPY":
                *names, target = rest.split()
                for name in names:
                    (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / target)
            elif instruction == "RUN":
                command = rest.replace("/opt/lagrules", str(installed)).replace("python ", f"{sys.executable} ")
                subprocess.run(command, shell=True, cwd=source, check=True)
        shutil.rmtree(source)
        mine = ["mine", ROOT / "docs/figure1.csv", "--report", "report.html"]
        subprocess.run([installed / "bin/lagrules", *mine], cwd=folder, check=True)
        subprocess.run([installed / "bin/python", "-c", "import lagrules.agents.worker"], cwd=folder, check=True)


if __name__ == "__main__":
    main()
