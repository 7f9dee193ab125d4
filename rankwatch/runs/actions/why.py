"""The fullest diagnosis that can be had of a run."""

import contextlib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from rankwatch.analysis.health.failure_kinds import Failure
from rankwatch.analysis.health.failures import explain_log
from rankwatch.backends.fleet import Fleet, each
from rankwatch.runs.control.diagnosis import Diagnosis, diagnose, from_saved, take_stacks, who
from rankwatch.runs.control.sighting import Sighting
from rankwatch.runs.reading.log_files import read_pieces
from rankwatch.runs.store.run import Run
from rankwatch.runs.view import HostView, RunView

_LONGEST_LINE = 64 << 10


async def investigate(run: Run, fleet: Fleet, view: RunView) -> Diagnosis | None:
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
            return dict(saved["diagnosis"])
        if not (before := attempt.read("before-kill")):
            return _without_blame(saved["diagnosis"]) if (saved := attempt.read("evidence")) else None
        sighting, stacks = from_saved(attempt, before)
    else:
        hosts = attempt.plan.hosts
        replies = await each(
            range(len(hosts)), lambda i: fleet.call(hosts[i], "facts.measure", wait_s=10, part=attempt.part(i))
        )
        seen = [reply if isinstance(reply, dict) else None for reply in replies]
        answers = zip(hosts, replies, strict=True)
        unreachable = {host.label: str(reply) for host, reply in answers if not isinstance(reply, dict)}
        sighting = Sighting(
            attempt.plan, seen, [HostView(host.label, bool(facts)) for host, facts in zip(hosts, seen, strict=True)]
        )
        stacks = await take_stacks(attempt, fleet, sighting)
    found = await diagnose(attempt, sighting, stacks, None, save=False)
    if unreachable:
        found["unreachable"] = unreachable
    return found if sighting.where("stopped") else _without_blame(found)


def updated(view: RunView, diagnosis: Diagnosis | None) -> RunView:
    """The view, with the hosts that `investigate` has just failed to reach. A controller takes seconds to notice."""
    lost: dict[str, str] = (diagnosis or {}).get("unreachable", {})
    if not lost:
        return view
    hosts = [HostView(host.name, False, lost[host.name]) if host.name in lost else host for host in view.hosts]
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
    return diagnosis | {
        "suspects": [],
        "failure": None,
        "summary": diagnosis["summary"].partition("; nothing singles")[0],
    }


def explain_files(files: Mapping[str, str]) -> Diagnosis:
    """The diagnosis of logs that something else wrote. `files` gives each one's name to show, by its path here."""
    return diagnosis_of_logs({name: explain_log(_lines(path)) for path, name in files.items()})


def diagnosis_of_logs(found: Mapping[str, Sequence[Failure]]) -> Diagnosis:
    """`found` is by the log's name. `failures` has them all, the first cause first."""
    failures: list[dict[str, Any]] = [
        asdict(failure) | {"role": "worker", "host": None, "file": name} for name in found for failure in found[name]
    ]
    failures.sort(key=lambda failure: failure["secondary"])
    causes = [failure for failure in failures if not failure["secondary"] and failure["rank"] is not None]
    suspects = [{"role": "worker", "rank": cause["rank"], "host": None, "reason": cause["summary"]} for cause in causes]
    first = failures[0] | {"followed_by": list(dict.fromkeys(map(who, failures[1:])))} if failures else None
    return {"suspects": suspects, "failure": first, "failures": failures, "groups": [], "summary": ""}


def _lines(name: str) -> Iterator[str]:
    rest = b""
    with contextlib.suppress(EOFError, zlib.error):  # A log that is cut off still has its failure.
        for data in read_pieces(name):
            *lines, rest = (rest[-_LONGEST_LINE:] + data).split(b"\n")
            yield from (line[-_LONGEST_LINE:].decode("utf-8", "replace") for line in lines)
    yield rest[-_LONGEST_LINE:].decode("utf-8", "replace")
