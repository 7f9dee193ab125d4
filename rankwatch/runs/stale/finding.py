"""Finding, diagnosing and ending leftovers of ended attempts, and jobs that something else started."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rankwatch.analysis.health.stacks import parse_dump
from rankwatch.analysis.health.suspects import Evidence, Verdict, find_suspects
from rankwatch.backends.fleet import Fleet, each
from rankwatch.errors import InputError, RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.hosts.ranges import fold
from rankwatch.runs.stale.jobs import StaleJob, StaleProcess, group_jobs
from rankwatch.runs.survey.access import Access
from rankwatch.runs.survey.rounds import Rounds
from rankwatch.text import plural

__all__ = ["Ending", "StaleJob", "StaleProcess", "Survey", "Watch", "choose_job", "diagnose", "end", "extent", "survey"]

GRACE_S = 5.0
_LOOKS, _PAUSE_S = 4, 0.7
_MEASURES = ("state", "os_state", "stopped_child", "cpu_pct", "wchan", "io_rate", "tail")


@dataclass(frozen=True)
class Survey:
    jobs: tuple[StaleJob, ...]
    errors: dict[Host, str]  # the hosts that could not be asked


@dataclass(frozen=True)
class Survivor:
    host: Host
    pid: int
    state: str
    command: str


@dataclass(frozen=True)
class Ending:
    survivors: tuple[Survivor, ...]
    errors: dict[Host, str]

    @property
    def confirmed(self) -> bool:
        """Whether every process was seen to be gone."""
        return not self.survivors and not self.errors


async def survey(fleet: Fleet, hosts: Sequence[Host], match: str | None = None) -> Survey:
    """With `match`, the jobs that have a command in which this regular expression is found; else all leftovers."""
    if match is not None:
        check_pattern(match)
    answers = await each(hosts, lambda host: fleet.call(host, "stale.survey", match=match))
    reports, errors = _sort_out(hosts, answers)
    return Survey(tuple(group_jobs(reports, match)), errors)


class Watch:
    """A survey that goes on, and in which no host waits for another. Await `rounds.run()`, and ask at any time."""

    def __init__(self, access: Access, hosts: Sequence[Host], match: str | None = None) -> None:
        if match is not None:
            check_pattern(match)
        self.match = match
        self.rounds = Rounds(access, hosts, lambda host: access.fleet.call(host, "stale.survey", match=match))

    def survey(self) -> Survey:
        hosts, answers, failures = self.rounds.hosts, self.rounds.answers, self.rounds.failures
        reports = {host: answers[host] for host in hosts if host in answers and host not in failures}
        errors = {host: f"{host.label}: {failures[host]}" for host in hosts if host in failures}
        return Survey(tuple(group_jobs(reports, self.match)), errors)


def check_pattern(match: str) -> None:
    if not match.strip():
        raise InputError("--match is empty. Give a part of the job's command, such as train.py.")
    try:
        re.compile(match)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"--match {match} is not a regular expression: {error}. Put \\ before a bracket.") from None


def _sort_out(hosts: Iterable[Host], answers: list[Any]) -> tuple[dict[Host, Any], dict[Host, str]]:
    by_host = dict(zip(hosts, answers, strict=True))
    errors = {host: str(answer) for host, answer in by_host.items() if isinstance(answer, RankwatchError)}
    return {host: answer for host, answer in by_host.items() if host not in errors}, errors


def choose_job(jobs: Sequence[StaleJob], job_id: str) -> StaleJob:
    """The job that --job names."""
    for job in jobs:
        if job.id == job_id.strip().lower():
            return job
    there = f"The jobs are {', '.join(job.id for job in jobs)}." if jobs else "No job was found."
    raise InputError(f"There is no job {job_id}. {there} Use the same hosts and --match as when it was listed.")


def extent(processes: Sequence[StaleProcess]) -> str:
    return f"{plural(len(processes), 'process', 'processes')} on {fold(process.host.label for process in processes)}"


def _by_host(processes: Iterable[StaleProcess]) -> dict[Host, list[StaleProcess]]:
    grouped: dict[Host, list[StaleProcess]] = {}
    for process in processes:
        grouped.setdefault(process.host, []).append(process)
    return grouped


def _identities(processes: list[StaleProcess]) -> list[tuple[int, float]]:
    return [(process.pid, process.started) for process in processes]


async def end(fleet: Fleet, processes: Iterable[StaleProcess], grace: float = GRACE_S) -> Ending:
    """End these processes, and any that they have started since the survey, and wait until they are gone."""
    grouped = _by_host(processes)

    async def end_on(host: Host) -> Any:
        first = grouped[host][0]
        arguments: dict[str, Any] = {
            "targets": _identities(grouped[host]),
            "machine": first.machine,
            "newest": first.newest,
        }
        return await fleet.call(host, "stale.end", grace=grace, wait_s=grace + 60, **arguments)

    reports, errors = _sort_out(grouped, await each(grouped, end_on))
    return Ending(tuple(Survivor(host, **left) for host, report in reports.items() for left in report), errors)


async def diagnose(fleet: Fleet, job: StaleJob) -> Verdict:
    """Watch a job for about two seconds, and say who holds it up. No process of it is sent a signal."""
    ranks = _ranks(job)
    grouped = _by_host(ranks)

    async def examine(host: Host) -> Any:
        return await fleet.call(host, "stale.examine", targets=_identities(grouped[host]), looks=_LOOKS, pause=_PAUSE_S)

    reports, _ = _sort_out(grouped, await each(grouped, examine))
    evidence, histories = [], []
    for process in ranks:
        seen = Evidence(process.role or "worker", process.rank or 0, process.host.label, "unreachable")
        if report := reports.get(process.host, {}).get(str(process.pid)):
            seen = replace(seen, stack=report["looks"][-1]["stack"], **{name: report[name] for name in _MEASURES})
            histories += [report["looks"]] if seen.role == "worker" else []
        elif process.host in reports:
            seen = replace(seen, state="exited")
        evidence.append(seen)
    verdict = find_suspects(evidence)
    if all(seen.state == "running" for seen in evidence) and _is_moving(histories):
        return Verdict((), verdict.groups, "it is not hung: its ranks move, or its output grows")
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


def _is_moving(histories: list[list[dict[str, Any]]]) -> bool:
    """In a hang, only a culprit that spins may move or print; those that wait for it stand still."""
    moved = 0
    for looks in histories:
        stacks = [stack for stack in (parse_dump(look["stack"]) for look in looks) if stack.known]
        changed = len({stack.key for stack in stacks} if stacks else {look["wchan"] for look in looks}) > 1
        if changed and any(stack.waits for stack in stacks):
            return True
        moved += changed or looks[-1]["written"] > looks[0]["written"]
    return 2 * moved > len(histories)
