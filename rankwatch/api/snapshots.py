"""The snapshots of a run. Those of log files come from `LogFiles.snapshots`."""

import asyncio
import os
from collections.abc import Sequence

from rankwatch.api.run import AsyncRun
from rankwatch.metrics.index import formats_of, read_logs
from rankwatch.metrics.names import better_of as better_of
from rankwatch.metrics.names import is_test as is_test
from rankwatch.metrics.snapshot_names import base_name as base_name
from rankwatch.metrics.snapshot_names import counts_epochs as counts_epochs
from rankwatch.snapshots.fetching import Fetch as Fetch
from rankwatch.snapshots.listing import Listing, list_snapshots
from rankwatch.snapshots.model import USABLE as USABLE
from rankwatch.snapshots.model import Snapshot as Snapshot
from rankwatch.snapshots.model import SnapshotState as SnapshotState
from rankwatch.snapshots.pruning import Pruning as Pruning
from rankwatch.snapshots.ranking import best as best
from rankwatch.snapshots.ranking import rank as rank
from rankwatch.snapshots.source import SnapshotReport as SnapshotReport
from rankwatch.snapshots.source import SnapshotSource as SnapshotSource
from rankwatch.supervisor.requests import ListSnapshots


async def exact_source(
    run: AsyncRun, folder: str | None = None, profile: str | None = None, patterns: Sequence[str] = ()
) -> SnapshotSource:
    """Ranks by every point in the logs as they are now."""
    stored, fleet = run.stored, run.link.fleet
    formats = formats_of(stored, profile, patterns)
    # A relative folder starts at the job's working folder, which on this machine need not be ours.
    if folder and all(host.is_local for host in run.job.hosts) and os.path.isdir(folder):
        folder = os.path.abspath(folder)
    await run.logs.fetch()

    async def look(by: str | None, folder: str | None) -> Listing:
        only = None if by else frozenset[str]()  # A mistyped name is answered with the right ones.
        logs = await asyncio.to_thread(
            lambda: [log for one in stored.attempts() for log in read_logs(one, formats, only)]
        )
        return await list_snapshots(stored, fleet, by, folder, logs)

    return SnapshotSource(fleet, look, folder, stored)


def live_source(run: AsyncRun) -> SnapshotSource:
    """Ranks by what the supervisor has read already, for a screen that looks often."""
    return SnapshotSource(run.link.fleet, lambda by, _: run.link.ask(ListSnapshots(by)), run=run.stored)


async def snapshots_of(run: AsyncRun, by: str | None = None, folder: str | None = None) -> SnapshotReport:
    """Ranked by the series `by`: the test loss, unless the run has only another test result."""
    return await (await exact_source(run, folder)).look(by)
