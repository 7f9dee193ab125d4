"""Who holds up a job that something else started."""

from collections import Counter

from rankwatch.backends.fleet import Fleet, ask_each
from rankwatch.backends.protocol.stale import Sample, Stale
from rankwatch.diagnosis.evidence import Evidence
from rankwatch.diagnosis.stacks import parse_dump
from rankwatch.diagnosis.suspects import find_suspects
from rankwatch.external.stale.jobs import StaleJob, StaleProcess, by_host, identities
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.structs import replace

_LOOKS, _PAUSE_S = 4, 0.7
_MEASURES = ("state", "os_state", "stopped_child", "cpu_pct", "wchan", "io_rate", "tail")


async def diagnose(fleet: Fleet, job: StaleJob) -> Diagnosis:
    """Watch a job for about two seconds, and say who holds it up. No process of it is sent a signal."""
    ranks = _ranks(job)
    grouped = by_host(ranks)
    reports, _ = await ask_each(
        grouped, lambda host: Stale(fleet, host).examine(identities(grouped[host]), _LOOKS, _PAUSE_S)
    )
    evidence, histories = [], []
    for process in ranks:
        seen = Evidence(process.role or "worker", process.rank or 0, process.host.label, "unreachable")
        if report := reports.get(process.host, {}).get(str(process.pid)):
            seen = replace(seen, stack=report.looks[-1].stack, **{name: getattr(report, name) for name in _MEASURES})
            if seen.role == "worker":
                histories.append(report.looks)
        elif process.host in reports:
            seen = replace(seen, state="exited")
        evidence.append(seen)
    verdict = find_suspects(evidence)
    if all(seen.state == "running" for seen in evidence) and _is_moving(histories):
        return Diagnosis((), verdict.groups, "it is not hung: its ranks move, or its output grows")
    notes = [verdict.summary]
    if job.world_size and (found := sum(seen.role == "worker" for seen in evidence)) < job.world_size:
        notes.append(f"only {found:,} of its {job.world_size:,} ranks are on these hosts")
    if not verdict.groups:
        notes.append("for stacks, the hosts need py-spy and the right to trace processes")
    return replace(verdict, summary="; ".join(notes))


def _ranks(job: StaleJob) -> list[StaleProcess]:
    """The processes that have a role, each with a rank. A job that names no ranks has one for each tree."""
    chosen = [process for process in job.processes if process.role not in (None, "launcher")]
    chosen = chosen or [replace(process, role="worker") for process in job.processes if not process.depth]
    counts: Counter[str | None] = Counter()
    for at, process in enumerate(chosen):
        if process.rank is None:
            chosen[at] = replace(process, rank=counts[process.role])
        counts[process.role] += 1
    return chosen


def _is_moving(histories: list[tuple[Sample, ...]]) -> bool:
    """In a hang, only a culprit that spins may move or print; those that wait for it stand still."""
    moved = 0
    for looks in histories:
        stacks = [stack for stack in (parse_dump(look.stack) for look in looks) if stack.known]
        changed = len({stack.key for stack in stacks} if stacks else {look.wchan for look in looks}) > 1
        if changed and any(stack.waits for stack in stacks):
            return True
        moved += changed or looks[-1].written > looks[0].written
    return 2 * moved > len(histories)
