"""Doing costly work only as often as can be afforded."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Pace:
    """`if pace.is_due(revision): with pace.working(revision): ...` takes at most `share` of a core."""

    def __init__(self, share: float = 0.03, shortest_s: float = 0.5) -> None:
        self._share, self._shortest_s = share, shortest_s
        self._done: object = None
        self._next = 0.0

    def is_due(self, revision: object) -> bool:
        return revision != self._done and time.monotonic() >= self._next

    @contextmanager
    def working(self, revision: object) -> Iterator[None]:
        began = time.thread_time()
        yield
        self._done = revision
        self._next = time.monotonic() + max(self._shortest_s, (time.thread_time() - began) / self._share)

    def hurry(self) -> None:
        """The user is waiting: it is due now."""
        self._done, self._next = None, 0
