"""What ended runs have left behind, and jobs that something else started."""

from collections.abc import Iterable, Sequence

from rankwatch.api.hosts import Connections
from rankwatch.errors import InputError, RankwatchError
from rankwatch.external.stale import diagnosis, ending, finding
from rankwatch.external.stale.ending import GRACE_S as GRACE_S
from rankwatch.external.stale.ending import Ending as Ending
from rankwatch.external.stale.finding import Survey as Survey
from rankwatch.external.stale.finding import Watch as Watch
from rankwatch.external.stale.finding import check_pattern as check_pattern
from rankwatch.external.stale.jobs import StaleJob as StaleJob
from rankwatch.external.stale.jobs import StaleProcess as StaleProcess
from rankwatch.external.stale.jobs import extent as extent
from rankwatch.hosts.host import Host
from rankwatch.store.diagnosis import Diagnosis


async def survey(connections: Connections, hosts: Sequence[Host], match: str | None = None) -> Survey:
    """The leftovers; with `match`, the jobs whose command has this regular expression. Never a live run."""
    return await finding.survey(connections.fleet, hosts, match)


async def end(connections: Connections, processes: Iterable[StaleProcess], grace: float = GRACE_S) -> Ending:
    return await ending.end(connections.fleet, processes, grace)


async def diagnose(connections: Connections, job: StaleJob) -> Diagnosis:
    return await diagnosis.diagnose(connections.fleet, job)


async def find_job(
    connections: Connections, hosts: Sequence[Host], match: str, job_id: str | None = None
) -> tuple[StaleJob, list[str]]:
    """The one job to diagnose, which may be a live run from any RANKWATCH_HOME; and the errors of silent hosts."""
    found = await finding.survey(connections.fleet, hosts, match, with_live=True)
    jobs, errors = [found.job(job_id)] if job_id else found.jobs, list(found.errors.values())
    if not jobs:
        where = " on the hosts that answered" if errors else ""
        raise RankwatchError("\n".join([f"No process of yours matches {match!r}{where}.", *errors]))
    if len(jobs) > 1:
        listed = (f"  {job.id}: {job.processes[0].command[:100]}" for job in jobs)
        raise InputError("\n".join([f"--match covers {len(jobs)} jobs. Say which with --job ID:", *listed, *errors]))
    return jobs[0], errors
