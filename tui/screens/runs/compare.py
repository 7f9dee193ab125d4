"""The curves of several runs, overlaid."""

import asyncio
from collections.abc import Sequence

from textual.app import ComposeResult

from rankwatch.errors import RankwatchError
from rankwatch.metrics.curves import History
from rankwatch.metrics.index import MetricsIndex
from rankwatch.metrics.whole import whole_history
from rankwatch.store.run import StoredRun
from rankwatch.text import plural
from rankwatch.tui.pace import Pace
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run.plots import PlotsPanel

_READ_S = 0.02


class CompareScreen(BaseScreen[None]):
    HELP = "Each run's ranks are combined: speeds are summed, and anything else is their mean."
    AUTO_FOCUS = "Plot"

    def __init__(self, runs: Sequence[StoredRun]) -> None:
        super().__init__()
        names = [run.record["name"] for run in runs]
        labels = [f"{name} {run.id}" if names.count(name) > 1 else name for name, run in zip(names, runs, strict=True)]
        self._digests = dict(zip(labels, map(MetricsIndex, runs), strict=True))
        self._panel = PlotsPanel("comparison", lambda: dict(zip(labels, map(whole_history, runs), strict=True)))

    def compose_body(self) -> ComposeResult:
        yield self._panel

    def on_mount(self) -> None:
        self.run_worker(self._keep_up())

    async def _keep_up(self) -> None:
        pace, digests = Pace(share=0.1), self._digests
        while True:
            is_read = True
            try:
                for digest in digests.values():
                    is_read &= digest.catch_up(_READ_S)
                    await asyncio.sleep(0.001)
            except (RankwatchError, OSError) as error:
                self.base_app.notice(str(error), "bad")
                return
            self.title_bar.show(f"comparing {plural(len(digests), 'run')}", right="" if is_read else "reading logs")
            if pace.is_due(revision := [digest.revision for digest in digests.values()]):
                with pace.working(revision):
                    self._panel.compare({label: History.of(digest) for label, digest in digests.items()})
            await asyncio.sleep(0.5 if is_read else _READ_S / 4)
