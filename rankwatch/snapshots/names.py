"""What the names of a run's files say of how they belong together."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from rankwatch.metrics.snapshot_names import base_name, is_companion_name, is_snapshot_name, numbers_in

_RANK = re.compile(r"(?i)(?<![a-z])(?:rank|shard|worker|gpu|proc|process|node)[-_=.]?(\d{1,6})(?!\d)")
_LAST_NUMBER = re.compile(r"(?<=[-_.])(\d{1,6})(?=(?:\.[A-Za-z]\w*)+$)")
_RANK_MARK = "<>"
_SIDE_WORDS = r"ema|swa|opt|optim|optimi[sz]er|sched|scheduler|rng|scaler|amp|meta|extra|sampler|dataloader"
_PLAIN_WORDS = r"models?|weights|params|net|ckpt|chkpt|checkpoint|snapshot|states?|dict|global|steps?|iter\w*|epoch|ep"
_IS_SIDE = re.compile(rf"(?i)(?<![a-z])(?:{_SIDE_WORDS})(?![a-z])")
_NOT_THE_OWNER = re.compile(
    rf"(?i)(?:\.[a-z]\w*)+$|-\d+-of-\d+|[a-z]*[-_=.]?{_RANK_MARK}|(?<![a-z])(?:{_SIDE_WORDS}|{_PLAIN_WORDS})(?![a-z])"
)
_PER_RANK = re.compile(r"(?:rng_state|random_states)_\d|-of-\d|__\d")
_STANDING = re.compile(r"(?i)(?<![a-z])(?:best|last|latest|final)(?![a-z])")
_STEP_FOLDER = re.compile(r"(?i)(?:checkpoint|ckpt|snapshot|global_?step|step|iter|iteration|epoch)[-_=]?\d+")
_STATE_FILE = re.compile(r"(?i)\.(?:pth?|tar|ckpt|bin|pkl|pickle|np[yz]|safetensors|distcp|params|h5|msgpack|states)$")
_TEMPORARY = re.compile(r"(?i)^\.|(?:^|[-_.])(?:te?mp\w*|part|partial|incomplete)(?:$|[-_.])")


class Name(Struct, frozen=True):
    """Of `ck/ema_step200_rank1.pt`, say."""

    folder: str  # ck
    plain: str  # ema_step200_rank.pt
    pattern: str  # ema_step#_rank<>.pt
    rank: int | None
    step: int | None  # as it is shown: an epoch, where the name has no step
    count: tuple[int | None, int | None]  # its epoch and its step
    owner: str  # what is left without the words that any job's files have
    standing: str  # best, last and the like
    is_side: bool  # It names something that goes with a model.

    @property
    def shape(self) -> str:
        """The pattern, whatever scores and other numbers it holds."""
        return re.sub(r"\d+(?:\.\d+)?", "#", self.pattern)


@lru_cache(1 << 16)
def _parse(path: str, rank_at: tuple[int, int] | None) -> Name:
    rank = None
    if rank_at:
        start, end = rank_at
        rank, path = int(path[start:end]), path[:start] + _RANK_MARK + path[end:]
    folder, name = posixpath.split(path)
    plain = re.sub(rf"[-_.]?{_RANK_MARK}", "", name)
    numbers = numbers_in(plain)
    counted = numbers.step if numbers.step is not None or numbers.epoch is not None else numbers.bare
    pattern = name
    for number in (counted, numbers.epoch):
        if number is not None:
            pattern = re.sub(rf"(.*)(?<!\d)0*{number}(?!\d)", r"\1#", pattern, count=1)
    owner = " ".join(re.findall(r"[^\W_]+", _NOT_THE_OWNER.sub(" ", pattern)))
    standing = " ".join(_STANDING.findall(name)).lower()
    is_side = bool(_IS_SIDE.search(name)) or is_companion_name(name)
    return Name(folder, plain, pattern, rank, numbers.shown, (numbers.epoch, counted), owner, standing, is_side)


class Names:
    """Reads names together, since a number is a rank only where the others bear that out."""

    def __init__(self, paths: Iterable[str], writers: Iterable[tuple[str, int | None]] = ()) -> None:
        """`writers` pairs paths with the ranks that are said to have saved them."""
        # The rank of a LoRA adapter is labelled as one too, but is never 0.
        labelled = (_parse(path, span) for path in paths if (span := _labelled_rank(path)))
        self._sharded = {(name.folder, name.owner) for name in labelled if name.rank == 0}
        savers = defaultdict[str, set[tuple[int, int | None]]](set)
        for path, rank in writers:
            if last := _LAST_NUMBER.search(path):
                savers[_without_digits(path)].add((int(last[1]), rank))
        self._end_in_rank = {
            shape for shape, pairs in savers.items() if len(pairs) > 1 and all(last == rank for last, rank in pairs)
        }

    def rank_at(self, path: str) -> tuple[int, int] | None:
        if span := _labelled_rank(path):
            name = _parse(path, span)
            return span if (name.folder, name.owner) in self._sharded else None
        last = _LAST_NUMBER.search(path) if self._end_in_rank else None
        return last.span(1) if last and _without_digits(path) in self._end_in_rank else None

    def of(self, path: str) -> Name:
        return _parse(path, self.rank_at(path))


def _labelled_rank(path: str) -> tuple[int, int] | None:
    """In the name, or in its folder's."""
    start = len(posixpath.dirname(posixpath.dirname(path)))
    found = list(_RANK.finditer(path, start))
    return found[-1].span(1) if found else None


def _without_digits(path: str) -> str:
    return re.sub(r"\d+", "#", path)


def shard_of(name: str) -> int | None:
    """The rank in the name of a file inside a snapshot's folder."""
    found = _RANK.search(name) or re.search(r"(?:^|/)__(\d+)_\d+\.distcp$", name)
    return int(found[1]) if found else None


def without_step(names: Sequence[str], step: int | None) -> list[str]:
    """The names of the files in a snapshot's folder, as they are in each of the run's snapshots."""
    alike = Counter(map(_without_digits, names))

    def general(name: str) -> str:
        numbers = numbers_in(name)
        # Files that differ only by a number are counted by it, though one of them may equal the step.
        is_counted = alike[_without_digits(name)] > 1 or _PER_RANK.search(name)
        if step is not None and step in (numbers.step, numbers.epoch, None if is_counted else numbers.bare):
            name = re.sub(rf"(?<!\d)0*{step}(?!\d)", "#", name, count=1)
        return re.sub(r"\d+\.\d+", "#", name)

    return list(map(general, names))


def is_step_folder(name: str) -> bool:
    """Whether a folder's name says nothing but that it holds one step."""
    return bool(_STEP_FOLDER.fullmatch(name))


def may_be_snapshot(name: str, is_folder: bool) -> bool:
    """Orbax names its folders with the step alone."""
    return is_snapshot_name(name, is_folder) or (is_folder and name.isascii() and name.isdecimal())


def holds_state(name: str) -> bool:
    return bool(_STATE_FILE.search(name))


def is_temporary(path: str) -> bool:
    return bool(_TEMPORARY.search(base_name(path)))
