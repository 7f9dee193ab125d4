"""Whether a snapshot, be it a file or a folder, is there and whole."""

import os
import re
import stat
import time
from typing import Dict, Iterable, List, Optional, Set

from .light import shapes
from .snapshot_formats import Unsound, check_file, holds_weights

_TEMPORARY = re.compile(r"[._-](te?mp|part|partial|incomplete)$|^\.tmp|\.tempstate\d*$|checkpoint-tmp")
_SHARD = re.compile(r"(.*-)\d{5}(-of-(\d{5})(?:\.\w+)?)")


def inspect(path: str) -> shapes.FileReport:
    """`state` is ok, missing or partial; `checked` names the format whose structure was followed; `note` says why."""
    report: shapes.FileReport = {"size": None, "age_s": None, "mtime": None, "checked": None, "note": None}
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        note = None if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None) or str(error)
        return {**report, "state": "missing", "is_dir": False, "note": note}
    report.update({"state": "ok", "size": status.st_size, "mtime": status.st_mtime})
    report["is_dir"] = stat.S_ISDIR(status.st_mode)
    try:
        report["checked"] = _check_folder(path, report) if report["is_dir"] else check_file(path, status)
    except Unsound as error:
        report.update({"state": "partial", "note": str(error)})
    report["age_s"] = max(0.0, time.time() - (report["mtime"] or 0))
    return report


def is_temporary(name: str) -> bool:
    return bool(_TEMPORARY.search(name))


def being_written(paths: Iterable[str]) -> Set[str]:
    """The paths that a process of this user holds open for writing; for a folder, any file in it."""
    wanted = {path: os.path.join(os.path.realpath(path), "") for path in paths}
    prefixes = tuple(wanted.values())
    written: Set[str] = set()
    for pid in filter(str.isdigit, _listing("/proc") if wanted else []):
        for descriptor in _listing("/proc/{}/fd".format(pid)):
            try:
                # Names are compared, since a stat of somebody's file on a dead network disk would hang.
                target = os.readlink("/proc/{}/fd/{}".format(pid, descriptor)) + "/"
                if target.startswith(prefixes) and is_open_for_writing(pid, descriptor):
                    written.update(path for path, prefix in wanted.items() if target.startswith(prefix))
            except OSError:
                continue
    return written


def _listing(folder: str) -> List[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def is_open_for_writing(pid: str, descriptor: str) -> bool:
    with open("/proc/{}/fdinfo/{}".format(pid, descriptor)) as info:
        flags = re.search(r"flags:\s*([0-7]+)", info.read())
    return bool(flags and int(flags.group(1), 8) & (os.O_WRONLY | os.O_RDWR))


def _check_folder(folder: str, report: shapes.FileReport) -> Optional[str]:
    """Also gives `report` the total size and the newest time, which hold even for a partial folder."""
    files: Dict[str, os.stat_result] = {}
    faults: List[str] = []
    for parent, folders, names in os.walk(folder, onerror=lambda error: faults.append(str(error))):
        faults.extend("it holds the temporary file " + name for name in folders + names if is_temporary(name))
        for path in (os.path.join(parent, name) for name in names):
            try:
                files[path] = os.stat(path)
            except OSError as error:
                faults.append("{}: {}".format(os.path.relpath(path, folder), error.strerror))
        faults.extend("{} is missing".format(name) for name in absent_companions(set(names))[:1])
    report["size"] = sum(status.st_size for status in files.values())
    report["mtime"] = max((status.st_mtime for status in files.values()), default=report["mtime"])
    if faults or not report["size"]:
        raise Unsound(faults[0] if faults else "the folder holds no data")
    checked = None
    for path, status in sorted(files.items()):
        # A socket or an empty marker, such as _SUCCESS, is no fault.
        if stat.S_ISREG(status.st_mode) and (status.st_size or holds_weights(path)):
            try:
                checked = "folder" if check_file(path, status) else checked
            except Unsound as error:
                raise Unsound("{}: {}".format(os.path.relpath(path, folder), error)) from None
    return checked


def absent_companions(names: Set[str]) -> List[str]:
    """Files that the names in one folder promise. Indexes are written last, so a cut-off save has none."""
    promised = {".metadata"} if any(name.endswith(".distcp") for name in names) else set()
    for before, after, count in {found.groups() for found in map(_SHARD.fullmatch, names) if found}:
        first = 0 if before + "00000" + after in names or before.endswith(".data-") else 1
        promised.update("{}{:05}{}".format(before, first + at, after) for at in range(int(count)))
    return sorted(promised - names)
