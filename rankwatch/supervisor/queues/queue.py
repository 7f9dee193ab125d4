"""How a run gets its machines. This plain one takes them at once; its subclasses wait for them."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import RankwatchError
from rankwatch.execution import killing
from rankwatch.execution.launch import claims
from rankwatch.execution.launch.launcher import LaunchError, Progress, launch, launching
from rankwatch.execution.resuming import find_resumption, launch_from
from rankwatch.hosts.host import Host
from rankwatch.store.attempt import Attempt, End
from rankwatch.store.queue import Ticket
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus, blank_status, publish, started_status, unsupervised
from rankwatch.structs import replace
from rankwatch.supervisor.decide import Authority

KILLED_IN_QUEUE = "It was killed on request, while it was queued."
_TICK_S = 0.2


class Queue:
    """`changed` is called when there is news for the run's status."""

    def __init__(self, run: StoredRun, fleet: Fleet, authority: Authority, changed: Callable[[], None]) -> None:
        self.run, self.fleet, self.authority, self._changed = run, fleet, authority, changed
        self._reason = ""  # why it waits; empty until somebody has looked
        self._began = time.monotonic()

    async def launch(self, progress: Progress) -> RunStatus:
        """Start a new run, or queue it."""
        async with launching(self.run):
            if not self.run.job.uses_queue:
                await launch(self.run, self.fleet, 1, self.run.job.hosts, progress=progress)
                return started_status(self.run)
            return await self.join(progress)

    async def join(self, progress: Progress) -> RunStatus:
        """Queue the next attempt, inside `launching`."""
        run, ticket = self.run, Ticket(len(self.run.attempts()) + 1)
        run.write("ticket", ticket)
        try:
            if run.job.sync:  # The run gets the files as they are now, and not as they are when its turn comes.
                from rankwatch.execution.launch.sync_pack import pack_of

                progress(f"reading {run.job.sync}")
                await asyncio.to_thread(pack_of, run, run.job.sync)
            await self._enter(ticket, progress)
        except BaseException as error:
            is_refused = isinstance(error, Exception)
            interrupted = End(RunState.KILLED, "The launch was interrupted.")
            await self._leave(End(RunState.FAILED, f"It was not queued: {error}") if is_refused else interrupted)
            if not run.ticket():
                raise
            publish(run, self.shown(blank_status(run)))
            if isinstance(error, RankwatchError):
                raise LaunchError(f"Run {run.id} was not queued: {error}") from None
            raise
        status = self.shown(blank_status(run)) if run.ticket() else started_status(run)
        publish(run, status)
        return status

    async def kill(self, grace: float | None) -> list[str]:
        """End the run for good. Returns the problems, as `kill_run` does."""
        problems = await killing.kill_run(self.run, self.fleet, grace)
        # A claim ends with its keeper, unless it is kept for a restart.
        if self.run.job.restarts_allowed and (latest := self.run.latest()) and not problems:
            await claims.release(self.fleet, self.run.id, latest.number, latest.plan.hosts)
        await self._leave(End(RunState.KILLED, KILLED_IN_QUEUE))
        return problems

    async def tend(self) -> None:
        """Keep the run's place, and start its attempt when its turn comes. Only the run's controller calls this."""
        while self.run.job.uses_queue:
            if not self.run.lock("launch").is_held():
                try:
                    await self._look()
                except (RankwatchError, OSError) as error:
                    self._wait_because(str(error))
            await asyncio.sleep(_TICK_S)

    def shown(self, status: RunStatus) -> RunStatus:
        """The status of the latest attempt, as the run's."""
        if not (ticket := self.run.ticket()):
            return status
        status = replace(status, speed=None, eta_s=None, diagnosis=None, retry_due=False, caught_up=True)
        if end := ticket.end:
            return replace(unsupervised(status), state=end.state, reason=end.reason, ended=end.at, finished=True)
        status = replace(status, supervised=self.run.is_supervised(), supervisor=self.run.supervisor(), finished=False)
        return replace(status, state=RunState.QUEUED, reason=self._reason, ended=None, caught_up=bool(self._reason))

    def can_monitor(self, attempt: Attempt) -> bool:
        return True

    def takes_restart(self, after: Attempt) -> bool:
        """Whether the attempt that follows has to wait for machines again."""
        return False

    async def is_ending_it(self) -> bool:
        """Whether the scheduler is taking the machines back, so that the ranks' exits say nothing of the job."""
        return False

    def must_make_way(self, status: RunStatus) -> bool:
        """Whether this supervisor is to leave, although the run is not over."""
        return False

    async def close(self) -> None:
        """Give up what a run that is over still holds."""

    async def _enter(self, ticket: Ticket, progress: Progress) -> None:
        raise NotImplementedError

    async def _look(self) -> None:
        raise NotImplementedError

    async def _leave(self, end: End) -> None:
        if (ticket := self.run.ticket()) and not ticket.end:
            self.run.write("ticket", replace(ticket, end=end))
            self.run.note(end.state, end.reason)
            self._changed()

    def _wait_because(self, reason: str) -> None:
        if reason != self._reason:
            self._reason = reason
            self._changed()

    def _pause_s(self, longest_s: float) -> float:
        """Questions get rarer as the wait gets longer."""
        return min(longest_s, max(1, (time.monotonic() - self._began) / 10))

    async def _start(self, ticket: Ticket, hosts: Sequence[Host], progress: Progress = lambda _: None) -> None:
        """Launch the ticket's attempt, inside `launching`."""
        run = self.run
        if ticket.attempt > 1:
            resume = await find_resumption(run, self.fleet, hosts, "latest", automatic=True)
            await launch_from(run, self.fleet, ticket.attempt, hosts, resume, ticket.automatic, progress)
        else:
            await launch(run, self.fleet, 1, hosts, progress=progress)

    async def _start_unattended(self, ticket: Ticket, hosts: Sequence[Host]) -> None:
        async with launching(self.run):
            try:
                await self._start(ticket, hosts)
            except LaunchError as error:
                self.run.note("failed", str(error), ticket.attempt)
            except RankwatchError as error:
                with contextlib.suppress(OSError):
                    await self._leave(End(RunState.FAILED, f"Its turn came, but it could not start: {error}"))
        self._changed()
