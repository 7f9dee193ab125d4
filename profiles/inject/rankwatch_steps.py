"""A rank's steps. The frameworks' hooks only note them here; the ticker writes a record now and then."""

import os
import time
import weakref
from typing import Callable, List, NamedTuple, Optional

import rankwatch_rank
import rankwatch_records as records
import rankwatch_ticker as ticker

_MANY_RANKS = 64
on_first_step: List[Callable[[], object]] = []
"""Called on the thread that trains, each time that training has begun."""


class _Step(NamedTuple):
    number: int
    total: Optional[int]
    is_counted: bool  # by us, where no trainer numbers the steps
    clock: float
    origin: "Optional[_Step]"  # The first step since training began. The pace is taken from it, to leave out start-up.


def seconds_between_records(age_s: float, rank: int, world_size: int) -> int:
    """Records get rarer, so that a week takes megabytes. Rank 0's stay frequent: the stall timer goes by them."""
    if age_s < 600:
        return 1
    if age_s < 3600:
        return 2
    return 30 if rank and world_size > _MANY_RANKS else 5


class _Progress:
    """The job's threads replace `step` and `active_at` whole, and the ticker only reads them, so no lock is needed."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.step: Optional[_Step] = None
        self.active_at = 0.0
        self.has_trainer = self.has_engine = False
        self.stepped: List["weakref.ref[object]"] = []  # the optimizers that have had their turn in this step
        self._began = time.monotonic()
        self._written: Optional[_Step] = None
        self._written_active_at = 0.0
        self._period = -1
        self._pace = 0.0

    def note(self, number: int, total: Optional[int], is_counted: bool) -> None:
        last, self.active_at = self.step, time.monotonic()
        origin = (last.origin or last) if last and last.is_counted == is_counted and last.number < number else None
        self.step = _Step(number, total, is_counted, self.active_at, origin)
        if last is None:
            for callback in on_first_step:
                callback()

    def period(self, times: int) -> int:
        world_size = os.environ.get("WORLD_SIZE", "")
        size = int(world_size) if world_size.isdecimal() else 1
        seconds = seconds_between_records(time.monotonic() - self._began, rankwatch_rank.current() or 0, size)
        return int(time.time()) // (times * seconds)

    def write_if_due(self, is_last: bool) -> None:
        step, active_at, now = self.step, self.active_at, time.monotonic()
        if active_at == self._written_active_at:
            return
        period = self.period(1)
        # Where a rank has come to a halt, its exact step is wanted at once.
        has_halted = step is not self._written and now - active_at > 1 and (now - active_at) * self._pace > 3
        if period == self._period and not has_halted and not is_last:
            return
        if step and step is not self._written:
            self._write_step(step, now)
        if not step or active_at > step.clock + 1:
            records.write("batch", clock=round(active_at, 2))
        self._written_active_at, self._period = active_at, period

    def _write_step(self, step: _Step, now: float) -> None:
        since, written = step.origin, self._written
        if since and written and written.clock > since.clock:
            since = written
        fields = {"at": round(time.time() - (now - step.clock), 3), "clock": round(step.clock, 2), "step": step.number}
        if since and step.clock > since.clock:
            self._pace = (step.number - since.number) / (step.clock - since.clock)
            fields["pace"] = float(f"{self._pace:.5g}")
        if step.total:
            fields["total"] = step.total
        if step.is_counted:
            fields["counted"] = True
        records.write("step", **fields)
        self._written = step


_progress = _Progress()


def _own_progress() -> _Progress:
    global _progress
    if _progress.pid != os.getpid():  # A fork starts anew.
        _progress = _Progress()
    return _progress


def period(times: int) -> int:
    """Changes when a record is due, of a kind that is so many times rarer than a step's."""
    return _own_progress().period(times)


def latest() -> Optional[_Step]:
    return _own_progress().step


def current() -> Optional[int]:
    step = _own_progress().step
    return step.number if step else None


def note_trainer_start(number: int, total: Optional[int]) -> None:
    """From now on the trainer numbers the steps, and its optimizers are not counted."""
    progress = _own_progress()
    progress.step, progress.has_trainer = None, True
    records.write("step", clock=round(time.monotonic(), 2), step=number, total=total)


def note_trainer_step(number: int, total: Optional[int]) -> None:
    progress = _own_progress()
    progress.has_trainer = True
    if progress.step and progress.step.number == number:
        progress.active_at = time.monotonic()  # Gradients are being accumulated.
    else:
        progress.note(number, total, is_counted=False)
    ticker.ensure_ticking()


def note_update(optimizer: object, earlier_updates: int = 0) -> None:
    progress = _own_progress()
    if not progress.has_trainer and not progress.has_engine:
        _count(progress, optimizer, earlier_updates)


def note_engine() -> None:
    """An engine may call its optimizer many times in one update, so from now on only engines are counted."""
    progress = _own_progress()
    if not progress.has_trainer and not progress.has_engine:
        progress.step, progress.has_engine = None, True


def note_engine_update(engine: object, earlier_updates: int) -> None:
    progress = _own_progress()
    if not progress.has_trainer:
        _count(progress, engine, earlier_updates)


def _count(progress: _Progress, optimizer: object, earlier_updates: int) -> None:
    """Several optimizers share a step: the next begins when one of them has its second turn, or is thrown away."""
    stepped = [reference() for reference in progress.stepped]
    if progress.step is None or any(other is optimizer or other is None for other in stepped):
        progress.stepped = []
        progress.note(1 + (progress.step.number if progress.step else earlier_updates), None, is_counted=True)
    progress.stepped.append(weakref.ref(optimizer))
    ticker.ensure_ticking()


def note_batch() -> None:
    """A sign of life without a step, as in a long evaluation."""
    _own_progress().active_at = time.monotonic()
    ticker.ensure_ticking()


@records.hook
def _write_steps(is_last: bool) -> None:
    _own_progress().write_if_due(is_last)


ticker.subscribe(_write_steps)
