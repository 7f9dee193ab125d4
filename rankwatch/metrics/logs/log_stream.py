"""An attempt's stored logs as a stream to print, picked up each time where it was left."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from rankwatch.job.plan import Process
from rankwatch.metrics.logs.log_text import last_redraw
from rankwatch.store.attempt import ORDER_RECORD, Attempt
from rankwatch.text import printable

_PIECE = 1 << 20


class ProcessLog(Struct, frozen=True):
    role: str
    rank: int
    host: str
    attempt: int
    text: str


class LogStream:
    """One process's log, or with none all of them, labelled. Unless `exact`, in whole, printable lines."""

    def __init__(self, attempt: Attempt, process: Process | None = None, exact: bool = False) -> None:
        self.attempt, self._exact, self._is_merged = attempt, exact, process is None
        self._processes = [process] if process else attempt.plan.processes
        self._offsets = Counter[str]()  # by key
        self._unfinished: dict[str, bytes] = {}
        self._cursor = 0

    def read(self, is_last: bool) -> Iterator[bytes]:
        """What is new. `is_last` gives unfinished lines too."""
        self._follow_plan()
        for number, end in self._arrivals() if self._is_merged else ():
            if number >= len(self.attempt.plan.logs):
                self._follow_plan()
            yield from self._advance(self.attempt.plan.logs[number], end)
        for process in self._processes if is_last or not self._is_merged else ():
            yield from self._advance(process, None)
            if is_last and self._unfinished.get(process.key):
                yield self._lines(process, b"\n")

    def _follow_plan(self) -> None:
        """Once ranks are found, a number may stand for another process."""
        if self.attempt.is_outdated():
            self.attempt, wanted = Attempt(self.attempt.folder), self._processes[0]
            plan = self.attempt.plan
            same = [process for process in plan.processes if (process.role, process.rank) == (wanted.role, wanted.rank)]
            self._processes = plan.processes if self._is_merged else same or [wanted]

    def _arrivals(self) -> Iterator[tuple[int, int]]:
        size = ORDER_RECORD.size
        with contextlib.suppress(FileNotFoundError), self.attempt.order_path.open("rb") as order:
            last = os.fstat(order.fileno()).st_size // size * size
            while data := os.pread(order.fileno(), min(4096 * size, last - self._cursor), self._cursor):
                self._cursor += len(data)
                yield from ((index, offset + length) for index, length, offset, _ in ORDER_RECORD.iter_unpack(data))

    def _advance(self, process: Process, end: int | None) -> Iterator[bytes]:
        with contextlib.suppress(FileNotFoundError), self.attempt.log_path(process).open("rb", 0) as log:
            end = os.fstat(log.fileno()).st_size if end is None else end
            while data := os.pread(
                log.fileno(), max(0, min(_PIECE, end - self._offsets[process.key])), self._offsets[process.key]
            ):
                self._offsets[process.key] += len(data)
                yield data if self._exact else self._lines(process, data)

    def _lines(self, process: Process, data: bytes) -> bytes:
        *lines, rest = (self._unfinished.get(process.key, b"") + data).split(b"\n")
        if len(rest) > _PIECE:
            lines, rest = [*lines, rest], b""
        self._unfinished[process.key] = rest
        label = f"[{process.rank if process.role == 'worker' else process.name}] " if self._is_merged else ""
        shown = (printable((last_redraw(line) if b"\r" in line else line).decode("utf-8", "replace")) for line in lines)
        return "".join(f"{label}{line}\n" for line in shown).encode()

    @property
    def has_ended(self) -> bool:
        """Whether the attempt is over, and what its hosts could give is stored."""
        return self.attempt.settlement() is not None

    def whole_logs(self) -> list[ProcessLog]:
        self._follow_plan()
        logs = []
        for process in self._processes:
            path, host = self.attempt.log_path(process), self.attempt.plan.hosts[process.host].label
            text = path.read_bytes().decode("utf-8", "replace") if path.exists() else ""
            logs.append(ProcessLog(process.role, process.rank, host, self.attempt.number, text))
        return logs
