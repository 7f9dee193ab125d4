"""A run, attached to. Screens and commands see every run through this."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import Prompter
from rankwatch.courtesy import give_way
from rankwatch.errors import InputError
from rankwatch.execution.connect import fleet_for
from rankwatch.metrics.index import MetricsIndex
from rankwatch.store.run import StoredRun
from rankwatch.store.status import RunStatus, last_known
from rankwatch.supervisor.attempt_monitor import Power
from rankwatch.supervisor.controller import Controller
from rankwatch.waiting import within

__all__ = ["Power", "RunHandle"]

_PERIOD_S, _IDLE_PERIOD_S = 0.25, 1
_NEWS_A_PERIOD = 8
_EAGER_S = 5  # For this long, a view that is not caught up is followed by the next at once.
_LONGEST_PERIOD_S = 3
_PROCESSES_A_SECOND = 1000  # Views of large runs come less often, so that their cost stays bounded.
_READ_S = 0.008  # A key may have to wait this long.


class RunHandle:
    """Inside `async with`, `view` and `digest` keep up with the run.

    It becomes the run's controller when nobody else is, and otherwise follows what the controller publishes.
    With ENFORCE it supervises: call `background.hand_over` on leaving, so that somebody goes on doing so.
    A `fleet` that is handed in stays open afterwards.
    """

    def __init__(
        self, run: StoredRun, power: Power = Power.ENFORCE, fleet: Fleet | None = None, prompter: Prompter | None = None
    ) -> None:
        self.run, self.power = run, power
        self.fleet = fleet or fleet_for(run.job, prompter)
        self.digest = MetricsIndex(run)
        self.view = replace(last_known(run), caught_up=False, finished=False)
        self.controller: Controller | None = None
        self._owns_fleet = fleet is None
        self._control, self._supervision, self._relief = map(run.lock, ("controller", "supervisor", "relief"))
        self._news, self._viewed = asyncio.Event(), asyncio.Event()
        self._stamp: object = None

    async def __aenter__(self) -> Self:
        if self.power == Power.ENFORCE:
            with contextlib.suppress(OSError):
                self._supervision.take()
        self._loop = asyncio.create_task(self._keep_up())
        self._loop.add_done_callback(lambda _: self._viewed.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._loop.cancel()
        await asyncio.gather(self._loop, return_exceptions=True)
        await self._step_down()
        self._supervision.release()
        self._relief.release()
        if self._owns_fleet:
            await self.fleet.close()

    async def next_view(self) -> RunStatus:
        """Wait for a new view: a few a second while the run is live. Raises InputError once the run is removed."""
        if not self._loop.done():
            await self._viewed.wait()
        if self._loop.done():
            self._loop.result()
        return self.view

    async def until(self, condition: Callable[[RunStatus], object]) -> RunStatus:
        while not condition(await self.next_view()):
            pass
        return self.view

    async def _keep_up(self) -> None:
        settled_at = time.monotonic()
        while self.run.exists():
            self._news.clear()
            await self._take_or_yield_control()
            await give_way()
            began = time.monotonic()
            # A command that only tidies shows nothing before the logs are in, and may not need their figures.
            is_read = self.digest.catch_up(0 if self.power == Power.TIDY and self._fetches_backlog else _READ_S)
            await give_way()
            if view := self.controller.step() if self.controller else self._follow():
                self.view = view
                viewed, self._viewed = self._viewed, asyncio.Event()
                viewed.set()
            for attempt in self.digest.attempts if self.controller and self.power >= Power.COPY else ():
                attempt.save_cache()
            settled_at = began if self.view.caught_up else settled_at
            await self._rest(began, is_read, is_eager=not self.view.caught_up and began - settled_at < _EAGER_S)
        raise InputError(f"Run {self.run.id} has been removed.")

    async def _rest(self, began: float, is_read: bool, is_eager: bool) -> None:
        """Until the next view is due or there is news. A backlog is read meanwhile, unless it is still arriving."""
        period = min(_LONGEST_PERIOD_S, max(_PERIOD_S, len(self.view.processes) / _PROCESSES_A_SECOND))
        while not (is_read or self.is_fetching) and time.monotonic() < began + period:
            await asyncio.sleep(_READ_S / 4)
            await give_way()
            is_read = self.digest.catch_up(_READ_S)
        await asyncio.sleep(period / _NEWS_A_PERIOD)
        if not is_eager or not is_read:
            due = began + (_IDLE_PERIOD_S if self.view.finished and is_read else period)
            with contextlib.suppress(TimeoutError):
                await within(self._news.wait(), due - time.monotonic())

    @property
    def is_fetching(self) -> bool:
        """Whether our own controller has yet to get what the hosts had logged when it began."""
        return self.controller is not None and not all(watch.has_answers for watch in self.controller.watches.values())

    @property
    def _fetches_backlog(self) -> bool:
        """Like `is_fetching`, but a host that has not been reached yet does not count."""
        watches = self.controller.watches.values() if self.controller else ()
        return any(copier.has_backlog for watch in watches for copier in watch.copiers)

    async def _take_or_yield_control(self) -> None:
        outranked = Power.LOOK < self.power < Power.ENFORCE and self.run.is_supervised()
        if self.controller and outranked:
            await self._step_down()
        elif not self.controller and not outranked:
            with contextlib.suppress(OSError):
                if self.power == Power.LOOK or self._control.take():
                    self.controller = Controller(self.run, self.digest, self.fleet, self.power, self._news.set)
                    self._relief.release()
                elif self.power == Power.ENFORCE and self.view.is_locked_out and self._relief.descriptor is None:
                    self._relief.take()  # We may have the agent or the password that the controller lacks.

    async def _step_down(self) -> None:
        controller, self.controller = self.controller, None
        if controller:
            await controller.close()
        self._control.release()

    def _follow(self) -> RunStatus | None:
        with contextlib.suppress(OSError):
            status = (self.run.folder / "status.json").stat()
            earlier, self._stamp = self._stamp, (status.st_ino, status.st_mtime_ns)
            if earlier == self._stamp and time.time() - self.view.at < _IDLE_PERIOD_S + len(self.view.processes) / 1000:
                return None
        view = last_known(self.run)
        if view.finished and self.run.lock("launch").is_held():
            return replace(view, state="starting", finished=False)
        return view
