"""Today's code takes over a run that the release started, whose keepers stay on the nodes for weeks.

Only the command line is used, so that these tests hold however the modules are arranged.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.lab import Terminal, until
from tests.lab.jobs import program

pytestmark = pytest.mark.slow
RELEASE = "7ebe129"
TRAINER = """
    import itertools, zipfile
    print("arguments:", *sys.argv[1:])
    if RANK == 0:
        with zipfile.ZipFile("m_%d.pt" % ATTEMPT, "w") as archive:
            archive.writestr("archive/data.pkl", ".")
        print("saved checkpoint to m_%d.pt" % ATTEMPT)
    for step in itertools.count(1):
        print("step", step, "loss=%f" % (1 / step))
        time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The variables under which `python -m rankwatch` is the release. It is pure Python, so unpacking installs it."""
    folder, repository = tmp_path_factory.mktemp("release"), Path(__file__).parents[2]
    try:
        archive = subprocess.run(["git", "-C", repository, "archive", RELEASE], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"git, or the history with commit {RELEASE}, is not at hand")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    env = {"PYTHONPATH": str(folder)}
    where = [sys.executable, "-c", "import rankwatch.backends as found; print(found.__file__)"]
    assert subprocess.check_output(where, env=os.environ | env, cwd="/", text=True).startswith(str(folder))
    return env


@pytest.fixture(params=["controller alive", "controller dead"])
def run_id(request, rankwatch, release):
    options = ("-H", "n1,n2", "--name", "old", "--detach", "--restarts", 2, "--resume-args", "resume {snapshot}")
    started = rankwatch.json("run", *options, *program(TRAINER), env=release)
    until(lambda: (rankwatch.json("status", "old", env=release)["step"] or 0) >= 3)
    (controller,) = until(rankwatch.supervisors)
    assert controller.environ()["PYTHONPATH"] == release["PYTHONPATH"]
    if request.param == "controller dead":
        rankwatch.kill_supervisors()
    return started["id"]


def pids(rankwatch):
    return {process.pid for process in rankwatch.job_processes()}


def logged_steps(rankwatch, *options):
    lines = rankwatch("logs", "old", "--rank", 1, *options).stdout.splitlines()
    return [int(line.split()[1]) for line in lines if line.startswith("step")]


def kill(rankwatch, attempt):
    killed = rankwatch.json("kill", "old")
    assert (killed["state"], killed["attempt"], pids(rankwatch)) == ("killed", attempt, set())
    until(lambda: not rankwatch.supervisors())
    after = rankwatch.json("status", "old")
    assert (after["state"], after["attempt"], pids(rankwatch)) == ("killed", attempt, set())


def test_a_run_of_the_release_is_listed_watched_and_killed(rankwatch, run_id):
    before = pids(rankwatch)
    (listed,) = rankwatch.json("ls")["runs"]
    assert (listed["id"], listed["name"], listed["state"]) == (run_id, "old", "running")
    status = rankwatch.json("status", "old")
    assert {process["pid"] for process in status["processes"]} == before and len(before) == 2
    with Terminal(rankwatch, "watch", "old") as terminal:
        terminal.sees("running")
        terminal.sees("n2")
        until(lambda: rankwatch.json("status", "old")["step"] > status["step"] + 10)
    assert rankwatch.json("why", "old")["state"] == "running"
    assert pids(rankwatch) == before
    watching = rankwatch.start("watch", "old", "--json")
    kill(rankwatch, attempt=1)
    assert json.loads(watching.communicate(timeout=60)[0])["state"] == "killed"
    steps = logged_steps(rankwatch)
    assert steps == list(range(1, len(steps) + 1)) and len(steps) > 10


def test_a_run_of_the_release_is_restarted_and_killed(rankwatch, run_id, tmp_path):
    before = pids(rankwatch)
    restarted = rankwatch.json("restart", "old")
    assert (restarted["attempt"], restarted["resumed_from"]) == (2, str(tmp_path / "m_1.pt"))
    until(lambda: logged_steps(rankwatch, "--attempt", 2))
    assert f"arguments: resume {tmp_path}/m_1.pt" in rankwatch("logs", "old", "--rank", 1).stdout
    assert len(pids(rankwatch)) == 2 and not pids(rankwatch) & before
    assert rankwatch.json("status", "old")["state"] == "running"
    kill(rankwatch, attempt=2)
    steps = logged_steps(rankwatch, "--attempt", 1)
    assert steps == list(range(1, len(steps) + 1)) and steps
