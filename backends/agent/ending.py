"""Finding exactly an attempt's processes, and ending them."""

import os
import signal
import time
from typing import Callable, Dict, List, Optional, Set, Tuple

from . import containers, procs, ranks
from .light import shapes
from .part import Part
from .process_tree import SETTLED_S, latest
from .procs import Process
from .wire import Refusal

_AFTER_KILL_S = 10  # Freeing a large process takes a while; past this it is stuck in the kernel.
_KEEPER_GRACE_S = 2


def members(part: Part, key: Optional[str] = None, max_age_s: float = 0) -> Tuple[List[Process], List[Process]]:
    """The part's processes (or one rank's), and its keepers.

    A process is ours if it carries our token, or descends from one that does. Another token marks a nested run.
    """
    table = latest(max_age_s)
    badges = table.badges()
    carried = {pid: badge for pid, badge in badges.items() if badge.secret == part.token}
    keepers = {pid for pid, badge in carried.items() if badge.is_keeper}
    # Two names may be one machine. A part with a keeper here is ended through its own name, and gets one TERM.
    elsewhere = {carried[pid].part for pid in keepers} - {str(part.index)}
    own = (table.look(pid) for pid, b in carried.items() if b.part not in elsewhere and key in (None, b.key))
    found = [process for process in own if process] + _launched(part, key)
    seen: Dict[int, Process] = {}
    for process in found:
        if process.pid not in seen:
            seen[process.pid] = process
            found.extend(c for c in table.children(process.pid) if c.pid in carried or c.pid not in badges)
    seen.pop(os.getpid(), None)
    return [p for p in seen.values() if p.pid not in keepers], [p for p in seen.values() if p.pid in keepers]


def _launched(part: Part, key: Optional[str]) -> List[Process]:
    """The keeper and the ranks, by their recorded identity: they may have wiped their environment since."""
    state = part.state()
    if not state or state["boot_id"] != procs.boot_id():
        return []
    records: List[shapes.Identity] = [
        record for name, record in ranks.records(part, state).items() if key in (None, name)
    ]
    if key is None:
        records.append(state["keeper"])
    return [process for process in (procs.find(r["pid"], r["started"]) for r in records) if process]


def end_processes(find: Callable[[], List[Process]], grace: float) -> List[Process]:
    """CONT, TERM, the grace time, KILL; and look again until none is left. Returns the survivors."""
    began = time.monotonic()
    told: Dict[Tuple[int, float], Process] = {}
    killed: Set[Tuple[int, float]] = set()
    while True:
        # One that was seen stays a target, even if it loses its parent and its token.
        left = {(p.pid, p.started): p for p in find() + _still_there(list(told.values()))}
        waited = time.monotonic() - began
        if not left or (waited > grace + _AFTER_KILL_S and killed.issuperset(left)):
            return list(left.values())
        for identity, process in left.items():
            if identity not in told:
                told[identity] = process
                procs.send_signal(process, signal.SIGCONT)
                procs.send_signal(process, signal.SIGTERM)
            if waited >= grace:
                killed.add(identity)
                procs.send_signal(process, signal.SIGKILL)
        _wait_for(list(left.values()), min(0.5, grace - waited) if waited < grace else 0.5)


def _still_there(processes: List[Process]) -> List[Process]:
    return [now for now in (procs.find(p.pid, p.started) for p in processes) if now]


def _wait_for(processes: List[Process], seconds: float) -> None:
    deadline, pause = time.monotonic() + seconds, 0.002
    while processes and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(0.05, pause * 2)
        processes = _still_there(processes)


def describe(processes: List[Process]) -> List[Dict[str, object]]:
    return [{"pid": p.pid, "state": p.state, "command": " ".join(procs.arguments(p.pid))[:200]} for p in processes]


def kill(
    part: shapes.Part, reason: str, grace: float, key: Optional[str] = None, evidence: bool = False
) -> Dict[str, object]:
    """End the part, or one rank of it. The mark comes first: a keeper that is still starting heeds it."""
    from . import facts, stacks, starting

    target = Part(**part)
    target.mark(reason, key)
    if not key:
        starting.abandon(part)
    before = stacks.evidence(target, quickly=True) if evidence else None
    # The evidence's look serves for the first TERMs. Only a new one can show that nothing is left.
    first, keepers = members(target, key, facts.NEW_CHILDREN_S) if evidence else ([], [])
    clients: List[containers.Client] = []
    seen: Set[int] = set()

    def find() -> List[Process]:
        found, first[:] = first[:], []
        if not found:
            found, keepers[:] = members(target, key)
        clients.extend(containers.note(target, [process for process in found if process.pid not in seen]))
        seen.update(process.pid for process in found)
        return found

    survivors = end_processes(find, grace)
    if keepers and not survivors:
        # A keeper leaves by itself once it has recorded the exit codes.
        for keeper in keepers:
            procs.send_signal(keeper, signal.SIGCONT)
        _wait_for(keepers, _KEEPER_GRACE_S)
        if _still_there(keepers):
            survivors = end_processes(lambda: [p for group in members(target) for p in group], 0)
    if key:
        _await_record(target, key)
    doubt = containers.doubt(clients + containers.noted(target, key))
    return {
        "survivors": describe(survivors),
        "doubt": doubt,
        "facts": facts.Observer(target).facts(),
        "evidence": before,
    }


def reach(part: shapes.Part) -> None:
    """Refuse if a kill would: when this is not the part's machine."""
    Part(**part)


def warm_up() -> None:
    """Load what a kill needs, and look at the processes once, so that a later kill is quick."""
    from . import facts, stacks, starting  # noqa: F401

    time.sleep(SETTLED_S)
    latest().badges()


def _await_record(part: Part, key: str) -> None:
    deadline = time.monotonic() + _KEEPER_GRACE_S
    while time.monotonic() < deadline:
        state = part.state()
        if state and "ended" in ranks.records(part, state).get(key, {}):
            return
        time.sleep(0.01)


def send(part: shapes.Part, key: str, name: str) -> Optional[int]:
    """Send a signal to the process that was started for a rank. Returns its pid; None when it has ended."""
    launched = _launched(Part(**part), key)
    for process in launched:
        if not procs.send_signal(process, getattr(signal, name)):
            raise Refusal("pid {} did not get {}: it has just ended, or is another user's.".format(process.pid, name))
    return launched[0].pid if launched else None


CARRIED_THROUGH = (kill, send)
