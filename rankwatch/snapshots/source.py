"""The snapshots of a run, or of logs that something else wrote, as commands and screens use them."""

from collections.abc import Awaitable, Callable

from msgspec import Struct

from rankwatch.backends.fleet import Fleet
from rankwatch.errors import InputError, RankwatchError
from rankwatch.snapshots import fetching, listing, pruning, ranking
from rankwatch.snapshots.fetching import Fetch
from rankwatch.snapshots.folder import remember_folder, snapshot_folder
from rankwatch.snapshots.listing import Listing
from rankwatch.snapshots.model import USABLE, Snapshot
from rankwatch.snapshots.pruning import Pruned, Pruning
from rankwatch.store.run import StoredRun

Lister = Callable[[str | None, str | None], Awaitable[Listing]]
"""Is given the series to rank by, and the folder to look in."""
Pruner = Callable[[Pruning], Awaitable[Pruned]]


class SnapshotReport(Struct, frozen=True):
    by: str
    best: Snapshot | None
    picked: str | None
    snapshots: list[Snapshot]  # by step
    remarks: list[str]


class SnapshotSource:
    """Call `look` first. The other methods act on what it last found."""

    def __init__(
        self, fleet: Fleet, lister: Lister, pruner: Pruner, folder: str | None = None, run: StoredRun | None = None
    ) -> None:
        self._fleet, self._lister, self._pruner, self._folder, self._run = fleet, lister, pruner, folder, run
        self._listing = Listing("test_loss", [], [], {})

    @property
    def is_run(self) -> bool:
        """Only a run can hold a pick, or remember a folder."""
        return self._run is not None

    @property
    def folder(self) -> str | None:
        return self._folder or (snapshot_folder(self._run) if self._run else None)

    def set_folder(self, folder: str) -> None:
        """Look in this folder from now on. A run remembers it, for its restarts too. "" takes it back."""
        if self._run:
            remember_folder(self._run, folder)
        self._folder = None if self._run else folder or None

    async def look(self, by: str | None = None) -> SnapshotReport:
        self._listing = await self._lister(by, self._folder)
        return self.report()

    def report(self) -> SnapshotReport:
        found = self._listing
        best = ranking.best(found.snapshots, found.by)
        remarks = found.remarks if best else [*found.remarks, self._why_no_best()]
        picked = listing.picked(self._run) if self._run else None
        return SnapshotReport(found.by, best, picked, ranking.in_order(found.snapshots), remarks)

    @property
    def findings(self) -> list[str]:
        """The report's remarks, without its advice on flags."""
        return self._listing.remarks

    def find(self, wanted: str | None = None) -> Snapshot:
        """By a step, a path, a file name or `best`. By default the picked snapshot, else the best."""
        if wanted not in (None, "best"):
            return self._listing.find(str(wanted), ("best",))
        if wanted is None and self._run:
            found = listing.chosen(self._run, self._listing)
        else:
            found = ranking.best(self._listing.snapshots, self._listing.by)
        if found is None:
            raise RankwatchError(self._why_no_best())
        return found

    def pick(self, snapshot: Snapshot | None) -> None:
        if self._run is None:
            raise InputError("A pick is recorded with a run, and log files have none. --best prints the path.")
        if snapshot and snapshot.state not in USABLE:
            raise RankwatchError(f"{snapshot.path} is {snapshot.state}: {snapshot.note}. Pick a complete one.")
        listing.pick(self._run, snapshot)

    async def plan_fetch(self, snapshot: Snapshot, folder: str) -> Fetch:
        return await fetching.plan_fetch(self._fleet, self._listing, self._listing.set_of(snapshot).snapshot, folder)

    async def fetch(self, plan: Fetch, progress: Callable[[int], None] = lambda _: None) -> None:
        """`progress` is given the bytes so far."""
        await fetching.fetch(self._fleet, plan, progress)

    def plan_pruning(self, count: int) -> Pruning:
        return pruning.plan_pruning(self._run, self._listing, count)

    async def prune(self, plan: Pruning) -> Pruned:
        return await self._pruner(plan)

    def _why_no_best(self) -> str:
        snapshots = self._listing.snapshots
        if not snapshots:
            other = "launch with --snapshot-dir" if self._run else "--pattern 'kept (?P<snapshot>\\S+)'"
            return f"No snapshot was found. Give their folder with --dir, or {other}."
        if not any(snapshot.state in USABLE for snapshot in snapshots):
            return "No snapshot is there and complete. If they have moved, give their folder with --dir."
        by = self._listing.by
        return f"No usable snapshot has a {by}. Choose another series with --by; `rankwatch metrics` lists them."
