"""Asking which series ranks the snapshots."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult

from rankwatch.api.snapshots import better_of
from rankwatch.tui.dialogs.base import Dialog
from rankwatch.tui.widgets.table import Column, Table

_MOST_ROWS = 12


class SeriesChoice(Dialog[str | None]):
    AUTO_FOCUS = "Table"

    def __init__(self, names: Sequence[str], present: str | None) -> None:
        super().__init__("Rank by", [("enter ok", "submit"), ("esc cancel", "cancel")])
        columns: list[Column[str]] = [
            Column("series", lambda name: name, 16, flex=1),
            Column("best is", lambda name: Text("highest" if better_of(name) == "max" else "lowest", "muted"), 7),
        ]
        self._table = Table(columns, key=lambda name: name, empty="No series yet.", search=lambda name: name)
        self._table.styles.height = min(len(names), _MOST_ROWS) + 2
        self._names, self._present = names, present

    def compose_body(self) -> ComposeResult:
        yield self._table

    def on_mount(self) -> None:
        self._table.show(self._names)
        self._table.move_to(self._present)

    def on_table_selected(self, event: Table.Selected) -> None:
        event.stop()
        self.action_submit()

    def action_submit(self) -> None:
        self.finish(self._table.current)
