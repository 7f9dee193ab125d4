"""Keeping a copy of a file that grows on another host, at the cost of what is new."""

import os
from pathlib import Path

from rankwatch.backends.protocol.files import Files

_PIECE, _COMPARED = 2 << 20, 16 << 10


async def is_continued(files: Files, path: str, copy: Path) -> bool:
    """Whether the file still begins with the copy, going by the copy's first and last bytes."""
    if not copy.exists():
        return False
    with copy.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        count = min(size, _COMPARED)
        for offset in {0, size - count}:
            if os.pread(file.fileno(), count, offset) != await files.read(path, offset, count):
                return False
    return True


async def copy_the_rest(files: Files, path: str, copy: Path) -> None:
    with open(os.open(copy, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        offset = file.seek(0, os.SEEK_END)
        while piece := await files.read(path, offset, _PIECE):
            offset += file.write(piece)
            file.flush()
            if len(piece) < _PIECE:
                return
