"""Supervision that goes on after the user has left."""

import contextlib
import os
import subprocess
import sys

from rankwatch import files
from rankwatch.locks import Lock
from rankwatch.store.run import StoredRun

SLEEP_NOTE = (
    "Restarts, --on-stall and --notify pause while this machine sleeps. For a long job, run rankwatch on a login node."
)
LOGIN_NOTE = (
    "A login needed your answer, which is not stored, so nothing can supervise this run in the background. The job "
    "and its logs go on. To supervise it, stay attached, or use an SSH agent or --transport ssh with a ControlMaster."
)


def start_in_background(lock: Lock, kind: str, name: str) -> None:
    """Start `rankwatch supervise KIND NAME`, unless one holds the lock. It inherits the lock, so there is no gap."""
    if not lock.take():
        return
    assert lock.descriptor is not None
    try:
        with open(lock.path.with_suffix(".log"), "ab") as log:
            subprocess.Popen(
                [sys.executable, "-m", "rankwatch", "supervise", kind, name, "--lock", str(lock.descriptor)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env=os.environ | {"RANKWATCH_HOME": str(files.home())},
                pass_fds=[lock.descriptor],
                start_new_session=True,
            )
    finally:
        lock.release()


def goes_on(run_id: str) -> str:
    return f"Run {run_id} goes on. `rankwatch watch {run_id}` returns to it, and `rankwatch kill {run_id}` ends it."


def hand_over(run: StoredRun, needed_a_person: bool = False) -> list[str]:
    """Leave a run to a controller in the background, if it still needs one. Returns what the user should know."""
    if not run.exists() or run.is_closed():
        return []
    if needed_a_person:
        return [LOGIN_NOTE]
    with contextlib.suppress(OSError):
        start_in_background(run.lock("background"), "run", run.id)
        return [SLEEP_NOTE] * run.job.has_policy
    return ["No controller could be started in the background. The job goes on, unsupervised."]
