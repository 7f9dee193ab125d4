"""Turning lines into points and mentions of snapshots, as their plans say."""

from math import inf, isfinite, isnan, nan
from typing import NamedTuple

from rankwatch.metrics.parsing.bars import Bar
from rankwatch.metrics.parsing.numbers import clock_seconds, rounded_step, to_number
from rankwatch.metrics.parsing.plans import LinePlan
from rankwatch.metrics.parsing.position import Position
from rankwatch.metrics.parsing.series_table import SeriesTable, is_same
from rankwatch.metrics.parsing.targets import Target, bar_speed
from rankwatch.metrics.series import Series, whole
from rankwatch.metrics.snapshot_names import base_name, holds_no_model, numbers_in
from rankwatch.metrics.source import Mention, epoch_of_batch

MAX_RANKS = 65536
_LONGEST_KEY = 12
_BAR_RATE = "bar_rate"  # the series of a bar that may be counting anything


class Total(NamedTuple):
    steps: float
    is_stated: bool  # else it is the end of a counter, which may count one epoch


class Recorder(SeriesTable):
    def __init__(self, rank: int | None, only: frozenset[str] | None) -> None:
        super().__init__()
        self.rank = rank
        self.only = only
        self.own_rank: int | None = None
        self.snapshots: list[Mention] = []
        self.step: float | None = None
        self.total: Total | None = None
        self.has_trained = False  # until then, `loss: 1.0` may be a setting
        self.hosts: dict[str, int] = {}

    @property
    def total_steps(self) -> float | None:
        """None unless the log gives a total that its steps count towards."""
        if not self.total or not 0 < self.total.steps < inf or (self.step or 0) > self.total.steps:
            return None
        if epoch_of_batch(self) is not None:
            return None
        losses = (series for series in self.series.values() if series.name == "loss" and series)
        if not self.total.is_stated and (loss := next(losses, None)) and loss.counts_again:
            return None  # The count has started again, so the total may be one epoch's.
        return self.total.steps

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
        rate = None
        if plan.needs_context:
            if plan.step and plan.is_step_rounded:
                loss = self.series.get(("loss", rank))
                step = rounded_step(line[plan.step], loss.steps if loss else ())
            if plan.as_test_batch and _counts_test_batches(plan, step, position):
                plan, step = plan.as_test_batch, nan
            if self._is_repeat(plan, position) or self._may_be_setting(plan, line, rank, at):
                return
            if plan.bar:
                rate = self._draw_bar(plan, line, rank)
            if plan.rule.tentative and position.is_bar_tentative:
                if rate is not None and self.wants(target := bar_speed(plan.rule.format, _BAR_RATE)):
                    self.combine(target, rank, line, rate, step, nan, at)
                return
            if plan.rule.confirms and position.is_bar_tentative:
                self._confirm_bar(plan, rank)
        self.has_trained |= plan.has_common_name
        epoch = to_number(line[plan.epoch]) if plan.epoch else position.heading
        if (plan.step or plan.epoch) and not plan.rule.recap:
            self.move(position, step, epoch)
            if plan.rule.heading and plan.epoch:
                position.heading = epoch
            elif plan.rule.heading and not (self.has_trained and isnan(position.step_heading)):
                position.step_heading = step  # Where a value came first, each step may stand below its values.
        elif position.step_heading == position.step and not plan.rule.recap:
            step = position.step
        if plan.total and (plan.is_total_stated or isnan(epoch)):
            self.total = Total(to_number(line[plan.total]), plan.is_total_stated)
        if plan.net:
            position.net, position.tested = to_number(line[plan.net]), []
        for target, span, read in plan.values:
            if self.only is not None and not self.wants(target):
                continue
            value = rate if span == plan.bar_rate else read(line[span])
            if value is None:
                continue
            if plan.rule.confirms and plan.rule.summary and target.name == "speed" and self._has_resumed(rank):
                target = target._replace(name=target.fallback)  # Trainer 4 counts the skipped steps in it.
            where = (position.step, position.epoch) if target.takes_last_step else (step, epoch)
            if target.combine != "append":
                self.combine(target, rank, line, value, *where, at)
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

    def _is_repeat(self, plan: LinePlan, position: Position) -> bool:
        if plan.rule.announces_repeat:
            position.repeating_profile = plan.rule.format
        elif plan.rule.distinct and position.repeating_profile == plan.rule.format:
            position.repeating_profile = None
            return True
        return False

    def _may_be_setting(self, plan: LinePlan, line: bytes, rank: int | None, at: float) -> bool:
        """A lone `loss: 1.0` above all results is held back until another such line has a different value."""
        if not plan.looks_like_setting or self.has_trained:
            return False
        held = self.positions[rank].possible_settings
        for target, span, read in plan.values if plan.has_common_name else ():
            key = "".join(filter(str.isalpha, line[: span.start].decode("latin-1")))[-_LONGEST_KEY:]
            first = held.setdefault(key, value := read(line[span]))
            if not is_same(first, value):
                if self.wants(target):
                    self.add(self.series_for(target, rank, line), first, nan, nan, at, may_repeat=False)
                return False
        return True

    def _draw_bar(self, plan: LinePlan, line: bytes, rank: int | None) -> float | None:
        """Returns the bar's rate, if it has one that can be believed."""
        assert plan.bar
        position, count = self.positions[rank], to_number(line[plan.bar])
        if count != position.bar_count:
            self.progress += 1
            position.first_bar_count = count if position.bar_count == 0 else nan
            position.bar_count = count
        if not (plan.bar_total and plan.bar_clock):
            return None
        total = inf if line[plan.bar_total] == b"?" else to_number(line[plan.bar_total])
        if not position.bar.is_continued_by(count, total):
            position.bar = Bar(total)
            position.is_bar_tentative = plan.rule.tentative and self.total != Total(total, is_stated=True)
            if plan.rule.tentative:
                position.untitled_bars += 1
                self.remove(_BAR_RATE, rank)
        shown = next((read(line[span]) for _, span, read in plan.values if span == plan.bar_rate), nan)
        has_leapt = count > 1 and count == position.first_bar_count
        rate = position.bar.draw(count, clock_seconds(line[plan.bar_clock]), shown, has_leapt)
        return rate if plan.bar_rate else None

    def _confirm_bar(self, plan: LinePlan, rank: int | None) -> None:
        """A trainer's line shows that the bar above it counts training steps, unless that bar's work is over."""
        position = self.positions[rank]
        is_training = any(not value.target.is_test for value in plan.values if value.target.name in ("loss", "speed"))
        if position.bar.count >= position.bar.total and not (is_training and position.untitled_bars == 1):
            return
        position.is_bar_tentative = False
        self.total = Total(position.bar.total, is_stated=True)
        self.move(position, position.bar.count, position.heading)
        feed, rates = position.feeds.get(_BAR_RATE), self.remove(_BAR_RATE, rank)
        if feed and rates:
            speed = self.series_for(bar_speed(feed.profile, "speed"), rank, feed.sample.encode())
            if speed is not None:
                speed.extend(rates)

    def _has_resumed(self, rank: int | None) -> bool:
        """Whether the first loss came much later than the interval between losses explains."""
        loss = self.series.get(("loss", rank))
        return loss is not None and len(loss) > 1 and loss.epochs[0] > 2 * (loss.epochs[1] - loss.epochs[0]) + 0.01

    def _mention(self, plan: LinePlan, named: str, rank: int | None) -> None:
        position = self.positions[rank]
        at_step, at_epoch = whole(position.step), whole(position.epoch)
        if scores := next(filter(None, (self.series.get((name, rank)) for name in plan.rule.best_by)), None):
            at_step, at_epoch = _highest_at(scores)
        path = plan.rule.path.format(snapshot=named.strip(), step=int(at_step or 0), epoch=int(at_epoch or 0))
        if not plan.rule.by_user and holds_no_model(base_name(path)):
            return
        step = numbers_in(path).shown
        if step is None:
            reached = at_step if at_epoch is None or isinstance(at_epoch, float) else at_epoch
            step = None if reached is None else int(reached)
        counts = {name: len(self.series[name, rank]) for name in position.feeds}
        mention = Mention(path, step, rank, at_step, at_epoch, counts)
        self.progress += 1
        if plan.rule.best_by:  # It is named after the last snapshot, but was saved no later.
            self.snapshots.insert(-1, mention)
        elif mention not in self.snapshots[-1:]:
            self.snapshots.append(mention)


def _counts_test_batches(plan: LinePlan, step: float, position: Position) -> bool:
    """In `eval step 10 loss=0.5`, the step is the test's own if it lies behind the training's."""
    return plan.has_counter if isnan(position.step) else step < position.step - 1


def _highest_at(series: Series) -> tuple[float | None, float | None]:
    """The step and the epoch of the highest value; the later on a tie."""
    index = max(range(len(series)), key=lambda index: (series.values[index], index))
    return whole(series.steps[index]), whole(series.epochs[index])
