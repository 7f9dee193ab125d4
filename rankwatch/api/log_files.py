"""Logs that something else writes: files, globs, HOST:PATH, slurm:JOBID, or - for standard input."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from rankwatch.api.results import Prompter, RunState
from rankwatch.errors import InputError
from rankwatch.execution.connect import fleet_over
from rankwatch.external.following import sources as places
from rankwatch.hosts.ranges import fold
from rankwatch.hosts.resolve import resolve
from rankwatch.metrics.log_files import STANDARD_INPUT as STANDARD_INPUT
from rankwatch.metrics.log_files import LogFile as LogFile
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.structs import replace

if TYPE_CHECKING:  # Reading a file here should not wait for these imports.
    from rankwatch.api.followed import FollowedLogs, PipedInput
    from rankwatch.diagnosis.of_logs import LogDiagnosis
    from rankwatch.external.following.slurm_jobs import SlurmJob
    from rankwatch.snapshots.source import SnapshotSource


class LogFiles:
    """Use it in `async with`. `login` is the host that knows slurm:JOBID. `profile` and `patterns` are for text."""

    def __init__(
        self,
        sources: Sequence[str],
        prompter: Prompter | None = None,
        transport: str = "asyncssh",
        login: str | None = None,
        profile: str | None = None,
        patterns: Sequence[str] = (),
        progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._texts, self._login, self._progress = list(sources), login, progress
        self._formats, self._fleet = log_formats(profile, patterns), fleet_over(transport, prompter)
        self._read: list[tuple[places.Location, LogFile]] = []
        self.job: SlurmJob | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._fleet.close()

    async def _locate(self) -> list[places.Location]:
        if (job_id := places.job_id_among(self._texts)) is None:
            if self._login is not None:
                raise InputError("-H names the login host of slurm:JOBID. For a file on another host, give HOST:PATH.")
            locations = places.parse_sources(self._texts)
            if remote := fold(location.host.label for location in locations if not location.host.is_local):
                self._progress(f"connecting to {remote}")
            return locations
        from rankwatch.external.following.slurm_jobs import find_job

        login, *others = [places.HERE] if self._login is None else resolve(self._login, None, {})
        if others:
            raise InputError(f"Give -H one login host, not {self._login}: Slurm knows the job's nodes.")
        self._progress(f"asking Slurm on {login.label}")
        self.job = await find_job(self._fleet, login, job_id)
        return self.job.outputs()

    async def read(
        self, only: frozenset[str] | None = None, explains: bool = False, spills: bool = False
    ) -> list[LogFile]:
        """Every point of each file. With `only`, series other than these and the test results may be left out.

        With `spills`, memory is bounded, and only `Series.pieces` gives every point.
        """
        self._read = await places.read_sources(self._fleet, await self._locate(), self._formats, only, explains, spills)
        return [file for _, file in self._read]

    @property
    def warnings(self) -> list[str]:
        """About what `read` has read."""
        return [*(file.warning for _, file in self._read if file.warning), *self._formats.complaints]

    def snapshots(self, folder: str | None = None) -> "SnapshotSource":
        """Those that `read` has found named, and those in `folder`."""
        from rankwatch.external.snapshots import snapshots_of_logs

        logs = [places.HostLog(*location, file.reader) for location, file in self._read]
        return snapshots_of_logs(self._fleet, lambda: logs, folder)

    async def why(self) -> "LogDiagnosis":
        """The failures in the logs; for a running batch job, who holds it up; for a folder, what its dumps show."""
        from rankwatch.diagnosis.of_dumps import explain_folder
        from rankwatch.diagnosis.of_logs import explain_files
        from rankwatch.external.following.slurm_jobs import diagnose

        if len(self._texts) == 1 and Path(self._texts[0]).is_dir():
            return explain_folder(Path(self._texts[0]))
        locations, job = await self._locate(), self.job
        if job and (not job.has_started or job.end == RunState.SUCCEEDED):
            locations = []
        async with places.at_hand(self._fleet, locations, may_lack=bool(job)) as files:
            found = explain_files({path: file.name for path, file in files.items()})
        if not (job and job.is_running):
            return found
        live = await diagnose(self._fleet, job)
        return replace(found, suspects=live.suspects + found.suspects, groups=live.groups, summary=live.summary)

    @asynccontextmanager
    async def follow(
        self, stall_after: float | None = None, piped: "PipedInput | None" = None
    ) -> "AsyncIterator[FollowedLogs]":
        """Keep up with the files as they grow. `piped` stands for the source `-`."""
        from rankwatch.api.followed import FollowedLogs
        from rankwatch.external.following.follower import Follower

        locations = await self._locate()
        if self.job is None:
            await places.check_sources(self._fleet, locations)
        async with Follower(self._fleet, locations, self._formats, stall_after, self.job, piped) as follower:
            yield FollowedLogs(follower)
