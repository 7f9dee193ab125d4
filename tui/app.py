"""The app: which screen opens first, and leaving so that nobody is unsure what goes on."""

import asyncio
import contextlib
import signal

from textual.screen import Screen

from rankwatch.api.results import RunStatus, holding_the_terminal
from rankwatch.api.run import SLEEP_NOTE, AsyncRun
from rankwatch.errors import RankwatchError
from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.dialogs.confirm import Choice
from rankwatch.tui.dialogs.working import Working
from rankwatch.tui.driver import Driver, silence_closed_terminal
from rankwatch.tui.screens.run import actions
from rankwatch.tui.screens.run.screen import RunScreen

_LAST_LOOK_S = 10


class RankwatchApp(BaseApp[object]):
    def __init__(
        self, run: AsyncRun | None = None, read_only: bool = False, screen: Screen[None] | None = None
    ) -> None:
        super().__init__(read_only)
        self.driver_class = Driver
        self._first_run, self._first_screen = run, screen
        self._leave_question: Choice | None = None

    def on_mount(self) -> None:
        if self._first_screen:
            self.push_screen(self._first_screen)
        elif self._first_run:
            self.open_run(self._first_run)
        else:
            from rankwatch.tui.screens.runs.screen import RunsScreen

            self.push_screen(RunsScreen())

    def open_run(self, run: AsyncRun) -> None:
        self.last_opened, self.touched[run.id] = run.id, run
        self.push_screen(RunScreen(run))

    async def action_quit(self) -> None:
        """On a live run, ask what becomes of it. Asked twice, leave it running."""
        shown = next(
            (screen.following for screen in reversed(self.screen_stack) if isinstance(screen, RunScreen)), None
        )
        is_asked = self.screen is self._leave_question or self.is_leaving
        if shown and not (shown.status.finished or self.read_only or is_asked):
            self._ask_what_becomes_of(shown.run, shown.status)
        else:
            self.leave()

    def _ask_what_becomes_of(self, run: AsyncRun, status: RunStatus) -> None:
        def answered(key: str | None) -> None:
            if key == "k":
                actions.start_kill(self, status)
            if key:
                self.leave()

        lines = [f"{run.name} is {status.state}. Left running, it goes on without this window."]
        if run.pauses_in_sleep:
            lines.append(SLEEP_NOTE)
        answers = [("l", "leave it running"), ("k", "kill it")]
        self._leave_question = Choice("Leave rankwatch?", "\n\n".join(lines), answers, cancel="stay")
        self.push_screen(self._leave_question, answered)

    def leave(self) -> None:
        async def finish() -> None:
            if self.errands:
                working = Working("Finishing before leaving")
                for what in self.errands.values():
                    working.tell(what)
                await self.push_screen(working)
            while self.errands:
                await asyncio.wait(self.errands)
            self.exit()

        if not self.is_leaving:
            self.is_leaving = True
            self.run_worker(finish())

    def hang_up(self) -> None:
        """The terminal has gone, or we are told to end."""
        self.is_leaving = True
        silence_closed_terminal()
        self.exit()

    async def wind_up(self) -> list[str]:
        """After the screen has closed. Returns what the user should know."""
        self.is_leaving = True
        await asyncio.gather(*self.errands, return_exceptions=True)
        lines = self._unseen
        for run in self.touched.values():
            if run.was_killed() and not run.is_over():  # It must not be reported as going on.
                with contextlib.suppress(RankwatchError):
                    await run.wait(_LAST_LOOK_S)
            await run.close()
            is_handed_in = self._first_run and run.id == self._first_run.id  # Its command reports on it.
            if not (is_handed_in or run.is_over()):
                lines += run.parting_notes()
        return list(dict.fromkeys(filter(None, lines)))


async def open_app(
    run: AsyncRun | None = None, read_only: bool = False, screen: Screen[None] | None = None
) -> list[str]:
    """Open the app on that run, on `screen`, or on the list of runs. Returns lines to print after it has closed."""
    app, loop = RankwatchApp(run, read_only, screen), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, app.hang_up)
    try:
        with holding_the_terminal(app.prompter):
            await app.run_async()
    finally:
        farewells = await app.wind_up()
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.remove_signal_handler(number)
    if app.return_code:
        raise RankwatchError("\n".join(["The app met the bug above. No job was ended by it.", *farewells]))
    return farewells
