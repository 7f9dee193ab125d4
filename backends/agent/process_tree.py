"""Who descends from whom, without reading every process each time.

A process's folder in /proc has an inode number that a later process with its pid does not get. So a parent that was
read once holds until that parent is gone.
"""

import os
import time

from . import procs
from .light import Dict, List, Optional, Tuple
from .part import KEEPER_NAME, TOKEN
from .procs import Process

SETTLED_S = 1  # By this age a process is past the execs that give it its environment.
_CROWD = 1000
_KERNEL_THREAD = 0x200000  # PF_KTHREAD, among the flags in /proc/PID/stat
_parents: Dict[int, Tuple[int, int, float]] = {}  # by pid: its folder's inode, its parent, and when it started
_badges: Dict[Tuple[int, int], Optional["Badge"]] = {}  # by pid and inode
_latest: Optional["ProcessTable"] = None


class Badge:
    """What a process's token says of it."""

    def __init__(self, secret: str, part: str, key: str, is_keeper: bool) -> None:
        self.secret, self.part, self.key, self.is_keeper = secret, part, key, is_keeper


def _read_badge(pid: int, block: bytes) -> Optional[Badge]:
    token = procs.variable_in(block, TOKEN)
    if not token:
        return None
    secret, part, key = token.split(":") if token.count(":") == 2 else ("", "", "")
    return Badge(secret, part, key, key == "keeper" and procs.arguments(pid)[-1:] == [KEEPER_NAME])


class ProcessTable:
    """The processes that there are at one moment."""

    def __init__(self) -> None:
        self._at = time.monotonic()
        self._parents = (
            _read_parents() if procs.HAS_PROC else {p.pid: (0, p.parent, p.started) for p in procs.table().values()}
        )
        self._children: Dict[int, List[int]] = {}
        for pid, (_, parent, _) in self._parents.items():
            self._children.setdefault(parent, []).append(pid)

    def is_recent(self, max_age_s: float) -> bool:
        """A look costs more on a crowded host, so there it serves for longer."""
        return time.monotonic() - self._at < max_age_s * max(1, len(self._parents) / _CROWD)

    def badges(self) -> Dict[int, Badge]:
        """Those of the processes that have one. A process that has settled is read only once."""
        global _badges
        found, settled = {}, {}
        born_before = procs.uptime() - SETTLED_S
        for pid, (inode, _, started) in self._parents.items():
            if (pid, inode) in _badges:
                badge = settled[pid, inode] = _badges[pid, inode]
            else:
                block = procs.environment_block(pid)
                badge = _read_badge(pid, block)
                # The environment reads as empty for an instant during an exec, so that is no final answer.
                if started < born_before and block:
                    settled[pid, inode] = badge
            if badge:
                found[pid] = badge
        _badges = settled
        return found

    def look(self, pid: int) -> Optional[Process]:
        """The process as it is now; None if it has ended, even when another has its pid."""
        return procs.find(pid, self._parents[pid][2])

    def children(self, pid: int) -> List[Process]:
        """The live children. Those of a child that has just ended stand in for it."""
        found = []
        for child in self._children.get(pid, []):
            process = self.look(child)
            found += [process] if process else self.children(child)
        return found


def _read_parents() -> Dict[int, Tuple[int, int, float]]:
    global _parents
    listed = {int(entry.name): entry.inode() for entry in os.scandir("/proc") if entry.name.isdigit()}
    same = {pid: known for pid, known in _parents.items() if listed.get(pid) == known[0]}
    parents = {pid: known for pid, known in same.items() if known[1] in same or not known[1]}
    for pid in listed.keys() - parents.keys():
        fields = procs.read_proc(pid, "stat").rpartition(b")")[2].split(None, 20)
        if len(fields) > 20:
            parents[pid] = (listed[pid], int(fields[1]), int(fields[19]) / procs.TICKS)
            if int(fields[6]) & _KERNEL_THREAD:  # It never has an environment, and a large host has thousands.
                _badges[pid, listed[pid]] = None
    _parents = parents
    return parents


def latest(max_age_s: float = 0) -> ProcessTable:
    global _latest
    table = _latest = _latest if _latest and _latest.is_recent(max_age_s) else ProcessTable()
    return table


def trees(roots: List[Process], max_age_s: float = 0, apart: bool = False) -> List[List[Process]]:
    """Each root with its descendants, parents first. One that is younger than about `max_age_s` may be left out.

    With `apart`, a root is left out of the tree of a root above it.
    """
    table, others = latest(max_age_s), {root.pid for root in roots if apart}
    found = [[root] for root in roots]
    for tree in found:
        for process in tree:
            children = (child for child in table.children(process.pid) if child.pid not in others)
            tree.extend(child for child in children if child.started >= process.started)
    return found
