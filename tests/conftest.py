import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.lab import Lab, NamespaceLab, Slurm, SmallDisk
from tests.lab.command import Rankwatch

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# These would hide buffering faults, or point a test at the user's own cluster.
# RANKWATCH_LAB stays, for xdist's workers.
for name in os.environ.keys() - {"RANKWATCH_LAB"}:
    if name in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "NO_COLOR", "SSH_AUTH_SOCK") or name.startswith(
        ("RANKWATCH_", "SLURM_", "PBS_")
    ):
        del os.environ[name]

# Under nohup, or in a script's background, these are ignored, and that would pass to the processes that tests signal.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_modifyitems(items):
    """A test that asks for more time goes first, so that the other workers do not wait for it at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a store of its own."""
    monkeypatch.setenv("RANKWATCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RANKWATCH_CLAIMS_DIR", str(tmp_path / "claims"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """SSH hosts n1 to n64. Each xdist worker has its own."""
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def rankwatch(home, lab, tmp_path):
    """The real command line, pointed at the lab and run in `tmp_path`."""
    command = Rankwatch(home, lab.env, tmp_path)
    yield command
    command.close()


@pytest.fixture(scope="session")
def slurm(tmp_path_factory):
    """A real Slurm cluster with nodes s1 and s2."""
    yield from _where_possible(Slurm, tmp_path_factory.mktemp("slurm"))


@pytest.fixture
def namespace_lab(tmp_path):
    """SSH hosts n1 and n2, each with a network of its own."""
    yield from _where_possible(NamespaceLab, tmp_path / "namespaces")


@pytest.fixture
def small_disk(tmp_path):
    yield from _where_possible(SmallDisk, tmp_path / "disk")


def _where_possible(kind, folder):
    if reason := kind.obstacle():
        pytest.skip(reason)
    with kind(folder) as made:
        yield made
