"""What the words before a number mean: a loss, an accuracy, a speed, a step, in training or in a test."""

import re
from functools import lru_cache
from typing import NamedTuple

from rankwatch.metrics.series import Better

COMMON = ("speed", "loss", "test_loss", "test_accuracy")

_PHASES = {
    **dict.fromkeys(("train", "training", "tr", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "validating", "dev"), "val"),
    **dict.fromkeys(("eval", "evaluation", "evaluate", "evaluating"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_NEUTRAL = frozenset(("lm", "step", "batch", "minibatch", "iter", "total", "reduced", "value", "cur", "curr"))
_NEUTRAL |= {"current", "set", "overall", "global", "metrics", "the"}
_AVERAGED = frozenset(("avg", "ave", "average", "averaged", "mean", "running", "smoothed", "smooth", "epoch", "ema"))
_NOT_CURRENT = frozenset(("best", "final", "min", "max", "lowest", "highest", "prev", "previous", "target", "initial"))
# Words that make a loss one of several, as in `kl loss`.
_LOSS_PARTS = frozenset(("kl", "aux", "box", "cls", "reg", "mask", "recon", "content", "style", "balancing", "packet"))
_LOSS_PARTS |= {"g", "d", "gen", "disc", "generator", "discriminator", "policy", "actor", "critic", "z"}
_QUALIFIERS = _NEUTRAL | _AVERAGED | _NOT_CURRENT | _PHASES.keys()

_THINGS = r"samples?|images?|imgs?|im|examples?|ex|tokens?|toks?|seqs?|sequences|sentences|words|frames|items"
_STEPS = r"its?|iters?|iterations|steps?|batch(?:es)?|updates"
RATE_UNIT = rf"(?:{_THINGS}|{_STEPS})(?: ?/ ?| per )s(?:ec(?:ond)?)?\b(?:/(?:gpu|device))?"
_RATE_NAME = re.compile(rf"(?:^|_)({_THINGS}|{_STEPS})_?(?:per)?_?s(?:ec(?:ond)?)?(?:_(?:per_)?(?:gpu|device))?$")
_STEP_RATE = re.compile(rf"(?:global_)?(?:{_STEPS})\b")
_SPEED_WORDS = {"speed": None, "throughput": None, "ips": "images/s", "tps": "tokens/s", "wps": "words/s"}
# A lower grade is a surer reading.
_KINDS = {
    "loss": ("loss", 0),
    "losses": ("loss", 1),
    **dict.fromkeys(("crossentropy", "ce", "celoss", "nll", "nllloss", "cost", "softmaxcrossentropy"), ("loss", 4)),
    "crossentropyloss": ("loss", 3),
    **dict.fromkeys(("accuracy", "acc"), ("accuracy", 0)),
    **dict.fromkeys(("top1", "acc1", "prec1", "top1acc", "acctop1"), ("accuracy", 1)),
    **dict.fromkeys(("top1accuracy", "accuracytop1", "accuracy1"), ("accuracy", 1)),
    **dict.fromkeys(("categoricalaccuracy", "sparsecategoricalaccuracy", "binaryaccuracy"), ("accuracy", 2)),
}
_POSITIONS = {
    **dict.fromkeys(("global_step", "globalstep", "num_updates", "global_steps"), ("step", 0)),
    **dict.fromkeys(("step", "iter", "iteration", "itr"), ("step", 1)),
    **dict.fromkeys(("batch", "batch_idx", "batch_id", "it", "steps", "iters", "update", "minibatch"), ("step", 2)),
    **dict.fromkeys(("epoch", "epoch_num", "epoch_id"), ("epoch", 0)),
    "ep": ("epoch", 1),
}
_NOT_A_POSITION = frozenset(("per", "best", "max", "total", "last", "start", "warmup", "every", "of", "from", "num"))
_LOWER = re.compile(
    r"loss|entropy|err|ppl|perplexity|nll|bpb|bpc|(?<![a-z])(?:r?mse|mae|[wc]er|fid|lpips|niqe)(?![a-z])"
)
_HIGHER = re.compile(
    r"acc|ndcg|top.?\d|prec|recall|iou|dice|f1|fscore|auc|bleu|rouge|psnr|ssim|reward|detection_eval|(?<![a-z])m?ap(?![a-z])"
)
_PARTS = re.compile(r"[_./@ -]+")


class Meaning(NamedTuple):
    kind: str  # loss, accuracy, speed, step, epoch or other
    name: str  # the log's own
    phase: str | None = None  # train, val or test, if the label says
    grade: int = 0
    averaged: bool = False
    unit: str | None = None


def phase_of(word: str) -> str | None:
    return _PHASES.get(word.lower().rstrip("."))


@lru_cache(1024)
def understand(words: tuple[str, ...]) -> Meaning:
    """Read a label from its end: `INFO val loss` is a test loss, and `loss scale` is a scale."""
    last = words[-1].lower().rstrip(".")
    before = words[-2].lower() if len(words) > 1 else ""
    position = _POSITIONS.get(last.rpartition("/")[2].lstrip("_").removeprefix("train_"))
    if position and before not in _NOT_A_POSITION and (last.count("/") == 0 or last.startswith("train")):
        return Meaning(position[0], last, grade=0 if before == "global" else position[1])
    if last in _PHASES and before in ("loss", "acc", "accuracy"):
        return understand((last, before))
    start = len(words) - (2 if last in ("value", "entropy", "acc", "accuracy") and _joins(before, last) else 1)
    while start and words[start - 1].lower().rstrip(".") in _QUALIFIERS:
        start -= 1
    name = "_".join(words[start:]).rstrip(".")
    parts = _PARTS.split(name.lower())
    phase = next((_PHASES[part] for part in parts if part in _PHASES), None)
    core = "".join(part for part in parts if part not in _QUALIFIERS)
    averaged = not _AVERAGED.isdisjoint(parts)
    grade = 3 * averaged + (not _NEUTRAL.isdisjoint(parts))
    if not _NOT_CURRENT.isdisjoint(parts):
        return Meaning("other", name, phase)
    if core in _KINDS and not (core == "cost" and before == "time"):
        kind, sureness = _KINDS[core]
        if start and kind == "loss" and words[start - 1].lower() in _LOSS_PARTS:
            return Meaning("other", "_".join(words[start - 1 :]), phase)
        if start and not grade and not phase:  # `main loss` gives way to `loss` on the same line
            return Meaning(kind, "_".join(words[start - 1 :]), phase, sureness + 2)
        return Meaning(kind, name, phase, grade + sureness, averaged)
    if core in _SPEED_WORDS:
        return Meaning("speed", name, phase, grade, averaged, _SPEED_WORDS[core])
    label = "_".join(words)
    if (rate := _RATE_NAME.search(label.lower().replace("/", "_"))) and re.search(r"(?i)/s|per_?s|_sec", label):
        unit = last if "/" in last and not phase else f"{rate[1]}/s"
        return Meaning("speed", name if len(words) < 3 else label, phase, grade + 1, averaged, unit)
    return Meaning("other", label.rstrip("."), phase)


def _joins(before: str, last: str) -> bool:
    endings = {"value": ("loss", "ppl"), "entropy": ("cross",)}.get(last, ("top1", "top-1", "top5", "top-5"))
    return before.endswith(endings)


def counts_steps(unit: str | None) -> bool:
    """Steps a second are the same on every rank, so they are never summed."""
    return bool(unit and _STEP_RATE.match(unit))


@lru_cache(1024)
def better_of(name: str) -> Better:
    name = name.lower()
    if "scale" in name or "weight" in name:
        return None
    return "min" if _LOWER.search(name) else "max" if name == "speed" or _HIGHER.search(name) else None


@lru_cache(1024)
def is_test(name: str) -> bool:
    return any(_PHASES.get(part) in ("val", "test") for part in _PARTS.split(name.lower()))
