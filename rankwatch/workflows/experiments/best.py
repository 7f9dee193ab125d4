"""An experiment's snapshots, from all its training logs."""

import posixpath
from collections.abc import Mapping
from typing import NamedTuple

from rankwatch.backends.protocol.files import Files
from rankwatch.errors import RankwatchError
from rankwatch.job.job import Job
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.metrics.source import choose_by
from rankwatch.snapshots.claims import Claim, from_log
from rankwatch.snapshots.disks import Disks, Place
from rankwatch.snapshots.finding import Search, find
from rankwatch.snapshots.model import Snapshot, SnapshotState
from rankwatch.snapshots.ranking import best
from rankwatch.snapshots.values import Values
from rankwatch.structs import replace
from rankwatch.workflows.experiments.folder import Folder
from rankwatch.workflows.experiments.names import fill


class Ranking(NamedTuple):
    by: str
    snapshots: list[Snapshot]
    has_logs: bool

    @property
    def _whole(self) -> list[Snapshot]:
        return [snapshot for snapshot in self.snapshots if snapshot.state == SnapshotState.OK]

    def choice(self, picked: str | None) -> Snapshot | None:
        """What later stages get: the picked snapshot, else the best."""
        if picked is None:
            return best(self.snapshots, self.by)
        return next((snapshot for snapshot in self._whole if snapshot.path == picked), None)

    def why_none(self, folder: Folder, picked: str | None) -> RankwatchError:
        if picked:
            cause = f"the picked one, {picked}, is not there or not complete. Pick another with --pick"
        elif not self.has_logs:
            cause = f"{folder.path} has no training log. Train first, or name a trained one with --resume_experiment_id"
        elif not self._whole:
            cause = f"none is there and complete. Have the training save them in {folder.snapshots}"
        else:
            cause = f"none has a {self.by}. Test when a snapshot is saved, or choose one with --pick"
        return RankwatchError(f"There is no best snapshot: {cause}.")


async def rank_snapshots(folder: Folder, training: Job, values: Mapping[str, str]) -> Ranking:
    fleet, host = folder.fleet, folder.host
    logs = []
    for path in await folder.logs():
        logs.append(reader := LogReader(log_formats(training.profile, training.pattern), only=frozenset()))
        async for piece in fleet.read(host, path, verify=False):
            reader.feed(piece)
        reader.finish()
    by = choose_by(logs)
    saved_in = fill(training.snapshot_dir or "{snapshots_dir}", values)
    disks, results = Disks(fleet, {host.label: Place(host, folder.cwd)}), Values(logs, by)
    listing = await Files(fleet, host).listing(saved_in, folder.cwd)
    at_hand = {entry.name for entry in listing.entries}

    def located(claim: Claim) -> Claim:
        # The folder may have been moved or copied since the log was written.
        name, is_inside = base_name(claim.path), posixpath.normpath(claim.path).startswith(folder.path + "/")
        return claim if is_inside or name not in at_hand else replace(claim, path=posixpath.join(listing.folder, name))

    claims = [located(claim) for index, log in enumerate(logs) for claim in from_log(log, index, host.label)]
    finding = await find(disks, Search(claims, results.of_claim, results.of_name, saved_in))
    if disks.lost:
        raise disks.lost[host.label]
    return Ranking(by, [one.snapshot for one in finding.sets], bool(logs))
