"""Gathering the evidence about a stalled or failed attempt, and naming suspects from it."""

import asyncio
import contextlib
import time
from collections.abc import Mapping, Sequence

from msgspec import Struct

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.protocol.facts import NcclStatus, PartEvidence, ProcessState, Sample, Sampling, Stacks
from rankwatch.diagnosis.collectives import JobCalls
from rankwatch.diagnosis.evidence import Evidence, has_raised
from rankwatch.diagnosis.failures import explain_process
from rankwatch.diagnosis.log_warnings import warnings_in
from rankwatch.diagnosis.ras import calls_in_report
from rankwatch.diagnosis.suspects import Finding, examine, without_blame
from rankwatch.job.plan import process_name
from rankwatch.metrics.index import AttemptIndex
from rankwatch.metrics.probe.records import Step
from rankwatch.store.attempt import Attempt
from rankwatch.store.diagnosis import Diagnosis, Failure, Suspect
from rankwatch.store.status import HostStatus
from rankwatch.structs import replace
from rankwatch.supervisor.observation import Observation

_STACKS_S, _SAMPLES_S = 6, 4
_TAILS_BYTES, _SHORTEST_TAIL, _LONGEST_TAIL = 16 << 20, 4 << 10, 64 << 10
_SAVED_TAIL = 2000


class _Saved(Struct, frozen=True):
    diagnosis: Diagnosis
    processes: list[Evidence]


async def take_stacks(attempt: Attempt, fleet: Fleet, observation: Observation) -> dict[str, str]:
    """By process key, from the hosts that answer."""
    hosts = attempt.plan.hosts
    reachable = [at for at, host in enumerate(observation.hosts) if host.reachable]
    replies = await for_all(reachable, lambda at: Stacks(fleet, hosts[at], _STACKS_S).take(attempt.part(at)))
    return {key: dump for reply in replies if isinstance(reply, dict) for key, dump in reply.items()}


async def take_samples(attempt: Attempt, fleet: Fleet, observation: Observation) -> dict[str, Sample]:
    """As `take_stacks`, but harmless enough for a job that is well."""
    hosts = attempt.plan.hosts
    reachable = [at for at, host in enumerate(observation.hosts) if host.reachable]
    replies = await for_all(reachable, lambda at: Sampling(fleet, hosts[at], _SAMPLES_S).take(attempt.part(at)))
    return {key: sample for reply in replies if isinstance(reply, dict) for key, sample in reply.items()}


async def take_nccl_counts(attempt: Attempt, fleet: Fleet, observation: Observation) -> JobCalls | None:
    plan = attempt.plan
    reachable = [at for at, host in enumerate(observation.hosts) if host.reachable]
    replies = await for_all(
        reachable, lambda at: Sampling(fleet, plan.hosts[at], _STACKS_S).nccl_status(attempt.part(at))
    )
    answers = [reply for reply in replies if isinstance(reply, NcclStatus)]
    ranks = {process.key: process.rank for process in plan.workers}
    hosts = [
        {pid: ranks[key] for key, pids in answer.pids.items() if key in ranks for pid in pids} for answer in answers
    ]
    return next(filter(None, (calls_in_report(answer.report, hosts) for answer in answers)), None)


def gather(
    attempt: Attempt, observation: Observation, samples: Mapping[str, Sample], index: AttemptIndex | None
) -> list[Evidence]:
    plan, now = attempt.plan, time.monotonic()
    tail_bytes = min(_LONGEST_TAIL, max(_SHORTEST_TAIL, _TAILS_BYTES // len(plan.processes)))
    evidence = []
    for process, seen in zip(plan.processes, observation.processes, strict=True):
        # Hosts report at different moments, and the order of failures rests on these ages.
        delay = now - observation.heard[process.host] if observation.heard else 0
        step = _step_of(index, process.rank) if index and process.role == "worker" else None
        sample = samples.get(process.key, Sample())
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
                stack=sample.stack,
                gpu_pct=seen.gpu_pct,
                children=sample.children,
            )
        )
    return evidence


def _step_of(index: AttemptIndex, rank: int) -> float | None:
    record = index.probes[rank].latest(Step)
    return record.step if record else index.ranks[rank].step


def _as_samples(stacks: Mapping[str, str]) -> dict[str, Sample]:
    return {key: Sample(stack) for key, stack in stacks.items()}


def find(evidence: list[Evidence], counted: JobCalls | None = None) -> Finding:
    finding = examine(evidence, counted)
    failure = _first_failure(evidence, finding.diagnosis.suspects)
    return replace(finding, diagnosis=replace(finding.diagnosis, failure=failure))


def save_evidence(attempt: Attempt, diagnosis: Diagnosis, evidence: list[Evidence]) -> None:
    kept = [replace(seen, tail=seen.tail[-_SAVED_TAIL:]) for seen in evidence]
    with contextlib.suppress(OSError):
        attempt.write("evidence", _Saved(diagnosis, kept))


async def diagnose(
    attempt: Attempt, observation: Observation, stacks: dict[str, str], index: AttemptIndex | None, save: bool
) -> Diagnosis:
    def work() -> Diagnosis:
        evidence = gather(attempt, observation, _as_samples(stacks), index)
        diagnosis = find(evidence).diagnosis
        if save:
            save_evidence(attempt, diagnosis, evidence)
        return diagnosis

    return await asyncio.to_thread(work)


async def describe(attempt: Attempt, observation: Observation, stacks: dict[str, str]) -> Diagnosis:
    """Of a job that has not stalled. Only a stopped process is a suspect there."""
    if observation.has(ProcessState.STOPPED):
        return await diagnose(attempt, observation, stacks, None, save=False)
    return await asyncio.to_thread(lambda: without_blame(gather(attempt, observation, _as_samples(stacks), None)))


def saved_places(attempt: Attempt) -> Diagnosis:
    """Where the ranks were in a stall that has passed."""
    saved = attempt.read("evidence", _Saved)
    return without_blame(saved.processes) if saved else Diagnosis()


def warnings_at_start(attempt: Attempt) -> list[str]:
    """From the first lines of one rank on each host."""
    starts = []
    for process in {process.host: process for process in attempt.plan.workers}.values():
        with contextlib.suppress(OSError), attempt.log_path(process).open("rb") as log:
            starts.append(log.read(_LONGEST_TAIL).decode("utf-8", "replace"))
    return warnings_in("\n".join(starts))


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

    def order(entry: tuple[Evidence, Failure]) -> tuple[bool, int, float]:
        seen, failure = entry
        return failure.secondary, places.get((seen.role, seen.rank), len(places)), -(seen.ended_ago or 0)

    failed.sort(key=order)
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
