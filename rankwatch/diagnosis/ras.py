"""NCCL's RAS report: how many collectives each rank has launched in each communicator."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from rankwatch.diagnosis.collectives import Call, JobCalls, RankCalls
from rankwatch.typed_json import from_json

_MISSING_COMMA = re.compile(r'(?<=[\w"])(?=\s*\n\s*")')  # NCCL 2.28.9 leaves one out in `missing_ranks`.
_WORD_START = re.compile(r"(?<=[a-z])(?=[A-Z])")


class _Member(Struct, frozen=True):
    host: str  # an address
    pid: int
    collective_counts: dict[str, int] = {}  # by operation

    @property
    def count(self) -> int:
        return sum(self.collective_counts.values())


class _Communicator(Struct, frozen=True):
    hash: str
    secondary_hash: str = ""
    ranks: list[_Member] = []
    missing_ranks: list[_Member] = []  # those that did not answer


class _Report(Struct, frozen=True):
    communicators: list[_Communicator]


def calls_in_report(text: str, hosts: Sequence[Mapping[int, int]]) -> JobCalls | None:
    """`hosts` gives each one's ranks by pid. None for a report that cannot be read, or is of another job."""
    try:
        communicators = from_json(json.loads(_MISSING_COMMA.sub(",", text)), _Report).communicators
    except ValueError:
        return None
    ranks = _ranks_by_process(communicators, hosts)
    members: dict[str, tuple[int, ...]] = {}
    unfinished: dict[int, list[Call]] = defaultdict(list)
    reached: dict[int, dict[str, int]] = defaultdict(dict)
    for communicator in communicators:
        everyone = [(member.host, member.pid) for member in communicator.ranks + communicator.missing_ranks]
        if not communicator.ranks or not all(process in ranks for process in everyone):
            continue
        group = f"{communicator.hash}:{communicator.secondary_hash}"
        members[group] = tuple(sorted(ranks[process] for process in everyone))
        last = min(communicator.ranks, key=lambda member: member.count)
        for member in communicator.ranks:
            rank = ranks[member.host, member.pid]
            reached[rank][group] = member.count
            if member.count > last.count:
                unfinished[rank].append(Call(group, last.count + 1, _op_ahead(communicator.ranks, last)))
            elif communicator.missing_ranks and all(other.count == last.count for other in communicator.ranks):
                unfinished[rank].append(Call(group, last.count, "collective"))
    if not members:
        return None
    return JobCalls({rank: RankCalls(tuple(unfinished[rank]), reached[rank]) for rank in reached}, members)


def _ranks_by_process(
    communicators: list[_Communicator], hosts: Sequence[Mapping[int, int]]
) -> dict[tuple[str, int], int]:
    """RAS knows hosts by address, and ranks only within a communicator. So a host is known by its pids."""
    pids = defaultdict(set)
    for communicator in communicators:
        for member in communicator.ranks + communicator.missing_ranks:
            pids[member.host].add(member.pid)
    ranks: dict[tuple[str, int], int] = {}
    for address, own in pids.items():
        matches = [host for host in hosts if own <= host.keys()]
        if len(matches) == 1:
            ranks |= {(address, pid): matches[0][pid] for pid in own}
    return ranks


def _op_ahead(members: list[_Member], last: _Member) -> str:
    """The operation that the others have launched and the last rank has not, if there is just one."""
    ahead = {
        op
        for member in members
        for op, count in member.collective_counts.items()
        if count > last.collective_counts.get(op, 0)
    }
    return _WORD_START.sub("_", ahead.pop()).lower() if len(ahead) == 1 else "collective"
