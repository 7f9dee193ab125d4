"""How the probe reports: one line of JSON for each record, appended to KEY.probe beside the rank's log.

    @records.hook
    def on_save(path):
        records.write("save", path=path)

rankwatch/metrics/probe/records.py is the other end, and lists the kinds.
"""

import functools
import json
import os
import time
from typing import TYPE_CHECKING, Callable, Dict, Optional, Tuple, TypeVar

import rankwatch_rank

if TYPE_CHECKING:
    from typing import ParamSpec

    Given = ParamSpec("Given")

Result = TypeVar("Result")

_LONGEST_RECORD = 1 << 18  # The reader skips longer lines.
_folder = os.environ.get("RANKWATCH_PROBE")
_encode = json.JSONEncoder(separators=(",", ":")).encode


class _File:
    """It takes no lock and keeps no buffer, so a fork or a kill can come at any moment."""

    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._identity = self._identify()
        self._is_cut_off = False

    def _identify(self) -> Optional[Tuple[int, int]]:
        try:
            status = os.fstat(self._descriptor)
        except OSError:
            return None
        return status.st_dev, status.st_ino

    def is_open(self) -> bool:
        """A job may close descriptors that are not its own, and get their numbers for other files."""
        return self._identify() == self._identity

    def append(self, line: bytes) -> None:
        if self._is_cut_off:  # by a full disk
            line = b"\n" + line
        self._is_cut_off = os.write(self._descriptor, line) < len(line)


_files: Dict[str, _File] = {}


def write(kind: str, **fields: object) -> int:
    """Append a record, if this process is a rank. Returns the bytes written: none if the disk refuses them.

    The file is never trimmed, so the caller must bound how often it writes.
    """
    key = rankwatch_rank.key()
    if key is None or not _folder:
        return 0
    line = _encode({"kind": kind, "at": round(time.time(), 3), "pid": os.getpid(), **fields}).encode() + b"\n"
    if len(line) > _LONGEST_RECORD:
        raise ValueError(f"a {kind} record of {len(line)} bytes is too long")
    try:
        if key not in _files or not _files[key].is_open():
            _files[key] = _File(os.path.join(_folder, key + ".probe"))
        _files[key].append(line)
    except OSError:
        return 0
    return len(line)


def report_fault(name: str, error: BaseException) -> None:
    """The run's warnings show it. The job's own log stays as it would be without us."""
    write("fault", hook=name, error=f"{type(error).__name__}: {error}"[:300])


def hook(function: "Callable[Given, Result]") -> "Callable[Given, Optional[Result]]":
    """For all code of ours that the job calls. At its first error it is reported, and from then on it does nothing."""
    has_failed = False

    @functools.wraps(function)
    def guarded(*args: "Given.args", **kwargs: "Given.kwargs") -> Optional[Result]:
        nonlocal has_failed
        if has_failed:
            return None
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if _is_from_signal_handler(error):
                raise
            has_failed = True
            report_fault(f"{function.__module__}.{function.__name__}", error)
            return None

    return guarded


def _is_from_signal_handler(error: Exception) -> bool:
    """A job's handler runs wherever the main thread is. What it raises, to save and stop, must reach the job."""
    import signal
    import traceback

    handlers = (signal.getsignal(number) for number in range(1, signal.NSIG))
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))
