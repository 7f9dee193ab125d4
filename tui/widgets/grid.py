"""Every rank's state at a glance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Unpack

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from rankwatch.tui.charts.canvas import Canvas
from rankwatch.tui.safe_text import centred, safe, spread
from rankwatch.tui.theme import state_look, state_mark
from rankwatch.tui.widgets.drawn import Options
from rankwatch.tui.widgets.text_pane import Scrolling


class Grid(Scrolling):
    """One cell for each rank, over a count of each state. `show(states)` takes the state of rank 0, 1, 2...

    All ranks are always in view: where they do not fit, a cell stands for several and shows their rarest state.
    """

    DEFAULT_CSS = "Grid { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step(-1)", "previous rank", show=False),
        Binding("right", "step(1)", "next rank", show=False),
        Binding("enter", "open", "open", show=False),
    ]

    @dataclass
    class Highlighted(Message):
        rank: int

    @dataclass
    class Selected(Message):
        """Enter, or a click on the cell that has the cursor."""

        rank: int

    def __init__(self, empty: str = "No ranks yet.", **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.empty = empty
        self.cursor = 0
        self._counts: Counter[str] = Counter()
        self._states: tuple[str, ...] = ()

    def show(self, states: Sequence[str]) -> None:
        if tuple(states) != self._states:
            self._states, self._counts = tuple(states), Counter(states)
            self.move_to(self.cursor)
            self.redraw()

    def move_to(self, rank: int) -> None:
        if (rank := max(0, min(rank, len(self._states) - 1))) != self.cursor:
            self.cursor = rank
            self.post_message(self.Highlighted(rank))
            self.redraw()

    def _shape(self) -> tuple[int, int, int, int]:
        """The margin, the width of a cell, the cells in a row (in eights), and the ranks in a cell."""
        margin, rows = len(str(len(self._states))) + 2, max(1, self.size.height - 1)
        for pitch in (2, 1):
            across = max(1, (self.size.width - margin) // pitch)
            across -= across % 8 if across > 8 else 0
            if across * rows >= len(self._states):
                return margin, pitch, across, 1
        return margin, 1, across, 1 << (-(-len(self._states) // (across * rows)) - 1).bit_length()

    def _rank_in(self, cell: int, per_cell: int) -> int:
        """The rank that a cell shows."""
        first = cell * per_cell
        states = self._states[first : first + per_cell]
        return first + states.index(min(states, key=self._counts.__getitem__))

    def move(self, lines: int) -> None:
        self.action_step(lines * self._shape()[2])

    def action_step(self, cells: int) -> None:
        per_cell = self._shape()[3]
        cell = self.cursor // per_cell + cells
        is_inside = 0 <= cell * per_cell < len(self._states)
        self.move_to(self._rank_in(cell, per_cell) if is_inside else cell * per_cell)

    def action_open(self) -> None:
        if self._states:
            self.post_message(self.Selected(self.cursor))

    def on_click(self, event: events.Click) -> None:
        margin, pitch, across, per_cell = self._shape()
        at = event.get_content_offset(self)
        if at is None or not 0 <= (column := (at.x - margin) // pitch) < across:
            return
        if (cell := at.y * across + column) * per_cell < len(self._states):
            if (rank := self._rank_in(cell, per_cell)) == self.cursor:
                self.action_open()
            self.move_to(rank)

    def draw(self, width: int, height: int) -> list[Text]:
        if not self._states:
            return centred(self.empty, width, height)
        margin, pitch, across, per_cell = self._shape()
        canvas = Canvas(width, max(1, height - 1))
        cursor = self.cursor // per_cell if self.has_focus else None
        for cell, first in enumerate(range(0, len(self._states), per_cell)):
            row, column = divmod(cell, across)
            if not column:
                canvas.write(0, row, f"{first:>{margin - 1}}", "muted")
            glyph, style = state_look(self._states[first if per_cell == 1 else self._rank_in(cell, per_cell)])
            canvas.put(margin + column * pitch, row, glyph, f"{style} reverse" if cell == cursor else style)
        # The rarest states come first, because they need attention.
        marks = [state_mark(state, f"{count:,} {state}") for state, count in self._counts.most_common()[::-1]]
        legend = Text("  ").join([*marks, Text(f"{per_cell} ranks a cell", "muted")] if per_cell > 1 else marks)
        here = safe(f" rank {self.cursor} {self._states[self.cursor]} " if self.has_focus else "", "muted")
        return [*canvas.lines(), spread(Text.assemble(" ", legend), here, width)]
