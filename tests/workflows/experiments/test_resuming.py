"""Going on after a failure, or after `kill -9` of the supervisor: no stage is lost, and none is repeated."""

import json
import signal

import pytest

from rankwatch.structs import replace
from rankwatch.workflows.experiments.store import all_experiments
from tests.lab import until
from tests.workflows.experiments.helpers import AGAIN, JOB, NEW, shown, stages_called, states

pytestmark = pytest.mark.slow
EXTRA = '[[stage]]\nname = "extra"\ncommand = "python3 stage.py extra {experiment_dir}"\n'


def wait_until_launched(stage):
    """A launch that is cut short is undone, and made again."""

    def has_started():
        runs = [stages[stage].run for each, _ in all_experiments() if stage in (stages := each.progress().stages)]
        return any(attempt.has_started() for run in runs if run for attempt in run.attempts())

    until(has_started)


def test_a_failure_stops_the_rest_and_resuming_starts_there(rankwatch, project, folder):
    (project / "fail-train").touch()
    failed = rankwatch(*NEW, "--json", check=False)
    assert failed.returncode == 1 and "no luck" in failed.stderr
    assert states(json.loads(failed.stdout)) == {"prepare": "succeeded", "train": "failed", "export": "skipped"}
    (project / "fail-train").unlink()
    assert rankwatch.json(*AGAIN)["stages"] == ["train", "export"]
    assert stages_called(folder) == ["prepare", "train", "train", "export"]


def test_a_mistyped_id_is_pointed_out(rankwatch, project):
    rankwatch(*NEW, "--stages", "prepare")
    mistyped = rankwatch(*AGAIN[:-1], "onee", "--stages", "export", check=False)
    assert (mistyped.returncode, "to resume. Did you mean one?" in mistyped.stderr) == (2, True)
    assert [plan.id for _, plan in all_experiments()] == ["one"]
    assert "starts anew. Did you mean one?" in rankwatch(*AGAIN[:-1], "onne", "--dry-run").stderr


def test_it_goes_on_when_the_user_leaves_and_after_a_crash(rankwatch, project, folder, home):
    for stage in ("prepare", "train"):
        (project / f"hold-{stage}").touch()
    watcher = rankwatch.start(*NEW, "-H", "n1")
    until(lambda: stages_called(folder) == ["prepare"])
    watcher.send_signal(signal.SIGINT)
    assert "goes on" in watcher.communicate()[1] and watcher.returncode == 130
    (project / "hold-prepare").unlink()
    until(lambda: stages_called(folder) == ["prepare", "train"])
    wait_until_launched("train")
    assert "under way" in rankwatch(*AGAIN, "--stages", "export", check=False).stderr
    rankwatch.kill_supervisors()
    until(lambda: shown(rankwatch)["state"] == "interrupted")
    for listing in (["experiments"], ["experiments", "one"], ["ls"]):
        told = rankwatch(*listing)
        assert "`rankwatch experiments g/one --resume` goes on" in told.stdout + told.stderr
        assert "unsupervised" in told.stdout
    (project / "hold-train").unlink()
    assert rankwatch.json(*AGAIN)["best_loss"] == 0.2
    assert stages_called(folder) == ["prepare", "train", "export"]


def test_a_stage_that_died_in_the_same_crash_runs_again(rankwatch, project, folder):
    (project / "hold-train").touch()
    flags = ("--stages", "prepare,train")
    watcher = rankwatch.start(*NEW, *flags)
    until(lambda: "train" in stages_called(folder))
    rankwatch.close()
    watcher.wait()
    (project / "hold-train").unlink()
    assert rankwatch.json(*AGAIN, *flags)["best_loss"] == 0.2
    assert stages_called(folder) == ["prepare", "train", "train"]


def test_the_same_command_goes_on_after_each_of_several_crashes(rankwatch, project, folder):
    flags = ("--stages", "prepare,train,export", "--detach")
    for stage in ("train", "export"):
        (project / f"hold-{stage}").touch()
    for line, stage in ((NEW, "train"), (AGAIN, "export")):
        rankwatch(*line, *flags)
        wait_until_launched(stage)
        rankwatch.kill_supervisors()
        (project / f"hold-{stage}").unlink()
    assert rankwatch.json(*AGAIN, *flags[:2])["state"] == "succeeded"
    assert stages_called(folder) == ["prepare", "train", "export"]


def test_a_crash_after_the_last_stage_repeats_nothing(rankwatch, folder):
    rankwatch(*NEW, "--stages", "prepare")
    until(lambda: not rankwatch.supervisors())
    ((experiment, _),) = all_experiments()
    experiment.save(replace(experiment.progress(), state="running"))  # as it is just before the end is stored
    assert rankwatch.json(*AGAIN)["state"] == "succeeded"
    assert stages_called(folder) == ["prepare"]


def test_a_stage_added_after_a_failure_runs_and_one_left_out_does_not(rankwatch, project, folder):
    (project / "fail-train").touch()
    assert rankwatch(*NEW, "--stages", "train", check=False).returncode == 1
    (project / "fail-train").unlink()
    (project / "job.toml").write_text(JOB + EXTRA)
    rankwatch(*AGAIN)
    assert stages_called(folder) == ["train", "train", "extra"]


def test_a_stage_added_before_one_that_still_runs_does_not_start_that_twice(rankwatch, project):
    (project / "hold-prepare").touch()
    rankwatch(*NEW, "--detach")
    wait_until_launched("prepare")
    rankwatch.kill_supervisors()
    (project / "job.toml").write_text(JOB.replace("[[stage]]", EXTRA + "[[stage]]", 1))
    assert "under way" in rankwatch(*AGAIN, "--detach", check=False).stderr
