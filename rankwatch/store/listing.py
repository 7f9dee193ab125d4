"""All stored runs at a glance, with no host asked."""

import os

from rankwatch.errors import RankwatchError
from rankwatch.store.run import StoredRun, run_ids, runs_folder
from rankwatch.store.status import RunStatus, last_known


class RunListing:
    """A screen may read it every second: what has finished is read once."""

    def __init__(self) -> None:
        self._runs: dict[str, StoredRun] = {}
        self._finished: dict[str, tuple[object, RunStatus]] = {}

    def run(self, run_id: str) -> StoredRun:
        return self._runs.get(run_id) or StoredRun(runs_folder() / run_id)

    def read(self) -> tuple[list[RunStatus], list[str]]:
        """The views, newest first, and a sentence for each run that cannot be read. It waits for the disk."""
        folder, runs = runs_folder(), {name: self.run(name) for name in run_ids()}
        views, problems, finished = [], [], {}
        for name, run in runs.items():
            stamp, (was, view) = _stamp(f"{folder}/{name}/status.json"), self._finished.get(name, (None, None))
            try:
                if not (view and stamp and stamp == was):
                    view = last_known(run)
            except RankwatchError as error:
                if run.exists():
                    problems.append(str(error))
                continue
            views.append(view)
            if view.finished:
                finished[name] = (stamp, view)
        self._runs, self._finished = runs, finished
        return sorted(views, key=lambda view: -view.created), problems


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
