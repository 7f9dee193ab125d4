"""A quick look at each process of a job that has gone quiet. Two of these show whether it is at work.

It only asks the probes and reads /proc, so it does no harm to a job that is well.
"""

import os
import re
import time
from typing import Dict, List, Optional

from . import facts, probes, procs, ras, stacks
from .light import shapes
from .part import Part
from .procs import Process

_WAIT_S = 1
_MAX_CHILDREN = 64
_CLOCK_BOOTTIME = 7  # Python 3.6 has no name for it.
_WAITS_FOR_CHILD = re.compile(r"/(?:dataloader\.py|subprocess\.py|multiprocessing/(?!spawn|process|popen)|concurrent/)")


def take(part: shapes.Part) -> Dict[str, Dict[str, object]]:
    """By key."""
    folder = Part(**part).path("probe")
    trees = stacks.trees_of(Part(**part))
    trainers = {key: stacks.trainer(tree, folder) for key, tree in trees.items()}
    dumps = _ask(trainers, folder)
    children = {key: _descendants(trainers[key], tree) for key, tree in trees.items()}
    awaited = [key for key, dump in dumps.items() if _WAITS_FOR_CHILD.search(dump.rpartition("Thread 0x")[2])]
    child_dumps = _ask({str(child.pid): child for key in awaited for child in children[key]}, folder)
    return {
        key: {
            "stack": dumps.get(key, ""),
            "cpu_s": sum(map(_cpu_s, tree)) + _queued_s(trainers[key].pid),
            "io": sum((procs.io_bytes(process.pid) or 0) - facts.dumped.get(process.pid, 0) for process in tree),
            "main_io": _main_thread_io(trainers[key].pid) if key in dumps else None,
            "children": [_child(child, child_dumps.get(str(child.pid), "")) for child in children[key]],
        }
        for key, tree in trees.items()
    }


def nccl_status(part: shapes.Part) -> Dict[str, object]:
    """NCCL's RAS report on the whole job, if a process here serves one, and the pids of this part by key."""
    trees = stacks.trees_of(Part(**part))
    pids = {key: [process.pid for process in tree] for key, tree in trees.items()}
    return {"report": ras.report([pid for tree in pids.values() for pid in tree]), "pids": pids}


def _ask(processes: Dict[str, Process], folder: str) -> Dict[str, str]:
    return stacks.from_probes({key: probes.Probe(process, folder) for key, process in processes.items()}, _WAIT_S)


def _descendants(root: Process, tree: List[Process]) -> List[Process]:
    """`tree` has parents before their children."""
    pids, found = {root.pid}, []
    for process in tree:
        if process.parent in pids:
            pids.add(process.pid)
            found.append(process)
    return found[:_MAX_CHILDREN]


def _child(process: Process, dump: str) -> Dict[str, object]:
    name = os.fsdecode(procs.read_proc(process.pid, "comm")).strip()
    age_s = time.clock_gettime(_CLOCK_BOOTTIME) - process.started if procs.HAS_PROC else 0
    return {"pid": process.pid, "name": name, "cpu_s": _cpu_s(process), "stack": dump, "age_s": age_s}


def _cpu_s(process: Process) -> float:
    """With that of its children that have ended: a build starts many that live for less than a second."""
    fields = procs.read_proc(process.pid, "stat").rpartition(b")")[2].split()
    return sum(map(int, fields[11:15])) / procs.TICKS if fields else process.cpu_s


def _queued_s(pid: int) -> float:
    """How long the main thread has waited for a core. On a crowded host, that is most of a busy rank's time."""
    fields = procs.read_proc(pid, "schedstat").split()
    return int(fields[1]) / 1e9 if len(fields) > 1 else 0


def _main_thread_io(pid: int) -> Optional[int]:
    fields = procs.read_proc(pid, "task/%d/io" % pid).split()
    return int(fields[1]) + int(fields[3]) if len(fields) > 3 else None
