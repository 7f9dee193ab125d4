"""Finding the leftovers of ended attempts, and jobs that something else started."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.survey.access import Access
from rankwatch.execution.survey.rounds import Rounds
from rankwatch.execution.survey.vitals import ask_for_leftovers
from rankwatch.external.stale.jobs import StaleJob, group_jobs
from rankwatch.hosts.host import Host


@dataclass(frozen=True)
class Survey:
    jobs: tuple[StaleJob, ...]
    errors: dict[Host, str]  # the hosts that could not be asked


async def survey(fleet: Fleet, hosts: Sequence[Host], match: str | None = None) -> Survey:
    """With `match`, the jobs that have a command in which this regular expression is found; else all leftovers."""
    if match is not None:
        check_pattern(match)
    answers = await for_all(hosts, lambda host: ask_for_leftovers(fleet, host, match))
    reports, errors = sort_out(hosts, answers)
    return Survey(tuple(group_jobs(reports, match)), errors)


class Watch:
    """A survey that goes on, and in which no host waits for another. Await `rounds.run()`, and ask at any time."""

    def __init__(self, access: Access, hosts: Sequence[Host], match: str | None = None) -> None:
        if match is not None:
            check_pattern(match)
        self.match = match
        self.rounds = Rounds(access, hosts, lambda host: ask_for_leftovers(access.fleet, host, match))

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


def sort_out(hosts: Iterable[Host], answers: list[Any]) -> tuple[dict[Host, Any], dict[Host, str]]:
    """The hosts' reports, and their errors."""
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
