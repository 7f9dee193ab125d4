"""Turning lines into points and mentions of snapshots, as their plans say."""

from dataclasses import dataclass, field, replace
from math import inf, isfinite, isnan, nan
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


class Total(NamedTuple):
    steps: float
    is_stated: bool  # else it is the end of a counter, which may count one epoch


class Feed(NamedTuple):
    """The kind of line that fills a series."""

    priority: int
    fallback: str  # the series' name once a better kind of line takes this one
    profile: str
    sample: str


@dataclass(slots=True)
class Position:
    """Where one rank's log has got to."""

    step: float = nan
    epoch: float = nan
    heading: float = nan  # an epoch that stood on a line of its own, and holds for the lines below it
    bar: float = nan
    net: float = 0
    tested: list[str] = field(default_factory=list)  # the series given a value since the test of `net` began
    feeds: dict[str, Feed] = field(default_factory=dict)  # by series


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
        self.total: Total | None = None
        self.format_name: str | None = None
        self.positions: dict[int | None, Position] = {}
        self.hosts: dict[str, int] = {}

    @property
    def total_steps(self) -> float | None:
        """None unless the log gives a total that its steps count towards."""
        if not self.total or not 0 < self.total.steps < inf or (self.step or 0) > self.total.steps:
            return None
        if epoch_of_batch(self) is not None:
            return None
        losses = (series for series in self.series.values() if series.name == "loss" and series)
        if not self.total.is_stated and (loss := next(losses, None)) and loss.xs[-1] > loss.steps[-1]:
            return None  # The count has started again, so the total may be one epoch's.
        return self.total.steps

    def origin(self, name: str, rank: int | None) -> Origin:
        feed = self.positions[rank].feeds[name]
        return Origin(feed.profile, printable(feed.sample))

    def position(self, rank: int | None) -> Position:
        return self.positions.get(rank) or self.positions.setdefault(rank, Position())

    def wants(self, target: Target) -> bool:
        return self.only is None or target.is_test or target.name in self.only or target.fallback in self.only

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
        position = self.position(rank)
        step = to_number(line[plan.step]) if plan.step else nan
        epoch = to_number(line[plan.epoch]) if plan.epoch else position.heading
        if plan.step or plan.epoch:
            self.move(position, step, epoch)
            if plan.rule.heading and plan.epoch:
                position.heading = epoch
        if plan.total and (plan.is_total_stated or isnan(epoch)):
            self.total = Total(to_number(line[plan.total]), plan.is_total_stated)
        if plan.bar and (count := to_number(line[plan.bar])) != position.bar:
            position.bar = count
            self.progress += 1
        if plan.net:
            position.net, position.tested = to_number(line[plan.net]), []
        for target, span, inverted in plan.values:
            if self.only is not None and not self.wants(target):
                continue
            value = to_number(line[span])
            if inverted:
                value = 1 / value if value else nan
            where = (position.step, position.epoch) if target.takes_last_step else (step, epoch)
            if target.combine != "append":
                self._combine(target, rank, line, value, *where, at)
                continue
            # Without a step or an epoch of its own, an equal value is no proof of a repeated line.
            may_repeat = (plan.step or plan.epoch or target.takes_last_step) and not plan.rule.distinct
            self.add(self.series_for(target, rank, line), value, *where, at, bool(may_repeat))
        if plan.snapshot:
            self._mention(plan, line[plan.snapshot].decode("utf-8", "replace"), rank)

    def move(self, position: Position, step: float, epoch: float) -> None:
        if isfinite(step):
            self.progress += step != position.step
            self.step = position.step = step
        elif isfinite(epoch):
            self.progress += epoch != position.epoch
        position.epoch = epoch

    def series_for(self, target: Target, rank: int | None, line: bytes) -> Series | None:
        """The series that a target's values go to now; None when the rank has too many."""
        feeds = self.positions[rank].feeds
        name = target.name
        if feed := feeds.get(name):
            series = self.series[name, rank]
            if target.priority == feed.priority and (name != "speed" or target.unit == series.unit):
                return series
            if target.priority >= feed.priority:
                name = target.fallback
                if name in feeds:
                    return self.series[name, rank]
            else:
                del self.series[name, rank], feeds[name]
                if feed.fallback not in feeds and feed.fallback != name:
                    self.series[feed.fallback, rank] = replace(series, name=feed.fallback)
                    feeds[feed.fallback] = feed
        if len(feeds) >= MAX_SERIES_PER_RANK and name not in COMMON:
            return None
        if self.format_name in (None, GENERAL):
            self.format_name = target.format
        sample = line[:_LONGEST_SAMPLE].decode("utf-8", "replace").removesuffix(" ^").strip()
        feeds[name] = Feed(target.priority, target.fallback, target.format, sample)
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
        position, again = self.positions[rank], False
        if target.combine in ("sum", "first"):
            if position.net:
                target = target._replace(
                    name=f"{target.name}_net{position.net:g}", fallback=f"{target.fallback}_net{position.net:g}"
                )
            key = f"{target.combine} {target.name} {target.priority}"
            earlier = position.tested.count(key)
            if len(position.tested) < MAX_SERIES_PER_RANK:
                position.tested.append(key)
            if earlier and target.combine == "first":
                target = target._replace(
                    name=f"{target.name}_{earlier + 1}", fallback=f"{target.fallback}_{earlier + 1}"
                )
            again = bool(earlier) and target.combine == "sum"
        series = self.series_for(target, rank, line)
        if series and again and _is_at(series, step, epoch):
            series.values[-1] += value
        elif series and target.combine == "redraw" and _is_at(series, step, epoch):
            series.values[-1] = value
        elif not (series and target.combine == "change" and _same(series.values[-1], value)):
            self.add(series, value, step, epoch, at, may_repeat=False)

    def _mention(self, plan: LinePlan, named: str, rank: int | None) -> None:
        position = self.positions[rank]
        at_step, at_epoch = whole(position.step), whole(position.epoch)
        path = plan.rule.path.format(snapshot=named.strip(), step=int(at_step or 0), epoch=int(at_epoch or 0))
        step = numbers_in(path).shown
        if step is None:
            reached = at_step if at_epoch is None or isinstance(at_epoch, float) else at_epoch
            step = None if reached is None else int(reached)
        counts = {name: len(self.series[name, rank]) for name in position.feeds}
        mention = Mention(path, step, rank, at_step, at_epoch, counts)
        self.progress += 1
        if mention not in self.snapshots[-1:]:
            self.snapshots.append(mention)


def _same(one: float, other: float) -> bool:
    return one == other or (isnan(one) and isnan(other))


def _is_at(series: Series, step: float, epoch: float) -> bool:
    """Whether the series' last point has this step and epoch, of which at least one is known."""
    if not series.values or not _same(series.steps[-1], step):
        return False
    return _same(series.epochs[-1], epoch) and not (isnan(step) and isnan(epoch))
