"""The fullest diagnosis that can be had of a run."""

from dataclasses import dataclass, field, replace

from rankwatch.backends.fleet import Fleet, each
from rankwatch.store.diagnosis import Diagnosis
from rankwatch.store.run import StoredRun
from rankwatch.store.status import HostStatus, RunStatus
from rankwatch.supervisor.evidence import diagnose, from_saved, take_stacks
from rankwatch.supervisor.observation import Observation
from rankwatch.typed_json import from_json


@dataclass(frozen=True)
class PartialDiagnosis(Diagnosis):
    unreachable: dict[str, str] = field(default_factory=dict)  # the error, by host


async def investigate(run: StoredRun, fleet: Fleet, view: RunStatus) -> Diagnosis | None:
    """For a run that is healthy, or was when it was ended, this has the stacks and no suspects."""
    if view.diagnosis or view.state in ("starting", "succeeded") or not run.latest():
        return view.diagnosis
    attempt = run.attempt(view.attempt)
    unreachable: dict[str, str] = {}
    if attempt.end():
        stall = [
            event.kind
            for event in run.events()
            if event.attempt == attempt.number and event.kind in ("stalled", "moving")
        ]
        if stall[-1:] == ["stalled"] and (saved := attempt.read("evidence")):
            return from_json(saved["diagnosis"], Diagnosis)
        if not (before := attempt.read("before-kill")):
            return (
                _without_blame(from_json(saved["diagnosis"], Diagnosis))
                if (saved := attempt.read("evidence"))
                else None
            )
        sighting, stacks = from_saved(attempt, before)
    else:
        hosts = attempt.plan.hosts
        replies = await each(
            range(len(hosts)), lambda i: fleet.call(hosts[i], "facts.measure", wait_s=10, part=attempt.part(i))
        )
        seen = [reply if isinstance(reply, dict) else None for reply in replies]
        answers = zip(hosts, replies, strict=True)
        unreachable = {host.label: str(reply) for host, reply in answers if not isinstance(reply, dict)}
        sighting = Observation(
            attempt.plan, seen, [HostStatus(host.label, bool(facts)) for host, facts in zip(hosts, seen, strict=True)]
        )
        stacks = await take_stacks(attempt, fleet, sighting)
    found = await diagnose(attempt, sighting, stacks, None, save=False)
    if unreachable:
        found = PartialDiagnosis(**vars(found), unreachable=unreachable)
    return found if sighting.where("stopped") else _without_blame(found)


def updated(view: RunStatus, diagnosis: Diagnosis | None) -> RunStatus:
    """The view, with the hosts that `investigate` has just failed to reach. A controller takes seconds to notice."""
    lost = diagnosis.unreachable if isinstance(diagnosis, PartialDiagnosis) else {}
    if not lost:
        return view
    hosts = [HostStatus(host.name, False, lost[host.name]) if host.name in lost else host for host in view.hosts]
    processes = [
        process._replace(state="unreachable", speed=None)
        if process.host in lost and process.state != "exited"
        else process
        for process in view.processes
    ]
    known = {host.name for host in view.hosts if host.problem}
    warnings = view.warnings + [problem for name, problem in lost.items() if name not in known]
    view = replace(view, hosts=hosts, processes=processes, warnings=warnings, speed=None)
    if view.state == "running" and not any(host.reachable for host in hosts):
        return replace(view, state="unknown", reason="No host can be asked; the job may be running.")
    return view


def _without_blame(diagnosis: Diagnosis) -> Diagnosis:
    """The ranks of a job that moves are at different places by chance."""
    return replace(diagnosis, suspects=(), failure=None, summary=diagnosis.summary.partition("; nothing singles")[0])
