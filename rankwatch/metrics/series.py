"""A series: the values that one rank logged under one name."""

import math
from array import array
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct, field

from rankwatch.structs import replace

Better = Literal["min", "max"] | None


def _column() -> "array[float]":
    return array("d")


class Columns(NamedTuple):
    values: "array[float]"
    steps: "array[float]"
    epochs: "array[float]"


class Stretch(NamedTuple):
    """Points that a SpillFile has taken out of a series."""

    place: int  # how many of the points in memory come before it
    points: int
    falls: bool  # whether the step ever does
    load: Callable[[], Columns]


class Series(Struct, eq=False):
    """Parallel columns, in the log's order. A step, epoch or time that is not known is NaN."""

    name: str
    unit: str | None = None
    rank: int | None = None
    whole_job: bool = False  # a speed that is already the whole job's, and so is not summed over ranks
    better: Better = None
    source: str = "log"  # or "probe", or the path of a file
    logged_as: str | None = None  # its tag or column in that file
    sample: str | None = None  # the first line of that file that gave it a value
    goes_back: bool = False  # A step that falls within an epoch is a restart, and not a count that begins again.
    is_counted: bool = False  # Its steps are the probe's count, and may differ from those of the job's own series.
    values: "array[float]" = field(default_factory=_column)
    steps: "array[float]" = field(default_factory=_column)
    epochs: "array[float]" = field(default_factory=_column)
    times: "array[float]" = field(default_factory=_column)
    spilled: list[Stretch] = []
    _xs: "array[float]" = field(default_factory=_column)
    _x_offset: float = 0.0

    def __len__(self) -> int:
        return len(self.values)

    def append(self, value: float, step: float = math.nan, epoch: float = math.nan, at: float = math.nan) -> None:
        self.steps.append(step)
        self.epochs.append(epoch)
        self.times.append(at)
        self.values.append(value)

    def extend(self, other: "Series", start: int = 0) -> None:
        self.spilled += [stretch._replace(place=len(self) + stretch.place - start) for stretch in other.spilled]
        self.steps += other.steps[start:]
        self.epochs += other.epochs[start:]
        self.times += other.times[start:]
        self.values += other.values[start:]

    def truncate(self, count: int) -> None:
        for column in (self.values, self.steps, self.epochs, self.times, self._xs):
            del column[count:]

    def spill(self, stretch: Stretch) -> None:
        for column in (self.values, self.steps, self.epochs, self.times):
            del column[stretch.place : stretch.place + stretch.points]
        del self._xs[:]
        self._x_offset = 0.0
        self.spilled.append(stretch)

    def pieces(self, most: int) -> Iterator[Columns]:
        """Every point in order, the spilled ones too, in pieces that are never empty."""
        held, done = Columns(self.values, self.steps, self.epochs), 0
        for stretch in self.spilled:
            yield from _cut(held, done, stretch.place, most)
            yield from _cut(stretch.load(), 0, stretch.points, most)
            done = stretch.place
        yield from _cut(held, done, len(self), most)

    @property
    def counts_again(self) -> bool:
        """Whether the step has started anew, as a batch's number does in each epoch."""
        return self.xs[-1] > self.steps[-1] or any(stretch.falls for stretch in self.spilled)

    def extend_bytes(self, values: bytes, steps: bytes, epochs: bytes, at: float) -> None:
        """Add many points of one time, from columns of doubles."""
        self.steps.frombytes(steps)
        self.epochs.frombytes(epochs)
        self.times += array("d", [at]) * (len(values) // self.values.itemsize)
        self.values.frombytes(values)

    @property
    def xs(self) -> "array[float]":
        """An x for plots: the step, else the epoch, else the point's number.

        Where the count starts again, as batches do in each epoch, x goes on from where it was. So x never
        falls, unless the series `goes_back`.
        """
        xs, count = self._xs, len(self.values)
        done = len(xs)
        if done == count:
            return xs
        counts = self.epochs if math.isnan(self.steps[0]) else self.steps
        by_step = counts is self.steps
        offset, x = self._x_offset, xs[-1] if done else -math.inf
        before = self.epochs[done - 1] if done else math.nan
        for position, epoch in zip(counts[done:count], self.epochs[done:count], strict=True):
            if not 0 <= position < math.inf:
                x = max(x + 1, 1.0)
            else:
                falls = position + offset < x or (by_step and position + offset == x and epoch > before)
                if falls and (epoch > before or not self.goes_back):
                    offset = x if position else x + 1
                x = position + offset
            before = epoch
            xs.append(x)
        self._x_offset = offset
        return xs

    def copy(self) -> "Series":
        xs = self.xs[:]  # brought up to date here, so that the next copy has only the new points to work on
        return replace(
            self, values=self.values[:], steps=self.steps[:], epochs=self.epochs[:], times=self.times[:], _xs=xs
        )


def _cut(columns: Columns, start: int, end: int, most: int) -> Iterator[Columns]:
    for at in range(start, end, most):
        yield Columns(*(column[at : min(at + most, end)] for column in columns))


def whole(number: float) -> int | float | None:
    """A step or an epoch as it was printed: None if it was not."""
    if not math.isfinite(number):
        return None
    return int(number) if number == int(number) else number
