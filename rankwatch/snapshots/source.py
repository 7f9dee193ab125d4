"""The snapshots of a run, or of logs that something else wrote, as commands and screens use them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import InputError, RankwatchError
from rankwatch.snapshots import companions
from rankwatch.snapshots import ranking as analysis
from rankwatch.snapshots.listing import Listing, chosen, pick, picked
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.store.run import StoredRun


class SnapshotSource:
    """Subclasses say how to `look`. Only a run's shelf can hold a pick."""

    run: StoredRun | None = None

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet

    async def look(self, by: str | None = None) -> Listing:
        raise NotImplementedError

    def picked(self) -> str | None:
        return picked(self.run) if self.run else None

    def pick(self, snapshot: Snapshot | None) -> None:
        if self.run is None:
            raise InputError("A pick is recorded with a run, and log files have none. --best prints the path.")
        if snapshot and snapshot.state not in analysis.USABLE:
            raise RankwatchError(f"{snapshot.path} is {snapshot.state}: {snapshot.note}. Pick a whole one.")
        pick(self.run, snapshot)

    def chosen(self, listing: Listing) -> Snapshot | None:
        """The picked snapshot, else the best."""
        return chosen(self.run, listing) if self.run else analysis.best(listing.snapshots, listing.by)

    async def files_of(self, listing: Listing, some: Sequence[Snapshot]) -> list[list[dict[str, Any]]]:
        """For snapshots of one host: the agent's report on each, followed by those on its companions."""
        host = listing.place_of(some[0]).host
        patterns = companions.patterns(some, self.run.record.resume if self.run else {})
        found = await self.fleet.call(host, "snapshot_files.matches", patterns=patterns)
        groups = [list(dict.fromkeys([each.path, *others])) for each, others in zip(some, found, strict=True)]
        paths = list(dict.fromkeys(path for group in groups for path in group))
        reports = dict(zip(paths, await self.fleet.call(host, "snapshot_files.describe", paths=paths), strict=True))
        return [[reports[path] for path in group] for group in groups]


class RunSnapshots(SnapshotSource):
    run: StoredRun

    def __init__(self, run: StoredRun, fleet: Fleet, look: Callable[[str | None], Awaitable[Listing]]) -> None:
        super().__init__(fleet)
        self.run, self._look = run, look

    async def look(self, by: str | None = None) -> Listing:
        return await self._look(by)


def why_no_best(listing: Listing, is_run: bool) -> str:
    if not listing.snapshots:
        flag = "--dir, or launch with --snapshot-dir" if is_run else "--dir, or --pattern 'kept (?P<snapshot>\\S+)'"
        return f"No snapshot was found. Give their folder with {flag}."
    if not any(snapshot.state in analysis.USABLE for snapshot in listing.snapshots):
        return "No snapshot is there and whole. If they have moved, give their folder with --dir."
    return f"No usable snapshot has a {listing.by}. Choose another series with --by; `rankwatch metrics` lists them."
