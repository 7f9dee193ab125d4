"""A run at one instant, frozen. Screens draw it, commands print it, and the controller publishes it."""

import contextlib
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from rankwatch import files
from rankwatch.errors import RankwatchError
from rankwatch.job.plan import process_name
from rankwatch.store.diagnosis import Diagnosis, Failure, Suspect
from rankwatch.store.run import StoredRun
from rankwatch.typed_json import from_json, to_json

ENDED = ("succeeded", "failed", "killed", "timed-out")
FRESH_S = 8


class ProcessStatus(NamedTuple):
    role: str
    rank: int
    host: str
    state: str  # running, stopped, exited or unreachable; with the last, the figures are the last known
    pid: int | None = None
    exit_code: int | None = None
    silent_s: float | None = None
    cpu_pct: float | None = None
    rss: int | None = None
    gpu_pct: float | None = None
    gpu_mem: int | None = None
    step: int | float | None = None
    speed: float | None = None
    loss: float | None = None
    own_rank: int | None = None  # the framework's own number for it, where its log gives one

    @property
    def name(self) -> str:
        return process_name(self.role, self.rank)


class HostStatus(NamedTuple):
    name: str
    reachable: bool | None  # None while it is being asked
    problem: str = ""


@dataclass(frozen=True)
class RunStatus:
    id: str
    name: str
    state: str
    created: float
    attempt: int = 1
    reason: str = ""
    """One sentence on why it is stalled, ended, unknown or waiting."""
    finished: bool = False
    """Nothing more happens unless the user acts."""
    supervised: bool = False
    started: float | None = None
    ended: float | None = None
    quiet_s: float | None = None
    stall_limit_s: float | None = None
    step: int | float | None = None
    epoch: int | float | None = None
    """Only where `step` counts the batches of this epoch."""
    speed: float | None = None
    speed_unit: str | None = None
    speed_ranks: int = 0
    """How many workers the speed covers."""
    loss: float | None = None
    test_loss: float | None = None
    warnings: list[str] = field(default_factory=list)
    diagnosis: Diagnosis | None = None
    survivors: list[dict[str, Any]] = field(default_factory=list)
    hosts: list[HostStatus] = field(default_factory=list)
    processes: list[ProcessStatus] = field(default_factory=list)
    tags: dict[str, Any] = field(default_factory=dict)
    caught_up: bool = False
    """Every host has answered or failed, and the logs so far are copied and read."""
    at: float = field(default_factory=time.time)

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        return self.diagnosis.suspects if self.diagnosis else ()

    @property
    def failure(self) -> Failure | None:
        return self.diagnosis.failure if self.diagnosis else None

    @property
    def is_locked_out(self) -> bool:
        """Whether we may reach a host that the controller cannot: its SSH agent has gone, or it runs elsewhere."""
        causes = (": login refused: ", ": another machine: ")
        return any(cause in host.problem for host in self.hosts for cause in causes)

    @property
    def workers(self) -> list[ProcessStatus]:
        return [process for process in self.processes if process.role == "worker"]

    @property
    def elapsed_s(self) -> float | None:
        return None if self.started is None else max(0, (self.ended or self.at) - self.started)

    def to_json(self) -> dict[str, Any]:
        """The run as commands print it."""
        shown = {key: value for key, value in vars(self).items() if key not in ("caught_up", "diagnosis")}
        return shown | {
            "suspects": to_json(self.suspects),
            "failure": to_json(self.failure),
            "hosts": [host._asdict() for host in self.hosts],
            "processes": [process._asdict() for process in self.processes],
        }


def blank_view(run: StoredRun, state: str = "unknown", reason: str = "") -> RunStatus:
    number = max(1, len(run.attempts()))
    return RunStatus(run.id, run.record["name"], state, run.record["created"], number, reason, tags=run.job.tags)


def started_view(run: StoredRun) -> RunStatus:
    """What a launch knows, when it has just started every process or has failed."""
    attempt = run.attempt()
    plan, end, started = attempt.plan, attempt.end(), attempt.read("started")
    view = replace(blank_view(run, "running"), started=attempt.record["created"], supervised=run.is_supervised())
    if end and not started:
        is_over = attempt.is_confirmed_gone() and not end.may_retry
        return replace(
            view, state=end.state, reason=end.reason, diagnosis=end.diagnosis, ended=end.at, finished=is_over
        )
    processes = [
        ProcessStatus(p.role, p.rank, plan.hosts[p.host].label, "running", started["pids"].get(p.key))
        for p in plan.processes
    ]
    return replace(view, hosts=[HostStatus(host.label, True) for host in plan.hosts], processes=processes)


def publish(run: StoredRun, view: RunStatus) -> None:
    """A full disk leaves the last view, which readers see to be old."""
    with contextlib.suppress(OSError):
        files.write_json(run.folder / "status.json", to_json(view))


def published(run: StoredRun) -> RunStatus | None:
    """The view last published for the latest attempt. It is a cache: one that cannot be read is made again."""
    try:
        view = from_json(files.read_json(run.folder / "status.json"), RunStatus)
    except (RankwatchError, ValueError):
        return None
    return None if (run.folder / f"attempts/{view.attempt + 1}").exists() else view


def final_view(run: StoredRun) -> RunStatus | None:
    """The stored view of a run that is over, if it is up to date."""
    view = published(run)
    is_final = view and view.finished and view.caught_up and not view.warnings
    return replace(view, supervised=False) if view and is_final and run.is_closed() else None


def last_known(run: StoredRun) -> RunStatus:
    """What can be said without asking a host. A live run that nobody has looked at lately is `unknown`."""
    view = published(run)
    if view is None:
        return blank_view(run, "starting" if run.lock("launch").is_held() else "unknown")
    if view.finished:
        return replace(view, supervised=False) if view.supervised else view
    supervised = run.is_supervised()
    if abs(time.time() - view.at) < FRESH_S:
        return replace(view, supervised=supervised)
    reason = "Its controller has stopped reporting." if supervised else "Nobody has looked at it lately."
    return replace(view, state="unknown", reason=reason, speed=None, supervised=supervised, caught_up=False)
