"""Finding labelled numbers in free text: `loss=0.3`, `'eval_loss': 0.4`, `step 10`, `120 samples/s`."""

import re
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from rankwatch.metrics.names import RATE_UNIT, Meaning, better_of, phase_of, understand
from rankwatch.profiles.log_rules import NUMBER

_MAX_WORDS = 5
_FILLERS = ("is", "was", "of", "reached")


@cache
def _tokens() -> re.Pattern[str]:
    return re.compile(
        r"(?P<wrapper>(?:tensor|array|np\.float\d+|Tensor)\(|\((?:ms|s|sec|%|avg|train|val)\)(?= ?[:=]))"
        r"|(?P<stop>\d++(?::\d\d|-\d\d-|/\d\d/|\.\d++\.\d)[\d:.,/-]*+| - |[,;|{}]|(?<![\w)])[~.]{0,2}/[A-Za-z_]\S*+)"
        r"|(?<![\[\d])(?P<count>\d++)/(?P<out_of>\d++) \((?P<share>[\d.]++)%\)(?!\])"
        rf"|(?P<number>{NUMBER})(?: ?/ *+(?P<total>\d{{1,3}}(?:,\d{{3}})++(?![\d.])|\d++))?"
        rf"(?: ?(?P<unit>%|(?i:{RATE_UNIT})(?! ?[:=] ?\d)|(?:ms|us|s|sec|[KMG]i?B)(?:/\w+)?(?![\w:=]))"
        r"|(?P<glued>[A-Za-z_]\w*+))?"
        r"|(?P<word>(?i:epoch|step|iter)(?=\d)|[A-Za-z_][\w@./-]*+)"
        r"|(?P<sign>[:=])",
        re.ASCII,
    )


class Pair(NamedTuple):
    meaning: Meaning  # its phase is only what the label itself says
    span: slice
    unit: str | None
    phase: str | None  # the last phase named on the line, as in `Test set: loss 0.3`


@dataclass
class Found:
    pairs: list[Pair] = field(default_factory=list)
    step: slice | None = None
    total: slice | None = None  # the 100 of `step 99/100`
    epoch: slice | None = None
    is_sure_step: bool = False
    is_test_batch: bool = False  # `Test: [10/50]`: one batch of a test, not its result
    labels: list[slice] = field(default_factory=list)


def scan(shape: bytes, line: bytes, start: int, end: int) -> Found:
    """The shape, which is the line with every digit 0, says where things are; the line gives the labels."""
    found, text = Found(), line.decode("latin-1")
    positions: dict[str, list[tuple[int, slice]]] = {"step": [], "epoch": []}
    counters: list[slice] = []
    totals: dict[int, slice] = {}  # by where the count starts
    words: list[str] = []
    signed, phase, word_end = False, None, 0
    for token in _tokens().finditer(shape.decode("latin-1"), start, end):
        if token["word"]:
            word = text[token.start() : token.end()]
            if "0" in token["word"]:
                found.labels.append(slice(*token.span()))
            if word in _FILLERS and words and not signed:
                continue
            if signed or token.start() > word_end + 1:
                words = []
            words, signed, word_end = [*words[1 - _MAX_WORDS :], word], False, token.end()
            phase = phase_of(word) or phase
        elif token["sign"]:
            signed = True
        elif not token["wrapper"]:
            span = slice(*token.span("share" if token["share"] else "number"))
            meaning = understand(tuple(words)) if words else None
            if token["stop"] or token["glued"]:
                pass
            elif meaning and meaning.kind in positions and not token["unit"]:
                count, total = ("count", "out_of") if token["share"] else ("number", "total")
                digits, span = token[count], slice(*token.span(count))
                if token[total]:
                    totals[span.start] = slice(*token.span(total))
                if re.sub(r"\.0$", "", digits).replace("." if meaning.kind == "epoch" else ",", "").isdigit():
                    positions[meaning.kind].append((meaning.grade, span))
            elif token["total"] and not (meaning and better_of(meaning.name)):
                counters.append(span)
                found.is_test_batch = phase in ("val", "test") and text[: span.start].rstrip().endswith("[")
            elif not token["total"] and (pair := _pair(meaning, signed, span, token, phase)):
                found.pairs.append(pair)
                if phase_of(words[-1] if words else ""):  # `val=0.5` is a label, and says nothing of what follows
                    phase = None
            words, signed = [], False
    _choose_positions(found, positions, counters)
    if found.step and found.is_sure_step:
        found.total = totals.get(found.step.start)
    return found


def _pair(meaning: Meaning | None, signed: bool, span: slice, token: re.Match[str], phase: str | None) -> Pair | None:
    unit = "%" if token["share"] else token["unit"]
    if unit and re.fullmatch(RATE_UNIT, unit, re.IGNORECASE):
        if not meaning or meaning.kind != "speed":
            meaning = Meaning("speed", unit, meaning and meaning.phase, grade=2)
        return Pair(meaning, span, unit, phase)
    if not meaning or meaning.kind in ("step", "epoch") or meaning.name.lower() == "rank":
        return None
    is_fraction = not (token["number"] or "").isdigit()
    if meaning.kind in ("loss", "accuracy") and unit not in (None, "%"):
        return None
    if signed or meaning.kind == "speed" or (is_fraction and (meaning.kind != "other" or _is_known(meaning.name))):
        return Pair(meaning, span, unit or meaning.unit, phase)
    # `loss 3` may be a value, though `loss 3 times` is not.
    ends = not re.match(r" [a-z]+(?: [a-z]|$)", token.string[token.end() : token.end() + 20])
    return Pair(meaning, span, unit, phase) if meaning.kind == "loss" and ends else None


def _is_known(name: str) -> bool:
    return name.lower() in ("lr", "time", "norm", "grad_norm", "gnorm", "mfu") or better_of(name) is not None


def _choose_positions(found: Found, positions: dict[str, list[tuple[int, slice]]], counters: list[slice]) -> None:
    if positions["epoch"]:
        found.epoch = min(positions["epoch"], key=lambda choice: choice[0])[1]
    elif len(counters) > 1:  # [1/25][50/391]
        found.epoch = counters[0]
    if positions["step"]:
        grade, found.step = min(positions["step"], key=lambda choice: choice[0])
        found.is_sure_step, found.is_test_batch = grade < 2, False
    elif counters:
        found.step = counters[-1]
