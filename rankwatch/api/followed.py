"""Logs that something else writes, as they grow. `LogFiles.follow` starts following them."""

from collections.abc import Sequence

from rankwatch.api.curves import Across, Curves
from rankwatch.api.logs import LogText
from rankwatch.api.results import Diagnosis
from rankwatch.diagnosis.wording import passages as passages
from rankwatch.external.following import slurm_jobs
from rankwatch.external.following.copies import PipedInput as PipedInput
from rankwatch.external.following.follower import Follower
from rankwatch.external.following.log import FollowedLog
from rankwatch.external.following.view import FileView as FileView
from rankwatch.external.following.view import FollowedState as FollowedState
from rankwatch.external.following.view import FollowedView as FollowedView
from rankwatch.external.following.view import view_of
from rankwatch.external.snapshots import snapshots_of_logs
from rankwatch.metrics.choices import with_choice
from rankwatch.snapshots.source import SnapshotSource


class FollowedLogs:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def view(self) -> FollowedView:
        return view_of(self._follower)

    async def next_view(self) -> FollowedView:
        """A few come each second."""
        await self._follower.changed()
        return self.view()

    def text(self, file: FileView) -> LogText | None:
        """For a pager. None for a binary file."""
        return None if file.is_binary else self._log(file).text

    def curves(self, files: Sequence[FileView], names: list[str] | None = None, x: Across = "step") -> Curves:
        """Later files follow earlier ones, as attempts do. Without `names`, the curves of an overview."""
        from rankwatch.metrics.history import History  # It needs NumPy, which only a screen should wait for.

        return History([[self._log(file).metrics] for file in files]).curves(names, x)

    def choose_series(self, common: str, name: str) -> None:
        """Have the series `name` stand for loss, test_loss or speed in every file, for as long as they are followed."""
        self._follower.choose(with_choice(self._follower.choices, common, name))

    def snapshots(self, folder: str | None = None) -> SnapshotSource:
        return snapshots_of_logs(self._follower.fleet, self._follower.host_logs, folder, is_live=True)

    async def ask_nodes(self) -> Diagnosis:
        """Where the ranks of a running batch job are. Other logs have no nodes to ask."""
        job = self._follower.job
        return await slurm_jobs.diagnose(self._follower.fleet, job) if job and job.is_running else Diagnosis()

    def _log(self, file: FileView) -> FollowedLog:
        return self._follower.logs[file.location]
