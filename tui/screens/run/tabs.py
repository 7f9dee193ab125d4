"""The run screen's tabs. Each is made when it is first chosen."""

from collections.abc import Callable
from typing import Protocol

from textual.app import ComposeResult

from rankwatch.api.curves import Across, Curves, StoredCurves
from rankwatch.api.results import RunStatus
from rankwatch.tui.base_app import app_of
from rankwatch.tui.screens.run.events import EventsTab
from rankwatch.tui.screens.run.following import Following
from rankwatch.tui.screens.run.hosts import HostsTab
from rankwatch.tui.screens.run.logs import LogsTab
from rankwatch.tui.screens.run.overview import OverviewTab
from rankwatch.tui.screens.run.plots import PlotsPanel
from rankwatch.tui.widgets.tab_body import TabBody


class Tab(Protocol):
    """A widget. `show` is called while it is visible, about once a second."""

    display: bool

    @property
    def is_mounted(self) -> bool: ...

    def show(self, status: RunStatus) -> None: ...

    def focus(self) -> object: ...


class PlotsTab(TabBody):
    def __init__(self, following: Following) -> None:
        super().__init__()
        self._following = following
        self.main = self._panel = PlotsPanel(
            following.run.name, self._read, self._read_whole, following.run.logs.choose_series
        )

    def compose(self) -> ComposeResult:
        yield self._panel

    def show(self, status: RunStatus) -> None:
        self._panel.best = self._following.best_path

    async def plot(self) -> None:
        await self._panel.look()

    async def _read(self, names: list[str], x: Across) -> dict[str, Curves]:
        return {"": await self._following.curves(names, x)}

    def _read_whole(self, names: list[str], x: Across) -> dict[str, Curves]:
        return {"": StoredCurves([self._following.run.id], False, app_of(self).client).read(names, x)}


def _imbalance(following: Following) -> Tab:
    from rankwatch.tui.screens.run.imbalance import ImbalanceTab

    return ImbalanceTab(following.run)


def _snapshots(following: Following) -> Tab:
    from rankwatch.tui.screens.run.snapshots import SnapshotsTab

    return SnapshotsTab(following)


TABS: dict[str, Callable[[Following], Tab]] = {
    "Overview": OverviewTab,
    "Logs": LogsTab,
    "Plots": PlotsTab,
    "Imbalance": _imbalance,
    "Snapshots": _snapshots,
    "Hosts": lambda following: HostsTab(following.run),
    "Events": lambda following: EventsTab(following.run),
}
