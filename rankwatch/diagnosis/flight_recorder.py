"""PyTorch's flight recorder: its format, and each rank's calls from it."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from rankwatch.diagnosis.collectives import Call, JobCalls, RankCalls
from rankwatch.diagnosis.stacks import Frame
from rankwatch.structs import replace
from rankwatch.text import printable

_EXCHANGE = re.compile(r"(send|recv) \d+(?:->|<-)(\d{1,7})$")  # The peer is numbered within the group.
_SPELLINGS = {"allreduce": "all_reduce", "allgather": "all_gather", "alltoall": "all_to_all"}
_SAME_SIZE_EVERYWHERE = ("all_reduce", "broadcast", "reduce", "all_gather_base", "reduce_scatter_base")
_LONGEST_ROUTINE = 24  # The probe sends more than twice as many entries.


class _Frame(Struct, frozen=True):
    name: str = ""
    filename: str = ""
    line: int = 0


class _Entry(Struct, frozen=True):
    process_group: tuple[str, str]  # its name, which is the same on every rank, and its description
    profiling_name: str  # BACKEND:OP
    pg_id: int = -1  # the group's number in this process alone
    collective_seq_id: int = 0
    seq_id: int = 0  # in older releases
    p2p_seq_id: int = 0
    op_id: int = 0  # Under gloo it also counts the sends and recvs, which have no entries.
    is_p2p: bool = False
    state: str = ""
    retired: bool = False
    time_created_ns: int = 0
    input_sizes: list[list[int]] = []
    input_dtypes: list[str] = []
    frames: list[_Frame] = []

    @property
    def group(self) -> str:
        """A group with two backends counts the calls of each apart."""
        return f"{self.profiling_name.partition(':')[0]}:{self.process_group[0]}"

    @property
    def seq(self) -> int:
        return self.collective_seq_id or self.seq_id

    @property
    def op(self) -> str:
        op = printable(self.profiling_name.rpartition(":")[2]).lstrip("_")
        for spelling, usual in _SPELLINGS.items():
            op = op.replace(spelling, usual)
        return "barrier" if op.endswith("_barrier") else op

    @property
    def is_exchange(self) -> bool:
        return self.is_p2p or self.op.startswith(("send", "recv", "coalesced"))

    @property
    def is_unfinished(self) -> bool:
        """Gloo's finished entries stay "scheduled". NCCL also retires one that has timed out."""
        return self.state != "completed" and (not self.retired or not self.group.startswith("gloo:"))

    @property
    def shape(self) -> str:
        if self.op not in _SAME_SIZE_EVERYWHERE or not self.input_sizes:
            return ""
        elements = sum(math.prod(size) for size in self.input_sizes)
        return printable(f"{elements:,} {'/'.join(dict.fromkeys(self.input_dtypes))}")


class _Group(Struct, frozen=True):
    ranks: str = ""  # such as "[0, 1]"


class _Counts(Struct, frozen=True):
    """They are strings in JSON."""

    last_enqueued_collective: int | str = -1
    last_completed_collective: int | str = -1


class Dump(Struct, frozen=True):
    """One backend's recorder on one rank."""

    version: str
    entries: list[_Entry] = []
    pg_config: dict[str, _Group] = {}  # by name
    pg_status: dict[str, _Counts] = {}  # by pg_id


def calls_in(dumps: Mapping[int, Sequence[Dump]]) -> JobCalls:
    """`dumps` are by rank."""
    dumps = _with_distinct_names(dumps)
    configs = {name: group for own in dumps.values() for dump in own for name, group in dump.pg_config.items()}
    entries = {rank: _in_order(own) for rank, own in dumps.items()}
    names = {entry.group: entry.process_group[0] for own in entries.values() for entry in own}
    members = {
        group: ranks
        for group, name in names.items()
        if (ranks := tuple(map(int, re.findall(r"\d{1,7}", configs.get(name, _Group()).ranks))))
    }
    reached = {rank: _reached(own) for rank, own in entries.items()}
    for group, open_calls in _open_calls(entries).items():
        for rank in dumps.keys() & members.get(group, dumps.keys()):
            if group not in reached[rank] and (count := _count_in(dumps[rank], open_calls, group in members)):
                reached[rank][group] = count
    ranks_calls = {rank: _rank_calls(own, reached[rank], members) for rank, own in entries.items()}
    return JobCalls(ranks_calls, members)


def _with_distinct_names(dumps: Mapping[int, Sequence[Dump]]) -> Mapping[int, Sequence[Dump]]:
    """Groups that were made in one go, each by its own ranks, may share a name. Their calls must not be compared."""
    listed = {(name, group.ranks) for own in dumps.values() for dump in own for name, group in dump.pg_config.items()}
    counts = Counter(name for name, ranks in listed if ranks.strip("[]"))
    shared = {name for name, count in counts.items() if count > 1}

    def renamed(dump: Dump) -> Dump:
        names = {name: name + group.ranks if name in shared else name for name, group in dump.pg_config.items()}
        entries = [
            replace(entry, process_group=(names.get(entry.process_group[0], entry.process_group[0]), ""))
            for entry in dump.entries
        ]
        return replace(dump, entries=entries, pg_config={names[name]: dump.pg_config[name] for name in names})

    return {rank: list(map(renamed, own)) for rank, own in dumps.items()} if shared else dumps


def _in_order(dumps: Sequence[Dump]) -> list[_Entry]:
    """NCCL leaves the parts of a coalesced call "scheduled" for good. What follows them shows that they are done."""
    entries = sorted((entry for dump in dumps for entry in dump.entries), key=lambda entry: entry.time_created_ns)
    done: set[tuple[str, int | None]] = set()  # a group, and the number of a batch of sends and recvs
    for at, entry in reversed(list(enumerate(entries))):
        key = entry.group, entry.p2p_seq_id if _EXCHANGE.match(entry.op) else None
        if entry.state == "completed" and entry.op == "coalesced":
            done |= {key, (entry.group, entry.p2p_seq_id)}
        elif entry.state == "completed" and not entry.is_exchange:
            done.add(key)
        elif key in done:
            entries[at] = replace(entry, state="completed")
    return entries


def _reached(entries: list[_Entry]) -> dict[str, int]:
    return {entry.group: entry.seq for entry in entries if not entry.is_exchange}


class _OpenCalls(Struct):
    """A group's unfinished collectives, on the ranks that have some."""

    pg_id: int
    first: int
    last: int


def _open_calls(entries: Mapping[int, list[_Entry]]) -> dict[str, _OpenCalls]:
    groups: dict[str, _OpenCalls] = {}
    for own in entries.values():
        for entry in own:
            if entry.is_unfinished and not entry.is_exchange:
                calls = groups.setdefault(entry.group, _OpenCalls(entry.pg_id, entry.seq, entry.seq))
                calls.first, calls.last = min(calls.first, entry.seq), max(calls.last, entry.seq)
    return groups


def _count_in(dumps: Sequence[Dump], open_calls: _OpenCalls, is_member: bool) -> int | None:
    """How far a rank has come in a group of which it has no entry, as when a dump holds only unfinished ones.

    Its counts are by a number that is only usually the same as its peers'. So one is taken only if it fits theirs.
    """
    for dump in dumps:
        counts = dump.pg_status.get(str(open_calls.pg_id))
        if not counts or any(entry.pg_id == open_calls.pg_id for entry in dump.entries):
            continue
        count = int(counts.last_enqueued_collective) if str(counts.last_enqueued_collective).isdecimal() else -1
        if is_member and open_calls.first - 1 <= count <= open_calls.last:
            return count
        if count == open_calls.first - 1 and not any(entry.is_unfinished for entry in dump.entries):
            return count
    return None


def _rank_calls(entries: list[_Entry], reached: dict[str, int], members: Mapping[str, tuple[int, ...]]) -> RankCalls:
    unfinished = [at for at, entry in enumerate(entries) if entry.is_unfinished]
    calls = (_call(entries[at], members.get(entries[at].group, ())) for at in unfinished)
    history = entries[: unfinished[0] + 1] if unfinished else []
    routine = _routine(_signatures(history[-4 * _LONGEST_ROUTINE :]))
    return RankCalls(tuple(call for call in calls if call), reached, routine)


def _call(entry: _Entry, members: tuple[int, ...]) -> Call | None:
    frames = (Frame(frame.name, printable(frame.filename), frame.line) for frame in entry.frames)
    place = next((frame.place for frame in frames if frame.is_the_jobs), "")
    if not entry.is_exchange:
        return Call(entry.group, entry.seq, entry.op, entry.shape, place=place)
    exchange = _EXCHANGE.match(entry.op)
    if not exchange or int(exchange[2]) >= len(members):
        return None
    return Call(entry.group, entry.p2p_seq_id, exchange[1], peer=members[int(exchange[2])], place=place)


def _signatures(entries: list[_Entry]) -> list[object]:
    """What each call was, with the number of unrecorded sends and recvs since its group's last."""
    signatures: list[object] = []
    totals: dict[str, int] = {}
    for entry in entries:
        total = entry.op_id - entry.seq if entry.op_id and entry.group.startswith("gloo:") else 0
        signatures.append((entry.group, entry.op, entry.shape, total - totals.get(entry.group, total)))
        totals[entry.group] = total
    return signatures


def _routine(history: Sequence[object]) -> int:
    """The length of the longest ending of a rank's calls that it has also made before."""
    longest = 0
    for shift in range(1, len(history)):
        length = 0
        while (
            length < min(_LONGEST_ROUTINE, len(history) - shift)
            and history[-1 - length] == history[-1 - length - shift]
        ):
            length += 1
        longest = max(longest, length)
    return longest
