"""Where all of a job's processes are, with those that are alike grouped."""

from rankwatch.diagnosis import whereabouts
from rankwatch.diagnosis.collectives import Hang
from rankwatch.diagnosis.evidence import Blame, Process, grouped
from rankwatch.store.diagnosis import CollectiveKind, StackGroup
from rankwatch.text import plural

_NAMED_PLACES = 5


def stack_groups(processes: list[Process]) -> tuple[StackGroup, ...]:
    groups = grouped((process for process in processes if process.stack.known), lambda process: process.stack.key)
    return tuple(
        StackGroup(
            group[0].stack.where,
            tuple((process.seen.role, process.seen.rank) for process in group),
            tuple(map(str, group[0].stack.frames)),
            any(process.seen.is_launcher for process in group),
        )
        for group in groups.values()
    )


def childrens_stacks(blamed: Blame) -> list[StackGroup]:
    groups = []
    for process, _ in blamed[:_NAMED_PLACES]:
        child, stack = whereabouts.awaited_child(process) or (None, None)
        if child and stack and stack.frames:
            member = process.seen.role, process.seen.rank
            groups.append(
                StackGroup(f"{stack.where}, in its child {child.pid}", (member,), tuple(map(str, stack.frames)))
            )
    return groups


def _condition(process: Process) -> str:
    seen = process.seen
    if process.failure:
        return "gave up on another rank" if process.failure.secondary else "failed"
    if seen.state != "running":
        return seen.state
    if process.stack.known:
        return f"in {process.stack.where}"
    return "holding the GIL, with no stack" if process.stack.holds_gil else "with no stack"


def summary_without_suspects(processes: list[Process], hang: Hang | None, who_waits: str) -> str:
    if hang and hang.collective.kind == CollectiveKind.ALL_ARRIVED:
        return f"{who_waits}; every rank of its group has called it, and it does not finish"
    if hang and hang.collective.kind == CollectiveKind.MISMATCH:
        return f"{who_waits}; the calls differ, and nothing shows which is the right one"
    doubt = "nothing singles out one of them" if len(processes) > 1 else "there is nothing to compare"
    return "; ".join(filter(None, [summary(processes), doubt]))


def summary(processes: list[Process]) -> str:
    told = (process for process in processes if process.seen.role == "worker" or not process.runs)
    groups = list(grouped(told, lambda process: (process.seen.role, _condition(process))).items())
    parts = [f"{_names(role, group)} {condition}" for (role, condition), group in groups[:_NAMED_PLACES]]
    if rest := sum(len(group) for _, group in groups[_NAMED_PLACES:]):
        parts.append(f"{rest:,} more elsewhere")
    return "; ".join(parts)


def _names(role: str, group: list[Process]) -> str:
    noun = "launcher" if group[0].seen.is_launcher else "rank" if role == "worker" else role
    if len(group) > 1:
        return plural(len(group), noun)
    return "the scheduler" if noun == "scheduler" else f"{noun} {group[0].seen.rank}"
