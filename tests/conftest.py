import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# These would hide buffering faults, or point a test at the user's own cluster.
for name in list(os.environ):
    if name in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "NO_COLOR", "SSH_AUTH_SOCK") or name.startswith(
        ("RANKWATCH_", "SLURM_", "PBS_")
    ):
        del os.environ[name]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a store of its own."""
    monkeypatch.setenv("RANKWATCH_HOME", str(tmp_path / "home"))
    return tmp_path / "home"
