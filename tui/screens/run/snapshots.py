"""The run screen's Snapshots tab."""

from typing import Any, ClassVar

from textual.binding import BindingType

from rankwatch.metrics.curves import History
from rankwatch.snapshots.source import RunSnapshots
from rankwatch.store.status import RunStatus
from rankwatch.supervisor.handle import RunHandle
from rankwatch.tui.base_app import app_of
from rankwatch.tui.keys import action
from rankwatch.tui.screens.run.actions import ask_restart
from rankwatch.tui.screens.snapshots.panel import SnapshotsPanel


class SnapshotsTab(SnapshotsPanel):
    """Call `show` often while the tab is visible. `focus()` makes its keys live."""

    BINDINGS: ClassVar[list[BindingType]] = [
        action("r", "restart_here", "restart here", tooltip="restart the run from this snapshot")
    ]

    def __init__(self, handle: RunHandle, **options: Any) -> None:
        shelf = RunSnapshots(handle.run, handle.fleet, lambda: handle.digest.readers)
        super().__init__(shelf, lambda: History.of(handle.digest), **options)
        self._handle = handle

    def show(self, view: RunStatus) -> None:
        self.keep_up((self._handle.digest.revision, view.state))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("restart_here", "pick", "prune") and not self._handle.run.exists():
            return False
        if action == "restart_here":
            return self.current is not None and self._handle.run.id not in app_of(self).doing
        return super().check_action(action, parameters)

    def action_restart_here(self) -> None:
        if snapshot := self.current:
            self.run_worker(ask_restart(app_of(self), self._handle.run, snapshot.path), group="restart", exclusive=True)
