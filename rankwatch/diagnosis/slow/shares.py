"""Which ranks work for more of the time than a typical one, and so keep the others waiting."""

import math
from collections.abc import Mapping
from statistics import NormalDist, median, median_low

from msgspec import Struct

LEAST_EXCESS = 0.1  # of the time
_FALSE_ALARMS = 1e-5  # for each look at a balanced job
OWN_PACE = 1.15  # A rank whose steps take this much longer is not in lockstep with the others.


class Share(Struct, frozen=True):
    """One rank over some seconds. What is neither `work` nor `wait` went to evaluation or saves."""

    work: float
    wait: float
    samples: int
    step_s: float | None = None  # only where it has taken enough steps to compare

    @classmethod
    def of(cls, seconds: float, wait_s: float, aside_s: float, samples: int, step_s: float | None = None) -> "Share":
        seconds = seconds or math.inf
        return cls(max(0, seconds - wait_s - aside_s) / seconds if samples else 0, wait_s / seconds, samples, step_s)

    @property
    def variance(self) -> float:
        return max(self.work * (1 - self.work), 0.05) / max(1, self.samples)


def pace_ratios(shares: Mapping[int, Share]) -> dict[int, float]:
    """Each rank's pace over the typical one's. It is 1 for ranks in lockstep."""
    known = [share.step_s for share in shares.values() if share.step_s]
    usual = median_low(known) if known else 0
    return {
        rank: usual / share.step_s if share.step_s and share.step_s > OWN_PACE * usual else 1
        for rank, share in shares.items()
    }


def stragglers(shares: Mapping[int, Share]) -> dict[int, float]:
    """By rank, the worst first: the share of its time that it works beyond a typical rank. Up to half can be named."""
    if len(shares) < 2:
        return {}
    ratios = pace_ratios(shares)
    work = {rank: share.work / ratios[rank] for rank, share in shares.items()}
    typical = sorted(work, key=work.__getitem__)[(len(work) - 1) // 2]
    sure = NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(shares))
    slow = {
        rank
        for rank, share in shares.items()
        if (work[rank] - work[typical]) * ratios[rank]
        > max(LEAST_EXCESS, sure * math.sqrt(share.variance + shares[typical].variance))
    }
    usual = median(work[rank] for rank in shares if rank not in slow)
    return {rank: (work[rank] - usual) * ratios[rank] for rank in sorted(slow, key=lambda rank: -work[rank])}


def typical_rank(shares: Mapping[int, Share], slow: Mapping[int, float]) -> int:
    others = sorted((rank for rank in shares if rank not in slow), key=lambda rank: shares[rank].work)
    return others[len(others) // 2]
