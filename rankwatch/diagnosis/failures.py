"""Why a process or a job failed, from what it printed and how it ended."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from rankwatch.diagnosis.failure_kinds import CANCELLED, HOST_OOM, NAN_LOSS, NCCL_TIMEOUT, kind_of_exit
from rankwatch.diagnosis.incidents import Incident, Scanner
from rankwatch.store.diagnosis import Failure
from rankwatch.text import printable

_SIGABRT, _SIGKILL, _SIGTERM = -6, -9, -15
_NEAR = 3  # lines between two messages about one failure
_BUFFERED_STEPS = 200  # A dying process flushes its standard output after its traceback.
_LAST_LINES = 10
_SUMMARY_WIDTH = 200
_LOG_HEADER = re.compile(r"^(?:\s*what\(\): +|\[[^\]]*\] *|[EFW]\d{4} [^\]]*\] +|\d{4}-\d\d-\d\d[ T][\d:.,]+ +)+")
_COLLECTIVE = re.compile(r"SeqNum=\d+, OpType=\w+(?:, NumelIn=\d+)?")


def explain_process(tail: str, exit_code: int | None) -> Failure | None:
    """What went wrong with one process. `exit_code` is negative for a signal, and None while it lives.

    Any code but 0 gives a Failure. With 0, only a loss that ended as NaN does.
    """
    lines = tail.split("\n")
    incidents = [incident for incident in _scan(lines) if not incident.outlived]
    if exit_code == 0:
        incidents = [incident for incident in incidents if incident.kind is NAN_LOSS]
    elif exit_code is None:
        incidents = [incident for incident in incidents if incident.lines_after <= _NEAR]
    elif exit_code < 0 and exit_code != _SIGABRT:
        # A signal from outside has nothing to do with an old message, or with the loss.
        incidents = [each for each in incidents if not each.lines_after and each.kind is not NAN_LOSS]
    if len({incident.rank for incident in incidents} - {None}) > 1 or any(each.exit_code for each in incidents):
        return _in_order_of_blame(incidents)[0]  # The process is itself a launcher.
    if incidents:
        return _failure(_last_words(incidents))
    if not exit_code:
        return None
    kind = kind_of_exit(exit_code)
    shown = (printable(line.rstrip().rpartition("\r")[2])[:400] for line in lines[-10 * _LAST_LINES :])
    last = tuple(line for line in shown if line)[-_LAST_LINES:]
    said = f"; its last line: {_shorten(last[-1])}" if last and kind.name == "exit" else ""
    return Failure(kind.name, kind.title + said, kind.advice, last)


def ends_in_traceback(tail: str) -> bool:
    """Whether the last words are those of an exception that nothing caught."""
    return "Traceback" in tail and any(each.uncaught and not each.lines_after for each in _scan(tail.split("\n")))


def explain_log(lines: Iterable[str]) -> list[Failure]:
    """The failures in a job's whole log, at most one for a rank: the first cause first, and what it caused after."""
    incidents = _scan(lines)
    fatal = [incident for incident in incidents if not incident.outlived]
    if all(incident.exit_code is not None for incident in fatal):
        fatal = [incident for incident in incidents if incident.steps_after < _BUFFERED_STEPS]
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
    return sorted(_compare_collectives(failures), key=lambda failure: failure.secondary)


def _one_each(incidents: list[Incident]) -> list[Incident]:
    by_rank: dict[int | None, list[Incident]] = {}
    for incident in incidents:
        by_rank.setdefault(incident.rank, []).append(incident)
    unranked = by_rank.pop(None, [])
    chosen = [_last_words(own) for own in by_rank.values()]
    ranked_kinds = {incident.kind for incident in chosen}
    # Lines with no prefix may come from several processes, or repeat what a rank has said.
    distinct = {(each.kind, each.kind.title or each.message): each for each in reversed(unranked)}
    return chosen + [each for each in distinct.values() if each.kind not in ranked_kinds or not each.kind.title]


def _account_for(ending: Incident, causes: list[Incident]) -> None:
    """Add a report that a process ended, unless a message explains it. Then that message gets the report's rank."""
    if ending.rank is not None and any(cause.rank == ending.rank for cause in causes):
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
    elif explains[0].rank is None and code != _SIGTERM and explains[0].kind.name not in ("time_limit", "cancelled"):
        explains[0].rank = ending.rank
        explains[0].order = min(explains[0].order, ending.order)


def _compare_collectives(failures: list[Failure]) -> list[Failure]:
    """Where all only timed out, point at the rank whose call differs from the others', or that is not among them."""
    timed_out = [failure for failure in failures if failure.kind == NCCL_TIMEOUT.name and failure.rank is not None]
    if len(timed_out) < 3 or not all(failure.secondary for failure in failures):
        return failures
    calls = {failure: found[0] for failure in timed_out if (found := _COLLECTIVE.search(failure.lines[-1]))}
    counts = Counter(calls.values()).most_common()
    if len(counts) == 2 and counts[1][1] == 1 < counts[0][1]:
        odd = next(failure for failure, call in calls.items() if call == counts[1][0])
        summary = f"{NCCL_TIMEOUT.title}: this rank called {calls[odd]}, and {counts[0][1]} others {counts[0][0]}"
        advice = "Every rank must make the same collective calls in the same order. Look for a branch on data or rank."
        blamed = replace(odd, summary=summary, advice=advice, secondary=False)
        return [blamed if failure is odd else failure for failure in failures]
    ranks = {failure.rank for failure in timed_out}
    absent = [rank for rank in range(len(ranks) + 1) if rank not in ranks]
    if len(absent) == 1 and absent[0] < len(ranks):
        advice = f"Rank {absent[0]} reported no time-out, so the others may have been waiting for it."
        return [replace(failure, advice=advice) if failure.rank in ranks else failure for failure in failures]
    return failures


def _failure(incident: Incident) -> Failure:
    kind = incident.kind
    summary = ": ".join(filter(None, (kind.title, _shorten(_LOG_HEADER.sub("", incident.message)))))
    if incident.outlived:
        summary += " (the log goes on after this)"
    return Failure(kind.name, summary, kind.advice, incident.lines, incident.rank, kind.secondary)


def _shorten(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _SUMMARY_WIDTH else text[:_SUMMARY_WIDTH].rpartition(" ")[0] + " ..."
