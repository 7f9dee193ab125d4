"""Listing, examining and ending processes that no live run owns."""

import os
import re
import time
from typing import Dict, List, Optional, Sequence

from . import containers, ending, process_tree, procs, stacks
from .facts import Meter
from .light import shapes
from .machine import identity as machine_identity
from .part import TOKEN, size_of
from .procs import Process
from .strays import Census, place
from .wire import Refusal

_MAX_COMMAND = 2000
_CPU_WINDOW_S = 0.2
_TAIL = 64 << 10


def survey(match: Optional[str], abandoned: Sequence[str] = (), with_live: bool = False) -> Dict[str, object]:
    """`abandoned` are runs that the user has removed, which this host may not have heard of."""
    census = Census()
    try:
        matching = {pid for pid, words in census.arguments.items() if not match or re.search(match, " ".join(words))}
    except re.error as error:
        raise Refusal("its Python cannot read the pattern: {}.".format(error)) from None
    endings = {folder: census.why_ended(folder) for folder in set(census.folders.values())}
    for folder in endings:
        if folder and _attempt(folder)[0] in abandoned:
            endings[folder] = "which was removed"
    rows = {
        pid: dict(_row(census, pid), attempt=_attempt(folder), ending=endings[folder], matches=pid in matching)
        for pid, folder in census.folders.items()
        if (endings[folder] or with_live) and pid not in census.spared
    }
    if match:
        for pid, top in census.foreign(matching).items():
            rows[pid] = dict(_row(census, pid), top=top, matches=pid in matching)
    live = [_attempt(folder) for folder, why in endings.items() if not why]
    return {"machine": _machine(), "newest": census.newest, "live": live, "processes": _with_cpu(census, rows)}


def of_slurm_job(job: str) -> Dict[str, object]:
    """As `survey`, with the processes that Slurm started for a job on this node. It runs in a step of that job."""
    census = Census()
    wanted = {"SLURM_JOB_ID": job, "SLURMD_NODENAME": os.getenv("SLURMD_NODENAME")}
    own = {pid for pid in census.table if all(procs.variable(pid, name) == wanted[name] for name in wanted)}
    tops = census.foreign({pid for pid in own if not census.is_shell(pid)})
    rows = {pid: dict(_row(census, pid), top=top, matches=True) for pid, top in tops.items()}
    return {"machine": _machine(), "newest": census.newest, "live": [], "processes": _with_cpu(census, rows)}


def _attempt(folder: str) -> List[str]:
    """The run and the attempt's number, from a part's folder."""
    return folder.split(os.sep)[-3:-1]


def _machine() -> str:
    """The same for two names that lead to the same processes."""
    return "{boot_id} {pid_namespace} {uid}".format(**machine_identity())


def _row(census: Census, pid: int) -> Dict[str, object]:
    process = census.table[pid]
    row = dict(place(pid), pid=pid, parent=process.parent, started=process.started, state=process.state)
    role, _, rank = (procs.variable(pid, TOKEN) or "").rpartition(":")[2].rpartition("-")
    if rank.isdecimal() and not procs.variable(pid, "RANK"):  # Ranks that a script starts all have its token.
        row.update(role=role, rank=int(rank))
    # Which of a machine's names it was started through.
    own, ours = (
        (value or "").split()[2:] for value in (procs.variable(pid, "SSH_CONNECTION"), os.getenv("SSH_CONNECTION"))
    )
    row.update(command=" ".join(census.arguments[pid])[:_MAX_COMMAND], launcher=census.is_launcher(pid))
    age_s = time.clock_gettime(7) - process.started if procs.HAS_PROC else None  # CLOCK_BOOTTIME, unnamed in 3.6
    return dict(row, rss=process.rss, age_s=age_s, started_here=own == ours)


def _with_cpu(census: Census, rows: Dict[int, Dict[str, object]]) -> List[Dict[str, object]]:
    began, before = time.monotonic(), [procs.find(pid, census.table[pid].started) for pid in rows]
    time.sleep(_CPU_WINDOW_S if rows else 0)
    for (pid, row), earlier in zip(rows.items(), before):
        now = procs.find(pid, census.table[pid].started)
        used = now.cpu_s - earlier.cpu_s if now and earlier else None
        row["cpu_pct"] = None if used is None else round(100 * used / (time.monotonic() - began), 1)
    return list(rows.values())


def end(targets: List[shapes.Target], machine: str, newest: float, grace: float) -> List[Dict[str, object]]:
    """End processes, each given as pid and start time, and what they have started since the survey.

    Returns the survivors.
    """
    if machine != _machine():
        raise Refusal("it has restarted, or its name now leads to another machine. Look again.")
    known = {(pid, started) for pid, started in targets}

    def find() -> List[Process]:
        found = [process for process in (procs.find(*identity) for identity in known) if process]
        born = [p for tree in process_tree.trees(found) for p in tree if p.started > newest and _same_run(p, tree[0])]
        known.update((process.pid, process.started) for process in born)
        # The oldest first: a launcher must not see its workers die, and start others.
        by_age = {(process.started, process.pid): process for process in found + born}
        return [by_age[identity] for identity in sorted(by_age)]

    clients = containers.among(find())
    survivors = ending.end_processes(find, grace)
    doubt = containers.doubt(clients)
    if doubt and not survivors:
        raise Refusal(doubt)
    return ending.describe(survivors)


def _same_run(process: Process, ancestor: Process) -> bool:
    own, inherited = ((procs.variable(pid, TOKEN) or "").partition(":")[0] for pid in (process.pid, ancestor.pid))
    return own in ("", inherited)


def examine(targets: List[shapes.Target], looks: int, pause: float) -> Dict[str, Dict[str, object]]:
    """For each pid that is still there: its state, the end of its output, and its stack at each of several looks."""
    meters = {pid: Meter() for pid, _ in targets}
    seen: Dict[str, Dict[str, object]] = {}
    samples: Dict[str, List[Dict[str, object]]] = {}
    outputs: Dict[str, Optional[str]] = {}
    for look in range(looks):
        time.sleep(pause if look else 0)
        roots = [process for process in (procs.find(*identity) for identity in targets) if process]
        trees = {str(tree[0].pid): tree for tree in process_tree.trees(roots)}
        dumps = stacks.of_processes({key: stacks.trainer(tree) for key, tree in trees.items()})
        seen = {key: meters[tree[0].pid].read(tree) for key, tree in trees.items()}
        outputs = {key: _output_file(tree[0].pid) for key, tree in trees.items()}
        for key, output in outputs.items():
            sample = {"stack": dumps.get(key, ""), "wchan": seen[key]["wchan"], "written": size_of(output or "")}
            samples.setdefault(key, []).append(sample)
    for key, output in outputs.items():
        # A file that several ranks share says nothing of one of them.
        is_own = list(outputs.values()).count(output) == 1
        seen[key].update(output=output, looks=samples[key], tail=_tail(output) if output and is_own else "")
    return seen


def _output_file(pid: int) -> Optional[str]:
    path = procs.open_files(pid).get("2")
    return path if path and os.path.isfile(path) else None


def _tail(path: str) -> str:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, size_of(path) - _TAIL))
            return file.read(_TAIL).decode("utf-8", "replace")
    except OSError:
        return ""


CARRIED_THROUGH = (end,)
