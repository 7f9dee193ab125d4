"""The experiments' screens, on experiments that really run."""

import re

import pytest

from rankwatch.api.client import AsyncClient
from rankwatch.snapshots.model import Snapshot
from rankwatch.store.run import find_run
from rankwatch.structs import replace
from rankwatch.tui.app import RankwatchApp
from rankwatch.tui.screens.experiments.group import GroupScreen
from rankwatch.tui.screens.experiments.groups import GroupsScreen
from rankwatch.tui.screens.experiments.pick import PickScreen
from rankwatch.tui.screens.experiments.stages import StagesScreen
from rankwatch.tui.screenshot import screen_text
from rankwatch.workflows.experiments.status import ExperimentStatus, StageStatus, list_experiments
from rankwatch.workflows.experiments.store import Experiment
from tests.lab import eventually
from tests.tui.snapshots import assert_dialog, assert_snapshot, showing, until, using
from tests.workflows.experiments.helpers import calls, write_project

NAMES = ["prepare", "train", "export"]


def made(name, state, stages, loss=None, group="lanes", **more):
    best = loss and Snapshot(4000, f"/models/{name}/_iter_4000.caffemodel", "ok", loss)
    statuses = [StageStatus(*pair) for pair in zip(NAMES, stages.split(), strict=True)]
    return ExperimentStatus(
        name, group, name, state, statuses, NAMES, {"lr": name[2:]}, 0, host="n1", best=best, **more
    )


VIEWS = [
    made("lr0.3", "succeeded", "succeeded succeeded succeeded", 0.9, group="[b]older"),
    made("lr0.1", "succeeded", "succeeded succeeded succeeded", 0.31),
    made("lr1", "failed", "succeeded failed skipped", reason="The stage train failed. Its loss is NaN."),
    made("lr0.01", "running", "succeeded succeeded running", 0.27),
]


def reading(screen, statuses):
    screen.read = lambda: statuses
    return screen


async def test_an_empty_list_says_how_to_start():
    async with showing(GroupsScreen()) as pilot:
        await until(pilot, "rankwatch pipeline")


async def test_groups_are_ranked_and_read_only_removes_the_actions():
    async with showing(reading(GroupsScreen(), VIEWS)) as pilot:
        await until(pilot, "c continue")
        await assert_snapshot(pilot, "experiments_groups")
        await pilot.press("k")
        await until(pilot, "lanes/lr0.01: the stage export is killed")
    async with showing(reading(GroupsScreen(), VIEWS), read_only=True) as pilot:
        await until(pilot, "lr0.01")
        await pilot.press("k", "x", "c")
        assert isinstance(pilot.app.screen, GroupsScreen) and "continue" not in screen_text(pilot.app)


async def test_the_log_is_that_of_the_stage_at_the_cursor(tmp_path):
    status = VIEWS[2]
    for stage in status.stages[:2]:
        (tmp_path / stage.name).write_text(f"[red]what {stage.name} printed\n")
    stages = [replace(stage, log=tmp_path / stage.name) for stage in status.stages[:2]]
    async with showing(reading(StagesScreen("x"), [replace(status, stages=[*stages, status.stages[2]])])) as pilot:
        await until(pilot, "[red]what train printed")
        await assert_snapshot(pilot, "experiments_stages")
        await pilot.press("up")
        await until(pilot, "what prepare printed")
        await pilot.press("i")
        await until(pilot, "lr: 1")


async def test_a_group_and_the_pick():
    async with showing(reading(GroupScreen("lanes"), [VIEWS[3], VIEWS[1], VIEWS[2]])) as pilot:
        await until(pilot, "k stop")
        await assert_snapshot(pilot, "experiments_group")
    snapshots = [Snapshot(1, "/a-1.pt", "ok", 0.4), Snapshot(2, "/a-2.pt", "missing", 0.2)]
    async with showing(PickScreen(made("lr1", "picking", "succeeded succeeded waiting", snapshots=snapshots))) as pilot:
        await until(pilot, "not on this machine")
        await assert_snapshot(pilot, "experiments_pick")
        await pilot.press("up", "enter")
        await until(pilot, "no complete snapshot")


@pytest.mark.slow
async def test_from_the_list_of_runs_to_a_pick_and_its_result(rankwatch, tmp_path):
    write_project(tmp_path)
    flags = ("--grid", "first=10,20", "--directory-format", "from{first}", "--stages", "train,export", "--pick")
    rankwatch("pipeline", "job.toml", "-H", "n1,n2", "--detach", *flags)
    async with using(RankwatchApp(), (100, 30)) as pilot:
        await pilot.press("e")
        await until(pilot, "2 picking")
        await pilot.press("enter")
        await until(pilot, lambda: re.search("test loss.*from10.*from20.*best first", screen_text(pilot.app), re.S))
        await pilot.press("enter")
        await until(pilot, "Choose a snapshot for export")
        await pilot.press("down", "enter")
        await until(pilot, lambda: list_experiments()[0].state == "succeeded")
        assert calls(tmp_path / "experiments/g/from10")[-1][1].endswith("step-12.ckpt")
        await pilot.press("q")
        await until(pilot, "k stop")
        await pilot.press("k")
        await until(pilot, "Stop from20?")
        await assert_dialog(pilot, "stop_experiment")
        await pilot.press("y")
        await until(pilot, "Stopped from20")
        await until(pilot, "c continue")
        await pilot.press("c")
        await until(pilot, "1 picking")
    # The supervisor that waits for that pick ends by itself once its store has gone.
    lock = Experiment(list_experiments()[1].key).lock()
    assert lock.is_held()
    (Experiment(list_experiments()[1].key).folder / "plan.json").unlink()
    await eventually(lambda: not lock.is_held())


SAVES_ON_A_SIGNAL = """\
import itertools, signal, time
asked = []
signal.signal(signal.SIGUSR1, lambda *_: asked.append(1))
for step in itertools.count(1):
    print("step %d loss=0.5" % step)
    if asked and asked.pop():
        with open("step-%d.ckpt" % step, "w") as snapshot:
            snapshot.write("weights")
        print("saved checkpoint to step-%d.ckpt" % step)
    time.sleep(0.05)
"""


@pytest.mark.slow
async def test_a_snapshot_now_and_before_a_kill(rankwatch, tmp_path):
    (tmp_path / "mine.toml").write_text('[launch]\nsnapshot_signal = "USR1"')
    rankwatch("run", "--profile", "mine.toml", "--detach", "--", "python", "-c", SAVES_ON_A_SIGNAL)
    async with using(RankwatchApp(AsyncClient().run("last")), (120, 30)) as pilot:
        await until(pilot, lambda: pilot.app.screen.following.status.step)
        await until(pilot, "v save now")
        await pilot.press("v")
        await until(pilot, "Saved ")
        await pilot.press("k")
        await until(pilot, "snapshot, then kill")
        await assert_dialog(pilot, "snapshot_or_kill", find_run("last").id)
        await pilot.press("s")
        await until(pilot, "All its processes are gone")
        assert len(list(tmp_path.glob("step-*.ckpt"))) == 2


async def test_the_best_value_is_named_for_its_measure():
    statuses = [made("lr0.1", "succeeded", "succeeded succeeded succeeded", 0.31, by="test_wer")]
    async with showing(reading(GroupsScreen(), statuses)) as pilot:
        await until(pilot, "best wer")
