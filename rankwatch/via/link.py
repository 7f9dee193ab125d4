"""A link to a run that another machine keeps. Requests go there, and what is read here is a copy of its folder."""

import asyncio
import contextlib
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.link import NodeError
from rankwatch.backends.transport import HostError
from rankwatch.backends.transports.local import LocalTransport
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch.sync_pack import pack_of
from rankwatch.hosts.host import Host
from rankwatch.job.plan import Process
from rankwatch.locks import Lock
from rankwatch.profiles.catalog import load_profile
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus, blank_status
from rankwatch.structs import replace
from rankwatch.supervisor.channel import Progress, result_of
from rankwatch.supervisor.link import RunLink
from rankwatch.supervisor.requests import Launch, Result, RunRequest
from rankwatch.text import size
from rankwatch.typed_json import to_json
from rankwatch.via import mirror, requests
from rankwatch.via.connection import Connection, ConnectionLost
from rankwatch.via.requests import Handle, ViaRequest

_UPLOAD_BYTES = 512 << 10
_TRY_AGAIN_S, _REFUSED_AGAIN_S = 1, 60


class _SeenLock(Lock):
    def __init__(self, path: Path, is_held: bool) -> None:
        super().__init__(path)
        self._is_held = is_held

    def is_held(self) -> bool:
        return self._is_held


class MirroredRun(StoredRun):
    """Its locks are as last seen, and what is written to it is sent on."""

    def __init__(self, folder: Path, connection: Connection, handle: Handle) -> None:
        super().__init__(folder)
        self._connection, self._handle = connection, handle
        self.held_locks: list[str] = []
        self.sending: list[Future[None]] = []

    def lock(self, name: str) -> Lock:
        return _SeenLock(self.folder / f"{name}.lock", name in self.held_locks)

    def write(self, name: str, value: object, durable: bool = True) -> None:
        super().write(name, value, durable=False)
        self.sending.append(self._connection.submit(requests.WriteRecord(self._handle, name, value)))

    def note(self, kind: str, text: str, attempt: int | None = None) -> None:
        self.sending.append(self._connection.submit(requests.NoteEvent(self._handle, kind, text, attempt)))


class _RelayedFleet(Fleet):
    def __init__(self, connection: Connection, handle: Handle) -> None:
        super().__init__(LocalTransport())
        self._connection, self._handle = connection, handle

    def is_here(self, host: Host) -> bool:
        return False  # localhost is the machine that keeps the run.

    async def call(self, host: Host, op: str, data: bytes = b"", **arguments: object) -> object:
        reply = await self._connection.ask(requests.CallAgent(self._handle, host, op, data, arguments))
        if reply.refusal is not None:
            raise NodeError(host, reply.refusal)
        return reply.result if reply.data is None else reply.data


class ViaLink(RunLink):
    run: MirroredRun

    def __init__(self, folder: Path, connection: Connection, read_only: bool, status: RunStatus | None) -> None:
        """`status` is the last known; None for a run that is only here so far."""
        self._connection, self._handle = connection, Handle(folder.name, os.urandom(8).hex(), read_only)
        run = MirroredRun(folder, connection, self._handle)
        super().__init__(run, None, read_only, _RelayedFleet(connection, self._handle))
        self.via, self._status = connection.host.label, status
        self._copying = asyncio.Lock()
        self._is_in_use = self._is_in_step = False

    def last_known(self) -> RunStatus:
        status = self._status or blank_status(self.run, RunState.STARTING)
        return status if len(self.run.attempts()) >= status.attempt else replace(status, processes=[])

    async def ask(
        self, request: RunRequest[Result], progress: Progress = lambda _: None, starts: bool = False
    ) -> Result:
        if isinstance(request, Launch):
            await self._send_run(progress)
        kind = requests.Forward if request.is_repeatable else requests.ForwardOnce
        forward = kind(self._handle, type(request).__name__, to_json(request), starts)
        try:
            result = result_of(request, await self._ask_there(forward, progress))
        except (RankwatchError, asyncio.CancelledError):
            if not request.is_repeatable:  # Our caller says how the run now stands.
                with contextlib.suppress(RankwatchError):
                    await self._copy_after(await self._ask_there(requests.FindRun(self.run.id)))
            raise
        if isinstance(result, RunStatus):
            await self._copy_after(result)
        return result

    async def next_status(self, after: float) -> RunStatus:
        try:
            return await self._copy_after(await self._ask_there(requests.FollowRun(self._handle, after)))
        except (ConnectionLost, HostError) as error:
            # Many refused logins can lock an account.
            is_refused = isinstance(error, HostError) and error.cause != "unreachable"
            is_news = self.last_known().state != RunState.UNKNOWN
            await asyncio.sleep(0 if is_news else _REFUSED_AGAIN_S if is_refused else _TRY_AGAIN_S)
            reason = f"{self.via} cannot be reached. The run goes on there, and rankwatch keeps trying."
            lost = replace(self.last_known(), state=RunState.UNKNOWN, reason=reason, warnings=[str(error)], speed=None)
            self._status = replace(lost, finished=False, caught_up=True, at=after)
            return self._status

    async def refresh(
        self, patience_s: float = 30, logs_only: bool = False, exited: Process | None = None
    ) -> RunStatus:
        status = await self._ask_there(requests.RefreshRun(self._handle, patience_s, logs_only, exited))
        return await self._copy_after(status, whole=True)

    async def remove(self, force: bool, outputs: bool) -> list[str]:
        remarks = await self._ask_there(requests.RemoveRun(self._handle, force, outputs))
        shutil.rmtree(self.run.folder, ignore_errors=True)
        return remarks

    async def close(self, hands_over: bool = False) -> None:
        await self._finish_sending()
        if not self._is_in_use:
            return
        self._is_in_use = self._is_in_step = False
        if self._connection.is_open:  # Otherwise the other side has seen us go.
            with contextlib.suppress(RankwatchError):
                status = await self._connection.ask(requests.LeaveRun(self._handle))
                self.run.held_locks = ["background"] if status and status.supervised else []
                self._status = status or self._status

    async def _ask_there(self, request: ViaRequest[Result], progress: Progress = lambda _: None) -> Result:
        await self._finish_sending()
        self._is_in_use = True
        return await self._connection.ask(request, progress)

    async def _finish_sending(self) -> None:
        while self.run.sending:
            await asyncio.wrap_future(self.run.sending.pop(0))

    async def _copy_after(self, status: RunStatus, whole: bool = False) -> RunStatus:
        """Our copy then has all that the status speaks of, but perhaps not yet all of its logs."""
        async with self._copying:
            while not await self._copy_batch() and (whole or (self.wants_logs and status.finished)):
                pass
        self._status = status
        return status

    async def _copy_batch(self) -> bool:
        """Returns whether the copy is complete."""
        copy, is_in_step, self._is_in_step = None, self._is_in_step, False  # A batch may be lost on its way.
        if is_in_step:
            copy = await self._ask_there(requests.CopyRun(self._handle, None, self.wants_logs))
        while copy is None:
            have = await asyncio.to_thread(mirror.stamps_of, self.run.folder, True)
            copy = await self._ask_there(requests.CopyRun(self._handle, have, self.wants_logs))
        mirror.apply(self.run.folder, copy.changes)
        self.run.held_locks, self._is_in_step = copy.held_locks, True
        return copy.changes.is_complete

    async def _send_run(self, progress: Progress) -> None:
        """The job's folder and profile are this machine's, so they travel with it."""
        run, profile = self.run, load_profile(self.run.job.profile)
        uploads = {} if profile.is_ours else {requests.PROFILE_FILE: profile.path}
        try:
            if run.job.sync:
                progress(f"reading {run.job.sync}")
                await asyncio.to_thread(pack_of, StoredRun(run.folder), run.job.sync)
                uploads |= {name: run.folder / name for name in ("sync.pack", "sync.json")}
            for name, path in uploads.items():
                for piece in _pieces(name, path):
                    progress(f"sending to {self.via}: {size(piece.offset)} of {size(path.stat().st_size)}")
                    await self._connection.ask(requests.Upload(run.id, piece))
            progress(f"asking {self.via}")
            await self._connection.ask(requests.CreateRun(run.id, run.record))
        except BaseException:
            shutil.rmtree(run.folder)
            raise
        for name in ("sync.pack", "sync.json"):
            (run.folder / name).unlink(missing_ok=True)


def _pieces(name: str, path: Path) -> Iterator[mirror.Piece]:
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size or 1, _UPLOAD_BYTES):
            yield mirror.Piece(name, offset, file.read(_UPLOAD_BYTES), 0)
