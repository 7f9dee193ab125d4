"""Whether the numbers that a general rule found are results of training, and not settings, prose or other work."""

import re
from collections import Counter

from rankwatch.metrics.names import better_of
from rankwatch.metrics.parsing.pairs import Found, Pair

_SETTING_KEY = re.compile(
    rb"(?i)(?<![a-z])(?:seed|optimizer|scheduler|workers|epochs|dir|path|dropout|warmup\w*|patience|arch|dataset|"
    rb"interval|freq|resume|pretrained|batch_size|layers)[\"']? ?[:=]"
)
_SETTING_VALUE = re.compile(rb"(?i)[:=] ?(?:true|false|none|null)\b")
_FUNCTION_WORD = re.compile(
    rb"(?i)(?<![^ ])(?:the|an?|that|which|we|you|they|he|she|i|is|was|are|were|but|and|because|when|if|this|his|her|"
    rb"their|our|its|have|has|had|by|than|about|would|will|should|to|of|in|for|with)(?= )"
)
_OTHER_WORK = re.compile(
    rb"(?i)(?<![a-z])(?:(?:down|up|data_?)?load(?:ing|ed|er)?|map|filter|tokeniz|preprocess|extract|scann|cach|"
    rb"generat|inference|predict|prompt|prefill|decod|encod|reading|writing|copying|packing|indexing|embedding)"
)
# One key and a short number: indented or quoted as in a dump, or else with at most one decimal.
_LONE_KEY = re.compile(
    rb"""(?:(?:[ \t]+(?:- )?|- |(?=\{?["']))\{?["']?[a-z][\w./]*["']? *[:=] *-?\d+(?:\.\d{1,3})?"""
    rb"""|(?:.*[\]:-] +)?(?!(?:global_)?(?:step|iter|epoch))[a-z][\w./]*(?: *: +| += +)-?\d+(?:\.\d)?)[,}]? *"""
)


def looks_like_setting(shape: bytes) -> bool:
    return _LONE_KEY.fullmatch(shape) is not None


def is_dump(shape: bytes, found: Found) -> bool:
    """Whether the line lists settings. The surer its step, the more evidence it takes."""
    evidence = 2 * len(_SETTING_KEY.findall(shape)) + len(_SETTING_VALUE.findall(shape))
    is_test = any(_is_tested(pair) for pair in found.pairs)
    return evidence >= (7 if found.is_sure_step else 4 if found.epoch or is_test else 2)


def believed(pairs: list[Pair], found: Found, shape: bytes) -> list[Pair]:
    """Those of a line's pairs that are values of training: often none."""
    is_placed = bool(found.step or found.epoch)
    if not pairs or is_dump(shape, found):
        return []
    if (function_words := len(_FUNCTION_WORD.findall(shape))) >= (7 if is_placed else 4):
        return []
    names = Counter(pair.meaning.name for pair in pairs if pair.meaning.kind == "loss")
    if any(count > 3 for count in names.values()):  # a whole history on one line
        return []
    if not is_placed or function_words >= 3:
        pairs = [pair for pair in pairs if not pair.is_loose]
    if any(_is_result(pair, is_placed) for pair in pairs):
        return pairs
    if _OTHER_WORK.search(shape):
        return []
    return pairs if any(_is_training_speed(pair, found) for pair in pairs) else []


def _is_tested(pair: Pair) -> bool:
    return (pair.meaning.phase or pair.phase) in ("val", "test")


def _is_result(pair: Pair, is_placed: bool) -> bool:
    meaning = pair.meaning
    if meaning.kind in ("loss", "accuracy"):
        return meaning.grade < (8 if is_placed or pair.phase else 4)
    return meaning.kind == "other" and bool(better_of(meaning.name)) and (is_placed or pair.phase in ("val", "test"))


def _is_training_speed(pair: Pair, found: Found) -> bool:
    """Any loop has a counter and iterations a second, and any bar has a rate, which has a negative grade."""
    if pair.meaning.kind != "speed" or pair.meaning.grade < 0:
        return False
    if pair.meaning.grade < 2 or found.is_sure_step or found.epoch or pair.phase:
        return True
    if pair.unit and pair.unit.startswith("it"):
        return False
    return bool(found.step or pair.unit)
