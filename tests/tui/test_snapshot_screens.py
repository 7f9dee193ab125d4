"""The Snapshots tab of a real run, and the screen of followed files."""

import asyncio
import os
import re
from array import array

import pytest

from rankwatch.api.client import AsyncClient
from rankwatch.api.curves import Curves
from rankwatch.api.followed import FollowedLogs
from rankwatch.plots.data import Marker
from rankwatch.snapshots import fetching
from rankwatch.snapshots.listing import picked
from rankwatch.snapshots.model import Snapshot, SnapshotState
from rankwatch.store.run import find_run
from rankwatch.tui.app import RankwatchApp
from rankwatch.tui.screens.followed.screen import FollowedScreen
from rankwatch.tui.screens.snapshots import panel as snapshots_panel
from rankwatch.tui.screens.snapshots import rows as snapshots_rows
from rankwatch.tui.screens.snapshots.panel import SnapshotsPanel
from rankwatch.tui.screenshot import screen_text
from tests.external.following.helpers import TRACEBACK, append, following
from tests.snapshots.helpers import LOSSES, log, save, train
from tests.tui.snapshots import assert_dialog, assert_snapshot, until, using


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    monkeypatch.setattr(snapshots_panel, "_ANYWAY_S", 0.05)
    monkeypatch.setattr(snapshots_panel, "_SOON_S", 0.05)


@pytest.fixture
def job(tmp_path, monkeypatch):
    """A log whose best snapshot has not reached the disk yet."""
    monkeypatch.chdir(tmp_path)
    with open("train.log", "w") as file:
        for step, loss in LOSSES.items():
            file.write(f"step {step} loss={9 / step:.3f} {40 + step} samples/s\nstep {step} val_loss={loss}\n")
            file.write(f"saved checkpoint to ck/m_{step}.pt\n")
            if step != 20:
                save(tmp_path / f"ck/m_{step}.pt", step)
    return tmp_path


async def test_a_followed_table_shows_its_progress_and_nan_and_a_series_can_be_made_the_loss(tmp_path):
    rows = "".join(f"{step},80,{'nan' if step > 36 else 9 / step},{step % 7}\n" for step in range(1, 41))
    (tmp_path / "metrics.csv").write_text("step,max_steps,objective,noise\n" + rows)
    async with (
        following(tmp_path / "metrics.csv") as follower,
        using(RankwatchApp(screen=FollowedScreen(FollowedLogs(follower)))) as pilot,
    ):
        await until(pilot, "40 / 80")
        await pilot.press("3")
        await until(pilot, "✗ NaN")
        await pilot.press("u")
        await until(pilot, "Use objective as")
        await pilot.press("l")
        await until(pilot, "loss nan")


def test_followed_files_show_their_plots_log_and_failure(job):
    async def main():
        async with (
            following("*.log") as follower,
            using(RankwatchApp(screen=FollowedScreen(FollowedLogs(follower)))) as pilot,
        ):
            await until(pilot, lambda: all(text in screen_text(pilot.app) for text in ("ck/m_50.pt", "test loss 0.7")))
            await assert_snapshot(pilot, "followed")
            append(job / "worker[b].log", "\x1b]0;title\x07" + TRACEBACK)
            await until(pilot, "FAILED")
            await pilot.press("right_square_bracket", "2")
            await until(pilot, "log: worker[b].log")
            await pilot.press("3")
            await until(pilot, "↑↓ choose")
            await pilot.press("w")
            await until(pilot, "Its last lines")

    asyncio.run(main())


def test_snapshots_are_looked_for_again_ranked_fetched_and_pruned(job, monkeypatch):
    monkeypatch.setattr(snapshots_rows, "duration", lambda _: "2m")

    async def main():
        async with (
            following("train.log") as follower,
            using(RankwatchApp(screen=FollowedScreen(FollowedLogs(follower), "ck"))) as pilot,
        ):
            await pilot.press("4")
            await until(pilot, "✗ missing")
            await until(pilot, "▸best")
            await assert_snapshot(pilot, "snapshots")
            panel = pilot.app.screen.query_one(SnapshotsPanel)
            save(job / "ck/m_20.pt", 20)
            await until(pilot, lambda: re.search(r"best +20 ", screen_text(pilot.app)))
            await pilot.press("up")
            await until(pilot, lambda: panel.plot.cursor == 20)
            await pilot.press("down", "c")
            await until(pilot, lambda: panel.plot.cursor == 30)
            assert pilot.app.clipboard == "ck/m_30.pt"
            await pilot.press("f")
            await until(pilot, "into this folder")
            await assert_dialog(pilot, "fetch")
            await pilot.press("enter")
            await until(pilot, (job / "m_30.pt").exists)
            await pilot.press("b")
            await until(pilot, "Rank by")
            await assert_dialog(pilot, "rank_by")
            await pilot.press("down", "enter")
            await until(pilot, "highest speed first")
            for answer, left in (("n", 5), ("y", 3)):
                await pilot.press("x")
                await until(pilot, "Keep how many")
                await assert_dialog(pilot, "prune")
                await pilot.press("enter")
                await until(pilot, "Delete 2 snapshots")
                await pilot.press(answer)
                await until(pilot, lambda left=left: len(os.listdir("ck")) == left)
            assert sorted(os.listdir("ck")) == ["m_30.pt", "m_40.pt", "m_50.pt"]

    asyncio.run(main())


async def test_a_fetch_that_leaving_cuts_short_is_reported(job, monkeypatch):
    monkeypatch.setattr(fetching, "fetch", lambda *_: asyncio.Event().wait())
    async with (
        following("train.log") as follower,
        using(RankwatchApp(screen=FollowedScreen(FollowedLogs(follower), "ck"))) as pilot,
    ):
        await pilot.press("4")
        await until(pilot, "▸best")
        await pilot.press("f")
        await until(pilot, "into this folder")
        await pilot.press("enter")
        await until(pilot, "f stop fetching")
        await pilot.press("q")
    assert pilot.app.farewells == ["The fetch of m_30.pt was stopped, and left nothing behind."]


@pytest.mark.slow
def test_a_run_is_picked_and_restarted_from_the_tab_unless_it_is_read_only(rankwatch):
    train(rankwatch, "0.9 0.2 0.5 fail", "--resumes-itself", hosts="localhost")
    run = find_run("last")

    async def main(read_only):
        async with using(RankwatchApp(AsyncClient(read_only=read_only).run(run.id), read_only)) as pilot:
            await until(pilot, "Snapshots")
            await pilot.press("5")
            await until(pilot, "3 snapshots")
            await pilot.press("end", "p")
            if read_only:
                assert picked(run) is None
                assert not re.search("p pick|x prune|f fetch|r restart", screen_text(pilot.app))
                return
            await until(pilot, "▸picked")
            await pilot.press("r")
            await until(pilot, "24 steps are lost")
            await pilot.press("y")
            await until(pilot, lambda: len(run.attempts()) == 2)

    for read_only in (True, False):
        asyncio.run(main(read_only))
    rankwatch("wait", "last")
    assert picked(run).endswith("m_10.pt")
    assert log(rankwatch).startswith("going on from 10")


def test_the_tab_is_given_a_folder_and_remembers_it(rankwatch):
    train(rankwatch, "0.9 0.2 0.5 quiet", hosts="localhost")

    async def give(pilot, folder):
        await pilot.press("d")
        await until(pilot, "Snapshot folder")
        await pilot.press("end", "ctrl+u", *folder, "enter")

    async def main(is_first):
        async with using(RankwatchApp(AsyncClient().run(find_run("last").id))) as pilot:
            await until(pilot, "Snapshots")
            await pilot.press("5")
            if is_first:
                await until(pilot, "No snapshot yet")
                await give(pilot, "kc")
                await until(pilot, "Cannot list the snapshot folder kc")
                await give(pilot, "ck")
            await until(pilot, "3 snapshots")
            if not is_first:
                await give(pilot, "")
                await until(pilot, "No snapshot yet")

    asyncio.run(main(True))
    assert rankwatch.json("snapshots", "last")["best"]["step"] == 20
    asyncio.run(main(False))


def test_values_of_another_measure_are_not_drawn_on_the_loss():
    points = {"loss": (array("d", [10, 20]).tobytes(), array("d", [0.9, 0.5]).tobytes())}
    snapshot = Snapshot(20, "m_20.pt", SnapshotState.OK, 0.9)
    _, chart = snapshots_rows.rows_and_chart([snapshot], "test_accuracy", Curves(["loss"], points=points), None)
    assert (chart.lines[0].name, chart.markers) == ("loss", [Marker("best", 20, 0.5)])
