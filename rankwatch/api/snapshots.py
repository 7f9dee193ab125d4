"""The snapshots of a run. Those of log files come from `LogFiles.snapshots`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rankwatch.metrics.names import better_of as better_of
from rankwatch.metrics.names import is_test as is_test
from rankwatch.metrics.snapshot_names import base_name as base_name
from rankwatch.metrics.snapshot_names import counts_epochs as counts_epochs
from rankwatch.snapshots.fetching import Fetch as Fetch
from rankwatch.snapshots.listing import Listing
from rankwatch.snapshots.model import USABLE as USABLE
from rankwatch.snapshots.model import Snapshot as Snapshot
from rankwatch.snapshots.model import SnapshotState as SnapshotState
from rankwatch.snapshots.pruning import Pruning as Pruning
from rankwatch.snapshots.ranking import best as best
from rankwatch.snapshots.ranking import rank as rank
from rankwatch.snapshots.source import Lister
from rankwatch.snapshots.source import SnapshotReport as SnapshotReport
from rankwatch.snapshots.source import SnapshotSource as SnapshotSource

if TYPE_CHECKING:  # Ranking a log file's snapshots should not wait for the supervisor's modules.
    from rankwatch.api.run import AsyncRun

_LOGS_S = 3600


async def exact_source(
    run: "AsyncRun", folder: str | None = None, profile: str | None = None, patterns: Sequence[str] = ()
) -> SnapshotSource:
    """Ranks by every point in the logs as they are now."""
    from rankwatch.supervisor.requests import ListSnapshotsExactly

    link = run.link
    # A relative folder starts at the job's working folder, which on this machine need not be ours.
    if folder and all(map(link.fleet.is_here, run.job.hosts)) and os.path.isdir(folder):
        folder = os.path.abspath(folder)
    await link.refresh(_LOGS_S, logs_only=True)

    async def look(by: str | None, folder: str | None) -> Listing:
        request = ListSnapshotsExactly(by, folder, profile, list(patterns))
        # Whose a file is depends on the clock and the other runs of the machine that keeps this one. Where that is
        # this machine, the supervisor is spared the reading.
        return await (link.ask(request) if link.via else request.list_here(run.stored, link.fleet))

    return _source(run, look, folder)


def live_source(run: "AsyncRun") -> SnapshotSource:
    """Ranks by what the supervisor has read already, for a screen that looks often."""
    from rankwatch.supervisor.requests import ListSnapshots

    return _source(run, lambda by, _: run.link.ask(ListSnapshots(by)))


def _source(run: "AsyncRun", lister: Lister, folder: str | None = None) -> SnapshotSource:
    from rankwatch.supervisor.requests import PruneSnapshots

    return SnapshotSource(run.link.fleet, lister, lambda plan: run.link.ask(PruneSnapshots(plan)), folder, run.stored)


async def snapshots_of(run: "AsyncRun", by: str | None = None, folder: str | None = None) -> SnapshotReport:
    """Ranked by the series `by`: the test loss, unless the run has only another test result."""
    return await (await exact_source(run, folder)).look(by)
