"""Which series a value goes to. Of the kinds of line that offer a loss, the best gets the common name."""

from typing import NamedTuple

from rankwatch.metrics.names import Meaning, better_of, counts_steps, is_test
from rankwatch.metrics.parsing.pairs import Pair
from rankwatch.profiles.log_rules import Rule

GENERAL = "general"
LONGEST_NAME = 80
# Priorities, best first. An averaged value adds one.
PER_STEP, _DRAWN, _TEST_SET, _NO_STEP, _SUMMARY, _BAR_RATE, _RECAP = 0, 2, 3, 4, 6, 8, 10


class Target(NamedTuple):
    name: str
    fallback: str  # the series for these values if a better kind of line fills `name`
    priority: int
    unit: str | None
    whole_job: bool
    combine: str  # a rule's, or `change`: only when the value differs from the last
    takes_last_step: bool  # the line has no step of its own
    is_test: bool
    format: str


class LineKind(NamedTuple):
    rule: Rule
    has_step: bool
    has_epoch: bool
    is_bar: bool
    is_test_batch: bool


def bar_speed(profile: str, name: str) -> Target:
    """For the rate of a bar that has no title."""
    fallback = "bar_speed" if name == "speed" else name
    return Target(name, fallback, _DRAWN, "it/s", True, "redraw", False, False, profile)


def target_of(pair: Pair, kind: LineKind) -> Target:
    rule, meaning = kind.rule, pair.meaning
    if rule.tentative:
        return bar_speed(rule.format, "speed")
    phase = meaning.phase or ("val" if rule.test else pair.phase)
    own = meaning.name[:LONGEST_NAME]
    is_tested = phase in ("val", "test")
    combine, priority = rule.combine, PER_STEP
    if is_tested and (kind.is_test_batch or (kind.is_bar and not meaning.phase)):
        name = fallback = f"test_batch_{own}"
    elif is_tested and meaning.kind in ("loss", "accuracy"):
        # Where a log has both, validation is what snapshots are chosen by.
        name, fallback = f"test_{meaning.kind}", f"test_set_{meaning.kind}"
        if rule.summary and rule.test:
            priority, fallback = _SUMMARY, f"{rule.format}_{name}"
        elif phase == "test":
            priority = _TEST_SET
        elif kind.is_bar:
            priority, fallback = _DRAWN, f"bar_{name}"
        combine = "change" if kind.is_bar else combine  # a bar goes on showing the last test's result
    elif is_tested and (meaning.phase or rule.test or better_of(own) or meaning.kind == "speed"):
        name = fallback = own if meaning.phase else f"test_{own}"
        combine = "change" if kind.is_bar else combine
    else:
        name = own if meaning.kind == "other" else meaning.kind
        priority, fallback = _training_priority(kind, meaning, name)
    if rule.recap:
        priority, fallback = _RECAP + (phase == "test"), f"recap_{name}"
    whole_job = meaning.kind == "speed" and (
        rule.whole_job or counts_steps(pair.unit) or own.lower().startswith(("total", "global", "overall"))
    )
    takes_last_step = not kind.has_step and (rule.carry or (is_tested and not kind.has_epoch))
    return Target(
        name,
        fallback,
        priority,
        pair.unit,
        whole_job,
        combine,
        takes_last_step,
        is_tested or is_test(name),
        rule.format,
    )


def _training_priority(kind: LineKind, meaning: Meaning, name: str) -> tuple[int, str]:
    if kind.is_bar:
        priority = _BAR_RATE if name == "speed" and meaning.grade < 0 else _DRAWN
        return priority + meaning.averaged, f"bar_{name}"
    summary_name = f"epoch_{name}" if kind.has_epoch else f"average_{name}"
    if kind.rule.summary:
        return _SUMMARY, summary_name
    if kind.has_step or kind.rule.carry or kind.rule.format != GENERAL:
        return PER_STEP + meaning.averaged, f"average_{name}" if meaning.averaged else f"other_{name}"
    return _NO_STEP + meaning.averaged, summary_name
