"""The pause of --pick: choosing the snapshot that the later stages get."""

import asyncio
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.api.curves import Curves, StoredCurves
from rankwatch.api.experiments import ExperimentStatus, StageState, pick
from rankwatch.api.snapshots import base_name
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.screens.experiments.rows import short_id
from rankwatch.tui.screens.snapshots import rows
from rankwatch.tui.widgets.bars import Banner
from rankwatch.tui.widgets.plot import Plot
from rankwatch.tui.widgets.table import Table


class PickScreen(BaseScreen[None]):
    HELP = "Enter gives the snapshot at the cursor to the later stages. If you go back, the experiment keeps waiting."
    AUTO_FOCUS = "Table"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", "pick", tooltip="give this snapshot to the later stages", priority=True)
    ]

    def __init__(self, status: ExperimentStatus) -> None:
        super().__init__()
        self._status, self._curves, self._banner = status, Curves(), Banner()
        self._plot = Plot("Reading the training's log.", title=status.by.replace("_", " "))
        self._table: Table[rows.Row] = Table([], key=lambda row: row.key, title="snapshots, best first")

    def compose_body(self) -> ComposeResult:
        yield from (self._banner, self._plot, self._table)

    def on_mount(self) -> None:
        status = self._status
        self.title_bar.show(f"{status.group}/{short_id(status)}", "pick a snapshot")
        later = [stage.name for stage in status.stages if stage.state == StageState.WAITING]
        self._banner.show("info", f"Choose a snapshot{' for ' if later else ''}{', '.join(later)}, and press enter.")
        self._draw()
        self._table.move_to(next((row.key for row in self._table.rows if row.is_best), None))
        self.run_worker(self._read())

    async def _read(self) -> None:
        stored = StoredCurves(self._status.trainings)
        with self.base_app.failure_noticed():
            self._curves = await asyncio.to_thread(stored.read, [self._status.by, "loss"])
        self._plot.empty = "The training's run is not on this machine."
        self._plot.redraw()
        self._draw()

    def _draw(self) -> None:
        status = self._status
        shown, chart = rows.rows_and_chart(status.snapshots, status.by, self._curves, None)
        self._plot.show(chart)
        self._plot.set_title(chart.lines[0].name)
        # Their ages are from when the training ended.
        self._table.show(shown, [column for column in rows.columns(status.by, shown) if column.title != "age"])
        self._plot.cursor = self._table.current.x if self._table.current else None

    def on_table_highlighted(self, event: Table.Highlighted) -> None:
        self._plot.cursor = event.item.x

    def action_choose(self) -> None:
        self._table.action_open()

    def on_table_selected(self, event: Table.Selected) -> None:
        with self.base_app.failure_noticed():
            picked = pick(self._status, event.item.snapshot.path)
            self.base_app.notice(f"The later stages get {base_name(picked)}.", "good")
            self.dismiss()
