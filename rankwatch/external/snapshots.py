"""The snapshots of logs that belong to no run, looked at on the hosts that hold the logs."""

import posixpath
from collections.abc import Callable, Sequence
from functools import partial

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import HostError
from rankwatch.errors import InputError
from rankwatch.external.following.sources import HostLog
from rankwatch.metrics.log_files import STANDARD_INPUT
from rankwatch.metrics.source import choose_by, named_in
from rankwatch.snapshots import claims, ranking
from rankwatch.snapshots.claims import Claim
from rankwatch.snapshots.disks import Disks, Place
from rankwatch.snapshots.finding import Finding, Search, find
from rankwatch.snapshots.listing import Listing
from rankwatch.snapshots.model import Snapshot, SnapshotSet
from rankwatch.snapshots.pruning import prune
from rankwatch.snapshots.source import SnapshotSource
from rankwatch.snapshots.values import Values
from rankwatch.structs import replace

_LOST = "others of its folder were found, and it was not; give --dir to count it as missing"


def snapshots_of_logs(
    fleet: Fleet, logs: Callable[[], Sequence[HostLog]], folder: str | None = None, is_live: bool = False
) -> SnapshotSource:
    """`is_live`: the job may be between two writes of a snapshot."""
    return SnapshotSource(fleet, _Lister(fleet, logs, is_live).list_snapshots, partial(prune, None, fleet), folder)


class _Lister:
    def __init__(self, fleet: Fleet, logs: Callable[[], Sequence[HostLog]], is_live: bool) -> None:
        self._fleet, self._logs, self._is_live = fleet, logs, is_live
        self._found: dict[tuple[str, str], str] = {}  # Once seen, a snapshot that goes is missing and not unchecked.

    async def list_snapshots(self, by: str | None, folder: str | None) -> Listing:
        logs = self._logs()
        readers = [log.reader for log in logs]
        by = choose_by(readers, by)
        places = {_label(log): Place(log.host) for log in logs}
        if not places:
            return Listing(by, [], [], {})
        disks, values = Disks(self._fleet, places), Values(readers, by)

        located, elsewhere = [], dict[str, Claim]()
        for index, log in enumerate(logs):
            named = claims.from_log(log.reader, index, _label(log))
            found = await self._locate(disks, log, list(dict.fromkeys(claim.path for claim in named)), folder)
            located += [replace(claim, path=found[claim.path]) for claim in named if claim.path in found]
            elsewhere |= {claim.path: claim for claim in named if claim.path not in found}
        finding = await find(disks, Search(located, values.of_claim, values.of_name, folder, self._is_live))
        if folder:
            _check_folder(folder, finding, disks)
        at_hand = {posixpath.dirname(claim.mention.path.rstrip("/")) for claim in located}
        sets = finding.sets
        for path in named_in(readers) if elsewhere else ():
            if (claim := elsewhere.get(path)) is not None:
                note = _LOST if posixpath.dirname(path) in at_hand else None
                snapshot = Snapshot(
                    claim.mention.step, path, value=values.of_claim(claim, path), host=claim.host or None, note=note
                )
                sets.append(SnapshotSet(snapshot))
        return Listing(by, sets, ranking.remarks(readers, [one.snapshot for one in sets], by), places)

    async def _locate(self, disks: Disks, log: HostLog, paths: list[str], folder: str | None) -> dict[str, str]:
        """Where each path is, if its folder is at hand."""
        label, starts = _label(log), [log.cwd] if log.cwd else []
        if log.path != STANDARD_INPUT:
            starts.append(posixpath.dirname(log.path))
        if log.host.is_local:
            starts.append("")
        try:
            places = await disks.locate(label, paths, starts, folder) if paths else []
        except HostError:
            return {}
        self._found |= {(label, path): place for path, place in zip(paths, places, strict=True) if place}
        return {path: self._found[label, path] for path in paths if (label, path) in self._found}


def _check_folder(folder: str, finding: Finding, disks: Disks) -> None:
    if not finding.folder:
        raise next(iter(disks.lost.values()))
    if problem := finding.folder_problem:
        raise InputError(f"Cannot list the snapshot folder {folder}: {problem}. Check --dir.")


def _label(log: HostLog) -> str:
    return "" if log.host.is_local else log.host.label
