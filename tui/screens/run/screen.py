"""One run, live."""

import asyncio
import contextlib
import time
from typing import ClassVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widget import Widget

from rankwatch.api.results import RunState, RunStatus
from rankwatch.api.run import AsyncRun
from rankwatch.errors import RankwatchError
from rankwatch.job.plan import Process
from rankwatch.text import duration, number, time_left
from rankwatch.tui import keys
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run import actions, words
from rankwatch.tui.screens.run.events import EventsTab
from rankwatch.tui.screens.run.following import Following
from rankwatch.tui.screens.run.logs import LogsTab
from rankwatch.tui.screens.run.overview import OverviewTab
from rankwatch.tui.screens.run.slow import SlowScreen
from rankwatch.tui.screens.run.tabs import TABS, PlotsTab, Tab
from rankwatch.tui.screens.run.why import WhyScreen
from rankwatch.tui.widgets.bars import Banner, ProgressLine, TabBar

_FIGURES_EVERY_S = 0.9
_PLOT_EVERY_S, _PLOTTED_RANKS_A_SECOND = 0.5, 250
_FIRST_SCREEN_S, _RELINK_S = 0.5, 15
_NOT_STARTED = (RunState.QUEUED, RunState.STARTING)
_NEED_THE_RUN = ("why", "slow", "kill", "restart", "snapshot_now", "kill_rank", "signal")


class RunScreen(BaseScreen[None]):
    """It closes its link to the run when it is left."""

    HELP = (
        "Leaving never ends the job. Ranks are listed worst first, with ! before a suspect; grey figures are old. "
        "K and S act on the rank at the cursor, or on the one whose log is shown."
    )
    AUTO_FOCUS = "Table"
    DEFAULT_CSS = "RunScreen #tabs { height: 1fr; } RunScreen #progress { display: none; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "why", "why", tooltip="why it stalled or failed"),
        Binding("W", "slow", "why slow", tooltip="sample the ranks: which is slow, where and why"),
        keys.action("k", "kill", "kill", tooltip="kill the run"),
        keys.action("r", "restart", "restart", tooltip="restart the run"),
        keys.action("v", "snapshot_now", "save now", tooltip="have the job save a snapshot now"),
        keys.action("K", "kill_rank", "kill this rank", show=False),
        keys.action("S", "signal", "send a signal", show=False),
    ]

    def __init__(self, run: AsyncRun) -> None:
        super().__init__()
        self.run, self.following = run, Following(run)
        self._banner, self._bar = Banner(), TabBar(list(TABS))
        self._progress = ProgressLine(id="progress")
        self._overview = OverviewTab(self.following)
        self._tabs: dict[str, Tab] = {"Overview": self._overview}  # The others are made when first chosen.
        self._tab: Tab = self._overview
        self._trouble = ""  # why the run is no longer followed
        self._gist: object = None

    def compose_body(self) -> ComposeResult:
        yield from (self._progress, self._banner, self._bar, Vertical(self._overview, id="tabs"))

    def on_mount(self) -> None:
        self._show()
        self.run_worker(self._follow())
        ranks = len(self.run.plan().processes) if self.run.count_attempts() else 0
        self.keep_up(self._plot, max(_PLOT_EVERY_S, ranks / _PLOTTED_RANKS_A_SECOND))
        if not self.base_app.read_only:
            self.run_worker(self._stay_ready_to_kill())

    async def on_unmount(self) -> None:
        await self.run.close()

    def on_resize(self) -> None:
        self._show_title(self.following.status)

    def on_screen_resume(self) -> None:
        self.call_after_refresh(self._show)

    async def _follow(self) -> None:
        shown_at = 0.0
        try:
            while True:
                status = self.following.status = await self.run.next_status()
                self.base_app.alert(status)
                # News is drawn at once, and figures about once a second.
                is_news = self._gist != self._gist_of(status)
                if self.is_current and (is_news or time.monotonic() - shown_at > _FIGURES_EVERY_S):
                    shown_at = time.monotonic()
                    if status.state != RunState.UNKNOWN:
                        with contextlib.suppress(RankwatchError):
                            await self.following.fetch_trends()
                    self._show()
                if is_news:
                    self.look_now()
        except (RankwatchError, OSError) as error:
            self._trouble = f"{error} This screen no longer follows it."
            self._banner.show("bad", self._trouble)
            self.refresh_bindings()

    async def _plot(self) -> None:
        with contextlib.suppress(RankwatchError, OSError):  # `_follow` reports a run that has gone.
            if isinstance(self._tab, OverviewTab | PlotsTab | EventsTab):
                await self._tab.plot()
            earlier, self.following.highlights = self.following.highlights, await self.run.highlights()
            if earlier != self.following.highlights:
                self._show()
                self.look_now()

    async def _stay_ready_to_kill(self) -> None:
        with contextlib.suppress(RankwatchError, OSError):
            while True:
                await asyncio.sleep(_FIRST_SCREEN_S)
                if self.following.status.processes and not self.following.status.finished:
                    if not await self.run.get_ready_to_kill():
                        return  # Trying again would ask the user again.
                    await asyncio.sleep(_RELINK_S)

    def _gist_of(self, status: RunStatus) -> object:
        doing = self.base_app.doing.get(status.id)
        return (
            status.state,
            status.attempt,
            status.finished,
            status.caught_up,
            status.can_be_killed,
            bool(status.processes),
            any(rank.steps_per_s for rank in status.workers),
            doing,
        )

    def _show(self) -> None:
        status, highlights = self.following.status, self.following.highlights
        if self._gist != (gist := self._gist_of(status)):
            self._gist = gist
            self.name_back_key("back" if not self.is_first else "quit" if status.finished else "leave running")
            self.refresh_bindings()
        self._show_title(status)
        self._progress.display = status.progress is not None
        self._progress.show(
            f"{number(status.step)} / {number(status.total_steps)}", status.progress, time_left(status.eta_s)
        )
        if self._trouble:
            self._banner.show("bad", self._trouble)
        elif doing := self.base_app.doing.get(status.id):
            self._banner.show("info", f"{doing[0].upper()}{doing[1:]}…")
        elif notice := words.notice_for(status, highlights.newest, highlights.best):
            self._banner.show(*notice)
        else:
            self._banner.clear()
        if self._tab.is_mounted:
            self._tab.show(status)

    def _show_title(self, status: RunStatus) -> None:
        elapsed = "" if status.started is None else duration(status.wall_s)
        room = self.size.width - len(f" rankwatch  {elapsed} {'read-only ' if self.base_app.read_only else ''}")
        self.title_bar.show(*words.title_parts(status, self.following.highlights.best, room), right=elapsed)

    async def on_tab_bar_changed(self, event: TabBar.Changed) -> None:
        event.stop()
        await self._switch_to(event.name)

    async def _switch_to(self, name: str) -> Tab:
        with self.app.batch_update():
            if name not in self._tabs:
                self._tabs[name] = TABS[name](self.following)
                await self.query_one("#tabs").mount(cast(Widget, self._tabs[name]))
            self._tab = self._tabs[name]
            for tab in self._tabs.values():
                tab.display = tab is self._tab
            self._tab.show(self.following.status)
            self._tab.focus()
        self.look_now()
        return self._tab

    async def on_overview_tab_opened(self, event: OverviewTab.Opened) -> None:
        self._bar.select(list(TABS).index("Logs"))
        cast(LogsTab, await self._switch_to("Logs")).choose(event.key)

    def _chosen_process(self) -> Process | None:
        if isinstance(self._tab, LogsTab):
            return self._tab.process
        row = self._overview.table.current if self._tab is self._overview else None
        return self.run.plan().find(row.rank, row.role) if row else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        status = self.following.status
        if action in _NEED_THE_RUN and self._trouble and not self.run.exists():
            return False
        if action == "slow":
            return status.state == RunState.RUNNING and any(rank.steps_per_s for rank in status.workers)
        if action == "kill":
            return status.can_be_killed
        if action == "snapshot_now":
            return (
                self.run.can_save_on_request
                and status.state == RunState.RUNNING
                and status.id not in self.base_app.doing
            )
        if action == "restart":
            return (
                status.state not in _NOT_STARTED and status.id not in self.base_app.doing and status.started is not None
            )
        if action in ("kill_rank", "signal"):
            has_rank = action == "signal" or isinstance(self._tab, OverviewTab | LogsTab)
            return has_rank and bool(status.processes) and status.ended is None and status.state not in _NOT_STARTED
        return super().check_action(action, parameters)

    def action_kill(self) -> None:
        self.ask(actions.ask_kill(self.base_app, [self.following.status]))

    def action_snapshot_now(self) -> None:
        actions.start_snapshot(self.base_app, self.following.status)

    def action_restart(self) -> None:
        self.ask(actions.ask_restart(self.base_app, self.following.status))

    def action_kill_rank(self) -> None:
        if process := self._chosen_process():
            self.ask(actions.ask_kill_process(self.base_app, self.following.status, process))
        else:
            self.base_app.notice("Choose a rank first, with ] or g.")

    def action_signal(self) -> None:
        self.ask(actions.ask_signal(self.base_app, self.following.status, self._chosen_process()))

    def action_why(self) -> None:
        async def then(action: str | None) -> None:
            if action:
                await self.run_action(action)

        self.app.push_screen(WhyScreen(lambda: self.following.status, self.run.why), then)

    def action_slow(self) -> None:
        self.app.push_screen(SlowScreen(lambda: self.following.status, self.run.slow))

    async def action_back(self) -> None:
        if self.is_first:
            self.base_app.leave()
        else:
            self.dismiss()
