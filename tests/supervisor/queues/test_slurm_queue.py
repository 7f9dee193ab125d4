"""`--slurm`, on a real slurmctld and two slurmd."""

import contextlib
import json

import pytest

from rankwatch.store.run import find_run
from rankwatch.store.status import last_known
from tests.execution.launch.helpers import events, logs
from tests.lab import Rankwatch, until
from tests.lab.web_hook import WebHook

pytestmark = pytest.mark.slow

# It trains until the file `done` appears. Told to end, it saves and exits with 0, as if it had finished.
_JOB = """
import os, pickle, signal, sys, time
step = pickle.load(open(sys.argv[2], "rb")) if sys.argv[1:] else 0
print("begins at", step, "on", os.environ["SLURMD_NODENAME"])
def save(*_):
    time.sleep(0.5)
    if os.environ["RANK"] == "0":
        pickle.dump(step, open(f"model-{step}.pkl", "wb"))
        print(f"Saved checkpoint to model-{step}.pkl")
    sys.exit()
signal.signal(signal.SIGTERM, save)
signal.signal(signal.SIGUSR1, lambda *_: print("warned"))
while not os.path.exists("done"):
    step += 1
    print(f"step {step} loss {1 / step}")
    time.sleep(0.1)
"""
_RESUMING = ("--resume-args", "--resume {snapshot}")


@pytest.fixture
def rankwatch(home, slurm, tmp_path):
    (tmp_path / "train.py").write_text(_JOB)
    with contextlib.closing(Rankwatch(home, slurm.env, tmp_path)) as command:
        yield command
        for job in slurm.run("squeue", "--noheader", "--format=%i").stdout.split():
            slurm.cancel(job)


def _submit(rankwatch, sbatch_options, *options):
    return rankwatch.json("run", "-d", "--slurm", sbatch_options, *options, "--", "python", "train.py")


def _once(condition):
    return until(lambda: condition(status := last_known(find_run("last"))) and status, 120)


def _trains(attempt):
    return _once(lambda status: (status.state, status.attempt) == ("running", attempt) and status.step)


def _skip_the_pause(slurm):
    """Slurm holds a requeued job back for two minutes."""
    job = _once(lambda status: status.state == "queued" and "pending" in status.reason).slurm_job
    slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now+1")


def _finishes_from_its_snapshot(rankwatch):
    _trains(2)
    (rankwatch.cwd / "done").touch()
    run = rankwatch.json("wait", "last")
    saved = logs(attempt=1)[0].rpartition("model-")[2].partition(".")[0]
    assert (run["state"], run["attempt"]) == ("succeeded", 2)
    assert all(log.startswith(f"begins at {saved} ") for log in logs())
    return run


def test_it_waits_with_slurms_reason_runs_inside_its_allocation_and_gives_that_back(slurm, rankwatch):
    blocker = slurm.sbatch("sleep 600", "--nodes=2", "--exclusive")
    until(lambda: slurm.state(blocker) == "RUNNING")
    run = _submit(rankwatch, "--nodes=2")
    assert (run["state"], run["finished"], slurm.state(run["slurm_job"])) == ("queued", False, "PENDING")
    until(lambda: "is pending: Resources." in rankwatch("ls").stderr)
    assert "is still queued" in rankwatch("logs", "last", check=False).stderr
    rankwatch.kill_supervisors()  # The login node is not needed from here on.
    slurm.cancel(blocker)
    assert [host.name for host in _trains(1).hosts] == ["s1", "s2"]
    (supervisor,) = rankwatch.supervisors()
    assert supervisor.environ()["SLURM_JOB_ID"] == run["slurm_job"]
    supervisor.kill()
    until(lambda: [one for one in rankwatch.supervisors() if one != supervisor])
    slurm.run("scancel", "--batch", "--signal=USR1", run["slurm_job"])
    until(lambda: all("warned" in log for log in logs()))
    (rankwatch.cwd / "done").touch()
    assert rankwatch.json("wait", "last")["attempt"] == 1
    until(lambda: slurm.state(run["slurm_job"]) == "COMPLETED")
    rankwatch("rm", "last")


def test_at_the_time_limit_it_saves_goes_back_into_the_queue_and_resumes(slurm, rankwatch):
    with WebHook() as hook:
        job = _submit(rankwatch, "--nodes=2 --time=1", *_RESUMING, "--notify-url", hook.url)["slurm_job"]
        _trains(1)
        _skip_the_pause(slurm)
        assert _finishes_from_its_snapshot(rankwatch)["slurm_job"] == job
        until(lambda: len(hook.taken) == 2)
    assert [notice["event"] for notice in hook.taken] == ["requeue", "finish"]
    assert "It reached Slurm's time limit. It goes back into the queue." in hook.taken[0]["text"]


@pytest.mark.parametrize("options", ["--partition=requeued", "--partition=cancelled --no-requeue"])
def test_when_it_is_preempted_it_resumes_later_although_its_ranks_exit_with_0(slurm, rankwatch, options):
    job = _submit(rankwatch, f"--nodes=2 {options}", *_RESUMING)["slurm_job"]
    _trains(1)
    urgent = slurm.sbatch("sleep 600", "--nodes=2", "--exclusive", "--partition=urgent")
    until(lambda: slurm.state(urgent) == "RUNNING")
    _skip_the_pause(slurm)
    slurm.cancel(urgent)
    assert (_finishes_from_its_snapshot(rankwatch)["slurm_job"] == job) == ("requeued" in options)
    assert not events("failed")


def test_a_kill_cancels_it_whether_it_runs_or_waits_and_a_restart_queues_it_again(slurm, rankwatch):
    job = _submit(rankwatch, "--nodes=1", *_RESUMING)["slurm_job"]
    _trains(1)
    assert rankwatch.json("kill", "last")["state"] == "killed"
    assert slurm.state(job) in ("CANCELLED", "FAILED")
    assert not rankwatch.job_processes()
    blocker = slurm.sbatch("sleep 600", "--nodes=2", "--exclusive")
    until(lambda: slurm.state(blocker) == "RUNNING")
    run = rankwatch.json("restart", "last")
    assert (run["state"], run["resumed_from"].endswith(".pkl")) == ("queued", True)
    killed = rankwatch.json("kill", "last")
    assert (killed["state"], killed["finished"], slurm.state(run["slurm_job"])) == ("killed", True, "CANCELLED")


def test_scancel_ends_the_run_and_is_no_success(slurm, rankwatch):
    job = _submit(rankwatch, "--nodes=2", "--restarts", "2", *_RESUMING)["slurm_job"]
    _trains(1)
    slurm.cancel(job)
    run = rankwatch.json("wait", "last", check=False)
    assert (run["state"], run["attempt"], run["reason"]) == ("killed", 1, f"Slurm job {job} was cancelled.")
    assert "Saved checkpoint" in logs()[0]


def test_what_slurm_refuses_fails_the_launch_with_its_words(rankwatch):
    done = rankwatch("run", "--json", "--slurm", "--partition=nowhere", "--", "true", check=False)
    run = json.loads(done.stdout)
    assert (done.returncode, run["state"], run["finished"]) == (1, "failed", True)
    assert "invalid partition" in run["error"].lower()


def test_a_preempted_job_that_could_not_resume_leaves_the_queue(slurm, rankwatch):
    job = _submit(rankwatch, "--nodes=2 --partition=requeued")["slurm_job"]
    _trains(1)
    slurm.sbatch("sleep 600", "--nodes=2", "--exclusive", "--partition=urgent")
    assert "not queued again, since a new start could overwrite" in _once(lambda status: status.finished).reason
    until(lambda: slurm.state(job) == "CANCELLED")
