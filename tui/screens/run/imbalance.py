"""The run screen's Imbalance tab."""

import asyncio

from textual import work
from textual.app import ComposeResult

from rankwatch.api.results import RunStatus
from rankwatch.api.run import AsyncRun
from rankwatch.api.traces import LatestTrace
from rankwatch.errors import RankwatchError
from rankwatch.tui.screens.imbalance.panel import ImbalancePanel
from rankwatch.tui.screens.imbalance.reading import Reading
from rankwatch.tui.screens.imbalance.untraced import Untraced
from rankwatch.tui.widgets.tab_body import TabBody


class ImbalanceTab(TabBody):
    """Call `show` often while the tab is visible: it reads the trace only then. `focus()` makes its keys live."""

    DEFAULT_CSS = "ImbalanceTab ImbalancePanel { display: none; }"

    def __init__(self, run: AsyncRun) -> None:
        super().__init__()
        trace = LatestTrace(run)
        self._reading = Reading(lambda: [trace.refresh()])
        self._why_untraced = "Looking for a trace."
        self._panel = ImbalancePanel(f"imbalance-{run.id}")
        self._untraced = Untraced()
        self.main = self._untraced.table

    def compose(self) -> ComposeResult:
        yield from (self._panel, self._untraced)

    def show(self, status: RunStatus) -> None:
        if self._untraced.display:
            self._untraced.show(self._why_untraced, status.workers)
        if self.is_mounted and self.is_running and self._reading.begin():
            self._read(status)

    @work
    async def _read(self, status: RunStatus) -> None:
        try:
            self._panel.show(await asyncio.to_thread(self._reading.read))
            self._switch(traced=True)
        except (RankwatchError, OSError) as error:
            self._why_untraced = str(error)
            self._untraced.show(self._why_untraced, status.workers)
            self._switch(traced=False)

    def _switch(self, traced: bool) -> None:
        if traced != self._panel.display:
            had_focus = self.has_focus_within
            self._panel.display, self._untraced.display = traced, not traced
            self.main = self._panel if traced else self._untraced.table
            if had_focus:
                self.focus()
