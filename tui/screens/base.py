"""The frame of every full screen."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.widgets.bars import KeyFooter, TabBar, TitleBar
from rankwatch.waiting import within

Result = TypeVar("Result")
_REST_FOR_WORK, _LONGEST_REST_S = 20, 5


class BaseScreen(Screen[Result]):
    """A title bar, what `compose_body` yields, and a key footer.

    Set the title with `self.title_bar.show(...)`. A binding's description goes in the footer, and its tooltip, if any,
    in the help and the palette. Make bindings that change things with `keys.action`. `HELP` opens the help screen.
    q and escape call `action_back`. On the first screen q says "quit", and escape does nothing.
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
        self._wakers: list[asyncio.Event] = []

    def compose(self) -> ComposeResult:
        self.name_back_key("quit" if self.is_first else "back")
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

    def keep_up(self, look: Callable[[], Awaitable[None]], every_s: float = 1) -> None:
        """Await `look` now and then while the screen is seen, on coming back, and after an errand. A slow one rests."""

        async def repeat() -> None:
            while True:
                resumed.clear()
                began = time.monotonic()
                if self.is_current:
                    await look()
                rest = min(_LONGEST_REST_S, _REST_FOR_WORK * (time.monotonic() - began))
                with contextlib.suppress(TimeoutError):
                    await within(resumed.wait(), max(every_s, rest))

        self._wakers.append(resumed := asyncio.Event())
        self.base_app.errand_ended.subscribe(self, lambda _: resumed.set())
        self.run_worker(repeat())

    def ask(self, asking: Awaitable[None]) -> None:
        """Put a question to the user, in place of any earlier one."""

        async def ask() -> None:
            with self.base_app.failure_noticed():
                await asking

        self.run_worker(ask(), group="questions", exclusive=True)

    async def _message_loop_exit(self) -> None:
        """Textual ends a node's workers only after it has taken the node's children apart, which they may still use."""
        for node in self.walk_children(with_self=True):
            self.workers.cancel_node(node)
        await super()._message_loop_exit()

    def on_screen_resume(self) -> None:
        self.look_now()

    def look_now(self) -> None:
        """Cut short the rests of `keep_up`."""
        for waker in self._wakers:
            waker.set()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "tab":
            return any(parameters[0] in range(len(tabs.names)) for tabs in self.query(TabBar))
        # One escape too many, after a dialog, must not leave the app.
        return action != "escape" or not self.is_first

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
        await self.action_back()

    async def action_back(self) -> None:
        """Close this screen; from the first one, leave the app."""
        if self.is_first:
            await self.app.action_quit()
        else:
            self.dismiss()
