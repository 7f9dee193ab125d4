"""Finding, listing and launching runs. Listing imports little, so that `rankwatch ls` stays quick."""

from typing import TYPE_CHECKING

from rankwatch.api.results import Prompter, RunStatus
from rankwatch.errors import RankwatchError
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.profiles.catalog import LaunchTable
from rankwatch.store.listing import RunListing
from rankwatch.store.run import StoredRun, create_run, find_run

if TYPE_CHECKING:
    from rankwatch.api.run import AsyncRun
    from rankwatch.execution.launch.dry_run import DryRun


class AsyncClient:
    """`prompter` answers the questions of logins. A `read_only` client starts no supervisor, and ends nothing."""

    def __init__(self, prompter: Prompter | None = None, read_only: bool = False) -> None:
        self.prompter, self.read_only = prompter, read_only
        self._listing = RunListing()

    def run(self, name: str) -> "AsyncRun":
        """By its id, the start of its id, its name, or `last`. Use it in `async with`."""
        return self._open(find_run(name))

    def _open(self, stored: StoredRun) -> "AsyncRun":
        from rankwatch.api.run import AsyncRun

        return AsyncRun(stored, self.prompter, self.read_only)

    def create(self, job: Job) -> "AsyncRun":
        """Store a new run. Its `launch` starts it."""
        self.check(job)
        return self._open(create_run(job))

    def check(self, job: Job) -> None:
        """Raises InputError for a job that could not be planned, such as one that is too large."""
        from rankwatch.profiles.catalog import load_profile

        make_plan(job, load_profile(job.profile).launch or LaunchTable(), job.hosts)

    def dry_run(self, job: Job) -> "DryRun":
        from rankwatch.execution.launch.dry_run import dry_run

        return dry_run(job)

    def stored_runs(self) -> tuple[list[RunStatus], list[str]]:
        """As last known, the newest first; and a sentence for each run that cannot be read. It waits for the disk."""
        return self._listing.read()

    def job_of(self, run_id: str) -> Job:
        return self._listing.run(run_id).job

    async def refreshed(self, statuses: list[RunStatus]) -> list[RunStatus]:
        """The same runs, with a brief look at the hosts of those that nobody supervises."""
        from rankwatch.supervisor.link import refresh_unsupervised

        return await refresh_unsupervised(statuses)


def launchable_profiles() -> list[str]:
    from rankwatch.profiles.catalog import load_profile, profile_names

    def launches(name: str) -> bool:
        try:
            return load_profile(name).launch is not None
        except RankwatchError:
            return False

    return sorted(filter(launches, profile_names()), key=lambda name: name != "plain")
