"""Restarts that resume, through the real command line and real SSH hosts."""

import asyncio
import importlib.util
import os
import shutil
import signal
from pathlib import Path

import pytest

from rankwatch.execution.connect import fleet_for
from rankwatch.execution.resuming import launch_next
from rankwatch.hosts.host import Host
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.store.run import find_run
from rankwatch.supervisor.loop import Supervisor
from rankwatch.supervisor.restarting import preview
from tests.lab import Lab, Rankwatch, until
from tests.lab.jobs import program
from tests.snapshots.helpers import SCRIPT, log, train

slow = pytest.mark.slow


def points(rankwatch, name, attempt):
    series = rankwatch.json("metrics", "last", "--attempt", attempt)["series"]
    return next((each["points"] for each in series if (each["name"], each["rank"]) == (name, 0)), [])


@pytest.mark.slow
def test_a_launch_says_how_trainers_will_resume_unless_it_was_told(rankwatch):
    def says(*options):
        return "Trainer and Lightning resume" in rankwatch("run", "-H", "n1", "-d", *options, "--", "true").stderr

    assert [says("--restarts", 1), says("--restarts", 1, "--resumes-itself"), says()] == [True, False, False]


@slow
def test_deepspeeds_layout_is_resumed_by_folder_and_name_from_where_its_pointer_has_reached(rankwatch, tmp_path):
    source = """
        print("given", *sys.argv[1:])
        for step in (10, 20, 30) if ATTEMPT == 1 else ():
            os.makedirs(f"ck/global_step{step}")
            open(f"ck/global_step{step}/mp_rank_00_model_states.pt", "w").write("state")
            if step == 30:
                sys.exit(1)
            open("ck/latest", "w").write(f"global_step{step}")
    """
    options = ("--restarts", 1, "--snapshot-dir", "ck", "--resume-args", "--load-dir {folder} --tag {name}")
    rankwatch("run", "-H", "n1", *options, *program(source))
    assert log(rankwatch) == f"given --load-dir {tmp_path}/ck --tag global_step20\n"


def test_a_restart_passes_over_a_snapshot_that_was_cut_off(rankwatch):
    run = train(rankwatch, "0.9 0.5 cut 0.1 fail 0.4", "--resumes-itself", "--restarts", 1)
    assert (run["state"], run["attempt"]) == ("succeeded", 2)
    assert log(rankwatch).startswith("going on from 20 of attempt 1")


@slow
def test_a_manual_restart_takes_the_snapshot_asked_for_and_counts_the_lost_steps(rankwatch, tmp_path):
    train(rankwatch, "0.9 0.2 0.5 cut 0.1 fail", "--resumes-itself")
    for origin, problem in (("40", "is partial"), ("35", "10, 20, 30, 40")):
        refused = rankwatch("restart", "last", "--from", origin, check=False)
        assert (refused.returncode, problem in refused.stderr) == (2, True)
    restarted = rankwatch.json("restart", "last", "--from", "best")
    assert (restarted["attempt"], restarted["steps_lost"]) == (2, 24)
    assert restarted["resumed_from"] == str(tmp_path / "ck/m_20.pt")
    rankwatch("wait", "last")
    rankwatch("snapshots", "last", "--pick", 10)
    assert "m_10.pt: 34 steps are lost" in rankwatch("snapshots", "last", "--restart").stderr
    rankwatch("wait", "last")
    assert log(rankwatch).startswith("going on from 10 of attempt 1")


@slow
def test_a_restart_can_say_how_the_script_resumes_and_that_is_kept(rankwatch):
    train(rankwatch, "0.9 fail")
    assert "Did you mean best?" in rankwatch("restart", "last", "--from", "bset", check=False).stderr
    assert "Warning" not in rankwatch("restart", "last", "--resume-args", "{step}").stderr
    rankwatch("wait", "last")
    assert "loss=10 " in log(rankwatch)
    assert "Warning" not in rankwatch("restart", "last").stderr


def test_the_question_before_a_restart_reads_no_log_again(rankwatch, monkeypatch):
    train(rankwatch, "0.9 0.5 fail", "--resumes-itself", hosts="localhost")

    async def ask():
        run = find_run("last")
        async with fleet_for(run.job) as fleet, Supervisor(run, fleet) as handle:
            await handle.until(lambda view: view.caught_up)
            monkeypatch.setattr(LogReader, "feed", lambda *_: pytest.fail("a log was read again"))
            return (await preview(handle)).describe()

    assert "m_20.pt: 4 steps are lost" in asyncio.run(ask())


@slow
def test_a_script_that_cannot_resume_is_not_restarted_over_its_snapshots(rankwatch):
    run = train(rankwatch, "0.9 0.5 fail", "--restarts", 2)
    assert (run["state"], run["attempt"]) == ("failed", 1)
    assert "could overwrite its snapshots" in run["reason"]
    assert "may overwrite its snapshots" in rankwatch("restart", "last").stderr


@slow
def test_a_snapshot_without_the_files_that_its_profile_needs_is_passed_over(rankwatch, tmp_path):
    resume = '[resume]\nargs = ["--state", "{stem}.opt"]\nneeds = ["{stem}.opt"]\n'
    (tmp_path / "own.toml").write_text('[launch.env]\nID = "{rank}"\n' + resume)
    (tmp_path / "ck").mkdir()
    (tmp_path / "ck/m_10.opt").write_text("whole")
    (tmp_path / "ck/m_20.opt").touch()
    train(rankwatch, "0.9 0.5 0.4 fail", "--profile", "own.toml", "--restarts", 1)
    assert log(rankwatch).startswith("going on from 10")


@slow
def test_restarts_stop_after_three_without_progress(rankwatch):
    run = train(rankwatch, "0.9 die", "--restarts", 9, "--resume-args", "again")
    assert (run["state"], run["attempt"]) == ("failed", 4)
    assert "no progress" in run["reason"]


@slow
def test_hosts_that_share_no_disk_get_a_copy_and_never_keep_an_old_one(home, tmp_path):
    with Lab(tmp_path / "lab", hosts=2, separate_homes=True) as lab:
        rankwatch = Rankwatch(home, lab.env, tmp_path)
        try:
            options = ("--resumes-itself", "--restarts", 1, "--cwd", "~", "--snapshot-dir", "ck")
            run = train(rankwatch, "quiet 0.9 0.5 fail 0.4", *options, hosts="n1,n2")
            assert (run["state"], run["attempt"]) == ("succeeded", 2)
            assert log(rankwatch, 1).startswith("going on from 20 of attempt 1")
            assert os.listdir(lab.home_of("n2") / "ck") == ["m_20.pt"]
            for origin in (10, 20):  # The first saves step 20 anew, on n1 only.
                rankwatch("restart", "last", "--from", origin)
                rankwatch("wait", "last")
            assert log(rankwatch, 1).startswith("going on from 20 of attempt 3")
        finally:
            rankwatch.close()


@slow
def test_an_automatic_restart_does_not_undo_going_back_by_hand(rankwatch, tmp_path):
    script = shutil.copy(SCRIPT, tmp_path)
    rankwatch("run", "-H", "n1", "--resumes-itself", "--restarts", 1, "--", "python3", script, "0.9", "0.5", "0.4")
    Path(script).write_text("import os\nprint(os.environ['RANKWATCH_SNAPSHOT'])\nraise SystemExit(1)\n")
    rankwatch("restart", "last", "--from", 10)
    assert rankwatch.json("wait", "last", check=False)["attempt"] == 3
    assert log(rankwatch).strip() == str(tmp_path / "ck/m_10.pt")


@slow
@pytest.mark.parametrize("told_by", ["log", "folder"])
def test_a_spare_resumes_from_a_lost_hosts_snapshot_on_their_shared_disk(rankwatch, lab, told_by):
    async def replace_host(run):
        async with fleet_for(run.job) as fleet:
            await launch_next(run, fleet, run.attempt(), [Host("n2")])

    with lab.cuttable("c1") as net:
        words, options = ("", ()) if told_by == "log" else ("quiet", ("--snapshot-dir", "ck"))
        train(rankwatch, f"{words} 0.9 0.5 cut 0.4 fail", "--resumes-itself", *options, hosts="c1")
        net.cut("c1")
        asyncio.run(replace_host(find_run("last")))
        until(lambda: log(rankwatch).startswith("going on from 20 of attempt 1"))


@slow
def test_mxnet_killed_in_mid_training_goes_on_with_its_loss(rankwatch):
    needs("mxnet")
    run = rankwatch.json("demo", "-H", "n1,n2", "--seconds", 6, "--detach")
    first_log = rankwatch.home / "runs" / run["id"] / "attempts/1/worker-0.log"
    until(lambda: first_log.exists() and "model-0006.params" in first_log.read_text(), 120)
    os.kill(next(each["pid"] for each in run["processes"] if each["role"] == "worker"), signal.SIGKILL)
    assert rankwatch.json("wait", "last", check=False)["state"] == "failed"
    restarted = rankwatch.json("restart", "last")
    assert rankwatch.json("wait", "last")["state"] == "succeeded"
    epoch = int(restarted["resumed_from"][-11:-7])
    before, after = ({p["epoch"]: p["value"] for p in points(rankwatch, "epoch_loss", n)} for n in (1, 2))
    assert 6 <= epoch == min(after) < 16
    assert 0 <= restarted["steps_lost"] <= 20
    assert 0.6 * before[epoch - 1] < after[epoch] < 1.05 * before[epoch - 1] < 0.7 * before[0]


@slow
@pytest.mark.parametrize("framework", ["mxnet", "torch"])
def test_the_demo_resumes_after_its_crash(rankwatch, framework):
    needs(framework)
    options = ("--seconds", 2, "--fault", "crash", "--restarts", 1, "--framework", framework)
    run = rankwatch.json("demo", "-H", "n1,n2", *options, timeout=300)
    assert (run["state"], run["attempt"]) == ("succeeded", 2)
    before, after = (points(rankwatch, "loss", attempt) for attempt in (1, 2))
    assert after[0]["value"] < 0.8 * before[0]["value"]
    assert {each["state"] for each in rankwatch.json("snapshots", "last")["snapshots"]} == {"ok"}


def needs(module):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")
