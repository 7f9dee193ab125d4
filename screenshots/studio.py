"""What every scene uses: starting real runs, pressing keys, and taking pictures."""

import asyncio
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import textual
from textual.pilot import Pilot

from rankwatch.store.run import StoredRun, all_runs, find_run
from rankwatch.store.status import RunStatus, last_known
from rankwatch.tui.screenshot import screen_svg, screen_text
from tests.lab import Lab, Rankwatch, eventually

HERE = Path(__file__).resolve().parent
SMALL, MEDIUM, LARGE = (80, 24), (130, 36), (160, 50)
PATIENCE_S = 120
PRIVATE = (str(HERE.parent), f"{Path.home()}/", f"{sys.base_prefix}/lib", str(Path(textual.__file__).parents[1]))


class Studio:
    """Starts runs with the real command line, and takes pictures of the real app."""

    def __init__(self, lab: Lab, rankwatch: Rankwatch, wanted: list[str]) -> None:
        self._lab, self._rankwatch, self._wanted = lab, rankwatch, wanted
        self.home = lab.home

    def leave_behind(self, host: str, command: str) -> None:
        """Start a job by hand, as someone without rankwatch would. The lab ends it."""
        line = f"nohup {command} >by-hand.log 2>&1 &"
        subprocess.run(["ssh", "-n", "-F", self._lab.ssh_config, host, line], check=True)

    async def command(self, line: str) -> None:
        await asyncio.to_thread(self._rankwatch, *line.split(), timeout=3 * PATIENCE_S)

    async def clear_the_hosts(self) -> None:
        for run in all_runs():
            if not last_known(run).finished:
                await self.command(f"kill {run.id}")

    async def launch(self, line: str, until: Callable[[RunStatus], object]) -> StoredRun:
        await self.command(f"{line} --detach")
        run = find_run("last")
        try:
            await eventually(lambda: until(last_known(run)), PATIENCE_S)
        except AssertionError:
            told = self._rankwatch("why", run.id, check=False).stdout
            raise SystemExit(f"`{line}` did not get where it should:\n{last_known(run)}\n{told}") from None
        return run

    async def press(self, pilot: Pilot[None], *keys: str, showing: str = "") -> None:
        await pilot.press(*keys)
        try:
            await eventually(lambda: showing in screen_text(pilot.app), 30)
        except AssertionError:
            raise SystemExit(f"The screen never showed {showing!r}:\n{screen_text(pilot.app)}") from None

    async def take(self, pilot: Pilot[None], name: str, *keys: str, showing: str = "") -> None:
        await self.press(pilot, *keys, showing=showing)
        await pilot.pause(1.5)  # Figures are drawn about once a second.
        if name not in self._wanted:
            return
        if any(path in screen_text(pilot.app) for path in PRIVATE):
            raise SystemExit(f"{name} shows a path of this machine:\n{screen_text(pilot.app)}")
        (HERE / f"{name}.svg").write_text(screen_svg(pilot.app, f"rankwatch: {name}"), encoding="utf-8")
        print(f"screenshots/{name}.svg", flush=True)
