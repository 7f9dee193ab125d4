"""Readings from `nvidia-smi`, which may be absent or hang for good. Nobody waits for it, and one query runs at a time.

A host without it has `ABSENT` as its problem. Whatever the driver does not say is None, the processes too.
"""

import contextlib
import os
import pwd
import re
import subprocess
import threading
import time
from typing import Dict, List, Optional

from .light import shapes

ABSENT = "nvidia-smi is not on the PATH"
NOT_YET = "nvidia-smi has not answered yet"
_GPU_FIELDS = "index,uuid,utilization.gpu,memory.used,memory.total,temperature.gpu,name"  # A name may hold a comma.
_PROCESS_FIELDS = "gpu_uuid,pid,used_gpu_memory"
_CLOCK_FIELDS = "uuid,clocks.sm,clocks_throttle_reasons.active"
_THROTTLES = ((0x60, "heat"), (0x88, "its hardware"), (0x04, "its power limit"))  # NVML's bits
_MIB = 1 << 20


class _NoReading(Exception):
    pass


class Reader:
    def __init__(self, every_s: float = 3, patience_s: float = 15) -> None:
        self._every_s, self._patience_s = every_s, patience_s
        self._lock = threading.Lock()
        self._query: Optional[threading.Thread] = None
        self._clock_query: Optional[threading.Thread] = None
        self._began = self._ended = float("-inf")
        self._gpus: Optional[List[shapes.Gpu]] = None
        self._problem: Optional[str] = NOT_YET

    def latest(self) -> shapes.GpuReading:
        # A driver that is slow to answer is asked less often.
        self._refresh(max(self._every_s, 2 * (self._ended - self._began)) if self._ended > self._began else 0)
        return self._reading()

    def fresh(self, wait_s: float) -> shapes.GpuReading:
        self._refresh(0).join(wait_s)
        return self._reading()

    def clocks(self, wait_s: float) -> Dict[str, Dict[str, object]]:
        """By uuid. A query of its own, so that a driver without these fields still gives the other readings."""
        said: List[str] = []

        def ask() -> None:
            with contextlib.suppress(_NoReading):
                said.append(self._ask("--query-gpu=" + _CLOCK_FIELDS))

        if not (self._clock_query and self._clock_query.is_alive()):
            self._clock_query = threading.Thread(target=ask, daemon=True)
            self._clock_query.start()
            self._clock_query.join(wait_s)
        return parse_clocks("".join(said))

    def _reading(self) -> shapes.GpuReading:
        with self._lock:
            now = time.monotonic()
            if self._began > self._ended and now - self._began > self._patience_s:
                return {"gpus": None, "problem": "nvidia-smi hangs", "age_s": None}
            age_s = None if self._gpus is None else round(now - self._ended, 2)
            return {"gpus": self._gpus, "problem": self._problem, "age_s": age_s}

    def _refresh(self, older_than_s: float) -> threading.Thread:
        with self._lock:
            now = time.monotonic()
            if self._query is None or (not self._query.is_alive() and now - self._ended >= older_than_s):
                self._began = now
                self._query = threading.Thread(target=self._take, daemon=True)
                self._query.start()
            return self._query

    def _take(self) -> None:
        try:
            gpus, problem = self._read(), None
        except _NoReading as error:
            gpus, problem = None, str(error)
        with self._lock:
            self._gpus, self._problem, self._ended = gpus, problem, time.monotonic()

    def _read(self) -> Optional[List[shapes.Gpu]]:
        said = self._ask("--query-gpu=" + _GPU_FIELDS)
        gpus = parse_gpus(said)
        if not gpus and "No devices were found" not in said:
            raise _NoReading("nvidia-smi says: " + (" ".join(said.split())[:200] or "nothing"))
        with contextlib.suppress(_NoReading):  # The figures stand, and the processes stay unknown.
            add_processes(gpus, self._ask("--query-compute-apps=" + _PROCESS_FIELDS) if gpus else "")
        return gpus

    def _ask(self, query: str) -> str:
        """A time-out kills the program and waits for it, so one that is stuck in the driver has no successor."""
        try:
            done = subprocess.run(
                ["nvidia-smi", query, "--format=csv,noheader,nounits"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=self._patience_s,
            )
        except FileNotFoundError:
            raise _NoReading(ABSENT) from None
        except subprocess.TimeoutExpired:
            raise _NoReading("nvidia-smi hangs") from None
        except OSError as error:
            raise _NoReading("nvidia-smi cannot be run: {}".format(error.strerror)) from None
        return done.stdout.decode("utf-8", "replace") or ("exit status %d" % done.returncode if done.returncode else "")


def parse_gpus(text: str) -> List[shapes.Gpu]:
    """Other lines are skipped: with one GPU off the bus, nvidia-smi complains and still lists the rest."""
    rows = ([cell.strip() for cell in line.split(",", 6)] for line in text.splitlines())
    return [
        {
            "index": _number(row[0]),
            "uuid": _word(row[1]),
            "name": _word(row[6]),
            "use_pct": _number(row[2]),
            "memory_used": _number(row[3], _MIB),
            "memory_total": _number(row[4], _MIB),
            "temperature": _number(row[5]),
            "processes": None,
        }
        for row in rows
        if len(row) == 7 and _number(row[0]) is not None
    ]


def parse_clocks(text: str) -> Dict[str, Dict[str, object]]:
    clocks: Dict[str, Dict[str, object]] = {}
    for uuid, megahertz, reasons in re.findall(r"(?m)^(GPU-\S+), (\d{1,6}), 0x([0-9a-fA-F]{1,16})\s*$", text):
        throttle = next((name for bits, name in _THROTTLES if int(reasons, 16) & bits), None)
        clocks[uuid] = {"clock_mhz": int(megahertz), "throttled_by": throttle}
    return clocks


def add_processes(gpus: List[shapes.Gpu], text: str) -> None:
    rows = [[cell.strip() for cell in line.split(",")] for line in text.splitlines() if line.strip()]
    known = [row for row in rows if len(row) == 3 and _number(row[1]) is not None]
    if rows and not known:
        return
    for gpu in gpus:
        gpu["processes"] = [_process(row) for row in known if row[0] == gpu["uuid"]]


def _process(row: List[str]) -> shapes.GpuProcess:
    pid, memory = _number(row[1]) or 0, _number(row[2], _MIB)
    try:
        uid = os.stat("/proc/%d" % pid).st_uid
    except OSError:
        # It has ended, is hidden from us, or lives in another container.
        return {"pid": pid, "user": None, "mine": None, "memory": memory}
    try:
        user = pwd.getpwuid(uid).pw_name
    except KeyError:
        user = str(uid)
    return {"pid": pid, "user": user, "mine": uid == os.getuid(), "memory": memory}


def _number(cell: str, unit: int = 1) -> Optional[int]:
    whole = re.fullmatch(r"([0-9]{1,12})(\.[0-9]*)?", cell)
    return int(whole.group(1)) * unit if whole else None


def _word(cell: str) -> Optional[str]:
    return None if not cell or cell.startswith("[") or cell == "N/A" else cell


_reader = Reader()


def latest() -> shapes.GpuReading:
    """The last reading, at once. One that is a few seconds old is renewed in the background."""
    return _reader.latest()


def clocks(seconds: float) -> Dict[str, Dict[str, object]]:
    """Each GPU's `clock_mhz` and what it is `throttled_by`, if nvidia-smi answers within `seconds`."""
    return _reader.clocks(seconds)


def gpus(seconds: float = 3) -> shapes.GpuReading:
    """A new reading if it comes within `seconds`; else the last, with its age."""
    return _reader.fresh(seconds)
