"""A sweep's figures and findings in words, the same on a screen, on a command line and in benchmark.log."""

from rankwatch.text import number, plural
from rankwatch.workflows.benchmarks import bandwidth, scaling
from rankwatch.workflows.sweeps.status import UNDER_WAY, PointStatus, SweepStatus
from rankwatch.workflows.sweeps.store import Sweep

PART_NAMES = {"io": "reading", "compute": "computing", "communication": "communication", "whole": "the whole"}


def goes_on(sweep: Sweep) -> str:
    command = f"rankwatch {sweep.plan.kind}"
    return (
        f"Sweep {sweep.id} goes on, while this machine is awake. "
        f"`{command} --resume {sweep.id}` returns to it, and `{command} --stop {sweep.id}` ends it."
    )


def state_word(state: str) -> str:
    """JSON says `paused`. People read the same word as for a run."""
    return "unsupervised" if state == "paused" else state


def how_to_go_on(kind: str, sweep_id: str) -> str:
    return f"No further run starts until `rankwatch {kind} --resume {sweep_id}`."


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
    if point.state == "running":
        return "waiting for speeds" if point.result else ""
    if point.result and point.result.samples:
        return "not steady, " * (not point.result.steady) + plural(point.result.samples, "sample")
    return point.cause or ""


def point_line(status: SweepStatus, point: PointStatus) -> str:
    if not (result := point.result):
        return f"{point.label}: {point.state}" + f": {point.cause}" * bool(point.cause)
    place = f"{point.group} on {plural(result.devices, status.noun)}"
    if result.speed:
        return f"{place}: {number(result.speed)} {status.unit} ({remark(point)})"
    return f"{place}: {point.state}" + f": {point.cause}" * bool(point.cause)


def findings(status: SweepStatus) -> list[str]:
    """What the results say so far, a sentence each."""
    if status.kind == "scale":
        return [
            f"{curve.name}: {scaling.verdict(curve, status.noun)}."
            for curve in status.curves
            if sum(result.state not in UNDER_WAY for result in curve.results) >= min(2, len(curve.results))
        ]
    return _bandwidth_findings(status) if status.kind == "bandwidth" else _sparse_findings(status)


def _bandwidth_findings(status: SweepStatus) -> list[str]:
    logs = status.bandwidth_logs
    slow = [rate.host for rate in bandwidth.host_rates(logs, status.hosts) if rate.slow]
    lines = [f"Slow over the wire: {', '.join(slow)}."] * bool(slow)
    if unchecked := next((log.unchecked for log in logs.values() if log.unchecked), None):
        return [*lines, f"The result is not checked: {unchecked}."]
    errors = [error for log in logs.values() if (error := log.worst_error) is not None]
    worst = max(errors, key=lambda error: (error != error, error), default=None)
    return lines + [f"The largest error is {error_text(worst)}."] * bool(errors)


def _sparse_findings(status: SweepStatus) -> list[str]:
    parts = status.parts[:-1]
    if not parts or not all(part.share for part in parts):
        return []
    largest = max(parts, key=lambda part: part.share or 0)
    name, share = PART_NAMES[largest.name].capitalize(), percent(largest.share)
    if (largest.share or 0) > 1:
        return [f"{name} alone takes {share} of the whole: the hosts may have been busy, or the run too short."]
    return [f"{name} costs most: alone it takes {share} of the whole."]
