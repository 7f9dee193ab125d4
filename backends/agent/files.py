"""Files on the node. A path may start with `~`; a relative one starts at `cwd` where that is given."""

import contextlib
import glob as globbing
import os
import shutil
from typing import Callable, Dict, Iterator, List, Optional, Tuple

from .part import root_folder, size_of
from .wire import Refusal

DRAFT = ".rankwatch-partial"
_MAX_MATCHES = 20000


def _resolve(path: str, cwd: Optional[str] = None) -> str:
    return os.path.abspath(os.path.join(cwd or "", os.path.expanduser(path)))


def read(path: str, offset: int, count: int) -> bytes:
    with open(_resolve(path), "rb") as file:
        file.seek(offset if offset >= 0 else max(0, os.fstat(file.fileno()).st_size + offset))
        return file.read(count)


def write(path: str, offset: int, data: bytes = b"") -> None:
    """Write a piece of a draft of the file, which `commit` puts in its place."""
    path = _resolve(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path + DRAFT, "r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(data)


def commit(path: str, sha256: str) -> None:
    path = _resolve(path)
    if checksum(path + DRAFT) != sha256:
        os.unlink(path + DRAFT)
        raise Refusal("{} was damaged on its way. Try again.".format(path))
    os.replace(path + DRAFT, path)


def checksum(path: str) -> str:
    import hashlib

    digest = hashlib.sha256()
    with open(_resolve(path), "rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def walk(path: str) -> Dict[str, int]:
    """The size of each file in a folder, by its path from there. A plain file is listed as ""."""
    path = _resolve(path)
    if not os.path.isdir(path):
        return {"": os.path.getsize(path)}
    inside = (os.path.join(parent, name) for parent, _, names in walk_through_links(path) for name in names)
    return {os.path.relpath(file, path): os.path.getsize(file) for file in inside if os.path.isfile(file)}


def walk_through_links(
    top: str, on_error: Optional[Callable[[OSError], None]] = None
) -> Iterator[Tuple[str, List[str], List[str]]]:
    """As os.walk, but into linked folders too, unless they lead back to where the walk has come from."""
    above = {top: [os.path.realpath(top)]}
    for parent, folders, names in os.walk(top, onerror=on_error, followlinks=True):
        yield parent, list(folders), names
        for name in list(folders):
            real = os.path.realpath(os.path.join(parent, name))
            if any(os.path.commonpath([real, earlier]) == real for earlier in above[parent]):
                folders.remove(name)
            else:
                above[os.path.join(parent, name)] = [*above[parent], real]


def glob(patterns: List[str], cwd: Optional[str] = None) -> List[str]:
    """Absolute paths. Only the patterns are patterns: `cwd` is taken as it is."""
    start = globbing.escape(_resolve(cwd or ""))
    found = {os.path.abspath(path) for pattern in patterns for path in globbing.iglob(_resolve(pattern, start))}
    return sorted(found)[:_MAX_MATCHES]


def listing(folder: str, cwd: Optional[str] = None) -> Dict[str, object]:
    """The folder's absolute path, and each entry's name and whether it is a folder."""
    folder = _resolve(folder, cwd)
    names = sorted(os.listdir(folder))[:_MAX_MATCHES] if os.path.isdir(folder) else []
    return {"folder": folder, "entries": [(name, os.path.isdir(os.path.join(folder, name))) for name in names]}


def inspect(paths: List[str], cwd: Optional[str] = None) -> List[Dict[str, object]]:
    """Whether each is there, and whether a process is writing it."""
    from . import integrity

    resolved = [_resolve(path, cwd) for path in paths]
    written = integrity.being_written(resolved)
    return [
        {"path": path, "state": "ok", "size": size_of(path), "open": path in written}
        if os.path.exists(path)
        else {"path": path, "state": "missing"}
        for path in resolved
    ]


def delete(paths: List[str]) -> None:
    for path in map(_resolve, paths):
        with contextlib.suppress(FileNotFoundError):
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            else:
                os.unlink(path)


def forget(root: Optional[str], run: str, work: bool = False) -> Optional[str]:
    """Remove what rankwatch stored of a run's attempts. Returns the run's own working folder, if that stays."""
    folder = os.path.join(root_folder(root), run)
    try:
        names = os.listdir(folder)
    except FileNotFoundError:
        return None
    ours = [os.path.join(folder, name) for name in names if name.isdigit() or (work and name == "work")]
    for path in ours:
        shutil.rmtree(path, ignore_errors=True)  # Another host that shares this home may be removing it too.
    delete(ours)  # If anything is left, this says why.
    for empty in (os.path.join(folder, "work"), folder):
        with contextlib.suppress(OSError):
            os.rmdir(empty)
    return os.path.join(folder, "work") if os.path.isdir(os.path.join(folder, "work")) else None
