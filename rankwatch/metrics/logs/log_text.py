"""Logs as lines to display, read straight from their files: no index, bounded memory, and no file left open."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, Protocol

from rankwatch.metrics.logs.log_bytes import LogBytes, Revision
from rankwatch.metrics.parsing.formats import LONGEST_LINE
from rankwatch.store.attempt import ORDER_RECORD
from rankwatch.text import matcher, printable

_PLAIN_BYTES = bytes(range(32, 127)) + b"\r\n"
_RECORDS_AT_ONCE = 512
_OFFSET_BITS = 64


class LogLine(NamedTuple):
    position: int  # grows down the log; 0 is at or before the first line
    text: str  # printable
    label: str = ""


class LogText(Protocol):
    """Every call may wait for a disk. A file that cannot be read has no lines."""

    def revision(self) -> Revision:
        """Cheap, and different whenever the lines may be."""

    def before(self, position: int | None, count: int) -> list[LogLine]:
        """The last `count` lines above a position, top first. None is the end of the log."""

    def after(self, position: int, count: int) -> list[LogLine]:
        """The first `count` lines from a position on, the one at it included."""

    def find(self, needle: str, position: int | None, backwards: bool, cancelled: Callable[[], bool]) -> LogLine | None:
        """The nearest line that shows `needle`, among those that `before` (if backwards) or `after` would give."""


def last_redraw(raw: bytes) -> bytes:
    """What a terminal is left showing of a line with carriage returns."""
    while True:
        raw, _, last = raw.rstrip(b"\r").rpartition(b"\r")
        if not raw or printable(last[:LONGEST_LINE].decode("utf-8", "replace")).strip():
            return last


def _display(raw: bytes) -> str:
    if b"\r" in raw:
        raw = last_redraw(raw)
    return printable(raw[:LONGEST_LINE].decode("utf-8", "replace")) + ("…" if len(raw) > LONGEST_LINE else "")


def _split(start: int, block: bytes, backwards: bool) -> Iterator[tuple[int, bytes]]:
    lines = []
    for raw in block.removesuffix(b"\n").split(b"\n"):
        lines.append((start, raw))
        start += len(raw) + 1
    return reversed(lines) if backwards else iter(lines)


class _Text:
    """The protocol, given a way to walk over blocks of lines."""

    def _walk(self, position: int | None, backwards: bool) -> Iterator[tuple[int, bytes, str]]:
        """(position, lines, label) for each block; an empty block is only a chance to cancel."""
        raise NotImplementedError

    def _lines(self, position: int | None, backwards: bool) -> Iterator[LogLine]:
        for start, block, label in self._walk(position, backwards):
            for at, raw in _split(start, block, backwards) if block else ():
                yield LogLine(at, _display(raw), label)

    def before(self, position: int | None, count: int) -> list[LogLine]:
        return list(islice(self._lines(position, True), count))[::-1]

    def after(self, position: int, count: int) -> list[LogLine]:
        return list(islice(self._lines(position, False), count))

    def find(self, needle: str, position: int | None, backwards: bool, cancelled: Callable[[], bool]) -> LogLine | None:
        pattern, folded = matcher(needle), needle.lower().encode("utf-8", "replace")
        for start, block, label in self._walk(position, backwards):
            if cancelled():
                break
            # Plain ASCII is displayed as it is, so such a block can be ruled out without splitting it.
            if folded not in block.lower() and not block.translate(None, _PLAIN_BYTES):
                continue
            for at, raw in _split(start, block, backwards):
                if pattern.search(text := _display(raw)):
                    return LogLine(at, text, label)
        return None


class FileText(_Text):
    """One log. A position is the byte offset of a line's start. The last line is shown while it is unfinished."""

    def __init__(self, path: Path | LogBytes) -> None:
        self._file = path if isinstance(path, LogBytes) else LogBytes(path)

    def revision(self) -> Revision:
        return self._file.revision()

    def _walk(self, position: int | None, backwards: bool) -> Iterator[tuple[int, bytes, str]]:
        size = self.revision().size
        edge = size if position is None else min(position, size)
        for start, block in self._file.blocks(0, edge, True) if backwards else self._file.blocks(edge, size, False):
            yield start, block, ""


class MergedText(_Text):
    """Many logs in the order of arrival that a file of `ORDER_RECORD`s gives, with (label, path) by process index.

    A line belongs to the chunk that ends it, so an unfinished line is not shown. A position is the number of that
    chunk's record, followed by the line's offset in its own log.
    """

    def __init__(self, order_path: Path, logs: Sequence[tuple[str, Path]]) -> None:
        self._order = LogBytes(order_path)
        labels = [printable(label) for label, _ in logs]
        width = max(map(len, labels), default=0)
        self._logs = [(label.rjust(width), LogBytes(path)) for label, (_, path) in zip(labels, logs, strict=True)]

    def revision(self) -> Revision:
        return self._order.revision()

    def _records(self, first: int | None, backwards: bool) -> Iterator[tuple[int, int, int, int]]:
        size = ORDER_RECORD.size
        total = self.revision().size // size
        first = total if first is None else first
        numbers = range(min(first, total - 1), -1, -1) if backwards else range(first, total)
        for at in range(0, len(numbers), _RECORDS_AT_ONCE):
            batch = numbers[at : at + _RECORDS_AT_ONCE]
            low = min(batch[0], batch[-1])
            data = self._order.read(low * size, (low + len(batch)) * size)
            for number in batch if len(data) == len(batch) * size else ():
                process, length, offset, _ = ORDER_RECORD.unpack_from(data, (number - low) * size)
                yield number, process, offset, offset + length

    def _walk(self, position: int | None, backwards: bool) -> Iterator[tuple[int, bytes, str]]:
        first, edge = (None, 0) if position is None else divmod(position, 1 << _OFFSET_BITS)
        for number, process, begin, end in self._records(first, backwards):
            yield 0, b"", ""
            if process >= len(self._logs):
                continue
            label, file = self._logs[process]
            size = file.revision().size
            high = file.line_start(min(end, size))
            if high <= begin:
                continue
            low = file.line_start(begin)
            if number == first:
                low, high = (low, min(high, edge)) if backwards else (max(low, edge), high)
            for start, block in file.blocks(low, high, backwards):
                yield (number << _OFFSET_BITS) + start, block, label
