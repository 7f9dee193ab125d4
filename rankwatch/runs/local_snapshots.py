"""Looking at snapshots on this machine, for logs that belong to no run."""

import os
from collections.abc import Sequence
from dataclasses import replace

from rankwatch.analysis import snapshots as analysis
from rankwatch.analysis.snapshots import Snapshot
from rankwatch.backends.agent import soundness
from rankwatch.errors import InputError
from rankwatch.logs.snapshot_names import base_name
from rankwatch.runs.log_files import STANDARD_INPUT, LogFile

_LOST = "others of its folder were found, and it was not; give --dir to count it as missing"


def local_snapshots(files: Sequence[LogFile], by: str, folder: str | None = None) -> list[Snapshot]:
    """Those that the logs name and those in `folder`, with their values, checked where they are at hand."""
    logs = [file.reader for file in files]
    named = analysis.named_in(logs)
    places = {path: _locate(path, files[entry.log].name, folder) for path, entry in named.items()}
    # Runs that share a log may each have a model-1.pt. In one folder there is only the last.
    owners = {place: path for path, place in places.items()}
    at_hand = {os.path.dirname(path) for path, place in places.items() if place}
    snapshots = []
    for snapshot in analysis.join(logs, by, _listed(folder) if folder else []):
        place = places.get(snapshot.path, snapshot.path)
        if place is None:
            is_lost = os.path.dirname(snapshot.path) in at_hand
            snapshots.append(replace(snapshot, note=_LOST) if is_lost else snapshot)
        elif owners.get(place, snapshot.path) == snapshot.path:
            snapshots.append(analysis.checked(replace(snapshot, path=place), soundness.inspect(place)))
    busy = soundness.being_written(snapshot.path for snapshot in snapshots if snapshot.state == "ok")
    return [
        replace(snapshot, state="partial", note="it is still being written") if snapshot.path in busy else snapshot
        for snapshot in snapshots
    ]


def _listed(folder: str) -> list[Snapshot]:
    try:
        with os.scandir(folder) as entries:
            return analysis.in_listing(folder, sorted((entry.name, entry.is_dir()) for entry in entries))
    except OSError as error:
        raise InputError(f"Cannot list the snapshot folder {folder}: {error.strerror}. Check --dir.") from None


def _locate(path: str, log_name: str, folder: str | None) -> str | None:
    """Where to look for a snapshot that a log names; None if its folder is not at hand."""
    if folder:
        inside = [os.path.join(folder, base_name(path))]
        if not os.path.isabs(path):
            inside.insert(0, os.path.normpath(os.path.join(folder, path)))
        return next(filter(os.path.lexists, inside), inside[-1])
    if os.path.isabs(path):
        return path if os.path.isdir(os.path.dirname(path)) else None
    beside = [] if log_name == STANDARD_INPUT else [os.path.normpath(os.path.join(os.path.dirname(log_name), path))]
    return next(filter(os.path.lexists, [*beside, path]), None)
