"""The lab's hosts are all this machine, so every test looks only at processes whose command names its own folder."""

import asyncio
import importlib.util
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.packing import pack_files
from rankwatch.backends.transports.choose import make_transport
from rankwatch.external.stale.diagnosis import diagnose
from rankwatch.external.stale.ending import end
from rankwatch.external.stale.finding import survey
from rankwatch.hosts.host import Host
from rankwatch.structs import replace
from tests.lab import eventually, processes, until

LOCAL = Host("localhost")
# Each rank says that it is up, ignores TERM, and has a child.
TRAIN = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork():
    open("{}.up.{}".format(sys.argv[0], os.getpid()), "w").close()
    if "--leave" in sys.argv:
        sys.exit()
time.sleep(600)
"""
LAUNCH = """
import os, subprocess, sys
for rank in "01":
    subprocess.Popen([sys.executable, os.environ["SCRIPT"]], env=dict(os.environ, RANK=rank, MASTER_PORT=sys.argv[1]))
os.wait()
"""
# MXNet's tools/launch.py does this, but would look for an address other than loopback.
DMLC_LAUNCH = """
import sys
from dmlc_tracker import local, opts, tracker
tracker.get_host_ip = lambda _: "127.0.0.1"
tracker.Thread.isAlive = tracker.Thread.is_alive
local.submit(opts.get_opts(sys.argv[1:]))
"""


class Jobs:
    """Starts jobs as something other than rankwatch would."""

    def __init__(self, folder):
        self.script = folder / f"train_{uuid.uuid4().hex}.py"
        self.script.write_text(TRAIN)
        self.match = self.script.name
        self.train = shlex.join([sys.executable, str(self.script)])
        self.started = []

    def start(self, command, ranks=1, **variables):
        """Returns the pids of the job, once its ranks are up."""
        expected = self.ranks_up() + ranks
        env = dict(os.environ, STALE_TEST=self.match, SCRIPT=str(self.script), **variables)
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        self.started.append(top := subprocess.Popen(command, env=env, start_new_session=True, **quiet))
        until(lambda: self.ranks_up() == expected, timeout=120)
        return {top.pid, *(child.pid for child in psutil.Process(top.pid).children(recursive=True))}

    def rank(self, rank, address="head", port=1):
        return self.start(shlex.split(self.train), RANK=str(rank), MASTER_ADDR=address, MASTER_PORT=str(port))

    def ranks_up(self):
        return len(list(self.script.parent.glob(self.match + ".up.*")))

    def alive(self):
        return {process.pid for process in processes.carrying([("STALE_TEST", self.match)])}


@pytest.fixture
def jobs(tmp_path):
    jobs = Jobs(tmp_path)
    yield jobs
    processes.end_carrying([("STALE_TEST", jobs.match)])
    for process in jobs.started:
        process.wait()


@pytest.fixture
async def fleet():
    async with Fleet(make_transport("asyncssh")) as fleet:
        yield fleet


async def listed(fleet, jobs):
    found = await survey(fleet, [LOCAL], jobs.match)
    assert not found.errors
    return sorted(({process.pid for process in job.processes} for job in found.jobs), key=min)


def end_one_of_two(rankwatch, jobs, first, second):
    options = ("stale", "-H", "n1,n2", "--match", jobs.match)
    rows = rankwatch.json(*options)["processes"]
    ids = {row["pid"]: row["job"] for row in rows}
    assert (len(rows), set(ids)) == (len(first | second), first | second)
    assert len({ids[pid] for pid in first}) == len({ids[pid] for pid in second}) == 1
    assert sorted(row["rank"] for row in rows if row["role"] == "worker") == [0, 0, 1, 1]
    refused = rankwatch(*options, "--kill", "--yes", check=False)
    assert (refused.returncode, "covers 2 jobs" in refused.stderr, jobs.alive()) == (2, True, first | second)
    assert "launcher" in refused.stdout
    assert rankwatch.json(*options, "--job", ids[min(first)], "--kill", "--yes", "--grace", "0.1")["ended"]
    assert jobs.alive() == second


def test_one_of_two_identical_jobs_is_ended_with_its_launcher(rankwatch, jobs, tmp_path):
    (tmp_path / "launch.py").write_text(LAUNCH)
    command = ["nohup", sys.executable, tmp_path / "launch.py"]
    end_one_of_two(rankwatch, jobs, *(jobs.start([*command, port], ranks=2, MASTER_ADDR="head") for port in "12"))


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torch is not installed")
def test_one_of_two_torchrun_jobs(rankwatch, jobs):
    def torchrun():
        command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
        return jobs.start([*command, f"--master-port={free_port()}", jobs.script], ranks=2)

    end_one_of_two(rankwatch, jobs, torchrun(), torchrun())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


async def test_ranks_that_meet_at_one_address_are_one_job(fleet, jobs):
    old, other_port = jobs.rank(0) | jobs.rank(1), jobs.rank(1, port=2)
    successor = jobs.rank(1) | jobs.rank(0)
    assert await listed(fleet, jobs) == sorted([old, other_port, successor], key=min)


async def test_a_shell_that_started_two_jobs_belongs_to_neither(fleet, jobs):
    pids = jobs.start(["sh", "-c", f"{jobs.train} & {jobs.train} & sleep 600"], ranks=2)
    first, second = await listed(fleet, jobs)
    assert (len(first), len(second), first | second < pids) == (2, 2, True)


@pytest.mark.skipif(not shutil.which("tmux"), reason="tmux is not installed")
async def test_a_session_is_never_listed(fleet, jobs):
    jobs.start(["tmux", "-L", jobs.match[:20], "-f", os.devnull, "new", "-d", *shlex.split(jobs.train)])
    (pids,) = await listed(fleet, jobs)
    assert [psutil.Process(pid).cmdline() for pid in pids] == [shlex.split(jobs.train)] * 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
async def test_other_users_are_never_listed(fleet, jobs):
    with subprocess.Popen(["sh", "-c", "read line", jobs.match], user=65534, stdin=subprocess.PIPE, cwd="/"):
        assert await listed(fleet, jobs) == []


async def test_a_reused_pid_is_spared(fleet, jobs):
    pids = jobs.rank(0)
    (job,) = (await survey(fleet, [LOCAL], jobs.match)).jobs
    earlier = [replace(process, started=process.started - 1) for process in job.processes]
    assert (await end(fleet, earlier, grace=0)).confirmed
    assert not (await end(fleet, [replace(job.processes[0], machine="another")], grace=0)).confirmed
    assert jobs.alive() == pids


async def start_attempt(fleet, jobs, run, *arguments):
    part = {"root": str(jobs.script.parent / "elsewhere"), "run": run, "attempt": 1, "index": 0, "token": run}
    env, checks = {"STALE_TEST": jobs.match}, {"programs": [], "port": None}
    await fleet.call(
        LOCAL, "starting.prepare", pack_files({}), part=part, folders=["/"], env=env, setup=None, checks=checks
    )
    rank = {"key": "worker-0", "argv": [*shlex.split(jobs.train), *arguments], "env": {}}
    await fleet.call(LOCAL, "starting.start", part=part, processes=[rank], settings={"timeout": None, "grace": 0})


async def test_leftovers_are_stale_and_a_live_run_is_not(fleet, jobs):
    ended, live = uuid.uuid4().hex, uuid.uuid4().hex
    await start_attempt(fleet, jobs, live)
    await start_attempt(fleet, jobs, ended, "--leave")
    await eventually(lambda: jobs.ranks_up() == 2 and len(jobs.alive()) == 3)
    (job,) = [job for job in (await survey(fleet, [LOCAL])).jobs if job.run in (ended, live)]
    assert (job.run, [(process.role, process.rank) for process in job.processes]) == (ended, [("worker", 0)])
    assert [other.id for other in (await survey(fleet, [LOCAL], jobs.match)).jobs] == [job.id]
    assert (await end(fleet, job.processes, grace=0)).confirmed
    assert (len(jobs.alive()), await listed(fleet, jobs)) == (2, [])


@pytest.mark.slow
def test_why_finds_a_live_run_of_another_home_and_stale_spares_it(rankwatch, jobs, tmp_path):
    run = rankwatch.json("run", "-H", "n1,n2", "--detach", "--", *shlex.split(jobs.train))
    os.kill(run["processes"][1]["pid"], signal.SIGSTOP)
    elsewhere = {"RANKWATCH_HOME": str(tmp_path / "another home")}
    why = rankwatch.json("why", "-H", "n1,n2", "--match", jobs.match, env=elsewhere)
    assert (why["run"], [(suspect["rank"], suspect["host"]) for suspect in why["suspects"]]) == (run["id"], [(1, "n2")])
    assert rankwatch.json("stale", "-H", "n1,n2", "--match", jobs.match, env=elsewhere)["processes"] == []


@pytest.mark.slow
async def test_a_stopped_rank_is_diagnosed(fleet, jobs):
    jobs.rank(0), jobs.rank(1), jobs.rank(2)
    jobs.started[1].send_signal(signal.SIGSTOP)
    (job,) = (await survey(fleet, [LOCAL], jobs.match)).jobs
    assert [suspect.rank for suspect in (await diagnose(fleet, job)).suspects] == [1]
    assert len(jobs.alive()) == 6


@pytest.mark.slow
@pytest.mark.skipif(
    not importlib.util.find_spec("torch") or os.geteuid() != 0, reason="needs torch, and root for py-spy"
)
async def test_a_real_hang_is_diagnosed(fleet, jobs):
    demo = Path(__file__).parents[3] / "profiles/workloads/demo_torch.py"
    env = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "GLOO_SOCKET_IFNAME": "lo"}
    env["PATH"] = str(Path(sys.executable).parent)
    folder = jobs.script.with_suffix(".py.snapshots")
    for rank in "01":
        command = [sys.executable, demo, "--seconds", "1", "--fault", "hang", "--snapshot-dir", folder]
        jobs.start(command, ranks=0, RANK=rank, **env)
    await eventually((folder / "model-100.pt").exists, timeout=120)
    await asyncio.wait_for(until_blamed(fleet, jobs, "rank 0 in backward; rank 1 in load_batch"), 60)


async def until_blamed(fleet, jobs, summary):
    (job,) = (await survey(fleet, [LOCAL], jobs.match)).jobs
    while not (verdict := await diagnose(fleet, job)).suspects:
        continue  # It is still making its last steps.
    assert (verdict.summary, [suspect.rank for suspect in verdict.suspects]) == (summary, [1])


@pytest.mark.parametrize("options", [["--match", "("], ["--match", ""], ["--grace", "nan"], ["--job", "none"]])
def test_bad_options(rankwatch, options):
    done = rankwatch("stale", *options, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)


@pytest.mark.slow
def test_nothing_is_ended_unasked_and_a_dead_host_is_named(rankwatch, jobs):
    pids = jobs.rank(0)
    unasked = rankwatch("stale", "-H", "n1,refused", "--match", jobs.match, "--kill", check=False)
    assert (unasked.returncode, "--yes" in unasked.stderr, jobs.alive()) == (2, True, pids)
    document = rankwatch("stale", "-H", "n1,refused", "--match", jobs.match, "--json", check=False)
    assert (document.returncode, '"host": "refused"' in document.stdout) == (1, True)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("mxnet"), reason="there is no MXNet")
def test_one_of_two_jobs_of_dmlcs_launcher(rankwatch, jobs, tmp_path):
    (tmp_path / "launch.py").write_text(DMLC_LAUNCH)
    options = ["--cluster", "local", "--num-workers", "2", "--num-servers", "1"]
    command = [sys.executable, tmp_path / "launch.py", *options, jobs.train]
    first, second = (jobs.start(command, ranks=4) for _ in range(2))
    rows = rankwatch.json("stale", "-H", "n1", "--match", jobs.match)["processes"]
    job = next(row["job"] for row in rows if row["pid"] in first)
    assert {row["pid"] for row in rows if row["job"] == job} == first
    roles = sorted(row["role"] for row in rows if row["job"] == job and row["role"])
    assert roles == ["launcher", "scheduler", "server", "worker", "worker"]
    rankwatch("stale", "-H", "n1", "--match", jobs.match, "--job", job, "--kill", "--yes", "--grace", "0.1")
    assert jobs.alive() == second
