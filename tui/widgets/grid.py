"""Every rank's state at a glance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from rankwatch.tui.charts.canvas import Canvas
from rankwatch.tui.theme import state_look, state_mark
from rankwatch.tui.widgets.drawn import centred, safe, spread
from rankwatch.tui.widgets.text_pane import FAR, Scrolling


class Grid(Scrolling):
    """One cell for each rank, over a count of each state. `show(states)` takes the state of rank 0, 1, 2..."""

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

    def __init__(self, empty: str = "No ranks yet.", **options: Any) -> None:
        super().__init__(**options)
        self.empty = empty
        self.cursor = self._top = 0
        self._states: tuple[str, ...] = ()

    def show(self, states: Sequence[str]) -> None:
        if tuple(states) != self._states:
            self._states = tuple(states)
            self.move_to(self.cursor)
            self.redraw()

    def move_to(self, rank: int) -> None:
        if (rank := max(0, min(rank, len(self._states) - 1))) != self.cursor:
            self.cursor = rank
            self.post_message(self.Highlighted(rank))
            self.redraw()

    def _shape(self) -> tuple[int, int, int]:
        """The margin, the width of a cell and the ranks in a row: spaced out while all fit, and in eights."""
        margin = len(str(len(self._states))) + 2
        for pitch in (2, 1):
            across = max(1, (self.size.width - margin) // pitch)
            across -= across % 8 if across > 8 else 0
            if across * (self.size.height - 1) >= len(self._states):
                break
        return margin, pitch, across

    def move(self, lines: int) -> None:
        self.move_to(self.cursor + lines * (1 if abs(lines) == FAR else self._shape()[2]))

    def action_step(self, ranks: int) -> None:
        self.move_to(self.cursor + ranks)

    def action_open(self) -> None:
        if self._states:
            self.post_message(self.Selected(self.cursor))

    def on_click(self, event: events.Click) -> None:
        margin, pitch, across = self._shape()
        at = event.get_content_offset(self)
        if at is None or at.y >= self.size.height - 1 or not 0 <= (column := (at.x - margin) // pitch) < across:
            return
        if (rank := (self._top + at.y) * across + column) == self.cursor:
            self.action_open()
        elif rank < len(self._states):
            self.move_to(rank)

    def draw(self, width: int, height: int) -> list[Text]:
        if not self._states:
            return centred(self.empty, width, height)
        margin, pitch, across = self._shape()
        room, cursor_row, last_row = max(1, height - 1), self.cursor // across, (len(self._states) - 1) // across
        self._top = max(0, min(self._top, cursor_row, last_row - room + 1), cursor_row - room + 1)
        canvas, cursor = Canvas(width, room), self.cursor if self.has_focus else None
        for row in range(min(room, last_row + 1)):
            first = (self._top + row) * across
            canvas.write(0, row, f"{first:>{margin - 1}}", "muted")
            for column, state in enumerate(self._states[first : first + across]):
                glyph, style = state_look(state)
                canvas.put(margin + column * pitch, row, glyph, style + " reverse" * (first + column == cursor))
        # The rarest states come first, because they are the news.
        counts = Counter(self._states).most_common()[::-1]
        legend = Text("  ").join(state_mark(state, f"{count:,} {state}") for state, count in counts)
        here = safe(f" rank {self.cursor} {self._states[self.cursor]} " * self.has_focus, "muted")
        return [*canvas.lines(), spread(Text.assemble(" ", legend), here, width)]
