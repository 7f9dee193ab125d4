"""The variables by which frameworks find their peers."""

import importlib.util
import json
import socket
import subprocess
import sys

import pytest

from rankwatch.store.run import find_run
from tests.execution.launch.helpers import REPORT, reports
from tests.lab import NamespaceLab

# These speak of torchrun's agent, its store and its restarts, which a run of ours does not have.
_OF_TORCHRUNS_AGENT = {
    "TORCHELASTIC_ERROR_FILE",
    "TORCHELASTIC_MAX_RESTARTS",
    "TORCHELASTIC_RESTART_COUNT",
    "TORCHELASTIC_SIGNALS_TO_HANDLE",
    "TORCHELASTIC_USE_AGENT_STORE",
}
_NEW_FOR_EACH_RUN = {"MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"}


def values(*names):
    return [tuple(report["env"].get(name) for name in names) for report in reports()]


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="no PyTorch")
@pytest.mark.parametrize("workers", [1, 2])
def test_the_torch_profile_sets_what_torchrun_does(rankwatch, tmp_path, workers):
    (tmp_path / "report.py").write_text("import json, os; json.dump(dict(os.environ), open(os.environ['RANK'], 'w'))")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    command = [*torchrun, "--local-addr=127.0.0.1", f"--nproc-per-node={workers}", "report.py"]
    subprocess.run(command, cwd=tmp_path, env={"LC_ALL": "C.UTF-8"}, check=True, timeout=120)
    rankwatch("run", "-H", "n1", "--profile", "torch", "--per-host", workers, "--", *REPORT)
    assert len(reports()) == workers
    for rank, report in enumerate(reports()):
        ours, theirs = report["env"], json.loads((tmp_path / str(rank)).read_text())
        assert ours.keys() & theirs.keys() >= _NEW_FOR_EACH_RUN
        names = {*theirs, "OMP_NUM_THREADS"} - _NEW_FOR_EACH_RUN - _OF_TORCHRUNS_AGENT - {"LC_ALL"}
        names -= {name for name in names if name.startswith("TORCHINDUCTOR_")}  # Importing torch sets these.
        assert {name: ours.get(name) for name in names} == {name: theirs.get(name) for name in names}


def test_plain_workers_can_find_each_other_and_keep_their_threads(rankwatch):
    rankwatch("run", "-H", "n1:2,n2:1", "--", *REPORT)
    [(address, port, run)] = set(values("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"))
    assert (address, port.isdigit(), run) == ("127.0.0.1", True, find_run("last").id)
    assert values("LOCAL_WORLD_SIZE", "GROUP_RANK", "OMP_NUM_THREADS") == [*[("2", "0", None)] * 2, ("1", "1", None)]


@pytest.mark.parametrize(("profile", "name"), [("plain", "MASTER_ADDR"), ("torch", "OMP_NUM_THREADS")])
@pytest.mark.parametrize("option", ["--env", "--setup"])
def test_the_users_own_value_stays(rankwatch, profile, name, option):
    given = f"{name}=7" if option == "--env" else f"export {name}=7"
    rankwatch("run", "-H", "n1:2", "--profile", profile, option, given, "--", *REPORT)
    assert values(name) == [("7",)] * 2


def test_a_port_in_use_stops_only_a_profile_that_needs_it(rankwatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = ["run", "-H", "n1", "--port", taken.getsockname()[1]]
        assert "is in use" in rankwatch(*options, "--profile", "torch", "--", "true", check=False).stderr
        rankwatch(*options, "--", *REPORT)
    assert values("MASTER_PORT", "RANK") == [(None, "0")]


@pytest.mark.slow
def test_hosts_with_no_route_stop_only_a_profile_that_needs_one(cluster):
    if reason := NamespaceLab.obstacle():
        pytest.skip(reason)
    _, rankwatch = cluster(NamespaceLab)
    options = ["run", "-H", "n1,n2", "--address", "2001:db8::1"]  # The lab's networks have no IPv6 route.
    assert "has no route" in rankwatch(*options, "--profile", "torch", "--", "true", check=False).stderr
    rankwatch(*options, "--", *REPORT)
    assert values("MASTER_ADDR", "RANK") == [(None, "0"), (None, "1")]
