"""Snapshots' files on the node: finding and describing them, and deleting those that are still as described."""

import contextlib
import os
import re
import stat
import time
from typing import Dict, Iterable, Iterator, List, Optional, Tuple

from . import files, integrity
from .snapshot_formats import Unsound, check_file, holds_weights

Report = Dict[str, object]

# DeepSpeed and Megatron name their newest whole snapshot in one of these, beside the snapshots.
_POINTERS = ("latest", "latest_checkpointed_iteration.txt")


def look(folders: List[str], cwd: str, with_entries: bool) -> List[Report]:
    return [_look_in(os.path.normpath(os.path.join(cwd, os.path.expanduser(f))), cwd, with_entries) for f in folders]


def _look_in(path: str, cwd: str, with_entries: bool) -> Report:
    real = os.path.realpath(path)
    relative = os.path.relpath(real, os.path.realpath(cwd))
    report: Report = {"path": path, "key": real if relative.split("/")[0] == ".." else relative}
    try:
        status = os.stat(path)
        report["identity"] = "{} {}".format(status.st_ino, status.st_ctime_ns)
        if with_entries:
            report["entries"] = sorted((entry.name, _is_dir(entry), entry.inode()) for entry in os.scandir(path))
            report["pointer"] = _pointer_in(path)
    except OSError as error:
        report["problem"] = error.strerror
    return report


def _is_dir(entry: "os.DirEntry[str]") -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()


def _pointer_in(folder: str) -> Optional[Report]:
    for path in filter(os.path.isfile, (os.path.join(folder, name) for name in _POINTERS)):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            step = re.search(rb"(\d{1,15})\s*$", file.read(200))
            return {"step": int(step.group(1)) if step else None, "mtime": os.path.getmtime(path)}
    return None


def describe(paths: List[str], folders: List[str]) -> Report:
    """Links that point to one of `paths` are looked for beside them, and in `folders`."""
    being_written = integrity.being_written(paths)
    links = _links_in({os.path.dirname(path) for path in paths}.union(folders))
    found = [dict(_describe(path, links), is_open=path in being_written) for path in paths]
    return {"found": found, "now": time.time()}


def _links_in(folders: Iterable[str]) -> Dict[str, str]:
    """The name of a link, by its target and by each folder above that. A link may lead to a link."""
    links = {}
    for folder in folders:
        with contextlib.suppress(OSError):
            for link in (entry for entry in os.scandir(folder or ".") if entry.is_symlink()):
                first = os.path.join(os.path.dirname(link.path), os.readlink(link.path))
                for target in (_place_of(first.rstrip("/")), os.path.realpath(link.path)):
                    while target != os.path.dirname(target):
                        links[target] = link.name
                        target = os.path.dirname(target)
    return links


def _place_of(path: str) -> str:
    """Where the name itself is, even if it is a link."""
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _describe(path: str, links: Dict[str, str]) -> Report:
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        fault = None if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None) or str(error)
        return {"path": path, "fault": fault}
    place, is_dir = _place_of(path), stat.S_ISDIR(status.st_mode)
    faults: List[str] = []
    targets = [os.path.realpath(path)] if os.path.islink(path) else []
    inside = _walk(path, faults, targets) if is_dir else [("", status, False)]
    return {
        "path": path,
        "place": place,
        "is_dir": is_dir,
        "mtime": status.st_mtime,
        "files": [_describe_file(path, *file) for file in inside],
        "fault": faults[0] if faults else None,
        "targets": targets,
        "linked_by": links.get(place),
    }


def _walk(top: str, faults: List[str], targets: List[str]) -> Iterator[Tuple[str, os.stat_result, bool]]:
    """Each file's name, its status, and whether a linked folder leads to it."""
    real_top = os.path.realpath(top)
    for parent, folders, names in files.walk_through_links(top, lambda error: faults.append(str(error))):
        real = os.path.realpath(parent)
        is_behind_link = os.path.islink(top) or real != os.path.normpath(real_top + "/" + os.path.relpath(parent, top))
        names = [name for name in names if not name.endswith(files.DRAFT)]
        faults.extend("it holds the temporary file " + name for name in folders + names if integrity.is_temporary(name))
        paths = (os.path.join(parent, name) for name in folders + names)
        targets.extend(os.path.realpath(path) for path in paths if os.path.islink(path))
        for path in (os.path.join(parent, name) for name in sorted(names)):
            try:
                status = os.stat(path)
            except OSError as error:
                faults.append("{}: {}".format(os.path.relpath(path, top), error.strerror))
                continue
            if stat.S_ISREG(status.st_mode):
                yield os.path.relpath(path, top), status, is_behind_link


def _describe_file(top: str, name: str, status: os.stat_result, is_behind_link: bool) -> Report:
    report: Report = {"name": name, "size": status.st_size, "mtime": status.st_mtime, "is_behind_link": is_behind_link}
    path = os.path.join(top, name) if name else top
    try:
        # In a folder, an empty marker such as _SUCCESS is no fault.
        if not name or status.st_size or holds_weights(path):
            report["is_checked"] = check_file(path, status) is not None
    except Unsound as error:
        report["fault"] = str(error)
    return report


def delete(path: str, names: List[str]) -> None:
    """Delete some files of a folder, and the folders that this leaves empty."""
    for name in names:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(os.path.join(path, name))
    for parent, _, _ in os.walk(path, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(parent)


def set_time(path: str, mtime: float) -> None:
    os.utime(path, (mtime, mtime))


def set_aside(path: str) -> str:
    aside = "{}.before-{}".format(path, time.strftime("%Y%m%d-%H%M%S"))
    os.rename(path, aside)
    return aside


def locate(paths: List[str], starts: List[str], folder: Optional[str]) -> List[Optional[str]]:
    """Where to look for each snapshot that a log names; None if its folder is not at hand.

    A relative path is tried from each of `starts`. With `folder`, only that is looked in.
    """

    def place(path: str) -> Optional[str]:
        if folder:
            inside = [os.path.join(folder, re.split(r"[/\\]", path.rstrip("/\\"))[-1])]
            if not os.path.isabs(path):
                inside.insert(0, os.path.normpath(os.path.join(folder, path)))
            return next(filter(os.path.lexists, inside), inside[-1])
        if os.path.isabs(path):
            return path if os.path.isdir(os.path.dirname(path)) else None
        return next(filter(os.path.lexists, (os.path.normpath(os.path.join(start, path)) for start in starts)), None)

    folder = folder and os.path.expanduser(folder)
    return list(map(place, paths))
