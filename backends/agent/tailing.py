"""Following logs that something else writes, through renaming, copying and truncation.

A file is known by what it holds, not by its name: checksums of its first bytes, and of those last read.
"""

import contextlib
import json
import os
import re
import stat
import time
import zlib
from typing import Dict, Iterator, List, NamedTuple, Optional, Tuple

from . import metric_files
from .light import shapes
from .wire import Refusal

MOST_FILES = 400
_BATCH = 1 << 20
_PRINT = 1024
_REMEMBERED = 64
_GLOB_EVERY_S = 1
# train.log.1, train.log-20240131, train.log.2024-01-31_09.gz
_ROTATED = re.compile(r"(.+?)(?:\.\d{1,3}|[.-]\d{4}-?\d\d-?\d\d[\d_T:-]*)(?:\.(?:gz|bz2|xz|zst))?", re.DOTALL)
_PACKED = (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")

Mark = NamedTuple("Mark", [("inode", int), ("offset", int), ("head", int), ("tail", int), ("mtime", float)])

_sessions: Dict[str, "Session"] = {}


def expand(pattern: str) -> List[str]:
    return [os.path.abspath(path) for path in metric_files.expand(pattern)]


def start(session: str, patterns: List[str], marks: Dict[str, List[shapes.TailMark]]) -> None:
    """`marks` are those last reported for each path, when an earlier connection was lost."""
    _sessions[session] = Session(patterns, marks)


def poll(session: str) -> bytes:
    """A line of JSON with a report on each log, and then the new bytes of each."""
    if session not in _sessions:
        raise Refusal("The connection was lost.")
    reports, pieces = _sessions[session].poll()
    return b"".join([json.dumps(reports).encode(), b"\n", *pieces])


class File:
    """An open file, which stays readable when it is renamed or deleted. It is closed when it is dropped."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def __del__(self) -> None:
        os.close(self.descriptor)

    def read(self, offset: int, count: int) -> bytes:
        return os.pread(self.descriptor, count, offset)

    @property
    def status(self) -> os.stat_result:
        return os.fstat(self.descriptor)


def _open(path: str) -> Optional[File]:
    """None unless it is a plain file that we may read."""
    try:
        return File(os.open(path, os.O_RDONLY)) if stat.S_ISREG(os.stat(path).st_mode) else None
    except OSError:
        return None


def _is_packed(file: File) -> bool:
    return file.read(0, 8).startswith(_PACKED)


def _mark(file: File, offset: int) -> Mark:
    count, status = min(offset, _PRINT), file.status
    head, tail = (zlib.crc32(file.read(at, count)) for at in (0, offset - count))
    return Mark(status.st_ino, offset, head, tail, status.st_mtime)


def _holds(file: File, mark: Mark) -> bool:
    """Whether this is the file that was read up to the mark, or a copy of it."""
    if not mark.offset:
        return file.status.st_ino == mark.inode
    return file.status.st_size >= mark.offset and _mark(file, mark.offset)[1:4] == mark[1:4]


def _was_read(file: File, mark: Mark) -> bool:
    """A copy may lack the last bytes that were read before its original was emptied."""
    is_short_copy = _PRINT <= file.status.st_size < mark.offset and _mark(file, _PRINT).head == mark.head
    return bool(mark.offset) and (is_short_copy or _holds(file, mark))


class Log:
    """All that was ever written under one path. `marks` are of the files read so far, the present one last."""

    def __init__(self, path: str, marks: List[Mark]) -> None:
        self.path, self.marks = path, marks
        self.file: Optional[File] = None
        self.is_at_path = self.is_fresh = False

    def begin_with(self, file: File) -> None:
        self.file, self.is_fresh = file, True
        self.marks = [*self.marks[1 - _REMEMBERED :], _mark(file, 0)]

    def unread(self) -> int:
        """Find the file to read from now. Returns how much of it is left."""
        named = _open(self.path)  # Opening it anew also makes a network disk tell its true size.
        self.is_at_path = bool(named and self.marks and _holds(named, self.marks[-1]))
        if self.is_at_path:
            self.file = named
        elif self.marks and not (self.file and _holds(self.file, self.marks[-1])):
            self.file = next((file for _, file in self._neighbours() if _holds(file, self.marks[-1])), None)
        # Until the new file has something in it, the job may still be writing to the old one.
        if not (self.is_at_path or self._left()) and named and (named.status.st_size or not self.marks):
            between = self._rotated_since(self.marks[-1].mtime) if self.marks else None
            self.begin_with(between or named)
            self.is_at_path = not between
        return self._left()

    def _left(self) -> int:
        return max(0, self.file.status.st_size - self.marks[-1].offset) if self.file else 0

    def _neighbours(self) -> Iterator[Tuple[str, File]]:
        """The files beside it whose names begin alike, or that it may have been renamed to."""
        folder, name = os.path.split(self.path)
        entries = []
        with contextlib.suppress(OSError):
            entries = list(os.scandir(folder))
        for entry in entries:
            is_akin = entry.name.startswith(os.path.splitext(name)[0]) or entry.inode() == self.marks[-1].inode
            file = _open(entry.path) if is_akin and entry.name != name else None
            if file:
                yield entry.path, file

    def _rotated_since(self, mtime: float) -> Optional[File]:
        """The oldest unread file, where the log was rotated more than once between two looks."""
        unread = [
            (_age_order(path, file), file)
            for path, file in self._neighbours()
            if rotation_of(path) == self.path and file.status.st_mtime >= mtime and file.status.st_size
            if not (_is_packed(file) or any(_was_read(file, mark) for mark in self.marks))
        ]
        return min(unread, key=lambda pair: pair[0])[1] if unread else None

    def read(self, count: int) -> bytes:
        if not (self.file and count):
            return b""
        before = self.marks[-1]
        data = self.file.read(before.offset, count)
        after = _mark(self.file, before.offset + len(data))
        ending = data[-_PRINT:]
        is_there = self.file.read(after.offset - len(ending), len(ending)) == ending
        if not (is_there and _holds(self.file, before)):
            return b""  # It was emptied just now. The next look sorts that out.
        self.marks[-1] = after
        return data

    def has_read(self, file: File) -> bool:
        """Under another name. What is still at our path does not count: ranks' logs may begin alike."""
        return any(_was_read(file, mark) for mark in (self.marks[:-1] if self.is_at_path else self.marks))

    def report(self, count: int) -> Dict[str, object]:
        status = self.file.status if self.file else None
        fresh, self.is_fresh = self.is_fresh, False
        report = {"path": self.path, "sent": count, "fresh": fresh, "left": self._left(), "marks": self.marks[-1:]}
        report.update(size=status.st_size if status else 0, is_at_path=self.is_at_path)
        return dict(report, age_s=max(0.0, time.time() - status.st_mtime) if status else None)


def rotation_of(path: str) -> Optional[str]:
    """The log of which this would be an earlier part, going by its name."""
    found = _ROTATED.fullmatch(os.path.basename(path))
    return os.path.join(os.path.dirname(path), found.group(1)) if found else None


def _age_order(path: str, file: File) -> Tuple[float, int]:
    suffix = path.rpartition(".")[2]
    return file.status.st_mtime, -int(suffix) if suffix.isdecimal() else 0


class Session:
    def __init__(self, patterns: List[str], marks: Dict[str, List[shapes.TailMark]]) -> None:
        self.patterns = patterns
        self.logs = {path: Log(path, [Mark(*mark) for mark in own]) for path, own in marks.items()}
        self.skipped: Dict[str, str] = {}
        self._globbed_at: Optional[float] = None

    def poll(self) -> Tuple[Dict[str, object], List[bytes]]:
        unread = {path: log.unread() for path, log in self.logs.items()}
        if self._globbed_at is None or time.monotonic() - self._globbed_at >= _GLOB_EVERY_S or not self.logs:
            self._find_more()
            self._globbed_at = time.monotonic()
            unread.update({path: log.unread() for path, log in self.logs.items() if path not in unread})
        room, pieces = _BATCH, {}
        # The smallest go first, and each may have an equal share of what is left: a flood starves nobody.
        for taken, path in enumerate(sorted(unread, key=unread.__getitem__)):
            pieces[path] = self.logs[path].read(min(unread[path], room // (len(unread) - taken)))
            room -= len(pieces[path])
        reports = [log.report(len(pieces[path])) for path, log in self.logs.items()]
        return {"logs": reports, "skipped": self.skipped}, [pieces[path] for path in self.logs]

    def _find_more(self) -> None:
        paths = [path for pattern in self.patterns for path in expand(pattern)]
        known = set(paths) | set(self.logs)
        older: Dict[Optional[str], List[str]] = {}
        for path in paths:
            if rotation_of(path) in known and path not in self.logs:
                older.setdefault(rotation_of(path), []).append(path)
        self.skipped = {}
        for path in paths:
            if path not in self.logs and rotation_of(path) not in known:
                self._add(path, older.get(path, []))

    def _add(self, path: str, rotated: List[str]) -> None:
        file = _open(path)
        if file is None:
            self.skipped[path] = "folder" if os.path.isdir(path) else "unreadable"
        elif _is_packed(file):
            self.skipped[path] = "packed"
        elif len(self.logs) >= MOST_FILES:
            self.skipped[path] = "too many"
        elif not any(log.has_read(file) for log in self.logs.values()):
            self.logs[path] = Log(path, [])
            # What was rotated out before we came is the same log's beginning.
            opened = [(name, _open(name)) for name in rotated]
            earlier = [(_age_order(name, old), old) for name, old in opened if old and not _is_packed(old)]
            if earlier:
                self.logs[path].begin_with(min(earlier, key=lambda pair: pair[0])[1])
