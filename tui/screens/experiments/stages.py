"""One experiment: each stage's state and log."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.experiments import ExperimentStatus, FileText, StageState, StageStatus, experiment_status
from rankwatch.api.workflows import WorkflowState
from rankwatch.job.plan import process_name
from rankwatch.text import number
from rankwatch.tui.base_app import app_of
from rankwatch.tui.dialogs.confirm import Choice
from rankwatch.tui.screens.experiments import rows
from rankwatch.tui.screens.experiments.base import ExperimentsBase
from rankwatch.tui.screens.workflow import workflow_mark
from rankwatch.tui.widgets.log_view import LogView
from rankwatch.tui.widgets.table import Table

_MOST_ROWS = 8


def _whose(stage: StageStatus) -> str:
    if not (stage.log and stage.run and len(stage.run.processes) > 1):
        return ""
    role, _, rank = stage.log.stem.rpartition("-")
    return f": {process_name(role, int(rank))}"


class StagesScreen(ExperimentsBase):
    HELP = "The log is that of the stage at the cursor; enter opens its run. Leaving never ends the experiment."
    AUTO_FOCUS = "Table"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("i", "details", "details", tooltip="its folder and parameters")]

    def __init__(self, key: str) -> None:
        super().__init__()
        self._key = key
        self._status: ExperimentStatus | None = None
        self._log_path: Path | None = None
        self._table: Table[StageStatus] = Table([], key=lambda stage: stage.name, empty="", title="stages")
        self._log = LogView(title="log")

    def compose_body(self) -> ComposeResult:
        yield from (self.banner, self._table, self._log)

    def read(self) -> list[ExperimentStatus]:
        return [experiment_status(self._key)]

    def chosen(self) -> Sequence[ExperimentStatus]:
        return [self._status] if self._status else []

    def show(self, statuses: list[ExperimentStatus]) -> None:
        (status,), earlier = statuses, self._status
        self._status = status
        best = status.best and Text(f"best {number(status.best.value)} @{number(status.best.step)}")
        self.title_bar.show(
            f"{status.group}/{rows.short_id(status)}", workflow_mark(status.state), best or "", right=status.host or ""
        )
        # The cursor keeps to the stage that runs, unless the user has moved it away.
        at = self._table.current
        follows = not (earlier and at) or bool(earlier and earlier.current and at and earlier.current.name == at.name)
        self._table.styles.height = min(len(status.stages), _MOST_ROWS) + 3
        self._table.show(status.stages, rows.stage_columns(status.stages))
        if follows and status.current:
            self._table.move_to(status.current.name)
        self.on_table_highlighted()
        if (
            status.state == WorkflowState.PICKING
            and not (earlier and earlier.state == WorkflowState.PICKING)
            and not self.base_app.read_only
        ):
            self.app.bell()
            self.action_pick()

    def on_table_highlighted(self) -> None:
        if stage := self._table.current:
            self._log.set_title(f"log of {stage.name}" + _whose(stage))
            self._log.empty = {
                StageState.WAITING: "It has not started yet.",
                StageState.SKIPPED: "It was not run.",
            }.get(stage.state, "No output.")
            if stage.log != self._log_path:
                self._log_path = stage.log
                self._log.show(FileText(stage.log) if stage.log else None)
            self._log.redraw()

    def on_table_selected(self, event: Table.Selected) -> None:
        with self.base_app.failure_noticed():
            if event.item.run:
                app_of(self).open_run(app_of(self).client.run(event.item.run.id))

    def action_details(self) -> None:
        if status := self._status:
            known = {"folder": status.folder, "snapshot": status.best and status.best.path} | status.parameters
            lines = [Text.assemble((f"{key}: ", "muted"), str(value)) for key, value in known.items() if value]
            self.app.push_screen(Choice(status.label, Text("\n").join(lines), [], cancel="close"))
