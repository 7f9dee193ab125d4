"""Whether a snapshot has all its files: by its writer's marker, or by its likeness to the run's other snapshots."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from functools import cached_property

from msgspec import Struct

from rankwatch.backends.agent.integrity import absent_companions
from rankwatch.backends.protocol.snapshot_files import FoundFile, Pointer
from rankwatch.snapshots.names import holds_state

_TRAINER_STATE = "trainer_state.json"
_TRAINER_FILE = re.compile(r"training_args\.bin|rng_state(?:_\d+)?\.pth")
_NO_WEIGHTS = re.compile(r"\w*config\.json|tokenizer.*|vocab.*|README\.md|training_args\.bin|rng_state.*|scheduler\.pt")
_ORBAX = ("commit_success.txt", "_CHECKPOINT_METADATA")
_RECENT = 5  # A job may start to save more as it goes on, so only this many earlier snapshots set the standard.


class Contents(Struct, eq=False):
    """What one snapshot holds on all hosts together."""

    name: str
    step: int | None
    files: Mapping[str, FoundFile]  # by a name that is the same in each snapshot of the run
    is_dir: bool = False
    shards: Mapping[str, int] = {}  # the rank, by the name of each file that has one
    writers: frozenset[int] = frozenset()  # the ranks that the probe saw save it
    lacks_model: bool = False  # It is only what goes with a model, such as its moving average.
    is_trainers: bool = False  # The probe saw Hugging Face's Trainer save it.
    unfinished_since: float | None = None  # when a save began that the probe did not see end
    pointer: Pointer | None = None
    expected_shards: int = 0  # for when there is nothing to compare it with


class _Marker(Enum):
    SAYS_WHOLE = auto()
    NONE = auto()


class Likeness:
    """Snapshots of one run that should be alike, oldest first."""

    def __init__(self, snapshots: Sequence[Contents]) -> None:
        self._all = snapshots
        self._places = {contents: place for place, contents in enumerate(snapshots)}

    @cached_property
    def _shards(self) -> set[str]:
        return {name for contents in self._all for name in contents.shards}

    @cached_property
    def _has_trainer_state(self) -> bool:
        return any(_TRAINER_STATE in contents.files for contents in self._all)

    def lack_of(self, contents: Contents) -> str | None:
        """What a snapshot lacks, in words. None if it is whole."""
        marker = self._marker(contents)
        if isinstance(marker, str):
            return marker
        if lacking := self._lacking_shard(contents):
            return lacking
        if marker is _Marker.SAYS_WHOLE:
            return None
        if contents.is_dir and all(map(_NO_WEIGHTS.fullmatch, contents.files)):
            return "it holds no weights"
        if contents.lacks_model:
            return "its model is missing"
        is_sound = not contents.is_dir and all(file.is_checked for file in contents.files.values())
        if contents.unfinished_since is not None and not is_sound:
            return "its save did not end"
        return self._unlikeness(contents)

    def _marker(self, contents: Contents) -> _Marker | str:
        """A sentence says that the writer's marker is missing."""
        if not contents.is_dir:
            return _Marker.NONE
        files = contents.files
        if absent := _promised_but_absent(list(files)):
            return f"{absent} is missing"
        is_trainers = self._has_trainer_state or any(map(_TRAINER_FILE.fullmatch, files))
        if contents.is_trainers or (is_trainers and re.fullmatch(r"checkpoint-\d+", contents.name)):
            state = files.get(_TRAINER_STATE)
            # A folder is written in place, so it may hold the marker of an earlier save.
            is_marked = state and state.mtime >= (contents.unfinished_since or 0)
            return _Marker.SAYS_WHOLE if is_marked else f"{_TRAINER_STATE}, which the Trainer writes last, is missing"
        if re.fullmatch(r"global_step\d+|iter_\d{7}", contents.name):
            return self._by_pointer(contents)
        metadata = [file for name, file in files.items() if name.endswith(".metadata") and "/" not in name]
        if metadata and metadata[0].mtime >= (contents.unfinished_since or 0) and not self._has_more(contents):
            return _Marker.SAYS_WHOLE
        is_orbax = contents.name.isdecimal() and any(name in files for name in _ORBAX)
        return _Marker.SAYS_WHOLE if is_orbax else _Marker.NONE

    def _has_more(self, contents: Contents) -> bool:
        """Whether the snapshot before it holds state that torch.distributed.checkpoint's marker does not cover."""
        before = self._earlier(contents)[-1:]
        return any(holds_state(name) and not name.endswith(".distcp") for other in before for name in other.files)

    def _by_pointer(self, contents: Contents) -> _Marker | str:
        """DeepSpeed moves its pointer before every rank has saved, so the pointer never says whole by itself."""
        pointer = contents.pointer
        if pointer is None or pointer.step is None or pointer.step >= (contents.step or 0):
            return _Marker.NONE
        has_gone_back = all(file.mtime < pointer.mtime for file in contents.files.values())
        return _Marker.NONE if has_gone_back else f"its trainer's pointer to the latest has only reached {pointer.step}"

    def _lacking_shard(self, contents: Contents) -> str | None:
        if lacking := sorted(self._shards.difference(contents.files)):
            ranks = {rank for other in self._all for name, rank in other.shards.items() if name == lacking[0]}
            return f"the shard of rank {min(ranks)} is missing"
        ranks = set(contents.shards.values())
        if ranks and len(self._all) == 1:
            expected = max(max(ranks) + 1, 0 if contents.is_dir else contents.expected_shards)
            if gaps := set(range(expected)) - ranks:
                return f"the shard of rank {min(gaps)} is missing"
        return None

    def _earlier(self, contents: Contents) -> Sequence[Contents]:
        place = self._places[contents]
        return self._all[max(0, place - _RECENT) : place]

    def _unlikeness(self, contents: Contents) -> str | None:
        earlier = self._earlier(contents)
        if not earlier:
            return None
        # A report that lies in one snapshot alone is no part of every one.
        counts = Counter(name for other in earlier for name in other.files if len(earlier) > 1 or holds_state(name))
        if lacking := [
            name for name, count in counts.items() if 2 * count > len(earlier) and name not in contents.files
        ]:
            name = min(lacking).replace("#", str(contents.step), 1)
            return f"it lacks {name}, which the run's other snapshots have"
        silent = frozenset.intersection(*(other.writers for other in earlier)) - contents.writers
        return f"rank {min(silent)} has not saved its part" if silent and contents.writers else None


def _promised_but_absent(names: Sequence[str]) -> str | None:
    folders: dict[str, set[str]] = {}
    for folder, name in map(posixpath.split, names):
        folders.setdefault(folder, set()).add(name)
    for folder, inside in folders.items():
        shards = {found[1] for name in inside if (found := re.fullmatch(r"(__\d+)_\d+\.distcp", name))}
        has_own_metadata = shards and all(f"{shard}.metadata" in inside for shard in shards)
        for name in absent_companions(inside):
            if not (name == ".metadata" and has_own_metadata):
                return posixpath.join(folder, name)
    return None
