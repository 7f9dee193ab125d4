"""What a laptop can ask of the rankwatch that keeps its runs."""

import asyncio
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct, field

from rankwatch.backends.link import NodeError
from rankwatch.errors import InputError
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.job.plan import Process
from rankwatch.store.listing import RunListing
from rankwatch.store.run import RunRecord, StoredRun, find_run, runs_folder
from rankwatch.store.status import RunStatus, last_known
from rankwatch.structs import replace
from rankwatch.supervisor.channel import Progress, Request, request_named
from rankwatch.supervisor.link import RunLink, refresh_unsupervised
from rankwatch.via import mirror
from rankwatch.via.mirror import Changes, Piece, Stamps

Result = TypeVar("Result")
PROFILE_FILE = "profile.toml"
_LOCKS = ("background", "supervisor", "launch")


class Handle(Struct, frozen=True):
    """Names one of a laptop's links to a run."""

    run_id: str
    key: str
    read_only: bool


class Server(Struct):
    """What is remembered of one laptop's connection."""

    revive: Callable[[], object]
    listing: RunListing = field(default_factory=RunListing)
    links: dict[Handle, RunLink] = {}
    copied: dict[Handle, Stamps] = {}

    def link(self, handle: Handle) -> RunLink:
        if handle not in self.links:
            self.links[handle] = RunLink(StoredRun(runs_folder() / handle.run_id), read_only=handle.read_only)
        return self.links[handle]

    async def leave(self, handle: Handle) -> None:
        self.copied.pop(handle, None)
        if link := self.links.pop(handle, None):
            await link.close(hands_over=True)


ViaRequest = Request[Server, Result]


class RunList(Struct, frozen=True):
    statuses: list[RunStatus]
    problems: list[str]
    records: dict[str, RunRecord]  # of the runs that the laptop did not know


class ListRuns(ViaRequest[RunList], frozen=True):
    known: list[str]
    asks_hosts: bool  # about the runs that nobody reports on

    async def perform(self, target: Server, progress: Progress) -> RunList:
        if self.asks_hosts:
            target.revive()
        statuses, problems = await asyncio.to_thread(target.listing.read)
        new = {status.id for status in statuses}.difference(self.known)
        records = {run_id: target.listing.run(run_id).record for run_id in new}
        return RunList(await refresh_unsupervised(statuses) if self.asks_hosts else statuses, problems, records)


class FindRun(ViaRequest[RunStatus], frozen=True):
    name: str

    async def perform(self, target: Server, progress: Progress) -> RunStatus:
        return last_known(await asyncio.to_thread(find_run, self.name))


class Copy(Struct, frozen=True):
    changes: Changes
    held_locks: list[str]


class CopyRun(ViaRequest[Copy | None], frozen=True):
    """The next batch of the run's files. None asks for `have`, which is sent once for each connection."""

    handle: Handle
    have: Stamps | None
    with_logs: bool

    async def perform(self, target: Server, progress: Progress) -> Copy | None:
        if self.have is not None:
            target.copied[self.handle] = self.have
        if (copied := target.copied.pop(self.handle, None)) is None:
            return None
        run = target.link(self.handle).run
        held = [name for name in _LOCKS if run.lock(name).is_held()]
        changes = await asyncio.to_thread(mirror.changes_in, run.folder, copied, self.with_logs)
        target.copied[self.handle] = copied
        return Copy(changes, held)


def _incoming(run_id: str) -> Path:
    return runs_folder() / f".incoming-{run_id}"


class Upload(ViaRequest[None], frozen=True):
    """A piece of a file of a new run."""

    run_id: str
    piece: Piece
    is_repeatable = False

    async def perform(self, target: Server, progress: Progress) -> None:
        mirror.store_piece(_incoming(self.run_id), self.piece)


class CreateRun(ViaRequest[None], frozen=True):
    """Store a new run with its uploaded files. It reaches its hosts as this machine does."""

    run_id: str
    record: RunRecord
    is_repeatable = False

    async def perform(self, target: Server, progress: Progress) -> None:
        draft, folder, job = _incoming(self.run_id), runs_folder() / self.run_id, self.record.job
        draft.mkdir(0o700, parents=True, exist_ok=True)
        if job.notify and not shutil.which(job.notify[0]):
            shutil.rmtree(draft)
            raise InputError(f"--notify: the machine of --via has no program {job.notify[0]}. Give its path there.")
        here = Job(job.command, job.hosts)
        job = replace(job, ssh_config=here.ssh_config, slurm_job=here.slurm_job, local_env=here.local_env)
        if (draft / PROFILE_FILE).exists():
            job = replace(job, profile=str(folder / PROFILE_FILE))
        StoredRun(draft).write("run", replace(self.record, job=job, created=time.time()))
        draft.rename(folder)


class Forward(ViaRequest[object], frozen=True):
    """A request for the run's supervisor."""

    handle: Handle
    name: str
    body: object
    starts: bool

    async def perform(self, target: Server, progress: Progress) -> object:
        return await target.link(self.handle).ask(request_named(self.name, self.body), progress, self.starts)


class ForwardOnce(Forward, frozen=True):
    is_repeatable = False


class FollowRun(ViaRequest[RunStatus], frozen=True):
    handle: Handle
    after: float

    async def perform(self, target: Server, progress: Progress) -> RunStatus:
        return await target.link(self.handle).next_status(self.after)


class RefreshRun(ViaRequest[RunStatus], frozen=True):
    handle: Handle
    patience_s: float
    logs_only: bool
    exited: Process | None

    async def perform(self, target: Server, progress: Progress) -> RunStatus:
        return await target.link(self.handle).refresh(self.patience_s, self.logs_only, self.exited)


class RemoveRun(ViaRequest[list[str]], frozen=True):
    handle: Handle
    force: bool
    outputs: bool
    is_repeatable = False

    async def perform(self, target: Server, progress: Progress) -> list[str]:
        return await target.link(self.handle).remove(self.force, self.outputs)


class LeaveRun(ViaRequest[RunStatus | None], frozen=True):
    """Answers with how the run is left; None if it has been removed."""

    handle: Handle

    async def perform(self, target: Server, progress: Progress) -> RunStatus | None:
        await target.leave(self.handle)
        run = StoredRun(runs_folder() / self.handle.run_id)
        return last_known(run) if run.exists() else None


class WriteRecord(ViaRequest[None], frozen=True):
    handle: Handle
    name: str
    value: object

    async def perform(self, target: Server, progress: Progress) -> None:
        target.link(self.handle).run.write(self.name, self.value)


class NoteEvent(ViaRequest[None], frozen=True):
    handle: Handle
    kind: str
    text: str
    attempt: int | None

    async def perform(self, target: Server, progress: Progress) -> None:
        target.link(self.handle).run.note(self.kind, self.text, self.attempt)


class AgentReply(Struct, frozen=True):
    result: object = None
    data: bytes | None = None
    refusal: str | None = None


class CallAgent(ViaRequest[AgentReply], frozen=True):
    """A call to one of the run's hosts, which the laptop may not be able to reach."""

    handle: Handle
    host: Host
    op: str
    data: bytes
    arguments: dict[str, Any]

    async def perform(self, target: Server, progress: Progress) -> AgentReply:
        try:
            reply = await target.link(self.handle).fleet.call(self.host, self.op, self.data, **self.arguments)
        except NodeError as error:
            return AgentReply(refusal=error.detail)
        return AgentReply(data=reply) if isinstance(reply, bytes) else AgentReply(reply)
