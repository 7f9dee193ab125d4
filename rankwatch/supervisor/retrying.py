"""Whether an ended attempt is followed by another, when, and on which hosts."""

import math
import time
from collections.abc import Collection
from itertools import takewhile

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch import preflight
from rankwatch.execution.resuming import can_resume, danger_of_restart, find_resumption, newest_resumable
from rankwatch.hosts.host import Host
from rankwatch.metrics.index import AttemptIndex
from rankwatch.snapshots.listing import list_snapshots
from rankwatch.store.attempt import Attempt, End, Interruption, Settlement
from rankwatch.store.diagnosis import Diagnosis, Whose
from rankwatch.store.run import StoredRun
from rankwatch.structs import replace

_FRUITLESS_RESTARTS = 3
_LONGEST_BACK_OFF_S = 60
_LONG_LIVED_S = 600  # For a job whose log shows no steps, living this long is progress.


def may_follow(run: StoredRun, end: End | None) -> bool:
    """Whether the policy has anything to decide."""
    return bool(end and end.may_retry and (run.job.restarts_allowed or end.interruption))


async def settle(run: StoredRun, index: AttemptIndex, fleet: Fleet) -> Settlement:
    attempt, reach = index.attempt, _reach(index)
    end, cleanup = attempt.end(), attempt.cleanup()
    final = Settlement(False, reach=reach)
    if not (end and cleanup and may_follow(run, end) and attempt is run.latest()) or run.was_killed:
        return final
    if end.interruption:
        if obstacle := await _obstacle_to_requeue(run, fleet, end.interruption, reach):
            return replace(final, note=f"It is not queued again, since {obstacle}")
        return replace(final, retry_at=time.time(), note="It goes back into the queue.")
    restarts = _automatic_restarts(run)
    fruitless = _count_fruitless(run, reach)
    pause_s, note = retry_pause(run.job.restarts_allowed, len(restarts), fruitless, bool(cleanup.survivors))
    if pause_s is None:
        return replace(final, note=note)
    if restarts and _repeats(run.attempt(attempt.number - 1), attempt, reach):
        return replace(final, note="It is not restarted again: the same exception ended it twice at the same step.")
    if obstacle := await _danger_to_snapshots(run, fleet, cleanup.unreachable):
        return replace(final, note=f"It is not restarted, since {obstacle}")
    return replace(final, retry_at=time.time() + pause_s, note=note)


async def _obstacle_to_requeue(
    run: StoredRun, fleet: Fleet, interruption: Interruption, reach: list[float] | None
) -> str | None:
    """A job that cannot go on from where it was would meet its time limit for ever."""
    if danger := await _danger_to_snapshots(run, fleet, ()):
        return danger
    if interruption != Interruption.TIME_LIMIT:
        return None
    newest = newest_resumable(run, await list_snapshots(run, fleet))
    if not (newest or run.job.resumes_itself):
        return "it has no snapshot to go on from. Have it save, or give it more time."
    attempt, allocation = run.attempt(), run.allocation()
    if not allocation or attempt.number != allocation.first_attempt:
        return None  # It had only the rest of an allocation.
    began_at = attempt.record.resume.step if attempt.record.resume and not run.job.resumes_itself else None
    if (newest and began_at is not None and newest.step == began_at) or (reach and _is_stuck(run, reach)):
        return "it got no further in a whole allocation. Have it save more often, or give it more time."
    return None


def _is_stuck(run: StoredRun, reach: list[float]) -> bool:
    earlier = [attempt.settlement() for attempt in run.attempts()[-2:-1] if run.attempt().record.automatic]
    return any(settled and settled.reach and reach <= settled.reach for settled in earlier)


def retry_pause(allowed: int, made: int, fruitless: int, has_survivors: bool) -> tuple[int | None, str]:
    """The seconds until the next restart, or None if there is none; and the sentence that says so."""
    if has_survivors:
        return None, "It is not restarted, since a process survived the kill."
    if made >= allowed:
        return None, f"It is not restarted again: --restarts is {allowed}."
    if fruitless >= _FRUITLESS_RESTARTS:
        return None, f"It is not restarted again: {fruitless} restarts in a row made no progress."
    # A job that was getting on has nothing to wait for.
    pause_s = min(_LONGEST_BACK_OFF_S, 2 ** (fruitless + min(made, 2))) if fruitless else 0
    return pause_s, f"Restart {made + 1} of {allowed} follows {f'in {pause_s} s' if pause_s else 'at once'}."


def _repeats(earlier: Attempt, attempt: Attempt, reach: list[float] | None) -> bool:
    settled = earlier.settlement()
    is_same_step = settled is not None and settled.reach == reach and (bool(reach) or not _is_long_lived(attempt))
    return is_same_step and is_same_exception(_diagnosis_of(earlier), _diagnosis_of(attempt))


def is_same_exception(earlier: Diagnosis | None, latest: Diagnosis | None) -> bool:
    """Only a bug is sure to come again. A lack of memory or a lost peer may pass."""
    first, second = (diagnosis.failure if diagnosis else None for diagnosis in (earlier, latest))
    return bool(first and second and second.whose == Whose.CODE and first.summary == second.summary)


def _diagnosis_of(attempt: Attempt) -> Diagnosis | None:
    return end.diagnosis if (end := attempt.end()) else None


def _is_long_lived(attempt: Attempt) -> bool:
    end = attempt.end()
    return end is not None and end.at - attempt.record.created >= _LONG_LIVED_S


def _automatic_restarts(run: StoredRun) -> list[Attempt]:
    """Those that --restarts counts: since the last start by hand, and after a failure. The latest comes first."""
    return [attempt for attempt in _automatic_attempts(run) if not _was_interrupted(run.attempt(attempt.number - 1))]


def _automatic_attempts(run: StoredRun) -> list[Attempt]:
    return list(takewhile(lambda attempt: attempt.record.automatic, reversed(run.attempts())))


def _was_interrupted(attempt: Attempt) -> bool:
    end = attempt.end()
    return bool(end and end.interruption)


async def obstacle_to_restart(run: StoredRun, fleet: Fleet, lost: Collection[str], stall: Diagnosis) -> str | None:
    """Why no attempt could follow if the stalled one were ended now. `lost` are the hosts that cannot be reached."""
    if len(_automatic_restarts(run)) >= run.job.restarts_allowed:
        return None  # None is meant to follow.
    if not (hosts := _with_spares(run, run.attempt(), lost, stall)):
        return f"{', '.join(lost)} cannot be reached, and there are too few spares."
    try:
        preflight.check_room(run)
        await preflight.check_reachable(run.attempt(), fleet, hosts)
        if danger := await _danger_to_snapshots(run, fleet, lost):
            return danger
        await find_resumption(run, fleet, hosts, "latest", automatic=True)
        await preflight.check_hosts(run, fleet, hosts)
    except RankwatchError as error:
        return " ".join(str(error).splitlines())
    return None


async def _danger_to_snapshots(run: StoredRun, fleet: Fleet, lost: Collection[str]) -> str | None:
    """Why a restart would lose saved work, and what to do."""
    if run.job.resumes_itself or (can_resume(run) and lost):
        return None
    return danger_of_restart(run, await list_snapshots(run, fleet))


def _reach(index: AttemptIndex) -> list[float] | None:
    ends = [(series.epochs[-1], series.steps[-1]) for source in index.ranks for series in source.series.values()]
    reaches = [[count if math.isfinite(count) else -1 for count in end] for end in ends]
    return max((reach for reach in reaches if max(reach) >= 0), default=None)


def _count_fruitless(run: StoredRun, latest_reach: list[float] | None) -> int:
    """How many of the last restarts got no further than an attempt before them."""
    attempts, restarts = run.attempts(), _automatic_attempts(run)
    reaches = [(settled.reach if (settled := attempt.settlement()) else None) for attempt in attempts[:-1]] + [
        latest_reach
    ]
    first = len(attempts) - len(restarts) - 1

    def is_fruitless(attempt: Attempt) -> bool:
        if reach := reaches[attempt.number - 1]:
            return reach <= max(filter(None, reaches[first : attempt.number - 1]), default=[])
        return not _is_long_lived(attempt)

    return sum(not _was_interrupted(attempt) for attempt in takewhile(is_fruitless, restarts))


def next_hosts(run: StoredRun, attempt: Attempt) -> list[Host] | None:
    """The hosts of an automatic restart, with spares for the lost and the blamed. None while it has to wait."""
    end, cleanup = attempt.end(), attempt.cleanup()
    if not end or not cleanup or cleanup.survivors or attempt.doubted():
        return None
    return _with_spares(run, attempt, cleanup.unreachable, end.diagnosis)


def hosts_at_fault(diagnosis: Diagnosis | None, earlier: list[Diagnosis | None]) -> list[str]:
    """Those that a spare should replace. `earlier` are the diagnoses of the attempts before."""
    if not diagnosis or diagnosis.whose == Whose.CODE:  # A bug would follow the job to the spare.
        return []
    hosts = [suspect.host for suspect in diagnosis.suspects if suspect.role == "host"]
    if diagnosis.failure and diagnosis.whose in (Whose.MACHINE, Whose.NETWORK):
        hosts.append(diagnosis.failure.host)
    suspected = {
        before.suspects[0].host for before in earlier if before and before.suspects and before.whose != Whose.CODE
    }
    if diagnosis.suspects and diagnosis.suspects[0].host in suspected:
        hosts.append(diagnosis.suspects[0].host)
    return [host for host in dict.fromkeys(hosts) if host]


def _with_spares(
    run: StoredRun, attempt: Attempt, lost: Collection[str], diagnosis: Diagnosis | None
) -> list[Host] | None:
    used = {host.label for earlier in run.attempts() for host in earlier.plan.hosts}
    spares = [host for host in run.job.spare if host.label not in used]
    if len(lost) > len(spares):
        return None
    earlier = [_diagnosis_of(before) for before in run.attempts()[: attempt.number - 1]]
    blamed = hosts_at_fault(diagnosis, earlier)
    swaps = dict(zip(dict.fromkeys([*lost, *blamed]), spares, strict=False))
    return [
        replace(swaps[host.label], slots=host.slots) if host.label in swaps else host for host in attempt.plan.hosts
    ]
