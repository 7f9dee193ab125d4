"""Finding labelled numbers in free text: `loss=0.3`, `'eval_loss': 0.4`, `step 10`, `120 samples/s`."""

import re
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from rankwatch.metrics.names import RATE_UNIT, Meaning, better_of, phase_of, understand
from rankwatch.metrics.parsing.numbers import is_rounded
from rankwatch.profiles.log_rules import NUMBER

_MAX_WORDS = 5
_FILLERS = ("is", "was", "of", "reached")
_KNOWN_NAMES = ("lr", "time", "norm", "grad_norm", "gnorm", "mfu")
_NOT_SERIES = ("rank", "percentage", "percent", "progress", "total_steps", "max_steps", "v_num")
_TESTS = ("val", "test")

_WRAPPER = r"(?:tensor|array|np\.float\d+|Tensor)\(|\((?:ms|s|sec|%|avg|train|val)\)(?= ?[:=])|(?<=\w)'s(?= )"
_STOPS = (
    r"\d++(?::\d\d|-\d\d-|/\d\d/|\.\d++\.\d)[\d:.,/-]*+",  # a time, a date or a version
    r"\d{1,3}%(?:\|(?:[#\d\xe2]|  )| ?(?:\xe2\x94[\x80\x81]|\xe2\x95|\xe2\x96|\[[#=>]))",  # a bar's percentage
    r"\[(?=-?\d+\.\d+(?:e-?\d+)?(?:, ?| +)-?\d)",  # a list
    r" - |[,;|{}\0-\x08\x0e-\x1f]",
    r"\^\[\[[A-D]",  # a terminal's echo of an arrow key
    r"(?<![\w)])[~.]{0,2}/[A-Za-z_]\S*+",  # a path
)
_DECIMAL_COMMA = r"[-+]?\d++,(?:\d\d?|\d{4,}+)(?:[eE][-+]?\d++)?(?![\d/\])]|[.,]\d)"
_AMBIGUOUS_COMMA = re.compile(r"[-+]?\d{1,3},\d{3}(?:[eE][-+]?\d+)?")
_SURE_DECIMAL_COMMA = re.compile(_DECIMAL_COMMA)
_WHOLE_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)|\d+(?:\.0$|$|(?=,))")
_EPOCH_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:$|(?=,))")
_OWN_RATE = re.compile(r" ?(?![A-Za-z]{0,2}(?:B|b|bits?|ytes?)/)\w{3,}/s(?:ec)?\b")
_TEXT_FOLLOWS = re.compile(r" ?[A-Za-z][A-Za-z/]*(?:(?: [a-z]+){2}|(?: [a-z]+)?(?:[.,]?$|[.,] ))")


@cache
def _tokens() -> re.Pattern[str]:
    return re.compile(
        rf"(?P<wrapper>{_WRAPPER})|(?P<stop>{'|'.join(_STOPS)})"
        r"|(?<![\[\d])(?P<count>\d++)/(?P<out_of>\d++) \((?P<share>[\d.]++)%\)(?!\])"
        rf"|(?P<number>{_DECIMAL_COMMA}|{NUMBER}(?:(?<=,\d\d\d)[eE][-+]?\d++)?)"
        r"(?: ?/ *+(?P<total>\d{1,3}(?:,\d{3})++(?![\d.])|\d++))?"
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
    is_loose: bool = False  # worded as a sentence might be: `a loss of 3.5 million`
    has_decimal_comma: bool = False


class _Count(NamedTuple):
    """A number that may be the line's step or epoch."""

    grade: int
    span: slice
    total: slice | None
    label: str
    in_test: bool  # a test was named before it, and no value yet


class Found(Struct):
    pairs: list[Pair] = []
    step: slice | None = None
    total: slice | None = None  # the 100 of `step 99/100`
    epoch: slice | None = None
    is_sure_step: bool = False
    is_test_batch: bool = False  # `Test: [10/50]`: one batch of a test, not its result
    may_be_test_batch: bool = False  # `eval step 10`: the test's own count, or the training's
    labels: list[slice] = []


def scan(shape: bytes, line: bytes, start: int, end: int) -> Found:
    """The shape, which is the line with every digit 0, says where things are; the line gives the labels."""
    found, text = Found(), line.decode("latin-1")
    counts: dict[str, list[_Count]] = {"step": [], "epoch": [], "unlabelled": []}
    words: list[str] = []
    signed, filler, phase, is_phase_quoted, word_end = False, "", None, False, 0
    for token in _tokens().finditer(shape.decode("latin-1"), start, end):
        if token["word"]:
            word = text[token.start() : token.end()]
            if "0" in token["word"]:
                found.labels.append(slice(*token.span()))
            if word in _FILLERS and words and not signed:
                filler = word
                continue
            if signed or token.start() > word_end + 1:
                words = []
            words, signed, filler, word_end = [*words[1 - _MAX_WORDS :], word], False, "", token.end()
            if named := phase_of(word):
                phase, is_phase_quoted = named, text.startswith(('"', "'"), word_end)
        elif token["sign"]:
            signed = True
        elif token["wrapper"]:
            word_end = token.end()
        else:
            meaning = understand(tuple(words)) if words and not token["stop"] else None
            in_test = phase in _TESTS and not is_phase_quoted and not found.pairs
            if token["stop"]:
                pass
            elif meaning and meaning.kind in counts and not token["unit"]:
                if count := _count(meaning, token, in_test):
                    counts[meaning.kind].append(count)
            elif token["total"] and not (meaning and better_of(meaning.name)):
                span = slice(*token.span("number"))
                is_bracketed = phase in _TESTS and text[: span.start].rstrip().endswith("[")
                follows_test = in_test and (not words or phase_of(words[-1]) is not None)
                counts["unlabelled"].append(_Count(2, span, None, "", is_bracketed or follows_test))
            elif not (token["total"] or token["glued"]) and (pair := _pair(meaning, signed, filler, token, phase)):
                found.pairs.append(_in_its_group(pair, found.pairs))
                if phase_of(words[-1] if words else ""):  # `val=0.5` is a label, and says nothing of what follows
                    phase = None
            words, signed, filler = [], False, ""
    _choose_counts(found, counts)
    found.pairs = _with_decimal_commas(found.pairs, text)
    return found


def _count(meaning: Meaning, token: re.Match[str], in_test: bool) -> _Count | None:
    count, total = ("count", "out_of") if token["share"] else ("number", "total")
    start, end = token.span(count)
    if token["glued"]:
        if meaning.kind != "step" or len(token["glued"]) > 1 or token["total"]:
            return None
        if not is_rounded(token["glued"].encode()) or not token[count][0].isdigit():
            return None
        end = token.end()
    elif digits := (_WHOLE_NUMBER if meaning.kind == "step" else _EPOCH_NUMBER).match(token[count]):
        end = start + digits.end()
    else:
        return None
    if re.match(r"\([a-z]+\)", token.string[end : end + 20]):  # `step: 2(factor)`
        return None
    return _Count(
        meaning.grade, slice(start, end), slice(*token.span(total)) if token[total] else None, meaning.name, in_test
    )


def _pair(meaning: Meaning | None, signed: bool, filler: str, token: re.Match[str], phase: str | None) -> Pair | None:
    span = slice(*token.span("share" if token["share"] else "number"))
    unit = "%" if token["share"] else token["unit"]
    if unit and re.fullmatch(RATE_UNIT, unit, re.IGNORECASE):
        if not meaning or meaning.kind != "speed":
            meaning = Meaning("speed", unit, meaning and meaning.phase, grade=2)
        return Pair(meaning, span, unit, phase)
    if not meaning or meaning.kind in ("step", "epoch") or meaning.name.lower() in _NOT_SERIES:
        return None
    if unit and not _suits(meaning.kind, unit):
        return None
    after = token.string[token.end() : token.end() + 60]
    text_follows = bool(_TEXT_FOLLOWS.match(after))
    if meaning.kind == "speed":
        own_rate = _OWN_RATE.match(after)
        unit = unit or (own_rate[0].strip() if own_rate and "0" not in own_rate[0] else meaning.unit)
        return Pair(meaning, span, unit, phase, not (unit or own_rate) and (text_follows or not signed))
    if signed:
        return Pair(meaning, span, unit, phase)
    if not (token["number"] or "").isdigit():
        is_known = meaning.kind != "other" or meaning.name.lower() in _KNOWN_NAMES or better_of(meaning.name)
        return Pair(meaning, span, unit, phase, text_follows or filler == "of") if is_known else None
    # `loss 3` may be a value, though `loss 3 times` is not.
    ends = not re.match(r" [a-z]+(?: [a-z]|$)", after)
    return Pair(meaning, span, unit, phase, text_follows or bool(filler)) if meaning.kind == "loss" and ends else None


def _in_its_group(pair: Pair, earlier: list[Pair]) -> Pair:
    """In `train_loss=2 acc=0.5 val_loss=3 acc=0.4`, the second `acc` is the validation's."""
    if pair.phase or pair.meaning.phase or all(other.meaning != pair.meaning for other in earlier):
        return pair
    return pair._replace(phase=next(filter(None, (other.meaning.phase for other in reversed(earlier))), None))


def _suits(kind: str, unit: str) -> bool:
    """`0.0ms loss`, `3% loss` and `speed: 80 MB/s` are not what their labels say."""
    if kind == "speed":
        return unit.startswith("s/")
    return kind == "other" or (kind == "accuracy" and unit == "%")


def _with_decimal_commas(pairs: list[Pair], text: str) -> list[Pair]:
    """`1,512` is about one and a half if it is a loss or an accuracy, or if another value has a decimal comma."""
    ambiguous = [pair for pair in pairs if _AMBIGUOUS_COMMA.fullmatch(text[pair.span])]
    if not ambiguous or any("." in text[pair.span] for pair in pairs):
        return pairs
    is_decimal = any(pair.meaning.kind in ("loss", "accuracy") for pair in ambiguous) or any(
        _SURE_DECIMAL_COMMA.fullmatch(text[pair.span]) for pair in pairs
    )
    return [pair._replace(has_decimal_comma=is_decimal and pair in ambiguous) for pair in pairs]


def _choose_counts(found: Found, counts: dict[str, list[_Count]]) -> None:
    unlabelled = counts["unlabelled"]
    if counts["epoch"]:
        found.epoch = min(counts["epoch"], key=lambda count: count.grade).span
    elif len(unlabelled) > 1:  # [1/25][50/391]
        found.epoch = unlabelled[0].span
    if counts["step"]:
        step = min(counts["step"], key=lambda count: count.grade)
        found.step, found.is_sure_step = step.span, step.grade < 2
        found.total = step.total if found.is_sure_step else None
        found.is_test_batch = step.in_test and "batch" in step.label
        found.may_be_test_batch = step.in_test and step.grade > 0 and not found.is_test_batch
    elif unlabelled:
        found.step, found.is_test_batch = unlabelled[-1].span, unlabelled[-1].in_test
