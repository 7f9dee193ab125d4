"""The run screen's first tab: speed and loss, the ranks, and one rank's log."""

from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.message import Message

from rankwatch.api.results import ProcessStatus, RunState, RunStatus
from rankwatch.tui.screens.run import ranks
from rankwatch.tui.screens.run.following import Following
from rankwatch.tui.screens.run.plots import NO_SERIES, SpeedAndLoss
from rankwatch.tui.widgets.grid import Grid
from rankwatch.tui.widgets.log_view import LogView
from rankwatch.tui.widgets.table import Table
from rankwatch.tui.widgets.text_pane import TextPane

_TABLE_FRAME = 3  # two borders and the heading
_ROOMY = 28
_GRID_FROM_RANKS, _GRID_FROM_WIDTH, _BROAD_GRID_FROM_WIDTH = 17, 120, 180


class OverviewTab(Vertical):
    DEFAULT_CSS = """
    OverviewTab SpeedAndLoss { height: 3fr; min-height: 9; }
    OverviewTab #advice { height: auto; display: none; }
    OverviewTab #middle { height: 7; }
    OverviewTab Table { width: 1fr; }
    OverviewTab Grid { width: 73; display: none; }
    OverviewTab Grid.-narrow { width: 41; }
    OverviewTab Grid.-alone { width: 1fr; }
    OverviewTab LogView { height: 2fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("g", "grid", "grid", tooltip="all ranks as a grid, or not")]

    @dataclass
    class Opened(Message):
        """The user wants the whole log of this process."""

        key: ranks.Key

    def __init__(self, following: Following) -> None:
        super().__init__()
        self._following = following
        self._status: RunStatus | None = None
        self._plots = SpeedAndLoss()
        self._advice = TextPane(Text(NO_SERIES, "muted"), id="advice")
        self._advice.can_focus = False
        self.table: Table[ProcessStatus] = Table(
            [],
            key=ranks.key_of,
            empty="No process has started yet.",
            search=lambda process: f"{process.name} {process.host} {process.state}",
            stay_on_top=True,
            title="ranks",
        )
        self._grid = Grid(title="all ranks")
        self._grid_switched = False
        self._middle = Horizontal(self.table, self._grid, id="middle")
        self._log = LogView(compact=True, title="log")

    def compose(self) -> ComposeResult:
        yield from (self._plots, self._advice, self._middle, self._log)

    def focus(self, scroll_visible: bool = True) -> "OverviewTab":
        (self.table if self.table.display else self._grid).focus(scroll_visible)
        return self

    def show(self, status: RunStatus) -> None:
        earlier, self._status = self._status, status
        if not earlier or (status.processes, status.state, status.diagnosis) != (
            earlier.processes,
            earlier.state,
            earlier.diagnosis,
        ):
            self.table.show(
                ranks.worst_first(status),
                ranks.columns_for(status, self._following.trend, self.app.size.width),
            )
            self._arrange()
        self._show_log()

    async def plot(self) -> None:
        curves, status = await self._following.curves(None), self._following.status
        self._plots.show(curves, self._following.best_path)
        is_bare = not curves.names and (curves.has_output or status.finished) and status.caught_up
        self._plots.display, self._advice.display = not is_bare, is_bare and status.state != RunState.FAILED

    def on_resize(self) -> None:
        status, self._status = self._status, None
        if status:
            self.show(status)

    def _arrange(self) -> None:
        """The table takes the rows that it needs, up to a third of the height."""
        if self._status is None:
            return
        width, height = self.size
        count = len(self._status.processes)
        rows = count if height >= _ROOMY else len(self._status.workers)  # Servers can be scrolled to.
        wanted = min(max(1, rows) + _TABLE_FRAME, max(_TABLE_FRAME + 2, round(height * 0.33)))
        if self._middle.styles.height is None or self._middle.styles.height.value != wanted:
            self._middle.styles.height = wanted
        is_wide = width >= _GRID_FROM_WIDTH
        is_due = count >= _GRID_FROM_RANKS and count + _TABLE_FRAME > wanted and is_wide
        had_focus = self.table.has_focus or self._grid.has_focus
        self._grid.display = is_due != self._grid_switched
        self.table.display = is_wide or not self._grid.display
        self._grid.set_class(width < _BROAD_GRID_FROM_WIDTH and is_wide, "-narrow")
        self._grid.set_class(not is_wide, "-alone")
        if self._grid.display:
            self._grid.show(ranks.grid_states(self._status))
        if had_focus and not (self.screen.focused and self.screen.focused.display):
            self.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "grid" or bool(self._status and len(self._status.processes) >= _GRID_FROM_RANKS)

    def action_grid(self) -> None:
        self._grid_switched = not self._grid_switched
        self._arrange()

    def _show_log(self) -> None:
        if self._status and (process := self.table.current):
            planned = self._following.run.plan(self._status.attempt).find(process.rank, process.role)
            self._log.set_title(f"log: {process.name} on {process.host}")
            self._log.show(self._following.log(self._status.attempt, planned))

    def on_table_highlighted(self, event: Table.Highlighted) -> None:
        event.stop()
        self._show_log()

    def on_table_selected(self, event: Table.Selected) -> None:
        event.stop()
        self.post_message(self.Opened(ranks.key_of(event.item)))

    def on_grid_highlighted(self, event: Grid.Highlighted) -> None:
        self.table.move_to(("worker", event.rank))

    def on_grid_selected(self, event: Grid.Selected) -> None:
        self.post_message(self.Opened(("worker", event.rank)))
