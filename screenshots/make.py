"""Remake the screenshots from real runs over the SSH lab: python -m screenshots.make [NAME...]"""

import argparse
import asyncio
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from textual.pilot import Pilot

from rankwatch.runs.store import Run, find_run
from rankwatch.runs.view import RunView, last_known
from rankwatch.tui.app import RankwatchApp
from rankwatch.tui.screens.run.tabs import TABS
from rankwatch.tui.screenshot import screen_svg, screen_text
from tests.lab import Lab, Rankwatch, eventually

HERE = Path(__file__).resolve().parent
SMALL, MEDIUM, LARGE = (80, 24), (130, 36), (160, 50)
PATIENCE_S = 180
PRIVATE = (str(HERE.parent), f"{Path.home()}/", f"{sys.base_prefix}/lib")


class Studio:
    """Starts runs with the real command line, and takes pictures of the real app."""

    def __init__(self, rankwatch: Rankwatch, wanted: list[str]) -> None:
        self._rankwatch, self._wanted = rankwatch, wanted

    async def command(self, line: str) -> None:
        await asyncio.to_thread(self._rankwatch, *line.split(), timeout=PATIENCE_S)

    async def launch(self, line: str, until: Callable[[RunView], object]) -> Run:
        await self.command(f"{line} --detach")
        run = find_run("last")
        await eventually(lambda: until(last_known(run)), PATIENCE_S)
        return run

    @contextlib.asynccontextmanager
    async def app(self, run: Run | None = None, size: tuple[int, int] = MEDIUM) -> AsyncIterator[Pilot[None]]:
        app = RankwatchApp(run)
        try:
            async with app.run_test(size=size) as pilot:
                yield pilot
        finally:
            await app.wind_up()

    async def take(self, pilot: Pilot[None], name: str, *keys: str, showing: str = "") -> None:
        await pilot.press(*keys)
        try:
            await eventually(lambda: showing in screen_text(pilot.app))
        except (AssertionError, TimeoutError):
            raise SystemExit(f"{name} never showed {showing!r}:\n{screen_text(pilot.app)}") from None
        await pilot.pause(1.5)  # Figures are drawn about once a second.
        if name not in self._wanted:
            return
        if any(path in screen_text(pilot.app) for path in PRIVATE):
            raise SystemExit(f"{name} shows a path of this machine:\n{screen_text(pilot.app)}")
        (HERE / f"{name}.svg").write_text(screen_svg(pilot.app, f"rankwatch: {name}"), encoding="utf-8")
        print(f"screenshots/{name}.svg", flush=True)


def tab(name: str) -> str:
    return str(list(TABS).index(name) + 1)


async def hang(studio: Studio) -> None:
    run = await studio.launch("demo --fault hang --seconds 30 -H n1,n2", lambda view: view.suspects)
    async with studio.app(run) as pilot:
        await studio.take(pilot, "stalled", showing="stalled")
        await studio.take(pilot, "why", "w", showing="worker 1")


async def healthy(studio: Studio) -> None:
    run = await studio.launch("demo --seconds 45 -H n1,n2", lambda view: (view.elapsed_s or 0) > 28)
    async with studio.app(run, LARGE) as pilot:
        await studio.take(pilot, "demo-160x50", showing="best")
        await pilot.resize_terminal(*SMALL)
        await studio.take(pilot, "demo-80x24")
        await pilot.resize_terminal(*MEDIUM)
        await studio.take(pilot, "light", "ctrl+t")
        await studio.take(pilot, "logs", "ctrl+t", tab("Logs"), "m")
        await studio.take(pilot, "snapshots", tab("Snapshots"), showing=".params")


async def straggler(studio: Studio) -> None:
    run = await studio.launch("demo --fault straggler --seconds 15 -H n3,n4", lambda view: view.finished)
    async with studio.app(run) as pilot:
        await studio.take(pilot, "imbalance", tab("Imbalance"))


async def cluster(studio: Studio) -> None:
    """Other scenes' runs fill these screens; one more, that rankwatch has lost track of, is the stale job."""
    await studio.launch("demo --fault crash --seconds 6 -H n3,n4", lambda view: view.finished)
    async with studio.app(size=(110, 28)) as pilot:
        await studio.take(pilot, "runs", showing="failed")
        await studio.take(pilot, "launch", "n", *"python train.py", showing="New run")
        await studio.take(pilot, "hosts", "escape", "h", showing=" up")
        await studio.take(pilot, "stale", "p", showing="stale")


async def sweep(studio: Studio) -> None:
    await studio.command("demo scale -H n1,n2 --plain")
    async with studio.app() as pilot:
        await pilot.press("b")
        await pilot.pause(1)
        await studio.take(pilot, "sweep", "enter")


async def experiments(studio: Studio) -> None:
    await studio.command("pipeline job.toml -H n1,n2,n3 --grid lr=0.01,0.1,1 --directory-format lr{lr} --plain")
    async with studio.app() as pilot:
        await pilot.press("e")
        await pilot.pause(1)
        await studio.take(pilot, "experiments", "enter", showing="lr0.01")


SCENES = {
    hang: ("stalled", "why"),
    healthy: ("demo-160x50", "demo-80x24", "light", "logs", "snapshots"),
    straggler: ("imbalance",),
    cluster: ("runs", "launch", "hosts", "stale"),
    sweep: ("sweep",),
    experiments: ("experiments",),
}


def main() -> None:
    names = [name for pictures in SCENES.values() for name in pictures]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"(default: all) {', '.join(names)}")
    wanted = parser.parse_args().names or names
    if unknown := [name for name in wanted if name not in names]:
        parser.error(f"there is no picture {unknown[0]!r}; choose from {', '.join(names)}")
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
            os.environ.update(rankwatch.env)
            for scene, pictures in SCENES.items():
                if set(pictures) & set(wanted):
                    asyncio.run(scene(Studio(rankwatch, wanted)))


if __name__ == "__main__":
    main()
