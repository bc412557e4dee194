import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    if "LAGRULES_DATA" not in os.environ:
        pytest.skip("LAGRULES_DATA is not set")
    return Path(os.environ["LAGRULES_DATA"])
