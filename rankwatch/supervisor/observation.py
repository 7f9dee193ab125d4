"""What the hosts last said of an attempt, and what end that amounts to."""

import signal
from collections.abc import Sequence
from functools import cached_property
from typing import Self

from msgspec import Struct

from rankwatch.backends.protocol.facts import Mark, PartFacts, ProcessFacts, ProcessState
from rankwatch.job.plan import LaunchPlan, Process
from rankwatch.store.attempt import Cleanup, End, blame_hosts
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.store.state import RunState
from rankwatch.store.status import HostStatus
from rankwatch.structs import replace

_TIMEOUT_SPREAD_S = 2
_ASKED_TO_END = (-signal.SIGINT, -signal.SIGTERM)


class Stall(Struct, frozen=True):
    """An attempt that makes no progress, with what shows how sure that is."""

    diagnosis: Diagnosis
    quiet_s: float
    limit_s: float  # Quiet for longer than this is a stall.
    firm_s: float  # Quiet for longer than this, with no other sign of life, is a hang.
    watched_s: float  # how long this supervisor has watched the attempt
    stopped_s: float = 0  # how long a process has been stopped
    still_s: float = 0  # how long there has been no sign of life
    is_deadlock: bool = False  # The ranks' collectives prove that it cannot go on.
    is_blind: bool = False  # The ranks that print cannot be reached, so silence says nothing.
    others_wait: bool = False  # The ranks in sight are idle, in a known way to wait.


class Observation(Struct, frozen=True, dict=True):
    plan: LaunchPlan
    facts: Sequence[PartFacts | None]  # by host
    hosts: Sequence[HostStatus]
    heard: Sequence[float] = ()  # by host: when its facts came, on the monotonic clock
    active_at: Sequence[float | None] = ()  # by rank: its last step or batch, on its host's monotonic clock
    has_looked: bool = False  # Whether `stall` and `raised` say anything yet.
    stall: Stall | None = None
    raised: Diagnosis | None = None  # A rank has raised an exception, and cannot exit.

    @classmethod
    def after(cls, plan: LaunchPlan, cleanup: Cleanup) -> Self:
        """What a kill saw last."""
        problems = [(host.label, cleanup.unreachable.get(host.label, "")) for host in plan.hosts]
        return cls(plan, cleanup.facts, [HostStatus(label, not problem, problem) for label, problem in problems])

    @cached_property
    def processes(self) -> list[ProcessFacts]:
        """In the plan's order. On a host that cannot be asked, the figures are the last known."""
        return list(map(self._facts_of, self.plan.processes))

    def _facts_of(self, process: Process) -> ProcessFacts:
        facts = self.facts[process.host]
        seen = facts.processes.get(process.key) if facts else None
        is_awaited = process.is_found and not seen
        if facts and is_awaited and any(other.state != ProcessState.EXITED for other in facts.processes.values()):
            seen = ProcessFacts(ProcessState.RUNNING)  # Its peers have reported, and its launcher still runs.
        active_at = self.active_at[process.rank] if self.active_at and process.role == "worker" else None
        if facts and facts.clock and seen and seen.silent_s and active_at:  # A rank that trains is not silent.
            seen = replace(seen, silent_s=min(seen.silent_s, round(max(0, facts.clock - active_at), 2)))
        if self.hosts[process.host].reachable:
            return seen or ProcessFacts(ProcessState.EXITED, ended_by=(Mark.CLEANUP,))
        if seen and seen.state == ProcessState.EXITED:
            return seen
        return replace(seen, state=ProcessState.UNREACHABLE) if seen else ProcessFacts(ProcessState.UNREACHABLE)

    @property
    def workers(self) -> list[ProcessFacts]:
        return self.processes[: len(self.plan.workers)]

    @property
    def reaches_a_host(self) -> bool:
        return any(host.reachable for host in self.hosts)

    @property
    def shortest_silence_s(self) -> float:
        return min((seen.silent_s for seen in self.workers if seen.silent_s is not None), default=0)

    def has(self, state: ProcessState) -> bool:
        return any(seen.state == state for seen in self.processes)

    @cached_property
    def _started_workers(self) -> list[ProcessFacts]:
        """Those that the keepers started as workers. Some may have turned out to be launchers."""
        processes = zip(self.plan.processes, self.processes, strict=True)
        return [seen for process, seen in processes if process.key.startswith("worker") and not process.is_found]

    @cached_property
    def _have_succeeded(self) -> bool:
        return all(seen.exit_code == 0 and not seen.ended_by for seen in self._started_workers)

    @cached_property
    def failed(self) -> list[int]:
        """The indexes of the processes that ended badly by themselves.

        A launcher may start a rank again, so the rank's failure counts only once the launchers have left without a
        word of it, as behind `| tee`. One that was told to stop did not fail.
        """
        return [
            index
            for index, (process, seen) in enumerate(zip(self.plan.processes, self.processes, strict=True))
            if seen.exit_code and not seen.ended_by
            if not process.is_found
            or (self._have_succeeded and not seen.is_superseded and seen.exit_code not in _ASKED_TO_END)
        ]

    def outcome(self) -> End | None:
        """The end that the facts show. A failure's reason is left for the diagnosis to give."""
        has_ended = all(seen.state == ProcessState.EXITED for seen in [*self.workers, *self._started_workers])
        if has_ended and self._have_succeeded and not self._has_lost_a_rank():
            return End(RunState.SUCCEEDED)
        marks = {mark for facts in self.facts if facts for mark in facts.marks}
        for process, seen in zip(self.plan.processes, self.processes, strict=True):
            if seen.ended_by == (Mark.KILL,) and Mark.KILL not in marks:
                return End(RunState.FAILED, f"{process.name} on {self.hosts[process.host].name} was killed on request.")
        if self.failed and not (Mark.TIMEOUT in marks and self._failed_after_timeout()):
            return End(RunState.FAILED, may_retry=Mark.KILL not in marks)
        if Mark.TIMEOUT in marks:
            return End(RunState.TIMED_OUT, "It reached its --timeout.")
        if marks:
            return End(RunState.KILLED, "It was killed on request.")
        for host, facts in zip(self.hosts, self.facts, strict=True):
            if facts and facts.rebooted and any(seen.exit_code is None for seen in facts.processes.values()):
                return blame_hosts({host.name: "it rebooted"}, f"{host.name} rebooted, which ended its processes.")
            if facts and not facts.started:
                reason = f"{host.name} has no record of this attempt. Its state folder may have been wiped."
                return End(RunState.FAILED, reason)
        if has_ended:
            return End(
                RunState.FAILED, "The workers have ended, but their keeper died and some exit codes are unknown."
            )
        return None

    def _has_lost_a_rank(self) -> bool:
        """Whether one that a launcher started has failed, or was ended by us."""
        was_ended = any(seen.ended_by and seen.claim for seen in self.workers)
        return was_ended or any(self.plan.processes[index].is_found for index in self.failed)

    def _failed_after_timeout(self) -> bool:
        """One host's time-out comes first, and ranks elsewhere may fail of it."""
        timed_out = max((seen.ended_ago or 0 for seen in self.processes if seen.ended_by == (Mark.TIMEOUT,)), default=0)
        return max(self.processes[index].ended_ago or 0 for index in self.failed) < timed_out + _TIMEOUT_SPREAD_S
