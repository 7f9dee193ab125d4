"""A plan: where a line's numbers are and which series they go to. Lines that differ only in digits share one."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from rankwatch.metrics.names import COMMON, Meaning, better_of, counts_steps, is_test, understand
from rankwatch.metrics.parsing.pairs import Found, Pair, scan
from rankwatch.metrics.parsing.prefixes import Prefix
from rankwatch.profiles.log_rules import SPECIAL_GROUPS, Rule

GENERAL = "general"
# Several kinds of line may offer a loss or a speed. The one with the lowest number gets the common name.
_PER_STEP, _DRAWN, _TEST_SET, _NO_STEP, _SUMMARY, _BAR_RATE = 0, 2, 3, 4, 6, 8
_LONGEST_NAME = 80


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


class Value(NamedTuple):
    target: Target
    span: slice
    inverted: bool = False  # s/it


@dataclass(slots=True)
class LinePlan:
    rule: Rule
    rank: slice | None
    host: slice | None
    step: slice | None = None
    total: slice | None = None
    is_total_stated: bool = False  # else it is a counter's, which may be that of one epoch
    epoch: slice | None = None
    net: slice | None = None
    bar: slice | None = None
    snapshot: slice | None = None
    values: list[Value] = field(default_factory=list)

    @property
    def is_simple(self) -> bool:
        """Whether it only adds points at a step, whatever the other lines of the log hold."""
        if self.host or self.net or self.bar or self.snapshot or self.rule.heading or self.rule.distinct:
            return False
        return bool(self.step or (self.rule.carry and not self.epoch)) and all(
            target.priority == _PER_STEP and target.combine == "append" and not inverted
            for target, _, inverted in self.values
        )


def make_plan(
    rule: Rule, match: re.Match[bytes], offset: int, prefix: Prefix, shape: bytes, line: bytes
) -> tuple[LinePlan | None, list[slice]]:
    """The plan, and the places where digits belong to names: a line with other digits there needs another plan."""
    spans = {
        group: slice(match.start(group) + offset, match.end(group) + offset)
        for group in match.re.groupindex
        if match[group]
    }
    found = scan(shape, line, spans["pairs"].start, spans["pairs"].stop) if "pairs" in spans else Found()
    labels: list[slice] = found.labels + [spans[group] for group in ("name", "unit") if group in spans]
    plan = LinePlan(rule, spans.get("rank", prefix.rank), prefix.host)
    plan.step = spans.get("step") or (None if found.is_test_batch else found.step)
    plan.epoch = spans.get("epoch") or found.epoch
    plan.net, plan.bar, plan.snapshot = spans.get("net"), spans.get("bar"), spans.get("snapshot")
    unit = _text(line[spans["unit"]]) if "unit" in spans else rule.unit
    pairs = _named_groups(rule, spans, line, unit) + [_renamed(rule, pair) for pair in found.pairs]
    if rule.format == GENERAL and not _is_about_training(pairs, found):
        pairs = []
        if rule.combine == "redraw":
            plan.step = plan.epoch = None
        elif "pairs" in spans and not found.is_sure_step:
            plan.step = None
            plan.epoch = plan.epoch if plan.snapshot else None
    plan.values = _values(plan, pairs, found.is_test_batch)
    plan.total, plan.is_total_stated = spans.get("total_steps"), "total_steps" in spans
    is_training = any(not value.target.is_test for value in plan.values)
    if not plan.total and is_training and plan.step == found.step and not plan.epoch:
        plan.total = found.total
    is_empty = not (plan.values or plan.total or plan.step or plan.epoch or plan.net or plan.bar or plan.snapshot)
    return None if is_empty else plan, [label for label in labels if b"0" in shape[label]]


def _text(data: bytes) -> str:
    return data.decode("utf-8", "replace").strip()[:_LONGEST_NAME]


def _named_groups(rule: Rule, spans: dict[str, slice], line: bytes, unit: str | None) -> list[Pair]:
    pairs = []
    for group, span in spans.items():
        if group not in SPECIAL_GROUPS:
            pairs.append(Pair(_given_name(group), span, unit if group == "speed" or rule.by_user else None, None))
    if "name" in spans and "value" in spans and (name := _text(line[spans["name"]])):
        pairs.append(_renamed(rule, Pair(understand(tuple(name.split())), spans["value"], rule.unit, None)))
    return pairs


def _given_name(name: str) -> Meaning:
    """A name that a rule gives."""
    if name in (*COMMON, "accuracy"):
        return Meaning(name.removeprefix("test_"), name, "val" if name.startswith("test_") else None, grade=-1)
    return Meaning("other", name, "train")


def _renamed(rule: Rule, pair: Pair) -> Pair:
    name = rule.rename.get(pair.meaning.name)
    return pair._replace(meaning=_given_name(name), unit=pair.unit or rule.unit) if name else pair


def _is_about_training(pairs: list[Pair], found: Found) -> bool:
    """A bare rate may be a download's, and `loss_weight=2` a setting."""
    placed = found.step or found.epoch
    return any(
        (pair.meaning.kind in ("loss", "accuracy") and pair.meaning.grade < 4 + 4 * bool(placed or pair.phase))
        or (
            pair.meaning.kind == "speed" and pair.meaning.grade >= 0 and (placed or pair.meaning.grade < 2 or pair.unit)
        )
        or (pair.meaning.kind == "other" and better_of(pair.meaning.name) and (placed or pair.phase in ("val", "test")))
        for pair in pairs
    )


def _values(plan: LinePlan, pairs: list[Pair], is_test_batch: bool) -> list[Value]:
    values: dict[str, Value] = {}
    for pair in sorted(pairs, key=lambda pair: (pair.meaning.grade, pair.meaning.phase == "test")):
        target = _target(plan, pair, is_test_batch)
        if target.name in values:  # a surer reading on this line has the name
            if pair.span == values[target.name].span:
                continue
            own = pair.meaning.name if pair.meaning.name not in (*COMMON, target.name) else target.fallback
            target = target._replace(name=own, fallback=own, priority=_PER_STEP)
        inverted = pair.meaning.kind == "speed" and (pair.unit or "").startswith("s/")
        if inverted:
            target = target._replace(unit=f"{(pair.unit or '')[2:]}/s", whole_job=True)
        values.setdefault(target.name, Value(target, pair.span, inverted))
    return list(values.values())


def _target(plan: LinePlan, pair: Pair, is_test_batch: bool) -> Target:
    rule, meaning = plan.rule, pair.meaning
    phase = meaning.phase or ("val" if rule.test else pair.phase)
    own = meaning.name[:_LONGEST_NAME]
    is_tested = phase in ("val", "test")
    combine, priority = rule.combine, _PER_STEP
    if is_tested and (is_test_batch or (plan.bar and not meaning.phase)):
        name = fallback = f"test_batch_{own}"
    elif is_tested and meaning.kind in ("loss", "accuracy"):
        # Where a log has both, validation is what snapshots are chosen by.
        name, fallback = f"test_{meaning.kind}", f"test_set_{meaning.kind}"
        if rule.summary and rule.test:
            priority, fallback = _SUMMARY, f"{rule.format}_{name}"
        elif phase == "test":
            priority = _TEST_SET
        elif plan.bar:
            priority, fallback = _DRAWN, f"bar_{name}"
        combine = "change" if plan.bar else combine  # a bar goes on showing the last test's result
    elif is_tested and (meaning.phase or rule.test or better_of(own) or meaning.kind == "speed"):
        name = fallback = own if meaning.phase else f"test_{own}"
        combine = "change" if plan.bar else combine
    else:
        name = own if meaning.kind == "other" else meaning.kind
        priority, fallback = _training_priority(plan, meaning, name)
    whole_job = meaning.kind == "speed" and (
        rule.whole_job or counts_steps(pair.unit) or own.lower().startswith(("total", "global", "overall"))
    )
    takes_last_step = not plan.step and (rule.carry or (is_tested and not plan.epoch))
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


def _training_priority(plan: LinePlan, meaning: Meaning, name: str) -> tuple[int, str]:
    if plan.bar:
        priority = _BAR_RATE if name == "speed" and meaning.grade < 0 else _DRAWN
        return priority + meaning.averaged, f"bar_{name}"
    if plan.rule.summary:
        return _SUMMARY, f"epoch_{name}" if plan.epoch else f"average_{name}"
    if plan.step or plan.rule.carry or plan.rule.format != GENERAL:
        return _PER_STEP + meaning.averaged, f"average_{name}" if meaning.averaged else f"other_{name}"
    return _NO_STEP + meaning.averaged, f"epoch_{name}" if plan.epoch else f"average_{name}"
