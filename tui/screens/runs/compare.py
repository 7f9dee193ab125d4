"""The curves of several runs, overlaid."""

import asyncio
import math
from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult

from rankwatch.api.client import AsyncClient
from rankwatch.api.curves import Across, Curves, StoredCurves
from rankwatch.api.results import RunStatus
from rankwatch.job.repeating import differences
from rankwatch.text import number, plural
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run.plots import PlotsPanel
from rankwatch.tui.widgets.table import Column, Table

_ROWS_SHOWN, _TABLE_FRAME = 8, 3
_READ_S, _LOOK_EVERY_S = 0.1, 0.5


class CompareScreen(BaseScreen[None]):
    HELP = "Each run's ranks are combined: speeds are summed, and anything else is their mean."
    DEFAULT_CSS = "CompareScreen PlotsPanel { height: 1fr; }"
    AUTO_FOCUS = "Plot"

    def __init__(self, client: AsyncClient, runs: Sequence[RunStatus]) -> None:
        super().__init__()
        names = [run.name for run in runs]
        self._ids = {f"{run.name} {run.id}" if names.count(run.name) > 1 else run.name: run.id for run in runs}
        self._client = client
        self._stored = {label: StoredCurves([run_id], True, client) for label, run_id in self._ids.items()}
        self._panel = PlotsPanel("comparison", self._read, self._read_whole)
        self._unlike = dict(zip(self._ids, differences([client.job_of(run.id) for run in runs]), strict=True))
        self._best: dict[str, float | None] = {}
        self._table: Table[str] = Table([], key=lambda label: label, title="how they differ")
        self._table.can_focus, self._table.styles.height = False, min(len(runs), _ROWS_SHOWN) + _TABLE_FRAME

    def compose_body(self) -> ComposeResult:
        yield from (self._panel, self._table)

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
        wanted = [*names, "test_loss"]
        read = {
            label: await asyncio.to_thread(stored.read, wanted, x, _READ_S) for label, stored in self._stored.items()
        }
        best = {
            label: min(filter(math.isfinite, curves.line("test_loss").ys), default=None)
            for label, curves in read.items()
        }
        if best != self._best:
            self._best = best
            self._table.show(sorted(best, key=lambda label: (best[label] is None, best[label])), self._columns())
        return read

    def _columns(self) -> list[Column[str]]:
        return [
            Column("run", lambda label: label, min(28, max(map(len, ["run", *self._ids])))),
            Column("best test loss", lambda label: number(self._best[label]), 14, right=True),
            Column("only here", lambda label: self._unlike[label] or Text("-", "muted"), 20, flex=1),
        ]

    def _read_whole(self, names: list[str], x: Across) -> dict[str, Curves]:
        return {
            label: StoredCurves([run_id], False, self._client).read(names, x) for label, run_id in self._ids.items()
        }
