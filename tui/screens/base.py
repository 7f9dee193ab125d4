"""The frame of every full screen."""

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.widgets.bars import KeyFooter, TabBar, TitleBar

Result = TypeVar("Result")


class BaseScreen(Screen[Result]):
    """A title bar, what `compose_body` yields, and a key footer.

    Set the title with `self.title_bar.show(...)`. A binding's description goes in the footer, and its tooltip, if any,
    in the help and the palette. Make bindings that change things with `keys.action`. `HELP` opens the help screen.
    q and escape call `action_back`; bind q again to give it other words.
    """

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "back", "back"),
        Binding("escape", "escape", "back", show=False),
        Binding("tab", "app.focus_next", "next panel", show=False),
        *(Binding(str(digit), f"tab({digit - 1})", f"tab {digit}", show=False) for digit in range(1, 10)),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.title_bar = TitleBar()

    def compose(self) -> ComposeResult:
        yield self.title_bar
        yield from self.compose_body()
        yield KeyFooter()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    @property
    def base_app(self) -> BaseApp[object]:
        """The app, typed: for `notice` and `read_only`."""
        assert isinstance(self.app, BaseApp)
        return self.app

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "tab":
            return any(parameters[0] in range(len(tabs.names)) for tabs in self.query(TabBar))
        return True

    def action_tab(self, index: int) -> None:
        self.query(TabBar).first().select(index)

    @property
    def is_first(self) -> bool:
        """Whether closing this screen leaves the app."""
        return next((screen for screen in self.app.screen_stack if isinstance(screen, BaseScreen)), self) is self

    def name_back_key(self, words: str) -> None:
        """Change what the footer says of q."""
        self._bindings.key_to_bindings["q"] = [Binding("q", "back", words)]
        self.refresh_bindings()

    async def action_escape(self) -> None:
        """One escape too many, after a dialog, must not leave the app."""
        if not self.is_first:
            await self.action_back()

    async def action_back(self) -> None:
        """Close this screen; from the first one, leave the app."""
        if self.is_first:
            await self.app.action_quit()
        else:
            self.dismiss()
