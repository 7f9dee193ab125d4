"""The run screen's tabs. Each is made when it is first chosen."""

from collections.abc import Callable
from typing import Any, Protocol

from textual.app import ComposeResult

from rankwatch.metrics.whole import whole_history
from rankwatch.store.status import RunStatus
from rankwatch.tui.pace import Pace
from rankwatch.tui.screens.run.events import EventsTab
from rankwatch.tui.screens.run.following import Following
from rankwatch.tui.screens.run.hosts import HostsTab
from rankwatch.tui.screens.run.logs import LogsTab
from rankwatch.tui.screens.run.overview import OverviewTab
from rankwatch.tui.screens.run.plots import PlotsPanel
from rankwatch.tui.widgets.tab_body import TabBody


class Tab(Protocol):
    """A widget. `show` is called while it is visible, about once a second."""

    display: Any

    @property
    def is_mounted(self) -> bool: ...

    def show(self, view: RunStatus) -> None: ...

    def focus(self) -> object: ...


class PlotsTab(TabBody):
    def __init__(self, following: Following) -> None:
        super().__init__()
        self._following, self._pace = following, Pace()
        self.main = self._panel = PlotsPanel(
            following.handle.view.name, lambda: {"": whole_history(following.handle.run)}
        )

    def compose(self) -> ComposeResult:
        yield self._panel

    def show(self, view: RunStatus) -> None:
        following = self._following
        if self._pace.is_due(revision := following.revision):
            with self._pace.working(revision):
                self._panel.show(following.history(), following.best.path if following.best else None)


def _imbalance(following: Following) -> Tab:
    from rankwatch.tui.screens.run.imbalance import ImbalanceTab

    return ImbalanceTab(following.handle.run)


def _snapshots(following: Following) -> Tab:
    from rankwatch.tui.screens.run.snapshots import SnapshotsTab

    return SnapshotsTab(following.handle)


TABS: dict[str, Callable[[Following], Tab]] = {
    "Overview": OverviewTab,
    "Logs": LogsTab,
    "Plots": PlotsTab,
    "Imbalance": _imbalance,
    "Snapshots": _snapshots,
    "Hosts": lambda following: HostsTab(following.handle.run),
    "Events": lambda following: EventsTab(following.handle.run),
}
