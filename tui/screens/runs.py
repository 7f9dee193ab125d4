"""The list of runs."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.runs.listing import list_runs
from rankwatch.runs.store import find_run
from rankwatch.tui.screens.base import BaseScreen
from rankwatch.tui.widgets.table import Column, Table


class RunsScreen(BaseScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "back", "quit"),
    ]

    def compose_body(self) -> ComposeResult:
        columns = [Column("name", lambda view: view.name, 20), Column("state", lambda view: view.state, 12)]
        yield Table(columns, key=lambda view: view.id)

    def on_mount(self) -> None:
        self.query_one(Table).show(list_runs()[0])

    def on_table_selected(self, event: Table.Selected) -> None:
        self.app.open_run(find_run(event.item.id))
