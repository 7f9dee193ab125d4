"""Typing a search into the last line of a widget, as in `less`."""

from typing import ClassVar, Unpack

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType

from rankwatch.text import printable
from rankwatch.tui.widgets.drawn import Options
from rankwatch.tui.widgets.text_pane import Scrolling

_LONGEST = 200


class Searching(Scrolling):
    """`/` starts typing `needle`, enter ends it, and escape clears it. Implement `needle_changed`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "search"),
        Binding("escape", "clear_search", "clear the search", show=False),
    ]
    searchable = True

    def __init__(self, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.needle = ""
        self.typing = False

    def needle_changed(self) -> None:
        """Called after each key, and once more with `typing` off."""
        raise NotImplementedError

    def search_prompt(self) -> Text:
        return Text.assemble((" /", "bold accent"), self.needle, (" " if self.typing else "", "reverse"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return {"search": self.searchable, "clear_search": bool(self.needle)}.get(action, True)

    def action_search(self) -> None:
        self.focus()
        self._set_needle("", typing=True)

    def action_clear_search(self) -> None:
        self._set_needle("", typing=False)

    def _set_needle(self, needle: str, typing: bool) -> None:
        self.needle, self.typing = printable(needle[:_LONGEST]), typing
        self.needle_changed()
        self.redraw()
        if not typing:
            self.refresh_bindings()

    def on_key(self, event: events.Key) -> None:
        if not self.typing:
            # The binding alone would be too late: the letters typed right after it would reach the screen's keys.
            if event.key != "slash" or not self.check_action("search", ()):
                return
            self.action_search()
        elif event.key in ("enter", "escape"):
            self._set_needle(self.needle if event.key == "enter" else "", typing=False)
        elif event.key == "backspace":
            self._set_needle(self.needle[:-1], typing=bool(self.needle))
        elif event.is_printable and event.character:
            self._set_needle(self.needle + event.character, typing=True)
        else:
            return
        event.stop()
        event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        if self.typing:
            self._set_needle(self.needle + event.text, typing=True)

    def on_blur(self) -> None:
        if self.typing:
            self._set_needle(self.needle, typing=False)
