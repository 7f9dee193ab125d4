"""A restart ends nothing unless the next attempt could start, and says beforehand whether that one resumes."""

import json
import os
import shutil

import pytest

from tests.lab import Lab, Rankwatch, Terminal, until
from tests.lab.jobs import PRELUDE, Job
from tests.snapshots.helpers import SCRIPT, log, save, train

slow = pytest.mark.slow
HANGS_AT_FIRST = "ATTEMPT == 1 and (train('hang'), time.sleep(600))"
RESTART_ON_STALL = ("--on-stall", "restart", "--stall-after", 2)


def pids(rankwatch):
    return {process.pid for process in rankwatch.job_processes()}


def assert_refused(rankwatch, cause, *options):
    before = pids(rankwatch)
    refused = rankwatch("restart", "last", *options, check=False)
    assert refused.returncode and "nothing was ended" in refused.stderr and cause in refused.stderr, refused.stderr
    assert before and pids(rankwatch) == before


def event_texts(rankwatch, kind):
    (journal,) = rankwatch.home.glob("runs/*/journal.jsonl")
    return [event["text"] for event in map(json.loads, journal.read_text().splitlines()) if event["kind"] == kind]


def test_a_full_store_costs_no_job(small_disk, lab, tmp_path):
    rankwatch = Rankwatch(small_disk.path / "home", lab.env, tmp_path)
    try:
        Job(rankwatch, "train()", hosts="n1").until_training()
        small_disk.fill()
        assert_refused(rankwatch, "No space left")
        small_disk.free()
        assert rankwatch.json("restart", "last")["attempt"] == 2
    finally:
        rankwatch.close()


def test_a_full_node_costs_no_job(small_disk, home, tmp_path):
    with Lab(tmp_path / "lab", hosts=1, home=small_disk.path) as lab:
        rankwatch = Rankwatch(home, lab.env, tmp_path)
        try:
            job = Job(rankwatch, "time.sleep(600)", hosts="n1")
            small_disk.fill()
            assert_refused(rankwatch, "No space left")
            small_disk.free()
            assert rankwatch.json("restart", "last")["attempt"] == 2
            assert os.listdir(lab.home / ".local/state/rankwatch/node") == [job.id]
        finally:
            rankwatch.close()


@slow
def test_a_missing_folder_program_script_or_setup_costs_no_job(rankwatch, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    (work / "train.py").write_text(PRELUDE + "open(f'up{RANK}', 'w').close(); time.sleep(600)")
    (work / "python").write_text('#!/bin/sh\nexec python3 "$@"\n')
    (work / "python").chmod(0o755)
    (work / "env.sh").touch()
    (tmp_path / "variables").write_text("A=1\n")
    options = ("--cwd", work, "--setup", ". ./env.sh", "--env-file", "variables")
    rankwatch("run", "-H", "n1,n2", "--detach", *options, "--", "./python", "-u", "train.py")
    until(lambda: len(list(work.glob("up?"))) == 2)
    causes = {"": "no such folder", "python": "no such program", "train.py": "no such script", "env.sh": "--setup"}
    for name, cause in causes.items():
        (work / name).rename(tmp_path / "aside")
        assert_refused(rankwatch, cause, "--resume-args", "{step}")
        (tmp_path / "aside").rename(work / name)
    assert not list(rankwatch.home.glob("runs/*/resume-args.json"))
    (tmp_path / "variables").unlink()
    assert rankwatch.json("restart", "last")["attempt"] == 2
    assert [process.environ()["A"] for process in rankwatch.job_processes()] == ["1", "1"]


def test_a_synced_job_is_checked_in_its_copy(rankwatch, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.py").write_text(PRELUDE + "time.sleep(600)")
    rankwatch("run", "-H", "n1", "--detach", "--sync", "code", "--", "python3", "train.py")
    shutil.rmtree(tmp_path / "code")
    assert rankwatch.json("restart", "last")["attempt"] == 2


def test_a_snapshot_in_doubt_costs_no_job(rankwatch, tmp_path):
    save(tmp_path / "ck/m_1.pt")
    Job(rankwatch, "print('saved checkpoint to ck/m_1.pt'); train()", "--resumes-itself", hosts="n1").until_training()
    assert_refused(rankwatch, "it is older than this run")


@slow
@pytest.mark.parametrize("obstacle", ["no such folder", "c1 cannot be reached"])
def test_a_stalled_job_is_left_running_until_it_can_be_restarted(rankwatch, lab, tmp_path, obstacle):
    (work := tmp_path / "work").mkdir()
    with lab.cuttable("c1") as net:
        job = Job(rankwatch, HANGS_AT_FIRST, "--cwd", work, *RESTART_ON_STALL, hosts="n2,c1")
        job.until_training()
        before = pids(rankwatch)
        if is_cut := "c1" in obstacle:
            net.cut("c1")
        else:
            work = work.rename(tmp_path / "aside")
        (work / "hang").touch()
        assert obstacle in until(lambda: event_texts(rankwatch, "policy"))[0]
        assert pids(rankwatch) == before
        net.restore("c1") if is_cut else work.rename(tmp_path / "work")
        run = job.wait()
        assert (run["state"], run["attempt"]) == ("succeeded", 2)


@slow
def test_a_stalled_job_that_cannot_resume_is_left_running(rankwatch):
    train(rankwatch, "0.9 0.5 hang", "--detach", *RESTART_ON_STALL)
    assert "could overwrite its snapshots" in until(lambda: event_texts(rankwatch, "policy"))[0]
    assert rankwatch.json("status", "last")["state"] == "stalled"


def test_a_restart_that_may_not_resume_says_so_first_and_never_claims_to(rankwatch, tmp_path):
    train(rankwatch, "0.9 0.5 fail")
    said = rankwatch("restart", "last").stderr
    assert said.index("starts from the beginning") < said.index("ending attempt 1") and "It resumes" not in said
    result = rankwatch.json("restart", "last")
    assert (result["resumes"], result["resumed_from"], result["steps_lost"]) == (None, None, None)
    assert result["snapshot"] == str(tmp_path / "ck/m_20.pt")
    assert not event_texts(rankwatch, "resumed")


@slow
def test_a_terminal_is_asked_only_when_the_job_may_not_resume(rankwatch):
    train(rankwatch, "0.9 0.5 hang", "--detach")
    until(lambda: "step 24" in log(rankwatch))
    for answer, status, attempt in (("n", 1, 1), ("y", 0, 2)):
        with Terminal(rankwatch, "restart", "last") as terminal:
            terminal.shows(r"(?s)may overwrite its snapshots.*\[y/N\]")
            assert len(pids(rankwatch)) == 1
            terminal.press(answer + "\n")
            assert (terminal.exit_status(), rankwatch.json("status", "last")["attempt"]) == (status, attempt)
    for options in (["--yes"], ["--from", "none"], ["--resume-args", "again"]):
        with Terminal(rankwatch, "restart", "last", *options) as terminal:
            assert terminal.exit_status() == 0


def test_nothing_starts_over_unasked_when_the_kill_spoils_the_only_snapshot(rankwatch):
    source = """
        import zipfile
        with zipfile.ZipFile("last.pt", "w") as archive:
            archive.writestr("archive/data.pkl", ".")
        print("saved checkpoint to last.pt")
        signal.signal(signal.SIGTERM, lambda *_: (os.truncate("last.pt", 20), sys.exit()))
        train()
    """
    job = Job(rankwatch, source, "--resumes-itself", hosts="n1")
    job.until_training()
    assert "no longer complete" in rankwatch("restart", "last", check=False).stderr
    assert job.status()["attempt"] == 1


@slow
def test_resume_args_reach_the_program_behind_a_shell_or_are_refused(rankwatch, tmp_path):
    script, resume = f"python3 {SCRIPT} 0.9 hang", ("--resume-args", "resume={step}")
    refused = rankwatch("run", *resume, "--", "bash", "-lc", script, check=False)
    assert (refused.returncode, "would not reach the program" in refused.stderr) == (2, True)
    rankwatch("run", "-H", "n1", "--detach", "--", "sh", "-c", script)
    assert_refused(rankwatch, "would not reach the program", *resume)
    rankwatch("kill", "last")
    rankwatch("run", "-H", "n1", *resume, "--", "sh", "-c", f'python3 {SCRIPT} 0.9; echo "$@"', "sh")
    assert rankwatch.json("restart", "last")["resumed_from"] == str(tmp_path / "ck/m_10.pt")
    until(lambda: "resume=10" in log(rankwatch))


def test_a_profiles_arguments_that_a_shell_keeps_are_not_called_resuming(rankwatch, tmp_path):
    (tmp_path / "own.toml").write_text('[launch.env]\nID = "{rank}"\n[resume]\nargs = ["--load", "{step}"]\n')
    rankwatch("run", "-H", "n1", "--profile", "own.toml", "--", "sh", "-c", f"python3 {SCRIPT} 0.9")
    said = rankwatch("restart", "last").stderr
    assert "`sh -c` keeps" in said and "It resumes" not in said
    assert not event_texts(rankwatch, "resumed")
