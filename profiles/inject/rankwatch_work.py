"""A rank's shares of work and of waiting, from a glimpse of its stack about ten times a second."""

import os
import sys
import time
from typing import Dict, Optional

import rankwatch_activity as activity
import rankwatch_records as records
import rankwatch_sampling as sampling
import rankwatch_steps as steps
import rankwatch_ticker as ticker

_EVERY_S, _SAMPLING_EVERY_S = 0.1, 0.01
_GOLDEN = 0.6180339887  # Uneven pauses cannot fall in time with the steps. `random` belongs to the job.
_HALT_S, _HALT_STEPS = 3, 3


class _Watcher:
    def __init__(self) -> None:
        self.thread = activity.TrainingThread()
        self._sampler = sampling.Sampler(self.thread)
        self._tally = activity.Tally(self.thread)
        self._seen_at: Optional[float] = None
        self._phase = 0.0
        self._period = steps.period(2)
        self._step = steps.latest()
        self._step_s = 0.0

    def _has_halted(self, now: float) -> bool:
        """A job that has stopped taking steps is left in peace, so that a hung one shows no sign of life."""
        step = steps.latest()
        return step is None or now - step.clock > max(_HALT_S, _HALT_STEPS * self._step_s)

    def glimpse(self) -> Optional[float]:
        """Returns the seconds until the next."""
        now, is_sampling = time.monotonic(), self._sampler.is_on
        seen_at, self._seen_at = self._seen_at, now
        if not is_sampling and self._has_halted(now):
            self._seen_at = None
            return None
        seen = self.thread.glimpse(with_lines=is_sampling)
        if seen and seen_at:
            # By time, not by count: while the job holds the GIL we come late, and that time is spent here too.
            self._tally.add(seen.activity, now - seen_at)
            self._sampler.add(seen, now - seen_at)
        self._phase = (self._phase + _GOLDEN) % 1
        return (0.5 + self._phase) * (_SAMPLING_EVERY_S if is_sampling else _EVERY_S)

    def tick(self) -> None:
        if ticker.MAY_HAVE_THREAD:
            self._sampler.take_requests()
        step, earlier, period = steps.latest(), self._step, steps.period(2)
        if period == self._period or step is earlier:
            return
        fields: Dict[str, object] = dict(self._tally.totals())
        del fields["cpu_s"], fields["queued_s"]
        self._tally, self._step, self._period = activity.Tally(self.thread), step, period
        if step and earlier and step.number > earlier.number:
            self._step_s = (step.clock - earlier.clock) / (step.number - earlier.number)
            records.write("work", step=step.number, step_s=float(f"{self._step_s:.4g}"), **fields)


_watcher: Optional[_Watcher] = None


@records.hook
def _on_first_step() -> None:
    global _watcher
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()  # Without one, frames change while they are read.
    if has_gil and os.path.exists("/proc/thread-self/stat"):
        _watcher = _Watcher()


@records.hook
def _glimpse() -> Optional[float]:
    return _watcher.glimpse() if _watcher and _watcher.thread.pid == os.getpid() else None


@records.hook
def _tick(is_last: bool) -> None:
    if _watcher and _watcher.thread.pid == os.getpid() and not is_last:
        _watcher.tick()


def install(framework: object) -> None:
    if _on_first_step not in steps.on_first_step:
        steps.on_first_step.append(_on_first_step)
        ticker.subscribe(_tick)
        ticker.call_often(_glimpse)
