"""A sweep's supervisor: one trial after another. It holds nothing that the store does not, so it may die at will."""

import asyncio
import contextlib
from dataclasses import replace

from rankwatch.backends.fleet import Fleet
from rankwatch.backends.transport import Prompter
from rankwatch.execution.connect import fleet_for
from rankwatch.supervisor.process import Inheritance, start_unattended
from rankwatch.workflows.sweeps import results
from rankwatch.workflows.sweeps.status import SweepReader, SweepStatus
from rankwatch.workflows.sweeps.store import Outcome, Sweep, find_sweep
from rankwatch.workflows.sweeps.trial import TrialRunner
from rankwatch.workflows.sweeps.wording import point_line

LOGIN_NOTE = (
    "A login needed your answer, which is not stored, so the sweep pauses until you return to it. "
    "A run that is under way goes on until it ends or times out."
)
_PERIOD_S = 0.25


async def work_through(sweep: Sweep, fleet: Fleet) -> None:
    """Whoever calls this holds the sweep's lock."""
    earlier = Sweep(sweep.folder.with_name(sweep.plan.replaces)) if sweep.plan.replaces else None
    if earlier and earlier.is_marked("stopped") and earlier.has_work() and (lock := earlier.lock()).take():
        try:
            await work_through(earlier, fleet)
        finally:
            lock.release()
    while sweep.has_work():
        if sweep.is_marked("changed"):
            await asyncio.to_thread(_write, sweep)
            sweep.mark("changed", False)
        if (index := sweep.next_trial()) is None:
            continue
        label = sweep.plan.trials[index].label
        results.log(sweep, f"{label}: running")
        await TrialRunner(sweep, index, fleet).run()
        if (outcome := sweep.outcome(index)) and outcome.state != "succeeded":
            for repeat in sweep.trials_of(label):  # The point is a gap, whatever they would give.
                sweep.conclude(repeat, Outcome(outcome.state, outcome.cause))
        await asyncio.to_thread(_write, sweep, label if outcome else None)
        if claim := sweep.claim(index):
            sweep.set_claim(index, replace(claim, is_open=False))


def _write(sweep: Sweep, label: str | None = None) -> None:
    if sweep.plan.kind != "scale":
        return
    status = SweepReader(sweep).read()
    for point in status.points:
        if point.label == label and point.state != "pending":
            results.log(sweep, point_line(status, point))
    try:
        results.write_results(sweep, status, label)
    except OSError:
        sweep.mark("unwritten")
    else:
        sweep.mark("unwritten", False)


def resume(sweep: Sweep) -> None:
    """Undo a stop. Whoever is attached, or `hand_over`, then goes on with it."""
    sweep.mark("stopped", False)
    sweep.mark("changed")


def hand_over(sweep: Sweep, needed_a_person: bool = False) -> list[str]:
    """Leave a sweep to a supervisor in the background, if it needs one. Returns what the user should know."""
    if not sweep.has_work():
        return []
    if needed_a_person:
        return [LOGIN_NOTE]
    with contextlib.suppress(OSError):
        start_unattended(sweep.lock(), "sweep", sweep.id)
        return []
    return ["No supervisor could be started in the background, so the sweep pauses until you return to it."]


async def supervise(sweep_id: str, inherited: Inheritance) -> None:
    sweep = find_sweep(sweep_id)
    held = sweep.lock()
    held.descriptor = inherited.lock
    async with fleet_for(sweep.plan.job) as fleet:
        while True:
            await work_through(sweep, fleet)
            held.release()
            # Someone who asked for a point again just now has seen the lock held, and counts on us.
            if not (sweep.has_work() and held.take()):
                return


class SweepHandle:
    """A sweep, attached to. With `controls`, it takes over whenever nobody else is, and `close` hands over."""

    def __init__(self, sweep: Sweep, controls: bool = True, prompter: Prompter | None = None) -> None:
        self.sweep = sweep
        self._fleet = fleet_for(sweep.plan.job, prompter) if controls else None
        self._reader, self._lock = SweepReader(sweep), sweep.lock()
        self._work: asyncio.Task[None] | None = None
        self._has_looked = False

    async def close(self) -> list[str]:
        """Returns what the user should know."""
        fleet, self._fleet = self._fleet, None
        if not fleet:
            return []
        if self._work:
            self._work.cancel()
            await asyncio.gather(self._work, return_exceptions=True)
        await fleet.close()
        self._lock.release()
        return hand_over(self.sweep, fleet.transport.needed_a_person)

    async def next_status(self) -> SweepStatus:
        """The first comes at once, and then a few a second."""
        await asyncio.sleep(_PERIOD_S * self._has_looked)
        self._has_looked = True
        if self._work and self._work.done():
            work, self._work = self._work, None
            self._lock.release()
            work.result()
        if self._fleet and not self._work and self.sweep.has_work() and self._lock.take():
            self._work = asyncio.create_task(work_through(self.sweep, self._fleet))
        return await asyncio.to_thread(self._reader.read)
