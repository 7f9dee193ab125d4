"""Restarting a run by hand."""

import asyncio
import contextlib
import math
import time
from bisect import bisect_left
from typing import NamedTuple

from rankwatch.analysis.snapshots import Snapshot
from rankwatch.errors import RankwatchError
from rankwatch.logs.reader import LogReader
from rankwatch.logs.snapshot_names import counts_epochs
from rankwatch.runs.actions.killing import end_attempts, out_of_reach
from rankwatch.runs.handle import RunHandle
from rankwatch.runs.launch.launcher import Progress, launching
from rankwatch.runs.reading.digest import Digest
from rankwatch.runs.snapshots.listing import list_snapshots
from rankwatch.runs.snapshots.resuming import can_resume, choose_snapshot, launch_from
from rankwatch.runs.store.attempt import End
from rankwatch.text import plural
from rankwatch.waiting import within

_LAST_LOGS_S = 15
_TURN_S = 0.02


class Restart(NamedTuple):
    snapshot: Snapshot | None
    steps_lost: int | None
    warning: str = ""

    def describe(self) -> str:
        start = f"It resumes from {self.snapshot.path}" if self.snapshot else "It starts from the beginning"
        if self.steps_lost is None:
            return f"{start}. {self.warning}".strip()
        lost = f"{plural(self.steps_lost, 'step')} {'is' if self.steps_lost == 1 else 'are'} lost"
        return f"{start}: {lost}. {self.warning}".strip()


async def preview(handle: RunHandle, origin: str = "latest") -> Restart:
    """What a restart would do now. `origin` is as for `choose_snapshot`."""
    listing = await list_snapshots(handle.run, handle.fleet, logs=await _logs_of(handle.digest))
    return _outcome(handle, await choose_snapshot(handle.run, handle.fleet, listing, origin))


async def restart(handle: RunHandle, origin: str = "latest", progress: Progress = lambda _: None) -> Restart:
    """End what is left, and launch the next attempt. Nothing is ended for an `origin` that cannot be had."""
    run, fleet = handle.run, handle.fleet
    old = run.attempt()
    if origin not in ("latest", "none"):
        with contextlib.suppress(TimeoutError):
            await within(handle.until(lambda view: view.caught_up), _LAST_LOGS_S)
        await preview(handle, origin)
    if away := await out_of_reach(old, fleet):
        advice = "Try again when all its hosts are back."
        raise RankwatchError("\n".join([f"Run {run.id} is not restarted, and nothing was ended:", *away[:8], advice]))
    async with launching(run):
        if run.attempt().number != old.number:
            raise RankwatchError(f"Someone else has just restarted run {run.id}. `rankwatch watch {run.id}` shows it.")
        progress(f"ending attempt {old.number}")
        run.note("restart", "Restart requested.", old.number)
        run.set_killed(False)
        if problems := await end_attempts(run, fleet, End("killed", "It was ended for a restart."), [old]):
            heading = f"Run {run.id} is not restarted on top of what may be left:"
            raise RankwatchError("\n".join([heading, *problems, "Restart it again once that is gone."]))
        # The last lines may name one more snapshot.
        with contextlib.suppress(TimeoutError):
            await within(handle.until(lambda _: old.is_complete()), _LAST_LOGS_S)
        logs = await _logs_of(handle.digest)
        snapshot = await launch_from(run, fleet, old.number + 1, old.plan.hosts, origin, progress=progress, logs=logs)
    return _outcome(handle, snapshot, old.number)


async def _logs_of(digest: Digest) -> list[LogReader] | None:
    """What has been read already, and the rest. None behind a flood: then only snapshots and results are read anew."""
    deadline = time.monotonic() + _LAST_LOGS_S
    while not digest.catch_up(_TURN_S):
        if time.monotonic() > deadline:
            return None
        await asyncio.sleep(0)
    return digest.readers


def _outcome(handle: RunHandle, snapshot: Snapshot | None, up_to: int | None = None) -> Restart:
    warning = ""
    if snapshot and not can_resume(handle.run):
        warning = (
            "Warning: unless the script reads RANKWATCH_SNAPSHOT, it starts again from step 0 and may overwrite its "
            "snapshots. Say how it resumes, as in `rankwatch restart RUN --resume-args '--resume {snapshot}'`."
        )
    return Restart(snapshot, _steps_lost(handle.digest, snapshot, up_to), warning)


def _steps_lost(digest: Digest, snapshot: Snapshot | None, up_to: int | None) -> int | None:
    found = (
        one
        for attempt in reversed(digest.attempts[:up_to])
        for name in ("loss", "speed")
        for one in attempt.series(name)
    )
    series = next((one for one in found if math.isfinite(one.steps[-1])), None)
    if series is None or (snapshot and snapshot.step is None):
        return None
    if snapshot is None or snapshot.step is None:
        return int(series.xs[-1])
    if counts_epochs(snapshot.path) and math.isfinite(series.epochs[-1]):
        kept = bisect_left(series.epochs, snapshot.step)
        return int(series.xs[-1] - (series.xs[kept - 1] if kept else 0))
    return max(0, int(series.steps[-1]) - snapshot.step)
