"""The sweeps' folders. Each trial has a claim, which only the supervisor writes, and an outcome, which is final."""

import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import NotRequired, TypedDict

from msgspec import Struct

from rankwatch import files, settings
from rankwatch.errors import InputError, RankwatchError, did_you_mean
from rankwatch.job.job import Job
from rankwatch.locks import Lock
from rankwatch.store.run import StoredRun
from rankwatch.structs import replace
from rankwatch.typed_json import to_json
from rankwatch.workflows.benchmarks.scaling_speed import Measurement
from rankwatch.workflows.states import PointState
from rankwatch.workflows.workflow import Workflow, stored_run

FORMAT = 1
Setting = str | int | tuple[int, ...] | None


class SweepKind(StrEnum):
    SCALE = "scale"
    BANDWIDTH = "bandwidth"
    SPARSE = "sparse"


class Mark(StrEnum):
    """An empty file in the sweep's folder."""

    STOPPED = "stopped"  # by the user
    CHANGED = "changed"  # since its results were written
    UNWRITTEN = "unwritten"  # its results could not be written


class JobChanges(TypedDict):
    name: str
    command: list[str]
    profile: NotRequired[str]
    per_host: NotRequired[int]
    timeout: NotRequired[float]


class Trial(Struct, frozen=True):
    """One run to make. The repeats of a point are trials with the same label."""

    group: str  # a network, or a part of a breakdown
    nodes: int
    changes: JobChanges  # to the sweep's job
    per_host: int | None = None  # devices, in a scaling sweep
    batch: int | None = None

    @property
    def label(self) -> str:
        return f"{self.group}_{self.nodes * self.per_host}" if self.per_host else self.group


class SweepPlan(Struct, frozen=True):
    """A sweep that is checked, and not yet stored."""

    kind: SweepKind
    name: str
    job: Job
    trials: list[Trial]
    out: str | None = None
    settings: dict[str, Setting] = {}
    note: str = ""  # to keep in mind while reading the results
    replaces: str | None = None  # an interrupted sweep, whose run must be ended first

    @property
    def shown_ranks(self) -> tuple[int, ...]:
        """Those whose log lines a command prints."""
        if isinstance(ranks := self.settings.get("enable_logging_for"), tuple):
            return ranks
        return () if self.kind == SweepKind.SCALE else (0,)


class Claim(Struct, frozen=True):
    """A trial's latest run. It is open until the run has been ended and its results are written."""

    run: str
    began: float
    is_open: bool = True
    measured: Measurement | None = None  # so far


class Outcome(Struct, frozen=True):
    state: PointState
    cause: str | None = None
    measured: Measurement | None = None
    unit: str | None = None
    device: str | None = None
    seconds: float | None = None
    fetched: list[str] = []


class SweepRecord(Struct, frozen=True):
    format: int
    created: float
    recipe: SweepPlan


class Sweep(Workflow):
    kind = "sweep"

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name

    @cached_property
    def record(self) -> SweepRecord:
        return self.require("sweep", SweepRecord, f"Sweep {self.id}", FORMAT)

    @property
    def plan(self) -> SweepPlan:
        return self.record.recipe

    @property
    def out(self) -> Path:
        """Where its results are now: they are moved aside when a later sweep takes their place."""
        return Path(self.read("out", str) or self.plan.out or self.folder / "results")

    def exists(self) -> bool:
        return (self.folder / "sweep.json").exists()

    def supervisor_name(self) -> str:
        return self.id

    def lock(self) -> Lock:
        return Lock(self.folder / "controller.lock")

    def jobs(self) -> list[Job]:
        return [self.plan.job]

    def runs(self) -> list[StoredRun]:
        return list(filter(None, map(self.run_of, range(len(self.plan.trials)))))

    def job_of(self, index: int) -> Job:
        job, trial = self.plan.job, self.plan.trials[index]
        tags: dict[str, object] = {"sweep": self.id, "kind": self.plan.kind, "point": trial.label}
        return replace(job, hosts=job.hosts[: trial.nodes], tags=tags, **trial.changes)

    def claim(self, index: int) -> Claim | None:
        return self.read(f"{index}.claim", Claim)

    def set_claim(self, index: int, claim: Claim, durable: bool = True) -> None:
        self.write(f"{index}.claim", claim, durable)

    def run_of(self, index: int) -> StoredRun | None:
        """None before its first run, and after the user has removed that."""
        return stored_run(claim.run) if (claim := self.claim(index)) else None

    def outcome(self, index: int) -> Outcome | None:
        return self.read(f"{index}.outcome", Outcome)

    def conclude(self, index: int, outcome: Outcome) -> None:
        """The first outcome stands."""
        files.create_json(self.folder / f"{index}.outcome.json", to_json(outcome))

    def is_marked(self, mark: Mark) -> bool:
        return (self.folder / mark).exists()

    def mark(self, mark: Mark, on: bool = True) -> None:
        if on:
            (self.folder / mark).touch()
        else:
            (self.folder / mark).unlink(missing_ok=True)

    def next_trial(self) -> int | None:
        indexes = range(len(self.plan.trials))
        begun = (index for index in indexes if (claim := self.claim(index)) and claim.is_open)
        waiting = (index for index in indexes if not self.is_marked(Mark.STOPPED) and not self.outcome(index))
        return next(begun, next(waiting, None))

    def has_work(self) -> bool:
        return self.exists() and (self.is_marked(Mark.CHANGED) or self.next_trial() is not None)

    def ask_to_stop(self) -> None:
        self.mark(Mark.STOPPED)

    def record_stop(self) -> None:
        """Only a supervisor can judge the last run and write the results."""

    def resume(self) -> None:
        self.mark(Mark.STOPPED, False)
        self.mark(Mark.CHANGED)

    def trials_of(self, label: str) -> list[int]:
        trials = self.plan.trials
        if found := [index for index, trial in enumerate(trials) if trial.label == label]:
            return found
        labels = ", ".join(dict.fromkeys(trial.label for trial in trials))
        raise InputError(f"Sweep {self.id} has no point {label!r}. Its points are {labels}.")

    def skip(self, label: str) -> None:
        """The supervisor ends the point's run, if it has one."""
        unfinished = [index for index in self.trials_of(label) if not self.outcome(index)]
        if not unfinished:
            raise InputError(f"{label} is over, so there is nothing to skip.")
        for index in unfinished:
            self.conclude(index, Outcome(PointState.SKIPPED))
        self.mark(Mark.CHANGED)

    def run_again(self, labels: Sequence[str]) -> None:
        indexes = [index for label in labels for index in self.trials_of(label)]
        for index in indexes:
            if (claim := self.claim(index)) and claim.is_open:
                raise InputError(f"{self.plan.trials[index].label} has not ended yet. Wait for it, or skip it first.")
        for index in indexes:
            (self.folder / f"{index}.outcome.json").unlink(missing_ok=True)
        self.resume()

    def remove(self) -> None:
        """Forget it. Its runs stay, and so do results in a folder of the user's."""
        if self.next_trial() is not None:
            raise InputError(f"Sweep {self.id} has not ended. End it first with --stop {self.id}.")
        (self.folder / "sweep.json").unlink()
        shutil.rmtree(self.folder, ignore_errors=True)


def how_to_go_on(kind: SweepKind, sweep_id: str) -> str:
    return f"No further run starts until `rankwatch {kind} --resume {sweep_id}`."


def store_sweep(plan: SweepPlan) -> Sweep:
    folder = settings.home() / "sweeps" / f"s{os.urandom(3).hex()}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(0o700)
    sweep = Sweep(folder)
    sweep.write("sweep", SweepRecord(FORMAT, time.time(), plan))
    return sweep


def all_sweeps() -> list[Sweep]:
    """Newest first, without those that cannot be read."""
    created = {}
    for path in (settings.home() / "sweeps").glob("*/sweep.json"):
        with contextlib.suppress(RankwatchError):
            sweep = Sweep(path.parent)
            created[sweep] = sweep.record.created
    return sorted(created, key=lambda sweep: -created[sweep])


def find_sweep(text: str, kind: SweepKind | None = None) -> Sweep:
    """The one with this id, or the newest with this name, or the `last`."""
    sweeps = [sweep for sweep in all_sweeps() if kind in (None, sweep.plan.kind)]
    for sweep in sweeps:
        if text in (sweep.id, sweep.plan.name, "last"):
            return sweep
    if not sweeps:
        raise InputError(f"There is no such sweep: none is stored yet. Start one with `rankwatch {kind or 'scale'}`.")
    hint = did_you_mean(text, [name for sweep in sweeps for name in (sweep.id, sweep.plan.name)])
    raise InputError(f"There is no sweep {text!r}.{hint} `rankwatch {kind or 'scale'} --list` lists them.")
