"""A group: its experiments ranked by best loss, under their curves."""

import asyncio
from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.curves import Curves, StoredCurves
from rankwatch.api.experiments import ExperimentStatus, list_experiments, ranked
from rankwatch.plots.data import Chart
from rankwatch.text import plural
from rankwatch.tui.screens.experiments import rows
from rankwatch.tui.screens.experiments.base import ExperimentsBase
from rankwatch.tui.screens.experiments.stages import StagesScreen
from rankwatch.tui.theme import SERIES_COUNT
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.table import Table

_MOST_ROWS = 8
_READ_S, _LOOK_EVERY_S = 0.1, 0.3


class GroupScreen(ExperimentsBase):
    HELP = (
        "The curves are those of the marked experiments, or else of the best and the running ones. "
        "Actions take the marked experiments, or else the one at the cursor."
    )
    AUTO_FOCUS = "Table"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("v", "next_series", "series", tooltip="plot the next series")]

    def __init__(self, group: str) -> None:
        super().__init__()
        self._group = group
        self._stored: dict[tuple[str, ...], StoredCurves] = {}  # by the ids of an experiment's trainings
        self._statuses: list[ExperimentStatus] = []
        self._names: list[str] = []
        self._series: str | None = None  # the user's choice
        self._shown = "test_loss"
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
        with self.base_app.failure_noticed():
            while True:
                if self.is_current:
                    statuses = self._plotted()
                    curves = await asyncio.to_thread(self._read_curves, statuses)
                    if drawn != (drawn := ([status.key for status in statuses], curves)):
                        self._draw(statuses, curves)
                    self._choose_series(statuses, curves)
                await asyncio.sleep(_LOOK_EVERY_S)

    def _read_curves(self, statuses: list[ExperimentStatus]) -> list[Curves]:
        runs = [tuple(status.trainings) for status in statuses]
        self._stored = {ids: self._stored.get(ids) or StoredCurves(ids) for ids in runs}
        return [self._stored[ids].read([self._shown], seconds=_READ_S) for ids in runs]

    def _choose_series(self, statuses: list[ExperimentStatus], curves: list[Curves]) -> None:
        self._names = list(dict.fromkeys(name for own in curves for name in own.names))
        wanted = (self._series, *(status.by for status in statuses), "loss", *self._names)
        self._shown = next((name for name in wanted if name and name in self._names), self._shown)

    def _draw(self, statuses: list[ExperimentStatus], curves: list[Curves]) -> None:
        name, pairs = self._shown, zip(statuses, curves, strict=True)
        lines = [own.line(name, rows.short_id(status)) for status, own in pairs if name in own.points]
        self._plot.show(Chart(lines, x_label=curves[0].x_label if curves else "step"))
        self._plot.set_title(name.replace("_", " "))

    def action_next_series(self) -> None:
        if self._shown in self._names:
            self._series = self._names[(self._names.index(self._shown) + 1) % len(self._names)]

    def on_table_highlighted(self) -> None:
        self.show_banner()

    def on_table_selected(self, event: Table.Selected) -> None:
        self.app.push_screen(StagesScreen(event.item.key))
