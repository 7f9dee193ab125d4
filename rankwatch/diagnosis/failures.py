"""Why a process or a job failed, from what it printed and how it ended."""

import re
from collections.abc import Iterable

from rankwatch.diagnosis.exit_codes import kind_of_exit
from rankwatch.diagnosis.failure_kinds import (
    BUILD_LOCK,
    CANCELLED,
    CUDA_ERROR,
    FABRIC_ERROR,
    GPU_FAULT,
    HOST_OOM,
    LINK_DOWN,
    NAN_LOSS,
    NCCL_ERROR,
    TIME_LIMIT,
)
from rankwatch.diagnosis.incidents import BUFFERED_STEPS, Incident, Scanner
from rankwatch.diagnosis.timeouts import compare_timeouts
from rankwatch.store.diagnosis import Failure
from rankwatch.structs import replace
from rankwatch.text import printable

_SIGABRT, _SIGKILL, _SIGTERM = -6, -9, -15
_NEAR = 3  # lines between two messages about one failure
_LAST_LINES = 10
_SUMMARY_WIDTH = 200
_LOG_HEADER = re.compile(
    r"^(?:.* (?:NCCL WARN|kernel:) |\s*what\(\): +|\[[^\]]*\] *|[EFW]\d{4} [^\]]*\] +|\d{4}-\d\d-\d\d[ T][\d:.,]+ +)+"
)


def explain_process(tail: str, exit_code: int | None) -> Failure | None:
    """What went wrong with one process. `exit_code` is negative for a signal, and None while it lives.

    Any code but 0 gives a Failure. With 0, only a loss that ended as NaN does.
    """
    lines = tail.split("\n")
    incidents = [incident for incident in _scan(lines) if not incident.outlived and incident.kind is not BUILD_LOCK]
    if exit_code == 0:
        incidents = [incident for incident in incidents if incident.kind is NAN_LOSS]
    elif exit_code is None:
        incidents = [incident for incident in incidents if incident.lines_after <= _NEAR]
    elif exit_code < 0 and exit_code != _SIGABRT:
        # A signal from outside has nothing to do with an old message, or with the loss.
        incidents = [last for last in incidents if not last.lines_after and last.kind is not NAN_LOSS]
    if len({incident.rank for incident in incidents} - {None}) > 1 or any(incident.exit_code for incident in incidents):
        return _in_order_of_blame(incidents)[0]  # The process is itself a launcher.
    if incidents:
        return _failure(_last_words(_with_hardware_faults(incidents)))
    if not exit_code:
        return None
    kind = kind_of_exit(exit_code)
    shown = (printable(line.rstrip().rpartition("\r")[2])[:400] for line in lines[-10 * _LAST_LINES :])
    last = tuple(line for line in shown if line)[-_LAST_LINES:]
    said = f"; its last line: {_shorten(last[-1])}" if last and kind.name == "exit" else ""
    return Failure(kind.name, kind.title + said, kind.advice, last, whose=kind.whose)


def ends_in_traceback(tail: str) -> bool:
    """Whether the last words are those of an exception that nothing caught."""
    return "Traceback" in tail and any(last.uncaught and not last.lines_after for last in _scan(tail.split("\n")))


def explain_log(lines: Iterable[str]) -> list[Failure]:
    """The failures in a job's whole log, at most one for a rank: the first cause first, and what it caused after."""
    return _fatal(_scan(lines))


def explain_blocks(blocks: Iterable[bytes]) -> list[Failure]:
    """As `explain_log`, and much quicker on a long log. Each block has whole lines."""
    scanner = Scanner()
    for block in blocks:
        scanner.feed_block(block)
    return _fatal(scanner.incidents())


def _fatal(incidents: list[Incident]) -> list[Failure]:
    fatal = [incident for incident in incidents if not incident.outlived]
    if all(incident.exit_code is not None for incident in fatal):
        fatal = [incident for incident in incidents if incident.steps_after < BUFFERED_STEPS]
    return _in_order_of_blame(fatal)


def _scan(lines: Iterable[str]) -> list[Incident]:
    scanner = Scanner()
    for line in lines:
        scanner.feed(line)
    return scanner.incidents()


def _last_words(incidents: list[Incident]) -> Incident:
    """Of one process's incidents, the one that began its end. Those well before it were survived."""
    chosen = incidents[-1]
    for earlier in reversed(incidents[:-1]):
        adjoins = earlier.lines_after - chosen.lines_after <= _NEAR and earlier.steps_after == chosen.steps_after
        # A script ends only once, so of two tracebacks from its top level the first was printed by its own handler.
        is_outdone = not earlier.uncaught or (_is_top_level(earlier) and not chosen.kind.secondary)
        was_caught = earlier.lines[0].startswith("Traceback") and is_outdone and chosen.uncaught
        if adjoins and not was_caught and (earlier.kind is not NAN_LOSS or not chosen.uncaught):
            chosen = earlier
    return chosen


def _is_top_level(incident: Incident) -> bool:
    return any(line.endswith("in <module>") for line in incident.lines[:2])


def _in_order_of_blame(incidents: list[Incident]) -> list[Failure]:
    incidents = _with_hardware_faults(incidents)
    causes = _one_each([incident for incident in incidents if incident.exit_code is None])
    for ending in (incident for incident in incidents if incident.exit_code is not None):
        _account_for(ending, causes)
    causes.sort(key=lambda incident: incident.order)
    failures: list[Failure] = []
    for incident in causes:
        failure = _failure(incident)
        # Launchers and schedulers end what is left of a job that has failed.
        tidied = incident.kind is CANCELLED or incident.exit_code is not None
        if tidied and any(not earlier.secondary for earlier in failures[:_NEAR]):
            failure = replace(failure, secondary=True)
        elif incident.exit_code == _SIGTERM or incident.kind is CANCELLED:
            failure = replace(failure, secondary=bool(failures) or (len(causes) > 1 and incident.kind is not CANCELLED))
        failures.append(failure)
    return causes_first(compare_timeouts(failures))


def causes_first(failures: list[Failure]) -> list[Failure]:
    """A transfer is also lost when the peer dies, so a fabric error is the cause only where there is no other."""
    if any(not failure.secondary and failure.kind not in (FABRIC_ERROR.name, NCCL_ERROR.name) for failure in failures):
        failures = [
            replace(failure, secondary=True) if failure.kind == FABRIC_ERROR.name else failure for failure in failures
        ]
    return sorted(failures, key=lambda failure: failure.secondary)


def _with_hardware_faults(incidents: list[Incident]) -> list[Incident]:
    """The system's report of a bad GPU or link explains the vague error that a rank got from it, and replaces it."""
    faults = [incident for incident in incidents if incident.kind in (GPU_FAULT, LINK_DOWN)]
    if not faults:
        return incidents
    fault = next((fault for fault in faults if fault.host), faults[0])
    symptoms = (CUDA_ERROR, NCCL_ERROR, GPU_FAULT) if fault.kind is GPU_FAULT else (FABRIC_ERROR, NCCL_ERROR, LINK_DOWN)
    explained = [incident for incident in incidents if incident.kind in symptoms]
    ranks = {incident.rank for incident in explained} - {None}
    merged = replace(
        fault,
        order=explained[0].order,
        rank=ranks.pop() if len(ranks) == 1 else fault.rank,
        lines=tuple(line for incident in explained for line in incident.lines)[-2 * _LAST_LINES :],
    )
    others = [incident for incident in incidents if incident.kind not in symptoms]
    return sorted([merged, *others], key=lambda incident: incident.order)


def _one_each(incidents: list[Incident]) -> list[Incident]:
    by_rank: dict[int | None, list[Incident]] = {}
    for incident in incidents:
        by_rank.setdefault(incident.rank, []).append(incident)
    unranked = by_rank.pop(None, [])
    chosen = [_with_counts(_last_words(own), own) for own in by_rank.values()]
    ranked_kinds = {incident.kind for incident in chosen}
    # Lines with no prefix may come from several processes, or repeat what a rank has said.
    distinct = {(other.kind, other.kind.title or other.message): other for other in reversed(unranked)}
    for incident in chosen:
        if repeated := distinct.get((incident.kind, incident.kind.title)):
            incident.host = incident.host or repeated.host
    return chosen + [other for other in distinct.values() if other.kind not in ranked_kinds or not other.kind.title]


def _with_counts(chosen: Incident, own: list[Incident]) -> Incident:
    """NCCL says how far a rank had come on a line after that of its time-out."""
    counts = [line for incident in own for line in incident.lines if "enqueued NCCL work" in line]
    if counts and counts[0] not in chosen.lines:
        chosen.lines = (*chosen.lines, counts[0])
    return chosen


def _account_for(ending: Incident, causes: list[Incident]) -> None:
    """Add a report that a process ended, unless a message explains it. Then that message gets the report's rank."""
    if ending.rank is not None and (own := [cause for cause in causes if cause.rank == ending.rank]):
        own[0].host = own[0].host or ending.host
        return
    code = ending.exit_code or 0
    if code in (_SIGKILL, 128 - _SIGKILL):
        explains = [cause for cause in causes if cause.kind is HOST_OOM or cause.exit_code == code]
    elif code < 0 and code not in (_SIGABRT, _SIGTERM):
        explains = [cause for cause in causes if cause.exit_code == code]
    else:
        explains = sorted(causes, key=lambda cause: (cause.kind.secondary, cause.order))
        if ending.rank is not None and all(cause.rank is not None and cause.kind.secondary for cause in explains):
            explains = []
    if not explains:
        causes.append(ending)
    elif explains[0].rank is None and code != _SIGTERM and explains[0].kind not in (TIME_LIMIT, CANCELLED):
        explains[0].rank, explains[0].host = ending.rank, explains[0].host or ending.host
        explains[0].order = min(explains[0].order, ending.order)


def _failure(incident: Incident) -> Failure:
    kind = incident.kind
    summary = ": ".join(filter(None, (kind.title, _shorten(_LOG_HEADER.sub("", incident.message)))))
    if incident.outlived:
        summary += " (the log goes on after this)"
    return Failure(
        kind.name,
        summary,
        kind.advice,
        incident.lines,
        incident.rank,
        kind.secondary,
        host=incident.host,
        whose=kind.whose,
    )


def _shorten(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _SUMMARY_WIDTH else text[:_SUMMARY_WIDTH].rpartition(" ")[0] + " ..."
