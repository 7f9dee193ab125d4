"""The sweeps' folders. Each trial has a claim, which only the supervisor writes, and an outcome, which is final."""

import contextlib
import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rankwatch import files, settings
from rankwatch.errors import InputError, RankwatchError, did_you_mean
from rankwatch.job.job import Job
from rankwatch.locks import Lock
from rankwatch.store.records import read_record
from rankwatch.store.run import StoredRun, runs_folder
from rankwatch.workflows.benchmarks.scaling_speed import Measurement

FORMAT = 1


@dataclass(frozen=True)
class Trial:
    """One run to make. The repeats of a point are trials with the same label."""

    group: str  # a network, or a part of a breakdown
    nodes: int
    changes: dict[str, Any]  # to the sweep's job
    per_host: int | None = None  # devices, in a scaling sweep
    batch: int | None = None

    @property
    def label(self) -> str:
        return f"{self.group}_{self.nodes * self.per_host}" if self.per_host else self.group


@dataclass(frozen=True)
class SweepPlan:
    """A sweep that is checked, and not yet stored."""

    kind: str  # scale, bandwidth or sparse
    name: str
    job: Job
    trials: list[Trial]
    out: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    note: str = ""  # to keep in mind while reading the results
    replaces: str | None = None  # an interrupted sweep, whose run must be ended first


@dataclass(frozen=True)
class Claim:
    """A trial's latest run. It is open until the run has been ended and its results are written."""

    run: str
    began: float
    is_open: bool = True
    measured: Measurement | None = None  # so far


@dataclass(frozen=True)
class Outcome:
    state: str  # succeeded, failed, timed-out, killed or skipped
    cause: str | None = None
    measured: Measurement | None = None
    unit: str | None = None
    device: str | None = None
    seconds: float | None = None
    fetched: list[str] = field(default_factory=list)


class Sweep:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name

    @cached_property
    def record(self) -> dict[str, Any]:
        return read_record(self.folder / "sweep.json", f"Sweep {self.id}", FORMAT)

    @cached_property
    def plan(self) -> SweepPlan:
        stored = self.record["recipe"]
        parts = {"job": Job.from_json(stored["job"]), "trials": [Trial(**each) for each in stored["trials"]]}
        return SweepPlan(**stored | parts)

    @property
    def out(self) -> Path:
        """Where its results are now: they are moved aside when a later sweep takes their place."""
        return Path(files.read_json(self.folder / "out.json") or self.plan.out or self.folder / "results")

    def set_out(self, out: Path) -> None:
        files.write_json(self.folder / "out.json", str(out), durable=True)

    def exists(self) -> bool:
        return (self.folder / "sweep.json").exists()

    def lock(self) -> Lock:
        """Its supervisor holds this."""
        return Lock(self.folder / "controller.lock")

    def job_of(self, index: int) -> Job:
        job, trial = self.plan.job, self.plan.trials[index]
        tags = {"sweep": self.id, "kind": self.plan.kind, "point": trial.label}
        return replace(job, hosts=job.hosts[: trial.nodes], tags=tags, **trial.changes)

    def claim(self, index: int) -> Claim | None:
        stored = self._read(f"{index}.claim.json")
        return Claim(**stored) if stored else None

    def set_claim(self, index: int, claim: Claim, durable: bool = True) -> None:
        files.write_json(self.folder / f"{index}.claim.json", asdict(claim), durable)

    def run_of(self, index: int) -> StoredRun | None:
        """None before its first run, and after the user has removed that."""
        claim = self.claim(index)
        return run if claim and (run := run_with(claim.run)).exists() else None

    def outcome(self, index: int) -> Outcome | None:
        stored = self._read(f"{index}.outcome.json")
        return Outcome(**stored) if stored else None

    def conclude(self, index: int, outcome: Outcome) -> None:
        """The first outcome stands."""
        files.create_json(self.folder / f"{index}.outcome.json", asdict(outcome))

    def _read(self, name: str) -> dict[str, Any] | None:
        stored: dict[str, Any] | None = files.read_json(self.folder / name)
        if stored and stored["measured"]:
            stored["measured"] = Measurement(**stored["measured"])
        return stored

    def is_marked(self, mark: str) -> bool:
        """`stopped` by the user; `changed` since its files were written; `unwritten`, when they could not be."""
        return (self.folder / mark).exists()

    def mark(self, mark: str, on: bool = True) -> None:
        if on:
            (self.folder / mark).touch()
        else:
            (self.folder / mark).unlink(missing_ok=True)

    def next_trial(self) -> int | None:
        indexes = range(len(self.plan.trials))
        begun = (index for index in indexes if (claim := self.claim(index)) and claim.is_open)
        waiting = (index for index in indexes if not self.is_marked("stopped") and not self.outcome(index))
        return next(begun, next(waiting, None))

    def has_work(self) -> bool:
        return self.exists() and (self.is_marked("changed") or self.next_trial() is not None)

    def leftovers(self) -> list[str]:
        """What its ended runs may have left on the hosts, a line each."""
        attempts = [run.latest() for run in map(self.run_of, range(len(self.plan.trials))) if run]
        return [line for each in attempts if each and (cleanup := each.cleanup()) for line in cleanup.problems()]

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
            self.conclude(index, Outcome("skipped"))
        self.mark("changed")

    def run_again(self, labels: Sequence[str]) -> None:
        indexes = [index for label in labels for index in self.trials_of(label)]
        for index in indexes:
            if (claim := self.claim(index)) and claim.is_open:
                raise InputError(f"{self.plan.trials[index].label} has not ended yet. Wait for it, or skip it first.")
        for index in indexes:
            (self.folder / f"{index}.outcome.json").unlink(missing_ok=True)
        self.mark("stopped", False)
        self.mark("changed")

    def remove(self) -> None:
        """Forget it. Its runs stay, and so do results in a folder of the user's."""
        if self.next_trial() is not None:
            raise InputError(f"Sweep {self.id} has not ended. End it first with --stop {self.id}.")
        (self.folder / "sweep.json").unlink()
        shutil.rmtree(self.folder, ignore_errors=True)


def run_with(run_id: str) -> StoredRun:
    """It may have been removed."""
    return StoredRun(runs_folder() / run_id)


def store_sweep(plan: SweepPlan) -> Sweep:
    folder = settings.home() / "sweeps" / f"s{os.urandom(3).hex()}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(0o700)
    record = {"format": FORMAT, "created": time.time(), "recipe": asdict(plan)}
    files.write_json(folder / "sweep.json", record, durable=True)
    return Sweep(folder)


def all_sweeps() -> list[Sweep]:
    """Newest first, without those that cannot be read."""
    dated = []
    for path in (settings.home() / "sweeps").glob("*/sweep.json"):
        sweep = Sweep(path.parent)
        try:
            dated.append((sweep.record["created"], sweep))
        except RankwatchError:
            continue
    return [sweep for _, sweep in sorted(dated, key=lambda pair: -pair[0])]


def unsupervised_sweeps() -> list[Sweep]:
    found = []
    for sweep in all_sweeps():
        with contextlib.suppress(RankwatchError):
            # The lock first: a supervisor finishes its work, and then lets go.
            found += [sweep] * (not sweep.lock().is_held() and sweep.has_work())
    return found


def find_sweep(text: str, kind: str | None = None) -> Sweep:
    """The one with this id, or the newest with this name, or the `last`."""
    sweeps = [sweep for sweep in all_sweeps() if kind in (None, sweep.plan.kind)]
    for sweep in sweeps:
        if text in (sweep.id, sweep.plan.name, "last"):
            return sweep
    if not sweeps:
        raise InputError(f"There is no such sweep: none is stored yet. Start one with `rankwatch {kind or 'scale'}`.")
    hint = did_you_mean(text, [name for sweep in sweeps for name in (sweep.id, sweep.plan.name)])
    raise InputError(f"There is no sweep {text!r}.{hint} `rankwatch {kind or 'scale'} --list` lists them.")
