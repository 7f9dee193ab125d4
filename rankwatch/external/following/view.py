"""What followed logs show at one instant, frozen."""

import posixpath
import time
from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from rankwatch.backends.agent.tailing import MOST_FILES
from rankwatch.backends.protocol.tailing import Skipped
from rankwatch.diagnosis.failure_kinds import NAN_LOSS
from rankwatch.external.following.follower import Follower
from rankwatch.external.following.log import FollowedLog
from rankwatch.external.following.slurm_jobs import SlurmJob
from rankwatch.external.following.sources import PIPED, Location
from rankwatch.metrics.progress import planned
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.metrics.source import epoch_of_batch
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.store.state import RunState
from rankwatch.structs import replace
from rankwatch.text import duration, plural
from rankwatch.typed_json import Document, to_json

_MOST_WARNINGS = 3
_WHY_SKIPPED = {
    Skipped.FOLDER: "is a folder with no TensorBoard file or trainer's table so far",
    Skipped.UNREADABLE: "is no plain file that you may read",
    Skipped.PACKED: "is packed",
    Skipped.TOO_MANY: f"is beyond the first {MOST_FILES} files",
}


class FollowedState(StrEnum):
    STARTING = "starting"
    RUNNING = "running"
    QUIET = "quiet"  # It may have ended or hung: a file does not say which.
    STALLED = "stalled"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    KILLED = "killed"
    TIMED_OUT = "timed-out"
    UNKNOWN = "unknown"


class FileView(NamedTuple):
    """Figures are None until the file has been read up to its end."""

    location: Location
    label: str  # as much of the name as tells it from the others
    size: int
    silent_s: float | None
    reachable: bool
    failed: bool
    revision: int  # changes with the series
    has_series: bool
    names_snapshots: bool
    is_binary: bool
    is_read: bool = False
    step: float | None = None
    epoch: float | None = None  # only where `step` counts the batches of this epoch
    speed: float | None = None
    speed_unit: str | None = None
    loss: float | None = None
    test_loss: float | None = None
    total_steps: float | None = None
    eta_s: float | None = None  # only while it moves

    @property
    def progress(self) -> float | None:
        """The share of the planned steps that is done."""
        return self.step / self.total_steps if self.step is not None and self.total_steps else None


class FollowedView(Struct, frozen=True):
    name: str
    state: FollowedState
    reason: str
    files: list[FileView]
    leading: FileView | None
    """The file whose figures stand for the job's. Files are not summed: they may be of different jobs."""
    read: float | None
    """The share of the backlog that has been read; None once all has."""
    quiet_s: float | None
    warnings: list[str]
    diagnosis: Diagnosis | None
    finished: bool
    slurm: SlurmJob | None
    has_moved: bool  # since we came
    is_unreadable: bool  # There are files, and none can be read. The last warning says why.

    @property
    def revision(self) -> int:
        return sum(1 + file.revision for file in self.files)

    def to_json(self) -> Document:
        figures = ("step", "epoch", "speed", "speed_unit", "loss", "test_loss", "total_steps", "eta_s")
        files = [
            {"host": file.location.host.label, "path": file.location.path}
            | {name: getattr(file, name) for name in ("size", "silent_s", "reachable", "failed", *figures)}
            for file in self.files
        ]
        diagnosis = self.diagnosis or Diagnosis()
        return (
            {name: getattr(self, name) for name in ("name", "state", "reason", "quiet_s", "warnings")}
            | {"slurm": self.slurm.to_json() if self.slurm else None}
            | {name: getattr(self.leading, name, None) for name in figures}
            | {"suspects": to_json(diagnosis.suspects), "failure": to_json(diagnosis.failure), "files": files}
        )


def view_of(follower: Follower) -> FollowedView:
    logs, job = list(follower.logs.values()), follower.job
    files = [_file_view(follower, log, label) for log, label in zip(logs, _labels(logs), strict=True)]
    # Among the files that have values, the first of those that are about as fresh as the freshest.
    valued = [(file, log) for file, log in zip(files, logs, strict=True) if log.reader.series]
    freshest = max((log.stepped_at for _, log in valued), default=0)
    fresh = (file for file, log in valued if log.stepped_at >= freshest - follower.timer.limit_s)
    done, left = sum(log.read for log in logs), sum(log.report.left for log in logs)
    state, reason = _state(follower)
    return FollowedView(
        f"slurm:{job.id} {job.fields.get('JobName', '')}".strip() if job else _name(follower.locations),
        state,
        reason,
        files,
        next(fresh, files[0] if files else None),
        None if follower.is_warm else done / max(1, done + left),
        follower.timer.quiet_s if not (follower.problems or all(log.has_ended for log in logs)) else None,
        _warnings(follower),
        follower.diagnosis if state not in (FollowedState.SUCCEEDED, FollowedState.STARTING) else None,
        follower.is_finished,
        job,
        follower.has_moved,
        follower.is_warm and follower.is_unreadable,
    )


def _name(locations: Sequence[Location]) -> str:
    first = locations[0]._replace(path=posixpath.basename(locations[0].path)).name
    return f"{first} and {len(locations) - 1:,} more" if len(locations) > 1 else first


def _labels(logs: list[FollowedLog]) -> list[str]:
    files = [log.location for log in logs if log.location != PIPED]
    folder = posixpath.commonpath([posixpath.dirname(file.path) for file in files]) if files else ""
    labels = {file: posixpath.relpath(file.path, folder) for file in files}
    if len({file.host for file in files}) > 1:
        labels = {file: f"{file.host.label}:{label}" for file, label in labels.items()}
    return [labels.get(log.location, log.location.name) for log in logs]


def _file_view(follower: Follower, log: FollowedLog, label: str) -> FileView:
    is_reachable = log.location.host not in follower.problems
    silent_s = (
        time.monotonic() - log.grew_at if is_reachable and not log.has_ended and log.grew_at is not None else None
    )
    found = (log.revision, bool(log.reader.series), bool(log.reader.snapshots), log.reader.is_binary)
    view = FileView(log.location, label, log.report.size, silent_s, is_reachable, bool(log.failures), *found)
    if not log.is_warm:
        return view
    unit = next((series.unit for series in log.series("speed")), None)
    speed, loss, test_loss = map(log.latest, ("speed", "loss", "test_loss"))
    view = view._replace(is_read=True, step=log.reader.step, epoch=epoch_of_batch(log.reader))
    total_steps, eta_s = planned([log.metrics], view.step)
    is_moving = silent_s is not None and silent_s <= follower.timer.limit_s and not (follower.is_quiet or log.failures)
    view = view._replace(total_steps=total_steps, eta_s=eta_s if is_moving and not follower.is_finished else None)
    return view._replace(speed=speed, speed_unit=unit, loss=loss, test_loss=test_loss)


def _state(follower: Follower) -> tuple[FollowedState, str]:
    job, timer = follower.job, follower.timer
    failure = ""
    first = follower.diagnosis.failure if follower.diagnosis else None
    if follower.diagnosis and first:
        failure = replace(follower.diagnosis, failure=replace(first, file=base_name(first.file or ""))).headline
    if job and job.end:
        cause = "" if job.end == RunState.SUCCEEDED else failure
        return FollowedState(job.end), f"{job.sentence()} {cause}".strip()
    if follower.problems:
        return FollowedState.UNKNOWN, "What is shown may be old."
    if job and not job.has_started:
        return FollowedState.STARTING, job.sentence()
    if not follower.logs:
        wanted = ", ".join(location.name for location in follower.locations[:3])
        return FollowedState.STARTING, f"Waiting for {wanted} to appear." if follower.is_warm else ""
    if first and not job and first.kind != NAN_LOSS.name:
        return FollowedState.FAILED, failure
    if all(log.has_ended for log in follower.logs.values()):
        return FollowedState.QUIET, f"This is all of the log. It does not say how the job ended. {failure}".strip()
    if job and not timer.is_overdue:
        return FollowedState.RUNNING, f"{failure} {job.sentence()}" if failure else ""
    if not follower.is_quiet or (follower.has_writer and not timer.is_overdue):
        return FollowedState.RUNNING, failure
    state, known = _when_quiet(follower)
    return state, f"No progress for {duration(timer.quiet_s)}. {known} {failure}".strip()


def _when_quiet(follower: Follower) -> tuple[FollowedState, str]:
    """A file never says that its job has ended. It is a stall only if the job is known to live, or the user says so."""
    if follower.job:
        return FollowedState.STALLED, follower.job.sentence()
    if follower.has_writer:
        return FollowedState.STALLED, "A process still has the log open."
    doubt = "The job may have ended: no process of yours on that host has the log open."
    return FollowedState.STALLED if follower.timer.stall_after else FollowedState.QUIET, doubt


def _warnings(follower: Follower) -> list[str]:
    skipped = [entry for of_host in follower.skipped.values() for entry in of_host.items()]
    found = [*follower.problems.values(), *filter(None, [follower.slurm_problem])][:_MOST_WARNINGS]
    if skipped:
        (location, why), advice = skipped[0], ""
        others = f", nor {plural(len(skipped) - 1, 'other')}" if len(skipped) > 1 else ""
        if why == Skipped.FOLDER:
            advice = f" Name the logs in it, as in '{posixpath.join(location.name, '*.log')}'."
        found.append(f"{location.name} {_WHY_SKIPPED[why]}, so it is not followed{others}.{advice}")
    problems = (log.problem or log.reader.refusal or log.reader.scalars.problem for log in follower.logs.values())
    return found + list(filter(None, problems))[:_MOST_WARNINGS]
