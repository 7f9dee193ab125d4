"""One run, live."""

import time
from collections.abc import Coroutine
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, cast

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.widget import Widget

from rankwatch.courtesy import give_way
from rankwatch.errors import RankwatchError
from rankwatch.job.plan import Process
from rankwatch.store.status import RunStatus
from rankwatch.supervisor.handle import Power, RunHandle
from rankwatch.supervisor.saving import can_be_asked
from rankwatch.supervisor.why import investigate
from rankwatch.text import duration
from rankwatch.tui import keys
from rankwatch.tui.pace import Pace
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run import actions, words
from rankwatch.tui.screens.run.following import Following
from rankwatch.tui.screens.run.logs import LogsTab
from rankwatch.tui.screens.run.overview import OverviewTab
from rankwatch.tui.screens.run.tabs import TABS, Tab
from rankwatch.tui.screens.run.why import WhyScreen
from rankwatch.tui.widgets.bars import Banner, TabBar

if TYPE_CHECKING:
    from rankwatch.tui.app import RankwatchApp

_NEED_THE_RUN = ("why", "kill", "restart", "snapshot_now", "kill_rank", "signal")


class RunScreen(BaseScreen[None]):
    """It is given a handle from the app's `attachments`, and releases it when it closes."""

    HELP = (
        "Leaving never ends the job. Ranks are listed worst first, with ! before a suspect; grey figures are old. "
        "K and S act on the rank at the cursor, or on the one whose log is shown."
    )
    AUTO_FOCUS = "Table"
    DEFAULT_CSS = "RunScreen #tabs { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "why", "why", tooltip="why it stalled or failed"),
        keys.action("k", "kill", "kill", tooltip="kill the run"),
        keys.action("r", "restart", "restart", tooltip="restart the run"),
        keys.action("v", "snapshot_now", "save now", tooltip="have the job save a snapshot now"),
        keys.action("K", "kill_rank", "kill this rank", show=False),
        keys.action("S", "signal", "send a signal", show=False),
    ]

    def __init__(self, handle: RunHandle) -> None:
        super().__init__()
        self.handle, self._following = handle, Following(handle)
        self._banner, self._bar = Banner(), TabBar(list(TABS))
        self._overview = OverviewTab(self._following)
        self._tabs: dict[str, Tab] = {"Overview": self._overview}  # The others are made when first chosen.
        self._tab: Tab = self._overview
        self._trouble = ""  # why the run is no longer followed
        self._pace, self._gist = Pace(share=1, shortest_s=0.9), cast(object, None)

    @property
    def _app(self) -> "RankwatchApp":
        return cast("RankwatchApp", self.app)

    def compose_body(self) -> ComposeResult:
        yield from (self._banner, self._bar, Vertical(self._overview, id="tabs"))

    def on_mount(self) -> None:
        self._show()
        self.run_worker(self._follow())
        self.run_worker(self._following.keep_snapshots())
        if not self._app.read_only:
            self.run_worker(self._following.keep_links_open())

    def on_unmount(self) -> None:
        self._app.attachments.release(self.handle.run)

    def on_resize(self) -> None:
        self._show_title(self.handle.view)

    def on_screen_resume(self) -> None:
        self.call_after_refresh(self._show)

    async def _follow(self) -> None:
        try:
            while True:
                view = await self.handle.next_view()
                self._app.alert(view)
                await give_way()
                # News is drawn at once, and figures about once a second.
                is_news, now = self._gist != self._gist_of(view), time.monotonic()
                if self.is_current and (is_news or self._pace.is_due(now)):
                    with self._pace.working(now):
                        self._show()
        except (RankwatchError, OSError) as error:
            self._trouble = f"{error} This screen no longer follows it."
            self._banner.show("bad", self._trouble)
            self.refresh_bindings()

    def _gist_of(self, view: RunStatus) -> object:
        killable = actions.can_be_killed(view)
        return view.state, view.attempt, view.finished, killable, bool(view.processes), self._app.doing.get(view.id)

    def _show(self) -> None:
        view = self.handle.view
        if self._gist != (gist := self._gist_of(view)):
            self._gist = gist
            self.name_back_key("back" if not self.is_first else "quit" if view.finished else "leave running")
            self.refresh_bindings()
        self._show_title(view)
        if self._trouble:
            self._banner.show("bad", self._trouble)
        elif doing := self._app.doing.get(view.id):
            self._banner.show("info", f"{doing[0].upper()}{doing[1:]}…")
        elif notice := words.notice_for(view, self._following.newest, self._following.best):
            self._banner.show(*notice)
        else:
            self._banner.clear()
        if self._tab.is_mounted:
            self._tab.show(view)

    def _show_title(self, view: RunStatus) -> None:
        if self.handle.power == Power.ENFORCE and not view.supervised:
            view = replace(view, supervised=True)  # by us; the view is from before we came
        elapsed = "" if view.started is None else duration(view.elapsed_s)
        room = self.size.width - len(f" rankwatch  {elapsed} " + "read-only " * self._app.read_only)
        self.title_bar.show(*words.title_parts(view, self._following.best, room), right=elapsed)

    async def on_tab_bar_changed(self, event: TabBar.Changed) -> None:
        event.stop()
        await self._switch_to(event.name)

    async def _switch_to(self, name: str) -> Tab:
        with self.app.batch_update():
            if name not in self._tabs:
                self._tabs[name] = TABS[name](self._following)
                await self.query_one("#tabs").mount(cast(Widget, self._tabs[name]))
            self._tab = self._tabs[name]
            for tab in self._tabs.values():
                tab.display = tab is self._tab
            self._tab.show(self.handle.view)
            self._tab.focus()
        return self._tab

    async def on_overview_tab_opened(self, event: OverviewTab.Opened) -> None:
        self._bar.select(list(TABS).index("Logs"))
        cast(LogsTab, await self._switch_to("Logs")).choose(event.key)

    def _chosen_process(self) -> Process | None:
        if isinstance(self._tab, LogsTab):
            return self._tab.process
        row = self._overview.table.current if self._tab is self._overview else None
        return self.handle.run.attempt().plan.find(row.rank, row.role) if row else None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        view = self.handle.view
        if action in _NEED_THE_RUN and self._trouble and not self.handle.run.exists():
            return False
        if action == "kill":
            return actions.can_be_killed(view)
        if action == "snapshot_now":
            return can_be_asked(self.handle.run) and view.state == "running" and view.id not in self._app.doing
        if action == "restart":
            return view.state != "starting" and view.id not in self._app.doing and view.started is not None
        if action in ("kill_rank", "signal"):
            has_rank = action == "signal" or isinstance(self._tab, OverviewTab | LogsTab)
            return has_rank and bool(view.processes) and view.ended is None and view.state != "starting"
        return super().check_action(action, parameters)

    def _ask(self, asking: Coroutine[Any, Any, None]) -> None:
        self.run_worker(asking, group="questions", exclusive=True)

    def action_kill(self) -> None:
        self._ask(actions.ask_kill(self._app, [(self.handle.run, self.handle.view)]))

    def action_snapshot_now(self) -> None:
        actions.start_snapshot(self._app, self.handle.run)

    def action_restart(self) -> None:
        self._ask(actions.ask_restart(self._app, self.handle.run))

    def action_kill_rank(self) -> None:
        if process := self._chosen_process():
            self._ask(actions.ask_kill_process(self._app, self.handle.run, process))
        else:
            self._app.notice("Choose a rank first, with ] or g.")

    def action_signal(self) -> None:
        self._ask(actions.ask_signal(self._app, self.handle.run, self._chosen_process()))

    def action_why(self) -> None:
        async def then(action: str | None) -> None:
            if action:
                await self.run_action(action)

        handle = self.handle
        self.app.push_screen(WhyScreen(lambda: handle.view, partial(investigate, handle.run, handle.fleet)), then)

    async def action_back(self) -> None:
        if self.is_first:
            self._app.leave()
        else:
            self.dismiss()
