"""Runs that share a folder: no run resumes from, ranks or prunes what another wrote."""

import os
import time

import pytest

from rankwatch.snapshots import ownership
from rankwatch.snapshots.model import Doubt, Origin, Snapshot, SnapshotSet
from rankwatch.store.attempt import End, Settlement
from rankwatch.store.state import RunState
from rankwatch.structs import replace
from tests.lab import until
from tests.snapshots.helpers import save, train
from tests.tui.made_runs import NOON, new_attempt, stored_run

OLD, NEW, TURN, END = Doubt.NAMED_BUT_OLDER, Doubt.REWRITTEN, Doubt.OUT_OF_TURN, Doubt.AFTER_THE_END


@pytest.mark.parametrize(
    ("written", "ended", "rerun", "notes"),
    [
        ([10, 20, 30], 40, 50, [None, None, None]),
        ([60, 20, 30], 40, 50, [NEW, None, None]),
        ([60, 70, 80], 40, 50, [NEW, NEW, NEW]),
        ([60, 20, 30], None, 50, [NEW, None, None]),  # It is still live.
        ([60, 20, 30], 40, None, [TURN, None, None]),
        ([60, 20, 30], 40, 90, [TURN, None, None]),  # The other run came too late to have written it.
        ([30, 40, 50], 40, None, [None, None, END]),  # The file server's clock is ahead.
        ([10, 20, -99], 40, None, [None, None, OLD]),  # The job died before it wrote what it had named.
    ],
)
def test_what_file_times_say(written, ended, rerun, notes):
    run = timed_run(ended, rerun)
    assert notes_on(run, written) == notes


def timed_run(ended, rerun):
    """It began at NOON. The others are seconds from then, or None."""
    run = stored_run()
    for stored in (run, run.attempt()):
        stored.record = replace(stored.record, created=NOON)
    if ended:
        run.attempt().conclude(End(RunState.SUCCEEDED, at=NOON + ended))
        run.attempt().write("settled", Settlement(True))
    if rerun:
        other = stored_run("again", id="def2345")
        other.write("run", replace(other.record, created=NOON + rerun))
    return run


def notes_on(run, written, name="m-{}.pt", is_named=True):
    source, attempt, log = (Origin.LOG, 1, 0) if is_named else (Origin.FOLDER, None, None)
    sets = [
        SnapshotSet(Snapshot(step, name.format(step), "ok", 0.5, age_s=1000 - at, source=source), (), attempt, log)
        for step, at in enumerate(written)
    ]
    judged = [one.snapshot for one in ownership.judged(run, sets, NOON + 1000)]
    assert [one.value for one in judged] == [None if one.doubt == NEW else 0.5 for one in judged]
    return [one.doubt for one in judged]


def test_a_folder_that_a_later_run_only_added_to_keeps_its_result():
    assert notes_on(timed_run(40, 50), [10, 60, 30], "checkpoint-{}") == [None, TURN, None]


def test_a_restart_does_not_adopt_what_another_run_wrote_in_between():
    run = timed_run(40, 50)
    later = new_attempt(run)
    later.record = replace(later.record, created=NOON + 100)
    assert notes_on(run, [20, 60, 110], is_named=False) == [None, NEW, None]


@pytest.mark.slow
def test_a_second_run_in_the_folder_costs_the_first_no_snapshot_and_loses_none(rankwatch, tmp_path):
    first = train(rankwatch, "0.1 0.3 0.2 0.6 0.7", "--resumes-itself")
    rankwatch("snapshots", first["id"], "--pick")
    until(lambda: time.time() > first["ended"] + 3)
    train(rankwatch, "0.9")
    assert rankwatch("snapshots", first["id"], "--best").stdout == f"{tmp_path}/ck/m_30.pt\n"
    assert "a later run has written it" in rankwatch("restart", first["id"], "--from", "best", check=False).stderr
    rankwatch("snapshots", first["id"], "--pick", "none")
    rankwatch("snapshots", first["id"], "--prune", 1, "--yes")
    assert sorted(os.listdir(tmp_path / "ck")) == ["m_10.pt", "m_30.pt", "m_50.pt"]
    assert rankwatch.json("restart", first["id"])["resumed_from"] == f"{tmp_path}/ck/m_50.pt"


@pytest.mark.slow
def test_a_file_from_before_the_run_is_not_pruned_or_resumed_though_the_log_names_it(rankwatch, tmp_path):
    for step in (1, 2):
        save(tmp_path / f"ck/m_{step}.pt")
    lines = "".join(f"step {step} val_loss={step}\nSaving checkpoint to ck/m_{step}.pt\n" for step in (1, 2))
    options = ("--restarts", 1, "--resume-args", "{snapshot}")
    run = rankwatch.json("run", *options, "--", "sh", "-c", f"printf '{lines}'; false $@", "sh", check=False)
    assert (run["attempt"], "older than this run" in run["reason"]) == (1, True)
    rankwatch("snapshots", "last", "--prune", 0, "--yes")
    assert len(os.listdir(tmp_path / "ck")) == 2
    assert "Choose with --from" in rankwatch("restart", "last", check=False).stderr
    assert rankwatch.json("restart", "last", "--from", 2)["resumed_from"] == f"{tmp_path}/ck/m_2.pt"


@pytest.mark.slow
@pytest.mark.parametrize(("saves", "attempts", "told"), [(1, 2, "2 is given no snapshot"), (2, 1, "not restarted")])
def test_a_run_never_starts_over_unnoticed(rankwatch, home, saves, attempts, told):
    lines = "".join(
        f"step {n} loss=1\nSaved checkpoint to gone{shard}/m_{n}.pt\n" for n in range(saves) for shard in "ab"
    )
    options = ("--restarts", 1, "--resume-args", "{snapshot}")
    run = rankwatch.json("run", *options, "--", "sh", "-c", f"printf '{lines}'; false $@", "sh", check=False)
    assert (run["attempt"], told in (home / "runs" / run["id"] / "journal.jsonl").read_text()) == (attempts, True)


@pytest.mark.slow
@pytest.mark.parametrize("quiet", ["", "quiet"])
def test_two_live_runs_in_one_folder_neither_prune_nor_resume_from_the_others_files(rankwatch, tmp_path, quiet):
    def start(name, losses):
        options = ("--detach", "--snapshot-dir", "ck", "--resumes-itself", "--env", f"NAME={name}")
        run = train(rankwatch, f"{quiet} {losses} hang", *options)["id"]
        until(lambda: rankwatch.json("status", run)["step"] == 10 * len(losses.split()) + 4)
        return run

    start("idle", "0.9")
    ours = start("ours", "0.9 0.2 0.5 0.7")
    start("theirs", "0.1 0.8 0.8 0.8 0.8")
    before = set(os.listdir(tmp_path / "ck"))
    rankwatch("snapshots", ours, "--prune", 1, "--yes", check=False)
    assert before - set(os.listdir(tmp_path / "ck")) == (set() if quiet else {"ours_10.pt", "ours_30.pt"})
    restart = rankwatch.json("restart", ours, check=False)
    if quiet:
        assert "nothing says which of them wrote it" in restart["error"]
    else:
        assert restart["resumed_from"] == str(tmp_path / "ck/ours_40.pt")
