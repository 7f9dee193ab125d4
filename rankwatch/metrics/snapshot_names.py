"""The numbers in a snapshot's name."""

import re
from functools import lru_cache
from typing import NamedTuple

_EXTENSION = re.compile(r"(?:\.[A-Za-z][A-Za-z0-9]*)+$")
_STEP = re.compile(r"(?i)(?<![a-z])(?:global_?step|steps?|iter(?:ation|s)?|it|updates?|ba)[-_=.]?(\d{1,15})(?!\d)")
_EPOCH = re.compile(r"(?i)(?<![a-z])(?:epochs?|ep|e)[-_=.]?(\d{1,15})(?!\d)")
_SCORE = re.compile(r"(?<![\d.])\d+\.\d+(?:e-?\d+)?|\d{4}-\d\d-\d\d(?:[-_T]\d\d[-_:]\d\d(?:[-_:]\d\d)?)?")
# Digits that end a word, as in resnet50, are no step, unless the word says what the file is.
_BARE = re.compile(r"(?i)(?:^|[-_.=]|checkpoint|ckpt|chkpt|model|snapshot|weights|net)(?<!resnet)(\d{1,15})(?=$|[-_.])")

# A rank, a size, a seed or a date is no step either.
_NO_STEP = re.compile(
    r"(?i)(?:patch|window)\d+[-_]\d+"
    r"|(?<![a-z])(?:rank|shard|worker|gpu|proc|process|node|tp|pp|seed|fold|size|res|img|dim|bs|batch_?size|v|version)[-_=.]\d+"
    r"|(?<!\d)20\d\d_?(?:0[1-9]|1[0-2])_?(?:0[1-9]|[12]\d|3[01])(?:[-_T]\d\d_?\d\d(?:_?\d\d)?)?(?!\d)"
    r"|(?<=resnet)[-_](?:18|34|50|101|152)(?!\d)"
)


class Numbers(NamedTuple):
    step: int | None = None  # labelled as one
    epoch: int | None = None
    bare: int | None = None

    @property
    def shown(self) -> int | None:
        """The snapshot's step, as people see it."""
        return next((number for number in self if number is not None), None)


def base_name(path: str) -> str:
    return re.split(r"[/\\]", path.rstrip("/\\"))[-1]


@lru_cache(4096)
def numbers_in(path: str) -> Numbers:
    stem = _SCORE.sub("", _EXTENSION.sub("", base_name(path)))
    if path.endswith(".params") and (bare := _BARE.findall(stem)):  # MXNet adds the number to any prefix
        return Numbers(bare=int(bare[-1]))
    steps, epochs, bare = _STEP.findall(stem), _EPOCH.findall(stem), _BARE.findall(_NO_STEP.sub("", stem))
    return Numbers(*(int(found[-1]) if found else None for found in (steps, epochs, bare)))


def counts_epochs(path: str) -> bool:
    """Whether the number that is shown for this snapshot is an epoch, as MXNet's is."""
    numbers = numbers_in(path)
    return numbers.step is None and (numbers.epoch is not None or path.endswith(".params"))


_MODEL_FILE = re.compile(
    r"(?i)\.(?:caffemodel(?:\.h5)?|params|pth?|pth\.tar|ckpt|safetensors|h5|hdf5|keras|pdparams|msgpack|nemo|npz|bin)$"
    r"|\.?ckpt-\d+\.index$"
)
_MODEL_FOLDER = re.compile(
    r"(?i)(?:.*[-_])?(?:checkpoint|ckpt|snapshot|global_?step|step|iter|epoch)[-_=]?\d[^.]*(?:\.ckpt)?"
)
_COMPANION = re.compile(
    r"(?i)^\.|\.solverstate|optim|scheduler|rng_state|(?:^|[-_.])(?:te?mp|partial|incomplete)(?:$|[-_.])|-\d+-of-\d+\."
)


_NO_MODEL = re.compile(
    r"(?i)(?<![a-z])(?:tokeni[sz]er|token_bytes|tokens|vocab\w*|spiece|shards?|dataset|data|cached?|features|stats|"
    r"predictions|preds|samples|scaler|training_args)(?![a-z])"
)


def holds_no_model(name: str) -> bool:
    """Whether it names a tokenizer, a shard or other data that is saved as models are."""
    says_model = re.search(r"(?i)model|ckpt|checkpoint|weights|best|last|final", _EXTENSION.sub("", name))
    if not _NO_MODEL.search(name) or (says_model and "shard" not in name.lower()):
        return False
    numbers = numbers_in(name)
    return numbers.step is None and numbers.epoch is None and not name.endswith((".params", ".caffemodel"))


def is_snapshot_name(name: str, is_folder: bool) -> bool:
    if _COMPANION.search(name) or holds_no_model(name):
        return False
    if is_folder:
        return bool(_MODEL_FOLDER.fullmatch(name))
    # Data files have these two endings too.
    needs_word = name.lower().endswith((".npz", ".bin"))
    return bool(_MODEL_FILE.search(name)) and not (needs_word and not re.search("model|ckpt|checkpoint", name))


def is_companion_name(name: str) -> bool:
    """Whether it names a file that goes with a snapshot, such as the optimizer's state."""
    return bool(_COMPANION.search(name))
