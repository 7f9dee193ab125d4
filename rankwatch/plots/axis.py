"""Axes with round ticks."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from rankwatch.plots.data import Floats
from rankwatch.text import number

Tick = tuple[float, str]
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)
_DAY = 86400


class Axis(Struct, frozen=True):
    low: float
    high: float
    ticks: Sequence[Tick] = ()
    log: bool = False

    def shares(self, values: Floats) -> Floats:
        """How far along the axis each value lies, from 0 to 1."""
        if self.log:
            return np.asarray(np.log(values / self.low) / math.log(self.high / self.low))
        return (values - self.low) / (self.high - self.low)

    def share(self, value: float) -> float:
        return float(self.shares(np.array(value, dtype=np.float64)))

    def value(self, share: float) -> float:
        return float(
            self.low * (self.high / self.low) ** share if self.log else self.low + (self.high - self.low) * share
        )

    def edges(self, count: int) -> Floats:
        """The edges of this many equal columns."""
        return (np.geomspace if self.log else np.linspace)(self.low, self.high, count + 1, dtype=np.float64)


def round_axis(low: float, high: float, most: int, log: bool = False, time: bool = False, whole: bool = False) -> Axis:
    """An axis over just this range with about `most` ticks. `whole` allows no fractions, as steps want."""
    low, high = _widened(low, high, log)
    most = max(2, most)
    if log and high / low >= 8:
        return Axis(low, high, _log_ticks(low, high, most), log)
    least = max((high - low) / most, 1 if whole else 0)
    if time and least >= 1:
        step = next((step for step in _TIME_STEPS if step >= least), None) or _DAY * next(_steps(least / _DAY))
        return Axis(low, high, [(value, _clock(value)) for value in _multiples(low, high, step)], log)
    step = next(_steps(least))
    if len(_multiples(low, high, step)) < 2:  # One tick gives no scale.
        step = next(_steps(max(step / 2.6, 1 if whole else 0)))
    return Axis(low, high, _labelled(_multiples(low, high, step), step), log)


def row_axis(low: float, high: float, rows: int) -> Axis:
    """A linear axis that covers the range and has its ticks exactly on rows, evenly spaced."""
    low, high = _widened(low, high, False)
    gaps = max(1, rows - 1)
    closest = min(gaps, 2 if rows < 12 else 3 if rows < 30 else 4)
    choices = []
    for apart in range(closest, min(gaps, closest + 2) + 1):
        for _, step in zip(range(4), _steps((high - low) * apart / gaps), strict=False):
            row = step / apart
            start = math.floor(low / row + 1e-9) * row
            if start + row * gaps >= high - row * 1e-9 and len(_multiples(start, start + row * gaps, step)) > 1:
                choices.append((row, apart, step, start))
    if not choices:
        return round_axis(low, high, 2)
    row, _, step, start = min(choices)
    spare = int((start + row * gaps - high) / row / 2)
    start = max(start - spare * row, 0) if low >= 0 else start - spare * row
    end = start + row * gaps
    return Axis(start, end, _labelled(_multiples(start, end, step), step))


def _widened(low: float, high: float, log: bool) -> tuple[float, float]:
    if high - low > max(abs(low), abs(high)) * 1e-9 + (0 if log else 1e-100):
        return low, high
    if log:
        return low / 2, high * 2
    return (low - abs(low) / 10, high + abs(high) / 10) if abs(low) > 1e-99 else (0, 1)


def _steps(least: float) -> Iterator[float]:
    """1, 2, 5, 10, 20... from the first that is large enough."""
    power = math.floor(math.log10(least))
    while True:
        yield from (step for digit in (1, 2, 5) if (step := digit * 10.0**power) >= least * (1 - 1e-9))
        power += 1


def _multiples(low: float, high: float, step: float) -> list[float]:
    return [n * step for n in range(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)]


def _labelled(values: list[float], step: float) -> list[Tick]:
    largest = max([step, *map(abs, values)])
    power = math.floor(math.log10(step) + 1e-9)
    if not 1e-3 <= largest < 1e12:
        digits = math.floor(math.log10(largest) + 1e-9) - power
        return [(value, _scientific(value, digits)) for value in values]
    for zeros, suffix in ((9, "G"), (6, "M"), (3, "k")):
        if largest >= max(10**zeros, 10_000) and power >= zeros - 1:
            return [(v, f"{v / 10**zeros:,.{max(0, zeros - power)}f}{suffix}" if v else "0") for v in values]
    return [(value, f"{value:,.{max(0, -power)}f}" if value else "0") for value in values]


def _scientific(value: float, digits: int) -> str:
    mantissa, _, exponent = f"{value:.{digits}e}".partition("e")
    return f"{mantissa}e{int(exponent)}" if value else "0"


def _log_ticks(low: float, high: float, most: int) -> list[Tick]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    values: list[float] = []
    for digits in ((1,), (1, 3), (1, 2, 5)):
        finer = [v for p in powers for d in digits if low * 0.999 <= (v := d * 10.0**p) <= high * 1.001]
        if len(values) < 2 or len(finer) <= most:
            values = finer
    values = values[:: math.ceil(len(values) / most)]
    return [(value, number(value) if 1e-3 <= value < 1e5 else _scientific(value, 0)) for value in values]


def _clock(seconds: float) -> str:
    parts, rest = [], round(abs(seconds))
    for length, unit in ((_DAY, "d"), (3600, "h"), (60, "m"), (1, "s")):
        count, rest = divmod(rest, length)
        parts.append(f"{count}{unit}" if count else "")
    return ("-" if seconds < 0 else "") + ("".join(parts) or "0")
