"""What a check found, topic by topic, with like hosts folded together, and what to do about it."""

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from msgspec import Struct

from rankwatch import text
from rankwatch.backends.protocol.interpreter import Python
from rankwatch.execution.survey.check import HostCheck
from rankwatch.hosts.ranges import fold
from rankwatch.job.job import Job

Level = Literal["good", "warn", "bad"]
Reading = tuple[Level, str]
_CLOCK_SLACK_S = 2
_LOW_DISK = 1 << 30


class Finding(Struct, frozen=True):
    topic: str
    level: Level
    hosts: str  # folded
    text: str


class Report(Struct, frozen=True):
    findings: tuple[Finding, ...]  # within a topic, the most hosts first
    advice: tuple[str, ...]
    level: Level
    summary: str


def compare(checks: Sequence[HostCheck], job: Job) -> Report:
    reached = [check for check in checks if not check.failure]
    with_python = [check for check in reached if check.python]
    findings = [
        *_logins(checks),
        *_fold("setup", [check for check in reached if check.setup_problem], _setup),
        *_fold("python", [check for check in reached if not check.setup_problem], _python, must_agree=True),
        *_fold("frameworks", with_python, _frameworks, must_agree=True),
        *_fold("folder", reached, lambda check: _folder(check, job)),
        *_fold("disk", reached, _disk),
        *_fold("GPUs", reached, _gpus, must_agree=True),
        *_fold("clock", reached, _clock),
        *_fold("network", [check for check in reached if check.reaches], _network),
        *_fold("stacks", with_python, _stacks),
        *_fold("stale", reached, _stale),
        *_fold("logout", [check for check in reached if check.logout_warning], _logout),
    ]
    return Report(tuple(findings), tuple(_advice(reached, findings)), *_summary(checks, findings, job))


def _fold(
    topic: str, checks: Iterable[HostCheck], read: Callable[[HostCheck], Reading], must_agree: bool = False
) -> list[Finding]:
    groups: dict[Reading, list[str]] = {}
    for check in checks:
        groups.setdefault(read(check), []).append(check.host.label)
    findings, usual = [], None
    for (level, words), labels in sorted(groups.items(), key=lambda group: -len(group[1])):
        usual = usual or (words if level == "good" else None)
        differs = must_agree and level == "good" and words != usual
        findings.append(Finding(topic, "warn" if differs else level, fold(labels), words))
    return findings


def _logins(checks: Sequence[HostCheck]) -> list[Finding]:
    """Failures that differ only in names, addresses and keys are told once, as the first host had it."""
    told: dict[str, str] = {}

    def read(check: HostCheck) -> Reading:
        if not check.failure:
            return "good", "logged in"
        return "bad", told.setdefault(re.sub(r"\S*\d\S*", "", str(check.failure)), str(check.failure))

    return _fold("login", checks, read)


def _setup(check: HostCheck) -> Reading:
    return "bad", check.setup_problem or ""


def _python(check: HostCheck) -> Reading:
    if python := check.python:
        return "good", f"{python.name} is {python.version} at {python.path}"
    return "bad", check.python_problem or "unknown"


def _installed(python: Python | None) -> str:
    versions = sorted(python.frameworks.items()) if python else []
    return ", ".join(f"{name} {version or '(version unknown)'}" for name, version in versions)


def _frameworks(check: HostCheck) -> Reading:
    return ("good", found) if (found := _installed(check.python)) else ("warn", "none that rankwatch knows")


def _folder(check: HostCheck, job: Job) -> Reading:
    if check.folder:
        return "good", check.folder
    return "bad" if job.cwd else "warn", f"no such folder: {job.cwd or job.origin}"


def _disk(check: HostCheck) -> Reading:
    free = check.vitals.disk_free if check.vitals else None
    if free is None:
        return "warn", "the disk for logs does not answer"
    if free < _LOW_DISK:
        return "warn", f"only {text.size(free)} free for logs"
    return "good", f"over {text.size(_LOW_DISK)} free for logs"


def _gpus(check: HostCheck) -> Reading:
    if check.vitals and check.vitals.gpu_problem:
        return "warn", f"unknown: {check.vitals.gpu_problem}"
    gpus = check.vitals.gpus if check.vitals else None
    names = [gpu.name or "GPU" for gpu in gpus or ()]
    counts = ", ".join(f"{names.count(name)} x {name}" for name in sorted(set(names)))
    return "good", counts or ("no nvidia-smi" if gpus is None else "none")


def _clock(check: HostCheck) -> Reading:
    offset, doubt = (check.vitals.clock_offset_s, check.vitals.latency_s / 2) if check.vitals else (0, 0)
    if abs(offset) - doubt < _CLOCK_SLACK_S:
        return "good", "agrees with this machine"
    return "warn", f"{text.duration(round(abs(offset)))} {'ahead of' if offset > 0 else 'behind'} this machine"


def _network(check: HostCheck) -> Reading:
    if missed := [label for label, reached in check.reaches.items() if not reached]:
        return "warn", f"cannot reach {fold(missed) if len(missed) < len(check.reaches) else 'any other host'}"
    return "good", "can reach the others"


def _stacks(check: HostCheck) -> Reading:
    if check.python and check.python.py_spy and check.may_trace:
        return "good", "from any job, by py-spy"
    if check.python and check.python.dumps:
        return "good", "from jobs that rankwatch starts"
    return "warn", "none: they need Python 3.6 on Linux, or py-spy and the right to trace"


def _stale(check: HostCheck) -> Reading:
    return (
        ("warn", "ended runs left processes") if check.vitals and check.vitals.stale else ("good", "nothing left over")
    )


def _logout(check: HostCheck) -> Reading:
    return "warn", check.logout_warning or ""


def _advice(reached: Sequence[HostCheck], findings: Sequence[Finding]) -> list[str]:
    troubled = {finding.topic for finding in findings if finding.level != "good"}
    advice = _for_interactive_pythons(reached)
    if not advice and troubled & {"python", "frameworks"}:
        advice.append("Give every host the same Python with --setup 'module load ...', --conda ENV or --python PATH.")
    remedies = {
        "setup": "Python was not tried where the set-up failed. Try the set-up there by hand, in `bash -l`.",
        "folder": "Name a folder that every host has with --cwd, or send this one with `run --sync .`.",
        "network": "The ranks of a job must reach each other. Check the hosts' routes and firewalls.",
        "stale": "See and end what ended runs have left with `rankwatch stale`.",
    }
    return advice + [remedy for topic, remedy in remedies.items() if topic in troubled]


def _for_interactive_pythons(reached: Sequence[HostCheck]) -> list[str]:
    hosts: dict[str, list[str]] = {}
    for check in reached:
        own = check.interactive_python
        if own and _has_more(own, check.python):
            setup = shlex.quote(f"export PATH={shlex.quote(os.path.dirname(own.path))}:$PATH")
            remedy = f"--setup {setup}" + (f" or --conda {shlex.quote(own.conda)}" if own.conda else "")
            has = f" ({_installed(own)})" if own.frameworks else ""
            hosts.setdefault(f"finds {own.path}{has}, and a job does not. Add {remedy}", []).append(check.host.label)
    return [f"On {fold(labels)}, an interactive shell {words}" for words, labels in hosts.items()]


def _has_more(own: Python, jobs: Python | None) -> bool:
    if jobs is None:
        return True
    is_another = os.path.dirname(own.path) != os.path.dirname(jobs.path)
    return is_another and not own.frameworks.items() <= jobs.frameworks.items()


def _summary(checks: Sequence[HostCheck], findings: Sequence[Finding], job: Job) -> tuple[Level, str]:
    if failing := [check.host.label for check in checks if check.error(job)]:
        return "bad", f"{len(failing):,} of {text.plural(len(checks), 'host')} cannot run a job: {fold(failing)}."
    ready = f"{text.plural(len(checks), 'host is', 'hosts are')} ready"
    if topics := dict.fromkeys(finding.topic for finding in findings if finding.level == "warn"):
        return "warn", f"{ready}, but look at: {', '.join(topics)}."
    return "good", f"{ready}{' and alike' if len(checks) > 1 else ''}."
