"""The curves of several runs, overlaid."""

import asyncio
from collections.abc import Sequence

from textual.app import ComposeResult

from rankwatch.api.client import AsyncClient
from rankwatch.api.logs import Across, Curves, StoredCurves
from rankwatch.api.results import RunStatus
from rankwatch.text import plural
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run.plots import PlotsPanel

_READ_S, _LOOK_EVERY_S = 0.1, 0.5


class CompareScreen(BaseScreen[None]):
    HELP = "Each run's ranks are combined: speeds are summed, and anything else is their mean."
    AUTO_FOCUS = "Plot"

    def __init__(self, client: AsyncClient, runs: Sequence[RunStatus]) -> None:
        super().__init__()
        names = [run.name for run in runs]
        self._ids = {f"{run.name} {run.id}" if names.count(run.name) > 1 else run.name: run.id for run in runs}
        self._client = client
        self._stored = {label: StoredCurves([run_id], True, client) for label, run_id in self._ids.items()}
        self._panel = PlotsPanel("comparison", self._read, self._read_whole)

    def compose_body(self) -> ComposeResult:
        yield self._panel

    def on_mount(self) -> None:
        self.run_worker(self._keep_up())

    async def _keep_up(self) -> None:
        with self.base_app.failure_noticed():
            while True:
                await self._panel.look()
                is_read = all(stored.is_read for stored in self._stored.values())
                self.title_bar.show(
                    f"comparing {plural(len(self._ids), 'run')}", right="" if is_read else "reading logs"
                )
                await asyncio.sleep(_LOOK_EVERY_S if is_read else 0)

    async def _read(self, names: list[str], x: Across) -> dict[str, Curves]:
        return {
            label: await asyncio.to_thread(stored.read, names, x, _READ_S) for label, stored in self._stored.items()
        }

    def _read_whole(self, names: list[str], x: Across) -> dict[str, Curves]:
        return {
            label: StoredCurves([run_id], False, self._client).read(names, x) for label, run_id in self._ids.items()
        }
