"""The ways in which a number's text is read."""

import re
from collections.abc import Sequence
from math import fsum, nan

from rankwatch.profiles.log_rules import NUMBER

_THOUSANDS = re.compile(rb"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_LONE_NUMBER = re.compile(rf"(?<![\w.]){NUMBER}".encode())
_MULTIPLES = {b"K": 1e3, b"M": 1e6, b"B": 1e9}


def to_number(text: bytes) -> float:
    """NaN for text that is no number. A comma separates thousands where it can, and is otherwise a decimal comma."""
    try:
        return float(text)
    except ValueError:
        try:
            return float(text.replace(b",", b"" if _THOUSANDS.fullmatch(text.strip()) else b"."))
        except ValueError:
            return nan


def with_decimal_comma(text: bytes) -> float:
    return to_number(text.replace(b",", b"."))


def reciprocal(text: bytes) -> float:
    """Steps a second, from seconds a step."""
    seconds = to_number(text)
    return 1 / seconds if seconds else nan


def sum_of_numbers(text: bytes) -> float:
    """The total of a loss that is printed in parts, without the noise of binary fractions."""
    return float(f"{sum(map(to_number, _LONE_NUMBER.findall(text))):.12g}")


def clock_seconds(text: bytes) -> float:
    """From `1:02:03` or `02:03`."""
    return fsum(to_number(part) * 60**power for power, part in enumerate(text.split(b":")[:-4:-1]))


def is_rounded(text: bytes) -> bool:
    return text[-1:].upper() in _MULTIPLES


def rounded_step(text: bytes, earlier: Sequence[float]) -> float:
    """The step behind `12K`: the next at the interval of the `earlier` ones if that rounds to it, else 12,000."""
    digits, multiple = text[:-1], _MULTIPLES[text[-1:].upper()]
    printed = round(to_number(digits) * multiple, 0)
    if len(earlier) < 2:
        return printed
    expected = 2 * earlier[-1] - earlier[-2]
    precision = multiple * 0.1 ** len(digits.partition(b".")[2])
    return expected if abs(expected - printed) <= precision / 2 else printed
