"""The frame of every dialog."""

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Button

from rankwatch.tui.safe_text import safe

Result = TypeVar("Result")


class _Box(Vertical):
    def on_resize(self) -> None:
        """Beside a box as tall as the screen, the ends of the title and the footer would show as stray letters."""
        self.screen.set_class(self.outer_size.height >= self.screen.size.height - 1, "-tall")


class Dialog(ModalScreen[Result]):
    """A titled box around `compose_body`, over a row of buttons given as (label, action). Escape cancels."""

    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 65%; }
    Dialog > Vertical {
        width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 1 1 0 1;
        background: $background; border: round $primary; border-title-style: bold;
    }
    Dialog.-tall { background: $background; }
    Dialog.-danger > Vertical { border: round $error; }
    Dialog TextPane { height: auto; max-height: 78vh; }
    Dialog #buttons { height: 2; padding: 1 1 0 0; align-horizontal: right; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel", "cancel")]

    def __init__(self, title: str, buttons: Sequence[tuple[str, str]]) -> None:
        super().__init__()
        self._heading, self._buttons = title, buttons

    def compose(self) -> ComposeResult:
        with _Box() as box:
            box.border_title = Content(safe(self._heading).plain)
            yield from self.compose_body()
            with Horizontal(id="buttons"):
                for label, action in self._buttons:
                    yield Button(Content(safe(label).plain), name=action, compact=True)

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def on_mount(self) -> None:
        """Clear the notices, which would cover the question. Warnings and failures stay."""
        for notice in [shown for shown in self.app._notifications if shown.severity == "information"]:
            self.app._unnotify(notice)

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        await self.run_action(event.button.name or "cancel")

    def finish(self, result: Result | None) -> None:
        # A second key may be on its way, and must not close the screen below.
        if self.is_active:
            self.dismiss(result)

    def action_cancel(self) -> None:
        self.finish(None)
