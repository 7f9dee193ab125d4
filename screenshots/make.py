"""Remake the screenshots from real runs over the SSH lab: python -m screenshots.make [NAME...]"""

import argparse
import asyncio
import contextlib
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock

from rankwatch.api.client import AsyncClient
from rankwatch.api.followed import FollowedLogs
from rankwatch.hosts.parse import parse_spec
from rankwatch.store.run import find_run
from rankwatch.store.status import last_known
from rankwatch.tui.app import RankwatchApp
from rankwatch.tui.screens.followed.screen import FollowedScreen
from rankwatch.tui.screens.hosts import HostsScreen
from rankwatch.tui.screens.run.tabs import TABS
from rankwatch.tui.screenshot import screen_text
from screenshots.studio import HERE, LARGE, MEDIUM, PATIENCE_S, SMALL, Studio
from tests.external.following.helpers import following
from tests.lab import Lab, NamespaceLab, Rankwatch, eventually
from tests.tui.snapshots import using


def tab(name: str) -> str:
    return str(list(TABS).index(name) + 1)


async def trainer(studio: Studio) -> None:
    """The steps of docs/walkthrough.md."""
    await studio.clear_the_hosts()
    shutil.copytree(HERE.parent / "examples/trainer", "trainer")
    shared = "--env OMP_NUM_THREADS=1"  # The two hosts share their cores.
    await studio.command(f"run -H n1,n2 --profile torch --cwd trainer {shared} --detach -- python train.py")
    run = find_run("last")
    await eventually(lambda: (last_known(run).step or 0) > 1220, 3 * PATIENCE_S)
    async with using(RankwatchApp(AsyncClient().run(run.id)), MEDIUM) as pilot:
        await studio.take(pilot, "trainer", showing="left")
        await studio.command("kill last --rank 1 --signal STOP")
        await studio.take(pilot, "trainer-stalled", showing="restart from")
        await studio.command("restart last")
        await eventually(lambda: last_known(run).finished, 3 * PATIENCE_S)
        await studio.take(pilot, "trainer-snapshots", tab("Snapshots"), showing="20 snapshots")


async def hang(studio: Studio) -> None:
    shutil.copy(HERE / "uneven.py", "uneven.py")
    line = "run --name uneven -H n1,n2 --per-host 2 --profile torch --detach -- python3 uneven.py"
    await studio.command(line)
    run = find_run("last")
    await eventually(lambda: last_known(run).suspects, PATIENCE_S)
    async with using(RankwatchApp(AsyncClient().run(run.id)), MEDIUM) as pilot:
        await studio.take(pilot, "stalled", showing="left its loop")
        await studio.take(pilot, "why", "w", showing="barrier (")
        await studio.press(pilot, "q", showing="Overview")
        await pilot.resize_terminal(*SMALL)
        await studio.take(pilot, "kill", "k", showing="Kill uneven?")


async def healthy(studio: Studio) -> None:
    run = await studio.launch("demo --seconds 60 -H n1,n2", lambda view: (view.elapsed_s or 0) > 36)
    async with using(RankwatchApp(AsyncClient().run(run.id)), LARGE) as pilot:
        await studio.take(pilot, "demo-160x50", showing="best")
        await pilot.resize_terminal(*SMALL)
        await studio.take(pilot, "demo-80x24")
        await pilot.resize_terminal(*MEDIUM)
        await studio.take(pilot, "help", "question_mark", showing="This screen")
        await studio.press(pilot, "escape")
        await studio.take(pilot, "light", "ctrl+t")
        await studio.press(pilot, "ctrl+t", tab("Logs"), showing="log: all ranks")
        await studio.take(pilot, "logs", "slash", *"Validation", "enter", showing="all ranks")
        await studio.press(pilot, tab("Plots"), showing="choose")
        await studio.take(pilot, "plots", "space", "left", showing="loss, test_loss")
        await studio.take(pilot, "snapshots", tab("Snapshots"), showing=".params")


async def straggler(studio: Studio) -> None:
    run = await studio.launch(
        "demo --name straggler --fault straggler --seconds 15 -H n3,n4", lambda view: view.finished
    )
    async with using(RankwatchApp(AsyncClient().run(run.id)), LARGE) as pilot:
        await studio.take(pilot, "imbalance", tab("Imbalance"), showing="time per rank")


async def slow_rank(studio: Studio) -> None:
    await studio.clear_the_hosts()
    shutil.copy(HERE.parent / "benchmarks/drill_slow_job.py", "pretrain.py")
    await studio.command("run --name pretrain -H n1,n2 --per-host 2 --profile torch --detach -- python3 pretrain.py")
    run = find_run("last")
    await eventually(lambda: (last_known(run).step or 0) > 500, 3 * PATIENCE_S)
    Path("fault").write_text("loader 2")
    await eventually(lambda: last_known(run).slowdown, PATIENCE_S)
    async with using(RankwatchApp(AsyncClient().run(run.id)), MEDIUM) as pilot:
        await studio.take(pilot, "slowdown", tab("Imbalance"), showing="‹ slow")
        await pilot.resize_terminal(130, 19)
        await studio.take(pilot, "slow", "W", showing="The cause")
        await pilot.resize_terminal(*LARGE)
        await studio.press(pilot, "q", "T", showing="slower in batch_read")
        await studio.take(pilot, "trace-started", showing="stop the trace")
    await studio.clear_the_hosts()


async def timeline(studio: Studio) -> None:
    """A rank is killed, another is frozen, and one more is killed. A second run waits for the hosts meanwhile."""
    await studio.clear_the_hosts()
    line = "demo --name unlucky --seconds 240 -H n1,n2 --on-stall restart --restarts 5"
    run = await studio.launch(line, lambda view: view.step)
    for attempt, (rank, number) in enumerate([(1, signal.SIGKILL), (0, signal.SIGSTOP), (1, signal.SIGKILL)], 1):
        await asyncio.sleep(20 + 7 * attempt)
        os.kill(last_known(run).workers[rank].pid, number)
        await eventually(lambda: (view := last_known(run)).attempt > attempt and view.speed, PATIENCE_S)  # noqa: B023
    await studio.command("run --name next -H n1,n2 --wait --detach -- python3 train.py")
    await asyncio.sleep(15)
    async with using(RankwatchApp(AsyncClient().run(run.id)), (130, 32)) as pilot:
        await studio.take(pilot, "timeline", tab("Events"), showing="of it training")
    async with using(RankwatchApp(AsyncClient().run("next")), SMALL) as pilot:
        await studio.take(pilot, "queued", showing="Waiting for")
    for name in ("next", "unlucky"):
        await studio.command(f"kill {name}")


async def runs(studio: Studio) -> None:
    """The earlier scenes' runs fill the list."""
    await studio.launch("demo --name crash --fault crash --seconds 6 -H n3,n4", lambda view: view.ended)
    await studio.launch("demo --name baseline --seconds 30 -H n1,n2", lambda view: view.test_loss)
    async with using(RankwatchApp(), (130, 20)) as pilot:
        await studio.take(pilot, "runs", "down", showing="baseline")
        await pilot.resize_terminal(130, 30)
        await studio.take(pilot, "compare", "home", "space", "down", "space", "c", showing="comparing 2 runs")
        await studio.press(pilot, "q", showing="stale processes")
        await pilot.resize_terminal(110, 30)
        await studio.take(pilot, "launch", "n", *"python train.py", showing="New run")


async def hosts(studio: Studio) -> None:
    await studio.command("hosts add lab n[1-4],unreachable")
    async with using(RankwatchApp(screen=HostsScreen()), (130, 20)) as pilot:
        await studio.take(pilot, "hosts", showing="4 up")
        await studio.take(pilot, "check", "c", showing="cannot run a job")


async def host_test(studio: Studio) -> None:
    if obstacle := NamespaceLab.obstacle():
        print(f"host-test is not remade: {obstacle}", flush=True)
        return
    await studio.clear_the_hosts()
    with (
        tempfile.TemporaryDirectory() as folder,
        NamespaceLab(Path(folder), hosts=6) as lab,
        mock.patch.dict(os.environ, RANKWATCH_SSH_CONFIG=str(lab.ssh_config)),
    ):
        for host in lab.addresses:
            lab.shape(host, 100 if host == "n4" else 800)
        async with using(RankwatchApp(screen=HostsScreen(hosts=parse_spec("n[1-6]"))), (130, 24)) as pilot:
            await studio.press(pilot, showing="6 up")
            await studio.press(pilot, "t")
            await eventually(lambda: any(words in screen_text(pilot.app) for words in ("Testing", "in use?")))
            await studio.take(pilot, "host-test", "y", showing="Look at n4")


async def stale(studio: Studio) -> None:
    # The lab's hosts share one process table, so one host is asked.
    studio.leave_behind("n1", "python -m torch.distributed.run --standalone --nproc-per-node 2 old_job.py --steps 9999")
    await studio.command("hosts add head n1")  # The first list by name opens.
    async with using(RankwatchApp(), (130, 18)) as pilot:
        await studio.press(pilot, "h", showing="1 up")
        await studio.press(pilot, "p", showing="look again")
        await studio.press(pilot, "m", showing="Find jobs")
        await studio.take(pilot, "stale", *"old_job.py", "enter", showing="worker 1")
    with contextlib.chdir(studio.home):
        async with (
            following("by-hand.log") as follower,
            using(RankwatchApp(screen=FollowedScreen(FollowedLogs(follower))), MEDIUM) as pilot,
        ):
            await studio.take(pilot, "followed", showing="test loss")


async def _benchmark(studio: Studio, name: str, line: str, size: tuple[int, int]) -> None:
    await studio.clear_the_hosts()
    await studio.command(f"{line} --plain")
    async with using(RankwatchApp(), size) as pilot:
        await studio.press(pilot, "b", showing="100%")
        await studio.take(pilot, name, "enter", showing="open run")


async def sweep(studio: Studio) -> None:
    await _benchmark(studio, "sweep", "demo scale -H n1,n2", MEDIUM)


async def bandwidth(studio: Studio) -> None:
    line = "bandwidth -H n1,n2 --kv-store dist_sync --network resnet --num-layers 18 --num-batches 8 --device cpu"
    await _benchmark(studio, "bandwidth", line, (130, 32))


async def sparse(studio: Studio) -> None:
    line = "sparse -H n1,n2 --kvstore dist_sync --dataset synthetic --num-epoch 5 --breakdown"
    await _benchmark(studio, "sparse", line, (130, 30))


async def experiments(studio: Studio) -> None:
    await studio.clear_the_hosts()  # A grid waits for free hosts.
    await studio.command("pipeline job.toml -H n1,n2,n3 --grid lr=0.01,0.1,1 --directory-format lr{lr} --plain")
    async with using(RankwatchApp(), MEDIUM) as pilot:
        await studio.press(pilot, "e", showing="best first")
        await studio.take(pilot, "experiments", "enter", showing="━ lr0.01")
        await pilot.resize_terminal(130, 24)
        await studio.press(pilot, "enter", showing="log of")
        await studio.take(pilot, "stages", "down", showing="log of train")


SCENES = {
    trainer: ("trainer", "trainer-stalled", "trainer-snapshots"),
    hang: ("stalled", "why", "kill"),
    healthy: ("demo-160x50", "demo-80x24", "help", "light", "logs", "plots", "snapshots"),
    straggler: ("imbalance",),
    slow_rank: ("slowdown", "slow", "trace-started"),
    timeline: ("timeline", "queued"),
    runs: ("runs", "compare", "launch"),
    hosts: ("hosts", "check"),
    host_test: ("host-test",),
    sweep: ("sweep",),
    bandwidth: ("bandwidth",),
    sparse: ("sparse",),
    experiments: ("experiments", "stages"),
    stale: ("stale", "followed"),  # Last, because its job stays busy.
}


def main() -> None:
    names = [name for pictures in SCENES.values() for name in pictures]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"(default: all) {', '.join(names)}")
    wanted = parser.parse_args().names or names
    if unknown := [name for name in wanted if name not in names]:
        parser.error(f"there is no picture {unknown[0]!r}; choose from {', '.join(names)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is still cleared away
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as temporary:
        folder = Path(temporary)
        # Stacks and command lines name the interpreter's folder, so the hosts reach it through a link.
        (folder / "venv").symlink_to(sys.prefix)
        project = shutil.copytree(HERE.parent / "examples/pipeline", folder / "project")
        with (
            Lab(folder, python=folder / "venv/bin/python", hosts=4) as lab,
            contextlib.closing(Rankwatch(folder / "store", lab.env, project)) as rankwatch,
            contextlib.chdir(project),
        ):
            shutil.copy(HERE.parent / "examples/pytorch/train.py", lab.home / "old_job.py")
            os.environ.update(rankwatch.env)
            for scene, pictures in SCENES.items():
                if set(pictures) & set(wanted):
                    asyncio.run(scene(Studio(lab, rankwatch, wanted)))


if __name__ == "__main__":
    main()
