"""The points of a sweep, their speedups, and where scaling breaks down."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from msgspec import Struct
from msgspec.structs import asdict

from rankwatch.text import plural
from rankwatch.typed_json import Document
from rankwatch.workflows.benchmarks.scaling_speed import Measurement
from rankwatch.workflows.states import PointState

NOTABLE_FALL = 0.05
GOOD_EFFICIENCY = 0.9


class Point(Struct, frozen=True):
    nodes: int
    per_host: int

    @property
    def devices(self) -> int:
        return self.nodes * self.per_host

    @property
    def kvstore(self) -> str:
        return "device" if self.nodes == 1 else "dist_sync_device"

    def fill(self, command: Sequence[str]) -> list[str]:
        """A user's command for this point. Other braces stay as they are."""
        words = list(command)
        for name, value in (("{nodes}", self.nodes), ("{devices}", self.per_host), ("{total_devices}", self.devices)):
            words = [word.replace(name, str(value)) for word in words]
        return words


class Result(Struct, frozen=True):
    """What is known of a point. One with no speed is a gap."""

    devices: int
    nodes: int | None  # a bare CSV file does not say
    state: PointState
    speed: float | None = None
    spread: float | None = None  # (largest - smallest) / median, over repeats
    samples: int | None = None
    steady: bool | None = None
    cause: str | None = None


class Curve(Struct, frozen=True):
    """One network's results, by rising number of devices."""

    name: str
    results: tuple[Result, ...]
    batch: int | None = None  # per device

    def speedup(self, result: Result) -> float | None:
        baseline = next((other.speed for other in self.results if other.devices == 1), None)
        return result.speed / baseline if baseline and result.speed else None

    def efficiency(self, result: Result) -> float | None:
        speedup = self.speedup(result)
        return speedup / result.devices if speedup else None


def series(limit: int) -> list[int]:
    """1, 2, 4, ... and then the limit itself."""
    return sorted({1 << power for power in range(limit.bit_length())} | {limit})


def points(hosts: int, per_host: int) -> list[Point]:
    return [Point(1, count) for count in series(per_host)] + [Point(count, per_host) for count in series(hosts)[1:]]


def combine(point: Point, repeats: Sequence[Measurement]) -> Result:
    """The median of one or more runs. If any has no speed, the point has none: the rest would flatter it."""
    for repeat in repeats:
        if repeat.speed is None:
            return Result(point.devices, point.nodes, PointState.FAILED, cause=repeat.cause)
    speeds = [repeat.speed for repeat in repeats if repeat.speed is not None]
    return Result(
        point.devices,
        point.nodes,
        PointState.SUCCEEDED,
        speed=median(speeds),
        spread=(max(speeds) - min(speeds)) / median(speeds) if len(speeds) > 1 else None,
        samples=sum(repeat.samples for repeat in repeats),
        steady=all(repeat.steady for repeat in repeats),
    )


def verdict(curve: Curve, noun: str = "device") -> str:
    """One sentence on where scaling breaks down: the step that loses the largest share of the efficiency."""
    rated = [(result, efficiency) for result in curve.results if (efficiency := curve.efficiency(result))]
    if not rated:
        return f"there are no speedups, since one {noun} has no speed"
    if len(rated) == 1:
        return f"only one {noun} has a speed"
    (before, high), (after, low) = min(pairwise(rated), key=lambda step: step[1][1] / step[0][1])
    lowest = min(efficiency for _, efficiency in rated)
    last, final = rated[-1]
    if lowest >= GOOD_EFFICIENCY:
        return f"efficiency stays at {lowest:.0%} or more up to {last.devices} {noun}s"
    if low / high > 1 - NOTABLE_FALL:
        return f"efficiency slips to {final:.0%} at {last.devices} {noun}s, with no one step to blame"
    if before.nodes and after.nodes and before.nodes != after.nodes:
        step = _step(before.nodes, after.nodes, "host")
    else:
        step = _step(before.devices, after.devices, noun)
    return f"efficiency falls from {high:.0%} to {low:.0%} on going from {step}"


def _step(before: int, after: int, noun: str) -> str:
    return f"one {noun} to two" if (before, after) == (1, 2) else f"{plural(before, noun)} to {after}"


def as_json(curves: Sequence[Curve], noun: str = "device") -> Document:
    return {
        "networks": [
            {
                "name": curve.name,
                "batch": curve.batch,
                "verdict": verdict(curve, noun),
                "points": [
                    asdict(result) | {"speedup": curve.speedup(result), "efficiency": curve.efficiency(result)}
                    for result in curve.results
                ],
            }
            for curve in curves
        ]
    }
