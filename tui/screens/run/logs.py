"""The run screen's Logs tab."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.results import RunStatus
from rankwatch.job.plan import LaunchPlan, Process
from rankwatch.tui.base_app import app_of
from rankwatch.tui.dialogs.prompt import Prompt
from rankwatch.tui.screens.run.following import Following
from rankwatch.tui.screens.run.ranks import Key
from rankwatch.tui.widgets.log_view import LogView
from rankwatch.tui.widgets.tab_body import TabBody


class LogsTab(TabBody):
    """All logs merged, or one process's. It follows the latest attempt until the user chooses another."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right_square_bracket", "process(1)", "next rank", key_display="]"),
        Binding("left_square_bracket", "process(-1)", "previous rank", key_display="[", show=False),
        Binding("g", "go", "go to rank", show=False),
        Binding("m", "merge", "all or one", tooltip="all ranks merged, or one"),
        Binding("a", "attempt", "attempt", tooltip="an earlier attempt"),
    ]

    def __init__(self, following: Following) -> None:
        super().__init__()
        self._following = following
        self._key: Key = ("worker", 0)
        self._merged = True
        self._chosen: int | None = None
        self._attempts = 0
        self._last_plan: LaunchPlan | None = None
        self.main = self.log_view = LogView(title="log")

    def compose(self) -> ComposeResult:
        yield self.log_view

    def show(self, status: RunStatus) -> None:
        count = self._following.run.count_attempts()
        plan = self._following.run.plan(self._chosen or count) if count else None
        if self._attempts != count or plan is not self._last_plan:  # Ranks may have been found.
            self._attempts, self._last_plan = count, plan
            self.refresh_bindings()
            self._open()

    def choose(self, key: Key) -> None:
        self._key, self._merged = key, False
        self._open()

    @property
    def _plan(self) -> LaunchPlan:
        return self._following.run.plan(self._chosen or self._attempts)

    @property
    def process(self) -> Process | None:
        """The one whose log is shown."""
        if self._merged or not self._attempts:
            return None
        return next((process for process in self._plan.processes if process[:2] == self._key), None)

    def _open(self) -> None:
        if not self._attempts:
            return
        number, process = self._chosen or self._attempts, self.process
        whose = f"{process.name} on {self._plan.hosts[process.host].label}" if process else "all ranks"
        which = f", attempt {number} of {self._attempts}" if self._attempts > 1 else ""
        self.log_view.set_title(f"log: {whose}{which}")
        self.log_view.show(self._following.log(number, process))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return self._attempts >= (2 if action == "attempt" else 1)

    def action_process(self, by: int) -> None:
        plan, shown = self._plan, self.process
        index = plan.indexes[shown] + by if shown else min(0, by)
        self.choose(plan.processes[index % len(plan.processes)][:2])

    def action_go(self) -> None:
        def go(answer: str | None) -> None:
            if answer and answer.strip().isdecimal() and int(answer[:9]) <= last:
                self.choose(("worker", int(answer[:9])))
            elif answer:
                app_of(self).notice(f"The ranks are 0 to {last}.", "warn")

        last = len(self._plan.workers) - 1
        self.app.push_screen(Prompt("Go to a rank", f"Which rank, from 0 to {last}?"), go)

    def action_merge(self) -> None:
        self._merged = not self._merged
        self._open()

    def action_attempt(self) -> None:
        self._chosen = (self._chosen or self._attempts) - 1 or None
        self._open()
