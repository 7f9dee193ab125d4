"""Keeping up with one run: its logs are read, each open attempt has a monitor, and its status is published.

Nothing is held here that the run's folder and the nodes do not hold, so the process may die at any instant.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Self

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import InputError
from rankwatch.metrics.index import MetricsIndex
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import FRESH_S, RunStatus, blank_status, last_known, publish
from rankwatch.structs import replace
from rankwatch.supervisor.assess import assess
from rankwatch.supervisor.attempt_monitor import AttemptMonitor
from rankwatch.supervisor.decide import Authority
from rankwatch.supervisor.highlights import Highlighter
from rankwatch.supervisor.notices.notifier import Notifier
from rankwatch.supervisor.queues.line import Line
from rankwatch.supervisor.queues.queue import Queue
from rankwatch.supervisor.queues.slurm import SlurmQueue
from rankwatch.supervisor.resume_check import with_resume
from rankwatch.supervisor.timekeeper import Timekeeper
from rankwatch.waiting import within

_PERIOD_S, _IDLE_PERIOD_S, _LONGEST_PERIOD_S = 0.25, 1, 3
_PROCESSES_A_SECOND = 1000  # The status of a large run comes less often, so that its cost stays bounded.
_NEWS_A_PERIOD = 8
_EAGER_S = 5  # For this long, a status that is not caught up is followed by the next at once.
_READ_S = 0.01  # Hosts and clients may have to wait this long.
_PUBLISH_EVERY_S = 0.5
_FIRST_ANSWERS_S = 1.5
_CLAIM_S = 10


class Supervisor:
    """Inside `async with`, or once a status is asked for, `status` and `index` keep up with the run.

    Only the holder of the run's `controller` lock asks the hosts. Any other follows what that one publishes, and takes
    over when the lock comes free. With less authority than ENFORCE, this stands in for a supervisor that is missing.
    """

    def __init__(self, run: StoredRun, fleet: Fleet, authority: Authority = Authority.ENFORCE) -> None:
        self.run, self.fleet, self.authority = run, fleet, authority
        self.index = MetricsIndex(run)
        self.status = replace(last_known(run), caught_up=False, finished=False)
        self.has_control = self.has_status = False
        self.monitors: dict[int, AttemptMonitor] = {}  # by attempt
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._control, self.notifier, self.highlighter = (
            run.lock("controller"),
            Notifier(run),
            Highlighter(self.index, fleet),
        )
        self.timekeeper = Timekeeper(self.index)
        kind = SlurmQueue if run.job.slurm is not None else Line if run.job.wait else Queue
        self.queue = kind(run, fleet, authority, self.hurry)
        self._tending: asyncio.Task[None] | None = None
        self._loop: asyncio.Task[None] | None = None
        self._news, self._assessed = asyncio.Event(), asyncio.Event()
        self._published: RunStatus | None = None
        self._monitored_since = 0.0

    async def __aenter__(self) -> Self:
        self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _start(self) -> asyncio.Task[None]:
        if not self._loop:
            self._loop = asyncio.create_task(self._keep_up())
            self._loop.add_done_callback(lambda _: self._assessed.set())
        return self._loop

    async def close(self) -> None:
        if self._loop:
            self._loop.cancel()
            await asyncio.gather(self._loop, return_exceptions=True)
        await self._give_up_control()

    async def next_status(self) -> RunStatus:
        """A few come each second while the run is live. Raises InputError once the run is removed."""
        loop = self._start()
        if not loop.done():
            await self._assessed.wait()
        if loop.done():
            loop.result()
        return self.status

    async def until(self, condition: Callable[[RunStatus], object]) -> RunStatus:
        while not condition(await self.next_status()):
            pass
        return self.status

    def hurry(self) -> None:
        """Something has changed, so the next status should come soon."""
        self._news.set()

    @property
    def is_fetching(self) -> bool:
        """Whether we have yet to get what the hosts had logged when we began."""
        return not all(monitor.has_answers for monitor in self.monitors.values())

    @property
    def is_deserted(self) -> bool:
        """Whether the one that has control is frozen or cannot log in. Then no more logs will come."""
        is_frozen = self.status.supervised and time.time() - self.status.at > FRESH_S
        return not self.has_control and (is_frozen or self.status.locked_out)

    async def _keep_up(self) -> None:
        caught_up_at = time.monotonic()
        while self.run.exists():
            self._news.clear()
            await self._take_or_yield_control()
            began = time.monotonic()
            # A command that only tidies shows nothing before the logs are in, and may not need their figures.
            has_backlog = any(copier.has_backlog for monitor in self.monitors.values() for copier in monitor.copiers)
            is_read = self.index.catch_up(0 if self.authority == Authority.TIDY and has_backlog else _READ_S)
            if status := self._control_once() if self.has_control else self._follow():
                self.status, self.has_status = status, True
                assessed, self._assessed = self._assessed, asyncio.Event()
                assessed.set()
            if self.status.caught_up:
                caught_up_at = began
            await self._rest(began, is_read, is_eager=not self.status.caught_up and began - caught_up_at < _EAGER_S)
        raise InputError(f"Run {self.run.id} has been removed.")

    async def _rest(self, began: float, is_read: bool, is_eager: bool) -> None:
        """Until the next status is due or there is news. A backlog is read meanwhile, unless it is still arriving."""
        period = min(_LONGEST_PERIOD_S, max(_PERIOD_S, len(self.status.processes) / _PROCESSES_A_SECOND))
        while not (is_read or self.is_fetching) and time.monotonic() < began + period:
            await asyncio.sleep(_READ_S / 10)
            is_read = self.index.catch_up(_READ_S)
        await asyncio.sleep(period / _NEWS_A_PERIOD)
        if not is_eager or not is_read:
            due = began + (_IDLE_PERIOD_S if self.status.finished and is_read else period)
            with contextlib.suppress(TimeoutError):
                await within(self._news.wait(), due - time.monotonic())

    async def _take_or_yield_control(self) -> None:
        if self.authority == Authority.LOOK:  # It stores nothing, so it needs no lock.
            self.has_control = True
        elif self.authority < Authority.ENFORCE and self.run.is_supervised():
            await self._give_up_control()
        elif not self.has_control:
            with contextlib.suppress(OSError):
                self.has_control = self._control.take()

    async def _give_up_control(self) -> None:
        # A restart that is under way is seen through: cut short, it would count as the user's interruption.
        while any(monitor.is_restarting for monitor in self.monitors.values()):
            await asyncio.sleep(_READ_S)
        tasks = [*self._tasks.values(), *filter(None, [self._tending])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.has_control, self.monitors, self._tasks, self._tending = False, {}, {}, None
        await self.notifier.close()
        self._control.release()

    def _follow(self) -> RunStatus | None:
        status = last_known(self.run)
        if status.finished and self.run.lock("launch").is_held():
            return replace(status, state=RunState.STARTING, finished=False)
        return status

    def _control_once(self) -> RunStatus | None:
        """Returns None while there is nothing better than the last status."""
        is_launching = self.run.lock("launch").is_held()
        self._tending = self._tending or asyncio.create_task(self.queue.tend())
        if self._tending.done():
            self._tending.result()
        self._tend_monitors(is_launching)
        if (status := self._assess(is_launching)) is None:
            return None
        status = self.queue.shown(status)
        copiers = (copier for monitor in self.monitors.values() for copier in monitor.copiers)
        locked_out, needed_a_person = any(copier.is_locked_out for copier in copiers), self.fleet.needed_a_person
        status = replace(status, locked_out=locked_out, needed_a_person=needed_a_person)
        if self.authority >= Authority.TIDY and (self.index.attempts or self.run.ticket()):
            self.notifier.see(status)
        if status.retry_due and (monitor := self.monitors.get(status.attempt)):
            monitor.allow_restart()
        status = replace(status, warnings=status.warnings + self.notifier.warnings())
        if self.authority >= Authority.COPY:
            self._store(status)
        return status

    def _store(self, status: RunStatus) -> None:
        earlier = self._published
        if not earlier or _gist(earlier) != _gist(status) or abs(status.at - earlier.at) >= _PUBLISH_EVERY_S:
            publish(self.run, status)
            self._published = status
        for attempt in self.index.attempts:
            attempt.save_cache()

    def _tend_monitors(self, is_launching: bool) -> None:
        for index in self.index.attempts:
            attempt, number = index.attempt, index.attempt.number
            if number in self._tasks and self._tasks[number].done():
                self._tasks.pop(number).result()
                del self.monitors[number]
            is_latest = index is self.index.attempts[-1]
            has_work = not attempt.is_complete() or (is_latest and self.run.awaits_restart())
            is_being_launched = is_launching and is_latest and not attempt.has_started()
            if number not in self.monitors and has_work and not is_being_launched and self.queue.can_monitor(attempt):
                self.monitors[number] = AttemptMonitor(self.index, index, self.queue, self.hurry)
                self._tasks[number] = asyncio.create_task(self.monitors[number].monitor())
                self._monitored_since = time.monotonic()
        for monitor in self.monitors.values():
            monitor.tick()

    def _assess(self, is_launching: bool) -> RunStatus | None:
        run = self.run
        if not self.index.attempts:
            if is_launching or run.ticket() or time.time() - run.record.created < _CLAIM_S:
                return replace(blank_status(run, RunState.STARTING), caught_up=is_launching)
            never = replace(blank_status(run, RunState.FAILED), supervised=False, supervisor=None)
            return replace(never, reason="It was never launched.", finished=True, caught_up=True)
        latest = self.index.attempts[-1]
        attempt, monitor = latest.attempt, self.monitors.get(latest.attempt.number)
        if attempt is not run.latest() or (monitor and monitor.attempt is not attempt):
            return None
        if not monitor and not attempt.is_complete():
            return replace(blank_status(run, RunState.STARTING), caught_up=True)
        is_asking = monitor and any(host.reachable is None for host in monitor.observation.hosts)
        if is_asking and not attempt.cleanup() and time.monotonic() - self._monitored_since < _FIRST_ANSWERS_S:
            return None
        status = self.timekeeper.with_time(with_resume(assess(run, latest, monitor), self.index))
        # The lock is looked at again: a restart takes it, and then ends the attempt.
        if attempt.end() and run.lock("launch").is_held():
            status = replace(status, supervised=run.is_supervised(), supervisor=run.supervisor(), finished=False)
            return replace(status, state=RunState.STARTING, reason="Restarting.", ended=None, caught_up=True)
        return status if attempt is run.latest() else None


def _gist(status: RunStatus) -> object:
    return status.state, status.attempt, status.finished, status.caught_up, status.supervised, status.warnings
