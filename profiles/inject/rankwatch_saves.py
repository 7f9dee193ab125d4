"""Reports a rank's saves and loads. Each framework's file says which of its calls those are."""

import functools
import os
import stat
import time
from typing import Callable, List, NamedTuple, Optional, Set

import rankwatch_patching as patching
import rankwatch_rank
import rankwatch_records as records

_MOST_SAVES, _MOST_LOADS = 50000, 20
_HOLD_S = 5


class Save(NamedTuple):
    path: object  # a name, or an open file
    step: Optional[int] = None
    trainer: Optional[str] = None
    resumable: bool = False


class _State:
    def __init__(self) -> None:
        self.updates = self.saves = 0
        self.log_from: Optional[int] = None
        self.has_saved_since_update = False
        self.under_way: List[str] = []
        self.loaded: Set[str] = set()
        self.must_prove_resume = bool(os.environ.get("RANKWATCH_RESUME_CHECK"))


_state = _State()


def local_path(target: object) -> Optional[str]:
    """None for a buffer, and for a URL."""
    name = target if isinstance(target, (str, os.PathLike)) else getattr(target, "name", None)
    if not isinstance(name, (str, os.PathLike)):
        return None
    path = os.fsdecode(name)
    return None if "://" in path or path.startswith("/dev/") else os.path.abspath(path)


def _log_position() -> Optional[int]:
    """The offset of standard output. It costs no call to a file server, as a stat would."""
    try:
        return os.lseek(1, 0, os.SEEK_CUR)
    except OSError:
        return None


def note_optimizer_step() -> None:
    """What the rank prints from one optimizer step to the next is about one state of the model."""
    _state.updates += 1
    _state.log_from = _log_position()
    if _state.has_saved_since_update:
        _state.has_saved_since_update = False
        records.write("trained_on", log_at=_state.log_from)


def note_load(target: object) -> None:
    """A job may load thousands of data files, so past the first few only its snapshot is reported."""
    path = local_path(target)
    if path is None or path in _state.loaded:
        return
    is_snapshot = os.path.basename(os.environ.get("RANKWATCH_SNAPSHOT", "/")) in path.split("/")[1:]
    _state.must_prove_resume &= not is_snapshot
    if len(_state.loaded) < _MOST_LOADS * (2 if is_snapshot else 1):
        _state.loaded.add(path)
        records.write("load", path=path)


def _begin(save: Optional[Save]) -> Optional[str]:
    path = local_path(save.path) if save else None
    if not save or not path or _state.saves >= _MOST_SAVES or rankwatch_rank.current() is None:
        return None
    if any(path == outer or path.startswith(outer + "/") for outer in _state.under_way):
        return None  # It is a part of a trainer's save.
    _state.saves, _state.has_saved_since_update = _state.saves + 1, True
    records.write(
        "save_begun",
        path=path,
        step=save.step,
        updates=_state.updates,
        trainer=save.trainer,
        resumable=save.resumable,
        log_from=_state.log_from,
        log_at=_log_position(),
    )
    if _state.must_prove_resume:  # The supervisor gets the time to stop a restart that is about to overwrite its work.
        _state.must_prove_resume = False
        time.sleep(_HOLD_S)
    _state.under_way.append(path)
    return path


@records.hook
def _end(path: str, has_returned: bool) -> None:
    _state.under_way.remove(path)
    if not has_returned:
        return
    try:
        status = os.stat(path)
    except OSError:  # Another rank writes it, on a disk that this host does not see.
        records.write("save_ended", path=path)
        return
    stamp = {} if stat.S_ISDIR(status.st_mode) else {"size": status.st_size, "mtime": status.st_mtime}
    records.write("save_ended", path=path, inode=status.st_ino, **stamp)


def report_saves(owner: object, name: str, describe: Callable[..., Optional[Save]]) -> None:
    """`describe` is given the call's arguments. It returns None for what is no snapshot."""
    call = getattr(owner, name)

    @records.hook
    @functools.wraps(describe)
    def begin(*args: object, **kwargs: object) -> Optional[str]:
        return _begin(describe(*args, **kwargs))

    @functools.wraps(call)
    def save(*args: object, **kwargs: object) -> object:
        path, has_returned = begin(*args, **kwargs), False
        try:
            result = call(*args, **kwargs)
            has_returned = True
            return result
        finally:
            if path:
                _end(path, has_returned)

    setattr(owner, name, save)


def report_loads(owner: object, name: str, source: Callable[..., object]) -> None:
    """`source` is given the call's arguments, and returns what is read."""

    @records.hook
    @functools.wraps(source)
    def note(*args: object, **kwargs: object) -> None:
        note_load(source(*args, **kwargs))

    patching.call_after(owner, name, note)


def snapshot_for(trainer: str) -> Optional[str]:
    """What a restart wants this trainer to resume from."""
    return os.environ.get("RANKWATCH_SNAPSHOT") if os.environ.get("RANKWATCH_RESUME") == trainer else None
