"""Signs that a snapshot is unfinished, apart from what its files hold."""

import os
import re
from typing import Iterable, List, Set

from . import procs

_TEMPORARY = re.compile(r"[._-](te?mp|part|partial|incomplete)$|^\.tmp|\.tempstate\d*$|checkpoint-tmp")
_SHARD = re.compile(r"(.*-)\d{5}(-of-(\d{5})(?:\.\w+)?)")


def is_temporary(name: str) -> bool:
    return bool(_TEMPORARY.search(name))


def being_written(paths: Iterable[str]) -> Set[str]:
    """The paths that a process of this user holds open for writing; for a folder, any file in it."""
    wanted = {path: os.path.join(os.path.realpath(path), "") for path in paths}
    prefixes = tuple(wanted.values())
    written: Set[str] = set()
    for pid in map(int, filter(str.isdigit, os.listdir("/proc") if wanted and procs.HAS_PROC else [])):
        for descriptor, name in procs.open_files(pid).items():
            target = name + "/"
            # Names are compared, since a stat of somebody's file on a dead network disk would hang.
            if target.startswith(prefixes) and is_open_for_writing(pid, descriptor):
                written.update(path for path, prefix in wanted.items() if target.startswith(prefix))
    return written


def is_open_for_writing(pid: int, descriptor: str) -> bool:
    flags = re.search(rb"flags:\s*([0-7]+)", procs.read_proc(pid, "fdinfo/" + descriptor))
    return bool(flags and int(flags.group(1), 8) & (os.O_WRONLY | os.O_RDWR))


def absent_companions(names: Set[str]) -> List[str]:
    """Files that the names in one folder promise. Indexes are written last, so a cut-off save has none."""
    promised = {".metadata"} if any(name.endswith(".distcp") for name in names) else set()
    for before, after, count in {found.groups() for found in map(_SHARD.fullmatch, names) if found}:
        first = 0 if before + "00000" + after in names or before.endswith(".data-") else 1
        promised.update("{}{:05}{}".format(before, first + at, after) for at in range(int(count)))
    return sorted(promised - names)
