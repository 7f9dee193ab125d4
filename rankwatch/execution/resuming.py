"""Choosing the snapshot that a run's next attempt starts from, and launching that attempt."""

import posixpath
import time
from collections.abc import Sequence

from msgspec import Struct

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.delivery import SnapshotDelivery
from rankwatch.execution.launch.launcher import Progress, launch, launching
from rankwatch.hosts.host import Host
from rankwatch.job.shell import swallowing_shell
from rankwatch.metrics.source import Source
from rankwatch.snapshots.companions import ResumeTable, placeholders
from rankwatch.snapshots.listing import Listing, chosen, list_snapshots
from rankwatch.snapshots.model import Doubt, Snapshot, SnapshotSet, SnapshotState
from rankwatch.store.attempt import Attempt
from rankwatch.store.run import StoredRun
from rankwatch.text import fill

TRAINER_NAMES = {"trainer": "Hugging Face's Trainer", "lightning": "Lightning"}


def set_arguments(run: StoredRun, words: list[str]) -> None:
    """In place of the job's --resume-args, for every restart from now on."""
    run.write("resume-args", words)


def wanted_arguments(run: StoredRun) -> list[str]:
    """What the user or the profile says to add to the command."""
    if (given := run.read("resume-args", list[str])) is not None:
        return list(given)
    if run.job.resume_args is not None:
        return run.job.resume_args
    return [] if run.job.resumes_itself else list(ResumeTable.of(run.record.resume).args)


def _arguments(run: StoredRun) -> list[str]:
    """Those that reach the program."""
    words = wanted_arguments(run)
    return [] if swallowing_shell(run.job.command, words) else words


def can_resume(run: StoredRun) -> bool:
    """Whether the user or the profile has said how. A trainer that the probe knows needs neither."""
    return run.job.resumes_itself or bool(_arguments(run))


def launch_note(run: StoredRun) -> str | None:
    """The probe will change what a trainer does after a restart, so the user is told beforehand."""
    if not run.job.restarts_allowed or run.job.no_probe or can_resume(run):
        return None
    return (
        "After a restart, Hugging Face's Trainer and Lightning resume from the newest complete snapshot, unless the "
        "script names a checkpoint. Any other job that saves needs --resume-args or --resumes-itself."
    )


def _resumable(run: StoredRun, listing: Listing) -> list[SnapshotSet]:
    """Newest first. What a trainer saves for resuming is taken before any weights that its script exports."""
    whole = [one for one in listing.newest_first() if not _lacks(run, one)]
    return [one for one in whole if one.trainer] or whole


def newest_resumable(run: StoredRun, listing: Listing) -> Snapshot | None:
    return next((one.snapshot for one in _resumable(run, listing)), None)


def _lacks(run: StoredRun, saved: SnapshotSet) -> str | None:
    """A file that the profile says is needed, and that is not whole."""
    whole = {
        posixpath.basename(part.found.path_of(file))
        for part in saved.parts
        for file in part.found.files
        if not file.fault
    }
    names = placeholders(saved.snapshot.path, saved.snapshot.step)
    needed = (fill(entry, names) for entry in ResumeTable.of(run.record.resume).needs)
    return next((path for path in needed if posixpath.basename(path) not in whole), None)


def _named(run: StoredRun, listing: Listing, origin: str) -> SnapshotSet:
    found = chosen(run, listing) if origin == "best" else listing.find(origin, ("latest", "best", "none"))
    if found is None:
        raise InputError(
            f"Run {run.id} has no complete snapshot with a {listing.by}. `rankwatch snapshots {run.id}` lists them."
        )
    if found.state != SnapshotState.OK:
        raise InputError(f"The snapshot {found.path} is {found.state}: {found.note}. Choose another with --from.")
    if lacking := _lacks(run, listing.set_of(found)):
        raise InputError(
            f"The snapshot {found.path} needs {lacking}, which is not complete. Choose another with --from."
        )
    return listing.set_of(found)


def _lost_work(run: StoredRun, listing: Listing) -> str | None:
    """Of a run that has nothing to resume from: a snapshot that it did save, and what is wrong with that."""
    saved = [one for one in listing.sets if one.snapshot.is_ours or one.snapshot.doubt == Doubt.REWRITTEN]
    if listing.doubted:
        return f"{listing.doubted[-1].path}: {listing.doubted[-1].note}"
    # The failure itself may have cut off a first save.
    is_first = len({one.snapshot.step for one in saved}) < 2 and not any(one.was_whole for one in saved)
    if is_first:
        return None
    last = saved[-1].snapshot
    return f"{last.path}: {last.note or f'it needs {_lacks(run, saved[-1])}'}"


def danger_of_restart(run: StoredRun, listing: Listing) -> str | None:
    """Why an automatic restart would lose saved work, and what to do."""
    resumable = _resumable(run, listing)
    if run.job.resumes_itself or (resumable and (can_resume(run) or resumable[0].trainer)):
        return None
    own = [one for one in listing.sets if one.snapshot.is_ours and one.snapshot.state != SnapshotState.MISSING]
    if not can_resume(run) and (listing.doubted or not all(one.trainer for one in own)):
        advice = "Give --resume-args or --resumes-itself, or use `rankwatch restart`."
        return f"a new start could overwrite its snapshots. {advice}"
    if any(one.snapshot.state == SnapshotState.UNCHECKED for one in own) or not (lost := _lost_work(run, listing)):
        return None
    return f"it would start from the beginning ({lost}). See `rankwatch snapshots {run.id}`, and restart it by hand."


async def find_resumption(
    run: StoredRun,
    fleet: Fleet,
    hosts: Sequence[Host],
    origin: str,
    automatic: bool = False,
    logs: Sequence[Source] | None = None,
) -> SnapshotDelivery | None:
    """The snapshot for an attempt on `hosts`. `origin` is latest, best, none, a step or a path. Raises in doubt."""
    if origin == "none":
        return None
    listing = await list_snapshots(run, fleet, logs=logs, spares=hosts)
    saved = _latest(run, listing, automatic) if origin == "latest" else _named(run, listing, origin)
    if saved is None:
        return None
    trainer = None if run.job.resumes_itself else saved.trainer
    return SnapshotDelivery(run, fleet, saved, listing.places, _arguments(run), trainer)


def _latest(run: StoredRun, listing: Listing, automatic: bool) -> SnapshotSet | None:
    resumable, went = _resumable(run, listing), run.read("went-back", _WentBack) if automatic else None
    if went and went.at is not None:  # The user has left the later snapshots behind.
        lifetime = time.time() - went.at
        since = (one for one in resumable if (one.snapshot.age_s or 0) <= lifetime or one.snapshot.path == went.path)
        if (found := next(since, None)) or not went.path:
            return found
        raise RankwatchError(f"{went.path}, which the run went back to, is no longer complete. Restart it by hand.")
    if resumable:
        return resumable[0]
    if unchecked := [one for one in listing.of_this_run if one.state == SnapshotState.UNCHECKED]:
        raise RankwatchError(f"The snapshots cannot be reached: {unchecked[-1].note}. The restart waits for that.")
    if not (automatic and run.job.resumes_itself) and (lost := _lost_work(run, listing)):
        raise InputError(
            f"It has saved, but has nothing to resume from ({lost}). Choose with --from STEP, or --from none."
        )
    return None


async def launch_from(
    run: StoredRun,
    fleet: Fleet,
    number: int,
    hosts: Sequence[Host],
    resume: SnapshotDelivery | None,
    automatic: bool = False,
    progress: Progress = lambda _: None,
) -> None:
    """Launch an attempt, inside `launching`, and note what it starts from."""
    await launch(run, fleet, number, hosts, automatic, resume, progress)
    if resume and resume.trainer and not can_resume(run):
        how = f"{TRAINER_NAMES.get(resume.trainer)} is given it, unless the script names a checkpoint"
        run.note("resumed", f"Attempt {number} resumes from {resume.snapshot.path}: {how}.", number)
    elif resume and can_resume(run):
        run.note("resumed", f"Attempt {number} resumes from {resume.snapshot.path}.", number)
    elif resume:
        unless = f"unless its script reads RANKWATCH_SNAPSHOT, which is {resume.snapshot.path}"
        run.note("restart", f"Attempt {number} starts from the beginning, {unless}.", number)
    elif _arguments(run):
        run.note("restart", f"Attempt {number} is given no snapshot to resume from.", number)


class _WentBack(Struct, frozen=True):
    at: float | None = None
    path: str | None = None


def record_origin(run: StoredRun, origin: str, snapshot: Snapshot | None) -> None:
    """Remember where a restart by hand went back to, so that automatic ones do not undo it."""
    went_back = _WentBack(time.time(), snapshot.path if snapshot else None)
    run.write("went-back", _WentBack() if origin == "latest" else went_back)


async def launch_next(
    run: StoredRun, fleet: Fleet, after: Attempt, hosts: Sequence[Host], logs: Sequence[Source] | None = None
) -> None:
    """An automatic restart. `logs` are as for `list_snapshots`."""
    async with launching(run):
        if run.attempt().number == after.number and not run.was_killed:
            for old, new in zip(after.plan.hosts, hosts, strict=True):
                if old.label != new.label:
                    run.note("spare", f"The spare {new.label} replaces {old.label}.", after.number + 1)
            resume = await find_resumption(run, fleet, hosts, "latest", automatic=True, logs=logs)
            await launch_from(run, fleet, after.number + 1, hosts, resume, automatic=True)
