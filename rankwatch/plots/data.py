"""What a line plot shows, and the arithmetic that the terminal and the SVG share: gaps, smoothing and thinning."""

from array import array
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Numbers = Sequence[float | None] | Floats
Piece = tuple[Floats, Floats]
"""An unbroken stretch of a line: finite points, with x never falling."""

SMOOTHING = {"off": 0.0, "light": 0.01, "medium": 0.03, "heavy": 0.1}
"""The share of a line's points that each average spans."""
LARGEST = 1e100
_MOST_PIECES, _MOST_MARKED = 100, 200
_NON_FINITE: tuple[Literal["NaN", "infinity"], ...] = ("NaN", "infinity")
_FEWEST_TO_SMOOTH = 20  # a few test results are no noise to average away


def floats(values: Numbers) -> Floats:
    """None becomes NaN. An `array` is copied, because it cannot grow while NumPy holds a view of it."""
    return np.asarray(values[:] if isinstance(values, array) else values, dtype=np.float64)


def drawable(values: Floats, log: bool = False) -> NDArray[np.bool_]:
    return (values > (1 / LARGEST if log else -LARGEST)) & (values < LARGEST)


class Line:
    """A named line. A y that is None, NaN or infinite is a gap, and so is a step back in x (a restart).

    `dots` marks each point, for lines of few measurements. Do not change a NumPy array after handing it over.
    """

    def __init__(self, name: str, xs: Numbers, ys: Numbers, dots: bool = False, guide: bool = False) -> None:
        self.guide = guide  # drawn quietly, under the others: the ideal that they are compared with
        count = min(len(xs), len(ys))  # another thread may be between its two appends
        self.name, self.xs, self.ys, self.dots = name, floats(xs)[:count], floats(ys)[:count], dots

    def value_near(self, x: float) -> float | None:
        """Of the latest attempt that came as near."""
        distances = np.where(np.isfinite(self.ys) & np.isfinite(self.xs), np.abs(self.xs - x), np.inf)[::-1]
        return float(self.ys[::-1][distances.argmin()]) if np.isfinite(distances).any() else None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Line)
            and (self.name, self.dots, self.guide) == (other.name, other.dots, other.guide)
            # As integers, so that NaN equals itself.
            and np.array_equal(self.ys.view(np.int64), other.ys.view(np.int64))
            and np.array_equal(self.xs.view(np.int64), other.xs.view(np.int64))
        )


class Marker(Struct, frozen=True):
    """Without a y it sits at the foot of the plot. An "attempt" is a vertical rule where a new attempt began."""

    kind: Literal["attempt", "snapshot", "picked", "best", "NaN", "infinity"]
    x: float
    y: float | None = None


class Chart(Struct, frozen=True):
    lines: Sequence[Line] = ()
    markers: Sequence[Marker] = ()
    x_label: str = "step"  # "time" means seconds, and is shown as durations
    unit: str = ""  # of y
    log_x: bool = False
    log_y: bool = False
    from_zero: bool = False  # keep 0 on a linear y axis, as speeds want
    smoothing: str = "off"  # a key of SMOOTHING
    x_ticks: Sequence[float] = ()  # in place of round numbers: the rank counts of a sweep


def non_finite(line: Line) -> list[Marker]:
    """Where a measured value is NaN or infinite. A NaN at the next point's x is only the gap before a restart."""
    markers = []
    is_gap = np.append(line.xs[:-1] == line.xs[1:], False)
    for kind, is_bad in zip(_NON_FINITE, (np.isnan(line.ys) & ~is_gap[: len(line.ys)], np.isinf(line.ys)), strict=True):
        xs = line.xs[is_bad]
        markers += [Marker(kind, x) for x in xs[:: 1 + len(xs) // _MOST_MARKED].tolist()]
    return markers


def pieces(line: Line, log_x: bool = False, log_y: bool = False) -> list[Piece]:
    """What can be drawn of a line. Of very many gaps only the widest stay, which bounds the cost of drawing."""
    xs, ys = line.xs, line.ys
    if np.count_nonzero(xs[1:] < xs[:-1]) > _MOST_PIECES:
        order = np.argsort(xs, kind="stable")
        xs, ys = xs[order], ys[order]
    good = drawable(xs, log_x) & drawable(ys, log_y)
    gaps = np.empty(0, np.intp)
    if not good.all():
        kept = np.flatnonzero(good)
        xs, ys, gaps = xs[kept], ys[kept], np.flatnonzero(np.diff(kept) > 1)
        gaps = gaps[np.argsort(xs[gaps] - xs[gaps + 1])[:_MOST_PIECES]]
    cuts = np.union1d(gaps, np.flatnonzero(xs[1:] < xs[:-1])) + 1
    return [(xs[start:end], ys[start:end]) for start, end in pairwise([0, *cuts, len(xs)]) if end > start]


def smooth(piece: Piece, smoothing: str) -> Piece:
    """A centred moving average. It narrows towards the ends, so it neither lags nor leans."""
    xs, ys = piece
    share = SMOOTHING[smoothing]
    reach = min(int(max(len(ys) * share / 2, 1 + share * 50)), (len(ys) - 1) // 2)
    if not share or len(ys) < _FEWEST_TO_SMOOTH:
        return piece
    sums = np.concatenate(([0.0], np.cumsum(ys)))
    span, odd = 2 * reach + 1, np.arange(1, 2 * reach, 2)
    head, tail = sums[odd] / odd, (sums[-1] - sums[-1 - odd]) / odd
    means = np.concatenate((head, (sums[span:] - sums[:-span]) / span, tail[::-1]))
    return xs, np.clip(means, ys.min(), ys.max())  # rounding must not push a value under a log axis


def thin(piece: Piece, edges: Floats) -> Piece:
    """The points between the outer edges: the first, the last, and the lowest and highest between each two edges."""
    xs, ys = piece
    cuts = np.searchsorted(xs, edges)
    cuts[-1] = np.searchsorted(xs, edges[-1], "right")
    if cuts[-1] - cuts[0] <= len(edges):
        return xs[cuts[0] : cuts[-1]], ys[cuts[0] : cuts[-1]]
    kept = {cuts[0], cuts[-1] - 1}
    for start, end in pairwise(np.unique(cuts).tolist()):
        kept.update((start + ys[start:end].argmin(), start + ys[start:end].argmax()))
    indexes = sorted(kept)
    return xs[indexes], ys[indexes]
