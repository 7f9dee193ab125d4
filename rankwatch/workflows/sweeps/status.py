"""A sweep at one instant, frozen. It is read from the store alone, so it never waits for a host."""

import contextlib
import re
import time
from collections.abc import Callable
from itertools import groupby
from statistics import median
from typing import TypeVar

from msgspec import Struct

from rankwatch.errors import RankwatchError
from rankwatch.store.state import RunState
from rankwatch.store.status import published
from rankwatch.typed_json import Document, to_json
from rankwatch.workflows.benchmarks import bandwidth, scaling, sparse
from rankwatch.workflows.benchmarks.scaling import Curve, Point, Result
from rankwatch.workflows.benchmarks.scaling_speed import Measurement
from rankwatch.workflows.states import FINISHED, UNDER_WAY, PointState, WorkflowState
from rankwatch.workflows.sweeps.store import Mark, Outcome, Sweep, SweepKind, Trial, all_sweeps
from rankwatch.workflows.sweeps.tails import LogTails
from rankwatch.workflows.workflow import stored_run

Log = TypeVar("Log")
_DOWNLOAD = re.compile(r"downloading .*$")


class PointStatus(Struct, frozen=True):
    """A point with all its repeats; in `bandwidth` and `sparse`, one run."""

    label: str
    group: str
    state: PointState
    cause: str | None = None
    run: str | None = None
    result: Result | None = None  # in a scaling sweep
    so_far: Measurement | None = None  # while it runs
    fetched: tuple[str, ...] = ()

    @property
    def is_settled(self) -> bool:
        """Whether it lets the sweep succeed."""
        return self.state in (PointState.SUCCEEDED, PointState.SKIPPED)


class SweepStatus(Struct, frozen=True):
    id: str
    kind: SweepKind
    name: str
    state: WorkflowState
    points: tuple[PointStatus, ...] = ()
    curves: tuple[Curve, ...] = ()
    created: float | None = None
    out: str | None = None
    device: str | None = None
    unit: str = "images/s"
    note: str = ""
    problem: str = ""
    done: float = 1.0  # the share of its trials
    left_s: float | None = None
    hosts: dict[int, str] = {}  # by rank
    bandwidth_logs: dict[int, bandwidth.BandwidthLog] = {}
    sparse_logs: dict[str, dict[int, sparse.SparseLog]] = {}  # by part

    @property
    def finished(self) -> bool:
        return self.state in FINISHED

    @property
    def noun(self) -> str:
        return self.device.upper() if self.device else "device"

    @property
    def gaps(self) -> list[PointStatus]:
        return [point for point in self.points if point.state not in (*UNDER_WAY, PointState.SUCCEEDED)]

    @property
    def parts(self) -> list[sparse.Part]:
        """Those of `sparse --breakdown`."""
        return sparse.breakdown(self.sparse_logs, len(self.hosts)) if len(self.points) > 1 else []

    def to_json(self) -> Document:
        shown = ("id", "kind", "name", "state", "created", "out", "device", "note", "problem", "left_s")
        document = {key: getattr(self, key) for key in shown}
        document["runs"] = [
            {"point": point.label, "id": point.run, "state": point.state, "cause": point.cause} for point in self.points
        ]
        if self.kind == SweepKind.SCALE:
            return document | {"unit": self.unit} | scaling.as_json(self.curves, self.noun)
        if self.kind == SweepKind.BANDWIDTH:
            return bandwidth.as_json(self.bandwidth_logs, self.hosts) | document
        last = self.points[-1]
        extras = {"breakdown": to_json(self.parts), "profiles": list(last.fetched)}
        return sparse.as_json(self.sparse_logs.get(last.group, {}), len(self.hosts)) | document | extras


class SweepReader:
    """Keep one to look again and again: it reads each log only once."""

    def __init__(self, sweep: Sweep, with_logs: bool = True) -> None:
        self.sweep = sweep
        self._with_logs = with_logs
        self._tails = LogTails()
        self._download = ""  # how far it is, while that is the logs' last word
        # By run and attempt, then by rank.
        self._bandwidth: dict[tuple[str, int], dict[int, bandwidth.BandwidthLog]] = {}
        self._sparse: dict[tuple[str, int], dict[int, sparse.SparseLog]] = {}

    def read(self) -> SweepStatus:
        sweep, plan = self.sweep, self.sweep.plan
        # Asked first, so that a sweep that is said to be over has all its results below.
        is_held, has_work = sweep.lock().is_held(), sweep.has_work()
        outcomes = [sweep.outcome(index) for index in range(len(plan.trials))]
        labels = dict.fromkeys(trial.label for trial in plan.trials)
        points = tuple(self._point(sweep.trials_of(label), outcomes) for label in labels)
        if has_work:
            state = WorkflowState.RUNNING if is_held else WorkflowState.PAUSED
        elif None in outcomes:
            state = WorkflowState.STOPPED
        else:
            is_whole = all(point.is_settled for point in points) and not sweep.is_marked(Mark.UNWRITTEN)
            state = WorkflowState.SUCCEEDED if is_whole else WorkflowState.FAILED
        known = [outcome for outcome in outcomes if outcome]
        rates, epochs = {}, {}
        if self._with_logs and plan.kind == SweepKind.BANDWIDTH:
            rates = self._read_logs(points[0], bandwidth.read_log, self._bandwidth)
        elif self._with_logs and plan.kind == SweepKind.SPARSE:
            epochs = {point.group: self._read_logs(point, sparse.read_log, self._sparse) for point in points}
        devices = [outcome.device for outcome in known] + [log.device for log in rates.values()]
        devices += [log.device for logs in epochs.values() for log in logs.values()]
        wish = str(plan.settings["device"])
        unit = next((outcome.unit for outcome in known if outcome.unit), "samples/s")
        per_host = plan.job.per_host or 1
        return SweepStatus(
            sweep.id,
            plan.kind,
            plan.name,
            state,
            points,
            self._curves(points),
            sweep.record.created,
            str(sweep.out) if plan.kind == SweepKind.SCALE else None,
            device=next(filter(None, devices), None if wish == "auto" else wish),
            unit="images/s" if plan.trials[0].batch else unit,
            note=plan.note or (self._download if state == WorkflowState.RUNNING else ""),
            problem=self._problem(points),
            done=len(known) / len(outcomes),
            left_s=self._time_left(outcomes) if state == WorkflowState.RUNNING else None,
            hosts=dict(enumerate(host.label for host in plan.job.hosts for _ in range(per_host))),
            bandwidth_logs=rates,
            sparse_logs=epochs,
        )

    def _point(self, indexes: list[int], outcomes: list[Outcome | None]) -> PointStatus:
        trial = self.sweep.plan.trials[indexes[0]]
        own = [(outcomes[index], self.sweep.claim(index)) for index in indexes]
        ended = [outcome for outcome, _ in own if outcome]
        live = next((claim for outcome, claim in own if claim and claim.is_open and not outcome), None)
        gap, claim = next((pair for pair in own if pair[0] and pair[0].state != PointState.SUCCEEDED), (None, live))
        claim = claim or next((claim for outcome, claim in reversed(own) if claim and outcome), None)
        at_rest = PointState.SUCCEEDED if len(ended) == len(own) else PointState.PENDING
        state = gap.state if gap else PointState.RUNNING if live else at_rest
        cause = gap.cause if gap else None
        fetched = tuple(path for outcome in ended for path in outcome.fetched)
        result = _result(trial, state, cause, ended)
        so_far = live.measured if live and not gap else None
        return PointStatus(
            trial.label, trial.group, state, cause, claim.run if claim else None, result, so_far, fetched
        )

    def _curves(self, points: tuple[PointStatus, ...]) -> tuple[Curve, ...]:
        batches = {trial.group: trial.batch for trial in self.sweep.plan.trials}
        groups = groupby((point for point in points if point.result), lambda point: point.group)
        return tuple(Curve(name, tuple(p.result for p in own if p.result), batches[name]) for name, own in groups)

    def _read_logs(
        self, point: PointStatus, read: Callable[[str, Log | None], Log], kept: dict[tuple[str, int], dict[int, Log]]
    ) -> dict[int, Log]:
        if not ((run := stored_run(point.run)) and (attempt := run.latest())):
            return {}
        logs = kept.setdefault((run.id, attempt.number), {})
        for worker, text in self._tails.read(run):
            logs[worker.rank] = read(text, logs.get(worker.rank))
            self._download = found[0] if (found := _DOWNLOAD.search(text[-200:])) else ""
        return dict(logs)

    def _problem(self, points: tuple[PointStatus, ...]) -> str:
        if self.sweep.is_marked(Mark.UNWRITTEN):
            return f"The results cannot be written to {self.sweep.out}. Make room or give access, and resume."
        for point in points:
            if point.state == PointState.RUNNING and (run := stored_run(point.run)):
                status = published(run)
                if status and status.state in (RunState.STALLED, RunState.UNKNOWN) and status.caught_up:
                    return f"{point.label} is {status.state}: {status.reason}"
        return ""

    def _time_left(self, outcomes: list[Outcome | None]) -> float | None:
        succeeded = (outcome for outcome in outcomes if outcome and outcome.state == PointState.SUCCEEDED)
        times = [outcome.seconds for outcome in succeeded if outcome.seconds]
        if not times:
            return None
        claims = [self.sweep.claim(index) for index, outcome in enumerate(outcomes) if not outcome]
        spent = [time.time() - claim.began if claim and claim.is_open else 0 for claim in claims]
        return sum(max(0, median(times) - seconds) for seconds in spent) or None


def list_sweeps() -> list[SweepStatus]:
    """Newest first, and without the figures that come from logs."""
    statuses = []
    for sweep in all_sweeps():
        with contextlib.suppress(RankwatchError):
            statuses.append(SweepReader(sweep, with_logs=False).read())
    return statuses


def _result(trial: Trial, state: PointState, cause: str | None, ended: list[Outcome]) -> Result | None:
    if not trial.per_host:
        return None
    point = Point(trial.nodes, trial.per_host)
    if state != PointState.SUCCEEDED:
        return Result(point.devices, point.nodes, state, cause=cause)
    return scaling.combine(point, [outcome.measured for outcome in ended if outcome.measured])
