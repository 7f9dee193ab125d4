"""A client's way to a run: its supervisor where one answers, and otherwise a stand-in in the client's own process."""

import asyncio
import contextlib
import gc
import math
import socket
import time
from typing import Self

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import Prompter
from rankwatch.errors import RankwatchError
from rankwatch.execution.connect import fleet_of
from rankwatch.execution.removing import remove_run
from rankwatch.job.plan import Process
from rankwatch.store.run import StoredRun, find_run
from rankwatch.store.status import RunStatus, final_status, last_known
from rankwatch.supervisor.channel import Channel, Declined, Progress, Unavailable
from rankwatch.supervisor.decide import Authority
from rankwatch.supervisor.loop import Supervisor
from rankwatch.supervisor.process import channel_over, connect, start_supervisor, start_unattended
from rankwatch.supervisor.requests import NextStatus, Refresh, Result, RunRequest
from rankwatch.waiting import within

_LOOK_S, _BRIEF_S = 12, 4
_START_AGAIN_S = 5  # A supervisor that keeps dying is not started in a tight loop.


class RunLink:
    """A `fleet` that is handed in stays open afterwards. A `connection` leads to a supervisor that was just started."""

    def __init__(
        self,
        run: StoredRun,
        prompter: Prompter | None = None,
        read_only: bool = False,
        fleet: Fleet | None = None,
        connection: socket.socket | None = None,
    ) -> None:
        self.run, self._prompter, self.read_only = run, prompter, read_only
        self.fleet, self._owns_fleet = fleet or fleet_of(run, prompter), fleet is None
        self.via: str | None = None  # the machine that keeps the run, if it is not this one
        self.wants_logs = False  # whether the logs are read, which matters only where they must be copied for that
        self._new_socket = connection
        self._channel: Channel | None = None
        self._stand_in: Supervisor | None = None
        self._stand_in_users = 0
        self._reaching = asyncio.Lock()
        self._make_way = run.lock("relief")
        self._started_at = -math.inf

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self, hands_over: bool = False) -> None:
        """It may be used again afterwards. With `hands_over`, the run is left with a supervisor if it needs one."""
        if connection := self._new_socket:
            self._new_socket = None
            connection.close()
        if self._channel:
            await self._channel.close()
        await self._dismiss_stand_in()
        self._make_way.release()
        if self._owns_fleet:
            await self.fleet.close()
        if hands_over and not self.read_only:
            ensure_supervisor(self.run, self.fleet)

    def last_known(self) -> RunStatus:
        return last_known(self.run)

    async def remove(self, force: bool, outputs: bool) -> list[str]:
        return await remove_run(self.run, self.fleet, await self.refresh(), force, outputs)

    async def ask(
        self, request: RunRequest[Result], progress: Progress = lambda _: None, starts: bool = False
    ) -> Result:
        """With `starts`, a supervisor is started if the run has none."""
        for _ in range(2):  # One that has just died may be followed by another.
            if not (channel := await self._reach(starts)):
                break
            try:
                return await channel.ask(request, progress)
            except Unavailable as error:
                if not (request.is_repeatable or isinstance(error, Declined)):
                    advice = f"`rankwatch status {self.run.id}` shows how far it got."
                    raise RankwatchError(f"The supervisor of run {self.run.id} has died. {advice}") from None
        authority = Authority.COPY if self.read_only else Authority.TIDY
        self._stand_in = self._stand_in or Supervisor(self.run, self.fleet, authority)
        self._stand_in_users += 1
        try:
            return await request.perform(self._stand_in, progress)
        finally:
            self._stand_in_users -= 1

    async def _reach(self, starts: bool) -> Channel | None:
        async with self._reaching:
            if connection := self._new_socket:
                self._new_socket, self._started_at = None, time.monotonic()
                self._channel = await channel_over(connection, self._prompter)
            if not (self._channel and self._channel.is_open):
                self._channel = await self._start() if starts else None
                self._channel = self._channel or await connect(self.run.lock("background"), self._prompter)
            if not self._channel or self._channel.is_silent:
                return None
            if self._stand_in and not self._stand_in_users:
                await self._dismiss_stand_in()
                gc.collect()  # Its series hang in cycles, and are too few objects to set off a collection.
            return self._channel

    async def _start(self) -> Channel | None:
        if self.read_only or self.run.has_nodes() or time.monotonic() - self._started_at < _START_AGAIN_S:
            return None
        with contextlib.suppress(OSError):
            if connection := start_supervisor(self.run.lock("background"), "run", self.run.id, bool(self._prompter)):
                self._started_at = time.monotonic()
                self._make_way.release()
                return await channel_over(connection, self._prompter)
        return None

    async def _dismiss_stand_in(self) -> None:
        stand_in, self._stand_in = self._stand_in, None
        if stand_in:
            await stand_in.close()

    async def next_status(self, after: float) -> RunStatus:
        """Whoever follows a run sees to it that the run has a supervisor which can reach its hosts."""
        status = await self.ask(NextStatus(after), starts=not self.run.is_closed())
        may_do_better = self._started_at == -math.inf and (self._prompter or not status.needed_a_person)
        if status.locked_out and may_do_better and not self.read_only and self._make_way.descriptor is None:
            with contextlib.suppress(OSError):
                self._make_way.take()  # The supervisor leaves when it sees this, and we start the next.
        return status

    async def refresh(
        self, patience_s: float = 30, logs_only: bool = False, exited: Process | None = None
    ) -> RunStatus:
        """The run as it is now. See `Refresh`."""
        if status := final_status(self.run) or await self.ask(Refresh(patience_s, logs_only, exited)):
            return status
        async with Supervisor(self.run, self.fleet, Authority.LOOK) as onlooker:
            with contextlib.suppress(TimeoutError):
                await within(onlooker.until(lambda status: status.caught_up), _LOOK_S)
            return onlooker.status


def ensure_supervisor(run: StoredRun, fleet: Fleet) -> None:
    """Leave a run to a supervisor, if it still needs one. None could repeat a login of `fleet` that needed a person."""
    if run.exists() and not (run.is_closed() or run.has_nodes() or fleet.needed_a_person):
        with contextlib.suppress(OSError):
            start_unattended(run.lock("background"), "run", run.id)


async def refresh(run: StoredRun, fleet: Fleet | None = None, patience_s: float = 30) -> RunStatus:
    async with RunLink(run, fleet=fleet) as link:
        return await link.refresh(patience_s)


async def refresh_unsupervised(statuses: list[RunStatus]) -> list[RunStatus]:
    """The same runs, with a brief look at those that nobody reports on."""

    async def look(status: RunStatus) -> RunStatus:
        with contextlib.suppress(RankwatchError):
            if not status.is_reported_on:
                return await refresh(find_run(status.id), patience_s=_BRIEF_S)
        return status

    return await asyncio.gather(*map(look, statuses))
