"""What a few seconds of every rank's stacks show: who is slow, where, why, and at what cost."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from rankwatch.backends.protocol.time_use import HostSample, RankSample, Totals
from rankwatch.diagnosis.slow import causes
from rankwatch.diagnosis.slow.causes import Cause, Sampled
from rankwatch.diagnosis.slow.places import Doing, Places
from rankwatch.diagnosis.slow.shares import Share, pace_ratios, stragglers, typical_rank
from rankwatch.hosts.ranges import fold_numbers
from rankwatch.store.slowdown import Slowdown
from rankwatch.structs import replace

_FEWEST_STEPS, _STEPS_TO_COMPARE = 2, 20
_IN_EACH_HALF = 0.25  # of the excess over the whole. A single pause falls short of it.
_LARGE_SHARE, _SMALLEST_SHOWN = 0.2, 0.005
_MOST_PLACES, _MOST_NOTES = 12, 4


class TimeIn(Struct, frozen=True):
    where: str
    doing: Doing
    pct: float
    typical_pct: float  # what the typical rank spends there

    @property
    def label(self) -> str:
        return self.where + {Doing.WAIT: ", waiting", Doing.ASIDE: ", not counted"}.get(self.doing, "")


class RankTime(Struct, frozen=True):
    rank: int
    host: str
    work_pct: float
    wait_pct: float
    step_s: float | None
    places: tuple[TimeIn, ...]  # the largest first


class SlowRank(Struct, frozen=True):
    rank: int
    host: str
    where: str | None
    cause: str
    kind: Cause
    lost_pct: float | None  # the share of each step's time that mending it would save

    @property
    def sentence(self) -> str:
        place = f" in {self.where}" if self.where else ""
        cost = "" if self.lost_pct is None else f" That costs {self.lost_pct:.0f}% of each step."
        return f"Rank {self.rank} on {self.host} is slow{place}. The cause: {self.cause}.{cost}"


class SlowReport(Struct, frozen=True):
    verdict: str
    stragglers: tuple[SlowRank, ...] = ()
    ranks: tuple[RankTime, ...] = ()
    typical_rank: int | None = None
    seconds: float = 0
    notes: tuple[str, ...] = ()


def _share(totals: Totals, step_s: float | None = None) -> Share:
    return Share.of(totals.seconds, totals.wait_s, totals.aside_s, totals.samples, step_s)


def _halves(sample: RankSample) -> tuple[Share, Share]:
    whole, first = sample.whole, sample.first_half
    rest = (whole.seconds - first.seconds, whole.wait_s - first.wait_s, whole.aside_s - first.aside_s)
    return _share(first), Share.of(*rest, whole.samples - first.samples)


def compare(
    hosts: Sequence[tuple[str, HostSample]], asked: int, seconds: float, slowdown: Slowdown | None
) -> SlowReport:
    """`hosts` have at least one rank's sample, of the ranks 0 to `asked` - 1."""
    found = (Sampled(sample, name, host, Places(sample)) for name, host in hosts for sample in host.ranks)
    ranks = {rank.sample.rank: rank for rank in sorted(found, key=lambda rank: rank.sample.rank)}
    shares = {
        number: _share(rank.sample.whole, rank.sample.step_s if rank.sample.steps >= _STEPS_TO_COMPARE else None)
        for number, rank in ranks.items()
    }
    has_steps = max(rank.sample.steps for rank in ranks.values()) >= _FEWEST_STEPS
    slow = stragglers(shares) if has_steps else {}
    typical, ratios = ranks[typical_rank(shares, slow)], pace_ratios(shares)
    named, notes = [], []
    for number, excess in slow.items():
        straggler = _straggler(ranks[number], typical, excess, ratios[number])
        halves = zip(_halves(ranks[number].sample), _halves(typical.sample), strict=True)
        if all(own.work - usual.work * ratios[number] >= _IN_EACH_HALF * excess for own, usual in halves):
            named.append(straggler)
        else:
            notes.append(f"Rank {number} held the others up for a while, in {straggler.where}. Sample for longer.")
    named += _with_slow_gpus(ranks, {straggler.rank for straggler in named})
    if silent := sorted(set(range(asked)) - ranks.keys()):
        notes.append(f"No sample came from rank {fold_numbers(silent)}, so the slow one may be among those.")
    report = SlowReport(
        "",
        tuple(named),
        tuple(_rank_time(rank, shares[number], typical) for number, rank in ranks.items()),
        typical.sample.rank,
        seconds,
        (*notes, *_remarks(ranks, typical)[:_MOST_NOTES]),
    )
    return replace(report, verdict=_verdict(report, has_steps, not notes, slowdown))


def _straggler(rank: Sampled, typical: Sampled, excess: float, pace_ratio: float) -> SlowRank:
    place = next(iter(causes.excesses(rank, typical, pace_ratio)), None)
    kind, cause = causes.explain(rank, typical, excess, pace_ratio)
    where = rank.places.name(place) if place else None
    return SlowRank(rank.sample.rank, rank.host_name, where, cause, kind, round(100 * excess, 1))


def _with_slow_gpus(ranks: Mapping[int, Sampled], named: set[int]) -> list[SlowRank]:
    """Such a rank waits for its GPU while the others wait for it, so the shares of time cannot show it."""
    everyone = list(ranks.values())
    return [
        SlowRank(number, rank.host_name, None, found[1], found[0], None)
        for number, rank in ranks.items()
        if number not in named and (found := causes.slow_gpu(rank, everyone))
    ]


def _rank_time(rank: Sampled, share: Share, typical: Sampled) -> RankTime:
    places = [
        TimeIn(
            rank.places.name(place),
            place.doing,
            round(100 * spent, 1),
            round(100 * typical.places.shares.get(place, 0), 1),
        )
        for place, spent in sorted(rank.places.shares.items(), key=lambda item: -item[1])[:_MOST_PLACES]
        if spent >= _SMALLEST_SHOWN
    ]
    work, wait = round(100 * share.work, 1), round(100 * share.wait, 1)
    return RankTime(rank.sample.rank, rank.host_name, work, wait, rank.sample.step_s, tuple(places))


def _remarks(ranks: Mapping[int, Sampled], typical: Sampled) -> list[str]:
    """What slows every rank, or may slow one that the shares do not single out."""
    remarks = []
    if (queued := typical.share(typical.sample.whole.queued_s)) >= _LARGE_SHARE:
        remarks.append(f"A typical rank stands in line {queued:.0%} of the time: {causes.short_of_cpu(typical)}.")
    if words := causes.short_of_memory(typical):
        remarks.append(f"A typical rank is paging: {words}.")
    for what, share in (
        ("loading data", typical.places.share_of(Doing.LOADING)),
        ("garbage collection", typical.share(typical.sample.gc_s)),
        ("waiting for the disk", typical.share(typical.sample.disk_s)),
    ):
        if share >= _LARGE_SHARE:
            remarks.append(f"A typical rank spends {share:.0%} of its time on {what}.")
    aside = max(ranks.values(), key=lambda rank: rank.sample.whole.aside_s)
    if (share := aside.share(aside.sample.whole.aside_s)) >= _LARGE_SHARE:
        remarks.append(
            f"Rank {aside.sample.rank} evaluated or saved for {share:.0%} of the time, which is not counted."
        )
    for number, rank in ranks.items():
        if words := causes.shared_gpu(rank):  # The other process may be idle, so this alone names nobody.
            remarks.append(f"On {rank.host_name}, rank {number}'s {words}.")
    return remarks


def _verdict(report: SlowReport, has_steps: bool, is_sure: bool, slowdown: Slowdown | None) -> str:
    if len(report.stragglers) > 1:
        ranks = fold_numbers(sorted(straggler.rank for straggler in report.stragglers))
        return f"Ranks {ranks} are slow, and mending one alone may gain nothing."
    if report.stragglers:
        return report.stragglers[0].sentence
    if not has_steps:
        return (
            f"The job took under {_FEWEST_STEPS} steps in {report.seconds:g} s, so no rank can be judged. "
            "Sample for longer, or ask `why` if it hangs."
        )
    typical = next(rank for rank in report.ranks if rank.rank == report.typical_rank)
    spends = " and ".join(map(_spent_in, typical.places[:2]))
    if len(report.ranks) == 1:
        return f"There is no other rank to compare with. Rank {typical.rank} spends {spends}."
    opening = "All ranks are slow alike." if slowdown else "No rank holds the others up."
    return f"{opening if is_sure else 'No rank is seen to be slow throughout.'} A typical rank spends {spends}."


def _spent_in(place: TimeIn) -> str:
    return f"{place.pct:.0f}% {'waiting in' if place.doing == Doing.WAIT else 'in'} {place.where}"
