"""Starting a run's next attempt from a snapshot.

A profile's [resume] table has `args` to add to the command, flags that it `drops` with their values, files that a
snapshot `needs`, and `companions` that travel with it if they exist. Each may use the names of `_placeholders`.
"""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rankwatch.analysis.snapshots import Snapshot
from rankwatch.backends.fleet import Fleet
from rankwatch.errors import InputError, RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.runs.attempt import Attempt
from rankwatch.runs.launch.environment import fill
from rankwatch.runs.launch.launcher import Progress, launch, launching
from rankwatch.runs.snapshots import Listing, Place, chosen, list_snapshots
from rankwatch.runs.store import Run


def _arguments(run: Run) -> list[str]:
    if run.job.resume_args is not None:
        return run.job.resume_args
    return [] if run.job.resumes_itself else list(run.record["resume"].get("args", []))


def can_resume(run: Run) -> bool:
    return run.job.resumes_itself or bool(_arguments(run))


def _placeholders(path: str, step: int | None) -> dict[str, Any]:
    stem = re.sub(r"(\.[A-Za-z]\w*)(\.h5)?$", "", path)
    names = {
        "snapshot": path,
        "step": "" if step is None else step,
        "stem": stem,
        "prefix": re.sub(r"[-_]\d+$", "", stem),
    }
    return names | {"h5": ".h5" if path.endswith(".h5") else ""}


def related_files(run: Run, snapshot: Snapshot, *kinds: str) -> list[str]:
    """The paths that the profile's `needs` or `companions` give for a snapshot."""
    names = _placeholders(snapshot.path, snapshot.step)
    return [fill(template, names) for kind in kinds for template in run.record["resume"].get(kind, [])]


async def choose_snapshot(run: Run, fleet: Fleet, listing: Listing, origin: str = "latest") -> Snapshot | None:
    """`origin` is latest, best, none, a step or a path. Only latest and none may give no snapshot."""
    if origin == "none":
        return None
    if origin == "latest":
        whole = [each for each in reversed(listing.of_this_run) if each.state == "ok"]
        for snapshot in sorted(whole, key=lambda each: each.age_s or 0):
            if not await _lacks(run, fleet, listing, snapshot):
                return snapshot
        return None
    if origin == "best":
        found = chosen(run, listing)
    else:
        named = [each for each in listing.snapshots if origin in (str(each.step), each.path)]
        found = min(reversed(named), key=lambda each: each.state != "ok", default=None)
    if found is None:
        what = f"a {listing.by}" if origin == "best" else f"step {origin}"
        raise InputError(f"Run {run.id} has no whole snapshot with {what}. `rankwatch snapshots {run.id}` lists them.")
    if found.state != "ok":
        raise InputError(f"The snapshot {found.path} is {found.state}: {found.note}. Choose another with --from.")
    if lacking := await _lacks(run, fleet, listing, found):
        raise InputError(f"The snapshot {found.path} needs {lacking}, which is not whole. Choose another with --from.")
    return found


async def _lacks(run: Run, fleet: Fleet, listing: Listing, snapshot: Snapshot) -> str | None:
    paths = related_files(run, snapshot, "needs")
    reports = await fleet.call(listing.places[snapshot.host or ""].host, "files.inspect", paths=paths) if paths else []
    return next((report["path"] for report in reports if report["state"] != "ok"), None)


@dataclass(frozen=True)
class Resumption:
    """A snapshot, and how each host of a new attempt gets it."""

    run: Run
    fleet: Fleet
    snapshot: Snapshot
    source: Place

    def record(self) -> dict[str, Any]:
        return {"step": self.snapshot.step, "path": self.snapshot.path, "host": self.snapshot.host}

    async def deliver(self, host: Host, cwd: str) -> tuple[str, list[str], list[str]]:
        """Copy what the host lacks. Returns the snapshot's path there, the arguments to add, and the flags to drop."""

        def there(path: str) -> str:
            inside = posixpath.relpath(path, self.source.cwd)
            return path if inside.startswith("..") else posixpath.join(cwd, inside)

        paths = [self.snapshot.path, *related_files(self.run, self.snapshot, "needs", "companions")]
        if host.label != self.source.host.label:
            ours = await self.fleet.call(self.source.host, "files.inspect", paths=paths)
            theirs = await self.fleet.call(host, "files.inspect", paths=list(map(there, paths)))
            for path, here, found in zip(paths, ours, theirs, strict=True):
                if here["state"] == "ok" and found["state"] != "ok":
                    await self._copy(path, host, there(path))
        names = _placeholders(there(self.snapshot.path), self.snapshot.step)
        arguments = [fill(word, names) for word in _arguments(self.run)]
        return there(self.snapshot.path), arguments, self.run.record["resume"].get("drops", []) if arguments else []

    async def _copy(self, path: str, host: Host, target: str) -> None:
        for name in await self.fleet.call(self.source.host, "files.walk", path=path):
            pieces = self.fleet.read(self.source.host, posixpath.join(path, name).rstrip("/"))
            await self.fleet.write(host, posixpath.join(target, name).rstrip("/"), pieces)


async def launch_from(
    run: Run,
    fleet: Fleet,
    number: int,
    hosts: Sequence[Host],
    origin: str,
    automatic: bool = False,
    progress: Progress = lambda _: None,
) -> Snapshot | None:
    """Launch an attempt from the snapshot that `origin` names, inside `launching`. Returns that snapshot."""
    listing = await list_snapshots(run, fleet)
    snapshot = await choose_snapshot(run, fleet, listing, origin)
    unchecked = [each for each in listing.of_this_run if each.state == "unchecked"]
    if unchecked and not snapshot and origin == "latest":
        snapshot = await _seen_from_elsewhere(fleet, listing, unchecked, hosts)
    resume = Resumption(run, fleet, snapshot, listing.places[snapshot.host or ""]) if snapshot else None
    await launch(run, fleet, number, hosts, automatic, resume, progress)
    if snapshot:
        run.note("resumed", f"Attempt {number} resumes from {snapshot.path}.", number)
    return snapshot


async def _seen_from_elsewhere(
    fleet: Fleet, listing: Listing, unchecked: list[Snapshot], hosts: Sequence[Host]
) -> Snapshot:
    """The newest snapshot of a lost host, if another host shares its disk."""
    lost = listing.places[unchecked[-1].host or ""]
    for place in (listing.places[host.label] for host in hosts if host.label in listing.places):
        paths = [each.path for each in unchecked]
        reports = await fleet.call(place.host, "files.inspect", paths=paths, cwd=lost.cwd)
        whole = [(report, each) for report, each in zip(reports, unchecked, strict=True) if report["state"] == "ok"]
        if whole:
            report, snapshot = min(reversed(whole), key=lambda pair: pair[0]["age_s"])
            return replace(snapshot, path=report["path"], state="ok", host=place.host.label, note=None)
    raise RankwatchError(f"The snapshots are on {lost.host.label}, which cannot be reached. The restart waits for it.")


async def launch_next(run: Run, fleet: Fleet, after: Attempt, hosts: Sequence[Host]) -> None:
    """An automatic restart."""
    async with launching(run):
        if run.attempt().number == after.number and not run.was_killed:
            for old, new in zip(after.plan.hosts, hosts, strict=True):
                if old.label != new.label:
                    run.note("spare", f"The spare {new.label} replaces {old.label}.", after.number + 1)
            await launch_from(run, fleet, after.number + 1, hosts, "latest", automatic=True)
