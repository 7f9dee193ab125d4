"""The runs' folders. docs/storage.md describes them."""

import contextlib
import json
import os
import shutil
import time
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from rankwatch import files, settings
from rankwatch.errors import InputError, RankwatchError, did_you_mean
from rankwatch.job.job import Job
from rankwatch.job.plan import LaunchPlan
from rankwatch.locks import Lock
from rankwatch.profiles.catalog import LaunchTable, load_profile
from rankwatch.store.attempt import Attempt, AttemptRecord, ResumedFrom
from rankwatch.store.queue import Allocation, Ticket
from rankwatch.store.records import Records
from rankwatch.structs import replace
from rankwatch.typed_json import Document, to_json

FORMAT = 1
_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"


class Event(NamedTuple):
    at: float
    kind: str
    text: str
    attempt: int | None = None


class RunRecord(Struct, frozen=True):
    format: int
    created: float
    name: str
    job: Job
    launch: LaunchTable  # the profile's tables, as they were then
    resume: Document


class SupervisorProcess(Struct, frozen=True):
    host: str
    pid: int


class StoredRun(Records):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self._attempts: list[Attempt] = []

    @cached_property
    def record(self) -> RunRecord:
        return self.require("run", RunRecord, f"Run {self.id}", FORMAT)

    @cached_property
    def job(self) -> Job:
        """Under `--slurm`, its hosts are those of its latest allocation."""
        job = self.record.job
        return replace(job, hosts=allocation.hosts) if (allocation := self.allocation()) else job

    def allocation(self) -> Allocation | None:
        return None if self.record.job.slurm is None else self.read("allocation", Allocation)

    def has_nodes(self) -> bool:
        """Whether its batch script is running."""
        return self.lock("allocation").is_held()

    def slurm_job(self) -> str | None:
        """The id of the job that was submitted last."""
        return self.read("slurm-job", str)

    def ticket(self) -> Ticket | None:
        """Its place in a queue, if its next attempt is to start from there, or was."""
        ticket = self.read("ticket", Ticket) if self.job.uses_queue else None
        return ticket if ticket and ticket.attempt > len(self.attempts()) else None

    def exists(self) -> bool:
        return (self.folder / "run.json").exists()

    def lock(self, name: str) -> Lock:
        """docs/architecture.md lists them."""
        return Lock(self.folder / f"{name}.lock", shared=name in ("supervisor", "relief", "killing"))

    def attempts(self) -> list[Attempt]:
        self._attempts = [Attempt(known.folder) if known.is_outdated() else known for known in self._attempts]
        while (folder := self.folder / "attempts" / str(len(self._attempts) + 1)).exists():
            self._attempts.append(Attempt(folder))
        return list(self._attempts)

    def latest(self) -> Attempt | None:
        attempts = self.attempts()
        return attempts[-1] if attempts else None

    def attempt(self, number: int | None = None) -> Attempt:
        """That attempt; by default the latest."""
        attempts = self.attempts()
        if not attempts and (ticket := self.ticket()):
            raise RankwatchError(f"Run {self.id} {'never started' if ticket.end else 'is still queued'}.")
        if not attempts:
            raise RankwatchError(f"Run {self.id} has not started yet. Try again in a moment.")
        if number is not None and not 1 <= number <= len(attempts):
            raise InputError(f"Run {self.id} has no attempt {number}. Its attempts are 1 to {len(attempts)}.")
        return attempts[(number or 0) - 1]

    def claim(
        self, number: int, plan: LaunchPlan, automatic: bool = False, resume: ResumedFrom | None = None
    ) -> Attempt:
        """Make an attempt's folder. Of two that claim one number, one fails."""
        draft = self.folder / "attempts" / f".{os.urandom(6).hex()}"
        draft.mkdir(parents=True)
        record = AttemptRecord(os.urandom(16).hex(), plan, automatic, resume, time.time())
        try:
            files.write_json(draft / "attempt.json", to_json(record), durable=True)
            draft.rename(draft.with_name(str(number)))
        except OSError:
            shutil.rmtree(draft)
            if len(self.attempts()) >= number:
                raise RankwatchError(f"Someone else has just started attempt {number} of run {self.id}.") from None
            raise
        return self.attempt(number)

    def is_supervised(self) -> bool:
        # The second lock is that of a workflow's supervisor, and of the first release's screens and commands.
        return self.lock("background").is_held() or self.lock("supervisor").is_held() or self.has_nodes()

    def supervisor(self) -> SupervisorProcess | None:
        return self.read("supervisor", SupervisorProcess) if self.lock("background").is_held() else None

    def awaits_restart(self) -> bool:
        settled = (latest := self.latest()) and latest.settlement()
        return bool(settled and settled.retry_at is not None and not self.was_killed and not self.ticket())

    def is_closed(self) -> bool:
        """Whether nothing is left for a supervisor to do."""
        if self.lock("launch").is_held() or ((ticket := self.ticket()) and not ticket.end):
            return False
        return all(attempt.is_complete() for attempt in self.attempts()) and not self.awaits_restart()

    @property
    def was_killed(self) -> bool:
        """Whether the user ended the run. Only the user starts it again."""
        return (self.folder / "killed").exists()

    def set_killed(self, killed: bool) -> None:
        if killed:
            (self.folder / "killed").touch()
        else:
            (self.folder / "killed").unlink(missing_ok=True)

    def note(self, kind: str, text: str, attempt: int | None = None) -> None:
        """Add to the journal. A full disk loses the entry and nothing else."""
        line = json.dumps(Event(time.time(), kind, text, attempt)._asdict())
        with contextlib.suppress(OSError), (self.folder / "journal.jsonl").open("a") as journal:
            journal.write(line + "\n")

    def is_tracing(self, attempt: int) -> bool:
        """Whether that attempt has been told to trace, at its launch or since."""
        kinds = [event.kind for event in self.events() if event.attempt == attempt]
        told = [kind for kind in kinds if kind in ("traced", "untraced")]
        return told[-1] == "traced" if told else bool(self.job.trace or self.job.workload)

    def journal_size(self) -> int:
        """Cheap, and different whenever there are new events."""
        with contextlib.suppress(FileNotFoundError):
            return (self.folder / "journal.jsonl").stat().st_size
        return 0

    def events(self) -> list[Event]:
        events = []
        with contextlib.suppress(FileNotFoundError), (self.folder / "journal.jsonl").open("rb") as journal:
            for line in journal:
                with contextlib.suppress(ValueError, TypeError):  # A crash may have cut a line short.
                    events.append(Event(**json.loads(line)))
        return events


def create_run(job: Job, parent: Path | None = None) -> StoredRun:
    """Store a job under a new id. Nothing is launched."""

    profile = load_profile(job.profile)
    record = RunRecord(FORMAT, time.time(), job.title, job, profile.launch or LaunchTable(), profile.resume)
    folder = (parent or runs_folder()) / "".join(_ID_LETTERS[byte % len(_ID_LETTERS)] for byte in os.urandom(7))
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.mkdir(0o700)
    run = StoredRun(folder)
    run.write("run", record)
    return run


def runs_folder() -> Path:
    return settings.home() / "runs"


def run_ids() -> list[str]:
    """In no order."""
    folder = runs_folder()
    names = os.listdir(folder) if folder.is_dir() else []
    return [name for name in names if not name.startswith(".") and os.path.exists(f"{folder}/{name}/run.json")]


def all_runs() -> list[StoredRun]:
    folder = runs_folder()
    return [StoredRun(folder / name) for name in run_ids()]


def find_run(text: str) -> StoredRun:
    """The run with this id, or the newest of this name, or the only one whose id starts so, or the `last`."""
    if text.isalnum() and (run := StoredRun(runs_folder() / text)).exists():
        return run
    runs = sorted(filter(_is_readable, all_runs()), key=lambda run: -run.record.created)
    if named := [run for run in runs if text in ("last", run.record.name)]:
        return named[0]
    starting = [run for run in runs if text and run.id.startswith(text)]
    if len(starting) == 1:
        return starting[0]
    if starting:
        raise InputError(f"{text!r} could be {', '.join(run.id for run in starting[:5])}. Give more of the id.")
    if not runs:
        raise InputError(f"There is no run {text!r}: none is stored yet. Start one with `rankwatch run`.")
    hint = did_you_mean(text, [name for run in runs for name in (run.id, run.record.name)])
    raise InputError(f"There is no run {text!r}.{hint} `rankwatch ls` lists them.")


def _is_readable(run: StoredRun) -> bool:
    try:
        return bool(run.record)
    except RankwatchError:
        return False
