"""Making a run's own copy of a folder, from a cache of the contents that earlier runs brought.

    ROOT/.sync-cache/SHA256        never linked into a copy, and checked when used, so a job cannot spoil it
    ROOT/RUN/ATTEMPT/sync/         the copy while it is being made; it becomes ROOT/RUN/work once it is whole

An entry is [path, kind, content, mode, mtime]. The content of a file is its checksum, and of a link its target.
"""

import contextlib
import hashlib
import os
import shutil
import time
from typing import Dict, Iterator, List, Optional, Tuple

from .files import checksum
from .light import shapes
from .part import Part, root_folder
from .wire import Refusal

_CACHE_BYTES = 2 << 30
_BLOCK = 4096  # The least that a file takes.
_SHARED_DISK_LAG_S = 70  # NFS may trust a folder's old listing for a minute.

_drafts: Dict[str, "_Draft"] = {}


def locate(part: shapes.Part) -> Dict[str, object]:
    """The copy's folder, whether it is there, and a name for its disk that hosts which share it agree on."""
    target = Part(**part)
    target.create()
    path = os.path.join(target.attempt_folder, "disk")
    with contextlib.suppress(FileExistsError):
        os.symlink(os.urandom(8).hex(), path)
    return {"folder": target.work_folder, "disk": os.readlink(path), "is_there": _is_there(target)}


def _is_there(part: Part) -> bool:
    # Listed and not looked up, since NFS remembers that a name was not found.
    parent, name = os.path.split(part.work_folder)
    return name in os.listdir(parent)


def wait(part: shapes.Part) -> None:
    """Until a copy that another host has made shows here."""
    target, deadline = Part(**part), time.monotonic() + _SHARED_DISK_LAG_S
    while not _is_there(target):
        if time.monotonic() > deadline:
            raise Refusal("{} does not show here, though another host made it. Try again.".format(target.work_folder))
        time.sleep(0.2)


def begin(part: shapes.Part, entries: List[shapes.SyncEntry]) -> List[str]:
    """Returns the checksums of the contents that have to be sent."""
    target = Part(**part)
    with _dropped_on_failure(part):
        _drafts[target.folder] = _Draft(target, os.path.join(root_folder(part["root"]), ".sync-cache"), entries)
    return _drafts[target.folder].missing


def put(part: shapes.Part, pieces: List[Tuple[str, int, int]], data: bytes = b"") -> None:
    """Each piece is [checksum, offset, count], and has its bytes next in `data`."""
    draft, at = _draft_of(part), 0
    for content, offset, count in pieces:
        with _dropped_on_failure(part), open(draft.first[content], "r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data[at : at + count])
        at += count


def finish(part: shapes.Part) -> None:
    draft = _draft_of(part)
    del _drafts[draft.part.folder]
    with _dropped_on_failure(part):
        draft.finish()


@contextlib.contextmanager
def _dropped_on_failure(part: shapes.Part) -> Iterator[None]:
    """Half a copy must not keep a disk full."""
    try:
        yield
    except (OSError, Refusal):
        shutil.rmtree(os.path.join(Part(**part).attempt_folder, "sync"), ignore_errors=True)
        raise


def _draft_of(part: shapes.Part) -> "_Draft":
    try:
        return _drafts[Part(**part).folder]
    except KeyError:
        raise Refusal("the connection was lost during --sync. Try again.") from None


class _Draft:
    def __init__(self, part: Part, cache: str, entries: List[shapes.SyncEntry]) -> None:
        self.part, self.cache = part, cache
        self.folder = os.path.join(part.attempt_folder, "sync")
        self.entries = [(os.path.join(self.folder, entry[0]), *entry[1:]) for entry in entries]
        self.first: Dict[str, str] = {}  # Where each content is first needed.
        shutil.rmtree(self.folder, ignore_errors=True)
        os.mkdir(self.folder)
        for path, kind, content, _, _ in self.entries:
            if kind == "folder":
                os.mkdir(path)
            elif kind == "file":
                self.first.setdefault(content, path)
        self.missing = [content for content, path in self.first.items() if not self._take_from_cache(content, path)]

    def _take_from_cache(self, content: str, path: str) -> bool:
        cached = os.path.join(self.cache, content)
        if _copy(cached, path) != content:
            return False
        with contextlib.suppress(OSError):
            os.utime(cached)
        return True

    def finish(self) -> None:
        for content in self.missing:
            if checksum(self.first[content]) != content:
                raise Refusal("{} was damaged on its way. Try again.".format(self.first[content]))
        for path, kind, content, _, _ in self.entries:
            if kind == "link":
                os.symlink(content, path)
            elif kind == "file" and path != self.first[content]:
                shutil.copyfile(self.first[content], path)
        with contextlib.suppress(OSError):  # A job can run without a cache.
            self._fill_cache()
        for path, kind, _, mode, mtime in reversed(self.entries):
            if kind != "link":
                os.utime(path, (mtime, mtime))
                os.chmod(path, mode | (0o700 if kind == "folder" else 0))  # Else `rankwatch rm` could not empty it.
        os.rename(self.folder, self.part.work_folder)

    def _fill_cache(self) -> None:
        limit = os.environ.get("RANKWATCH_SYNC_CACHE_MB", "")
        room = int(limit) << 20 if limit.isdigit() else _CACHE_BYTES
        os.makedirs(self.cache, 0o700, exist_ok=True)
        try:
            for content in self.missing:
                # Written in place: a reader that meets half a file sees the wrong checksum, and has it sent.
                if os.path.getsize(self.first[content]) <= room:
                    shutil.copyfile(self.first[content], os.path.join(self.cache, content))
        finally:
            if self.missing:
                _trim(self.cache, room)


def _copy(source: str, target: str) -> Optional[str]:
    """Returns the checksum of what was copied; None where there is no source."""
    digest = hashlib.sha256()
    with contextlib.ExitStack() as stack:
        try:
            reader = stack.enter_context(open(source, "rb"))
        except OSError:
            return None
        writer = stack.enter_context(open(target, "wb"))
        for block in iter(lambda: reader.read(1 << 20), b""):
            digest.update(block)
            writer.write(block)
    return digest.hexdigest()


def _trim(cache: str, room: int) -> None:
    """Keep what was used last."""
    found = []
    for entry in os.scandir(cache):
        with contextlib.suppress(OSError):
            found.append((entry.stat().st_mtime, max(_BLOCK, entry.stat().st_size), entry.path))
    for _, size, path in sorted(found, reverse=True):
        room -= size
        if room < 0:
            with contextlib.suppress(OSError):
                os.unlink(path)
