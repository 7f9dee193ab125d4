"""What is stored of one launch of a run. docs/storage.md describes the files."""

import contextlib
import os
import struct
import time
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from msgspec import Struct, field

from rankwatch import files, settings
from rankwatch.backends.protocol.ending import Survivor
from rankwatch.backends.protocol.facts import PartFacts
from rankwatch.backends.protocol.part import Machine, Part
from rankwatch.job.found_ranks import FoundRank, with_found
from rankwatch.job.plan import LaunchPlan, Process
from rankwatch.store.diagnosis import Diagnosis, Suspect
from rankwatch.store.records import Records
from rankwatch.store.state import RunState
from rankwatch.typed_json import to_json

ORDER_RECORD = struct.Struct("<IIQd")
"""One chunk copied: index in the plan's `logs`, length, offset in that process's log, wall time of arrival."""


class ResumedFrom(Struct, frozen=True):
    step: int | None
    path: str
    host: str | None


class AttemptRecord(Struct, frozen=True):
    token: str
    plan: LaunchPlan
    automatic: bool  # whether the policy started it
    resume: ResumedFrom | None
    created: float


class Place(Struct, frozen=True):
    """Where one host's part runs."""

    cwd: str
    hostname: str
    machine: Machine | None = None  # The first release stored only the host name.
    folder: str = ""  # the part's own
    sync: str | None = None  # the copy of --sync
    address: str | None = None  # the first host's
    own_address: str | None = None
    port: int | str | None = None  # text only in a dry run
    preset: tuple[str, ...] = ()  # the profile's defaults for which the host has a value already
    gpu_memory: dict[str, int] = {}


class Ready(Struct, frozen=True):
    """Every host is prepared. Until this is stored, no rank has started anywhere."""

    places: list[Place]
    warnings: list[str] = []


class MetricsFile(Struct, frozen=True):
    """A file in which the job writes its metrics, such as TensorBoard's."""

    path: str  # on the host
    part: int
    rank: int  # -1 for one that the user named, and that no rank is seen to write
    copy: str


class Started(Struct, frozen=True):
    at: float
    pids: dict[str, int]  # by key


class Interruption(StrEnum):
    """How a scheduler ended an attempt that had not failed. The run goes on, and uses up none of its restarts."""

    TIME_LIMIT = "time-limit"
    TAKEN_BACK = "taken-back"


class End(Struct, frozen=True):
    """Why an attempt ends. It is decided once, before its processes are ended."""

    state: RunState
    reason: str = ""
    may_retry: bool = False
    grace: float | None = None
    diagnosis: Diagnosis | None = None
    after_stall: bool = False
    at: float = field(default_factory=time.time)
    interruption: Interruption | None = None


def blame_hosts(causes: dict[str, str], reason: str, may_retry: bool = True) -> End:
    suspects = tuple(Suspect("host", None, host, cause) for host, cause in causes.items())
    return End(RunState.FAILED, reason, may_retry, grace=1, diagnosis=Diagnosis(suspects))


class Cleanup(Struct, frozen=True):
    """What the latest kill saw."""

    facts: list[PartFacts | None]  # by host
    survivors: list[Survivor] = []
    unreachable: dict[str, str] = {}  # the error, by host label

    @property
    def confirmed(self) -> bool:
        return not self.survivors and not self.unreachable

    def has_confirmed(self, host: str) -> bool:
        return host not in self.unreachable and all(survivor.host != host for survivor in self.survivors)

    def problems(self) -> list[str]:
        alive = [f"pid {left.pid} on {left.host} survived KILL (state {left.state})" for left in self.survivors]
        return alive + [f"processes may be left on {error}" for error in self.unreachable.values()]


class Settlement(Struct, frozen=True):
    """An ended attempt's logs are in, and the policy has decided what follows."""

    complete: bool  # False while a host has yet to confirm, or to hand over its logs
    retry_at: float | None = None
    note: str = ""
    reach: list[float] | None = None  # the last epoch and step


class Attempt(Records):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.number = int(folder.name)
        self.order_path = folder / "order"
        self._end: End | None = None
        self._ready: Ready | None = None
        self._is_complete = False
        self._ranks_version: tuple[int, ...] | None = None

    @cached_property
    def record(self) -> AttemptRecord:
        return self.require("attempt", AttemptRecord, f"Attempt {self.number}")

    @cached_property
    def plan(self) -> LaunchPlan:
        """With the ranks that had been found when it was first read. See `is_outdated`."""
        return with_found(self.record.plan, self.found_ranks)

    @cached_property
    def found_ranks(self) -> dict[str, FoundRank]:
        self._ranks_version = self._stored_ranks_version()
        return self.read("ranks", dict[str, FoundRank]) or {}

    def record_ranks(self, found: dict[str, FoundRank]) -> None:
        (self.folder / "cache").unlink(missing_ok=True)  # It holds series by the ranks that there were.
        self.write("ranks", found)

    def is_outdated(self) -> bool:
        """Whether other ranks have been found since. The run then gives a new Attempt, so no plan ever changes."""
        return self._ranks_version is not None and self._ranks_version != self._stored_ranks_version()

    def _stored_ranks_version(self) -> tuple[int, ...]:
        with contextlib.suppress(OSError):
            status = os.stat(f"{self.folder}/ranks.json")
            return status.st_ino, status.st_mtime_ns, status.st_size
        return ()

    def log_path(self, process: Process) -> Path:
        return self.folder / f"{process.key}.log"

    def probe_path(self, process: Process) -> Path:
        return self.folder / f"{process.key}.probe"

    def metrics_files(self) -> list[MetricsFile]:
        return self.read("metrics", list[MetricsFile]) or []

    def metrics_path(self, file: MetricsFile) -> Path:
        return self.folder / "metrics" / file.copy

    def tail(self, process: Process, count: int = 64 << 10) -> str:
        try:
            with self.log_path(process).open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - count))
                return log.read(count).decode("utf-8", "replace")
        except FileNotFoundError:
            return ""

    def part(self, index: int) -> Part:
        """What names one host's part of this attempt to its agent."""
        root = str(settings.home() / "node") if self.plan.hosts[index].is_local else None
        machine = None
        if ready := self.ready():
            machine = ready.places[index].machine or {"hostname": ready.places[index].hostname}
        return Part(root, self.folder.parent.parent.name, self.number, index, self.record.token, machine)

    def ready(self) -> Ready | None:
        self._ready = self._ready or self.read("ready", Ready)
        return self._ready

    @property
    def places(self) -> list[Place]:
        """By host; none until the attempt is ready."""
        return ready.places if (ready := self.ready()) else []

    @property
    def launch_warnings(self) -> list[str]:
        return ready.warnings if (ready := self.ready()) else []

    def has_started(self) -> bool:
        return (self.folder / "started.json").exists()

    def started(self) -> Started | None:
        return self.read("started", Started)

    def end(self) -> End | None:
        self._end = self._end or self.read("end", End)
        return self._end

    def conclude(self, end: End) -> bool:
        """Record the end, unless another was recorded first."""
        return files.create_json(self.folder / "end.json", to_json(end))

    def cleanup(self) -> Cleanup | None:
        return self.read("cleanup", Cleanup)

    def is_confirmed_gone(self) -> bool:
        """Whether a kill has seen, on every host, that none of its processes is left."""
        return bool((cleanup := self.cleanup()) and cleanup.confirmed)

    def assumed_gone(self) -> list[str]:
        """The hosts on which the user's word stands in for a confirmed kill."""
        return self.read("assumed-gone", list[str]) or []

    def doubted(self) -> list[str]:
        """The hosts that answered the latest kill, but could not confirm it. They are not lost, so no spare helps."""
        return self.read("doubted", list[str]) or []

    def is_released(self) -> bool:
        """Whether Slurm has taken its nodes back, which ended all that it had left there."""
        return (self.folder / "released.json").exists()

    def set_released(self) -> None:
        self.write("released", True)

    def settlement(self) -> Settlement | None:
        return self.read("settled", Settlement)

    def is_complete(self) -> bool:
        """Whether its processes are confirmed gone and all its logs are here."""
        self._is_complete = self._is_complete or bool((settled := self.settlement()) and settled.complete)
        return self._is_complete
