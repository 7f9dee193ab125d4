"""Locks that the kernel releases when their holder dies, and that others can look at without taking.

Looking takes the lock for an instant, in the mode that its holders do not use. So a look is never taken for a holder.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator
from pathlib import Path


class Lock:
    def __init__(self, path: Path, shared: bool = False) -> None:
        self.path, self._shared = path, shared
        self.descriptor: int | None = None

    def take(self) -> bool:
        """Take the lock if it is free. A shared one always is."""
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        while not _try(descriptor, fcntl.LOCK_SH if self._shared else fcntl.LOCK_EX):
            if not self._shared and self.is_held():
                os.close(descriptor)
                return False
            time.sleep(0.001)
        self.descriptor = descriptor
        return True

    @contextlib.contextmanager
    def waited_for(self) -> Iterator[None]:
        """Hold it for a moment's work, after whoever has it now."""
        while not self.take():
            time.sleep(0.005)
        try:
            yield
        finally:
            self.release()

    def release(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def is_held(self) -> bool:
        """Whether anybody holds it, this process included."""
        if not self._shared:
            return not self._admits(fcntl.LOCK_SH)
        return not self._admits(fcntl.LOCK_EX) and self._admits(fcntl.LOCK_SH) and not self._admits(fcntl.LOCK_EX)

    def _admits(self, mode: int) -> bool:
        try:
            descriptor = os.open(self.path, os.O_RDWR)
        except OSError:
            return True
        try:
            return _try(descriptor, mode)
        finally:
            os.close(descriptor)


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
