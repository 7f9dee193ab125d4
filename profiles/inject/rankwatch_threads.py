"""Starting a thread of ours that the job does not notice."""

import _thread
import posix  # gevent and eventlet replace the functions of `os`.
import sys

TYPE_CHECKING = False  # `typing` is too slow to import in every Python
if TYPE_CHECKING:
    import signal
    from typing import Callable, List
else:
    import _signal as signal  # `signal` itself imports enum, which takes milliseconds

_FORK_WARNING = r"This process \(pid=\d+\) is multi-threaded, use of fork"
_started_in: "List[int]" = []  # a pid for each of our threads


def start(work: "Callable[[], None]") -> None:
    # A thread inherits the mask. With all signals blocked in ours, they reach the job's threads as before.
    real_time = range(signal.SIGRTMIN, signal.SIGRTMAX + 1) if hasattr(signal, "SIGRTMIN") else ()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [*range(1, 32), *real_time])
    try:
        _thread.start_new_thread(work, ())  # `threading` would list it among the job's own.
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if sys.version_info >= (3, 12) and not _started_in:
        posix.register_at_fork(before=_hide_from_fork_warning)
    _started_in.append(posix.getpid())


def _hide_from_fork_warning() -> None:
    """Python warns of a fork in a process with threads. It should only if the job has threads of its own."""
    try:
        import re
        import warnings

        ours = ("ignore", re.compile(_FORK_WARNING), DeprecationWarning, None, 0)
        filters: list = warnings.filters  # type: ignore[assignment,type-arg]
        if ours in filters:
            filters.remove(ours)
        our_threads = _started_in.count(posix.getpid())
        if our_threads and len(posix.listdir("/proc/self/task")) == 1 + our_threads:
            filters.insert(0, ours)
    except Exception:
        return  # A needless warning is better than our traceback.
