"""Tests on a real NVIDIA GPU, with NCCL. `make test-gpu` runs them, one at a time: some need the GPU to be idle.

One GPU is enough. Each of the lab's hosts has an NCCL_HOSTID of its own, so their ranks share the first GPU and talk
over loopback. With GPU_TESTS_ON_CPU=1 the jobs use gloo, which tries out a test before a GPU is rented.

None of them has run on a GPU yet, so a first failure may be the test's own.
"""

import os
import shutil
import socket
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.lab import Lab, Rankwatch
from tests.lab.jobs import Job


@pytest.fixture(scope="session")
def gpu_lab(tmp_path_factory):
    nvidia_smi = shutil.which("nvidia-smi")
    if not nvidia_smi and not os.environ.get("GPU_TESTS_ON_CPU"):
        pytest.skip("there is no NVIDIA GPU")
    if not find_spec("torch"):
        pytest.skip("torch is not installed")
    variables = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
        "CUDA_VISIBLE_DEVICES": "0",
        "NCCL_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
    }
    with Lab(tmp_path_factory.mktemp("gpu-lab"), hosts=4, variables=variables) as lab:
        yield lab


@pytest.fixture
def rankwatch(home, gpu_lab, tmp_path):
    """As elsewhere, with the scripts of jobs/ in its folder."""
    shutil.copytree(Path(__file__).with_name("jobs"), tmp_path, dirs_exist_ok=True)
    command = Rankwatch(home, gpu_lab.env, tmp_path)
    yield command
    command.close()


@pytest.fixture
def nccl_setup():
    """For --setup. NCCL refuses two ranks on one GPU of one host, and jobs that share a RAS port are mixed up."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"export NCCL_HOSTID=$LAB_HOST NCCL_RAS_ADDR=127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def launch(rankwatch, nccl_setup):
    """launch("ddp.py absent", *options, ranks=2) starts a script with one rank on each host."""

    def start(command, *options, ranks=2):
        options = ("--profile", "torch", "--setup", nccl_setup, *options)
        return Job(rankwatch, ["python3", *command.split()], *options, hosts=f"n[1-{ranks}]")

    return start
