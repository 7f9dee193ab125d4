"""Asking a login's questions in dialogs."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TypeVar

from textual.app import App

from rankwatch.tui.dialogs.base import Dialog
from rankwatch.tui.dialogs.confirm import Confirm
from rankwatch.tui.dialogs.prompt import Prompt

Answer = TypeVar("Answer")
Result = TypeVar("Result")


class AppPrompter:
    """The transports' Prompter for a running app. Any task may ask, on the app's event loop or on another thread's.

    One question shows at a time. A login that is given up takes its question with it, and a closed app answers no.
    """

    def __init__(self, app: App[Result]) -> None:
        self._app = app
        self._turn = asyncio.Lock()

    async def secret(self, prompt: str, echo: bool) -> str | None:
        return await self._ask(lambda: Prompt("Log in", prompt.strip(), secret=not echo))

    async def confirm(self, question: str) -> bool:
        return bool(await self._ask(lambda: Confirm("Unknown host key", question, yes="trust it")))

    async def _ask(self, make: Callable[[], Dialog[Answer]]) -> Answer | None:
        answer: Future[Answer | None] = Future()
        if not (self._app.is_running and self._app.call_later(self._begin, make, answer)):
            return None
        return await asyncio.wrap_future(answer)

    def _begin(self, make: Callable[[], Dialog[Answer]], answer: Future[Answer | None]) -> None:
        worker = self._app.run_worker(self._show(make, answer), group="logins")
        loop = asyncio.get_running_loop()
        answer.add_done_callback(lambda _: answer.cancelled() and loop.call_soon_threadsafe(worker.cancel))

    async def _show(self, make: Callable[[], Dialog[Answer]], answer: Future[Answer | None]) -> None:
        given, dialog = None, make()
        try:
            async with self._turn:
                given = await self._app.push_screen_wait(dialog)
        except asyncio.CancelledError:
            if self._app.is_running and dialog in self._app.screen_stack:
                dialog.finish(None)
            raise
        finally:
            with suppress(InvalidStateError):
                answer.set_result(given)
