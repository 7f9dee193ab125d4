"""The run screen's Snapshots tab."""

from typing import Any, ClassVar

from textual import work
from textual.binding import BindingType

from rankwatch.errors import RankwatchError
from rankwatch.runs.curves import History
from rankwatch.runs.handle import RunHandle
from rankwatch.runs.restarting import preview, restart
from rankwatch.runs.shelf import RunShelf
from rankwatch.runs.view import RunView
from rankwatch.text import plural
from rankwatch.tui.keys import action
from rankwatch.tui.screens.confirm import Confirm
from rankwatch.tui.screens.run.snapshots_panel import SnapshotsPanel


class SnapshotsTab(SnapshotsPanel):
    """Call `show` often while the tab is visible. `focus()` makes its keys live."""

    BINDINGS: ClassVar[list[BindingType]] = [
        action("r", "restart_here", "restart here", tooltip="restart the run from this snapshot")
    ]

    def __init__(self, handle: RunHandle, **options: Any) -> None:
        shelf = RunShelf(handle.run, handle.fleet, lambda: handle.digest.readers)
        super().__init__(shelf, lambda: History.of(handle.digest), **options)
        self._handle = handle

    def show(self, view: RunView) -> None:
        self.keep_up((self._handle.digest.revision, view.state))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self.current is not None if action == "restart_here" else super().check_action(action, parameters)

    @work(group="snapshot actions")
    async def action_restart_here(self) -> None:
        if (snapshot := self.current) is None:
            return
        try:
            outcome = await preview(self._handle, snapshot.path)
        except RankwatchError as error:
            self._app.notice(str(error), "bad")
            return
        view = self._handle.view
        alive = sum(process.state != "exited" for process in view.processes)
        ending = f"{plural(alive, 'process', 'processes')} will end. " * bool(alive)
        question = Confirm(f"Restart {view.name}?", ending + outcome.describe(), yes="restart")
        if await self.app.push_screen_wait(question):
            self._app.carry_out(f"restarting {view.name}", self._restart(snapshot.path))

    async def _restart(self, path: str) -> str:
        outcome = await restart(self._handle, path)
        return f"Attempt {self._handle.run.attempt().number} has started. {outcome.describe()}"
