"""A hang in words, and its usual remedy."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from rankwatch.diagnosis.collectives import Culprit, Fault, Hang
from rankwatch.diagnosis.stacks import Stack
from rankwatch.store.diagnosis import CollectiveKind

_NAMED_RANKS, _NAMED_PLACES = 6, 3
_ANSWERS = {"recv": "send to", "send": "recv from"}
UNEVEN_LOOPS = (
    "The ranks' loops differ in length. Give every rank the same number of batches (DistributedSampler, drop_last), "
    "or put the loop inside DDP's join()."
)
_SAME_CALLS = (
    "Every rank must make the same collective calls in the same order. Look for a branch on the rank or on the data, "
    "such as `if rank == 0`, or a batch that is skipped after a NaN."
)
_ALL_ARRIVED = (
    "Every rank has made the call, so look at the network and the GPUs: dmesg, ibstat and nvidia-smi on each host."
)
_BY_FAULT = {
    Fault.OTHER_CALL: _SAME_CALLS,
    Fault.OUT_OF_ORDER: _SAME_CALLS,
    Fault.LEFT_BEHIND: "Its GPU has stopped. Look for a CUDA error in its log, and for an Xid in dmesg on its host.",
    Fault.ABSENT: "Look at what that rank is doing: it is held up outside any collective.",
}
# By the end of the name of a file in the suspect's stack. The first that matches wins.
_BY_FILE = {
    "/file_baton.py": "If no compiler is running, a killed job left a build's lock behind. "
    "Delete the file named `lock` under ~/.cache/torch_extensions, or TORCH_EXTENSIONS_DIR.",
    "/filelock/_api.py": "It waits for a file lock. Find the process that holds it, or delete a lock that is stale.",
    "/dataloader.py": "It waits for a batch. Look at the dataset's code and its disk; num_workers=0 shows the line, "
    "and DataLoader(timeout=...) turns the hang into an error.",
    "/subprocess.py": "It waits for a child process. Give that call a timeout.",
    "/socket.py": "It waits for the network. Give that call a timeout.",
    "/threading.py": "It waits for another of its threads, which may have died or may be waiting for it.",
}


def name_ranks(ranks: Collection[int]) -> str:
    *first, last = sorted(ranks)
    if len(ranks) > _NAMED_RANKS:
        return f"{len(ranks):,} ranks"
    return f"ranks {', '.join(map(str, first))} and {last}" if first else f"rank {last}"


def who_waits(places: Mapping[int, str], first: Collection[int] = ()) -> str:
    """`places` are by rank. Those of the ranks in `first` are named first."""
    by_place = defaultdict(list)
    for rank, place in places.items():
        by_place[place].append(rank)
    groups = sorted(by_place.items(), key=lambda group: (set(first).isdisjoint(group[1]), -len(group[1])))
    parts = [
        f"{name_ranks(ranks)} {'wait' if len(ranks) > 1 else 'waits'} in {place}"
        for place, ranks in groups[:_NAMED_PLACES]
    ]
    if rest := sum(len(ranks) for _, ranks in groups[_NAMED_PLACES:]):
        parts.append(f"{rest:,} more elsewhere")
    return "; ".join(parts)


def waiting_places(hang: Hang) -> dict[int, str]:
    """By rank. In a mismatch of sizes, the name and the number alone would read alike."""
    calls = [*hang.waiting.values(), *(culprit.own_call for culprit in hang.culprits if culprit.own_call)]
    is_by_size = hang.collective.kind == CollectiveKind.MISMATCH and len({call.op for call in calls}) == 1
    return {rank: f"{call} of {call.shape}" if is_by_size else str(call) for rank, call in hang.waiting.items()}


def own_call(culprit: Culprit, place: str = "") -> str:
    """What a culprit that is itself in a call has done. `place` is the job's line."""
    call, awaited = culprit.own_call, culprit.collective
    assert call
    line = f" ({place or call.place})" if place or call.place else ""
    if culprit.fault == Fault.LEFT_BEHIND:
        return f"has not finished {call}{line}, though its peers have"
    if culprit.fault == Fault.OUT_OF_ORDER and awaited.op in _ANSWERS:
        return f"skipped a {_ANSWERS[awaited.op]} {name_ranks(awaited.waiting)}, and is in {call}{line}"
    if culprit.fault == Fault.OUT_OF_ORDER:
        peers = name_ranks(set(awaited.group) - {culprit.rank})
        return f"skipped {awaited.op} {awaited.seq} with {peers}, and is in {call}{line}"
    return f"is in {call.op} of {call.shape}{line}" if call.op == awaited.op else f"is in {call.op}{line}"


def remedy(hang: Hang) -> str:
    if hang.culprits:
        return _BY_FAULT[hang.culprits[0].fault]
    return _SAME_CALLS if hang.collective.kind == CollectiveKind.MISMATCH else _ALL_ARRIVED


def remedy_at(stack: Stack) -> str:
    """For a rank that is held up outside any collective."""
    if stack.main_finished:
        return UNEVEN_LOOPS
    files = [frame.file for frame in stack.frames[: stack.depth_in_libraries]]
    return next((advice for name, advice in _BY_FILE.items() if any(file.endswith(name) for file in files)), "")
