"""An experiment's snapshots, from all its training logs."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from rankwatch.errors import RankwatchError
from rankwatch.job.job import Job
from rankwatch.metrics.parsing.catalog import log_formats
from rankwatch.metrics.parsing.reader import LogReader
from rankwatch.metrics.snapshot_names import base_name
from rankwatch.metrics.source import choose_by
from rankwatch.snapshots import ranking as analysis
from rankwatch.snapshots.ranking import Snapshot
from rankwatch.workflows.experiments.folder import Folder
from rankwatch.workflows.experiments.names import fill


class Ranking(NamedTuple):
    by: str
    snapshots: list[Snapshot]
    has_logs: bool

    def choice(self, picked: str | None) -> Snapshot | None:
        """What later stages get: the picked snapshot, else the best."""
        if picked is None:
            return analysis.best(self.snapshots, self.by)
        return next((each for each in self.snapshots if each.path == picked and each.state == "ok"), None)

    def why_none(self, folder: Folder, picked: str | None) -> RankwatchError:
        if picked:
            cause = f"the picked one, {picked}, is not there or not whole. Pick another with --pick"
        elif not self.has_logs:
            cause = f"{folder.path} has no training log. Train first, or name a trained one with --resume_experiment_id"
        elif not any(each.state == "ok" for each in self.snapshots):
            cause = f"none is there and whole. Have the training save them in {folder.snapshots}"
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
    listing = await fleet.call(host, "files.listing", folder=saved_in, cwd=folder.cwd)
    listed = analysis.in_listing(listing["folder"], listing["entries"])
    at_hand = {base_name(snapshot.path): snapshot.path for snapshot in listed}

    def locate(path: str) -> str:
        # The folder may have been moved or copied since the log was written.
        is_inside = posixpath.normpath(path).startswith(folder.path + "/")
        return path if is_inside else at_hand.get(base_name(path), path)

    located = {locate(each.path): each for each in analysis.join(logs, by, listed)}
    reports = await fleet.call(host, "files.inspect", paths=list(located), cwd=folder.cwd, wait_s=300)
    checked = [
        analysis.checked(replace(snapshot, path=report["path"]), report, host.label)
        for snapshot, report in zip(located.values(), reports, strict=True)
    ]
    return Ranking(by, checked, bool(logs))
