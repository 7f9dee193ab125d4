"""Where every rank only reports that NCCL timed out: which of them the others were waiting for."""

import re
from collections import Counter

from rankwatch.diagnosis.failure_kinds import MISMATCH, MISSING_RANK, NCCL_TIMEOUT
from rankwatch.store.diagnosis import Failure
from rankwatch.structs import replace

_CALL = re.compile(r"SeqNum=\d+, OpType=\w+(?:, NumelIn=\d+)?")
_COUNTS = re.compile(r"[Ll]ast enqueued NCCL work: (-?\d{1,18}), last completed NCCL work: (-?\d{1,18})")
_GROUP = re.compile(r"\[PG (?:ID \d+ PG GUID )?(\w+)")


def compare_timeouts(failures: list[Failure]) -> list[Failure]:
    """The same failures, with the culprit's no longer secondary."""
    timed_out = [failure for failure in failures if failure.kind == NCCL_TIMEOUT.name and failure.rank is not None]
    if not all(failure.secondary for failure in failures):
        return failures
    changed = _never_arrived(timed_out) or _odd_call(timed_out) or _hint_at_silent_rank(timed_out)
    return [changed.get(failure, failure) for failure in failures]


def _never_arrived(timed_out: list[Failure]) -> dict[Failure, Failure]:
    """Those with nothing unfinished, which never enqueued the work that others of their group are in."""
    groups: dict[str, dict[Failure, tuple[int, int]]] = {}
    for failure in timed_out:
        if counts := _COUNTS.search("\n".join(failure.lines)):
            group = _GROUP.search(next(line for line in failure.lines if counts[0] in line))
            groups.setdefault(group[1] if group else "0", {})[failure] = int(counts[1]), int(counts[2])
    blamed = {}
    for members in groups.values():
        awaited = min((max(done, 0) + 1 for enqueued, done in members.values() if enqueued > done), default=0)
        for failure, (enqueued, _) in members.items():
            # The counts are of one group. A rank that reports a call of its own was waiting in another.
            if awaited and enqueued < awaited and not _call_of(failure):
                summary = f"{NCCL_TIMEOUT.title}: this rank never reached work {awaited}, in which the others waited"
                blamed[failure] = replace(failure, summary=summary, advice=MISSING_RANK.advice, secondary=False)
    return blamed


def _call_of(failure: Failure) -> str | None:
    return found[0] if (found := _CALL.search("\n".join(failure.lines))) else None


def _odd_call(timed_out: list[Failure]) -> dict[Failure, Failure]:
    calls = {failure: call for failure in timed_out if (call := _call_of(failure))}
    counts = Counter(calls.values()).most_common()
    if len(counts) != 2 or not counts[1][1] == 1 < counts[0][1]:
        return {}
    odd = next(failure for failure, call in calls.items() if call == counts[1][0])
    summary = f"{NCCL_TIMEOUT.title}: this rank called {calls[odd]}, and {counts[0][1]} others {counts[0][0]}"
    return {odd: replace(odd, summary=summary, advice=MISMATCH.advice, secondary=False, whose=MISMATCH.whose)}


def _hint_at_silent_rank(timed_out: list[Failure]) -> dict[Failure, Failure]:
    ranks = {failure.rank for failure in timed_out}
    absent = [rank for rank in range(len(ranks) + 1) if rank not in ranks]
    if len(timed_out) < 3 or len(absent) != 1 or absent[0] == len(ranks):
        return {}
    advice = f"Rank {absent[0]} reported no time-out, so the others may have been waiting for it."
    return {failure: replace(failure, advice=advice) for failure in timed_out}
