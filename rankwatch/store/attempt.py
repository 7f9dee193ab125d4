"""What is stored of one launch of a run. docs/storage.md describes the files."""

import os
import struct
import time
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from rankwatch import files
from rankwatch.job.plan import LaunchPlan, Process
from rankwatch.store.diagnosis import Diagnosis, Suspect
from rankwatch.typed_json import from_json

ORDER_RECORD = struct.Struct("<IIQd")
"""One chunk copied: process index, length, offset in that process's log, wall time of arrival."""


@dataclass(frozen=True)
class End:
    """Why an attempt ends. It is decided once, before its processes are ended."""

    state: str
    reason: str = ""
    may_retry: bool = False
    grace: float | None = None
    diagnosis: Diagnosis | None = None
    after_stall: bool = False
    at: float = field(default_factory=time.time)


def blame_hosts(causes: dict[str, str], reason: str, may_retry: bool = True) -> End:
    suspects = tuple(Suspect("host", None, host, cause) for host, cause in causes.items())
    return End("failed", reason, may_retry, 1, Diagnosis(suspects))


@dataclass(frozen=True)
class Cleanup:
    """What the latest kill saw."""

    facts: list[dict[str, Any] | None]  # by host
    survivors: list[dict[str, Any]] = field(default_factory=list)
    unreachable: dict[str, str] = field(default_factory=dict)  # the error, by host label

    @property
    def confirmed(self) -> bool:
        return not self.survivors and not self.unreachable

    def has_confirmed(self, host: str) -> bool:
        return host not in self.unreachable and all(survivor["host"] != host for survivor in self.survivors)

    def problems(self) -> list[str]:
        alive = [f"pid {p['pid']} on {p['host']} survived KILL (state {p['state']})" for p in self.survivors]
        return alive + [f"processes may be left on {error}" for error in self.unreachable.values()]


@dataclass(frozen=True)
class Settlement:
    """An ended attempt's logs are in, and the policy has decided what follows."""

    complete: bool  # False while a host has yet to confirm, or to hand over its logs
    retry_at: float | None = None
    note: str = ""
    reach: list[float] | None = None  # the last epoch and step


class Attempt:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.number = int(folder.name)
        self.order_path = folder / "order"
        self._end: End | None = None
        self._ready: dict[str, Any] | None = None
        self._is_complete = False

    @cached_property
    def record(self) -> dict[str, Any]:
        """token, plan, created, automatic (whether the policy started it) and resume (its snapshot, if any)."""
        return dict(files.read_json(self.folder / "attempt.json"))

    @cached_property
    def plan(self) -> LaunchPlan:
        return LaunchPlan.from_json(self.record["plan"])

    def log_path(self, process: Process) -> Path:
        return self.folder / f"{process.key}.log"

    def tail(self, process: Process, count: int = 64 << 10) -> str:
        try:
            with self.log_path(process).open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - count))
                return log.read(count).decode("utf-8", "replace")
        except FileNotFoundError:
            return ""

    def part(self, index: int) -> dict[str, Any]:
        """What names one host's part of this attempt to its agent."""
        root = str(files.home() / "node") if self.plan.hosts[index].is_local else None
        run_id = self.folder.parent.parent.name
        part = {"root": root, "run": run_id, "attempt": self.number, "index": index, "token": self.record["token"]}
        if ready := self.ready():
            place = ready["places"][index]  # The first release stored only the host name.
            part["machine"] = place.get("machine") or {"hostname": place["hostname"]}
        return part

    def read(self, name: str) -> Any:
        return files.read_json(self.folder / f"{name}.json")

    def write(self, name: str, document: Any, durable: bool = True) -> None:
        files.write_json(self.folder / f"{name}.json", document, durable)

    def ready(self) -> dict[str, Any] | None:
        """Each host's folders, and the rendezvous. Until this is written, no rank has started anywhere."""
        self._ready = self._ready or self.read("ready")
        return self._ready

    def has_started(self) -> bool:
        return (self.folder / "started.json").exists()

    def end(self) -> End | None:
        if not self._end and (stored := self.read("end")):
            self._end = from_json(stored, End)
        return self._end

    def conclude(self, end: End) -> bool:
        """Record the end, unless another was recorded first."""
        return files.create_json(self.folder / "end.json", asdict(end))

    def cleanup(self) -> Cleanup | None:
        return Cleanup(**stored) if (stored := self.read("cleanup")) else None

    def is_confirmed_gone(self) -> bool:
        """Whether a kill has seen, on every host, that none of its processes is left."""
        return bool((cleanup := self.cleanup()) and cleanup.confirmed)

    def assumed_gone(self) -> list[str]:
        """The hosts on which the user's word stands in for a confirmed kill."""
        return list(self.read("assumed-gone") or [])

    def doubted(self) -> list[str]:
        """The hosts that answered the latest kill, but could not confirm it. They are not lost, so no spare helps."""
        return list(self.read("doubted") or [])

    def settlement(self) -> Settlement | None:
        return Settlement(**stored) if (stored := self.read("settled")) else None

    def is_complete(self) -> bool:
        """Whether its processes are confirmed gone and all its logs are here."""
        self._is_complete = self._is_complete or bool((settled := self.settlement()) and settled.complete)
        return self._is_complete

    def settle(self, settlement: Settlement) -> None:
        self.write("settled", asdict(settlement))
