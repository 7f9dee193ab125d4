"""A real slurmctld and two slurmd."""

import contextlib
import shlex
import sys

import pytest

from rankwatch.store.run import all_runs, find_run
from tests.execution.launch.helpers import has_printed, logs, status_once, workers
from tests.lab import Rankwatch, until

pytestmark = pytest.mark.slow

_TRAPS = """
trap 'echo saving' USR1
trap 'echo told to end; sleep 1; echo saved; exit 0' TERM
echo "on $SLURMD_NODENAME"
while :; do sleep 0.1; done
"""


@pytest.fixture
def rankwatch(home, slurm, tmp_path):
    with contextlib.closing(Rankwatch(home, slurm.env, tmp_path)) as command:
        yield command


def _submit(slurm, rankwatch, *words):
    line = ["env", *(f"{name}={value}" for name, value in rankwatch.env.items()), sys.executable, "-m", "rankwatch"]
    return slurm.sbatch(f"exec {shlex.join([*line, 'run', '--transport', 'srun', *words])}", "--nodes=2")


def test_the_job_runs_on_the_allocation_outlives_rankwatch_and_is_reached_from_another_shell(slurm, rankwatch):
    with slurm.salloc() as allocation:
        watching = rankwatch.start("run", "--transport", "srun", "--", "sh", "-c", _TRAPS, env=allocation)
        assert any("has started" in line for line in watching.stderr)
        watching.kill()
        watching.wait()
        run = rankwatch.json("status", "last")
        assert [(each["host"], each["state"]) for each in workers(run)] == [("s1", "running"), ("s2", "running")]
        assert rankwatch.json("kill", "last")["state"] == "killed"
        assert [log.split()[1] for log in logs()] == ["s1", "s2"]
        assert not rankwatch.job_processes()
        until(lambda: "rankwatch" not in slurm.run("squeue", "--steps").stdout)


def test_when_the_allocation_ends_the_run_is_not_shown_as_running(slurm, rankwatch):
    with slurm.salloc() as allocation:
        rankwatch("run", "--transport", "srun", "-d", "--", "sleep", "600", env=allocation)
    until(lambda: not rankwatch.job_processes())
    status_once(rankwatch, lambda run: run["state"] in ("failed", "unknown"))


def test_a_batch_script_cannot_detach(slurm, rankwatch):
    job = _submit(slurm, rankwatch, "--detach", "--", "true")
    until(lambda: slurm.state(job) == "FAILED")
    assert "--detach cannot be used in a batch script" in slurm.output(job).read_text()
    assert not all_runs()


def test_in_a_batch_script_the_schedulers_signals_reach_the_ranks(slurm, rankwatch):
    job = _submit(slurm, rankwatch, "--", "sh", "-c", _TRAPS)
    try:
        until(lambda: all_runs() and find_run("last").latest())
        has_printed("on s")
        slurm.run("scancel", "--batch", "--signal=USR1", job)
        has_printed("saving")
        slurm.run("scancel", "--batch", "--signal=TERM", job)
        until(lambda: slurm.state(job) == "FAILED")
    finally:
        slurm.cancel(job)
    assert [log.count("told to end") for log in logs()] == [1, 1]
    assert rankwatch.json("status", "last", check=False)["state"] == "killed"


def test_the_ranks_of_a_cancelled_batch_job_have_time_to_save_and_are_not_restarted(slurm, rankwatch):
    job = _submit(slurm, rankwatch, "--restarts", "1", "--", "sh", "-c", _TRAPS)
    try:
        until(lambda: all_runs() and find_run("last").latest())
        has_printed("on s")
    finally:
        slurm.cancel(job)
    until(lambda: not rankwatch.job_processes())
    run = rankwatch.json("status", "last", check=False)
    assert (run["finished"], run["attempt"]) == (True, 1)
    assert all("saved" in log for log in logs())
