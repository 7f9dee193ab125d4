"""What this machine keeps of an experiment: its plan, and how far it has got. docs/storage.md has the files."""

import contextlib
import hashlib
import os
import shlex
import shutil
import time
from pathlib import Path

from msgspec import Struct, field

from rankwatch import files, settings
from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.locks import Lock
from rankwatch.snapshots.model import Snapshot
from rankwatch.store.run import StoredRun
from rankwatch.structs import replace
from rankwatch.typed_json import Document
from rankwatch.workflows.states import CUT_SHORT, FINISHED, StageState, WorkflowState
from rankwatch.workflows.workflow import Workflow, stored_run

FORMAT = 1


class Stage(Struct, frozen=True):
    name: str
    job: Job
    """With its placeholders still in it. The command is empty where the recipe gives it."""
    trains: bool = False
    uses_best: bool = False
    has_own_hosts: bool = False


class ExperimentPlan(Struct, frozen=True):
    group: str
    id: str
    model_dir: str  # as it was given
    stages: list[Stage]  # all of them
    chosen: list[str]
    parameters: dict[str, str]
    recipe: str | None = None
    copied: dict[str, str] = {}
    """The files that were given this time, by parameter. Their bytes are kept beside the plan."""
    options: Document = {}  # the flags of a job, which resuming keeps
    pool: list[Host] = []
    """In a grid: the hosts of which it gets `hosts_each`."""
    resumed: bool = False
    pick: bool = False
    batch: str = ""  # shared by those that were started together
    created: float = field(default_factory=time.time)
    asked: list[str] = []
    """After resuming: the stages that were asked for, of which `chosen` are those that were left."""
    hosts_each: int = 1
    format: int = FORMAT

    @property
    def label(self) -> str:
        return f"{self.group}/{self.id}"

    @property
    def key(self) -> str:
        place = "\0".join([anchored(self.model_dir, self.stages[0].job.origin), self.group, self.id])
        return hashlib.sha256(os.fsencode(place)).hexdigest()[:12]

    @property
    def home(self) -> Job:
        """The job whose first host keeps the training logs and the record."""
        return next((stage for stage in self.stages if stage.trains), self.stages[0]).job

    def on(self, hosts: list[Host]) -> "ExperimentPlan":
        """With the stages that name no hosts of their own on these."""
        moved = [s if s.has_own_hosts else replace(s, job=replace(s.job, hosts=hosts)) for s in self.stages]
        return replace(self, stages=moved)

    @property
    def chosen_stages(self) -> list[Stage]:
        return [stage for stage in self.stages if stage.name in self.chosen]

    @property
    def trains(self) -> bool:
        return any(stage.trains for stage in self.chosen_stages)


def anchored(path: str, origin: str) -> str:
    return os.path.normpath(path if path.startswith("~") else os.path.join(origin, path))


class StageProgress(Struct):
    state: StageState = StageState.WAITING
    run_id: str | None = None
    note: str = ""

    @property
    def run(self) -> StoredRun | None:
        return stored_run(self.run_id)


class ExperimentProgress(Struct):
    """Once the experiment has been started, only its supervisor writes this."""

    state: WorkflowState = WorkflowState.WAITING
    reason: str = ""
    host: Host | None = None  # the first that a grid gave it
    folder: str | None = None  # known once it is set up
    stages: dict[str, StageProgress] = {}
    trainings: list[str] = []  # run ids
    by: str = "test_loss"
    best: Snapshot | None = None
    is_picked: bool = False
    snapshots: list[Snapshot] = []  # what there is to pick from
    further_hosts: list[Host] = []

    @property
    def hosts(self) -> list[Host]:
        """All that a grid gave it."""
        return [self.host, *self.further_hosts] if self.host else []

    def assign(self, hosts: list[Host]) -> None:
        self.host, self.further_hosts = next(iter(hosts), None), hosts[1:]


class Experiment(Workflow):
    """The user's requests to its supervisor are the records `stop` and `pick`."""

    kind = "experiments"

    def __init__(self, key: str) -> None:
        self.key = key
        self.folder = _root() / key

    def exists(self) -> bool:
        return (self.folder / "plan.json").exists()

    def plan(self) -> ExperimentPlan:
        return self.require("plan", ExperimentPlan, "The experiment", FORMAT)

    def progress(self) -> ExperimentProgress:
        return self.read("state", ExperimentProgress) or ExperimentProgress()

    def save(self, progress: ExperimentProgress) -> None:
        self.write("state", progress)

    def begin(self, plan: ExperimentPlan, progress: ExperimentProgress, copies: dict[str, bytes]) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        for name, data in copies.items():
            files.write_atomically(self.copy_path(name), data)
        for name in ("stop.json", "pick.json"):
            (self.folder / name).unlink(missing_ok=True)
        self.save(progress)
        self.write("plan", plan)

    def copy_path(self, parameter: str) -> Path:
        return self.folder / f"{parameter}.copy"

    def log_path(self, stage: str) -> Path:
        """The log of a stage that is built into a recipe, and so has no run."""
        return self.folder / f"{stage}.log"

    def supervisor_name(self) -> str:
        return self.plan().batch

    def lock(self) -> Lock:
        return batch_lock(self.plan().batch)

    def jobs(self) -> list[Job]:
        plan = self.plan()
        return [replace(plan.home, hosts=plan.pool or plan.home.hosts), *(stage.job for stage in plan.chosen_stages)]

    def runs(self) -> list[StoredRun]:
        return list(filter(None, (stage.run for stage in self.progress().stages.values())))

    def has_work(self) -> bool:
        return self.exists() and self.progress().state not in FINISHED

    def ask_to_stop(self) -> None:
        self.write("stop", True)

    def is_asked_to_stop(self) -> bool:
        return bool(self.read("stop", bool))

    def record_stop(self) -> None:
        progress = self.progress()
        for stage in progress.stages.values():
            if stage.state == StageState.RUNNING:
                stage.state = StageState.STOPPED
        self.save(replace(progress, state=WorkflowState.STOPPED, reason="It was stopped on request."))

    def resume(self, batch: str) -> None:
        """If it failed or was stopped, it goes on at its first unfinished stage, as one of `batch`."""
        plan, progress = replace(self.plan(), batch=batch), self.progress()
        if progress.state in CUT_SHORT:
            for name in plan.chosen:
                if progress.stages[name].state != StageState.SUCCEEDED:
                    progress.stages[name].state = StageState.WAITING
            self.write("plan", plan)  # The old batch's supervisor must never see it waiting.
            progress.assign(progress.hosts if progress.folder else [])
            self.begin(plan, replace(progress, state=WorkflowState.WAITING, reason=""), {})

    def remove(self) -> None:
        if self.is_supervised() or self.live_runs():
            label = self.plan().label
            raise RankwatchError(f"{label} is under way. End it first with {command_for(label, '--stop')}.")
        (self.folder / "plan.json").unlink()
        shutil.rmtree(self.folder, ignore_errors=True)


def command_for(label: str, flag: str) -> str:
    return f"`rankwatch experiments {shlex.quote(label)} {flag}`"


def how_to_resume(label: str) -> str:
    return f"{command_for(label, '--resume')} goes on at the first unfinished stage."


def batch_lock(batch: str) -> Lock:
    """Held by the supervisor of the experiments that were started together."""
    (_root() / ".batches").mkdir(parents=True, exist_ok=True)
    return Lock(_root() / ".batches" / f"{batch}.lock")


def all_experiments() -> list[tuple[Experiment, ExperimentPlan]]:
    """Those that can be read, oldest first."""
    found = []
    for path in _root().glob("*/plan.json"):
        experiment = Experiment(path.parent.name)
        with contextlib.suppress(RankwatchError):
            found.append((experiment, experiment.plan()))
    return sorted(found, key=lambda pair: pair[1].created)


def _root() -> Path:
    return settings.home() / "experiments"
