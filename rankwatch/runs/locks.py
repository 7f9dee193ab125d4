"""Locks that the kernel releases when their holder dies, and that others can look at without taking."""

import fcntl
import os
import time
from pathlib import Path

_PROBE_TRIES = 3


class Lock:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.descriptor: int | None = None

    def take(self, shared: bool = False) -> bool:
        """Take the lock if it is free."""
        descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
        for _ in range(_PROBE_TRIES):
            if _try(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX):
                self.descriptor = descriptor
                return True
            time.sleep(0.001)  # Someone who only looks holds it for an instant.
        os.close(descriptor)
        return False

    def release(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def is_held(self) -> bool:
        """Whether anybody holds it, this process included."""
        try:
            descriptor = os.open(self.path, os.O_RDWR)
        except OSError:
            return False
        try:
            # Twice, since the first try may meet another who only looks.
            return not (_try(descriptor, fcntl.LOCK_EX) or _try(descriptor, fcntl.LOCK_EX))
        finally:
            os.close(descriptor)


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
