"""Snapshots' files on the node: describing them, and deleting those that are still as they were described."""

import os
import re
from typing import Any, Dict, List, Optional, Tuple

from . import files
from .wire import Refusal


def describe(paths: List[str]) -> List[Dict[str, Any]]:
    """`files.inspect`, with where each path is (`entry`) and everything that it leads to through links (`real`)."""
    reports = files.inspect(paths)
    for report in reports:
        path = report["path"]
        inside = [os.path.join(parent, name) for parent, folders, names in os.walk(path) for name in folders + names]
        report["entry"] = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        report["real"] = [os.path.realpath(each) for each in [path, *filter(os.path.islink, inside)]]
    return reports


def delete_unchanged(described: List[Dict[str, Any]]) -> Optional[str]:
    """Delete all of one snapshot's files, or none and say why."""
    paths = [report["path"] for report in described]
    for then, now in zip(described, files.inspect(paths)):
        if now["open"]:
            return "it is being written"
        if now["state"] != "missing" and (then["size"], then["mtime"]) != (now["size"], now["mtime"]):
            return "it has changed since it was listed"
    files.delete(paths)
    return None


def contents(path: str) -> Dict[str, Dict[str, Any]]:
    """The report on each file of a snapshot, by its path inside it. A plain file is listed as ""."""
    names = sorted(files.walk(path)) if os.path.exists(path) else []
    return dict(zip(names, files.inspect([os.path.join(path, name).rstrip("/") for name in names])))


def set_time(path: str, mtime: float) -> None:
    os.utime(path, (mtime, mtime))


def matches(patterns: List[List[str]]) -> List[List[str]]:
    return [files.glob(each) for each in patterns]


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


def entries(folder: str) -> Tuple[str, List[Tuple[str, bool]]]:
    """The folder with `~` filled in, and each entry's name and whether it is a folder."""
    folder = os.path.expanduser(folder)
    try:
        return folder, sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder))
    except OSError as error:
        raise Refusal("Cannot list the snapshot folder {}: {}. Check --dir.".format(folder, error.strerror)) from None
