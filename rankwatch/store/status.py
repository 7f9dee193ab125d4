"""A run at one instant, frozen. The supervisor publishes it, screens draw it, and commands print it."""

import contextlib
import time
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import asdict

from rankwatch import files
from rankwatch.backends.protocol.ending import Survivor
from rankwatch.backends.protocol.facts import ProcessState
from rankwatch.errors import RankwatchError
from rankwatch.job.plan import process_name
from rankwatch.store.diagnosis import Diagnosis, Failure, Suspect
from rankwatch.store.run import StoredRun, SupervisorProcess
from rankwatch.store.slowdown import Slowdown
from rankwatch.store.state import Resume, RunState
from rankwatch.store.time_spent import TimeSpent
from rankwatch.structs import replace
from rankwatch.typed_json import Document, from_json, to_json

FRESH_S = 8
_NOT_PRINTED = ("diagnosis", "caught_up", "retry_due", "is_automatic", "locked_out", "needed_a_person", "low_disks")


class ProcessStatus(NamedTuple):
    role: str
    rank: int
    host: str
    state: ProcessState  # While it is unreachable, the figures are the last known.
    pid: int | None = None
    exit_code: int | None = None
    silent_s: float | None = None
    cpu_pct: float | None = None
    rss: int | None = None
    gpu_pct: int | float | None = None
    gpu_mem: int | None = None
    step: int | float | None = None
    speed: float | None = None
    loss: float | None = None
    own_rank: int | None = None  # the framework's own number for it, where its log gives one
    is_launcher: bool = False
    steps_per_s: float | None = None  # as the probe sees them, whatever the unit of `speed`
    waits_in: str | None = None  # while it waits for other ranks: the collective, or its place

    @property
    def name(self) -> str:
        return process_name(self.role, self.rank, self.is_launcher)

    @property
    def shown_state(self) -> str:
        return "waiting" if self.waits_in and self.state == ProcessState.RUNNING else self.state


class HostStatus(NamedTuple):
    name: str
    reachable: bool | None  # None while it is being asked
    problem: str = ""


class RunStatus(Struct, frozen=True):
    id: str
    name: str
    state: RunState
    created: float
    attempt: int = 1
    reason: str = ""
    """One sentence on why it is stalled, ended, unknown or waiting."""
    finished: bool = False
    """Nothing more happens unless the user acts."""
    supervised: bool = False
    supervisor: SupervisorProcess | None = None
    slurm_job: str | None = None
    started: float | None = None
    ended: float | None = None
    quiet_s: float | None = None
    stall_limit_s: float | None = None
    step: int | float | None = None
    epoch: int | float | None = None
    """Only where `step` counts the batches of this epoch."""
    total_steps: int | float | None = None
    eta_s: float | None = None
    """The seconds left at the recent pace. Only while it is running."""
    speed: float | None = None
    speed_unit: str | None = None
    speed_ranks: int = 0
    """How many workers the speed covers."""
    loss: float | None = None
    test_loss: float | None = None
    resume: Resume | None = None
    """None in a first attempt."""
    warnings: list[str] = []
    diagnosis: Diagnosis | None = None
    survivors: list[Survivor] = []
    hosts: list[HostStatus] = []
    processes: list[ProcessStatus] = []
    tags: Document = {}
    caught_up: bool = False
    """Every host has answered or failed, and the logs so far are copied and read."""
    retry_due: bool = False
    """The attempt has failed, and the policy will start another."""
    is_automatic: bool = False
    """The policy started this attempt."""
    locked_out: bool = False
    """Another process may reach a host that the supervisor cannot: its SSH agent has gone, or it runs elsewhere."""
    needed_a_person: bool = False
    """A login needed an answer, such as a password, that only this supervisor has."""
    low_disks: list[str] = []
    """The hosts whose disk is nearly full."""
    slowdown: Slowdown | None = None
    goodput: float | None = None
    at: float = field(default_factory=time.time)
    time: TimeSpent | None = None

    @property
    def suspects(self) -> tuple[Suspect, ...]:
        return self.diagnosis.suspects if self.diagnosis else ()

    @property
    def failure(self) -> Failure | None:
        return self.diagnosis.failure if self.diagnosis else None

    @property
    def workers(self) -> list[ProcessStatus]:
        return [process for process in self.processes if process.role == "worker"]

    @property
    def elapsed_s(self) -> float | None:
        return None if self.started is None else max(0, (self.ended or self.at) - self.started)

    @property
    def wall_s(self) -> float | None:
        """Over all attempts."""
        return None if self.started is None else max(0, (self.ended or self.at) - self.created)

    @property
    def progress(self) -> float | None:
        """The share of the planned steps that is done, from 0 to 1."""
        return self.step / self.total_steps if self.total_steps and self.step is not None else None

    @property
    def is_final(self) -> bool:
        """It has finished, and its figures are those of all its logs."""
        return self.finished and self.caught_up

    @property
    def is_reported_on(self) -> bool:
        """Whether it is over, or has a supervisor that has spoken lately."""
        return self.finished or (self.supervised and (self.caught_up or self.state != RunState.UNKNOWN))

    @property
    def can_be_killed(self) -> bool:
        return not self.finished or bool(self.survivors) or self.state == RunState.UNKNOWN

    def to_json(self) -> Document:
        """The run as commands print it."""
        shown = {key: value for key, value in asdict(self).items() if key not in _NOT_PRINTED}
        shown |= {
            "suspects": self.suspects,
            "failure": self.failure,
            "hosts": [host._asdict() for host in self.hosts],
            "processes": [process._asdict() for process in self.processes],
        }
        return dict(to_json(shown))


def blank_status(run: StoredRun, state: RunState = RunState.UNKNOWN) -> RunStatus:
    number = max(1, len(run.attempts()))
    return _with_supervisor(
        run, RunStatus(run.id, run.record.name, state, run.record.created, number, tags=run.job.tags)
    )


def _with_supervisor(run: StoredRun, status: RunStatus) -> RunStatus:
    slurm_job = None if run.job.slurm is None else run.slurm_job()
    return replace(status, supervised=run.is_supervised(), supervisor=run.supervisor(), slurm_job=slurm_job)


def unsupervised(status: RunStatus) -> RunStatus:
    return replace(status, supervised=False, supervisor=None) if status.supervised else status


def started_status(run: StoredRun) -> RunStatus:
    """What a launch knows, when it has just started every process or has failed."""
    attempt = run.attempt()
    plan, end, started = attempt.plan, attempt.end(), attempt.started()
    status = replace(blank_status(run, RunState.RUNNING), started=attempt.record.created)
    if end and not started:
        is_over = attempt.is_confirmed_gone() and not end.may_retry
        status = replace(status, state=end.state, reason=end.reason, diagnosis=end.diagnosis, ended=end.at)
        return replace(unsupervised(status), finished=True) if is_over else status
    pids = started.pids if started else {}
    processes = [
        ProcessStatus(
            process.role,
            process.rank,
            plan.hosts[process.host].label,
            ProcessState.RUNNING,
            pids.get(process.key),
            is_launcher=process.is_launcher,
        )
        for process in plan.processes
    ]
    return replace(status, hosts=[HostStatus(host.label, True) for host in plan.hosts], processes=processes)


def publish(run: StoredRun, status: RunStatus) -> None:
    """A full disk leaves the last status, which readers see to be old."""
    with contextlib.suppress(OSError):
        run.write("status", status, durable=False)


def published(run: StoredRun) -> RunStatus | None:
    """The status last published for the latest attempt. It is a cache: one that cannot be read is made again."""
    try:
        stored = files.read_json(run.folder / "status.json")
        status = from_json(stored, RunStatus)
    except (RankwatchError, ValueError):
        return None
    if "locked_out" not in stored:  # The first release said so only in words.
        status = replace(status, locked_out=any(": login refused: " in host.problem for host in status.hosts))
    return None if (run.folder / f"attempts/{status.attempt + 1}").exists() else status


def final_status(run: StoredRun) -> RunStatus | None:
    """The stored status of a run that is over, if it is up to date."""
    status = published(run)
    return unsupervised(status) if status and status.is_final and not status.warnings and run.is_closed() else None


def last_known(run: StoredRun) -> RunStatus:
    """What can be said without asking a host. A live run that nobody has looked at lately is `unknown`."""
    status = published(run)
    if status is None:
        return blank_status(run, RunState.STARTING if run.lock("launch").is_held() else RunState.UNKNOWN)
    if status.finished:
        return unsupervised(status)
    status = _with_supervisor(run, status)
    if abs(time.time() - status.at) < FRESH_S:
        return status
    reason = "Its supervisor has stopped reporting." if status.supervised else "Nobody has looked at it lately."
    return replace(status, state=RunState.UNKNOWN, reason=reason, speed=None, eta_s=None, caught_up=False)
