"""Which of a file's tags or columns are the loss, the test loss, the test accuracy and the speed."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from rankwatch.metrics.names import phase_of

_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Za-z][a-z\d]*|\d+")
_SECTIONS = frozenset(("time", "perf", "charts", "metrics", "losses", "loss", "accuracy", "scalars", "stats"))
_PER_STEP = frozenset(("step", "batch", "minibatch", "iter", "iteration", "inner"))
_AVERAGED = frozenset(("epoch", "avg", "average", "mean", "running"))
_WHOLE = frozenset(("total", "lm", "overall", "reduced"))
_LOSSES = {"loss": 0, "logloss": 1, "crossentropy": 1, "celoss": 1, "nllloss": 1}  # the lower, the surer
_ACCURACY = re.compile(r"(?:(?:sparse)?categorical|binary)?(?:acc(?:uracy)?(?:top)?1?|top1(?:acc(?:uracy)?)?|prec1)")
_SPEEDS = {"fps": "frames/s", "ips": "images/s", "wps": "words/s", "sps": None, "throughput": None, "speed": None}
_RATE = re.compile(
    r"(?:speed|throughput)?(?:global)?(samples?|images?|imgs?|examples|tokens?|toks?|iters?|steps?)(?:per)?s(?:ec|econd)?"
)
# Hugging Face's Trainer logs these once, about the whole run, together with train_runtime.
_CLOSING = re.compile(r"(?:train/)?train_(?:loss|\w+_per_second)")


class Claim(NamedTuple):
    common: str
    doubt: tuple[int, ...]  # The lowest wins.
    unit: str | None = None


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


@lru_cache(4096)
def claim_of(name: str) -> Claim | None:
    """The common name that this one may stand for, if nothing surer does."""
    if name == "metrics/accuracy_top1":  # Ultralytics, whose metrics are all of the validation
        return Claim("test_accuracy", (0, 0, 0))
    section, slash, rest = name.partition("/")
    claim = _claim(name)
    if claim is None and slash and section.lower() in _SECTIONS:
        claim = _claim(rest)
        return claim and claim._replace(doubt=(*claim.doubt, 1))
    return claim


def _claim(name: str) -> Claim | None:
    words = words_of(name)
    phases = {phase_of(word) for word in words} - {None}
    if len(phases) > 1:
        return None
    is_test = bool(phases - {"train"})
    own = [word for word in words if not phase_of(word)]
    if not is_test and (text := "".join(own)) in _SPEEDS:
        return Claim("speed", (1, len(words)), _SPEEDS[text])
    if not is_test and re.search(r"(?i)/s|per.?s|[^a-z]sec", name) and (rate := _RATE.fullmatch("".join(own))):
        counts_steps = rate[1].startswith(("iter", "step"))
        return Claim("speed", (2 * counts_steps, len(words)), f"{rate[1]}/s")
    core = "".join(word for word in own if word not in _PER_STEP | _AVERAGED | _WHOLE)
    is_per_step, is_averaged = not _PER_STEP.isdisjoint(own), not _AVERAGED.isdisjoint(own)
    if not is_test:
        return Claim("loss", (is_averaged, _LOSSES[core], len(words))) if core in _LOSSES else None
    if is_per_step:
        return None  # One batch of a test is not its result.
    # A model is chosen by its validation. A test set is looked at once, afterwards.
    doubt = ("test" in phases, _LOSSES.get(core, 0), len(words))
    if core in _LOSSES:
        return Claim("test_loss", doubt)
    return Claim("test_accuracy", doubt) if _ACCURACY.fullmatch(core) else None


def common_names(names: Collection[str]) -> dict[str, Claim]:
    """The winners, by their own names. Where two are equally sure, neither gets the common name."""
    has_closing = any(name.endswith("train_runtime") for name in names)
    claims = {name: claim_of(name) for name in names if not (has_closing and _CLOSING.fullmatch(name))}
    known = {name: claim for name, claim in claims.items() if claim}
    return {
        name: claim
        for name, claim in known.items()
        if all(
            claim.doubt < rival.doubt
            for other, rival in known.items()
            if rival.common == claim.common and other != name
        )
    }
