"""Slurm's notation for many names: `node[01-16,20]`."""

import itertools
import math
import re
from collections.abc import Iterable

from rankwatch.errors import InputError

MAX_HOSTS = 65_536

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_DIGITS = "0123456789"


def expand(pattern: str) -> list[str]:
    """The names in a pattern, in order. They are counted before any is made."""
    pieces = _BRACKETS.split(pattern)
    if any("[" in text or "]" in text for text in pieces[::2]):
        raise InputError("its brackets do not pair up. Write a range as node[01-16,20].")
    groups = [[_span(text.strip()) for text in group.split(",")] for group in pieces[1::2]]
    count = math.prod(sum(len(numbers) for numbers, _ in group) for group in groups)
    if count > MAX_HOSTS:
        raise InputError(f"it names {count:,} hosts, and the limit is {MAX_HOSTS:,}. Narrow the range.")
    choices = [[text] for text in pieces]
    choices[1::2] = [[f"{number:0{width}}" for numbers, width in group for number in numbers] for group in groups]
    return ["".join(parts) for parts in itertools.product(*choices)]


def _span(text: str) -> tuple[range, int]:
    """The numbers in `01-16`, and the width that they are padded to."""
    found = _SPAN.fullmatch(text)
    if not found:
        raise InputError(f"[{text}] is not a number or a range. Write a range as node[01-16,20].")
    first, last = found[1], found[2] or found[1]
    if int(last) < int(first):
        raise InputError(f"the range {text} runs backwards. Write {last}-{first}.")
    return range(int(first), int(last) + 1), len(first)


def fold(names: Iterable[str]) -> str:
    """Names in short, for display: each once, and those that differ in their last number sorted."""
    families: dict[tuple[str, str | None], set[str]] = {}
    for name in names:
        end = max(map(name.rfind, _DIGITS)) + 1
        prefix = name[:end].rstrip(_DIGITS)
        # A range inside an IPv6 address or a port would not read back.
        if not 0 < end - len(prefix) <= 18 or ":" in name or " " in name:
            families[name, None] = set()
        else:
            families.setdefault((prefix, name[end:]), set()).add(name[len(prefix) : end])
    return ",".join(
        prefix + (f"[{_fold_digits(numbers)}]" if len(numbers) > 1 else "".join(numbers)) + (suffix or "")
        for (prefix, suffix), numbers in families.items()
    )


def fold_numbers(numbers: Iterable[int]) -> str:
    """0, 1, 2 and 5 as `0-2,5`."""
    return _fold_digits(set(map(str, numbers)))


def _fold_digits(numbers: set[str]) -> str:
    spans: list[list[str]] = []
    for digits in sorted(numbers, key=lambda digits: (len(digits), digits)):
        if spans and digits == str(int(spans[-1][1]) + 1).zfill(len(spans[-1][0])):
            spans[-1][1] = digits
        else:
            spans.append([digits, digits])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in spans)
