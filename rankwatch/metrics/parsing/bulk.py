"""Reading many lines at once, by columns. The result is the same as line by line.

Lines of one shape have their numbers at the same offsets, so NumPy can read them all together. That serves simple
lines, which only add points at a step. The others are recorded one by one, each after the simple lines above it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, islice
from math import isnan

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rankwatch.metrics.parsing.formats import LONGEST_LINE, SHAPE, Formats
from rankwatch.metrics.parsing.numbers import to_number
from rankwatch.metrics.parsing.plans import LinePlan
from rankwatch.metrics.parsing.recorder import MAX_RANKS, Recorder
from rankwatch.metrics.parsing.targets import Target

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

_FEW_LINES = 24  # of one shape: setting up columns would cost more than it saves
_EXACT_DIGITS = 15
_NO_RANK = -1
_IGNORED, _ONE_BY_ONE, _SIMPLE, _NO_STEP = range(4)


class _Column(Struct):
    """One series' points from simple lines, repeats included."""

    target: Target
    lines: Indexes
    columns: tuple[Floats, Floats, Floats]  # values, steps, epochs
    done: int = 0
    is_new: NDArray[np.bool_] | None = None  # None when no point repeats the one before


class _Pending(Struct):
    """One rank's simple lines."""

    lines: Indexes
    done: int = 0
    columns: list[_Column] = []


class Chunk:
    def __init__(self, text: bytes, formats: Formats, recorder: Recorder, at: float) -> None:
        """`text` is whole lines, with no escape sequence."""
        self._text, self._formats, self._recorder, self._at = text, formats, recorder, at
        self._bytes = np.frombuffer(text, np.uint8)
        numbered: dict[bytes, int] = defaultdict(count().__next__)
        shapes = text.translate(SHAPE).split(b"\n")[:-1]
        self._ids = np.fromiter(map(numbered.__getitem__, shapes), np.intp, len(shapes))
        self._shapes = list(numbered)
        sizes = np.fromiter(map(len, self._shapes), np.intp)[self._ids] + 1
        self._ends = np.cumsum(sizes) - 1
        self._starts = self._ends - sizes + 1
        self._kinds = np.full(len(shapes), _IGNORED, np.int8)
        self._ranks = np.full(len(shapes), _NO_RANK, np.intp)
        self._steps, self._epochs = np.full(len(shapes), np.nan), np.full(len(shapes), np.nan)
        self._points: dict[tuple[str, str | None], list[tuple[Target, Indexes, Floats]]] = defaultdict(list)

    def record(self) -> None:
        is_wanted = np.fromiter((self._formats.may_read(shape[:LONGEST_LINE]) for shape in self._shapes), bool)
        wanted = np.flatnonzero(is_wanted[self._ids])
        for group in _grouped(self._ids[wanted]) if len(wanted) else ():
            lines = wanted[group]
            self._classify(self._shapes[self._ids[lines[0]]][:LONGEST_LINE], lines)
        self._carry_steps()
        pending = self._pending()
        for index in np.flatnonzero(self._kinds == _ONE_BY_ONE).tolist():
            line = self._line(index)
            if plan := self._formats.plan(line):
                rank = self._recorder.rank_of(plan, line)
                if rank in pending:
                    self._flush(pending[rank], rank, index)
                self._recorder.record(plan, line, self._at)
        step = self._recorder.step
        for rank, rest in pending.items():
            self._flush(rest, rank, len(self._ids))
        self._recorder.step = step

    def one_of_each_shape(self) -> Iterator[bytes]:
        last_of_shape = np.zeros(len(self._shapes), np.intp)
        last_of_shape[self._ids] = np.arange(len(self._ids))
        return self._not_blank(last_of_shape.tolist())

    def last_lines(self, most: int) -> list[bytes]:
        return list(islice(self._not_blank(reversed(range(len(self._ids)))), most))[::-1]

    def _not_blank(self, indexes: Iterable[int]) -> Iterator[bytes]:
        return (line for line in map(self._line, indexes) if line.strip())

    def _line(self, index: int) -> bytes:
        return self._text[self._starts[index] : self._ends[index]][:LONGEST_LINE]

    def _classify(self, shape: bytes, lines: Indexes) -> None:
        """Read lines of one shape by columns, or mark them to be read one by one."""
        known = self._formats.shape(shape, self._line(lines[0]))
        labels = known.labels if known else []
        groups = [lines]
        if labels and len(lines) >= _FEW_LINES:
            names = np.hstack([self._cut(lines, label) for label in labels])
            if (names != names[0]).any():
                keys = np.unique(names.view(f"V{names.shape[1]}").ravel(), return_inverse=True)[1]
                groups = [lines[group] for group in _grouped(keys)]
        for group in groups:
            is_few = len(group) < _FEW_LINES
            plan = None if is_few and labels else self._formats.plan(self._line(group[0]))
            if plan and not is_few and plan.is_simple:
                self._read_columns(plan, shape, group)
            elif plan or (is_few and labels):
                self._kinds[group] = _ONE_BY_ONE

    def _read_columns(self, plan: LinePlan, shape: bytes, lines: Indexes) -> None:
        self._kinds[lines] = _SIMPLE if plan.step else _NO_STEP
        if plan.step:
            self._steps[lines] = self._numbers(shape, lines, plan.step)
        if plan.epoch:
            self._epochs[lines] = self._numbers(shape, lines, plan.epoch)
        if plan.rank:
            ranks = self._numbers(shape, lines, plan.rank)
            self._ranks[lines] = np.where((ranks >= 0) & (ranks < MAX_RANKS), ranks, _NO_RANK)
        # Two lines are recorded in their turn: the first shows that training began, and the last leaves its step.
        self._kinds[lines[[0, -1]]] = _ONE_BY_ONE
        for target, span, _ in plan.values:
            if self._recorder.wants(target):
                key = target.name, target.unit if target.name == "speed" else None
                self._points[key].append((target, lines, self._numbers(shape, lines, span)))

    def _cut(self, lines: Indexes, span: slice) -> NDArray[np.uint8]:
        cut: NDArray[np.uint8] = sliding_window_view(self._bytes, span.stop - span.start)[
            self._starts[lines] + span.start
        ]
        return cut

    def _numbers(self, shape: bytes, lines: Indexes, span: slice) -> Floats:
        form = shape[span]
        digits = form.removeprefix(b"-").replace(b".", b"", 1)
        if not digits.isdigit() or len(digits) > _EXACT_DIGITS:
            texts = self._cut(lines, span).view(f"S{len(form)}").ravel().tolist()
            return np.fromiter(map(to_number, texts), np.float64, len(texts))
        # Both the digits as a whole number and the power of ten are exact, so the quotient is what float() gives.
        starts, total = self._starts[lines], np.zeros(len(lines))
        for offset, character in enumerate(form, span.start):
            if character == ord("0"):
                total *= 10
                total += self._bytes[offset:].take(starts)
        total -= ord("0") * int("1" * len(digits))
        return total / (10.0 ** len(form.partition(b".")[2]) * (-1 if form.startswith(b"-") else 1))

    def _carry_steps(self) -> None:
        """A line with no step takes that of the simple line above it, if nothing else stands between them."""
        if self._recorder.rank is not None:
            self._ranks[:] = self._recorder.rank
        carriers = np.flatnonzero(self._kinds == _NO_STEP)
        if not len(carriers):
            return
        is_source = (self._kinds == _SIMPLE) | (self._kinds == _ONE_BY_ONE)
        sources = np.maximum.accumulate(np.where(is_source, np.arange(len(is_source)), 0))[carriers]
        follows = (self._kinds[sources] == _SIMPLE) & (self._ranks[sources] == self._ranks[carriers])
        self._kinds[carriers[~follows]] = _ONE_BY_ONE
        self._steps[carriers], self._epochs[carriers] = self._steps[sources], self._epochs[sources]

    def _pending(self) -> dict[int | None, _Pending]:
        pending: dict[int | None, _Pending] = {}
        for rank, lines in self._by_rank(np.flatnonzero(self._kinds == _SIMPLE)):
            pending[rank] = _Pending(lines)
        values = np.empty(len(self._ids))
        for parts in self._points.values():
            has_point = np.zeros(len(self._ids), bool)
            for _, lines, numbers in parts:
                values[lines], has_point[lines] = numbers, True
            for rank, lines in self._by_rank(np.flatnonzero(has_point & (self._kinds != _ONE_BY_ONE))):
                target = next(target for target, among, _ in parts if len(parts) == 1 or lines[0] in among)
                column = _Column(target, lines, (values[lines], self._steps[lines], self._epochs[lines]))
                if (column.columns[1][1:] == column.columns[1][:-1]).any():
                    column.is_new = np.r_[
                        True, ~np.logical_and.reduce([_equals_previous(numbers) for numbers in column.columns[:2]])
                    ]
                pending[rank].columns.append(column)
        return pending

    def _by_rank(self, lines: Indexes) -> list[tuple[int | None, Indexes]]:
        ranks = self._ranks[lines]
        if not len(lines):
            return []
        groups = [lines] if (ranks == ranks[0]).all() else [lines[at] for at in _grouped(ranks)]
        return [(None if (rank := int(self._ranks[group[0]])) == _NO_RANK else rank, group) for group in groups]

    def _flush(self, pending: _Pending, rank: int | None, before: int) -> None:
        """Record one rank's simple lines above a line."""
        position = self._recorder.position(rank)
        end = bisect_left(pending.lines.data, before, pending.done)
        if end > pending.done:
            pending.done, last = end, pending.lines[end - 1]
            epoch = float(self._epochs[last])
            self._recorder.move(position, float(self._steps[last]), position.heading if isnan(epoch) else epoch)
        for column in pending.columns:
            end = bisect_left(column.lines.data, before, column.done)
            if end > column.done:
                self._add(column, slice(column.done, end), rank, position.heading)
                column.done = end

    def _add(self, column: _Column, part: slice, rank: int | None, heading: float) -> None:
        series = self._recorder.series_for(column.target, rank, self._line(column.lines[part.start]))
        if series is None:
            return
        values, steps, epochs = (numbers[part] for numbers in column.columns)
        if not isnan(heading):
            epochs = np.where(np.isnan(epochs), heading, epochs)
        self._recorder.add(series, float(values[0]), float(steps[0]), float(epochs[0]), self._at, may_repeat=True)
        new: slice | Indexes = slice(1, None)
        if column.is_new is not None:
            new = 1 + np.flatnonzero(column.is_new[part][1:] | ~_equals_previous(epochs))
        added = len(values := values[new])
        series.extend_bytes(values.tobytes(), steps[new].tobytes(), epochs[new].tobytes(), self._at)
        self._recorder.progress += added


def _grouped(keys: Indexes) -> list[Indexes]:
    """The indexes of each key, lowest key first."""
    order = np.argsort(keys.astype(np.int16) if keys.max() < 1 << 15 else keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _equals_previous(column: Floats) -> NDArray[np.bool_]:
    same: NDArray[np.bool_] = (column[1:] == column[:-1]) | (np.isnan(column[1:]) & np.isnan(column[:-1]))
    return same
