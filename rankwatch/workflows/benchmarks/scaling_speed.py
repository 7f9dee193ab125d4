"""A sweep point's speed, from the speeds that its workers logged."""

import math
from collections.abc import Mapping, Sequence
from statistics import median

from msgspec import Struct

STEADY_SAMPLES = 8  # per worker, after the warm-up
STEADY_DRIFT = 0.05  # between the medians of their two halves
PLENTY_SAMPLES = 40  # a speed that still wanders by then will not settle
WARM_UP_OFF = 0.1


class Measurement(Struct, frozen=True):
    """One run of one point. With no speed, `cause` says why."""

    speed: float | None
    samples: int = 0
    steady: bool = False
    enough: bool = False  # running longer would add little: the point can be stopped
    cause: str | None = None


def without_warm_up(speeds: Sequence[float]) -> list[float]:
    """Leaves out the first quarter, and up to half while the speed is far from the later ones. A lone one is kept."""
    usable = [speed for speed in speeds if math.isfinite(speed) and speed > 0]
    if len(usable) < 2:
        return usable
    half = len(usable) // 2
    later = median(usable[half:])
    start = max(1, len(usable) // 4)
    while start < half and abs(usable[start] / later - 1) > WARM_UP_OFF:
        start += 1
    return usable[start:]


def _is_steady(kept: Sequence[float]) -> bool:
    half = len(kept) // 2
    return len(kept) >= STEADY_SAMPLES and abs(median(kept[:half]) / median(kept[half:]) - 1) <= STEADY_DRIFT


def measure(speeds: Mapping[int, Sequence[float]], workers: int, whole_job: bool = False) -> Measurement:
    """`speeds` is by rank. With `whole_job`, each figure is already the sum, and one rank's log is used."""
    kept = [without_warm_up(speeds.get(rank, ())) for rank in range(workers)]
    silent = [rank for rank, own in enumerate(kept) if not own]
    if len(silent) == workers:
        return Measurement(None, cause="no speed was logged")
    if whole_job:
        kept = [next(own for own in kept if own)]
    elif silent:
        others = f" and {len(silent) - 1} more" if len(silent) > 1 else ""
        return Measurement(None, cause=f"rank {silent[0]}{others} logged no speed")
    return Measurement(
        speed=sum(map(median, kept)),
        samples=sum(map(len, kept)),
        steady=all(map(_is_steady, kept)),
        enough=all(_is_steady(own) or len(own) >= PLENTY_SAMPLES for own in kept),
    )
