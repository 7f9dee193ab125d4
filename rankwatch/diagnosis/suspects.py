"""Who holds a job up: the odd one out, never one that waits for it."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from rankwatch.diagnosis.evidence import Evidence
from rankwatch.diagnosis.failures import ends_in_traceback, explain_process
from rankwatch.diagnosis.stacks import Stack, parse_dump
from rankwatch.store.diagnosis import Diagnosis, Failure, StackGroup, Suspect
from rankwatch.text import duration, plural, size

K = TypeVar("K", bound=Hashable)
_BUSY_PCT = 20  # A spinning rank on a crowded host gets far less than a whole core.
_CLOSED_SOCKET = re.compile(r"(?i)connection ?(?:reset|closed|aborted|refused)|broken ?pipe|socket closed|EOFError")
_NAMED_RANKS = 3
_NAMED_PLACES = 5
_ASLEEP, _IN_KERNEL, _BUSY, _IDLE = "asleep", "stuck in the kernel (state D)", "busy", "idle"


@dataclass(frozen=True, eq=False)
class _Process:
    seen: Evidence
    stack: Stack
    failure: Failure | None

    @property
    def runs(self) -> bool:
        return self.seen.state == "running" and not self.failure

    @property
    def finished(self) -> bool:
        """Whether its program has come to an end with no error."""
        return (self.runs and self.stack.main_finished) or (self.seen.state == "exited" and self.seen.exit_code == 0)

    @property
    def waits(self) -> bool:
        """Whether it is known to wait for others, or to have died of that."""
        return self.failure.secondary if self.failure else self.runs and self.stack.waits

    @property
    def activity(self) -> str | None:
        if self.seen.os_state == "D":
            return _IN_KERNEL
        if self.seen.cpu_pct is not None and self.seen.cpu_pct >= _BUSY_PCT:
            return _BUSY
        if "nanosleep" in (self.seen.wchan or ""):
            return _ASLEEP
        return None if self.seen.cpu_pct is None else _IDLE


Blame = list[tuple[_Process, str]]


def find_suspects(evidence: Sequence[Evidence]) -> Diagnosis:
    """Judge a job that has stalled or failed. In a healthy one, ranks are at different places by chance."""
    processes = [_Process(seen, parse_dump(seen.stack), _failure(seen)) for seen in evidence]
    workers = [process for process in processes if process.seen.role == "worker"]
    stopped, cut_off, failed = _stopped(processes), _cut_off(evidence), _failed(processes)
    odd: Blame = []
    if not (stopped or cut_off or failed):
        odd = _elsewhere(workers) or _left_early(processes, workers) or _unlike_the_rest(workers)
    blamed = stopped + failed + odd
    others = _the_others(workers, {process for process, _ in blamed})
    named = [
        Suspect(p.seen.role, p.seen.rank, p.seen.host, reason + others, p.seen.is_launcher) for p, reason in blamed
    ]
    suspects = (*_whole_host(blamed, workers), *named[: len(stopped)], *cut_off, *named[len(stopped) :])
    return Diagnosis(suspects, _groups(processes), _summary(processes, bool(suspects)))


def _failure(seen: Evidence) -> Failure | None:
    if seen.state == "exited" and seen.exit_code:
        return explain_process(seen.tail, seen.exit_code)
    return explain_process(seen.tail, None) if has_raised(seen) else None


def has_raised(seen: Evidence) -> bool:
    """Whether it ended in a traceback with no exit code. One that is still in its program only printed it."""
    if seen.state not in ("running", "exited") or seen.exit_code is not None or not ends_in_traceback(seen.tail):
        return False
    stack = parse_dump(seen.stack)
    return stack.main_finished or not stack.frames


def _by(processes: Iterable[_Process], key: Callable[[_Process], K]) -> dict[K, list[_Process]]:
    """Groups, the largest first."""
    groups: dict[K, list[_Process]] = {}
    for process in processes:
        groups.setdefault(key(process), []).append(process)
    return dict(sorted(groups.items(), key=lambda item: -len(item[1])))


def _stopped(processes: list[_Process]) -> Blame:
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


def _failed(processes: list[_Process]) -> Blame:
    def age(process: _Process) -> float:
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
    vanished = [p for p in processes if p.seen.state == "exited" and p.seen.exit_code is None and not p.failure]
    if blamed or not any(process.runs and process.seen.role == "worker" for process in processes):
        vanished = [process for process in vanished if not process.seen.is_found]  # Their launcher has tidied up.
    if len(vanished) < len(processes):
        blamed += [(process, "ended, and its exit code is unknown") for process in vanished]
    return blamed


def _elsewhere(workers: list[_Process]) -> Blame:
    """The few that are in their own code while the rest wait."""
    placed = [worker for worker in workers if worker.runs and worker.stack.frames and not worker.finished]
    groups = list(_by((worker for worker in placed if not worker.waits), lambda worker: worker.stack.key).values())
    waiting = sum(worker.waits or worker.finished for worker in workers)
    if groups and len(groups[0]) > max(1, waiting, *map(len, groups[1:2])):
        # A wait in native code, such as loss.item(), shows only as a line at which most ranks stand.
        waiting += len(groups.pop(0))
    odd = [worker for group in reversed(groups) for worker in group]
    if len(odd) > waiting:
        return []
    return [(worker, f"in {_place(worker.stack)}{_signs(worker)}") for worker in odd]


def _left_early(processes: list[_Process], workers: list[_Process]) -> Blame:
    left = [process for process in processes if process.finished]
    staying = [worker for worker in workers if not worker.finished]
    few = sum(process.seen.role == "worker" for process in left) <= len(staying)
    if not staying or not (few or all(worker.waits for worker in staying)):
        return []
    return [(p, "exited with code 0 before the others" if not p.runs else "its program has ended") for p in left]


def _unlike_the_rest(workers: list[_Process]) -> Blame:
    """With no stacks to tell them apart, by what the system shows. Under NCCL it is the waiters that are busy."""
    open_to_doubt = [worker for worker in workers if worker.runs and not worker.waits and not worker.finished]
    if len(open_to_doubt) == 1 < len(workers) and all(w.waits or w.finished or w in open_to_doubt for w in workers):
        return [(worker, f"the only rank that is not seen to wait{_signs(worker)}") for worker in open_to_doubt]
    groups = _by((worker for worker in workers if worker.runs and worker.activity), lambda worker: worker.activity)
    total = sum(map(len, groups.values()))
    doubted = set(open_to_doubt)
    for activity in (_IN_KERNEL, _ASLEEP, _BUSY, _IDLE):
        group = groups.get(activity, [])
        # One busy and one idle could each be waiting for the other. Nobody waits for a peer by sleeping.
        room = total - len(group) - (activity in (_BUSY, _IDLE))
        if len(group) <= room and (odd := [worker for worker in group if worker in doubted]):
            usual = next(name for name in groups if name != activity)
            return [(worker, f"unlike the ranks that are {usual}{_signs(worker)}") for worker in odd]
    steps = _by((worker for worker in workers if worker.seen.has_printed), lambda worker: worker.seen.step)
    if len(steps) == 2 and None not in steps:
        (usual_step, most), (step, few) = steps.items()
        if len(few) == 1 < len(most) and few[0] in doubted and (step or 0) < (usual_step or 0):
            return [(few[0], f"at step {step:,}, behind the others at {usual_step:,}")]
    return []


def _whole_host(blamed: Blame, workers: list[_Process]) -> list[Suspect]:
    hosts = {process.seen.host for process, _ in blamed}
    there = [worker for worker in workers if worker.seen.host in hosts]
    if len(hosts) != 1 or not 1 < len(there) < len(workers) or not set(there) <= {process for process, _ in blamed}:
        return []
    return [Suspect("host", None, hosts.pop(), f"all its {len(there):,} ranks are suspects, and no other host's")]


def _place(stack: Stack) -> str:
    own = next((frame for frame in stack.frames if frame.function == stack.where), None)
    return f"{stack.where} ({own.place})" if own else stack.where


def _signs(process: _Process) -> str:
    seen = process.seen
    signs = [f"using {seen.cpu_pct:.0f}% CPU" if process.activity == _BUSY else process.activity]
    if process.stack.holds_gil:
        signs.append("holding the GIL")
    if seen.io_rate:
        signs.append(f"reading or writing {size(seen.io_rate)}/s")
    if seen.has_printed and seen.silent_s is not None:
        signs.append(f"silent for {duration(seen.silent_s)}")
    return "".join(f", {sign}" for sign in signs if sign)


def _the_others(workers: list[_Process], blamed: set[_Process]) -> str:
    others = [worker for worker in workers if worker not in blamed]
    waiting = [worker for worker in others if worker.runs and worker.waits]
    if not waiting:
        return ""
    places = " or ".join(list(_by(waiting, lambda worker: worker.stack.where))[:_NAMED_RANKS])
    article = "the " if len(waiting) == len(others) else ""
    if len(waiting) == 1:
        return f"; rank {waiting[0].seen.rank} waits in {places}"
    return f"; {article}{len(waiting):,} other ranks wait in {places}"


def _groups(processes: list[_Process]) -> tuple[StackGroup, ...]:
    groups = _by((process for process in processes if process.stack.known), lambda process: process.stack.key)
    return tuple(
        StackGroup(
            group[0].stack.where,
            tuple((process.seen.role, process.seen.rank) for process in group),
            tuple(map(str, group[0].stack.frames)),
            any(process.seen.is_launcher for process in group),
        )
        for group in groups.values()
    )


def _condition(process: _Process) -> str:
    seen = process.seen
    if process.failure:
        return "gave up on another rank" if process.failure.secondary else "failed"
    if seen.state != "running":
        return seen.state
    if process.stack.known:
        return f"in {process.stack.where}"
    return "holding the GIL, with no stack" if process.stack.holds_gil else "with no stack"


def _summary(processes: list[_Process], has_suspects: bool) -> str:
    told = (process for process in processes if process.seen.role == "worker" or not process.runs)
    groups = list(_by(told, lambda process: (process.seen.role, _condition(process))).items())
    parts = [f"{_names(role, group)} {condition}" for (role, condition), group in groups[:_NAMED_PLACES]]
    if rest := sum(len(group) for _, group in groups[_NAMED_PLACES:]):
        parts.append(f"{rest:,} more elsewhere")
    if not has_suspects:
        parts.append("nothing singles out one of them" if len(processes) > 1 else "there is nothing to compare")
    return "; ".join(parts)


def _names(role: str, group: list[_Process]) -> str:
    noun = "launcher" if group[0].seen.is_launcher else "rank" if role == "worker" else role
    if len(group) > 1:
        return plural(len(group), noun)
    return "the scheduler" if noun == "scheduler" else f"{noun} {group[0].seen.rank}"
