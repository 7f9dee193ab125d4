"""Launching an attempt: all of it, or nothing.

Every host is prepared first. Only when all are ready does any rank start.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any, Protocol

from rankwatch.backends.fleet import Fleet, each
from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.runs.attempt import Attempt, Cleanup, End, blame_hosts
from rankwatch.runs.killing import end_attempt
from rankwatch.runs.launch import environment, rendezvous
from rankwatch.runs.plan import Plan, make_plan
from rankwatch.runs.store import Run
from rankwatch.runs.view import publish, started_view
from rankwatch.text import plural

Progress = Callable[[str], None]
_SETUP_S = 600
_SHOWN_ERRORS = 8


class LaunchError(RankwatchError):
    """The attempt did not start, and is stored as ended."""


class _HostsFailed(RankwatchError):
    def __init__(self, causes: dict[str, str]) -> None:
        more = [f"and {plural(len(causes) - _SHOWN_ERRORS, 'more host')}"] * (len(causes) > _SHOWN_ERRORS)
        super().__init__("\n".join([*causes.values()][:_SHOWN_ERRORS] + more))
        self.causes = causes


class Resume(Protocol):
    """The snapshot that an attempt starts from. See resuming.py."""

    def record(self) -> dict[str, Any]: ...

    async def deliver(self, host: Host, cwd: str) -> tuple[str, list[str], list[str]]: ...


@contextlib.asynccontextmanager
async def launching(run: Run) -> AsyncIterator[None]:
    """While this is held, everybody sees the run as starting."""
    lock = run.lock("launch")
    if not lock.take():
        raise RankwatchError(f"Run {run.id} is being started already. `rankwatch watch {run.id}` shows it.")
    try:
        yield
    finally:
        lock.release()


async def launch_first(run: Run, fleet: Fleet, progress: Progress = lambda _: None) -> None:
    async with launching(run):
        await launch(run, fleet, 1, run.job.hosts, progress=progress)


async def launch(
    run: Run,
    fleet: Fleet,
    number: int,
    hosts: Sequence[Host],
    automatic: bool = False,
    resume: Resume | None = None,
    progress: Progress = lambda _: None,
) -> None:
    """Start an attempt, inside `launching`."""
    attempt = run.claim(number, make_plan(run.job, run.record["launch"], hosts), automatic, resume and resume.record())
    starting = asyncio.create_task(_Launch(run, attempt, fleet, resume, progress).start())
    try:
        while not starting.done():
            if run.was_killed:
                attempt.conclude(End("killed", "It was killed while it was starting."))
                raise RankwatchError("It was killed while it was starting.")
            await asyncio.wait([starting], timeout=0.1)
        starting.result()
    except BaseException as error:
        starting.cancel()
        await asyncio.gather(starting, return_exceptions=True)
        left = await _undo(run, attempt, fleet, error)
        publish(run, started_view(run))
        if isinstance(error, RankwatchError):
            raise LaunchError("\n".join([f"Run {run.id} did not start: {error}", *left.problems()])) from None
        raise
    publish(run, started_view(run))


async def _undo(run: Run, attempt: Attempt, fleet: Fleet, error: BaseException) -> Cleanup:
    if isinstance(error, Exception):
        causes = error.causes if isinstance(error, _HostsFailed) else {}
        attempt.conclude(blame_hosts(causes, f"It did not start: {error}", may_retry=attempt.record["automatic"]))
    else:
        attempt.conclude(End("killed", "The launch was interrupted.", grace=1))
    return await end_attempt(run, attempt, fleet, only_connected=not attempt.ready())


class _Launch:
    def __init__(self, run: Run, attempt: Attempt, fleet: Fleet, resume: Resume | None, progress: Progress) -> None:
        self.run, self.attempt, self.fleet, self.resume, self.progress = run, attempt, fleet, resume, progress
        self.delivered: list[tuple[str, list[str], list[str]]] = []
        self.job = run.job
        self.table: dict[str, Any] = run.record["launch"]
        self.plan: Plan = attempt.plan
        self.places: list[dict[str, Any]] = []

    async def start(self) -> None:
        self.places = await self._on_every_host("preparing", self._prepare)
        port = self.places[0]["port"]
        for place in self.places:
            place["port"] = port
        if rendezvous.needs(self.table, "address", "own_address"):
            address, own = await rendezvous.find_addresses(self.fleet, self.plan.hosts, port or 9, self.job.address)
            for place, own_address in zip(self.places, own, strict=True):
                place.update(address=address, own_address=own_address)
        if resume := self.resume:
            self.delivered = await self._on_every_host(
                "bringing the snapshot", lambda index: resume.deliver(self.plan.hosts[index], self.places[index]["cwd"])
            )
        self.attempt.write("ready", {"places": self.places})
        # A kill writes the end and then looks for `ready`, so one of us sees the other.
        if end := self.attempt.end():
            raise RankwatchError(end.reason)
        pids = await self._on_every_host("starting", self._start)
        self.attempt.write("started", {"at": time.time(), "pids": {k: v for part in pids for k, v in part.items()}})
        size = f"{plural(len(self.plan.workers), 'worker')} on {plural(len(self.plan.hosts), 'host')}"
        self.run.note("started", f"Attempt {self.attempt.number} started: {size}.", self.attempt.number)

    async def _on_every_host(self, doing: str, action: Callable[[int], Awaitable[Any]]) -> list[Any]:
        total, done = len(self.plan.hosts), 0

        async def counted(index: int) -> Any:
            nonlocal done
            result = await action(index)
            done += 1
            self.progress(f"{doing}: {done} of {plural(total, 'host')}")
            return result

        self.progress(f"{doing}: 0 of {plural(total, 'host')}")
        results = await each(range(total), counted)
        failed = zip(self.plan.hosts, results, strict=True)
        if causes := {host.label: str(result) for host, result in failed if isinstance(result, RankwatchError)}:
            raise _HostsFailed(causes)
        return results

    async def _prepare(self, index: int) -> Any:
        host, job = self.plan.hosts[index], self.job
        wants_port = index == 0 and rendezvous.needs(self.table, "port")
        return await self.fleet.call(
            host,
            "starting.prepare",
            wait_s=_SETUP_S if job.setup or job.conda else 60,
            part=self.attempt.part(index),
            folders=None if (job.own_folder or job.sync) and not job.cwd else environment.folders(job),
            env=environment.host_variables(job, host),
            setup=job.setup,
            files=environment.our_files(job),
            checks={"program": environment.command(job, host, "")[0], "port": (job.port or 0) if wants_port else None},
        )

    async def _start(self, index: int) -> Any:
        host, job, place = self.plan.hosts[index], self.job, self.places[index]
        argv = environment.command(job, host, place["folder"])
        common = {"RANKWATCH_RUN": self.run.id, "RANKWATCH_ATTEMPT": str(self.attempt.number)}
        if self.delivered:
            common["RANKWATCH_SNAPSHOT"], added, dropped = self.delivered[index]
            argv = environment.without_flags(argv, dropped) + added
        processes = [
            {
                "key": process.key,
                "argv": argv,
                "env": common | environment.process_variables(job, self.table, self.plan, process, place),
            }
            for process in reversed(self.plan.by_host[index])
        ]
        settings = {
            "timeout": job.timeout,
            "grace": job.grace,
            "stacks": not job.no_stacks,
            "snapshot_dir": job.snapshot_dir,
        }
        return await self.fleet.call(
            host, "starting.start", part=self.attempt.part(index), processes=processes, settings=settings
        )
