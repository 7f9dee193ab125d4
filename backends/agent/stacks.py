"""Python stacks of a job's processes: from the probe in each of them, or from py-spy."""

import contextlib
import json
import os
import time
from typing import Dict, List, Optional

from . import facts, probes, process_tree, procs, ranks
from .light import shapes
from .part import Part
from .procs import Process
from .spawning import which

_WAIT_S = 1.5
_QUICK_WAIT_S = 0.3


def take(part: shapes.Part, keys: Optional[List[str]] = None) -> Dict[str, str]:
    """A dump for each of the part's processes that can give one."""
    return _of_part(Part(**part), keys)


def saved(part: shapes.Part) -> Optional[Dict[str, object]]:
    """What the keeper saved during a silence, or before a time-out."""
    try:
        with open(Part(**part).path("evidence.json")) as file:
            evidence: Dict[str, object] = json.load(file)
    except (OSError, ValueError):
        return None
    return evidence


def evidence(part: Part, quickly: bool = False) -> Optional[Dict[str, object]]:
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


def trees_of(part: Part, max_age_s: float = 0) -> Dict[str, List[Process]]:
    """Each live process with its descendants, by key."""
    state = part.state()
    if not state or state["boot_id"] != procs.boot_id():
        return {}
    found = {k: procs.find(r["pid"], r["started"]) for k, r in ranks.records(part, state).items()}
    roots = {key: process for key, process in found.items() if process}
    return dict(zip(roots, process_tree.trees(list(roots.values()), max_age_s, apart=True)))


def _of_part(part: Part, keys: Optional[List[str]], quickly: bool = False) -> Dict[str, str]:
    if not (part.state() or {}).get("stacks"):
        return {}
    folder, trees = part.path("probe"), trees_of(part, facts.NEW_CHILDREN_S if quickly else 0)
    trainers = {key: trainer(tree, folder) for key, tree in trees.items() if not keys or key in keys}
    return of_processes(trainers, folder, _QUICK_WAIT_S if quickly else _WAIT_S)


def trainer(tree: List[Process], folder: Optional[str] = None) -> Process:
    """The process that trains: not a wrapper script above it, nor a data loader forked from it."""
    arguments = {process.pid: procs.arguments(process.pid) for process in tree}
    own = [
        process
        for process in tree
        if arguments[process.pid] != arguments.get(process.parent)
        and (process is tree[0] or "--multiprocessing-fork" not in arguments[process.pid])
    ]
    if folder and len(own) > 1:
        found = [probes.Probe(process, folder) for process in own]
        own = [probe.process for probe in found if probe.listens or probe.has_finished] or own
    return max(reversed(own or tree), key=lambda process: process.cpu_s)


def of_processes(
    processes: Dict[str, Process], folder: Optional[str] = None, wait_s: float = _WAIT_S
) -> Dict[str, str]:
    """`folder` has the files of the processes' probes, if rankwatch started them."""
    found = {key: probes.Probe(process, folder) for key, process in processes.items()} if folder else {}
    dumps = from_probes(found, wait_s)
    silent = {key: probe for key, probe in found.items() if key not in dumps and probe.can_answer}
    spied = _py_spy({key: process for key, process in processes.items() if key not in dumps}, wait_s)
    dumps.update(spied)
    dumps.update(probes.of_gil_holders(silent, spied, wait_s / 3))
    return dumps


def from_probes(found: Dict[str, probes.Probe], wait_s: float) -> Dict[str, str]:
    dumps = {key: probes.FINISHED for key, probe in found.items() if probe.has_finished}
    dumps.update(probes.answers({key: probe for key, probe in found.items() if probe.can_answer}, wait_s))
    return dumps


def _py_spy(processes: Dict[str, Process], wait_s: float) -> Dict[str, str]:
    pythons = {key: found.pid for key, found in processes.items() if b"python" in procs.read_proc(found.pid, "maps")}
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
            dumps[key] = os.fsdecode(output[: probes.MAX_BYTES])
    return dumps
