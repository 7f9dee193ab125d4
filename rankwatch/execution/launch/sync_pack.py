"""The folder of `--sync` as it was at the launch, kept with the run for restarts and spares.

sync.pack has each content once. sync.json has the entries, and each content's place.
"""

import hashlib
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec import Struct

from rankwatch import settings
from rankwatch.backends.protocol.starting import Piece, SyncEntry
from rankwatch.errors import RankwatchError
from rankwatch.execution.launch.gitignore import walk
from rankwatch.store.run import StoredRun
from rankwatch.text import size

MAX_BYTES, MAX_ENTRIES = 4 << 30, 100_000
_PIECE = 1 << 20


class _Stored(Struct, frozen=True):
    entries: list[SyncEntry]
    places: dict[str, list[int]]


class Pack(NamedTuple):
    path: Path
    entries: list[SyncEntry]
    places: dict[str, list[int]]  # offset and size, by checksum

    def batches(self, contents: Iterable[str]) -> Iterator[tuple[list[Piece], bytes]]:
        """Small contents together and large ones in pieces, as `syncing.put` takes them."""
        pieces: list[Piece] = []
        data = bytearray()
        with self.path.open("rb") as pack:
            for content in contents:
                start, count = self.places[content]
                pack.seek(start)
                for offset in range(0, count or 1, _PIECE):
                    pieces.append(Piece(content, offset, min(_PIECE, count - offset)))
                    data += pack.read(pieces[-1].length)
                    if len(data) >= _PIECE or len(pieces) >= 1000:
                        yield pieces, bytes(data)
                        pieces, data = [], bytearray()
        if pieces:
            yield pieces, bytes(data)


def pack_of(run: StoredRun, folder: str) -> Pack:
    """Made on the first call for a run."""
    path = run.folder / "sync.pack"
    if stored := run.read("sync", _Stored):
        return Pack(path, stored.entries, stored.places)
    pack = Pack(path, [], {})
    try:
        top = Path(folder).resolve()
        found = _within_limits(top)
        with path.open("wb") as output:
            pack.entries.extend(_entry(name, top / name, status, output, pack.places) for name, status in found)
            output.truncate()
    except OSError as error:
        path.unlink(missing_ok=True)
        remedy = "Make it readable, or name it in .gitignore." if error.filename else "Free some room here."
        raise RankwatchError(f"--sync: {error.filename or path}: {error.strerror}. {remedy}") from None
    run.write("sync", _Stored(pack.entries, pack.places))
    return pack


def _within_limits(top: Path) -> list[tuple[str, os.stat_result]]:
    found, sizes, counts = [], Counter[str](), Counter[str]()
    start, store = len(os.path.join(top, "")), os.path.join(settings.home().resolve(), "")
    total = 0
    for entry in walk(top):
        status, name = entry.stat(follow_symlinks=False), entry.path[start:]
        is_plain = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        # Our store holds other runs' private variables.
        if not is_plain or (len(store) > start and (entry.path + "/").startswith(store)):
            continue
        found.append((name, status))
        total += status.st_size
        sizes[name.partition("/")[0]] += status.st_size
        counts[name.partition("/")[0]] += 1
        if total > MAX_BYTES or len(found) > MAX_ENTRIES:
            limit, by = (size(MAX_BYTES), sizes) if total > MAX_BYTES else (f"{MAX_ENTRIES:,} files", counts)
            largest = by.most_common(1)[0][0]
            raise RankwatchError(f"--sync: {top} has over {limit}, most in {largest}. Name data in .gitignore.")
    return found


def _entry(name: str, path: Path, status: os.stat_result, output: BinaryIO, places: dict[str, list[int]]) -> SyncEntry:
    mode_and_time = status.st_mode & 0o777, status.st_mtime
    if stat.S_ISLNK(status.st_mode):
        return SyncEntry(name, "link", os.readlink(path), *mode_and_time)
    if stat.S_ISDIR(status.st_mode):
        return SyncEntry(name, "folder", "", *mode_and_time)
    return SyncEntry(name, "file", _append(path, output, places), *mode_and_time)


def _append(path: Path, output: BinaryIO, places: dict[str, list[int]]) -> str:
    start, digest = output.tell(), hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_PIECE):
            digest.update(block)
            output.write(block)
    if (content := digest.hexdigest()) in places:
        output.seek(start)
    else:
        places[content] = [start, output.tell() - start]
    return content
