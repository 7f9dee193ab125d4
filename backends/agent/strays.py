"""Which of a node's processes belong to an ended attempt, or to a job that something else started."""

import os
import re
import subprocess
from typing import Dict, Iterable, List, Optional, Set

from . import procs
from .part import FOLDER, KEEPER_NAME, TOKEN, read_marks, read_state
from .procs import Process
from .wire import Refusal

_SHELLS = ("sh", "bash", "dash", "zsh", "csh", "tcsh", "ksh", "fish")
_WRAPPERS = (*_SHELLS, "env", "nohup", "timeout", "time", "numactl", "singularity", "apptainer", "conda", "uv")
# These hold whole sessions, though their arguments may name the job that they were opened for.
_SESSIONS = re.compile(r"(?:sshd|sshd-session|tmux|screen|SCREEN|mosh-server|slurmstepd|systemd|login|su|sudo)(?::|$)")
_LAUNCHERS = re.compile(
    r"torchrun|torch\.distributed\.(?:run|launch)|deepspeed(?:\.launcher\.launch)?|accelerate(?:-launch)?|horovodrun"
    r"|mpirun|mpiexec(?:\.hydra)?|orterun|orted|prterun|prted|hydra_pmi_proxy|dmlc-submit|launch\.py|srun"
)
_RANKS = ("RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "DMLC_WORKER_ID", "DMLC_TASK_ID", "SLURM_PROCID")
_SIZES = ("WORLD_SIZE", "DMLC_NUM_WORKER", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
_RENDEZVOUS = (
    ("DMLC_PS_ROOT_URI", "DMLC_PS_ROOT_PORT"),
    ("MASTER_ADDR", "MASTER_PORT"),
    ("SLURM_JOB_ID", "SLURM_STEP_ID"),
    ("PMIX_NAMESPACE",),
)


class Census:
    """One look at this user's processes."""

    def __init__(self) -> None:
        everyone = procs.table()
        self.newest = max(process.started for process in everyone.values())
        self.table = {pid: everyone[pid] for pid in _own_pids(everyone)}
        self.arguments = {pid: procs.arguments(pid) for pid in self.table}
        self._children = procs.children_of(self.table.values())
        self.folders = self._attempt_folders()
        self.spared = {pid for pid in self.table if pid == 1 or _is_spared(self.arguments[pid])}
        for pid in [os.getpid(), *(pid for pid in self.table if _is_rankwatch(self.arguments[pid]))]:
            # A job may itself run rankwatch, and is still ended with its attempt.
            self.spared.update([pid, *(above for above in _ancestors(pid, everyone) if above not in self.folders)])
        self.spared.update(_ancestors(os.getpid(), everyone), self.below([os.getpid()], set(self.folders)))

    def below(self, pids: Iterable[int], stop_at: Set[int]) -> List[int]:
        """The pids and their descendants, parents first."""
        found = list(pids)
        seen = set(found)
        for pid in found:
            fresh = [c.pid for c in self._children.get(pid, []) if c.pid not in stop_at and c.pid not in seen]
            seen.update(fresh)
            found.extend(fresh)
        return found

    def _attempt_folders(self) -> Dict[int, str]:
        """The part that each process of a rankwatch run belongs to. One that wiped its environment has its parent's."""
        carried = {pid: procs.variable(pid, FOLDER) or "" for pid in self.table if procs.variable(pid, TOKEN)}
        return {pid: folder for top, folder in carried.items() for pid in self.below([top], set(carried))}

    def why_ended(self, folder: str) -> Optional[str]:
        """None unless the node's own record shows that the part is over."""
        try:
            marks, state = read_marks(os.path.dirname(folder)), read_state(folder)
            os.stat(folder)
        except FileNotFoundError:
            kept = any(self.arguments[pid][-1:] == [KEEPER_NAME] for pid, own in self.folders.items() if own == folder)
            return None if kept or not folder else "which was removed"
        except (OSError, Refusal):
            return None
        if marks:
            return "which was ended ({})".format(marks[0])
        if not state or state.get("launching"):
            return None
        alive = (procs.find(record["pid"], record["started"]) for record in state["processes"].values())
        return None if any(alive) else "whose ranks have exited"

    def foreign(self, matching: Set[int]) -> Dict[int, int]:
        """The processes of the jobs that these belong to, launchers included, each with the top of its tree."""
        barred = self.spared | set(self.folders)
        matched = matching - barred
        launchers = {above for pid in matched for above in self._launchers_above(pid, barred)}
        members = set(self.below(matched, barred)) | set(self.below(launchers, barred))
        shared = {pid for pid in members if self._starts_several_jobs(pid, matched, barred)}
        tops = {}
        for pid in members:
            top = pid
            while self.table[top].parent in members and self.table[top].parent not in shared:
                top = self.table[top].parent
            tops[pid] = top
        # What came along only as the child of a shared parent is no part of any job.
        wanted = {tops[pid] for pid in matched if not (pid in shared and self._program(pid) in _SHELLS)}
        return {pid: top for pid, top in tops.items() if top in wanted}

    def _launchers_above(self, pid: int, barred: Set[int]) -> List[int]:
        chain: List[int] = []
        keep = 0
        for above in _ancestors(pid, self.table):
            if above in barred:
                break
            chain.append(above)
            if self.is_launcher(above):
                keep = len(chain)
            elif self._program(above) not in _WRAPPERS:
                break
        return chain[:keep]

    def _starts_several_jobs(self, pid: int, matched: Set[int], barred: Set[int]) -> bool:
        if len(self._children.get(pid, [])) < 2:
            return False
        addresses: Set[object] = set()
        for child in self._children[pid]:
            tree = [] if child.pid in barred else self.below([child.pid], barred)
            own = set(filter(None, (place(member)["rendezvous"] for member in tree)))
            # What a shell starts side by side is separate, unless it meets at one address.
            separate = not own and self._program(pid) in _SHELLS and matched.intersection(tree)
            addresses.update([child.pid] if separate else own)
        return len(addresses) > 1

    def is_launcher(self, pid: int) -> bool:
        return any(_LAUNCHERS.fullmatch(name) for name in _programs(self.arguments[pid]))

    def is_shell(self, pid: int) -> bool:
        return self._program(pid) in _SHELLS

    def _program(self, pid: int) -> str:
        return _programs(self.arguments[pid])[0]


def place(pid: int) -> Dict[str, object]:
    """A process's role, rank and job, by the variables that launchers set. None is unknown."""
    variables = procs.environment(pid)
    rank, size = (
        next((int(variables[n]) for n in names if variables.get(n, "").isdecimal()), None) for names in (_RANKS, _SIZES)
    )
    role = variables.get("DMLC_ROLE") or (None if rank is None else "worker")
    # People export an address in their shell, so it counts only beside a role.
    names = next((names for names in _RENDEZVOUS if role and all(map(variables.get, names))), ())
    rendezvous = ":".join(variables[name] for name in names) or None
    return {"role": role, "rank": rank, "world_size": size, "rendezvous": rendezvous}


def _own_pids(table: Dict[int, Process]) -> List[int]:
    uid = str(os.getuid())
    if procs.HAS_PROC:
        return [pid for pid in table if b"\nUid:\t" + uid.encode() + b"\t" in procs.read_proc(pid, "status")]
    listed = subprocess.check_output(["ps", "-U", uid, "-o", "pid="]).split()
    return [pid for pid in map(int, listed) if pid in table]


def _ancestors(pid: int, table: Dict[int, Process]) -> List[int]:
    found: List[int] = []
    while pid in table and table[pid].parent in table and table[pid].parent not in found:
        pid = table[pid].parent
        found.append(pid)
    return found


def _programs(arguments: List[str]) -> List[str]:
    """The name of the program and, where that is Python, of its script or module."""
    names = [os.path.basename(((arguments or [""])[0].split() or [""])[0])]
    if names[0].lower().startswith("python"):
        names += [os.path.basename(word) for word in arguments[1:] if not word.startswith("-")][:1]
    return names


def _is_rankwatch(arguments: List[str]) -> bool:
    return "rankwatch" in _programs(arguments) or arguments[-1:] == ["rankwatch-agent"]


def _is_spared(arguments: List[str]) -> bool:
    program = _programs(arguments)[0]
    is_prompt = program.startswith("-") or (program in _SHELLS and all(word.startswith("-") for word in arguments[1:]))
    return not program or is_prompt or bool(_SESSIONS.match(program)) or arguments[-1] == KEEPER_NAME
