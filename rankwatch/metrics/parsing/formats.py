"""All the rules, and a cache of what they make of each shape of line.

A line's shape is the line with every digit 0. A log has few shapes, so the rules run a few hundred times for a million
lines. Our own rules see only the shape. Users' rules may spell out digits, so they see every line.
"""

import re
import zlib
from collections.abc import Sequence
from functools import cached_property

from rankwatch import __version__
from rankwatch.metrics.parsing.gate import make_gate
from rankwatch.metrics.parsing.plans import LinePlan, make_plan
from rankwatch.metrics.parsing.prefixes import find_prefix, message_parts
from rankwatch.metrics.parsing.skim import skim
from rankwatch.profiles.log_rules import Rule
from rankwatch.structs import replace

LONGEST_LINE = 4096
SHAPE = bytes.maketrans(b"123456789", b"0" * 9)

# What stderr adds to a line that has no newline yet.
_WARNING = re.compile(rb"(?:/[^\s:]{1,300}|(?<![\w/])[A-Za-z_][\w/]{0,300})\.py:\d+: \w*Warning: ")
_CACHE_BYTES = 8 << 20
_ENTRY_BYTES, _VALUE_BYTES = 400, 400


class Shape:
    """What is known of all lines of one shape."""

    __slots__ = ("labels", "plans")

    def __init__(self, labels: list[slice]) -> None:
        self.labels = labels  # the digits that are part of names, as in top5
        self.plans: dict[bytes, LinePlan | None] = {}  # by those digits


class Formats:
    """Shared by any number of readers."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.user_rules = [rule for rule in rules if rule.by_user]
        self._rules = [rule for rule in rules if not rule.by_user]
        self._marks = [(rule.contains.decode("latin-1"), rule) for rule in self._rules]
        self._skimming = [] if self.user_rules else [rule for rule in rules if rule.results_contain]
        self._shapes: dict[bytes, Shape] = {}
        self._user_plans: dict[object, LinePlan | None] = {}
        self._message_parts: dict[bytes, tuple[slice, ...]] = {}
        self._cached_bytes = 0

    @cached_property
    def _gate(self) -> re.Pattern[bytes]:
        return make_gate(self._rules)  # It is slow to compile, and a launch should not wait for that.

    @cached_property
    def fingerprint(self) -> int:
        """Differs when the rules do."""
        rules = [replace(rule, timeouts=0) for rule in (*self.user_rules, *self._rules)]
        return zlib.crc32(f"{__version__} {rules}".encode("utf-8", "replace"))

    @property
    def complaints(self) -> list[str]:
        """Sentences for the user about patterns that took too long."""
        return [
            f"The pattern {rule.pattern} is too slow, and "
            + ("is no longer used" if rule.given_up else "skipped a line")
            + ". Remove repeats inside repeats, such as (a+)+."
            for rule in self.user_rules
            if rule.timeouts
        ]

    def skimmed(self, text: bytes) -> bytes:
        """Whole lines, less those that a profile promises to hold no test result and no snapshot."""
        for rule in self._skimming:
            if text.find(rule.contains, 0, LONGEST_LINE) >= 0:
                return skim(text, rule.contains, [word.encode() for word in rule.results_contain])
        return text

    def shape(self, shape: bytes, line: bytes) -> Shape | None:
        """None for a shape that no built-in rule could read. There are too many of those to remember."""
        known = self._shapes.get(shape)
        if known is None and self.may_read(shape):
            plan, labels = self._by_our_rules(shape, line)
            known = self._shapes[shape] = Shape(labels)
            known.plans[b"".join([line[label] for label in labels])] = plan
        return known

    def may_read(self, shape: bytes) -> bool:
        return self._gate.search(shape.lower()) is not None

    def plan(self, line: bytes) -> LinePlan | None:
        shape = line.translate(SHAPE)
        for rule in self.user_rules:
            if match := rule.search(line):
                return self._by_user_rule(rule, match, shape, line)
        known = self._shapes.get(shape) or self.shape(shape, line)
        if known is None:
            return None
        digits = b"".join([line[label] for label in known.labels]) if known.labels else b""
        if digits not in known.plans:
            known.plans[digits] = self._by_our_rules(shape, line)[0]
        return known.plans[digits]

    def message(self, line: bytes) -> bytes:
        """The line without its prefix and timestamps."""
        shape = line.translate(SHAPE)
        parts = self._message_parts.get(shape)
        if parts is None:
            self._make_room(shape, None)
            parts = self._message_parts[shape] = message_parts(shape)
        return b"".join([line[part] for part in parts])

    def _by_our_rules(self, shape: bytes, line: bytes) -> tuple[LinePlan | None, list[slice]]:
        prefix = find_prefix(shape)
        warning = _WARNING.search(shape, prefix.end) if b"Warning: " in shape else None
        own = shape[: warning.start()] if warning else shape
        body = own[prefix.end :]
        if len(own) >= LONGEST_LINE:
            body = body.rstrip(b"0.,e+-")  # The last number may have been cut.
        plan: LinePlan | None = None
        labels: list[slice] = []
        text = body.decode("latin-1")  # `in` is several times faster on str than on bytes.
        for rule in [rule for mark, rule in self._marks if mark in text]:
            if match := rule.compiled.search(body):
                plan, labels = make_plan(rule, match, prefix.end, prefix, own, line)
                break
        self._make_room(shape, plan)
        return plan, labels

    def _by_user_rule(self, rule: Rule, match: re.Match[bytes], shape: bytes, line: bytes) -> LinePlan | None:
        key = (rule, match.regs, shape)
        if key in self._user_plans:
            return self._user_plans[key]
        prefix = find_prefix(shape)
        plan, labels = make_plan(rule, match, 0, prefix, shape, line)
        if not labels:
            self._make_room(shape, plan)
            self._user_plans[key] = plan
        return plan

    def _make_room(self, shape: bytes, plan: LinePlan | None) -> None:
        self._cached_bytes += len(shape) + _ENTRY_BYTES + (_VALUE_BYTES * len(plan.values) if plan else 0)
        if self._cached_bytes > _CACHE_BYTES:
            self._shapes, self._user_plans, self._message_parts, self._cached_bytes = {}, {}, {}, 0
