"""A group: its experiments ranked by best loss, under their curves."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.metrics.plots.data import Chart
from rankwatch.text import plural
from rankwatch.tui.screens.experiments import rows
from rankwatch.tui.screens.experiments.base import ExperimentsBase
from rankwatch.tui.screens.experiments.curves import Trainings
from rankwatch.tui.screens.experiments.stages import StagesScreen
from rankwatch.tui.theme import SERIES_COUNT
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.table import Table
from rankwatch.workflows.experiments.status import ExperimentStatus, list_experiments, ranked

_MOST_ROWS = 8


class GroupScreen(ExperimentsBase):
    HELP = (
        "The curves are those of the marked experiments, or else of the best and the running ones. "
        "Actions take the marked experiments, or else the one at the cursor."
    )
    AUTO_FOCUS = "Table"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("v", "next_series", "series", tooltip="plot the next series")]

    def __init__(self, group: str) -> None:
        super().__init__()
        self._group, self._trainings = group, Trainings()
        self._statuses: list[ExperimentStatus] = []
        self._names: list[str] = []
        self._series: str | None = None  # the user's choice
        self._shown: str | None = None
        self._plot = Plot("No training has logged anything yet.", title="test loss")
        self._table: Table[ExperimentStatus] = Table(
            [],
            key=lambda status: status.key,
            empty="This group is empty. `rankwatch pipeline JOB.toml --group NAME` adds to it.",
            search=lambda status: " ".join([status.id, status.state, *map("=".join, status.parameters.items())]),
            multi=True,
            stay_on_top=True,
            title="best first",
        )

    def compose_body(self) -> ComposeResult:
        yield from (self.banner, self._plot, self._table)

    def on_mount(self) -> None:
        self.run_worker(self._keep_curves())

    def read(self) -> list[ExperimentStatus]:
        return ranked(list_experiments(self._group))

    def chosen(self) -> Sequence[ExperimentStatus]:
        return self._table.marked or list(filter(None, [self._table.current]))

    def show(self, statuses: list[ExperimentStatus]) -> None:
        self._statuses = statuses
        self.title_bar.show(self._group, plural(len(statuses), "experiment"), *rows.counts(statuses))
        self._table.styles.height = min(max(2, len(statuses)), max(_MOST_ROWS, self.size.height // 3)) + 3
        self._table.show(statuses, rows.experiment_columns(statuses))

    def _plotted(self) -> list[ExperimentStatus]:
        """In the order of starting, so that each keeps its colour when the ranking changes."""
        trained = [status for status in self._table.marked or self._statuses if status.trainings]
        return sorted(
            sorted(trained, key=lambda status: status.finished)[:SERIES_COUNT], key=lambda status: status.created
        )

    async def _keep_curves(self) -> None:
        drawn: object = None
        while True:
            if self.is_current:
                await self._trainings.read(statuses := self._plotted())
                if drawn != (drawn := (self._trainings.revision, [status.key for status in statuses], self._series)):
                    self._draw(statuses)
            await asyncio.sleep(0.3)

    def _draw(self, statuses: list[ExperimentStatus]) -> None:
        histories = [(rows.short_id(status), self._trainings.history(status)) for status in statuses]
        self._names = list(dict.fromkeys(name for _, history in histories for name in history.names))
        wanted = (self._series, *(status.by for status in statuses), "loss", *self._names)
        name = next((name for name in wanted if name in self._names), None)
        lines = [history.line(name, label=label) for label, history in histories if name and name in history.names]
        self._plot.show(Chart(lines, x_label=histories[0][1].x_label() if histories else "step"))
        self._plot.set_title((name or "test loss").replace("_", " "))
        self._shown = name

    def action_next_series(self) -> None:
        if self._names and self._shown in self._names:
            self._series = self._names[(self._names.index(self._shown) + 1) % len(self._names)]
            self._draw(self._plotted())

    def on_table_highlighted(self) -> None:
        self.show_banner()

    def on_table_selected(self, event: Table.Selected) -> None:
        self.app.push_screen(StagesScreen(event.item.key))
