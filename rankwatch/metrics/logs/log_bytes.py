"""A growing log file as runs of whole lines, from either end, in bounded memory."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rankwatch.metrics.parsing.formats import LONGEST_LINE

_BLOCK = 1 << 16


class Revision(NamedTuple):
    generation: int  # changes when the log is truncated or replaced, which voids all positions
    size: int


class LogBytes:
    """A growing file, cut at its newlines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._seen = (0, 0)
        self._generation = 0
        # Long stretches with no newline, each from the start of its line. Without them every look would scan again.
        self._stretches: dict[int, int] = {}

    def inode_and_size(self) -> tuple[int, int]:
        try:
            status = self.path.stat()
        except OSError:
            return 0, 0
        return status.st_ino, status.st_size

    def revision(self) -> Revision:
        inode, size = self.inode_and_size()
        if size < self._seen[1] or (self._seen[1] and inode != self._seen[0]):
            self._generation += 1
            self._stretches = {}
        self._seen = (inode, size)
        return Revision(self._generation, size)

    def read(self, start: int, end: int) -> bytes:
        try:
            descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                return os.pread(descriptor, end - start, start)
            finally:
                os.close(descriptor)
        except OSError:
            return b""

    def line_start(self, offset: int) -> int:
        """Just after the last newline before this offset."""
        start, step = offset, 512
        while start > 0:
            if (
                known := next((low for low, high in self._stretches.items() if low <= start <= high), None)
            ) is not None:
                start = known
                break
            low = max(0, start - step)
            found = self.read(low, start).rfind(b"\n")
            start, step = low + found + 1, min(step * 8, _BLOCK * 4)
            if found >= 0:
                break
        self._remember(start, offset)
        return start

    def _line_end(self, start: int, limit: int) -> int:
        end = self._stretches.get(start, start)
        while end < limit and (data := self.read(end, min(limit, end + _BLOCK * 4))):
            if (found := data.find(b"\n")) >= 0:
                self._remember(start, end + found)
                return end + found + 1
            end += len(data)
        self._remember(start, end)
        return min(end, limit)

    def _remember(self, start: int, end: int) -> None:
        if end - start >= _BLOCK and end > self._stretches.get(start, 0):
            self._stretches = dict(list(self._stretches.items())[-63:]) | {start: end}

    def _abridged(self, start: int, end: int) -> bytes:
        """Enough of a line longer than a block to display it: its last redraw, or else its beginning."""
        tail = self.read(max(start, end - _BLOCK // 2), end).removesuffix(b"\n")
        if b"\r" in tail.rstrip(b"\r"):
            return tail
        return self.read(start, start + LONGEST_LINE + 1).replace(b"\r", b" ")

    def blocks(self, low: int, high: int, backwards: bool) -> Iterator[tuple[int, bytes]]:
        """Runs of whole lines with their offsets, between two offsets that are the edges of lines."""
        while low < high:
            start, end = (max(low, high - _BLOCK), high) if backwards else (low, min(high, low + _BLOCK))
            data = self.read(start, end)
            if len(data) < end - start:
                return  # truncated under us
            if start > low:
                cut = data.find(b"\n", 0, -1) + 1
                start = start + cut if cut else self.line_start(end - 1)
                data = data[cut:] if cut else self._abridged(start, end)
            elif end < high:
                cut = data.rfind(b"\n") + 1
                end = start + cut if cut else max(end, self._line_end(start, high))
                data = data[:cut] if cut else self._abridged(start, end)
            yield start, data
            low, high = (low, start) if backwards else (end, high)
