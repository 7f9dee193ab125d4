"""Launching an attempt: all of it, or nothing.

Every host is prepared first. Only when all are ready does any rank start.
"""

import asyncio
import contextlib
import posixpath
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.packing import pack_files
from rankwatch.backends.protocol.part import Part
from rankwatch.backends.protocol.starting import Checks, Command, KeeperSettings, Prepared, Starting
from rankwatch.errors import RankwatchError
from rankwatch.execution.killing import end_attempt
from rankwatch.execution.launch import claims, environment, gpu_choice, mpirun, rendezvous
from rankwatch.execution.launch.commands import Commands
from rankwatch.execution.launch.gpus import GpuSearch, warnings_of
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.plan import LaunchPlan, Process, Role, make_plan
from rankwatch.store.attempt import Attempt, Cleanup, End, Place, Ready, ResumedFrom, Started, blame_hosts
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import publish, started_status
from rankwatch.text import plural

T = TypeVar("T")
Progress = Callable[[str], None]
_SETUP_S = 600
_CLAIM_LINGERS_S = 180  # longer than a clean-up and the pause before a restart
_SHOWN_ERRORS = 8


class LaunchError(RankwatchError):
    """The attempt did not start, and is stored as ended."""


class _Killed(RankwatchError):
    pass


class _HostsFailed(RankwatchError):
    def __init__(self, causes: dict[str, str]) -> None:
        lines = list(causes.values())
        if len(lines) > _SHOWN_ERRORS:
            lines[_SHOWN_ERRORS:] = [f"and {plural(len(lines) - _SHOWN_ERRORS, 'more host')}"]
        super().__init__("\n".join(lines))
        self.causes = causes


class ResumeFrom(Struct, frozen=True):
    """How one process is told of its snapshot."""

    variables: dict[str, str] = {}
    added: Sequence[str] = ()  # arguments
    dropped: Sequence[str] = ()  # flags


class Resume(Protocol):
    """The snapshot that an attempt starts from. See delivery.py."""

    def record(self) -> ResumedFrom: ...

    async def deliver(self, host: Host, cwd: str, ranks: Sequence[int], workers: int) -> None: ...

    def resume_from(self, cwd: str, rank: int | None) -> ResumeFrom: ...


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
        await _unless_killed(run, _Launch(run, attempt, fleet, resume, progress, search).start())
    except BaseException as error:
        attempt = attempt or claim()
        left = await _undo(run, attempt, fleet, error)
        publish(run, started_status(run))
        if isinstance(error, RankwatchError):
            raise LaunchError("\n".join([f"Run {run.id} did not start: {error}", *left.problems()])) from None
        raise
    publish(run, started_status(run))


async def _unless_killed(run: StoredRun, work: Coroutine[object, object, T]) -> T:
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
    hosts: Sequence[Host], doing: str, action: Callable[[int], Awaitable[T]], progress: Progress, first: int = 0
) -> list[T]:
    """Act on the hosts from `first` on, all at once. Raises unless all succeed."""
    total, done = len(hosts), first

    async def counted(index: int) -> T:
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
    return [result for result in results if not isinstance(result, RankwatchError)]


async def _undo(run: StoredRun, attempt: Attempt, fleet: Fleet, error: BaseException) -> Cleanup:
    if isinstance(error, _Killed):
        attempt.conclude(End(RunState.KILLED, str(error)))
    elif isinstance(error, Exception):
        causes = error.causes if isinstance(error, _HostsFailed) else {}
        attempt.conclude(blame_hosts(causes, f"It did not start: {error}", may_retry=attempt.record.automatic))
    else:
        attempt.conclude(End(RunState.KILLED, "The launch was interrupted.", grace=1))
    if not attempt.record.automatic:
        await claims.release(fleet, run.id, attempt.number, attempt.plan.hosts)
    return await end_attempt(run, attempt, fleet, only_connected=not attempt.ready())


class _Launch:
    def __init__(
        self,
        run: StoredRun,
        attempt: Attempt,
        fleet: Fleet,
        resume: Resume | None,
        progress: Progress,
        search: GpuSearch,
    ) -> None:
        self.run, self.attempt, self.fleet, self.resume, self.progress = run, attempt, fleet, resume, progress
        self.job = run.job
        self.plan: LaunchPlan = attempt.plan
        self.commands = Commands(self.job, run.record.launch, self.plan)
        self.table = self.commands.table
        self.search, self.warnings = search, search.warnings
        self.files = pack_files(environment.our_files(self.job))
        self.copies: list[str] = []
        self.places: list[Place] = []

    async def start(self) -> None:
        if self.job.sync:
            await self._sync(self.job.sync)
        places = await self._on_every_host("preparing", self._prepare)
        self.places = await rendezvous.with_addresses(self.table, self.fleet, self.plan.hosts, places, self.job.address)
        if self.resume:
            await self._on_every_host("bringing the snapshot", self._bring_snapshot)
        self.attempt.write("ready", Ready(self.places, gpu_choice.folded(self.warnings)))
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

    async def _on_every_host(self, doing: str, action: Callable[[int], Awaitable[T]]) -> list[T]:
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

    async def _prepare(self, index: int) -> Place:
        host, job = self.plan.hosts[index], self.job
        port = (job.port or 0) if index == 0 and rendezvous.wants(self.table, "port") else None
        checks = Checks(
            self.commands.programs(index), port, not rendezvous.needs(self.table, "port"), tuple(self.table.defaults)
        )
        ranks = [process.rank for process in self.plan.by_host[index] if process.role == Role.WORKER]
        stub_ranks = ranks if self.commands.launcher else None
        part = self.attempt.part(index)
        found = await prepare(self.fleet, host, job, part, self._folders(index), self.files, checks, stub_ranks)
        self.warnings.insert(0, (host.label, found.logout_warning))  # First, since only a few are shown.
        self.warnings += warnings_of(job, self.plan, index, found.gpus)
        copy, memory = self.copies[index] if job.sync else None, gpu_choice.unowned_memory(found.gpus)
        return Place(
            found.cwd,
            found.hostname,
            found.machine,
            found.folder,
            copy,
            port=found.port,
            preset=found.preset,
            gpu_memory=memory,
        )

    async def _bring_snapshot(self, index: int) -> None:
        ranks = [process.rank for process in self.plan.by_host[index] if process.role == Role.WORKER]
        if self.resume:
            await self.resume.deliver(self.plan.hosts[index], self.places[index].cwd, ranks, len(self.plan.workers))

    def _command(self, process: Process) -> Command:
        place, rank = self.places[process.host], process.rank if process.role == Role.WORKER else None
        resume = self.resume.resume_from(place.cwd, rank) if self.resume else ResumeFrom()
        common = {"RANKWATCH_RUN": self.run.id, "RANKWATCH_ATTEMPT": str(self.attempt.number)}
        if self.resume and self.attempt.record.automatic:
            common["RANKWATCH_RESUME_CHECK"] = "1"
        return Command(
            process.key,
            self.commands.argv(process, place.folder, resume.added, resume.dropped),
            common | resume.variables | self.commands.variables(process, self.places, self.run.id),
        )

    async def _start(self, index: int) -> dict[str, int]:
        host, job = self.plan.hosts[index], self.job
        processes = [self._command(process) for process in reversed(self.plan.by_host[index])]
        settings = KeeperSettings(job.timeout, job.grace, not job.no_stacks, job.snapshot_dir)
        claim, linger_s = (
            self.search.claim_on(index),
            _CLAIM_LINGERS_S if job.restarts_allowed and job.slurm is None else 0,
        )
        return await Starting(self.fleet, host).start(self.attempt.part(index), processes, settings, claim, linger_s)


async def prepare(
    fleet: Fleet,
    host: Host,
    job: Job,
    part: Part,
    folders: list[str] | None,
    files: bytes,
    checks: Checks,
    stub_ranks: list[int] | None = None,
) -> Prepared:
    starting, env = (
        Starting(fleet, host, _SETUP_S if job.setup or job.conda else 60),
        environment.host_variables(job, host),
    )
    return await starting.prepare(part, folders, env, job.setup, job.conda, checks, files, stub_ranks)
