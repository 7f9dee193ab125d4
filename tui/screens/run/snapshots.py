"""The run screen's Snapshots tab."""

from typing import ClassVar

from textual.binding import BindingType

from rankwatch.api.results import RunStatus
from rankwatch.api.snapshots import live_source
from rankwatch.tui.base_app import app_of
from rankwatch.tui.keys import action
from rankwatch.tui.screens.run.actions import ask_restart
from rankwatch.tui.screens.run.following import Following
from rankwatch.tui.screens.snapshots.panel import SnapshotsPanel


class SnapshotsTab(SnapshotsPanel):
    """Call `show` often while the tab is visible. `focus()` makes its keys live."""

    BINDINGS: ClassVar[list[BindingType]] = [
        action("r", "restart_here", "restart here", tooltip="restart the run from this snapshot")
    ]

    def __init__(self, following: Following) -> None:
        super().__init__(live_source(following.run), following.curves)
        self._following = following

    def show(self, status: RunStatus) -> None:
        self.keep_up((status.step, status.test_loss, status.state, self._following.highlights))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action in ("restart_here", "pick", "prune", "folder") and not self._following.run.exists():
            return False
        if action == "restart_here":
            return self.current is not None and self._following.run.id not in app_of(self).doing
        return super().check_action(action, parameters)

    def action_restart_here(self) -> None:
        if snapshot := self.current:
            self.run_worker(
                ask_restart(app_of(self), self._following.status, snapshot.path), group="restart", exclusive=True
            )
