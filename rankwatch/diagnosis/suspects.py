"""The suspects of a stall or a failure, from the plainest cause to the subtlest."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from rankwatch.diagnosis import hang_wording, overview, whereabouts
from rankwatch.diagnosis.collectives import Hang, JobCalls, follow_waits
from rankwatch.diagnosis.evidence import Blame, Evidence, Process, grouped
from rankwatch.diagnosis.odd_one_out import odd_one_out, spins_on_gpu
from rankwatch.diagnosis.waiting import blame_for, hang_among, is_deadlock
from rankwatch.store.diagnosis import Diagnosis, Suspect
from rankwatch.text import plural

_CLOSED_SOCKET = re.compile(r"(?i)connection ?(?:reset|closed|aborted|refused)|broken ?pipe|socket closed|EOFError")
_NAMED_WAITS = 3


class Finding(Struct, frozen=True):
    """A diagnosis, with what it takes to judge whether the job has stalled at all."""

    diagnosis: Diagnosis
    waiting: Mapping[int, str] = {}  # by rank: what it waits in
    awaited: Mapping[int, str] = {}  # by rank: where each suspect is
    is_deadlock: bool = False
    suspects_are_in_calls: bool = False
    is_winding_down: bool = False  # At least half of the ranks have ended well, and no other is seen to wait.


def find_suspects(evidence: Sequence[Evidence]) -> Diagnosis:
    """Judge a job that has stalled or failed. In a healthy one, ranks are at different places by chance."""
    return examine(evidence).diagnosis


def examine(evidence: Sequence[Evidence], counted: JobCalls | None = None) -> Finding:
    """`counted` is what NCCL itself says, for a job whose ranks record no collectives."""
    processes = list(map(Process, evidence))
    workers = [process for process in processes if process.seen.role == "worker"]
    stopped, cut_off, failed = _stopped(processes), _cut_off(evidence), _failed(processes)
    # After a failure, what the others still have unfinished says nothing more.
    hang = None if failed else hang_among(workers) or (follow_waits(counted) if counted else None)
    odd, advice = ([], "") if stopped or cut_off or failed else _holding_up(hang, processes, workers)
    blamed = stopped + failed + odd
    waiting = _waiting(hang, workers, {process for process, _ in blamed})
    others = hang_wording.who_waits(waiting, hang.collective.waiting) if hang else _the_others(workers, blamed)
    named = [_suspect(process.seen, f"{reason}; {others}" if others else reason) for process, reason in blamed]
    suspects = (*_whole_host(blamed, workers), *named[: len(stopped)], *cut_off, *named[len(stopped) :])
    summary = overview.summary(processes) if suspects else overview.summary_without_suspects(processes, hang, others)
    diagnosis = Diagnosis(
        suspects,
        (*overview.stack_groups(processes), *overview.childrens_stacks(odd)),
        summary,
        collective=hang.collective if hang else None,
        advice=advice,
    )
    awaited = {process.seen.rank: whereabouts.place(process) for process, _ in blamed if process.seen.role == "worker"}
    if not hang:
        is_winding_down = not (stopped or cut_off or failed) and _is_winding_down(workers)
        return Finding(diagnosis, waiting, awaited, is_winding_down=is_winding_down)
    in_calls = {culprit.rank for culprit in hang.culprits if culprit.own_call}
    is_proven = not counted and is_deadlock(hang, workers)
    return Finding(diagnosis, waiting, awaited, is_proven, bool(awaited) and awaited.keys() <= in_calls)


def _is_winding_down(workers: list[Process]) -> bool:
    staying = [worker for worker in workers if not worker.has_left]
    if 2 * len(staying) > len(workers) or any(worker.waits or spins_on_gpu(worker) for worker in staying):
        return False
    return any(worker.finished for worker in workers)


def without_blame(evidence: Sequence[Evidence]) -> Diagnosis:
    """Only where the ranks are. Those of a job that moves are at different places by chance."""
    processes = list(map(Process, evidence))
    return Diagnosis(groups=overview.stack_groups(processes), summary=overview.summary(processes))


def _suspect(seen: Evidence, reason: str) -> Suspect:
    return Suspect(seen.role, seen.rank, seen.host, reason, seen.is_launcher)


def _holding_up(hang: Hang | None, processes: list[Process], workers: list[Process]) -> tuple[Blame, str]:
    """The suspects among processes that all look well, and the usual remedy."""
    blamed, advice = blame_for(hang, workers) if hang else ([], "")
    if blamed or advice:
        return blamed, advice
    blamed = odd_one_out(processes, workers)
    # Where nobody stands out, they may all be at one place, such as a lock.
    held = [process for process, _ in blamed] or [worker for worker in workers if not worker.finished]
    first = next((process for process in held if process.seen.role == "worker" and not process.waits), None)
    return blamed, hang_wording.remedy_at(first.stack) if first else ""


def _waiting(hang: Hang | None, workers: list[Process], blamed: set[Process]) -> dict[int, str]:
    in_calls = hang_wording.waiting_places(hang) if hang else {}
    waiting = {}
    for worker in workers:
        if worker in blamed or not worker.runs:
            continue
        if worker.seen.rank in in_calls:
            waiting[worker.seen.rank] = in_calls[worker.seen.rank]
        # With nobody to wait for, a busy rank in backward is just computing.
        elif (worker.waits or spins_on_gpu(worker)) if blamed else (worker.waits and not worker.is_busy):
            waiting[worker.seen.rank] = worker.stack.where
    return waiting


def _stopped(processes: list[Process]) -> Blame:
    if len(processes) > 1 and all(process.seen.state == "stopped" for process in processes):
        return []
    blamed = [(process, "stopped (state T)") for process in processes if process.seen.state == "stopped"]
    return blamed + [
        (process, f"its child process {process.seen.stopped_child} is stopped (state T)")
        for process in processes
        if process.seen.state == "running" and process.seen.stopped_child
    ]


def _cut_off(evidence: Sequence[Evidence]) -> list[Suspect]:
    lost = Counter(seen.host for seen in evidence if seen.state == "unreachable")
    if lost.total() == len(evidence):
        return []  # More likely this machine's own network.
    return [
        Suspect(
            "host",
            None,
            host,
            f"cannot be reached, while other hosts can; it has {plural(count, 'process', 'processes')}",
        )
        for host, count in lost.items()
    ]


def _failed(processes: list[Process]) -> Blame:
    def age(process: Process) -> float:
        # A process may take long to exit after its traceback, so its last words date the failure.
        seen = process.seen
        spoke = seen.silent_s if process.failure and process.failure.kind not in ("signal", "exit") else None
        return max(seen.ended_ago or 0, spoke or 0)

    blamed: Blame = []
    for process in sorted(processes, key=age, reverse=True):
        seen, failure = process.seen, process.failure
        # mpirun and torchrun fail when a rank of theirs has.
        if not failure or failure.secondary or (blamed and seen.role == "scheduler"):
            continue
        if seen.state == "running":
            blamed.append((process, f"raised and did not exit: {failure.summary}"))
        elif not (blamed and failure.kind == "signal" and seen.exit_code == -15):  # Else it was tidied away.
            blamed.append((process, failure.summary))
    # A closed socket may be a data server's. Beside another failure, it is that rank's.
    blamed = [entry for entry in blamed if not _CLOSED_SOCKET.search(entry[1])] or blamed
    vanished = [
        process
        for process in processes
        if process.seen.state == "exited" and process.seen.exit_code is None and not process.failure
    ]
    if blamed or not any(process.runs and process.seen.role == "worker" for process in processes):
        vanished = [process for process in vanished if not process.seen.is_found]  # Their launcher has tidied up.
    if len(vanished) < len(processes):
        blamed += [(process, "ended, and its exit code is unknown") for process in vanished]
    return blamed


def _whole_host(blamed: Blame, workers: list[Process]) -> list[Suspect]:
    hosts = {process.seen.host for process, _ in blamed}
    there = [worker for worker in workers if worker.seen.host in hosts]
    if len(hosts) != 1 or not 1 < len(there) < len(workers) or not set(there) <= {process for process, _ in blamed}:
        return []
    return [Suspect("host", None, hosts.pop(), f"all its {len(there):,} ranks are suspects, and no other host's")]


def _the_others(workers: list[Process], blamed: Blame) -> str:
    suspected = {process for process, _ in blamed}
    others = [worker for worker in workers if worker not in suspected]
    waiting = [worker for worker in others if worker.runs and worker.waits]
    if not waiting:
        return ""
    places = " or ".join(list(grouped(waiting, lambda worker: worker.stack.where))[:_NAMED_WAITS])
    article = "the " if len(waiting) == len(others) else ""
    if len(waiting) == 1:
        return f"rank {waiting[0].seen.rank} waits in {places}"
    return f"{article}{len(waiting):,} other ranks wait in {places}"
