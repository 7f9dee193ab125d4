"""A sweep at one instant, frozen. It is read from the store alone, so it never waits for a host."""

import contextlib
import re
import time
from dataclasses import asdict, dataclass, field
from itertools import groupby
from statistics import median
from typing import Any

from rankwatch.errors import RankwatchError
from rankwatch.store.status import published
from rankwatch.workflows.benchmarks import bandwidth, scaling, sparse
from rankwatch.workflows.benchmarks.scaling import Curve, Point, Result
from rankwatch.workflows.benchmarks.scaling_speed import Measurement
from rankwatch.workflows.sweeps.store import Outcome, Sweep, Trial, all_sweeps, run_with
from rankwatch.workflows.sweeps.tails import LogTails

UNDER_WAY = ("pending", "running")
_DOWNLOAD = re.compile(r"downloading .*$")


@dataclass(frozen=True)
class PointStatus:
    """A point with all its repeats; in `bandwidth` and `sparse`, one run."""

    label: str
    group: str
    state: str
    cause: str | None = None
    run: str | None = None
    result: Result | None = None  # in a scaling sweep
    so_far: Measurement | None = None  # while it runs
    fetched: tuple[str, ...] = ()


@dataclass(frozen=True)
class SweepStatus:
    id: str
    kind: str
    name: str
    state: str  # running, paused (it has no supervisor), stopped, succeeded or failed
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
    hosts: dict[int, str] = field(default_factory=dict)  # by rank
    bandwidth_logs: dict[int, bandwidth.BandwidthLog] = field(default_factory=dict)
    sparse_logs: dict[str, dict[int, sparse.SparseLog]] = field(default_factory=dict)  # by part

    @property
    def finished(self) -> bool:
        return self.state not in ("running", "paused")

    @property
    def noun(self) -> str:
        return self.device.upper() if self.device else "device"

    @property
    def gaps(self) -> list[PointStatus]:
        return [point for point in self.points if point.state not in (*UNDER_WAY, "succeeded")]

    @property
    def parts(self) -> list[sparse.Part]:
        """Those of `sparse --breakdown`."""
        return sparse.breakdown(self.sparse_logs, len(self.hosts)) if len(self.points) > 1 else []

    def to_json(self) -> dict[str, Any]:
        shown = ("id", "kind", "name", "state", "created", "out", "device", "note", "problem", "left_s")
        document = {key: getattr(self, key) for key in shown}
        document["runs"] = [
            {"point": point.label, "id": point.run, "state": point.state, "cause": point.cause} for point in self.points
        ]
        if self.kind == "scale":
            return document | {"unit": self.unit} | scaling.as_json(self.curves, self.noun)
        if self.kind == "bandwidth":
            return bandwidth.as_json(self.bandwidth_logs, self.hosts) | document
        last = self.points[-1]
        extras = {"breakdown": [asdict(part) for part in self.parts], "profiles": list(last.fetched)}
        return sparse.as_json(self.sparse_logs.get(last.group, {}), len(self.hosts)) | document | extras


class SweepReader:
    """Keep one to look again and again: it reads each log only once."""

    def __init__(self, sweep: Sweep, with_logs: bool = True) -> None:
        self.sweep = sweep
        self._with_logs = with_logs and sweep.plan.kind != "scale"
        self._tails = LogTails()
        self._download = ""  # how far it is, while that is the logs' last word
        self._logs: dict[tuple[str, int], dict[int, Any]] = {}  # by run and attempt, then by rank

    def read(self) -> SweepStatus:
        sweep, plan = self.sweep, self.sweep.plan
        # Asked first, so that a sweep that is said to be over has all its results below.
        has_work = sweep.has_work()
        outcomes = [sweep.outcome(index) for index in range(len(plan.trials))]
        labels = dict.fromkeys(trial.label for trial in plan.trials)
        points = tuple(self._point(sweep.trials_of(label), outcomes) for label in labels)
        if has_work:
            state = "running" if sweep.lock().is_held() else "paused"
        elif None in outcomes:
            state = "stopped"
        else:
            is_whole = all(point.state in ("succeeded", "skipped") for point in points)
            state = "succeeded" if is_whole and not sweep.is_marked("unwritten") else "failed"
        known = [outcome for outcome in outcomes if outcome]
        logs = {point.group: self._read_logs(point) for point in points} if self._with_logs else {}
        devices = [each.device for each in (*known, *(log for own in logs.values() for log in own.values()))]
        wish = plan.settings["device"]
        unit = next((outcome.unit for outcome in known if outcome.unit), "samples/s")
        per_host = plan.job.per_host or 1
        return SweepStatus(
            sweep.id,
            plan.kind,
            plan.name,
            state,
            points,
            self._curves(points),
            sweep.record["created"],
            str(sweep.out) if plan.kind == "scale" else None,
            device=next(filter(None, devices), None if wish == "auto" else wish),
            unit="images/s" if plan.trials[0].batch else unit,
            note=plan.note or self._download * (state == "running"),
            problem=self._problem(points),
            done=len(known) / len(outcomes),
            left_s=self._time_left(outcomes) if state == "running" else None,
            hosts=dict(enumerate(host.label for host in plan.job.hosts for _ in range(per_host))),
            bandwidth_logs=logs.get("bandwidth", {}),
            sparse_logs=logs if plan.kind == "sparse" else {},
        )

    def _point(self, indexes: list[int], outcomes: list[Outcome | None]) -> PointStatus:
        trial = self.sweep.plan.trials[indexes[0]]
        own = [(outcomes[index], self.sweep.claim(index)) for index in indexes]
        ended = [outcome for outcome, _ in own if outcome]
        live = next((claim for outcome, claim in own if claim and claim.is_open and not outcome), None)
        gap, claim = next((pair for pair in own if pair[0] and pair[0].state != "succeeded"), (None, live))
        claim = claim or next((claim for outcome, claim in reversed(own) if claim and outcome), None)
        state = gap.state if gap else "running" if live else "succeeded" if len(ended) == len(own) else "pending"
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

    def _read_logs(self, point: PointStatus) -> dict[int, Any]:
        run = self.sweep.run_of(self.sweep.trials_of(point.label)[0]) if point.run else None
        if not run or not (attempt := run.latest()):
            return {}
        read: Any = bandwidth.read_log if self.sweep.plan.kind == "bandwidth" else sparse.read_log
        logs = self._logs.setdefault((run.id, attempt.number), {})
        for worker, text in self._tails.read(run):
            logs[worker.rank] = read(text, logs.get(worker.rank))
            self._download = found[0] if (found := _DOWNLOAD.search(text[-200:])) else ""
        return dict(logs)

    def _problem(self, points: tuple[PointStatus, ...]) -> str:
        if self.sweep.is_marked("unwritten"):
            return f"The results cannot be written to {self.sweep.out}. Make room or give access, and resume."
        for point in points:
            if point.state == "running" and point.run:
                status = published(run_with(point.run))
                if status and status.state in ("stalled", "unknown") and status.caught_up:
                    return f"{point.label} is {status.state}: {status.reason}"
        return ""

    def _time_left(self, outcomes: list[Outcome | None]) -> float | None:
        times = [each.seconds for each in outcomes if each and each.seconds and each.state == "succeeded"]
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


def _result(trial: Trial, state: str, cause: str | None, ended: list[Outcome]) -> Result | None:
    if not trial.per_host:
        return None
    point = Point(trial.nodes, trial.per_host)
    if state != "succeeded":
        return Result(point.devices, point.nodes, state, cause=cause)
    return scaling.combine(point, [outcome.measured for outcome in ended if outcome.measured])
