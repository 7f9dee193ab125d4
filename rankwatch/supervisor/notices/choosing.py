"""Which notices a run is due, with no I/O and no clock. Each has a name, and is sent once under it."""

import math

from msgspec import Struct

from rankwatch.hosts.ranges import fold
from rankwatch.job.job import Job
from rankwatch.store.attempt import End, Settlement
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus
from rankwatch.text import duration, number

# A stall that --on-stall ends this soon, and a lost host that fails the attempt, are told together with what was done.
STALL_WAIT_S, HOST_WAIT_S = 20, 60
_MENTIONS = str.maketrans({"<": "‹", ">": "›", "@": "@\u200b"})


class Notice(Struct, frozen=True):
    name: str
    event: str
    text: str = ""


class Situation(Struct, frozen=True):
    status: RunStatus
    end: End | None = None
    settlement: Settlement | None = None
    recoveries: int = 0  # how many times this attempt has recovered from a stall or a lost host
    stalled_s: float = 0
    host_lost_s: float = 0
    slowdowns: tuple[str, ...] = ()


def for_the_command(seen: Situation) -> list[Notice]:
    """--notify hears of each stall, each failure and the finish."""
    status, end, due = seen.status, seen.end, []
    if status.state == RunState.STALLED or (end and end.after_stall):
        due.append(Notice(f"stall-{seen.recoveries}" if seen.recoveries else "stall", "stall"))
    if end and end.state == RunState.FAILED and seen.settlement:
        due.append(Notice("failure", "failure"))
    if status.finished:
        due.append(Notice("finish", "finish"))
    return due


def for_people(seen: Situation, job: Job) -> list[Notice]:
    """A URL hears once of each incident, however many symptoms that has."""
    status, due = seen.status, []
    if incident := _incident(seen, job):
        due.append(incident)
    if status.loss is not None and not math.isfinite(status.loss):
        due.append(Notice("nan", "nan", f"has a loss of {status.loss}{_at_step(status)}. It is not stopped for that."))
    if status.low_disks and not seen.end:
        due.append(Notice("disk", "disk", f"is running out of disk on {', '.join(status.low_disks[:8])}. Make room."))
    for count, sentence in enumerate(seen.slowdowns):
        due.append(Notice(f"slowdown-{count}", "slowdown", f"has slowed down. {sentence}"))
    # Chat services would take a log's <!channel> or @here for a mention.
    who = f"Run {status.name} ({status.id})"
    return [Notice(f"url-{notice.name}", notice.event, f"{who} {notice.text}".translate(_MENTIONS)) for notice in due]


def _incident(seen: Situation, job: Job) -> Notice | None:
    status, end, name = seen.status, seen.end, f"incident-{seen.recoveries}"
    if status.finished:
        if status.state == RunState.FAILED and job.restarts_allowed and end and end.may_retry:
            return Notice("finish", "gave-up", f"has failed, and rankwatch has given up on it. {status.reason}")
        how = f"after {duration(status.wall_s)}{_at_step(status)}"
        event = "failure" if status.state == RunState.FAILED else "finish"
        return Notice("finish", event, f"has ended {how}: {status.state}. {status.reason}".strip())
    if end:
        if not (seen.settlement and seen.settlement.retry_at is not None):
            return None
        event, verb = ("stall", "hung") if end.after_stall else ("failure", "failed")
        if end.interruption:
            event, verb = "requeue", "was interrupted"
        return Notice(name, event, f"{verb}{_at_step(status)}. {end.reason} {seen.settlement.note}")
    if status.state == RunState.STALLED and (job.on_stall == "warn" or seen.stalled_s >= STALL_WAIT_S):
        return Notice(name, "stall", f"has stalled{_at_step(status)}. {status.reason} {_what_follows(job, status)}")
    if seen.host_lost_s >= HOST_WAIT_S:
        problem = next((host.problem for host in status.hosts if host.problem), "")
        return Notice(name, "host", f"has lost a host. {problem} rankwatch keeps trying, and has ended nothing.")
    return None


def _at_step(status: RunStatus) -> str:
    return "" if status.step is None or status.epoch is not None else f" at step {number(status.step)}"


def _what_follows(job: Job, status: RunStatus) -> str:
    if job.on_stall == "warn":
        return "It is left running."
    lost = [host.name for host in status.hosts if host.reachable is False]
    if job.on_stall == "restart" and len(lost) > len(job.spare):
        return f"It cannot be restarted until {fold(lost)} is back."
    return f"It is {'killed' if job.on_stall == 'kill' else 'restarted'} if that proves to be a hang."
