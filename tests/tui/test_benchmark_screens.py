"""The three screens, drawn from made-up statuses; and a real sweep, started and steered with keys."""

import time
from contextlib import asynccontextmanager

import pytest

from rankwatch.structs import replace
from rankwatch.tui.app import RankwatchApp
from rankwatch.tui.screens.benchmarks import forms, listing
from rankwatch.tui.screens.benchmarks.bandwidth import BandwidthScreen
from rankwatch.tui.screens.benchmarks.scale import ScaleScreen
from rankwatch.tui.screens.benchmarks.sparse import SparseScreen
from rankwatch.tui.screenshot import screen_text
from rankwatch.workflows.benchmarks.bandwidth import BandwidthLog, Iteration
from rankwatch.workflows.benchmarks.scaling import Curve, Result
from rankwatch.workflows.benchmarks.scaling_speed import Measurement
from rankwatch.workflows.benchmarks.sparse import SparseLog
from rankwatch.workflows.sweeps.planning import plan_scale
from rankwatch.workflows.sweeps.results import create_sweep
from rankwatch.workflows.sweeps.status import PointStatus, SweepStatus
from rankwatch.workflows.sweeps.store import Mark, all_sweeps
from tests.tui.snapshots import assert_snapshot, showing, until, using

HOSTS = {0: "n1", 1: "n2", 2: "n3"}


def scale_status():
    results = (
        Result(1, 1, "succeeded", 200, 0.02, 24, True),
        Result(2, 1, "succeeded", 376, 0.01, 40, False),
        Result(4, 2, "succeeded", 464, 0.04, 48, True),
        Result(8, 4, "timed-out", cause="it timed out after 10m00s"),
        Result(12, 6, "running"),
    )
    points = [PointStatus(f"[b]net_{r.devices}", "[b]net", r.state, r.cause, None, r) for r in results]
    points[-1] = replace(points[-1], so_far=Measurement(1100, 5))
    curves = (Curve("[b]net", results, 32),)
    return SweepStatus("s1", "scale", "nets", "running", tuple(points), curves, device="gpu", done=0.8, left_s=70)


async def test_scale_follows_the_running_point_and_gives_a_gaps_cause():
    async with showing(ScaleScreen(scale_status())) as pilot:
        await until(pilot, "~1,100")
        await assert_snapshot(pilot, "scale")
        await pilot.press("up", "2")
        await until(pilot, "[b]net on 8 GPUs: timed-out: it timed out after 10m00s")
        assert "[b]net 58 " in screen_text(pilot.app)


async def test_bandwidth_names_the_slow_host():
    def log(seconds):
        steps = tuple(Iteration(n, seconds + n / 100, 0.1 / seconds, 2e-6) for n in (1, 2, 3))
        return BandwidthLog("gpu", "dist_sync", 96, 100.0, None, steps)

    status = SweepStatus(
        *("s2", "bandwidth", "resnet", "succeeded", (PointStatus("bandwidth", "bandwidth", "succeeded"),)),
        device="gpu",
        hosts=HOSTS,
        bandwidth_logs={0: log(0.1), 1: log(0.12), 2: log(0.4)},
    )
    async with showing(BandwidthScreen(status)) as pilot:
        await until(pilot, "Slow over the wire: n3.")
        await assert_snapshot(pilot, "bandwidth")


async def test_sparse_shows_the_breakdown_and_the_chosen_part():
    seconds = {"io": 0.2, "compute": 0.5, "communication": 1.5, "whole": 2.0}
    logs = {
        part: {rank: SparseLog("cpu", 100, (2 * s, s, s - rank / 10), (0.5, 0.9, 0.95), 4 * s) for rank in HOSTS}
        for part, s in seconds.items()
    }
    points = tuple(PointStatus(part, part, "succeeded") for part in seconds)
    status = SweepStatus("s3", "sparse", "avazu", "succeeded", points, device="cpu", hosts=HOSTS, sparse_logs=logs)
    async with showing(SparseScreen(status)) as pilot:
        await until(pilot, "Communication costs most: alone it takes 75% of the whole.")
        await assert_snapshot(pilot, "sparse")
        await pilot.press("home")
        await until(pilot, "seconds per epoch: reading")


async def submitted(pilot, form, **typed):
    answers = []
    await pilot.app.push_screen(form, answers.append)
    for name, text in typed.items():
        form._controls[name].value = text
    await pilot.press("ctrl+s")
    return answers


async def test_the_forms_give_what_the_commands_would_and_blame_the_wrong_field():
    async with showing(ScaleScreen(scale_status())) as pilot:
        [plan] = await submitted(pilot, forms.bandwidth_form(), hosts="a,b", gpus="0,1,2")
        assert (plan.trials[0].nodes, plan.trials[0].changes["command"]) == (2, ["--gpus=0,1,2"])
        [plan] = await submitted(pilot, forms.sparse_form(), dataset="synthetic", num_epoch="2")
        assert plan.trials[0].changes["command"] == ["--dataset=synthetic", "--num-epoch=2"]
        form = forms.scale_form()
        assert not await submitted(pilot, form, networks="mlp:8:28", worker_count="3")
        await until(pilot, "only 1 host")
        assert form.focused is form._controls["worker_count"]


@asynccontextmanager
async def app_on_benchmarks(read_only=False):
    async with using(RankwatchApp(read_only=read_only), (120, 36)) as pilot:
        await pilot.press("b")
        yield pilot


async def test_the_lists_of_runs_and_of_sweeps_name_one_that_is_unsupervised(tmp_path):
    sweep, _ = create_sweep(plan_scale({"command": ["true"]}, [], {"out": str(tmp_path / "out")}))
    async with app_on_benchmarks() as pilot:
        await until(pilot, f"Sweep {sweep.id} is unsupervised. Open it")
        await pilot.press("escape")
        await until(pilot, f"`rankwatch scale --resume {sweep.id}`")


async def test_the_list_and_the_choice_of_what_to_start(monkeypatch):
    monkeypatch.setattr(time, "localtime", time.gmtime)
    monkeypatch.setattr(listing, "list_sweeps", lambda: [replace(scale_status(), created=1_800_000_000)])
    async with showing(listing.BenchmarksScreen()) as pilot:
        await assert_snapshot(pilot, "benchmarks")
        await pilot.press("n")
        await assert_snapshot(pilot, "benchmarks_new")
        await pilot.press("b")
        await assert_snapshot(pilot, "benchmarks_form")


async def test_read_only_neither_starts_nor_steers_a_sweep(tmp_path):
    sweep, _ = create_sweep(plan_scale({"command": ["true"]}, [], {"out": str(tmp_path / "out"), "gpu_count": 2}))
    async with app_on_benchmarks(read_only=True) as pilot:
        await until(pilot, "unsupervised")
        await pilot.press("n", "enter")
        await until(pilot, f"It is unsupervised. No further run starts until `rankwatch scale --resume {sweep.id}`")
        await pilot.press("x", "y", "k", "y")
    assert not (sweep.claim(0) or sweep.outcome(0) or sweep.is_marked(Mark.STOPPED) or sweep.lock().is_held())


@pytest.mark.slow
async def test_a_sweep_is_started_steered_left_and_found_again(rankwatch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.sh").write_text(
        "while [ -e wait_$1 ]; do sleep 0.02; done; for n in 1 2 3; do echo step $n speed 50 samples/s; done"
    )
    for devices in (1, 3):
        (tmp_path / f"wait_{devices}").touch()
    async with app_on_benchmarks() as pilot:
        await until(pilot, "No sweep or benchmark yet")
        await pilot.press("n", "s")
        await until(pilot, "New scaling sweep")
        pilot.app.screen._controls["command"].value = "sh job.sh {total_devices}"
        pilot.app.screen._controls["gpu_count"].value = "3"
        await pilot.press("ctrl+s")
        await until(pilot, "waiting for speeds")
        screen, [sweep] = pilot.app.screen, all_sweeps()

        def states(*wanted):
            return lambda: tuple(point.state for point in screen.status.points) == wanted

        await pilot.press("x", "y")
        await until(pilot, states("skipped", "succeeded", "running"))
        await pilot.press("enter")
        await until(pilot, lambda: pilot.app.screen is not screen and "job_3" in screen_text(pilot.app))
        pilot.app.screen.dismiss()
        await until(pilot, lambda: pilot.app.screen is screen)
        await pilot.press("k", "y")
        await until(pilot, "stopped")
        assert not rankwatch.job_processes()

        (tmp_path / "wait_1").unlink()
        await pilot.press("home", "r", "y")
        await until(pilot, states("succeeded", "succeeded", "running"))
        await pilot.press("q")
        (tmp_path / "wait_3").unlink()
        await until(pilot, lambda: not sweep.has_work())
        await until(pilot, "100%")
        await pilot.press("enter")
        await until(pilot, "efficiency stays at 100% or more up to 3 devices")
        await pilot.press("q")
        await until(pilot, "x forget")
        await pilot.press("x")
        await until(pilot, "Forget job?")
        await pilot.press("y")
        await until(pilot, "No sweep or benchmark yet")
    assert (tmp_path / "benchmark/job.csv").read_text().split()[1:] == ["1,50", "2,100", "3,150"]
