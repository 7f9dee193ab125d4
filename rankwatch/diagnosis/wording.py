"""A diagnosis in words, for the screen and the command alike."""

from rankwatch.backends.protocol.facts import ProcessState
from rankwatch.hosts.ranges import fold
from rankwatch.store.diagnosis import Diagnosis, StackGroup, Whose
from rankwatch.store.state import RunState
from rankwatch.store.status import RunStatus
from rankwatch.text import duration, plural

_SHOWN_SUSPECTS, _SHOWN_GROUPS, _SHOWN_FRAMES = 8, 6, 12
_QUIET_S = 10
_FAULTS = {
    Whose.CODE: "The fault is in the job's code.",
    Whose.SETUP: "The fault is in the setup: the job's environment or its limits.",
    Whose.MACHINE: "The fault is in the machine.",
    Whose.NETWORK: "The fault is in the network.",
}

Passage = tuple[str, list[str]]
"""A heading and its lines."""


def verdict(status: RunStatus) -> str:
    """The run's state in a sentence. Progress is claimed only for a job that is seen to take steps."""
    if status.reason or status.state != RunState.RUNNING:
        return status.reason
    if lost := [host.name for host in status.hosts if host.reachable is False]:
        return f"Whether it is making progress is not known: {fold(lost)} cannot be reached."
    if any(process.state == ProcessState.STOPPED for process in status.processes):
        return "A process is stopped."
    if (status.quiet_s or 0) > _QUIET_S:
        return f"It has been quiet for {duration(status.quiet_s)}, which does not count as a stall yet."
    if status.slowdown:
        return f"It is making progress, but has slowed down. `rankwatch slow {status.id}` says why."
    return "It is running, and has shown no step yet." if status.step is None else "It is making progress."


def passages(diagnosis: Diagnosis) -> list[Passage]:
    told: list[Passage] = []
    if suspects := diagnosis.suspects:
        lines = [f"{suspect.who}: {suspect.reason}" for suspect in suspects[:_SHOWN_SUSPECTS]]
        told.append(("Suspects, most likely first", lines + _more(len(suspects) - _SHOWN_SUSPECTS)))
    if diagnosis.advice:
        told.append(("The usual remedy", [diagnosis.advice]))
    if failure := diagnosis.failure:
        lines = [failure.summary, _FAULTS[failure.whose] if failure.whose else "", failure.advice]
        told.append((f"First failure: {failure.who}", [line for line in lines if line]))
        if failure.lines:
            told.append(("Its last lines", list(failure.lines)))
        if later := failure.followed_by:
            told.append(
                ("Failed after it", [", ".join(list(later[:_SHOWN_SUSPECTS]) + _more(len(later) - _SHOWN_SUSPECTS))])
            )
    if diagnosis.summary:
        told.append(("Where the ranks are", [diagnosis.summary]))
    for group in _suspects_first(diagnosis)[:_SHOWN_GROUPS]:
        frames = list(group.frames)
        told.append(
            (
                f"{_members(group)} in {group.where}",
                frames[:_SHOWN_FRAMES] + _more(len(frames) - _SHOWN_FRAMES),
            )
        )
    return told


def _suspects_first(diagnosis: Diagnosis) -> list[StackGroup]:
    """The stack that matters must not be below the fold."""
    suspected = {(suspect.role, suspect.rank) for suspect in diagnosis.suspects}

    def place(group: StackGroup) -> tuple[bool, bool]:
        members = {(role, rank) for role, rank in group.members}
        return not members & suspected, all(role != "worker" for role, _ in members)

    return sorted(diagnosis.groups, key=place)


def _more(count: int) -> list[str]:
    return [f"and {count:,} more"] if count > 0 else []


def _members(group: StackGroup) -> str:
    nouns = {"worker": "rank", "scheduler": "launcher" if group.has_launchers else "scheduler"}
    parts, members = [], group.members
    for role in dict.fromkeys(role for role, _ in members):
        ranks = [rank for other, rank in members if other == role]
        noun = nouns.get(role, role)
        folded = fold(f"r{rank}" for rank in ranks).strip("r[]")
        parts.append(f"{noun} {folded}" if len(ranks) == 1 else f"{plural(len(ranks), noun)} ({folded[:60]})")
    return ", ".join(parts)
