"""A run's snapshots, looked at on the hosts that wrote them."""

import asyncio
import posixpath
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.errors import InputError, RankwatchError, did_you_mean
from rankwatch.hosts.host import Host
from rankwatch.metrics.index import formats_of, read_logs
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.metrics.source import Source, choose_by, named_in
from rankwatch.snapshots import ownership
from rankwatch.snapshots import ranking as analysis
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.store.run import StoredRun

_SETTLE_S = 2  # A folder, or a file of a format that we cannot check, may be between two writes.
_ASK_S = 30
_MOST_PROBLEMS = 3
BEING_WRITTEN = "it is still being written"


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
    """Without those that were there before the run began, or that a later run has written."""
    remarks: list[str]
    places: dict[str, Place]
    """By the label in a snapshot's `host`; "" for none."""

    def place_of(self, snapshot: Snapshot) -> Place:
        return self.places[snapshot.host or ""]

    def find(self, wanted: str, words: Sequence[str] = ()) -> Snapshot:
        """The last whole snapshot with this step, path or file name. `words` are what else might have been meant."""
        named = [each for each in self.snapshots if wanted in (str(each.step), each.path, base_name(each.path))]
        if not named:
            steps = [str(each.step) for each in analysis.in_order(self.snapshots) if each.step is not None]
            there = f"The last steps with one are {', '.join(steps[-8:])}." if steps else "None was found with a step."
            what = f"at step {wanted}." if wanted.isdecimal() else f"{wanted!r}.{did_you_mean(wanted, list(words))}"
            raise InputError(f"There is no snapshot {what} {there}")
        return min(reversed(named), key=lambda each: (each.state != "ok", each not in self.of_this_run))

    @property
    def too_old(self) -> list[Snapshot]:
        """Whole ones that the log names, and that look older than the run: a clock may be wrong."""
        return [each for each in self.snapshots if each.state == "ok" and each.note == ownership.NAMED_BUT_OLDER]

    def newest_first(self) -> list[Snapshot]:
        """This run's whole snapshots."""
        whole = [each for each in reversed(self.of_this_run) if each.state == "ok"]
        return sorted(whole, key=lambda each: (each.note == ownership.OUT_OF_TURN, each.age_s or 0))


async def list_snapshots(
    run: StoredRun,
    fleet: Fleet,
    by: str | None = None,
    folder: str | None = None,
    logs: Sequence[Source] | None = None,
    spares: Sequence[Host] = (),
) -> Listing:
    """`folder` replaces the job's snapshot_dir. `logs` are a MetricsIndex's sources; by default the logs are read anew.

    The folder is also looked at on `spares`, which may share a disk with a host that is lost.
    """
    attempts = run.attempts()
    if logs is None:
        only = None if by else frozenset[str]()  # A mistyped name is answered with the right ones.
        logs = await asyncio.to_thread(
            lambda: [log for each in attempts for log in read_logs(each, formats_of(run), only)]
        )
    places: dict[str, Place] = {}
    writers: list[str] = []  # the host of each log
    for attempt in attempts:
        for host, place in zip(attempt.plan.hosts, attempt.places, strict=False):
            places[host.label] = Place(host, place.cwd)
        writers += [attempt.plan.hosts[worker.host].label for worker in attempt.plan.workers]
    for host in spares if places else ():
        places.setdefault(host.label, Place(host, next(iter(places.values())).cwd))
    by = choose_by(logs, by)
    folder = folder or run.job.snapshot_dir
    listed, problems = await _in_folder(fleet, places, folder) if folder else ([], [])
    named = named_in(logs)
    joined = [
        replace(snapshot, host=writers[named[snapshot.path].log]) if at < len(named) else snapshot
        for at, snapshot in enumerate(analysis.join(logs, by, listed))
    ]
    is_live = bool(attempts and not attempts[-1].end())
    now = time.time()
    snapshots = await _check(fleet, places, joined, is_live, now)
    # A log often gives a name without its folder, and a folder may have been moved.
    in_folder = {base_name(snapshot.path): snapshot for snapshot in listed}
    moved = {
        at: replace(joined[at], path=found.path, host=found.host)
        for at, snapshot in enumerate(snapshots)
        if snapshot.state in ("missing", "unchecked") and (found := in_folder.get(base_name(snapshot.path)))
    }
    for at, snapshot in zip(moved, await _check(fleet, places, list(moved.values()), is_live, now), strict=True):
        snapshots[at] = snapshot
    of_logs = [attempt for attempt in attempts for _ in attempt.plan.workers]
    savers = [(of_logs[entry.log], entry.log) for entry in named.values()]
    unnamed = [None] * (len(snapshots) - len(named))
    snapshots = await asyncio.to_thread(ownership.judged, run, snapshots, [*savers, *unnamed], now)
    pruned = set(run.read("pruned", list[str]) or ())
    there = (each for each in snapshots if not (each.state == "missing" and each.path in pruned))
    snapshots = list({(each.host, each.path): each for each in there}.values())
    own = [each for each in snapshots if each.note not in ownership.NOT_OURS]
    return Listing(by, snapshots, own, [*problems, *analysis.remarks(logs, snapshots, by)], places)


async def _in_folder(fleet: Fleet, places: dict[str, Place], folder: str) -> tuple[list[Snapshot], list[str]]:
    """Each name once, from the first host that has it: hosts may share the folder. Also what went wrong."""

    async def entries(place: Place) -> Any:
        return await _ask(fleet, place, "files.listing", folder=folder)

    found: dict[str, Snapshot] = {}
    problems = []
    for label, reply in zip(places, await for_all(places.values(), entries), strict=True):
        if isinstance(reply, RankwatchError):
            problems.append(f"{folder} was not looked at on {reply}")
            continue
        for snapshot in analysis.in_listing(reply["folder"], reply["entries"]):
            found.setdefault(base_name(snapshot.path), replace(snapshot, host=label))
    return analysis.in_order(found.values()), problems[:_MOST_PROBLEMS]


async def _ask(fleet: Fleet, place: Place, op: str, **arguments: Any) -> Any:
    return await fleet.call(place.host, op, wait_s=_ASK_S, cwd=place.cwd, **arguments)


async def _check(
    fleet: Fleet, places: dict[str, Place], snapshots: list[Snapshot], is_live: bool, now: float
) -> list[Snapshot]:
    """Ages are as of `now`, however long each host takes to answer."""
    by_host: dict[str, list[int]] = defaultdict(list)
    for index, snapshot in enumerate(snapshots):
        by_host[snapshot.host or ""].append(index)

    async def inspect(label: str) -> Any:
        paths = [snapshots[index].path for index in by_host[label]]
        reports = await _ask(fleet, places[label], "files.inspect", paths=paths)
        waited = time.time() - now
        return [report | {"age_s": report["age_s"] and max(0, report["age_s"] - waited)} for report in reports]

    result = list(snapshots)
    for (label, indexes), reports in zip(by_host.items(), await for_all(by_host, inspect), strict=True):
        for at, index in enumerate(indexes):
            snapshot = snapshots[index]
            if isinstance(reports, RankwatchError):
                path = posixpath.normpath(posixpath.join(places[label].cwd, snapshot.path))
                result[index] = replace(snapshot, path=path, note=f"{label} cannot be asked")
            else:
                result[index] = checked(replace(snapshot, path=reports[at]["path"]), reports[at], is_live)
    return result


def checked(snapshot: Snapshot, report: dict[str, Any], is_live: bool) -> Snapshot:
    """The snapshot with what `files.inspect` found."""
    may_grow = is_live and report["state"] == "ok" and (report["is_dir"] or not report["checked"])
    if report["open"] or (may_grow and report["age_s"] < _SETTLE_S):
        report = report | {"state": "partial", "note": BEING_WRITTEN}
    return analysis.checked(snapshot, report, snapshot.host)


@dataclass(frozen=True)
class _Pick:
    path: str | None = None
    step: int | None = None
    host: str | None = None


def picked(run: StoredRun) -> str | None:
    """The path of the snapshot that the user chose."""
    return (run.read("picked", _Pick) or _Pick()).path


def pick(run: StoredRun, snapshot: Snapshot | None) -> None:
    """Record the user's choice; None takes it back."""
    run.write("picked", _Pick(snapshot.path, snapshot.step, snapshot.host) if snapshot else _Pick())
    run.note("pick", f"Picked the snapshot {snapshot.path}." if snapshot else "The pick was taken back.")


def chosen(run: StoredRun, listing: Listing) -> Snapshot | None:
    """What `--from best` and a later stage get: the picked snapshot, else the best."""
    if path := picked(run):
        found = next((each for each in listing.snapshots if each.path == path), None)
        if not found or found.state not in analysis.USABLE:
            raise RankwatchError(f"The picked snapshot {path} is {found.state if found else 'missing'}. Pick another.")
        if found.note == ownership.REWRITTEN:
            raise RankwatchError(f"The picked snapshot {path} is gone: {found.note}. Pick another.")
        return found
    return analysis.best(listing.snapshots, listing.by)
