"""Following one host's part of an attempt: its logs, traces and probe records into the store, and its facts."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from typing import Literal

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.link import Link
from rankwatch.backends.protocol.facts import PartFacts, ProcessState
from rankwatch.backends.protocol.following import Chunks, PartStream, StreamEvent
from rankwatch.backends.transport import HostError
from rankwatch.errors import RankwatchError
from rankwatch.store.attempt import ORDER_RECORD, Attempt
from rankwatch.waiting import within

_UNREACHABLE_S, _HANG_UP_S = 8, 25
_LONGEST_RETRY_S, _REFUSED_RETRY_S, _DISK_RETRY_S = 5, 60, 5
_ACKNOWLEDGE_BYTES, _PIECE_BYTES = 256 << 10, 1 << 20


class _OtherMachine(RankwatchError):
    pass


class Copier:
    def __init__(self, attempt: Attempt, index: int, fleet: Fleet, copies: bool, changed: Callable[[], None]) -> None:
        self.attempt, self.index, self.fleet = attempt, index, fleet
        self.host = attempt.plan.hosts[index]
        self.facts: PartFacts | None = None
        self.heard = 0.0  # when the facts came, on the monotonic clock
        self.is_locked_out = False
        self.disk_problem = ""
        self.unread_bytes = 0
        """Grows with traces, and with logs that are not being copied: signs of life that no reader sees."""
        self._copies, self._changed = copies, changed
        self._problem = ""
        self._silent_s = 0  # counted in our own waits, so that a sleep of this machine adds nothing
        self._is_current = False
        self._again = asyncio.Event()
        self._sizes: dict[str, int] = {}
        self._unacknowledged = 0
        plan = attempt.plan
        self._logs = {
            f"{process.key}.log": number
            for process in plan.by_host[index]
            if (number := plan.log_numbers.get(process.key)) is not None
        }
        self._traces = [f"trace/Trace.{process.rank}" for process in plan.by_host[index] if process.role == "worker"]
        self._probes = [f"{process.key}.probe" for process in plan.by_host[index] if process.role == "worker"]

    @property
    def problem(self) -> str:
        """Why the host cannot be asked now."""
        if self._silent_s >= _UNREACHABLE_S:
            return self._problem or f"{self.host.label}: unreachable: it does not answer"
        return self._problem

    @property
    def reachable(self) -> bool | None:
        return False if self.problem else (True if self.facts else None)

    @property
    def is_current(self) -> bool:
        """Whether all that the host had at the last `resync` is copied."""
        return self._is_current and not self.disk_problem

    @property
    def has_answered(self) -> bool:
        return self._is_current or bool(self.problem)

    @property
    def has_backlog(self) -> bool:
        """Whether what the host had at the last `resync` is still coming in."""
        return bool(self.facts) and not self.has_answered

    def resync(self) -> None:
        self._is_current, self._problem = False, ""
        self._again.set()

    async def run(self) -> None:
        pause = 0.25
        while True:
            try:
                await self._follow(await self._connect())
                pause = 0.25
            except RankwatchError as error:
                # Many refused logins can lock an account.
                cause = error.cause if isinstance(error, HostError) else "unreachable"
                refused = cause != "unreachable"
                self.is_locked_out = cause == "login refused" or isinstance(error, _OtherMachine)
                pause = min(2 * pause, _REFUSED_RETRY_S if refused else _LONGEST_RETRY_S) if self._problem else 0.25
                self._problem = str(error)
                self._changed()
                self._again.clear()
                with contextlib.suppress(TimeoutError):
                    await within(self._again.wait(), pause)

    def copy_from_shared_disk(self) -> None:
        """The last of the logs of a host that can no longer be asked, if this machine sees its folder."""
        folder = self.attempt.places[self.index].folder
        for name, offset in self._stored_sizes().items():
            with contextlib.suppress(OSError), open(f"{folder}/{name}", "rb") as file:
                file.seek(offset)
                while data := file.read(_PIECE_BYTES):
                    self._store(((name, offset, len(data)),), memoryview(data))
                    offset += len(data)

    async def _connect(self) -> Link:
        opening = asyncio.ensure_future(self.fleet.link(self.host))
        try:
            while not (await asyncio.wait([opening], timeout=1))[0]:
                self._silent_s += 1
            return opening.result()
        finally:
            opening.cancel()

    async def _follow(self, link: Link) -> None:
        """Returns when the stream should start anew."""
        self._again.clear()
        facts_only = not self._copies or bool(self.disk_problem and self._sizes)
        self._sizes = {} if facts_only else self._stored_sizes()
        self._unacknowledged, failures = 0, list[StreamEvent]()

        def receive(event: StreamEvent, data: bytes) -> None:
            if event.error:
                failures.append(event)
                self._again.set()
            elif not self._again.is_set():
                self._silent_s = 0
                if event.facts:
                    self._take_facts(event.facts)
                else:
                    self._take_chunks(event.chunks, data, stream)

        stream = PartStream(link, self.attempt.part(self.index), self._sizes, receive)
        again, waited = asyncio.ensure_future(self._again.wait()), 0
        ends: list[asyncio.Future[HostError] | asyncio.Task[Literal[True]]] = [link.lost, again]
        try:
            while not (await asyncio.wait(ends, timeout=1, return_when=asyncio.FIRST_COMPLETED))[0]:
                self._silent_s, waited = self._silent_s + 1, waited + 1
                if min(self._silent_s, waited) >= _HANG_UP_S:
                    link.close(f"no answer in {_HANG_UP_S} s")
                if facts_only and self._copies and waited >= _DISK_RETRY_S:
                    return
        finally:
            again.cancel()
            stream.close()
        if link.lost.done():
            raise link.lost.result()
        if failures:
            kind = _OtherMachine if failures[0].is_other_machine else RankwatchError
            raise kind(f"{self.host.label}: {failures[0].error}")

    def _stored_sizes(self) -> dict[str, int]:
        sizes = dict.fromkeys([*self._logs, *self._traces, *self._probes], 0)
        for name in sizes:
            with contextlib.suppress(OSError):
                sizes[name] = os.stat(f"{self.attempt.folder}/{name}").st_size
        # A crash may have come between a log's bytes and their record. An empty record makes readers catch up.
        marks = [ORDER_RECORD.pack(at, 0, sizes[name], time.time()) for name, at in self._logs.items() if sizes[name]]
        with contextlib.suppress(OSError):
            self._record(marks)
        return sizes

    def _take_facts(self, facts: PartFacts) -> None:
        was_current, earlier = self._is_current, self.facts
        self.facts, self.heard, self._problem, self.is_locked_out = facts, time.monotonic(), "", False
        self._is_current |= not facts.behind
        if earlier and (self.disk_problem or not self._copies):
            self.unread_bytes += _logged(facts) - _logged(earlier)
        elif earlier:
            keys = self._unread_logs(facts)
            self.unread_bytes += _logged(facts, keys) - _logged(earlier, keys)
        if self._sizes and not facts.behind:
            self.disk_problem = ""
        if not earlier or was_current != self._is_current or _states(earlier) != _states(facts):
            self._changed()

    def _unread_logs(self, facts: PartFacts) -> set[str]:
        """The keys of ranks that are not in the plan yet, and of a launcher that goes on with no rank running."""
        ranks = {key: seen for key, seen in facts.processes.items() if seen.claim}
        if ranks and all(seen.state == ProcessState.EXITED for seen in ranks.values()):
            return facts.processes.keys() - ranks.keys()
        return {key for key in ranks if f"{key}.log" not in self._logs}

    def _take_chunks(self, chunks: Chunks, data: bytes, stream: PartStream) -> None:
        try:
            self._store(chunks, memoryview(data))
        except OSError as error:
            self.disk_problem = f"{error.strerror}: {self.attempt.folder}"
            self._again.set()
        self._unacknowledged += len(data)
        if self._unacknowledged >= _ACKNOWLEDGE_BYTES:
            stream.acknowledge(self._unacknowledged)
            self._unacknowledged = 0

    def _store(self, chunks: Chunks, data: memoryview) -> None:
        records, now = [], time.time()
        try:
            for name, offset, length in chunks:
                if name.startswith("trace/"):
                    self.unread_bytes += length
                    if not offset:
                        (self.attempt.folder / "trace").mkdir(exist_ok=True)
                _write(f"{self.attempt.folder}/{name}", data[:length], offset)
                data = data[length:]
                if name in self._logs:
                    records.append(ORDER_RECORD.pack(self._logs[name], length, offset, now))
        finally:
            self._record(records)

    def _record(self, records: list[bytes]) -> None:
        if records:
            _write(str(self.attempt.order_path), memoryview(b"".join(records)), None)


def _write(path: str, data: memoryview, offset: int | None) -> None:
    """With no offset, write after the last whole order record."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        if offset is None:
            offset = os.fstat(descriptor).st_size // ORDER_RECORD.size * ORDER_RECORD.size
        while data:
            written = os.pwrite(descriptor, data, offset)
            data, offset = data[written:], offset + written
    finally:
        os.close(descriptor)


def _logged(facts: PartFacts, keys: set[str] | None = None) -> int:
    return sum(process.size or 0 for key, process in facts.processes.items() if keys is None or key in keys)


def _states(facts: PartFacts) -> object:
    return facts.marks, [process.state for process in facts.processes.values()]
