"""Deleting all but the best snapshots: first a plan to show, then exactly that plan."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from rankwatch.errors import RankwatchError
from rankwatch.hosts.host import Host
from rankwatch.metrics.snapshot_names import base_name, is_snapshot_name
from rankwatch.snapshots import ranking as analysis
from rankwatch.snapshots.listing import BEING_WRITTEN, Listing
from rankwatch.snapshots.ownership import IN_DOUBT
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.snapshots.source import SnapshotSource
from rankwatch.text import plural, size

Reports = list[dict[str, Any]]


class Doomed(NamedTuple):
    snapshot: Snapshot
    host: Host
    files: Reports  # the snapshot, and the companions that no other has

    @property
    def size(self) -> int:
        return sum(file["size"] or 0 for file in self.files)


class Pruning(NamedTuple):
    doomed: list[Doomed]
    kept: list[tuple[Snapshot, str]]  # with the reason

    def question(self) -> str:
        return f"Delete {plural(len(self.doomed), 'snapshot')} ({size(sum(each.size for each in self.doomed))})?"

    def lines(self) -> list[str]:
        going = [(each.snapshot.host, file["path"], "") for each in self.doomed for file in each.files]
        staying = [(snapshot.host, snapshot.path, f"  ({reason})") for snapshot, reason in self.kept]
        return [*_by_folder("These go", going), *_by_folder("These stay", staying)]


def _by_folder(heading: str, entries: list[tuple[str | None, str, str]]) -> list[str]:
    folders: dict[str, list[str]] = {}
    for host, path, note in entries:
        folder, name = posixpath.split(path)
        folders.setdefault(f"{host}:{folder}" if host else folder or ".", []).append(f"  {name}{note}")
    return [line for folder, names in folders.items() for line in (f"{heading}, in {folder}:", *names)]


async def plan_pruning(shelf: SnapshotSource, listing: Listing, count: int) -> Pruning:
    """Keep the best `count`, the newest and the picked, and whatever is in use or in doubt."""
    if count and not analysis.best(listing.snapshots, listing.by):
        raise RankwatchError(f"No whole snapshot has a {listing.by}, so none is the best. Rank by another series.")
    there = [each for each in analysis.in_order(listing.snapshots) if each.state in ("ok", "partial")]
    files: dict[Snapshot, Reports] = {}
    for host in dict.fromkeys(each.host for each in there):
        some = [each for each in there if each.host == host]
        files.update(zip(some, await shelf.files_of(listing, some), strict=True))
    reasons = _reasons_to_keep(shelf, listing, files, count)
    # A name such as best.pt is often a link to a numbered snapshot.
    held = {path for each in reasons for file in files.get(each, ()) for path in (file["entry"], *file["real"])}
    needed = held | {parent for path in held for parent in _parents(path)}
    uses = Counter(file["entry"] for group in files.values() for file in group)
    doomed = []
    for snapshot in (each for each in there if each not in reasons):
        own, *others = files[snapshot]
        if own["entry"] in needed or held.intersection(_parents(own["entry"])):
            reasons[snapshot] = "one that stays needs it"
        else:
            alone = [file for file in others if uses[file["entry"]] == 1 and file["entry"] not in needed]
            doomed.append(Doomed(snapshot, listing.place_of(snapshot).host, [own, *alone]))
    return Pruning(doomed, [(each, reasons[each]) for each in analysis.in_order(reasons)])


def _parents(path: str) -> list[str]:
    parent = posixpath.dirname(path)
    return [] if parent == path else [parent, *_parents(parent)]


def _reasons_to_keep(
    shelf: SnapshotSource, listing: Listing, files: dict[Snapshot, Reports], count: int
) -> dict[Snapshot, str]:
    whole = listing.newest_first()
    ranked = [each for each in analysis.rank(whole, listing.by) if analysis.best([each], listing.by)]
    # A solver state that was cut off makes a restart go one further back.
    richest = max((_whole_files(files[each]) for each in whole[:2]), default=0)
    resumable = [each for each in whole[:2] if _whole_files(files[each]) == richest][:1]
    latest = shelf.run.latest() if shelf.run else None
    in_use = latest.record.resume.path if latest and latest.record.resume and not latest.end() else None
    picked, own = shelf.picked(), set(listing.of_this_run)
    reasons = {each: "best" if at == 0 else f"ranked {at + 1}" for at, each in enumerate(ranked[:count])}
    for each in (each for each in listing.snapshots if each.state != "missing"):
        group = files.get(each, [])
        is_unfinished = each.state == "partial" and (not whole or (each.age_s or 0) <= (whole[0].age_s or 0))
        is_odd_folder = group and group[0]["is_dir"] and not is_snapshot_name(base_name(each.path), True)
        tests = {
            "picked": each.path == picked,
            "newest": each in whole[:1],
            "the newest to resume from": each in resumable,
            "the run resumed from it": each.path == in_use,
            "it may still be being written": each.note == BEING_WRITTEN or is_unfinished or _is_open(group),
            "it could not be checked": each.state == "unchecked",
            "it is not of this run": each not in own,
            "it has changed since it was saved": each.note in IN_DOUBT,
            "it has no step": each.step is None,
            "the folder may hold more than a snapshot": is_odd_folder,
        }
        if reason := next((reason for reason, holds in tests.items() if holds), None):
            reasons[each] = f"{reasons[each]}, {reason}" if each in reasons else reason
    return reasons


def _whole_files(group: Reports) -> int:
    return sum(file["state"] == "ok" for file in group)


def _is_open(group: Reports) -> bool:
    return any(file["open"] for file in group)


async def prune(shelf: SnapshotSource, doomed: Sequence[Doomed]) -> tuple[list[Doomed], list[str]]:
    """Delete what was planned, unless it has been picked or written since. Returns what went, and what went wrong."""
    gone, problems = [], []
    for each in doomed:
        try:
            if each.snapshot.path == shelf.picked():
                raise RankwatchError("it has been picked")
            op = "snapshot_files.delete_unchanged"
            if refusal := await shelf.fleet.call(each.host, op, wait_s=None, described=each.files):
                raise RankwatchError(refusal)
            gone.append(each)
        except RankwatchError as error:
            problems.append(f"{each.snapshot.path} was not deleted: {error}.")
    if shelf.run and gone:
        shelf.run.write(
            "pruned", [*(shelf.run.read("pruned", list[str]) or []), *(each.snapshot.path for each in gone)]
        )
        shelf.run.note("prune", summary(gone))
    return gone, problems


def summary(gone: Sequence[Doomed]) -> str:
    return f"Deleted {plural(len(gone), 'snapshot')} ({size(sum(each.size for each in gone))})."
