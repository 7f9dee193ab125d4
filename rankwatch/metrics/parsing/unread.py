"""Frequent lines with numbers that no rule reads, each with a pattern to try."""

import re
from collections import Counter

from msgspec import Struct

from rankwatch.metrics.parsing.prefixes import without_prefix
from rankwatch.profiles.log_rules import SPECIAL_GROUPS
from rankwatch.text import printable

_NUMBER = re.compile(r"(?<![\w.])(-?(?:[1-9]\d{0,2}(?:,\d{3})+(?![\d,])|\d+)(?:\.\d+)?(?:[eE][-+]?\d+)?)")
_LABEL = re.compile(r"([A-Za-z]\w*)\W*$", re.ASCII)
_MOST_KINDS = 5000
_LONGEST_SAMPLE = 400
_FEWEST_LINES = 3


class UnreadLine(Struct, frozen=True):
    count: int
    sample: str
    pattern: str  # for --pattern: it reads every number of the sample


class UnreadLines:
    """Counts lines by kind. Lines are of one kind if they differ only in numbers and in the width of spaces."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._samples: dict[str, str] = {}

    def add(self, line: bytes) -> None:
        text = without_prefix(line).decode("utf-8", "replace").strip()[:_LONGEST_SAMPLE]
        kind, numbers = _NUMBER.subn("0", " ".join(text.split()))
        if not numbers:
            return
        if kind not in self._counts and len(self._counts) >= _MOST_KINDS:
            self._counts = Counter(dict(self._counts.most_common(_MOST_KINDS // 2)))
            self._samples = {kept: self._samples[kept] for kept in self._counts}
        self._counts[kind] += 1
        self._samples.setdefault(kind, text)

    def frequent(self, most: int = 5) -> list[UnreadLine]:
        return [
            UnreadLine(count, printable(self._samples[kind]), _pattern_for(self._samples[kind]))
            for kind, count in self._counts.most_common(most)
            if count >= _FEWEST_LINES
        ]


def _pattern_for(text: str) -> str:
    """Each number becomes a group that is named after the word before it."""
    pieces = _NUMBER.split(text)
    pattern, names = "", set[str]()
    for position, before in enumerate(pieces[:-1:2], 1):
        label = _LABEL.search(before)
        name = label[1].lower() if label else f"value_{position}"
        if name in names or name in SPECIAL_GROUPS - {"step", "epoch", "rank"}:
            name = f"{name}_{position}"
        names.add(name)
        pattern += rf"{_literal(before)}(?P<{name}>{{number}})"
    return pattern + _literal(pieces[-1].rstrip()[:20].rstrip())


def _literal(text: str) -> str:
    """A pattern for this text with any spacing. Quotes and control characters match as any byte, to suit a shell."""
    words = (re.sub(r"['\0-\x1f\x7f-\U0010ffff]+", r"\\S+?", re.escape(word)) for word in re.split(r"\s+", text))
    return r"\s+".join(words)
