"""Copying a run's folder, so that a laptop reads logs, events and records from files as it does for its own runs."""

import contextlib
import os
import re
from pathlib import Path

from msgspec import Struct

from rankwatch import files

Stamps = dict[str, tuple[int, int]]
"""Each file's size and time, by its path in the run's folder."""

_BATCH_BYTES = 2 << 20
_PRIVATE = re.compile(r"(^|/)\.|\.(lock|sock)$|(^|/)(cache|pulse\.json)$|^(sync\.|background\.|status\.json)")
_RECORD = re.compile(r"(attempts/\d+/)?[^/]+\.json|journal\.jsonl|killed")
_ONLY_GROWS = re.compile(r"\.(log|probe|jsonl)$|/order$|/trace/|/metrics/")


class Piece(Struct, frozen=True):
    path: str
    offset: int
    data: bytes
    mtime_ns: int


class Changes(Struct, frozen=True):
    pieces: list[Piece]
    removed: list[str]
    is_complete: bool


def stamps_of(folder: Path, with_logs: bool) -> Stamps:
    stamps = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            path = os.path.join(parent, name)[len(str(folder)) + 1 :]
            if not _PRIVATE.search(path) and (with_logs or _RECORD.fullmatch(path)):
                with contextlib.suppress(FileNotFoundError):
                    status = os.stat(f"{parent}/{name}")
                    stamps[path] = (status.st_size, status.st_mtime_ns)
    return stamps


def changes_in(folder: Path, copied: Stamps, with_logs: bool) -> Changes:
    """The next batch of what a copy lacks. `copied` says what that has, and is brought up to date."""
    stamps, pieces, room = stamps_of(folder, with_logs), list[Piece](), _BATCH_BYTES
    removed = [path for path in copied if path not in stamps and _RECORD.fullmatch(path)]
    for path in removed:
        del copied[path]
    lacking = {
        path: size - _offset(path, size, copied) for path, (size, _) in stamps.items() if _differs(path, stamps, copied)
    }
    # Records go first, and small files before large. An order file points into the logs, so it follows them.
    for path in sorted(lacking, key=lambda path: (not _RECORD.fullmatch(path), path.endswith("/order"), lacking[path])):
        if room <= 0 and not _RECORD.fullmatch(path):
            return Changes(pieces, removed, is_complete=False)
        size, mtime_ns = stamps[path]
        offset = _offset(path, size, copied)
        with contextlib.suppress(FileNotFoundError), open(folder / path, "rb") as file:
            file.seek(offset)
            data = file.read(min(max(room, 1), size - offset) if _ONLY_GROWS.search(path) else -1)
            pieces.append(Piece(path, offset, data, mtime_ns))
            copied[path], room = (offset + len(data), mtime_ns), room - len(data)
    return Changes(pieces, removed, is_complete=room > 0)


def _differs(path: str, stamps: Stamps, copied: Stamps) -> bool:
    if path in copied and _ONLY_GROWS.search(path):
        return stamps[path][0] != copied[path][0]
    return stamps[path] != copied.get(path)


def _offset(path: str, size: int, copied: Stamps) -> int:
    had = copied.get(path, (0, 0))[0]
    return had if _ONLY_GROWS.search(path) and had <= size else 0


def store_piece(folder: Path, piece: Piece) -> None:
    """Two processes that keep one copy write the same bytes to the same places, so they need no lock."""
    if piece.path.startswith("/") or ".." in piece.path.split("/"):
        raise ValueError(f"{piece.path} is outside the run's folder")
    target = folder / piece.path
    folder.mkdir(0o700, parents=True, exist_ok=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    if piece.offset or _ONLY_GROWS.search(piece.path):
        with open(os.open(target, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.seek(piece.offset)
            file.write(piece.data)
    else:
        files.write_atomically(target, piece.data, 0o600)
        os.utime(target, ns=(piece.mtime_ns, piece.mtime_ns))


def apply(folder: Path, changes: Changes) -> None:
    for piece in changes.pieces:
        store_piece(folder, piece)
    for path in changes.removed:
        (folder / path).unlink(missing_ok=True)
