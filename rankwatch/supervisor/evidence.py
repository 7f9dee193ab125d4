"""Gathering the evidence about a stalled or failed attempt, and naming suspects from it."""

import asyncio
import contextlib
import time
from dataclasses import asdict, replace
from typing import Any

from rankwatch.backends.fleet import Fleet, each
from rankwatch.diagnosis.evidence import Evidence
from rankwatch.diagnosis.failures import explain_process
from rankwatch.diagnosis.suspects import find_suspects, has_raised
from rankwatch.job.plan import process_name
from rankwatch.metrics.index import AttemptIndex
from rankwatch.store.attempt import Attempt
from rankwatch.store.diagnosis import Diagnosis, Failure, Suspect
from rankwatch.store.status import HostStatus
from rankwatch.supervisor.observation import Observation
from rankwatch.typed_json import to_json

_STACKS_S = 6
_MEASURES = ("exit_code", "os_state", "stopped_child", "cpu_pct", "wchan", "io_rate", "silent_s", "ended_ago")
_TAILS_BYTES, _SHORTEST_TAIL, _LONGEST_TAIL = 16 << 20, 4 << 10, 64 << 10
_SAVED_TAIL = 2000


async def take_stacks(attempt: Attempt, fleet: Fleet, sighting: Observation) -> dict[str, str]:
    """By process key, from the hosts that answer."""
    hosts = attempt.plan.hosts
    indexes = [index for index, host in enumerate(sighting.hosts) if host.reachable]
    replies = await each(indexes, lambda i: fleet.call(hosts[i], "stacks.take", wait_s=_STACKS_S, part=attempt.part(i)))
    return {key: dump for reply in replies if isinstance(reply, dict) for key, dump in reply.items()}


def gather(
    attempt: Attempt, sighting: Observation, stacks: dict[str, str], digest: AttemptIndex | None
) -> list[Evidence]:
    plan, now = attempt.plan, time.monotonic()
    tail_bytes = min(_LONGEST_TAIL, max(_SHORTEST_TAIL, _TAILS_BYTES // len(plan.processes)))
    evidence = []
    for process, seen in zip(plan.processes, sighting.processes, strict=True):
        # Hosts report at different moments, and the order of failures rests on these ages.
        delay = now - (sighting.facts[process.host] or {}).get("heard", now)
        seen = seen | {age: seen[age] + delay for age in ("silent_s", "ended_ago") if seen.get(age) is not None}
        step = digest.readers[process.rank].step if digest and process.role == "worker" else None
        evidence.append(
            Evidence(
                process.role,
                process.rank,
                plan.hosts[process.host].label,
                seen["state"],
                step=None if step is None else int(step),
                has_printed=bool(seen.get("size")),
                tail=attempt.tail(process, _LONGEST_TAIL if seen.get("exit_code") else tail_bytes),
                stack=stacks.get(process.key, ""),
                **{name: seen.get(name) for name in _MEASURES},
            )
        )
    return evidence


async def diagnose(
    attempt: Attempt, sighting: Observation, stacks: dict[str, str], digest: AttemptIndex | None, save: bool
) -> Diagnosis:
    def work() -> Diagnosis:
        evidence = gather(attempt, sighting, stacks, digest)
        diagnosis = find_suspects(evidence)
        diagnosis = replace(diagnosis, failure=_first_failure(evidence, diagnosis.suspects))
        if save:
            kept = [asdict(seen) | {"tail": seen.tail[-_SAVED_TAIL:]} for seen in evidence]
            with contextlib.suppress(OSError):
                attempt.write("evidence", {"diagnosis": to_json(diagnosis), "processes": kept})
        return diagnosis

    return await asyncio.to_thread(work)


def from_saved(attempt: Attempt, saved: list[Any]) -> tuple[Observation, dict[str, str]]:
    """The sighting and the stacks in what each host saved by itself, or None, before a kill or a time-out."""
    hosts = [HostStatus(host.label, True) for host in attempt.plan.hosts]
    stacks = {key: dump for part in saved if isinstance(part, dict) for key, dump in part["stacks"].items()}
    return Observation(
        attempt.plan, [part["facts"] if isinstance(part, dict) else None for part in saved], hosts
    ), stacks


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
    later = tuple(process_name(other.role, other.rank) for other, _ in failed[1:])
    return replace(failure, role=seen.role, rank=seen.rank, host=seen.host, exit_code=seen.exit_code, followed_by=later)
