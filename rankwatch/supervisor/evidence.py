"""Gathering the evidence about a stalled or failed attempt, and naming suspects from it."""

import asyncio
import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.protocol.facts import PartEvidence, ProcessState, Stacks
from rankwatch.diagnosis.evidence import Evidence
from rankwatch.diagnosis.failures import explain_process
from rankwatch.diagnosis.suspects import find_suspects, has_raised
from rankwatch.job.plan import process_name
from rankwatch.metrics.index import AttemptIndex
from rankwatch.store.attempt import Attempt
from rankwatch.store.diagnosis import Diagnosis, Failure, Suspect
from rankwatch.store.status import HostStatus
from rankwatch.supervisor.observation import Observation

_STACKS_S = 6
_TAILS_BYTES, _SHORTEST_TAIL, _LONGEST_TAIL = 16 << 20, 4 << 10, 64 << 10
_SAVED_TAIL = 2000


@dataclass(frozen=True)
class _Saved:
    diagnosis: Diagnosis
    processes: list[Evidence]


async def take_stacks(attempt: Attempt, fleet: Fleet, observation: Observation) -> dict[str, str]:
    """By process key, from the hosts that answer."""
    hosts = attempt.plan.hosts
    reachable = [at for at, host in enumerate(observation.hosts) if host.reachable]
    replies = await for_all(reachable, lambda at: Stacks(fleet, hosts[at], _STACKS_S).take(attempt.part(at)))
    return {key: dump for reply in replies if isinstance(reply, dict) for key, dump in reply.items()}


def _gather(
    attempt: Attempt, observation: Observation, stacks: dict[str, str], index: AttemptIndex | None
) -> list[Evidence]:
    plan, now = attempt.plan, time.monotonic()
    tail_bytes = min(_LONGEST_TAIL, max(_SHORTEST_TAIL, _TAILS_BYTES // len(plan.processes)))
    evidence = []
    for process, seen in zip(plan.processes, observation.processes, strict=True):
        # Hosts report at different moments, and the order of failures rests on these ages.
        delay = now - observation.heard[process.host] if observation.heard else 0
        step = index.ranks[process.rank].step if index and process.role == "worker" else None
        evidence.append(
            Evidence(
                process.role,
                process.rank,
                plan.hosts[process.host].label,
                seen.state,
                exit_code=seen.exit_code,
                os_state=seen.os_state,
                stopped_child=seen.stopped_child,
                cpu_pct=seen.cpu_pct,
                wchan=seen.wchan,
                io_rate=seen.io_rate,
                silent_s=None if seen.silent_s is None else seen.silent_s + delay,
                ended_ago=None if seen.ended_ago is None else seen.ended_ago + delay,
                step=None if step is None else int(step),
                has_printed=bool(seen.size),
                is_launcher=process.is_launcher,
                is_found=process.is_found,
                tail=attempt.tail(process, _LONGEST_TAIL if seen.exit_code else tail_bytes),
                stack=stacks.get(process.key, ""),
            )
        )
    return evidence


async def diagnose(
    attempt: Attempt, observation: Observation, stacks: dict[str, str], index: AttemptIndex | None, save: bool
) -> Diagnosis:
    def work() -> Diagnosis:
        evidence = _gather(attempt, observation, stacks, index)
        diagnosis = find_suspects(evidence)
        diagnosis = replace(diagnosis, failure=_first_failure(evidence, diagnosis.suspects))
        if save:
            kept = [replace(seen, tail=seen.tail[-_SAVED_TAIL:]) for seen in evidence]
            with contextlib.suppress(OSError):
                attempt.write("evidence", _Saved(diagnosis, kept))
        return diagnosis

    return await asyncio.to_thread(work)


def saved_diagnosis(attempt: Attempt) -> Diagnosis | None:
    return saved.diagnosis if (saved := attempt.read("evidence", _Saved)) else None


def from_saved(attempt: Attempt, saved: Sequence[PartEvidence | None]) -> tuple[Observation, dict[str, str]]:
    """The observation and the stacks in what each host saved by itself, before a kill or a time-out."""
    hosts = [HostStatus(host.label, True) for host in attempt.plan.hosts]
    stacks = {key: dump for part in saved if part for key, dump in part.stacks.items()}
    return Observation(attempt.plan, [part.facts if part else None for part in saved], hosts), stacks


async def before_timeout(index: AttemptIndex, fleet: Fleet, stall_limit_s: float, save: bool) -> Diagnosis | None:
    """The diagnosis of what the keepers saved, if the job had stalled by then."""
    attempt, hosts = index.attempt, index.attempt.plan.hosts
    replies = await for_all(range(len(hosts)), lambda at: Stacks(fleet, hosts[at], _STACKS_S).saved(attempt.part(at)))
    observation, stacks = from_saved(attempt, [reply if isinstance(reply, PartEvidence) else None for reply in replies])
    found = await diagnose(attempt, observation, stacks, index, save)
    had_stalled = observation.shortest_silence_s > stall_limit_s or observation.has(ProcessState.STOPPED)
    return found if had_stalled else None


def _first_failure(evidence: list[Evidence], suspects: tuple[Suspect, ...]) -> Failure | None:
    places = {(suspect.role, suspect.rank): place for place, suspect in enumerate(suspects)}
    failed = [
        (seen, failure)
        for seen in evidence
        if seen.exit_code or has_raised(seen)
        if (failure := explain_process(seen.tail, seen.exit_code))
    ]
    if not failed:
        return None
    failed.sort(key=lambda f: (f[1].secondary, places.get((f[0].role, f[0].rank), len(places)), -(f[0].ended_ago or 0)))
    seen, failure = failed[0]
    later = tuple(process_name(other.role, other.rank, other.is_launcher) for other, _ in failed[1:])
    return replace(
        failure,
        role=seen.role,
        rank=seen.rank,
        host=seen.host,
        exit_code=seen.exit_code,
        followed_by=later,
        is_launcher=seen.is_launcher,
    )
