"""Following an attempt's pace, and putting its slowdowns in the journal."""

import time
from collections.abc import Callable, Sequence

from rankwatch.diagnosis.slow.balance import blame, recent_shares
from rankwatch.diagnosis.slow.shares import stragglers
from rankwatch.diagnosis.slow.slowdowns import PaceTracker
from rankwatch.metrics.index import AttemptIndex
from rankwatch.metrics.probe.records import Work
from rankwatch.store.attempt import Attempt
from rankwatch.store.run import StoredRun
from rankwatch.store.slowdown import Slowdown
from rankwatch.structs import replace

_FURTHER_FALL = 0.6  # of the pace last told of


def work_records(index: AttemptIndex) -> dict[int, Sequence[Work]]:
    return {probe.rank: probe.records(Work) for probe in index.probes}


def hosts_by_rank(attempt: Attempt) -> dict[int, str]:
    return {worker.rank: attempt.plan.hosts[worker.host].label for worker in attempt.plan.workers}


class PaceMonitor:
    def __init__(self, run: StoredRun, index: AttemptIndex, note: Callable[[str, str], None]) -> None:
        self._run, self._index, self._note = run, index, note
        self.slowdown: Slowdown | None = None
        self._tracker = PaceTracker()
        self._last: Work | None = None
        kinds = [event.kind for event in run.events() if event.attempt == index.attempt.number]
        self._is_noted = [kind for kind in kinds if kind in ("slowdown", "recovered")][-1:] == ["slowdown"]
        self._told_pace: float | None = None

    def tick(self) -> None:
        records = self._index.probes[0].records(Work)
        if not self._index.is_warm or not records or records[-1] is self._last:
            return
        known = next((at for at, record in enumerate(records) if record is self._last), -1)
        for record in list(records)[known + 1 :]:
            self._tracker.take(record)
        earlier, self._last = self.slowdown, records[-1]
        self.slowdown = self._describe(self._tracker.slowdown) if self._tracker.slowdown else None
        if self.slowdown:
            pace = self.slowdown.steps_per_s
            self._told_pace = self._told_pace or pace
            if not self._is_noted or pace < _FURTHER_FALL * self._told_pace:
                self._note("slowdown", f"{self.slowdown.sentence} `rankwatch slow {self._run.id}` says why.")
                self._is_noted, self._told_pace = True, pace
        elif earlier:
            self._note("recovered", f"The pace is back near {earlier.usual_steps_per_s:.3g} steps a second.")
            self._is_noted, self._told_pace = False, None
        elif (
            self._tracker.can_judge
        ):  # An earlier supervisor's slowdown may have begun before the records that we have.
            self._is_noted = False

    def _describe(self, slowdown: Slowdown) -> Slowdown:
        shares = recent_shares(work_records(self._index))
        usual, pace = slowdown.usual_steps_per_s, slowdown.steps_per_s
        fall = (
            f"The pace has fallen {1 - pace / usual:.0%}, from {usual:.3g} to {pace:.3g} steps a second, "
            f"since {time.strftime('%H:%M:%S', time.localtime(slowdown.since))} (step {slowdown.step:,})."
        )
        who = blame(shares, hosts_by_rank(self._index.attempt)) or ("No rank stands out." if len(shares) > 1 else "")
        return replace(slowdown, ranks=tuple(stragglers(shares)), sentence=f"{fall} {who}".strip())
