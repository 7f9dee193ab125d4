"""Who waits for whom, from the collectives that each rank has called. Ranks are global throughout."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from enum import Enum, auto
from functools import cached_property
from itertools import takewhile

from msgspec import Struct

from rankwatch.store.diagnosis import Collective, CollectiveKind

# No rank can finish one of these before every rank has called it.
_NEEDS_EVERY_RANK = ("all_", "reduce_scatter", "barrier")


class Call(Struct, frozen=True):
    """A collective, or a send or a recv."""

    group: str
    seq: int  # its number in the group
    op: str
    shape: str = ""  # what every rank must pass alike
    peer: int | None = None  # of a send or a recv
    place: str = ""  # the job's line that made it

    @property
    def key(self) -> tuple[str, int]:
        return self.group, self.seq

    def __str__(self) -> str:
        if self.peer is None:
            return f"{self.op} {self.seq}"
        return f"{self.op} {'to' if self.op == 'send' else 'from'} rank {self.peer}"


class RankCalls(Struct, frozen=True):
    unfinished: tuple[Call, ...] = ()  # oldest first
    reached: Mapping[str, int] = {}  # by group: the last collective that it has called
    routine: int = 0  # how many of its last calls, up to the first unfinished one, repeat an earlier sequence


class JobCalls(Struct, frozen=True):
    ranks: Mapping[int, RankCalls]  # those of which anything is known
    members: Mapping[str, tuple[int, ...]]  # by group, where known


class Fault(Enum):
    ABSENT = auto()  # It is in no collective, while others wait for it.
    OTHER_CALL = auto()  # It has made another call than its peers.
    OUT_OF_ORDER = auto()  # It waits for ranks that wait for it.
    LEFT_BEHIND = auto()  # Its peers have finished a call that it has not, so its own device has stopped.


class Culprit(Struct, frozen=True):
    rank: int
    fault: Fault
    own_call: Call | None
    collective: Collective  # the one that it holds up


class Hang(Struct, frozen=True):
    collective: Collective
    culprits: tuple[Culprit, ...]  # none where nothing tells the ranks apart
    waiting: Mapping[int, Call]  # the other ranks that are in a call
    cycle: frozenset[int] = frozenset()  # ranks that wait for each other, and for nothing else


class _Meeting(Struct, frozen=True, eq=False, dict=True):
    """One call, as all its ranks see it."""

    call: Call
    group: tuple[int, ...]
    calls: Mapping[int, Call]  # of those that have it unfinished
    absent: tuple[int, ...]
    queued: tuple[int, ...] = ()  # They have called it, behind an earlier call that is unfinished.
    finished: tuple[int, ...] = ()

    @property
    def awaited(self) -> tuple[int, ...]:
        return self.absent or self.queued

    @cached_property
    def sides(self) -> list[list[int]]:
        """The ranks that made the same call, the most first."""
        sides = defaultdict(list)
        for rank, call in self.calls.items():
            sides[call.op, call.shape].append(rank)
        return sorted(sides.values(), key=len, reverse=True)

    def as_collective(self, kind: CollectiveKind, missing: Collection[int]) -> Collective:
        waiting = sorted(set(self.calls) - set(missing))
        op = self.calls[waiting[0]].op if waiting else self.call.op
        return Collective(kind, op, self.call.seq, self.group, tuple(waiting), tuple(sorted(missing)))

    @cached_property
    def as_missing(self) -> Collective:
        return self.as_collective(CollectiveKind.MISSING, self.awaited)


def follow_waits(job: JobCalls) -> Hang | None:
    """The root of the waits in a job that stands still. None if no rank is in a call."""
    return _WaitGraph(job).root()


class _WaitGraph:
    def __init__(self, job: JobCalls) -> None:
        self._job = job
        self._meetings = self._gather()
        self._held_at = {rank: self._holding(rank) for rank, calls in sorted(job.ranks.items()) if calls.unfinished}

    def _gather(self) -> dict[tuple[str, int], _Meeting]:
        callers: dict[tuple[str, int], dict[int, Call]] = defaultdict(dict)
        seen_in: dict[str, set[int]] = defaultdict(set)
        for rank, own in sorted(self._job.ranks.items()):
            for group in own.reached:
                seen_in[group].add(rank)
            for call in own.unfinished:
                if call.peer is None:
                    callers[call.key].setdefault(rank, call)
        meetings = {}
        for (group, seq), calls in callers.items():
            members = self._job.members.get(group) or tuple(sorted(seen_in[group] | set(calls)))
            others = [rank for rank in members if rank not in calls]
            finished = {rank for rank in others if self._calls_of(rank).reached.get(group, 0) >= seq}
            meetings[group, seq] = _Meeting(
                next(iter(calls.values())),
                members,
                calls,
                absent=tuple(rank for rank in others if rank not in finished),
                queued=tuple(rank for rank, call in calls.items() if self._calls_of(rank).unfinished[0] != call),
                finished=tuple(finished),
            )
        return meetings

    def _calls_of(self, rank: int) -> RankCalls:
        return self._job.ranks.get(rank) or RankCalls()

    def _holding(self, rank: int) -> _Meeting:
        """The call that holds a rank up. NCCL queues calls, so a rank may have many that are unfinished."""
        meetings = []
        for call in self._calls_of(rank).unfinished:
            meeting = self._meetings[call.key] if call.peer is None else self._exchange(rank, call, call.peer)
            is_whole_group = call.peer is None and call.group in self._job.members
            if is_whole_group or len(meeting.sides) > 1 or (meeting.awaited and rank not in meeting.awaited):
                return meeting
            meetings.append(meeting)
        return meetings[0]

    def _exchange(self, rank: int, call: Call, peer: int) -> _Meeting:
        """Sends and recvs that follow each other may be one batch, in which order does not matter."""
        batch = takewhile(lambda other: other.peer is not None, self._calls_of(peer).unfinished)
        is_met = any(other.peer == rank and other.op != call.op for other in batch)
        return _Meeting(call, tuple(sorted((rank, peer))), {rank: call}, absent=() if is_met else (peer,))

    def root(self) -> Hang | None:
        if not self._held_at:
            return None
        meetings = list(dict.fromkeys(self._held_at.values()))
        if mismatch := next((meeting for meeting in meetings if len(meeting.sides) > 1), None):
            return self._mismatch(mismatch)
        left_behind, absent, cycle = self._left_behind(), self._absent(meetings), self._cycle()
        # Which send meets which recv is a guess, so a cycle through one counts only where nobody is absent.
        is_guessed = any(self._held_at[rank].call.peer is not None for rank in cycle)
        if cycle and not left_behind and not (absent and is_guessed):
            culprits = self._out_of_order(cycle)
            is_certain = not is_guessed and all(map(self._is_in_one_group, cycle))
            return self._hang(culprits[0].collective, culprits, cycle if is_certain else ())
        if culprits := left_behind + absent:
            return self._hang(culprits[0].collective, culprits)
        stuck = next((meeting for meeting in meetings if not meeting.awaited), meetings[0])
        return self._hang(stuck.as_collective(CollectiveKind.ALL_ARRIVED, ()), [])

    def _is_in_one_group(self, rank: int) -> bool:
        """With calls open in two, it may be blocked in the one that will finish."""
        return len({call.group for call in self._calls_of(rank).unfinished}) == 1

    def _hang(self, collective: Collective, culprits: list[Culprit], cycle: Collection[int] = ()) -> Hang:
        blamed = {culprit.rank for culprit in culprits}
        waiting = {rank: meeting.calls[rank] for rank, meeting in self._held_at.items() if rank not in blamed}
        return Hang(collective, tuple(culprits), waiting, frozenset(cycle))

    def _mismatch(self, meeting: _Meeting) -> Hang:
        def credit(side: list[int]) -> tuple[int, int, bool]:
            routine = max(self._calls_of(rank).routine for rank in side)
            return len(side), routine, meeting.calls[side[0]].op != "barrier"

        usual, *others = sorted(meeting.sides, key=credit, reverse=True)
        collective = meeting.as_collective(CollectiveKind.MISMATCH, [rank for side in others for rank in side])
        odd = [rank for side in reversed(others) if credit(side) < credit(usual) for rank in side]
        return self._hang(
            collective, [Culprit(rank, Fault.OTHER_CALL, meeting.calls[rank], collective) for rank in odd]
        )

    def _left_behind(self) -> list[Culprit]:
        culprits = []
        for rank in self._held_at:
            for call in self._calls_of(rank).unfinished:
                meeting = self._meetings[call.key] if call.op.startswith(_NEEDS_EVERY_RANK) else None
                if meeting and meeting.finished:
                    culprits.append(Culprit(rank, Fault.LEFT_BEHIND, call, self._held_up_by(rank) or _stuck(meeting)))
                    break
        return culprits

    def _held_up_by(self, rank: int, among: Collection[int] | None = None) -> Collective | None:
        """A call that waits for this rank."""
        held = {meeting: None for waiter, meeting in self._held_at.items() if among is None or waiter in among}
        meetings = [meeting for meeting in held if rank in meeting.awaited]
        return min(meetings, key=_most_telling).as_missing if meetings else None

    def _absent(self, meetings: list[_Meeting]) -> list[Culprit]:
        culprits: dict[int, Culprit] = {}
        for meeting in sorted(meetings, key=_most_telling):
            for rank in meeting.absent:
                if rank not in self._held_at:
                    culprits.setdefault(rank, Culprit(rank, Fault.ABSENT, None, meeting.as_missing))
        return [culprits[rank] for rank in sorted(culprits)]

    def _cycle(self) -> set[int]:
        """What is left after dropping, again and again, each rank that waits for nobody or that nobody waits for."""
        left = {rank for rank, meeting in self._held_at.items() if rank not in meeting.awaited}
        while True:
            meetings = {self._held_at[rank] for rank in left}
            blocked = {meeting for meeting in meetings if left.intersection(meeting.awaited)}
            awaited = {rank for meeting in blocked for rank in meeting.awaited}
            kept = {rank for rank in left if self._held_at[rank] in blocked and rank in awaited}
            if kept == left:
                return left
            left = kept

    def _out_of_order(self, cycle: set[int]) -> list[Culprit]:
        """Blame the one that broke its own routine; failing that, the one that is missing from the smallest call."""
        culprits = [
            Culprit(rank, Fault.OUT_OF_ORDER, self._held_at[rank].calls[rank], collective)
            for rank in sorted(cycle)
            if (collective := self._held_up_by(rank, cycle))
        ]

        def credit(culprit: Culprit) -> tuple[int, int]:
            return self._calls_of(culprit.rank).routine, len(culprit.collective.group)

        least = min(map(credit, culprits))
        return [culprit for culprit in culprits if credit(culprit) == least]


def _most_telling(meeting: _Meeting) -> tuple[bool, bool, int]:
    """A collective says more than a send, and a small group more than a large one."""
    return meeting.call.peer is not None, not meeting.absent, len(meeting.group)


def _stuck(meeting: _Meeting) -> Collective:
    return meeting.as_collective(CollectiveKind.ALL_ARRIVED, ())
