"""The app: which screen opens first, and leaving so that nobody is unsure what goes on."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

from textual.screen import Screen

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import holding_the_terminal
from rankwatch.errors import RankwatchError
from rankwatch.runs.background import goes_on
from rankwatch.runs.store import Run
from rankwatch.tui.attachments import Attachments
from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.prompter import AppPrompter


class RankwatchApp(BaseApp[None]):
    def __init__(
        self,
        run: Run | None = None,
        fleet: Fleet | None = None,
        read_only: bool = False,
        screen: Screen[Any] | None = None,
    ) -> None:
        super().__init__(read_only)
        self.prompter = AppPrompter(self)
        self.attachments = Attachments(self.prompter, read_only)
        self._first_run, self._first_screen = run, screen
        self._errands: dict[asyncio.Task[None], str] = {}
        self._unseen: list[str] = []
        if run and fleet:
            self.attachments.fleets[run.id] = fleet

    def on_mount(self) -> None:
        if self._first_screen:
            self.push_screen(self._first_screen)
        elif self._first_run:
            self.open_run(self._first_run)
        else:
            from rankwatch.tui.screens.runs import RunsScreen

            self.push_screen(RunsScreen())

    def open_run(self, run: Run) -> None:
        from rankwatch.tui.screens.run.screen import RunScreen

        try:
            handle = self.attachments.take(run)
        except RankwatchError as error:
            self.notice(str(error), "bad")
            return
        self.push_screen(RunScreen(handle, on_close=lambda: self.attachments.release(run)))

    def carry_out(self, what: str, errand: Coroutine[Any, Any, str]) -> asyncio.Task[None]:
        """Do something that must not be cut short, such as a kill, and show the sentence that it returns.

        It outlasts its screen, and the app: the sentence is then printed.
        """

        async def work() -> None:
            try:
                words, failed = await errand, False
            except (RankwatchError, OSError) as error:
                words, failed = str(error), True
            if not self.is_running or self._exit:
                self._unseen.append(words)
            elif words:
                self.report(words, failed)

        task = asyncio.create_task(work())
        self._errands[task] = what
        task.add_done_callback(self._errands.pop)
        return task

    def report(self, words: str, failed: bool) -> None:
        self.notice(words, "bad" if failed else "good")

    async def wind_up(self) -> list[str]:
        """After the screen has closed. Returns what the user should know."""
        await asyncio.gather(*self._errands, return_exceptions=True)
        await self.attachments.close()
        lines = self._unseen
        for run, notes in self.attachments.left.values():
            # The command that handed a run in reports on it.
            if run is not self._first_run and run.exists() and not run.is_closed():
                lines += [goes_on(run.id), *notes]
        return list(dict.fromkeys(filter(None, lines)))


async def open_app(
    run: Run | None = None, fleet: Fleet | None = None, read_only: bool = False, screen: Screen[Any] | None = None
) -> list[str]:
    """Open the app on that run, on `screen`, or on the list of runs. Returns lines to print after it has closed."""
    app, loop = RankwatchApp(run, fleet, read_only, screen), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, app.exit)
    try:
        with holding_the_terminal(app.prompter):
            await app.run_async()
    finally:
        farewells = await app.wind_up()
    return farewells
