"""The log formats of all profiles, and of the user's own patterns."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from rankwatch.errors import InputError
from rankwatch.metrics.parsing.formats import Formats
from rankwatch.profiles.catalog import Profile, all_profiles, line_of, load_profile
from rankwatch.profiles.log_rules import Rule, RuleError, make_rule, pattern_rule
from rankwatch.settings import home

# Other trainers print forms of Trainer's lines, so their rules come before its own.
_TRIED_LAST = {"huggingface": 1, "general": 2}


def log_formats(prefer: str | None = None, patterns: Sequence[str] = ()) -> Formats:
    """Every format, in order of trial: `patterns`, users' profiles, ours, the general rules. `prefer` leads."""
    return _log_formats(prefer, tuple(patterns), home())


@cache
def _log_formats(prefer: str | None, patterns: tuple[str, ...], store: Path) -> Formats:
    profiles = {profile.path: profile for profile in all_profiles(store)}
    ordered = sorted(profiles.values(), key=lambda profile: _TRIED_LAST.get(profile.name, 0))
    if prefer and (first := load_profile(prefer)).name != "general":
        ordered = [first, *(profile for profile in ordered if profile.path != first.path)]
    elif prefer and first.path not in profiles:
        ordered.insert(-1, first)
    return Formats([*map(pattern_rule, patterns), *(rule for profile in ordered for rule in _rules(profile))])


def _rules(profile: Profile) -> list[Rule]:
    rules = []
    for index, table in enumerate(profile.log):
        try:
            rules.append(make_rule(profile.name, table, by_user=not profile.is_ours))
        except RuleError as error:
            starts = [found.start() for found in re.finditer(r"(?m)^[ \t]*\[\[\s*log\s*\]\]", profile.text)]
            line = line_of(profile.text, error.key, starts[index] if index < len(starts) else 0)
            raise InputError(f"{profile.path}, line {line}: {error}") from None
    return rules
