"""Real Open MPI, as a user who is not root: it refuses root."""

import json
import os
import shutil
import signal

import psutil
import pytest

from tests.execution.launch.helpers import REPORT, has_printed, logs, reports, status_once, workers
from tests.lab import PYTHON, NamespaceLab, python36, until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")]

_PROGRAM = """
import ctypes, json, os, sys, time
mpi = ctypes.CDLL("libmpi.so.40", ctypes.RTLD_GLOBAL)
world, integer, add = (ctypes.byref(ctypes.c_int.in_dll(mpi, "ompi_mpi_" + n)) for n in ("comm_world", "int", "op_sum"))
rank, total = ctypes.c_int(), ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(world, ctypes.byref(rank))
def allreduce():
    mpi.MPI_Allreduce(ctypes.byref(rank), ctypes.byref(total), 1, integer, add, world)
def read_the_next_batch():
    time.sleep(600)
allreduce()
print(json.dumps(dict(rank=rank.value, total=total.value, pid=os.getpid(), host=os.environ["LAB_HOST"][-1])))
if sys.argv[1:] and rank.value == 2:
    read_the_next_batch() if sys.argv[1] == "hang" else os._exit(7)
allreduce()
mpi.MPI_Finalize()
"""


@pytest.fixture
def mpi(cluster):
    def make(*kind, **options):
        lab, rankwatch = cluster(*kind, unprivileged=True, **options)
        (lab.home / "sum.py").write_text(_PROGRAM)
        return rankwatch

    return make


def _run(rankwatch, hosts, *words, **options):
    return rankwatch.json("run", "--profile", "mpi", "-H", hosts, *words, **options)


def test_a_bare_program_sums_over_uneven_hosts_and_each_rank_has_its_own_log_and_pid(mpi):
    run = _run(mpi(hosts=3), "n1:2,n2:1,n3:1", "--", "python3", "sum.py")
    assert reports() == [
        {"rank": rank, "total": 6, "pid": worker["pid"], "host": host}
        for rank, (worker, host) in enumerate(zip(workers(run), "1123", strict=True))
    ]


def test_hosts_with_networks_of_their_own_and_no_ssh_between_them(mpi):
    if reason := NamespaceLab.obstacle():
        pytest.skip(reason)
    _run(mpi(NamespaceLab), "n1,n2", "--", "python3", "sum.py")
    assert [report["total"] for report in reports()] == [1, 1]


def test_a_users_own_mpirun_keeps_its_options_and_its_programs_arguments(mpi):
    words = ["-n", "a b", "$(touch x)", "", "'"]
    options = ["-np", "4", "-x", "GIVEN=1", "-x", "PYTHONPATH", "--mca", "btl_base_verbose", "0", "--bind-to", "none"]
    rankwatch = mpi(python=python36() or PYTHON)
    _run(rankwatch, "n1,n2", "--env", "SECRET", "--", "mpirun", *options, *REPORT, *words, env={"SECRET": "s"})
    assert len(reports()) == 4
    for rank, report in enumerate(reports()):
        env = report["env"]
        assert (report["argv"], env["GIVEN"], env["SECRET"]) == (words, "1", "s")
        assert env["RANK"] == env["OMPI_COMM_WORLD_RANK"] == str(rank)
        assert env["LOCAL_RANK"] == env["OMPI_COMM_WORLD_LOCAL_RANK"] == str(rank % 2)
        assert env["PYTHONPATH"].startswith(env["RANKWATCH_NODE_FOLDER"])


def test_a_hung_rank_is_named_from_its_stack_and_a_kill_ends_all_on_every_host(mpi):
    rankwatch = mpi()
    _run(rankwatch, "n1:2,n2:1", "-d", "--stall-after", "1", "--", "python3", "sum.py", "hang")
    has_printed("total")
    suspect = status_once(rankwatch, lambda run: run["suspects"])["suspects"][0]
    assert (suspect["rank"], suspect["host"]) == (2, "n2")
    assert "read_the_next_batch" in suspect["reason"]
    assert {"orted", "mpirun"} <= {process.name() for process in rankwatch.job_processes()}
    assert rankwatch.json("kill", "last")["state"] == "killed"
    assert not rankwatch.job_processes()


def test_a_restart_starts_mpirun_and_its_daemons_again(mpi):
    script = '[ "$RANKWATCH_ATTEMPT$RANK" != 11 ] && exec python3 sum.py'
    run = _run(mpi(), "n1,n2", "--restarts", "1", "--grace", "1", "--", "sh", "-c", script)
    assert (run["attempt"], [report["total"] for report in reports()]) == (2, [1, 1])


def test_the_rank_that_fails_is_the_only_suspect(mpi):
    rankwatch = mpi()
    run = _run(rankwatch, "n1:2,n2:1", "--", "python3", "sum.py", "fail", check=False)
    assert (run["state"], workers(run)[2]["exit_code"]) == ("failed", 7)
    assert [(suspect["role"], suspect["rank"]) for suspect in run["suspects"]] == [("worker", 2)]
    assert not rankwatch.job_processes()


def test_with_nobody_watching_mpirun_still_ends_the_job_when_a_rank_dies(mpi, home):
    rankwatch = mpi()
    watching = rankwatch.start("run", "--profile", "mpi", "-H", "n1:2,n2:1", "--", "python3", "sum.py", "hang")
    until(lambda: list(home.glob("runs/*/attempts/1/started.json")))
    has_printed("total")
    watching.kill()
    os.kill(json.loads(logs()[2])["pid"], signal.SIGKILL)
    until(lambda: not rankwatch.job_processes())


@pytest.mark.parametrize(
    ("hosts", "option", "said"),
    [("n1,n2", "--no-such-option", "no-such-option"), ("n1", "--version", "ended without starting this rank")],
)
def test_an_mpirun_that_starts_no_rank_says_why(mpi, hosts, option, said):
    rankwatch = mpi()
    done = rankwatch("run", "--profile", "mpi", "-H", hosts, "--", "mpirun", option, "sleep", "600", check=False)
    assert done.returncode == 1
    assert said in done.stdout + done.stderr
    assert not rankwatch.job_processes()


def test_a_rank_gets_the_cpus_that_mpirun_binds_it_to(mpi):
    if len(os.sched_getaffinity(0)) < 2 or len(os.sched_getaffinity(0)) != psutil.cpu_count():
        pytest.skip("this needs the whole of a machine with several CPUs")
    _run(mpi(), "n1", "--", "mpirun", "--use-hwthread-cpus", "--bind-to", "hwthread", "nproc")
    assert logs() == ["1\n"]
