"""The fullest diagnosis that can be had of a run."""

from msgspec.structs import asdict

from rankwatch.backends.fleet import Fleet, for_all
from rankwatch.backends.protocol.facts import Facts, PartEvidence, PartFacts, ProcessState
from rankwatch.store.attempt import Attempt
from rankwatch.store.diagnosis import Collective, Diagnosis, StackGroup
from rankwatch.store.run import StoredRun
from rankwatch.store.state import RunState
from rankwatch.store.status import HostStatus, RunStatus
from rankwatch.structs import replace
from rankwatch.supervisor.evidence import describe, from_saved, saved_diagnosis, saved_places, take_stacks
from rankwatch.supervisor.observation import Observation
from rankwatch.typed_json import Document, to_json

_MEASURE_S = 10


class Why(RunStatus, frozen=True):
    """A status with its diagnosis. For a run that is healthy, or was when it was ended, that has stacks alone."""

    @property
    def groups(self) -> tuple[StackGroup, ...]:
        return self.diagnosis.groups if self.diagnosis else ()

    @property
    def summary(self) -> str:
        return self.diagnosis.summary if self.diagnosis else ""

    @property
    def collective(self) -> Collective | None:
        return self.diagnosis.collective if self.diagnosis else None

    @property
    def advice(self) -> str:
        return self.diagnosis.advice if self.diagnosis else ""

    def to_json(self) -> Document:
        added = {"groups": self.groups, "summary": self.summary, "collective": self.collective, "advice": self.advice}
        return super().to_json() | dict(to_json(added))


def _why(status: RunStatus, diagnosis: Diagnosis | None) -> Why:
    return Why(**asdict(replace(status, diagnosis=diagnosis)))


async def investigate(run: StoredRun, fleet: Fleet, status: RunStatus) -> Why:
    if status.diagnosis or status.state in (RunState.QUEUED, RunState.STARTING, RunState.SUCCEEDED) or not run.latest():
        return _why(status, status.diagnosis)
    attempt = run.attempt(status.attempt)
    if attempt.end():
        return _why(status, await _before_the_end(run, attempt))
    hosts = attempt.plan.hosts
    replies = await for_all(range(len(hosts)), lambda at: Facts(fleet, hosts[at], _MEASURE_S).measure(attempt.part(at)))
    seen = [
        HostStatus(host.label, True) if isinstance(reply, PartFacts) else HostStatus(host.label, False, str(reply))
        for host, reply in zip(hosts, replies, strict=True)
    ]
    observation = Observation(
        attempt.plan, [reply if isinstance(reply, PartFacts) else None for reply in replies], seen
    )
    found = await describe(attempt, observation, await take_stacks(attempt, fleet, observation))
    return _why(_with_lost_hosts(status, {host.name: host for host in seen if not host.reachable}), found)


async def _before_the_end(run: StoredRun, attempt: Attempt) -> Diagnosis:
    kinds = [event.kind for event in run.events() if event.attempt == attempt.number]
    was_stalled = kinds.count("stalled") > kinds.count("moving")
    saved = saved_diagnosis(attempt)
    if saved and was_stalled:
        return saved
    if before_kill := attempt.read("before-kill", list[PartEvidence | None]):
        return await describe(attempt, *from_saved(attempt, before_kill))
    return saved_places(attempt)


def _with_lost_hosts(status: RunStatus, lost: dict[str, HostStatus]) -> RunStatus:
    """The supervisor takes seconds to notice a host that has just failed to answer us."""
    if not lost:
        return status
    hosts = [lost.get(host.name, host) for host in status.hosts]
    processes = [
        process._replace(state=ProcessState.UNREACHABLE, speed=None)
        if process.host in lost and process.state != ProcessState.EXITED
        else process
        for process in status.processes
    ]
    known = {host.name for host in status.hosts if host.problem}
    warnings = status.warnings + [host.problem for host in lost.values() if host.name not in known]
    status = replace(status, hosts=hosts, processes=processes, warnings=warnings, speed=None)
    if status.state == RunState.RUNNING and not any(host.reachable for host in hosts):
        return replace(status, state=RunState.UNKNOWN, reason="No host can be asked; the job may be running.")
    return status
