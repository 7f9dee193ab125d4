"""Putting what is known of a run into its status."""

import contextlib
import math
import os

from rankwatch.backends.protocol.facts import ProcessState
from rankwatch.hosts.ranges import fold
from rankwatch.metrics.index import AttemptIndex
from rankwatch.metrics.merging import MergedSource
from rankwatch.metrics.probe.records import Fault, Step
from rankwatch.metrics.progress import planned
from rankwatch.metrics.series import Series, whole
from rankwatch.metrics.source import epoch_of_batch
from rankwatch.store.attempt import Attempt, Cleanup, End
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import ProcessStatus, RunStatus, blank_status, unsupervised
from rankwatch.structs import replace
from rankwatch.supervisor.attempt_monitor import AttemptMonitor
from rankwatch.supervisor.decide import Authority, wait_before_acting
from rankwatch.supervisor.observation import Observation
from rankwatch.supervisor.retrying import may_follow, next_hosts
from rankwatch.text import duration


def assess(run: StoredRun, index: AttemptIndex, monitor: AttemptMonitor | None) -> RunStatus:
    """The status of the latest attempt. It needs no monitor once it is complete."""
    attempt = index.attempt
    cleanup = attempt.cleanup()
    observation = Observation.after(attempt.plan, cleanup) if cleanup else monitor.observation if monitor else None
    assert observation, "a complete attempt has been cleaned up"
    is_read = index.is_lagging or (index.is_whole if attempt.is_complete() else index.is_warm)
    status = replace(
        blank_status(run),
        attempt=attempt.number,
        started=attempt.record.created,
        is_automatic=attempt.record.automatic,
        hosts=list(observation.hosts),
        low_disks=[
            host.name
            for host, facts in zip(observation.hosts, observation.facts, strict=True)
            if facts and facts.disk_low
        ],
        survivors=cleanup.survivors if cleanup else [],
        caught_up=is_read and (monitor is None or monitor.has_answers),
    )
    if end := monitor.end if monitor else attempt.end():
        is_tidying = bool(attempt.end() and monitor and monitor.authority >= Authority.TIDY)
        status = _ended(run, status, attempt, end, is_tidying)
    elif monitor:
        status = _live(status, monitor)
    status = _with_figures(status, observation, index)
    if monitor and not end and (waiting := monitor.stalls.waiting):
        processes = [
            process._replace(waits_in=waiting.get(process.rank)) if process.role == "worker" else process
            for process in status.processes
        ]
        status = replace(status, processes=processes)
    return replace(status, warnings=_warnings(run, status, observation, monitor, index))


def _live(status: RunStatus, monitor: AttemptMonitor) -> RunStatus:
    stalls = monitor.stalls
    status = replace(
        status,
        quiet_s=stalls.timer.quiet_s,
        stall_limit_s=stalls.timer.limit_s,
        # While an end is being explained, this status is about to be outdated.
        caught_up=status.caught_up and stalls.has_looked and not monitor.observation.outcome(),
    )
    problem = next((host.problem for host in status.hosts if host.problem), "")
    if not monitor.observation.reaches_a_host:
        reason = f"No host can be asked; the job may be running. {problem}" if problem else "Connecting."
        return replace(status, reason=reason)
    if not (stall := stalls.stall):
        status = replace(status, slowdown=monitor.pace.slowdown)
        return replace(status, state=RunState.RUNNING, reason=stalls.holdup)
    if stall.is_blind and not stall.others_wait:
        return replace(status, reason=f"The ranks that print cannot be reached. {problem}")
    return replace(status, state=RunState.STALLED, reason=stall.diagnosis.headline, diagnosis=stall.diagnosis)


def _ended(run: StoredRun, status: RunStatus, attempt: Attempt, end: End, is_tidying: bool) -> RunStatus:
    cleanup, settled = attempt.cleanup(), attempt.settlement()
    reason = " ".join(filter(None, [end.reason, settled.note if settled and not run.was_killed else ""]))
    status = replace(status, state=end.state, reason=reason, diagnosis=end.diagnosis, ended=end.at)
    if not settled and is_tidying and (not cleanup or may_follow(run, end)):
        reason = f"Ending its processes. {reason}"
        return replace(status, state=RunState.RUNNING, reason=reason, ended=None, caught_up=False)
    if run.awaits_restart():
        if not status.supervised:
            return replace(status, reason=f"{end.reason} A restart is due: `rankwatch watch {run.id}` makes it.")
        if cleanup and not next_hosts(run, attempt):
            reason += " The restart waits until the old processes are seen to be gone."
        return replace(status, state=RunState.STARTING, reason=reason, ended=None, retry_due=True)
    if cleanup and cleanup.unreachable and end.state == RunState.KILLED and not end.diagnosis:
        reason = f"The kill is not confirmed on {fold(cleanup.unreachable)}."
        status = replace(status, state=RunState.UNKNOWN, reason=reason)
    if settled:
        return replace(unsupervised(status), finished=True)
    return replace(status, caught_up=status.caught_up and not is_tidying)


def _with_figures(status: RunStatus, observation: Observation, index: AttemptIndex) -> RunStatus:
    """Figures stay blank until the logs so far are read, and speeds while they would mislead."""
    sources = index.shown if index.is_warm else []
    steps = _steps_by_rank(index) if sources else []
    processes, speeds = [], []
    for process, seen in zip(observation.plan.processes, observation.processes, strict=True):
        step = speed = loss = own_rank = pace = None
        if process.role == "worker" and sources:
            source = sources[process.rank]
            is_moving = status.state == RunState.RUNNING and seen.state == ProcessState.RUNNING
            has_speed = seen.state != ProcessState.UNREACHABLE if status.ended else is_moving
            if has_speed and (series := source.series.get(("speed", process.rank))):
                speed = series.values[-1]
                if math.isfinite(speed):
                    speeds.append(series)
            step = steps[process.rank]
            if has_speed and (record := index.probes[process.rank].latest(Step)):
                pace = record.pace
            loss, own_rank = _latest(source, "loss"), index.own_rank(process.rank)
        who = (process.role, process.rank, observation.hosts[process.host].name, seen.state, seen.pid, seen.exit_code)
        use = (seen.silent_s, seen.cpu_pct, seen.rss, seen.gpu_pct, seen.gpu_mem)
        processes.append(ProcessStatus(*who, *use, step, speed, loss, own_rank, process.is_launcher, pace))
    with_loss = [worker for worker in processes if worker.loss is not None]
    current = [worker for worker in with_loss if worker.state != ProcessState.UNREACHABLE]
    losses = [worker.loss or 0 for worker in current or with_loss]
    epoch, step = _furthest(sources, is_resumed=status.attempt > 1)
    if step is None:
        step = max((count for count in steps if count is not None), default=None)
    total_steps, eta_s = planned(sources, step) if epoch is None else (None, None)
    status = replace(
        status,
        processes=processes,
        total_steps=total_steps,
        eta_s=eta_s if status.state == RunState.RUNNING and not index.attempt.end() else None,
        step=step,
        epoch=epoch,
        loss=sum(losses) / len(losses) if losses else None,
        test_loss=next((value for source in sources if (value := _latest(source, "test_loss")) is not None), None),
    )
    return _with_total_speed(status, speeds, len(sources)) if speeds else status


def _steps_by_rank(index: AttemptIndex) -> list[int | float | None]:
    """In one unit, so that ranks can be compared: the job's own steps if every rank gives them, else the probe's."""
    own = [None if source.step is None else whole(source.step) for source in index.ranks]
    if None not in own:
        return own
    records = [probe.latest(Step) for probe in index.probes]
    if index.attempt.number > 1 and any(step is not None for step in own):
        # The probe's count starts again with each attempt, while a job that resumes goes on with its own.
        records = [None if record and record.counted else record for record in records]
    return [record.step if record else step for record, step in zip(records, own, strict=True)]


def _furthest(sources: list[MergedSource], is_resumed: bool) -> tuple[float | None, float | None]:
    """An epoch and a step. The first batch of an epoch is further than the last of the one before."""
    places = [(epoch_of_batch(source, is_resumed), whole(source.step)) for source in sources if source.step is not None]
    return max(places, key=lambda place: (place[0] or 0, place[1] or 0), default=(None, None))


def _latest(source: MergedSource, name: str) -> float | None:
    series = source.series.get((name, source.rank))
    return series.values[-1] if series else None


def _with_total_speed(status: RunStatus, speeds: list[Series], workers: int) -> RunStatus:
    first = speeds[0]
    if first.whole_job:
        return replace(status, speed=first.values[-1], speed_unit=first.unit, speed_ranks=workers)
    alike = [series.values[-1] for series in speeds if series.unit == first.unit]
    return replace(status, speed=sum(alike), speed_unit=first.unit, speed_ranks=len(alike))


def _warnings(
    run: StoredRun, status: RunStatus, observation: Observation, monitor: AttemptMonitor | None, index: AttemptIndex
) -> list[str]:
    attempt = index.attempt
    cleanup = attempt.cleanup()
    warnings = _left_by(cleanup, "") if cleanup else [host.problem for host in status.hosts if host.problem]
    if assumed := attempt.assumed_gone():
        warnings.append(f"Its processes on {fold(assumed)} are assumed to be gone.")
    for earlier in run.attempts()[: attempt.number - 1]:
        if not earlier.is_complete() and (left := earlier.cleanup()):
            warnings += _left_by(left, f"of attempt {earlier.number}, ")
    if status.loss is not None and not math.isfinite(status.loss):
        ranks = [worker.rank for worker in status.workers if not math.isfinite(worker.loss or 0)]
        whose = f"rank {ranks[0]}" if len(ranks) == 1 else f"{len(ranks):,} ranks"
        warnings.append(f"The loss of {whose} is {status.loss}. Restart from an earlier snapshot, or lower the rate.")
    for host, facts in zip(status.hosts, observation.facts, strict=True):
        if facts and facts.disk_full:
            warnings.append(f"The disk of {host.name} is full: its logs and snapshots may be cut off.")
        elif facts and facts.disk_low and not status.ended:
            warnings.append(f"The disk of {host.name} is nearly full.")
    if monitor and (problem := _own_disk_problem(monitor)):
        warnings.append(
            f"Logs cannot be stored here ({problem}). The job goes on, and they are fetched when there is room."
        )
    if not status.ended:
        if status.slowdown:
            warnings.append(status.slowdown.sentence)
        if monitor and (wait := wait_before_acting(monitor.stalls.stall, run.job)):
            warnings.append(f"It may yet go on, so --on-stall waits {duration(wait)}. --stall-after shortens that.")
        warnings += attempt.launch_warnings
        if fault := next((fault for probe in index.probes for fault in probe.records(Fault)), None):
            warnings.append(f"The job goes on, but some figures may be missing: {fault.hook} failed with {fault.error}")
        if monitor and monitor.log_warnings:
            warnings += monitor.log_warnings
    warnings += index.file_problems[:1]
    if run.job.metrics and status.finished and not attempt.metrics_files():
        warnings.append(f"This attempt wrote no metrics to {', '.join(run.job.metrics)}. Check --metrics.")
    if index.is_lagging:
        warnings.append("The figures are behind the logs, which are still being read.")
    return warnings


def _left_by(cleanup: Cleanup, whose: str) -> list[str]:
    return [(sentence := whose + problem)[0].upper() + sentence[1:] for problem in cleanup.problems()]


def _own_disk_problem(monitor: AttemptMonitor) -> str:
    problem = next((copier.disk_problem for copier in monitor.copiers if copier.disk_problem), "")
    with contextlib.suppress(OSError):
        disk = os.statvfs(monitor.run.folder)
        if disk.f_blocks and not disk.f_bavail:
            return problem or f"the disk of {monitor.run.folder} is full"
    return problem
