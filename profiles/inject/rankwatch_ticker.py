"""Calls back once a second, and as the process ends, to write down what the hooks have only noted."""

import _thread
import atexit
import os
import sys
import time
from typing import Callable, List, Optional

import rankwatch_rank
import rankwatch_threads

Callback = Callable[[bool], object]
"""It is told whether this is the last tick."""

_callbacks: List[Callback] = []
_frequent: List[Callable[[], Optional[float]]] = []
MAY_HAVE_THREAD = bool(os.environ.get("RANKWATCH_STACKS"))  # --no-stacks promises a process with no thread of ours.


class _Ticker:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self._second = 0
        self._go_on, self._running = _thread.allocate_lock(), _thread.allocate_lock()
        self._has_thread = MAY_HAVE_THREAD
        if self._has_thread:
            self._go_on.acquire()
            self._running.acquire()
            rankwatch_threads.start(self._run)
        atexit.register(self._finish)
        if "multiprocessing.util" in sys.modules:  # Its forked children run no atexit handlers.
            sys.modules["multiprocessing.util"].Finalize(None, self._finish, exitpriority=0)

    def _run(self) -> None:
        try:
            # On the whole second, so that all ranks report at the same moment and their steps can be compared.
            pause, self._second = 1.0, int(time.time())
            while not self._go_on.acquire(timeout=min(pause, 1.001 - time.time() % 1)):
                self._tick_once_a_second()
                pause = min([callback() or 1.0 for callback in _frequent], default=1.0)
        finally:
            self._running.release()

    def tick_if_due(self) -> None:
        """Without a thread, the job's own calls must serve."""
        if not self._has_thread:
            self._tick_once_a_second()

    def _tick_once_a_second(self) -> None:
        second = int(time.time())
        if second != self._second:
            self._second = second
            _tick(False)

    def _finish(self) -> None:
        """A thread that wakes while Python is taken apart can crash it."""
        if os.getpid() != self.pid:
            return
        if self._has_thread:
            self._has_thread = False
            self._go_on.release()
            self._running.acquire(timeout=1)
        _tick(True)


def _tick(is_last: bool) -> None:
    for callback in _callbacks:
        callback(is_last)


_ticker: Optional[_Ticker] = None


def subscribe(callback: Callback) -> None:
    _callbacks.append(callback)


def call_often(callback: Callable[[], Optional[float]]) -> None:
    """Only where we have a thread. It returns the seconds until its next call, or None if a second will do."""
    _frequent.append(callback)


def ensure_ticking() -> None:
    """Call this after noting something. A process that never trains thus never gets the thread."""
    global _ticker
    if _ticker is None or _ticker.pid != os.getpid():
        if rankwatch_rank.current() is None:
            return
        _ticker = _Ticker()
    _ticker.tick_if_due()
