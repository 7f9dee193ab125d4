"""The folder in which the user says that a run saves."""

from rankwatch.store.run import StoredRun


def snapshot_folder(run: StoredRun) -> str | None:
    """The one that was given in the app, or else at launch."""
    return run.read("snapshot-dir", str) or run.job.snapshot_dir


def remember_folder(run: StoredRun, folder: str) -> None:
    """An empty name takes it back."""
    run.write("snapshot-dir", folder)
