"""Which ranks are slow in themselves, and what the run would gain without that."""

from statistics import NormalDist
from typing import Literal

import numpy as np
from msgspec import Struct

from rankwatch.diagnosis.imbalance import excess
from rankwatch.diagnosis.imbalance.figures import WARM_UP, WORK, critical
from rankwatch.diagnosis.imbalance.layout import Layout
from rankwatch.metrics.traces import Array, Table

MIN_BATCHES = 8
_FALSE_ALARMS = 0.001  # per balanced run
_SLOW_SHARE = 0.05  # of a typical rank's work
_NAMED_SHARE = 0.2  # of a straggler's excess, for a phase to be named
_BALANCED_SHARE = 0.05  # of the run's time
_FOLLOWS_LENGTH = 0.6

Cause = Literal["stragglers", "input_length", "variation", "balanced", "one_rank", "too_few_batches"]


class Straggler(Struct, frozen=True):
    """`phases` maps each slow phase, the costliest first, to how many percent slower it is: None where a typical
    rank spends no time in it. `gain_pct` is how much faster the run is with this rank alone mended."""

    rank: int
    host: str | None
    phases: dict[str, float | None]
    excess_ms: float
    gain_pct: float

    @property
    def phase(self) -> str:
        return next(iter(self.phases))


class Verdict(Struct, frozen=True):
    """`gain_pct` is for mending all stragglers. `length_r` is how well the imbalance that is then left follows input
    length; it is None where all inputs of a batch are alike."""

    cause: Cause
    stragglers: tuple[Straggler, ...] = ()
    gain_pct: float | None = None
    length_r: float | None = None
    follows_length: bool = False


def judge(table: Table, work: Array, sync: Array, layout: Layout) -> Verdict:
    ranks, batches = work.shape
    if ranks == 1:
        return Verdict("one_rank")
    if batches < MIN_BATCHES:
        return Verdict("too_few_batches")
    lengths = excess.relative_lengths(table["tracelen"])
    excesses = {phase: excess.measure(table[phase], lengths, WARM_UP) for phase in WORK}
    sure = _significance(ranks, batches - WARM_UP)
    certain = np.array([np.where(np.abs(one.mean) > sure * one.error, one.mean, 0) for one in excesses.values()])
    least = _SLOW_SHARE * float(np.quantile(work[:, WARM_UP:].mean(axis=1), 0.5, method="lower"))
    slow = np.flatnonzero(certain.sum(axis=0) > max(1.0, least))

    at = critical(work)
    # Time outside the six phases is part of the run too, and no mending shortens it.
    total = float(np.maximum(table["duration"][at], work[at] + sync[at]).sum())
    runner_up = np.partition(work, -2, axis=0)[-2] if len(slow) else work[at]
    mended = work.copy() if len(slow) else work
    stragglers = []
    for index in slow:
        phases = {}
        for column in np.argsort(-certain[:, index], kind="stable"):
            phase, extra = WORK[column], certain[column, index]
            if extra > 0:
                mended[index] -= np.minimum(excesses[phase].each[index], table[phase][index])
            if extra >= _NAMED_SHARE * certain[:, index].sum():
                phases[phase] = _slower_pct(table[phase][index], excesses[phase].each[index], extra)
        others = np.where(at[0] == index, runner_up, work[at])
        gain = _gain_pct(total, work[at], np.maximum(others, mended[index]))
        rank = int(table.ranks[index])
        stragglers.append(Straggler(rank, layout.hosts.get(rank), phases, float(certain[:, index].sum()) / 1000, gain))

    is_uneven = (mended.max(axis=0) - mended.mean(axis=0)).sum() > _BALANCED_SHARE * total
    r = _correlation(mended[:, WARM_UP:], lengths[:, WARM_UP:])
    follows_length = bool(is_uneven and r is not None and r >= _FOLLOWS_LENGTH)
    if stragglers:
        stragglers.sort(key=lambda straggler: -straggler.excess_ms)
        return Verdict(
            "stragglers", tuple(stragglers), _gain_pct(total, work[at], mended.max(axis=0)), r, follows_length
        )
    cause: Cause = "input_length" if follows_length else "variation" if is_uneven else "balanced"
    return Verdict(cause, length_r=r, follows_length=follows_length)


def _significance(ranks: int, batches: int) -> float:
    """How many standard errors count as sure, with so many ranks and phases tried: Student's t, by its series."""
    z, freedom = NormalDist().inv_cdf(1 - _FALSE_ALARMS / (ranks * len(WORK))), batches - 3
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)


def _slower_pct(times: Array, beyond: Array, extra: float) -> float | None:
    expected = float(np.median(times[WARM_UP:] - beyond[WARM_UP:]))
    return 100 * float(extra) / expected if expected >= 1 else None


def _gain_pct(total: float, before: Array, after: Array) -> float:
    saved = max(0.0, float((before - after).sum()))
    return 100 * saved / max(1.0, total - saved)


def _correlation(work: Array, lengths: Array) -> float | None:
    """Between ranks within a batch: a batch that is long for every rank is no imbalance."""
    if (lengths == lengths[0]).all():
        return None
    x, y = (np.subtract(values, values.mean(axis=0), dtype=np.float32) for values in (work, lengths))
    spread = float(np.sqrt(float((x * x).sum()) * float((y * y).sum())))
    return max(-1.0, min(1.0, float((x * y).sum()) / spread)) if spread else None
