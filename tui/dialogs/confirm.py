"""Questions with a few answers. Push one with a callback, or await `app.push_screen_wait` in a worker."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from rankwatch.tui.dialogs.base import Dialog
from rankwatch.tui.safe_text import Words
from rankwatch.tui.widgets.text_pane import TextPane

Result = TypeVar("Result")


class _Question(Dialog[Result]):
    # The focus starts on the last button, which cancels, so that a stray enter does no harm.
    AUTO_FOCUS = "Button:last-of-type"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "cancel"),
        Binding("left", "app.focus_previous"),
        Binding("right", "app.focus_next"),
        *(Binding(key, f"scroll_text({key!r})") for key in ("up", "down", "pageup", "pagedown", "home", "end")),
    ]

    def __init__(self, title: str, body: Words, buttons: Sequence[tuple[str, str]]) -> None:
        super().__init__(title, buttons)
        self._pane = TextPane(body)
        self._pane.can_focus = False

    def compose_body(self) -> ComposeResult:
        yield self._pane

    async def action_scroll_text(self, key: str) -> None:
        await self._pane.run_action(
            next(b.action for b in TextPane.BINDINGS if isinstance(b, Binding) and b.key == key)
        )


class Confirm(_Question[bool]):
    """`Confirm("Kill resnet-50?", "8 processes will end: ...", yes="kill")` gives True only for y or its button."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y,Y", "yes", "yes"), Binding("n,N", "cancel", "no")]

    def __init__(self, title: str, body: Words, yes: str = "yes", danger: bool = True) -> None:
        super().__init__(title, body, [(f"y {yes}", "yes"), ("n cancel", "cancel")])
        self.set_class(danger, "-danger")

    def action_yes(self) -> None:
        self.finish(True)

    def action_cancel(self) -> None:
        self.finish(False)


class Choice(_Question[str | None]):
    """`Choice("Leave?", "...", [("l", "leave it running"), ("k", "kill it")])` gives the key chosen, or None."""

    def __init__(self, title: str, body: Words, answers: Sequence[tuple[str, str]], cancel: str = "cancel") -> None:
        buttons = [(f"{key} {words}", f"answer({key!r})") for key, words in answers]
        super().__init__(title, body, [*buttons, (f"esc {cancel}", "cancel")])
        self._keys = [key for key, _ in answers]
        self.set_class(sum(len(label) + 4 for label, _ in buttons) > 56, "-stacked")

    DEFAULT_CSS = """
    Choice.-stacked #buttons { layout: vertical; height: auto; align-horizontal: left; }
    Choice.-stacked #buttons Button { width: 100%; text-align: left; content-align: left middle; }
    """

    def on_key(self, event: events.Key) -> None:
        if event.character is not None and event.character in self._keys:
            event.stop()
            self.finish(event.character)

    def action_answer(self, key: str) -> None:
        self.finish(key)
