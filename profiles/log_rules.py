"""A rule: one kind of log line, as a profile's `[[log]]` table or a `--pattern` describes it."""

import re
import string
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from msgspec import Struct

from rankwatch.errors import InputError, did_you_mean

NUMBER = (
    r"[-+]?(?:\d\.\#[A-Z]+|\d{1,3}(?:,\d{3})+(?:\.\d+)?(?![\d.])|(?:\d++(?:\.\d++)?+|\.\d++)(?:[eE][-+]?\d++)?+"
    r"|(?i:nan|inf(?:inity)?)\b)"
)
# Any other group is a series of its name.
SPECIAL_GROUPS = frozenset(
    ("step", "total_steps", "epoch", "rank", "unit", "name", "value", "pairs", "loss_parts", "snapshot", "net", "bar")
)
COMBINE = ("append", "redraw", "sum", "first")

_KEY_TYPES: dict[str, type] = {
    **dict.fromkeys(("pattern", "contains", "unit", "combine", "path"), str),
    **dict.fromkeys(("test", "summary", "carry", "heading", "whole_job", "distinct"), bool),
    **dict.fromkeys(("recap", "announces_repeat", "tentative", "confirms"), bool),
    "rename": dict,
    **dict.fromkeys(("results_contain", "triggers", "best_by"), list),
}
_TYPE_NAMES = {str: "text in quotes", bool: "true or false", dict: "a table", list: "a list"}
_MATCH_SECONDS = 0.05
_MAX_TIMEOUTS = 3
_MAX_PATTERN = 2000


class RuleError(InputError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Rule(Struct, eq=False, dict=True):
    """The keys are described in docs/log-formats.md."""

    format: str
    pattern: str
    contains: bytes = b""
    unit: str | None = None
    combine: str = "append"
    path: str = "{snapshot}"
    test: bool = False
    summary: bool = False
    carry: bool = False
    heading: bool = False
    whole_job: bool = False
    distinct: bool = False
    recap: bool = False
    announces_repeat: bool = False
    tentative: bool = False
    confirms: bool = False
    best_by: Sequence[str] = ()
    triggers: Sequence[str] = ()
    rename: Mapping[str, str] = {}
    results_contain: Sequence[str] = ()
    by_user: bool = False
    timeouts: int = 0

    @cached_property
    def compiled(self) -> "re.Pattern[bytes]":
        source = self.pattern.replace("{number}", f"(?:{NUMBER})").encode("utf-8", "surrogateescape")
        if not self.by_user:
            return re.compile(source)
        import regex

        return cast("re.Pattern[bytes]", regex.compile(source))

    @property
    def given_up(self) -> bool:
        return self.timeouts >= _MAX_TIMEOUTS

    def search(self, text: bytes) -> "re.Match[bytes] | None":
        if self.contains not in text or self.given_up:
            return None
        if not self.by_user:
            return self.compiled.search(text)
        try:
            return self.compiled.search(text, timeout=_MATCH_SECONDS)  # type: ignore[call-overload,no-any-return]
        except TimeoutError:
            self.timeouts += 1
            return None


def make_rule(format_name: str, table: Mapping[str, Any], by_user: bool) -> Rule:
    """Users' rules are checked in full. Ours are compiled when a line first needs them, to start quickly."""
    for key, value in table.items():
        if key not in _KEY_TYPES:
            raise RuleError(key, f"there is no key {key!r}.{did_you_mean(key, list(_KEY_TYPES))}")
        if not isinstance(value, _KEY_TYPES[key]):
            raise RuleError(key, f"{key} must be {_TYPE_NAMES[_KEY_TYPES[key]]}.")
    if not table.get("pattern"):
        raise RuleError("", "the table needs a pattern, such as pattern = 'cost (?P<loss>{number})'.")
    rule = Rule(format_name, **{**table, "contains": table.get("contains", "").encode()}, by_user=by_user)
    if by_user:
        _check(rule)
    return rule


def _check(rule: Rule) -> None:
    import regex

    if len(rule.pattern) > _MAX_PATTERN or re.search(r"\{\d*,?\d{5,},?\d*\}", rule.pattern):
        raise RuleError("pattern", f"the pattern is too large: over {_MAX_PATTERN} characters or 9999 repeats.")
    try:
        groups = rule.compiled.groupindex
    except (regex.error, ValueError, RecursionError) as error:
        raise RuleError(
            "pattern", f"the pattern is not a regular expression: {getattr(error, 'msg', error)}."
        ) from None
    if ("name" in groups) != ("value" in groups):
        raise RuleError("pattern", "the groups name and value go together: add the other.")
    if rule.combine not in COMBINE:
        raise RuleError("combine", f"combine must be one of {', '.join(COMBINE)}.")
    if not all(isinstance(name, str) for name in rule.best_by):
        raise RuleError("best_by", 'best_by must list series, as in best_by = ["test_accuracy"].')
    if not all(isinstance(name, str) for name in rule.rename.values()):
        raise RuleError("rename", 'each new name must be text, as in rename = { cost = "loss" }.')
    try:
        fields = {(name, spec) for _, name, spec, _ in string.Formatter().parse(rule.path) if name is not None}
        rule.path.format(snapshot="", step=0, epoch=0)
    except (ValueError, LookupError, AttributeError, TypeError):
        fields = {("", "")}
    if not all(name in ("snapshot", "step", "epoch") and len(spec or "") < 4 for name, spec in fields):
        raise RuleError("path", "path may hold only {snapshot}, {step} and {epoch}, or a width as in {step:07}.")


def pattern_rule(pattern: str) -> Rule:
    """The rule for a --pattern."""
    try:
        rule = make_rule("pattern", {"pattern": pattern}, by_user=True)
    except RuleError as error:
        raise InputError(f"--pattern {pattern[:200]}: {error}") from None
    if not rule.compiled.groupindex:
        raise InputError(f"--pattern {pattern} names no group. Name what to read, as in 'cost (?P<loss>\\S+)'.")
    return rule
