"""Launching an attempt: all of it, or nothing.

Every host is prepared first. Only when all are ready does any rank start.
"""

import asyncio
import contextlib
import posixpath
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from typing import Any, Protocol

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.errors import RankwatchError
from rankwatch.execution.killing import end_attempt
from rankwatch.execution.launch import environment, mpirun, rendezvous
from rankwatch.execution.launch.commands import Commands
from rankwatch.execution.launch.gpus import GpuSearch, warnings_of
from rankwatch.hosts.host import Host
from rankwatch.job import gpu_choice
from rankwatch.job.plan import LaunchPlan, make_plan
from rankwatch.store.attempt import Attempt, Cleanup, End, ResumedFrom, Started, blame_hosts
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import publish, started_status
from rankwatch.text import plural

Progress = Callable[[str], None]
SETUP_S = 600
_SHOWN_ERRORS = 8


class LaunchError(RankwatchError):
    """The attempt did not start, and is stored as ended."""


class _Killed(RankwatchError):
    pass


class _HostsFailed(RankwatchError):
    def __init__(self, causes: dict[str, str]) -> None:
        more = [f"and {plural(len(causes) - _SHOWN_ERRORS, 'more host')}"] * (len(causes) > _SHOWN_ERRORS)
        super().__init__("\n".join([*causes.values()][:_SHOWN_ERRORS] + more))
        self.causes = causes


class Resume(Protocol):
    """The snapshot that an attempt starts from. See resuming.py."""

    def record(self) -> ResumedFrom: ...

    async def deliver(self, host: Host, cwd: str) -> tuple[str, list[str], list[str]]: ...


@contextlib.asynccontextmanager
async def launching(run: StoredRun) -> AsyncIterator[None]:
    """While this is held, everybody sees the run as starting."""
    lock = run.lock("launch")
    if not lock.take():
        raise RankwatchError(f"Run {run.id} is being started already. `rankwatch watch {run.id}` shows it.")
    try:
        yield
    finally:
        lock.release()


async def launch_first(run: StoredRun, fleet: Fleet, progress: Progress = lambda _: None) -> None:
    async with launching(run):
        await launch(run, fleet, 1, run.job.hosts, progress=progress)


async def launch(
    run: StoredRun,
    fleet: Fleet,
    number: int,
    hosts: Sequence[Host],
    automatic: bool = False,
    resume: Resume | None = None,
    progress: Progress = lambda _: None,
) -> None:
    """Start an attempt, inside `launching`."""
    plan, search = make_plan(run.job, run.record.launch, hosts), GpuSearch(run, fleet, hosts, progress)
    attempt = None

    def claim() -> Attempt:
        return run.claim(number, plan, automatic, resume.record() if resume else None)

    try:
        # The GPUs decide how many ranks there are, and a stored plan never changes.
        if search.is_needed:
            gpus = await _unless_killed(run, _on_hosts(hosts, "looking at GPUs", search.on_host, progress))
            plan = make_plan(run.job, run.record.launch, hosts, gpus)
        attempt = claim()
        await _unless_killed(run, _Launch(run, attempt, fleet, resume, progress, search.warnings).start())
    except BaseException as error:
        attempt = attempt or claim()
        left = await _undo(run, attempt, fleet, error)
        publish(run, started_status(run))
        if isinstance(error, RankwatchError):
            raise LaunchError("\n".join([f"Run {run.id} did not start: {error}", *left.problems()])) from None
        raise
    publish(run, started_status(run))


async def _unless_killed(run: StoredRun, work: Coroutine[Any, Any, Any]) -> Any:
    task = asyncio.create_task(work)
    try:
        while not task.done():
            if run.was_killed:
                raise _Killed("It was killed while it was starting.")
            await asyncio.wait([task], timeout=0.1)
        return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _on_hosts(
    hosts: Sequence[Host], doing: str, action: Callable[[int], Awaitable[Any]], progress: Progress, first: int = 0
) -> list[Any]:
    """Act on the hosts from `first` on, all at once. Raises unless all succeed."""
    total, done = len(hosts), first

    async def counted(index: int) -> Any:
        nonlocal done
        result = await action(index)
        done += 1
        progress(f"{doing}: {done} of {plural(total, 'host')}")
        return result

    progress(f"{doing}: {done} of {plural(total, 'host')}")
    results = await for_all(range(first, total), counted)
    failed = zip(hosts[first:], results, strict=True)
    if causes := {host.label: str(result) for host, result in failed if isinstance(result, RankwatchError)}:
        raise _HostsFailed(causes)
    return results


async def _undo(run: StoredRun, attempt: Attempt, fleet: Fleet, error: BaseException) -> Cleanup:
    if isinstance(error, _Killed):
        attempt.conclude(End(RunState.KILLED, str(error)))
    elif isinstance(error, Exception):
        causes = error.causes if isinstance(error, _HostsFailed) else {}
        attempt.conclude(blame_hosts(causes, f"It did not start: {error}", may_retry=attempt.record.automatic))
    else:
        attempt.conclude(End(RunState.KILLED, "The launch was interrupted.", grace=1))
    return await end_attempt(run, attempt, fleet, only_connected=not attempt.ready())


class _Launch:
    def __init__(
        self,
        run: StoredRun,
        attempt: Attempt,
        fleet: Fleet,
        resume: Resume | None,
        progress: Progress,
        warnings: list[tuple[str, str | None]],
    ) -> None:
        self.run, self.attempt, self.fleet, self.resume, self.progress = run, attempt, fleet, resume, progress
        self.delivered: list[tuple[str, list[str], list[str]]] = []
        self.job = run.job
        self.plan: LaunchPlan = attempt.plan
        self.commands = Commands(self.job, run.record.launch, self.plan)
        self.table = self.commands.table
        self.warnings = warnings
        self.copies: list[str] = []
        self.places: list[dict[str, Any]] = []

    async def start(self) -> None:
        if self.job.sync:
            await self._sync(self.job.sync)
        self.places = await self._on_every_host("preparing", self._prepare)
        port = self.places[0]["port"]
        addresses = await rendezvous.addresses_for(self.table, self.fleet, self.plan.hosts, port, self.job.address)
        for place, found in zip(self.places, addresses, strict=True):
            place.update(found, port=port, run=self.run.id)
        if resume := self.resume:
            self.delivered = await self._on_every_host(
                "bringing the snapshot", lambda index: resume.deliver(self.plan.hosts[index], self.places[index]["cwd"])
            )
        self.attempt.write("ready", {"places": self.places, "warnings": gpu_choice.folded(self.warnings)})
        # A kill writes the end and then looks for `ready`, so one of us sees the other.
        if end := self.attempt.end():
            raise RankwatchError(end.reason)
        pids = []
        if self.commands.is_mpi and len(self.plan.hosts) > 1:
            pids = await _on_hosts(self.plan.hosts[:1], "starting mpirun", self._start, self.progress)
            self.commands.daemons = await mpirun.daemon_commands(self.fleet, self.attempt)
        pids += await _on_hosts(self.plan.hosts, "starting", self._start, self.progress, first=len(pids))
        self.attempt.write("started", Started(time.time(), {key: pid for part in pids for key, pid in part.items()}))
        size = f"{plural(len(self.plan.workers), 'worker')} on {plural(len(self.plan.hosts), 'host')}"
        self.run.note("started", f"Attempt {self.attempt.number} started: {size}.", self.attempt.number)

    async def _on_every_host(self, doing: str, action: Callable[[int], Awaitable[Any]]) -> list[Any]:
        return await _on_hosts(self.plan.hosts, doing, action, self.progress)

    async def _sync(self, folder: str) -> None:
        from rankwatch.execution.launch.sync import Sync
        from rankwatch.execution.launch.sync_pack import pack_of

        self.progress(f"reading {folder}")
        sync = Sync(await asyncio.to_thread(pack_of, self.run, folder), self.attempt, self.fleet, self.progress)
        self.copies = await self._on_every_host("syncing", sync.deliver)
        if summary := sync.summary():
            self.run.note("synced", summary, self.attempt.number)

    def _folders(self, index: int) -> list[str] | None:
        job = self.job
        if job.sync and job.cwd and not job.cwd.startswith(("/", "~")):
            return [posixpath.join(self.copies[index], job.cwd)]
        return None if (job.own_folder or job.sync) and not job.cwd else environment.folders(job)

    async def _prepare(self, index: int) -> Any:
        host, job = self.plan.hosts[index], self.job
        wants_port = index == 0 and rendezvous.wants(self.table, "port")
        ranks = [process.rank for process in self.plan.by_host[index] if process.role == "worker"]
        place = await self.fleet.call(
            host,
            "starting.prepare",
            wait_s=SETUP_S if job.setup or job.conda else 60,
            part=self.attempt.part(index),
            folders=self._folders(index),
            env=environment.host_variables(job, host),
            setup=job.setup,
            conda=job.conda,
            files=environment.our_files(job),
            checks={
                "programs": self.commands.programs(index),
                "port": (job.port or 0) if wants_port else None,
                "port_is_optional": not rendezvous.needs(self.table, "port"),
                "defaults": list(self.table.get("defaults", {})),
            },
            stub_ranks=ranks if self.commands.launcher else None,
        )
        survey = place.pop("gpus")
        self.warnings.insert(0, (host.label, place.pop("logout_warning")))  # First, since only a few are shown.
        self.warnings += warnings_of(job, self.plan, index, survey)
        return (
            place
            | {"gpu_memory": gpu_choice.unowned_memory(survey)}
            | ({"sync": self.copies[index]} if job.sync else {})
        )

    async def _start(self, index: int) -> Any:
        host, job = self.plan.hosts[index], self.job
        common = {"RANKWATCH_RUN": self.run.id, "RANKWATCH_ATTEMPT": str(self.attempt.number)}
        changes: Sequence[list[str]] = ()
        if self.delivered:
            common["RANKWATCH_SNAPSHOT"], *changes = self.delivered[index]
        processes = [
            {
                "key": process.key,
                "argv": self.commands.argv(process, self.places[index]["folder"], *changes),
                "env": common | self.commands.variables(process, self.places),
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
