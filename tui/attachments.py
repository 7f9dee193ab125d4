"""The runs that the app is attached to. Whoever lets go of one last leaves it to a controller in the background."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from rankwatch.errors import RankwatchError
from rankwatch.execution.connect import Fleet, Prompter
from rankwatch.store.run import StoredRun
from rankwatch.supervisor.background import hand_over
from rankwatch.supervisor.handle import Power, RunHandle
from rankwatch.waiting import within

_LAST_LOOK_S = 10


@dataclass
class _Attachment:
    handle: RunHandle
    users: int = 0
    released: asyncio.Event = field(default_factory=asyncio.Event)


class Attachments:
    def __init__(self, prompter: Prompter, read_only: bool) -> None:
        self.prompter = prompter
        self.fleets: dict[str, Fleet] = {}  # by run: those that were handed in, which stay open
        self.left: dict[
            str, tuple[StoredRun, list[str]]
        ] = {}  # what was handed over, and what the user should know of it
        self._power = Power.COPY if read_only else Power.ENFORCE
        self._open: dict[str, _Attachment] = {}
        self._keepers: set[asyncio.Task[None]] = set()

    def take(self, run: StoredRun) -> RunHandle:
        """The run's one handle, which keeps up with it until `release`."""
        if run.id not in self._open:
            attachment = _Attachment(RunHandle(run, self._power, self.fleets.get(run.id), self.prompter))
            self._open[run.id] = attachment
            keeper = asyncio.create_task(self._keep(attachment))
            self._keepers.add(keeper)
            keeper.add_done_callback(self._keepers.discard)
        self._open[run.id].users += 1
        return self._open[run.id].handle

    def release(self, run: StoredRun) -> None:
        if attachment := self._open.get(run.id):
            attachment.users -= 1
            # Nobody in the background could log in again, so such a run stays ours while the app is open.
            if not attachment.users and attachment.handle not in self.needing_a_person():
                self._open.pop(run.id).released.set()

    @contextlib.asynccontextmanager
    async def using(self, run: StoredRun) -> AsyncIterator[RunHandle]:
        handle = self.take(run)
        try:
            await asyncio.sleep(0)  # The keeper enters the handle.
            yield handle
        finally:
            self.release(run)

    def needing_a_person(self) -> list[RunHandle]:
        """The live runs that nothing can supervise once the app is closed."""
        handles = [each.handle for each in self._open.values()] if self._power == Power.ENFORCE else []
        return [each for each in handles if each.fleet.transport.needed_a_person and not each.view.finished]

    async def _keep(self, attachment: _Attachment) -> None:
        handle = attachment.handle
        try:
            async with handle:
                await attachment.released.wait()
                # A run that has just been killed must not be reported as going on.
                if handle.run.was_killed and not handle.view.finished:
                    with contextlib.suppress(TimeoutError, RankwatchError):
                        await within(handle.until(lambda view: view.finished), _LAST_LOOK_S)
        finally:
            supervised = self._power == Power.ENFORCE
            notes = hand_over(handle.run, handle.fleet.transport.needed_a_person) if supervised else []
            self.left[handle.run.id] = (handle.run, notes)

    async def close(self) -> None:
        for attachment in self._open.values():
            attachment.released.set()
        self._open.clear()
        await asyncio.gather(*self._keepers, return_exceptions=True)
