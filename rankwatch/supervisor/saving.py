"""Asking a running job for a snapshot, by the signal that its profile names."""

import asyncio
import time

from rankwatch.errors import InputError, RankwatchError
from rankwatch.execution.killing import send_signal, signal_name
from rankwatch.execution.resuming import newest_resumable
from rankwatch.snapshots.listing import list_snapshots
from rankwatch.snapshots.model import Snapshot
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.supervisor.loop import Supervisor
from rankwatch.text import duration

_PATIENCE_S, _LOOK_EVERY_S = 300, 0.25


def can_be_asked(run: StoredRun) -> bool:
    return run.record.launch.snapshot_signal is not None


async def snapshot_now(supervisor: Supervisor) -> Snapshot:
    """Returns once a new snapshot is whole, with all that a restart from it needs."""
    run, fleet = supervisor.run, supervisor.fleet
    if not can_be_asked(run):
        raise InputError(
            f"The profile {run.job.profile} knows no way to ask for a snapshot. If the job saves one on a signal, "
            "name that as snapshot_signal in the [launch] table of a profile of your own."
        )
    status = await supervisor.until(lambda status: status.caught_up and status.state != RunState.STARTING)
    if status.state not in (RunState.RUNNING, RunState.STALLED):
        raise RankwatchError(f"Run {run.id} cannot save a snapshot: it is {status.state}.")
    if status.step is None:  # Until it trains, the signal may have no handler, and would end it.
        raise RankwatchError(f"Run {run.id} has not logged a step yet, so it has nothing to save. Try again later.")
    earlier = {
        snapshot.path for snapshot in (await list_snapshots(run, fleet, logs=supervisor.index.sources)).snapshots
    }
    name, asked = signal_name(str(run.record.launch.snapshot_signal)), time.monotonic()
    if problems := await send_signal(run, fleet, name, run.attempt().plan.workers):
        raise RankwatchError("\n".join([f"{name} did not reach all:", *problems]))
    while time.monotonic() - asked < _PATIENCE_S:
        await asyncio.sleep(_LOOK_EVERY_S)
        has_ended, waited = supervisor.status.is_final, time.monotonic() - asked
        listing = await list_snapshots(run, fleet, logs=supervisor.index.sources)
        newest = newest_resumable(run, listing)
        if newest and (newest.path not in earlier or (newest.age_s is not None and newest.age_s < waited)):
            return newest
        if has_ended:
            raise RankwatchError(f"Run {run.id} ended without saving a snapshot. {supervisor.status.reason}")
    raise RankwatchError(f"Run {run.id} saved no snapshot within {duration(_PATIENCE_S)} of {name}. It goes on.")
