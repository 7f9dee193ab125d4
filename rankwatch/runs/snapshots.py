"""A run's snapshots, looked at on the hosts that wrote them."""

import asyncio
import posixpath
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rankwatch.analysis import snapshots as analysis
from rankwatch.analysis.snapshots import Snapshot
from rankwatch.backends.fleet import Fleet, each
from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.logs.reader import LogReader
from rankwatch.logs.snapshot_names import base_name
from rankwatch.runs.digest import formats_of, read_logs
from rankwatch.runs.store import Run

_SETTLE_S = 2  # A file of a format that we cannot check may be between two writes.
_CLOCK_SLACK_S = 2
_ASK_S = 30


@dataclass(frozen=True)
class Place:
    host: Host
    cwd: str


@dataclass(frozen=True)
class Listing:
    by: str
    snapshots: list[Snapshot]
    """In the order of saving as far as the logs tell, with absolute paths where a host was reached."""
    of_this_run: list[Snapshot]
    """Without those that were in the folder before the run began."""
    remarks: list[str]
    places: dict[str, Place]
    """By the label in a snapshot's `host`."""


async def list_snapshots(
    run: Run, fleet: Fleet, by: str | None = None, folder: str | None = None, logs: Sequence[LogReader] | None = None
) -> Listing:
    """`folder` replaces the job's snapshot_dir. `logs` are a Digest's readers; by default the logs are read anew."""
    attempts = run.attempts()
    if logs is None:
        only = frozenset([by] if by else [])
        logs = await asyncio.to_thread(
            lambda: [log for each in attempts for log in read_logs(each, formats_of(run), only)]
        )
    places: dict[str, Place] = {}
    writers: list[str] = []  # the host of each log
    for attempt in attempts:
        for host, place in zip(attempt.plan.hosts, (attempt.ready() or {}).get("places", []), strict=False):
            places[host.label] = Place(host, place["cwd"])
        writers += [attempt.plan.hosts[worker.host].label for worker in attempt.plan.workers]
    by = analysis.choose_by(logs, by)
    folder = folder or run.job.snapshot_dir
    listed = await _in_folder(fleet, places, folder) if folder else []
    named = analysis.named_in(logs)
    in_folder = {base_name(snapshot.path): snapshot for snapshot in listed}
    located = []
    for snapshot in analysis.join(logs, by, listed):
        if snapshot.path in named:
            # A log often gives a name without its folder.
            found = in_folder.get(base_name(snapshot.path)) if not posixpath.isabs(snapshot.path) else None
            path, host_label = found.path if found else snapshot.path, writers[named[snapshot.path].log]
            snapshot = replace(snapshot, path=path, host=host_label)
        located.append(snapshot)
    latest = run.latest()
    snapshots = await _check(fleet, places, located, is_live=bool(latest and not latest.end()))
    lifetime = time.time() - run.record["created"] + _CLOCK_SLACK_S
    own = [each for at, each in enumerate(snapshots) if at < len(named) or (each.age_s or 0) <= lifetime]
    return Listing(by, snapshots, own, analysis.remarks(logs, snapshots, by), places)


async def _in_folder(fleet: Fleet, places: dict[str, Place], folder: str) -> list[Snapshot]:
    """Each name once, from the first host that has it: hosts may share the folder."""

    async def entries(place: Place) -> Any:
        return await fleet.call(place.host, "files.listing", wait_s=_ASK_S, folder=folder, cwd=place.cwd)

    found: dict[str, Snapshot] = {}
    for label, reply in zip(places, await each(places.values(), entries), strict=True):
        for snapshot in (
            [] if isinstance(reply, RankwatchError) else analysis.in_listing(reply["folder"], reply["entries"])
        ):
            found.setdefault(base_name(snapshot.path), replace(snapshot, host=label))
    return analysis.in_order(found.values())


async def _check(fleet: Fleet, places: dict[str, Place], snapshots: list[Snapshot], is_live: bool) -> list[Snapshot]:
    by_host: dict[str, list[int]] = defaultdict(list)
    for index, snapshot in enumerate(snapshots):
        by_host[snapshot.host or ""].append(index)

    async def inspect(label: str) -> Any:
        paths = [snapshots[index].path for index in by_host[label]]
        return await fleet.call(places[label].host, "files.inspect", wait_s=_ASK_S, paths=paths, cwd=places[label].cwd)

    checked = list(snapshots)
    for (label, indexes), reports in zip(by_host.items(), await each(by_host, inspect), strict=True):
        for at, index in enumerate(indexes):
            if isinstance(reports, RankwatchError):
                checked[index] = replace(snapshots[index], note=f"{label} cannot be asked")
                continue
            report = reports[at]
            if report["state"] == "ok" and (
                report["open"] or (is_live and not report["checked"] and report["age_s"] < _SETTLE_S)
            ):
                report |= {"state": "partial", "note": "it is still being written"}
            checked[index] = analysis.checked(replace(snapshots[index], path=report["path"]), report, label)
    return checked


def picked(run: Run) -> str | None:
    """The path of the snapshot that the user chose."""
    return (run.read("picked") or {}).get("path")


def pick(run: Run, snapshot: Snapshot | None) -> None:
    """Record the user's choice; None takes it back."""
    run.write("picked", {"path": snapshot.path, "step": snapshot.step, "host": snapshot.host} if snapshot else {})
    run.note("pick", f"Picked the snapshot {snapshot.path}." if snapshot else "The pick was taken back.")


def chosen(run: Run, listing: Listing) -> Snapshot | None:
    """What `--from best` and a later stage get: the picked snapshot, else the best."""
    if path := picked(run):
        found = next((each for each in listing.snapshots if each.path == path), None)
        if not found or found.state not in analysis.USABLE:
            raise RankwatchError(f"The picked snapshot {path} is {found.state if found else 'missing'}. Pick another.")
        return found
    return analysis.best(listing.snapshots, listing.by)
