"""A sweep's figures and findings in words, the same on a screen, on a command line and in benchmark.log."""

from rankwatch.text import number, plural
from rankwatch.workflows.benchmarks import bandwidth, scaling
from rankwatch.workflows.states import UNDER_WAY, PointState
from rankwatch.workflows.sweeps.status import PointStatus, SweepStatus
from rankwatch.workflows.sweeps.store import SweepKind

PART_NAMES = {"io": "reading", "compute": "computing", "communication": "communication", "whole": "the whole"}


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def error_text(error: float | None) -> str:
    return "not checked" if error is None or error == -1 else f"{error:f}"


def gains(status: SweepStatus, point: PointStatus) -> tuple[float | None, float | None]:
    """A point's speedup and efficiency."""
    curve = next(curve for curve in status.curves if curve.name == point.group)
    return (curve.speedup(point.result), curve.efficiency(point.result)) if point.result else (None, None)


def remark(point: PointStatus) -> str:
    """Why it is a gap, or what its figure rests on."""
    if point.so_far and point.so_far.speed:
        return f"{plural(point.so_far.samples, 'sample')} so far"
    if point.state == PointState.RUNNING:
        return "waiting for speeds" if point.result else ""
    if point.result and point.result.samples:
        samples = plural(point.result.samples, "sample")
        return samples if point.result.steady else f"not steady, {samples}"
    return point.cause or ""


def point_line(status: SweepStatus, point: PointStatus) -> str:
    place = f"{point.group} on {plural(point.result.devices, status.noun)}" if point.result else point.label
    if point.result and point.result.speed:
        return f"{place}: {number(point.result.speed)} {status.unit} ({remark(point)})"
    return ": ".join(filter(None, [place, point.state, point.cause]))


def findings(status: SweepStatus) -> list[str]:
    """What the results say so far, a sentence each."""
    if status.kind == SweepKind.SCALE:
        return [
            f"{curve.name}: {scaling.verdict(curve, status.noun)}."
            for curve in status.curves
            if sum(result.state not in UNDER_WAY for result in curve.results) >= min(2, len(curve.results))
        ]
    return _bandwidth_findings(status) if status.kind == SweepKind.BANDWIDTH else _sparse_findings(status)


def _bandwidth_findings(status: SweepStatus) -> list[str]:
    logs = status.bandwidth_logs
    slow = [rate.host for rate in bandwidth.host_rates(logs, status.hosts) if rate.slow]
    lines = [f"Slow over the wire: {', '.join(slow)}."] if slow else []
    if unchecked := next((log.unchecked for log in logs.values() if log.unchecked), None):
        return [*lines, f"The result is not checked: {unchecked}."]
    errors = [error for log in logs.values() if (error := log.worst_error) is not None]
    worst = max(errors, key=lambda error: (error != error, error), default=None)
    return [*lines, f"The largest error is {error_text(worst)}."] if errors else lines


def _sparse_findings(status: SweepStatus) -> list[str]:
    parts = status.parts[:-1]
    if not parts or not all(part.share for part in parts):
        return []
    largest = max(parts, key=lambda part: part.share or 0)
    name, share = PART_NAMES[largest.name].capitalize(), percent(largest.share)
    if (largest.share or 0) > 1:
        return [f"{name} alone takes {share} of the whole: the hosts may have been busy, or the run too short."]
    return [f"{name} costs most: alone it takes {share} of the whole."]
