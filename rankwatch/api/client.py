"""Finding, listing and launching runs. Listing imports little, so that `rankwatch ls` stays quick."""

import contextlib
from typing import TYPE_CHECKING

from rankwatch import settings
from rankwatch.api.results import Prompter, RunStatus
from rankwatch.errors import RankwatchError
from rankwatch.job.job import Job
from rankwatch.job.plan import make_plan
from rankwatch.store.listing import RunListing
from rankwatch.store.run import StoredRun, create_run, find_run

if TYPE_CHECKING:
    import socket

    from rankwatch.api.run import AsyncRun
    from rankwatch.execution.launch.dry_run import DryRun
    from rankwatch.supervisor.link import RunLink
    from rankwatch.via.runs import ViaRuns


class AsyncClient:
    """`prompter` answers the questions of logins. A `read_only` client starts no supervisor, and ends nothing."""

    def __init__(self, prompter: Prompter | None = None, read_only: bool = False) -> None:
        self.prompter, self.read_only = prompter, read_only
        self._listing = RunListing()
        self.via = settings.via()
        self._via_runs: ViaRuns | None = None
        if self.via:
            from rankwatch.via import runs

            self._via_runs = runs.ViaRuns(self.via, prompter)

    def close(self) -> None:
        if self._via_runs:
            self._via_runs.connection.close()

    def run(self, name: str) -> "AsyncRun":
        """By its id, the start of its id, its name, or `last`. Use it in `async with`."""
        # Sweeps and experiments are always kept here, and so are their runs.
        if self._via_runs and not (name.isalnum() and self._listing.run(name).exists()):
            return _run_over(self._via_runs.link(name, self.read_only))
        return self._open(find_run(name))

    def _open(self, stored: StoredRun, connection: "socket.socket | None" = None) -> "AsyncRun":
        from rankwatch.supervisor.link import RunLink

        return _run_over(RunLink(stored, self.prompter, self.read_only, connection=connection))

    def create(self, job: Job) -> "AsyncRun":
        """Store a new run. Its `launch` starts it."""
        check_job(job)
        if self._via_runs:
            return _run_over(self._via_runs.create(job))
        from rankwatch.supervisor.process import start_supervisor

        # The supervisor loads its modules while we load ours.
        stored, connection = create_run(job), None
        if not self.read_only:
            with contextlib.suppress(OSError):
                connection = start_supervisor(stored.lock("background"), "run", stored.id, bool(self.prompter))
        return self._open(stored, connection)

    def stored_runs(self) -> tuple[list[RunStatus], list[str]]:
        """As last known, the newest first; and a sentence for each run that cannot be read. It waits for the disk."""
        return (self._via_runs or self._listing).read()

    def job_of(self, run_id: str) -> Job:
        return (self._via_runs.stored(run_id) if self._via_runs else self._listing.run(run_id)).job

    def with_logs(self, run_id: str) -> StoredRun:
        """For the other modules of the API. It may wait for the network."""
        return self._via_runs.copied(run_id) if self._via_runs else self._listing.run(run_id)

    async def refreshed(self, statuses: list[RunStatus]) -> list[RunStatus]:
        """The same runs, with a brief look at the hosts of those that nobody supervises."""
        import asyncio

        from rankwatch.supervisor.link import refresh_unsupervised

        if not self._via_runs or all(status.is_reported_on for status in statuses):
            return await refresh_unsupervised(statuses)
        wanted = {status.id for status in statuses}
        return [status for status in (await asyncio.to_thread(self._via_runs.read, True))[0] if status.id in wanted]


def _run_over(link: "RunLink") -> "AsyncRun":
    from rankwatch.api.run import AsyncRun

    return AsyncRun(link)


def check_job(job: Job) -> None:
    """Raises InputError for a job that could not be planned, such as one that is too large."""
    from rankwatch.profiles.catalog import LaunchTable, load_profile

    make_plan(job, load_profile(job.profile).launch or LaunchTable(), job.hosts)


def plan_launch(job: Job) -> "DryRun":
    from rankwatch.execution.launch.dry_run import dry_run

    return dry_run(job)


def launchable_profiles() -> list[str]:
    from rankwatch.profiles.catalog import load_profile, profile_names

    def launches(name: str) -> bool:
        try:
            return load_profile(name).launch is not None
        except RankwatchError:
            return False

    return sorted(filter(launches, profile_names()), key=lambda name: name != "plain")
