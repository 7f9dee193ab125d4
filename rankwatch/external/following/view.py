"""What followed logs show at one instant, frozen."""

import posixpath
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from rankwatch.diagnosis.failure_kinds import NAN_LOSS
from rankwatch.external.following.copies import CopiedLog
from rankwatch.external.following.follower import Follower
from rankwatch.external.following.log import FollowedLog
from rankwatch.external.following.sources import PIPED, Source
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.metrics.source import epoch_of_batch
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.text import duration, plural
from rankwatch.typed_json import to_json

_MOST_WARNINGS = 3


class FileView(NamedTuple):
    """Figures are None until the file has been read up to its end."""

    source: Source
    label: str  # as much of the name as tells it from the others
    size: int
    silent_s: float | None
    reachable: bool
    failed: bool
    step: float | None = None
    epoch: float | None = None  # only where `step` counts the batches of this epoch
    speed: float | None = None
    speed_unit: str | None = None
    loss: float | None = None
    test_loss: float | None = None


@dataclass(frozen=True)
class FollowedView:
    name: str
    state: str  # as a run's, or "quiet"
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
    slurm: dict[str, Any] | None

    def to_json(self) -> dict[str, Any]:
        figures = ("step", "epoch", "speed", "speed_unit", "loss", "test_loss")
        files = [
            {"host": each.source.host.label, "path": each.source.path}
            | {name: getattr(each, name) for name in ("size", "silent_s", "reachable", "failed", *figures)}
            for each in self.files
        ]
        diagnosis = self.diagnosis or Diagnosis()
        return (
            {name: getattr(self, name) for name in ("name", "state", "reason", "quiet_s", "warnings", "slurm")}
            | {name: getattr(self.leading, name, None) for name in figures}
            | {"suspects": to_json(diagnosis.suspects), "failure": to_json(diagnosis.failure), "files": files}
        )


def view_of(follower: Follower) -> FollowedView:
    logs, job = list(follower.logs.values()), follower.job
    files = [_file_view(follower, log, label) for log, label in zip(logs, _labels(logs), strict=True)]
    # Among the files that have values, the first of those that are about as fresh as the freshest.
    valued = [(file, log) for file, log in zip(files, logs, strict=True) if log.reader.series]
    freshest = max((log.stepped_at for _, log in valued), default=0)
    fresh = (file for file, log in valued if log.stepped_at >= freshest - follower.pulse.limit_s)
    done, left = sum(log.read for log in logs), sum(log.report["left"] for log in logs)
    state, reason = _state(follower)
    return FollowedView(
        f"slurm:{job.id} {job.fields.get('JobName', '')}".strip() if job else _name(follower.sources),
        state,
        reason,
        files,
        next(fresh, files[0] if files else None),
        None if follower.is_warm else done / max(1, done + left),
        follower.pulse.quiet_s if not (follower.problems or all(log.has_ended for log in logs)) else None,
        _warnings(follower),
        follower.diagnosis if state not in ("succeeded", "starting") else None,
        follower.is_finished,
        job.to_json() if job else None,
    )


def _name(sources: Sequence[Source]) -> str:
    first = sources[0]._replace(path=posixpath.basename(sources[0].path)).name
    return first + f" and {len(sources) - 1:,} more" * (len(sources) > 1)


def _labels(logs: list[FollowedLog]) -> list[str]:
    files = [log.source for log in logs if log.source != PIPED]
    folder = posixpath.commonpath([posixpath.dirname(file.path) for file in files]) if files else ""
    has_hosts = len({file.host for file in files}) > 1
    labels = {file: f"{file.host.label}:" * has_hosts + posixpath.relpath(file.path, folder) for file in files}
    return [labels.get(log.source, log.source.name) for log in logs]


def _file_view(follower: Follower, log: FollowedLog, label: str) -> FileView:
    is_reachable = log.source.host not in follower.problems
    silent_s = (
        time.monotonic() - log.grew_at if is_reachable and not log.has_ended and log.grew_at is not None else None
    )
    view = FileView(log.source, label, log.report["size"], silent_s, is_reachable, bool(log.failures))
    if not log.is_warm:
        return view
    unit = next((series.unit for series in log.series("speed")), None)
    speed, loss, test_loss = map(log.latest, ("speed", "loss", "test_loss"))
    view = view._replace(step=log.reader.step, epoch=epoch_of_batch(log.reader))
    return view._replace(speed=speed, speed_unit=unit, loss=loss, test_loss=test_loss)


def _state(follower: Follower) -> tuple[str, str]:
    job, pulse = follower.job, follower.pulse
    failure = ""
    first = follower.diagnosis.failure if follower.diagnosis else None
    if follower.diagnosis and first:
        failure = replace(follower.diagnosis, failure=replace(first, file=base_name(first.file or ""))).headline
    if job and job.end:
        return job.end, f"{job.sentence()} {failure * (job.end != 'succeeded')}".strip()
    if follower.problems:
        return "unknown", "What is shown may be old."
    if job and not job.has_started:
        return "starting", job.sentence()
    if not follower.logs:
        wanted = ", ".join(source.name for source in follower.sources[:3])
        return "starting", f"Waiting for {wanted} to appear." * follower.is_warm
    if first and not job and first.kind != NAN_LOSS.name:
        return "failed", failure
    if all(log.has_ended for log in follower.logs.values()):
        return "quiet", f"This is all of the log. It does not say how the job ended. {failure}".strip()
    if job and not pulse.is_overdue:
        return "running", f"{failure} {job.sentence()}" if failure else ""
    if not follower.is_quiet or (follower.has_writer and not pulse.is_overdue):
        return "running", failure
    state, known = _when_quiet(follower)
    return state, f"No progress for {duration(pulse.quiet_s)}. {known} {failure}".strip()


def _when_quiet(follower: Follower) -> tuple[str, str]:
    """A file never says that its job has ended. It is a stall only if the job is known to live, or the user says so."""
    if follower.job:
        return "stalled", follower.job.sentence()
    if follower.has_writer:
        return "stalled", "A process still has the log open."
    doubt = "The job may have ended: no process of yours on that host has the log open."
    return "stalled" if follower.pulse.stall_after else "quiet", doubt


def _warnings(follower: Follower) -> list[str]:
    skipped = [(Source(host, path).name, why) for host, each in follower.skipped.items() for path, why in each.items()]
    found = [*follower.problems.values(), *filter(None, [follower.slurm_problem])][:_MOST_WARNINGS]
    if skipped:
        others = f", nor {plural(len(skipped) - 1, 'other')}" * (len(skipped) > 1)
        name, why = skipped[0]
        advice = f" Name the logs in it, as in '{posixpath.join(name, '*.log')}'." * (why == "is a folder")
        found.append(f"{name} {why}, so it is not followed{others}.{advice}")
    damaged = [log.problem for log in follower.logs.values() if isinstance(log, CopiedLog) and log.problem]
    return found + damaged[:_MOST_WARNINGS]
