"""The app: which screen opens first, and leaving so that nobody is unsure what goes on."""

import asyncio
import os
import signal
from typing import Any

from textual.screen import Screen

from rankwatch.errors import RankwatchError
from rankwatch.execution.connect import Fleet, holding_the_terminal
from rankwatch.store.run import StoredRun
from rankwatch.store.status import RunStatus
from rankwatch.supervisor.background import LOGIN_NOTE, SLEEP_NOTE, goes_on
from rankwatch.supervisor.handle import RunHandle
from rankwatch.tui.alerts import Alerts, desktop_notice
from rankwatch.tui.attachments import Attachments
from rankwatch.tui.base_app import BaseApp
from rankwatch.tui.driver import Driver, silence_closed_terminal
from rankwatch.tui.screens.dialogs.confirm import Choice, Confirm
from rankwatch.tui.screens.dialogs.working import Working
from rankwatch.tui.screens.run import actions
from rankwatch.tui.screens.run.screen import RunScreen


class RankwatchApp(BaseApp[None]):
    def __init__(
        self,
        run: StoredRun | None = None,
        fleet: Fleet | None = None,
        read_only: bool = False,
        screen: Screen[Any] | None = None,
    ) -> None:
        super().__init__(read_only)
        self.driver_class = Driver
        self.attachments = Attachments(self.prompter, read_only)
        self.doing: dict[str, str] = {}  # by run: what is being done to it on the user's word
        self.last_opened: str | None = None
        self._first_run, self._first_screen = run, screen
        self._alerts = Alerts()
        self._leave_question: Choice | None = None
        if run and fleet:
            self.attachments.fleets[run.id] = fleet

    def on_mount(self) -> None:
        if self._first_screen:
            self.push_screen(self._first_screen)
        elif self._first_run:
            self.open_run(self._first_run)
        else:
            from rankwatch.tui.screens.runs.screen import RunsScreen

            self.push_screen(RunsScreen())

    def open_run(self, run: StoredRun) -> None:
        self.last_opened = run.id
        with self.failure_noticed():
            self.push_screen(RunScreen(self.attachments.take(run)))

    def alert(self, view: RunStatus) -> None:
        """Show it each view of a run: it rings when the run has stalled, failed or finished."""
        if news := self._alerts.news_in(view):
            self.bell()
            if self._driver and not self.is_headless:
                self._driver.write(desktop_notice(news, os.environ))

    async def action_quit(self) -> None:
        """On a live run, ask what becomes of it. Asked twice, leave it running."""
        handle = next((each.handle for each in reversed(self.screen_stack) if isinstance(each, RunScreen)), None)
        if self.screen is self._leave_question or self.is_leaving:
            self._go()
        elif handle and not handle.view.finished and not self.read_only:
            self._ask_what_becomes_of(handle)
        else:
            self.leave()

    def _ask_what_becomes_of(self, handle: RunHandle) -> None:
        def answered(key: str | None) -> None:
            if key == "k":
                actions.start_kill(self, handle.run)
            if key:
                self._go()

        lines = [f"{handle.view.name} is {handle.view.state}. Left running, it goes on without this window."]
        lines += [LOGIN_NOTE] if self.attachments.needing_a_person() else [SLEEP_NOTE] * handle.run.job.has_policy
        answers = [("l", "leave it running"), ("k", "kill it")]
        self._leave_question = Choice("Leave rankwatch?", "\n\n".join(lines), answers, cancel="stay")
        self.push_screen(self._leave_question, answered)

    def leave(self) -> None:
        """Close the app, and leave every run as it is."""
        if handles := self.attachments.needing_a_person():
            body = f"{', '.join(each.view.name for each in handles)}: {LOGIN_NOTE}"
            self.push_screen(
                Confirm("Leave it unsupervised?", body, yes="leave"), lambda yes: self._go() if yes else None
            )
        else:
            self._go()

    def _go(self) -> None:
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
        await self.attachments.close()
        lines = self._unseen
        for run, notes in self.attachments.left.values():
            is_handed_in = self._first_run and run.id == self._first_run.id  # Its command reports on it.
            if not is_handed_in and run.exists() and not run.is_closed():
                lines += [goes_on(run.id), *notes]
        return list(dict.fromkeys(filter(None, lines)))


async def open_app(
    run: StoredRun | None = None, fleet: Fleet | None = None, read_only: bool = False, screen: Screen[Any] | None = None
) -> list[str]:
    """Open the app on that run, on `screen`, or on the list of runs. Returns lines to print after it has closed."""
    app, loop = RankwatchApp(run, fleet, read_only, screen), asyncio.get_running_loop()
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
