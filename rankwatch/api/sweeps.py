"""Sweeps: `scale`, `bandwidth` and `sparse`. A `plan_*` function checks one, and `create_sweep` stores it."""

import asyncio
from collections.abc import Iterator, Sequence
from pathlib import Path

from rankwatch.api.results import Prompter
from rankwatch.api.workflows import AsyncWorkflow
from rankwatch.errors import InputError
from rankwatch.profiles.workloads import bench_flags as bench_flags
from rankwatch.workflows.benchmarks import bandwidth as bandwidth
from rankwatch.workflows.benchmarks import scaling as scaling
from rankwatch.workflows.benchmarks import sparse as sparse
from rankwatch.workflows.benchmarks.scaling_svg import speedup_svg as speedup_svg
from rankwatch.workflows.states import UNDER_WAY as UNDER_WAY
from rankwatch.workflows.states import PointState as PointState
from rankwatch.workflows.sweeps import planning as planning
from rankwatch.workflows.sweeps import results, store
from rankwatch.workflows.sweeps import wording as wording
from rankwatch.workflows.sweeps.results import read_results as read_results
from rankwatch.workflows.sweeps.status import PointStatus as PointStatus
from rankwatch.workflows.sweeps.status import SweepReader
from rankwatch.workflows.sweeps.status import SweepStatus as SweepStatus
from rankwatch.workflows.sweeps.status import list_sweeps as list_sweeps
from rankwatch.workflows.sweeps.store import SweepKind as SweepKind
from rankwatch.workflows.sweeps.store import SweepPlan as SweepPlan
from rankwatch.workflows.sweeps.store import how_to_go_on as how_to_go_on
from rankwatch.workflows.sweeps.tails import LogTails

_PERIOD_S = 0.25


class AsyncSweep(AsyncWorkflow):
    """By its id, its name or `last`. What changes it is only stored: a supervisor acts on it, after `attach`."""

    def __init__(
        self, name: str, kind: SweepKind | None = None, prompter: Prompter | None = None, read_only: bool = False
    ) -> None:
        self._sweep = store.find_sweep(name, kind)
        super().__init__([self._sweep], prompter, read_only)
        self.id, self.plan, self.title = self._sweep.id, self._sweep.plan, f"Sweep {self._sweep.id}"
        self._reader, self._tails, self._pause_s = SweepReader(self._sweep), LogTails(), 0.0

    def command(self, flag: str) -> str:
        return f"`rankwatch {self.plan.kind} {flag} {self.id}`"

    def status(self) -> SweepStatus:
        """It waits for the disk, and asks no host."""
        return self._reader.read()

    async def next_status(self) -> SweepStatus:
        """It attaches. The first comes at once, and then a few a second."""
        await asyncio.sleep(self._pause_s)
        self._pause_s = _PERIOD_S
        if not self._sweep.exists():
            raise InputError(f"{self.title} has been removed.")
        await self.attach()
        return await asyncio.to_thread(self.status)

    def new_lines(self, point: PointStatus) -> Iterator[tuple[int, str]]:
        """What the point's workers have logged since the last call, by rank."""
        if run := self._sweep.run_of(self._sweep.trials_of(point.label)[0]):
            for worker, text in self._tails.read(run):
                yield from ((worker.rank, line) for line in text.splitlines() if not sparse.is_result_line(line))

    def leftovers(self) -> list[str]:
        """What its ended runs may have left on the hosts, a line each."""
        attempts = filter(None, (run.latest() for run in self._sweep.runs()))
        return [line for attempt in attempts if (cleanup := attempt.cleanup()) for line in cleanup.problems()]

    def change(self, skip: Sequence[str] = (), again: Sequence[str] = ()) -> None:
        """Leave out some points, and have others run again. One wrong name changes nothing."""
        for label in (*skip, *again):
            self._sweep.trials_of(label)
        for label in skip:
            self._sweep.skip(label)
        if again:
            self._sweep.run_again(again)

    def resume(self) -> None:
        self._sweep.resume()

    def forget(self) -> None:
        """Its runs stay, and so do results in a folder of the user's."""
        self._sweep.remove()


def create_sweep(plan: SweepPlan) -> tuple[str, list[str]]:
    """Store a sweep; attaching starts it. Returns its id, and what the user should know."""
    sweep, notes = results.create_sweep(plan)
    return sweep.id, notes


def sweep_in(folder: Path) -> str | None:
    """The id of the stored sweep whose results these are."""
    return sweep.id if (sweep := results.sweep_in(folder)) else None
