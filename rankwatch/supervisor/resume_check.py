"""Whether a restarted job took the snapshot that it was given."""

import math
import time
from collections.abc import Sequence

from msgspec import Struct

from rankwatch.metrics.index import AttemptIndex, MetricsIndex
from rankwatch.metrics.probe.records import Load, SaveBegun
from rankwatch.metrics.series import Series
from rankwatch.metrics.snapshot_names import base_name, counts_epochs
from rankwatch.snapshots.names import Names
from rankwatch.store.attempt import ResumedFrom
from rankwatch.store.state import Resume
from rankwatch.store.status import RunStatus
from rankwatch.structs import replace

_RANKS_ASKED = 16
_RECORDS_LAG_S = 1
_READ_BY_TORCH = (".pt", ".pth", ".pth.tar", ".ckpt")

Position = tuple[float, float]  # an epoch and a step; -1 for one that is not logged


class Evidence(Struct, frozen=True):
    snapshot: ResumedFrom
    loads: Sequence[str] = ()
    first_save: SaveBegun | None = None
    was_saved_under_probe: bool = False
    start: Position | None = None  # of this attempt's first loss
    start_from_scratch: Position | None = None  # of the first loss of the attempt that began the training
    counts_go_on: bool = True  # False where that attempt's counts started again and again, as batches do


def verdict(seen: Evidence) -> Resume:
    """`ignored` can end a job, so it needs proof: a count that starts over, or a save that comes too soon."""
    if any(_is_of(seen.snapshot.path, path) for path in seen.loads):
        return Resume.CONFIRMED
    step, start, scratch = seen.snapshot.step, seen.start, seen.start_from_scratch
    if start and scratch and step is not None and seen.counts_go_on:
        unit = 0 if counts_epochs(seen.snapshot.path) or start[1] < 0 else 1
        if start > scratch and (start[unit] >= step or start[0] > scratch[0]):
            return Resume.CONFIRMED
        if start <= scratch and step > scratch[unit] >= 0:
            return Resume.IGNORED
    return Resume.IGNORED if seen.first_save and _saves_afresh(seen, seen.first_save) else Resume.UNKNOWN


def _is_of(snapshot: str, loaded: str) -> bool:
    """The snapshot itself, a shard of it, a file in it, or a copy of it in another folder."""
    own, parts = base_name(snapshot), loaded.split("/")
    names = Names([own, *parts])
    wanted = names.of(own)
    return any((name.pattern, name.count) == (wanted.pattern, wanted.count) for name in map(names.of, parts))


def _saves_afresh(seen: Evidence, save: SaveBegun) -> bool:
    own, parts = base_name(seen.snapshot.path), save.path.split("/")[-3:]
    names = Names([own, *parts])
    given = names.of(own)
    for name in map(names.of, parts):
        if name.shape == given.shape and name.step is not None and given.step is not None:
            return [count or 0 for count in name.count] < [count or 0 for count in given.count] or (
                name.count == given.count and save.updates > 0
            )
    # Nothing but torch.load can read such a file, and the job has trained without calling it.
    return seen.was_saved_under_probe and own.endswith(_READ_BY_TORCH) and not seen.loads and save.updates > 0


def with_resume(status: RunStatus, logs: MetricsIndex) -> RunStatus:
    """The status of the latest attempt, with the verdict on it."""
    index = logs.attempts[-1]
    if index.attempt.number == 1:
        return status
    if not (seen := evidence_of(logs, index)):
        return replace(status, resume=Resume.NONE)
    resume, warnings = verdict(seen), status.warnings
    if resume == Resume.IGNORED and not status.ended:
        warnings = [*warnings, f"It has not resumed from {seen.snapshot.path}, and may overwrite its snapshots."]
    return replace(status, resume=resume, warnings=warnings)


class ResumeWatch:
    """Says when an attempt is past doubt in ignoring its snapshot."""

    def __init__(self, logs: MetricsIndex, index: AttemptIndex) -> None:
        self._logs, self._index = logs, index
        self._ignored_since: float | None = None

    def ignored_snapshot(self) -> str | None:
        seen = evidence_of(self._logs, self._index)
        if not seen or verdict(seen) != Resume.IGNORED:
            self._ignored_since = None
            return None
        self._ignored_since = self._ignored_since or time.monotonic()
        # The probe's record of a load may arrive after the log's first lines. The probe holds the first save meanwhile.
        is_sure = not seen.was_saved_under_probe or time.monotonic() - self._ignored_since >= _RECORDS_LAG_S
        return seen.snapshot.path if is_sure else None


def evidence_of(logs: MetricsIndex, index: AttemptIndex) -> Evidence | None:
    """None for an attempt that was given no snapshot."""
    if not (snapshot := index.attempt.record.resume):
        return None
    earlier, probes = logs.attempts[: index.attempt.number - 1], index.probes[:_RANKS_ASKED]
    from_scratch = (_losses(other) for other in reversed(earlier) if not other.attempt.record.resume)
    scratch = next(filter(None, from_scratch), None)
    own = next(iter(index.series(scratch.name)), None) if scratch else None
    return Evidence(
        snapshot,
        [load.path for probe in probes for load in probe.records(Load)],
        next((saves[0] for probe in probes if (saves := probe.records(SaveBegun))), None),
        any(other.probes[0].records(SaveBegun) for other in earlier),
        _start(own) if own else None,
        _start(scratch) if scratch else None,
        counts_go_on=not scratch or math.isfinite(scratch.epochs[0]) or scratch.xs[-1] == scratch.steps[-1],
    )


def _losses(index: AttemptIndex) -> Series | None:
    """Not the speed: a progress bar starts at 0 even in a job that has resumed."""
    return next(iter(index.series("loss") or index.series("test_loss")), None)


def _start(series: Series) -> Position | None:
    epoch, step = (count if math.isfinite(count) else -1 for count in (series.epochs[0], series.steps[0]))
    return None if epoch < 0 and step < 0 else (epoch, step)
