"""One experiment: each stage's state and log."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.job.plan import process_name
from rankwatch.metrics.logs.log_text import FileText
from rankwatch.text import number
from rankwatch.tui.base_app import app_of
from rankwatch.tui.dialogs.confirm import Choice
from rankwatch.tui.screens.experiments import rows
from rankwatch.tui.screens.experiments.base import ExperimentsBase
from rankwatch.tui.widgets.log_view import LogView
from rankwatch.tui.widgets.table import Table
from rankwatch.workflows.experiments.store import Experiment
from rankwatch.workflows.experiments.view import ExperimentView, StageView, view_of

_MOST_ROWS = 8


def _whose(stage: StageView) -> str:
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
        self._experiment = Experiment(key)
        self._view: ExperimentView | None = None
        self._log_path: Path | None = None
        self._table: Table[StageView] = Table([], key=lambda stage: stage.name, empty="", title="stages")
        self._log = LogView(title="log")

    def compose_body(self) -> ComposeResult:
        yield from (self.banner, self._table, self._log)

    def read(self) -> list[ExperimentView]:
        return [view_of(self._experiment)]

    def chosen(self) -> Sequence[ExperimentView]:
        return [self._view] if self._view else []

    def show(self, views: list[ExperimentView]) -> None:
        (view,), earlier = views, self._view
        self._view = view
        best = view.best and Text(f"best {number(view.best.value)} @{number(view.best.step)}")
        self.title_bar.show(
            f"{view.group}/{rows.short_id(view)}", rows.mark(view.state), best or "", right=view.host or ""
        )
        # The cursor keeps to the stage that runs, unless the user has moved it away.
        at = self._table.current
        follows = not (earlier and at) or bool(earlier and earlier.current and at and earlier.current.name == at.name)
        self._table.styles.height = min(len(view.stages), _MOST_ROWS) + 3
        self._table.show(view.stages, rows.stage_columns(view.stages))
        if follows and view.current:
            self._table.move_to(view.current.name)
        self.on_table_highlighted()
        if view.state == "picking" and not (earlier and earlier.state == "picking") and not self.base_app.read_only:
            self.app.bell()
            self.action_pick()

    def on_table_highlighted(self) -> None:
        if stage := self._table.current:
            self._log.set_title(f"log of {stage.name}" + _whose(stage))
            self._log.empty = {"waiting": "It has not started yet.", "skipped": "It was not run."}.get(
                stage.state, "No output."
            )
            if stage.log != self._log_path:
                self._log_path = stage.log
                self._log.show(FileText(stage.log) if stage.log else None)
            self._log.redraw()

    def on_table_selected(self, event: Table.Selected) -> None:
        with self.base_app.failure_noticed():
            if event.item.run:
                app_of(self).open_run(app_of(self).client.run(event.item.run.id))

    def action_details(self) -> None:
        if view := self._view:
            known = {"folder": view.folder, "snapshot": view.best and view.best.path} | view.parameters
            lines = [Text.assemble((f"{key}: ", "muted"), str(value)) for key, value in known.items() if value]
            self.app.push_screen(Choice(view.label, Text("\n").join(lines), [], cancel="close"))
