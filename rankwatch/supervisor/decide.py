"""What to do next about an attempt. This is the whole policy of ending and restarting, with no I/O and no clock."""

from enum import IntEnum

from msgspec import Struct

from rankwatch.backends.protocol.facts import ProcessState
from rankwatch.hosts.host import Host
from rankwatch.job.job import Job
from rankwatch.store.attempt import Cleanup, End, Settlement
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.store.state import RunState
from rankwatch.supervisor.observation import Observation, Stall
from rankwatch.text import duration

STOPPED_FIRM_S = 3
_DEADLOCK_FIRM_S = 5
_DEADLOCK_GRACE_S = 2
_CLEAN_AGAIN_S = 5
_FIRST_RECHECK_S, _RAREST_RECHECK_S = 2, 300
_CHECK_HOLDS_S = 30
_IGNORED = (
    "It ignored its snapshot {} and started over, so it was stopped before it could overwrite its saved work. "
    "Have the script load what --resume-args gives it, and then use `rankwatch restart`."
)


class Authority(IntEnum):
    """What may be done. Each includes those before it."""

    LOOK = 0  # ask the hosts
    COPY = 1  # copy logs into the store
    TIDY = 2  # record an attempt's end, and end what it left
    ENFORCE = 3  # act on stalls, and restart


class RestartCheck(Struct, frozen=True):
    """Whether a next attempt could start, as last found."""

    at: float
    refusals: int = 0  # how many checks in a row have found an obstacle


class State(Struct, frozen=True):
    """What is stored of an attempt, and the little that its supervisor remembers."""

    job: Job
    authority: Authority = Authority.ENFORCE
    has_started: bool = True
    is_automatic: bool = False
    ignored_snapshot: str | None = None  # The job was given this one, and has started over.
    stall_is_noted: bool = False
    restart_check: RestartCheck | None = None
    end: End | None = None
    is_being_killed: bool = False  # by a command, whose TERM must not be followed by a second
    cleanup: Cleanup | None = None
    cleaned_at: float = 0
    settlement: Settlement | None = None
    next_hosts: list[Host] | None = None  # set once a restart may start on them
    restart_after: float = 0


class NoteStall(Struct, frozen=True):
    diagnosis: Diagnosis | None  # None when it moves again


class Explain(Struct, frozen=True):
    """Find the cause of this end, and then conclude."""

    end: End


class Conclude(Struct, frozen=True):
    end: End


class CheckRestart(Struct, frozen=True):
    diagnosis: Diagnosis


class CleanUp(Struct, frozen=True):
    """End what is left, on every host."""


class Settle(Struct, frozen=True):
    """Fetch the last of the logs, and record whether a restart follows."""


class Restart(Struct, frozen=True):
    hosts: list[Host]


Action = NoteStall | Explain | Conclude | CheckRestart | CleanUp | Settle | Restart


def decide(observation: Observation, state: State, now: float) -> list[Action]:
    """The actions to take, in order."""
    if state.end:
        return _after_the_end(state, now)
    if not state.has_started:
        return [Conclude(End(RunState.FAILED, "The launch was cut short.", state.is_automatic, grace=1))]
    if end := observation.outcome():
        needs_a_cause = end.state == RunState.TIMED_OUT or (end.state == RunState.FAILED and not end.reason)
        return [Explain(end) if needs_a_cause else Conclude(end)]
    if raised := observation.raised:
        return [Conclude(End(RunState.FAILED, raised.headline, may_retry=True, diagnosis=raised))]
    if state.ignored_snapshot and state.is_automatic and state.authority == Authority.ENFORCE:
        # There is no grace time, since a job may save when it is told to end.
        return [Conclude(End(RunState.FAILED, _IGNORED.format(state.ignored_snapshot), grace=0, at=now))]
    stall, actions = observation.stall, list[Action]()
    if observation.has_looked and observation.reaches_a_host and bool(stall) != state.stall_is_noted:
        actions.append(NoteStall(stall.diagnosis if stall else None))
    may_act = state.authority == Authority.ENFORCE and state.job.on_stall != "warn"
    if stall and may_act and _is_firm(stall, observation, state.job):
        actions += _end_the_stall(stall, state, now)
    return actions


def wait_before_acting(stall: Stall | None, job: Job) -> float | None:
    """How long a stall that nothing proves must last, where --on-stall has no limit from the user."""
    if not stall or job.on_stall == "warn" or job.stall_after:
        return None
    return None if stall.is_deadlock or stall.stopped_s or stall.diagnosis.failure else stall.firm_s


def _is_firm(stall: Stall, observation: Observation, job: Job) -> bool:
    """Whether the stall is past doubt, so that --on-stall may act."""
    if stall.watched_s < STOPPED_FIRM_S:
        return False
    is_overdue = stall.quiet_s > stall.limit_s
    is_paused = observation.has(ProcessState.STOPPED) and not observation.has(ProcessState.RUNNING)
    if is_paused and len(observation.processes) > 1:  # by a scheduler, or by the user
        return bool(job.stall_after) and is_overdue
    if stall.stopped_s >= STOPPED_FIRM_S:
        return True
    if stall.is_deadlock and stall.quiet_s >= _DEADLOCK_FIRM_S:
        return True
    if not is_overdue:
        return False
    has_waited_enough = bool(job.stall_after) or (stall.quiet_s > stall.firm_s and stall.still_s > stall.firm_s / 2)
    if stall.is_blind:
        return stall.others_wait and has_waited_enough
    ours = (seen for seen in observation.processes if not seen.claim)  # A shell does not tell us its ranks' codes.
    has_vanished = any(seen.state == ProcessState.EXITED and seen.exit_code is None for seen in ours)
    # With no stack to go by, a traceback followed by a stall is taken for the end.
    has_raised = bool(stall.diagnosis.failure) and not stall.diagnosis.groups
    return has_waited_enough or has_vanished or has_raised


def _end_the_stall(stall: Stall, state: State, now: float) -> list[Action]:
    """A stalled job may yet go on, so it is not ended for a restart that would fail."""
    restarts, check = state.job.on_stall == "restart", state.restart_check
    if restarts and check and check.refusals:
        pause = min(_RAREST_RECHECK_S, _FIRST_RECHECK_S * 2 ** (check.refusals - 1))
        return [CheckRestart(stall.diagnosis)] if now >= check.at + pause else []
    if restarts and not (check and now < check.at + _CHECK_HOLDS_S):
        return [CheckRestart(stall.diagnosis)]
    reason = f"It stalled for {duration(stall.quiet_s)}, and --on-stall ended it. {stall.diagnosis.headline}"
    ended = RunState.FAILED if restarts else RunState.KILLED
    # A rank that is blocked in a collective never gets to run its handler for TERM.
    grace = min(state.job.grace, _DEADLOCK_GRACE_S) if stall.is_deadlock else None
    return [Conclude(End(ended, reason, restarts, grace, diagnosis=stall.diagnosis, after_stall=True, at=now))]


def _after_the_end(state: State, now: float) -> list[Action]:
    settlement, is_gone = state.settlement, bool(state.cleanup and state.cleanup.confirmed)
    if state.authority < Authority.TIDY or state.is_being_killed:
        return []
    if not state.cleanup:
        return [CleanUp(), Settle()]
    if not settlement:
        return [Settle()]
    # A restart on spares does not wait behind another try at a lost host.
    if state.next_hosts and settlement.retry_at is not None and state.authority == Authority.ENFORCE:
        return [Restart(state.next_hosts)] if now >= max(settlement.retry_at, state.restart_after) else []
    if settlement.complete or now < state.cleaned_at + _CLEAN_AGAIN_S:
        return []
    return [Settle()] if is_gone else [CleanUp(), Settle()]
