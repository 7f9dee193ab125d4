"""A log's series: which kind of line fills each, and how a new value joins the earlier ones."""

from math import isnan
from typing import NamedTuple

from rankwatch.metrics.names import COMMON, better_of
from rankwatch.metrics.parsing.position import Feed, Position
from rankwatch.metrics.parsing.targets import GENERAL, Target
from rankwatch.metrics.series import Series
from rankwatch.structs import replace
from rankwatch.text import printable

MAX_SERIES_PER_RANK = 200
_LONGEST_SAMPLE = 300


class Origin(NamedTuple):
    """Where a series comes from."""

    profile: str  # whose rule read it; `pattern` for a --pattern
    sample: str  # the first line that gave it a value, safe to show


class SeriesTable:
    def __init__(self) -> None:
        self.series: dict[tuple[str, int | None], Series] = {}
        self.positions: dict[int | None, Position] = {}
        self.progress = 0
        self.format_name: str | None = None

    def position(self, rank: int | None) -> Position:
        return self.positions.get(rank) or self.positions.setdefault(rank, Position())

    def origin(self, name: str, rank: int | None) -> Origin:
        feed = self.positions[rank].feeds[name]
        return Origin(feed.profile, printable(feed.sample))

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
        is_repeat = may_repeat and _is_at(series, step, epoch) and is_same(series.values[-1], value)
        if not is_repeat:
            series.append(value, step, epoch, at)
            self.progress += 1

    def combine(
        self, target: Target, rank: int | None, line: bytes, value: float, step: float, epoch: float, at: float
    ) -> None:
        """Add a value that may replace the last one, add to it, or need another name."""
        position, again = self.positions[rank], False
        if target.combine in ("sum", "first"):
            if not is_same(step, position.tested_step):
                position.tested, position.tested_step = [], step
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
        elif not (series and target.combine == "change" and is_same(series.values[-1], value)):
            self.add(series, value, step, epoch, at, may_repeat=False)

    def remove(self, name: str, rank: int | None) -> Series | None:
        self.positions[rank].feeds.pop(name, None)
        return self.series.pop((name, rank), None)


def is_same(one: float, other: float) -> bool:
    return one == other or (isnan(one) and isnan(other))


def _is_at(series: Series, step: float, epoch: float) -> bool:
    """Whether the series' last point has this step and epoch, of which at least one is known."""
    if not series.values or not is_same(series.steps[-1], step):
        return False
    return is_same(series.epochs[-1], epoch) and not (isnan(step) and isnan(epoch))
