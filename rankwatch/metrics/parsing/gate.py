"""One quick search that tells whether any built-in rule could read a line.

Trying every rule on a line takes some 30 times as long, which matters where the lines of a log all differ.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rankwatch.profiles.log_rules import Rule

# What `{value}` stands for in a trigger: the rest of a label, and then a number.
_VALUE = r"[\w@./-]*+(?:\W++[a-z][\w@./-]*+){0,3}?\W++(?:0|nan|inf)"
_LITERAL_START = re.compile(r"(?:(?:[\w :/@]|\\\W)(?![?*+]|\{\d))+")
_COMMONEST_FIRST = " 0etaoinrsdhlu-:.cm/fgywp"


def make_gate(rules: Iterable[Rule]) -> re.Pattern[bytes]:
    """A pattern to search for in a line's shape, in lower case.

    The search stops at each character that starts an alternative. So an alternative starts at the rarest character of
    its text, and looks back for the rest; and those with the same start are grouped.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    for text, rest in dict.fromkeys(_triggers(rules)):
        rarest = max(range(len(text)), key=lambda index: _rarity(text[index]))
        groups[text[rarest]].append(f"{re.escape(text[rarest + 1 :])}(?<={re.escape(text)}){rest}")
    return re.compile("|".join(f"{re.escape(start)}(?:{'|'.join(group)})" for start, group in groups.items()).encode())


def _triggers(rules: Iterable[Rule]) -> Iterator[tuple[str, str]]:
    """Each is a plain text and a pattern for what follows it. Rules that only hide lines have none."""
    for rule in rules:
        for trigger in rule.triggers:
            start = _LITERAL_START.match(trigger)
            assert start, f"the trigger {trigger} must start with plain text"
            yield start[0].replace("\\", ""), trigger[start.end() :].replace("{value}", _VALUE)
        if not rule.triggers and ("(?P<" in rule.pattern or rule.announces_repeat):
            yield rule.contains.decode().lower(), ""


def _rarity(character: str) -> int:
    return _COMMONEST_FIRST.index(character) if character in _COMMONEST_FIRST else len(_COMMONEST_FIRST)
