"""The controller: keeps a watch on each open attempt, restarts by policy, and publishes the run's view.

It holds nothing that the run's folder and the nodes do not, so it may die at any instant.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch.launcher import LaunchError
from rankwatch.execution.resuming import launch_next
from rankwatch.metrics.index import MetricsIndex
from rankwatch.store.run import StoredRun
from rankwatch.store.status import RunStatus, blank_view, publish
from rankwatch.supervisor import policy
from rankwatch.supervisor.assess import assess
from rankwatch.supervisor.attempt_monitor import AttemptMonitor, Power
from rankwatch.supervisor.notify import Notifier

_PUBLISH_EVERY_S = 0.5
_FIRST_ANSWERS_S = 1.5
_CLAIM_S = 10
_LAST_LINES_S = 0.02


class Controller:
    """Whoever gives it more power than LOOK holds the run's `controller` lock."""

    def __init__(
        self, run: StoredRun, digest: MetricsIndex, fleet: Fleet, power: Power, changed: Callable[[], None]
    ) -> None:
        self.run, self.digest, self.fleet, self.power, self._changed = run, digest, fleet, power, changed
        self.watches: dict[int, AttemptMonitor] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._restart: asyncio.Task[None] | None = None
        self._notifier = Notifier(run)
        self._published: RunStatus | None = None
        self._began = time.monotonic()

    def step(self) -> RunStatus | None:
        """Call this after the digest has read. Returns None while there is nothing better than the last view."""
        is_launching = self.run.lock("launch").is_held()
        self._keep_watches(is_launching)
        view = self._view(is_launching)
        if view is None:
            return None
        if self.power >= Power.TIDY and self.digest.attempts:
            self._notifier.see(view)
        if self.power == Power.ENFORCE and not is_launching:
            self._restart_if_due()
        earlier = self._published
        is_news = not earlier or _gist(earlier) != _gist(view) or abs(view.at - earlier.at) >= _PUBLISH_EVERY_S
        if self.power >= Power.COPY and is_news:
            publish(self.run, view)
            self._published = view
        return view

    def _keep_watches(self, is_launching: bool) -> None:
        for digest in self.digest.attempts:
            attempt, number = digest.attempt, digest.attempt.number
            if number in self._tasks and self._tasks[number].done():
                self._tasks.pop(number).result()
                del self.watches[number]
            is_being_launched = is_launching and digest is self.digest.attempts[-1] and not attempt.has_started()
            if number not in self.watches and not attempt.is_complete() and not is_being_launched:
                self.watches[number] = AttemptMonitor(self.run, digest, self.fleet, self.power, self._changed)
                self._tasks[number] = asyncio.create_task(self.watches[number].watch())
                self._began = time.monotonic()
        for watch in self.watches.values():
            watch.tick()

    def _view(self, is_launching: bool) -> RunStatus | None:
        run, starting = self.run, replace(blank_view(self.run, "starting"), supervised=self.run.is_supervised())
        if not self.digest.attempts:
            if is_launching or time.time() - run.record["created"] < _CLAIM_S:
                return replace(starting, caught_up=is_launching)
            return replace(starting, state="failed", reason="It was never launched.", finished=True, caught_up=True)
        latest = self.digest.attempts[-1]
        attempt, watch = latest.attempt, self.watches.get(latest.attempt.number)
        if attempt.number != len(run.attempts()):
            return None
        if not watch and not attempt.is_complete():
            return replace(starting, caught_up=True)
        is_asking = watch and any(host.reachable is None for host in watch.sighting.hosts) and not attempt.cleanup()
        if is_asking and time.monotonic() - self._began < _FIRST_ANSWERS_S:
            return None
        view = assess(run, latest, watch)
        # The lock is looked at again: a restart takes it, and then ends the attempt.
        if attempt.end() and run.lock("launch").is_held():
            return replace(view, state="starting", reason="Restarting.", finished=False, ended=None, caught_up=True)
        return view if attempt.number == len(run.attempts()) else None

    def _restart_if_due(self) -> None:
        if self._restart and self._restart.done():
            self._restart.result()
            self._restart = None
        if self._restart or not self.run.awaits_restart():
            return
        attempt = self.run.attempt()
        settled = attempt.settlement()
        if settled and time.time() >= (settled.retry_at or 0) and (hosts := policy.next_hosts(self.run, attempt)):

            async def restart() -> None:
                logs = self.digest.readers if self.digest.catch_up(_LAST_LINES_S) else None
                try:
                    await launch_next(self.run, self.fleet, attempt, hosts, logs)
                except (RankwatchError, OSError) as error:
                    self.run.note("failed", str(error), attempt.number + isinstance(error, LaunchError))
                    await asyncio.sleep(0 if isinstance(error, LaunchError) else _CLAIM_S)

            self._restart = asyncio.create_task(restart())

    async def close(self) -> None:
        # A restart that is under way is seen through: cut short, it would count as the user's interruption.
        if self._restart and self.run.lock("launch").is_held():
            await asyncio.wait([self._restart])
        tasks = [*self._tasks.values(), *filter(None, [self._restart])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with contextlib.suppress(OSError):
            await self._notifier.finish()


def _gist(view: RunStatus) -> object:
    return view.state, view.attempt, view.finished, view.caught_up, view.supervised
