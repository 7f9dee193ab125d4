"""The run as it was (Actual), and the same run perfectly balanced (Best)."""

import numpy as np
from msgspec import Struct

from rankwatch.metrics.traces import Array, Table

WORK = ("optimizer", "backward", "forward", "batch_read")
SYNC = ("loss_allreduce", "gradient_allreduce")
PARTS = (*WORK, "sync")
WARM_UP = 2  # batches


class Breakdown(Struct, frozen=True):
    """Time by each of PARTS. What needs the number of samples is None without it."""

    seconds: dict[str, float]
    ms_per_sample: dict[str, float] | None
    tps: float | None
    ntps: float | None

    @property
    def total_s(self) -> float:
        return sum(self.seconds.values())


class Figures(Struct, frozen=True):
    samples: int | None
    actual: Breakdown
    best: Breakdown
    imbalance_pct: float | None
    work_min_s: float
    work_max_s: float
    sync_min_s: float
    sync_max_s: float
    allreduce_bytes: int
    allreduce_bytes_per_batch: float
    allreduce_bytes_per_s: float | None


def summed(table: Table, phases: tuple[str, ...]) -> Array:
    """Microseconds, by rank and batch."""
    total: Array = table[phases[0]].astype(float)
    for phase in phases[1:]:
        total += table[phase]
    return total


def critical(work: Array) -> tuple[Array, Array]:
    """An index of each batch's critical rank: the one with the most work, and the lowest of a tie."""
    return (work == work.max(axis=0)).argmax(axis=0), np.arange(work.shape[1])


def compute(table: Table, work: Array, sync: Array, samples: int | None) -> Figures:
    ranks, batches = work.shape
    at = critical(work)
    waited = {"sync": _seconds(sync[at])}
    actual = _breakdown({phase: _seconds(table[phase][at]) for phase in WORK} | waited, ranks, samples)
    best = _breakdown({phase: _seconds(table[phase], ranks) for phase in WORK} | waited, ranks, samples)
    lost = max(0.0, _seconds(work[at]) - _seconds(work, ranks))
    sync_min_s = _seconds(sync.min(axis=0))
    reduced = round(4 * float(table["arsize"].min(axis=0).sum(dtype=float)))
    return Figures(
        samples=samples,
        actual=actual,
        best=best,
        imbalance_pct=100 * lost / actual.total_s if actual.total_s else None,
        work_min_s=_seconds(work.min(axis=0)),
        work_max_s=_seconds(work[at]),
        sync_min_s=sync_min_s,
        sync_max_s=_seconds(sync.max(axis=0)),
        allreduce_bytes=reduced,
        allreduce_bytes_per_batch=reduced / batches,
        allreduce_bytes_per_s=reduced / sync_min_s if sync_min_s else None,
    )


def _seconds(microseconds: Array, ranks: int = 1) -> float:
    return float(microseconds.sum(dtype=float)) / ranks / 1e6


def _breakdown(seconds: dict[str, float], ranks: int, samples: int | None) -> Breakdown:
    if samples is None:
        return Breakdown(seconds, None, None, None)
    per_sample = {part: ranks * 1000 * spent / samples for part, spent in seconds.items()}
    total = sum(seconds.values())
    return Breakdown(
        seconds, per_sample, samples / total if total else None, samples / total / ranks if total else None
    )
