"""Finding the leftovers of ended attempts, and jobs that something else started."""

import re
from collections.abc import Sequence

from msgspec import Struct

from rankwatch.backends.fleet import Fleet, ask_each
from rankwatch.errors import InputError
from rankwatch.execution.survey.connections import Connections
from rankwatch.execution.survey.rounds import Rounds
from rankwatch.execution.survey.vitals import take_census
from rankwatch.external.stale.jobs import StaleJob, group_jobs
from rankwatch.hosts.host import Host


class Survey(Struct, frozen=True):
    jobs: tuple[StaleJob, ...]
    errors: dict[Host, str]  # the hosts that could not be asked

    def job(self, job_id: str) -> StaleJob:
        for job in self.jobs:
            if job.id == job_id.strip().lower():
                return job
        there = f"The jobs are {', '.join(job.id for job in self.jobs)}." if self.jobs else "No job was found."
        raise InputError(f"There is no job {job_id}. {there} Use the same hosts and --match as when it was listed.")


async def survey(fleet: Fleet, hosts: Sequence[Host], match: str | None = None, with_live: bool = False) -> Survey:
    """With `match`, the jobs that have a command in which this regular expression is found; else all leftovers.

    `with_live` adds rankwatch's live runs. They are for looking at: only `kill` may end one.
    """
    if match is not None:
        check_pattern(match)
    censuses, errors = await ask_each(hosts, lambda host: take_census(fleet, host, match, with_live))
    return Survey(tuple(group_jobs(censuses, match, with_live)), errors)


class Watch:
    """A survey that goes on, and in which no host waits for another. Await `rounds.run()`, and ask at any time."""

    def __init__(self, connections: Connections, hosts: Sequence[Host], match: str | None = None) -> None:
        if match is not None:
            check_pattern(match)
        self.match = match
        self.rounds = Rounds(connections, hosts, lambda host: take_census(connections.fleet, host, match))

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
