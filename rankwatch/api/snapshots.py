"""A run's snapshots."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass

from rankwatch.api.run import AsyncRun
from rankwatch.metrics.index import formats_of, read_logs
from rankwatch.snapshots import ranking
from rankwatch.snapshots.listing import Listing, list_snapshots
from rankwatch.snapshots.ranking import Snapshot as Snapshot
from rankwatch.snapshots.source import RunSnapshots, SnapshotSource, why_no_best
from rankwatch.supervisor.requests import ListSnapshots


@dataclass(frozen=True)
class SnapshotReport:
    by: str
    best: Snapshot | None
    picked: str | None
    snapshots: list[Snapshot]  # by step
    remarks: list[str]


def report(source: SnapshotSource, listing: Listing) -> SnapshotReport:
    best = ranking.best(listing.snapshots, listing.by)
    remarks = listing.remarks if best else [*listing.remarks, why_no_best(listing, bool(source.run))]
    return SnapshotReport(listing.by, best, source.picked(), ranking.in_order(listing.snapshots), remarks)


async def exact_source(
    run: AsyncRun, folder: str | None = None, profile: str | None = None, patterns: Sequence[str] = ()
) -> RunSnapshots:
    """Ranks by every point in the logs as they are now."""
    stored, fleet = run.stored, run.link.fleet
    formats = formats_of(stored, profile, patterns)
    # A relative folder starts at the job's working folder, which on this machine need not be ours.
    if folder and all(host.is_local for host in run.job.hosts) and os.path.isdir(folder):
        folder = os.path.abspath(folder)
    await run.logs.fetch()

    async def look(by: str | None) -> Listing:
        only = None if by else frozenset[str]()  # A mistyped name is answered with the right ones.
        logs = await asyncio.to_thread(
            lambda: [log for one in stored.attempts() for log in read_logs(one, formats, only)]
        )
        return await list_snapshots(stored, fleet, by, folder, logs)

    return RunSnapshots(stored, fleet, look)


def live_source(run: AsyncRun) -> RunSnapshots:
    """Ranks by what the supervisor has read already, for a screen that looks often."""
    return RunSnapshots(run.stored, run.link.fleet, lambda by: run.link.ask(ListSnapshots(by)))


async def snapshots_of(run: AsyncRun, by: str | None = None, folder: str | None = None) -> SnapshotReport:
    """Ranked by the series `by`: the test loss, unless the run has only another test result."""
    source = await exact_source(run, folder)
    return report(source, await source.look(by))
