"""Mistakes in flags and job files, and the parts that need no stage to run."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankwatch.backends.agent.experiment import keep_log
from rankwatch.cli.main import main
from rankwatch.snapshots.model import Snapshot
from rankwatch.workflows.experiments import names
from rankwatch.workflows.experiments.status import ExperimentStatus, ranked

STAGE = '[[stage]]\nname = "a"\ncommand = "true"\n'


@pytest.fixture
def refusal(project, monkeypatch, capsys):
    monkeypatch.chdir(project)

    def refuse(*flags):
        assert main(["pipeline", "job.toml", *flags]) == 2
        assert not (project / "experiments").exists()
        return capsys.readouterr().err

    return refuse


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--stages", "trian"], "Did you mean train?"),
        (["--stages", ","], "--stages is empty"),
        (["--resume_experiment_id", "../up"], "does not stay inside"),
        (["--group", "/tmp"], "does not stay inside"),
        (["--directory_format", "{note}", "--set", "note=a/../.."], "does not stay inside"),
        (["--directory_format", "{nope}"], "uses {nope}, which has no value"),
        (["--directory_format", "{first:03}"], "only a parameter's name"),
        (["--grid", "first=1,2", "--directory_format", "x"], "would share the id x"),
        (["--grid", "first=1,2", "--grid", "note=a,b", "--directory_format", "{first}"], "Add _{note} to"),
        (["--resume-args", "--from {snapshto}"], "Did you mean snapshot?"),
        (["--grid", "first=1,,2"], "empty value"),
        (["--grid", "first=1,2", "--resume_experiment_id", "x"], "Give one of them"),
        (["--grid", "first=1,2", "--hosts-per-experiment", "2"], "cannot be 2. Give 1 to 1"),
        (["--grid", "first=1,2", "--hosts-per-experiment", "0"], "cannot be 0"),
        (["--hosts-per-experiment", "1"], "goes with --grid"),
        (["--set", "first"], "KEY=VALUE"),
        (["--set", "best_loss=1"], "rankwatch fills it in"),
    ],
)
def test_wrong_flags(refusal, flags, message):
    assert message in refusal(*flags)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no stages"),
        ('command = "true"', "`rankwatch run`"),
        ('[stage]\nname = "a"', "[[stage]]"),
        (STAGE * 2, "two stages are named a"),
        ('[[stage]]\nname = "a"', "has no command"),
        ('[[stage]]\ncommand = "true"', "stage 1 has no name"),
        (STAGE + "host = 'n1'", "Did you mean hosts?"),
        (STAGE.replace("true", "echo {best_snapshot}"), "no stage before it trains"),
        (STAGE.replace("true", "echo {snapshot_dir}"), "Did you mean snapshots_dir?"),
    ],
)
def test_wrong_job_files(refusal, project, text, message):
    (project / "job.toml").write_text(text)
    assert message in refusal()


def test_of_equal_experiments_the_earlier_wins_in_any_order():
    best = Snapshot(1, "a.pt", "ok", 0.5)
    first, second = (
        ExperimentStatus(id, "g", id, "succeeded", [], [], {}, at, best=best) for at, id in enumerate("ba")
    )
    assert ranked([first, second]) == ranked([second, first]) == [first, second]


@given(st.text(), st.text())
def test_a_value_is_never_taken_for_a_template(first, second):
    filled = names.fill("{a}|{b}|{{a}}|${HOME}|{'k': 1}", {"a": first + "{b}", "b": second})
    assert filled == first + "{b}|" + second + "|{a}|${HOME}|{'k': 1}"


def test_logs_move_aside_once_and_in_order(tmp_path):
    for name in ("optim.log", "optim3.log"):
        (tmp_path / name).write_text(name)
    for _ in range(2):  # as a supervisor does again after a crash
        for owner in ("first", "second"):
            keep_log(str(tmp_path), owner, 0, owner.encode())
    kept = {path.name: path.read_text() for path in tmp_path.glob("optim*")}
    assert kept == {"optim3.log": "optim3.log", "optim4.log": "optim.log", "optim5.log": "first", "optim.log": "second"}
