"""Putting what is known of a run into a view."""

import contextlib
import math
import os
from dataclasses import replace
from typing import Any

from rankwatch.hosts.ranges import fold
from rankwatch.metrics.index import AttemptIndex
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.series import Series, whole
from rankwatch.store.attempt import Attempt, Cleanup, End
from rankwatch.store.run import StoredRun
from rankwatch.store.status import ProcessStatus, RunStatus, blank_view
from rankwatch.supervisor.attempt_monitor import AttemptMonitor
from rankwatch.supervisor.observation import Observation
from rankwatch.supervisor.policy import next_hosts

_MEASURES = ("pid", "exit_code", "silent_s", "cpu_pct", "rss", "gpu_pct", "gpu_mem")


def assess(run: StoredRun, digest: AttemptIndex, watch: AttemptMonitor | None) -> RunStatus:
    """The view of the latest attempt. It has no watch once it is complete."""
    attempt = digest.attempt
    cleanup = attempt.cleanup()
    sighting = Observation.after(attempt.plan, cleanup) if cleanup else watch.sighting if watch else None
    assert sighting, "a complete attempt has been cleaned up"
    end = watch.end if watch else attempt.end()
    is_read = digest.is_lagging or (digest.is_whole if attempt.is_complete() else digest.is_warm)
    view = replace(
        blank_view(run),
        attempt=attempt.number,
        supervised=run.is_supervised(),
        started=attempt.record["created"],
        hosts=sighting.hosts,
        survivors=cleanup.survivors if cleanup else [],
        caught_up=is_read and (watch is None or watch.has_answers),
    )
    if end:
        view = _ended(
            run, view, attempt, end, is_recorded=attempt.end() is not None and watch is not None and watch.tidies
        )
    elif watch:
        view = _live(view, watch)
    view = _with_figures(view, sighting, digest)
    behind = ["The figures are behind the logs, which are still being read."] * digest.is_lagging
    return replace(view, warnings=_warnings(run, view, sighting, watch) + behind)


def _live(view: RunStatus, watch: AttemptMonitor) -> RunStatus:
    vigil = watch.vigil
    view = replace(view, quiet_s=vigil.pulse.quiet_s, stall_limit_s=vigil.pulse.limit_s)
    # An end that is being explained is news that is about to come.
    view = replace(view, caught_up=view.caught_up and vigil.has_looked and not watch.sighting.outcome())
    problem = next((host.problem for host in view.hosts if host.problem), "")
    if not any(host.reachable for host in view.hosts):
        return replace(
            view, reason=f"No host can be asked; the job may be running. {problem}" if problem else "Connecting."
        )
    if vigil.diagnosis:
        # Where the ranks that print are out of sight, the others may yet be seen to wait.
        if vigil.is_blind and not vigil.others_wait:
            return replace(view, reason=f"The ranks that print cannot be reached. {problem}")
        return replace(view, state="stalled", reason=vigil.diagnosis.headline, diagnosis=vigil.diagnosis)
    return replace(view, state="running")


def _ended(run: StoredRun, view: RunStatus, attempt: Attempt, end: End, is_recorded: bool) -> RunStatus:
    cleanup, settled = attempt.cleanup(), attempt.settlement()
    reason = " ".join(filter(None, [end.reason, settled.note if settled and not run.was_killed else ""]))
    view = replace(view, state=end.state, reason=reason, diagnosis=end.diagnosis, ended=end.at)
    if not settled and is_recorded and (not cleanup or (end.may_retry and run.job.restarts_allowed)):
        return replace(view, state="running", reason=f"Ending its processes. {reason}", ended=None, caught_up=False)
    if run.awaits_restart():
        waits = cleanup and not next_hosts(run, attempt)
        note = " The restart waits until the old processes are seen to be gone." if waits else ""
        if view.supervised:
            return replace(view, state="starting", reason=reason + note, ended=None)
        return replace(view, reason=f"{end.reason} A restart is due: `rankwatch watch {run.id}` makes it.")
    if cleanup and cleanup.unreachable and end.state == "killed" and not end.diagnosis:
        view = replace(view, state="unknown", reason=f"The kill is not confirmed on {fold(cleanup.unreachable)}.")
    return replace(
        view,
        finished=settled is not None,
        supervised=view.supervised and not settled,
        caught_up=view.caught_up and (bool(settled) or not is_recorded),
    )


def _with_figures(view: RunStatus, sighting: Observation, digest: AttemptIndex) -> RunStatus:
    """Figures stay blank until the logs so far are read, and speeds while they would mislead."""
    readers = digest.readers if digest.is_warm else []
    processes, speeds = [], []
    for process, seen in zip(sighting.plan.processes, sighting.processes, strict=True):
        figures: tuple[Any, ...] = ()
        if process.role == "worker" and readers:
            reader = readers[process.rank]
            moves = seen["state"] != "unreachable" if view.ended else view.state == seen["state"] == "running"
            speed = reader.series.get(("speed", process.rank)) if moves else None
            speeds += [speed] if speed and math.isfinite(speed.values[-1]) else []
            step = None if reader.step is None else whole(reader.step)
            figures = (step, speed.values[-1] if speed else None, _latest(reader, "loss"), reader.own_rank)
        host = sighting.hosts[process.host].name
        processes.append(
            ProcessStatus(process.role, process.rank, host, seen["state"], *map(seen.get, _MEASURES), *figures)
        )
    workers = processes[: len(readers)]
    with_loss = [worker for worker in workers if worker.loss is not None]
    losses = [worker.loss or 0 for worker in [each for each in with_loss if each.state != "unreachable"] or with_loss]
    epoch, step = _furthest(readers, is_resumed=view.attempt > 1)
    return replace(
        view,
        processes=processes,
        step=step,
        epoch=epoch,
        loss=sum(losses) / len(losses) if losses else None,
        test_loss=next((value for reader in readers if (value := _latest(reader, "test_loss")) is not None), None),
        **_total_speed(speeds, len(workers)),
    )


def _furthest(readers: list[LogReader], is_resumed: bool) -> tuple[float | None, float | None]:
    """An epoch and a step. The first batch of an epoch is further than the last of the one before."""
    places = [(each.epoch_of_batch(is_resumed), whole(each.step)) for each in readers if each.step is not None]
    return max(places, key=lambda place: (place[0] or 0, place[1] or 0), default=(None, None))


def _latest(reader: LogReader, name: str) -> float | None:
    series = reader.series.get((name, reader.rank))
    return series.values[-1] if series else None


def _total_speed(speeds: list[Series], workers: int) -> dict[str, Any]:
    if not speeds:
        return {}
    first = speeds[0]
    if first.whole_job:
        return {"speed": first.values[-1], "speed_unit": first.unit, "speed_ranks": workers}
    alike = [series.values[-1] for series in speeds if series.unit == first.unit]
    return {"speed": sum(alike), "speed_unit": first.unit, "speed_ranks": len(alike)}


def _warnings(run: StoredRun, view: RunStatus, sighting: Observation, watch: AttemptMonitor | None) -> list[str]:
    cleanup = run.attempt(view.attempt).cleanup()
    warnings = _left_by(cleanup, "") if cleanup else [host.problem for host in view.hosts if host.problem]
    if assumed := run.attempt(view.attempt).assumed_gone():
        warnings.append(f"Its processes on {fold(assumed)} are assumed to be gone.")
    for earlier in run.attempts()[: view.attempt - 1]:
        if not earlier.is_complete() and (left := earlier.cleanup()):
            warnings += _left_by(left, f"of attempt {earlier.number}, ")
    if view.loss is not None and not math.isfinite(view.loss):
        ranks = [worker.rank for worker in view.workers if not math.isfinite(worker.loss or 0)]
        whose = f"rank {ranks[0]}" if len(ranks) == 1 else f"{len(ranks):,} ranks"
        warnings.append(f"The loss of {whose} is {view.loss}. Restart from an earlier snapshot, or lower the rate.")
    full = [
        host.name for host, facts in zip(view.hosts, sighting.facts, strict=True) if facts and facts.get("disk_full")
    ]
    warnings += [f"The disk of {name} is full: its logs and snapshots may be cut off." for name in full]
    if watch and (problem := _own_disk_problem(watch)):
        warnings.append(
            f"Logs cannot be stored here ({problem}). The job goes on, and they are fetched when there is room."
        )
    if not view.ended:
        warnings += (run.attempt(view.attempt).ready() or {}).get("warnings", [])
    return warnings


def _left_by(cleanup: Cleanup, whose: str) -> list[str]:
    return [(sentence := whose + problem)[0].upper() + sentence[1:] for problem in cleanup.problems()]


def _own_disk_problem(watch: AttemptMonitor) -> str:
    problem = next((copier.disk_problem for copier in watch.copiers if copier.disk_problem), "")
    with contextlib.suppress(OSError):
        disk = os.statvfs(watch.run.folder)
        if disk.f_blocks and not disk.f_bavail:
            return problem or f"the disk of {watch.run.folder} is full"
    return problem
