"""The run screen's Imbalance tab: the probe's shares of work and waiting, or a trace's charts."""

import asyncio
import contextlib
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widget import Widget

from rankwatch.api.results import RunState, RunStatus
from rankwatch.api.run import AsyncRun, Balance
from rankwatch.api.traces import LatestTrace
from rankwatch.errors import RankwatchError
from rankwatch.tui import keys
from rankwatch.tui.base_app import app_of
from rankwatch.tui.screens.imbalance.live import LivePanel
from rankwatch.tui.screens.imbalance.panel import ImbalancePanel
from rankwatch.tui.screens.imbalance.reading import Reading
from rankwatch.tui.screens.imbalance.untraced import Untraced
from rankwatch.tui.widgets.tab_body import TabBody


class ImbalanceTab(TabBody):
    """Call `show` often while the tab is visible: it reads only then. `focus()` makes its keys live."""

    DEFAULT_CSS = "ImbalanceTab ImbalancePanel, ImbalanceTab LivePanel { display: none; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        keys.action(
            "T", "start_trace", "start a trace", tooltip="time the phases of each step, which slows it a little"
        ),
        keys.action("T", "stop_trace", "stop the trace"),
        Binding("m", "flip", "shares/trace", tooltip="the shares of work and waiting, or the trace"),
    ]

    def __init__(self, run: AsyncRun) -> None:
        super().__init__()
        self._run, trace = run, LatestTrace(run)
        self._reading = Reading(lambda: [trace.refresh()])
        self._why_untraced = "Looking for a trace."
        self._panel, self._live, self._untraced = ImbalancePanel(f"imbalance-{run.id}"), LivePanel(), Untraced()
        self.main = self._untraced.table
        self._balance = Balance()
        self._has_trace = self._is_tracing = self._is_live = self._is_asking = False
        self._wants_trace: bool | None = None  # until the user chooses

    def compose(self) -> ComposeResult:
        yield from (self._panel, self._live, self._untraced)

    def show(self, status: RunStatus) -> None:
        if self._untraced.display:
            self._untraced.show(self._why_untraced, status.workers)
        if not (self.is_mounted and self.is_running):
            return
        if self._reading.begin():
            self._read_trace(status)
        if not self._is_asking:
            self._is_asking = True
            self._read_balance(status)

    @work
    async def _read_trace(self, status: RunStatus) -> None:
        try:
            self._panel.show(await asyncio.to_thread(self._reading.read))
            self._has_trace = True
        except (RankwatchError, OSError) as error:
            self._why_untraced, self._has_trace = str(error), False
            self._untraced.show(self._why_untraced, status.workers)
        self._arrange()

    @work
    async def _read_balance(self, status: RunStatus) -> None:
        with contextlib.suppress(RankwatchError, OSError):  # The run's screen reports a run that has gone.
            self._balance, self._is_tracing = await self._run.balance(), self._run.is_tracing()
        self._is_live, self._is_asking = status.state == RunState.RUNNING, False
        if self._balance.ranks:
            self._live.show(self._balance, self._is_live, is_told=bool(status.slowdown and status.slowdown.ranks))
        self._arrange()

    def _arrange(self) -> None:
        wants_trace = self._is_tracing or not self._is_live if self._wants_trace is None else self._wants_trace
        shown: tuple[Widget, Widget] = (self._untraced, self._untraced.table)
        if self._has_trace and (wants_trace or not self._balance.ranks):
            shown = (self._panel, self._panel)
        elif self._balance.ranks:
            shown = (self._live, self._live.shares)
        if not shown[0].display:
            had_focus = self.has_focus_within
            for child in self.children:
                child.display = child is shown[0]
            self.main = shown[1]
            if had_focus:
                self.focus()
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "flip":
            return self._has_trace and bool(self._balance.ranks)
        return self._is_live and bool(self._balance.ranks) and self._is_tracing == (action == "stop_trace")

    def action_flip(self) -> None:
        self._wants_trace = not self._panel.display
        self._arrange()

    def action_start_trace(self) -> None:
        async def start() -> str:
            await self._run.start_trace()
            return "The ranks trace from their next step, until you press T again."

        self._wants_trace = True
        app_of(self).carry_out("starting the trace", start())

    def action_stop_trace(self) -> None:
        async def stop() -> str:
            await self._run.stop_trace()
            return "The ranks stop tracing at their next step."

        self._wants_trace = self._panel.display
        app_of(self).carry_out("stopping the trace", stop())
