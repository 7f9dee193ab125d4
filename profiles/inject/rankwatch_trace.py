"""Time the phases of a training loop, for `rankwatch trace`. One file, no dependencies.

    import rankwatch_trace as trace

    for step in range(steps):
        with trace.phase("batch_read"):
            batch = read()
        with trace.phase("forward"):
            loss = model(batch)
        ...
        trace.end_batch(tracelen=len(batch))

Call it from one thread. It does nothing unless RANKWATCH_TRACE_DIR is set; then it appends a row per batch to
Trace.$RANK in that folder.
"""

import os
import time
from time import perf_counter
from typing import Callable, List, Optional, Set

# In the order of a row's columns.
PHASES = ("loss_allreduce", "optimizer", "gradient_allreduce", "backward", "forward", "batch_read")
LOSS_ALLREDUCE, OPTIMIZER, GRADIENT_ALLREDUCE, BACKWARD, FORWARD, BATCH_READ, UNTIMED = range(7)

_ROW = b"Trace" + b",%d" * 12 + b"\n"
_warned: Set[str] = set()


def warn_once(message: str) -> None:
    if message not in _warned:
        _warned.add(message)
        try:
            os.write(2, f"rankwatch: {message}\n".encode("utf-8", "replace"))
        except OSError:
            return


class Recorder:
    """A stopwatch that is in exactly one phase at a time, so that no moment is counted twice."""

    def __init__(self, folder: Optional[str], numbering: Optional[Callable[[], int]] = None) -> None:
        self._numbering = numbering
        self.folder = os.path.abspath(folder) if folder else None
        self.used = False
        self.current = UNTIMED
        self._pid = os.getpid()
        self._file = -1
        self._rank = 0
        self._seqno = 0
        self.restart_batch()

    def restart_batch(self) -> None:
        """Forget what has been timed since the last row."""
        self.spent = [0.0] * (UNTIMED + 1)
        self.since = self._start = perf_counter()

    def switch(self, phase: int, now: Optional[float] = None) -> int:
        """Go into a phase, and return the one that was left."""
        now = now or perf_counter()
        left = self.current
        self.spent[left] += now - self.since
        self.since = now
        self.current = phase
        return left

    def end_batch(self, tracelen: int, arsize: int) -> None:
        self.switch(self.current)
        if os.getpid() != self._pid and os.environ.get("RANKWATCH_RANK", "").endswith(f" {os.getpid()}"):
            self._pid, self._file = os.getpid(), -1  # This fork is a rank of its own.
        if self.folder is None or os.getpid() != self._pid:
            return
        if self._numbering:
            self._seqno = self._numbering()
        duration = self.since - self._start
        try:
            if self._file < 0:
                self._open(self.folder)
            head = (self._rank, self._seqno, tracelen, (time.time() - duration) * 1e6, duration * 1e6)
            # Unbuffered: the last rows before a hang or a kill are the ones that people want.
            os.write(self._file, _ROW % (*head, *[seconds * 1e6 for seconds in self.spent[:UNTIMED]], arsize))
        except (OSError, TypeError, ValueError, OverflowError) as error:
            warn_once(f"tracing stops, and the job goes on: {error}")
            self.folder = None
        self._seqno += 1
        self.restart_batch()

    def _open(self, folder: str) -> None:
        found = os.environ.get("RANKWATCH_RANK", "").split()  # Under mp.spawn, RANK is the parent's.
        self._rank = int(found[1] if found else os.environ.get("RANK", "0"))
        os.makedirs(folder, exist_ok=True)
        path = os.path.join(folder, f"Trace.{self._rank}")
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)


class _Nothing:
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        pass


class _Phase(_Nothing):
    def __init__(self, index: int) -> None:
        self._index = index

    def __enter__(self) -> None:
        if not recorder.used:
            recorder.used = True
            recorder.restart_batch()
        _outer.append(recorder.switch(self._index))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        recorder.switch(_outer.pop())


recorder = Recorder(os.environ.get("RANKWATCH_TRACE_DIR"))
_outer: List[int] = []
_NOTHING = _Nothing()
_phases = {name: _Phase(index) if recorder.folder else _NOTHING for index, name in enumerate(PHASES)}


def phase(name: str) -> _Nothing:
    """A `with` block whose time goes to one of PHASES. A phase inside another pauses the outer one."""
    try:
        return _phases[name]
    except KeyError:
        if recorder.folder:
            warn_once(f"there is no phase {name!r}, so it is not timed. The phases: {', '.join(PHASES)}")
        return _NOTHING


def end_batch(tracelen: int = 0, arsize: int = 0) -> None:
    """Write the batch's row. `tracelen` is the size of its input, `arsize` the number of 4-byte values reduced."""
    if recorder.folder:
        recorder.used = True
        recorder.end_batch(tracelen, arsize)
