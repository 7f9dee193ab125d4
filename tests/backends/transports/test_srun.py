"""The srun transport, on a real slurmctld and slurmd."""

import contextlib
import os
import random
import subprocess
import sys

import psutil
import pytest

from rankwatch.backends.link import Link
from rankwatch.backends.transport import HostError
from rankwatch.backends.transports import srun_task
from rankwatch.hosts.host import Host
from tests.backends.transports.helpers import ECHO, python, read_all, round_trip, using
from tests.lab import Slurm, eventually, python36, until

DETACH = (
    "import subprocess as s\n"
    "print(s.Popen(['sleep', '600'], stdin=-3, stdout=-3, stderr=-3, start_new_session=True).pid, flush=True)\n"
)
LAUNCHER = f"""
import asyncio, os
from rankwatch.backends.transports.choose import make_transport
from rankwatch.hosts.host import Host
async def main():
    pipe = await make_transport("srun").open(Host("s1"), ["python3", "-c", {DETACH + "while input(): pass"!r}])
    print(int(await pipe.read()), flush=True)
    os.kill(os.getpid(), 9)
asyncio.run(main())
"""


@pytest.fixture
async def hosts(slurm, monkeypatch):
    with slurm.salloc() as env:
        for name, value in (env | {"SLURM_LABELIO": "1", "SLURM_NTASKS_PER_NODE": "4"}).items():
            monkeypatch.setenv(name, value)
        async with using(None, "srun") as hosts:
            yield hosts


def alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


async def test_each_node_is_reached_and_bytes_pass_unchanged(hosts):
    assert await hosts.output("s2", ["printenv", "SLURMD_NODENAME"]) == b"s2\n"
    pipe = await hosts.open("s1", python(ECHO))
    for data in (b"x", b"\n\r\n\x00\x03\x04", random.Random(1).randbytes(1 << 20)):
        assert await round_trip(pipe, data) == data
    (await Link.open(hosts.transport, Host("s1"))).close()


async def test_the_pipe_ends_with_the_command_though_the_step_goes_on(hosts):
    pipe = await hosts.open("s1", python(DETACH + "raise SystemExit('last words')"))
    pid = int(await read_all(pipe))
    assert await pipe.ending() == (1, "last words")
    assert alive(pid)
    os.kill(pid, 9)
    await eventually(lambda: pipe.process.poll() is not None)


async def test_failures(hosts, monkeypatch, tmp_path):
    outside = await hosts.failure("s9")
    assert outside.cause == "unreachable" and "squeue -j" in outside.detail
    (tmp_path / "srun").symlink_to(subprocess.getoutput("command -v srun"))
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        assert (await hosts.failure("s1")).cause == "no python3"


async def test_with_no_allocation():
    async with using(None, "srun") as hosts:
        with pytest.raises(HostError, match="salloc or sbatch"):
            await hosts.output("s1")


def test_the_task_runs_on_python_36():
    if not python36():
        pytest.skip("there is no Python 3.6")
    said = subprocess.check_output([python36(), "-I", "-S", srun_task.__file__, "sh", "-c", "exit 7"])
    assert said == srun_task.STARTED + srun_task.ENDED + b"007"


@pytest.mark.slow
def test_inside_a_batch_script(slurm):
    job = slurm.sbatch(f"{sys.executable} - <<'END'\n{LAUNCHER}\nEND\ntrue", "--nodes=2")
    until(lambda: slurm.state(job) == "COMPLETED")
    pid = int(slurm.output(job).read_text().split()[0])
    until(lambda: not alive(pid))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("proctrack", "outlives_a_plain_step", "outlives_slurm"),
    [("cgroup", False, False), ("linuxproc", True, False), ("pgid", True, True)],
)
def test_how_long_a_detached_process_lives(tmp_path, proctrack, outlives_a_plain_step, outlives_slurm):
    """This is what docs/ssh.md says of --transport srun."""
    if reason := Slurm.obstacle(proctrack):
        pytest.skip(reason)

    def steps():
        return slurm.run("squeue", "--steps", "--noheader").stdout.splitlines()

    def is_all_that_the_task_holds(pid):
        with contextlib.suppress(psutil.NoSuchProcess):  # Its first parent is on its way out.
            parent = psutil.Process(pid).parent()
            return len(parent.children()) == 1 and "-I" in parent.cmdline()

    def launch():
        pid = int(subprocess.run([sys.executable, "-c", LAUNCHER], env=os.environ | env, capture_output=True).stdout)
        until(lambda: is_all_that_the_task_holds(pid))
        return pid

    with Slurm(tmp_path, proctrack) as slurm:
        with slurm.salloc() as env:
            job = env["SLURM_JOB_ID"]
            plain = int(slurm.run("srun", f"--jobid={job}", "-N1", "python3", "-c", DETACH).stdout)
            until(lambda: not steps())
            assert alive(plain) == outlives_a_plain_step

            orphan = launch()
            ours = [p for p in psutil.process_iter(["name", "environ"]) if p.info["name"] == "srun"]
            ours = [p for p in ours if (p.info["environ"] or {}).get("SLURM_CONF") == env["SLURM_CONF"]]
            next(p for p in ours if p.parent() not in ours).kill()
            until(lambda: not steps())
            assert alive(orphan) == outlives_slurm

            held = launch()
            slurm.run("srun", f"--jobid={job}", "--overlap", "-N1", "true")
            assert alive(held) and len(steps()) == 1
        assert alive(held) == outlives_slurm


VISIBLE = """
import asyncio, os, subprocess
from rankwatch.backends.transports.choose import make_transport
from rankwatch.backends.transports.slurm_steps import StepsThroughLogin
from rankwatch.hosts.host import Host
async def main():
    job = os.environ["SLURM_JOB_ID"]
    shown = subprocess.getoutput(f"scontrol --details show job {job}")
    visit = StepsThroughLogin(make_transport("asyncssh"), Host("localhost"), "srun", job, shown)
    for transport in (make_transport("srun"), visit):
        for node in ("s1", "s2"):
            pipe = await transport.open(Host(node), ["sh", "-c", "echo $CUDA_VISIBLE_DEVICES; read _"])
            print((await pipe.read()).decode().split()[0])
            pipe.close()
asyncio.run(main())
"""


@pytest.mark.slow
def test_a_step_has_all_the_gpus_of_its_node(tmp_path):
    if reason := Slurm.obstacle():
        pytest.skip(reason)
    requests = {
        "--ntasks=6 --gpus-per-task=1": ["0,1,2,3", "0,1"],
        "--gpus=6": ["0,1,2,3", "0,1"],
        "--gpus=fake:6": ["0,1,2,3", "0,1"],
        "--ntasks=4 --ntasks-per-gpu=2": ["0", "0"],
        "--gpus-per-node=fake:3 --gpu-bind=single:1": ["0,1,2", "0,1,2"],
        "--gres=gpu:2": ["0,1", "0,1"],
    }
    with Slurm(tmp_path, gpus=4) as slurm:
        for request, visible in requests.items():
            said = slurm.run("salloc", "--nodes=2", *request.split(), sys.executable, "-c", VISIBLE).stdout
            assert said.split() == 2 * visible, request
            until(lambda: not slurm.run("squeue", "--noheader").stdout)
