"""What the hosts last said of an attempt, and what end that amounts to."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rankwatch.job.plan import LaunchPlan, Process
from rankwatch.store.attempt import Cleanup, End, blame_hosts
from rankwatch.store.status import HostStatus

Facts = dict[str, Any]


@dataclass(frozen=True)
class Observation:
    plan: LaunchPlan
    facts: list[Facts | None]  # by host; see backends/agent/facts.py
    hosts: list[HostStatus]

    @classmethod
    def after(cls, plan: LaunchPlan, cleanup: Cleanup) -> "Observation":
        """What a kill saw last."""
        problems = [(host.label, cleanup.unreachable.get(host.label, "")) for host in plan.hosts]
        return cls(plan, cleanup.facts, [HostStatus(label, not problem, problem) for label, problem in problems])

    @cached_property
    def processes(self) -> list[Facts]:
        """In the plan's order. On a host that cannot be asked, the figures are the last known."""
        return list(map(self._of, self.plan.processes))

    def _of(self, process: Process) -> Facts:
        facts = self.facts[process.host]
        seen: Facts = facts["processes"].get(process.key, {}) if facts else {}
        if seen.get("state") != "exited" and not self.hosts[process.host].reachable:
            return seen | {"state": "unreachable"}
        return seen or {"state": "exited", "ended_by": ["cleanup"]}

    @property
    def workers(self) -> list[Facts]:
        return self.processes[: len(self.plan.workers)]

    def where(self, state: str) -> list[int]:
        return [index for index, seen in enumerate(self.processes) if seen["state"] == state]

    @cached_property
    def failed(self) -> list[int]:
        """The processes that ended badly by themselves."""
        return [i for i, seen in enumerate(self.processes) if seen.get("exit_code") and not seen["ended_by"]]

    def label(self, index: int) -> str:
        process = self.plan.processes[index]
        return f"{process.name} on {self.hosts[process.host].name}"

    def outcome(self) -> End | None:
        """The end that the facts show. A failure's reason is left for the diagnosis to give."""
        if all(seen.get("exit_code") == 0 and not seen["ended_by"] for seen in self.workers):
            return End("succeeded")
        marks = {mark for facts in self.facts if facts for mark in facts["marks"]}
        singled_out = [i for i, seen in enumerate(self.processes) if seen.get("ended_by") == ["kill"]]
        if singled_out and "kill" not in marks:
            return End("failed", f"{self.label(singled_out[0])} was killed on request.")
        if self.failed and not ("timeout" in marks and self._failed_after_timeout()):
            return End("failed", may_retry="kill" not in marks)
        if marks:
            is_late = "timeout" in marks
            return (
                End("timed-out", "It reached its --timeout.") if is_late else End("killed", "It was killed on request.")
            )
        for host, facts in zip(self.hosts, self.facts, strict=True):
            if facts and facts.get("rebooted") and any("exit_code" not in p for p in facts["processes"].values()):
                return blame_hosts({host.name: "it rebooted"}, f"{host.name} rebooted, which ended its processes.")
            if facts and not facts["started"]:
                return End(
                    "failed", f"{host.name} has no record of this attempt. Its state folder may have been wiped."
                )
        if all(seen["state"] == "exited" for seen in self.workers):
            return End("failed", "The workers have ended, but their keeper died and some exit codes are unknown.")
        return None

    def _failed_after_timeout(self) -> bool:
        """One host's time-out comes first, and ranks elsewhere may fail of it."""
        timed = [
            seen["ended_ago"] or 0
            for seen in self.processes
            if seen.get("ended_by") == ["timeout"] and "ended_ago" in seen
        ]
        return max(self.processes[i]["ended_ago"] or 0 for i in self.failed) < max(timed, default=0) + 2
