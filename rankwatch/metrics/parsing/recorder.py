"""Following plans: turning lines into points and mentions of snapshots."""

from dataclasses import dataclass, field, replace
from math import isfinite, nan
from typing import NamedTuple

from rankwatch.metrics.names import COMMON, better_of
from rankwatch.metrics.parsing.plans import GENERAL, LinePlan, Target
from rankwatch.metrics.series import Series, whole
from rankwatch.metrics.snapshot_names import numbers_in
from rankwatch.metrics.source import Mention, epoch_of_batch
from rankwatch.text import printable

MAX_SERIES_PER_RANK = 200
MAX_RANKS = 65536
_LONGEST_SAMPLE = 300


class Origin(NamedTuple):
    """Where a series comes from."""

    profile: str  # whose rule read it; `pattern` for a --pattern
    sample: str  # the first line that gave it a value, safe to show


class Holder(NamedTuple):
    """The kind of line that fills a series."""

    tier: int
    aside: str  # the series' name once a better kind of line takes this one
    profile: str
    sample: str


@dataclass(slots=True)
class Place:
    """Where one rank's log has got to."""

    step: float = nan
    epoch: float = nan
    heading: float = nan  # an epoch that stood on a line of its own, and holds for the lines below it
    bar: float = nan
    net: float = 0
    tested: list[str] = field(default_factory=list)  # the series given a value since the test of `net` began
    holders: dict[str, Holder] = field(default_factory=dict)  # by series


def to_number(text: bytes) -> float:
    try:
        return float(text)
    except ValueError:
        try:
            return float(text.replace(b",", b""))
        except ValueError:
            return nan


class Recorder:
    def __init__(self, rank: int | None, only: frozenset[str] | None) -> None:
        self.rank = rank
        self.only = only
        self.own_rank: int | None = None
        self.series: dict[tuple[str, int | None], Series] = {}
        self.snapshots: list[Mention] = []
        self.progress = 0
        self.step: float | None = None
        self.total: float | None = None
        self.is_total_stated = False
        self.format_name: str | None = None
        self.places: dict[int | None, Place] = {}
        self.hosts: dict[str, int] = {}

    @property
    def total_steps(self) -> float | None:
        """None unless the log gives a total that its steps count towards."""
        if not self.total or not isfinite(self.total) or (self.step or 0) > self.total:
            return None
        if epoch_of_batch(self) is not None:
            return None
        losses = (series for series in self.series.values() if series.name == "loss" and series)
        if not self.is_total_stated and (loss := next(losses, None)) and loss.xs[-1] > loss.steps[-1]:
            return None  # The count has started again, so the total may be one epoch's.
        return self.total

    def origin(self, name: str, rank: int | None) -> Origin:
        holder = self.places[rank].holders[name]
        return Origin(holder.profile, printable(holder.sample))

    def place(self, rank: int | None) -> Place:
        return self.places.get(rank) or self.places.setdefault(rank, Place())

    def wants(self, target: Target) -> bool:
        return self.only is None or target.is_test or target.name in self.only or target.aside in self.only

    def rank_of(self, plan: LinePlan, line: bytes) -> int | None:
        printed = None
        if plan.rank and 0 <= (number := to_number(line[plan.rank])) < MAX_RANKS:
            printed = int(number)
        if self.rank is not None:
            self.own_rank = self.own_rank if printed is None else printed
            return self.rank
        if plan.host and printed is None and len(self.hosts) < MAX_RANKS:
            return self.hosts.setdefault(line[plan.host].decode("latin-1"), len(self.hosts))
        return printed

    def record(self, plan: LinePlan, line: bytes, at: float) -> None:
        rank = self.rank_of(plan, line)
        place = self.place(rank)
        step = to_number(line[plan.step]) if plan.step else nan
        epoch = to_number(line[plan.epoch]) if plan.epoch else place.heading
        if plan.step or plan.epoch:
            self.move(place, step, epoch)
            if plan.rule.heading and plan.epoch:
                place.heading = epoch
        if plan.total and (plan.is_total_stated or epoch != epoch):
            self.total, self.is_total_stated = to_number(line[plan.total]), plan.is_total_stated
        if plan.bar and (count := to_number(line[plan.bar])) != place.bar:
            place.bar = count
            self.progress += 1
        if plan.net:
            place.net, place.tested = to_number(line[plan.net]), []
        for target, span, inverted in plan.values:
            if self.only is not None and not self.wants(target):
                continue
            value = to_number(line[span])
            if inverted:
                value = 1 / value if value else nan
            position = (place.step, place.epoch) if target.carries else (step, epoch)
            if target.combine != "append":
                self._combine(target, rank, line, value, *position, at)
                continue
            # Without a step or an epoch of its own, an equal value is no proof of a repeated line.
            may_repeat = (plan.step or plan.epoch or target.carries) and not plan.rule.distinct
            self.add(self.series_for(target, rank, line), value, *position, at, bool(may_repeat))
        if plan.snapshot:
            self._mention(plan, line[plan.snapshot].decode("utf-8", "replace"), rank)

    def move(self, place: Place, step: float, epoch: float) -> None:
        if isfinite(step):
            self.progress += step != place.step
            self.step = place.step = step
        elif isfinite(epoch):
            self.progress += epoch != place.epoch
        place.epoch = epoch

    def series_for(self, target: Target, rank: int | None, line: bytes) -> Series | None:
        """The series that a target's values go to now; None when the rank has too many."""
        holders = self.places[rank].holders
        name = target.name
        if holder := holders.get(name):
            series = self.series[name, rank]
            if target.tier == holder.tier and (name != "speed" or target.unit == series.unit):
                return series
            if target.tier >= holder.tier:
                name = target.aside
                if name in holders:
                    return self.series[name, rank]
            else:
                del self.series[name, rank], holders[name]
                if holder.aside not in holders and holder.aside != name:
                    self.series[holder.aside, rank] = replace(series, name=holder.aside)
                    holders[holder.aside] = holder
        if len(holders) >= MAX_SERIES_PER_RANK and name not in COMMON:
            return None
        if self.format_name in (None, GENERAL):
            self.format_name = target.format
        sample = line[:_LONGEST_SAMPLE].decode("utf-8", "replace").removesuffix(" ^").strip()
        holders[name] = Holder(target.tier, target.aside, target.format, sample)
        series = self.series[name, rank] = Series(name, target.unit, rank, target.whole_job, better_of(name))
        return series

    def add(self, series: Series | None, value: float, step: float, epoch: float, at: float, may_repeat: bool) -> None:
        if series is None:
            return
        is_repeat = may_repeat and _is_at(series, step, epoch) and _same(series.values[-1], value)
        if not is_repeat:
            series.append(value, step, epoch, at)
            self.progress += 1

    def _combine(
        self, target: Target, rank: int | None, line: bytes, value: float, step: float, epoch: float, at: float
    ) -> None:
        place, again = self.places[rank], False
        if target.combine in ("sum", "first"):
            if place.net:
                target = target._replace(
                    name=f"{target.name}_net{place.net:g}", aside=f"{target.aside}_net{place.net:g}"
                )
            key = f"{target.combine} {target.name} {target.tier}"
            earlier = place.tested.count(key)
            if len(place.tested) < MAX_SERIES_PER_RANK:
                place.tested.append(key)
            if earlier and target.combine == "first":
                target = target._replace(name=f"{target.name}_{earlier + 1}", aside=f"{target.aside}_{earlier + 1}")
            again = bool(earlier) and target.combine == "sum"
        series = self.series_for(target, rank, line)
        if series and again and _is_at(series, step, epoch):
            series.values[-1] += value
        elif series and target.combine == "redraw" and _is_at(series, step, epoch):
            series.values[-1] = value
        elif not (series and target.combine == "change" and _same(series.values[-1], value)):
            self.add(series, value, step, epoch, at, may_repeat=False)

    def _mention(self, plan: LinePlan, named: str, rank: int | None) -> None:
        place = self.places[rank]
        at_step, at_epoch = whole(place.step), whole(place.epoch)
        path = plan.rule.path.format(snapshot=named.strip(), step=int(at_step or 0), epoch=int(at_epoch or 0))
        step = numbers_in(path).shown
        if step is None:
            reached = at_step if at_epoch is None or isinstance(at_epoch, float) else at_epoch
            step = None if reached is None else int(reached)
        counts = {name: len(self.series[name, rank]) for name in place.holders}
        mention = Mention(path, step, rank, at_step, at_epoch, counts)
        self.progress += 1
        if mention not in self.snapshots[-1:]:
            self.snapshots.append(mention)


def _same(one: float, other: float) -> bool:
    return one == other or (one != one and other != other)


def _is_at(series: Series, step: float, epoch: float) -> bool:
    """Whether the series' last point has this step and epoch, of which at least one is known."""
    if not series.values or not _same(series.steps[-1], step):
        return False
    return _same(series.epochs[-1], epoch) and (step == step or epoch == epoch)
