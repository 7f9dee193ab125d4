"""Asking the probe in a job's Python for stacks. profiles/inject/rankwatch_probe.py is the other end.

Jobs from before the probe have none of its files, and are never signalled: their handler can crash them.
"""

import contextlib
import os
import signal
import time
from typing import Callable, Dict, List, Optional, Tuple

from . import facts, procs
from .part import size_of
from .procs import Process

# The first two are the same in the probe.
_SIGNAL = getattr(signal, "SIGRTMIN", 0) + 8
FINISHED = "The program has ended, and Python is exiting.\n"
HOLDS_GIL = "A long call holds the GIL.\n"
MAX_BYTES = 256 << 10
_WATCH_S = 0.1
_GIL_TRIES = 4  # A thread that waits for the GIL wakes every 5 ms to ask for it.


class Probe:
    """A process's probe, known by the files in the folder that the process has open."""

    def __init__(self, process: Process, folder: str) -> None:
        self.process = process
        folder = os.path.realpath(folder)
        paths = set(procs.open_files(process.pid).values())
        # A forked child has its parent's files but no thread, and a container has pids of its own.
        own_pid = _status(process.pid, process.pid).get("NSpid", str(process.pid)).split()[-1]
        prefix = os.path.join(folder, own_pid + "-")
        fifos = sorted(path for path in paths if path.startswith(prefix) and path.endswith(".fifo"))
        self._name = fifos[0][: -len(".fifo")] if fifos else ""
        self._can_dump = self._name + ".main.txt" in paths
        self._earlier = b""
        self._dump_offset = 0
        self.listens = bool(fifos)
        self.can_answer = self.listens and process.state not in "Tt"  # A stopped one would, only when it goes on.
        self.has_finished = folder in paths and not fifos

    def ask(self) -> None:
        self._earlier = _read(self._name + ".txt").partition(b"\n")[0]
        with contextlib.suppress(OSError):
            fifo = os.open(self._name + ".fifo", os.O_RDWR | os.O_NONBLOCK)
            try:
                os.write(fifo, b"?")
            finally:
                os.close(fifo)

    def answer(self) -> Optional[str]:
        content = _read(self._name + ".txt")
        number, _, dump = content.partition(b"\n")
        return self._counted(dump, len(content) + 1) if dump and number != self._earlier else None

    def switches(self) -> Tuple[int, int]:
        """How often the main thread and the probe's have gone to sleep."""
        pid = self.process.pid
        threads = (_status(pid, thread) for thread in _threads(pid) if thread != pid)
        # The probe's is the oldest that blocks signals.
        ours = next((status for status in threads if _has_signal(status, "SigBlk")), {})
        return _sleeps(_status(pid, pid)), _sleeps(ours)

    def signal_if_computing(self, main_sleeps: int) -> bool:
        """Signal a main thread that has run without a pause since it had slept so often.

        While it ignores requests for the GIL, it is inside one call, so its frames stand still. And a thread that
        runs is in no blocking call that the signal could cut short.
        """
        self._dump_offset = size_of(self._name + ".main.txt")
        main = _status(self.process.pid, self.process.pid)
        is_computing = main.get("State", "").startswith("R") and _sleeps(main) == main_sleeps
        if not (is_computing and self._can_dump and _has_signal(main, "SigCgt")) or _has_signal(main, "SigBlk"):
            return False
        procs.send_signal(self.process, _SIGNAL)  # Linux gives it to the main thread, which does not block it.
        return True

    def signalled_dump(self) -> Optional[str]:
        """It is written in small pieces, so it is whole once it has stopped growing."""
        path = self._name + ".main.txt"
        dump = _read(path, self._dump_offset)
        if not dump:
            return None
        time.sleep(0.01)
        return self._counted(dump, len(dump)) if size_of(path) == self._dump_offset + len(dump) else None

    def _counted(self, dump: bytes, moved: int) -> str:
        facts.dumped[self.process.pid] = facts.dumped.get(self.process.pid, 0) + moved
        return os.fsdecode(dump[-MAX_BYTES:])  # The main thread comes last.


def answers(probes: Dict[str, Probe], wait_s: float) -> Dict[str, str]:
    for probe in probes.values():
        probe.ask()
    return _collect(probes, Probe.answer, wait_s)


def of_gil_holders(probes: Dict[str, Probe], spied: Dict[str, str], wait_s: float) -> Dict[str, str]:
    """For probes that have not answered and are seen to wait for the GIL: that fact, and what stack can be had."""
    if not probes:
        return {}
    before = {key: probe.switches() for key, probe in probes.items()}
    time.sleep(_WATCH_S)
    late = _collect(probes, Probe.answer, 0)
    held = [key for key in probes if key not in late and probes[key].switches()[1] - before[key][1] >= _GIL_TRIES]
    signalled = {
        key: probes[key] for key in held if key not in spied and probes[key].signal_if_computing(before[key][0])
    }
    dumps = dict(spied, **_collect(signalled, Probe.signalled_dump, wait_s))
    return dict(late, **{key: dumps.get(key, "") + HOLDS_GIL for key in held})


def _collect(probes: Dict[str, Probe], read: Callable[[Probe], Optional[str]], wait_s: float) -> Dict[str, str]:
    dumps: Dict[str, str] = {}
    began = time.monotonic()
    while True:
        found = {key: read(probe) for key, probe in probes.items() if key not in dumps}
        dumps.update((key, dump) for key, dump in found.items() if dump)
        waited = time.monotonic() - began
        if len(dumps) == len(probes) or waited >= wait_s:
            return dumps
        time.sleep(0.001 + waited / 10)


def _read(path: str, offset: int = 0) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read()
    except OSError:
        return b""


def _threads(pid: int) -> List[int]:
    """The oldest first."""
    try:
        return [int(name) for name in os.listdir("/proc/%d/task" % pid)]
    except OSError:
        return []


def _status(pid: int, thread: int) -> Dict[str, str]:
    lines = os.fsdecode(procs.read_proc(pid, "task/%d/status" % thread)).splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def _sleeps(status: Dict[str, str]) -> int:
    return int(status.get("voluntary_ctxt_switches", 0))


def _has_signal(status: Dict[str, str], mask: str) -> bool:
    return bool(int(status.get(mask, "0"), 16) >> (_SIGNAL - 1) & 1)
