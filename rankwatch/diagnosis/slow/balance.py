"""Each rank's share of work and of waiting, now and over time, from what its probe reports all along."""

from collections.abc import Mapping, Sequence
from statistics import median

from msgspec import Struct

from rankwatch.diagnosis.slow.shares import OWN_PACE, Share, stragglers, typical_rank
from rankwatch.hosts.ranges import fold, fold_numbers
from rankwatch.metrics.probe.records import Work

RECENT = 10  # records
_MOST_CELLS = 20_000
_STEPS_TO_COMPARE = 20


class RankBalance(Struct, frozen=True):
    rank: int
    host: str
    work_pct: float
    wait_pct: float
    is_slow: bool
    history: tuple[float | None, ...]  # `work_pct` at each of the `steps`


class Balance(Struct, frozen=True):
    """It has no ranks until a probe has reported."""

    ranks: tuple[RankBalance, ...] = ()
    verdict: str = ""
    seconds: float = 0  # that "now" covers
    steps: tuple[int, ...] = ()  # the first rank's, at each of its records
    step_s: tuple[float, ...] = ()


def share_of(records: Sequence[Work]) -> Share:
    steps = records[-1].step - records[0].step
    step_s = (records[-1].at - records[0].at) / steps if steps >= _STEPS_TO_COMPARE else None
    seconds, samples = sum(record.seconds for record in records), sum(record.samples for record in records)
    wait_s, aside_s = sum(record.wait_s for record in records), sum(record.aside_s for record in records)
    return Share.of(seconds, wait_s, aside_s, samples, step_s)


def recent_shares(records: Mapping[int, Sequence[Work]]) -> dict[int, Share]:
    shares = {rank: share_of(list(own)[-RECENT:]) for rank, own in records.items() if own}
    return {rank: share for rank, share in shares.items() if share.samples}


def blame(shares: Mapping[int, Share], hosts: Mapping[int, str]) -> str:
    """A sentence on the ranks that hold the others up, if any do."""
    if not (slow := stragglers(shares)):
        return ""
    worst, typical = shares[next(iter(slow))], shares[typical_rank(shares, slow)]
    where = fold(dict.fromkeys(hosts[rank] for rank in sorted(slow)))
    who = f"{fold_numbers(sorted(slow))} on {where}"[:80]
    subject = (
        f"Rank {who} holds the others up: it works" if len(slow) == 1 else f"Ranks {who} are slow: they work up to"
    )
    if worst.step_s and typical.step_s and worst.step_s > OWN_PACE * typical.step_s:
        return f"Rank {who} falls behind: its steps take {worst.step_s / typical.step_s:.1f} times as long."
    return f"{subject} {worst.work:.0%} of the time, and a typical rank {typical.work:.0%}."


def balance(records: Mapping[int, Sequence[Work]], hosts: Mapping[int, str]) -> Balance:
    if not (shares := recent_shares(records)):
        return Balance()
    slow, columns = stragglers(shares), max(RECENT, _MOST_CELLS // len(shares))
    first = [record for record in records[min(shares)] if record.samples][-columns:]
    ranks = tuple(
        RankBalance(rank, hosts[rank], 100 * share.work, 100 * share.wait, rank in slow, _history(records[rank], first))
        for rank, share in shares.items()
    )
    waits = f"A typical rank waits {median(share.wait for share in shares.values()):.0%} of the time."
    calm = f"No rank holds the others up. {waits}" if len(shares) > 1 else "Only one rank reports, so none is compared."
    return Balance(
        ranks,
        blame(shares, hosts) or calm,
        sum(record.seconds for record in first[-RECENT:]),
        tuple(record.step for record in first),
        tuple(record.step_s for record in first),
    )


def _history(own: Sequence[Work], columns: Sequence[Work]) -> tuple[float | None, ...]:
    """For each column, the rank's first record that is not from well before it. Most ranks of many report rarely."""
    history: list[float | None] = []
    records = iter(own)
    record = next(records, None)
    for column in columns:
        while record and record.at < column.at - column.seconds / 2:
            record = next(records, None)
        history.append(round(100 * share_of([record]).work) if record and record.samples else None)
    return tuple(history)
