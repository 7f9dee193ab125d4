"""Text that is read, not edited: a scrolling pane, and the message of an empty screen."""

from typing import ClassVar, Unpack

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size

from rankwatch.tui.safe_text import Words, centred, spread, wrap
from rankwatch.tui.widgets.drawn import Drawn, Options, scroll_mark

FAR = 1 << 40
"""More lines than anything has."""


class Scrolling(Drawn, can_focus=True):
    """The keys and the wheel that move up and down. Implement `move`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "move(-1)", "up", show=False),
        Binding("down", "move(1)", "down", show=False),
        Binding("pageup", "page(-1)", "page up", show=False),
        Binding("pagedown", "page(1)", "page down", show=False),
        Binding("home", f"move({-FAR})", "to the start", show=False),
        Binding("end", f"move({FAR})", "to the end", show=False),
    ]

    def move(self, lines: int) -> None:
        raise NotImplementedError

    def action_move(self, lines: int) -> None:
        self.move(lines)

    def action_page(self, pages: int) -> None:
        self.move(pages * max(1, self.size.height - 1))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.move(-3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.move(3)


class TextPane(Scrolling):
    """Plain or Rich text, wrapped and scrollable. `show` replaces it and keeps the place. `height: auto` works."""

    DEFAULT_CSS = "TextPane { height: 1fr; padding-left: 1; }"

    def __init__(self, text: Words = "", **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self._text = text
        self._top = 0
        self._wrapped: tuple[int, list[Text]] | None = None

    def show(self, text: Words) -> None:
        if text != self._text:
            self._text, self._wrapped = text, None
            self.redraw(layout=self.styles.is_auto_height)

    def _lines(self, width: int) -> list[Text]:
        if self._wrapped is None or self._wrapped[0] != width:
            self._wrapped = (width, wrap(self._text, width - 1))
        return self._wrapped[1]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def move(self, lines: int) -> None:
        self._top = max(0, min(self._top + lines, len(self._lines(self.size.width)) - self.size.height))
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        lines = self._lines(width)
        top = self._top = max(0, min(self._top, len(lines) - height))
        return [
            spread(line, scroll_mark(row, height, top, len(lines)), width)
            for row, line in enumerate(lines[top : top + height])
        ]


class EmptyState(Drawn):
    """What is missing and what to do next, in the middle of the space: `EmptyState("No runs yet", "Press n ...")`."""

    DEFAULT_CSS = "EmptyState { height: 1fr; }"

    def __init__(self, headline: str, advice: str = "", **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.show(headline, advice)

    def show(self, headline: str, advice: str = "") -> None:
        self._message = Text.assemble((headline, "bold text"), f"\n\n{advice}" if advice else "")
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        return centred(self._message, width, height)
