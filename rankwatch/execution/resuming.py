"""Starting a run's next attempt from a snapshot.

A profile's [resume] table has `args` to add to the command, flags that it `drops` with their values, files that a
snapshot `needs`, and `companions` that travel with it if they exist. Each may use the names of `placeholders`.
"""

import asyncio
import posixpath
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.launch.launcher import Progress, launch, launching
from rankwatch.hosts.host import Host
from rankwatch.job.shell import swallowing_shell
from rankwatch.metrics.source import Source
from rankwatch.snapshots.companions import filled, inside, placeholders
from rankwatch.snapshots.listing import Listing, Place, checked, chosen, list_snapshots
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.store.attempt import Attempt, ResumedFrom
from rankwatch.store.run import StoredRun
from rankwatch.text import fill

_SAME_TIME_S = 0.001


def set_arguments(run: StoredRun, words: list[str]) -> None:
    """In place of the job's --resume-args, for every restart from now on."""
    run.write("resume-args", words)


def wanted_arguments(run: StoredRun) -> list[str]:
    """What the user or the profile says to add to the command."""
    if (given := run.read("resume-args", list[str])) is not None:
        return list(given)
    if run.job.resume_args is not None:
        return run.job.resume_args
    return [] if run.job.resumes_itself else list(run.record.resume.get("args", []))


def _arguments(run: StoredRun) -> list[str]:
    """Those that reach the program."""
    words = wanted_arguments(run)
    return [] if swallowing_shell(run.job.command, words) else words


def can_resume(run: StoredRun) -> bool:
    return run.job.resumes_itself or bool(_arguments(run))


def related_files(run: StoredRun, snapshot: Snapshot, *kinds: str) -> list[str]:
    """The paths that the profile's `needs` or `companions` give for a snapshot."""
    return filled(run.record.resume, snapshot, *kinds)


async def choose_snapshot(run: StoredRun, fleet: Fleet, listing: Listing, origin: str = "latest") -> Snapshot | None:
    """`origin` is latest, best, none, a step or a path. Only latest and none may give no snapshot."""
    if origin == "none":
        return None
    if origin == "latest":
        for snapshot in listing.newest_first():
            if not await _lacks(run, fleet, listing, snapshot):
                return snapshot
        return None
    found = chosen(run, listing) if origin == "best" else listing.find(origin, ("latest", "best", "none"))
    if found is None:
        raise InputError(
            f"Run {run.id} has no whole snapshot with a {listing.by}. `rankwatch snapshots {run.id}` lists them."
        )
    if found.state != "ok":
        raise InputError(f"The snapshot {found.path} is {found.state}: {found.note}. Choose another with --from.")
    if lacking := await _lacks(run, fleet, listing, found):
        raise InputError(f"The snapshot {found.path} needs {lacking}, which is not whole. Choose another with --from.")
    return found


async def _lacks(run: StoredRun, fleet: Fleet, listing: Listing, snapshot: Snapshot) -> str | None:
    paths = related_files(run, snapshot, "needs")
    reports = await fleet.call(listing.place_of(snapshot).host, "files.inspect", paths=paths) if paths else []
    return next((report["path"] for report in reports if report["state"] != "ok"), None)


@dataclass(frozen=True)
class SnapshotDelivery:
    """A snapshot, and how each host of a new attempt gets it."""

    run: StoredRun
    fleet: Fleet
    snapshot: Snapshot
    source: Place
    # One host at a time: of those that share a disk, the second finds the first one's copy.
    _copying: asyncio.Lock = field(default_factory=asyncio.Lock)

    def record(self) -> ResumedFrom:
        return ResumedFrom(self.snapshot.step, self.snapshot.path, self.snapshot.host)

    async def deliver(self, host: Host, cwd: str) -> tuple[str, list[str], list[str]]:
        """Copy what the host lacks. Returns the snapshot's path there, the arguments to add, and the flags to drop."""

        def there(path: str) -> str:
            relative = posixpath.relpath(path, self.source.cwd)
            return path if relative.startswith("../") else posixpath.join(cwd, relative)

        paths = [self.snapshot.path, *related_files(self.run, self.snapshot, "needs", "companions")]
        for path in paths if there(paths[0]) != paths[0] or host.label != self.source.host.label else ():
            if await self._wanted(path, host, there(path)):
                async with self._copying:
                    await self._copy(path, host, there(path))
        names = placeholders(there(self.snapshot.path), self.snapshot.step)
        arguments = [fill(word, names) for word in _arguments(self.run)]
        return there(self.snapshot.path), arguments, self.run.record.resume.get("drops", []) if arguments else []

    async def _wanted(self, path: str, host: Host, target: str) -> dict[str, float]:
        """The files of `path` to copy, with their times.

        A whole file that the job wrote there stays, even if it differs: it may be that host's own shard.
        """
        ours = await self.fleet.call(self.source.host, "snapshot_files.contents", path=path)
        theirs = await self.fleet.call(host, "snapshot_files.contents", path=target)
        lifetime = time.time() - self.run.record.created
        copied = self.run.read("copied", dict[str, float]) or {}

        def is_wanted(name: str) -> bool:
            if (found := theirs.get(name)) is None:
                return True
            if found["size"] == ours[name]["size"] and abs(found["mtime"] - ours[name]["mtime"]) < _SAME_TIME_S:
                return False
            is_our_copy = abs(copied.get(inside(target, name), 0) - found["mtime"]) < _SAME_TIME_S
            return bool(found["state"] != "ok" or found["age_s"] > lifetime or is_our_copy)

        return {name: report["mtime"] for name, report in ours.items() if is_wanted(name)}

    async def _copy(self, path: str, host: Host, target: str) -> None:
        wanted = await self._wanted(path, host, target)
        for name, mtime in wanted.items():
            await self.fleet.write(host, inside(target, name), self.fleet.read(self.source.host, inside(path, name)))
            # A copy must not look newer than the snapshots that followed it.
            await self.fleet.call(host, "snapshot_files.set_time", path=inside(target, name), mtime=mtime)
        times = {inside(target, name): mtime for name, mtime in wanted.items()}
        self.run.write("copied", (self.run.read("copied", dict[str, float]) or {}) | times)


async def find_resumption(
    run: StoredRun,
    fleet: Fleet,
    hosts: Sequence[Host],
    origin: str,
    automatic: bool = False,
    logs: Sequence[Source] | None = None,
) -> SnapshotDelivery | None:
    """The snapshot that `origin` names for an attempt on `hosts`. Raises where that is in doubt."""
    listing = await _seen_from_elsewhere(fleet, await list_snapshots(run, fleet, logs=logs, spares=hosts), hosts)
    if automatic:
        listing = _since_going_back(run, listing)
    snapshot = await choose_snapshot(run, fleet, listing, origin)
    lost = next((each.host for each in reversed(listing.of_this_run) if each.state == "unchecked"), None)
    if lost and not snapshot and origin == "latest":
        raise RankwatchError(f"The snapshots are on {lost}, which cannot be reached. The restart waits for it.")
    if listing.too_old and not (snapshot or automatic) and origin == "latest":
        last = listing.too_old[-1]
        raise InputError(f"{last.path} is in doubt: {last.note}. Choose with --from STEP, or --from none.")
    return SnapshotDelivery(run, fleet, snapshot, listing.place_of(snapshot)) if snapshot else None


async def launch_from(
    run: StoredRun,
    fleet: Fleet,
    number: int,
    hosts: Sequence[Host],
    resume: SnapshotDelivery | None,
    automatic: bool = False,
    progress: Progress = lambda _: None,
) -> None:
    """Launch an attempt, inside `launching`, and note what it starts from."""
    await launch(run, fleet, number, hosts, automatic, resume, progress)
    if resume and can_resume(run):
        run.note("resumed", f"Attempt {number} resumes from {resume.snapshot.path}.", number)
    elif resume:
        unless = f"unless its script reads RANKWATCH_SNAPSHOT, which is {resume.snapshot.path}"
        run.note("restart", f"Attempt {number} starts from the beginning, {unless}.", number)
    elif _arguments(run):
        run.note("restart", f"Attempt {number} is given no snapshot to resume from.", number)


@dataclass(frozen=True)
class _WentBack:
    at: float | None = None
    path: str | None = None


def record_origin(run: StoredRun, origin: str, snapshot: Snapshot | None) -> None:
    """Remember where a restart by hand went back to, so that automatic ones do not undo it."""
    went_back = _WentBack(time.time(), snapshot.path if snapshot else None)
    run.write("went-back", _WentBack() if origin == "latest" else went_back)


def _since_going_back(run: StoredRun, listing: Listing) -> Listing:
    """Without the snapshots that the user left behind, by restarting from an earlier one."""
    went = run.read("went-back", _WentBack)
    if not went or went.at is None:
        return listing
    lifetime = time.time() - went.at
    since = [each for each in listing.of_this_run if (each.age_s or 0) <= lifetime or each.path == went.path]
    return replace(listing, of_this_run=since)


async def _seen_from_elsewhere(fleet: Fleet, listing: Listing, hosts: Sequence[Host]) -> Listing:
    """With those snapshots of a lost host that one of `hosts` has on a shared disk."""
    unchecked = [each for each in listing.of_this_run if each.state == "unchecked"]
    if not unchecked:
        return listing
    paths = [each.path for each in unchecked]
    replies = await for_all(hosts, lambda host: fleet.call(host, "files.inspect", paths=paths))
    found: dict[Snapshot, Snapshot] = {}
    for host, reports in zip(hosts, replies, strict=True):
        for snapshot, report in () if isinstance(reports, RankwatchError) else zip(unchecked, reports, strict=True):
            if report["state"] != "missing":
                found.setdefault(snapshot, checked(replace(snapshot, host=host.label), report, is_live=False))
    snapshots, own = ([found.get(one, one) for one in some] for some in (listing.snapshots, listing.of_this_run))
    return replace(listing, snapshots=snapshots, of_this_run=own)


async def launch_next(
    run: StoredRun, fleet: Fleet, after: Attempt, hosts: Sequence[Host], logs: Sequence[Source] | None = None
) -> None:
    """An automatic restart. `logs` are as for `list_snapshots`."""
    async with launching(run):
        if run.attempt().number == after.number and not run.was_killed:
            for old, new in zip(after.plan.hosts, hosts, strict=True):
                if old.label != new.label:
                    run.note("spare", f"The spare {new.label} replaces {old.label}.", after.number + 1)
            resume = await find_resumption(run, fleet, hosts, "latest", automatic=True, logs=logs)
            await launch_from(run, fleet, after.number + 1, hosts, resume, automatic=True)
