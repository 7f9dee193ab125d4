"""One run, live."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.widgets import ContentSwitcher

from rankwatch.runs.handle import RunHandle
from rankwatch.text import duration
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.run import words
from rankwatch.tui.screens.run.following import Following
from rankwatch.tui.screens.run.logs import LogsTab
from rankwatch.tui.screens.run.overview import OverviewTab
from rankwatch.tui.widgets.bars import Banner, TabBar


class RunScreen(BaseScreen[None]):
    AUTO_FOCUS = "Table"
    DEFAULT_CSS = "RunScreen ContentSwitcher { height: 1fr; }"

    def __init__(self, handle: RunHandle, on_close: Callable[[], None]) -> None:
        super().__init__()
        self.handle, self._on_close, self._following = handle, on_close, Following(handle)
        self._tabs = [OverviewTab(self._following, id="Overview"), LogsTab(self._following, id="Logs")]

    def compose_body(self) -> ComposeResult:
        yield Banner()
        yield TabBar(["Overview", "Logs"])
        yield ContentSwitcher(*self._tabs, initial="Overview")

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    def on_unmount(self) -> None:
        self._on_close()

    def on_tab_bar_changed(self, event: TabBar.Changed) -> None:
        self.query_one(ContentSwitcher).current = event.name

    async def _follow(self) -> None:
        while True:
            view = await self.handle.next_view()
            self.title_bar.show(*words.title_parts(view, None, self.size.width), right=duration(view.elapsed_s))
            for tab in self._tabs:
                tab.show(view)
