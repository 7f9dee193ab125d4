"""What this machine keeps of an experiment: its plan, and how far it has got. docs/experiments.md has the files."""

import hashlib
import os
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from rankwatch import files, settings
from rankwatch.errors import InputError, RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.locks import Lock
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.store.records import read_record
from rankwatch.store.run import StoredRun, find_run

FORMAT = 1
ACTIVE = ("waiting", "running", "picking")


@dataclass(frozen=True)
class Stage:
    name: str
    job: Job
    """With its placeholders still in it. The command is empty where the recipe gives it."""
    trains: bool = False
    uses_best: bool = False
    has_own_hosts: bool = False


@dataclass(frozen=True)
class ExperimentPlan:
    group: str
    id: str
    model_dir: str  # as it was given
    stages: list[Stage]  # all of them
    chosen: list[str]
    parameters: dict[str, str]
    recipe: str | None = None
    copied: dict[str, str] = field(default_factory=dict)
    """The files that were given this time, by parameter. Their bytes are kept beside the plan."""
    options: dict[str, Any] = field(default_factory=dict)  # the flags of a job, which resuming keeps
    pool: list[Host] = field(default_factory=list)
    """In a grid: the hosts of which it gets one."""
    resumed: bool = False
    pick: bool = False
    batch: str = ""  # shared by those that were started together
    created: float = field(default_factory=time.time, compare=False)
    asked: list[str] = field(default_factory=list)
    """After resuming: the stages that were asked for, of which `chosen` are those that were left."""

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

    def on(self, host: Host) -> "ExperimentPlan":
        """With the stages that name no hosts of their own on this one."""
        moved = [s if s.has_own_hosts else replace(s, job=replace(s.job, hosts=[host])) for s in self.stages]
        return replace(self, stages=moved)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ExperimentPlan":
        stages = [Stage(**stage | {"job": Job.from_json(stage["job"])}) for stage in stored["stages"]]
        made: dict[str, Any] = {"stages": stages, "pool": [Host(**host) for host in stored["pool"]]}
        return cls(**stored | made)


def anchored(path: str, origin: str) -> str:
    return os.path.normpath(path if path.startswith("~") else os.path.join(origin, path))


@dataclass
class StageProgress:
    state: str = "waiting"  # waiting, running, succeeded, failed or stopped
    run_id: str | None = None
    note: str = ""

    @property
    def run(self) -> StoredRun | None:
        try:
            return find_run(self.run_id) if self.run_id else None
        except InputError:
            return None


@dataclass
class ExperimentProgress:
    """Once the experiment has been started, only its supervisor writes this."""

    state: str = "waiting"  # ACTIVE, succeeded, failed or stopped
    reason: str = ""
    host: Host | None = None  # the one that a grid gave it
    folder: str | None = None  # known once it is set up
    stages: dict[str, StageProgress] = field(default_factory=dict)
    trainings: list[str] = field(default_factory=list)  # run ids
    by: str = "test_loss"
    best: Snapshot | None = None
    is_picked: bool = False
    snapshots: list[Snapshot] = field(default_factory=list)  # what there is to pick from

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ExperimentProgress":
        made: dict[str, Any] = {
            "host": stored["host"] and Host(**stored["host"]),
            "stages": {name: StageProgress(**stage) for name, stage in stored["stages"].items()},
            "best": stored["best"] and Snapshot(**stored["best"]),
            "snapshots": [Snapshot(**snapshot) for snapshot in stored["snapshots"]],
        }
        return cls(**stored | made)


class Experiment:
    def __init__(self, key: str) -> None:
        self.key = key
        self.folder = _root() / key

    def exists(self) -> bool:
        return (self.folder / "plan.json").exists()

    def plan(self) -> ExperimentPlan:
        stored = read_record(self.folder / "plan.json", "The experiment", FORMAT)
        del stored["format"]
        return ExperimentPlan.from_json(stored)

    def progress(self) -> ExperimentProgress:
        return (
            ExperimentProgress.from_json(stored)
            if (stored := files.read_json(self.folder / "state.json"))
            else ExperimentProgress()
        )

    def save(self, state: ExperimentProgress) -> None:
        files.write_json(self.folder / "state.json", asdict(state), durable=True)

    def begin(self, plan: ExperimentPlan, state: ExperimentProgress, copies: dict[str, bytes]) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        for name, data in copies.items():
            files.write_atomically(self.copy_path(name), data)
        for name in ("stop", "pick"):
            self.take_back(name)
        self.save(state)
        files.write_json(self.folder / "plan.json", {"format": FORMAT} | asdict(plan), durable=True)

    def copy_path(self, parameter: str) -> Path:
        return self.folder / f"{parameter}.copy"

    def log_path(self, stage: str) -> Path:
        """The log of a stage that is built into a recipe, and so has no run."""
        return self.folder / f"{stage}.log"

    def ask(self, name: str, value: Any = True) -> None:
        """Leave `stop` or `pick` for the supervisor."""
        files.write_json(self.folder / f"{name}.json", value, durable=True)

    def asked(self, name: str) -> Any:
        return files.read_json(self.folder / f"{name}.json")

    def take_back(self, name: str) -> None:
        (self.folder / f"{name}.json").unlink(missing_ok=True)


def batch_lock(batch: str) -> Lock:
    """Held by the supervisor of the experiments that were started together."""
    (_root() / ".batches").mkdir(parents=True, exist_ok=True)
    return Lock(_root() / ".batches" / f"{batch}.lock")


def all_experiments() -> list[tuple[Experiment, ExperimentPlan]]:
    """Those that can be read, oldest first."""
    found = []
    for path in _root().glob("*/plan.json"):
        experiment = Experiment(path.parent.name)
        try:
            found.append((experiment, experiment.plan()))
        except RankwatchError:
            continue
    return sorted(found, key=lambda pair: pair[1].created)


def _root() -> Path:
    return settings.home() / "experiments"
