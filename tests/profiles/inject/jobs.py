"""Starts real multi-process training on loopback, with the variables that the launcher sets."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

import rankwatch.profiles.inject
from rankwatch.diagnosis.imbalance.layout import Layout
from rankwatch.diagnosis.imbalance.report import Imbalance, analyse
from rankwatch.external.traces import TraceFolder
from rankwatch.structs import replace
from tests.profiles.inject.cases import BATCHES


def inject_folder(folder: Path) -> Path:
    """The injected files, laid out as on a node."""
    source = Path(rankwatch.profiles.inject.__file__).parent
    shutil.copytree(source, folder / "inject", ignore=shutil.ignore_patterns("__*"), dirs_exist_ok=True)
    return folder / "inject"


def _roles(framework: str, ranks: int) -> dict[str, dict[str, str]]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    if framework == "torch":
        shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "GLOO_SOCKET_IFNAME": "lo"}
        return {f"worker{rank}": {**shared, "RANK": str(rank)} for rank in range(ranks)}
    shared = {
        "DMLC_PS_ROOT_URI": "127.0.0.1",
        "DMLC_NODE_HOST": "127.0.0.1",
        "DMLC_PS_ROOT_PORT": port,
        "DMLC_NUM_SERVER": "1",
        "DMLC_NUM_WORKER": str(ranks),
    }
    workers = {f"worker{rank}": {**shared, "DMLC_ROLE": "worker", "RANK": str(rank)} for rank in range(ranks)}
    return {**workers, **{role: {**shared, "DMLC_ROLE": role} for role in ("scheduler", "server")}}


@contextmanager
def started(framework: str, ranks: int, arguments: list, folder: Path, **variables: str):
    """Yields the processes by name. Logs go to FOLDER/workerN.log, and the trace to FOLDER/trace."""
    folder.mkdir(parents=True, exist_ok=True)
    common = {
        **os.environ,
        "PYTHONPATH": str(inject_folder(folder)),
        "OMP_NUM_THREADS": "1",
        "WORLD_SIZE": str(ranks),
        "RANKWATCH_ATTEMPT": "1",
        "RANKWATCH_TRACE_DIR": str(folder / "trace"),
        "RANKWATCH_TRACE_HOOKS": "1",
        **variables,
    }
    processes = {}
    try:
        for name, own in _roles(framework, ranks).items():
            with (folder / f"{name}.log").open("wb") as log:
                command = [sys.executable, *map(str, arguments)]
                processes[name] = subprocess.Popen(command, env=common | own, stdout=log, stderr=log, cwd=folder)
        yield processes
    finally:
        for process in processes.values():
            process.kill()
            process.wait()


def run_traced(framework: str, ranks: int, arguments: list, folder: Path, **variables: str) -> Path:
    """Run a job to its end as `rankwatch run --trace` does, and return its trace folder."""
    with started(framework, ranks, arguments, folder, **variables) as processes:
        for rank in range(ranks):
            assert processes[f"worker{rank}"].wait(280) == 0, (folder / f"worker{rank}.log").read_text()
    return folder / "trace"


def run_cases(framework: str, ranks: int, names: list[str], folder: Path, **variables: str) -> list[float]:
    """Run train_FRAMEWORK.py through some of the cases in cases.py. Returns the seconds that each took."""
    run_traced(framework, ranks, [Path(__file__).with_name(f"train_{framework}.py"), *names], folder, **variables)
    return seconds_in((folder / "worker0.log").read_text())


def seconds_in(log: str) -> list[float]:
    return [float(line.split()[1]) for line in log.splitlines() if line.startswith("took ")]


def analyse_case(folder: Path, index: int) -> Imbalance:
    """The part of a trace that `run_cases` wrote for its case number `index`."""
    table, own = TraceFolder(folder / "trace").table(), slice(index * BATCHES, (index + 1) * BATCHES)
    return analyse(replace(table, seqnos=table.seqnos[own], values=table.values[:, :, own]), Layout("case"))


def needs(framework: str):
    return pytest.mark.skipif(find_spec(framework) is None, reason=f"{framework} is not installed")


FRAMEWORKS = [pytest.param(framework, marks=needs(framework)) for framework in ("mxnet", "torch")]
