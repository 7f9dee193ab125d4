"""A sweep's supervisor: one trial after another."""

import asyncio
from functools import partial

from rankwatch.backends.fleet import Fleet
from rankwatch.structs import replace
from rankwatch.supervisor.process import Inheritance
from rankwatch.workflows.states import PointState
from rankwatch.workflows.supervising import supervise_workflows
from rankwatch.workflows.sweeps import results
from rankwatch.workflows.sweeps.status import SweepReader
from rankwatch.workflows.sweeps.store import Mark, Outcome, Sweep, SweepKind, find_sweep
from rankwatch.workflows.sweeps.trial import TrialRunner
from rankwatch.workflows.sweeps.wording import point_line


async def supervise(sweep_id: str, inherited: Inheritance) -> None:
    sweep = find_sweep(sweep_id)
    await supervise_workflows(
        sweep.lock(), sweep.kind, sweep.id, lambda: [sweep], partial(work_through, sweep), inherited
    )


async def work_through(sweep: Sweep, fleet: Fleet) -> None:
    """Whoever calls this holds the sweep's lock."""
    earlier = Sweep(sweep.folder.with_name(sweep.plan.replaces)) if sweep.plan.replaces else None
    if earlier and earlier.is_marked(Mark.STOPPED) and earlier.has_work() and (lock := earlier.lock()).take():
        try:
            await work_through(earlier, fleet)
        finally:
            lock.release()
    while sweep.has_work():
        if sweep.is_marked(Mark.CHANGED):
            await asyncio.to_thread(_write, sweep)
            sweep.mark(Mark.CHANGED, False)
        if (index := sweep.next_trial()) is None:
            continue
        label = sweep.plan.trials[index].label
        results.log(sweep, f"{label}: running")
        sweep.mark(Mark.CHANGED)  # Clients take the sweep for finished only once its results are written.
        await TrialRunner(sweep, index, fleet).run()
        if (outcome := sweep.outcome(index)) and outcome.state != PointState.SUCCEEDED:
            for repeat in sweep.trials_of(label):  # The point is a gap, whatever they would give.
                sweep.conclude(repeat, Outcome(outcome.state, outcome.cause))
        await asyncio.to_thread(_write, sweep, label if outcome else None)
        if claim := sweep.claim(index):
            sweep.set_claim(index, replace(claim, is_open=False))


def _write(sweep: Sweep, label: str | None = None) -> None:
    if sweep.plan.kind != SweepKind.SCALE:
        return
    status = SweepReader(sweep).read()
    for point in status.points:
        if point.label == label and point.state != PointState.PENDING:
            results.log(sweep, point_line(status, point))
    try:
        results.write_results(sweep, status, label)
    except OSError:
        sweep.mark(Mark.UNWRITTEN)
    else:
        sweep.mark(Mark.UNWRITTEN, False)
