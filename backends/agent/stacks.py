"""Python stacks of a job's processes: from the dump that the job registered at start-up, or from py-spy."""

import contextlib
import json
import os
import signal
import time
from typing import Any, Dict, List, Optional, Tuple

from . import facts, family, procs
from .part import Part, size_of
from .procs import Process
from .spawning import which

_SIGNAL = getattr(signal, "SIGRTMIN", 0) + 7  # The same in profiles/inject/sitecustomize.py.
_WAIT_S = 1.5
_QUICK_WAIT_S = 0.3
FINISHED = "The interpreter has finished; the process is still exiting.\n"
_MAX_BYTES = 256 << 10


def take(part: Dict[str, Any], keys: Optional[List[str]] = None) -> Dict[str, str]:
    """A dump for each of the part's processes that can give one."""
    return _of_part(Part(**part), keys)


def saved(part: Dict[str, Any]) -> Optional[Dict[str, Any]]:
    """What the keeper saved during a silence, or before a time-out."""
    try:
        with open(Part(**part).path("evidence.json")) as file:
            evidence: Dict[str, Any] = json.load(file)
    except (OSError, ValueError):
        return None
    return evidence


def evidence(part: Part, quickly: bool = False) -> Optional[Dict[str, Any]]:
    """The facts and stacks of a part that still runs. A kill has no time to measure rates."""
    observer = facts.Observer(part)
    seen = observer.facts()
    if all(process["state"] == "exited" for process in seen["processes"].values()):
        return None
    if not quickly:
        time.sleep(0.2)
        seen = observer.facts()
    return {"facts": seen, "stacks": _of_part(part, None, quickly)}


def save(part: Part) -> None:
    """Keep the evidence on the node, for whoever attaches later."""
    found = evidence(part)
    if found:
        with contextlib.suppress(OSError):
            with open(part.path("evidence.new"), "w") as file:
                json.dump(found, file)
            os.replace(part.path("evidence.new"), part.path("evidence.json"))


def _of_part(part: Part, keys: Optional[List[str]], quickly: bool = False) -> Dict[str, str]:
    state = part.state()
    if not state or state["boot_id"] != procs.boot_id() or not state.get("stacks"):
        return {}
    found = {k: procs.find(r["pid"], r["started"]) for k, r in state["processes"].items() if not keys or k in keys}
    roots = {key: process for key, process in found.items() if process}
    trees = family.trees(list(roots.values()), facts.NEW_CHILDREN_S if quickly else 0)
    trainers = {key: trainer(tree) for key, tree in zip(roots, trees)}
    return of_processes(trainers, part.path("stacks"), _QUICK_WAIT_S if quickly else _WAIT_S)


def trainer(tree: List[Process]) -> Process:
    """The process that trains: not a wrapper script above it, nor a data loader forked from it."""
    arguments = {process.pid: procs.arguments(process.pid) for process in tree}
    own = [
        process
        for process in tree
        if arguments[process.pid] != arguments.get(process.parent)
        and "--multiprocessing-fork" not in arguments[process.pid]
    ]
    return max(reversed(own or tree), key=lambda process: (_catches_signal(process), process.cpu_s))


def of_processes(
    processes: Dict[str, Process], dump_folder: Optional[str] = None, wait_s: float = _WAIT_S
) -> Dict[str, str]:
    asked: Dict[str, Tuple[str, int]] = {}
    dumps = {}
    for key, process in processes.items():
        path = _dump_file(process, dump_folder) if dump_folder else None
        if path and path.endswith(f"/{process.pid}.txt (deleted)"):
            dumps[key] = FINISHED  # It removes an unused file at exit, and may then hang in a destructor.
        # A stopped process would answer only when it goes on, and one that does not catch the signal would die.
        elif path and process.state != "T" and _catches_signal(process):
            asked[key] = (path, size_of(path))
            procs.send_signal(process, _SIGNAL)
        elif path and not _catches_signal(process):
            dumps[key] = FINISHED  # It opened the file at its start, and Python drops the handler last of all.
    for key, dump in _collect(asked, wait_s).items():
        pid = processes[key].pid
        facts.dumped[pid] = facts.dumped.get(pid, 0) + len(dump)
        dumps[key] = os.fsdecode(dump)
    dumps.update(_py_spy({key: process for key, process in processes.items() if key not in dumps}, wait_s))
    return dumps


def _catches_signal(process: Process) -> bool:
    _, found, rest = procs.read_proc(process.pid, "status").partition(b"SigCgt:")
    return bool(found and int(rest.split()[0], 16) >> (_SIGNAL - 1) & 1)


def _dump_file(process: Process, folder: str) -> Optional[str]:
    prefix = os.path.realpath(folder) + os.sep
    return next((path for path in procs.open_files(process.pid).values() if path.startswith(prefix)), None)


def _collect(asked: Dict[str, Tuple[str, int]], wait_s: float) -> Dict[str, bytes]:
    """What each file gains, once it has stopped growing."""
    deadline = time.monotonic() + wait_s
    sizes = {key: offset for key, (_, offset) in asked.items()}
    while asked and time.monotonic() < deadline:
        time.sleep(wait_s / 60)
        earlier, sizes = sizes, {key: size_of(path) for key, (path, _) in asked.items()}
        if sizes == earlier and all(sizes[key] > offset for key, (_, offset) in asked.items()):
            break
    dumps = {}
    for key, (path, offset) in asked.items():
        if sizes[key] > offset:
            with open(path, "rb") as file:
                file.seek(max(offset, sizes[key] - _MAX_BYTES))  # The main thread comes last.
                dumps[key] = file.read(_MAX_BYTES)
    return dumps


def _py_spy(processes: Dict[str, Process], wait_s: float) -> Dict[str, str]:
    pythons = {key: each.pid for key, each in processes.items() if b"python" in procs.read_proc(each.pid, "maps")}
    if not pythons:
        return {}
    import subprocess

    running = {}
    for key, pid in pythons.items():
        program = which("py-spy") or which("py-spy", procs.variable(pid, "PATH") or "")
        if program:
            command = [program, "dump", "--nonblocking", "--pid", str(pid)]
            running[key] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
    dumps, deadline = {}, time.monotonic() + 2 * wait_s
    for key, spy in running.items():
        try:
            output = spy.communicate(timeout=max(0.1, deadline - time.monotonic()))[0]
        except subprocess.TimeoutExpired:
            spy.kill()
            spy.communicate()
            continue
        if spy.returncode == 0:
            dumps[key] = os.fsdecode(output[:_MAX_BYTES])
    return dumps
