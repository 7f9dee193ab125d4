"""A plan: where a line's numbers are and which series they go to. Lines that differ only in digits share one."""

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from rankwatch.metrics.names import COMMON, Meaning, understand
from rankwatch.metrics.parsing.numbers import is_rounded, reciprocal, sum_of_numbers, to_number, with_decimal_comma
from rankwatch.metrics.parsing.pairs import Found, Pair, scan
from rankwatch.metrics.parsing.plausibility import believed, is_dump, looks_like_setting
from rankwatch.metrics.parsing.prefixes import Prefix
from rankwatch.metrics.parsing.targets import GENERAL, LONGEST_NAME, PER_STEP, LineKind, Target, target_of
from rankwatch.profiles.log_rules import SPECIAL_GROUPS, Rule
from rankwatch.structs import replace

_TQDM_COUNTS = re.compile(rb"\d+/(\d+|\?) \[([\d:]+)")


class Value(NamedTuple):
    target: Target
    span: slice
    read: Callable[[bytes], float]


class LinePlan(Struct):
    rule: Rule
    rank: slice | None
    host: slice | None
    step: slice | None = None
    epoch: slice | None = None
    total: slice | None = None
    net: slice | None = None
    snapshot: slice | None = None
    values: list[Value] = []

    bar: slice | None = None
    bar_total: slice | None = None
    bar_clock: slice | None = None
    bar_rate: slice | None = None

    is_step_rounded: bool = False  # 12K
    is_total_stated: bool = False  # else it is a counter's, which may be that of one epoch
    has_counter: bool = False  # 10/50
    has_common_name: bool = False
    looks_like_setting: bool = False
    as_test_batch: "LinePlan | None" = None  # the plan to follow if the step turns out to be a test's own
    needs_context: bool = False  # what it means depends on the lines above it

    @property
    def is_read(self) -> bool:
        """Whether the line gives more than a step."""
        return bool(self.values or self.snapshot or self.bar or self.total or self.rule.heading)

    @property
    def is_simple(self) -> bool:
        """Whether it only adds points at a step, whatever the other lines of the log hold."""
        if self.host or self.net or self.snapshot or self.needs_context or self.rule.heading or self.rule.recap:
            return False
        return bool(self.step or (self.rule.carry and not self.epoch)) and all(
            target.priority == PER_STEP and target.combine == "append" and read is to_number
            for target, _, read in self.values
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
    pairs = _named_groups(rule, spans, line)
    named = [pair.span for pair in pairs]
    pairs += [_renamed(rule, pair) for pair in found.pairs if rule.by_user or pair.span not in named]
    if rule.format == GENERAL:
        pairs = _apply_doubts(plan, pairs, found, "pairs" in spans, shape[prefix.end :])
    plan.values = _values(plan, pairs, found.is_test_batch, spans.get("loss_parts"))
    plan.total, plan.is_total_stated = spans.get("total_steps"), "total_steps" in spans
    is_training = any(not value.target.is_test for value in plan.values)
    if not plan.total and is_training and plan.step == found.step and not plan.epoch:
        plan.total = found.total
    if rule.format == GENERAL and found.may_be_test_batch and plan.values and not plan.bar:
        batch = replace(plan, step=None, total=None)
        batch.values = _values(batch, pairs, True, None)
        plan.as_test_batch, plan.has_counter = batch, found.total is not None
    _complete(plan, spans, shape)
    has_place = plan.total or plan.step or plan.epoch or plan.net or plan.bar
    is_useful = plan.values or has_place or plan.snapshot or rule.announces_repeat
    return plan if is_useful else None, [label for label in labels if b"0" in shape[label]]


def _apply_doubts(plan: LinePlan, pairs: list[Pair], found: Found, has_free_text: bool, shape: bytes) -> list[Pair]:
    """Take from a general rule's plan all that is not sure. Returns the pairs that are left."""
    pairs = believed(pairs, found, shape)
    plan.looks_like_setting = (has_free_text or plan.rule.heading) and looks_like_setting(shape)
    if pairs:
        return pairs
    if plan.rule.combine == "redraw" or (has_free_text and not plan.snapshot and is_dump(shape, found)):
        plan.step = plan.epoch = None
    elif has_free_text and (not found.is_sure_step or found.may_be_test_batch):
        plan.step = None
        plan.epoch = plan.epoch if plan.snapshot else None
    return []


def _complete(plan: LinePlan, spans: dict[str, slice], shape: bytes) -> None:
    """Work out once what would otherwise be asked of each line."""
    rule = plan.rule
    counts = _TQDM_COUNTS.match(shape, plan.bar.start) if plan.bar and plan.step and not rule.by_user else None
    if counts:
        plan.bar_total, plan.bar_clock = slice(*counts.span(1)), slice(*counts.span(2))
        plan.bar_rate = spans.get("speed")
    plan.is_step_rounded = plan.step is not None and is_rounded(shape[plan.step])
    plan.has_common_name = not rule.tentative and any(value.target.name in COMMON for value in plan.values)
    plan.needs_context = bool(
        plan.bar
        or plan.is_step_rounded
        or plan.looks_like_setting
        or plan.as_test_batch
        or rule.distinct
        or rule.confirms
        or rule.announces_repeat
    )


def _text(data: bytes) -> str:
    return data.decode("utf-8", "replace").strip()[:LONGEST_NAME]


def _named_groups(rule: Rule, spans: dict[str, slice], line: bytes) -> list[Pair]:
    unit = _text(line[spans["unit"]]) if "unit" in spans else rule.unit
    is_for_all = rule.by_user and "speed" not in spans
    pairs = []
    for group, span in spans.items():
        if group == "loss_parts":
            pairs.append(Pair(_given_name("loss"), span, None, None))
        elif group not in SPECIAL_GROUPS:
            pairs.append(Pair(_given_name(group), span, unit if group == "speed" or is_for_all else None, None))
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


def _values(plan: LinePlan, pairs: list[Pair], is_test_batch: bool, loss_parts: slice | None) -> list[Value]:
    kind = LineKind(plan.rule, bool(plan.step), bool(plan.epoch), bool(plan.bar), is_test_batch)
    values: dict[str, Value] = {}
    for pair in sorted(pairs, key=lambda pair: (pair.meaning.grade, pair.meaning.phase == "test")):
        target = target_of(pair, kind)
        if target.name in values:  # a surer reading on this line has the name
            if pair.span == values[target.name].span:
                continue
            own = pair.meaning.name if pair.meaning.name not in (*COMMON, target.name) else target.fallback
            target = target._replace(name=own, fallback=own, priority=PER_STEP)
        read = with_decimal_comma if pair.has_decimal_comma else to_number
        if pair.span == loss_parts:
            read = sum_of_numbers
        elif pair.meaning.kind == "speed" and pair.unit and pair.unit.startswith("s/"):
            target, read = target._replace(unit=f"{pair.unit[2:]}/s", whole_job=True), reciprocal
        values.setdefault(target.name, Value(target, pair.span, read))
    return list(values.values())
