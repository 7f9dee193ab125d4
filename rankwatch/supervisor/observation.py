"""What the hosts last said of an attempt, and what end that amounts to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from rankwatch.backends.protocol.facts import Mark, PartFacts, ProcessFacts, ProcessState
from rankwatch.job.plan import LaunchPlan, Process
from rankwatch.store.attempt import Cleanup, End, blame_hosts
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.store.state import RunState
from rankwatch.store.status import HostStatus

_TIMEOUT_SPREAD_S = 2


@dataclass(frozen=True)
class Stall:
    """An attempt that makes no progress, with what shows how sure that is."""

    diagnosis: Diagnosis
    quiet_s: float
    limit_s: float  # Quiet for longer than this is a stall.
    firm_s: float  # Quiet for longer than this, with no other sign of life, is a hang.
    watched_s: float  # how long this supervisor has watched the attempt
    stopped_s: float = 0  # how long a process has been stopped
    still_s: float = 0  # how long there has been no I/O, and no stack has changed
    is_blind: bool = False  # The ranks that print cannot be reached, so silence says nothing.
    others_wait: bool = False  # The ranks in sight are idle, in a known way to wait.


@dataclass(frozen=True)
class Observation:
    plan: LaunchPlan
    facts: Sequence[PartFacts | None]  # by host
    hosts: Sequence[HostStatus]
    heard: Sequence[float] = ()  # by host: when its facts came, on the monotonic clock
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
    def failed(self) -> list[int]:
        """The indexes of the processes that ended badly by themselves."""
        return [index for index, seen in enumerate(self.processes) if seen.exit_code and not seen.ended_by]

    def outcome(self) -> End | None:
        """The end that the facts show. A failure's reason is left for the diagnosis to give."""
        if all(seen.exit_code == 0 and not seen.ended_by for seen in self.workers):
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
        if all(seen.state == ProcessState.EXITED for seen in self.workers):
            return End(
                RunState.FAILED, "The workers have ended, but their keeper died and some exit codes are unknown."
            )
        return None

    def _failed_after_timeout(self) -> bool:
        """One host's time-out comes first, and ranks elsewhere may fail of it."""
        timed_out = max((seen.ended_ago or 0 for seen in self.processes if seen.ended_by == (Mark.TIMEOUT,)), default=0)
        return max(self.processes[index].ended_ago or 0 for index in self.failed) < timed_out + _TIMEOUT_SPREAD_S
